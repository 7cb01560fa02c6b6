//! What each action does, but for those that involve the agent.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::*;

#[test]
fn send_goes_to_the_console_when_there_is_no_chat() {
    let gateway = Gateway::new().action("send: { text: 'Hello {{name}}' }").start();
    gateway.accept("in", json!({ "name": "Ada" }));
    gateway.wait_for_console("Hello Ada");
    assert_eq!(gateway.mock.model.count(), 0);
}

#[test]
fn http_sends_its_method_headers_and_typed_json_with_the_job_id() {
    let gateway = Gateway::new()
        .env("API_KEY", "k-123")
        .action(
            "http: { url: '<mock>/items/{{id}}', method: put, headers: { x-key: '${API_KEY}' }, \
             json: { id: '{{id}}', tags: '{{tags}}', label: 'item {{id}}', fixed: true } }",
        )
        .start();
    let job = gateway.accept("in", json!({ "id": u64::MAX, "tags": ["a"] })).run_id();
    let call = gateway.mock.sink.first();
    assert_eq!((&*call.method, &*call.target), ("PUT", "/items/18446744073709551615"));
    assert_eq!(
        call.json,
        json!({ "id": u64::MAX, "tags": ["a"], "label": "item 18446744073709551615", "fixed": true })
    );
    assert_eq!(
        ["x-key", "idempotency-key", "content-type"].map(|name| call.header(name)),
        ["k-123", &job, "application/json"]
    );
}

#[test]
fn http_retries_a_passing_fault_under_the_same_idempotency_key() {
    let statuses = [408, 429, 500, 503];
    check_each(&statuses, ToString::to_string, |status| {
        let gateway = Gateway::new().action("http: { url: '<mock>/out', body: hello }").start();
        gateway.mock.sink.script([Answer::error(*status, "later")]);
        let job = gateway.accept("in", "{}").run_id();
        assert_eq!(gateway.wait_for_job("done").attempts, 2);
        for call in gateway.mock.sink.wait_for(2) {
            assert_eq!((call.header("idempotency-key"), &*call.body), (&*job, "hello"));
        }
    });
}

#[test]
fn http_gives_up_on_a_server_that_never_answers() {
    let rules = "rules: [{ match: { path: in }, retry: false, actions: [http: { url: '<mock>/out', timeout: 1s }] }]";
    let gateway = Gateway::new().rules(rules).start();
    gateway.mock.sink.hold();
    gateway.accept("in", "{}");
    assert_eq!(gateway.wait_for_job("failed").attempts, 1);
}

#[test]
fn http_does_not_follow_a_redirect_to_another_host() {
    let other = Mock::start();
    let gateway = Gateway::new().action("http: { url: '<mock>/out', headers: { x-key: private } }").start();
    gateway.mock.sink.always(Answer::json(307, json!({})).header("location", format!("{}/stolen", other.url)));
    gateway.accept("in", "{}");
    gateway.settle();
    assert_eq!((gateway.mock.sink.count(), other.sink.count()), (1, 0));
}

#[test]
fn http_signs_as_standard_webhooks() {
    let key = b"twenty-four bytes of key";
    let gateway = Gateway::new()
        .env("SIGNING_SECRET", format!("whsec_{}", STANDARD.encode(key)))
        .action("http: { url: '<mock>/out', json: { n: '{{n}}' }, sign: '${SIGNING_SECRET}' }")
        .start();
    let job = gateway.accept("in", json!({ "n": 1 })).run_id();
    let call = gateway.mock.sink.first();
    let signed = format!("{job}.{}.{}", call.header("webhook-timestamp"), call.body);
    assert_eq!(call.header("webhook-id"), job);
    assert_eq!(call.header("webhook-signature"), format!("v1,{}", STANDARD.encode(hmac_sha256(key, signed))));
}

#[test]
fn exec_gets_its_arguments_input_environment_and_folder() {
    let gateway = Gateway::new()
        .file("workspace/sub/report.sh", r#"echo "$1|$WHO|$(cat)" > report"#)
        .action("exec: { command: [sh, report.sh, '{{a}}'], stdin: '{{b}}', env: { WHO: '{{c}}' }, cwd: sub }")
        .start();
    gateway.accept("in", json!({ "a": "two words", "b": "input", "c": "Ada" }));
    gateway.wait_for_job("done");
    assert_eq!(gateway.read("workspace/sub/report"), "two words|Ada|input\n");
}

#[test]
fn exec_gets_the_gateways_own_credentials_only_by_name() {
    let gateway = Gateway::new()
        .env("OPENAI_API_KEY", "own-model-key")
        .env("OPENCLAW_GATEWAY_TOKEN", "own-admin-token")
        .env("GITHUB_TOKEN", "users-token")
        .file(".env", &format!("DOOR=own-door-word\nBOT={BOT_TOKEN}\nANTHROPIC_API_KEY=named-model-key"))
        .file("rules/door.yaml", "endpoints: { door: { verify: { scheme: github, secret: '${DOOR}' } } }")
        .file("workspace/run.sh", "env > seen # for $OPENAI_API_KEY and $ANTHROPIC_API_KEY")
        .action("exec: { command: [sh, run.sh], env: { ANTHROPIC_API_KEY: '${ANTHROPIC_API_KEY}' } }")
        .start();
    gateway.accept("in", "{}");
    gateway.wait_for_job("done");
    assert_has(&gateway.read("workspace/seen"), &["users-token", "named-model-key", "PATH="]);
    assert_lacks(&gateway.read("workspace/seen"), &["own-model-key", "own-admin-token", "own-door-word", BOT_TOKEN]);
    let report = gateway.cli(&["doctor"]).text();
    assert_has(&report, &["seems to read OPENAI_API_KEY"]);
    assert_lacks(&report, &["seems to read ANTHROPIC_API_KEY"]);
}

#[test]
fn exec_that_fails_is_not_repeated_and_shows_why() {
    let commands = [
        ("[sh, -c, 'echo out of clay >&2; exit 3']", "out of clay"),
        ("[no-such-program-anywhere]", "no-such-program-anywhere"),
    ];
    for (command, why) in commands {
        let gateway = Gateway::new().action(&format!("exec: {{ command: {command} }}")).start();
        gateway.accept("in", "{}");
        let job = gateway.wait_for_job("failed");
        assert_eq!(job.attempts, 1);
        assert_has(job.error(), &[why]);
    }
}

#[test]
fn exec_that_is_repeatable_is_tried_again() {
    let gateway = Gateway::new()
        .action("exec: { command: [sh, -c, 'test -e tried || { touch tried; exit 1; }'], repeatable: true }")
        .start();
    gateway.accept("in", "{}");
    assert_eq!(gateway.wait_for_job("done").attempts, 2);
}

#[test]
fn exec_is_ended_at_its_timeout() {
    let gateway = Gateway::new().action("exec: { command: [sh, -c, 'sleep 120 & wait'], timeout: 1s }").start();
    gateway.accept("in", "{}");
    gateway.settle();
    let job = gateway.jobs().remove(0);
    assert!(matches!(&*job.state, "failed" | "unknown"), "{job:?}");
    assert_eq!(job.attempts, 1);
}

#[test]
fn exec_copes_with_a_program_that_floods_its_output_and_ignores_its_input() {
    let gateway =
        Gateway::new().action("exec: { command: [head, -c, '5000000', /dev/zero], stdin: '{{text}}' }").start();
    let id = gateway.accept("in", json!({ "text": "x".repeat(200_000) })).run_id();
    gateway.wait_for_job("done");
    assert!(gateway.cli(&["jobs", "show", &id, "--json"]).assert_code(0).stdout.len() < 5_000_000);
}

#[test]
fn append_makes_its_folders_and_keeps_lines_and_keys_in_order() {
    let gateway = Gateway::new().action("append: { file: logs/events.jsonl, json: { z: '{{n}}', a: fixed } }").start();
    for n in 0..20 {
        gateway.accept("in", json!({ "n": n }));
    }
    gateway.settle();
    let lines: String = (0..20).map(|n| format!("{{\"z\":{n},\"a\":\"fixed\"}}\n")).collect();
    assert_eq!(gateway.read("workspace/logs/events.jsonl"), lines);
}

#[test]
fn append_ends_each_text_with_a_newline() {
    let gateway =
        Gateway::new().file("workspace/log", "old\n").action("append: { file: log, text: '{{text}}' }").start();
    gateway.accept("in", json!({ "text": "new" }));
    gateway.settle();
    assert_eq!(gateway.read("workspace/log"), "old\nnew\n");
}

#[test]
fn write_replaces_a_file_or_numbers_the_new_one() {
    let gateway = Gateway::new()
        .rules(
            "
            rules:
              - match: { path: in }
                actions:
                  - write: { file: latest.txt, text: '{{text}}' }
                  - write: { file: notes/note.md, text: '{{text}}', ifExists: number }",
        )
        .start();
    for text in ["the first", "second", "third"] {
        gateway.accept("in", json!({ "text": text }));
    }
    gateway.settle();
    let files = ["latest.txt", "notes/note.md", "notes/note-2.md", "notes/note-3.md"];
    assert_eq!(files.map(|name| gateway.read(&format!("workspace/{name}"))), ["third", "the first", "second", "third"]);
}

#[test]
fn emit_runs_every_rule_that_hears_the_custom_event() {
    let gateway = Gateway::new()
        .rules(
            "
            rules:
              - { match: { path: in }, actions: [emit: { event: 'custom:alert', payload: { what: '{{title}}' } }] }
              - match: { event: 'custom:alert' }
                actions: [send: { channel: telegram, to: 7, text: '1 {{what}}' }]
              - match: { event: 'custom:alert' }
                actions: [send: { channel: telegram, to: 7, text: '2 {{what}}' }]",
        )
        .start();
    gateway.accept("in", json!({ "title": "fire" }));
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["1 fire", "2 fire"]);
}

#[test]
fn respond_sets_the_status_and_the_json() {
    let gateway = Gateway::new().action("respond: { status: 202, json: { got: '{{n}}' } }").start();
    let answer = gateway.post("in", json!({ "n": 5 })).assert_status(202);
    assert_eq!(answer.json(), json!({ "got": 5 }));
    assert_has(&answer.headers["content-type"], &["application/json"]);
}

#[test]
fn one_jobs_failure_stops_no_other_of_its_rule() {
    let gateway = Gateway::new()
        .rules("rules: [{ match: { path: in }, actions: [http: { url: '<mock>/out' }, send: { text: still sent }] }]")
        .start();
    gateway.mock.sink.always(Answer::error(400, "no"));
    gateway.accept("in", "{}");
    assert_eq!(gateway.wait_for_job("failed").action, "http");
    gateway.wait_for_console("still sent");
}

#[test]
fn exec_output_is_scrubbed_of_dot_env_values() {
    let mut gateway = Gateway::new()
        .file(".env", "KILN_KEY=kiln-key-5e1f77\n")
        .action("exec: { command: [sh, -c, 'echo found kiln-key-$((2+3))e1f77'] }")
        .start();
    let id = gateway.accept("in", "{}").run_id();
    gateway.wait_for_job("done");
    assert_has(&gateway.cli(&["jobs", "show", &id, "--json"]).json()["result"].to_string(), &["found"]);
    assert_eq!(gateway.places_that_hold("kiln-key-5e1f77"), [gateway.path(".env").display().to_string()]);
}
