//! What a rule's actions act on, and which events can reach it, as far as the rule alone tells.

use serde_json::Value;

use super::actions::ActionTemplate;
use super::matcher::Test;
use super::render::JsonTemplate;
use super::{Rule, RuleSet};
use crate::event::action::{LAST, ScriptCall};
use crate::event::{Format, names};
use crate::lang::template::Template;

/// A name as its rule writes it.
#[derive(Clone, Default)]
pub struct Written {
    pub source: String,
    /// A value, or a transform, has a part in it.
    pub is_chosen: bool,
}

impl Written {
    pub fn fixed(source: impl Into<String>) -> Self {
        Self { source: source.into(), is_chosen: false }
    }

    pub(super) fn of(template: &Template) -> Self {
        Self { source: template.source.trim().to_owned(), is_chosen: template.shape.has_values() }
    }

    fn by_transform() -> Self {
        Self { source: "any".into(), is_chosen: true }
    }
}

/// A channel and a chat on it.
#[derive(Clone)]
pub struct Chat {
    pub channel: Written,
    pub to: Option<Written>,
}

impl Chat {
    pub(super) fn of(channel: &Option<Template>, to: &Option<Template>) -> Self {
        Self { channel: channel.as_ref().map_or(Written::fixed(LAST), Written::of), to: to.as_ref().map(Written::of) }
    }

    fn by_transform() -> Self {
        Self { channel: Written::by_transform(), to: None }
    }
}

/// What an `agent` action may use.
#[derive(Clone, Default)]
pub struct Run {
    pub agent: Option<Written>,
    pub model: Option<Written>,
    pub tools: Option<Vec<String>>,
    pub files: Vec<String>,
    pub reply: Option<Chat>,
    pub has_form: bool,
    pub is_persistent: bool,
    pub session: Option<Written>,
    /// It leaves a summary for the main session.
    pub is_summed_up: bool,
}

/// What one action acts on.
#[derive(Clone)]
pub enum Target {
    Run(Box<Run>),
    /// With its agent.
    Wake(Option<Written>),
    /// A model that judges for a gate.
    Judge(Option<String>),
    /// With whether values go into the message.
    Chat(Chat, bool),
    /// With whether values go into the request.
    Host(String, bool),
    Program(String),
    Script(String),
    File(Written),
    /// With what it does there.
    Github {
        operation: String,
        writes: bool,
    },
    Mail,
    Mcp(String),
    /// With the fields of its payload that are always the same.
    Emit(String, Value),
    /// With its key.
    Memory(Written),
    /// With whether values go into the answer.
    Sender(bool),
}

impl super::step::Step {
    fn most_rounds(&self) -> u64 {
        self.in_flow.repeat.as_ref().map_or(1, |repeat| repeat.times.get().into())
    }
}

impl Rule {
    /// In order, each with how often one firing may take it.
    pub fn targets(&self) -> Vec<(Target, u64)> {
        let of_step = |step: &super::step::Step| {
            let target = match &step.action {
                ActionTemplate::Job(job) => job.target(),
                ActionTemplate::Agent(run) => super::actions::JobTemplate::target(&**run),
                ActionTemplate::Question(question) => question.target(),
                ActionTemplate::Consult(consult) => consult.target(),
                ActionTemplate::Memory(change) => change.target(),
                ActionTemplate::Emit(name, payload) => {
                    Target::Emit(name.clone(), payload.as_deref().map(JsonTemplate::fixed_fields).unwrap_or_default())
                }
                ActionTemplate::Respond(response) => Target::Sender(!response.is_fixed()),
                ActionTemplate::Script(ScriptCall::Handler(script)) => {
                    Target::Script(script.module.display().to_string())
                }
                ActionTemplate::Script(ScriptCall::Plugin { id, .. }) => Target::Script(format!("the plugin {id}")),
                _ => return None,
            };
            Some((target, step.most_rounds()))
        };
        let targets = self.steps.iter().filter_map(of_step);
        let Some(script) = &self.transform else { return targets.collect() };
        // A transform may choose the agent, the model and the chat, and turn a wake into a run.
        let chosen = |run: Run| {
            let (agent, model) = (Some(Written::by_transform()), Some(Written::by_transform()));
            Target::Run(Box::new(Run {
                agent,
                model,
                reply: Some(Chat::by_transform()),
                is_persistent: true,
                is_summed_up: true,
                ..run
            }))
        };
        let overridden = targets.map(|(target, times)| match target {
            Target::Run(run) => (chosen(*run), times),
            Target::Wake(_) => (chosen(Run::default()), times),
            Target::Chat(..) => (Target::Chat(Chat::by_transform(), true), times),
            other => (other, times),
        });
        let implied = self.steps.is_empty().then(|| (chosen(Run::default()), 1));
        [(Target::Script(script.module.display().to_string()), 1)]
            .into_iter()
            .chain(overridden)
            .chain(implied)
            .collect()
    }

    /// `is_verified` says that the path has a proof of its own.
    pub fn may_hear_path(&self, path: &str, is_verified: bool) -> bool {
        self.hears(names::WEBHOOK)
            && self.matcher.allows_path(path)
            && (self.paths.iter().any(|own| own == path) || !is_verified && !self.matcher.is_bound_to_paths())
    }

    /// The paths that it hears, unless it may hear any.
    pub fn only_paths(&self) -> Option<Vec<&str>> {
        self.matcher.is_bound_to_paths().then(|| self.paths.iter().map(String::as_str).collect())
    }

    /// The texts of which this field of the payload must be one, if it has such a condition.
    pub fn only_texts_in(&self, name: &str) -> Option<Vec<&str>> {
        self.matcher.0.iter().find_map(|test| {
            let Test::Payload(field) = test else { return None };
            let (_, values) = field.choices().filter(|(path, _)| path.0 == [name])?;
            values.into_iter().map(Value::as_str).collect()
        })
    }

    /// Whether its plain conditions on these fields of the payload hold.
    pub fn may_match(&self, known: &Value) -> bool {
        let is_known = |path: &[String]| matches!(path, [field] if known.get(field).is_some());
        !self.matcher.0.iter().any(|test| {
            matches!(test, Test::Payload(field) if is_known(field.path()) && matches!(field.test(known, Format::Json, &mut Vec::new()), Ok(Some(_))))
        })
    }

    pub fn fans_out(&self) -> bool {
        self.for_each.is_some()
    }

    pub fn recalls_anything(&self) -> bool {
        !self.recalls.is_empty()
    }

    pub fn uses_memory(&self) -> bool {
        self.recalls_anything() || self.steps.iter().any(|step| matches!(step.action, ActionTemplate::Memory(_)))
    }

    /// Whether it may recall a key that is written like this.
    pub fn may_recall(&self, key: &str) -> bool {
        self.recalls.iter().any(|start| key.starts_with(start))
    }

    pub fn is_gate(&self) -> bool {
        self.steps.iter().any(|step| step.action.decides())
    }

    /// Its limit, unless values choose the key, so that there is no end of them. None holds a gate.
    pub fn whole_limit(&self) -> Option<crate::event::storm::Limit> {
        self.storm.limit.filter(|_| !self.is_gate() && self.storm.limit_key.as_ref().is_none_or(Template::is_fixed))
    }

    /// For how many hours its flows can gather at their waits, to go on all at once. `None` if there is no bound.
    pub fn gathering_hours(&self) -> Option<u64> {
        let hours = |step: &super::step::Step| {
            let timeout = match &step.action {
                ActionTemplate::Wait(wait) => wait.gathers_for()?,
                ActionTemplate::Question(question) => question.timeout,
                _ => return Some(0),
            };
            timeout.as_secs().div_ceil(3600).checked_mul(step.most_rounds())
        };
        let before_last = self.steps.split_last().map_or(&[][..], |(_, earlier)| earlier);
        before_last.iter().try_fold(0, |sum: u64, step| sum.checked_add(hours(step)?))
    }

    /// How many events one firing may stand for, each of which may get a run of its own.
    pub fn most_members(&self) -> u64 {
        const DIGEST: u64 = 5000;
        match &self.storm.batch {
            _ if !self.storm.takes_each() => 1,
            Some((_, batching)) if !self.storm.digests_overflow() => batching.max.into(),
            _ => DIGEST,
        }
    }
}

impl RuleSet {
    /// Whether the user wrote it or asked for it.
    pub fn is_chosen(&self, rule: &Rule) -> bool {
        self.index.position(&rule.id).is_some_and(|position| position < self.chosen)
    }

    /// The rules that hear one of these events, or what those rules emit.
    pub fn reached_from(&self, events: &[&str]) -> Vec<&Rule> {
        let (mut names, mut reached) = (indexmap::IndexSet::<&str>::from_iter(events.iter().copied()), Vec::new());
        let mut at = 0;
        while let Some(&name) = names.get_index(at) {
            for rule in self.rules().iter().filter(|rule| rule.is_enabled && rule.hears(name)) {
                reached.push(rule);
                names.extend(rule.emitted_events());
            }
            at += 1;
        }
        reached
    }

    /// All that can run, with the built-in notices. A flow's listener is given with its flow, and as `true`.
    pub fn hearers(&self) -> impl Iterator<Item = (&Rule, &Rule, bool)> {
        let all = self.rules.iter().filter_map(|hearer| match hearer.listening {
            Some(_) => Some((hearer, self.rule(&hearer.id)?, true)),
            None => Some((hearer, hearer, false)),
        });
        all.filter(|(_, rule, _)| rule.is_enabled && rule.broken.is_none())
    }
}
