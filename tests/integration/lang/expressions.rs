//! Conditions, Rhai and templates, evaluated in the process.

use std::sync::Arc;

use openclaw::diag::{Problems, Severity, SourceFile};
use openclaw::event::plan::Finding;
use openclaw::event::{Event, Format, Plan, Request};
use openclaw::lang::functions::FUNCTIONS;
use openclaw::rule::RuleSet;
use openclaw::rule::compile::{RuleSource, Sources, compile};
use serde_json::{Value, json};

const FUNCTION_FILE: &str = r#"
    fn shout(text) { upper(text) + "!" }
    fn is_private(repo) { repo.private && repo.name != "" }
    fn spin() { loop {} }
"#;

pub fn compile_file(rules: &Value) -> (RuleSet, Problems) {
    let file = SourceFile::on_disk("/rules/rules.json".as_ref(), json!({ "rules": rules }).to_string());
    let scripts = vec![SourceFile::embedded("functions.rhai", FUNCTION_FILE)];
    let sources = Sources { files: vec![RuleSource { file, with: Vec::new() }], scripts, ..Sources::default() };
    let mut problems = Problems::default();
    let rules = compile(&sources, crate::lang::parsers::checks::policy(), &|_| None, &mut problems).rules;
    (rules, problems)
}

pub fn compiled(rules: &Value) -> Result<RuleSet, String> {
    let (rules, problems) = compile_file(rules);
    problems.of(Severity::Error).next().map_or(Ok(rules), |problem| Err(problem.one_line()))
}

pub fn webhook(path: &str, payload: &Value) -> Event {
    let request = Request {
        path: path.into(),
        headers: Arc::new(json!({ "x-kind": "push", "x-count": "2" })),
        query: Arc::new(json!({ "team": "ops" })),
        ..Request::default()
    };
    Event::webhook(request, "2026-01-05T09:00:00Z".parse().unwrap(), payload.clone().into())
}

fn plan(rule: Value, payload: &Value) -> Result<Plan, String> {
    Ok(compiled(&json!([rule]))?.evaluate(&webhook("t", payload)))
}

pub fn render(template: &str, payload: &Value) -> Result<String, String> {
    let plan = plan(json!({ "actions": [{ "respond": { "body": template } }] }), payload)?;
    plan.response
        .and_then(|response| response.answer.content?.shown_text())
        .ok_or_else(|| format!("{:?}", plan.rejection))
}

fn matches(conditions: Value, payload: &Value) -> Result<bool, String> {
    match &plan(json!({ "match": conditions, "actions": [] }), payload)?.verdicts[0].finding {
        Finding::Fault(fault) => Err(fault.to_string()),
        finding => Ok(matches!(finding, Finding::Fired)),
    }
}

fn push() -> Value {
    json!({
        "ref": "refs/heads/Main", "size": 2, "ratio": 1.0, "empty": "", "nothing": null, "big": 18446744073709551615_u64,
        "action": " opened ", "default": "d", "tag": "v1", "switch": "on", "at": "2026-01-05T10:00:00+01:00",
        "repo": { "private": true, "name": "api", "new": { "in": 1 } },
        "labels": [{ "name": "bug" }, { "name": "ui" }],
        "topics": ["rust", "cli"],
        "checks": [{ "f": "s", "v": "no" }, { "f": "x", "v": "ok" }],
        "files": [{ "path": "a.rs", "lines": [1, 2] }, { "path": "b.rs", "lines": [] }],
        "meta": { "app.kubernetes.io/name": "web" },
    })
}

#[test]
fn conditions_hold_as_documented() {
    let table = json!([
        ["ref", "refs/heads/Main", true], ["ref", "refs/heads/main", false], ["ref", ["x", "refs/heads/Main"], true],
        ["size", 2.0, true], ["size", "2", false], ["ratio", 1, true], ["big", 18446744073709551615_u64, true],
        ["big", 18446744073709551614_u64, false], ["labels.length", 2, true], ["labels[-1].name", "ui", true],
        ["meta[\"app.kubernetes.io/name\"]", "web", true],
        ["ref", { "prefix": ["refs/tags/", "refs/heads/"], "suffix": "Main" }, true],
        ["ref", { "suffix": "main" }, false], ["ref", { "suffix": "main", "ignoreCase": true }, true],
        ["ref", { "glob": "refs/*" }, true], ["ref", { "regex": "^refs/tags" }, false], ["ref", { "contains": "heads" }, true],
        ["topics", { "contains": "rust" }, true], ["topics", { "contains": "rus" }, false], ["topics", { "glob": "r*" }, true],
        ["size", { "gt": 1, "lte": 2 }, true], ["size", { "lt": 2 }, false], ["at", { "lt": "2026-01-05T09:30:00Z" }, true],
        ["checks", { "some": { "f": "s", "v": "ok" } }, false], ["checks", { "some": { "f": "x", "v": "ok" } }, true],
        ["a.b.c", { "exists": false }, true], ["a.b.c", null, true], ["a.b.c", { "not": "x" }, true],
        ["a.b.c", { "prefix": "" }, false], ["a.b.c", { "lt": 1 }, false], ["a.b.c", { "glob": "*" }, false],
        ["nothing", { "exists": true }, false], ["empty", { "exists": true }, true],
        ["$.labels[*].name", "ui", true], ["$.labels[?@.name == 'docs']", { "exists": true }, false],
    ]);
    for row in table.as_array().unwrap() {
        let field = row[0].as_str().unwrap();
        assert_eq!(matches(json!({ "payload": { field: row[1] } }), &push()), Ok(row[2] == true), "{row}");
    }
    assert_eq!(matches(json!({ "headers": { "X-Count": 2 }, "query": { "team": "ops" } }), &push()), Ok(true));
    assert_eq!(
        matches(json!({ "any": [{ "path": "u" }, { "not": { "payload": { "size": 3 } } }] }), &push()),
        Ok(true)
    );
}

#[test]
fn a_condition_on_a_list_is_about_its_items() {
    let payload = json!({
        "tags": ["SPAM", "new"], "none": [], "sizes": [1, 10], "nested": [["a"], ["b"]], "word": "error",
        "labels": [{ "name": "wontfix" }, { "name": "Bug" }], "source": ["gmail"],
    });
    let table = json!([
        ["tags", "SPAM", true], ["tags", ["x", "new"], true], ["tags", "spam", false], ["nested", "b", true],
        ["tags", { "not": "SPAM" }, false], ["tags", { "not": ["x", "new"] }, false], ["tags", { "not": "x" }, true],
        ["tags", { "not": "spam", "ignoreCase": true }, false], ["tags", { "not": { "prefix": "SP" } }, false],
        ["tags", { "prefix": "SP", "not": "new" }, false], ["tags", { "prefix": "SP", "suffix": "ew" }, false],
        ["none", { "not": "x" }, true], ["none", { "exists": true }, true], ["none", null, false],
        ["sizes", 10, true], ["sizes", "10", false], ["sizes", { "gt": 5 }, true], ["sizes", { "gt": 2, "lt": 9 }, false],
        ["$.labels[*].name", { "not": "wontfix" }, false], ["$.labels[*].name", { "not": "docs" }, true],
        ["$.labels[*].name", ["docs", { "not": "Bug" }], false], ["$.none[*]", { "not": "x" }, true],
        ["$.labels[*].name", { "prefix": "B", "not": "wontfix" }, false], ["$.sizes[*]", { "gt": 2, "lt": 9 }, false],
        ["$.nested[*]", { "not": "b" }, false],
        ["labels", { "some": { "name": "bug" }, "ignoreCase": true }, true], ["labels", { "some": { "name": "bug" } }, false],
        ["labels", { "some": { "name": { "prefix": "b", "ignoreCase": false } }, "ignoreCase": true }, false],
        ["word", { "gt": 30 }, false], ["word", { "gt": "30" }, false], ["word", { "lte": "30" }, false],
        ["word", { "lt": "F", "ignoreCase": true }, true],
    ]);
    for row in table.as_array().unwrap() {
        let field = row[0].as_str().unwrap();
        assert_eq!(matches(json!({ "payload": { field: row[1] } }), &payload), Ok(row[2] == true), "{row}");
    }
    assert_eq!(matches(json!({ "source": "gmail" }), &payload), Ok(false));
}

#[test]
fn operators_under_some_are_about_the_item() {
    let others = json!({ "not": ["me"] });
    let table = json!([
        [["me", "them"], others, true], [["me"], others, false], [[], others, false], [null, others, false],
        ["them", others, true], ["me", others, false], [[{ "address": "them" }], others, true],
        [["a", "b"], { "prefix": "a" }, true], [["A"], { "prefix": "a", "ignoreCase": true }, true],
        [[1, 10], { "gt": 2, "lt": 9 }, false],
        [[{ "prefix": "a" }], { "prefix": "a" }, true], [[{ "prefix": "ab" }], { "prefix": "a" }, false],
        [[{ "prefix": "ab" }], { "prefix": { "suffix": "b" } }, true], [[{ "exists": "yes" }], { "exists": "yes" }, true],
    ]);
    for row in table.as_array().unwrap() {
        let held = matches(json!({ "payload": { "to": { "some": row[1] } } }), &json!({ "to": row[0] }));
        assert_eq!(held, Ok(row[2] == true), "{row}");
    }
    assert!(matches(json!({ "payload": { "to": { "some": { "regex": "(" } } } }), &json!({})).is_err());
}

#[test]
fn a_glob_is_about_characters() {
    for (glob, text, holds) in [
        ("*счёт*", "Ваш СЧЁТ", true),
        ("caf?", "café", true),
        ("caf??", "café", false),
        ("[а-я]", "Ж", true),
        ("[!é]", "é", false),
        ("{é,b}*", "É\nx", true),
        (r"\\x41", r"\x41", true),
    ] {
        let condition = json!({ "payload": { "v": { "glob": glob, "ignoreCase": true } } });
        assert_eq!(matches(condition, &json!({ "v": text })), Ok(holds), "{glob}");
    }
}

#[test]
fn a_forms_field_that_came_once_is_a_list_of_one() {
    let rules = compiled(&json!([{
        "match": { "path": "t", "payload": { "a[-1]": "on" } },
        "forEach": "a",
        "actions": [{ "write": { "file": "out", "text": "{{a[0]}}" } }],
    }, {
        "match": { "path": "u", "payload": { "a[0]": "on" } },
        "actions": [{ "respond": { "body": "{{a[-1]}} {{#each a}}<{{this}}>{{/each}} {{a[1]}}." } }],
    }]))
    .unwrap();
    let plan = |path, format| {
        let mut event = webhook(path, &json!({ "a": "on" }));
        event.payload.format = format;
        rules.evaluate(&event)
    };
    let fires = |plan: Plan| plan.verdicts.iter().any(|verdict| matches!(verdict.finding, Finding::Fired));
    assert!(fires(plan("t", Format::Form)));
    assert!(!fires(plan("t", Format::Json)) && !fires(plan("u", Format::Json)));
    assert_eq!(plan("u", Format::Form).response.unwrap().answer.content.unwrap().shown_text().unwrap(), "on <on> .");
}

#[test]
fn rhai_compares_and_counts_with_numbers_and_times_that_are_text() {
    let payload = json!({
        "close": "10.20", "open": "9.80", "count": "3", "word": "error", "at": "2026-01-05T09:55:00+01:00",
        "unix": 1_767_603_300, "millis": "1767603300000", "big": u64::MAX,
    });
    for when in [
        "payload.close > payload.open && gt(payload.close, payload.open)",
        "9.9 < payload.close && payload.big > 1",
        "max(payload.close, payload.open) == payload.close && min(payload.count, 10) == payload.count",
        "!(payload.word > 30) && !(payload.word > '30') && !(payload.word <= '30')",
        "payload.at < now && payload.unix < now",
        "now - payload.at == 300 && now - payload.unix == 300 && now - payload.millis == 300",
        "payload.at > now - 600 && payload.unix > now - 600",
        "number(payload.count) + 1 == 4 && payload.count * 2 == 6 && payload.count / 2 == 1.5",
        "payload.at + 600 > now && payload.at + 0.5 < now",
        "payload.close - payload.open > 0.39",
        "let sum = 0; sum += number(payload.count); sum == 3",
        "'Order ' + 5 + ' of ' + payload.count == 'Order 5 of 3'",
        "now - payload.nope == null && number(payload.nope) + 1 == null",
        "'0' + 9 == '09' && '+49' + 5 == '+495' && '' + 5 + 5 == '55' && 3 + '.' + 5 + 9 == '3.59'",
        "payload.count + 1 == '31' && payload.count + payload.count == '33' && 1.5 + payload.count == '1.53'",
        "let s = '3'; s += 1; s == '31'",
    ] {
        assert_eq!(matches(json!({ "when": when }), &payload), Ok(true), "{when}");
    }
    for (when, reason) in [
        ("now - payload.word < 600", "it takes numbers"),
        ("payload.word * 2 > 1", "it takes numbers"),
        ("number(payload.word) > 1", "is not a number"),
        ("max(payload.word, 1) > 1", "no order"),
    ] {
        let error = matches(json!({ "when": when }), &payload).unwrap_err();
        assert!(error.contains(reason), "{when}: {error}");
    }
}

#[test]
fn rhai_reads_payloads_as_users_write_them() {
    let truths = [
        "payload.repo.private",
        "payload.repo.new.in == 1",
        r#"payload.default == "d" && payload.tag == "v1""#,
        r#"payload.switch == 'on'"#,
        "payload.nope.deep[3].er == null",
        "payload.nothing == payload.nope",
        "!payload.nope",
        "!(payload.nope && true)",
        "payload.nope || payload.size == 2",
        r#"!payload.nope.contains("x")"#,
        r#"!payload.nope.starts_with("x")"#,
        "payload.nope.len() == 0",
        "payload.labels[9].name == ()",
        "payload.ref.nope == ()",
        "payload.size.nope.deeper == ()",
        "payload.labels.nope == ()",
        "payload.labels.length == 2",
        "payload.labels.len() == 2",
        r#"payload.action.trim() == "opened""#,
        r#"payload.ref.replace("refs/heads/", "") == "Main""#,
        r#"payload.labels.some(|label| label.name == "ui")"#,
        r#""rust" in payload.topics"#,
        r#""private" in payload.repo"#,
        r#"headers["X-Kind"] == "push" && query.team == "ops" && path == "t""#,
        r#"default(payload.empty, "z") == "z""#,
        "payload.ratio == 1",
        r#"`${payload.big}` == "18446744073709551615""#,
        r#"event.trust == "external" && "t" in event.origins"#,
        r#"date(now, "%H") == "09""#,
        "is_private(payload.repo)",
        "if payload.nope { false } else { true }",
        "!(payload.nope > 3)",
        r#""a && null" == "a &" + "& nu" + "ll""#,
        "let n = 0; for x in payload.nope { n += 1 } n == 0",
        "payload.repo == payload.repo",
        "3 / 4 == 0.75 && 6 / 3 == 2",
        "!(payload.size + payload.nope > 0)",
        r#"headers["x-count"] > 1"#,
        r#"payload.ref.startsWith("refs")"#,
    ];
    let failures: Vec<_> = truths
        .iter()
        .map(|when| (when, matches(json!({ "when": when }), &push())))
        .filter(|(_, held)| *held != Ok(true))
        .collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn rhai_cannot_hang_or_reach_out() {
    for (when, reason) in [
        ("spin()", "endless loop"),
        ("sleep(100); true", "cannot sleep"),
        (r#"import "/etc/hosts" as m; true"#, "Module not found"),
        (r#"eval("1") == 1"#, "eval"),
        (r#"let s = "x"; loop { s += s }"#, "too large"),
        ("payload.size = 2", "write `==`"),
        ("payload.ref.starts_wth(\"x\")", "did you mean `starts_with`"),
        ("paylod.size == 2", "did you mean `payload`"),
    ] {
        let error = matches(json!({ "when": when }), &push()).unwrap_err();
        assert!(error.contains(reason), "{when}: {error}");
    }
}

#[test]
fn templates_print_as_documented() {
    let table = [
        ("{{ratio}} {{big}} {{nothing}}{{nope.x}}{{repo.new}}", r#"1 18446744073709551615 {"in":1}"#),
        (r"C:\{{size}} {{{size}}} {x{{size}}} $${HOME} ${{size}}", r"C:\2 2 {x2} ${HOME} $2"),
        (r#"{{"{{"}}x}} {"n":{{size}}}"#, r#"{{x}} {"n":2}"#),
        ("{{#each labels}}{{@index}}:{{name}}{{#unless @last}}, {{/unless}}{{/each}}", "0:bug, 1:ui"),
        (
            "{{#each files}}{{path}}[{{#each lines}}{{../path}}{{this}}{{../../size}}{{else}}{{path}}{{/each}}]{{/each}}",
            "a.rs[a.rs12a.rs22]b.rs[b.rs]",
        ),
        (
            "{{#each labels as |label i|}}{{i}}{{label.name}}{{payload.size}}{{headers.X-Kind}}{{/each}}",
            "0bug2push1ui2push",
        ),
        ("{{#each meta}}{{@key}}={{this}}{{/each}} {{#with repo}}{{name}}{{/with}}", "app.kubernetes.io/name=web api"),
        (
            r#"{{#each (jsonpath "$.files[*]") as |file|}}{{#with lines}}{{#each this}}{{file.path}}{{this}}{{/each}}{{/with}}{{path}}{{/each}}"#,
            "a.rs1a.rs2a.rsb.rs",
        ),
        ("{{#each labels as |size|}}{{../size}}{{size.name}}{{/each}}", "2bug2ui"),
        ("{{#each nope}}x{{else}}none{{/each}} {{#each ref}}x{{/each}}{{#with nope}}x{{/with}}.", "none ."),
        ("{{#if (gt size 5)}}a{{else if (eq size 2)}}b{{else}}c{{/if}}{{#if empty}}d{{/if}}", "b"),
        ("{{#if size}}\nline\n{{/if}}\nend {{~size~}} !{{! note }}", "line\nend2!"),
        (
            "{{#each @batch}}{{size}}{{/each}} {{@batch.length}} {{@event.trust}} {{now}}",
            "2 1 external 2026-01-05T09:00:00.000Z",
        ),
        ("{{shout (default nope repo.name)}} {{default}} {{meta['app.kubernetes.io/name']}}", "API! d web"),
    ];
    for (template, printed) in table {
        assert_eq!(render(template, &push()).as_deref(), Ok(printed), "{template}");
    }
}

#[test]
fn captures_and_vars_reach_when_and_templates() {
    let rule = json!({
        "match": { "payload": { "ref": { "regex": "^refs/heads/(?<branch>.+)" } }, "when": "vars.short == \"main\"" },
        "vars": { "short": "lower(vars.branch)", "names": "payload.labels.map(|label| label.name)" },
        "actions": [{ "respond": { "json": { "b": "{{@vars.branch}}", "n": "{{@vars.names}}", "t": "{{size}} x" } } }],
    });
    let answer = plan(rule, &push()).unwrap().response.unwrap().answer.content.unwrap().shown_json();
    assert_eq!(answer, Some(json!({ "b": "Main", "n": ["bug", "ui"], "t": "2 x" })));
}

#[test]
fn each_function_prints_its_example() {
    for function in FUNCTIONS {
        let (template, printed) = function.example;
        assert_eq!(render(template, &push()).as_deref(), Ok(printed), "{}", function.name);
    }
}

#[test]
fn a_literal_that_would_fail_on_every_event_is_refused_at_load() {
    let load = |template: &str| compiled(&json!([{ "actions": [{ "respond": { "body": template } }] }])).map(drop);
    for template in [r#"{{truncate a "x"}}"#, "{{truncate a -1}}", "{{last a 1.5}}", r#"{{regex a "("}}"#] {
        assert!(load(template).is_err(), "{template}");
    }
    let load_rhai = |when: &str| compiled(&json!([{ "when": when, "actions": [] }])).map(drop);
    for when in [r#"regex(payload.a, "(") == "x""#, r#"payload.a.regex("(") == "x""#, r#"jsonpath(payload, "$[")"#] {
        assert!(load_rhai(when).is_err(), "{when}");
    }
    assert_eq!(load_rhai(r#"regex("(", payload.a) == "(".regex("a")"#), Ok(()));
    assert_eq!(load(r#"{{truncate a "7"}} {{truncate -1.5 7}} {{last a b}}"#), Ok(()));
}
