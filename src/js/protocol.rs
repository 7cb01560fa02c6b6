//! What the gateway and a worker say to each other. Every message is one line of JSON.

use std::io::{self, BufRead};
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::ErrorKind;
use super::log::Level;
use super::sources::Fingerprint;

/// A call's number within its worker.
pub type CallId = u64;

/// The owner of work that belongs to no call.
pub const NO_CALL: CallId = 0;

/// The first line that a worker reads.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub module: PathBuf,
    pub memory_bytes: u64,
    pub refuse_io: bool,
}

/// The kind of a call.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Method {
    Load,
    Transform,
    Handle,
    Plugin,
}

/// One call to a worker.
pub struct Request {
    pub method: Method,
    pub deadline: Duration,
    /// The method's arguments. They follow the header unescaped, because payloads are large.
    pub arguments: Vec<String>,
    /// What the commands that it starts are told of it.
    pub cause: String,
}

#[derive(Serialize, Deserialize)]
struct Header {
    id: CallId,
    method: Method,
    deadline: Duration,
    lengths: Vec<usize>,
    cause: String,
}

impl Request {
    pub fn encode(&self, id: CallId) -> Vec<u8> {
        let lengths = self.arguments.iter().map(String::len).collect();
        let mut frame = encode_line(&Header {
            id,
            method: self.method,
            deadline: self.deadline,
            lengths,
            cause: self.cause.clone(),
        });
        for argument in &self.arguments {
            frame.extend_from_slice(argument.as_bytes());
        }
        frame
    }

    pub fn read(input: &mut impl BufRead) -> io::Result<(CallId, Self)> {
        let Header { id, method, deadline, lengths, cause } = read_line(input)?;
        let mut arguments = Vec::with_capacity(lengths.len());
        for length in lengths {
            let mut bytes = vec![0; length];
            input.read_exact(&mut bytes)?;
            arguments.push(String::from_utf8(bytes).map_err(io::Error::other)?);
        }
        Ok((id, Self { method, deadline, arguments, cause }))
    }
}

/// A message from a worker.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// Script code is about to run for this call, so it can no longer be tried elsewhere.
    Begun(CallId),
    /// The call did not begin and never will in this worker.
    Returned(CallId),
    Finished {
        id: CallId,
        json: String,
    },
    Failed {
        id: CallId,
        kind: ErrorKind,
        message: String,
    },
    Output {
        id: CallId,
        level: Level,
        text: String,
    },
    Refused {
        id: CallId,
        what: String,
    },
    Message {
        id: CallId,
        text: String,
    },
    Source {
        path: PathBuf,
        fingerprint: Fingerprint,
    },
    /// The event loop is held up by work that this call started.
    Stalled(CallId),
    Resumed,
    /// The worker finishes the calls it has begun and takes no others.
    Retiring,
}

pub fn encode_line(message: &impl Serialize) -> Vec<u8> {
    // Only a path that is not UTF-8 fails, and the reader rejects the empty line that results.
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}

pub fn read_line<T: DeserializeOwned>(input: &mut impl BufRead) -> io::Result<T> {
    let mut line = String::new();
    input.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
