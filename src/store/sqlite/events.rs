//! Accepting an event.

use jiff::Timestamp;
use rusqlite::{Connection, params};
use uuid::Uuid;

use super::{first, later, millis, queue, run};
use crate::event::{Event, EventId, JobId, Payload};
use crate::store::records::Details;
use crate::store::{Admission, EventRecord, FiringReceipt, FiringRecord, Mark, Outcome, Queued, Receipt, Result};

pub fn accept(db: &Connection, admission: &Admission) -> Result<Receipt> {
    let Admission { event, delivery, emitted, firings, activity } = admission;
    let now = event.time;
    if let Some(first_delivery) = delivery.as_ref().map(|mark| seen(db, mark, now)).transpose()?.flatten() {
        insert(db, event, Outcome::Duplicate)?;
        return Ok(Receipt { repeats: first_delivery.first().copied().map(EventId), firings: Vec::new() });
    }

    let mut receipts: Vec<FiringReceipt> = Vec::with_capacity(firings.len());
    let happened = |by: Option<usize>, receipts: &[FiringReceipt]| by.is_some_and(|by| !receipts[by].is_duplicate);
    for firing in firings {
        receipts.push(match firing.emitted {
            Some(position) if !happened(emitted[position].1, &receipts) => {
                FiringReceipt { is_duplicate: true, jobs: Vec::new() }
            }
            _ => fire(db, firing, now)?,
        });
    }
    let is_all_duplicate = !receipts.is_empty() && receipts.iter().all(|receipt| receipt.is_duplicate);
    insert(db, event, if is_all_duplicate { Outcome::Duplicate } else { event.outcome })?;
    for (event, _) in emitted.iter().filter(|(_, by)| happened(*by, &receipts)) {
        insert(db, event, event.outcome)?;
    }
    activity.iter().try_for_each(|activity| super::facts::count(db, activity, now))?;
    // A delivery that did nothing is not remembered, so that it can be sent again once a rule is mended.
    if let Some(mark) = delivery.as_ref().filter(|_| receipts.iter().any(|receipt| !receipt.jobs.is_empty())) {
        remember(db, mark, [event.id.0], now)?;
    }
    Ok(Receipt { repeats: None, firings: receipts })
}

fn fire(db: &Connection, firing: &FiringRecord, now: Timestamp) -> Result<FiringReceipt> {
    for mark in &firing.marks {
        if let Some(ids) = seen(db, mark, now)? {
            let jobs = ids.into_iter().map(|id| Queued { id: JobId(id), is_coalesced: true }).collect();
            return Ok(FiringReceipt { is_duplicate: true, jobs });
        }
    }
    let jobs: Vec<Queued> = firing.jobs.iter().map(|job| queue::enqueue(db, job, now)).collect::<Result<_>>()?;
    for mark in &firing.marks {
        remember(db, mark, jobs.iter().map(|job| job.id.0), now)?;
    }
    Ok(FiringReceipt { is_duplicate: false, jobs })
}

fn seen(db: &Connection, mark: &Mark, now: Timestamp) -> Result<Option<Vec<Uuid>>> {
    let ids: Option<Vec<u8>> =
        first(db, "SELECT ids FROM dedupe WHERE key = ? AND expires > ?", params![mark.key, millis(now)], |row| {
            row.get(0)
        })?;
    if ids.is_some() && mark.is_sliding {
        run(db, "UPDATE dedupe SET expires = ? WHERE key = ?", params![later(now, mark.lifetime), mark.key])?;
    }
    Ok(ids.map(|ids| ids.as_chunks().0.iter().copied().map(Uuid::from_bytes).collect()))
}

fn remember(db: &Connection, mark: &Mark, ids: impl IntoIterator<Item = Uuid>, now: Timestamp) -> Result<()> {
    let ids: Vec<u8> = ids.into_iter().flat_map(Uuid::into_bytes).collect();
    run(db, "INSERT OR REPLACE INTO dedupe VALUES (?, ?, ?)", params![mark.key, later(now, mark.lifetime), ids])
        .map(drop)
}

fn insert(db: &Connection, event: &EventRecord, outcome: Outcome) -> Result<()> {
    let EventRecord { id, time, name, path, status, details, body, .. } = event;
    let sql =
        "INSERT INTO events (id, time, name, path, status, outcome, details, body) VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
    run(db, sql, params![id, millis(*time), name, path, status, outcome.name(), details, body]).map(drop)
}

pub fn find(db: &Connection, id: EventId) -> Result<Option<Event>> {
    let row: Option<(i64, String, String, Vec<u8>)> =
        first(db, "SELECT time, name, details, body FROM events WHERE id = ?", [id], |row| row.try_into())?;
    let Some((millis, name, details, body)) = row else { return Ok(None) };
    let Details { request, lineage, agent_id, session_key, turn, .. } = serde_json::from_str(&details)?;
    let payload =
        Payload::parse(lz4_flex::block::decompress_size_prepended(&body).map_err(std::io::Error::other)?.into())?;
    let (request, lineage) = (request.into_owned(), lineage.into_owned());
    Ok(Some(Event { id, name, time: super::time(millis), payload, request, lineage, agent_id, session_key, turn }))
}
