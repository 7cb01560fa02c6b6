//! Accepting an event, and reading one back.

use jiff::Timestamp;
use uuid::Uuid;

use super::{Db, first, later, millis, params, prune, queue, run, stats, storm, value};
use crate::event::plan::Verdict;
use crate::event::{Event, EventId, Evidence, JobId, Outcome, Payload};
use crate::store::events::Details;
use crate::store::{
    DedupeKey, EventCommit, EventRecord, FiringReceipt, FiringRecord, Queued, REDELIVERY, Receipt, Result,
};

const KEY_SEEN: &str = "its dedupe or idempotency key has been seen";

pub fn accept(db: &Db, commit: &EventCommit) -> Result<Receipt> {
    let EventCommit { event, delivery, firings, activity, .. } = commit;
    let now = event.time;
    stats::add(db, now, "", "events", 1);
    if let Some(first_delivery) = delivery.as_ref().map(|key| seen(db, key, now)).transpose()?.flatten() {
        insert(db, event, Evidence { is_duplicate: true, ..event.evidence }, REDELIVERY)?;
        firings.iter().for_each(|firing| count_saved(db, firing, now));
        return Ok(Receipt { repeats: first_delivery.first().copied().map(EventId), firings: Vec::new() });
    }

    let mut receipts = fire_all(db, commit, now)?;
    insert(db, event, receipts.iter().fold(event.evidence, |evidence, receipt| receipt.add_to(evidence)), KEY_SEEN)?;
    store_emitted(db, commit, &receipts)?;
    for (firing, receipt) in firings.iter().zip(&mut receipts) {
        if let Some((hold, group)) = firing.hold.as_ref().zip(receipt.group) {
            receipt.is_dropped = storm::is_dropped_at_once(db, hold, group, now)?;
        }
    }
    activity.iter().try_for_each(|activity| stats::count(db, activity, now))?;
    event.faulty_rules.iter().for_each(|rule| stats::add(db, now, rule, "errors", 1));
    // A delivery that did nothing is not remembered, so that it can be sent again once a rule is mended.
    let has_work = receipts.iter().any(|receipt| receipt.is_held() || !receipt.jobs.is_empty());
    if has_work && let Some(key) = delivery {
        remember(db, key, [event.id.0], now)?;
    }
    Ok(Receipt { repeats: None, firings: receipts })
}

/// For an event that is stored already, and was held until now.
pub fn follow(db: &Db, commit: &EventCommit, now: Timestamp) -> Result<Receipt> {
    let firings = fire_all(db, commit, now)?;
    store_emitted(db, commit, &firings)?;
    Ok(Receipt { repeats: None, firings })
}

fn happened(by: Option<usize>, receipts: &[FiringReceipt]) -> bool {
    by.and_then(|by| receipts.get(by)).is_some_and(|receipt| !receipt.is_duplicate)
}

fn fire_all(db: &Db, commit: &EventCommit, now: Timestamp) -> Result<Vec<FiringReceipt>> {
    let mut receipts: Vec<FiringReceipt> = Vec::with_capacity(commit.firings.len());
    for firing in &commit.firings {
        let receipt = match firing.emitted {
            Some(position) if !happened(commit.emitted.get(position).and_then(|(_, by)| *by), &receipts) => {
                FiringReceipt { is_duplicate: true, ..FiringReceipt::default() }
            }
            _ => fire(db, firing, now)?,
        };
        if receipt.is_duplicate {
            count_saved(db, firing, now);
        } else if let Some(rule) = &firing.counts_for {
            stats::add(db, now, rule, "fired", 1);
        }
        receipts.push(receipt);
    }
    Ok(receipts)
}

fn store_emitted(db: &Db, commit: &EventCommit, receipts: &[FiringReceipt]) -> Result<()> {
    for (position, (event, _)) in commit.emitted.iter().enumerate().filter(|(_, (_, by))| happened(*by, receipts)) {
        let own = commit.firings.iter().zip(receipts).filter(|(firing, _)| firing.emitted == Some(position));
        insert(db, event, own.fold(event.evidence, |evidence, (_, receipt)| receipt.add_to(evidence)), KEY_SEEN)?;
    }
    Ok(())
}

fn count_saved(db: &Db, firing: &FiringRecord, now: Timestamp) {
    let specs =
        firing.jobs.iter().map(|job| &job.spec).chain(firing.hold.iter().flat_map(|hold| &hold.member.own_jobs));
    specs.filter(|spec| spec.action.name() == "agent").for_each(|spec| stats::add(db, now, &spec.rule, "saved", 1));
}

fn fire(db: &Db, firing: &FiringRecord, now: Timestamp) -> Result<FiringReceipt> {
    for key in &firing.dedupe_keys {
        if let Some(ids) = seen(db, key, now)? {
            let jobs = ids.into_iter().map(|id| Queued { id: JobId(id), is_coalesced: true }).collect();
            return Ok(FiringReceipt { is_duplicate: true, jobs, ..FiringReceipt::default() });
        }
    }
    let group = firing.hold.as_ref().map(|hold| storm::hold(db, hold, now)).transpose()?.flatten();
    let jobs: Vec<Queued> = firing.jobs.iter().map(|job| queue::enqueue(db, job, now)).collect::<Result<_>>()?;
    for key in &firing.dedupe_keys {
        remember(db, key, jobs.iter().map(|job| job.id.0), now)?;
    }
    Ok(FiringReceipt { group, jobs, ..FiringReceipt::default() })
}

fn seen(db: &Db, key: &DedupeKey, now: Timestamp) -> Result<Option<Vec<Uuid>>> {
    let sql = "SELECT ids FROM dedupe WHERE key = ? AND expires > ? AND value IS NOT DISTINCT FROM ?";
    let ids: Option<Vec<u8>> = value(db, sql, params![key.key, millis(now), key.value])?;
    if ids.is_some() && key.is_sliding {
        run(db, "UPDATE dedupe SET expires = ? WHERE key = ?", params![later(now, key.lifetime), key.key])?;
    }
    Ok(ids.map(|ids| ids.as_chunks().0.iter().copied().map(Uuid::from_bytes).collect()))
}

fn remember(db: &Db, key: &DedupeKey, ids: impl IntoIterator<Item = Uuid>, now: Timestamp) -> Result<()> {
    let ids: Vec<u8> = ids.into_iter().flat_map(Uuid::into_bytes).collect();
    let sql = "INSERT INTO dedupe VALUES (?, ?, ?, ?) ON CONFLICT (key)
               DO UPDATE SET expires = excluded.expires, value = excluded.value, ids = excluded.ids";
    run(db, sql, params![key.key, later(now, key.lifetime), key.value, ids])
}

fn insert(db: &Db, event: &EventRecord, evidence: Evidence, why_duplicate: &str) -> Result<()> {
    let outcome = evidence.outcome();
    let reason = match outcome {
        Outcome::Held => None,
        Outcome::Duplicate => Some(why_duplicate),
        _ => event.reason.as_deref(),
    };
    let EventRecord { id, time, name, path, status, root, parent, rules, details, body, .. } = event;
    prune::grow(db, (details.len() + body.len()) as i64 + prune::ROW_BYTES);
    let sql = "INSERT INTO events (id, time, name, path, status, outcome, root, parent, rules, reason, details, body)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let (time, outcome) = (millis(*time), <&str>::from(outcome));
    run(db, sql, params![id, time, name, path, status, outcome, root, parent, rules, reason, details, body])
}

pub fn find(db: &Db, id: EventId) -> Result<Option<Event>> {
    let sql = "SELECT time, name, details, body FROM events WHERE id = ? AND details != ''";
    let row: Option<(i64, String, String, Vec<u8>)> = first(db, sql, [id], |row| row.tuple())?;
    row.map(|(millis, name, details, body)| decode_event(id, super::time(millis), name, &details, &body)).transpose()
}

pub fn unpack(body: &[u8]) -> Result<Vec<u8>> {
    Ok(lz4_flex::block::decompress_size_prepended(body).map_err(std::io::Error::other)?)
}

pub fn decode_event(id: EventId, time: Timestamp, name: String, details: &str, body: &[u8]) -> Result<Event> {
    let Details::<serde::de::IgnoredAny> { request, lineage, agent_id, session_key, turn, is_replay, format, .. } =
        serde_json::from_str(details)?;
    let (request, lineage) = (request.into_owned(), lineage.into_owned());
    let payload = Payload::parse(unpack(body)?.into())?.with_format(format);
    Ok(Event { id, name, time, payload, request, lineage, agent_id, session_key, turn, is_replay })
}

pub fn decode(id: EventId, time: Timestamp, name: String, details: &str, body: &[u8]) -> Result<(Event, Vec<Verdict>)> {
    Ok((decode_event(id, time, name, details, body)?, serde_json::from_str::<Details<Vec<Verdict>>>(details)?.verdicts))
}
