//! A fresh machine: no config, no key, no server.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn fresh() -> Gateway {
    Gateway::bare().args(&["gateway", "--port", "0", "--rules", in_repository("rules").to_str().unwrap()]).start()
}

fn hook_token(gateway: &Gateway) -> String {
    let config: Value = json5::from_str(&gateway.read("openclaw.json")).unwrap();
    config["hooks"]["token"].as_str().unwrap().to_owned()
}

#[test]
fn the_printed_curl_line_makes_a_message_appear() {
    let gateway = fresh();
    let line = until_some("a curl line", || {
        let output = gateway.log() + gateway.console().as_str();
        let (line, _) = output[output.find("curl ")?..].split_once('\n')?;
        Some(line.to_owned())
    });
    assert_has(&line, &[&format!("http://127.0.0.1:{}/", gateway.port())]);

    let before = gateway.console().len();
    let curl = gateway.command("sh").args(["-c", &line]).output().unwrap();
    assert!(curl.status.success(), "{curl:?}");
    assert_eq!(gateway.wait_for_job("done").action, "send");
    until("a message on the console", || gateway.console().len() > before);
}

#[test]
fn the_new_config_is_private_valid_and_has_a_random_token_that_lasts() {
    let mut gateway = fresh();
    let token = hook_token(&gateway);
    assert!(token.len() >= 32, "{token}");
    assert_ne!(token, hook_token(&fresh()));
    assert_eq!(gateway.path("openclaw.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    gateway.cli(&["config", "validate"]).assert_code(0);

    gateway.crash_and_restart();
    let wake = Request::post("/hooks/wake", json!({ "text": "hi", "mode": "next-heartbeat" }));
    gateway.send(&wake.bearer(&token)).assert_status(200);
}

#[test]
fn health_checks_need_no_token() {
    let gateway = Gateway::bare().start();
    for path in ["/healthz", "/readyz"] {
        gateway.send(&Request::get(path)).assert_status(200);
    }
}
