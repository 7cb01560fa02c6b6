//! An id as it is typed: whole, its start or its end, or `last`.

use anyhow::bail;

use crate::event::{EventId, JobId};
use crate::store::{Listed, Store};

const MIN_LENGTH: usize = 4;
const FLOW_ID_LENGTH: usize = 16;

/// The jobs, flows or held events that a command is for.
#[derive(clap::Args)]
pub struct Selection {
    /// Each a whole id, its start or its end, or `last`
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    pub ids: Vec<String>,
    /// Every one that is dead
    #[arg(long)]
    pub all: bool,
    /// With --all: only those of this rule
    #[arg(long, requires = "all")]
    pub rule: Option<String>,
}

pub async fn event(store: &Store, typed: &str) -> anyhow::Result<EventId> {
    if let Ok(id) = typed.parse() { Ok(id) } else { Ok(find(store, Listed::Event, typed).await?.parse()?) }
}

pub async fn job(store: &Store, typed: &str) -> anyhow::Result<JobId> {
    if let Ok(id) = typed.parse() { Ok(id) } else { Ok(find(store, Listed::Job, typed).await?.parse()?) }
}

pub async fn flow(store: &Store, typed: &str) -> anyhow::Result<String> {
    if typed.len() == FLOW_ID_LENGTH { Ok(typed.into()) } else { find(store, Listed::Flow, typed).await }
}

async fn find(store: &Store, kind: Listed, typed: &str) -> anyhow::Result<String> {
    if typed.len() < MIN_LENGTH {
        bail!("give at least {MIN_LENGTH} characters of the {kind}'s id, or `last`");
    }
    match &store.ids_like(kind, typed.to_lowercase()).await?[..] {
        [] => bail!("there is no {kind} {typed}"),
        [id] => Ok(id.clone()),
        [one, other, ..] => {
            bail!("`{typed}` fits several {kind}s, such as {one} and {other}; an id's end tells them apart best")
        }
    }
}
