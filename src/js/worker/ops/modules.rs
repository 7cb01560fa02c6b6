//! What `require` needs from the loader.

use std::path::Path;

use boa_engine::builtins::promise::PromiseState;
use boa_engine::object::builtins::JsArray;
use boa_engine::{JsResult, JsValue};

use super::{NOTHING, Op, Table};
use crate::js::worker::builtins;
use crate::js::worker::loader::{self, Condition, Unit};

pub const TABLE: Table = &[
    ("entry", entry),
    ("resolve", resolve),
    ("builtin", builtin),
    ("readSource", read_source),
    ("open", open),
    ("formatStack", format_stack),
];

fn entry(op: &mut Op) -> JsResult<JsValue> {
    let module = &op.state.process.setup.module;
    loader::record_source(op.state, module);
    let real = op.check(module.canonicalize(), "open", &[&module.to_string_lossy()])?;
    op.give_path(&real)
}

fn resolve(op: &mut Op) -> JsResult<JsValue> {
    let (specifier, from) = (op.string(0)?, op.string(1)?);
    let condition = if op.flag(2) { Condition::Import } else { Condition::Require };
    let id = loader::resolve(op.state, &specifier, Path::new(&from), condition, op.context)?;
    op.give_text(&id)
}

fn builtin(op: &mut Op) -> JsResult<JsValue> {
    let id = op.string(0)?;
    if builtins::source(&id).is_some() { builtins::require(op.state, &id, op.context) } else { NOTHING }
}

fn read_source(op: &mut Op) -> JsResult<JsValue> {
    let text = loader::read_source(op.state, Path::new(&op.string(0)?), op.context)?;
    op.give_text(text.trim_start_matches('\u{feff}'))
}

fn open(op: &mut Op) -> JsResult<JsValue> {
    let id = op.string(0)?;
    match loader::open(op.state, &id, op.context)? {
        Unit::CommonJs(code) => Ok(loader::commonjs_function(&id, &code, op.context)?.into()),
        Unit::EsModule(module) => {
            let evaluation = loader::evaluate(op.state, &module, op.context)?;
            let pending = matches!(evaluation.state(), PromiseState::Pending).then(|| evaluation.into());
            let pair = [module.namespace(op.context).into(), pending.unwrap_or_default()];
            Ok(JsArray::from_iter(pair, op.context).into())
        }
    }
}

fn format_stack(op: &mut Op) -> JsResult<JsValue> {
    let (summary, trace) = (op.string(0)?, op.string(1)?);
    let undefined_name = summary.strip_prefix("ReferenceError: ").and_then(|rest| rest.strip_suffix(" is not defined"));
    let frames = op.state.modules.map_stack(&trace, undefined_name);
    op.give_text(&(summary + frames.as_str()))
}
