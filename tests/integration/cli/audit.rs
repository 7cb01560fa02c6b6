//! `rules audit`.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::*;

fn entry(gateway: &Gateway, name: &str) -> Value {
    let audit = gateway.cli(&["rules", "audit", "--json"]).assert_code(0).json();
    audit["entries"].as_array().unwrap().iter().find(|entry| entry["name"] == name).cloned().unwrap_or_default()
}

/// Each as `KIND NAME by RULE`.
fn reaches(entry: &Value) -> Vec<String> {
    let shown = |reach: &Value| {
        let [kind, name, rule] = [&reach["kind"], &reach["name"], reach["via"].as_array().unwrap().last().unwrap()]
            .map(|it| it.as_str().unwrap());
        format!("{kind} {name} by {rule}")
    };
    entry["reaches"].as_array().unwrap().iter().map(shown).collect()
}

#[test]
fn text_is_followed_through_emits_jobs_waits_and_the_memory() {
    let gateway = Gateway::new().rules(
        "rules:
          - { id: first, match: { path: in }, actions: [emit: { event: 'custom:a' }, remember: { key: 'seen:{{id}}', value: 1 }] }
          - { id: fetch, match: { event: 'custom:a' }, actions: [http: { url: 'https://ana:pw@api.example/secret/{{id}}' }] }
          - { id: after, match: { event: 'job:done', payload: { rule: fetch } }, actions: [exec: { command: [lpr] }] }
          - { id: apart, match: { event: 'job:done', payload: { rule: other } }, actions: [exec: { command: [never] }] }
          - { id: reader, match: { path: b, when: 'recall(\"seen:1\") == 1' }, actions: [append: { file: seen.log, text: x }] }
          - { id: stranger, match: { path: c, when: 'recall(\"away\") == 1' }, actions: [append: { file: never.log, text: x }] }
          - { id: waiter, match: { path: d }, steps: [wait: { for: { path: in } }, send: { channel: telegram, to: '{{chat}}', text: x }] }
          - { id: off, enabled: false, match: { path: in }, actions: [exec: { command: [never] }] }",
    );
    let entry = entry(&gateway, "/hooks/in");
    let expected = [
        "file seen.log by reader",
        "host api.example by fetch",
        "memory seen:{{id}} by first",
        "program lpr by after",
        "recipient telegram {{chat}} by waiter",
    ];
    assert_eq!(reaches(&entry), expected);
    assert_holds(&entry, json!({ "access": "anyone who has hooks.token", "callsPerHour": 0, "warnings": [] }));
    assert_eq!(entry["reaches"][3]["via"], json!(["first", "fetch", "after"]));
}

#[test]
fn only_a_limit_that_no_sender_can_multiply_bounds_an_hour() {
    let step = "steps: [agent: { message: x }]";
    let gateway = Gateway::new()
        .config(json!({ "models": { "providers": { "mock": { "models": [{ "id": "m", "contextWindow": 1000 }] } } } }));
    let gateway = gateway.config(json!({ "agents": { "defaults": { "model": "mock/m" } } })).rules(&format!(
        "rules:
          - {{ id: open, match: {{ path: open }}, {step} }}
          - {{ id: keyed, match: {{ path: keyed }}, limit: {{ runs: 2, per: 1h, key: '{{{{who}}}}' }}, {step} }}
          - {{ id: runs, match: {{ path: runs }}, limit: {{ runs: 2, per: 25m }}, {step} }}
          - {{ id: tokens, match: {{ path: tokens }}, limit: {{ tokens: 5000, per: 1d }}, {step} }}
          - {{ id: asks, match: {{ path: asks }}, limit: {{ runs: 2, per: 1h }}, steps: [ask: {{ text: x, timeout: 3h }}, agent: {{ message: x }}] }}
          - {{ id: dated, match: {{ path: dated }}, limit: {{ runs: 2, per: 1h }}, steps: [wait: {{ until: '{{{{when}}}}' }}, agent: {{ message: x }}] }}
          - {{ id: timed, match: {{ schedule: '*/20 9 * * 1' }}, steps: [agent: {{ message: x, tools: [], output: {{ a: text }} }}] }}"
    ));
    let cases = [
        ("/hooks/open", json!(["unbounded", "unbounded"])),
        ("/hooks/keyed", json!(["unbounded", "unbounded"])),
        ("/hooks/runs", json!([6, 6000])),
        ("/hooks/tokens", json!(["unbounded", 6000])),
        ("/hooks/asks", json!([8, 8000])),
        ("/hooks/dated", json!(["unbounded", "unbounded"])),
        ("timed", json!([9, 9000])),
    ];
    for (name, expected) in cases {
        let entry = entry(&gateway, name);
        assert_eq!(json!([entry["callsPerHour"], entry["tokensPerHour"]]), expected, "{name}");
    }
    let reasons = [
        "`keyed`: its `limit` is for each `key`",
        "`asks`: 8 events, each with up to 1 model call; its flows can wait 3 hours",
    ];
    assert_has(&gateway.cli(&["rules", "audit"]).stdout, &reasons);
}

#[test]
fn strict_fails_only_where_all_three_meet_in_one_run() {
    let cases = [
        ("match: { path: in }, actions: [agent: { message: '{{a}}', tools: [read, message] }]", true),
        (
            "match: { path: in }, actions: [agent: { message: '{{a}}', files: [notes.md], channel: telegram, to: '{{b}}' }]",
            true,
        ),
        ("match: { path: in }, steps: [agent: { message: '{{a}}', tools: [read] }, github: { comment: x }]", true),
        (
            "match: { schedule: '0 9 * * *' }, steps: [http: { url: 'https://a.example' }, agent: { message: x, tools: [exec] }]",
            true,
        ),
        ("match: { path: in }, actions: [agent: { message: '{{a}}', tools: [read] }]", false),
        (
            "match: { path: in }, steps: [agent: { message: '{{a}}', tools: [read] }, http: { url: 'https://a.example' }]",
            false,
        ),
        ("match: { path: in }, steps: [agent: { message: '{{a}}' }, github: { comment: x }]", false),
        ("match: { schedule: '0 9 * * *' }, actions: [agent: { message: x, tools: [exec] }]", false),
    ];
    for (rule, is_warned) in cases {
        let gateway = Gateway::new().rules(&format!("rules: [{{ id: r, {rule} }}]"));
        let said = gateway.cli(&["rules", "audit", "--strict"]).assert_code(is_warned.into()).stdout;
        assert_eq!(said.contains("in a run of `r`, outside text meets private data"), is_warned, "{rule}");
    }
}

/// The rule `rN` acts on things that are named after it.
fn generated_rule(number: usize, random: &mut StdRng) -> Value {
    let (id, other) = (format!("r{number}"), format!("r{}", random.random_range(0..8)));
    let custom = |random: &mut StdRng| format!("custom:c{}", random.random_range(0..3));
    let matchers = [
        json!({ "path": "in" }),
        json!({ "path": "other" }),
        json!({ "payload": { "text": "hi" } }),
        json!({ "event": custom(random) }),
        json!({ "event": "job:done", "payload": { "rule": other } }),
        json!({ "event": "job:failed" }),
        json!({ "event": "message:sent", "payload": { "content": other } }),
        json!({ "event": "agent_end" }),
    ];
    let actions = [
        json!({ "emit": { "event": custom(random), "payload": { "text": "again" } } }),
        json!({ "http": { "url": "<mock>/sink" } }),
        json!({ "send": { "channel": "telegram", "to": (number + 1).to_string(), "text": id } }),
        json!({ "append": { "file": format!("{id}.log"), "text": "x" } }),
        json!({ "exec": { "command": [(["true", "false"].choose(random))] } }),
        json!({ "agent": { "message": "x", "model": format!("mock/{id}"), "deliver": false } }),
    ];
    let taken: Vec<_> = (0..random.random_range(1..=2)).map(|_| actions.choose(random)).collect();
    let matcher = if number == 0 { &matchers[0] } else { matchers.choose(random).unwrap() };
    let limit = json!({ "runs": 3, "per": "1h", "overflow": "drop" });
    json!({ "id": id, "match": matcher, "continue": true, "limit": limit, (if random.random_bool(0.3) { "steps" } else { "actions" }): taken })
}

#[test]
fn whatever_generated_rules_do_live_was_listed() {
    let mut jobs_seen = 0;
    for seed in 0..12 {
        let random = &mut StdRng::seed_from_u64(seed);
        let rules = json!({ "rules": Vec::from_iter((0..8).map(|number| generated_rule(number, random))) });
        let gateway = Gateway::new().rules(&rules.to_string());
        let entry = entry(&gateway, "/hooks/in");
        let (listed, gateway) = (reaches(&entry), gateway.start());
        (0..4).for_each(|_| _ = gateway.accept("in", json!({ "text": "hi" })));
        until("all flows and jobs to end", || {
            let open = "SELECT 1 FROM jobs WHERE finished IS NULL AND action != 'wake' UNION SELECT 1 FROM flows WHERE finished IS NULL";
            gateway.sql(open).is_empty()
        });
        for job in gateway.jobs().iter().filter(|job| job.rule.starts_with('r')) {
            let (rule, number) = (&job.rule, job.rule[1..].parse::<u32>().unwrap());
            let start = match job.action.as_str() {
                "http" => "host 127.0.0.1".into(),
                "send" => format!("recipient telegram {}", number + 1),
                "append" => format!("file {rule}.log"),
                "exec" => "program ".into(),
                "agent" => format!("model mock/{rule}"),
                _ => "model ".into(),
            };
            let is_listed =
                listed.iter().any(|reach| reach.starts_with(&start) && reach.ends_with(&format!(" by {rule}")));
            assert!(is_listed, "seed {seed}: {} of {rule} is not among {listed:?}", job.action);
            jobs_seen += 1;
        }
        assert!(gateway.mock.model.count() as u64 <= entry["callsPerHour"].as_u64().unwrap(), "seed {seed}");
    }
    assert!(jobs_seen > 50, "{jobs_seen}");
}

#[test]
fn a_reply_that_leaves_by_a_program_or_through_other_rules_is_a_way_out() {
    const RUN: &str = "agent: { message: '{{text}}', files: [notes.md], deliver: false }";
    const OUT: &str = "actions: [http: { url: 'https://example.com', body: '{{recall \"said\"}}' }]";
    let warnings = |first: &str, other: &str| {
        let rules =
            format!("rules:\n  - {{ id: asks, match: {{ path: in }}, {first} }}\n  - {{ id: out, {other}, {OUT} }}");
        entry(&Gateway::new().rules(&rules).start(), "/hooks/in")["warnings"].to_string()
    };
    let (alone, elsewhere) = (format!("actions: [{RUN}]"), "match: { path: other }");
    let then = |step: &str| format!("steps: [{RUN}, {step}]");
    assert_eq!(warnings(&alone, elsewhere), "[]");
    assert!(warnings(&then("exec: { command: [curl] }"), elsewhere).contains("a later call of `curl`"));
    for (first, other) in [
        (alone, "match: { event: 'job:done' }"),
        (then("emit: { event: 'custom:said' }"), "match: { event: 'custom:said' }"),
        (then("remember: { key: said, value: x }"), elsewhere),
    ] {
        assert!(warnings(&first, other).contains("by `out`"), "{first}");
    }
}

#[test]
fn what_plainly_cannot_happen_is_not_listed() {
    let gateway = Gateway::new().rules(
        "use: [{ preset: github, with: { secret: s3cret-0123456789abcdef, agent: false, channel: console } }]
rules:
  - { id: either, match: { any: [path: a, path: b] }, actions: [exec: { command: [lpr] }] }
  - { id: quiet, match: { path: c }, actions: [agent: { message: x, deliver: false }] }",
    );
    assert_holds(&entry(&gateway, "/hooks/github"), json!({ "callsPerHour": 0 }));
    assert_eq!(reaches(&entry(&gateway, "/hooks/b")), ["program lpr by either"]);
    assert_eq!(entry(&gateway, "/hooks/*"), Value::Null);
    for reach in entry(&gateway, "/hooks/c")["reaches"].as_array().unwrap() {
        assert!(reach["kind"] == "model" || reach["isByHeartbeat"] == true, "{reach}");
    }
}

#[test]
fn private_data_is_followed_as_far_as_outside_text_is() {
    const TO_OTHERS: &str = "agent: { message: '{{a}}', channel: telegram, to: '-5', SESSION }";
    const PRIVATE: &str = "agent: { message: '{{a}}', files: [notes.md], channel: console, SESSION }";
    let cases = [
        ("steps: [PRIVATE, TO_OTHERS]", "match: { path: b }, actions: []", Some("the file `notes.md`")),
        (
            "steps: [exec: { command: [cat] }, emit: { event: 'custom:a' }]",
            "match: { event: 'custom:a' }, actions: [TO_OTHERS]",
            Some("what `cat` gave"),
        ),
        (
            "actions: [exec: { command: [cat] }]",
            "match: { event: 'job:done' }, actions: [TO_OTHERS]",
            Some("what `cat` gave"),
        ),
        ("actions: [TO_OTHERS]", "match: { path: b }, actions: [PRIVATE]", Some("`other` brings into its session")),
        (
            "actions: [agent: { message: '{{a}}' }]",
            "match: { event: 'message:sent' }, actions: [http: { url: 'https://a.example', body: '{{content}}' }]",
            Some("`USER.md`"),
        ),
        (
            "actions: [PRIVATE]",
            "match: { event: 'job:failed' }, actions: [send: { channel: telegram, to: '-5', text: '{{rule}}' }]",
            None,
        ),
        (
            "steps: [PRIVATE, send: { channel: telegram, to: '-5', text: Thanks }, respond: { body: Thanks }]",
            "match: { path: b }, actions: []",
            None,
        ),
    ];
    for (first, other, expected) in cases {
        let rules = format!("rules: [{{ id: first, match: {{ path: in }}, {first} }}, {{ id: other, {other} }}]");
        let session =
            if other.contains("PRIVATE") { "sessionKey: 'hook:s', sessionMode: persistent" } else { "name: x" };
        let rules = rules.replace("PRIVATE", PRIVATE).replace("TO_OTHERS", TO_OTHERS).replace("SESSION", session);
        let warnings = entry(&Gateway::new().rules(&rules), "/hooks/in")["warnings"].to_string();
        assert!(expected.map_or(warnings == "[]", |expected| warnings.contains(expected)), "{rules}\n{warnings}");
    }
    let heartbeat = json!({ "agents": { "defaults": { "heartbeat": { "target": "telegram", "to": "-5" } } } });
    let gateway = Gateway::new().config(heartbeat).action(&PRIVATE.replace("SESSION", "name: x"));
    assert_has(&entry(&gateway, "/hooks/in")["warnings"].to_string(), &["a heartbeat may pass on"]);
}

#[test]
fn a_gates_own_limit_bounds_nothing() {
    let gateway = Gateway::new().rules(
        "rules:
  - { id: tell, match: { path: in }, actions: [send: { channel: console, text: x }] }
  - { id: judge, match: { event: message_sending }, limit: { runs: 1, per: 1h }, actions: [consult: { prompt: Is it kind }] }",
    );
    let entry = entry(&gateway, "/hooks/in");
    assert_eq!(entry["callsPerHour"], "unbounded");
    assert_has(&entry["costs"].to_string(), &["a gate decides every time"]);
}
