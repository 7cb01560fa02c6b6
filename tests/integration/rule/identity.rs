//! A rule with no `id` is known by its content, so no other rule inherits what it holds or has seen.

use super::new_gateway;
use crate::support::*;

fn sender(path: &str, to: u8, storm: &str) -> String {
    let send =
        format!("send: {{ channel: telegram, to: {to}, text: '{{{{#each @batch}}}}{{{{text}}}};{{{{/each}}}}' }}");
    format!("  - {{ match: {{ path: {path} }}, {storm}, actions: [{send}] }}\n")
}

fn sent(gateway: &Gateway, count: usize) -> Vec<String> {
    gateway.mock.telegram.wait_for(count);
    gateway.settle();
    sorted(gateway.mock.telegram.calls().iter().map(|call| format!("{} {}", call.chat(), call.text())))
}

#[test]
fn a_rule_inserted_above_gets_neither_the_held_events_nor_the_keys() {
    let storm = "batch: { max: 2 }, dedupe: { key: '{{text}}' }";
    let (private, public) = (sender("private", 1, storm), sender("public", 2, storm));
    let gateway = new_gateway().rules(&format!("rules:\n{private}")).start();
    gateway.wait_for_log("has no `id`");
    gateway.accept("private", json!({ "text": "a" }));

    gateway.reload_rules(&format!("# A new rule.\nrules:\n{public}{private}"));
    for (path, text) in [("public", "a"), ("public", "b"), ("private", "a"), ("private", "c")] {
        gateway.accept(path, json!({ "text": text }));
    }
    assert_eq!(sent(&gateway, 2), ["1 a;c;", "2 a;b;"]);
}

#[test]
fn a_limit_stays_with_its_rule() {
    let limit = "limit: { runs: 1, per: 1h }";
    let (old, new) = (sender("old", 1, limit), sender("new", 2, limit));
    let gateway = new_gateway().rules(&format!("rules:\n{old}")).start();
    gateway.accept("old", json!({ "text": "a" }));
    gateway.mock.telegram.first();
    gateway.accept("old", json!({ "text": "waits" }));

    gateway.reload_rules(&format!("rules:\n{new}{old}"));
    gateway.accept("new", json!({ "text": "b" }));
    assert_eq!(sent(&gateway, 2), ["1 a;", "2 b;"]);
    gateway.wait_for_outcome("held", 1);
}

#[test]
fn what_format_1_held_by_position_goes_only_to_the_rule_that_held_it() {
    let batch = "batch: { window: 1h }";
    let (private, public) = (sender("private", 1, batch), sender("public", 2, batch));
    let cases =
        [(private.clone(), &["1 a;b;"][..]), (format!("{public}{private}"), &["1 a;b;"]), (public, &["1 a;", "1 b;"])];
    for (rules, wanted) in cases {
        let mut gateway = new_gateway().rules(&format!("rules:\n{private}")).start();
        for text in ["a", "b"] {
            gateway.accept("private", json!({ "text": text }));
        }
        gateway.stop();
        gateway.sql("UPDATE holds SET rule = 'test-1', due = 0");
        let gateway = gateway.rules(&format!("rules:\n{rules}")).start();
        assert_eq!(sent(&gateway, wanted.len()), wanted);
    }
}

#[test]
fn a_renamed_file_or_reordered_keys_make_no_new_rule() {
    let rule = sender("in", 1, "dedupe: { key: '{{text}}', for: 1h }");
    let mut gateway = new_gateway().rules(&format!("rules:\n{rule}")).start();
    gateway.accept("in", json!({ "text": "a" }));
    gateway.stop();
    let rule = sender("in", 1, "about: Mine., dedupe: { for: 1h, key: '{{text}}' }");
    let gateway = gateway.rules("rules: []").file("rules/other.yaml", &format!("rules:\n{rule}")).start();
    assert_eq!(gateway.accept("in", json!({ "text": "a" })).json()["duplicate"], true);
}
