//! What a newcomer meets first: `init`, completions, `--help`, and how commands behave in a script.

use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

const SENDERS: [&str; 8] = ["alertmanager", "github", "gitlab", "gmail", "grafana", "linear", "sentry", "stripe"];
const ESCAPE: &str = "\x1b[";

fn run(gateway: &Gateway, line: &str) -> Output {
    gateway.cli(&line.split_whitespace().collect::<Vec<_>>())
}

/// Runs `init`, and gives the variables that it asks for a value: the mock's address if they want a URL.
fn init_and_fill_in(gateway: &Gateway, options: &str) {
    let report = run(gateway, &format!("init --json {options}")).assert_code(0).json();
    let mut variables = gateway.read(".env");
    for name in report["missing"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()) {
        let value = if name.ends_with("_URL") { "<mock>/webhook" } else { "1060" };
        variables = variables.replace(&format!("{name}=\n"), &format!("{name}={value}\n"));
    }
    gateway.write(".env", &variables);
}

fn edit(gateway: &Gateway, file: &str, from: &str, to: &str) {
    gateway.write(file, &gateway.read(file).replacen(from, to, 1));
}

/// Starts the gateway, and sends it the request of the test that `init` wrote, signed as the sender would.
fn deliver_the_sample(gateway: Gateway, sender: &str) -> Gateway {
    let gateway = gateway.start();
    let file = gateway.read(&format!("rules/{sender}.yaml"));
    // Each value of that test is JSON.
    let value = |key: &str| {
        let (_, rest) = file.split_once(&format!("\n    {key}: "))?;
        serde_json::Deserializer::from_str(rest).into_iter::<Value>().next()?.ok()
    };
    let headers: BTreeMap<String, String> = serde_json::from_value(value("headers").unwrap_or(json!({}))).unwrap();
    let headers: Vec<_> = headers.iter().map(|(name, value)| format!("--header={name}: {value}")).collect();
    let mut args = vec!["webhooks", "send", sender, "--payload", "-"];
    args.extend(headers.iter().map(String::as_str));
    gateway.cli_with_input(&args, &value("payload").unwrap().to_string()).assert_code(0);
    gateway
}

#[track_caller]
fn assert_checked_and_tested(gateway: &Gateway) {
    run(gateway, "rules check --strict").assert_code(0);
    assert_has(&run(gateway, "rules test").assert_code(0).stdout, &["1 passed"]);
}

#[test]
fn what_init_writes_for_each_sender_passes_its_test_and_reports_a_delivery() {
    check_each(&SENDERS, ToString::to_string, |sender| {
        let gateway = Gateway::bare();
        init_and_fill_in(&gateway, &format!("--preset {sender}"));
        assert_checked_and_tested(&gateway);
        let gateway = deliver_the_sample(gateway, sender);
        until("a message on the console", || !gateway.console().is_empty());
    });
}

#[test]
fn what_init_writes_for_each_channel_passes_its_test_and_reaches_the_service() {
    // The options, and what the request to the service must hold.
    let channels = [
        ("telegram --to -1001", r#"/bot1060/sendMessage {"chat_id":"-1001""#),
        ("slack", "/webhook"),
        ("slack --to C77", "C77"),
        ("discord", "/webhook"),
        ("discord --to 1100000000000000001", "/channels/1100000000000000001/"),
        ("whatsapp --to +15550100", "/1060/messages"),
        ("ntfy --to kiln", "kiln"),
    ];
    check_each(
        &channels,
        |(options, _)| options.to_string(),
        |(options, wanted)| {
            let gateway = Gateway::bare();
            init_and_fill_in(&gateway, &format!("--channel {options}"));
            assert_checked_and_tested(&gateway);
            if options.starts_with("telegram") {
                edit(&gateway, "openclaw.json", "{", "{ channels: { telegram: { apiRoot: '<mock>' } },");
            } else {
                edit(&gateway, "rules/github.yaml", "    type:", "    apiRoot: <mock>\n    type:");
            }
            let gateway = deliver_the_sample(gateway, "github");
            // The mock takes any path that ends in `messages` for a model's.
            let services = [&gateway.mock.telegram, &gateway.mock.sink, &gateway.mock.model];
            let call = until_some("a call to the service", || services.iter().find_map(|it| it.calls().pop()));
            assert_has(&format!("{} {}", call.target, call.body), &[wanted, "Cart is empty"]);
        },
    );
}

#[test]
fn init_has_other_rules_reach_the_owners_chat_and_lets_nobody_command_the_agent() {
    let gateway = Gateway::bare();
    run(&gateway, "init --channel telegram --to 1000001").assert_code(0);
    let config = std::fs::read_to_string(gateway.path("openclaw.json")).unwrap();
    assert_has(&config, &["defaultTo", "1000001"]);
    assert_lacks(&config, &["allowFrom"]);
}

#[test]
fn init_leaves_an_existing_config_alone_and_uses_its_model_and_bot() {
    let gateway = Gateway::on_sqlite();
    let config = gateway.read("openclaw.json");
    let report = run(&gateway, "init --channel telegram --to 7 --json").assert_code(0).json();
    assert_eq!((&report["missing"], gateway.read("openclaw.json")), (&json!([]), config));
    assert_checked_and_tested(&gateway);

    let gateway = deliver_the_sample(gateway, "github");
    assert_eq!(gateway.mock.telegram.wait_for_text(Mock::REPLY).chat(), "7");
}

#[test]
fn init_makes_a_random_secret_that_only_its_owner_can_read() {
    let (gateway, other) = (Gateway::bare(), Gateway::bare());
    let printed = run(&gateway, "init").assert_code(0).text();
    run(&other, "init").assert_code(0);
    let variables = gateway.read(".env");
    assert_ne!(variables, other.read(".env"));
    let secret = variables.trim().strip_prefix("GITHUB_WEBHOOK_SECRET=").unwrap();
    assert_lacks(&(printed + gateway.read("rules/github.yaml").as_str()), &[secret]);
    for file in [".env", "openclaw.json"] {
        assert_eq!(gateway.path(file).metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file}");
    }
}

#[test]
fn init_replaces_neither_a_rule_file_nor_a_variable() {
    let variables = "# mine\nGITHUB_WEBHOOK_SECRET=mine\n";
    let gateway = Gateway::bare().file(".env", variables).file("rules/gitlab.yaml", "rules: []\n");
    assert_has(&run(&gateway, "init --preset gitlab").assert_code(1).stderr, &["exists already"]);
    assert_eq!(gateway.read("rules/gitlab.yaml"), "rules: []\n");
    run(&gateway, "init --preset github").assert_code(0);
    assert_eq!(gateway.read(".env"), variables);
}

#[test]
fn a_second_init_keeps_the_first_and_names_what_is_still_empty() {
    let gateway = Gateway::bare();
    run(&gateway, "init --preset github --channel telegram --to 7").assert_code(0);
    let second = run(&gateway, "init --preset gitlab --channel telegram --to 7 --json").assert_code(0).json();
    assert_has(&run(&gateway, "rules test").assert_code(0).stdout, &["2 passed"]);
    assert_eq!(gateway.read(".env").matches("TELEGRAM_BOT_TOKEN=").count(), 1);
    assert_eq!(second["missing"], json!(["TELEGRAM_BOT_TOKEN"]));
}

#[test]
fn the_doctor_finds_no_error_in_what_init_wrote() {
    let gateway = Gateway::bare();
    run(&gateway, "init").assert_code(0);
    run(&gateway, "doctor").assert_code(0);
}

#[test]
fn there_are_completions_for_each_shell() {
    let gateway = Gateway::bare();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        assert_has(&run(&gateway, &format!("completions {shell}")).assert_code(0).stdout, &["backtest", "allow-io"]);
    }
}

#[test]
fn bash_completes_a_subcommand_under_the_name_that_the_program_was_given() {
    let script = r#"eval "$("./$0" completions bash)"; COMP_WORDS=("$0" rules ba); COMP_CWORD=2
        [[ $(complete -p "$0") =~ -F\ ([^ ]+) ]] && "${BASH_REMATCH[1]}" "$0" ba rules; echo "${COMPREPLY[@]}""#;
    let gateway = Gateway::bare();
    for name in ["openclaw", "openclaw-rules"] {
        symlink(gateway.openclaw().get_program(), gateway.home().join(name)).unwrap();
        let output = gateway.command("bash").args(["-c", script, name]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), "backtest\n", "as {name}: {output:?}");
    }
}

/// This command and all below it, each with its `--help`.
fn help_pages(gateway: &Gateway, command: &str) -> Vec<(String, String)> {
    let page = run(gateway, &format!("{command} --help")).assert_code(0).stdout;
    let listed = page.lines().skip_while(|line| *line != "Commands:").take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let mut pages: Vec<_> = names
        .filter(|name| !matches!(*name, "" | "help"))
        .flat_map(|name| help_pages(gateway, format!("{command} {name}").trim()))
        .collect();
    pages.push((command.into(), page));
    pages
}

#[test]
fn every_command_has_an_example_in_its_help_and_a_place_in_the_manual() {
    let manual = std::fs::read_to_string(in_repository("docs/cli.md")).unwrap();
    let pages = help_pages(&Gateway::bare(), "");
    assert!(pages.iter().any(|(command, _)| command == "webhooks gmail setup"));
    for (command, page) in pages {
        let examples = page.split_once("\nExample").map(|(_, examples)| examples).unwrap_or_default();
        assert!(examples.contains(&format!("openclaw {command}")), "`{command}` has no example:\n{page}");
        assert!(manual.contains(&command), "docs/cli.md does not name `{command}`");
    }
}

#[test]
fn colour_is_for_a_terminal_and_no_color_turns_it_off() {
    let gateway = Gateway::bare().env("TERM", "xterm").action("sned: { text: hi }");
    let on_a_terminal = |line: &str, no_color: &str| {
        let mut script = gateway.command("script");
        script.env("OPENCLAW", gateway.openclaw().get_program()).env("NO_COLOR", no_color);
        let output = script.args(["-qefc", &format!("\"$OPENCLAW\" {line}"), "/dev/null"]).output().unwrap();
        String::from_utf8_lossy(&output.stdout).into_owned()
    };
    for line in ["--help", "rules check", "doctor", "gateway --port 0", "jobs show"] {
        assert_has(&on_a_terminal(line, ""), &[ESCAPE]);
        assert_lacks(&on_a_terminal(line, "1"), &[ESCAPE]);
        assert_lacks(&run(&gateway, line).text(), &[ESCAPE]);
    }
}

/// A running gateway that has done one job, and commands that only look at it.
fn reports() -> (Gateway, Vec<String>) {
    let gateway = Gateway::on_sqlite().action("send: { channel: console, text: hi }").start();
    let event = gateway.accept("in", "{}").json()["eventId"].take();
    let mut lines: Vec<String> = [
        "config validate",
        "doctor",
        "events list",
        "gateway status",
        "hooks check",
        "hooks info boot-md",
        "hooks list",
        "jobs list",
        "plugins list",
        "rules check",
        "rules list",
        "rules test --path in",
    ]
    .map(String::from)
    .into();
    lines.push(format!("events show {}", event.as_str().unwrap()));
    lines.push(format!("jobs show {}", gateway.wait_for_job("done").id));
    lines.push(format!("rules backtest --rules {}", gateway.path("rules").display()));
    (gateway, lines)
}

#[test]
fn with_json_a_report_prints_json_and_nothing_else() {
    let (gateway, lines) = reports();
    check_each(&lines, String::clone, |line| {
        let report = run(&gateway, &format!("{line} --json")).assert_code(0).json();
        assert!(report.is_object() || report.is_array(), "{report}");
    });
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let (gateway, mut lines) = reports();
    let others = ["--help", "completions zsh", "config token", "events tail", "logs -f", "rules preset github"];
    lines.extend(others.into_iter().chain(["rules schema", "jobs list --json"]).map(String::from));
    check_each(&lines, String::clone, |line| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        // A command that follows would never end if it missed the error.
        let mut command = gateway.command("timeout");
        command.arg(PATIENCE.as_secs().to_string()).arg(gateway.openclaw().get_program());
        let output = command.args(line.split(' ')).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr).as_ref()), (Some(0), ""));
    });
}

#[test]
fn exit_codes_tell_a_failure_from_a_misuse_and_from_a_bad_config() {
    let failing = Gateway::on_sqlite().rules("tests: [{ path: in, expect: { rules: [absent] } }]");
    let broken = Gateway::on_sqlite().action("sned: { text: hi }");
    let cases = [
        (&failing, "--version", 0),
        (&failing, "rules test --path in", 0),
        (&failing, "rules test", 1),
        (&failing, "gateway status", 1),
        (&failing, "hooks info absent", 1),
        (&failing, "rules preset absent", 1),
        (&failing, "jobs show 01a2ce41-bcf1-7486-b969-e290be1ae4de", 1),
        (&failing, "absent", 2),
        (&failing, "init --preset absent", 2),
        (&failing, "init --channel telegram", 2),
        (&failing, "rules test --path in --payload absent.json", 2),
        (&broken, "config validate", 1),
        (&broken, "doctor", 1),
        (&broken, "rules check", 1),
        (&broken, "rules test", 2),
        (&broken, "gateway --port 0", 78),
    ];
    for (gateway, line, code) in cases {
        let output = run(gateway, line);
        assert_eq!(output.code, Some(code), "{line}: {}", output.text());
    }
}
