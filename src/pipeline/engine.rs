//! One event, from its evaluation to its commit.

use futures_util::future::BoxFuture;

use super::{LARGE_PAYLOAD, commit, response, scripts};
use crate::config::Snapshot;
use crate::event::call::{self, CallResults, Consultation, ExternalCall};
use crate::event::plan::Finding;
use crate::event::{Event, Plan, names};
use crate::rule::RuleSet;
use crate::store::{self, EventCommit, Receipt, Store};

/// Answers a gate's `consult`. It lives above the pipeline, because it runs programs and calls models.
pub type Consultant<'a> = &'a (dyn Fn(Consultation) -> BoxFuture<'a, call::CallResult> + Sync);

/// The way for one event. The gateway gives its store; a dry run gives one in memory, and no consultant.
#[derive(Clone, Copy)]
pub struct Engine<'a> {
    pub snapshot: &'a Snapshot,
    /// The snapshot's, unless a test has set options.
    pub rules: &'a RuleSet,
    pub store: &'a Store,
    pub consultant: Option<Consultant<'a>>,
    /// For a dry run: no rule goes untried because the index rules it out.
    pub explains_all: bool,
}

/// An event with what became of it.
pub struct Processed {
    pub event: Event,
    pub plan: Plan,
    pub status: u16,
    pub receipt: Receipt,
    pub script_log: scripts::ScriptLog,
}

impl<'a> Engine<'a> {
    pub fn new(snapshot: &'a Snapshot, store: &'a Store) -> Self {
        Self { snapshot, rules: &snapshot.rules, store, consultant: None, explains_all: false }
    }

    /// Returns once the event and its jobs are safely stored.
    pub async fn admit(self, event: Event) -> store::Result<Processed> {
        let (mut processed, commit) = self.plan(event).await?;
        processed.receipt = self.store.accept(commit).await?;
        Ok(processed)
    }

    /// For an event that must commit together with something else, such as the end of the job that it tells of.
    pub async fn prepare(self, event: Event) -> store::Result<EventCommit> {
        Ok(self.plan(event).await?.1)
    }

    /// For a backtest: only what dedupes or is held needs the store.
    pub async fn admit_if_stateful(self, event: Event) -> store::Result<Processed> {
        let mut processed = self.evaluate(event).await;
        let has_key = processed.event.request.as_ref().is_some_and(|request| request.idempotency_key.is_some());
        if processed.plan.firings.iter().any(|firing| has_key || firing.dedupe.is_some() || firing.hold.is_some()) {
            let commit = commit::build(&processed.event, &processed.plan, processed.status)?;
            processed.receipt = self.store.accept(EventCommit { delivery: None, ..commit }).await?;
        }
        Ok(processed)
    }

    pub(super) async fn plan(self, event: Event) -> store::Result<(Processed, EventCommit)> {
        let processed = self.evaluate(event).await;
        let Processed { event, plan, status, .. } = &processed;
        let commit =
            off_the_runtime_if(event.payload.json().len() > LARGE_PAYLOAD, || commit::build(event, plan, *status))?;
        Ok((processed, commit))
    }

    async fn evaluate(self, mut event: Event) -> Processed {
        let is_large = event.payload.json().len() > LARGE_PAYLOAD;
        let (mut plan, script_log) = self
            .answered(&event, is_large, |results| self.rules.evaluate_with(&event, results, !self.explains_all))
            .await;
        keep_only_the_changed(&mut event, &mut plan);
        script_log.notes.iter().for_each(|note| tracing::warn!("{note}"));
        for (verdict, fault) in plan.faults().filter(|_| event.request.is_none()) {
            tracing::error!(
                "Hook error [{}] in `{}`: {}",
                event.name,
                verdict.rule,
                fault.to_string().replace(char::is_control, " ")
            );
        }
        let status = response::status(self.rules, &event, &plan);
        Processed { event, plan, status, receipt: Receipt::default(), script_log }
    }

    /// Evaluates until no question is left.
    pub(super) async fn answered(
        self,
        event: &Event,
        is_heavy: bool,
        evaluate: impl Fn(&CallResults) -> Plan,
    ) -> (Plan, scripts::ScriptLog) {
        let (mut results, mut script_log) = (CallResults::new(), scripts::ScriptLog::default());
        loop {
            let plan = off_the_runtime_if(is_heavy, || evaluate(&results));
            if plan.calls.is_empty() {
                return (plan, script_log);
            }
            for (key, call) in plan.calls {
                let subject = plan
                    .emitted
                    .iter()
                    .map(|emitted| &emitted.event)
                    .find(|emitted| emitted.payload.json() == key.payload);
                let answer = Box::pin(self.answer(&key, call, subject.unwrap_or(event), &mut script_log)).await;
                results.insert(key, answer);
            }
        }
    }

    async fn answer(
        self,
        key: &call::CallKey,
        call: ExternalCall,
        event: &Event,
        script_log: &mut scripts::ScriptLog,
    ) -> call::CallResult {
        match (call, self.consultant) {
            (ExternalCall::Transform(script), _) => {
                scripts::transform(self.snapshot, &key.rule, &script, event, &key.payload, script_log).await
            }
            (ExternalCall::Script(call, payload), _) => {
                scripts::handle(self.snapshot, &key.rule, &call, event, &payload, script_log).await.map(Some)
            }
            (ExternalCall::Consult(consultation), Some(consultant)) => consultant(consultation).await,
            (ExternalCall::Consult(_), None) => {
                script_log
                    .notes
                    .push(format!("the `consult` of `{}` is not called in a dry run, and is taken to allow", key.rule));
                Ok(Some(serde_json::json!({ "allow": true })))
            }
        }
    }
}

/// What a gate removed or withheld must not reach the history, nor an explanation in it.
fn keep_only_the_changed(event: &mut Event, plan: &mut Plan) {
    let Some(decision) = &plan.decision else { return };
    let is_withheld =
        event.name == names::TOOL_RESULT_PERSIST && (decision.denial.is_some() || !decision.asks.is_empty());
    if decision.changed_by.is_empty() && !is_withheld {
        return;
    }
    let mut payload = serde_json::Value::clone(&decision.payload);
    if let Some(message) = payload.get_mut("message").filter(|_| is_withheld) {
        *message = "[withheld]".into();
    }
    event.payload = payload.into();
    if decision.denial.as_ref().is_some_and(|denial| denial.is_error) {
        plan.undo();
    }
    for verdict in &mut plan.verdicts {
        if let Finding::NoMatch(miss) = &mut verdict.finding {
            miss.found = miss
                .found
                .take()
                .map(|found| if miss.field.contains("toolName") { found } else { "[not kept]".into() });
        }
    }
}

/// Runs work that may take long without stalling other tasks.
pub fn off_the_runtime_if<T>(is_heavy: bool, work: impl FnOnce() -> T) -> T {
    let can_hand_over =
        || tokio::runtime::Handle::current().runtime_flavor() == tokio::runtime::RuntimeFlavor::MultiThread;
    if is_heavy && can_hand_over() { tokio::task::block_in_place(work) } else { work() }
}
