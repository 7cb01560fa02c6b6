//! The text that goes out in place of a reply that the model did not give.

use jiff::Timestamp;
use serde_json::json;

use super::reply::Disposition;
use crate::config::Snapshot;
use crate::effect::JobOutput;
use crate::event::Action;
use crate::event::action::{AgentRun, ChatMessage, Destination, Fallback, TERMINAL};
use crate::store::{FALLBACK_IS_QUEUED, Job};

/// The job's run and its fallback, while that is still to be sent.
fn pending(job: &Job) -> Option<(&AgentRun, &Fallback)> {
    let Action::Agent(run) = &job.spec.action else { return None };
    Some((run, run.fallback.as_ref().filter(|it| !it.text.is_blank() && job.progress[FALLBACK_IS_QUEUED].is_null())?))
}

/// When a run that cannot be done is given up for its fallback.
pub fn deadline(job: &Job) -> Option<Timestamp> {
    job.created.checked_add(pending(job)?.1.wait()).ok()
}

/// For a run that has died.
pub fn after_death(snapshot: &Snapshot, job: &Job) -> Option<Action> {
    message(snapshot, pending(job)?.0)
}

fn message(snapshot: &Snapshot, run: &AgentRun) -> Option<Action> {
    let (text, destination) =
        (run.fallback.clone().map(|it| it.text).filter(|text| !text.is_blank())?, run.destination.clone()?);
    let can_send = snapshot.channels.get(&destination.channel).is_some_and(|channel| channel.outage().is_none());
    // An upstream OpenClaw has channels that we lack.
    let is_ours = snapshot.upstream.is_none() || can_send || destination.channel == TERMINAL;
    Some(Action::Send(ChatMessage::new(if is_ours { destination } else { Destination::last() }, text)))
}

/// For a run that has ended without telling all: sends its fallback, or without one has the owner told.
/// `reply` is `None` when the run has sent its own messages.
pub fn apply(
    snapshot: &Snapshot,
    run: &AgentRun,
    reply: Option<Disposition>,
    is_digest_cut: bool,
    turn: &mut JobOutput,
) {
    let why = match reply {
        _ if !run.deliver => return,
        Some(Disposition::Empty) => "the model's reply was empty",
        Some(Disposition::Silent) if run.fallback.as_ref().is_some_and(|it| it.is_alarm) => {
            "the model kept silent on an alarm"
        }
        _ if is_digest_cut => "the model could not get through all of its batch",
        _ => return,
    };
    match message(snapshot, run) {
        Some(message) => {
            turn.result["fallback"] = json!(why);
            turn.follow_ups.push(message);
        }
        None => turn.shortfall = Some(why.into()),
    }
}
