//! Who may use the inspector, and what its playground cannot do. The page is driven by `tests/browser`.

use crate::support::*;

fn try_rules(gateway: &Gateway, rules: &str, trigger: Value) -> Response {
    let rules = rules.replace("<state>", gateway.path("").to_str().unwrap()).replace("<mock>", &gateway.mock.url);
    let mut trial = trigger;
    trial["rules"] = rules.into();
    gateway.send(&Request::post("/api/playground", trial).bearer(ADMIN_TOKEN)).assert_status(200)
}

fn webhook() -> Value {
    json!({ "path": "in", "payload": r#"{"n": 1}"# })
}

#[test]
fn the_dashboards_link_opens_the_inspector_and_nothing_else() {
    let gateway = Gateway::new().start();
    for target in ["/inspector/", "/inspector/main.js", "/api/events", "/api/stats", "/inspector?code=9999999999.00"] {
        gateway.send(&Request::get(target).bearer(TOKEN)).assert_status(401);
    }
    let link = gateway.cli(&["dashboard"]).assert_code(0).stdout;
    assert_lacks(&link, &[ADMIN_TOKEN]);
    let target = link[link.find("/inspector").unwrap()..].split_whitespace().next().unwrap();
    let cookie = gateway.send(&Request::get(target)).assert_status(303).headers["set-cookie"].clone();
    assert_has(&cookie, &["HttpOnly", "SameSite"]);
    let signed_in = |request: Request| gateway.send(&request.header("cookie", cookie.split(';').next().unwrap()));

    let page = signed_in(Request::get("/inspector/")).assert_status(200);
    assert_has(&page.headers["content-security-policy"], &["default-src 'none'"]);
    assert_lacks(&page.headers["content-security-policy"], &["unsafe"]);
    let by_the_page = |target| Request::post(target, "{}").header("x-openclaw-inspector", 1);
    signed_in(by_the_page("/api/playground")).assert_status(200);
    signed_in(Request::post("/api/playground", "{}")).assert_status(401);
    signed_in(by_the_page("/api/stop")).assert_status(401);
    signed_in(Request::get("/api/logs")).assert_status(401);
}

#[test]
fn the_playground_renders_actions_and_neither_stores_nor_performs_them() {
    let gateway = Gateway::new().start();
    let rules = "rules: [{ id: it, batch: { quiet: 1h }, actions: [http: { url: '<mock>/{{@batch.length}}' }] }]";
    let report = try_rules(&gateway, rules, webhook()).json()["report"].take();
    assert_eq!(report["actions"][0]["url"], format!("{}/1", gateway.mock.url));
    assert_eq!((gateway.events(&["--path", "in"]).len(), gateway.jobs().len()), (0, 0));
}

#[test]
fn the_playground_runs_no_script_and_consults_nobody() {
    let script = "import fs from 'node:fs'; fs.writeFileSync('<state>/ran', ''); export default () => {};";
    let gateway = Gateway::new().file("it.mjs", script).start();
    let gate = || json!({ "event": "before_tool_call", "payload": r#"{"toolName": "exec"}"# });
    let on_gate = |action: &str| format!("rules: [{{ match: {{ event: before_tool_call }}, actions: [{action}] }}]");
    for (rules, trigger) in [
        ("rules: [{ transform: { module: '<state>it.mjs' }, actions: [] }]".into(), webhook()),
        ("rules: [{ action: wake, textTemplate: a, transform: { module: '<state>it.mjs' } }]".into(), webhook()),
        (on_gate("js: { module: '<state>it.mjs' }"), gate()),
    ] {
        assert_eq!(try_rules(&gateway, &rules, trigger).json()["report"], Value::Null, "{rules}");
    }
    for consult in ["exec: { command: [touch, '<state>ran'] }", "http: { url: '<mock>/' }", "prompt: Is it safe"] {
        let answer = try_rules(&gateway, &on_gate(&format!("consult: {{ {consult} }}")), gate());
        assert!(answer.json()["report"]["decision"].is_object(), "{}", answer.text);
    }
    assert_eq!((gateway.has("ran"), gateway.mock.sink.count(), gateway.mock.model.count()), (false, 0, 0));
}

#[test]
fn the_playgrounds_answer_does_not_depend_on_any_file() {
    let gateway = Gateway::new().start();
    let trials = [
        "endpoints: { in: { verify: { scheme: token, secret: { file: '<state>it.rhai' } } } }\nrules: [actions: []]",
        "channels: { c: { type: telegram, to: 7, botToken: { file: '<state>it.rhai' } } }\n\
         rules: [actions: [send: { channel: c, text: a }]]",
        "rules: [actions: [http: { url: '<mock>/', sign: { file: '<state>it.rhai' } }]]",
        "rules: [actions: [agent: { files: [it.md] }]]",
        "rules: [{ when: 'import \"<state>it\" as it; it::yes()', actions: [] }]",
        "rules: [{ transform: { module: '<state>it.mjs' }, actions: [] }]",
        "tests: [{ path: in, payloadFile: '<state>it.rhai', expect: { rules: [] } }]",
        "settings: { store: { file: '<state>it.rhai' } }",
        "use: [{ preset: '<state>it.yaml' }]",
    ];
    let answers = || {
        trials.map(|rules| {
            let answer = try_rules(&gateway, rules, webhook()).json();
            json!([answer["problems"], answer["report"]])
        })
    };
    let without = answers();
    for name in ["it.rhai", "it.mjs", "it.yaml", "workspace/it.md"] {
        gateway.write(name, "fn yes() { true }");
    }
    answers().iter().zip(without).for_each(|(with, without)| assert_eq!(*with, without));
}

#[test]
fn the_playground_expands_no_variable() {
    let gateway = Gateway::new().env("PRIVATE", "a-private-value").start();
    for rules in [
        "rules: [actions: [send: { channel: console, text: '${PRIVATE} ${OPENCLAW_STATE_DIR}' }]]",
        "rules: [actions: [respond: { body: '${PRIVATE}' }, emit: { event: 'custom:a', payload: ['${PRIVATE}'] }]]",
        "rules: [{ match: { payload: { n: '${PRIVATE}' } }, actions: [] }]",
        "rules: [{ match: { path: '${OPENCLAW_STATE_DIR}' }, actions: [] }]",
        "rules: [actions: [agent: { message: a, model: '${PRIVATE}', sessionKey: '${PRIVATE}' }]]",
        "options: { a: { default: '${PRIVATE}' } }\nrules: [{ when: 'throw options.a', actions: [] }]",
    ] {
        let answer = try_rules(&gateway, rules, webhook()).text;
        assert_lacks(&answer, &["a-private-value", gateway.home().to_str().unwrap()]);
    }
}

#[test]
fn the_playgrounds_test_passes_and_has_only_what_the_rules_read() {
    let gateway = Gateway::new().start();
    let long = "word ".repeat(30);
    let payload = json!({ "n": 1, "noise": long, "deep": { "true": [{ "a b": long }, [long]], "noise": 1 } });
    let headers = json!({ "x-kind": "a", "x-noise": "b", "content-type": "application/json" });
    let rules = "rules:
  - id: it
    match: { path: in, headers: { x-kind: a, content-type: application/json }, payload: { n: 1 } }
    actions: [send: { channel: console, text: '{{deep.true}}' }]\n";
    let trial = json!({ "path": "in", "headers": headers, "payload": payload.to_string() });
    let test = try_rules(&gateway, rules, trial).json()["test"].as_str().unwrap().to_owned();
    assert_lacks(&test, &["noise"]);
    gateway.write("rules/kept.yaml", &format!("{rules}{test}"));
    assert_has(&gateway.cli(&["rules", "test"]).assert_code(0).stdout, &["1 passed"]);
    gateway.write("rules/kept.yaml", &format!("{}{test}", rules.replace("}}'", "}}!'")));
    gateway.cli(&["rules", "test"]).assert_code(1);
}

#[test]
fn in_the_playground_too_a_signed_path_reaches_only_the_rules_that_name_it() {
    let signed = "endpoints: { in: { verify: { scheme: github, secret: s3cret-0123456789abcdef } } }";
    let gateway = Gateway::new().rules(signed).start();
    let fired = |rules| try_rules(&gateway, rules, webhook()).json()["report"]["rules"].take();
    assert_eq!(fired("rules: [{ id: any, actions: [] }]"), json!([]));
    assert_eq!(fired("rules: [{ id: named, match: { path: in }, actions: [] }]"), json!(["named"]));
}

#[test]
fn a_request_that_the_api_cannot_read_is_answered_in_json() {
    let gateway = Gateway::new().start();
    for target in ["/api/jobs/nope/retry", "/api/jobs/dead/explode", "/api/playground"] {
        let answer = gateway.send(&Request::post(target, "{").bearer(ADMIN_TOKEN));
        assert!(answer.status >= 400 && answer.json()["error"].is_string(), "{target}: {}", answer.text);
    }
}

#[test]
fn large_jobs_and_long_lists_are_shown_in_part_and_say_so() {
    let rules = "rules:
  - { match: { path: many }, forEach: items, actions: [http: { url: '<mock>/' }] }
  - { id: large, match: { path: large }, steps: [http: { url: '<mock>/', body: '{{text}}' }] }";
    let gateway = Gateway::new().rules(rules).start();
    let get = |target: &str| gateway.send(&Request::get(target).bearer(ADMIN_TOKEN)).assert_status(200);
    gateway.mock.sink.always(Answer::json(200, json!(vec![json!({ "a": 1 }); 20_000])));
    gateway.accept("large", json!({ "text": "é".repeat(500_000) }));
    gateway.wait_for_flows("done", 1);
    let (jobs, flows) = (get("/api/jobs?rule=large"), get("/api/flows"));
    assert!(jobs.text.len().max(flows.text.len()) < 50_000, "{}", jobs.text.len());
    assert_holds(&jobs.json()[0], json!({ "isCut": true, "action": "http", "result": { "status": 200 } }));
    assert_eq!(flows.json()[0]["steps"][0]["isCut"], true);
    let whole = gateway.job(jobs.json()[0]["id"].as_str().unwrap());
    assert_eq!((&whole["isCut"], whole["fields"]["body"].as_str().unwrap().len()), (&json!(false), 1_000_000));

    gateway.mock.sink.hold();
    let id = gateway.accept("many", json!({ "items": vec![1; 1200] })).json()["eventId"].as_str().unwrap().to_owned();
    let shown = |story: Value| (story["isCut"] == true, story["jobs"].as_array().unwrap().len());
    assert_eq!(shown(get(&format!("/api/events/{id}")).json()), (true, 200));
    assert_eq!(shown(gateway.story(&id)), (false, 1200));
}
