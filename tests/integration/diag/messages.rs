//! Each broken rule file or state folder in `fixtures/diagnostics` stands beside the exact words that `rules check`
//! has for it. After changing a message, run with `UPDATE_EXPECTED=1` and read the diff.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use regex::Regex;

use crate::support::*;

fn fixtures() -> (Vec<PathBuf>, Vec<PathBuf>) {
    let entries = fs::read_dir(in_repository("tests/fixtures/diagnostics")).unwrap();
    entries.map(|entry| entry.unwrap().path()).partition(|path| path.extension().is_some_and(|it| it == "txt"))
}

#[test]
fn each_common_mistake_gets_its_exact_message() {
    let name = |file: &PathBuf| file.file_name().unwrap().to_str().unwrap().to_owned();
    check_each(&fixtures().1, name, |case| {
        let gateway = Gateway::new();
        let output = if case.is_dir() {
            for file in files_under(case) {
                gateway.write(file.strip_prefix(case).unwrap().to_str().unwrap(), &fs::read_to_string(&file).unwrap());
            }
            gateway.cli(&["rules", "check", "--strict"]).assert_code(1).text()
        } else {
            fs::copy(case, gateway.home().join(name(case))).unwrap();
            let output = gateway.cli(&["rules", "check", "--strict", "--rules", &name(case)]).assert_code(1).text();
            assert_has(&output, &[&format!("{}:", name(case))]);
            output
        };
        let (output, expected) = (output.replace(gateway.home().to_str().unwrap(), "~"), case.with_extension("txt"));
        if std::env::var_os("UPDATE_EXPECTED").is_some() {
            fs::write(&expected, &output).unwrap();
        }
        let wanted = fs::read_to_string(expected).unwrap_or_default();
        assert!(output == wanted, "wanted:\n{wanted}\ngot:\n{output}");
    });
}

#[test]
fn the_playgrounds_own_code_has_its_exact_message() {
    let trial = Request::post("/api/playground", json!({ "rules": "", "payload": "{}" }));
    let answer = Gateway::new().start().send(&trial.header("content-type", "application/json").bearer(ADMIN_TOKEN));
    let message = "give either a path, for a webhook, or an event's name";
    assert_holds(&answer.json()["problems"][0], json!({ "code": "payload", "message": message }));
}

#[test]
fn every_code_in_the_source_has_a_pinned_text() {
    let codes = |files: &[PathBuf], pattern: &str| -> BTreeSet<String> {
        let text: String = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
        Regex::new(pattern).unwrap().captures_iter(&text).map(|found| found[1].to_owned()).collect()
    };
    let made = r#"(?:Diagnostic::(?:error|warning|broken)\(|self\.check\([^;]*?\),|(?:keep|warn)_at\([^,;]*,)\s*"([a-z0-9-]+)","#;
    let (used, pinned) = (codes(&files_under(&in_repository("src")), made), codes(&fixtures().0, r"(?m)^\w+\[(.+?)\]"));
    assert!(used.len() > 30, "{used:?}");
    assert_eq!(Vec::from_iter(used.difference(&pinned)), ["payload"]);
}
