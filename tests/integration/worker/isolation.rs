//! One bad item, host or caller stays a small problem.

use std::process::Stdio;

use super::new_gateway;
use crate::support::*;

#[test]
fn a_held_event_that_cannot_be_read_is_dropped_with_a_notice_and_stops_no_other() {
    let rule = |id: &str| {
        format!(
            "{{ id: {id}, match: {{ path: {id} }}, batch: {{ window: 1h }}, actions: [send: {{ channel: telegram, to: 7, text: {id} }}] }}"
        )
    };
    let mut gateway = new_gateway().rules(&format!("rules: [{}, {}]", rule("bad"), rule("good"))).start();
    ["bad", "good"].into_iter().for_each(|path| drop(gateway.accept(path, "{}")));
    gateway.stop();
    gateway.sql("UPDATE members SET spec = '[' WHERE rule = 'bad'");
    gateway.sql("UPDATE holds SET due = 0");
    gateway.launch();
    gateway.mock.telegram.wait_for_text("good");
    gateway.wait_for_console("Held events of `bad` were dropped");
}

#[test]
fn the_rest_of_a_batch_fires_without_the_events_that_cannot_be_read() {
    let rule = "{ match: { path: in }, batch: { window: 1h }, actions: [send: { channel: telegram, to: 7, text: 'got{{#each @batch}} {{n}}{{/each}}' }] }";
    let mut gateway = new_gateway().rules(&format!("rules: [{rule}]")).start();
    (1..=4).for_each(|n| drop(gateway.accept("in", json!({ "n": n }))));
    gateway.stop();
    gateway.sql("UPDATE members SET spec = '[' WHERE seq = (SELECT min(seq) + 1 FROM members)");
    gateway.sql("UPDATE events SET details = '[' WHERE id = (SELECT event FROM members ORDER BY seq DESC LIMIT 1)");
    gateway.sql("UPDATE holds SET due = 0");
    gateway.launch();
    gateway.mock.telegram.wait_for_text("got 1 3");
    gateway.wait_for_outcome("dropped", 2);
    assert_has(&gateway.cli(&["events", "list"]).text(), &["cannot be read"]);
    assert_has(&gateway.cli(&["rules", "backtest"]).text(), &["counted as recorded: 1 event"]);
}

#[test]
fn a_flow_that_is_given_up_before_it_has_acted_lets_a_repeat_through() {
    let rules = flow_rule("dedupe: { key: same, for: 1h },", &["wait: 1h", &tell("late")]);
    let gateway = Gateway::on_sqlite().rules(&rules).start();
    gateway.start_flow(json!({}));
    gateway.wait_for_flows("waiting", 1);
    gateway.sql("UPDATE events SET details = '[' WHERE path = 'in'");
    gateway.sql("UPDATE flows SET due = 0");
    gateway.wait_for_flows("dead", 1);
    gateway.accept("in", json!({}));
    gateway.wait_for_flows("waiting", 1);
}

#[test]
fn a_model_whose_answer_would_not_fit_in_memory_fails_its_attempt() {
    let dense = Answer::json(200, json!(vec![json!({}); 300_001]));
    let answers = [
        (Answer::says("a".repeat(17 << 20)), "larger than 16 MiB"),
        (Answer::says("a".repeat(5 << 20)), "more than 4 MiB of memory"),
        (dense, "more than 4 MiB of memory"),
    ];
    for api in ["openai-completions", "openai-responses", "anthropic-messages", "ollama"] {
        for (answer, error) in answers.clone() {
            let gateway = new_gateway().config(json!({ "models": { "providers": { "mock": { "api": api } } } }));
            let gateway = gateway.action("agent: { message: Hi, deliver: false }").start();
            gateway.mock.model.always(answer);
            gateway.accept("in", "{}");
            until(error, || !gateway.sql(&format!("SELECT 1 FROM jobs WHERE error LIKE '%{error}%'")).is_empty());
        }
    }
}

#[test]
fn dense_arguments_of_a_tool_call_are_refused_before_they_are_parsed() {
    for api in ["openai-completions", "openai-responses", "anthropic-messages", "ollama"] {
        let gateway = new_gateway().config(json!({ "models": { "providers": { "mock": { "api": api } } } }));
        let gateway = gateway.action("agent: { message: Hi, deliver: false }").start();
        let idle = gateway.memory_mb("VmRSS");
        gateway.mock.model.always(Answer::calls("read", json!({ "x": vec![json!({ "a": 1 }); 280_000] })));
        let id = gateway.accept("in", "{}").run_id();
        gateway.wait_for_job("failed");
        assert_has(gateway.job(&id)["error"].as_str().unwrap(), &["more than 4 MiB of memory"]);
        let grown = gateway.memory_mb("VmHWM") - idle;
        assert!(grown < 80, "{grown} MB with {api}");
    }
}

#[test]
fn a_template_that_would_hold_many_copies_of_a_body_fails() {
    let nested = |subject: &str| {
        format!("{}{{{{length}}}}{}", format!("{{{{#with {subject}}}}}").repeat(8), "{{/with}}".repeat(8))
    };
    let body = json!({ "a": vec![json!({ "b": 0 }); 100_000] });
    let gateway = new_gateway().action(&tell(&nested("@root.a"))).start();
    gateway.accept("in", &body);
    gateway.mock.telegram.wait_for_text("100000");
    let gateway = new_gateway().action(&tell(&nested("(default @root.a 1)"))).start();
    gateway.post("in", &body).assert_status(500);
    assert_has(&gateway.cli(&["events", "list"]).text(), &["would hold"]);
}

#[test]
fn a_row_that_is_not_text_stops_no_job_and_no_listing() {
    let rules = "rules: [{ match: { path: in }, actions: [remember: { key: 'seen:{{n}}', value: 1 }, http: { url: '<mock>/{{n}}' }] }]";
    let mut gateway = Gateway::on_sqlite().rules(rules).start();
    gateway.mock.sink.hold();
    gateway.accept("in", json!({ "n": "bad" }));
    gateway.mock.sink.wait_for(1);
    gateway.kill();
    for (table, column) in [("jobs", "spec"), ("events", "details"), ("memory", "value")] {
        gateway.sql(&format!("UPDATE {table} SET {column} = CAST(x'ff' AS TEXT)"));
    }
    gateway.mock.sink.release();
    gateway.launch();
    gateway.accept("in", json!({ "n": "good" }));
    gateway.mock.sink.wait_for(2);
    assert_has(&gateway.cli(&["state", "list"]).text(), &["good", "cannot be read"]);
    for command in [["jobs", "list"], ["events", "list"], ["rules", "backtest"]] {
        assert_lacks(&gateway.cli(&command).text(), &["error:"]);
    }
}

#[test]
fn an_event_too_deep_to_be_read_back_is_not_emitted() {
    let gateway = new_gateway().action("emit: { event: 'custom:x', payload: { body: '{{payload}}' } }").start();
    let nested = |levels| format!("{}1{}", r#"{"a":"#.repeat(levels), "}".repeat(levels));
    gateway.post("in", nested(126)).assert_status(204);
    assert_has(&gateway.post("in", nested(127)).assert_status(400).json().to_string(), &["127 levels"]);
}

#[test]
fn a_group_that_keeps_failing_is_set_aside_and_a_failing_loop_shows_in_doctor() {
    let rules = "rules: [{ id: it, match: { path: in }, batch: { window: 1s, key: '{{name}}' }, actions: [send: { channel: telegram, to: 7, text: '{{name}}' }] }]";
    let gateway = Gateway::on_sqlite().rules(rules).start();
    gateway.sql("CREATE TRIGGER refuse BEFORE INSERT ON jobs WHEN NEW.spec LIKE '%poison%' BEGIN SELECT raise(ABORT, 'no'); END");
    let poison = gateway.accept("in", json!({ "name": "poison" })).json();
    gateway.accept("in", json!({ "name": "sound" }));
    gateway.mock.telegram.wait_for_text("sound");
    assert_has(&gateway.story(poison["eventId"].as_str().unwrap())["holds"].to_string(), &["set aside"]);
    gateway.wait_for_console("1 held event cannot fire");
    assert_has(&gateway.cli(&["doctor"]).text(), &["loops     all "]);

    gateway.sql("ALTER TABLE watches RENAME TO gone");
    gateway.reload_rules(&format!("{rules}\n# saved again"));
    until("doctor to name the loop", || gateway.cli(&["doctor"]).text().contains("it cannot watch for absent events"));
    gateway.cli(&["doctor"]).assert_failure();
}

#[test]
fn held_events_can_be_discarded_and_their_line_moves_on() {
    let rule = |id: &str| {
        format!(
            "{{ id: {id}, match: {{ path: {id} }}, limit: {{ runs: 1, per: 1h }}, actions: [send: {{ channel: telegram, to: 7, text: '{id} {{{{n}}}}' }}] }}"
        )
    };
    let rules = format!("rules: [{}, {}]", rule("a"), rule("b"));
    let gateway = new_gateway().rules(&rules).start();
    let post = |path, n| gateway.accept(path, json!({ "n": n })).json()["eventId"].as_str().unwrap().to_owned();
    let ids = [1, 2, 3, 4].map(|n| [post("a", n), post("b", n)]);
    gateway.cli(&["events", "discard", &ids[1][0]]).assert_code(0);
    gateway.cli(&["events", "discard", &ids[1][0]]).assert_failure();
    assert_has(&gateway.cli(&["events", "discard", "--all", "--rule", "b"]).text(), &["3 held events discarded"]);
    assert_eq!(gateway.story(&ids[3][0])["holds"][0]["due"], gateway.story(&ids[2][0])["holds"][0]["due"]);
    gateway.reload_rules(&rules.replace("runs: 1", "runs: 9"));
    gateway.mock.telegram.wait_for(4);
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["a 1", "b 1", "a 3", "a 4"]);
    gateway.wait_for_outcome("dropped", 4);
}

#[test]
fn a_log_that_nobody_reads_holds_up_no_request() {
    let gateway = new_gateway().action("exec: { command: [no-such-program] }");
    let mut command = gateway.openclaw();
    let mut process =
        command.args(["gateway", "run", "--port", "0"]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let port = until_some("its address", || {
        let noted: Value = serde_json::from_str(&gateway.read("rules-data/gateway.json")).ok()?;
        noted["address"].as_str()?.rsplit(':').next()?.parse().ok()
    });
    // Each leaves two lines, and a pipe takes 64 KiB.
    let answers = Vec::from_iter(
        (0..400).map(|_| exchange(port, &Request::post("/hooks/in", "{}").bearer(TOKEN)).map(|it| it.status).ok()),
    );
    process.kill().and_then(|()| process.wait()).unwrap();
    assert_eq!(answers, [Some(200); 400]);
}

#[test]
fn a_full_store_still_lets_its_gates_and_its_jobs_work() {
    let rules = "
        use: [{ preset: guardrails }]
        settings: { retention: { maxBytes: 1MiB } }
        rules: [{ match: { path: in }, actions: [send: { channel: telegram, to: 7, text: Hi }] }]";
    let gateway = new_gateway().rules(rules).start();
    gateway.mock.telegram.hold();
    let big = || json!({ "filler": incompressible(400_000) });
    let accepted = (0..4).filter(|_| gateway.post("in", big()).status == 200).count();
    until("it to be full", || gateway.send(&Request::get("/readyz")).status == 503);
    gateway.mock.telegram.release();
    gateway.mock.telegram.wait_for(accepted);
    until("it to have room", || gateway.send(&Request::get("/readyz")).status == 200);
}

#[test]
fn outputs_count_against_the_stores_size() {
    let rules = "settings: { retention: { maxBytes: 1MiB } }\nrules: [{ match: { path: in }, actions: [http: { url: '<mock>/out' }] }]";
    let gateway = new_gateway().rules(rules).start();
    gateway.mock.sink.always(Answer::json(200, json!(incompressible(400_000))));
    (0..5).for_each(|_| drop(gateway.accept("in", "{}")));
    gateway.mock.sink.wait_for(5);
    until("finished jobs to be pruned", || gateway.jobs().len() < 3);
}

#[test]
fn a_schedule_and_a_limit_go_on_after_a_clock_that_was_ahead() {
    let rules = "
        rules:
          - { id: tick, match: { schedule: '* * * * * *' }, actions: [http: { url: '<mock>/tick' }] }
          - { id: few, match: { path: in }, limit: { runs: 1, per: 1h }, actions: [send: { channel: telegram, to: 7, text: Hi }] }";
    let mut gateway = new_gateway().rules(rules).start();
    gateway.accept("in", "{}");
    gateway.mock.telegram.first();
    gateway.mock.sink.first();
    gateway.stop();
    gateway.sql("UPDATE spending SET time = time + 31536000000");
    gateway.sql(r#"UPDATE facts SET value = replace(value, '":"20', '":"30') WHERE name = 'schedules'"#);
    let ticks = gateway.mock.sink.count();
    gateway.launch();
    gateway.accept("in", "{}");
    gateway.mock.telegram.wait_for(2);
    gateway.mock.sink.wait_for(ticks + 3);
}

#[test]
fn a_batch_of_items_copies_only_what_its_rule_reads_and_past_its_bound_each_runs_alone() {
    let start = |keep: &str, text: &str| {
        let action = format!("append: {{ file: out.txt, text: '{text}' }}");
        let batch = format!("batch: {{ window: 1s, {keep} }}");
        let rules = format!("rules: [{{ match: {{ path: in }}, forEach: items, {batch}, actions: [{action}] }}]");
        let gateway = new_gateway().rules(&rules).start();
        gateway.accept("in", json!({ "shop": "a", "items": Vec::from_iter(1..=70), "users": "x".repeat(4_000_000) }));
        gateway
    };
    let written = |gateway: &Gateway, last: &str| gateway.wait_for_file("workspace/out.txt", last);
    assert_eq!(written(&start("", "{{shop}} {{@batch.length}}"), "\n"), "a 70\n");
    assert_eq!(written(&start("keep: latest", "{{items[0]}} {{#if users}}+{{/if}}"), "\n"), "70 +\n");
    let gateway = start("", "{{#each @batch}}{{items[0]}}{{/each}}");
    assert_eq!(written(&gateway, "70\n").lines().count(), 70);
    gateway.wait_for_console("over 128 MiB");
}

#[test]
fn callers_that_have_hung_up_shut_out_no_sender_and_idle_ones_no_upload() {
    use std::io::{Read, Write};
    let gateway = new_gateway().limits("-n 160").start();
    let upload = Request::post("/hooks/wake", json!({ "text": "slow" })).bearer(TOKEN).to_bytes();
    let (start, end) = upload.split_at(upload.len() - 2);
    let mut uploading = gateway.connect_and_write(start);
    gateway.accept("wake", json!({ "text": "between" }));
    let idle = Vec::from_iter((0..100).map(|_| gateway.connect_and_write(b"")));
    gateway.accept("wake", json!({ "text": "behind the idle" }));
    let mut answer = [0; 12];
    uploading.write_all(end).and_then(|()| uploading.read_exact(&mut answer)).unwrap();
    assert_eq!(&answer, b"HTTP/1.1 200");
    drop(idle);

    gateway.mock.model.hold();
    let waiter = Request::post("/hooks/agent", json!({ "message": "Hi", "waitForCompletion": true })).bearer(TOKEN);
    for _ in 0..100 {
        drop(gateway.connect_and_write(&waiter.to_bytes()));
        gateway.send(&Request::get("/healthz")).assert_status(200);
    }
    gateway.accept("wake", json!({ "text": "still heard" }));
}

#[test]
fn the_owner_hears_of_a_damaged_value_that_keeps_events_out() {
    let rules =
        "rules: [{ match: { path: in }, actions: [remember: { key: seen, value: 'after {{recall \"seen\"}}' }] }]";
    let gateway = new_gateway().rules(rules).start();
    gateway.accept("in", "{}");
    gateway.sql("UPDATE memory SET value = '['");
    gateway.post("in", "{}").assert_status(503);
    gateway.wait_for_console("see `openclaw state list` for `seen`");
    gateway.cli(&["state", "delete", "seen"]);
    gateway.accept("in", "{}");
}
