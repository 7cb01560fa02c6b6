//! Waiting for another event, and for the owner.

use super::new_gateway;
use crate::support::*;

const GREEN: &str = "{ id: run, wait: { for: { path: ci, payload: { sha: '{{sha}}', state: [success, failure] } } } }";
const ASK: &str = "{ id: answer, ask: { text: 'Post it?', choices: [post, drop] } }";

#[test]
fn an_event_that_came_during_an_earlier_step_counts_and_one_from_before_the_flow_does_not() {
    let rules = flow_rule("", &["http: { url: '<mock>/start' }", GREEN, &tell("{{sha}} {{@steps.run.state}}")]);
    let gateway = new_gateway().rules(&rules).start();
    gateway.accept("ci", json!({ "sha": 7, "state": "failure" }));
    gateway.mock.sink.hold();
    let id = gateway.start_flow(json!({ "sha": "7" }));
    gateway.post("ci", json!({ "sha": 7, "state": "pending" })).assert_status(204);
    gateway.accept("ci", json!({ "sha": 8, "state": "failure" }));
    let event = gateway.accept("ci", json!({ "sha": 7, "state": "success" })).json()["eventId"].clone();
    gateway.mock.sink.release();
    gateway.wait_for_flows("done", 1);
    assert_eq!(gateway.mock.telegram.texts(), ["7 success"]);
    let story = gateway.story(event.as_str().unwrap());
    assert_eq!(story["outcome"], "fired");
    assert_holds(&story["flows"][0], json!({ "id": id, "role": "resumed" }));

    gateway.start_flow(json!({}));
    assert_has(gateway.wait_for_flows("dead", 1)["error"].as_str().unwrap(), &["empty placeholder"]);
}

#[test]
fn each_wait_uses_another_item_of_a_list_that_another_rule_takes() {
    let wait = |id| {
        format!(
            "{{ id: {id}, wait: {{ for: {{ path: ci, forEach: runs, payload: {{ 'runs[0].sha': '{{{{sha}}}}' }} }} }} }}"
        )
    };
    let rules = flow_rule("", &[&wait("a"), &wait("b"), &tell("{{@steps.a.runs[0].n}} {{@steps.b.runs[0].n}}")]);
    let gateway = new_gateway().rules(&format!("{rules}  - {{ id: all, match: {{ path: ci }}, actions: [] }}")).start();
    gateway.start_flow(json!({ "sha": "x" }));
    gateway.accept("ci", json!({ "runs": [{ "sha": "x", "n": 1 }, { "sha": "y", "n": 2 }, { "sha": "x", "n": 3 }] }));
    assert_eq!(gateway.mock.telegram.first().text(), "1 3");
}

#[test]
fn a_cancel_that_comes_as_a_step_ends_holds() {
    let rules = flow_rule("cancelOn: { path: stop },", &["http: { url: '<mock>/a' }", "wait: 1h"]);
    let gateway = new_gateway().rules(&rules).start();
    for round in 1..=20 {
        gateway.mock.sink.hold();
        gateway.start_flow(json!({}));
        gateway.mock.sink.wait_for(round);
        gateway.mock.sink.release();
        std::thread::sleep(std::time::Duration::from_micros(150 * round as u64));
        gateway.accept("stop", "{}");
        until("the job to end", || gateway.sql("SELECT 1 FROM jobs WHERE state = 'running'").is_empty());
        assert_eq!(gateway.sql("SELECT 1 FROM flows WHERE state = 'cancelled'").lines().count(), round);
    }
}

#[test]
fn cancel_on_ends_a_flow_that_waits_and_one_that_was_still_held() {
    let cancel = "cancelOn: [{ path: closed, payload: { id: '{{id}}' } }, { path: stop }],";
    for storm in ["", "batch: { key: '{{id}}', max: 2 },"] {
        let gateway =
            new_gateway().rules(&flow_rule(&format!("{cancel} {storm}"), &["wait: 1h", &tell("late")])).start();
        gateway.accept("closed", json!({ "id": 2 }));
        for id in [1, 1, 2, 2] {
            gateway.accept("in", json!({ "id": id }));
        }
        let event = gateway.accept("closed", json!({ "id": 1 })).json()["eventId"].clone();
        let each = if storm.is_empty() { 2 } else { 1 };
        gateway.wait_for_flows("cancelled", each);
        gateway.wait_for_flows("waiting", each);
        assert_has(&gateway.cli(&["events", "show", event.as_str().unwrap()]).stdout, &["It ended the flow"]);
        gateway.accept("stop", "{}");
        gateway.wait_for_flows("cancelled", 2 * each);
    }
}

#[test]
fn an_edit_of_the_matches_reaches_the_flows_that_wait() {
    let rules = |path: &str| {
        let wait = format!("{{ id: pause, wait: {{ for: {{ path: {path}-go, payload: {{ n: '{{{{n}}}}' }} }} }} }}");
        flow_rule(
            &format!("cancelOn: {{ path: {path}-stop, payload: {{ n: '{{{{n}}}}' }} }},"),
            &[&wait, &tell("{{n}}")],
        )
    };
    let gateway = new_gateway().rules(&rules("old")).start();
    for n in [1, 2] {
        gateway.start_flow(json!({ "n": n }));
    }
    gateway.wait_for_flows("waiting", 2);
    gateway.reload_rules(&rules("new"));
    gateway.accept("new-go", json!({ "n": 1 }));
    gateway.accept("new-stop", json!({ "n": 2 }));
    gateway.wait_for_flows("cancelled", 1);
    assert_eq!(gateway.mock.telegram.first().text(), "1");
}

#[test]
fn a_question_outlasts_a_crash_and_takes_one_known_answer() {
    let mut gateway = new_gateway().rules(&flow_rule("", &[ASK, &tell("You said {{@steps.answer}}")])).start();
    let id = gateway.start_flow(json!({}));
    gateway.wait_for_console(&format!("openclaw flows answer {id} post | drop"));
    gateway.settle();
    gateway.kill();
    assert_has(&gateway.cli(&["flows", "answer", &id, "maybe"]).assert_code(1).text(), &["post, drop"]);
    gateway.cli(&["flows", "answer", &id, "Drop"]).assert_code(0);
    gateway.cli(&["flows", "answer", &id, "post"]).assert_code(1);
    gateway.launch();
    assert_eq!(gateway.mock.telegram.first().text(), "You said drop");
}

#[test]
fn only_the_owners_press_of_the_present_questions_button_answers() {
    let second = "{ id: sure, ask: 'Sure?' }";
    let rules = flow_rule("", &[ASK, second, &tell("{{@steps.answer}} {{@steps.sure}}")]);
    let gateway = new_gateway().with_owner().rules(&rules).start();
    gateway.start_flow(json!({}));
    let button = |question: &str, position: usize| {
        let keyboard = &gateway.mock.telegram.wait_for_text(question).json["reply_markup"]["inline_keyboard"];
        keyboard[0][position]["callback_data"].as_str().unwrap().to_owned()
    };
    let inbox = &gateway.mock.inbox;
    inbox.press(31337, &button("Post it?", 1));
    inbox.press(OWNER, &button("Post it?", 0));
    let no = button("Sure?", 1);
    inbox.press(OWNER, &button("Post it?", 0));
    gateway.mock.telegram.wait_for_text("that question is closed");
    inbox.press(OWNER, &no);
    gateway.mock.telegram.wait_for_text("post false");
}

#[test]
fn a_question_that_cannot_be_sent_fails_and_one_that_nobody_answers_gives_null() {
    let ask = "{ id: answer, ask: { text: 'Go?', channel: telegram, to: 7, timeout: 2s } }";
    let gateway = new_gateway().rules(&flow_rule("", &[ask, &tell("[{{@steps.answer}}]")])).start();
    gateway.mock.telegram.script([Answer::error(400, "chat not found")]);
    gateway.start_flow(json!({}));
    gateway.wait_for_flows("dead", 1);
    let id = gateway.start_flow(json!({}));
    gateway.mock.telegram.wait_for_text("[]");
    gateway.cli(&["flows", "answer", &id, "yes"]).assert_code(1);
}

#[test]
fn a_command_is_answered_by_its_rule_with_no_model() {
    let rules = "rules: [{ id: ack, match: { command: ack }, actions: [reply: 'Taken: {{args}}'] }]";
    let gateway = new_gateway().with_owner().rules(rules).start();
    assert_eq!(gateway.text_bot("/ack the shop"), "Taken: the shop");
    assert_has(&gateway.chat("/ack db"), &["Taken: db"]);
    assert_eq!(gateway.mock.model.count(), 0);
}

#[test]
fn one_list_ends_a_flow_by_any_item_and_starts_the_next_under_the_same_key() {
    let ends = "{ path: in, payload: { 'alerts[0].state': up, 'alerts[0].name': '{{alerts[0].name}}' } }";
    let keys = format!(
        r#"forEach: alerts, when: 'payload.alerts[0].state == "down"', singleton: {{ key: '{{{{alerts[0].name}}}}' }}, cancelOn: {ends},"#
    );
    let gateway = new_gateway().rules(&flow_rule(&keys, &["wait: 1h"])).start();
    let alert = |name, state| json!({ "name": name, "state": state });
    let first = gateway.start_flow(json!({ "alerts": [alert("a", "down")] }));
    let second = gateway.start_flow(json!({ "alerts": [alert("z", "up"), alert("a", "up"), alert("a", "down")] }));
    assert_eq!(gateway.wait_for_flows("cancelled", 1)["id"], first);
    assert_eq!(gateway.wait_for_flows("waiting", 1)["id"], second);
    gateway.accept("in", json!({ "alerts": [alert("z", "up"), alert("a", "up")] }));
    gateway.wait_for_flows("cancelled", 2);
}

#[test]
fn a_question_that_never_went_out_is_a_trouble_and_its_flow_escalates() {
    let steps =
        ["{ id: q, ask: { text: Go?, channel: telegram, to: 7, timeout: 2s } }", "http: { url: '<mock>/next' }"];
    let gateway = new_gateway().rules(&flow_rule("", &steps)).start();
    gateway.mock.telegram.always(Answer::error(500, "down"));
    gateway.start_flow(json!({}));
    let flow = gateway.wait_for_flows("done", 1);
    assert_has(flow["steps"][0]["error"]["message"].as_str().unwrap(), &["was not sent before its timeout"]);
    assert_eq!(gateway.mock.sink.count(), 1);
    gateway.wait_for_job("cancelled");
    assert_has(&gateway.cli(&["doctor"]).text(), &["was not sent before its timeout"]);
}

#[test]
fn the_call_of_a_cancelled_flow_is_not_tried_again() {
    let gateway = new_gateway().rules(&flow_rule("", &["http: { url: '<mock>/slow' }"])).start();
    gateway.mock.sink.always(Answer::error(503, "busy"));
    gateway.mock.sink.hold();
    let id = gateway.start_flow(json!({}));
    gateway.mock.sink.wait_for(1);
    gateway.cli(&["flows", "cancel", &id]).assert_code(0);
    gateway.mock.sink.release();
    gateway.wait_for_job("cancelled");
    assert_eq!(gateway.mock.sink.count(), 1);
}

#[test]
fn someone_else_can_answer_only_the_question_that_a_rule_puts_to_them_by_name() {
    let ask = |id: &str, to: &str| {
        format!("{{ id: {id}, ask: {{ channel: telegram, to: '{to}', text: '{id}?', choices: [a, b] }} }}")
    };
    let steps = [&*ask("named", "222"), &ask("chosen", "{{who}}"), &tell("{{@steps.named}} {{@steps.chosen}}")];
    let gateway = new_gateway().with_owner().rules(&flow_rule("", &steps)).start();
    gateway.start_flow(json!({ "who": "222" }));
    let button = |question: &str, position: usize| {
        let keyboard = &gateway.mock.telegram.wait_for_text(question).json["reply_markup"]["inline_keyboard"];
        keyboard[0][position]["callback_data"].as_str().unwrap().to_owned()
    };
    let inbox = &gateway.mock.inbox;
    inbox.press(333, &button("named?", 0));
    inbox.press(222, &button("named?", 1));
    inbox.press(222, &button("chosen?", 0));
    inbox.press(OWNER, &button("chosen?", 1));
    gateway.mock.telegram.wait_for_text("b b");
    assert_eq!(gateway.mock.model.count(), 0);
}
