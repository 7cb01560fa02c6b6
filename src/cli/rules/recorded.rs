//! The outcomes that steps had at the time, for a backtest.

use futures_util::future::BoxFuture;

use crate::event::flow::{Awaited, StepRecord};
use crate::pipeline::flows::{job_of, take_result};
use crate::pipeline::{OutcomeSource, PendingStep, StepOutcome};
use crate::store::{self, Job, Store};

/// The store with the history.
pub struct Recordings<'a>(pub &'a Store);

impl OutcomeSource for Recordings<'_> {
    fn outcome<'a>(&'a self, step: PendingStep<'a>) -> BoxFuture<'a, store::Result<Option<StepOutcome>>> {
        Box::pin(async move {
            let flows = match self.0.flows_started_by(step.event).await {
                Err(fault) if fault.is_bad_record() => return Ok(None),
                flows => flows?,
            };
            let fields = step.action.fields();
            let mut steps = flows
                .iter()
                .flat_map(|it| it.flow.progress.steps.iter().filter_map(|then| Some((then, job_of(then, &it.jobs)?))));
            Ok(steps.find_map(|(then, job)| outcome_of(then, job).filter(|_| job.spec.action.fields() == fields)))
        })
    }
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
