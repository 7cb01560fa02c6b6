//! The commit of a flow's turn.

use jiff::Timestamp;

use super::{Db, changed, events, flows, keys, millis, params, run, signals, troubles, value};
use crate::event::JobId;
use crate::event::flow::{Awaited, FlowState, FlowTurn, StepRecord};
use crate::store::{Flow, Receipt, Result, Trouble, TroubleKind, TurnCommit};

/// The step that is under way, or at which the flow has died.
fn present(turn: &FlowTurn) -> Option<(&StepRecord, &Awaited)> {
    let step = turn.progress.steps.last().filter(|_| !matches!(turn.state, FlowState::Done | FlowState::Cancelled))?;
    Some((step, step.awaits.as_ref()?))
}

pub fn awaited_key(turn: &FlowTurn) -> Option<&String> {
    if let (_, Awaited::Event { key, .. }) = present(turn)? { Some(key) } else { None }
}

pub fn commit(db: &Db, given: &TurnCommit, now: Timestamp) -> Result<Option<Receipt>> {
    let TurnCommit { flow: id, version, turn, listeners, used, commit, freed, trouble } = given;
    if !super::memory::holds(db, commit.as_ref().map_or(&[], |commit| &commit.recalled), now)? {
        return Ok(None);
    }
    let (step, awaited) = present(turn).unzip();
    let is_live = turn.state.is_live();
    let job: Option<JobId> =
        step.and_then(|step| step.job).filter(|_| !matches!(awaited, Some(Awaited::Repeat { .. })));
    let due = awaited.and_then(Awaited::until).filter(|_| is_live).map(millis);
    let (state, signal, finished) = (<&str>::from(turn.state), awaited_key(turn), (!is_live).then_some(millis(now)));
    let progress = serde_json::to_string(&turn.progress)?;
    // A dead flow keeps its inbox for a retry.
    let sql =
        "UPDATE flows SET version = version + 1, state = ?, due = ?, finished = ?, job = ?, signal = ?, listeners = ?,
               error = ?, progress = ?, inbox = CASE WHEN ? = 1 THEN inbox END WHERE id = ? AND version = ?";
    let keeps_inbox = turn.state == FlowState::Dead && awaited.is_some();
    let error = turn.error.clone().map(super::bounded);
    if changed(
        db,
        sql,
        params![state, due, finished, job, signal, listeners, error, progress, keeps_inbox, id, version],
    )? == 0
    {
        return Ok(None);
    }
    used.iter()
        .try_for_each(|(event, item)| flows::link(db, id, *event, item.as_ref().map(|it| it.index), "resumed"))?;
    used.iter().try_for_each(|(event, _)| signals::note_effect(db, *event, "it resumed a flow"))?;
    turn.dismissed.iter().chain(&turn.unasked).try_for_each(|job| flows::drop_job(db, *job, now))?;
    freed.iter().try_for_each(|claim| keys::free(db, claim, None, now))?;
    trouble.iter().try_for_each(|trouble| troubles::note(db, trouble, now))?;
    if matches!(turn.state, FlowState::Done | FlowState::Cancelled) {
        run(db, "DELETE FROM cancel_keys WHERE flow = ?", [id])?;
    }
    if !is_live {
        flows::release_estimate(db, id)?;
    }
    let receipt = commit.as_ref().map(|commit| events::follow(db, commit, now)).transpose()?.unwrap_or_default();
    if let Some(outcome) = receipt.firings.first().and_then(|own| own.remembered.last()) {
        flows::deliver_memory(db, id, outcome, now)?;
    }
    if let Some(Awaited::Event { key, until }) = awaited.filter(|_| is_live)
        && signals::first_unused(db, id, key, *until)?.is_some()
    {
        run(db, "UPDATE flows SET due = ? WHERE id = ? AND finished IS NULL", params![millis(now), id])?;
    }
    turn.cancel_keys.iter().filter(|_| is_live).try_for_each(|keys| signals::set_cancel_keys(db, id, keys, now))?;
    Ok(Some(receipt))
}

pub fn give_up(db: &Db, id: &str, why: &str, now: Timestamp) -> Result<()> {
    let sql = "UPDATE flows SET state = 'dead', version = version + 1, due = NULL, finished = ?, error = ?
               WHERE id = ? AND finished IS NULL RETURNING rule";
    let rule: Option<String> = value(db, sql, params![millis(now), why, id])?;
    rule.iter().try_for_each(|rule| {
        // Its record may be what cannot be read.
        let flow = flows::find(db, id).or_else(|error| if error.is_bad_record() { Ok(None) } else { Err(error) })?;
        flow.iter().flat_map(Flow::claims_to_free).try_for_each(|claim| keys::free(db, claim, None, now))?;
        flows::release_estimate(db, id)?;
        troubles::note(db, &Trouble::new(TroubleKind::Flow, rule, &format!("flow {id}: {why}"), None), now)
    })
}
