//! IMAP: the connection that sources read with, and the `mail` action.

mod connection;
mod draft;
mod folders;
pub mod identity;
pub mod names;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

pub use self::connection::{Connection, Fetched, ImapError, MailboxStatus, uid_set};
use self::folders::Folders;
use super::{JobContext, JobOutput, Performed};
use crate::config::sources::{Mailbox, Remote};
use crate::event::action::{MailChange, MailPlace};
use crate::event::{JobError, Trust};
use crate::store::DedupeKey;

/// Servers lock an account that keeps trying a wrong password.
const REFUSAL_MEMORY: Duration = Duration::from_secs(600);
/// A connection that has been idle for longer may have been dropped without a word.
const MAX_IDLE: Duration = Duration::from_secs(60);
/// How long a flow's later steps still find a mail that it has moved.
const MOVE_MEMORY: Duration = Duration::from_secs(90 * 86_400);
/// How many of the mails that a search finds are looked at, newest first.
const MAX_CANDIDATES: usize = 500;

/// What the latest job of each source has left: its connection, or why its login was refused.
#[derive(Default)]
pub struct Connections(Mutex<HashMap<String, Kept>>);

struct Kept {
    mailbox: Mailbox,
    since: Instant,
    connection: Result<Connection, JobError>,
}

impl Connections {
    fn keep(&self, source: &str, mailbox: &Mailbox, connection: Result<Connection, JobError>) {
        self.0.lock().insert(source.into(), Kept { mailbox: mailbox.clone(), since: Instant::now(), connection });
    }

    async fn take(&self, source: &str, mailbox: &Mailbox) -> Result<Connection, JobError> {
        let kept = self.0.lock().remove(source).filter(|kept| kept.mailbox == *mailbox);
        match kept {
            Some(Kept { connection: Ok(mut connection), since, .. }) if since.elapsed() < MAX_IDLE => {
                let is_alive = connection.run("NOOP").await.is_ok();
                if is_alive {
                    return Ok(connection);
                }
            }
            Some(Kept { connection: Err(refusal), since, mailbox }) if since.elapsed() < REFUSAL_MEMORY => {
                self.0.lock().insert(source.into(), Kept { mailbox, since, connection: Err(refusal.clone()) });
                return Err(refusal);
            }
            _ => {}
        }
        Connection::open(mailbox).await.map_err(|error| match error {
            JobError::Paused { why, .. } => {
                let refusal = JobError::paused(resource(source), why);
                self.keep(source, mailbox, Err(refusal.clone()));
                refusal
            }
            other => other,
        })
    }
}

fn resource(source: &str) -> String {
    format!("the mailbox of `{source}`")
}

pub async fn perform(ctx: JobContext<'_>, change: &MailChange) -> Performed {
    let event = if let Some(id) = ctx.job.spec.event { ctx.store.event(id).await? } else { None };
    let place = event.and_then(|event| event.request?.mail);
    let place =
        place.ok_or_else(|| JobError::Failed("its event is no mail that an `imap` source has fetched".into()))?;
    let mailbox = match ctx.snapshot.event_sources.get(&change.source).map(|source| &source.remote) {
        Some(Ok(Remote::Imap(mailbox))) => mailbox,
        Some(Err(why)) => return Err(JobError::paused(resource(&change.source), why)),
        _ => return Err(JobError::paused(resource(&change.source), "there is no `imap` source of that name any more")),
    };
    let draft =
        change.draft.as_ref().map(|text| ctx.snapshot.env.require(text)).transpose().map_err(|why| ctx.unset(why))?;
    let mut server = ctx.services.mailboxes.take(&change.source, mailbox).await?;
    let moves = DedupeKey::new(&["mail", &change.source, &place.fingerprint], MOVE_MEMORY);
    let moved_to = ctx.store.remote_id(&moves).await?.and_then(|folder| folder.as_str().map(str::to_owned));

    let folders = Folders::list(&mut server).await.map_err(failure)?;
    let target = change.folder.as_ref().map(|name| folders.target(name)).transpose().map_err(JobError::Failed)?;
    change.labels.iter().try_for_each(|label| folders.check(label)).map_err(JobError::Failed)?;
    let places = moved_to.iter().chain([&mailbox.name]).chain(&target).map(String::as_str).chain(folders.archive());
    let places = indexmap::IndexSet::<_>::from_iter(places.filter(|name| folders.has(name)));
    let mut found = None;
    // What was moved may be its twin, if the same mail came twice.
    if moved_to.is_some() {
        server.select(&mailbox.name).await.map_err(failure)?;
        found =
            among(&mut server, &[place.uid], &place).await.map_err(failure)?.map(|uid| (mailbox.name.as_str(), uid));
    }
    if found.is_none() {
        found = find(&mut server, places.into_iter().collect(), &place).await.map_err(failure)?;
    }
    let Some((folder, uid)) = found else {
        return Err(JobError::Failed(format!("the mail is no longer in `{}`", mailbox.name)));
    };
    let reply = if let Some(text) = &draft {
        Some(draft::compose(&mut server, uid, mailbox, text, ctx.job.id).await?)
    } else {
        None
    };
    label(&mut server, uid, &change.labels).await.map_err(failure)?;
    if let Some(is_read) = change.read {
        let sign = if is_read { '+' } else { '-' };
        server.run(&format!("UID STORE {uid} {sign}FLAGS.SILENT (\\Seen)")).await.map_err(failure)?;
    }
    if let Some(target) = target.as_ref().filter(|target| *target != folder) {
        if *target == mailbox.name {
            return Err(JobError::Failed(format!("in `{target}` it would be fetched as a new mail, again and again")));
        }
        // Copying and then deleting would need a command that can take other mails with it.
        if !server.has_move {
            return Err(JobError::Failed("the server has no MOVE command".into()));
        }
        folders.create(&mut server, target).await.map_err(failure)?;
        ctx.store.note_remote_id(&moves, json!(target)).await?;
        server.run(&format!("UID MOVE {uid} {}", names::quoted(target))).await.map_err(failure)?;
    }
    if let Some(reply) = reply {
        reply.save(&mut server, &folders).await.map_err(failure)?;
    }
    ctx.services.mailboxes.keep(&change.source, mailbox, Ok(server));
    Ok(JobOutput::new(json!({ "output": null, "folder": target.as_deref().unwrap_or(folder) }), Trust::External))
}

fn failure(fault: ImapError) -> JobError {
    match fault {
        ImapError::Refused(why) => JobError::Failed(why),
        ImapError::Transient(why) => JobError::retry(why),
    }
}

/// Gives the folder that has the mail, which is left open, and its UID there. A UID alone proves nothing, as the
/// mailbox may have been renumbered; nor does a `Message-ID`, which any sender can copy.
async fn find<'a>(
    server: &mut Connection,
    folders: Vec<&'a str>,
    place: &MailPlace,
) -> Result<Option<(&'a str, u32)>, ImapError> {
    for folder in folders {
        server.select(folder).await?;
        let mut found = among(server, &[place.uid], place).await?;
        if found.is_none() {
            let uids = server.search(&place.search).await?;
            found = among(server, &uids[uids.len().saturating_sub(MAX_CANDIDATES)..], place).await?;
        }
        if let Some(uid) = found {
            return Ok(Some((folder, uid)));
        }
    }
    Ok(None)
}

async fn among(server: &mut Connection, uids: &[u32], place: &MailPlace) -> Result<Option<u32>, ImapError> {
    let set = uid_set(uids);
    let mails =
        if set.is_empty() { Vec::new() } else { identity::outlines(server, &format!("UID FETCH {set}")).await? };
    Ok(mails.iter().find(|mail| hex::encode(identity::fingerprint(mail)) == place.fingerprint).map(|mail| mail.uid))
}

async fn label(server: &mut Connection, uid: u32, labels: &[String]) -> Result<(), ImapError> {
    let (item, spell): (_, fn(&str) -> String) = match () {
        () if labels.is_empty() => return Ok(()),
        () if server.is_gmail => ("X-GM-LABELS", names::quoted),
        // It would answer OK, and forget them.
        () if !server.keeps_keywords => {
            return Err(ImapError::Refused("the server keeps no labels; `move` it instead".into()));
        }
        () => ("FLAGS.SILENT", names::keyword),
    };
    server
        .run(&format!("UID STORE {uid} +{item} ({})", Vec::from_iter(labels.iter().map(|it| spell(it))).join(" ")))
        .await
}
