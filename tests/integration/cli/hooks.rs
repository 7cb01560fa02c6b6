//! `openclaw hooks`.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use crate::support::*;

const NEW: &[&str] = &["command:new"];

fn with_needy_hook() -> Gateway {
    let metadata = json!({ "events": NEW, "emoji": "🔥", "requires": { "env": ["KILN_KEY"] } });
    Gateway::new().hook_in("hooks/needy", NEW, &pushing("hi")).file("hooks/needy/HOOK.md", &hook_md("needy", metadata))
}

#[track_caller]
fn listed(gateway: &Gateway, args: &[&str]) -> Vec<String> {
    let report = gateway.cli(args).assert_code(0).json();
    report["hooks"].as_array().unwrap().iter().map(|hook| hook["name"].as_str().unwrap().to_owned()).collect()
}

fn lists(gateway: &Gateway, name: &str) -> bool {
    listed(gateway, &["hooks", "list", "--json"]).contains(&name.to_owned())
}

#[test]
fn list_gives_the_folders_and_each_hooks_fields_with_or_without_a_gateway() {
    let mut gateway = with_needy_hook().enable("needy");
    for is_running in [false, true] {
        if is_running {
            gateway.launch();
        }
        let report = gateway.cli(&["hooks", "list", "--json"]).assert_code(0).json();
        assert_holds(
            &report,
            json!({ "workspaceDir": gateway.path("workspace"), "managedHooksDir": gateway.path("hooks") }),
        );
        let hook = report["hooks"].as_array().unwrap().iter().find(|hook| hook["name"] == "needy").unwrap();
        let wanted = json!({
            "description": "About needy", "emoji": "🔥", "source": "openclaw-managed", "managedByPlugin": false,
            "events": NEW, "unknownEvents": [], "enabledByConfig": true, "disabled": false,
            "requirementsSatisfied": false, "loadable": false, "eligible": false,
            "blockedReason": "missing requirements",
            "missing": { "bins": [], "anyBins": [], "env": ["KILN_KEY"], "config": [], "os": [] },
        });
        assert_holds(hook, wanted);
    }
}

#[test]
fn list_is_the_default_verb_and_flags_go_before_or_after_it() {
    let gateway = with_needy_hook();
    let bundled = ["boot-md", "bootstrap-extra-files", "command-logger", "compaction-notifier", "session-memory"];
    for args in [&["hooks", "--json"][..], &["hooks", "--json", "list"], &["hooks", "list", "--json"]] {
        assert_eq!(sorted(listed(&gateway, args)), sorted(bundled.into_iter().chain(["needy"])), "{args:?}");
    }
    assert_eq!(sorted(listed(&gateway, &["hooks", "list", "--eligible", "--json"])), bundled);
    assert_has(&gateway.cli(&["hooks"]).assert_code(0).stdout, &["needy", "command-logger"]);
    for flag in ["-v", "--verbose"] {
        assert_has(&gateway.cli(&["hooks", "list", flag]).assert_code(0).stdout, &["KILN_KEY"]);
    }
}

#[test]
fn info_adds_paths_and_requirements_and_exits_1_for_an_unknown_name() {
    let gateway = with_needy_hook();
    let wanted = json!({
        "filePath": gateway.path("hooks/needy/HOOK.md"), "baseDir": gateway.path("hooks/needy"),
        "handlerPath": gateway.path("hooks/needy/handler.js"), "hookKey": "needy", "always": false,
        "requirements": { "env": ["KILN_KEY"] }, "configChecks": [], "install": [],
    });
    assert_holds(&gateway.hook_info("needy"), wanted);
    assert_has(&gateway.cli(&["hooks", "info", "needy"]).assert_code(0).stdout, &["command:new", "KILN_KEY"]);
    assert_has(&gateway.cli(&["hooks", "info", "neddy"]).assert_code(1).text(), &["neddy", "needy"]);
}

#[test]
fn check_counts_the_hooks_and_exits_0_though_one_is_blocked() {
    let gateway = with_needy_hook();
    let report = gateway.cli(&["hooks", "check", "--json"]).assert_code(0).json();
    assert_holds(&report, json!({ "total": 6, "eligible": 5, "notEligible": 1 }));
    assert!(report["hooks"]["eligible"].as_array().unwrap().contains(&json!("boot-md")));
    let wanted =
        json!({ "name": "needy", "blockedReason": "missing requirements", "missing": { "env": ["KILN_KEY"] } });
    assert_holds(&report["hooks"]["notEligible"][0], wanted);
    assert_has(&gateway.cli(&["hooks", "check"]).assert_code(0).stdout, &["needy", "KILN_KEY"]);
}

#[test]
fn the_status_tells_unselected_idle_working_and_failing_hooks_apart() {
    let gateway = Gateway::new()
        .hook_in("hooks/unselected", NEW, &pushing("hi"))
        .hook("idle", &["command:stop"], &pushing("hi"))
        .hook("working", NEW, &pushing("hi"))
        .hook("failing", NEW, "export default () => { throw new Error('gears jammed'); };")
        .start();
    gateway.chat("/new");
    gateway.chat("/new");
    gateway.settle();
    assert_holds(&gateway.hook_info("unselected"), json!({ "selected": false, "loaded": false }));
    assert_holds(&gateway.hook_info("idle"), json!({ "selected": true, "loaded": true, "runs": 0, "lastRun": null }));
    let working = gateway.hook_info("working");
    assert_holds(&working, json!({ "loaded": true, "loadError": null, "runs": 2, "lastError": null }));
    assert!(!working["lastRun"].is_null());
    assert_has(&gateway.hook_info("failing")["lastError"].to_string(), &["gears jammed"]);
}

#[test]
fn a_hook_that_fails_to_import_shows_the_error_and_is_not_called_ready() {
    let cases = [
        ("\nexport default (event => {", "handler.js:2"),
        ("import 'left-pad'; export default () => {};", "left-pad"),
        ("export const answer = 42;", "export"),
    ];
    check_each(
        &cases,
        |(_, reason)| reason.to_string(),
        |(handler, reason)| {
            let gateway = Gateway::new().hook("broken", NEW, handler).start();
            let error =
                until_some("the load error", || gateway.hook_info("broken")["loadError"].as_str().map(String::from));
            assert_has(&error, &[reason]);
            assert_holds(&gateway.hook_info("broken"), json!({ "selected": true, "loaded": false }));
            assert_has(&gateway.cli(&["hooks", "info", "broken"]).stdout, &[reason]);
            let list = gateway.cli(&["hooks", "list"]).assert_code(0).stdout;
            assert_lacks(list.lines().find(|line| line.contains("broken")).unwrap(), &["ready"]);
        },
    );
}

#[test]
fn a_plugin_hooks_name_in_the_front_matter_gets_the_events_name_suggested() {
    let gateway = Gateway::new().hook("it", &["message_received"], &pushing("hi"));
    assert_eq!(gateway.hook_info("it")["unknownEvents"], json!(["message_received"]));
    assert_has(&gateway.cli(&["hooks", "info", "it"]).text(), &["message:received"]);
}

#[test]
fn enable_and_disable_keep_comments_layout_and_mode_and_swap_the_file_whole() {
    let before = "// My config.\n{\n    gateway: { port: 0 }, // any port\n\n    \
                  /* Webhooks. */\n    hooks: {\n        path: '/in',\n    },\n}\n";
    let gateway = Gateway::bare().file("openclaw.json", before);
    let path = gateway.path("openclaw.json");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    let inode = path.metadata().unwrap().ino();

    gateway.cli(&["hooks", "enable", "command-logger"]).assert_code(0);
    let enabled = gateway.read("openclaw.json");
    let mut lines = enabled.lines();
    assert!(before.lines().all(|line| lines.any(|kept| kept == line)), "{enabled}");
    let wanted = json!({ "enabled": true, "entries": { "command-logger": { "enabled": true } } });
    assert_eq!(json5::from_str::<Value>(&enabled).unwrap()["hooks"]["internal"], wanted);
    assert_ne!(path.metadata().unwrap().ino(), inode);
    assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o600);

    gateway.cli(&["hooks", "disable", "command-logger"]).assert_code(0);
    assert_eq!(gateway.read("openclaw.json").replace("false", "true"), enabled);
    assert_holds(
        &gateway.hook_info("command-logger"),
        json!({ "disabled": true, "blockedReason": "disabled in config" }),
    );
}

#[test]
fn enable_makes_the_config_when_there_is_none() {
    let gateway = Gateway::bare();
    gateway.cli(&["hooks", "enable", "boot-md"]).assert_code(0);
    assert_eq!(gateway.hook_info("boot-md")["selected"], true);
}

#[test]
fn enable_refuses_an_unknown_hook_and_unmet_requirements() {
    let gateway = with_needy_hook();
    let before = gateway.read("openclaw.json");
    assert_has(&gateway.cli(&["hooks", "enable", "needy"]).assert_failure().text(), &["KILN_KEY"]);
    assert_has(&gateway.cli(&["hooks", "enable", "nonesuch"]).assert_failure().text(), &["nonesuch"]);
    assert_eq!(gateway.read("openclaw.json"), before);
}

#[test]
fn the_agent_flag_picks_the_workspace() {
    let agents = json!({ "entries": { "main": {}, "ops": { "workspace": "<state>/ops" } } });
    let gateway = Gateway::new().config(json!({ "agents": agents })).hook_in("ops/hooks/theirs", NEW, &pushing("hi"));
    assert!(!lists(&gateway, "theirs"));
    assert!(listed(&gateway, &["hooks", "--agent", "ops", "list", "--json"]).contains(&"theirs".into()));
    gateway.cli(&["hooks", "enable", "theirs", "--agent", "ops"]).assert_code(0);
    assert_has(&gateway.cli(&["hooks", "list", "--agent", "ghost"]).assert_failure().text(), &["ghost"]);
}

/// Two installations that have a hook `local` and name a remote gateway: by their config, and by variables.
fn clients_of(url: &str) -> [Gateway; 2] {
    let client = || Gateway::bare().hook_in("hooks/local", NEW, &pushing("hi"));
    [
        client().config(json!({ "gateway": { "mode": "remote", "remote": { "url": url, "token": ADMIN_TOKEN } } })),
        client().env("OPENCLAW_GATEWAY_URL", url).env("OPENCLAW_GATEWAY_TOKEN", ADMIN_TOKEN),
    ]
}

#[test]
fn reports_ask_a_remote_gateway_and_enable_edits_only_the_local_file() {
    let server = Gateway::new().hook_in("hooks/afar", NEW, &pushing("hi")).start();
    let config = server.read("openclaw.json");
    for client in clients_of(&format!("ws://127.0.0.1:{}", server.port())) {
        assert!(lists(&client, "afar") && !lists(&client, "local"));
        client.cli(&["hooks", "enable", "local"]).assert_code(0);
        assert_has(&client.read("openclaw.json"), &["local"]);
    }
    assert_eq!(server.read("openclaw.json"), config);
}

#[test]
fn reports_never_fall_back_to_the_disk_for_a_remote_gateway() {
    let down = Mock::start();
    down.sink.always(Answer::error(503, "down"));
    for client in clients_of(&down.url) {
        for args in [&["hooks", "list"][..], &["hooks", "check"], &["hooks", "info", "local"]] {
            assert_lacks(&client.cli(args).assert_failure().stdout, &["About local"]);
        }
    }
    assert!(down.sink.count() >= 6);
}

#[test]
fn reports_fall_back_to_the_disk_when_the_local_gateway_has_stopped() {
    let mut gateway = with_needy_hook().start();
    gateway.stop();
    assert!(lists(&gateway, "needy"));
}

#[test]
fn test_runs_a_handler_under_the_dry_runs_limits_and_prints_its_messages() {
    let handler = "
        import fs from 'fs';
        export default ({ action, sessionKey, context, messages }) => {
            const { senderId, sessionEntry } = context;
            messages.push(`${action} in ${sessionKey} by ${senderId}, ${typeof sessionEntry.sessionId}`);
            try { fs.writeFileSync('<state>/written', ''); } catch {}
        };";
    let gateway = Gateway::new().hook_in("hooks/it", NEW, handler).file("../context.json", r#"{"senderId":"grace"}"#);
    let output = gateway.cli(&["hooks", "test", "it", "--event", "command:new", "--payload", "context.json"]);
    assert_has(&output.assert_code(0).text(), &["new in agent:main:main by grace, string", "written"]);
    assert!(!gateway.has("written"));
}

#[test]
fn test_prints_what_a_handler_changed() {
    let handler =
        "export default ({ context }) => { context.bootstrapFiles.push({ path: 'KILN.md', content: 'Hot.' }); };";
    let gateway = Gateway::new().hook_in("hooks/it", &["agent:bootstrap"], handler);
    assert_has(
        &gateway.cli(&["hooks", "test", "it", "--event", "agent:bootstrap"]).assert_code(0).stdout,
        &["KILN.md"],
    );
}

#[test]
fn test_fails_with_the_handlers_error() {
    let gateway = Gateway::new().hook_in("hooks/it", NEW, "export default () => { throw new Error('gears jammed'); };");
    let output = gateway.cli(&["hooks", "test", "it", "--event", "command:new"]).assert_failure();
    assert_has(&output.text(), &["handler.js:1", "gears jammed"]);
}

#[test]
fn new_makes_a_hook_that_runs_and_never_overwrites_one() {
    let gateway = Gateway::new();
    gateway.cli(&["hooks", "new", "mine"]).assert_code(0);
    assert_holds(&gateway.hook_info("mine"), json!({ "source": "openclaw-managed", "eligible": true }));
    gateway.cli(&["hooks", "test", "mine", "--event", "command:new"]).assert_code(0);
    assert!(files_under(&gateway.path("hooks")).iter().any(|file| file.to_string_lossy().ends_with(".d.ts")));

    gateway.write("hooks/mine/HOOK.md", "edited");
    gateway.cli(&["hooks", "new", "mine"]).assert_failure();
    assert_eq!(gateway.read("hooks/mine/HOOK.md"), "edited");
    gateway.cli(&["hooks", "new", "../astray"]).assert_failure();
    assert!(!gateway.has("astray"));
}
