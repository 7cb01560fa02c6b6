//! Answering calls, and what a script reports on the way.

use std::sync::atomic::Ordering::Relaxed;

use boa_engine::error::{EngineError, RuntimeLimitError};
use boa_engine::{JsResult, JsValue};

use super::{NOTHING, Op, Table};
use crate::js::error::ErrorKind;
use crate::js::protocol::{CallId, Report};

pub const TABLE: Table = &[
    ("currentCall", |op| Ok(op.state.current_call().into())),
    ("isWaiting", |op| Ok(op.state.calls.borrow().contains_key(&(op.number(0)? as CallId)).into())),
    ("loaded", loaded),
    ("finish", finish),
    ("fail", fail),
    ("exit", exit),
    ("log", log),
    ("message", message),
];

/// Unwinds the script after `process.exit()`. No `catch` sees an engine error, and this limit is otherwise off.
pub fn exit_signal() -> EngineError {
    RuntimeLimitError::LoopIteration.into()
}

fn loaded(op: &mut Op) -> JsResult<JsValue> {
    op.state.process.status.note_progress();
    op.state.process.status.loaded.store(true, Relaxed);
    NOTHING
}

fn finish(op: &mut Op) -> JsResult<JsValue> {
    let (id, json) = (op.number(0)? as CallId, op.string(1)?);
    if op.state.calls.borrow_mut().remove(&id).is_some() {
        op.state.report(&Report::Finished { id, json: replace_lone_surrogates(json) });
    }
    NOTHING
}

/// Cutting a string in the middle of an emoji leaves half a pair, which Rust strings cannot hold.
/// `JSON.stringify` escapes no other surrogates.
fn replace_lone_surrogates(mut json: String) -> String {
    let mut at = 0;
    while let Some(escape) = json.get(at..).and_then(|rest| rest.find('\\')).map(|offset| at + offset) {
        if json[escape..].starts_with("\\ud") && json.is_char_boundary(escape + 6) {
            json.replace_range(escape..escape + 6, "\\ufffd");
        }
        at = escape + 2;
    }
    json
}

fn fail(op: &mut Op) -> JsResult<JsValue> {
    op.state.fail(op.number(0)? as CallId, op.parsed(1)?, &op.string(2)?, &op.string(3)?);
    NOTHING
}

fn exit(op: &mut Op) -> JsResult<JsValue> {
    let what = format!("called process.exit({})", op.number(0)?);
    op.state.fail(op.state.current_call(), ErrorKind::Exited, &what, &op.string(1)?);
    Err(exit_signal().into())
}

fn log(op: &mut Op) -> JsResult<JsValue> {
    op.state.log(op.parsed(0)?, op.string(1)?);
    NOTHING
}

fn message(op: &mut Op) -> JsResult<JsValue> {
    let text = crate::js::log::shorten(op.string(1)?);
    op.state.report(&Report::Message { id: op.number(0)? as CallId, text });
    NOTHING
}
