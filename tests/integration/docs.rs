//! The examples that users copy: `rules/`, `presets/`, and the code blocks of the README and `docs/`.

use std::fs;
use std::path::{Path, PathBuf};

use openclaw::lang::condition::OPERATORS;
use openclaw::lang::functions::{FUNCTIONS, Function};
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

fn pages() -> Vec<PathBuf> {
    let mut pages = files_under(&in_repository("docs"));
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.push(in_repository("README.md"));
    pages
}

fn blocks(labels: &[&str]) -> Vec<Block> {
    let fenced = Regex::new(r"(?ms)^ *```([^\n]*)\n(.*?)^ *```$").unwrap();
    let mut blocks = Vec::new();
    for page in pages() {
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

/// After changing a function or an operator, run with `UPDATE_EXPECTED=1` to write its table again.
#[test]
fn the_reference_tables_are_those_of_the_code() {
    let function =
        |it: &Function| format!("| `{}` | {} | `{}` | `{}` |", it.name, it.about, it.example.0, it.example.1);
    let tables = [
        (
            "| Function | Gives | Example | Prints |\n|---|---|---|---|\n",
            Vec::from_iter(FUNCTIONS.iter().map(function)),
        ),
        (
            "| Operator | Holds for a field if |\n|---|---|\n",
            OPERATORS.map(|(name, about)| format!("| `{name}` | {about} |")).into(),
        ),
    ];
    let page = in_repository("docs/rules.md");
    let written = fs::read_to_string(&page).unwrap();
    let generated = tables.into_iter().fold(written.clone(), |text, (head, rows)| {
        let (before, rest) = text.split_once(head).unwrap();
        format!("{before}{head}{}\n\n{}", rows.join("\n"), rest.split_once("\n\n").unwrap().1)
    });
    if std::env::var_os("UPDATE_EXPECTED").is_some() {
        fs::write(&page, &generated).unwrap();
    } else {
        assert!(written == generated, "a table in docs/rules.md is out of date");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (link, heading) = (Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap(), Regex::new(r"(?m)^#+ (.*)$").unwrap());
    let anchor = |title: &str| {
        title.to_lowercase().replace(' ', "-").replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    };
    let (code, mut broken) = (Regex::new(r"(?s)```.*?```|`[^`]*`").unwrap(), Vec::new());
    for page in pages().into_iter().chain([in_repository("CHANGELOG.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        for found in link.captures_iter(&code.replace_all(&text, "")) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |wanted: &str| {
                heading.captures_iter(&fs::read_to_string(&target).unwrap()).any(|it| anchor(&it[1]) == wanted)
            };
            if !target.exists() || found.get(2).is_some_and(|wanted| !has(wanted.as_str())) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, Vec::<String>::new());
}
