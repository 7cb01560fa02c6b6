//! The examples that users copy: `rules/`, `presets/`, and the code blocks of the README and `docs/`.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::*;

#[track_caller]
pub fn assert_tests_pass(gateway: &Gateway, rules: &Path) {
    let output = gateway.cli(&["rules", "test", "--rules", rules.to_str().unwrap()]).assert_code(0).stdout;
    assert!(Regex::new(r"\b[1-9]\d* passed").unwrap().is_match(&output), "no test ran:\n{output}");
}

fn rule_files(folder: &str) -> Vec<PathBuf> {
    let folder = in_repository(folder);
    let mut files = files_under(&folder);
    files.retain(|file| {
        file.parent() == Some(&folder) && file.extension().is_some_and(|it| it == "yaml" || it == "json5")
    });
    files
}

#[test]
fn the_worked_examples_pass_their_tests_together() {
    assert_tests_pass(&Gateway::bare(), &in_repository("rules"));
}

#[test]
fn every_preset_has_tests_and_passes_them() {
    check_each(
        &rule_files("presets"),
        |file| file.display().to_string(),
        |file| assert_tests_pass(&Gateway::bare(), file),
    );
}

#[test]
fn the_examples_that_are_too_small_for_the_docs_pass_their_tests() {
    check_each(
        &rule_files("tests/fixtures/examples"),
        |file| file.display().to_string(),
        |file| assert_tests_pass(&Gateway::bare(), file),
    );
}

struct Block {
    place: String,
    /// The words after the opening fence.
    label: String,
    text: String,
}

fn blocks(labels: &[&str]) -> Vec<Block> {
    let fenced = Regex::new(r"(?ms)^ *```([^\n]*)\n(.*?)^ *```$").unwrap();
    let mut pages = files_under(&in_repository("docs"));
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.push(in_repository("README.md"));
    let mut blocks = Vec::new();
    for page in pages {
        let text = fs::read_to_string(&page).unwrap();
        for block in fenced.captures_iter(&text).filter(|block| labels.contains(&block[1].trim())) {
            let place = format!("{}:{}", page.display(), text[..block.get_match().start()].lines().count() + 1);
            blocks.push(Block { place, label: block[1].trim().into(), text: block[2].into() });
        }
    }
    blocks
}

#[test]
fn every_rule_file_in_the_docs_passes_check_and_its_own_tests() {
    let has_tests = Regex::new(r#"(?m)^\s*"?tests"?:"#).unwrap();
    check_each(
        &blocks(&["yaml", "json5"]),
        |block| block.place.clone(),
        |block| {
            let name = format!("rules/example.{}", block.label);
            let gateway = Gateway::bare().file(&name, &block.text);
            gateway.cli(&["rules", "check"]).assert_code(0);
            if has_tests.is_match(&block.text) {
                assert_tests_pass(&gateway, &gateway.path(&name));
            }
        },
    );
}

#[test]
fn every_config_in_the_docs_is_valid() {
    let reference = Regex::new(r"\$\{([A-Z_][A-Z0-9_]*)\}").unwrap();
    check_each(
        &blocks(&["json5 config"]),
        |block| block.place.clone(),
        |block| {
            let mut gateway = Gateway::bare().file("openclaw.json", &block.text);
            for name in reference.captures_iter(&block.text).filter(|name| &name[1] != "OPENCLAW_STATE_DIR") {
                gateway = gateway.env(&name[1], format!("value-of-{}", &name[1]));
            }
            gateway.cli(&["config", "validate"]).assert_code(0);
        },
    );
}
