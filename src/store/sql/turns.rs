//! The queue's knowledge of agents: pending wakes, the turns that read them, and the owner's place in a session.

use jiff::Timestamp;

use super::jobs::{self, cancel, select_jobs};
use super::queue::{advance_lane, enqueue};
use super::{Db, all, first, run, value};
use crate::event::action::{Heartbeat, Wake, WakeMode};
use crate::event::{Action, JobId};
use crate::store::{Job, JobSpec, Result, State};

/// The pending job that makes this one needless, if there is one. A wake asks for its turn either way.
pub fn twin_of(db: &Db, action: &Action, now: Timestamp) -> Result<Option<JobId>> {
    match action {
        Action::Wake(wake) => ask_for_turn(db, wake, now).and_then(|()| newest_equal_wake(db, wake)),
        Action::Heartbeat(turn) => unstarted_heartbeat(db, turn),
        _ => Ok(None),
    }
}

/// Wakes wait in a lane beside their session's, so that they hold up no run.
pub fn wake_lane(session: &str) -> String {
    format!("wakes:{session}")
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
    Ok(matches!(JobSpec::read(&spec, "").action, Action::Wake(other) if is_equal(&other)).then_some(id))
}

fn unstarted_heartbeat(db: &Db, turn: &Heartbeat) -> Result<Option<JobId>> {
    let sql = "SELECT id FROM jobs INDEXED BY jobs_heartbeats
               WHERE lane = ? AND action = 'heartbeat' AND finished IS NULL AND state != 'running' LIMIT 1";
    value(db, sql, [&turn.session])
}

/// Background turns that are not running step behind the owner's messages, so that one that waits for its model
/// cannot hold up a command. They keep their own order.
pub fn let_owner_pass(db: &Db, lane: &str) -> Result<()> {
    if !lane.starts_with("agent:") {
        return Ok(());
    }
    let sql = "SELECT seq FROM jobs WHERE lane = ?1 AND finished IS NULL AND action != 'chat' AND state != 'running'
               AND EXISTS (SELECT 1 FROM jobs WHERE lane = ?1 AND finished IS NULL AND action = 'chat') ORDER BY seq";
    let waiting: Vec<i64> = all(db, sql, [lane], |row| row.get(0))?;
    let last_place = db.pick("(SELECT max(seq) + 1 FROM jobs)", "DEFAULT");
    let sql = format!(
        "UPDATE jobs SET seq = {last_place}, state = 'behind', paused_on = NULL WHERE seq = ? AND state != 'running'"
    );
    waiting.iter().try_for_each(|seq| run(db, &sql, [seq]))?;
    if waiting.is_empty() { Ok(()) } else { advance_lane(db, lane, Timestamp::UNIX_EPOCH) }
}

pub fn stop_session(db: &Db, session: &str, now: Timestamp) -> Result<Vec<JobId>> {
    // A command that waits there is no turn. Newest first, so that none becomes the head on the way.
    let sql = select_jobs!(
        "WHERE lane = ? AND finished IS NULL AND (state = 'running' OR action = 'chat') ORDER BY seq DESC"
    );
    let jobs = all(db, sql, [session], jobs::read)?;
    let is_command = |job: &Job| matches!(&job.spec.action, Action::Chat(turn) if turn.is_command());
    let ids: Vec<JobId> =
        jobs.iter().filter(|job| job.state == State::Running || !is_command(job)).map(|job| job.id).collect();
    ids.iter().try_for_each(|id| cancel(db, *id, now).map(drop))?;
    Ok(ids)
}
