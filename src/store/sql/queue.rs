//! Who is next: lanes, pending wakes, and paused resources.

use jiff::Timestamp;

use super::{Db, all, bounded, exists, first, millis, params, prune, run};
use crate::event::action::{Heartbeat, Wake, WakeMode};
use crate::event::{Action, JobId};
use crate::store::{JobSpec, NewJob, Queued, Result};

/// Wakes wait in a lane beside their session's, so that they hold up no run.
pub fn wake_lane(session: &str) -> String {
    format!("wakes:{session}")
}

pub fn enqueue(db: &Db, job: &NewJob, now: Timestamp) -> Result<Queued> {
    let twin = match &job.spec.action {
        Action::Wake(wake) => {
            ask_for_turn(db, wake, now)?;
            newest_equal_wake(db, wake)?
        }
        Action::Heartbeat(turn) => unstarted_heartbeat(db, turn)?,
        _ => None,
    };
    if let Some(id) = twin {
        return Ok(Queued { id, is_coalesced: true });
    }
    let JobSpec { rule, action, pacing, event, .. } = &job.spec;
    let (lane, state) = place(db, &job.spec)?;
    let spec = serde_json::to_string(&job.spec)?;
    prune::grow(db, spec.len() as i64 + prune::ROW_BYTES);
    let expires = pacing.max_age_ms.map(|age| millis(now) + age as i64);
    run(
        db,
        "INSERT INTO jobs (id, event, rule, action, kind, lane, concurrency, state, created, due, expires, spec)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?9, ?10, ?11)",
        params![
            job.id,
            event,
            &**rule,
            action.name(),
            action.queue().name(),
            lane,
            pacing.concurrency,
            state,
            millis(now),
            expires,
            spec
        ],
    )?;
    if let (Action::Chat(_), Some(lane)) = (action, &lane) {
        let_owner_pass(db, lane)?;
    }
    Ok(Queued { id: job.id, is_coalesced: false })
}

/// For a wake, its session's.
pub fn lane_of(spec: &JobSpec) -> Option<String> {
    // The handlers of one event run one after another.
    let of_event = spec.event.filter(|_| matches!(spec.action, Action::Js(_))).map(|event| format!("event:{event}"));
    of_event.or_else(|| spec.action.lane()).map(bounded)
}

/// The lane and the state in which an action joins the queue.
pub fn place(db: &Db, spec: &JobSpec) -> Result<(Option<String>, &'static str)> {
    Ok(match (&spec.action, lane_of(spec)) {
        (Action::Wake(wake), _) => (Some(wake_lane(&wake.session())), "waiting"),
        (_, Some(lane)) if exists(db, "SELECT 1 FROM jobs WHERE lane = ? AND finished IS NULL LIMIT 1", [&lane])? => {
            (Some(lane), "behind")
        }
        (_, lane) => (lane, "ready"),
    })
}

pub fn ask_for_turn(db: &Db, wake: &Wake, now: Timestamp) -> Result<()> {
    if wake.mode == WakeMode::Now || wake.is_forwarded {
        let turn = Heartbeat { agent_id: wake.agent_id.clone(), session: wake.session(), periodic: false };
        enqueue(db, &JobSpec::heartbeat(turn).into(), now)?;
    }
    Ok(())
}

/// One that a turn is reading does not count: that turn may have been told of the earlier occasion only.
fn newest_equal_wake(db: &Db, wake: &Wake) -> Result<Option<JobId>> {
    let sql = "SELECT id, lease IS NULL, spec FROM jobs WHERE lane = ? AND finished IS NULL ORDER BY seq DESC LIMIT 1";
    let newest: Option<(JobId, bool, String)> = first(db, sql, [wake_lane(&wake.session())], |row| row.tuple())?;
    let Some((id, true, spec)) = newest else { return Ok(None) };
    let is_equal = |other: &Wake| {
        other.text.to_string() == wake.text.to_string() && other.text.has_values() == wake.text.has_values()
    };
    Ok(matches!(serde_json::from_str::<JobSpec>(&spec)?.action, Action::Wake(other) if is_equal(&other)).then_some(id))
}

fn unstarted_heartbeat(db: &Db, turn: &Heartbeat) -> Result<Option<JobId>> {
    let sql = "SELECT id FROM jobs INDEXED BY jobs_heartbeats
               WHERE lane = ? AND action = 'heartbeat' AND finished IS NULL AND state != 'running' LIMIT 1";
    first(db, sql, [&turn.session], |row| row.get(0))
}

/// Called when a lane's head has left it.
pub fn advance_lane(db: &Db, lane: &str) -> Result<()> {
    let sql = "UPDATE jobs SET state = 'ready' WHERE state = 'behind'
               AND seq = (SELECT seq FROM jobs WHERE lane = ?1 AND finished IS NULL ORDER BY seq LIMIT 1)
               AND NOT EXISTS (SELECT 1 FROM jobs INDEXED BY jobs_running WHERE state = 'running' AND lane = ?1)";
    run(db, sql, [lane]).map(drop)
}

/// Background turns that are not running step behind the owner's messages, so that one that waits for its model
/// cannot hold up a command. They keep their own order.
pub fn let_owner_pass(db: &Db, lane: &str) -> Result<()> {
    let sql = "SELECT seq FROM jobs WHERE lane = ?1 AND finished IS NULL AND action != 'chat' AND state != 'running'
               AND EXISTS (SELECT 1 FROM jobs WHERE lane = ?1 AND finished IS NULL AND action = 'chat') ORDER BY seq";
    if !lane.starts_with("agent:") {
        return Ok(());
    }
    let waiting: Vec<i64> = all(db, sql, [lane], |row| row.get(0))?;
    let last_place = db.pick("(SELECT max(seq) + 1 FROM jobs)", "DEFAULT");
    let sql = format!(
        "UPDATE jobs SET seq = {last_place}, state = 'behind', paused_on = NULL WHERE seq = ? AND state != 'running'"
    );
    waiting.iter().try_for_each(|seq| run(db, &sql, [seq]).map(drop))?;
    if waiting.is_empty() { Ok(()) } else { advance_lane(db, lane) }
}

/// Called when one of a rule's places has come free.
pub fn release_held(db: &Db, rule: &str) -> Result<()> {
    let sql = "UPDATE jobs SET state = 'ready' WHERE seq = (SELECT seq FROM jobs WHERE state = 'held'
               AND rule = ? ORDER BY seq LIMIT 1)";
    run(db, sql, [rule]).map(drop)
}

/// Takes the job that was tried longest ago, so that one job that is always refused cannot hold up the rest.
pub fn probe_paused(db: &Db) -> Result<()> {
    let sql = "UPDATE jobs SET state = 'ready' WHERE seq IN (SELECT seq FROM (
                   SELECT seq, row_number() OVER (PARTITION BY paused_on ORDER BY lease_until) AS place
                   FROM jobs WHERE state = 'paused'
               ) AS paused WHERE place = 1)";
    run(db, sql, params![]).map(drop)
}

pub fn resume(db: &Db, resource: &str) -> Result<()> {
    run(db, "UPDATE jobs SET state = 'ready', paused_on = NULL WHERE state = 'paused' AND paused_on = ?", [resource])
        .map(drop)
}
