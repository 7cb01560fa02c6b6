//! `when` on an item of `actions`. Its meaning is in `fixtures/steps.yaml`; what needs a process is here.

use crate::docs::assert_tests_pass;
use crate::support::*;

#[test]
fn each_step_is_taken_or_skipped_by_its_own_condition() {
    assert_tests_pass(&Gateway::bare(), &in_repository("tests/fixtures/steps.yaml"));
}

#[test]
fn the_history_says_which_action_was_skipped_and_why() {
    let actions = "actions: [send: { channel: console, text: seen }, { when: payload.loud, send: { channel: console, text: LOUD } }]";
    for storm in ["", "batch: { max: 1 },"] {
        let rules = format!("rules: [{{ id: it, match: {{ path: in }}, {storm} {actions} }}]");
        let gateway = Gateway::new().rules(&rules).start();
        let id = gateway.accept("in", json!({ "loud": false })).json()["eventId"].clone();
        gateway.wait_for_console("seen");
        let shown = gateway.cli(&["events", "show", id.as_str().unwrap()]).stdout;
        assert_has(&shown, &["action 2 (`send`) is skipped", "payload.loud"]);
        assert_eq!(gateway.jobs().len(), 1);
    }
}

#[test]
fn the_schema_offers_when_beside_every_action() {
    let schema = Gateway::bare().cli(&["rules", "schema"]).json();
    let actions = schema.pointer("/$defs/RuleSpec/properties/actions/items/oneOf");
    let actions =
        actions.or(schema.pointer("/definitions/RuleSpec/properties/actions/items/oneOf")).unwrap().as_array().unwrap();
    assert!(actions.len() > 10 && actions.iter().all(|action| action["properties"]["when"]["type"] == "string"));
}

#[test]
fn a_batch_whose_actions_are_all_skipped_uses_none_of_its_limit() {
    let action = "{ when: 'batch.some(|it| it.loud)', send: { channel: console, text: LOUD } }";
    let storm = "batch: { max: 1 }, limit: { runs: 1, per: 1h }";
    let rules = format!("rules: [{{ id: it, match: {{ path: in }}, {storm}, actions: [{action}] }}]");
    let gateway = Gateway::new().rules(&rules).start();
    for loud in [false, true] {
        gateway.accept("in", json!({ "loud": loud }));
    }
    gateway.wait_for_console("LOUD");
}

#[test]
fn a_misspelt_when_is_named() {
    for key in ["wen", "if"] {
        let gateway = Gateway::new().action(&format!("{{ {key}: 'true', send: {{ channel: console, text: a }} }}"));
        assert_has(&gateway.cli(&["rules", "check"]).assert_failure().text(), &["did you mean `when`?"]);
    }
}
