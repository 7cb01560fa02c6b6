//! `/new`, `/reset`, `/stop`, `/compact`, `/model`, `/status`, `/approve`, `/deny`, `/answer`, and plugins' commands.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::agent::compaction;
use crate::agent::events::Events;
use crate::agent::session::Session;
use crate::event::action::{ChatMessage, ChatTurn};
use crate::event::{JobError, Text};
use crate::pattern;
use crate::store::{Answer, SessionState};

/// These are about the turn under way, so they do not queue behind it.
pub const URGENT: [&str; 6] = ["answer", "stop", "approve", "deny", "status", "help"];
const HELP: &str = "/new or /reset starts a new session, /stop cancels the turn, /compact summarises the history, \
    /model NAME picks a model, /status shows the session, /approve ID and /deny ID answer a gate's question, \
    /answer ID CHOICE a flow's.";

/// The name and the rest. What the owner only forwarded is no command.
pub fn parse(text: &Text) -> Option<(String, String)> {
    let whole = (!text.has_values()).then(|| text.to_string())?;
    let found = pattern!(r"(?s)^/([A-Za-z][\w-]*)(?:\s+(.*))?$").captures(whole.trim())?;
    Some((found[1].to_lowercase(), found.get(2).map_or("", |rest| rest.as_str()).to_owned()))
}

/// What follows `/answer`: a flow's id, and a choice as it is typed or as a button sends it.
pub fn read_answer(argument: &str) -> Option<(String, Answer)> {
    let (id, choice) = argument.split_once(char::is_whitespace)?;
    let pressed = |found: regex::Captures| Some(Answer::Button(found[1].parse().ok()?, found[2].parse().ok()?));
    let answer = pattern!(r"^#(\d+)\.(\d+)$").captures(choice).and_then(pressed).unwrap_or(Answer::Text(choice.into()));
    Some((id.to_lowercase(), answer))
}

/// The reply, or `None` when the message is for the agent.
pub async fn run(events: &Events<'_>, message: &ChatTurn) -> Result<Option<String>, JobError> {
    let Some((name, argument)) = parse(&message.text) else { return Ok(None) };
    let command = Command { events, message, name: &name, argument: &argument };
    Ok(Some(match name.as_str() {
        "new" | "reset" => command.start_afresh().await?,
        "stop" => command.stop().await?,
        "compact" => command.compact().await?,
        "model" => command.model().await?,
        "status" => command.status().await?,
        "help" | "start" => HELP.into(),
        "approve" | "deny" => command.answer().await?,
        "answer" => command.answer_flow().await?,
        _ => return command.of_plugin().await,
    }))
}

struct Command<'a> {
    events: &'a Events<'a>,
    message: &'a ChatTurn,
    name: &'a str,
    argument: &'a str,
}

impl Command<'_> {
    fn context(&self, session: &Session) -> Result<Value, JobError> {
        Ok(json!({
            "action": self.name, "sessionKey": session.key, "sessionId": session.state.id, "sessionEntry": session.entry(self.events)?,
            "commandSource": self.message.chat.channel, "senderId": self.message.sender_id,
        }))
    }

    async fn start_afresh(&self) -> Result<String, JobError> {
        let (mut session, has_started) = Session::open(self.events, 0).await?;
        let event = format!("command:{}", self.name);
        if self.events.is_heard(&event) {
            let mut context = self.context(&session)?;
            context["previousSessionEntry"] = context["sessionEntry"].clone();
            session.scope(self.events).announce(&event, || session.end_context(self.events, context)).await?;
        }
        let is_one_word = !self.argument.is_empty() && !self.argument.contains(char::is_whitespace);
        let named = || crate::agent::check_model(self.events.ctx.snapshot, &self.message.agent_id, self.argument).ok();
        let model = if is_one_word { named() } else { None };
        let next = SessionState { model: model.clone(), ..SessionState::fresh(Timestamp::now()) };
        if has_started {
            session.replace(self.events, next, self.name).await?
        } else {
            session.begin(self.events, next, None).await?
        }
        Ok(match model {
            Some(model) => format!("New session started, with {model}."),
            None if self.argument.is_empty() => "New session started.".into(),
            None => format!("New session started. What followed /{} was not sent: write it again.", self.name),
        })
    }

    async fn stop(&self) -> Result<String, JobError> {
        let ctx = self.events.ctx;
        let stopped = ctx.store.stop_session(self.message.session.clone(), Timestamp::now()).await?;
        ctx.services.cancellations.notify_one();
        if self.events.is_heard("command:stop") {
            let (session, _) = Session::open(self.events, 0).await?;
            let context = self.context(&session)?;
            session.scope(self.events).notify("command:stop", || context).await?;
        }
        Ok(if stopped.is_empty() { "Nothing is running." } else { "Stopped." }.into())
    }

    async fn answer(&self) -> Result<String, JobError> {
        let id = self.argument.split_whitespace().next().unwrap_or_default().to_lowercase();
        let approves = self.name == "approve";
        match self.events.ctx.store.answer(id, approves, Timestamp::now()).await? {
            None => Ok("No question with that id is open.".into()),
            Some(Value::Null) => Ok(if approves { "Approved." } else { "Denied." }.into()),
            Some(paused) => crate::agent::lobster::resume(self.events, paused, approves).await,
        }
    }

    async fn answer_flow(&self) -> Result<String, JobError> {
        let Some((id, answer)) = read_answer(self.argument) else { return Ok("Write /answer ID CHOICE.".into()) };
        Ok(match self.events.ctx.store.answer_flow(id, answer, Timestamp::now()).await? {
            Ok(choice) => format!("Answered: {choice}."),
            Err(why) => format!("Not answered: {why}."),
        })
    }

    async fn compact(&self) -> Result<String, JobError> {
        let (mut session, _) = Session::open(self.events, 0).await?;
        // Asked for by hand, it always shortens something.
        let keep = self.events.ctx.snapshot.conversation.keep_recent_tokens.min(compaction::tokens(&session) / 4);
        Ok(match compaction::compact(self.events, &mut session, keep, &mut Default::default()).await? {
            Some(done) => format!("Compacted from about {} to {} tokens.", done.tokens_before, done.tokens_after),
            None => "There is nothing to compact.".into(),
        })
    }

    fn model_of(&self, session: &Session) -> String {
        let agent = self.events.ctx.snapshot.agents.all.get(&self.message.agent_id);
        session.state.model.clone().or_else(|| agent?.models.first().cloned()).unwrap_or_else(|| "none".into())
    }

    async fn model(&self) -> Result<String, JobError> {
        let ctx = self.events.ctx;
        let (mut session, has_started) = Session::open(self.events, 0).await?;
        session.state.model = match self.argument.trim() {
            "" => return Ok(format!("Model: {}. /model NAME changes it.", self.model_of(&session))),
            "default" => None,
            chosen => match crate::agent::check_model(ctx.snapshot, &self.message.agent_id, chosen) {
                Ok(name) => Some(name),
                Err(error) => return Ok(format!("The model stays as it is: {}", error.why())),
            },
        };
        if has_started {
            ctx.store.write_session(session.write(Vec::new()), Timestamp::now()).await?;
        } else {
            session.ready(self.events, false).await?;
        }
        if self.events.is_heard("session:patch") {
            let payload = json!({
                "sessionEntry": session.entry(self.events)?,
                "patch": { "key": session.key, "model": session.state.model },
            });
            session.scope(self.events).notify("session:patch", || payload).await?;
        }
        Ok(format!("The model is now {}.", self.model_of(&session)))
    }

    async fn status(&self) -> Result<String, JobError> {
        let (session, _) = Session::open(self.events, 0).await?;
        let origins = Vec::from_iter(session.state.provenance.origins.iter().cloned()).join(", ");
        Ok(format!(
            "Session: {} ({})\nModel: {}\nHistory: {} messages, about {} tokens\nOutside text: {}",
            session.key,
            session.state.id,
            self.model_of(&session),
            session.history.len(),
            compaction::tokens(&session),
            if origins.is_empty() { "none".into() } else { format!("from {origins}, so tools ask first") },
        ))
    }

    async fn of_plugin(&self) -> Result<Option<String>, JobError> {
        let snapshot = self.events.ctx.snapshot;
        let position = |plugin: &crate::config::Plugin| {
            plugin.registered()?.commands.iter().position(|command| command == self.name)
        };
        let Some((plugin, index)) = snapshot.plugins.iter().find_map(|plugin| Some((plugin, position(plugin)?))) else {
            return Ok(None);
        };
        let (message, (session, _)) = (self.message, Session::open(self.events, 0).await?);
        let mut context =
            crate::pipeline::hook_view::caller(&message.chat.channel, &message.chat_id(), &message.sender_id);
        (context["agentId"], context["sessionKey"]) = (json!(message.agent_id), json!(message.session));
        (context["sessionId"], context["commandBody"]) = (json!(session.state.id), json!(message.text.to_string()));
        if !self.argument.is_empty() {
            context["args"] = self.argument.into();
        }
        let request = json!({ "verb": "command", "index": index, "context": context });
        let reply = plugin
            .invoke(snapshot, request, snapshot.cause(self.events.lineage.clone()), snapshot.scripts.handler_timeout)
            .await;
        Ok(Some(match reply.map(|reply| reply.value.unwrap_or_default()) {
            Ok(result) => {
                let text = result["text"].as_str().or(result.as_str());
                let text = text.filter(|text| !text.trim().is_empty());
                if result["continueAgent"] == true {
                    if let Some(text) = text {
                        self.events.send(ChatMessage::new(message.chat.clone(), Text::outside(text))).await?;
                    }
                    return Ok(None);
                }
                text.unwrap_or("Done.").to_owned()
            }
            Err(error) => format!("/{} failed: {error}", self.name),
        }))
    }
}
