//! Dedupe keys, and the markers by which work that died gets past them once.

use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::{Db, exists, later, millis, params, run, value};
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

/// Lets the next repeat do the claim's work again.
pub fn free(db: &Db, claim: &Claim, now: Timestamp) -> Result<()> {
    let expires = later(now, Duration::from_secs(claim.seconds));
    run(db, REMEMBER, params![claim.marker.as_bytes(), expires, None::<KeyDigest>, Vec::<u8>::new()])
}

/// Takes back what [`free`] gave, because the work is being done again.
pub fn reclaim(db: &Db, claims: &[Claim]) -> Result<()> {
    claims.iter().try_for_each(|claim| run(db, "DELETE FROM dedupe WHERE key = ?", [claim.marker.as_bytes()]))
}

/// Whether work may be done though the keys above it that are in `seen` have been. A freed one may, once.
pub fn may_run(db: &Db, claims: &[Claim], seen: &[KeyDigest], now: Timestamp) -> Result<bool> {
    for key in seen {
        let Some(claim) = claims.iter().find(|claim| claim.under == Some(*key)) else { return Ok(false) };
        if !exists(
            db,
            "SELECT 1 FROM dedupe WHERE key = ? AND expires > ?",
            params![claim.marker.as_bytes(), millis(now)],
        )? {
            return Ok(false);
        }
    }
    reclaim(db, if seen.is_empty() { &[] } else { claims }).map(|()| true)
}
