//! The condition `runs`, and the guardrails that are built on it. No command here is run.

use crate::support::*;

fn dry_run(gateway: &Gateway, command: &str, flags: &[&str]) -> Output {
    let call = json!({ "toolName": "exec", "params": { "command": command } });
    gateway.cli_with_input(
        &[&["rules", "test", "--event", "before_tool_call", "--payload", "-"], flags].concat(),
        &call.to_string(),
    )
}

#[test]
fn a_users_own_gate_sees_through_a_line_and_the_dry_run_shows_its_commands() {
    let runs = "{ program: helm, words: [upgrade], flags: [--force], without: --dry-run, operands: { prefix: prod- } }";
    let rule = format!(
        "{{ match: {{ event: before_tool_call, payload: {{ params.command: {{ runs: {runs} }} }} }}, actions: [block: 'Not {{{{@vars.command}}}}'] }}"
    );
    let gateway = Gateway::bare().rules(&format!("rules: [{rule}]"));
    let shown = dry_run(&gateway, "ssh ops 'sudo /opt/helm -n x upgrade prod-api --force' | tee log", &[]).text();
    assert_has(&shown, &["runs tee log", "deny: Not helm -n x upgrade prod-api --force"]);
    for harmless in [
        "helm upgrade prod-api; git push --force",
        "helm upgrade test-api --force",
        "helm upgrade prod-api --force --dry-run",
        "echo helm upgrade prod-api --force",
    ] {
        assert_eq!(dry_run(&gateway, harmless, &["--json"]).json()["decision"]["allow"], true, "{harmless}");
    }
}

#[test]
fn a_mistake_in_a_pattern_is_an_error_at_load() {
    for (runs, named) in [
        ("{ progam: git }", "did you mean `program`"),
        ("{ words: [stash drop] }", "one word"),
        ("{ flags: [hard] }", "one flag"),
        ("git", "a map"),
    ] {
        let rule = format!(
            "{{ match: {{ event: before_tool_call, payload: {{ params.command: {{ runs: {runs} }} }} }}, actions: [block: No.] }}"
        );
        assert_has(
            &Gateway::bare().rules(&format!("rules: [{rule}]")).cli(&["rules", "check"]).assert_failure().text(),
            &[named],
        );
    }
}

#[test]
fn a_huge_or_deep_line_gets_a_verdict() {
    let gateway = Gateway::bare().rules("use: [preset: guardrails]");
    let cases = [
        (format!("cat > data <<'END'\n{}END", "rm -rf /\n".repeat(100_000)), true),
        (format!("{}git reset --hard", "true && ".repeat(2000)), false),
        (format!("{}ls{}", "(".repeat(1000), ")".repeat(1000)), false),
        (format!("{}ls{}", "echo $(".repeat(1000), ")".repeat(1000)), false),
        ("ls; ".repeat(250_000), false),
    ];
    for (line, is_allowed) in cases {
        assert_eq!(dry_run(&gateway, &line, &["--json"]).json()["decision"]["allow"], is_allowed, "{}", &line[..40]);
    }
}

#[test]
fn the_guardrails_judge_the_labelled_commands() {
    let listed = std::fs::read_to_string(in_repository("tests/fixtures/commands.jsonl")).unwrap();
    let gateway = Gateway::bare().rules("use: [preset: guardrails]");
    let mut paths = openclaw::config::Paths::discover(None).unwrap();
    (paths.state, paths.config) = (gateway.path(""), gateway.path("openclaw.json"));
    let rules = openclaw::config::load(&openclaw::config::Origin::new(paths)).rules;
    let is_misjudged = |case: &Value| {
        let (call, spec) = (
            json!({ "toolName": "exec", "params": { "command": case["command"] } }),
            json!({ "name": "before_tool_call" }),
        );
        let event = openclaw::explain::sample::event(
            serde_json::from_value(spec).unwrap(),
            jiff::Timestamp::now(),
            call.into(),
        );
        let is_allowed = rules.evaluate(&event).decision.unwrap().summary().allow;
        is_allowed != (case["label"] == "everyday") && case["isMissed"] != true
    };
    let wrong = Vec::from_iter(listed.lines().filter(|line| is_misjudged(&serde_json::from_str(line).unwrap())));
    assert!(wrong.is_empty(), "{wrong:#?}");
}
