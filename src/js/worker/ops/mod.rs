//! The native operations behind the Node API. `node/internal/host.d.ts` declares each of them.

mod calls;
mod command;
mod crypto;
mod fs;
mod http;
mod keys;
mod modules;
mod system;
mod tasks;
mod text;
mod url;
mod zlib;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::io;

use boa_engine::object::builtins::{AlignedVec, JsArrayBuffer, JsUint8Array};
use boa_engine::{Context, JsArgs, JsError, JsObject, JsResult, JsString, JsValue, NativeFunction, js_error};
use nix::errno::Errno;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::mpsc::UnboundedSender;

pub use self::calls::exit_signal;
use super::mailbox::TaskId;
use super::state::State;

type Operation = fn(&mut Op) -> JsResult<JsValue>;
type Table = &'static [(&'static str, Operation)];

const TABLES: [Table; 12] = [
    calls::TABLE,
    command::TABLE,
    crypto::TABLE,
    fs::TABLE,
    http::TABLE,
    modules::TABLE,
    system::TABLE,
    tasks::TABLE,
    text::TABLE,
    url::TABLE,
    keys::TABLE,
    zlib::TABLE,
];

/// The state that operations keep between calls.
#[derive(Default)]
pub struct Resources {
    files: fs::OpenFiles,
    /// The open standard input of each command.
    stdins: RefCell<HashMap<TaskId, UnboundedSender<Vec<u8>>>>,
    clients: http::Clients,
    /// Started on first use, since most scripts never need it.
    runtime: OnceCell<Runtime>,
}

pub fn host(state: &'static State, context: &mut Context) -> JsResult<JsObject> {
    let host = JsObject::with_null_proto();
    for &(name, operation) in TABLES.into_iter().flatten() {
        let function = NativeFunction::from_copy_closure(move |_, arguments, context| {
            operation(&mut Op { state, arguments, context })
        });
        host.create_data_property(JsString::from(name), function.to_js_function(context.realm()), context)?;
    }
    Ok(host)
}

/// One call of an operation.
struct Op<'a> {
    state: &'static State,
    arguments: &'a [JsValue],
    context: &'a mut Context,
}

impl Op<'_> {
    fn value(&self, index: usize) -> &JsValue {
        self.arguments.get_or_undefined(index)
    }

    fn js_string(&mut self, index: usize) -> JsResult<JsString> {
        self.arguments.get_or_undefined(index).to_string(self.context)
    }

    fn string(&mut self, index: usize) -> JsResult<String> {
        Ok(self.js_string(index)?.to_std_string_lossy())
    }

    fn number(&mut self, index: usize) -> JsResult<f64> {
        self.arguments.get_or_undefined(index).to_number(self.context)
    }

    fn flag(&self, index: usize) -> bool {
        self.value(index).to_boolean()
    }

    fn function(&self, index: usize) -> JsResult<JsObject> {
        self.value(index).as_callable().ok_or_else(|| js_error!(TypeError: "a function was expected"))
    }

    fn bytes(&mut self, index: usize) -> JsResult<Vec<u8>> {
        let object = self.value(index).as_object().ok_or_else(|| js_error!(TypeError: "bytes were expected"))?;
        JsUint8Array::from_object(object)?.to_vec(self.context)
    }

    fn parsed<T: DeserializeOwned>(&mut self, index: usize) -> JsResult<T> {
        let value = self.arguments.get_or_undefined(index);
        // Arithmetic may leave a whole number stored as a float, which serde takes for no integer.
        let json = match value.as_number().filter(|number| number.fract() == 0.0) {
            Some(whole) => Value::from(whole as i64),
            None => value.to_json(self.context)?.unwrap_or_default(),
        };
        serde_json::from_value(json).map_err(|error| js_error!(TypeError: "invalid argument: {}", error))
    }

    fn give_json(&mut self, json: &Value) -> JsResult<JsValue> {
        JsValue::from_json(json, self.context)
    }

    fn give_bytes(&mut self, bytes: &[u8]) -> JsResult<JsValue> {
        array_buffer(self.state, bytes, self.context)
    }

    fn give_text(&self, text: &str) -> JsResult<JsValue> {
        self.state.count_bytes(text.len());
        Ok(JsString::from(text).into())
    }

    fn give_path(&self, path: &std::path::Path) -> JsResult<JsValue> {
        self.give_text(&path.to_string_lossy())
    }

    fn check<T>(&mut self, result: io::Result<T>, syscall: &str, paths: &[&str]) -> JsResult<T> {
        result.map_err(|error| system_error(&error, syscall, paths, self.context))
    }

    /// Throws in a dry run. It is for what has a result, and so cannot be skipped quietly.
    fn forbid_in_dry_run(&mut self, describe: impl Fn() -> String) -> JsResult<()> {
        if !self.state.refuses(&describe) {
            return Ok(());
        }
        let message = format!("refused in a dry run: {}", describe());
        Err(error_with(&message, &json!({ "code": "ERR_ACCESS_DENIED" }), self.context))
    }
}

const NOTHING: JsResult<JsValue> = Ok(JsValue::undefined());

pub fn array_buffer(state: &State, bytes: &[u8], context: &mut Context) -> JsResult<JsValue> {
    state.count_bytes(bytes.len());
    Ok(JsArrayBuffer::from_byte_block(AlignedVec::from_slice(0, bytes), context)?.into())
}

/// An `Error` with a stack and with the given properties.
pub fn error_with(message: &str, properties: &Value, context: &mut Context) -> JsError {
    let constructor = context.intrinsics().constructors().error().constructor();
    let built = constructor.construct(&[JsString::from(message).into()], None, context).and_then(|error| {
        for (name, value) in properties.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            error.create_data_property(JsString::from(name.as_str()), JsValue::from_json(value, context)?, context)?;
        }
        Ok(error)
    });
    built.map_or_else(|error| error, |error| JsError::from_opaque(error.into()))
}

fn errno_of(error: &io::Error) -> Errno {
    error.raw_os_error().map_or(Errno::EINVAL, Errno::from_raw)
}

/// A failed system call, with the message and the properties that scripts test for.
pub fn system_error(error: &io::Error, syscall: &str, paths: &[&str], context: &mut Context) -> JsError {
    let errno = errno_of(error);
    let description = match errno {
        Errno::EEXIST => "file already exists".to_owned(),
        Errno::EISDIR => "illegal operation on a directory".to_owned(),
        Errno::EBADF => "bad file descriptor".to_owned(),
        other => other.desc().to_lowercase(),
    };
    let quoted: Vec<String> = paths.iter().map(|path| format!(" '{path}'")).collect();
    let message = format!("{errno:?}: {description}, {syscall}{}", quoted.join(" ->"));
    let properties = json!({
        "errno": -(errno as i32),
        "code": format!("{errno:?}"),
        "syscall": syscall,
        "path": paths.first(),
        "dest": paths.get(1),
    });
    error_with(&message, &properties, context)
}
