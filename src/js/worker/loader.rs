//! Finds, reads and links the script's files. ES modules are Boa's own; the rest go through `internal/commonjs.js`.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use boa_engine::builtins::promise::PromiseState;
use boa_engine::module::{ModuleLoader, ModuleRequest, Referrer, SyntheticModuleInitializer};
use boa_engine::object::builtins::JsPromise;
use boa_engine::property::PropertyKey;
use boa_engine::{Context, JsError, JsObject, JsResult, JsString, JsValue, Module, Source, js_string};
use oxc_resolver::{ResolveContext, ResolveError, ResolveOptions, Resolver};
use serde_json::json;

use super::compile::{self, Compiled, Outline, Position};
use super::state::State;
use super::{builtins, jobs, ops};
use crate::js::protocol::Report;
use crate::js::sources::Fingerprint;

/// The condition that chooses among a package's exports.
#[derive(Clone, Copy)]
pub enum Condition {
    Import,
    Require,
}

/// The resolvers and the loaded modules.
#[derive(Default)]
pub struct Modules {
    import_resolver: OnceCell<Resolver>,
    require_resolver: OnceCell<Resolver>,
    es_modules: RefCell<HashMap<String, Module>>,
    /// ES views of CommonJS, JSON and built-in modules, by importer and specifier.
    facades: RefCell<HashMap<(PathBuf, String), Module>>,
    outlines: RefCell<HashMap<PathBuf, Outline>>,
}

impl Modules {
    fn resolver(&self, condition: Condition) -> &Resolver {
        let (resolver, name) = match condition {
            Condition::Import => (&self.import_resolver, "import"),
            Condition::Require => (&self.require_resolver, "require"),
        };
        let owned = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>();
        let aliases = [[".js", ".ts"], [".mjs", ".mts"], [".cjs", ".cts"]];
        resolver.get_or_init(|| {
            Resolver::new(ResolveOptions {
                condition_names: owned(&["node", name]),
                extensions: owned(&[".js", ".ts", ".mjs", ".cjs", ".mts", ".cts", ".json"]),
                extension_alias: aliases.iter().map(|pair| (pair[0].to_owned(), owned(pair))).collect(),
                builtin_modules: true,
                ..ResolveOptions::default()
            })
        })
    }

    /// Keeps the frames of Boa's stack trace that are in the script's files, with their positions as written.
    pub fn map_stack(&self, stack: &str, mut undefined_name: Option<&str>) -> String {
        let outlines = self.outlines.borrow();
        let frames = stack.lines().filter_map(|frame| {
            let (function, place) = frame.strip_prefix("    at ")?.strip_suffix(')')?.split_once(" (")?;
            let mut parts = place.rsplitn(3, ':');
            let (column, line, path) = (parts.next()?, parts.next()?, parts.next()?);
            let outline = outlines.get(Path::new(path))?;
            let position = line.parse().ok().zip(column.parse().ok());
            let exact = undefined_name.take().and_then(|name| outline.next_use(name, position.unwrap_or((1, 1))));
            Some(frame_line(function, Path::new(path), exact.or(position.map(|position| outline.original(position)))))
        });
        frames.collect()
    }
}

fn frame_line(function: &str, path: &Path, position: Option<Position>) -> String {
    let position = position.map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default();
    format!("\n    at {function} ({}{position})", path.display())
}

/// Makes an error point at a place in a file which is not running, and so is on no stack.
fn thrown_at(error: JsError, path: &Path, position: Option<Position>, context: &mut Context) -> JsError {
    let located = error.into_opaque(context).and_then(|thrown| {
        let stack = thrown.to_string(context)?.to_std_string_lossy() + frame_line("<module>", path, position).as_str();
        thrown.to_object(context)?.set(js_string!("stack"), JsString::from(stack), false, context)?;
        Ok(thrown)
    });
    located.map_or_else(|error| error, JsError::from_opaque)
}

pub fn record_source(state: &State, path: &Path) {
    state.report(&Report::Source { path: path.to_owned(), fingerprint: Fingerprint::of_path(path) });
}

/// Gives a module's id: `node:NAME`, or a real path with the query that it was imported with.
pub fn resolve(
    state: &State,
    specifier: &str,
    from: &Path,
    condition: Condition,
    context: &mut Context,
) -> JsResult<String> {
    if ["openclaw/plugin-sdk", "clawdbot/plugin-sdk"].iter().any(|sdk| specifier.starts_with(sdk)) {
        return Ok("node:internal/plugin-sdk".into());
    }
    let directory = from.parent().unwrap_or(from);
    let resolver = state.modules.resolver(condition);
    let mut looked_at = ResolveContext::default();
    let problem = match resolver.resolve_with_context(directory, specifier, None, &mut looked_at) {
        Ok(found) => {
            // Pointing a symbolic link elsewhere changes the script too.
            let written = directory.join(specifier);
            if specifier.starts_with('.') && written.is_symlink() {
                record_source(state, &written);
            }
            return Ok(found.full_path().to_string_lossy().into_owned());
        }
        Err(ResolveError::Builtin { resolved, .. }) => return Ok(resolved),
        Err(problem) => problem,
    };
    // The file may be there at the next try.
    resolver.clear_cache();
    let is_path = specifier.starts_with(['.', '/']);
    for path in looked_at.missing_dependencies.iter().filter(|path| !is_path || !path.ends_with("package.json")) {
        record_source(state, path);
    }
    let reason = match problem {
        _ if specifier.split('/').next().is_some_and(|package| matches!(package, "openclaw" | "@openclaw")) => {
            ": only types can be imported from OpenClaw".to_owned()
        }
        ResolveError::NotFound(_) | ResolveError::ExtensionAlias(..) => String::new(),
        other => format!(": {other}"),
    };
    let code = match condition {
        Condition::Import => "ERR_MODULE_NOT_FOUND",
        Condition::Require => "MODULE_NOT_FOUND",
    };
    Err(ops::error_with(&format!("Cannot find module '{specifier}'{reason}"), &json!({ "code": code }), context))
}

pub fn read_source(state: &State, path: &Path, context: &mut Context) -> JsResult<String> {
    let content = std::fs::read(path);
    let fingerprint =
        content.as_ref().map_or_else(|_| Fingerprint::of_path(path), |read| Fingerprint::of_content(read));
    state.report(&Report::Source { path: path.to_owned(), fingerprint });
    match content {
        Ok(content) => Ok(String::from_utf8_lossy(&content).into_owned()),
        Err(error) => Err(ops::system_error(&error, "open", &[&path.to_string_lossy()], context)),
    }
}

/// One compiled file.
pub enum Unit {
    EsModule(Module),
    /// The text of the function that runs the file.
    CommonJs(String),
}

/// The file behind an id, which may end in a query.
fn file_of(id: &str) -> &Path {
    match id.rsplit_once('?') {
        Some((path, _)) if !Path::new(id).exists() => Path::new(path),
        _ => Path::new(id),
    }
}

pub fn open(state: &'static State, id: &str, context: &mut Context) -> JsResult<Unit> {
    if let Some(module) = state.modules.es_modules.borrow().get(id) {
        return Ok(Unit::EsModule(module.clone()));
    }
    let path = file_of(id);
    if path.extension().is_some_and(|extension| extension == "node") {
        return Err(boa_engine::js_error!("{} is a native add-on, which this runtime cannot load", id));
    }
    let text = read_source(state, path, context)?;
    let Compiled { code, is_module, outline } = compile::compile(path, &text).map_err(|problem| {
        let error = boa_engine::js_error!(SyntaxError: "{}", problem.message);
        thrown_at(error, path, Some(problem.position), context)
    })?;
    if text.contains("RegExp.$") {
        builtins::require(state, "internal/regexp-statics", context)?;
    }
    state.modules.outlines.borrow_mut().insert(path.to_owned(), outline);
    if !is_module {
        return Ok(Unit::CommonJs(code));
    }
    let module = Module::parse(Source::from_bytes(&code).with_path(path), None, context)
        .map_err(|error| thrown_at(error, path, None, context))?;
    state.modules.es_modules.borrow_mut().insert(id.to_owned(), module.clone());
    Ok(Unit::EsModule(module))
}

pub fn commonjs_function(id: &str, code: &str, context: &mut Context) -> JsResult<JsObject> {
    let path = file_of(id);
    builtins::evaluate_function(code, path, context).map_err(|error| thrown_at(error, path, None, context))
}

/// Runs an ES module. The promise is pending only if the module uses top-level `await`.
pub fn evaluate(state: &State, module: &Module, context: &mut Context) -> JsResult<JsPromise> {
    let loading = module.load(context);
    jobs::run_import_jobs(state, context)?;
    throw_if_rejected(state, &loading)?;
    module.link(context)?;
    let evaluation = module.evaluate(context)?;
    throw_if_rejected(state, &evaluation)?;
    Ok(evaluation)
}

fn throw_if_rejected(state: &State, promise: &JsPromise) -> JsResult<()> {
    let PromiseState::Rejected(reason) = promise.state() else { return Ok(()) };
    state.queues.forget_rejections_with(&reason);
    Err(JsError::from_opaque(reason))
}

/// The module loader that Boa calls.
pub struct Loader(pub &'static State);

impl Loader {
    fn import(&self, from: &Path, specifier: &str, context: &mut Context) -> JsResult<Module> {
        let Self(state) = self;
        let modules = &state.modules;
        let (position, names, whole) =
            match modules.outlines.borrow().get(from).and_then(|outline| outline.imports.get(specifier)) {
                Some(import) => (Some(import.position), import.names.clone(), import.whole),
                None => (None, Vec::new(), true),
            };
        let id = resolve(state, specifier, from, Condition::Import, context)
            .map_err(|error| thrown_at(error, from, position, context))?;
        let key = (from.to_owned(), specifier.to_owned());
        if let Some(facade) = modules.facades.borrow().get(&key) {
            return Ok(facade.clone());
        }
        let is_code = !id.starts_with("node:") && !id.ends_with(".json");
        if is_code && let Unit::EsModule(module) = open(state, &id, context)? {
            return Ok(module);
        }
        let arguments = [JsString::from(id).into(), JsValue::from_json(&json!(names), context)?, whole.into()];
        let exports = state.invoke("namedExports", &arguments, context)?.to_object(context)?;
        let facade = synthesize(exports, context)?;
        modules.facades.borrow_mut().insert(key, facade.clone());
        Ok(facade)
    }
}

fn synthesize(exports: JsObject, context: &mut Context) -> JsResult<Module> {
    let keys = exports.own_property_keys(context)?;
    let names: Vec<JsString> = keys.iter().map(|key: &PropertyKey| key.to_string().into()).collect();
    let fill = SyntheticModuleInitializer::from_copy_closure_with_captures(
        |module, (exports, names): &(JsObject, Vec<JsString>), context| {
            names.iter().try_for_each(|name| module.set_export(name, exports.get(name.clone(), context)?))
        },
        (exports, names.clone()),
    );
    Ok(Module::synthetic(&names, fill, None, None, context))
}

impl ModuleLoader for Loader {
    async fn load_imported_module(
        self: Rc<Self>,
        referrer: Referrer,
        request: ModuleRequest,
        context: &RefCell<&mut Context>,
    ) -> JsResult<Module> {
        let from = referrer.path().unwrap_or(&self.0.process.setup.module);
        self.import(from, &request.specifier().to_std_string_lossy(), &mut context.borrow_mut())
    }

    fn init_import_meta(self: Rc<Self>, meta: &JsObject, module: &Module, context: &mut Context) {
        let Some(path) = module.path() else { return };
        let url = url::Url::from_file_path(path).map(String::from).unwrap_or_default();
        let arguments =
            [meta.clone().into(), JsString::from(&*path.to_string_lossy()).into(), JsString::from(url).into()];
        jobs::report_uncaught(self.0, self.0.invoke("fillImportMeta", &arguments, context), context);
    }
}
