//! Dedupe keys, and the markers by which work that died gets past them once.

use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::{Db, changed, jobs, later, millis, params, run, value};
use crate::event::JobId;
use crate::store::{Claim, DedupeKey, KeyDigest, Result};

const REMEMBER: &str = "INSERT INTO dedupe VALUES (?, ?, ?, ?) ON CONFLICT (key)
                        DO UPDATE SET expires = excluded.expires, value = excluded.value, ids = excluded.ids";

/// What the key's first sighting made, if there was one.
pub fn seen(db: &Db, key: &DedupeKey, now: Timestamp) -> Result<Option<Vec<Uuid>>> {
    let sql = "SELECT ids FROM dedupe WHERE key = ? AND expires > ? AND value IS NOT DISTINCT FROM ?";
    let ids: Option<Vec<u8>> = value(db, sql, params![key.key, millis(now), key.value])?;
    if ids.is_some() && key.is_sliding {
        run(db, "UPDATE dedupe SET expires = ? WHERE key = ?", params![later(now, key.lifetime), key.key])?;
    }
    Ok(ids.map(|ids| ids.as_chunks().0.iter().copied().map(Uuid::from_bytes).collect()))
}

pub fn remember(db: &Db, key: &DedupeKey, ids: impl IntoIterator<Item = Uuid>, now: Timestamp) -> Result<()> {
    let ids: Vec<u8> = ids.into_iter().flat_map(Uuid::into_bytes).collect();
    run(db, REMEMBER, params![key.key, later(now, key.lifetime), key.value, ids])
}

pub fn forget(db: &Db, key: &DedupeKey) -> Result<()> {
    run(db, "DELETE FROM dedupe WHERE key = ?", [key.key])
}

/// Lets the next repeat do the claim's work again, in place of the dead job.
pub fn free(db: &Db, claim: &Claim, dead: Option<JobId>, now: Timestamp) -> Result<()> {
    let replaced =
        Vec::from_iter(dead.filter(|_| !claim.is_one_of_many).into_iter().flat_map(|job| job.0.into_bytes()));
    let expires = later(now, Duration::from_secs(claim.seconds));
    run(db, REMEMBER, params![claim.marker.as_bytes(), expires, None::<KeyDigest>, replaced])
}

/// Takes back what [`free`] gave, because the work is being done again.
pub fn reclaim(db: &Db, claims: &[Claim]) -> Result<()> {
    claims.iter().try_for_each(|claim| run(db, "DELETE FROM dedupe WHERE key = ?", [claim.marker.as_bytes()]))
}

/// Whether work may be done though the keys above it that are in `seen` have been. A freed one may, once.
pub fn may_run(db: &Db, claims: &[Claim], seen: &[KeyDigest], now: Timestamp) -> Result<bool> {
    let mut replaced = None;
    for key in seen {
        let Some(claim) = claims.iter().find(|claim| claim.under == Some(*key)) else { return Ok(false) };
        let sql = "SELECT ids FROM dedupe WHERE key = ? AND expires > ?";
        let Some(job) = value::<Vec<u8>, 2>(db, sql, params![claim.marker.as_bytes(), millis(now)])? else {
            return Ok(false);
        };
        replaced = Uuid::from_slice(&job).ok().map(JobId);
    }
    // A retry of it would now tell the same thing twice.
    let sql = "UPDATE jobs SET error = error || '; a repeat of its event has taken its place' WHERE id = ? AND state IN ('failed', 'expired')";
    if let Some(job) = replaced
        && changed(db, sql, [job])? > 0
    {
        jobs::cancel(db, job, now)?;
    }
    reclaim(db, if seen.is_empty() { &[] } else { claims }).map(|()| true)
}
