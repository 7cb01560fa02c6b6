//! The outcomes that steps had at the time, for a backtest.

use std::collections::HashMap;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::event::flow::{Awaited, StepRecord};
use crate::event::{Action, EventId};
use crate::pipeline::flows::{job_of, take_result};
use crate::pipeline::{OutcomeSource, PendingStep, StepOutcome};
use crate::store::{self, DedupeKey, FlowDetail, Job, KeyDigest, Store};

/// The flows of an event that started no more are read again for each step.
const MAX_UNINDEXED: usize = 4;

/// The store with the history.
pub struct Recordings<'a> {
    history: &'a Store,
    /// For each event that started many flows, which flow has a step with these fields.
    flow_ids: Mutex<HashMap<EventId, HashMap<KeyDigest, String>>>,
}

impl<'a> Recordings<'a> {
    pub fn new(history: &'a Store) -> Self {
        Self { history, flow_ids: Mutex::default() }
    }

    /// Those of the event that may have a step with this digest.
    async fn flows(&self, event: EventId, wanted: KeyDigest) -> store::Result<Vec<FlowDetail>> {
        let indexed = self.flow_ids.lock().get(&event).map(|ids| ids.get(&wanted).cloned());
        let flows = match indexed {
            Some(Some(id)) => return Ok(Vec::from_iter(self.history.flow_detail(id, store::Extent::Whole).await?)),
            Some(None) => return Ok(Vec::new()),
            None => self.history.flows_started_by(event).await?,
        };
        if flows.len() > MAX_UNINDEXED {
            // In reverse, so that of several alike the first counts.
            let ids = flows.iter().rev().flat_map(|it| outcomes(it).map(|(digest, _)| (digest, it.flow.id.clone())));
            self.flow_ids.lock().insert(event, ids.collect());
        }
        Ok(flows)
    }
}

impl OutcomeSource for Recordings<'_> {
    fn outcome<'a>(&'a self, step: PendingStep<'a>) -> BoxFuture<'a, store::Result<Option<StepOutcome>>> {
        Box::pin(async move {
            let wanted = digest(step.action);
            let flows = match self.flows(step.event, wanted).await {
                Err(fault) if fault.is_bad_record() => return Ok(None),
                flows => flows?,
            };
            Ok(flows.iter().flat_map(outcomes).find(|(digest, _)| *digest == wanted).map(|(_, outcome)| outcome))
        })
    }
}

/// Of its fields, whatever their order.
fn digest(action: &Action) -> KeyDigest {
    let mut fields = action.fields();
    fields.sort_all_objects();
    DedupeKey::digest(&[&fields.to_string()])
}

/// Those of the steps that have ended, each with its action's [`digest`].
fn outcomes(FlowDetail { flow, jobs }: &FlowDetail) -> impl Iterator<Item = (KeyDigest, StepOutcome)> {
    flow.progress.steps.iter().filter_map(|step| {
        let job = job_of(step, jobs)?;
        Some((digest(&job.spec.action), outcome_of(step, job)?))
    })
}

/// `None` while it is under way.
fn outcome_of(step: &StepRecord, job: &Job) -> Option<StepOutcome> {
    match (&step.error, &step.awaits) {
        (Some(error), _) => Some(Err(error.clone())),
        (_, None | Some(Awaited::Repeat { .. })) => {
            Some(Ok(if step.has_jobs_result() { take_result(&mut job.clone()) } else { step.value.clone() }))
        }
        _ => None,
    }
}
