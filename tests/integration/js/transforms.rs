//! Scripts on rules: `transform` and the `js` action.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::*;

const RULE: &str =
    "rules: [{ id: it, match: { path: in }, transform: { module: lib/it.mjs }, actions: [agent: { message: base }] }]";

fn transforming(source: &str) -> Gateway {
    Gateway::new().rules(RULE).file("rules/lib/it.mjs", source)
}

fn saying(word: &str) -> String {
    format!("export default () => ({{ message: 'word-{word}' }});\n")
}

fn mapping(module: &str) -> Value {
    json!({ "hooks": { "mappings": [{ "match": { "path": "in" }, "transform": { "module": module } }] } })
}

/// The message of the run that one more request starts.
#[track_caller]
fn next_message(gateway: &Gateway, path: &str) -> String {
    let before = gateway.mock.model.count();
    gateway.accept(path, "{}");
    gateway.mock.model.wait_for(before + 1)[before].fenced()
}

fn dry_run(gateway: &Gateway, more: &[&str]) -> Output {
    let args = [&["rules", "test", "--path", "in", "--payload", "-"], more].concat();
    gateway.cli_with_input(&args, r#"{"n":21}"#).assert_code(0)
}

#[test]
fn a_rules_transform_is_found_beside_its_file_and_gets_the_raw_body() {
    let gateway = transforming("export default (c) => ({ message: `${c.payload.n * 2} ${c.rawBody}` });").start();
    gateway.accept("in", r#"{ "n":  21.0 }"#);
    assert_has(&gateway.mock.model.first().fenced(), &[r#"42 { "n":  21.0 }"#]);
}

#[test]
fn a_transform_that_returns_nothing_keeps_the_rules_action() {
    assert_has(&next_message(&transforming("export default () => {};").start(), "in"), &["base"]);
}

#[test]
fn a_transform_runs_only_for_requests_that_its_rule_matches() {
    let gateway = transforming("let calls = 0; export default () => ({ message: `call ${++calls}` });")
        .rules(&RULE.replace("path: in", "path: in, payload: { skip: { exists: false } }"))
        .start();
    gateway.post("in", json!({ "skip": true })).assert_status(204);
    assert_has(&next_message(&gateway, "in"), &["call 1"]);
    assert_has(&next_message(&gateway, "in"), &["call 2"]);
}

#[test]
fn a_transforms_session_key_counts_as_a_callers_unless_it_is_static() {
    let source = "export default ({ payload }) => ({ sessionKey: 'hook:mine', ...payload });";
    let gateway = transforming(source).start();
    assert_has(&gateway.post("in", "{}").assert_status(400).text, &["allowRequestSessionKey"]);
    gateway.accept("in", json!({ "sessionKeySource": "static" }));
}

#[test]
fn a_mappings_module_must_stay_inside_the_transforms_folder() {
    for module in ["../outside.mjs", "link.mjs"] {
        let source =
            "import fs from 'fs'; fs.writeFileSync('<state>/ran', ''); export default () => ({ message: 'a' });";
        let mut gateway =
            Gateway::new().config(mapping(module)).file("hooks/outside.mjs", source).file("hooks/transforms/keep", "");
        symlink(gateway.path("hooks/outside.mjs"), gateway.path("hooks/transforms/link.mjs")).unwrap();
        if gateway.try_launch().is_ok() {
            gateway.post("in", "{}").assert_status(500);
        }
        assert_has(&gateway.log(), &[module]);
        assert!(!gateway.has("ran"), "{module}");
    }
}

#[test]
fn the_transforms_folder_can_be_moved() {
    let gateway = Gateway::new()
        .config(mapping("it.mjs"))
        .config(json!({ "hooks": { "transformsDir": "<state>/hooks/transforms/mine" } }))
        .file("hooks/transforms/mine/it.mjs", &saying("moved"));
    assert_has(&next_message(&gateway.start(), "in"), &["word-moved"]);
}

#[test]
fn an_error_gives_the_typescript_line_in_the_log_and_nothing_to_the_sender() {
    let source =
        "interface Unused {\n  n: number;\n}\nexport default (): never => {\n  throw new Error('gears jammed');\n};";
    let gateway = Gateway::new().config(mapping("it.ts")).file("hooks/transforms/it.ts", source).start();
    assert_lacks(&gateway.post("in", "{}").assert_status(500).text, &["gears jammed"]);
    assert_has(&gateway.wait_for_log("gears jammed"), &["it.ts:5"]);
}

#[test]
fn a_transform_that_returns_action_is_told_about_kind() {
    let gateway = transforming("export default () => ({ action: 'wake', text: 'hi' });");
    assert_has(&dry_run(&gateway, &[]).text(), &["`action`", "`kind`"]);
}

#[test]
fn an_edit_that_keeps_size_and_time_runs_the_new_code() {
    let gateway = transforming(&saying("one")).start();
    assert_has(&next_message(&gateway, "in"), &["word-one"]);
    let path = gateway.path("rules/lib/it.mjs");
    let modified = path.metadata().unwrap().modified().unwrap();
    let mut file = fs::File::options().write(true).open(&path).unwrap();
    std::io::Write::write_all(&mut file, saying("two").as_bytes()).unwrap();
    file.set_modified(modified).unwrap();
    until("the new code", || next_message(&gateway, "in").contains("word-two"));
}

#[test]
fn an_edit_of_an_imported_file_runs_the_new_code() {
    let gateway = transforming("export { default } from './deep/word.mjs';")
        .file("rules/lib/deep/word.mjs", &saying("one"))
        .start();
    assert_has(&next_message(&gateway, "in"), &["word-one"]);
    gateway.write("rules/lib/deep/word.mjs", &saying("two"));
    until("the new code", || next_message(&gateway, "in").contains("word-two"));
}

#[test]
fn two_rules_get_their_own_exports_of_one_module() {
    let gateway = Gateway::new()
        .file("rules/lib/two.cjs", "for (const name of 'ab') exports[name] = () => ({ message: `from ${name}` });")
        .rules(
            "
            rules:
              - match: { path: a }
                transform: { module: lib/two.cjs, export: a }
                actions: [agent: { message: base }]
              - match: { path: b }
                transform: { module: lib/two.cjs, export: b }
                actions: [agent: { message: base }]",
        )
        .start();
    for path in ["a", "b", "a"] {
        assert_has(&next_message(&gateway, path), &[&format!("from {path}")]);
    }
}

const BUSY: &str = "
    import { writeFileSync } from 'node:fs';
    import { execFileSync } from 'node:child_process';
    const attempts = [
        () => writeFileSync('<state>/written', 'hi'),
        () => execFileSync('touch', ['<state>/touched']),
        () => fetch('<mock>/fetched'),
    ];
    export default async ({ payload }) => {
        for (const attempt of attempts) try { await attempt(); } catch {}
        return { message: `doubled ${payload.n * 2}` };
    };";

#[test]
fn a_dry_run_runs_the_transform_but_refuses_and_lists_its_writes_commands_and_calls() {
    let gateway = transforming(BUSY);
    for format in [&[][..], &["--json"]] {
        assert_has(&dry_run(&gateway, format).text(), &["doubled 42", "written", "touch", "/fetched"]);
    }
    assert_has(&dry_run(&gateway, &[]).text(), &["--allow-io"]);
    assert_eq!((gateway.has("written"), gateway.has("touched"), gateway.mock.sink.count()), (false, false, 0));
}

#[test]
fn a_dry_run_with_allow_io_lets_the_transform_act_and_still_performs_no_action() {
    let gateway = transforming(BUSY);
    assert_has(&dry_run(&gateway, &["--allow-io"]).stdout, &["doubled 42"]);
    assert_eq!((gateway.has("written"), gateway.has("touched"), gateway.mock.sink.count()), (true, true, 1));
    assert_eq!(gateway.mock.model.count(), 0);
}

#[test]
fn a_rules_own_tests_run_its_transform() {
    let tests = "tests: [{ path: in, payload: { n: 2 }, expect: { actions: [agent: { message: doubled 4 }] } }]";
    let gateway = transforming(BUSY).rules(&format!("{RULE}\n{tests}"));
    assert_has(&gateway.cli(&["rules", "test"]).assert_code(0).stdout, &["1 passed"]);
    assert!(!gateway.has("written"));
}

fn with_js_action(body: &str) -> Gateway {
    let source = format!("import fs from 'fs';\nexport const run = async (event) => {{ {body} }};");
    Gateway::new().action("js: { module: lib/it.mjs, export: run }").file("rules/lib/it.mjs", &source)
}

#[test]
fn the_js_action_is_a_job_that_gets_the_event() {
    let gateway = with_js_action("fs.writeFileSync('<state>/got', JSON.stringify(event));").start();
    gateway.accept("in", json!({ "colour": "ochre" }));
    assert_eq!(gateway.wait_for_job("done").action, "js");
    assert_has(&gateway.read("got"), &[r#""colour":"ochre""#]);
}

#[test]
fn a_js_action_that_throws_fails_its_job_and_not_the_request() {
    let gateway = with_js_action("throw new Error('gears jammed');").start();
    gateway.accept("in", "{}");
    assert_has(gateway.wait_for_job("failed").error(), &["it.mjs:2", "gears jammed"]);
}

#[test]
fn a_dry_run_shows_a_js_action_and_does_not_run_it() {
    let gateway = with_js_action("fs.writeFileSync('<state>/got', '');");
    assert_holds(&dry_run(&gateway, &["--json", "--allow-io"]).json()["actions"][0], json!({ "type": "js" }));
    assert!(!gateway.has("got"));
}
