//! What the steps of flows give in a dry run, where no job is performed.

use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Engine, Processed};
use crate::event::Action;
use crate::event::flow::StepError;
use crate::event::plan::{Fault, Finding, Verdict};
use crate::lang::value::text;
use crate::rule::RuleSet;
use crate::store::{self, Answer, AttemptOutcome, State};

/// The results and the errors that a test or a dry run gives, by step id.
#[derive(Default)]
pub struct Pretence {
    results: IndexMap<String, Value>,
    errors: IndexMap<String, StepError>,
    /// With one, only this file's rules notice a silence, so that they cannot upset another file's long test.
    pub file: Option<String>,
}

impl Pretence {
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
        Ok(Self { results, errors: errors.into_iter().map(|(id, given)| (id, error(given))).collect(), file: None })
    }
}

impl Engine<'_> {
    /// Ends the job that a turn has queued, as the pretence says. What is wrong with that becomes a fault of the turn.
    pub(super) async fn pretend(self, flow: &str, turn: &mut Processed, now: Timestamp) -> store::Result<()> {
        let waiting =
            turn.plan.turn.as_ref().filter(|turn| turn.has_new_job).and_then(|turn| turn.progress.steps.last());
        let Some((step, own)) = waiting.zip(turn.plan.firings.first()) else { return Ok(()) };
        let Some((job, action)) = step.job.zip(own.actions.last()) else { return Ok(()) };
        let (id, nothing) = (step.id.as_deref().unwrap_or_default(), Pretence::default());
        let Pretence { results, errors, .. } = self.pretence.unwrap_or(&nothing);
        if let Some(StepError { message, status }) = errors.get(id) {
            self.store.note_on_job(job, json!({ store::FAILED_STATUS: status })).await?;
            return self
                .store
                .pretend_job_ended(job, AttemptOutcome::Dead { state: State::Failed, why: message.clone() }, now)
                .await;
        }
        let is_read = self.rules.rule(&own.rule).is_some_and(|rule| rule.step_ids().any(|step| step == (id, true)));
        let given = results.get(id).unwrap_or(&Value::Null);
        let outcome = match action {
            Action::Send(message) if message.question.is_some() && !given.is_null() => {
                let choice =
                    given.as_bool().map_or_else(|| text(given), |is_yes| if is_yes { "yes" } else { "no" }.into());
                let answered = self.store.answer_flow(flow.into(), Answer::Text(choice.into_owned()), now).await?;
                answered.map(|_| json!({})).map_err(|why| format!("the result for `{id}` is no answer: {why}"))
            }
            Action::Send(_) | Action::File(_) => Ok(json!({ "messageId": given["messageId"] })),
            _ if is_read && !results.contains_key(id) => {
                Err(format!("a later step reads `{id}`: give its result under `results`, or with --result {id}=JSON"))
            }
            Action::Agent(run) if let Some(form) = run.form.as_ref().filter(|_| results.contains_key(id)) => {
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
