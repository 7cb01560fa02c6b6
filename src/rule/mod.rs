//! Rules: the form people write (`spec`), the form that runs ([`RuleSet`]), and the pure step from event to plan.

mod actions;
pub mod compile;
mod eval;
pub mod guard;
mod index;
mod lint;
mod listener;
mod matcher;
mod options;
pub mod outline;
mod policy;
pub mod presets;
mod render;

pub mod spec;
mod step;
pub mod storm;
pub mod target;
mod transform;

use std::time::Duration;

use jiff::tz::TimeZone;

use self::actions::ActionTemplate;
use crate::diag::Span;
use crate::event::action::{ScriptCall, ScriptRef};
use crate::event::plan::Pacing;
use crate::event::{RuleId, Selection, names};
use crate::lang::FieldPath;
use crate::lang::clock::Clock;
use crate::lang::script::{Expression, Library};
use crate::lang::template::Template;

pub use actions::memory;
pub use eval::direct::DIRECT_PATHS;
pub use policy::{ChannelInfo, Policy, ToolFilter};

/// The compiled and indexed rules. It is immutable: a reload builds a new one and swaps it whole.
pub struct RuleSet {
    /// In the order they are tried.
    rules: Vec<Rule>,
    /// How many of them the user wrote or asked for. The built-in notices and the flows' listeners come after those.
    chosen: usize,
    index: index::Index,
    library: Library,
    pub policy: Policy,
    /// Whether a request must be kept as it came.
    pub has_transforms: bool,
}

/// A compiled rule.
pub struct Rule {
    pub id: RuleId,
    /// What the store knows it by: its `id`, or if it was given none, its content. Never its position.
    pub key: RuleId,
    pub about: Option<String>,
    pub span: Span,
    pub priority: i32,
    /// Names and families of the events that it listens for.
    pub events: Vec<String>,
    /// The webhook paths that it names.
    pub paths: Vec<String>,
    /// Why it cannot run. It keeps its place, so that its events never fall to another rule.
    pub broken: Option<String>,
    pub storm: storm::Storm,
    schedule: Option<Clock>,
    matcher: matcher::Matcher,
    /// What it reads of the payload.
    selection: Selection,
    for_each: Option<ForEach>,
    vars: Vec<(String, Expression)>,
    transform: Option<ScriptRef>,
    dedupe: Option<Dedupe>,
    continues: bool,
    /// Whether its actions hold text of the event.
    passes_event_on: bool,
    pacing: Pacing,
    timezone: TimeZone,
    steps: Vec<step::Step>,
    pub is_enabled: bool,
    /// It is one of `hooks.mappings`.
    is_mapping: bool,
    /// With one, `steps` run one after another.
    pub flow: Option<Flow>,
    pub absent: Option<storm::Absent>,
    /// For the hidden rule of a `wait.for` or a `cancelOn`.
    listening: Option<listener::Listening>,
    /// The chat commands that it matches.
    commands: Vec<String>,
    /// How the keys that it recalls start.
    recalls: Vec<String>,
    /// Its own words for why it stayed silent, by the field that missed.
    because: indexmap::IndexMap<String, String>,
}

/// What a rule with `steps` has besides.
pub struct Flow {
    cancel_on: Vec<listener::Listener>,
    singleton: Option<(Option<Template>, crate::event::flow::SingletonMode)>,
    /// The digests of its `wait.for` and `cancelOn`.
    pub listeners: String,
}

struct Dedupe {
    key: Option<Template>,
    value: Option<Template>,
    window: Duration,
}

struct ForEach {
    written: std::sync::Arc<str>,
    path: FieldPath,
    without_list: WithoutList,
}

/// What a `forEach` rule does with an event that lacks the list.
#[derive(Clone, Copy, PartialEq)]
enum WithoutList {
    Miss,
    /// As OpenClaw's mappings do: the request is theirs, and nothing happens.
    Own,
    /// The fan-out was implied, not asked for.
    RunOnce,
}

impl RuleSet {
    /// Those that the user wrote or asked for.
    pub fn rules(&self) -> &[Rule] {
        &self.rules[..self.chosen]
    }

    pub fn rule(&self, id: &str) -> Option<&Rule> {
        self.index.position(id).map(|position| &self.rules[position])
    }

    pub fn by_key(&self, key: &str) -> Option<&Rule> {
        self.rule(key).filter(|rule| *rule.key == *key)
    }

    pub fn names_path(&self, path: &str) -> bool {
        self.index.names_path(path)
    }

    /// What the rules read of a request on this path. `None` for the built-in paths, which read all.
    pub fn selection(&self, path: &str) -> Option<&Selection> {
        (!DIRECT_PATHS.contains(&path)).then(|| self.index.selection(path))
    }

    /// The transform that an event on this path may wait for.
    pub fn transform_at(&self, path: &str) -> Option<&str> {
        self.index.transform_at(path)
    }

    /// Whether the path is that of one of `hooks.mappings`, or at least not a rule file's.
    pub fn is_mapped(&self, path: &str, has_endpoint: bool) -> bool {
        self.index.is_mapped(path).unwrap_or(!has_endpoint && self.index.is_mapped_elsewhere)
    }

    /// Whether some rule may match on a path that it does not name.
    pub fn hears_any_path(&self) -> bool {
        self.index.hears_any_path()
    }

    pub fn scheduled(&self) -> impl Iterator<Item = (&Rule, &Clock)> {
        let rules = self.index.scheduled().iter().map(|position| &self.rules[*position]);
        rules.filter_map(|rule| Some((rule, rule.schedule.as_ref()?)))
    }

    pub fn has_command(&self, name: &str) -> bool {
        self.rules.iter().any(|rule| rule.is_enabled && rule.commands.iter().any(|command| command == name))
    }

    pub fn listens_for(&self, event: &str) -> bool {
        self.index.listens_for(event)
    }
}

impl Rule {
    /// One that matches each of these events, leaves it to other rules too, and does nothing.
    fn blank(id: RuleId, span: Span, events: Vec<String>, timezone: TimeZone) -> Self {
        Self {
            key: id.clone(),
            id,
            about: None,
            span,
            priority: 0,
            events,
            paths: Vec::new(),
            broken: None,
            storm: storm::Storm::default(),
            schedule: None,
            matcher: matcher::Matcher::default(),
            selection: Selection::default(),
            for_each: None,
            vars: Vec::new(),
            transform: None,
            dedupe: None,
            continues: true,
            passes_event_on: false,
            pacing: Pacing::default(),
            timezone,
            steps: Vec::new(),
            is_enabled: true,
            is_mapping: false,
            flow: None,
            absent: None,
            listening: None,
            commands: Vec::new(),
            recalls: Vec::new(),
            because: Default::default(),
        }
    }

    pub fn hears(&self, event: &str) -> bool {
        self.events.iter().any(|listened| names::covers(listened, event))
    }

    /// Whether one of its actions can change the payload of an event that its source waits for.
    pub fn changes_payload(&self) -> bool {
        self.steps.iter().any(|step| step.action.changes_payload())
    }

    /// How long a sender is kept waiting for its flow's `respond`, if it has one.
    pub fn response_timeout(&self) -> Option<Duration> {
        let responses = self.steps.iter().filter(|_| self.flow.is_some());
        responses
            .filter_map(|step| if let ActionTemplate::Respond(it) = &step.action { Some(it.timeout) } else { None })
            .max()
    }

    /// The ids of its steps, each with whether a later one reads its result.
    pub fn step_ids(&self) -> impl Iterator<Item = (&str, bool)> {
        self.steps.iter().filter_map(|step| Some((step.in_flow.id.as_deref()?, step.in_flow.is_read)))
    }

    /// The names of the events that it emits.
    fn emitted_events(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter_map(|step| match &step.action {
            ActionTemplate::Emit(name, _) => Some(name.as_str()),
            _ => None,
        })
    }

    pub fn action_names(&self) -> Vec<&'static str> {
        self.steps.iter().map(|step| step.name).collect()
    }

    /// Whether its `match` has a `not` on a JSONPath that may select several nodes.
    pub fn negates_many(&self) -> bool {
        self.matcher.negates_many()
    }

    /// The fields that its actions read. A flow's later steps get all, as they may be edited while it waits.
    pub fn fields_for_batch(&self) -> Option<&Selection> {
        self.flow.is_none().then_some(&self.selection)
    }

    /// How many `agent` steps its flow has.
    pub fn flow_runs(&self) -> u64 {
        let runs = self.steps.iter().filter(|step| self.flow.is_some() && step.name == "agent");
        runs.count() as u64
    }

    pub fn because(&self, field: &str) -> Option<&str> {
        self.because.get(field).map(String::as_str)
    }

    pub fn max_age(&self) -> Option<Duration> {
        self.pacing.max_age_ms.map(Duration::from_millis)
    }

    pub fn describe(&self) -> serde_json::Value {
        serde_json::json!({
            "id": self.id, "about": self.about, "events": self.events, "paths": self.paths, "actions": self.action_names(),
            "schedule": self.schedule.as_ref().map(|clock| &clock.written), "priority": self.priority, "source": self.span.place(), "broken": self.broken,
            "enabled": self.is_enabled, "flow": self.flow.is_some(),
        })
    }

    /// The scripts that it calls, each with whether it is a transform.
    pub fn scripts(&self) -> impl Iterator<Item = (&ScriptRef, bool)> {
        let handlers = self.steps.iter().filter_map(|step| match &step.action {
            ActionTemplate::Script(ScriptCall::Handler(script)) => Some((script, false)),
            _ => None,
        });
        self.transform.iter().map(|script| (script, true)).chain(handlers)
    }

    /// What its scripts are called in the log.
    pub fn script_label(&self) -> RuleId {
        compile::owner(&self.id).unwrap_or_else(|| self.id.clone())
    }

    /// For each of its `agent` actions, the agent and the model, as far as it names them outright.
    pub fn runs(&self) -> impl Iterator<Item = (Option<&str>, Option<&str>)> {
        self.steps.iter().filter_map(|step| match &step.action {
            ActionTemplate::Agent(run) => Some((run.fixed_agent(), run.fixed_model())),
            _ => None,
        })
    }

    /// The models that it names outright.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        self.runs().filter_map(|(_, model)| model)
    }
}

/// A webhook path without the slashes around it.
pub fn normal_path(path: &str) -> &str {
    path.trim().trim_matches('/')
}
