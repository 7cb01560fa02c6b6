//! One item of a rule's `actions`: an action, and the condition under which it is taken.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::actions::{ActionSpec, ActionTemplate};
use super::compile::Compiler;
use super::matcher::{Matcher, Stage};
use super::spec::Name;
use super::storm::Storm;
use crate::diag::{Diagnostic, nearest};
use crate::document::{Entry, Node, Spanned, nested, refuse};
use crate::event::plan::Fault;
use crate::inline_schema;
use crate::lang::Scope;
use crate::lang::script::{self, Library};

/// A step as it is written.
pub struct StepSpec {
    pub when: Option<Name>,
    pub action: Spanned<ActionSpec>,
}

impl<'de> Deserialize<'de> for StepSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = Node::deserialize(deserializer)?;
        let is_slip =
            |entry: &&Entry| *entry.key != "when" && (*entry.key == "if" || nearest(&entry.key, ["when"]).is_some());
        if let Some(Entry { key, .. }) = node.entries().iter().find(is_slip) {
            let problem = Diagnostic::error("unknown-key", format!("unknown key `{}`", **key)).at(&key.span);
            return Err(refuse(problem.help("did you mean `when`?")));
        }
        match node.get("when") {
            None => Ok(Self { when: None, action: nested(&node)? }),
            Some(when) if node.entries().len() == 1 => {
                let problem = Diagnostic::error("missing-key", "this `when` has no action beside it").at(&when.span);
                Err(refuse(problem.help("put the action in the same list item, without a `-` of its own")))
            }
            Some(when) => Ok(Self { when: Some(nested(when)?), action: nested(&node.without(&["when"]))? }),
        }
    }
}

inline_schema!(StepSpec, |generator| {
    let mut schema = ActionSpec::json_schema(generator);
    let when = json!({ "type": "string", "description": "A Rhai expression. If it is false, this action is skipped." });
    for action in schema.get_mut("oneOf").and_then(Value::as_array_mut).into_iter().flatten() {
        action["properties"]["when"] = when.clone();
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
}

impl Compiler<'_> {
    pub fn step(&mut self, StepSpec { when, action }: StepSpec, events: &[String], storm: &Storm) -> Option<Step> {
        (self.reads_event, self.reads_batch) = (false, false);
        let step = Step {
            name: (&action.value).into(),
            when: Matcher(when.iter().filter_map(|when| self.when(when)).collect()),
            asks_about_batch: when.as_ref().is_some_and(|when| script::reads_batch(when)),
            action: action.value.compile(self, events, &action.span)?,
            reads_event: self.reads_event,
        };
        self.check_batch_is_read(storm, &step, &action.span, when.as_ref());
        Some(step)
    }
}

impl Step {
    /// Why it is skipped, if its `when` does not hold. `position` is its place in its rule.
    pub fn skipped(&self, position: usize, scope: &Scope, library: &Library) -> Result<Option<String>, Fault> {
        let which = || format!("action {} (`{}`)", position + 1, self.name);
        match self.when.test(Stage::Script, scope, library, &mut Vec::new()) {
            Ok(miss) => Ok(miss.map(|miss| {
                let when = miss.wanted.as_str().unwrap_or_default();
                format!("{} is skipped, as its `when` does not hold: {when}", which())
            })),
            Err(why) => Err(Fault::Error(format!("{}: {why}", which()))),
        }
    }
}
