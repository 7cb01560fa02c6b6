//! How handlers are called.

use crate::support::*;

const NEW: &[&str] = &["command:new"];

/// A handler that tells the sink, waits for its answer, and then adds this line.
fn waiting(line: &str) -> String {
    format!("export default async (event) => {{ await fetch('<mock>/handler'); event.messages.push({line:?}); }};")
}

#[test]
fn handlers_run_one_after_another_and_family_listeners_first() {
    let slow = |name| {
        format!(
            "import fs from 'fs';
            const note = (name) => fs.appendFileSync('<state>/seen.jsonl', JSON.stringify({{ name }}) + '\\n');
            export default async () => {{
                note('{name} starts');
                await new Promise((resolve) => setTimeout(resolve, 50));
                note('{name} ends');
            }};"
        )
    };
    let gateway =
        Gateway::new().hook("a", NEW, &slow("a")).hook("b", NEW, &slow("b")).hook("z", &["command"], &slow("z"));
    let gateway = gateway.start();
    gateway.chat("/new");
    assert_eq!(gateway.seen_names(), ["z starts", "z ends", "a starts", "a ends", "b starts", "b ends"]);
}

#[test]
fn a_throw_is_logged_and_the_next_handler_runs() {
    let gateway = Gateway::new()
        .hook("a", NEW, "export default () => {\n  throw new Error('gears jammed');\n};")
        .hook("b", NEW, &pushing("still here"))
        .start();
    assert_has(&gateway.chat("/new"), &["still here"]);
    assert_has(&gateway.wait_for_log("Hook error [command:new]"), &["handler.js:2", "gears jammed"]);
}

#[test]
fn console_output_goes_to_the_log_under_the_hooks_name() {
    let gateway = Gateway::new().hook("chatty", NEW, "export default () => console.log('kiln at', 900);").start();
    gateway.chat("/new");
    assert_has(&gateway.wait_for_log("kiln at 900"), &["chatty"]);
}

#[test]
fn a_handler_keeps_its_state_and_reads_its_options_and_variables() {
    let handler = "
        let calls = 0;
        export default (event) => {
            const { colour, env } = event.context.cfg.hooks.internal.entries.it;
            event.messages.push(`${++calls} ${colour} ${env.GLAZE}`);
        };";
    let entry = json!({ "colour": "ochre", "env": { "GLAZE": "matt" } });
    let gateway = Gateway::new().hook("it", NEW, handler).hook_entry("it", entry).start();
    assert_has(&gateway.chat("/new"), &["1 ochre matt"]);
    assert_has(&gateway.chat("/new"), &["2 ochre matt"]);
}

#[test]
fn pushed_lines_reach_the_chat_only_for_new_reset_and_compaction() {
    let handler = "export default (event) => { event.messages.push(`line of ${event.action}`); };";
    let gateway = Gateway::new().with_short_memory().hook("it", &["command", "message", "session"], handler).start();
    let said =
        ["hello", "again", "/compact", "/stop", "/model mock/m2", "/reset", "/new"].map(|line| gateway.chat(line));
    gateway.settle();
    let said = said.concat() + gateway.console().as_str();
    assert_has(&said, &["line of compact:before", "line of compact:after", "line of reset", "line of new"]);
    assert_lacks(&said, &["line of stop", "line of received", "line of sent", "line of patch"]);
}

#[test]
fn an_unawaited_event_holds_up_nobody_and_survives_a_crash() {
    let mut gateway = Gateway::new().hook("it", &["message:received"], &waiting("")).start();
    gateway.mock.sink.hold();
    assert_has(&gateway.chat("hello"), &[Mock::REPLY]);
    gateway.mock.sink.wait_for(1);
    gateway.kill();
    gateway.mock.sink.release();
    gateway.launch();
    gateway.settle();
    let job = gateway.jobs().into_iter().find(|job| job.rule == "hook:it").unwrap();
    assert_eq!((&*job.state, gateway.mock.sink.count()), ("done", 2));
}

#[test]
fn each_command_waits_for_its_handlers() {
    let handler = "
        import fs from 'fs';
        export default async ({ action }) => {
            await new Promise((resolve) => setTimeout(resolve, 500));
            fs.writeFileSync(`<state>/${action}`, '');
        };";
    let gateway = Gateway::new().hook("it", &["command"], handler).start();
    for action in ["new", "reset", "stop"] {
        gateway.chat(&format!("/{action}"));
        assert!(gateway.has(action), "{action}");
    }
}

#[test]
fn a_reload_lets_a_running_handler_finish() {
    let mut gateway = Gateway::new().hook("it", NEW, &waiting("from the old code")).start();
    gateway.mock.sink.hold();
    let chat = gateway.spawn(&["chat", "-m", "/new"]);
    gateway.mock.sink.wait_for(1);
    gateway.reload_config(json!({ "hooks": { "internal": { "enabled": false } } }));
    gateway.mock.sink.release();
    assert_has(&chat.finish().stdout, &["from the old code"]);
    assert_lacks(&gateway.chat("/new"), &["from the old code"]);
}

#[test]
fn a_refused_reload_swaps_no_handler() {
    let mut gateway =
        Gateway::new().hook("old", NEW, &pushing("from old")).hook_in("hooks/new", NEW, &pushing("from new"));
    gateway.launch();
    let entries = json!({ "old": { "enabled": false }, "new": { "enabled": true } });
    gateway.write_config(json!({ "hooks": { "internal": { "entries": entries }, "mapings": [] } }));
    gateway.wait_for_log("reload refused");
    let said = gateway.chat("/new");
    assert_has(&said, &["from old"]);
    assert_lacks(&said, &["from new"]);
}

#[test]
fn a_reload_does_not_repeat_the_startup_event() {
    let mut gateway = Gateway::new().hook("it", &["gateway:startup"], RECORDER).start();
    gateway.seen("gateway:startup");
    gateway.reload_config(json!({ "hooks": { "internal": { "entries": { "it": { "colour": "ochre" } } } } }));
    gateway.settle();
    assert_eq!(gateway.seen_names(), ["gateway:startup"]);
}

#[test]
fn a_stuck_shutdown_handler_does_not_keep_the_gateway_alive() {
    let mut gateway = Gateway::new()
        .rules("settings: { scripts: { handlerTimeout: 10m } }")
        .hook("it", &["gateway:shutdown"], &waiting(""))
        .start();
    gateway.mock.sink.hold();
    gateway.stop();
    assert_eq!(gateway.mock.sink.count(), 1);
}

#[test]
fn the_config_reaches_handlers_but_neither_rules_nor_the_disk() {
    let handler = "export default async ({ context }) => {
        await fetch('<mock>/' + context.cfg.hooks.internal.entries.it.key);
    };";
    let mut gateway = Gateway::new()
        .hook("it", &["gateway:startup", "command:new"], handler)
        .hook_entry("it", json!({ "key": "option-7d1c" }))
        .rules(
            "rules: [{ match: { event: [command, gateway] }, actions: [append: { file: log, text: '{{payload}}' }] }]",
        )
        .start();
    gateway.chat("/new");
    gateway.settle();
    assert!(gateway.mock.sink.wait_for(2).iter().all(|call| call.target == "/option-7d1c"));
    assert_has(&gateway.read("workspace/log"), &["workspaceDir"]);
    assert_eq!(gateway.places_that_hold("option-7d1c"), [gateway.path("openclaw.json").display().to_string()]);
}

#[test]
fn a_typescript_handler_with_packages_and_type_imports_reads_the_transcript() {
    let handler = r#"
        import { HookHandler } from "openclaw/hooks";
        import { readFile } from "fs/promises";
        import shout from "shout";
        import { Role } from "./roles.js";
        const handler: HookHandler = async (event) => {
            const text = await readFile(event.context.previousSessionEntry.sessionFile, "utf-8");
            const entries = text.trim().split("\n").map((line: string) => JSON.parse(line));
            const said = entries.find((entry: any) => entry.type === "message" && entry.message.role === Role.User);
            event.messages.push(shout(JSON.stringify(said.message.content)));
        };
        export default handler;"#;
    let gateway = Gateway::new()
        .file("hooks/it/HOOK.md", &hook_md("it", json!({ "events": NEW })))
        .file("hooks/it/handler.ts", handler)
        .file("hooks/it/roles.ts", "export enum Role { User = 'user' }")
        .file("hooks/it/node_modules/shout/index.js", "module.exports = (text) => text.toUpperCase();")
        .enable("it")
        .start();
    gateway.chat("fire the kiln");
    assert_has(&gateway.chat("/new"), &["FIRE THE KILN"]);
}

#[test]
fn handlers_see_earlier_changes_to_the_context() {
    let change = "export default ({ context }) => { context.content = 'changed'; context.senderId = 'changed'; };";
    let show = "export default async ({ context, messages }) => {
        messages.push(context.senderId);
        if (context.content) await fetch('<mock>/seen', { method: 'POST', body: context.content });
    };";
    let events = ["message:received", "command:new"];
    let gateway = Gateway::new().hook("a", &events, change).hook("b", &events, show).start();
    gateway.chat("secret");
    // The turn has waited for them.
    assert_eq!(gateway.mock.sink.calls()[0].body, "changed");
    assert_has(&gateway.chat("/new"), &["changed"]);
}
