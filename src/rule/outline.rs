//! What a rule's actions are set up to do, for checks that have no event.

use super::Rule;
use super::actions::ActionTemplate;
use crate::event::{Text, is_credential, may_be_credential};

/// The fixed facts of one action.
pub enum Outline<'a> {
    /// An `exec`: its command as written, and the names under its `env`.
    Program {
        words: Vec<&'a str>,
        variables: Vec<&'a str>,
    },
    /// A file or a body whose values are escaped.
    Escaped,
    /// An `agent` that names its channel, and no `files`.
    Reply {
        channel: &'a str,
        to: Option<&'a Text>,
    },
    /// With the permission that its credential needs.
    Github {
        permission: &'static str,
    },
    Mail,
    Mcp {
        server: &'a str,
    },
}

impl Rule {
    /// Whether a batch takes one of its actions for each event, though the rule does not say that this is meant.
    pub fn acts_for_each_of_batch(&self) -> bool {
        self.storm.gathers()
            && self.storm.keep.is_none()
            && self.steps.iter().any(|step| step.action.is_for_each_event())
    }

    pub fn reads_credential(&self) -> bool {
        self.selection.names().any(|name| is_credential(name) || may_be_credential(name))
    }

    pub fn counts_events(&self) -> bool {
        self.storm.threshold.is_some()
    }

    /// Whether it is a mapping whose run has no tools here, as it names no agent with its own.
    pub fn is_toolless_mapping(&self, has_own_tools: impl Fn(&str) -> bool) -> bool {
        self.is_mapping && self.runs().any(|(agent, _)| !agent.is_some_and(&has_own_tools))
    }

    /// The steps that a firing may pass over, each with its position and its name.
    pub fn conditional_steps(&self) -> impl Iterator<Item = (usize, String)> {
        let steps = self.steps.iter().enumerate().filter(|(_, step)| self.flow.is_some() || !step.when.0.is_empty());
        steps.map(|(position, step)| (position, step.label(position)))
    }

    pub fn outlines(&self) -> impl Iterator<Item = Outline<'_>> {
        self.steps.iter().filter_map(|step| match &step.action {
            ActionTemplate::Job(job) => job.outline(),
            ActionTemplate::Agent(run) => super::actions::JobTemplate::outline(&**run),
            _ => None,
        })
    }
}
