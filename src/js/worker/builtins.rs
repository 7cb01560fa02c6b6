//! The CommonJS modules under `node/`, each compiled when it is first required.

use std::path::Path;

use boa_engine::{Context, JsArgs, JsObject, JsResult, JsValue, NativeFunction, Source, js_error, js_string};

use super::state::State;
use super::{compile, ops};

/// Each file is named, because Cargo does not notice edits inside an embedded directory.
macro_rules! embed {
    ($($id:literal)*) => {
        pub fn source(id: &str) -> Option<&'static str> {
            match id {
                $($id => Some(include_str!(concat!("../node/", $id, ".js"))),)*
                _ => None,
            }
        }
    };
}

embed! {
    "assert" "assert/strict" "buffer" "child_process" "console" "crypto" "diagnostics_channel" "events" "fs" "fs/promises" "http" "https"
    "internal/bytes" "internal/commonjs" "internal/date" "internal/deep-equal" "internal/errors" "internal/format"
    "internal/fs-streams" "internal/fs-sync" "internal/globals" "internal/http-client" "internal/inspect"
    "internal/intl/collator" "internal/intl/date-time" "internal/intl/index" "internal/intl/locales"
    "internal/intl/number" "internal/keys" "internal/language" "internal/main" "internal/plugin" "internal/plugin-api"
    "internal/plugin-sdk" "internal/readable" "internal/regexp-statics"
    "internal/stream" "internal/writable" "module" "os" "path" "path/posix" "perf_hooks" "process" "querystring"
    "readline" "readline/promises" "stream" "stream/promises" "string_decoder" "timers" "timers/promises" "tty"
    "url" "util" "util/types" "web/blob" "web/crypto" "web/encoding" "web/events" "web/fetch" "web/headers"
    "web/readable-stream" "web/structured-clone" "web/url" "worker_threads" "zlib"
}

/// The module that holds the native operations. Its types are in `host.d.ts`.
const HOST: &str = "internal/host";

pub fn require(state: &'static State, id: &str, context: &mut Context) -> JsResult<JsValue> {
    let loaded = state.builtins.borrow().get(id).cloned();
    if let Some(module) = loaded {
        return module.get(js_string!("exports"), context);
    }
    let exports =
        if id == HOST { ops::host(state, context)? } else { JsObject::with_object_proto(context.intrinsics()) };
    let module = JsObject::with_null_proto();
    module.create_data_property(js_string!("exports"), exports.clone(), context)?;
    if id == HOST {
        state.builtins.borrow_mut().insert(id.to_owned(), module);
        return Ok(exports.into());
    }

    let source = source(id).ok_or_else(|| js_error!("there is no built-in module {}", id))?;
    let code =
        compile::compile_builtin(source).map_err(|problem| js_error!(SyntaxError: "{}: {}", id, problem.message))?;
    let function = evaluate_function(&code, Path::new(&format!("node:{id}")), context)?;
    // Compiling is our cost, and no sign that the script is stuck.
    state.process.status.note_progress();
    let require_relative = NativeFunction::from_copy_closure_with_captures(
        move |_, arguments, from: &String, context| {
            let specifier = arguments.get_or_undefined(0).to_string(context)?.to_std_string_lossy();
            require(state, &join(from, &specifier), context)
        },
        id.to_owned(),
    );
    let arguments = [exports.into(), require_relative.to_js_function(context.realm()).into(), module.clone().into()];
    state.builtins.borrow_mut().insert(id.to_owned(), module.clone());
    function.call(&JsValue::undefined(), &arguments, context)?;
    module.get(js_string!("exports"), context)
}

/// Compiles the text of a function expression.
pub fn evaluate_function(code: &str, path: &Path, context: &mut Context) -> JsResult<JsObject> {
    let value = context.eval(Source::from_bytes(code).with_path(path))?;
    value.as_callable().ok_or_else(|| js_error!(SyntaxError: "{} has unbalanced braces", path.display()))
}

fn join(from: &str, specifier: &str) -> String {
    let mut segments: Vec<&str> = from.split('/').collect();
    segments.pop();
    for segment in specifier.split('/') {
        match segment {
            "." => {}
            ".." => drop(segments.pop()),
            name => segments.push(name),
        }
    }
    segments.join("/")
}
