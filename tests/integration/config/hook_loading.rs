//! Which hook folders are found, and which of them run.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::*;

const NEW: &[&str] = &["command:new"];

/// A hook that answers `/new` with `ran:` and its folder.
fn with_hooks(folders: &[&str]) -> Gateway {
    folders.iter().fold(Gateway::new(), |it, folder| it.hook_in(folder, NEW, &pushing(&format!("ran:{folder}"))))
}

/// The folders of the hooks that answer, in alphabetical order.
#[track_caller]
fn answering(gateway: &Gateway) -> Vec<String> {
    sorted(gateway.chat("/new").split_whitespace().filter_map(|word| Some(word.strip_prefix("ran:")?.to_owned())))
}

fn extra_dirs(folders: &[&str]) -> Value {
    json!({ "load": { "extraDirs": folders.iter().map(|it| format!("<state>/{it}")).collect::<Vec<_>>() } })
}

fn requiring(metadata: Value) -> Gateway {
    let mut fields = json!({ "events": NEW });
    fields.as_object_mut().unwrap().extend(metadata.as_object().unwrap().clone());
    with_hooks(&["hooks/it"]).file("hooks/it/HOOK.md", &hook_md("it", fields)).enable("it")
}

#[test]
fn the_config_selects_hooks_by_name_by_the_master_flag_or_by_an_extra_folder() {
    let (on, off) = (json!({ "enabled": true }), json!({ "enabled": false }));
    let cases: [(Value, &[&str]); 7] = [
        (json!({}), &[]),
        (on.clone(), &["hooks/a", "hooks/b"]),
        (json!({ "entries": { "a": on } }), &["hooks/a"]),
        (json!({ "enabled": true, "entries": { "a": on } }), &["hooks/a"]),
        (json!({ "enabled": true, "entries": { "a": off, "b": on, "w": on } }), &["hooks/b", "workspace/hooks/w"]),
        (json!({ "enabled": false, "entries": { "a": on } }), &[]),
        (extra_dirs(&["more"]), &["hooks/a", "hooks/b", "more/c"]),
    ];
    check_each(
        &cases,
        |(settings, _)| settings.to_string(),
        |(settings, wanted)| {
            let gateway = with_hooks(&["hooks/a", "hooks/b", "more/c", "workspace/hooks/w"]);
            assert_eq!(answering(&gateway.internal_hooks(settings.clone()).start()), *wanted);
        },
    );
}

#[test]
fn a_later_source_replaces_a_name_but_the_workspace_only_adds() {
    let gateway = with_hooks(&["more/command-logger", "more/twin", "hooks/twin", "workspace/hooks/twin"])
        .internal_hooks(extra_dirs(&["more"]))
        .enable("twin")
        .enable("command-logger")
        .start();
    assert_eq!(answering(&gateway), ["hooks/twin", "more/command-logger"]);
    gateway.settle();
    assert!(!gateway.has("logs/commands.log"));
    let sources = ["twin", "command-logger", "boot-md"].map(|name| gateway.hook_info(name)["source"].take());
    assert_eq!(sources, ["openclaw-managed", "openclaw-extra", "openclaw-bundled"]);
}

#[test]
fn a_workspace_hook_is_off_until_it_is_named() {
    let gateway = with_hooks(&["workspace/hooks/w"]).internal_hooks(json!({ "enabled": true }));
    let wanted = json!({ "source": "openclaw-workspace", "blockedReason": "workspace hook (disabled by default)" });
    assert_holds(&gateway.hook_info("w"), wanted);
}

#[test]
fn an_extra_folder_may_be_a_hook_a_pack_or_a_collection() {
    let pack = json!({ "name": "pack", "openclaw": { "hooks": ["./src/listed"] } }).to_string();
    let gateway = with_hooks(&["single", "pack/src/listed", "pack/unlisted", "many/a", "many/b"])
        .file("pack/package.json", &pack)
        .internal_hooks(extra_dirs(&["single", "pack", "many"]));
    assert_eq!(answering(&gateway.start()), ["many/a", "many/b", "pack/src/listed", "single"]);
}

#[test]
fn a_pack_cannot_name_a_hook_outside_itself() {
    let pack = json!({ "openclaw": { "hooks": ["inside", "../../outside", "link"] } }).to_string();
    let gateway = with_hooks(&["hooks/pack/inside", "outside", "linked"])
        .file("hooks/pack/package.json", &pack)
        .internal_hooks(json!({ "enabled": true }));
    symlink(gateway.path("linked"), gateway.path("hooks/pack/link")).unwrap();
    assert_eq!(answering(&gateway.start()), ["hooks/pack/inside"]);
}

#[test]
fn a_handler_that_links_out_of_its_folder_does_not_run() {
    let gateway = with_hooks(&["hooks/a", "hooks/b", "outside"]).enable("a").enable("b");
    fs::remove_file(gateway.path("hooks/a/handler.js")).unwrap();
    symlink(gateway.path("outside/handler.js"), gateway.path("hooks/a/handler.js")).unwrap();
    assert_eq!(answering(&gateway.start()), ["hooks/b"]);
}

#[test]
fn the_handler_is_the_first_of_four_file_names() {
    let names = ["handler.ts", "handler.js", "index.ts", "index.js"];
    check_each(
        &[0, 1, 2, 3],
        |first| names[*first].into(),
        |first| {
            let gateway =
                Gateway::new().file("hooks/it/HOOK.md", &hook_md("it", json!({ "events": NEW }))).enable("it");
            for name in &names[*first..] {
                gateway.write(&format!("hooks/it/{name}"), &pushing(&format!("ran:{name}")));
            }
            assert_eq!(answering(&gateway.start()), [names[*first]]);
        },
    );
}

#[test]
fn front_matter_is_read_in_every_style_that_authors_use() {
    let styles = [
        "metadata: { \"openclaw\": { \"events\": [\"command:new\"] } }",
        "metadata:\n  {\n    \"openclaw\":\n      {\n        \"events\": [\"command:new\",],\n      },\n  }",
        "metadata: {\n  \"openclaw\": { \"events\": [\"command:new\"], },\n}",
        "metadata:\n  openclaw:\n    emoji: 🔔\n    events:\n      - command:new",
        "events: [\"command:new\"]",
        "metadata: { \"clawdbot\": { \"events\": [\"command:new\"] } }",
        "description: Logs this: and that\nmetadata: { \"openclaw\": { \"events\": [\"command:new\"] } }",
    ];
    let mut pages: Vec<_> = styles.iter().map(|style| format!("---\n{style}\n---\n\n# A hook\n")).collect();
    pages.push(pages[3].replace('\n', "\r\n"));
    let folders: Vec<_> = (0..pages.len()).map(|n| format!("hooks/style-{n}")).collect();
    let gateway = with_hooks(&folders.iter().map(String::as_str).collect::<Vec<_>>());
    for (folder, page) in folders.iter().zip(&pages) {
        gateway.write(&format!("{folder}/HOOK.md"), page);
    }
    assert_eq!(answering(&gateway.internal_hooks(json!({ "enabled": true })).start()), folders);
}

#[test]
fn a_hook_without_front_matter_is_named_after_its_folder_and_has_no_events() {
    let gateway = with_hooks(&["hooks/it"]).file("hooks/it/HOOK.md", "# Just prose\n").enable("it");
    assert_holds(&gateway.hook_info("it"), json!({ "loadable": false, "blockedReason": "no events defined" }));
}

#[test]
fn front_matter_can_name_the_export_and_the_config_key() {
    let gateway = Gateway::new()
        .file("hooks/folder/HOOK.md", &hook_md("it", json!({ "events": NEW, "export": "onNew", "hookKey": "key" })))
        .file("hooks/folder/handler.js", "module.exports = { onNew(event) { event.messages.push('ran:onNew'); } };")
        .enable("key");
    assert_eq!(answering(&gateway.start()), ["onNew"]);
}

#[test]
fn an_unmet_requirement_blocks_a_hook_and_is_named() {
    let cases = [
        ("bins", json!({ "requires": { "bins": ["sh", "no-such-program"] } }), json!(["no-such-program"])),
        ("anyBins", json!({ "requires": { "anyBins": ["no-such", "nor-this"] } }), json!(["no-such", "nor-this"])),
        ("env", json!({ "requires": { "env": ["KILN_KEY"] } }), json!(["KILN_KEY"])),
        ("config", json!({ "requires": { "config": ["browser.enabled"] } }), json!(["browser.enabled"])),
        ("os", json!({ "os": ["win32"] }), json!(["win32"])),
    ];
    check_each(
        &cases,
        |(kind, ..)| kind.to_string(),
        |(kind, metadata, missing)| {
            let gateway = requiring(metadata.clone()).start();
            assert_eq!(answering(&gateway), [""; 0]);
            let wanted =
                json!({ "eligible": false, "blockedReason": "missing requirements", "missing": { *kind: missing } });
            assert_holds(&gateway.hook_info("it"), wanted);
        },
    );
}

#[test]
fn requirements_are_met_by_programs_variables_the_entrys_env_and_the_config() {
    let requires = json!({
        "bins": ["sh"], "anyBins": ["no-such-program", "sh"], "env": ["FROM_PROCESS", "FROM_ENTRY"],
        "config": ["workspace.dir", "hooks.enabled"],
    });
    let gateway = requiring(json!({ "requires": requires, "os": ["linux", "darwin"] }))
        .env("FROM_PROCESS", "a")
        .hook_entry("it", json!({ "env": { "FROM_ENTRY": "b" } }));
    assert_eq!(answering(&gateway.start()), ["hooks/it"]);
}

#[test]
fn a_hook_that_requires_node_runs_without_it() {
    let gateway = requiring(json!({ "requires": { "bins": ["node"] } })).env("PATH", "/no-such-folder");
    assert_eq!(answering(&gateway.start()), ["hooks/it"]);
}

#[test]
fn always_waives_requirements() {
    let gateway = requiring(json!({ "always": true, "requires": { "env": ["KILN_KEY"] } }));
    assert_eq!(answering(&gateway.start()), ["hooks/it"]);
}

#[test]
fn a_folder_with_rules_is_a_hook_whose_options_come_from_its_entry() {
    let rules = "
        options: { word: { about: What to say, default: usual } }
        rules: [{ id: greet, match: { event: 'command:new' }, actions: [reply: 'ran:${options.word}'] }]";
    let gateway = Gateway::new()
        .file("hooks/it/HOOK.md", &hook_md("it", json!({ "events": NEW })))
        .file("hooks/it/rules.yaml", rules)
        .hook_entry("it", json!({ "enabled": true, "word": "chosen" }))
        .start();
    assert_eq!(answering(&gateway), ["chosen"]);
    assert_has(&gateway.cli(&["rules", "list"]).assert_code(0).stdout, &["hook:it/greet"]);
}

#[test]
fn hooks_that_are_added_edited_and_removed_take_effect_without_a_restart() {
    let gateway = Gateway::new().internal_hooks(json!({ "enabled": true })).start();
    for word in ["one", "two"] {
        gateway.write_hook("hooks/it", NEW, &pushing(&format!("ran:{word}")));
        until(&format!("the hook to say {word}"), || answering(&gateway) == [word]);
    }
    fs::remove_dir_all(gateway.path("hooks/it")).unwrap();
    until("the hook to go", || gateway.cli(&["hooks", "info", "it"]).code == Some(1));
    assert_eq!(answering(&gateway), [""; 0]);
}

#[test]
fn a_hook_that_does_not_load_stops_neither_the_start_nor_other_hooks() {
    let gateway = with_hooks(&["hooks/good"])
        .enable("good")
        .hook("broken", NEW, "export default (event => {")
        .hook("garbled", NEW, "")
        .file("hooks/garbled/HOOK.md", "---\nmetadata: { \"openclaw\": [[\n---\n")
        .start();
    assert_eq!(answering(&gateway), ["hooks/good"]);
}
