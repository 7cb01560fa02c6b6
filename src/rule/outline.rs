//! What a rule's actions are set up to do, for checks that have no event.

use super::Rule;
use super::actions::ActionTemplate;
use crate::event::Text;

/// The fixed facts of one action.
pub enum Outline<'a> {
    /// An `exec`: its command as written, and the names under its `env`.
    Program { words: Vec<&'a str>, variables: Vec<&'a str> },
    /// A file or a body whose values are escaped.
    Escaped,
    /// An `agent` that names its channel, and no `files`.
    Reply { channel: &'a str, to: Option<&'a Text> },
}

impl Rule {
    pub fn outlines(&self) -> impl Iterator<Item = Outline<'_>> {
        self.steps.iter().filter_map(|step| match &step.action {
            ActionTemplate::Job(job) => job.outline(),
            ActionTemplate::Agent(run) => super::actions::JobTemplate::outline(&**run),
            _ => None,
        })
    }
}
