//! What the steps of flows give in a dry run, where no job is performed.

use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Engine, Mode, Processed};
use crate::config::Snapshot;
use crate::event::flow::StepError;
use crate::event::plan::{Fault, Finding, Verdict};
use crate::event::{Action, Event, EventId, JobId, Trust};
use crate::lang::value::text;
use crate::rule::RuleSet;
use crate::store::{self, Answer, AttemptOutcome, State, Store};

/// How a step's job ends.
pub type StepOutcome = Result<Value, StepError>;

/// A step whose job a dry run is about to end.
pub struct PendingStep<'a> {
    pub snapshot: &'a Snapshot,
    /// The dry run's own.
    pub store: &'a Store,
    pub id: &'a str,
    pub job: JobId,
    pub action: &'a Action,
    /// The flow's own.
    pub event: EventId,
    pub trust: Trust,
    /// The result that the test gives it.
    pub given: Option<&'a Value>,
}

/// A source of steps' outcomes besides a test's own: the history, or the other side itself.
pub trait OutcomeSource: Sync {
    /// `None` leaves the step to the test.
    fn outcome<'a>(&'a self, step: PendingStep<'a>) -> BoxFuture<'a, store::Result<Option<StepOutcome>>>;
}

/// The results and the errors that a test or a dry run gives, by step id.
#[derive(Default)]
pub struct Stubs<'a> {
    results: IndexMap<String, Value>,
    errors: IndexMap<String, StepError>,
    /// With one, only this file's rules notice a silence, so that they cannot upset another file's long test.
    pub file: Option<String>,
    pub source: Option<&'a dyn OutcomeSource>,
}

impl<'a> Stubs<'a> {
    pub fn of(source: &'a dyn OutcomeSource) -> Self {
        Self { source: Some(source), ..Self::default() }
    }

    /// An error is a message, or `{ message, status }`.
    pub fn new(
        results: IndexMap<String, Value>,
        errors: IndexMap<String, Value>,
        rules: &RuleSet,
    ) -> Result<Self, String> {
        let ids = || rules.rules().iter().flat_map(|rule| rule.step_ids()).map(|(id, _)| id);
        if let Some(unknown) = results.keys().chain(errors.keys()).find(|given| ids().all(|id| id != *given)) {
            let hint = crate::diag::did_you_mean(unknown, ids()).map(|hint| format!("; {hint}"));
            return Err(format!("there is no step `{unknown}`{}", hint.unwrap_or_default()));
        }
        let error = |given: Value| StepError {
            message: text(given.get("message").unwrap_or(&given)).into_owned(),
            status: given["status"].as_u64().map(|status| status as u16),
        };
        Ok(Self {
            results,
            errors: errors.into_iter().map(|(id, given)| (id, error(given))).collect(),
            ..Self::default()
        })
    }
}

impl Engine<'_> {
    /// What the gates would make of this event, with nothing stored. `None` if there is no gate on it.
    pub async fn pass_gates(self, event: Event) -> store::Result<Option<Processed>> {
        if !self.rules.listens_for(&event.name) {
            return Ok(None);
        }
        Ok(Some(Box::pin(self.prepare(event.into())).await?.0))
    }

    /// Ends the job that a turn has queued, as the stubs say. What is wrong with that becomes a fault of the turn.
    pub(super) async fn pretend(self, flow: &str, turn: &mut Processed, now: Timestamp) -> store::Result<()> {
        let waiting =
            turn.plan.turn.as_ref().filter(|turn| turn.has_new_job).and_then(|turn| turn.progress.steps.last());
        let Some((step, own)) = waiting.zip(turn.plan.firings.first()) else { return Ok(()) };
        let Some((job, action)) = step.job.zip(own.actions.last()) else { return Ok(()) };
        let (id, nothing) = (step.id.as_deref().unwrap_or_default(), Stubs::default());
        let Stubs { results, errors, source, .. } = self.stubs.unwrap_or(&nothing);
        if let Action::Send(message) = action
            && let Some(gated) = self.pass_gates(message.sending(now, &own.lineage)).await?
            && let Some(denial) = gated.plan.decision.and_then(|decision| decision.denial)
        {
            let blocked = AttemptOutcome::Dead { state: State::Cancelled, why: denial.to_string() };
            return self.store.pretend_job_ended(job, blocked, now).await;
        }
        let mut found = errors.get(id).cloned().map(Err);
        if let Some(source) = source.filter(|_| found.is_none()) {
            let (event, trust) = (turn.event.id, own.lineage.provenance.trust);
            found = source
                .outcome(PendingStep {
                    snapshot: self.snapshot,
                    store: self.store,
                    id,
                    job,
                    action,
                    event,
                    trust,
                    given: results.get(id),
                })
                .await?;
        }
        let found = found.or_else(|| results.get(id).cloned().map(Ok));
        if let Some(Err(StepError { message, status })) = &found {
            self.store.note_on_job(job, json!({ store::FAILED_STATUS: status })).await?;
            return self
                .store
                .pretend_job_ended(job, AttemptOutcome::Dead { state: State::Failed, why: message.clone() }, now)
                .await;
        }
        let is_read = self.rules.rule(&own.rule).is_some_and(|rule| rule.step_ids().any(|step| step == (id, true)));
        let (is_known, given) = (found.is_some(), &found.and_then(Result::ok).unwrap_or_default());
        let outcome = match action {
            Action::Send(message) if message.question.is_some() && !given.is_null() => {
                let choice =
                    given.as_bool().map_or_else(|| text(given), |is_yes| if is_yes { "yes" } else { "no" }.into());
                let answered = self.store.answer_flow(flow.into(), Answer::Text(choice.into_owned()), now).await?;
                answered.map(|_| json!({})).map_err(|why| format!("the result for `{id}` is no answer: {why}"))
            }
            Action::Send(message) if message.question.is_some() && !is_known && matches!(self.mode, Mode::Backtest) => {
                Err("nobody was asked this".into())
            }
            Action::Send(_) | Action::File(_) | Action::Mail(_) => Ok(json!({ "messageId": given["messageId"] })),
            _ if is_read && !is_known => {
                Err(format!("a later step reads `{id}`: give its result under `results`, or with --result {id}=JSON"))
            }
            Action::Agent(run) if let Some(form) = run.form.as_ref().filter(|_| is_known) => {
                let checked =
                    form.check(given).map_err(|why| format!("the result for `{id}` does not fit its `output`: {why}"));
                checked.map(|answer| json!({ "output": answer }))
            }
            _ => Ok(
                json!({ "output": given, "replyDisposition": if given == "NO_REPLY" { "silent" } else { "visible" } }),
            ),
        };
        match outcome {
            Ok(result) => self.store.pretend_job_ended(job, AttemptOutcome::Done(result), now).await,
            Err(why) => {
                let verdict = Verdict {
                    rule: own.rule.clone(),
                    item: None,
                    emitted: None,
                    finding: Finding::Fault(Fault::Error(why)),
                };
                turn.plan.verdicts.push(verdict);
                self.store.cancel_flow(flow.into(), now).await.map(drop)
            }
        }
    }
}
