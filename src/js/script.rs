//! One module, as the gateway calls it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::error::{ErrorKind, ScriptError};
use super::pool::Pool;
use super::process::CallLog;
use super::protocol::{Method, Request};

pub const DEFAULT_MEMORY_BYTES: u64 = 256 * 1024 * 1024;

/// Tells a program that a script or an action has started what led to it.
pub const CAUSE_VARIABLE: &str = "OPENCLAW_CAUSE";

/// A script's permission for side effects.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Io {
    Allowed,
    /// Writes are skipped, commands and network calls throw, and each is listed in `refused`. Reads work.
    Refused,
}

impl Io {
    pub fn allowed_if(is_allowed: bool) -> Self {
        if is_allowed { Self::Allowed } else { Self::Refused }
    }
}

/// The settings that a script's workers start with.
#[derive(Clone, PartialEq, Eq)]
pub struct ScriptSpec {
    /// The binary to run as a worker.
    pub program: PathBuf,
    pub module: PathBuf,
    /// Names the script in the log.
    pub label: String,
    /// The whole of `process.env`.
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    pub memory_bytes: u64,
    pub io: Io,
}

/// The exports of a module that has loaded.
#[derive(Debug, Clone, Deserialize)]
pub struct Loaded {
    /// The names of the exported functions, `default` among them.
    pub functions: Vec<String>,
}

/// The request that a transform gets.
#[derive(Debug, Clone, Default)]
pub struct TransformInput {
    pub payload_json: String,
    pub headers: Vec<(String, String)>,
    pub url: String,
    pub path: String,
    pub raw_body: String,
    /// For [`CAUSE_VARIABLE`].
    pub cause: String,
}

/// The event that a handler gets.
#[derive(Debug, Clone)]
pub struct HandlerEvent {
    /// What the handler sees as `event.type`.
    pub kind: String,
    pub action: String,
    pub session_key: String,
    pub timestamp_ms: i64,
    pub context: crate::event::Payload,
    /// For a webhook: `path`, `headers` and `query`. For a step of a flow: `steps`.
    pub request: Option<Value>,
    /// Whether its changes to `context` are wanted.
    pub shares_context: bool,
    /// For [`CAUSE_VARIABLE`].
    pub cause: String,
}

/// The result of a call.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reply {
    /// What the function returned. `None` is `undefined`.
    #[serde(deserialize_with = "keep_null")]
    pub value: Option<Value>,
    /// It returned what JSON cannot hold.
    pub is_lost: bool,
    pub messages: Vec<String>,
    /// The event's `context`, if the call has changed it.
    pub context: Option<Value>,
    pub refused: Vec<String>,
    /// Collected under [`Io::Refused`] only.
    pub console: Vec<String>,
    /// Likely mistakes that did not fail the call.
    pub notes: Vec<String>,
}

fn keep_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// A module and the workers that run it. Dropping it ends them.
pub struct Script {
    pool: Pool,
}

impl Script {
    /// Starts nothing: the first call does.
    pub fn new(mut spec: ScriptSpec) -> Self {
        // The worker runs in another directory.
        spec.module = std::path::absolute(&spec.module).unwrap_or(spec.module);
        Self { pool: Pool::new(spec) }
    }

    /// For a script that must not run twice at once. Calls then wait for one that holds its worker up.
    pub fn keep_to_one_worker(&self) {
        self.pool.is_single.store(true, std::sync::atomic::Ordering::Relaxed);
    }

    pub fn spec(&self) -> &ScriptSpec {
        &self.pool.shared.spec
    }

    /// The module, every file that it imported, and every place where an import was looked for in vain.
    pub fn files(&self) -> Vec<PathBuf> {
        let module = &self.spec().module;
        let sources = self.pool.shared.sources.lock();
        std::iter::once(module).chain(sources.paths().filter(|path| *path != module)).cloned().collect()
    }

    /// Whether any of [`Self::files`] has other content than when it was loaded. Reads them all.
    pub fn is_stale(&self) -> bool {
        let sources = self.pool.shared.sources.lock().clone();
        sources.changed()
    }

    pub async fn load(&self, deadline: Duration) -> Result<Loaded, ScriptError> {
        let (loaded, _) =
            self.call(Request { method: Method::Load, deadline, arguments: Vec::new(), cause: String::new() }).await?;
        Ok(loaded)
    }

    /// Calls the named export, else `default`, else `transform`, with `{payload, headers, url, path, rawBody}`.
    pub async fn transform(
        &self,
        export: Option<&str>,
        input: TransformInput,
        deadline: Duration,
    ) -> Result<Reply, ScriptError> {
        let mut headers = indexmap::IndexMap::<String, String>::new();
        for (name, value) in input.headers {
            let repeated = headers.entry(name.to_ascii_lowercase());
            repeated.and_modify(|earlier| earlier.extend([", ", &value])).or_insert(value);
        }
        let request = json!({ "export": export, "headers": headers, "url": input.url, "path": input.path });
        let arguments = vec![request.to_string(), input.payload_json, input.raw_body];
        self.reply(Request { method: Method::Transform, deadline, arguments, cause: input.cause }).await
    }

    /// Calls the named export, else `default`, with `{type, action, sessionKey, timestamp, context, messages}`.
    pub async fn handle(
        &self,
        export: Option<&str>,
        event: HandlerEvent,
        deadline: Duration,
    ) -> Result<Reply, ScriptError> {
        let request = json!({
            "export": export,
            "type": event.kind,
            "action": event.action,
            "sessionKey": event.session_key,
            "timestamp": event.timestamp_ms,
            "webhook": event.request, "sharesContext": event.shares_context,
        });
        let arguments = vec![request.to_string(), String::from_utf8_lossy(event.context.json()).into_owned()];
        self.reply(Request { method: Method::Handle, deadline, arguments, cause: event.cause }).await
    }

    /// Asks the module, as a plugin, to describe itself or to run something that it registered.
    pub async fn invoke_plugin(
        &self,
        setup: &Value,
        request: &Value,
        cause: String,
        deadline: Duration,
    ) -> Result<Reply, ScriptError> {
        let arguments = vec![setup.to_string(), request.to_string()];
        self.reply(Request { method: Method::Plugin, deadline, arguments, cause }).await
    }

    async fn reply(&self, request: Request) -> Result<Reply, ScriptError> {
        let (reply, log) = self.call::<Reply>(request).await?;
        Ok(Reply { refused: log.refused, console: log.console, ..reply })
    }

    async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<(T, CallLog), ScriptError> {
        let (json, log) = self.pool.call(&request).await?;
        match serde_json::from_str(&json) {
            Ok(value) => Ok((value, log)),
            Err(error) => {
                let message = self.pool.shared.about_module(format_args!("its result cannot be read: {error}"));
                Err(log.into_error(ErrorKind::Threw, message))
            }
        }
    }
}
