//! What `doctor` says of set-ups that may rely on an earlier version's defaults.

use crate::support::*;

#[test]
fn doctor_names_each_place_that_needs_a_look_and_no_other() {
    let reads_config = "export default ({ context }) => context.cfg.hooks;";
    let gateway = Gateway::new()
        .hook("listener", &["message:received"], reads_config)
        .hook("greeter", &["command:new"], reads_config)
        .file("rules/read.js", "export default ({ request }) => [request.query.key, request.query.sig];")
        .config(json!({ "hooks": { "gmail": { "hookUrl": "https://other.example/hooks/gmail" } } }))
        .rules(
            "rules:
              - { id: many, match: { path: a, payload: { '$.labels[*]': { not: x } } }, actions: [] }
              - { id: single, match: { path: b, payload: { '$.label': { not: x } } }, actions: [] }
              - { match: { path: c, query: { sig: { exists: true } } }, actions: [js: { module: read.js }] }",
        );
    let report = gateway.cli(&["doctor"]).stdout;
    assert_has(&report, &["`many`", "listener", "`message:received`", "reads `key`", "hooks.gmail.hookUrl"]);
    assert_lacks(&report, &["`single`", "greeter", "`sig`"]);
}
