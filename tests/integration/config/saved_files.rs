//! Files as editors, Windows and web pages leave them give the clean file's result, or a message that names the cause.

use std::fs;

use crate::support::*;

const YAML: &str = "# Greets.
rules:
  - match:
      path: in
    actions:
      - send:
          channel: console
          text: |-
            Olá,
            {{name}}
";
const JSON5: &str = r#"// Greets.
{
  rules: [{ match: { path: "in" }, actions: [{ send: { channel: "console", text: "Olá,\n{{name}}" } }] }],
}
"#;
const CONFIG: &str = "// Mine.\n{\n  hooks: { enabled: true, token: 'olá/${FIRST}/${SECOND}' },\n}\n";
const DOT_ENV: &str = "FIRST=Zoë\n# A comment.\nexport SECOND=\"two words\"\n";
const HOOK_MD: &str =
    "---\nname: greeter\ndescription: Says olá.\nmetadata:\n  openclaw:\n    events: [command:new]\n---\n";
const PAYLOAD: &str = "{\n  \"name\": \"Zoë\"\n}\n";

type Saving = (&'static str, fn(&str) -> Vec<u8>);

const SAVINGS: [Saving; 6] = [
    ("CRLF", |text| text.replace('\n', "\r\n").into()),
    ("CR", |text| text.replace('\n', "\r").into()),
    ("a byte order mark", |text| format!("\u{feff}{text}").into()),
    ("UTF-16", |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
    ("no final newline", |text| text.trim_end().into()),
    ("blank lines around", |text| format!("\n{text}\n  \n").into()),
];

fn saved(files: &[(&str, &str)], save: impl Fn(&str) -> Vec<u8>) -> Gateway {
    files.iter().fold(Gateway::bare(), |gateway, (name, text)| {
        let gateway = gateway.file(name, "");
        fs::write(gateway.path(name), save(text)).unwrap();
        gateway
    })
}

fn however_saved(files: &[(&str, &str)], check: impl Fn(&Gateway) + Sync) {
    check_each(&SAVINGS, |(name, _)| name.to_string(), |(_, save)| check(&saved(files, save)));
}

fn dry_run(gateway: &Gateway, payload: &str) -> Output {
    gateway.cli(&["rules", "test", "--path", "in", "--json", "--payload", gateway.path(payload).to_str().unwrap()])
}

#[track_caller]
fn assert_greets(gateway: &Gateway, payload: &str) {
    assert_eq!(dry_run(gateway, payload).assert_code(0).json()["actions"][0]["text"], "Olá,\nZoë");
}

#[test]
fn yaml_rules_and_a_json_payload_read_the_same_however_they_are_saved() {
    however_saved(&[("rules/a.yaml", YAML), ("a.json", PAYLOAD)], |gateway| assert_greets(gateway, "a.json"));
}

#[test]
fn so_do_json5_rules_and_a_yaml_payload() {
    however_saved(&[("rules/a.json5", JSON5), ("a.yaml", "name: Zoë\n")], |gateway| assert_greets(gateway, "a.yaml"));
}

#[test]
fn so_do_the_config_and_dot_env() {
    however_saved(&[("openclaw.json", CONFIG), (".env", DOT_ENV)], |gateway| {
        assert_eq!(gateway.cli(&["config", "token"]).assert_code(0).text(), "olá/Zoë/two words\n");
    });
}

#[test]
fn so_does_a_hook() {
    however_saved(&[("hooks/a/HOOK.md", HOOK_MD)], |gateway| {
        gateway
            .write("hooks/a/handler.js", "\u{feff}export default (event) => {\r\n event.messages.push('Olá');\r\n};");
        let hook = gateway.cli(&["hooks", "info", "greeter", "--json"]).assert_code(0).json();
        assert_holds(&hook, json!({ "description": "Says olá.", "events": ["command:new"] }));
        assert_has(&gateway.cli(&["hooks", "test", "greeter"]).assert_code(0).stdout, &["Olá"]);
    });
}

#[test]
fn an_extension_may_be_in_capitals() {
    assert_greets(&Gateway::bare().file("rules/A.YAML", YAML).file("A.YAML", "name: Zoë"), "A.YAML");
}

#[test]
fn a_file_in_a_legacy_encoding_is_named_and_not_guessed_at() {
    let latin_1 = |text: &str| text.chars().map(|letter| u8::try_from(letter).unwrap()).collect();
    for file in [("rules/a.yaml", YAML), ("openclaw.json", CONFIG), (".env", DOT_ENV)] {
        let report = saved(&[file], latin_1).cli(&["config", "validate"]).assert_code(1).text();
        assert_has(&report, &[file.0, "save it as UTF-8"]);
    }
    assert_has(&dry_run(&saved(&[("a.json", PAYLOAD)], latin_1), "a.json").assert_code(2).text(), &["UTF-8"]);
}

#[test]
fn what_pasting_leaves_behind_is_named_with_its_line() {
    let cases = [
        ("rules/a.yaml", YAML.replace("      path", "\tpath"), ["a.yaml:4", "tabs"]),
        ("rules/a.yaml", YAML.replace("  path", "\u{a0} path"), ["a.yaml:4", "no-break"]),
        ("rules/a.yaml", YAML.replace("channel: ", "channel:\u{a0}"), ["a.yaml:7", "no-break"]),
        ("rules/a.yaml", YAML.replace("path: ", "path:\u{a0}"), ["a.yaml:4", "no-break"]),
        ("rules/a.yaml", format!("```yaml\n{YAML}```\n"), ["a.yaml:1", "```yaml"]),
        ("openclaw.json", format!("```json5\n{CONFIG}```\n"), ["openclaw.json:1", "```json5"]),
    ];
    check_each(
        &cases,
        |(_, text, _)| format!("{text:?}"),
        |(name, text, cause)| {
            assert_has(&Gateway::bare().file(name, text).cli(&["config", "validate"]).assert_code(1).text(), cause);
        },
    );
}
