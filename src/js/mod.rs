//! Runs JavaScript and TypeScript written for Node, on Boa, in child processes of this binary.
//!
//! Boa cannot be interrupted or capped from inside, so a fault is contained by ending a process. [`Script`] is the
//! gateway's side, `worker` is the child's, and `node/` holds the Node API that scripts see.

mod error;
mod log;
mod pool;
mod process;
mod protocol;
mod script;
mod sources;
pub(crate) mod worker;

pub use error::{ErrorKind, ScriptError};
pub use script::{
    CAUSE_VARIABLE, DEFAULT_MEMORY_BYTES, HandlerEvent, Io, Loaded, Reply, Script, ScriptSpec, TransformInput,
};
pub use worker::worker_main;

/// The first argument with which [`ScriptSpec::program`] is started. It must then call [`worker_main`].
pub const WORKER_ARGUMENT: &str = "js-worker";
