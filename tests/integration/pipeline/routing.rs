//! Which rules a live request reaches, and what its sender is told.

use crate::support::*;

#[test]
fn the_first_match_owns_a_request_unless_it_continues() {
    let gateway = Gateway::new()
        .rules(
            "
            rules:
              - { match: { path: in }, continue: true, actions: [send: { channel: telegram, to: 7, text: second }] }
              - { match: { path: in }, actions: [send: { channel: telegram, to: 7, text: owner }] }
              - { match: { path: in }, actions: [send: { channel: telegram, to: 7, text: never }] }
              - match: { path: in }
                priority: 1
                continue: true
                actions: [send: { channel: telegram, to: 7, text: first }]",
        )
        .start();
    gateway.accept("in", "{}");
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["first", "second", "owner"]);
}

#[test]
fn rule_files_come_before_mappings_whatever_their_spelling() {
    let gateway = Gateway::new()
        .config(
            json!({ "hooks": { "mappings": [{ "match": { "path": "in" }, "messageTemplate": "from the mapping" }] } }),
        )
        .file(
            "rules/a.json5",
            "{ rules: [{ match: { query: { file: 'a' } }, actions: [{ respond: { body: 'a' } }] }] }",
        )
        .file("rules/b.yml", "rules: [{ match: { query: { file: [a, b] } }, actions: [respond: { body: b }] }]")
        .file("rules/fixtures/ignored.json", "not a rule file")
        .start();
    assert_eq!(gateway.accept("in?file=a", "{}").text, "a");
    assert_eq!(gateway.accept("in?file=b", "{}").text, "b");
    gateway.accept("in", "{}");
    assert_has(&gateway.mock.model.first().turn(), &["from the mapping"]);
}

#[test]
fn an_unmatched_request_gets_204_or_404_and_a_log_line_with_the_reason() {
    let gateway = Gateway::new()
        .rules("rules: [{ id: deploy, match: { path: in, payload: { ref: trunk } }, actions: [respond: {}] }]")
        .start();
    gateway.post("in", json!({ "ref": "feature" })).assert_status(204);
    assert_has(&gateway.wait_for_log("feature"), &["deploy", "payload.ref", "trunk"]);
    gateway.post("nowhere", "{}").assert_status(404);
    gateway.wait_for_log("nowhere");
}

#[test]
fn the_agents_own_comment_is_dropped_by_sender() {
    let gateway = Gateway::new()
        .rules(
            "
            rules:
              - { match: { path: in, payload: { sender.login: our-agent } }, actions: [] }
              - { match: { path: in }, actions: [agent: { message: '{{comment}}', deliver: false }] }",
        )
        .start();
    gateway.post("in", json!({ "sender": { "login": "our-agent" }, "comment": "an echo" })).assert_status(204);
    gateway.accept("in", json!({ "sender": { "login": "ada" }, "comment": "a question" }));
    gateway.settle();
    assert_eq!(gateway.mock.model.count(), 1);
    assert_has(&gateway.mock.model.first().fenced(), &["a question"]);
}

#[test]
fn for_each_owns_the_items_it_matches_and_a_bad_item_stops_no_other() {
    let gateway = Gateway::new()
        .rules(
            "
            rules:
              - match: { path: in, payload: { 'alerts[0].level': high } }
                forEach: alerts
                actions: [send: { channel: telegram, to: 7, text: '{{alerts[0].name}}' }]
              - match: { path: in }
                forEach: alerts
                actions: [send: { channel: telegram, to: 7, text: 'later: {{alerts[0].name}}' }]",
        )
        .start();
    let alerts = json!([{ "level": "low", "name": "dust" }, { "level": "high" }, { "level": "high", "name": "fire" }]);
    gateway.accept("in", json!({ "alerts": alerts }));
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["fire", "later: dust"]);
}

#[test]
fn an_endless_script_is_stopped_and_named_and_never_taken_for_a_miss() {
    let gateway = Gateway::new()
        .file("rules/spin.rhai", "fn spin() { loop {} }")
        .rules(
            "
            rules:
              - { id: spinner, match: { path: in, payload: { spin: true }, when: spin() }, actions: [] }
              - { match: { path: in }, actions: [respond: { body: served }] }",
        )
        .start();
    gateway.post("in", json!({ "spin": true })).assert_status(500);
    gateway.wait_for_log("spinner");
    assert_eq!(gateway.accept("in", "{}").text, "served");
}

#[test]
fn a_rule_whose_agent_is_missing_answers_500_while_the_rest_serve() {
    let gateway = Gateway::new()
        .rules(
            "
            rules:
              - { match: { path: broken }, actions: [agent: { message: hi, agentId: ghost }] }
              - { match: { path: in }, actions: [respond: { body: served }] }",
        )
        .start();
    gateway.wait_for_log("ghost");
    gateway.post("broken", "{}").assert_status(500);
    assert_eq!(gateway.accept("in", "{}").text, "served");
}

#[test]
fn an_action_that_renders_empty_gets_400_and_none_of_the_rule_runs() {
    let gateway = Gateway::new()
        .rules("rules: [{ match: { path: in }, actions: [http: { url: '<mock>/out' }, send: { text: '{{absent}}' }] }]")
        .start();
    assert_has(&gateway.post("in", "{}").assert_status(400).text, &["empty"]);
    assert!(gateway.jobs().is_empty());
}

#[test]
fn a_rule_file_that_does_not_parse_stops_the_start() {
    let mut gateway = Gateway::new().rules("rules:\n  - hanlder: x\n    actions: []\n");
    assert_eq!(gateway.try_launch().unwrap_err().code(), Some(78));
    assert_has(&gateway.log(), &["test.yaml:2", "hanlder"]);
}

#[test]
fn good_items_survive_a_later_rules_fault() {
    let rules = "
        rules:
          - match: { path: in, payload: { 'items[0].good': true } }
            forEach: items
            actions: [send: { channel: telegram, to: 7, text: '{{items[0].name}}' }]
          - { id: faulty, match: { path: in, when: 'spin()' }, forEach: items, actions: [] }";
    let gateway = Gateway::new().file("rules/spin.rhai", "fn spin() { loop {} }").rules(rules).start();
    gateway.accept("in", json!({ "items": [{ "name": "a", "good": true }, { "name": "b" }] }));
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["a"]);
    gateway.wait_for_log("faulty");
}
