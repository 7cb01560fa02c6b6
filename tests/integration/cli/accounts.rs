//! The one row, and the one sentence, that the history has for a thing that happened.

use crate::support::*;

fn rows(gateway: &Gateway, filters: &[&str]) -> Vec<Value> {
    gateway.cli(&[&["events", "list", "--json"], filters].concat()).assert_code(0).json().as_array().unwrap().clone()
}

#[track_caller]
fn sentence(gateway: &Gateway) -> String {
    gateway.settle();
    let row = rows(gateway, &[]).remove(0);
    let sentence = row["sentence"].as_str().unwrap().to_owned();
    assert_eq!(gateway.cli(&["events", "show", "last"]).stdout.lines().nth(1), Some(&*sentence));
    sentence
}

fn with_preset(name: &str, options: &str) -> Gateway {
    let secret = if name == "github" { "secret: s3cret-0123456789abcdef, " } else { "" };
    Gateway::new()
        .rules(&format!("use: [{{ preset: {name}, with: {{ {secret}channel: telegram, to: '7', {options} }} }}]"))
        .start()
}

fn deliver(gateway: &Gateway, kind: &str, payload: &Value) {
    gateway.write("payload.json", &payload.to_string());
    let (header, file) = (format!("x-github-event: {kind}"), gateway.path("payload.json"));
    gateway.cli(&["webhooks", "send", "github", "-H", &header, "--payload", file.to_str().unwrap()]).assert_code(0);
}

fn comment(sender: &str, kind: &str) -> Value {
    json!({
        "action": "created", "repository": { "full_name": "acme/kiln" }, "sender": { "login": sender, "type": kind },
        "issue": { "number": 7, "title": "Too hot" }, "comment": { "body": "Café", "html_url": "https://example.com/7" },
    })
}

#[test]
fn each_silence_of_the_github_preset_has_its_sentence() {
    let (human, bot) = (comment("ada", "User"), comment("dependabot[bot]", "Bot"));
    let push = json!({ "ref": "refs/heads/wip", "commits": [{ "id": "a", "message": "m" }], "repository": { "full_name": "acme/kiln" }, "sender": { "login": "ada" } });
    let run = json!({ "action": "completed", "workflow_run": { "conclusion": "success" } });
    let cases = [
        (
            "",
            "ping",
            &json!({}),
            "It is GitHub's test delivery, which shows that the webhook works and needs no message.",
        ),
        (
            "",
            "star",
            &human,
            "The preset has no message for its `X-GitHub-Event`, which is star; write a rule for such events, or untick them in the webhook's settings.",
        ),
        (
            "",
            "issues",
            &json!({ "action": "pinned" }),
            "The preset has no message for the action `pinned`; write a rule for it.",
        ),
        ("", "workflow_run", &run, "The run ended as `success`, and only failed runs are told."),
        (
            "",
            "issue_comment",
            &bot,
            "A bot wrote it, and bots' chatter is left out; set the option `bots: true` to hear it.",
        ),
        ("events: [push]", "issue_comment", &human, "The option `events` leaves out `issue_comment`."),
        ("repositories: [acme/other]", "issue_comment", &human, "The option `repositories` leaves out acme/kiln."),
        ("branches: [main]", "push", &push, "The option `branches` leaves out wip."),
        ("ignoreSenders: [ada]", "issue_comment", &human, "The option `ignoreSenders` names ada."),
        (
            "batch: false",
            "issue_comment",
            &human,
            "The model found nothing worth telling; change the option `instructions`, or set `agent: false` to get every message.",
        ),
    ];
    for (options, kind, payload, expected) in cases {
        let gateway = with_preset("github", options);
        gateway.mock.model.always(Answer::says("NO_REPLY"));
        deliver(&gateway, kind, payload);
        assert_eq!(sentence(&gateway), expected);
        assert_eq!(rows(&gateway, &[]).len(), 1);
    }
}

#[test]
fn each_silence_of_the_gmail_preset_has_its_sentence() {
    let mail = json!({ "messages": [{ "id": "m1", "from": "ada@example.com", "subject": "Glaze", "snippet": "x", "labels": ["INBOX"] }] });
    let cases = [
        ("label: STARRED", "The mail lacks the label that the option `label` names."),
        (
            "batch: false",
            "The model found nothing worth telling; change the option `instructions`, or set `agent: false` to get every mail.",
        ),
    ];
    for (options, expected) in cases {
        let gateway = with_preset("gmail", options);
        gateway.mock.model.always(Answer::says("NO_REPLY"));
        gateway.post("gmail", &mail);
        assert_eq!(sentence(&gateway), expected);
        assert_eq!(rows(&gateway, &[])[0]["title"], "/gmail: ada@example.com Glaze");
    }
}

#[test]
fn a_row_shows_how_its_whole_chain_ended_and_a_replay_has_its_own() {
    for gateway in [Some(Gateway::on_sqlite()), Gateway::on_postgres()].into_iter().flatten() {
        let gateway = gateway
            .rules(
                "rules:
                  - { id: first, match: { path: in }, actions: [emit: { event: 'custom:a' }] }
                  - { id: fetch, match: { event: 'custom:a' }, actions: [http: { url: '<mock>/a' }] }
                  - { id: tell, match: { event: 'job:done', payload: { rule: fetch } }, actions: [send: { channel: telegram, to: '7', text: x }] }",
            )
            .start();
        gateway.accept("in", r#"{"title": "caf\u00e9"}"#);
        gateway.mock.telegram.first();
        assert_eq!(sentence(&gateway), "The message of `tell` to telegram was sent.");
        gateway.mock.telegram.always(Answer::error(400, "Bad Request: chat not found"));
        gateway.cli(&["events", "replay", "last"]).assert_code(0);
        gateway.wait_for_job("failed");

        let listed = rows(&gateway, &["--path", "in"]);
        assert_holds(&listed[0], json!({ "title": "Replay of /in: café", "ending": "failed" }));
        assert_holds(&listed[1], json!({ "title": "/in: café", "ending": "fired" }));
        assert_has(
            listed[0]["sentence"].as_str().unwrap(),
            &["The message of `tell` to telegram failed", "chat not found"],
        );
        assert_eq!(rows(&gateway, &["--outcome", "failed"]), listed[..1]);
        let [replay, original] = [0, 1].map(|at| listed[at]["id"].as_str().unwrap());
        assert_has(&gateway.cli(&["events", "show", &original[28..]]).stdout, &[replay, "a replay"]);
        assert_has(&gateway.cli(&["events", "show", replay]).stdout, &[original, "chat not found"]);
        assert_has(&gateway.cli(&["events", "show", &replay[..4]]).assert_code(1).stderr, &["several"]);
        for (text, found) in [("CAFÉ", 2), ("/hooks/in", 2), (original, 1)] {
            assert_eq!(rows(&gateway, &["--path", "in", "--text", text]).len(), found, "{text}");
        }
    }
}

#[test]
fn a_test_made_from_control_characters_loads() {
    let gateway = Gateway::new().action("send: { channel: console, text: x }").start();
    gateway.accept("in", json!({ "text": "a\u{7f}\u{9b}b" }));
    let test = gateway.cli(&["events", "show", "last", "--as-test"]).stdout;
    assert_has(&test, &[r"a\u007f\u009bb"]);
    gateway.write("rules/kept.yaml", &test);
    assert_has(&gateway.cli(&["rules", "test"]).assert_code(0).stdout, &["1 passed"]);
}

#[test]
fn check_warns_of_what_can_never_run() {
    let send = "actions: [send: { channel: console, text: x }]";
    let cases = [
        (
            format!("rules: [{{ match: {{ event: 'job:done', payload: {{ rule: gone }} }}, {send} }}]"),
            "a rule that does not exist",
        ),
        (format!("rules: [{{ match: {{ path: a, any: [] }}, {send} }}]"), "is empty"),
        ("rules: [{ match: { event: 'custom:a' }, actions: [emit: { event: 'custom:a' }] }]".into(), "only it hears"),
        (format!("use: [preset: gmail]\nrules: [{{ match: {{ path: gmail }}, {send} }}]"), "the preset's"),
    ];
    for (rules, expected) in cases {
        assert_has(
            &Gateway::new().rules(&rules).cli(&["rules", "check", "--strict"]).assert_code(1).stdout,
            &[expected],
        );
    }
}

#[test]
fn a_test_runs_only_its_own_files_schedules() {
    let send = "actions: [send: { channel: console, text: x }]";
    let gateway = Gateway::new()
        .file("rules/clock.yaml", &format!("rules: [{{ id: tick, match: {{ schedule: '* * * * *' }}, {send} }}]"))
        .rules(&format!("rules: [{{ id: a, match: {{ path: a }}, {send} }}]\ntests: [{{ path: a, until: 5m, expect: {{ rules: [a] }} }}]"));
    gateway.cli(&["rules", "test"]).assert_code(0);
}

#[test]
fn refused_requests_and_a_config_that_does_not_parse_are_named() {
    for gateway in [Some(Gateway::on_sqlite()), Gateway::on_postgres()].into_iter().flatten() {
        let gateway = gateway.start();
        gateway.post("wake", json!({ "text": "x".repeat(300_000) })).assert_status(413);
        for command in [&["gateway", "status"][..], &["doctor"]] {
            until("the refusal to show", || {
                gateway
                    .cli(command)
                    .stdout
                    .contains("1 request refused in the last hour, the latest on `wake` with 413")
            });
        }
        gateway.write("openclaw.json", "{ hooks: ");
        assert_has(&gateway.cli(&["config", "token"]).assert_code(1).stderr, &["openclaw.json:1"]);
    }
}

#[test]
fn a_row_tells_of_an_error_beside_a_success_and_shows_no_secret() {
    let gateway = Gateway::new()
        .rules(
            r#"
endpoints: { both: { verify: { scheme: github, secret: s3cret-0123456789abcdef } } }
rules:
  - { id: good, match: { path: a }, continue: true, actions: [append: { file: a.log, text: x }] }
  - { id: bad, match: { path: a }, when: 'throw "broken"', actions: [append: { file: b.log, text: x }] }
"#,
        )
        .start();
    gateway.write("payload.json", r#"{ "text": "key s3cret-0123456789abcdef" }"#);
    gateway.cli(&["webhooks", "send", "a", "--payload", gateway.path("payload.json").to_str().unwrap()]);
    assert!(sentence(&gateway).starts_with("The rule `bad` failed:"));
    let title = rows(&gateway, &[])[0]["title"].to_string();
    assert!(title.contains("key") && !title.contains("s3cret"), "{title}");
}

#[test]
fn a_flow_that_skips_or_tolerates_says_so_and_is_found_by_its_ending() {
    let rules = "rules:
      - { id: quiet, match: { path: quiet }, steps: [wait: 1ms, { id: tell, when: 'false', send: { channel: console, text: x } }] }
      - { id: tolerant, match: { path: tolerant }, steps: [{ id: try, onError: continue, retry: false, exec: { command: ['false'] } }, send: { channel: console, text: x }] }
      - { id: patient, match: { path: patient }, steps: [wait: 1h] }
      - { id: doomed, match: { path: doomed }, actions: [http: { url: '<mock>/a' }] }";
    for gateway in [Some(Gateway::on_sqlite()), Gateway::on_postgres()].into_iter().flatten() {
        let gateway = gateway.rules(rules).start();
        gateway.mock.sink.always(Answer::error(422, "no such teapot"));
        ["quiet", "tolerant", "patient", "doomed"].into_iter().for_each(|path| _ = gateway.accept(path, json!({})));
        let only = |filters: &[&str], start: &str| {
            until(
                start,
                || matches!(&rows(&gateway, filters)[..], [row] if row["sentence"].as_str().unwrap().starts_with(start)),
            )
        };
        only(&["--outcome", "silent"], "The flow of `quiet` ended without `tell`, whose `when` did not hold.");
        only(&["--path", "tolerant"], "The flow of `tolerant` went on to its end, though `try` failed:");
        only(&["--outcome", "waiting"], "The flow of `patient` waits at `wait`.");
        only(&["--path", "doomed", "--text", "TEAPOT"], "The `http` job of `doomed` failed:");
        only(&["--outcome", "silent", "--limit", "1"], "The flow of `quiet`");
        assert_has(&gateway.cli(&["gateway", "status"]).stdout, &["1 flow under way"]);
        let waiting = gateway.cli(&["flows", "show", "last", "--json"]).assert_code(0).json();
        gateway.cli(&["flows", "cancel", &waiting["id"].as_str().unwrap()[8..]]).assert_code(0);
        only(&["--outcome", "silent", "--limit", "1"], "The flow of `patient` was cancelled");
    }
}

#[test]
fn a_test_says_what_it_assumed_and_what_the_gates_do_to_its_messages() {
    let gateway = Gateway::new().rules(
        "
rules:
  - { id: tell, match: { path: in }, actions: [send: { channel: console, text: '{{text}}' }] }
  - { id: hush, match: { event: message_sending, payload: { content: { contains: loud } } }, actions: [block: too loud] }
  - { id: mask, match: { event: message_sending, payload: { content: pin } }, actions: [set: { content: hidden }] }
  - { id: judge, match: { event: before_tool_call }, actions: [consult: { prompt: Is it safe }] }
tests:
  - { path: in, payload: { text: loud }, expect: { actions: [send: { notSent: { contains: too loud } }] } }
  - { path: in, payload: { text: pin }, expect: { actions: [send: { text: pin, sentAs: hidden }] } }
  - { event: before_tool_call, payload: { toolName: exec }, expect: { decision: allow } }",
    );
    let notes = ["the message of `tell` would not be sent", "would change the message", "`judge` is not called"];
    assert_has(&gateway.cli(&["rules", "test"]).assert_code(0).stdout, &notes);
    gateway.write("payload.json", r#"{"text": "loud"}"#);
    let tried = gateway.cli(&["rules", "test", "--path", "in", "--payload", ".openclaw/payload.json"]);
    assert_has(&tried.stdout, &notes[..1]);
}

#[test]
fn the_filters_agree_with_the_rows_for_every_event_of_a_batch_or_a_limit() {
    let rules = "rules:
      - { id: joined, match: { path: joined }, batch: { max: 3, window: 1h }, actions: [http: { url: '<mock>/{{@batch.length}}' }] }
      - { id: idle, match: { path: idle }, batch: { max: 1 }, actions: [{ when: 'false', send: { channel: console, text: x } }] }
      - { id: slow, match: { path: slow }, forEach: $, limit: { runs: 1, per: 1h }, actions: [send: { channel: console, text: x }] }
      - { id: empty, match: { path: empty }, actions: [agent: { message: x, channel: console }] }
      - { id: gated, match: { path: gated }, steps: [send: { channel: console, text: loud }] }
      - { id: hush, match: { event: message_sending, payload: { content: loud } }, actions: [block: too loud] }";
    for gateway in [Some(Gateway::on_sqlite()), Gateway::on_postgres()].into_iter().flatten() {
        let gateway = gateway.rules(rules).start();
        gateway.mock.sink.always(Answer::error(422, "no such teapot"));
        gateway.mock.model.always(Answer::says(""));
        for path in ["joined", "joined", "joined", "idle", "slow", "empty", "gated"] {
            gateway.post(path, json!([1, 2]));
        }
        let cases = [
            ("joined", "--outcome=failed", 3, "failed"),
            ("joined", "--text=teapot", 3, "teapot"),
            ("idle", "--outcome=silent", 1, "`idle` had nothing to do"),
            ("slow", "--outcome=held", 1, "holds it"),
            ("empty", "--outcome=silent", 1, "the model's reply was empty"),
            ("gated", "--outcome=silent", 1, "too loud"),
        ];
        for (path, filter, count, words) in cases {
            until(&format!("{path} {filter}"), || {
                let found = rows(&gateway, &["--path", path, filter]);
                found.len() == count && found.iter().all(|row| row["sentence"].as_str().unwrap().contains(words))
            });
        }
    }
}

#[test]
fn a_tests_flow_ends_where_a_gate_blocks_its_message_and_that_gate_is_covered() {
    let gateway = Gateway::new().rules(
        "
rules:
  - { id: tell, match: { path: in }, steps: [send: { channel: console, text: '{{text}}' }, http: { url: '<mock>/' }] }
  - { id: hush, match: { event: message_sending, payload: { content: loud } }, actions: [block: too loud] }
tests:
  - { path: in, payload: { text: loud }, expect: { actions: [send] } }
  - { path: in, payload: { text: soft }, expect: { actions: [send, http] } }",
    );
    assert_has(&gateway.cli(&["rules", "test", "--coverage"]).assert_code(0).stdout, &["reach every rule and step"]);
}
