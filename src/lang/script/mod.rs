//! Rhai: `when`, `vars` and the users' own functions. Bounded, and with no way to reach a file or the network.

mod dialect;
mod engine;
mod lazy;
mod operators;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use jiff::tz::TimeZone;
use rhai::{AST, ASTNode, Dynamic, Engine, EvalAltResult, Expr, Module, ParseErrorType, Stmt};
use serde_json::Value;

use super::Scope;
use crate::diag::{Diagnostic, Problems, SourceFile, Span, did_you_mean};
use crate::pattern;

const NAMES: [&str; 12] =
    ["steps", "errors", "absent", "payload", "headers", "query", "path", "now", "event", "vars", "batch", "options"];

/// The engine, with the functions of every `*.rhai` file.
#[derive(Default)]
pub struct Library {
    /// Built on first use: many rule sets have no Rhai at all.
    engine: OnceLock<Engine>,
    functions: AST,
    /// Of every function that the engine has.
    names: OnceLock<BTreeSet<String>>,
}

/// A compiled Rhai expression.
pub struct Expression {
    ast: AST,
    /// Which of [`NAMES`] it mentions, so that the others need not be built.
    names: Vec<&'static str>,
    options: Arc<Value>,
}

impl Library {
    pub fn new(files: &[Arc<SourceFile>], problems: &mut Problems) -> Self {
        if files.is_empty() {
            return Self::default();
        }
        let mut engine = engine::build();
        let mut functions = AST::empty();
        let (mut homes, mut parsed) = (HashMap::new(), Vec::new());
        for file in files {
            let compiled = engine.compile(dialect::rewrite(&file.text)).map_err(|error| {
                let place = Span::at(file, error.position().line().unwrap_or(1), 1);
                Diagnostic::error("rhai", error.err_type().to_string()).at(&place)
            });
            let Some(ast) = problems.keep(compiled) else { continue };
            if let Some(line) = ast.statements().first().map(|statement| statement.position().line().unwrap_or(1)) {
                let problem =
                    Diagnostic::error("rhai", "only functions belong in a `.rhai` file").at(&Span::at(file, line, 1));
                problems.push(problem.help("nothing else would ever run; make a constant a function that returns it"));
            }
            for function in ast.iter_functions().filter(|function| !function.name.contains('$')) {
                if let Some(home) = homes.insert((function.name.to_owned(), function.params.len()), &file.name) {
                    let message = format!("`{}` is defined in both {home} and {}", function.name, file.name);
                    problems.push(Diagnostic::error("rhai", message));
                }
            }
            functions.combine(ast.clone_functions_only());
            parsed.push((file, ast));
        }
        for (file, ast) in parsed {
            if let Some((line, why)) = bad_literal(&ast, &functions) {
                problems.push(Diagnostic::error("rhai", why).at(&Span::at(file, line, 1)));
            }
        }
        let module = Module::eval_ast_as_new(rhai::Scope::new(), &functions, &engine);
        if let Some(module) = problems.keep(module.map_err(|error| Diagnostic::error("rhai", explain(&error)))) {
            engine.register_global_module(module.into());
        }
        Self { engine: engine.into(), functions, names: OnceLock::new() }
    }

    fn engine(&self) -> &Engine {
        self.engine.get_or_init(engine::build)
    }

    /// The users' functions, with how many arguments each takes.
    pub fn functions(&self) -> impl Iterator<Item = (&str, usize)> {
        self.functions.iter_functions().map(|function| (function.name, function.params.len()))
    }

    pub fn compile(&self, source: &str, span: &Span, options: &Arc<Value>) -> Result<Expression, Diagnostic> {
        let problem = |message: String| Diagnostic::error("rhai", message).at(span);
        if source.trim_start().starts_with("{{") {
            return Err(problem("this is a Rhai expression, not a template".into())
                .help("write `payload.field`, without braces"));
        }
        // As constants, so that `=` typed for `==` is refused here.
        let mut known = rhai::Scope::new();
        for name in NAMES {
            known.push_constant(name, lazy::view(Arc::default(), false));
        }
        let ast = self.engine().compile_with_scope(&known, dialect::rewrite(source)).map_err(|error| {
            match error.err_type() {
                ParseErrorType::VariableUndefined(name) => {
                    let help = did_you_mean(name, NAMES).filter(|help| help.starts_with("did"));
                    problem(format!("`{name}` is not known here"))
                        .help(help.unwrap_or_else(|| format!("a field is `payload.{name}`, a text is \"{name}\"")))
                }
                ParseErrorType::AssignmentToInvalidLHS(_) => {
                    problem("an event cannot be changed".into()).help("to compare, write `==`")
                }
                other => problem(format!("this is not valid Rhai: {other}")),
            }
        })?;
        if matches!(ast.statements().last(), None | Some(Stmt::Assignment(_))) {
            return Err(problem("this expression gives no value".into()).help("to compare, write `==`"));
        }
        if let Some(name) = self.unknown_function(&ast) {
            let known = self.function_names().iter().map(String::as_str);
            let meant = crate::diag::nearest(&name, known).map(|meant| format!("did you mean `{meant}`?"));
            let hint = meant.unwrap_or("define it in a `.rhai` file beside the rules".into());
            return Err(problem(format!("there is no function `{name}`")).help(hint));
        }
        if let Some((_, why)) = bad_literal(&ast, &self.functions) {
            return Err(problem(why));
        }
        let names = NAMES.into_iter().filter(|name| source.contains(name)).collect();
        Ok(Expression { ast, names, options: options.clone() })
    }

    fn function_names(&self) -> &BTreeSet<String> {
        self.names.get_or_init(|| {
            let registered =
                self.engine().collect_fn_metadata(None, |function| Some(function.metadata.name.to_string()), true);
            let keywords = ["type_of", "Fn", "call", "curry", "is_def_var", "is_def_fn", "is_shared"];
            registered.into_iter().chain(keywords.map(String::from)).collect()
        })
    }

    fn unknown_function(&self, ast: &AST) -> Option<String> {
        let mut unknown = None;
        ast.walk(&mut |path: &[ASTNode]| {
            if let Some(
                ASTNode::Expr(Expr::FnCall(call, _) | Expr::MethodCall(call, _)) | ASTNode::Stmt(Stmt::FnCall(call, _)),
            ) = path.last()
            {
                let is_local = ast.iter_functions().any(|function| function.name == call.name.as_str());
                let is_known = is_local
                    || !rhai::is_valid_identifier(&call.name)
                    || self.function_names().contains(call.name.as_str());
                unknown = (!is_known).then(|| call.name.to_string());
            }
            unknown.is_none()
        });
        unknown
    }

    pub fn evaluate(&self, expression: &Expression, scope: &Scope) -> Result<Value, String> {
        super::functions::NOW.set(scope.time);
        let mut names = rhai::Scope::new();
        for &name in &expression.names {
            let value = match name {
                "payload" => lazy::view(scope.payload.clone(), false),
                "headers" => lazy::view(scope.headers().clone(), true),
                "query" => lazy::view(scope.query().clone(), false),
                "path" => scope.event.path().map_or(Dynamic::UNIT, |path| path.into()),
                "now" => scope.now().into(),
                "event" => lazy::view(Arc::new(scope.event.summary()), false),
                "batch" => scope
                    .members()
                    .iter()
                    .map(|member| lazy::view(member.payload.clone(), false))
                    .collect::<rhai::Array>()
                    .into(),
                "steps" => lazy::view(scope.steps.clone(), false),
                "errors" => lazy::view(scope.errors.clone(), false),
                "absent" => lazy::view(Arc::new(scope.vars["absent"].clone()), false),
                "vars" => lazy::view(scope.vars.clone(), false),
                _ => lazy::view(expression.options.clone(), false),
            };
            names.push_constant_dynamic(name, value);
        }
        finish(scope.timezone, || self.engine().eval_ast_with_scope(&mut names, &expression.ast))
    }

    /// Calls a user's function as a template helper.
    pub fn call(&self, name: &str, arguments: Vec<Value>, timezone: &TimeZone) -> Result<Value, String> {
        let arguments: Vec<_> = arguments.into_iter().map(|value| lazy::view(Arc::new(value), false)).collect();
        finish(timezone, || self.engine().call_fn(&mut rhai::Scope::new(), &self.functions, name, arguments))
    }
}

/// The first text that a built-in function would refuse on every event, such as a broken regex, with its line.
fn bad_literal(ast: &AST, users_functions: &AST) -> Option<(usize, String)> {
    let mut found = None;
    ast.walk(&mut |path: &[ASTNode]| {
        let (call, first) = match path.last() {
            Some(ASTNode::Expr(Expr::FnCall(call, _)) | ASTNode::Stmt(Stmt::FnCall(call, _))) => (call, 0),
            Some(ASTNode::Expr(Expr::MethodCall(call, _))) => (call, 1),
            _ => return true,
        };
        let is_users = || ast.iter_functions().chain(users_functions.iter_functions()).any(|it| it.name == call.name);
        found = call.args.iter().zip(first..).find_map(|(argument, position)| {
            let Expr::StringConstant(text, place) = argument else { return None };
            let why = super::functions::check_literal(&call.name, position, text).err().filter(|_| !is_users())?;
            Some((place.line().unwrap_or(1), why))
        });
        found.is_none()
    });
    found
}

fn finish(timezone: &TimeZone, run: impl FnOnce() -> Result<Dynamic, Box<EvalAltResult>>) -> Result<Value, String> {
    engine::TIMEZONE.set(timezone.clone());
    lazy::to_json(&run().map_err(|error| explain(&error))?)
}

fn explain(error: &EvalAltResult) -> String {
    match error.unwrap_inner() {
        EvalAltResult::ErrorTooManyOperations(_) => {
            format!("stopped after {} operations; is there an endless loop?", engine::MAX_OPERATIONS)
        }
        // Columns count in the rewritten source, so they would mislead.
        _ => pattern!(r", position [0-9]+\)").replace_all(&error.to_string(), ")").replace('\n', " "),
    }
}

pub fn reads_batch(source: &str) -> bool {
    source.contains("batch") && pattern!(r"(?:^|[^.[:word:]])batch(?:$|[^[:word:]])").is_match(source)
}

/// Adds what an expression can read of the payload, which is all below each plain chain of fields in its source, and
/// the headers and parameters that it names.
pub fn select(source: &str, selection: &mut crate::event::Selection) {
    if reads_batch(source) {
        selection.add(&[]);
    }
    if source.contains("headers") || source.contains("query") {
        let names = pattern!(r#"(?:headers|query)\s*(?:\??\.\s*([[:word:]]+)|\??\[\s*["'`]([^"'`]+))"#);
        names.captures_iter(source).for_each(|found| selection.add_name(found.extract::<1>().1[0]));
    }
    // A function that is called as `f!()` sees its caller's variables.
    for found in
        pattern!(r"payload((?:\.[[:word:]]+)*)(\s*(?:\(|!\s*\(|/[/*]))?|[[:word:]]\s*!\s*\(").captures_iter(source)
    {
        let mut keys: Vec<String> =
            found.get(1).map_or("", |chain| chain.as_str()).split('.').skip(1).map(String::from).collect();
        // The last may be a method.
        keys.truncate(keys.len().saturating_sub(usize::from(found.get(2).is_some())));
        selection.add(&keys);
    }
}
