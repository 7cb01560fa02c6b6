//! The index against a plain scan, and the selected fields against the whole payload, on generated rules and events.

use std::sync::Arc;

use openclaw::event::{Event, Format, Lineage, Payload, Plan, Provenance};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::lang::expressions::{compile_file, compiled, webhook};
use crate::support::Gateway;

const TEXTS: [&str; 5] = [
    "{{items}}.",
    "{{y.z}}.",
    "{{#with y}}{{other}} {{../x}}{{/with}}.",
    "{{y.other.length}} {{items[-1]}}.",
    "{{jsonpath \"$..z\"}}.",
];
const WHENS: [&str; 5] = [
    "payload.y.z == 1",
    "payload.y.keys().len == 2",
    "payload[\"x\"] != ()",
    "payload.y.other.starts_with(\"t\")",
    "payload?.y?.z == \"a\"",
];

fn value() -> impl Strategy<Value = Value> {
    select(vec![
        json!("a"),
        json!("b"),
        json!("A"),
        json!("ab/é1"),
        json!("1"),
        json!(1),
        json!(1.0),
        json!(-0.0),
        json!(0),
        json!(true),
        json!("true"),
        json!(null),
    ])
}

fn condition() -> impl Strategy<Value = Value> {
    prop_oneof![
        4 => value(),
        2 => prop::collection::vec(value(), 0..3).prop_map(Value::from),
        1 => value().prop_map(|value| json!({ "not": value })),
        1 => value().prop_map(|value| json!({ "contains": value.to_string().replace('"', "") })),
        1 => Just(json!({ "prefix": "a", "ignoreCase": true })),
        3 => select(vec![
            json!({ "prefix": ["ab", "1"] }),
            json!({ "suffix": "ue" }),
            json!({ "glob": "*/é*" }),
            json!({ "glob": "**/a" }),
            json!({ "glob": ["{A,b}*", "t?ue"] }),
            json!({ "glob": "A*É?", "ignoreCase": true }),
            json!({ "regex": "^a|1$" }),
            json!({ "regex": "b?" }),
            json!({ "contains": 1.0 }),
            json!({ "some": { "prefix": "a" } }),
        ]),
    ]
}

fn rule(event: &'static str) -> impl Strategy<Value = Value> {
    let fields =
        prop::collection::btree_map(select(vec!["x", "y.z", "items[0]", "items.length", "$.x"]), condition(), 0..3);
    (fields, prop::option::weighted(0.3, condition()), 0..20_u8, 0..10_u8).prop_map(move |(fields, header, kind, going_on)| {
        let mut rule = json!({ "match": { "event": event, "payload": fields }, "actions": [{ "send": { "channel": "console", "text": TEXTS[usize::from(going_on) % TEXTS.len()] } }] });
        if kind == 19 {
            rule["when"] = WHENS[usize::from(going_on) % WHENS.len()].into();
        }
        match (event, kind) {
            ("webhook", 0..=1) => rule["forEach"] = "items".into(),
            ("webhook", 2..=16) => rule["match"]["path"] = "t".into(),
            ("before_tool_call", 0) => rule["actions"] = json!([{ "set": { "params.v": "b" } }]),
            ("before_tool_call", 1..=9) => rule["match"]["payload"]["params.v"] = if kind % 2 == 0 { "a" } else { "b" }.into(),
            _ => {}
        }
        header.into_iter().for_each(|header| rule["match"]["headers"] = json!({ "x-kind": header }));
        rule["continue"] = (going_on > 0).into();
        rule
    })
}

/// A value, or a list of them, which may be inside another.
fn field() -> impl Strategy<Value = Value> {
    let list = || prop::collection::vec(value(), 0..3);
    prop_oneof![3 => value(), 2 => list().prop_map(Value::from), 1 => list().prop_map(|list| json!([list]))]
}

fn format() -> impl Strategy<Value = Format> {
    select(vec![Format::Json, Format::Form])
}

fn payload() -> impl Strategy<Value = Value> {
    (field(), field(), prop::collection::vec(value(), 0..3)).prop_map(
        |(x, z, items)| json!({ "x": x, "y": { "z": z, "other": "text" }, "items": items, "params": { "v": "a" } }),
    )
}

fn firings(plan: &Plan) -> Vec<String> {
    plan.firings
        .iter()
        .map(|firing| format!("{} {:?}", firing.rule, firing.actions))
        .chain([plan.is_owned.to_string()])
        .collect()
}

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(18789), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_index_gives_the_firings_of_a_plain_scan(
        (name, rules) in select(vec!["webhook", "webhook", "job:done", "before_tool_call"])
            .prop_flat_map(|name| (Just(name), prop::collection::vec(rule(name), 45..60))),
        events in prop::collection::vec((payload(), select(vec!["a", "1", "true"]), format()), 12),
    ) {
        let rules = compiled(&rules.into()).unwrap();
        for (payload, kind, format) in events {
            let mut event = webhook("t", &payload);
            event.payload.format = format;
            event.request.as_mut().unwrap().headers = Arc::new(json!({ "x-kind": kind }));
            let event = if name == "webhook" { event } else { Event::new(name, event.time, event.payload, Lineage::new(Provenance::OWNER)) };
            prop_assert_eq!(firings(&rules.evaluate(&event)), firings(&rules.evaluate_with(&event, &Default::default(), false)));
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(18789), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_selected_fields_give_the_firings_of_the_whole_payload(
        rules in prop::collection::vec(rule("webhook"), 1..3),
        when in prop::option::of(select(&WHENS[..])),
        payloads in prop::collection::vec(payload(), 8),
    ) {
        let mut rules = rules;
        when.into_iter().for_each(|when| rules[0]["when"] = when.into());
        let rules = compiled(&rules.into()).unwrap();
        for payload in payloads {
            let whole = webhook("t", &payload);
            let payload = Payload::parse_selected(whole.payload.bytes(), rules.selection("t").unwrap()).unwrap();
            let selected = Event { payload, ..whole.clone() };
            prop_assert_eq!(firings(&rules.evaluate(&selected)), firings(&rules.evaluate(&whole)));
            prop_assert_eq!(selected.payload.tree(), whole.payload.tree());
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(18789), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_rule_that_is_called_shadowed_never_fires(
        key in select(vec!["x", "$.x[*]"]),
        conditions in [condition(), condition()],
        events in prop::collection::vec((field(), format()), 30),
    ) {
        let rule = |id, condition| json!({ "id": id, "match": { "path": "t", "payload": { key: condition } }, "actions": [] });
        let (rules, problems) = compile_file(&json!([rule("first", &conditions[0]), rule("second", &conditions[1])]));
        if problems.all().iter().any(|problem| problem.code == "shadowed") {
            for (x, format) in events {
                let mut event = webhook("t", &json!({ "x": x }));
                event.payload.format = format;
                prop_assert!(rules.evaluate(&event).firings.iter().all(|firing| &*firing.rule == "first"), "{x}");
            }
        }
    }
}

#[test]
fn shadowing_follows_what_conditions_mean_on_lists() {
    let field = |condition: Value| json!({ "path": "t", "payload": { "source": condition } });
    for (first, second, is_shadowed) in [
        (field(json!(["a", "b"])), field(json!("a")), true),
        (field(json!([1, 2])), field(json!(1)), true),
        (field(json!({ "not": "b" })), field(json!("a")), false),
        (field(json!("a")), json!({ "path": "t", "source": "a" }), true),
        (json!({ "path": "t", "source": "a" }), field(json!("a")), false),
    ] {
        let (_, problems) =
            compile_file(&json!([{ "match": first, "actions": [] }, { "match": second, "actions": [] }]));
        assert_eq!(
            problems.all().iter().any(|problem| problem.code == "shadowed"),
            is_shadowed,
            "{first} before {second}"
        );
    }
}

#[test]
fn a_field_that_no_rule_reads_is_checked_but_not_built() {
    let rules = compiled(&json!([{ "match": { "path": "t", "payload": { "a.b": 1 } }, "actions": [] }])).unwrap();
    let parse = |rest: &str| {
        Payload::parse_selected(
            format!(r#"{{"a":{{"b":1,"c":2}},"rest":{rest}}}"#).into(),
            rules.selection("t").unwrap(),
        )
    };
    assert_eq!(**parse("[1]").unwrap().view(), json!({ "a": { "b": 1 } }));
    let too_deep = format!("{}{}", "[".repeat(200), "]".repeat(200));
    for unreadable in [&too_deep, "1e999", r#""\ud800""#, r#"{"$serde_json::private::RawValue":1}"#, "[1,]", "1} {"] {
        assert!(parse(unreadable).is_err(), "{unreadable}");
    }
}

fn one_for_each_repository() -> Value {
    let rule = |number| json!({ "id": format!("r{number}"), "match": { "path": "t", "payload": { "repo": format!("repo-{number}") } }, "actions": [] });
    (0..100).map(rule).collect()
}

#[test]
fn of_many_rules_only_those_that_want_the_events_value_are_tried() {
    let plan = compiled(&one_for_each_repository()).unwrap().evaluate(&webhook("t", &json!({ "repo": "repo-70" })));
    assert_eq!(Vec::from_iter(plan.verdicts.iter().map(|verdict| &*verdict.rule)), ["r70"]);
}

#[test]
fn a_dry_run_still_explains_every_rule() {
    let gateway = Gateway::new().file("rules/many.json", &json!({ "rules": one_for_each_repository() }).to_string());
    let output =
        gateway.cli_with_input(&["rules", "test", "--path", "t", "--payload", "-", "--json"], r#"{ "repo": "other" }"#);
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(report["misses"].as_array().unwrap().len(), 100);
    assert_eq!(report["misses"][70]["wanted"], "repo-70");
}
