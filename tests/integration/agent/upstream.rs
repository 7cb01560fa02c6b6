//! `settings.upstream`: runs and wakes go to a real OpenClaw, which the mock's sink stands in for.

use crate::support::*;

const ITS_TOKEN: &str = "upstream-token-7e1c4b9a";

fn settings(url: &str, token: &str) -> String {
    format!("settings: {{ upstream: {{ url: '{url}', token: '{token}' }} }}")
}

fn completed(status: &str) -> Answer {
    Answer::json(200, json!({ "ok": true, "runId": "theirs-1", "completion": { "status": status } }))
}

fn refusal(status: u16, error: &str) -> Answer {
    Answer::json(status, json!({ "ok": false, "error": error }))
}

fn in_front(action: &str) -> Gateway {
    let gateway = Gateway::new().file("rules/upstream.yaml", &settings("<mock>", ITS_TOKEN)).action(action);
    gateway.mock.sink.always(completed("ok"));
    gateway
}

fn forwarding_runs() -> Gateway {
    in_front("agent: { message: '{{text}}' }").start()
}

/// Of the runs only: a job that fails also makes a wake.
fn keys(gateway: &Gateway) -> Vec<String> {
    let runs = gateway.mock.sink.calls().into_iter().filter(|call| call.target == "/hooks/agent");
    runs.map(|call| call.header("idempotency-key").to_owned()).collect()
}

#[test]
fn a_run_goes_to_openclaw_with_its_options_and_calls_no_model_of_ours() {
    let options = "name: Triage, model: theirs/big, thinking: low, timeoutSeconds: 90, channel: signal, to: '+1555'";
    let gateway = in_front(&format!("agent: {{ instructions: Sort it., message: '{{{{text}}}}', {options} }}")).start();
    gateway.accept("in", json!({ "text": "The kiln is cold." }));

    let (job, call) = (gateway.wait_for_job("done"), gateway.mock.sink.first());
    assert_eq!((&*call.target, call.header("idempotency-key")), ("/hooks/agent", &*job.id));
    assert_eq!(call.header("authorization"), format!("Bearer {ITS_TOKEN}"));
    assert_holds(
        &call.json,
        json!({
            "name": "Triage", "model": "theirs/big", "thinking": "low", "timeoutSeconds": 90,
            "channel": "signal", "to": "+1555", "waitForCompletion": true, "sessionKey": null, "agentId": null,
        }),
    );
    assert_has(call.json["message"].as_str().unwrap(), &["Sort it.", "The kiln is cold."]);
    gateway.settle();
    assert_eq!(gateway.mock.model.count() + gateway.mock.heartbeat.count() + gateway.mock.telegram.count(), 0);
}

#[test]
fn an_agent_that_only_openclaw_knows_is_passed_on() {
    let gateway = in_front("agent: { message: go, agentId: mail-reader }").start();
    gateway.accept("in", "{}");
    assert_holds(&gateway.mock.sink.first().json, json!({ "agentId": "mail-reader", "channel": null, "to": null }));
}

#[test]
fn an_agent_that_the_rule_names_is_passed_on_though_it_is_our_default() {
    let gateway = in_front("agent: { message: go, agentId: main }").start();
    gateway.accept("in", "{}");
    assert_eq!(gateway.mock.sink.first().json["agentId"], "main");
}

#[test]
fn a_persistent_run_names_its_session_under_the_urls_own_path() {
    let gateway = in_front("agent: { message: go, sessionMode: persistent, sessionKey: 'hook:kiln' }");
    let gateway = gateway.file("rules/upstream.yaml", &settings("<mock>/inbound/", ITS_TOKEN)).start();
    gateway.accept("in", "{}");
    let call = gateway.mock.sink.first();
    assert_eq!(call.target, "/inbound/agent");
    assert_holds(&call.json, json!({ "sessionMode": "persistent", "sessionKey": "hook:kiln" }));
}

#[test]
fn a_busy_openclaw_is_asked_again_under_the_same_key() {
    let gateway = forwarding_runs();
    gateway.mock.sink.script([refusal(503, "busy")]);
    gateway.accept("in", json!({ "text": "one" }));
    let id = gateway.wait_for_job("done").id;
    assert_eq!(keys(&gateway), [id.clone(), id]);
}

#[test]
fn a_run_under_way_outlives_our_crash_under_the_same_key() {
    let mut gateway = forwarding_runs();
    gateway.mock.sink.hold();
    gateway.accept("in", json!({ "text": "one" }));
    gateway.mock.sink.first();
    gateway.crash_and_restart();
    gateway.mock.sink.release();
    let id = gateway.wait_for_job("done").id;
    assert_eq!(keys(&gateway), [id.clone(), id]);
}

#[test]
fn a_run_that_fails_there_is_tried_three_times_under_new_keys() {
    let gateway = forwarding_runs();
    gateway.mock.sink.always(completed("error"));
    gateway.accept("in", json!({ "text": "one" }));
    assert_has(gateway.wait_for_job("failed").error(), &["theirs-1"]);
    assert_eq!(keys(&gateway).into_iter().collect::<std::collections::BTreeSet<_>>().len(), 3);
}

/// OpenClaw skips a run while its local model server is down.
#[test]
fn a_run_that_was_skipped_there_is_tried_again_under_a_new_key() {
    let gateway = forwarding_runs();
    gateway.mock.sink.script([completed("skipped")]);
    gateway.accept("in", json!({ "text": "one" }));
    gateway.wait_for_job("done");
    let keys = keys(&gateway);
    assert!(keys.len() == 2 && keys[0] != keys[1], "{keys:?}");
}

#[test]
fn a_reply_that_openclaw_could_not_deliver_is_no_success() {
    let gateway = forwarding_runs();
    let completion = json!({ "status": "ok", "delivered": false, "deliveryError": "delivery-failed" });
    gateway.mock.sink.always(Answer::json(200, json!({ "ok": true, "runId": "theirs-1", "completion": completion })));
    gateway.accept("in", json!({ "text": "one" }));
    gateway.settle();
    assert_eq!(gateway.jobs_in("failed").len(), 1, "{:?}", gateway.jobs());
    assert_eq!(keys(&gateway).len(), 1, "the run itself went well, and must not be repeated");
}

#[test]
fn a_request_that_openclaw_rejects_fails_with_its_reason() {
    let gateway = forwarding_runs();
    gateway.mock.sink.always(refusal(400, "unknown agentId"));
    gateway.accept("in", json!({ "text": "one" }));
    assert_has(gateway.wait_for_job("failed").error(), &["400", "unknown agentId"]);
    assert_eq!(keys(&gateway).len(), 1);
}

#[test]
fn a_refused_token_pauses_the_run_until_it_is_mended() {
    let gateway = forwarding_runs();
    gateway.mock.sink.answer_with(|call| match call.header("authorization") {
        "Bearer the-right-token" => completed("ok"),
        sent => refusal(401, &format!("{sent} is wrong")),
    });
    gateway.accept("in", json!({ "text": "one" }));
    let paused = gateway.wait_for_job("paused");
    assert_has(paused.error(), &["401", "settings.upstream"]);
    assert_lacks(&format!("{}{}", paused.error(), gateway.log()), &[ITS_TOKEN]);
    gateway.write("rules/upstream.yaml", &settings("<mock>", "the-right-token"));
    assert_eq!(gateway.wait_for_job("done").id, paused.id);
}

#[test]
fn two_runs_are_there_at_a_time() {
    let gateway = forwarding_runs();
    gateway.mock.sink.hold();
    (0..6).for_each(|number| drop(gateway.accept("in", json!({ "text": number }))));
    gateway.mock.sink.wait_for(2);
    assert_eq!(gateway.jobs_in("queued").len(), 4);
    gateway.mock.sink.release();
    gateway.settle();
    assert_eq!((gateway.mock.sink.count(), gateway.mock.sink.high_water()), (6, 2));
}

#[test]
fn a_long_message_is_cut_to_what_openclaw_takes() {
    let gateway = in_front("agent: { message: '{{text}}{{text}}{{text}}' }").start();
    gateway.accept("in", json!({ "text": "é\"\n".repeat(30_000) }));
    let call = gateway.mock.sink.first();
    assert!(call.body.len() <= 256 << 10, "{} bytes", call.body.len());
    assert_has(&call.body, &["[cut to fit]"]);
}

#[test]
fn many_wakes_are_joined_in_order_and_fenced() {
    let gateway = in_front("wake: { text: 'Note {{text}}' }").start();
    gateway.mock.sink.hold();
    let notes = Vec::from_iter((100..130).map(|number| format!("kiln-{number}")));
    notes.iter().for_each(|note| drop(gateway.accept("in", json!({ "text": note }))));
    gateway.mock.sink.release();
    gateway.mock.sink.wait_for_text("kiln-129");
    gateway.settle();

    let (calls, all) = (gateway.mock.sink.calls(), gateway.mock.sink.texts().concat());
    assert!(calls.len() < 20 && calls.iter().all(|call| call.target == "/hooks/wake"), "{calls:?}");
    let fenced = regex::Regex::new(r#"<<<EXTERNAL_UNTRUSTED_CONTENT id="\w+">>>\nNote (\S+)\n<<<END"#).unwrap();
    assert_eq!(Vec::from_iter(fenced.captures_iter(&all).map(|found| found[1].to_owned())), notes);
}

#[test]
fn a_wake_that_did_not_arrive_is_sent_again() {
    let gateway = in_front("wake: { text: 'Note {{text}}' }").start();
    gateway.mock.sink.script([refusal(503, "starting")]);
    gateway.accept("in", json!({ "text": "kiln-1" }));
    assert_has(gateway.mock.sink.wait_for(2)[1].text(), &["kiln-1"]);
}

#[test]
fn a_wake_for_the_next_heartbeat_reaches_openclaw_though_we_have_no_heartbeat() {
    let gateway = in_front("wake: { text: Later., mode: next-heartbeat }");
    let gateway = gateway.config(json!({ "agents": null, "models": null })).start();
    gateway.accept("in", "{}");
    assert_holds(&gateway.mock.sink.first().json, json!({ "text": "Later.", "mode": "next-heartbeat" }));
}

#[test]
fn what_openclaw_cannot_enforce_is_an_error_at_load() {
    let cases = [
        ("actions: [agent: { message: go, tools: [read] }]", "`tools`"),
        ("actions: [agent: { message: go, files: [a.md] }]", "`files`"),
        ("actions: [agent: { message: go, allowUnsafeExternalContent: true }]", "allowUnsafeExternalContent"),
        ("actions: [agent: { message: go, channel: console }]", "console"),
        ("actions: [agent: { message: go }], limit: { tokens: 1000, per: 1h }", "tokens"),
    ];
    check_each(
        &cases,
        |(rule, _)| rule.to_string(),
        |(rule, named)| {
            let gateway = Gateway::new().rules(&format!("rules: [{{ match: {{ path: in }}, {rule} }}]"));
            gateway.cli(&["rules", "check"]).assert_code(0);
            gateway.write("rules/upstream.yaml", &settings("<mock>", ITS_TOKEN));
            assert_has(&gateway.cli(&["rules", "check"]).assert_failure().text(), &[named, "upstream"]);
        },
    );
}

fn reviewing(action: &str) -> Gateway {
    let review = format!("rules: [{{ id: review, match: {{ event: agent_end }}, actions: [{action}] }}]");
    in_front("agent: { instructions: Sort this ticket., message: '{{text}}' }")
        .file("rules/review.yaml", &review)
        .start()
}

/// Reports the end of a turn as the plugin does, and gives the rules that fired.
fn report_end(gateway: &Gateway, trigger: Option<&str>, prompt: &Value) -> Value {
    let payload = json!({ "trigger": trigger, "messages": [{ "role": "user", "content": prompt }] });
    let report =
        json!({ "name": "agent_end", "trust": "external", "sessionKey": "agent:main:hook:1", "payload": payload });
    let answer = gateway.send(&Request::post("/api/events", report).bearer(ADMIN_TOKEN)).assert_status(200).json();
    gateway.story(answer["eventId"].as_str().unwrap())["rules"].clone()
}

#[test]
fn a_rule_does_not_hear_the_end_of_its_own_forwarded_run_but_does_that_of_others() {
    let gateway = reviewing("agent: { instructions: Review this turn., message: '{{messages}}' }");
    gateway.mock.sink.hold();
    assert_eq!(report_end(&gateway, Some("user"), &json!("Hello.")), json!(["review"]));
    gateway.accept("in", json!({ "text": "The kiln is cold." }));
    let [own, other] =
        ["Review this turn.", "Sort this ticket."].map(|text| gateway.mock.sink.wait_for_text(text).json);

    for trigger in [Some("cron"), None] {
        assert_eq!(report_end(&gateway, trigger, &own["message"]), json!([]));
        assert_eq!(report_end(&gateway, trigger, &Value::Null), json!([]));
    }
    assert_eq!(report_end(&gateway, Some("heartbeat"), &json!("Hook: its summary")), json!([]));
    assert_eq!(report_end(&gateway, Some("cron"), &other["message"]), json!(["review"]));
    assert_eq!(report_end(&gateway, Some("user"), &json!("Hello again.")), json!(["review"]));
}

#[test]
fn a_rule_does_not_hear_the_turn_that_its_forwarded_wake_caused() {
    let gateway = reviewing("wake: { text: A turn has ended. }");
    assert_eq!(report_end(&gateway, Some("heartbeat"), &Value::Null), json!(["review"]));
    gateway.mock.sink.first();
    gateway.settle();
    for trigger in [Some("heartbeat"), None] {
        assert_eq!(report_end(&gateway, trigger, &Value::Null), json!([]));
    }
}
