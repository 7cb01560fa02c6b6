//! `openclaw rules`: trying rules without a gateway.

use crate::support::*;

const DEPLOY: &str = "
rules:
  - id: deploy
    about: Announces pushes to main.
    match: { path: in, headers: { x-event: push }, payload: { ref: main } }
    actions: [send: { channel: console, text: 'Pushed by {{name}}' }]
";

fn dry_run(gateway: &Gateway, payload: impl ToString, more: &[&str]) -> Output {
    let args = [&["rules", "test", "--path", "in", "-H", "X-Event: push", "--payload", "-"], more].concat();
    gateway.cli_with_input(&args, &payload.to_string())
}

fn with_tests(tests: &str) -> Gateway {
    Gateway::bare().rules(&format!("{DEPLOY}tests:{tests}"))
}

#[test]
fn a_dry_run_shows_the_rendered_actions() {
    let gateway = Gateway::bare().rules(DEPLOY);
    let payload = json!({ "ref": "main", "name": "Ada" });
    assert_has(&dry_run(&gateway, &payload, &[]).assert_code(0).stdout, &["deploy", "send", "Pushed by Ada"]);
    let action = json!({ "rule": "deploy", "type": "send", "channel": "console", "text": "Pushed by Ada" });
    let report = dry_run(&gateway, &payload, &["--json"]).assert_code(0).json();
    let wanted =
        [("status", json!(200)), ("rules", json!(["deploy"])), ("actions", json!([action])), ("misses", json!([]))];
    for (key, value) in wanted {
        assert_eq!(report[key], value, "{key}");
    }
}

#[test]
fn a_miss_is_explained_by_field_wanted_and_found() {
    let gateway = Gateway::bare().rules(DEPLOY);
    let payload = json!({ "ref": "dev" });
    assert_has(&dry_run(&gateway, &payload, &[]).assert_code(0).stdout, &["deploy", "payload.ref", "main", "dev"]);
    let miss = dry_run(&gateway, &payload, &["--json"]).assert_code(0).json()["misses"][0].take();
    assert_eq!(["rule", "field", "wanted", "found"].map(|key| &miss[key]), ["deploy", "payload.ref", "main", "dev"]);
}

#[test]
fn a_rule_on_another_path_or_behind_the_owner_is_explained_too() {
    let gateway = Gateway::bare().rules(
        "
        rules:
          - { id: afar, match: { path: elsewhere }, actions: [] }
          - { id: owner, match: { path: in, payload: { n: 1 } }, actions: [] }
          - { id: behind, match: { path: in }, actions: [] }",
    );
    assert_has(&dry_run(&gateway, json!({ "n": 1 }), &[]).assert_code(0).stdout, &["afar", "elsewhere", "behind"]);
}

#[test]
fn a_field_that_renders_empty_is_named_with_the_nearest_one() {
    let gateway = Gateway::bare().action("send: { text: 'Hello {{nmae}}' }");
    let payload = json!({ "name": "Ada" });
    assert_has(&dry_run(&gateway, &payload, &[]).assert_code(0).stdout, &["nmae", "name"]);
    assert_has(&dry_run(&gateway, &payload, &["--json"]).json()["empty"].to_string(), &["nmae", "name"]);
}

#[test]
fn a_doubled_payload_prefix_is_reported_with_the_field_that_exists() {
    let gateway =
        Gateway::bare().rules("rules: [{ match: { path: in, payload: { payload.ref: main } }, actions: [] }]");
    let output = dry_run(&gateway, json!({ "ref": "main" }), &[]).assert_code(0).stdout;
    assert_has(&output, &["payload.payload.ref", "did you mean"]);
}

#[test]
fn some_wants_one_element_to_meet_every_condition() {
    let gateway = Gateway::bare()
        .rules("rules: [{ id: it, match: { path: in, payload: { list: { some: { f: s, v: ok } } } }, actions: [] }]");
    let fired = |list: Value| dry_run(&gateway, json!({ "list": list }), &["--json"]).json()["rules"].take();
    assert_eq!(fired(json!([{ "f": "s", "v": "no" }, { "f": "x", "v": "ok" }])), json!([]));
    assert_eq!(fired(json!([{ "f": "x", "v": "no" }, { "f": "s", "v": "ok" }])), json!(["it"]));
}

#[test]
fn a_dry_run_calls_nobody_changes_nothing_and_shows_no_secret() {
    let gateway = Gateway::new().env("API_KEY", "private-value").rules(
        "
        endpoints: { in: { verify: { scheme: github, secret: '${UNSET_SECRET}' } } }
        rules:
          - match: { path: in }
            actions:
              - http: { url: '<mock>/out', headers: { x-key: '${API_KEY}' } }
              - exec: { command: [touch, ran] }
              - write: { file: written, text: hi }
              - agent: { message: hi, channel: telegram, to: 7 }",
    );
    let before = files_under(gateway.home());
    let output = dry_run(&gateway, "{}", &[]).assert_code(0).text();
    assert_has(&output, &["${API_KEY}", "touch", "written"]);
    assert_lacks(&output, &["private-value", "\u{1b}"]);
    assert_eq!(files_under(gateway.home()), before);
    assert_eq!(gateway.mock.sink.count() + gateway.mock.model.count(), 0);
}

#[test]
fn a_dry_run_checks_the_signature_when_asked() {
    let gateway = Gateway::bare()
        .rules(DEPLOY)
        .file("rules/door.yaml", "endpoints: { in: { verify: { scheme: github, secret: sesame } } }");
    let body = r#"{"ref":"main"}"#;
    for (secret, status) in [("sesame", 200), ("other", 401)] {
        let header = format!("x-hub-signature-256: sha256={}", hex::encode(hmac_sha256(secret, body)));
        assert_eq!(dry_run(&gateway, body, &["--verify", "--json", "-H", &header]).json()["status"], status);
    }
}

#[test]
fn a_dry_run_takes_any_event_and_a_payload_file() {
    let gateway = Gateway::bare()
        .rules("rules: [{ match: { event: 'job:failed' }, actions: [send: { text: 'Lost {{rule}}' }] }]")
        .file("../job.json", r#"{"rule":"deploy"}"#);
    let output = gateway.cli(&["rules", "test", "--event", "job:failed", "--payload", "job.json"]).assert_code(0);
    assert_has(&output.stdout, &["Lost deploy"]);
}

#[test]
fn a_dry_run_exits_2_when_the_rules_or_the_payload_cannot_be_read() {
    let gateway = Gateway::bare().rules(DEPLOY);
    assert_has(&dry_run(&gateway, "{ not json", &[]).assert_code(2).text(), &["JSON"]);
    let missing = gateway.cli(&["rules", "test", "--path", "in", "--payload", "absent.json"]).assert_code(2);
    assert_has(&missing.text(), &["absent.json"]);
    assert_has(&dry_run(&gateway, "{}", &["--rules", "absent.yaml"]).assert_code(2).text(), &["absent.yaml"]);
    assert_has(&dry_run(&gateway.action("sned: {}"), "{}", &[]).assert_code(2).text(), &["sned"]);
}

#[test]
fn passing_tests_exit_0() {
    let gateway = with_tests(
        "
  - name: a push is announced
    path: in
    headers: { x-event: push }
    payloadFile: fixtures/push.json
    expect: { rules: [deploy], status: 200, actions: [send: { text: { contains: Ada } }] }
  - { name: other events are not, path: in, expect: { rules: [], status: 204 } }",
    )
    .file("rules/fixtures/push.json", r#"{ "ref": "main", "name": "Ada" }"#);
    assert_has(&gateway.cli(&["rules", "test"]).assert_code(0).stdout, &["2 passed"]);
}

#[test]
fn a_failing_test_exits_1_and_shows_wanted_and_got() {
    let gateway = with_tests(
        "
  - name: the wrong text
    path: in
    headers: { x-event: push }
    payload: { ref: main, name: Ada }
    expect: { actions: [send: { text: Pushed by Grace }] }
  - name: the wrong branch
    path: in
    headers: { x-event: push }
    payload: { ref: feature }
    expect: { rules: [deploy] }",
    );
    let output = gateway.cli(&["rules", "test"]).assert_code(1).text();
    assert_has(&output, &["the wrong text", "Pushed by Grace", "Pushed by Ada"]);
    assert_has(&output, &["the wrong branch", "payload.ref", "feature", "2 failed"]);
}

#[test]
fn a_test_steps_the_clock_through_a_dedupe_window() {
    let gateway = Gateway::bare().rules(
        "
        rules:
          - { id: it, match: { path: in }, dedupe: { for: 1h }, actions: [send: { text: '{{n}}' }] }
        tests:
          - path: in
            events:
              - { payload: { n: first } }
              - { at: 50m, payload: { n: repeat } }
              - { at: 100m, payload: { n: still seen lately } }
              - { at: 3h, payload: { n: again } }
            expect: { actions: [send: { text: first }, send: { text: again }] }",
    );
    assert_has(&gateway.cli(&["rules", "test"]).assert_code(0).stdout, &["1 passed"]);
}

#[test]
fn check_passes_warnings_unless_strict() {
    let gateway = Gateway::bare().rules(DEPLOY);
    gateway.cli(&["rules", "check", "--strict"]).assert_code(0);
    gateway.write("rules/first.yaml", "rules: [{ id: greedy, match: { path: in }, actions: [] }]");
    assert_has(&gateway.cli(&["rules", "check"]).assert_code(0).text(), &["`deploy` can never run", "greedy"]);
    gateway.cli(&["rules", "check", "--strict"]).assert_code(1);
}

#[test]
fn check_reports_the_errors_of_all_files_at_once() {
    let gateway = Gateway::bare().file("rules/a.yaml", "ruels: []").file("rules/b.json5", "{ endpoitns: {} }");
    assert_has(&gateway.cli(&["rules", "check"]).assert_code(1).text(), &["a.yaml:1", "b.json5:1"]);
}

#[test]
fn list_shows_rules_of_every_source_in_the_order_they_are_tried() {
    let mapping = json!({ "id": "mapped", "match": { "path": "m" }, "messageTemplate": "hi" });
    let gateway = Gateway::new()
        .config(json!({ "hooks": { "mappings": [mapping], "presets": ["gmail"] } }))
        .rules(DEPLOY)
        .file("rules/z.yaml", "rules: [{ id: urgent, priority: 5, match: { path: u }, actions: [] }]");
    let listed = gateway.cli(&["rules", "list"]).assert_code(0).stdout;
    let places = ["urgent", "deploy", "mapped", "gmail/"].map(|id| listed.find(id));
    assert!(places[0].is_some() && places.is_sorted(), "{listed}");
    assert_has(&listed, &["Announces pushes to main."]);
}

#[test]
fn schema_describes_rule_files_and_all_its_references_resolve() {
    let output = Gateway::bare().cli(&["rules", "schema"]).assert_code(0);
    let schema = output.json();
    for key in ["options", "endpoints", "channels", "use", "rules", "tests", "settings"] {
        assert!(schema["properties"][key].is_object(), "{key}");
    }
    assert_eq!(schema["additionalProperties"], false);
    assert_has(&output.stdout, &["forEach", "messageTemplate", "repeatable"]);
    for reference in output.stdout.split("\"#").skip(1).filter_map(|rest| rest.split('"').next()) {
        assert!(schema.pointer(reference).is_some(), "#{reference}");
    }
}

#[test]
fn init_switches_on_a_schema_that_describes_every_key() {
    fn undescribed(schema: &Value) -> Vec<String> {
        let keys = schema["properties"].as_object().cloned().unwrap_or_default();
        let is_one_choice = keys.len() == 1 && schema["description"].is_string();
        let own = keys.into_iter().filter(|(_, key)| !is_one_choice && !key["description"].is_string());
        let inner =
            schema.as_array().into_iter().flatten().chain(schema.as_object().into_iter().flat_map(|it| it.values()));
        own.map(|(name, _)| name).chain(inner.flat_map(undescribed)).collect()
    }
    let gateway = Gateway::bare();
    let written = gateway.cli(&["init", "--preset", "github", "--json"]).assert_code(0).json();
    let file = std::path::Path::new(written["rules"].as_str().unwrap());
    let text = std::fs::read_to_string(file).unwrap();
    let named = text.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=").unwrap();
    let schema = serde_json::from_slice(&std::fs::read(file.with_file_name(named)).unwrap()).unwrap();
    assert_eq!(undescribed(&schema), Vec::<String>::new());
    assert_eq!(schema, gateway.cli(&["rules", "schema"]).json());
}

#[test]
fn preset_lists_the_presets_and_prints_each_as_a_working_rule_file() {
    let gateway = Gateway::bare();
    assert_has(&gateway.cli(&["rules", "preset"]).assert_code(0).stdout, &["github", "gmail"]);
    for name in ["github", "gmail"] {
        gateway.write("rules/copy.yaml", &gateway.cli(&["rules", "preset", name]).assert_code(0).stdout);
        assert_has(&gateway.cli(&["rules", "list"]).assert_code(0).stdout, &[name]);
    }
    assert_has(&gateway.cli(&["rules", "preset", "githbu"]).assert_failure().text(), &["`github`"]);
}

#[test]
fn a_bad_value_for_a_presets_option_is_a_load_error() {
    for (option, hint) in [("agent: maybe", "true"), ("events: [psuh]", "`push`")] {
        let gateway = Gateway::new().rules(&format!("use: [{{ preset: github, with: {{ {option} }} }}]"));
        assert_has(&gateway.cli(&["rules", "check"]).assert_code(1).text(), &["test.yaml:1", hint]);
    }
}

const PARTLY_TESTED: &str = "
rules:
  - id: picky
    match: { path: in }
    actions:
      - { when: payload.big, send: { channel: console, text: big } }
      - { when: '!payload.big', send: { channel: console, text: small } }
  - id: flow
    match: { path: flow }
    steps:
      - wait: 1m
      - { id: rare, when: payload.big, send: { channel: console, text: big } }
      - send: { channel: console, text: end }
  - { id: forgotten, match: { path: other }, actions: [send: { channel: console, text: x }] }
tests:
  - { path: in, payload: { big: true }, expect: { rules: [picky] } }
  - { path: flow, payload: { big: false }, expect: { rules: [flow] } }";

#[test]
fn coverage_lists_the_rules_and_steps_that_no_test_reaches() {
    let report =
        Gateway::new().rules(PARTLY_TESTED).cli(&["rules", "test", "--coverage", "--json"]).assert_code(0).json();
    let untested: Value =
        report["untested"].as_array().unwrap().iter().map(|it| json!([it["rule"], it["step"]])).collect();
    assert_eq!(untested, json!([["picky", "action 2 (`send`)"], ["flow", "step `rare`"], ["forgotten", null]]));
}

#[test]
fn watch_runs_again_on_each_save_also_after_an_error() {
    let gateway = Gateway::new().rules(PARTLY_TESTED);
    let watching = gateway.spawn(&["rules", "test", "--watch"]);
    watching.wait_for("2 passed, 0 failed");
    gateway.write("rules/test.yaml", "rules: [sned]");
    watching.wait_for("error");
    gateway.write("rules/test.yaml", &PARTLY_TESTED.replace("rules: [flow]", "rules: [picky]"));
    watching.wait_for("1 passed, 1 failed");
}

#[test]
fn a_help_page_lists_only_the_flags_that_work_there() {
    let gateway = Gateway::bare();
    let cases = [
        ("gateway run", "gateway stop", "--port"),
        ("hooks list", "hooks enable", "--eligible"),
        ("rules list", "rules schema", "--rules"),
    ];
    for (with, without, flag) in cases {
        let help = |command: &str| gateway.cli(&Vec::from_iter(command.split(' ').chain(["--help"]))).stdout;
        assert!(help(with).contains(flag) && !help(without).contains(flag), "{flag}");
    }
}
