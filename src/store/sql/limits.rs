//! Limits: what has been spent under each, and the line of groups that wait for room.

use std::collections::HashMap;

use jiff::Timestamp;

use super::storm::discard;
use super::{Db, Row, all, bounded, changed, exists, later, millis, params, run, value};
use crate::event::storm::{Limit, Overflow};
use crate::event::usage::{Usage, nanodollars};
use crate::event::{EventId, RuleId};
use crate::store::{Group, HoldRecord, ReleaseOutcome, Result, Trouble, TroubleKind};

/// A digest is rendered in memory, so a larger overflow becomes several.
const MAX_DIGEST: u32 = 5000;
/// How soon to look again when only the estimates of unfinished runs fill a token limit.
const ESTIMATE_WAIT_MS: i64 = 500;
/// A firing further ahead than this was counted by a clock that has been corrected since.
const MAX_SKEW_MS: i64 = 600_000;
/// Only the head of a line is due. Those behind it have this plus the time of their latest event, so that the line moves
/// on with one write however long it is.
pub const IN_LINE: i64 = 1 << 62;

/// By rule and key, how many more runs are known to fit. It holds for one transaction.
pub type Room = HashMap<(RuleId, String), u32>;

/// `None` when the limit has room for the group. Otherwise its `overflow` is applied.
pub fn check_limit(db: &Db, group: &Group, limit: &Limit, now: Timestamp) -> Result<Option<ReleaseOutcome>> {
    // A newcomer goes behind those that wait, even when room has just come and they have not taken it yet.
    let is_behind = group.limited_since.is_none() && has_line(db, group)?;
    // Under `drop`, only those wait whose room depends on runs that have not reported yet.
    let place = || value(db, "SELECT latest + ? FROM holds WHERE id = ?", [IN_LINE, group.id]);
    let full = if is_behind { Some((place()?.unwrap_or(IN_LINE), false)) } else { full_until(db, group, limit, now)? };
    let Some((room_at, is_certain)) = full else {
        return Ok(None);
    };
    let (rule, reason) = (&*group.rule, format!("it is over {limit}"));
    // One that waits for a run's report, or behind those that were told of, is no news.
    if limit.is_told && is_certain {
        let fate = if limit.overflow == Overflow::Drop { "dropped" } else { "held" };
        let why = format!("events over {limit} are {fate}; `openclaw events list --outcome {fate}` has them");
        super::troubles::note(db, &Trouble::new(TroubleKind::Limit, rule, &why, None), now)?;
    }
    if limit.overflow == Overflow::Drop && is_certain {
        return discard(db, group, i64::MAX, &reason, now).map(|()| Some(ReleaseOutcome::Dropped));
    }
    if limit.overflow == Overflow::Digest {
        join_digest(db, group, is_behind)?;
    }
    run(
        db,
        "UPDATE holds SET state = 'limited', due = ?, reason = ? WHERE id = ?",
        params![room_at, reason, group.id],
    )?;
    if !is_behind {
        // Store format 1 gave them all a time.
        let sql = "UPDATE holds SET due = ?1 WHERE state = 'limited' AND rule = ?2 AND limit_key = ?3 AND due < ?1 AND id != ?4";
        run(db, sql, params![IN_LINE, rule, group.limit_key, group.id])?;
        advance_line(db, group, room_at)?;
    }
    Ok(Some(ReleaseOutcome::Held))
}

/// A newcomer joins the last of the line, and a head takes in those behind it, as far as a digest holds them.
fn join_digest(db: &Db, group: &Group, is_behind: bool) -> Result<()> {
    let (order, most) = if is_behind { ("due DESC, id DESC", 1) } else { ("due, id", MAX_DIGEST) };
    let sql = format!(
        "SELECT id, events FROM holds WHERE state = 'limited' AND rule = ? AND limit_key = ? AND id != ? ORDER BY {order} LIMIT {most}"
    );
    let mut total = group.events;
    for (other, events) in
        all(db, &sql, params![&*group.rule, group.limit_key, group.id], |row| row.tuple::<(i64, u32)>())?
    {
        total += events;
        if total > MAX_DIGEST {
            break;
        }
        let (digest, joining) = if is_behind { (other, group.id) } else { (group.id, other) };
        let moved = changed(db, "UPDATE members SET hold = ? WHERE hold = ?", [digest, joining])?;
        let sql = "UPDATE holds SET events = events + ?, latest = coalesce((SELECT latest FROM holds WHERE id = ?), latest) WHERE id = ?";
        run(db, sql, [moved as i64, joining, digest])?;
        run(db, "DELETE FROM holds WHERE id = ?", [joining])?;
    }
    Ok(())
}

fn has_line(db: &Db, group: &Group) -> Result<bool> {
    let sql = "SELECT 1 FROM holds WHERE state = 'limited' AND rule = ? AND limit_key = ? LIMIT 1";
    exists(db, sql, params![&*group.rule, group.limit_key])
}

/// Called when a group may have left the head of its line. The next is then due at this time.
pub fn advance_line(db: &Db, group: &Group, due: i64) -> Result<()> {
    let sql = "UPDATE holds SET due = ?1 WHERE due >= ?2 AND id = (SELECT id FROM holds INDEXED BY holds_limited
        WHERE state = 'limited' AND rule = ?3 AND limit_key = ?4 ORDER BY due, id LIMIT 1)";
    run(db, sql, params![due, IN_LINE, &*group.rule, group.limit_key])
}

/// A firing that only a limit binds is not held while that has room. This takes the room.
pub fn passes_at_once(db: &Db, hold: &HoldRecord, room: &mut Room, now: Timestamp) -> Result<bool> {
    let Some(limit) = hold.only_limit.as_ref().filter(|_| !hold.emits) else { return Ok(false) };
    let group = Group { limit_key: bounded(hold.limit_key.clone()), ..Group::empty(hold.rule.clone(), now) };
    let known = room.entry((group.rule.clone(), group.limit_key.clone())).or_default();
    if *known == 0 && !has_line(db, &group)? {
        *known = runs_that_fit(db, &group, limit, now)?;
    }
    let Some(left) = known.checked_sub(1) else { return Ok(false) };
    *known = left;
    spend(db, &group, limit, hold.event, (hold.estimate, hold.will_report), now).map(|()| true)
}

/// Under a limit on tokens or money, only the next is known.
fn runs_that_fit(db: &Db, group: &Group, limit: &Limit, now: Timestamp) -> Result<u32> {
    let Limit { runs: Some(runs), tokens: None, cost: None, per, .. } = limit else {
        return Ok(full_until(db, group, limit, now)?.is_none().into());
    };
    let sql = "SELECT count(*) FROM spending WHERE rule = ? AND key = ? AND time > ? AND time < ?";
    let (since, until) = (millis(now) - per.as_millis() as i64, millis(now) + MAX_SKEW_MS);
    Ok(runs.saturating_sub(value(db, sql, params![&*group.rule, group.limit_key, since, until])?.unwrap_or(0)))
}

/// Counts a firing against its limit. Its estimate stands until its runs report, and for good if none will.
pub fn spend(
    db: &Db,
    group: &Group,
    limit: &Limit,
    event: EventId,
    (estimate, will_report): (Usage, bool),
    now: Timestamp,
) -> Result<()> {
    let (tokens, cost) = (estimate.tokens() as i64, estimate.nanodollars.unwrap_or(0) as i64);
    let (tokens, estimate, cost) = if will_report { (0, tokens, 0) } else { (tokens, 0, cost) };
    let sql = "INSERT INTO spending (rule, key, time, expires, event, tokens, estimate, cost) VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
    run(
        db,
        sql,
        params![&*group.rule, group.limit_key, millis(now), later(now, limit.per), event, tokens, estimate, cost],
    )
}

/// In a storm most events are over their limit, and settling that as they come spares each a commit of its own.
pub fn is_dropped_at_once(db: &Db, hold: &HoldRecord, id: i64, now: Timestamp) -> Result<bool> {
    let Some(limit) = &hold.only_limit else { return Ok(false) };
    let group =
        Group { id, events: 1, limit_key: bounded(hold.limit_key.clone()), ..Group::empty(hold.rule.clone(), now) };
    Ok(check_limit(db, &group, limit, now)? == Some(ReleaseOutcome::Dropped))
}

/// One firing under a limit. `estimate` is in tokens, and `cost` in billionths of a dollar.
struct Spent {
    time: i64,
    tokens: i64,
    estimate: i64,
    cost: i64,
}

/// When there will be room, and whether it is certain that there is none now.
fn full_until(db: &Db, group: &Group, limit: &Limit, now: Timestamp) -> Result<Option<(i64, bool)>> {
    let per = limit.per.as_millis() as i64;
    let (since, until) = (millis(now) - per, millis(now) + MAX_SKEW_MS);
    if let Limit { runs: Some(runs), tokens: None, cost: None, .. } = limit {
        let sql = "SELECT time FROM spending WHERE rule = ? AND key = ? AND time > ? AND time < ? ORDER BY time DESC LIMIT 1 OFFSET ?";
        let filling: Option<i64> =
            value(db, sql, params![&*group.rule, group.limit_key, since, until, i64::from(*runs) - 1])?;
        return Ok(filling.map(|time| (time + per, true)));
    }
    let sql = "SELECT time, tokens, estimate, cost FROM spending WHERE rule = ? AND key = ? AND time > ? AND time < ? ORDER BY time DESC";
    let read =
        |row: &Row| Ok(Spent { time: row.get(0)?, tokens: row.get(1)?, estimate: row.get(2)?, cost: row.get(3)? });
    let spent = all(db, sql, params![&*group.rule, group.limit_key, since, until], read)?;
    // Newest first: the firing that fills the limit is the one that must leave the period.
    let filled_by = |most: Option<i64>, cost: &dyn Fn(&Spent) -> i64| {
        let mut sum = 0_i64;
        let filling = spent.iter().find(|firing| {
            sum = sum.saturating_add(cost(firing));
            most.is_some_and(|most| sum >= most)
        });
        filling.map(|firing| firing.time + per)
    };
    let (tokens, cost) = (limit.tokens.map(|tokens| tokens as i64), limit.cost.map(|cost| nanodollars(cost) as i64));
    let certain = filled_by(limit.runs.map(i64::from), &|_| 1).max(filled_by(tokens, &|it| it.tokens));
    if let Some(time) = certain.max(filled_by(cost, &|it| it.cost)) {
        return Ok(Some((time, true)));
    }
    // A run under way is taken to use what those before it did, if that is more than its own text suggests.
    let reported = || spent.iter().filter(|it| it.tokens > 0);
    let (count, used, paid) = reported().fold((0, 0, 0), |sum, it| (sum.0 + 1, sum.1 + it.tokens, sum.2 + it.cost));
    let to_come = |it: &Spent| if it.estimate > 0 { it.estimate.max(used / count.max(1)) } else { 0 };
    // Money goes by the dearest run so far, and no more may be under way than have reported.
    let (dearest, pending) =
        (reported().map(|it| it.cost).max().unwrap_or(0), spent.iter().filter(|it| it.estimate > 0).count());
    let will_cost = |it: &Spent| {
        if it.estimate > 0 { dearest.max((to_come(it) as f64 * paid as f64 / used as f64) as i64) } else { 0 }
    };
    let likely = filled_by(tokens, &|it| it.tokens + to_come(it))
        .or_else(|| filled_by(cost, &|it| it.cost.saturating_add(will_cost(it))))
        .or(cost.filter(|_| pending as i64 >= count.max(1)));
    Ok(likely.map(|_| (millis(now) + ESTIMATE_WAIT_MS, false)))
}

/// Replaces a firing's estimate with what its run has used.
pub fn report_usage(db: &Db, rule: &str, event: Option<EventId>, usage: Usage) -> Result<()> {
    let sql = "UPDATE spending SET tokens = tokens + ?3, cost = cost + ?4, estimate = 0
               WHERE seq = (SELECT seq FROM spending WHERE event = ?2 AND rule = ?1 ORDER BY estimate = 0 LIMIT 1)";
    run(db, sql, params![rule, event, usage.tokens() as i64, usage.nanodollars.unwrap_or(0) as i64])
}
