//! What reaches the machine or the network: HTTP calls, programs, files, GitHub, mailboxes and MCP servers. Each tries once.

pub mod capture;
pub mod chats;
pub mod exec;
pub mod fetch;
pub mod file;
mod forwarded;
pub mod github;
pub mod http;
pub mod imap;
pub mod mcp;
mod output;
mod pace;
pub mod program;
mod redirect;
pub mod send;
mod services;

use crate::config::Snapshot;
use crate::event::{JobError, Secret, Text};
use crate::store::{Job, Lease, Store};

pub use forwarded::{Forwarded, Trigger};
pub use output::JobOutput;
pub use services::{Services, WakePace};

/// What one try at an action gives.
pub type Performed = Result<JobOutput, JobError>;

/// One try at one job, with all that it may use.
#[derive(Clone, Copy)]
pub struct JobContext<'a> {
    pub snapshot: &'a Snapshot,
    pub services: &'a Services,
    pub store: &'a Store,
    pub job: &'a Job,
    pub lease: &'a Lease,
}

impl JobContext<'_> {
    /// Leaves a note for the job's next attempt. It fails if the job has been cancelled or taken over meanwhile.
    pub async fn checkpoint(&self, progress: impl serde::Serialize) -> Result<(), JobError> {
        let is_held = self.store.checkpoint(self.lease, serde_json::json!(progress)).await?;
        if is_held { Ok(()) } else { Err(JobError::Cancelled("its lease is lost".into())) }
    }

    /// The job waits for a variable to be set.
    pub fn unset(&self, why: String) -> JobError {
        JobError::Paused { resource: format!("the rule `{}`", self.job.spec.rule), why }
    }

    /// Puts `${NAME}` back wherever the other side echoed what a reference in `sent` stood for, and hides other secrets.
    fn scrub<'t>(&self, echoed: &str, sent: impl IntoIterator<Item = &'t Text>) -> String {
        let names = sent.into_iter().flat_map(Text::references).filter(|name| !self.snapshot.env.is_commonplace(name));
        let secrets = names.filter_map(|name| Some((name, Secret::new(&self.snapshot.env.get(name)?)?)));
        let restore = |text: String, (name, secret): (&str, Secret)| secret.replace_in(&text, &format!("${{{name}}}"));
        self.snapshot.scrub(&secrets.fold(echoed.to_owned(), restore))
    }

    fn workspace(&self, agent_id: &str) -> Result<&std::path::Path, JobError> {
        self.snapshot.agents.get(agent_id).map(|agent| agent.workspace.as_path())
    }
}
