//! An id as it is typed: whole, its start or its end, or `last`.

use anyhow::bail;
use uuid::Uuid;

use crate::event::{EventId, JobId};
use crate::store::Store;

const MIN_LENGTH: usize = 4;

pub async fn event(store: &Store, typed: &str) -> anyhow::Result<EventId> {
    find(store, "event", typed).await.map(EventId)
}

pub async fn job(store: &Store, typed: &str) -> anyhow::Result<JobId> {
    find(store, "job", typed).await.map(JobId)
}

async fn find(store: &Store, noun: &str, typed: &str) -> anyhow::Result<Uuid> {
    match typed.parse() {
        Ok(id) => Ok(id),
        Err(_) if typed.len() < MIN_LENGTH => {
            bail!("give at least {MIN_LENGTH} characters of the {noun}'s id, or `last`")
        }
        Err(_) => match store.ids_like(noun == "job", typed.to_lowercase()).await?[..] {
            [] => bail!("there is no {noun} {typed}"),
            [id] => Ok(id),
            [one, other, ..] => {
                bail!("`{typed}` fits several {noun}s, such as {one} and {other}; an id's end tells them apart best")
            }
        },
    }
}
