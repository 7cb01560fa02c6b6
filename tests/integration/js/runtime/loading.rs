//! Finding modules and exports, reporting what is wrong with them, and noticing that they changed.

use openclaw::js::ErrorKind;
use serde_json::json;

use super::{PATIENT, Sandbox, assert_mentions};

#[tokio::test]
async fn a_transform_is_the_named_export_else_default_else_transform() {
    let both = Sandbox::of_files(&[("a.js", "export default () => 1; export const transform = () => 2, other = 3;")]);
    assert_eq!(both.script.load(PATIENT).await.unwrap().functions, ["default", "transform"]);
    assert_eq!(both.transform(None, json!({})).await.unwrap().value, Some(json!(1)));
    assert_eq!(both.transform(Some("transform"), json!({})).await.unwrap().value, Some(json!(2)));
    let error = both.transform(Some("other"), json!({})).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::MissingExport);
    assert_mentions(&error, "no function is exported as `other`; it exports `default`, `transform`");

    let named = Sandbox::of_files(&[("a.js", "exports.transform = () => 2;")]);
    assert_eq!(named.transform(None, json!({})).await.unwrap().value, Some(json!(2)));
}

#[tokio::test]
async fn every_way_to_export_a_default_works() {
    for (name, text) in [
        ("a.js", "\u{feff}export default async function () {\r\n return 1 }"),
        ("a.js", "const one = await 1; module.exports = () => one;"),
        ("a.cjs", "Object.defineProperty(exports, '__esModule', { value: true }); exports.default = () => 1;"),
        ("a.ts", "import os = require('os'); export = (): number => os.EOL.length;"),
        ("a.ts", "import type { T } from 'openclaw'; module.exports = (event: T) => <number>1;"),
        ("a.ts", "declare const __dirname: string; export default () => __dirname.indexOf('/') + 1;"),
        ("a.mts", "namespace N { export const one = 1 } const f = () => N.one; export { f as default };"),
    ] {
        assert_eq!(Sandbox::of_files(&[(name, text)]).value("default").await, 1, "{text}");
    }
}

#[tokio::test]
async fn packages_are_found_in_node_modules() {
    let sandbox = Sandbox::of_files(&[
        (
            "hook/handler.ts",
            "import dual from 'dual'; import old, { named } from 'old';
             export default async () => [dual, require('dual'), named, old.cycle, (await import('old')).named];",
        ),
        ("node_modules/dual/package.json", r#"{"exports": {"import": "./a.mjs", "require": "./a.cjs"}}"#),
        ("node_modules/dual/a.mjs", "export default 'imported';"),
        ("node_modules/dual/a.cjs", "module.exports = 'required';"),
        ("node_modules/old/package.json", r#"{"main": "lib"}"#),
        ("node_modules/old/lib/index.js", "exports.named = 'named'; exports.cycle = require('./cycle');"),
        ("node_modules/old/lib/cycle.js", "module.exports = Object.keys(require('./'));"),
    ]);
    assert_eq!(sandbox.value("default").await, json!(["imported", "required", "named", ["named"], "named"]));
}

#[tokio::test]
async fn load_errors_give_the_line_as_written() {
    for (name, place, what) in [
        ("broken/syntax.ts", "syntax.ts:6:25: ", "SyntaxError"),
        ("broken/top-level.ts", "top-level.ts:3:", "in JSON"),
        ("broken/absent.ts", "absent.ts: ", "ENOENT"),
    ] {
        let error = Sandbox::new(name).script.load(PATIENT).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Load);
        assert_mentions(&error, place);
        assert_mentions(&error, what);
    }
    let sandbox = Sandbox::of_files(&[("a.ts", "type T = 1;\n\nimport { run } from 'openclaw/hooks';\nrun();")]);
    assert_mentions(
        &sandbox.error("default").await,
        "a.ts:3:21: Error: Cannot find module 'openclaw/hooks': only types",
    );
}

#[tokio::test]
async fn an_edit_that_keeps_size_and_time_makes_a_script_stale() {
    let sandbox =
        Sandbox::of_files(&[("a.js", "export { default } from './b.js';"), ("b.ts", "export default () => 1;")]);
    assert_eq!(sandbox.value("default").await, 1);
    assert_eq!(sandbox.script.files(), [sandbox.path("a.js"), sandbox.path("b.ts")]);

    let modified = sandbox.path("b.ts").metadata().unwrap().modified().unwrap();
    sandbox.write("b.ts", "export default () => 1;");
    assert!(!sandbox.script.is_stale());
    sandbox.write("b.ts", "export default () => 2;");
    std::fs::File::open(sandbox.path("b.ts")).unwrap().set_modified(modified).unwrap();
    assert!(sandbox.script.is_stale());
}

#[tokio::test]
async fn a_missing_import_is_watched_until_it_appears() {
    let sandbox = Sandbox::of_files(&[("a.js", "export { default } from './b';")]);
    assert_mentions(&sandbox.error("default").await, "a.js:1:25: Error: Cannot find module './b'");
    assert!(sandbox.script.files().contains(&sandbox.path("b.ts")));
    assert!(!sandbox.script.is_stale());
    sandbox.write("b.ts", "export default () => 1;");
    assert!(sandbox.script.is_stale());
    assert_eq!(sandbox.value("default").await, 1);
}

#[tokio::test]
async fn a_worker_that_cannot_start_is_an_error() {
    let absent = Sandbox::with("lifetime.mjs", |spec| spec.program = spec.cwd.join("absent"));
    assert_mentions(&absent.error("count").await, "cannot start");
    let quitter = Sandbox::with("lifetime.mjs", |spec| spec.program = which::which("false").unwrap());
    assert_eq!(quitter.error("count").await.kind, ErrorKind::Exited);
}
