//! The `lobster` tool. The model starts a workflow; only the owner can let a paused one go on.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::process::Command;

use super::Toolbox;
use crate::agent::events::Events;
use crate::agent::prompt::Tool;
use crate::effect::program;
use crate::event::action::{ChatMessage, Destination};
use crate::event::{JobError, Piece, Text};
use crate::lang::value::{text, truncate};
use crate::pattern;
use crate::rule::guard::file::is_workflow;
use crate::store::{Asker, UNSAFE_TO_REPEAT};

pub const NAME: &str = "lobster";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: Duration = Duration::from_secs(1800);
const PAUSE_LIFETIME: Duration = Duration::from_secs(7 * 86_400);

/// A workflow under way. While it is paused, this is what the store keeps.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Workflow {
    name: String,
    workspace: PathBuf,
    timeout_ms: u64,
    /// Whoever has it can approve, so no model ever sees it.
    resume_token: String,
}

pub fn describe() -> Tool {
    let properties = json!({
        "action": { "type": "string", "enum": ["run"] },
        "pipeline": { "type": "string", "description": "A workflow file in the workspace, such as deploy.lobster" },
        "argsJson": { "type": "string", "description": "Its arguments, as a JSON object" },
        "timeoutMs": { "type": "number" },
    });
    let description =
        "Run a Lobster workflow. If it pauses for approval, the owner is asked, and it goes on without you.";
    Tool::new(NAME, description, properties, &["pipeline"])
}

impl Toolbox<'_> {
    pub(super) async fn lobster(&self, params: &Value) -> Result<String, String> {
        if params["action"].as_str().is_some_and(|action| action != "run") {
            return Err("only the owner can resume a workflow, with /approve in the chat".into());
        }
        if self.is_sandboxed {
            return Err("a workflow cannot run inside the sandbox".into());
        }
        let pipeline = params["pipeline"].as_str().ok_or("`pipeline` must be given, as text")?.trim();
        let arguments: Map<String, Value> = match text(&params["argsJson"]).trim() {
            "" => Map::new(),
            given => serde_json::from_str(given).map_err(|_| "`argsJson` must be a JSON object")?,
        };
        let file = self.inside_workspace(pipeline).ok().filter(|(path, _)| path.is_file());
        let target = match file {
            Some((path, within)) if is_workflow(&within) || !self.events.is_untrusted() => {
                self.events.is_untrusted().then(|| check_pasted(&path, &arguments)).transpose()?;
                vec![format!("--file={}", path.display()), format!("--args-json={}", Value::from(arguments))]
            }
            _ if self.events.is_untrusted() => return Err("a turn that outside text started may only name a .lobster file in the workspace, or a file in workflows/".into()),
            _ if pipeline.starts_with('-') => return Err("`pipeline` cannot start with `-`".into()),
            _ => vec![pipeline.to_owned()],
        };
        let millis = params["timeoutMs"].as_u64().filter(|millis| *millis > 0);
        let timeout = millis.map_or(DEFAULT_TIMEOUT, Duration::from_millis).min(MAX_TIMEOUT);
        let workflow = Workflow {
            name: truncate(pipeline, 200).into(),
            workspace: self.agent.workspace.clone(),
            timeout_ms: timeout.as_millis() as u64,
            resume_token: String::new(),
        };
        // Of the places for a reply, only the bot hears an answer.
        let events = Events {
            chat: self.events.chat.clone().or(self.destination.filter(|place| place.channel == "telegram").cloned()),
            ..self.events.clone()
        };
        workflow.advance(&events, ["run", "--mode", "tool"].map(String::from).into_iter().chain(target).collect()).await
    }
}

/// Lobster pastes `${name}` into a shell line as it is.
fn check_pasted(file: &Path, arguments: &Map<String, Value>) -> Result<(), String> {
    let source = crate::config::read_text(file).map_err(|error| format!("cannot read the workflow: {error}"))?;
    let is_plain =
        |value: &Value| pattern!(r"^(?:[\w@][\w./:@,+=-]*)?$").is_match(&text(value)) && !text(value).contains("..");
    match arguments.iter().find(|(name, value)| source.contains(&format!("${{{name}}}")) && !is_plain(value)) {
        Some((name, _)) => Err(format!(
            "the workflow pastes `${{{name}}}` into a command, so that argument must be one plain word; a workflow that reads $LOBSTER_ARG_{} takes any text",
            name.to_uppercase()
        )),
        None => Ok(()),
    }
}

/// After the owner's answer. Gives the reply for the chat.
pub async fn resume(events: &Events<'_>, paused: Value, approves: bool) -> Result<String, JobError> {
    let workflow = Workflow::deserialize(paused).map_err(|error| JobError::Failed(error.to_string()))?;
    events.ctx.checkpoint(json!({ UNSAFE_TO_REPEAT: NAME })).await?;
    let name = workflow.name.clone();
    let arguments = ["resume", "--token", &workflow.resume_token, "--approve", if approves { "yes" } else { "no" }]
        .map(String::from);
    let said = workflow.advance(events, arguments.into()).await.unwrap_or_else(|why| format!("It failed: {why}"));
    Ok(events.ctx.snapshot.scrub(&format!("{name}: {}", truncate(&said, 3000))))
}

impl Workflow {
    /// Runs it to its end or its next pause.
    async fn advance(self, events: &Events<'_>, arguments: Vec<String>) -> Result<String, String> {
        let (snapshot, timeout) = (events.ctx.snapshot, Duration::from_millis(self.timeout_ms));
        let program = which::which_in(NAME, snapshot.env.get("PATH"), "/")
            .map_err(|_| "`lobster` is not installed: `npm install -g @clawdbot/lobster`, with Node 22 or later")?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.workspace).env_clear().envs(snapshot.env.without_own_credentials());
        command.env("LOBSTER_STATE_DIR", snapshot.paths.data().join(NAME));
        let finished = program::run(command, None, timeout).await.map_err(|error| error.to_string())?;
        let unreadable = |_| {
            let said = truncate(&finished.stderr, 500);
            format!("Lobster ended with {}, and its answer is not JSON of at most 1 MiB: {said}", finished.status)
        };
        let envelope: Value = crate::event::json::parse(&finished.stdout).map_err(unreadable)?;
        match envelope["status"].as_str().filter(|_| envelope["ok"] == true) {
            Some("needs_approval") => Ok(self.pause(events, &envelope["requiresApproval"]).await?),
            Some("needs_input") => Err("the workflow asks for input, and only approvals can be given here".into()),
            Some("cancelled") => Ok("It is cancelled.".into()),
            Some(_) => Ok(format!("It has finished. Its output: {}", envelope["output"])),
            None => Err(text(&envelope["error"]["message"]).into_owned()),
        }
    }

    async fn pause(mut self, events: &Events<'_>, request: &Value) -> Result<String, JobError> {
        self.resume_token = text(&request["resumeToken"]).into_owned();
        let expires = Timestamp::now().checked_add(PAUSE_LIFETIME).unwrap_or(Timestamp::MAX);
        let id = events.ctx.store.ask(Asker::Paused(json!(self)), expires).await?;
        let items = Some(&request["items"]).filter(|items| items.as_array().is_some_and(|items| !items.is_empty()));
        let preview = text(request.get("preview").or(items).unwrap_or_default());
        let shown = format!("{} asks: {}\n{preview}", self.name, text(&request["prompt"]));
        let shown = events.ctx.snapshot.scrub(truncate(&shown, 3000).trim_end());
        let question = Text::from_iter([Piece::Value(shown), Piece::Own(format!("\n/approve {id} or /deny {id}"))]);
        events.send(ChatMessage::new(events.chat.clone().unwrap_or_else(Destination::last), question)).await?;
        Ok("It is paused, and the owner has been asked. It goes on by itself once they approve.".into())
    }
}
