//! Handlers are given what OpenClaw gives them. `tests/interop/run BINARY hooks` wrote shapes.json from a real one.

use crate::support::*;

const SENDER: i64 = 1_000_001;
const GROUP: i64 = -1_002_000_002;

/// `expected` is a value, or a type such as `<string>`.
fn fits(found: Option<&Value>, expected: &Value) -> bool {
    let kind = match found {
        None => return false,
        Some(Value::Null) => "<null>",
        Some(Value::Bool(_)) => "<boolean>",
        Some(Value::Number(_)) => "<number>",
        Some(Value::String(_)) => "<string>",
        Some(_) => "<object>",
    };
    expected == kind || found == Some(expected)
}

#[test]
fn one_scenario_gives_each_handler_openclaws_fields() {
    let recorder = in_repository("tests/fixtures/recorder");
    let gateway = Gateway::new().with_owner();
    let record = gateway.home().join("record.jsonl");
    let config = json!({
        "agents": { "defaults": {
            "model": "mock/main", "workspace": "~/workspace", "compaction": { "keepRecentTokens": 1 },
        } },
        "models": { "providers": { "mock": { "models": [{ "id": "main", "contextWindow": 1_000_000 }] } } },
        "channels": { "telegram": { "allowFrom": [SENDER] } },
        "hooks": { "internal": { "load": { "extraDirs": [recorder.join("hooks")] } } },
        "plugins": { "load": { "paths": [recorder.join("plugin")] } },
    });
    let gateway = gateway.config(config).env("RECORD_FILE", record.display());
    let mut gateway = gateway.plugin_entry("recorder", json!({ "hooks": { "allowConversationAccess": true } })).start();
    gateway.mock.model.always(Answer::says("Hello."));

    let shapes: Value = std::fs::read_to_string(recorder.join("shapes.json")).unwrap().parse().unwrap();
    let home = gateway.home().display().to_string();
    let check = |step: &str| {
        let expected = shapes
            .as_object()
            .unwrap()
            .iter()
            .filter_map(|(call, fields)| Some((call.strip_prefix(step)?.strip_prefix('/')?, fields)));
        let mut wrong = Vec::new();
        for (name, fields) in expected {
            let given = until_some(&format!("{step}/{name}"), || {
                let text = std::fs::read_to_string(&record).ok()?.replace(&home, "~");
                text.lines().filter_map(|line| line.parse::<Value>().ok()).find(|call| call["name"] == name)
            });
            let numbered =
                |path: &str| path.ends_with("/messageId") && given.pointer(path).is_some_and(Value::is_string);
            let misfits = fields
                .as_object()
                .unwrap()
                .iter()
                .filter(|(path, value)| !fits(given.pointer(path), value) && !numbered(path));
            wrong.extend(
                misfits.map(|(path, value)| format!("{step}/{name}{path}: {value}, not {:?}", given.pointer(path))),
            );
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
        std::fs::write(&record, "").unwrap();
    };
    let say = |step: &str, message: Value| {
        let before = gateway.mock.telegram.count();
        gateway.mock.inbox.push(SENDER, message);
        gateway.mock.telegram.wait_for(before + 1);
        gateway.settle();
        check(step);
    };
    check("start");
    say("direct", json!({ "text": "hello, pin-4711" }));
    gateway.mock.model.script([Answer::calls("note", json!({ "text": "kiln" }))]);
    say("tool", json!({ "text": "take a note" }));
    say("group", json!({ "text": "hello, all", "chat": { "id": GROUP, "type": "supergroup" } }));
    for (step, text) in [("command", "/recorded one two"), ("compact", "/compact"), ("stop", "/stop"), ("new", "/new")]
    {
        say(step, json!({ "text": text }));
    }
    gateway.stop();
    check("shutdown");
}
