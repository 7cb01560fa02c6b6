//! One item of a rule's `actions` or `steps`: an action, and the keys beside it.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::actions::{ActionSpec, ActionTemplate};
use super::compile::Compiler;
use super::matcher::{Matcher, Stage};
use super::spec::{Name, OnError, RepeatSpec, RetrySpec, digest};
use super::storm::Storm;
use crate::diag::{Diagnostic, nearest};
use crate::document::{Entry, Kind, Node, Spanned, Switchable, nested, refuse};
use crate::event::plan::{Fault, Pacing};
use crate::inline_schema;
use crate::lang::Scope;
use crate::lang::script::{self, Library};

const KEYS: [&str; 6] = ["when", "id", "onError", "retry", "maxAge", "repeat"];

/// A step as it is written.
pub struct StepSpec {
    pub keys: StepKeys,
    pub action: Spanned<ActionSpec>,
    /// Of its action.
    pub digest: String,
}

/// The keys beside an action. All but `when` are for `steps` alone.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepKeys {
    /// A Rhai expression. If it is false, this action is skipped.
    pub when: Option<Name>,
    /// Names the step's result.
    pub id: Option<Name>,
    /// `stop`, the default, or `continue`.
    pub on_error: Option<OnError>,
    /// As the rule's, for this step.
    pub retry: Option<Switchable<RetrySpec>>,
    /// Its job fails if it has not run by then, as while it is paused.
    pub max_age: Option<crate::document::Period>,
    /// Performs the step at once, and then again.
    pub repeat: Option<RepeatSpec>,
}

impl<'de> Deserialize<'de> for StepSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = Node::deserialize(deserializer)?;
        let (beside, action): (Vec<_>, Vec<_>) =
            node.entries().iter().cloned().partition(|it| KEYS.contains(&it.key.as_str()));
        for Entry { key, .. } in action.iter().filter(|entry| action.len() > 1 && *entry.key != "reply") {
            if let Some(meant) = nearest(key, KEYS).or((**key == "if").then_some("when")) {
                let problem = Diagnostic::error("unknown-key", format!("unknown key `{}`", **key)).at(&key.span);
                return Err(refuse(problem.help(format!("did you mean `{meant}`?"))));
            }
        }
        if let Some(Entry { key, value }) = beside.first().filter(|_| action.is_empty()) {
            let problem =
                Diagnostic::error("missing-key", format!("this `{}` has no action beside it", **key)).at(&value.span);
            return Err(refuse(problem.help("put the action in the same list item, without a `-` of its own")));
        }
        let action = if beside.is_empty() { node.clone() } else { node.with(Kind::Map(action)) };
        Ok(Self { keys: nested(&node.with(Kind::Map(beside)))?, digest: digest(&action), action: nested(&action)? })
    }
}

inline_schema!(StepSpec, |generator| {
    let (mut schema, keys) = (ActionSpec::json_schema(generator), StepKeys::json_schema(generator).to_value());
    for action in schema.get_mut("oneOf").and_then(Value::as_array_mut).into_iter().flatten() {
        // An editor shows a key's description, and not that of the choice around it.
        let about = action["description"].clone();
        action["properties"]
            .as_object_mut()
            .into_iter()
            .flatten()
            .for_each(|(_, own)| own["description"] = about.clone());
        KEYS.into_iter().for_each(|key| action["properties"][key] = keys["properties"][key].clone());
        action["properties"]["when"]["type"] = "string".into();
    }
    schema
});

/// A compiled step.
pub struct Step {
    pub name: &'static str,
    /// Empty when there is no `when`.
    pub when: Matcher,
    /// Whether its `when` reads `batch`.
    pub asks_about_batch: bool,
    pub action: ActionTemplate,
    /// Whether its action holds text of the event.
    pub reads_event: bool,
    /// Whether a value chooses its channel, its `to`, its `thread`, its agent or a session that lasts.
    pub picks_recipient: bool,
    pub in_flow: FlowSettings,
}

/// What only a step of a flow has.
#[derive(Default)]
pub struct FlowSettings {
    pub id: Option<String>,
    /// What a flow finds it by after a reload.
    pub key: String,
    /// `onError: continue`
    pub is_tolerant: bool,
    /// Whether a later step reads its result.
    pub is_read: bool,
    pub pacing: Pacing,
    pub repeat: Option<RepeatSpec>,
}

impl Compiler<'_> {
    /// An item of `actions`.
    pub fn action(&mut self, spec: StepSpec, events: &[String], storm: &Storm) -> Option<Step> {
        let StepKeys { id, on_error, retry, max_age, repeat, .. } = &spec.keys;
        if id.is_some() || on_error.is_some() || retry.is_some() || max_age.is_some() || repeat.is_some() {
            let problem = Diagnostic::error(
                "not-a-flow",
                "`id`, `onError`, `retry`, `maxAge` and `repeat` stand only beside a step",
            );
            self.problems.push(problem.at(&spec.action.span).help("write `steps` in place of `actions`"));
        }
        let span = spec.action.span.clone();
        let is_response = matches!(*spec.action, ActionSpec::Respond(_));
        let compile = |compiler: &mut Self| compiler.step(&spec.keys.when, spec.action, events);
        let step = if is_response { self.without_storing(compile) } else { compile(self) }?;
        self.check_batch_is_read(storm, &step, &span, spec.keys.when.as_ref());
        Some(step)
    }

    pub fn step(&mut self, when: &Option<Name>, action: Spanned<ActionSpec>, events: &[String]) -> Option<Step> {
        (self.reads_event, self.reads_batch, self.picks_recipient) = (false, false, false);
        Some(Step {
            name: (&action.value).into(),
            when: Matcher(when.iter().filter_map(|when| self.when(when)).collect()),
            asks_about_batch: when.as_ref().is_some_and(|when| script::reads_batch(when)),
            action: action.value.compile(self, events, &action.span)?,
            reads_event: self.reads_event,
            picks_recipient: self.picks_recipient,
            in_flow: FlowSettings::default(),
        })
    }
}

impl Step {
    /// How a message names it. `position` is its place in its rule.
    pub fn label(&self, position: usize) -> String {
        match &self.in_flow.id {
            Some(id) => format!("step `{id}`"),
            None if self.in_flow.key.is_empty() => format!("action {} (`{}`)", position + 1, self.name),
            None => format!("step {} (`{}`)", position + 1, self.name),
        }
    }

    /// Why it is skipped, if its `when` does not hold.
    pub fn skipped(&self, position: usize, scope: &Scope, library: &Library) -> Result<Option<String>, Fault> {
        let test =
            if matches!(self.action, ActionTemplate::Respond(_)) { Matcher::test_request } else { Matcher::test };
        match test(&self.when, Stage::Script, scope, library, &mut Vec::new()) {
            Ok(miss) => Ok(miss.map(|miss| {
                let when = miss.wanted.as_str().unwrap_or_default();
                format!("{} is skipped, as its `when` does not hold: {when}", self.label(position))
            })),
            Err(why) => Err(Fault::Error(format!("{}: {why}", self.label(position)))),
        }
    }
}
