//! A flow's turn that is worked out before what makes it due is stored, so that the two share one commit.
//!
//! It only saves time. Wherever there is none, or the store finds it out of date, the flow is due and gets its turn as
//! usual.

use futures_util::FutureExt;
use jiff::Timestamp;

use super::Engine;
use crate::budget;
use crate::event::Event;
use crate::event::flow::{Awaited, FlowState};
use crate::event::json::memory_of;
use crate::store::{AttemptOutcome, Completion, EventCommit, FlowDetail, Job, State, TurnCommit};

const MAX_WEIGHT: usize = 1 << 20;
/// For one event.
const MAX_FIRINGS: usize = 8;

/// A turn that recalls a value must come after such a commit.
fn changes_memory(commit: &EventCommit) -> bool {
    commit.firings.iter().any(|firing| !firing.memory.is_empty())
}

impl Engine<'_> {
    /// Of the flows that this commit starts.
    pub(super) async fn first_turns(self, commit: &EventCommit) -> Vec<TurnCommit> {
        let mut turns = Vec::new();
        if !self.mode.is_live() || commit.firings.len() > MAX_FIRINGS || changes_memory(commit) {
            return turns;
        }
        for firing in &commit.firings {
            let Some(flow) = firing.flow.as_ref().filter(|flow| flow.weight <= MAX_WEIGHT) else { continue };
            let Ok(event) = firing.emitted.map_or(&commit.event, |at| &commit.emitted[at].0).as_stored() else {
                continue;
            };
            let detail = FlowDetail { flow: flow.as_started(event.id, commit.event.time), jobs: Vec::new() };
            turns.extend(self.early_turn(detail, event, commit.event.time).await);
        }
        turns
    }

    /// Of the flow whose step this job has just done.
    pub async fn turn_after(self, job: &Job, completion: &Completion) -> Option<TurnCommit> {
        let (step, AttemptOutcome::Done(output)) = (job.spec.step.as_ref()?, &completion.outcome) else { return None };
        if completion.events.iter().any(changes_memory) {
            return None;
        }
        let room = MAX_WEIGHT.checked_sub(2 * memory_of(output))?;
        let _reserved = budget::reserve(&job.spec.rule, MAX_WEIGHT).now_or_never()?;
        let (FlowDetail { mut flow, mut jobs }, event) =
            self.store.light_flow(step.flow.clone(), room).await.ok()??;
        let present = flow.progress.steps.last().filter(|_| flow.state.is_live())?;
        (present.job == Some(job.id) && present.awaits == Some(Awaited::Job)).then_some(())?;
        let ended = jobs.iter_mut().find(|it| it.id == job.id)?;
        (ended.state, ended.output, ended.error) = (State::Done, output.clone(), None);
        // As the job's end will leave it.
        flow.version += 1;
        self.early_turn(FlowDetail { flow, jobs }, event, completion.time).await
    }

    async fn early_turn(self, detail: FlowDetail, event: Event, now: Timestamp) -> Option<TurnCommit> {
        // What it emits may call a script, which must not hold up the commit, nor run for a turn that is left out.
        self.rules.rule(&detail.flow.rule).filter(|rule| !rule.action_names().contains(&"emit"))?;
        let (_, turn) = Box::pin(self.plan_turn(detail, Some(event), now)).await.ok()??;
        Some(turn).filter(|turn| turn.turn.state != FlowState::Dead)
    }
}
