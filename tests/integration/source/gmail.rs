//! `openclaw webhooks gmail` and the gateway's watcher, against stand-ins for `gcloud`, `gog`, `tailscale` and `brew`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::gog;
use crate::support::*;

const PROGRAMS: [&str; 3] = ["gcloud", "gog", "tailscale"];
const SETUP: [&str; 7] = ["webhooks", "gmail", "setup", "--account", "me@example.com", "--project", "shop"];
const START: &str = "gog gmail watch start";
const SERVE: &str = "gog gmail watch serve";
const PUSH_TOKEN: &str = "push-token-3c9a1f";

/// `PATH` holds only these stand-ins, so that no real program is ever run.
fn with_programs(gateway: Gateway, programs: &[&str]) -> Gateway {
    let script = fs::read_to_string(in_repository("tests/fixtures/gmail/stand-in.sh")).unwrap();
    fs::create_dir_all(gateway.path("outside/bin")).unwrap();
    for program in programs {
        let name = format!("outside/bin/{program}");
        gateway.write(&name, &script);
        fs::set_permissions(gateway.path(&name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let (folder, tools) = (gateway.path("outside"), std::env::var("PATH").unwrap());
    gateway.env("PATH", folder.join("bin").display()).env("OUTSIDE", folder.display()).env("TOOLS", tools)
}

fn installed() -> Gateway {
    with_programs(Gateway::new(), &PROGRAMS)
}

fn setup(gateway: &Gateway, extra: &[&str]) -> Output {
    gateway.cli(&[&SETUP[..], extra].concat())
}

/// The command lines so far that start with this.
fn ran(gateway: &Gateway, start: &str) -> Vec<String> {
    assert_eq!(gateway.read("outside/unexpected"), "");
    gateway.read("outside/calls").lines().filter(|line| line.starts_with(start)).map(str::to_owned).collect()
}

/// The token that the latest watcher shows to the gateway.
fn gogs_token(gateway: &Gateway) -> String {
    ran(gateway, SERVE).pop().unwrap().split(' ').skip_while(|word| *word != "--hook-token").nth(1).unwrap().into()
}

fn hooks(gateway: &Gateway) -> Value {
    json5::from_str::<Value>(&gateway.read("openclaw.json")).unwrap()["hooks"].take()
}

fn push_token(gateway: &Gateway) -> String {
    hooks(gateway)["gmail"]["pushToken"].as_str().unwrap().into()
}

#[test]
fn setup_makes_everything_and_the_gateway_then_takes_mail_from_gog() {
    let gateway = with_programs(Gateway::bare(), &PROGRAMS);
    let port = gog::listen(&gateway).to_string();
    let output = setup(&gateway, &["--port", &port]).assert_code(0).text();
    let (push_token, hook_token) = (push_token(&gateway), hooks(&gateway)["token"].as_str().unwrap().to_owned());
    assert_lacks(&output, &[&push_token, &hook_token]);
    assert_eq!(
        gateway.read("outside/subscription"),
        format!("https://box.tail1.ts.net/gmail-pubsub?token={push_token}\n")
    );
    assert_eq!(
        ran(&gateway, "tailscale funnel"),
        [format!("tailscale funnel --bg --set-path /gmail-pubsub --yes {port}")]
    );
    assert_eq!(
        ran(&gateway, START),
        [format!("{START} --account me@example.com --label INBOX --topic projects/shop/topics/gog-gmail-watch")]
    );

    let gateway = gateway.start();
    watcher(&gateway, 1);
    let hook_token = gogs_token(&gateway);
    let hook_url = format!("http://127.0.0.1:{}/hooks/gmail", gateway.port());
    assert_eq!(
        ran(&gateway, SERVE),
        [format!(
            "{SERVE} --account me@example.com --bind 127.0.0.1 --port {port} --path / --token {push_token} --hook-url \
             {hook_url} --hook-token {hook_token} --include-body --exclude-labels SPAM,TRASH,DRAFT,SENT --max-bytes 20000"
        )]
    );
    let batch = Request::post("/hooks/gmail", json!({ "messages": [mail("m1", "Lunch?")] }));
    gateway.send(&batch.bearer(&hook_token)).assert_status(200).run_id();
}

#[test]
fn a_second_setup_keeps_the_tokens_and_settings_and_creates_nothing() {
    let gateway = installed();
    setup(&gateway, &["--label", "Work", "--port", "9000", "--renew-minutes", "60"]).assert_code(0);
    let (config, subscription) = (gateway.read("openclaw.json"), gateway.read("outside/subscription"));
    assert_holds(
        &hooks(&gateway),
        json!({ "token": TOKEN, "presets": ["gmail"], "gmail": { "label": "Work", "renewEveryMinutes": 60 } }),
    );
    gateway.cli(&SETUP[..3]).assert_code(0);
    assert_eq!((gateway.read("openclaw.json"), gateway.read("outside/subscription")), (config, subscription));
    let counts = ["topics create", "subscriptions create", "subscriptions update"]
        .map(|command| ran(&gateway, &format!("gcloud pubsub {command}")).len());
    assert_eq!(counts, [1, 1, 1]);
    // A second one would skip the mail that has come since.
    let [start] = ran(&gateway, START).try_into().unwrap();
    assert_has(&start, &["--label Work"]);
}

#[test]
fn setup_leaves_comments_and_variables_in_the_config() {
    let config = "// mine\n{ hooks: { token: '${HOOK}', gmail: { pushToken: '${PUSH}' } } }";
    let gateway = installed().file("openclaw.json", config).env("HOOK", TOKEN).env("PUSH", PUSH_TOKEN);
    setup(&gateway, &[]).assert_code(0);
    assert_has(&gateway.read("openclaw.json"), &["// mine", "${HOOK}", "${PUSH}"]);
    assert_has(&gateway.read("outside/subscription"), &[PUSH_TOKEN]);
    gateway.cli(&["config", "validate"]).assert_code(0);
}

#[test]
fn setup_keeps_to_a_rule_files_own_use_of_the_preset() {
    let gateway = installed()
        .config(json!({ "hooks": null }))
        .rules("use: [{ preset: gmail, with: { secret: own-secret-41c7, agent: false, channel: console } }]");
    setup(&gateway, &["--port", &gog::listen(&gateway).to_string()]).assert_code(0);
    gateway.cli(&["rules", "check", "--strict"]).assert_code(0);
    let gateway = gateway.start();
    watcher(&gateway, 1);
    assert_has(&ran(&gateway, SERVE)[0], &["--hook-token own-secret-41c7"]);
    let batch = Request::post("/hooks/gmail", json!({ "messages": [mail("m1", "Lunch?")] }));
    gateway.send(&batch.bearer("own-secret-41c7")).assert_status(200);
    assert_eq!(gateway.jobs().iter().map(|job| &job.action).collect::<Vec<_>>(), ["send"]);
}

#[test]
fn a_dry_run_prints_the_commands_and_only_looks() {
    let gateway = with_programs(Gateway::bare(), &PROGRAMS);
    let output = setup(&gateway, &["--dry-run", "--push-token", PUSH_TOKEN]).assert_code(0).text();
    assert_has(
        &output,
        &["services enable", "topics create", "subscriptions create", "tailscale funnel", "8788", START],
    );
    assert_lacks(&output, &[PUSH_TOKEN]);
    let only_looks = |line: &String| [" list ", " describe ", " status "].iter().any(|verb| line.contains(verb));
    assert!(ran(&gateway, "").iter().all(only_looks), "{:#?}", ran(&gateway, ""));
    assert!(!gateway.has("openclaw.json"));
}

#[test]
fn tokens_are_printed_only_when_asked_even_if_a_program_quotes_them() {
    let gateway = installed().file("outside/failing", "gcloud pubsub subscriptions create");
    let before = gateway.read("openclaw.json");
    let failure = setup(&gateway, &["--push-token", "a+b/c=3c9a1f"]).assert_failure().text();
    assert_has(&failure, &["PERMISSION_DENIED", "--push-endpoint"]);
    assert_lacks(&failure, &["3c9a1f"]);
    assert_eq!(gateway.read("openclaw.json"), before);

    fs::remove_file(gateway.path("outside/failing")).unwrap();
    let summary = setup(&gateway, &["--json"]).assert_code(0);
    assert_holds(&summary.json(), json!({ "projectId": "shop", "subscription": "gog-gmail-watch-push" }));
    assert_lacks(&summary.text(), &[TOKEN, &push_token(&gateway)]);
    let shown = setup(&gateway, &["--json", "--show-tokens"]).json();
    assert_holds(&shown, json!({ "hookToken": TOKEN, "pushToken": push_token(&gateway) }));
}

#[test]
fn a_public_url_of_ones_own_needs_no_tailscale_and_gets_the_token() {
    let gateway = with_programs(Gateway::new(), &["gcloud", "gog"]);
    assert_has(&setup(&gateway, &["--tailscale", "off"]).assert_failure().stderr, &["--push-endpoint"]);
    let port = gog::listen(&gateway).to_string();
    setup(&gateway, &["--push-endpoint", "https://example.com/gmail-pubsub", "--port", &port]).assert_code(0);
    gateway.cli(&SETUP[..3]).assert_code(0);
    let wanted = format!("https://example.com/gmail-pubsub?token={}\n", push_token(&gateway));
    assert_eq!(gateway.read("outside/subscription"), wanted);
    let gateway = gateway.start();
    watcher(&gateway, 1);
    assert_has(&ran(&gateway, SERVE)[0], &["--path /gmail-pubsub "]);
}

#[test]
fn a_missing_program_is_installed_only_with_homebrew_and_consent() {
    let without = with_programs(Gateway::new(), &["gcloud", "tailscale"]);
    assert_has(&setup(&without, &["--yes"]).assert_failure().stderr, &["`gog` is not installed", "https://"]);

    let gateway = with_programs(Gateway::new(), &["brew"]);
    assert_has(&setup(&gateway, &[]).assert_failure().stderr, &["brew install --cask gcloud-cli", "--yes"]);
    assert_has(&setup(&gateway, &["--dry-run", "--yes"]).assert_code(0).stdout, &["brew install gogcli"]);
    assert_eq!(ran(&gateway, ""), [""; 0]);
    setup(&gateway, &["--yes", "--json"]).assert_code(0).json();
    let installs = ["brew install --cask gcloud-cli", "brew install gogcli", "brew install tailscale"];
    assert_eq!(ran(&gateway, "brew"), installs);
}

#[test]
fn setup_says_which_sign_in_is_missing() {
    for (failing, cure) in [("gcloud auth list", "gcloud auth login"), (START, "gog auth add me@example.com")] {
        let gateway = installed().file("outside/failing", failing);
        assert_has(&setup(&gateway, &[]).assert_failure().stderr, &[cure]);
    }
}

#[test]
fn the_project_is_found_from_gogs_credentials_wherever_its_version_keeps_them() {
    assert_has(&installed().cli(&SETUP[..5]).assert_failure().stderr, &["--project"]);
    for folder in [".config/gogcli", "Library/Application Support/gogcli", ".local/share/gogcli"] {
        let credentials = json!({ "client_id": "4711-abc.apps.googleusercontent.com" }).to_string();
        let gateway = installed().file(&format!("../{folder}/credentials.json"), &credentials);
        gateway.cli(&SETUP[..5]).assert_code(0);
        assert_eq!(hooks(&gateway)["gmail"]["topic"], "projects/shop/topics/gog-gmail-watch");
    }
}

fn watching(settings: Value) -> Gateway {
    let usual = json!({ "account": "me@example.com", "topic": "projects/shop/topics/gog-gmail-watch", "pushToken": PUSH_TOKEN });
    let gateway = installed();
    let port = gog::listen(&gateway);
    gateway
        .file("outside/grant", "")
        .config(json!({ "hooks": { "gmail": { "serve": { "port": port } } } }))
        .config(json!({ "hooks": { "presets": ["gmail"], "gmail": usual } }))
        .config(json!({ "hooks": { "gmail": settings } }))
}

/// The process of the `count`th `gog gmail watch serve`, once there is one.
#[track_caller]
fn watcher(gateway: &Gateway, count: usize) -> Pid {
    let find = || gateway.read("outside/watchers").lines().nth(count - 1)?.parse().ok();
    Pid::from_raw(until_some("a watcher to start", find))
}

#[track_caller]
fn wait_until_gone(watcher: Pid) {
    until("the watcher to end", || kill(watcher, None).is_err());
}

#[test]
fn the_gateway_restarts_a_watcher_that_exits_and_logs_it_without_tokens() {
    let gateway = watching(json!({})).start();
    let first = watcher(&gateway, 1);
    gateway.wait_for_log("gog: listening with");
    kill(first, Signal::SIGKILL).unwrap();
    assert_eq!(kill(watcher(&gateway, 2), None), Ok(()));
    gateway.wait_for_log("the Gmail watcher has stopped");
    assert_lacks(&gateway.log(), &[PUSH_TOKEN, TOKEN, &gogs_token(&gateway)]);
}

#[test]
fn the_watch_is_renewed_and_a_failed_renewal_leaves_the_watcher_running() {
    let gateway = watching(json!({ "renewEveryMinutes": 0.002 })).start();
    let first = watcher(&gateway, 1);
    until("two renewals", || ran(&gateway, START).len() >= 3);
    gateway.write("outside/failing", START);
    gateway.wait_for_log("the Gmail watch is not renewed");
    let before = gateway.log_count("the Gmail watch is renewed");
    fs::remove_file(gateway.path("outside/failing")).unwrap();
    until("another renewal", || gateway.log_count("the Gmail watch is renewed") > before);
    assert_eq!((kill(first, None), ran(&gateway, SERVE).len()), (Ok(()), 1));
}

#[test]
fn a_reload_replaces_the_watcher_only_when_its_settings_change() {
    let mut gateway = watching(json!({})).start();
    let first = watcher(&gateway, 1);
    gateway.reload_rules("rules: []");
    gateway.reload_config(json!({ "hooks": { "gmail": { "includeBody": false, "maxBytes": 900 } } }));
    wait_until_gone(first);
    let second = watcher(&gateway, 2);
    assert_has(&ran(&gateway, SERVE)[1], &["--max-bytes 900"]);
    assert_lacks(&ran(&gateway, SERVE)[1], &["--include-body"]);
    until("a second registration", || ran(&gateway, START).len() == 2);
    gateway.reload_config(json!({ "hooks": { "gmail": null } }));
    wait_until_gone(second);
}

#[test]
fn the_watcher_ends_with_the_gateway_however_that_ends() {
    let mut gateway = watching(json!({})).start();
    let first = watcher(&gateway, 1);
    gateway.crash_and_restart();
    wait_until_gone(first);
    let second = watcher(&gateway, 2);
    gateway.stop();
    wait_until_gone(second);
}

#[test]
fn a_watcher_that_cannot_start_is_explained_and_webhooks_still_work() {
    let without_gog = watching(json!({}));
    fs::remove_file(without_gog.path("outside/bin/gog")).unwrap();
    for (gateway, why) in
        [(without_gog, "`gog` is not installed"), (watching(json!({ "topic": "short" })), "hooks.gmail.topic")]
    {
        let gateway = gateway.start();
        gateway.wait_for_log(why);
        gateway.accept("wake", json!({ "text": "hi" }));
    }
}

#[test]
fn run_stands_in_for_a_gateway_that_skips_the_watcher() {
    let gateway = watching(json!({})).env("OPENCLAW_SKIP_GMAIL_WATCHER", 1).start();
    let running = gateway.spawn(&["webhooks", "gmail", "run", "--max-bytes", "500"]);
    running.wait_for("gog: listening with");
    assert_lacks(&running.text(), &[PUSH_TOKEN, TOKEN]);
    let [serve] = ran(&gateway, SERVE).try_into().unwrap();
    assert_has(&serve, &["--max-bytes 500", &format!("127.0.0.1:{}/hooks/gmail", gateway.port())]);
    drop(running);
    wait_until_gone(watcher(&gateway, 1));
}

#[test]
fn mail_that_came_while_the_gateway_was_down_is_reported() {
    let mut gateway = watching(json!({})).file("outside/mailbox", "old\n").start();
    watcher(&gateway, 1);
    gateway.stop();
    gateway.write("outside/mailbox", "old\nm1\nm2\n");
    gateway.launch();
    for body in ["Body of m1", "Body of m2"] {
        gateway.mock.model.wait_for_text(body);
    }
    until("a second registration", || ran(&gateway, START).len() == 2);
    assert!(gateway.mock.model.calls().iter().all(|call| !call.body.contains("Body of old")));
}

#[test]
fn the_watch_is_not_renewed_past_mail_that_gog_cannot_report_yet() {
    let gateway = watching(json!({})).file("outside/cursor", "0").file("outside/mailbox", "m1\n");
    let gateway = gateway.file("outside/rate-limited", "").start();
    gateway.wait_for_log("gog has not reported the waiting mail: it answered 503");
    assert_eq!(ran(&gateway, START), [""; 0]);
    fs::remove_file(gateway.path("outside/rate-limited")).unwrap();
    gateway.wait_for_log("the Gmail watch is renewed");
    gateway.mock.model.wait_for_text("Body of m1");
}

#[test]
fn a_change_of_the_mailbox_during_a_renewal_is_logged() {
    let gateway = watching(json!({})).file("outside/cursor", "0").file("outside/busy", "").start();
    gateway.wait_for_log("gog gmail history --since 0");
}

#[test]
fn gogs_token_opens_only_the_path_that_it_posts_to() {
    let gateway = watching(json!({})).action("respond: { body: ok }").start();
    watcher(&gateway, 1);
    assert_lacks(&gateway.read("outside/calls"), &[TOKEN]);
    let body = json!({ "message": "hi", "text": "hi", "messages": [mail("m1", "Lunch?")] });
    for (path, status) in [("gmail", 200), ("agent", 401), ("wake", 401), ("in", 401)] {
        gateway
            .send(&Request::post(&format!("/hooks/{path}"), &body).bearer(&gogs_token(&gateway)))
            .assert_status(status);
    }
    gateway.accept("gmail", body);
}
