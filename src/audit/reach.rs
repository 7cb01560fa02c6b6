//! What one action reaches, costs and causes, given the config.

use serde::Serialize;
use serde_json::{Value, json};

use super::cost::Bound;
use crate::agent::turn::{MAX_CORRECTIONS, MAX_ROUNDS};
use crate::agent::{granted_tools, privacy};
use crate::config::{Agent, Snapshot};
use crate::event::action::Destination;
use crate::event::{RuleId, Text, names};
use crate::rule::target::{Chat, Run, Target, Written};

/// One thing that a sender's text can reach.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reach {
    /// `model`, `tool`, `program`, `script`, `file`, `host`, `recipient`, `github`, `mail`, `mcp` or `memory`.
    pub kind: &'static str,
    pub name: String,
    /// An event's values have a part in the name.
    pub is_chosen: bool,
    /// Only a heartbeat gets there, once it has read the rule's wake, or its run's summary or error.
    pub is_by_heartbeat: bool,
    /// The rules that lead there, in order.
    pub via: Vec<RuleId>,
}

/// An event that an action causes.
pub struct Caused {
    pub name: String,
    /// The fields of its payload that are known.
    pub known: Value,
    pub times: Bound,
}

/// What taking one action once amounts to.
#[derive(Default)]
pub struct Effects {
    pub reaches: Vec<(&'static str, Written)>,
    pub heartbeat_reaches: Vec<(&'static str, Written)>,
    pub events: Vec<Caused>,
    /// For each model run: how many calls it may make, and the tokens that one may have.
    pub runs: Vec<(u64, u64)>,
    /// The same for the heartbeats that follow, which no `limit` of tokens counts.
    pub heartbeats: Vec<(u64, u64)>,
}

const OF_SESSION: [&str; 3] = ["session_start", "session_end", "session:auto-reset"];
const OF_CALL: [&str; 2] = ["model_call_started", "model_call_ended"];
const OF_COMPACTION: [&str; 4] =
    ["session:compact:before", "session:compact:after", "before_compaction", "after_compaction"];
const OF_TOOL: [&str; 3] = [names::BEFORE_TOOL_CALL, names::TOOL_RESULT_PERSIST, "after_tool_call"];
const OF_MESSAGE: [&str; 4] = [names::REPLY_PAYLOAD_SENDING, names::MESSAGE_SENDING, "message:sent", "message_sent"];

/// The config, and whether a chain may hold only the owner's text.
#[derive(Clone, Copy)]
pub struct AuditContext<'a> {
    pub snapshot: &'a Snapshot,
    pub may_be_owners: bool,
}

impl<'a> AuditContext<'a> {
    /// `inherits` says that the event may name an agent, which is then the default.
    fn agents(self, written: &Option<Written>, inherits: bool) -> impl Iterator<Item = (&'a String, &'a Agent)> {
        let (agents, policy) = (&self.snapshot.agents, &self.snapshot.rules.policy);
        let fixed = written.as_ref().filter(|it| !it.is_chosen).map(|it| it.source.to_lowercase());
        let fixed = fixed.map(|id| if agents.all.contains_key(&id) { id } else { agents.default.clone() });
        let is_chosen = written.is_some();
        agents.all.iter().filter(move |(id, _)| match &fixed {
            Some(fixed) => *id == fixed,
            None => **id == agents.default || inherits || is_chosen && (self.may_be_owners || policy.allows_agent(id)),
        })
    }

    /// Those that a run may have. Without `is_untrusted`, also those that it has on the owner's text alone.
    pub fn tools(self, run: &Run, inherits: bool, is_untrusted: bool) -> Vec<String> {
        let mut names = indexmap::IndexSet::new();
        for (id, agent) in self.agents(&run.agent, inherits) {
            for is_untrusted in [true, is_untrusted] {
                names.extend(granted_tools(self.snapshot, id, agent, run.tools.as_deref(), is_untrusted));
            }
        }
        names.into_iter().collect()
    }

    pub fn effects(self, target: &Target, rule: &RuleId, inherits: bool) -> Effects {
        let mut effects = Effects::default();
        let mut reach = |kind, name: &str| effects.reaches.push((kind, Written::fixed(name)));
        match target {
            Target::Host(host, _) => reach("host", host),
            Target::Program(program) => reach("program", program),
            Target::Script(script) => reach("script", script),
            Target::Github { operation, .. } => reach("github", operation),
            Target::Mail => reach("mail", "the event's own mail"),
            Target::Mcp(tool) => reach("mcp", tool),
            Target::Sender(_) => reach("recipient", "the sender"),
            Target::File(file) => effects.reaches.push(("file", file.clone())),
            Target::Memory(key) => effects.reaches.push(("memory", key.clone())),
            Target::Emit(name, known) => {
                effects.events.push(Caused { name: name.clone(), known: known.clone(), times: Bound::Of(1) })
            }
            Target::Chat(chat, _) => effects.send(chat, Bound::Of(1)),
            Target::Wake(agent) => self.heartbeat(agent, inherits, &mut effects),
            Target::Judge(model) => {
                let window = self.models(
                    &Run { model: model.clone().map(Written::fixed), ..Run::default() },
                    true,
                    &mut effects,
                );
                effects.runs.push((1, window));
            }
            Target::Run(run) => {
                let cost = self.turn(run, inherits, &mut effects);
                effects.runs.push(cost);
                if run.is_summed_up {
                    self.heartbeat(&run.agent, inherits, &mut effects);
                }
            }
        }
        if !matches!(target, Target::Emit(..) | Target::Memory(_) | Target::Sender(_) | Target::Judge(_)) {
            // A delivery or a summary can fail too.
            let ends = [(names::JOB_DONE, 1), (names::JOB_FAILED, 3)];
            effects.events.extend(ends.map(|(name, times)| Caused {
                name: name.into(),
                known: json!({ "rule": rule }),
                times: Bound::Of(times),
            }));
        }
        effects
    }

    /// Lists them, and gives the largest window.
    fn models(self, run: &Run, inherits: bool, effects: &mut Effects) -> u64 {
        let (models, mut window) = (&self.snapshot.models, 0);
        for (_, agent) in self.agents(&run.agent, inherits) {
            let fixed = run.model.as_ref().filter(|it| !it.is_chosen).map(|it| models.qualified(&it.source, agent));
            for name in fixed.iter().chain(agent.models.iter().skip(usize::from(fixed.is_some()))) {
                window = window.max(models.resolve(name).map_or(0, |model| model.context_window));
                effects.reaches.push(("model", Written::fixed(models.full_name(name))));
            }
        }
        if let Some(chosen) = run.model.as_ref().filter(|it| it.is_chosen) {
            window = models.largest_window();
            effects.reaches.push(("model", chosen.clone()));
        }
        window.into()
    }

    fn turn(self, run: &Run, inherits: bool, effects: &mut Effects) -> (u64, u64) {
        let once = [names::AGENT_BOOTSTRAP].into_iter().chain(names::OF_CONVERSATION).chain(OF_SESSION);
        if self.snapshot.upstream.is_some() {
            effects.reaches.push(("model", Written::fixed("OpenClaw's agent, with its tools")));
            run.reply.iter().for_each(|chat| effects.send(chat, Bound::Of(1)));
            effects.cause(once.chain(OF_CALL).chain(OF_TOOL), Bound::Unbounded);
            return (u64::MAX, u64::MAX);
        }
        let (window, tools) = (self.models(run, inherits, effects), self.tools(run, inherits, !self.may_be_owners));
        let rounds = if !tools.is_empty() {
            MAX_ROUNDS as u64
        } else {
            1 + u64::from(if run.has_form { MAX_CORRECTIONS } else { 0 })
        };
        effects.cause(once.chain(OF_COMPACTION.into_iter().filter(|_| run.is_persistent)), Bound::Of(1));
        effects.cause(OF_CALL, Bound::Of(rounds));
        effects.cause(OF_TOOL.into_iter().filter(|_| !tools.is_empty()), Bound::Unbounded);
        if tools.iter().any(|tool| tool == "message") {
            effects.cause(OF_MESSAGE, Bound::Unbounded);
        }
        effects.reaches.extend(tools.into_iter().map(|tool| ("tool", Written::fixed(tool))));
        run.reply.iter().for_each(|chat| effects.send(chat, Bound::Of(1)));
        (rounds + u64::from(run.is_persistent), window)
    }

    fn heartbeat(self, agent: &Option<Written>, inherits: bool, effects: &mut Effects) {
        let (mut most, direct) = ((0, 0), effects.reaches.len());
        for (id, agent) in self.agents(agent, inherits) {
            let (model, reply) = (agent.heartbeat.model.clone().map(Written::fixed), heartbeat_chat(agent));
            let run = Run { agent: Some(Written::fixed(id)), model, reply, is_persistent: true, ..Run::default() };
            let (calls, window) = self.turn(&run, false, effects);
            most = (calls.max(most.0), window.max(most.1));
        }
        effects.heartbeat_reaches.extend(effects.reaches.drain(direct..));
        effects.heartbeats.push(most);
    }

    pub fn heartbeat_chats(self, agent: &Option<Written>, inherits: bool) -> Vec<Chat> {
        self.agents(agent, inherits).filter_map(|(_, agent)| heartbeat_chat(agent)).collect()
    }

    /// Whether someone other than the owner may read what is sent there.
    pub fn is_others(self, Chat { channel, to }: &Chat) -> bool {
        let destination =
            Destination::new(channel.source.to_lowercase(), to.as_ref().map(|to| Text::with_references(&to.source)));
        channel.is_chosen
            || to.as_ref().is_some_and(|to| to.is_chosen)
            || !privacy::is_owners(self.snapshot, &destination)
    }
}

impl Effects {
    fn cause<'n>(&mut self, names: impl IntoIterator<Item = &'n str>, times: Bound) {
        self.events.extend(names.into_iter().map(|name| Caused { name: name.into(), known: Value::Null, times }));
    }

    fn send(&mut self, chat: &Chat, times: Bound) {
        self.reaches.push(("recipient", recipient(chat)));
        self.cause(OF_MESSAGE, times);
    }
}

fn heartbeat_chat(agent: &Agent) -> Option<Chat> {
    let Destination { channel, to, .. } = agent.heartbeat.destination.as_ref()?;
    Some(Chat { channel: Written::fixed(channel), to: to.as_ref().map(|to| Written::fixed(to.to_string())) })
}

/// Whether an event that a run causes may hold what its model read or said.
pub fn holds_reply(event: &str) -> bool {
    ![names::JOB_FAILED].iter().chain(&OF_SESSION).chain(&OF_CALL).any(|name| *name == event)
}

pub fn recipient(Chat { channel, to }: &Chat) -> Written {
    match to {
        Some(to) => Written {
            source: format!("{} {}", channel.source, to.source),
            is_chosen: channel.is_chosen || to.is_chosen,
        },
        None => channel.clone(),
    }
}
