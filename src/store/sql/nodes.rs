//! The nodes of a shared store, and which of them leads.

use jiff::Timestamp;
use serde_json::Value;

use super::{Db, all, exists, later, millis, params, run, time};
use crate::store::{LEAD, Node, Result};

/// How long a node that is gone stays listed.
const MEMORY_MS: i64 = 3_600_000;

pub fn attend(db: &Db, id: &str, about: &Value, may_lead: bool, now: Timestamp) -> Result<bool> {
    let leads =
        may_lead && !exists(db, "SELECT 1 FROM nodes WHERE id != ? AND leads_until > ?", params![id, millis(now)])?;
    let sql = "INSERT INTO nodes VALUES (?, ?, ?, ?) ON CONFLICT (id)
               DO UPDATE SET seen = excluded.seen, leads_until = excluded.leads_until, about = excluded.about";
    run(db, sql, params![id, millis(now), if leads { later(now, LEAD) } else { 0 }, about.to_string()])?;
    run(db, "DELETE FROM nodes WHERE seen < ?", [millis(now) - MEMORY_MS]).map(|_| leads)
}

pub fn leave(db: &Db, id: &str) -> Result<()> {
    run(db, "DELETE FROM nodes WHERE id = ?", [id])
}

pub fn list(db: &Db, now: Timestamp) -> Result<Vec<Node>> {
    if !db.is_postgres() {
        return Ok(Vec::new());
    }
    let sql = "SELECT seen, leads_until, about, (SELECT count(*) FROM jobs WHERE state = 'running'
               AND node = nodes.id) FROM nodes ORDER BY about";
    all(db, sql, params![], |row| {
        let (seen, leads_until, about, running): (i64, i64, &str, _) = row.tuple()?;
        Ok(Node {
            about: serde_json::from_str(about)?,
            seen: time(seen),
            alive: later(time(seen), LEAD) > millis(now),
            leader: leads_until > millis(now),
            running,
        })
    })
}
