//! `imap`: the new mail of one mailbox. It only ever reads.

mod download;
pub mod mail;

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::download::download;
use super::declared::Fetcher;
use super::parse_in_thread;
use super::progress::{Item, Progress};
use crate::config::sources::Mailbox;
use crate::effect::imap::identity::{self, outlines};
use crate::effect::imap::{Connection, Fetched, ImapError, MailboxStatus, uid_set};
use crate::event::JobError;

/// How many mails' outlines one command asks for.
const OUTLINES_AT_ONCE: usize = 200;
/// How many of the mails that are there at the first run are noted, to be known after a change of `UIDVALIDITY`.
const NOTED_MAILS: u32 = 2000;
/// Allows for a server's clock, and for `SINCE`, which goes by days in an unknown zone.
const MARGIN: Duration = Duration::from_secs(86_400);
/// How often in a row the server may refuse one mail before that is passed over.
const MAX_REFUSALS: u32 = 3;
/// A mail that was passed over is asked for again so many times, at doubling intervals.
const LATER_TRIES: u32 = 10;
const FIRST_LATER_TRY: Duration = Duration::from_secs(10);
/// Servers may end an IDLE after 30 minutes, and routers forget a silent connection sooner.
const MAX_IDLE: Duration = Duration::from_secs(5 * 60);
const GMAIL_AUTH_SERVER: &str = "mx.google.com";
/// Gmail's tabs are no labels over IMAP, but they can be searched.
const CATEGORIES: [(&str, &str); 4] = [
    ("promotions", "CATEGORY_PROMOTIONS"),
    ("social", "CATEGORY_SOCIAL"),
    ("updates", "CATEGORY_UPDATES"),
    ("forums", "CATEGORY_FORUMS"),
];

#[derive(Serialize, Deserialize)]
struct Cursor {
    host: String,
    validity: u32,
    /// The last mail that was dealt with.
    uid: u32,
    /// If the first run could not note all mails, its time.
    unnoted_before: Option<Timestamp>,
    review: Option<Review>,
    /// A mailbox that is being restored fills up for a while after this.
    renumbered: Option<Timestamp>,
    refused: Vec<Refused>,
}

/// A mail that the server would not give.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Refused {
    uid: u32,
    tries: u32,
    next_try: Timestamp,
}

/// A look through mails that are not new for certain: a backfill, or the mailbox after a change of `UIDVALIDITY`.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Review {
    /// The last of them.
    until: u32,
    since: Timestamp,
    is_backfill: bool,
}

/// A source that reads one mailbox.
pub struct Imap<'a> {
    mailbox: &'a Mailbox,
    /// Between two steps that went well.
    connection: Option<Connection>,
    /// A mail that the server has refused, and how often in a row.
    refusals: (u32, u32),
}

impl<'a> Imap<'a> {
    pub fn new(mailbox: &'a Mailbox) -> Self {
        Self { mailbox, connection: None, refusals: (0, 0) }
    }

    /// A connection that has waited may have been closed, which only shows when it is used.
    async fn examine(&mut self) -> Result<(Connection, MailboxStatus), JobError> {
        if let Some(mut kept) = self.connection.take()
            && let Ok(extent) = kept.examine(&self.mailbox.name).await
        {
            return Ok((kept, extent));
        }
        let mut connection = Connection::open(self.mailbox).await?;
        let extent = connection.examine(&self.mailbox.name).await;
        let extent = extent.map_err(|fault| {
            JobError::retry(format!("cannot open `{}`: {}", self.mailbox.name, JobError::from(fault).why()))
        })?;
        Ok((connection, extent))
    }

    /// Delivers those of these mails that are new.
    async fn take(
        &mut self,
        server: &mut Connection,
        uids: &[u32],
        cursor: &mut Cursor,
        progress: &mut Progress<'_>,
    ) -> Result<(), JobError> {
        let categories = categories(server, uids).await?;
        let is_refilling = cursor.renumbered.is_some_and(|time| Timestamp::now() < time + MARGIN);
        let of_all = is_refilling.then_some(Review { until: u32::MAX, since: Timestamp::MIN, is_backfill: false });
        let review = cursor.review.filter(|review| uids.first().is_some_and(|first| *first <= review.until));
        let old = match review.or(of_all) {
            Some(review) => old_mails(server, uids, review, cursor.unnoted_before, progress).await?,
            None => Vec::new(),
        };
        for &uid in uids {
            let category = categories.get(&uid).copied();
            let item = match if old.contains(&uid) { Ok(None) } else { self.item(server, uid, category).await } {
                Ok(item) => item,
                Err(ImapError::Refused(why)) => {
                    self.refusals = (uid, if self.refusals.0 == uid { self.refusals.1 + 1 } else { 1 });
                    if self.refusals.1 < MAX_REFUSALS {
                        return Err(JobError::retry(why));
                    }
                    cursor.refused.push(Refused { uid, tries: 0, next_try: Timestamp::now() + FIRST_LATER_TRY });
                    Some(Item::new(Default::default(), Err(format!("{why}; it is asked for again for 3 hours"))))
                }
                Err(transient) => return Err(transient.into()),
            };
            cursor.uid = uid;
            progress.move_to(cursor);
            if let Some(item) = item {
                progress.deliver(item).await?;
            }
        }
        if old.is_empty() { Ok(()) } else { progress.save(&[]).await }
    }

    /// Asks again for the mails that were refused. Each gets a connection of its own, as a server may hang up on it.
    async fn take_refused(&mut self, cursor: &mut Cursor, progress: &mut Progress<'_>) -> Result<(), JobError> {
        while let Some(due) = cursor.refused.iter().position(|mail| mail.next_try <= Timestamp::now()) {
            let mut server = Connection::open(self.mailbox).await?;
            if server.examine(&self.mailbox.name).await?.validity != cursor.validity {
                break;
            }
            let Refused { uid, tries, .. } = cursor.refused.remove(due);
            let item = self.item(&mut server, uid, None).await;
            let (tries, next_try) = (tries + 1, Timestamp::now() + FIRST_LATER_TRY * (2 << tries));
            cursor.refused.extend((item.is_err() && tries < LATER_TRIES).then_some(Refused { uid, tries, next_try }));
            progress.move_to(cursor);
            match item {
                Ok(Some(item)) => progress.deliver(item).await?,
                _ => progress.save(&[]).await?,
            }
        }
        Ok(())
    }

    /// `None` if the mail has gone.
    async fn item(
        &mut self,
        server: &mut Connection,
        uid: u32,
        category: Option<&'static str>,
    ) -> Result<Option<Item>, ImapError> {
        let unreadable =
            |why: &str| format!("the mail with UID {uid} in `{}` cannot be read: {why}", self.mailbox.name);
        let downloaded = match download(server, uid).await {
            Ok(Some(downloaded)) => downloaded,
            Ok(None) => return Ok(None),
            Err(ImapError::Refused(why)) => return Err(ImapError::Refused(unreadable(&why))),
            Err(transient) => return Err(transient),
        };
        let auth_server = self.mailbox.auth_server.clone().or(server.is_gmail.then(|| GMAIL_AUTH_SERVER.into()));
        let settings =
            mail::Settings { mailbox: self.mailbox.name.clone(), max_bytes: self.mailbox.max_bytes, auth_server };
        let read = parse_in_thread(&self.mailbox.user, downloaded.weight, move || {
            let fetched = downloaded.read().map_err(|error| error.to_string())?;
            Ok((
                identity::fingerprint(&fetched),
                Some(identity::place(&fetched)),
                mail::fields(&fetched, category, &settings),
            ))
        })
        .await;
        let (key, mail, fields) = read.unwrap_or_else(|why| (Default::default(), None, Err(why)));
        let payload = fields.map(|fields| json!({ "account": self.mailbox.user, "messages": [fields] }).to_string());
        Ok(Some(Item { mail, ..Item::new(key, payload.map_err(|why| unreadable(&why))) }))
    }
}

/// The highest UID so far.
async fn last_uid(server: &mut Connection, extent: MailboxStatus) -> Result<u32, ImapError> {
    match extent.next_uid {
        Some(next) => Ok(next.saturating_sub(1)),
        None => Ok(server.search("ALL").await?.last().copied().unwrap_or(0)),
    }
}

/// Notes where things stand.
async fn start(
    server: &mut Connection,
    host: String,
    extent: MailboxStatus,
    progress: &mut Progress<'_>,
) -> Result<Cursor, JobError> {
    let last = last_uid(server, extent).await?;
    let latest = format!("FETCH {}:{}", extent.count.saturating_sub(NOTED_MAILS) + 1, extent.count);
    // One mail that the server cannot read must not keep the source from starting.
    let noted = match if extent.count > 0 { outlines(server, &latest).await } else { Ok(Vec::new()) } {
        Err(ImapError::Refused(_)) => Vec::new(),
        other => other?,
    };
    let unnoted_before = (noted.len() < extent.count as usize).then(Timestamp::now);
    let review = progress.since().map(|since| Review { until: last, since, is_backfill: true });
    let cursor = Cursor {
        host,
        validity: extent.validity,
        uid: if review.is_some() { 0 } else { last },
        unnoted_before,
        review,
        renumbered: None,
        refused: Vec::new(),
    };
    progress.move_to(&cursor);
    progress.save(&Vec::from_iter(noted.iter().filter(|mail| mail.uid <= last).map(identity::fingerprint))).await?;
    Ok(cursor)
}

/// The mails after the cursor, without those that a review rules out by their day.
async fn candidates(server: &mut Connection, cursor: &Cursor) -> Result<Vec<u32>, ImapError> {
    let mut uids = Vec::new();
    let reviewed = cursor.review.map_or(0, |review| review.until);
    if let Some(review) = cursor.review.filter(|review| cursor.uid < review.until) {
        let day = (review.since - MARGIN).strftime("%d-%b-%Y");
        uids = server.search(&format!("UID {}:{} SINCE {day}", cursor.uid + 1, review.until)).await?;
        uids.retain(|uid| (cursor.uid + 1..=review.until).contains(uid));
    }
    // A range that ends in `*` always holds the last mail, even one below its start.
    let known = cursor.uid.max(reviewed);
    uids.extend(
        server.search(&format!("UID {}:*", known.saturating_add(1))).await?.into_iter().filter(|uid| *uid > known),
    );
    Ok(uids)
}

/// Those of the mails under review that are not new.
async fn old_mails(
    server: &mut Connection,
    uids: &[u32],
    review: Review,
    unnoted_before: Option<Timestamp>,
    progress: &Progress<'_>,
) -> Result<Vec<u32>, JobError> {
    let set = uid_set(uids.iter().filter(|uid| **uid <= review.until));
    let mails = outlines(server, &format!("UID FETCH {set}")).await?;
    let seen = progress.has_seen(&Vec::from_iter(mails.iter().map(identity::fingerprint)), review.is_backfill).await?;
    // A move to another server may give every mail the time of the move, so for those not noted their own date counts.
    let may_be_unnoted = |mail: &Fetched| {
        let time = identity::sent_time(mail).map(|sent| sent.checked_add(MARGIN).unwrap_or(sent)).or(mail.received);
        !review.is_backfill && time.zip(unnoted_before).is_some_and(|(time, start)| time < start)
    };
    let is_old = |mail: &Fetched| mail.received.is_some_and(|time| time < review.since) || may_be_unnoted(mail);
    Ok(mails.iter().zip(seen).filter(|(mail, seen)| *seen || is_old(mail)).map(|(mail, _)| mail.uid).collect())
}

/// Gmail's tab for each of these mails that is in one.
async fn categories(server: &mut Connection, uids: &[u32]) -> Result<HashMap<u32, &'static str>, ImapError> {
    let mut found = HashMap::new();
    let Some((first, last)) = uids.first().zip(uids.last()).filter(|_| server.is_gmail) else { return Ok(found) };
    for (name, label) in CATEGORIES {
        match server.search(&format!("UID {first}:{last} X-GM-RAW \"category:{name}\"")).await {
            Ok(uids) => found.extend(uids.into_iter().map(|uid| (uid, label))),
            Err(ImapError::Refused(why)) => tracing::warn!("cannot look for Gmail's category `{name}`: {why}"),
            Err(transient) => return Err(transient),
        }
    }
    Ok(found)
}

#[async_trait::async_trait]
impl Fetcher for Imap<'_> {
    /// Not the host: a mailbox that has moved to another server is still the same, and is only looked through.
    fn place(&self) -> String {
        format!("{} {}", self.mailbox.user, self.mailbox.name).to_lowercase()
    }

    async fn fetch(&mut self, progress: &mut Progress<'_>) -> Result<(), JobError> {
        let (mut server, extent) = self.examine().await?;
        let host = self.mailbox.host.clone();
        let mut cursor = match progress.cursor::<Cursor>()? {
            None => start(&mut server, host, extent, progress).await?,
            Some(cursor) if cursor.validity == extent.validity && cursor.host == host => cursor,
            Some(old) => {
                tracing::warn!(
                    "the mailbox of the source `{}` was renumbered, so its mail is looked through",
                    progress.name()
                );
                let since = old.unnoted_before.map_or(Timestamp::UNIX_EPOCH + MARGIN, |start| start - MARGIN);
                let since =
                    old.review.filter(|review| old.uid < review.until).map_or(since, |review| review.since.min(since));
                let review = Some(Review { until: last_uid(&mut server, extent).await?, since, is_backfill: false });
                let (renumbered, refused) = (Some(Timestamp::now()), Vec::new());
                Cursor { host, validity: extent.validity, uid: 0, review, renumbered, refused, ..old }
            }
        };
        for uids in candidates(&mut server, &cursor).await?.chunks(OUTLINES_AT_ONCE) {
            self.take(&mut server, uids, &mut cursor, progress).await?;
        }
        if let Some(review) = cursor.review.take() {
            cursor.uid = cursor.uid.max(review.until);
            progress.move_to(&cursor);
            progress.save(&[]).await?;
        }
        self.connection = Some(server);
        self.take_refused(&mut cursor, progress).await
    }

    async fn newest(&mut self) -> Result<Option<Item>, JobError> {
        let (mut server, extent) = self.examine().await?;
        let last = if extent.count > 0 { server.search(&extent.count.to_string()).await?.pop() } else { None };
        let Some(uid) = last else { return Ok(None) };
        let category = categories(&mut server, &[uid]).await?.remove(&uid);
        Ok(self.item(&mut server, uid, category).await?)
    }

    async fn wait(&mut self, longest: Duration) -> Result<(), JobError> {
        match self.connection.take_if(|server| server.has_idle) {
            Some(mut server) => server.idle(longest.min(MAX_IDLE)).await.map(|()| self.connection = Some(server))?,
            None => tokio::time::sleep(longest).await,
        }
        Ok(())
    }
}
