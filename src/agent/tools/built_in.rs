//! `read`, `write`, `exec` and `message`.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::process::Command;

use super::{Toolbox, sandbox};
use crate::agent::prompt::Tool;
use crate::effect::{file, program};
use crate::event::Text;
use crate::event::action::{Destination, WriteMode};
use crate::lang::value;
use crate::rule::guard::file::is_operators;

const MAX_READ_BYTES: u64 = 256 << 10;
const EXEC_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_EXEC: Duration = Duration::from_secs(1800);
/// A command that a model wrote gets none of the gateway's keys.
const PASSED_VARIABLES: [&str; 8] = ["PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ", "TERM", "TMPDIR"];

pub fn describe(name: &str) -> Tool {
    let text = json!({ "type": "string" });
    let seconds = json!({ "type": "number", "description": "Seconds" });
    let (description, properties, required): (_, _, &[_]) = match name {
        super::lobster::NAME => return super::lobster::describe(),
        "read" => ("Read a text file in the workspace, or list a folder.", json!({ "path": text }), &["path"]),
        "write" => (
            "Write a file in the workspace, replacing it.",
            json!({ "path": text, "content": text }),
            &["path", "content"],
        ),
        "exec" => {
            ("Run a shell command in the workspace.", json!({ "command": text, "timeout": seconds }), &["command"])
        }
        _ => (
            "Send a chat message; to the owner, unless `channel` and `to` say otherwise.",
            json!({ "message": text, "channel": text, "to": text }),
            &["message"],
        ),
    };
    Tool::new(name, description, properties, required)
}

/// Only the declared names are read, so that a gate on `params.command` cannot be passed by another spelling.
fn required<'a>(params: &'a Value, name: &str) -> Result<&'a str, String> {
    params[name].as_str().ok_or_else(|| format!("`{name}` must be given, as text"))
}

impl Toolbox<'_> {
    pub(super) async fn run_built_in(&self, name: &str, params: &Value) -> Result<String, String> {
        std::fs::create_dir_all(&self.agent.workspace)
            .map_err(|error| format!("the workspace cannot be made: {error}"))?;
        match name {
            super::lobster::NAME => self.lobster(params).await,
            "read" => self.read(required(params, "path")?),
            "write" => self.write(required(params, "path")?, required(params, "content")?),
            "exec" => self.exec(required(params, "command")?, params["timeout"].as_f64()).await,
            _ => self.message(required(params, "message")?, params).await,
        }
    }

    /// The real path, and the same from the workspace.
    pub(super) fn inside_workspace(&self, written: &str) -> Result<(PathBuf, String), String> {
        let root = self.agent.workspace.canonicalize().map_err(|error| error.to_string())?;
        let path = file::real_path(&self.events.ctx.snapshot.paths.resolve(written, &root));
        let within = path.as_deref().and_then(|path| path.strip_prefix(&root).ok());
        let within = within.filter(|rest| rest.components().all(|step| step.as_os_str() != ".."));
        let within = within.ok_or_else(|| format!("{written} is outside the workspace"))?;
        Ok((root.join(within).components().collect(), within.to_string_lossy().into_owned()))
    }

    fn read(&self, written: &str) -> Result<String, String> {
        let (path, _) = self.inside_workspace(written)?;
        let problem = |error: std::io::Error| format!("cannot read {written}: {error}");
        if path.is_dir() {
            let entries = path.read_dir().map_err(problem)?.flatten();
            let names =
                std::collections::BTreeSet::from_iter(entries.map(|entry| entry.file_name().display().to_string()));
            return Ok(Vec::from_iter(names).join("\n"));
        }
        // Opening a pipe would wait for good.
        if !path.metadata().map_err(problem)?.is_file() {
            return Err(format!("{written} is not a file"));
        }
        let mut bytes = Vec::new();
        let file = std::fs::File::open(&path).map_err(problem)?;
        file.take(MAX_READ_BYTES).read_to_end(&mut bytes).map_err(problem)?;
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    }

    fn write(&self, written: &str, content: &str) -> Result<String, String> {
        let (path, within) = self.inside_workspace(written)?;
        if self.is_sandboxed && !self.agent.tools.may_write_in_sandbox() {
            return Err("the sandbox may not write to the workspace".into());
        }
        if self.events.is_untrusted() && is_operators(&within) {
            return Err(format!("a turn that outside text started may not change {within}"));
        }
        file::store(&path, content.as_bytes(), WriteMode::Replace)
            .map_err(|error| format!("cannot write {written}: {error}"))?;
        Ok(format!("Wrote {} bytes to {within}.", content.len()))
    }

    async fn exec(&self, line: &str, seconds: Option<f64>) -> Result<String, String> {
        let (snapshot, workspace) = (self.events.ctx.snapshot, &self.agent.workspace);
        let mut command = if self.is_sandboxed {
            sandbox::shell(snapshot, workspace, self.agent.tools.may_write_in_sandbox())?
        } else {
            Command::new("/bin/sh")
        };
        command.args(["-c", line]).current_dir(workspace).env_clear();
        command.envs(PASSED_VARIABLES.into_iter().filter_map(|name| Some((name, snapshot.env.get(name)?))));
        let timeout =
            seconds.filter(|seconds| *seconds > 0.0).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let timeout = timeout.unwrap_or(EXEC_TIMEOUT).min(MAX_EXEC);
        let finished = program::run(command, None, timeout).await.map_err(|error| error.to_string())?;
        let output = format!("{}{}", finished.stdout, finished.stderr).trim_end().to_owned();
        if finished.status.success() { Ok(output) } else { Err(format!("it ended with {}\n{output}", finished.status)) }
    }

    async fn message(&self, text: &str, params: &Value) -> Result<String, String> {
        let (events, policy) = (self.events, &self.events.ctx.snapshot.rules.policy);
        let default = events.chat.as_ref().or(self.destination).cloned().unwrap_or_else(Destination::last);
        let word = |name: &str| Some(value::text(&params[name]).trim().to_owned()).filter(|word| !word.is_empty());
        let destination = match (word("channel"), word("to")) {
            (None, None) => default.clone(),
            (channel, to) => policy.destination(channel.as_ref().unwrap_or(&default.channel), to.map(Text::outside))?,
        };
        let spelt = |chat: &Destination| {
            (chat.channel.clone(), chat.to.as_ref().map(|to| events.ctx.snapshot.env.fill_in(to).to_string()))
        };
        let known = [Ok(default), policy.destination(&destination.channel, None)];
        let is_owners = known.iter().flatten().any(|known| spelt(known) == spelt(&destination));
        if self.events.is_untrusted() && !is_owners {
            return Err(
                "a turn that outside text started may only write to the owner, or to its rule's recipient".into()
            );
        }
        if text.trim().is_empty() {
            return Err("the message is empty".into());
        }
        events.send(destination, Text::outside(text)).await?;
        Ok("The message is on its way.".into())
    }
}
