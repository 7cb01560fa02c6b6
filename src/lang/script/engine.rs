//! A Rhai engine with limits, the shared functions, and forgiving reads of what is missing.

use std::any::TypeId;
use std::cell::RefCell;
use std::sync::Arc;

use jiff::tz::TimeZone;
use rhai::module_resolvers::DummyModuleResolver;
use rhai::{Array, Dynamic, Engine, EvalAltResult, ImmutableString, Module, OptimizationLevel};

use super::{dialect, lazy, operators};
use crate::lang::functions::{FUNCTIONS, Function};

pub const MAX_OPERATIONS: u64 = 1_000_000;
/// Methods that ask a question, to which a missing field answers no.
const PREDICATES: &[&str] = &["starts_with", "ends_with", "some", "all"];

thread_local! {
    /// The zone of the rule being evaluated; Rhai passes no context of ours to a function.
    pub static TIMEZONE: RefCell<TimeZone> = const { RefCell::new(TimeZone::UTC) };
}

pub fn build() -> Engine {
    let mut engine = Engine::new();
    engine
        .set_max_operations(MAX_OPERATIONS)
        .set_max_string_size(32 << 20)
        .set_max_array_size(1_000_000)
        .set_max_map_size(100_000)
        .set_max_call_levels(24)
        .set_max_expr_depths(96, 96)
        .set_strict_variables(true)
        // The names are constants that have no value yet when an expression is compiled.
        .set_optimization_level(OptimizationLevel::None)
        .set_module_resolver(DummyModuleResolver::new())
        .disable_symbol("eval")
        .on_print(|text| tracing::debug!("rhai: {text}"))
        .on_debug(|text, _, _| tracing::debug!("rhai: {text}"));
    // Sleeping counts no operations, so the limit could not end it.
    let no_sleep = || Err::<(), Box<EvalAltResult>>("a rule cannot sleep".into());
    engine.register_fn("sleep", move |_: i64| no_sleep()).register_fn("sleep", move |_: f64| no_sleep());
    lazy::register(&mut engine);
    register_truth(&mut engine);
    operators::register(&mut engine);
    forgive_missing_fields(&mut engine);
    for function in FUNCTIONS {
        register_shared(&mut engine, function);
    }
    engine
}

fn is_truthy(value: &Dynamic) -> bool {
    if let Some(items) = value.read_lock::<Array>() {
        return !items.is_empty();
    }
    let is_object = value.is::<lazy::Object>() || value.is_map();
    let as_json = || lazy::to_json(value).is_ok_and(|json| crate::lang::value::is_truthy(&json));
    is_object || value.as_bool().unwrap_or_else(|_| as_json())
}

fn register_truth(engine: &mut Engine) {
    for operator in [dialect::TRUTH_OF_LEFT, dialect::TRUTH_OF_RIGHT] {
        // It fails only for a name that Rhai reserves.
        let _ = engine.register_custom_operator(operator, dialect::TRUTH_PRECEDENCE);
    }
    engine
        .register_fn(dialect::TRUTH_OF_LEFT, |value: Dynamic, _: i64| is_truthy(&value))
        .register_fn(dialect::TRUTH_OF_RIGHT, |_: i64, value: Dynamic| is_truthy(&value))
        .register_fn("!", |value: Dynamic| !is_truthy(&value));
}

fn forgive_missing_fields(engine: &mut Engine) {
    engine
        .register_indexer_get(|_: &mut (), _: ImmutableString| ())
        .register_indexer_get(|_: &mut (), _: i64| ())
        .register_get("length", |items: &mut Array| items.len() as i64)
        .register_get("length", |text: &mut ImmutableString| text.chars().count() as i64);
    let mut loops = Module::new();
    loops.set_iter(TypeId::of::<()>(), |_| Box::new(std::iter::empty()));
    engine.register_global_module(loops.into());
    #[expect(deprecated, reason = "Rhai marks these hooks as volatile; the lock file pins it")]
    engine.on_invalid_array_index(|_, _, _| Ok(Dynamic::UNIT.into())).on_missing_function(
        |name, args, is_method, _| {
            let on_missing = args.first().is_some_and(|receiver| receiver.is_unit());
            Ok(match name {
                _ if on_missing && PREDICATES.contains(&name) => Some(false.into()),
                "is_empty" if on_missing => Some(true.into()),
                _ if on_missing && is_method => Some(Dynamic::UNIT),
                _ => None,
            })
        },
    );
}

fn register_shared(engine: &mut Engine, function: &'static Function) {
    let (any, text, whole) = (TypeId::of::<Dynamic>(), TypeId::of::<ImmutableString>(), TypeId::of::<i64>());
    let mut signatures: Vec<Vec<TypeId>> = function.arity.clone().map(|count| vec![any; count]).collect();
    // Rhai's own versions of these change their argument and return nothing, and an exact signature would win.
    match function.name {
        "trim" => signatures.push(vec![text]),
        "replace" => signatures.push(vec![text; 3]),
        "truncate" => signatures.extend([vec![text, whole], vec![TypeId::of::<Array>(), whole]]),
        _ => {}
    }
    let name = if function.name == "default" { dialect::DEFAULT } else { function.name };
    for signature in signatures {
        engine.register_raw_fn(name, signature, move |_, args| {
            let args = args.iter().map(|arg| lazy::to_json(arg)).collect::<Result<Vec<_>, _>>()?;
            let result = TIMEZONE.with_borrow(|zone| (function.call)(&Vec::from_iter(&args), zone));
            Ok(lazy::view(Arc::new(result.map_err(|why| format!("{}: {why}", function.name))?), false))
        });
    }
}
