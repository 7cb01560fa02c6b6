//! What scripts see: Node's API, the arguments of a call, and the limits of a dry run.

use openclaw::js::{ErrorKind, Io, TransformInput};
use serde_json::{Map, Value, json};

use super::{PATIENT, Sandbox, assert_mentions, fixture, serve};

#[tokio::test]
async fn expressions_give_what_they_give_on_node() {
    let sandbox =
        Sandbox::with("parity/evaluate.cjs", |spec| drop(spec.env.insert("TZ".into(), "Europe/Berlin".into())));
    let expected = std::fs::read_to_string(fixture("parity/expected.json")).unwrap();
    let expected: Map<String, Value> = serde_json::from_str(&expected).unwrap();
    let actual = sandbox.value("default").await;
    assert_eq!(actual.as_object().unwrap().len(), expected.len(), "expected.json is out of date");
    for (expression, value) in &expected {
        assert_eq!(&actual[expression], value, "{expression}");
    }
}

#[tokio::test]
async fn a_typescript_handler_reads_its_options_and_the_transcript() {
    let sandbox = Sandbox::new("styles/session-memory.ts");
    let turns = [("user", "Hello"), ("user", "Plan the trip"), ("assistant", "Where to?"), ("user", "Kyoto")];
    let lines = turns.map(|(role, content)| json!({"type": "message", "message": {"role": role, "content": content}}));
    sandbox.write("session.jsonl", &lines.map(|line| line.to_string()).join("\n"));
    let context = json!({
        "workspaceDir": sandbox.path("workspace"),
        "sessionEntry": {"sessionFile": sandbox.path("session.jsonl")},
        "cfg": {"hooks": {"internal": {"entries": {"session-memory": {"messages": 2}}}}},
    });
    let reply = sandbox.handle("default", context).await.unwrap();
    assert_eq!(reply.messages, ["Saved 2026-01-03-plan-the-trip.md"]);
    assert_eq!(sandbox.read("workspace/memory/2026-01-03-plan-the-trip.md"), "Plan the trip\nKyoto");
}

#[tokio::test]
async fn a_commonjs_handler_writes_files_and_runs_commands() {
    let sandbox = Sandbox::new("styles/command-logger.js");
    assert_eq!(sandbox.script.load(PATIENT).await.unwrap().functions, ["default"]);
    assert_eq!(sandbox.handle("default", json!({})).await.unwrap().messages, ["from-a-shell", "styles 15"]);
    assert_eq!(sandbox.read("logs/commands.log"), "2026-01-02T15:04:05.000Z agent:main:main\n");
}

#[tokio::test]
async fn bootstrap_files_come_back_whether_changed_or_replaced() {
    let sandbox = Sandbox::new("styles/bootstrap.mjs");
    let files = async |export| {
        let context = json!({"bootstrapFiles": [{"path": "SOUL.md"}]});
        sandbox.handle(export, context).await.unwrap().context.unwrap()["bootstrapFiles"].take()
    };
    assert_eq!(files("default").await, json!([{"path": "SOUL.md"}, {"path": "ZONE.md", "content": "asia-tokyo"}]));
    assert_eq!(files("replace").await, json!([{"path": "bootstrap.mjs", "sameDirectory": true}]));
}

#[tokio::test]
async fn what_is_missing_is_named_when_it_is_used() {
    let sandbox = Sandbox::new("styles/bootstrap.mjs");
    assert_mentions(&sandbox.error("watchFiles").await, "fs.watch is not available");
    assert_mentions(&sandbox.error("connect").await, "net.createConnection is not available");
}

#[tokio::test]
async fn a_transform_checks_a_signature_over_the_raw_body() {
    use hmac::{KeyInit, Mac};
    let sandbox = Sandbox::with("styles/mixed.ts", |spec| drop(spec.env.insert("SECRET".into(), "key".into())));
    let body = r#"{ "title": "Hi 😀" }"#;
    let mac = hmac::Hmac::<sha2::Sha256>::new_from_slice(b"key").unwrap().chain_update(body).finalize();
    let call = async |signature: String| {
        let input = TransformInput {
            payload_json: r#"{"title":"Hi 😀"}"#.into(),
            headers: vec![("X-Signature".into(), format!("sha256={signature}"))],
            url: "http://localhost/hooks/issues?team=core".into(),
            path: "issues".into(),
            raw_body: body.into(),
            cause: String::new(),
        };
        sandbox.script.transform(None, input, PATIENT).await.unwrap().value
    };
    // The script cuts the emoji in half.
    assert_eq!(call(hex::encode(mac.into_bytes())).await, Some(json!({"message": "issues/core: Hi \u{fffd}"})));
    assert_eq!(call("0".repeat(64)).await, Some(Value::Null));
}

#[tokio::test]
async fn fetch_and_http_request_reach_a_server() {
    let sandbox = Sandbox::new("styles/notify.js");
    let context = json!({"server": serve().await});
    assert_eq!(
        sandbox.handle("viaFetch", context.clone()).await.unwrap().value.unwrap(),
        json!([200, true, ["POST", "Bearer token", r#"{"text":"é"}"#], false, "Not Found", "TimeoutError"])
    );
    assert_eq!(
        sandbox.handle("viaRequest", context).await.unwrap().value.unwrap(),
        json!([[200, ["PUT", "Basic YTpi", "é"]], [307, ""], "too slow"])
    );
}

#[tokio::test]
async fn a_failed_fetch_gives_its_line_and_its_cause() {
    // Bound, so that nobody else takes the port, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let context = json!({"server": format!("http://{}", socket.local_addr().unwrap())});
    let error = Sandbox::new("styles/notify.js").handle("unanswered", context).await.unwrap_err();
    assert_mentions(&error, "notify.js:35:");
    assert_mentions(&error, "fetch failed (Error: connect ECONNREFUSED");
}

#[tokio::test]
async fn the_engines_quirks_are_worked_around() {
    assert_eq!(
        Sandbox::new("styles/engine-quirks.mjs").value("default").await,
        json!({
            "keys": ["private", "outer", []],
            "nestedThis": [[2]],
            "leftOver": ["none", "none", "none"],
            "rest": ["a", {"other": 1}],
            "sum": [6, 5],
            "names": [1],
            "group": "12",
        })
    );
}

#[tokio::test]
async fn a_script_sees_only_the_environment_it_is_given() {
    let sandbox = Sandbox::new("lifetime.mjs");
    assert_eq!(sandbox.value("environment").await, json!(sandbox.script.spec().env));
}

#[tokio::test]
async fn taking_the_argument_for_the_payload_earns_a_note() {
    let sandbox = Sandbox::new("lifetime.mjs");
    let reply = sandbox.transform(Some("misreads"), json!({"title": "x"})).await.unwrap();
    assert_eq!(reply.value, Some(json!({"title": "none"})));
    assert!(matches!(&reply.notes[..], [note] if note.contains("`ctx.payload.title`")), "{:?}", reply.notes);
    let reply = sandbox.transform(Some("returnsNothing"), json!({"title": "x"})).await.unwrap();
    assert_eq!((reply.value, reply.notes.len()), (None, 0));
}

#[tokio::test]
async fn a_dry_run_reads_but_changes_nothing() {
    let sandbox = Sandbox::with("lifetime.mjs", |spec| spec.io = Io::Refused);
    sandbox.write("kept", "original");
    let server = serve().await;
    let refused = [
        format!("create the directory {}", sandbox.path("logs").display()),
        format!("append to {}", sandbox.path("logs/events").display()),
        format!("write {}", sandbox.path("kept").display()),
        format!("delete {}", sandbox.path("kept").display()),
        "run touch made".to_owned(),
        format!("POST {server}/echo"),
    ];
    let reply = sandbox.transform(Some("touchesEverything"), json!({"server": server})).await.unwrap();
    assert_eq!(reply.value, Some(json!(["ERR_ACCESS_DENIED", "ERR_ACCESS_DENIED"])));
    assert_eq!(reply.refused, refused);
    assert_eq!(reply.console, ["read original"]);

    let error =
        sandbox.transform(Some("touchesEverything"), json!({"server": server, "fail": true})).await.unwrap_err();
    assert_eq!((error.kind, error.refused, error.console), (ErrorKind::Threw, reply.refused, reply.console));
    assert_eq!(sandbox.read("kept"), "original");
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 1);
}

#[tokio::test]
async fn output_is_bounded_and_never_reaches_the_protocol() {
    let sandbox = Sandbox::new("lifetime.mjs");
    let reply = sandbox.handle("prints", json!({})).await.unwrap();
    assert_eq!((reply.value, reply.console.len()), (Some(json!("intact")), 0));
    assert_eq!(sandbox.value("count").await, 1);

    let dry = Sandbox::with("lifetime.mjs", |spec| spec.io = Io::Refused);
    let console = dry.handle("prints", json!({})).await.unwrap().console;
    assert_eq!(console[0], "line 0");
    assert!(console.len() < 1500, "{} lines were kept", console.len());
}
