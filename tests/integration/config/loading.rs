//! Finding and reading `openclaw.json`.

use crate::support::*;

fn config_with_token(token: &str) -> String {
    format!("// JSON5\n{{ hooks: {{ enabled: true, token: '{token}', }} }}")
}

fn status_with(gateway: &Gateway, path: &str, token: &str) -> u16 {
    gateway.send(&Request::post(path, json!({ "text": "hi", "mode": "next-heartbeat" })).bearer(token)).status
}

#[track_caller]
fn assert_token_is(gateway: &Gateway, token: &str) {
    assert_eq!(status_with(gateway, "/hooks/wake", token), 200, "{token}");
}

fn with_several_configs() -> Gateway {
    Gateway::bare()
        .file("openclaw.json", &config_with_token("default-token"))
        .file("../.openclaw-work/openclaw.json", &config_with_token("profile-token"))
        .file("../state/openclaw.json", &config_with_token("state-token"))
}

#[test]
fn a_profile_has_its_own_config_and_store() {
    let by_flag = with_several_configs().args(&["--profile", "work", "gateway", "--port", "0"]);
    for gateway in [by_flag.start(), with_several_configs().env("OPENCLAW_PROFILE", "work").start()] {
        assert_token_is(&gateway, "profile-token");
        assert!(gateway.path("../.openclaw-work/rules-data/store.db").exists());
        assert!(!gateway.path("rules-data").exists());
    }
}

#[test]
fn the_state_dir_variable_beats_a_profile() {
    let gateway = with_several_configs().env("OPENCLAW_PROFILE", "work");
    let state = gateway.home().join("state");
    assert_token_is(&gateway.env("OPENCLAW_STATE_DIR", state.display()).start(), "state-token");
}

#[test]
fn the_config_path_variable_moves_only_the_file() {
    let gateway = with_several_configs();
    let file = gateway.home().join("state/openclaw.json");
    let gateway = gateway.env("OPENCLAW_CONFIG_PATH", file.display()).start();
    assert_token_is(&gateway, "state-token");
    assert!(gateway.path("rules-data/store.db").exists());
}

#[test]
fn the_port_flag_beats_the_variable_which_beats_the_file() {
    // A port that is taken shows which setting was used.
    let holder = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = holder.local_addr().unwrap().port();
    let configured = || Gateway::new().config(json!({ "gateway": { "port": taken } }));
    assert_ne!(configured().env("OPENCLAW_GATEWAY_PORT", taken).start().port(), taken);
    assert_ne!(configured().env("OPENCLAW_GATEWAY_PORT", 0).args(&["gateway"]).start().port(), taken);

    let mut gateway = configured().args(&["gateway"]);
    assert!(!gateway.try_launch().unwrap_err().success());
    assert_has(&gateway.log(), &[&taken.to_string()]);
}

#[test]
fn dot_env_fills_only_the_variables_that_the_process_lacks() {
    let gateway = Gateway::bare()
        .file(".env", "# a comment\nFIRST=from-file\nexport SECOND=\"from file\"\n")
        .file("openclaw.json", &config_with_token("${FIRST}/${SECOND}"))
        .env("FIRST", "from-process")
        .start();
    assert_token_is(&gateway, "from-process/from file");
}

#[test]
fn an_escaped_reference_is_literal() {
    let gateway = Gateway::bare().file("openclaw.json", &config_with_token("a-$${NAME}")).env("NAME", "b").start();
    assert_token_is(&gateway, "a-${NAME}");
}

#[test]
fn includes_merge_deeply_with_later_files_and_siblings_winning() {
    let gateway = Gateway::bare()
        .file("openclaw.json", "{ $include: ['parts/a.json5', 'parts/b.json5'], hooks: { token: 'sibling-token' } }")
        .file("parts/a.json5", "{ hooks: { enabled: true, token: 'included-token', path: '/a' } }")
        .file("parts/b.json5", "{ hooks: { $include: './c.json5' } }")
        .file("parts/c.json5", "{ path: '/c' }")
        .start();
    assert_eq!(status_with(&gateway, "/c/wake", "sibling-token"), 200);
    assert_eq!(status_with(&gateway, "/c/wake", "included-token"), 401);
    assert_eq!(status_with(&gateway, "/a/wake", "sibling-token"), 404);

    gateway.write("parts/c.json5", "{ path: '/moved' }");
    until("the included file to be reloaded", || status_with(&gateway, "/moved/wake", "sibling-token") == 200);
}

#[test]
fn sections_that_are_not_ours_are_skipped_and_the_file_is_left_alone() {
    let gateway = Gateway::new().config(json!({ "browser": { "enabled": true }, "channels": { "signal": {} } }));
    let written = gateway.read("openclaw.json");
    gateway.cli(&["config", "validate"]).assert_code(0);
    let gateway = gateway.start();
    assert_token_is(&gateway, TOKEN);
    assert_eq!(gateway.read("openclaw.json"), written);
}

#[test]
fn what_validate_refuses_the_gateway_refuses_for_the_same_reason() {
    let cases = [
        ("{ hooks: ", "openclaw.json:1"),
        ("{ hooks: { enabled: true } }", "token"),
        ("{ hooks: { enabled: true, token: '${UNSET_TOKEN}' } }", "UNSET_TOKEN"),
        ("{ hooks: { enabled: true, token: 'same' }, gateway: { auth: { token: 'same' } } }", "gateway's own token"),
        ("{ hooks: { enabled: true, token: 't', path: '/' } }", "path"),
        ("{ hooks: { enabled: true, token: 't', mapings: [] } }", "`mappings`"),
        ("{ hooks: { enabled: true, token: 't', mappings: { github: {} } } }", "list"),
        ("{ hooks: { enabled: true, token: 't', presets: ['gmial'] } }", "`gmail`"),
        ("{ gateway: { port: 'high' } }", "port"),
        ("{ $include: 'absent.json5' }", "absent.json5"),
        ("{ $include: 'openclaw.json' }", "include"),
        ("{ $include: '../outside.json5' }", "outside.json5"),
    ];
    check_each(
        &cases,
        |(config, _)| config.to_string(),
        |(config, reason)| {
            let mut gateway = Gateway::bare().file("openclaw.json", config).file("../outside.json5", "{}");
            assert_has(&gateway.cli(&["config", "validate"]).assert_failure().text(), &[reason]);
            assert_eq!(gateway.try_launch().unwrap_err().code(), Some(78));
            assert_has(&gateway.log(), &[reason]);
        },
    );
}

#[test]
fn validate_reads_the_rule_files_too() {
    let gateway = Gateway::new().action("sned: { text: hi }");
    assert_has(&gateway.cli(&["config", "validate"]).assert_failure().text(), &["test.yaml:5", "`send`"]);
}

#[test]
fn an_error_on_a_line_with_a_secret_does_not_print_it() {
    let gateway = Gateway::bare().file("openclaw.json", &format!("{{ hooks: {{ enabeld: true, token: '{TOKEN}' }} }}"));
    let output = gateway.cli(&["config", "validate"]).assert_failure().text();
    assert_has(&output, &["enabeld"]);
    assert_lacks(&output, &[TOKEN]);
}

#[test]
fn a_key_that_nearly_names_one_of_ours_is_a_warning() {
    let cases = [
        (json!({ "hoooks": {} }), "`hooks`"),
        (json!({ "gateway": { "prot": 1 } }), "`port`"),
        (json!({ "channels": { "telegram": { "alowFrom": [] } } }), "`allowFrom`"),
    ];
    for (config, hint) in cases {
        assert_has(
            &Gateway::new().config(config).cli(&["config", "validate"]).assert_code(0).text(),
            &["warning", hint],
        );
    }
}
