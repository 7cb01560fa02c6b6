//! The hooks that ship in `hooks/`.

use std::os::unix::fs::symlink;

use regex::Regex;

use crate::docs::assert_tests_pass;
use crate::support::*;

const BUNDLED: [&str; 5] =
    ["boot-md", "bootstrap-extra-files", "command-logger", "compaction-notifier", "session-memory"];

/// The name and text of each memory file, once there are this many.
#[track_caller]
fn memories(gateway: &Gateway, count: usize) -> Vec<(String, String)> {
    until("the memory files", || {
        gateway.has("workspace/memory") && files_under(&gateway.path("workspace/memory")).len() >= count
    });
    gateway.settle();
    let files = files_under(&gateway.path("workspace/memory")).into_iter();
    files
        .map(|file| (file.file_name().unwrap().to_str().unwrap().into(), gateway.read(file.to_str().unwrap())))
        .collect()
}

#[test]
fn each_is_only_a_page_and_rules_whose_tests_pass() {
    check_each(&BUNDLED, ToString::to_string, |name| {
        let folder = in_repository("hooks").join(name);
        assert_eq!(files_under(&folder), [folder.join("HOOK.md"), folder.join("rules.yaml")]);
        assert_tests_pass(&Gateway::bare(), &folder.join("rules.yaml"));
    });
}

#[test]
fn the_examples_rules_pass_their_tests() {
    let mut files = files_under(&in_repository("hooks/examples"));
    files.retain(|file| file.ends_with("rules.yaml"));
    check_each(&files, |file| file.display().to_string(), |file| assert_tests_pass(&Gateway::bare(), file));
}

#[test]
fn the_example_plugin_loads() {
    let paths = [in_repository("hooks/examples/notes-plugin")];
    let gateway = Gateway::new().config(json!({ "plugins": { "load": { "paths": paths } } })).start();
    let report = gateway.cli(&["plugins", "list", "--json"]).assert_code(0).json();
    assert_holds(&report["plugins"][0], json!({ "id": "notes", "status": "loaded", "loadError": null }));
}

#[test]
fn every_example_hook_loads() {
    let mut pages = files_under(&in_repository("hooks/examples"));
    pages.retain(|page| page.ends_with("HOOK.md"));
    check_each(
        &pages,
        |page| page.display().to_string(),
        |page| {
            let folder = page.parent().unwrap();
            let gateway = Gateway::new().internal_hooks(json!({ "load": { "extraDirs": [folder] } })).start();
            let name = folder.file_name().unwrap().to_str().unwrap();
            until("the example to load", || {
                let info = gateway.hook_info(name);
                assert_holds(&info, json!({ "unknownEvents": [], "loadError": null }));
                info["loaded"] == true || info["blockedReason"] == "missing requirements"
            });
        },
    );
}

#[test]
fn command_logger_appends_one_compact_line_for_each_command() {
    let gateway = Gateway::new().with_owner().enable("command-logger").start();
    for line in ["/new", "hello", "/reset", "/stop"] {
        gateway.text_bot(line);
    }
    gateway.settle();
    let time = Regex::new(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z").unwrap();
    let line = |action| {
        let fields = r#""sessionKey":"agent:main:main","senderId":"42","source":"telegram""#;
        format!("{{\"timestamp\":\"T\",\"action\":\"{action}\",{fields}}}\n")
    };
    assert_eq!(time.replace_all(&gateway.read("logs/commands.log"), "T"), ["new", "reset", "stop"].map(line).concat());
}

#[test]
fn session_memory_saves_the_last_texts_without_commands_or_tool_output() {
    let gateway = Gateway::new()
        .hook_entry("session-memory", json!({ "enabled": true, "messages": 4 }))
        .file("workspace/note", "Cone six.")
        .start();
    gateway.chat("long ago");
    gateway.chat("fire the kiln");
    gateway.chat("/status");
    gateway.use_tool("read", json!({ "path": "note" }));
    gateway.chat("/new");
    let [(_, text)] = &memories(&gateway, 1)[..] else { panic!("one file was wanted") };
    assert_has(text, &["agent:main:main", "fire the kiln", "Use a tool.", Mock::REPLY]);
    assert_lacks(text, &["long ago", "/status", "/new", "Cone six."]);
}

#[test]
fn session_memory_names_files_by_the_users_clock_and_overwrites_none() {
    let zone = "Pacific/Kiritimati";
    let now = || jiff::Timestamp::now().in_tz(zone).unwrap().strftime("%Y-%m-%d-%H%M").to_string();
    let gateway = Gateway::new()
        .config(json!({ "agents": { "defaults": { "userTimezone": zone } } }))
        .enable("session-memory")
        .start();
    let start = now();
    for line in ["first matter", "/new", "second matter", "/reset"] {
        gateway.chat(line);
    }
    let files = memories(&gateway, 2);
    let (pattern, span) = (Regex::new(r"^(\d{4}-\d\d-\d\d-\d{4})(-2)?\.md$").unwrap(), start..=now());
    for (name, _) in &files {
        assert!(pattern.captures(name).is_some_and(|it| span.contains(&it[1].to_owned())), "{name} is not in {span:?}");
    }
    assert_eq!(sorted(files.iter().map(|(_, text)| text.contains("first matter"))), [false, true]);
}

#[test]
fn session_memory_numbers_a_name_that_is_taken() {
    let gateway = Gateway::new().enable("session-memory").start();
    let now = jiff::Timestamp::now();
    for minutes in 0..5 {
        let name = (now + jiff::SignedDuration::from_mins(minutes)).strftime("%Y-%m-%d-%H%M");
        gateway.write(&format!("workspace/memory/{name}.md"), "taken");
    }
    gateway.chat("fire the kiln");
    gateway.chat("/new");
    let (name, text) = memories(&gateway, 6).into_iter().find(|(_, text)| text != "taken").unwrap();
    assert!(name.ends_with("-2.md"), "{name}");
    assert_has(&text, &["fire the kiln"]);
}

#[test]
fn session_memory_saves_a_session_that_was_reset_unasked() {
    let reset = json!({ "session": { "reset": { "mode": "idle", "idleMinutes": 60 } } });
    let mut gateway = Gateway::new().config(reset).enable("session-memory").start();
    gateway.chat("fire the kiln");
    gateway.let_two_days_pass();
    gateway.chat("good morning");
    let (_, text) = &memories(&gateway, 1)[0];
    assert_has(text, &["fire the kiln"]);
    assert_lacks(text, &["good morning"]);
}

#[test]
fn session_memory_lets_a_model_name_the_file() {
    let gateway = Gateway::new().hook_entry("session-memory", json!({ "enabled": true, "llmSlug": true })).start();
    gateway.chat("fire the kiln");
    gateway.mock.model.always(Answer::says("kiln-firing"));
    gateway.chat("/new");
    let [(name, text)] = &memories(&gateway, 1)[..] else { panic!("one file was wanted") };
    assert!(name.ends_with("-kiln-firing.md"), "{name}");
    assert_has(text, &["fire the kiln"]);
}

#[test]
fn bootstrap_extra_files_adds_matching_context_files_from_inside_the_workspace() {
    check_each(&["paths", "patterns", "files"], ToString::to_string, |key| {
        let gateway = Gateway::new()
            .hook_entry("bootstrap-extra-files", json!({ "enabled": true, *key: ["teams/*/*.md"] }))
            .file("workspace/teams/kiln/AGENTS.md", "Cone six.")
            .file("workspace/teams/kiln/NOTES.md", "Wrong name.")
            .file("workspace/other/AGENTS.md", "Wrong folder.")
            .file("outside/AGENTS.md", "From outside.")
            .start();
        symlink(gateway.path("outside"), gateway.path("workspace/teams/link")).unwrap();
        gateway.chat("hello");
        let system = gateway.mock.model.first().system();
        assert_has(&system, &["Cone six."]);
        assert_lacks(&system, &["Wrong name.", "Wrong folder.", "From outside."]);
    });
}

#[test]
fn boot_md_runs_each_workspaces_file_undelivered_in_a_session_of_its_own() {
    let agents = json!({ "main": {}, "ops": { "workspace": "<state>/ops" }, "idle": { "workspace": "<state>/idle" } });
    let gateway = Gateway::new()
        .config(json!({ "agents": { "entries": agents } }))
        .file("workspace/BOOT.md", "Check the kiln.")
        .file("ops/BOOT.md", "Check the pager.")
        .file("idle/BOOT.md", " \n")
        .enable("boot-md")
        .start();
    for task in ["Check the kiln.", "Check the pager."] {
        assert_has(&gateway.mock.model.wait_for_text(task).unfenced(), &[task]);
    }
    gateway.settle();
    assert_eq!((gateway.mock.model.count(), gateway.mock.heartbeat.count()), (2, 0));
    assert_lacks(&gateway.console(), &[Mock::REPLY]);
    gateway.chat("hello");
    assert_lacks(&gateway.mock.model.last().prompt(), &["Check the kiln."]);
}

#[test]
fn compaction_notifier_speaks_before_and_after() {
    let said = [false, true].map(|is_enabled| {
        let entry = json!({ "enabled": is_enabled });
        let gateway = Gateway::new().with_short_memory().hook_entry("compaction-notifier", entry).start();
        gateway.chat("fire the kiln");
        gateway.chat("is it hot?");
        gateway.chat("/compact")
    });
    let [without, with] = said.each_ref().map(|text| text.lines().filter(|line| !line.is_empty()).count());
    assert_eq!(with, without + 2, "{said:?}");
}
