//! The clocks of `absent`.

use std::time::Duration;

use jiff::Timestamp;

use super::{Db, all, changed, first, kv, later, millis, params, run, time};
use crate::store::{Result, Watch, WatchTerms};

/// When a gateway was last known to run.
const WATCHED_UNTIL: &str = "watched-until";

/// Starts a clock anew.
pub fn restart(db: &Db, Watch { rule, key, since, period, due, frame, .. }: &Watch) -> Result<()> {
    let sql =
        "INSERT INTO watches VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (rule, key) DO UPDATE SET since = excluded.since,
               period = excluded.period, due = excluded.due, event = excluded.event, frame = excluded.frame";
    let (event, stored) =
        (frame.as_ref().map(|frame| frame.event), frame.as_ref().map(serde_json::to_string).transpose()?);
    run(
        db,
        sql,
        params![
            &**rule,
            super::bounded(key.clone()),
            millis(*since),
            period.as_millis() as i64,
            millis(*due),
            event,
            stored
        ],
    )
}

pub fn next(db: &Db) -> Result<Option<Watch>> {
    let sql = "SELECT rule, key, since, period, due, frame FROM watches WHERE due IS NOT NULL ORDER BY due LIMIT 1";
    first(db, sql, params![], |row| {
        let (rule, key, since, period, due): (&str, _, _, i64, _) = row.tuple()?;
        let frame = row.get::<Option<&str>>(5)?.map(serde_json::from_str).transpose();
        Ok(Watch {
            rule: rule.into(),
            key,
            since: time(since),
            period: Duration::from_millis(period as u64),
            due: time(due),
            is_damaged: frame.is_err(),
            frame: frame.unwrap_or_default(),
        })
    })
}

pub fn review(db: &Db, terms: &[WatchTerms], now: Timestamp) -> Result<()> {
    for rule in all(db, "SELECT DISTINCT rule FROM watches", params![], |row| row.get::<String>(0))? {
        if terms.iter().all(|terms| *terms.rule != rule) {
            run(db, "DELETE FROM watches WHERE rule = ?", [rule])?;
        }
    }
    for WatchTerms { rule, period, keys } in terms {
        let length = period.as_millis() as i64;
        run(
            db,
            "UPDATE watches SET due = due - period + ?1, period = ?1 WHERE rule = ?2 AND period != ?1",
            params![length, &**rule],
        )?;
        for key in
            all(db, "SELECT key FROM watches WHERE rule = ? AND event IS NULL", [&**rule], |row| row.get::<String>(0))?
        {
            if !keys.contains(&key) {
                run(db, "DELETE FROM watches WHERE rule = ? AND key = ?", params![&**rule, key])?;
            }
        }
        for key in keys {
            let sql =
                "INSERT INTO watches (rule, key, since, period, due) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
            run(db, sql, params![&**rule, key, millis(now), length, later(now, *period)])?;
        }
    }
    Ok(())
}

pub fn keep(db: &Db, was_down: bool, now: Timestamp) -> Result<()> {
    if was_down && let Some(until) = kv::get(db, WATCHED_UNTIL)?.and_then(|until| until.as_i64()) {
        // A clock that was started since then has lost only the rest.
        let sql = "UPDATE watches SET due = due + ?2 - CASE WHEN due - period > ?1 THEN due - period ELSE ?1 END
                   WHERE due IS NOT NULL AND due - period < ?2 AND ?1 < ?2";
        run(db, sql, [until, millis(now)])?;
    }
    kv::set(db, WATCHED_UNTIL, &millis(now).into())
}

/// False if an event has started it anew. One that is kept is not started again by [`review`].
pub fn stop(db: &Db, Watch { rule, key, due, .. }: &Watch, is_kept: bool) -> Result<bool> {
    let sql = if is_kept {
        "UPDATE watches SET due = NULL, event = NULL, frame = NULL WHERE rule = ? AND key = ? AND due = ?"
    } else {
        "DELETE FROM watches WHERE rule = ? AND key = ? AND due = ?"
    };
    Ok(changed(db, sql, params![&**rule, key, millis(*due)])? > 0)
}
