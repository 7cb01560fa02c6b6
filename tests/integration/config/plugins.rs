//! Finding plugins, switching them, and what they can register.

use crate::support::*;

fn command(name: &str) -> String {
    format!(
        "api.registerCommand({{ name: '{name}', description: 'A test', handler: () => ({{ text: 'ran:{name}' }}) }});"
    )
}

/// The plugin's entry in `plugins list --json`.
#[track_caller]
fn listed(gateway: &Gateway, id: &str) -> String {
    let report = gateway.cli(&["plugins", "list", "--json"]).assert_code(0).json();
    report["plugins"].as_array().unwrap().iter().find(|plugin| plugin["id"] == id).unwrap().to_string()
}

#[track_caller]
fn can_write(gateway: &Gateway) -> bool {
    gateway.use_tool("write", json!({ "path": "written", "content": "hi" }));
    std::fs::remove_file(gateway.path("workspace/written")).is_ok()
}

#[test]
fn plugins_are_found_in_each_place_and_export_style() {
    let defined = format!(
        "import {{ definePluginEntry }} from 'openclaw/plugin-sdk/plugin-entry';
        import type {{ OpenClawPluginApi }} from 'openclaw/plugin-sdk';
        export default definePluginEntry({{ id: 'defined', register(api: OpenClawPluginApi) {{ {} }} }});",
        command("defined")
    );
    let object = format!("module.exports = {{ id: 'object', register(api) {{ {} }} }};", command("object"));
    let ids = ["function", "defined", "object", "single"];
    let gateway = Gateway::new()
        .plugin("function", &command("function"))
        .plugin_in("extensions/defined", "src/main.ts", &defined)
        .plugin_in("elsewhere/object", "main.cjs", &object)
        .file("single.js", &format!("export function register(api) {{ {} }}", command("single")))
        .config(json!({ "plugins": { "load": { "paths": ["<state>/elsewhere/object", "<state>/single.js"] } } }));
    let gateway = ids.iter().fold(gateway, |it, id| it.plugin_entry(id, json!({ "enabled": true }))).start();
    for id in ids {
        assert_has(&gateway.chat(&format!("/{id}")), &[&format!("ran:{id}")]);
    }
    assert_has(&gateway.cli(&["plugins", "list"]).assert_code(0).stdout, &ids);
}

#[test]
fn the_config_decides_which_plugins_are_even_imported() {
    let cases: [(Value, &[&str]); 4] = [
        (json!({ "allow": ["a"] }), &["a"]),
        (json!({ "allow": ["a", "b"], "deny": ["a"] }), &["b"]),
        (json!({ "entries": { "b": { "enabled": false } } }), &["a"]),
        (json!({ "enabled": false }), &[]),
    ];
    check_each(
        &cases,
        |(settings, _)| settings.to_string(),
        |(settings, wanted)| {
            let gateway = Gateway::new().plugin("a", "note('a');").plugin("b", "note('b');");
            let gateway = gateway.config(json!({ "plugins": settings })).start();
            assert!(can_write(&gateway));
            assert_eq!(gateway.seen_names(), *wanted);
        },
    );
}

#[test]
fn enable_and_disable_switch_a_plugin_in_the_running_gateway() {
    let gateway = Gateway::new().plugin("guard", "api.on('before_tool_call', () => ({ block: true }));").start();
    assert!(!can_write(&gateway));
    gateway.cli(&["plugins", "disable", "guard"]).assert_code(0);
    assert!(can_write(&gateway));
    gateway.cli(&["plugins", "enable", "guard"]).assert_code(0);
    assert!(!can_write(&gateway));
    assert_has(&gateway.cli(&["plugins", "enable", "nonesuch"]).assert_failure().text(), &["nonesuch"]);
}

#[test]
fn a_plugin_gets_its_own_config_the_whole_config_and_a_logger() {
    let body = "api.logger.info(`glaze ${api.pluginConfig.colour} on ${api.config.agents.defaults.model.primary}`);";
    let gateway =
        Gateway::new().plugin("potter", body).plugin_entry("potter", json!({ "config": { "colour": "ochre" } }));
    assert_has(&gateway.start().wait_for_log("glaze ochre on mock/m1"), &["potter"]);
}

#[test]
fn a_registered_command_gets_its_arguments_and_no_model_is_called() {
    let body = "api.registerCommand({ name: 'shout', description: 'Shouts', acceptsArgs: true,
        handler: async (ctx) => ({ text: `${ctx.args.toUpperCase()} from ${ctx.senderId} on ${ctx.channel}` }) });";
    let gateway = Gateway::new().with_owner().plugin("it", body).start();
    assert_eq!(gateway.text_bot("/shout fire it"), "FIRE IT from 42 on telegram");
    assert_eq!(gateway.mock.model.count(), 0);
}

const TOOL: &str = "
    api.registerTool({
        name: 'double', description: 'Doubles a number',
        parameters: { type: 'object', properties: { n: { type: 'number' } } },
        async execute(id, { n }) {
            if (n < 0) throw new Error('too small');
            note('double');
            return { content: [{ type: 'text', text: `twice is ${n * 2}` }] };
        },
    });";

#[test]
fn a_registered_tool_is_offered_run_and_gated_like_any_other() {
    let rule = "rules: [{ match: { event: before_tool_call, payload: { params.n: 13 } }, actions: [block: Unlucky] }]";
    let gateway = Gateway::new().plugin("it", TOOL).rules(rule).start();
    for (n, result) in [(21, "twice is 42"), (-1, "too small"), (13, "Unlucky")] {
        assert_has(&gateway.use_tool("double", json!({ "n": n })), &[result]);
    }
    assert_has(&gateway.mock.model.first().json["tools"].to_string(), &["double", "Doubles a number", "number"]);
    assert_eq!(gateway.seen_names(), ["double"]);

    gateway.accept("agent", json!({ "message": "from outside" }));
    assert_eq!(gateway.mock.model.wait_for_text("from outside").tools(), [""; 0]);
}

#[test]
fn a_registered_hook_hears_directory_events_and_is_listed_under_its_plugin() {
    let body =
        "api.registerHook('command:new', (event) => { event.messages.push('from a plugin'); }, { name: 'greeter' });";
    let gateway = Gateway::new().plugin("kit", body).start();
    assert_has(&gateway.chat("/new"), &["from a plugin"]);
    let wanted =
        json!({ "source": "openclaw-plugin", "pluginId": "kit", "managedByPlugin": true, "events": ["command:new"] });
    assert_holds(&gateway.hook_info("greeter"), wanted);
    assert_has(&gateway.cli(&["hooks", "list"]).assert_code(0).stdout, &["plugin:kit"]);
    assert_has(&gateway.cli(&["hooks", "disable", "greeter"]).assert_failure().text(), &["kit"]);
}

#[test]
fn a_plugins_hook_folders_replace_bundled_ones_and_are_switched_with_it() {
    let gateway = Gateway::new()
        .plugin("kit", "")
        .file("extensions/kit/openclaw.plugin.json", &json!({ "id": "kit", "hooks": ["hooks"] }).to_string())
        .hook_in("extensions/kit/hooks/boot-md", &["command:new"], &pushing("from a folder"))
        .start();
    assert_has(&gateway.chat("/new"), &["from a folder"]);
    assert_holds(&gateway.hook_info("boot-md"), json!({ "source": "openclaw-plugin", "pluginId": "kit" }));
    gateway.cli(&["plugins", "disable", "kit"]).assert_code(0);
    assert_lacks(&gateway.chat("/new"), &["from a folder"]);
}

#[test]
fn while_a_plugin_fails_to_load_it_is_shown_and_tools_are_denied_until_it_is_mended() {
    let gateway = Gateway::new().plugin("guard", "throw new Error('gears jammed');").start();
    assert!(!can_write(&gateway));
    assert_has(&gateway.mock.model.last().tool_result(), &["guard"]);
    assert_has(&listed(&gateway, "guard"), &["gears jammed"]);
    assert_has(&gateway.cli(&["plugins", "list"]).stdout, &["gears jammed"]);
    gateway.write("extensions/guard/index.js", "export default () => {};");
    until("tools to be allowed", || can_write(&gateway));
}

#[test]
fn disabling_a_plugin_that_cannot_load_allows_tools_again() {
    let faults =
        [("index.js", "export default (api => {"), ("index.js", "export const a = 1;"), ("openclaw.plugin.json", "{")];
    check_each(
        &faults,
        |(_, text)| text.to_string(),
        |(file, text)| {
            let gateway = Gateway::new().plugin("guard", "").file(&format!("extensions/guard/{file}"), text).start();
            assert!(!can_write(&gateway));
            gateway.cli(&["plugins", "disable", "guard"]).assert_code(0);
            assert!(can_write(&gateway));
        },
    );
}

#[test]
fn a_guard_whose_script_has_gone_still_denies() {
    let gateway = Gateway::new().plugin("guard", "");
    std::fs::remove_file(gateway.path("extensions/guard/index.js")).unwrap();
    assert!(!can_write(&gateway.start()));
}
