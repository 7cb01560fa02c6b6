//! One event, from its evaluation to its commit.

use futures_util::future::BoxFuture;

use super::{LARGE_PAYLOAD, Report, admission, answer, scripts};
use crate::config::Snapshot;
use crate::event::inquiry::{self, Answers, Consultation, Inquiry};
use crate::event::plan::Finding;
use crate::event::{Event, Plan, names};
use crate::rule::RuleSet;
use crate::store::{self, Admission, Receipt, Store};

/// Answers a gate's `consult`. It lives above the pipeline, because it runs programs and calls models.
pub type Consultant<'a> = &'a (dyn Fn(Consultation) -> BoxFuture<'a, inquiry::Answer> + Sync);

/// The way for one event. The gateway gives its store; a dry run gives one in memory, and no consultant.
#[derive(Clone, Copy)]
pub struct Road<'a> {
    pub snapshot: &'a Snapshot,
    /// The snapshot's, unless a test has set options.
    pub rules: &'a RuleSet,
    pub store: &'a Store,
    pub consultant: Option<Consultant<'a>>,
    /// For a dry run: no rule goes untried because the index rules it out.
    pub explains_all: bool,
}

/// An event with what became of it.
pub struct Admitted {
    pub event: Event,
    pub plan: Plan,
    pub status: u16,
    pub receipt: Receipt,
    pub trail: scripts::Trail,
}

impl<'a> Road<'a> {
    pub fn new(snapshot: &'a Snapshot, store: &'a Store) -> Self {
        Self { snapshot, rules: &snapshot.rules, store, consultant: None, explains_all: false }
    }

    /// Returns once the event and its jobs are safely stored.
    pub async fn admit(self, event: Event) -> store::Result<Admitted> {
        let (mut admitted, admission) = self.plan(event).await?;
        admitted.receipt = self.store.accept(admission).await?;
        Ok(admitted)
    }

    /// For an event that must commit together with something else, such as the end of the job that it tells of.
    pub async fn prepare(self, event: Event) -> store::Result<Admission> {
        Ok(self.plan(event).await?.1)
    }

    /// For a backtest: only what dedupes or is held needs the store.
    pub async fn admit_if_stateful(self, event: Event) -> store::Result<Admitted> {
        let mut admitted = self.judge(event).await;
        let has_key = admitted.event.request.as_ref().is_some_and(|request| request.idempotency_key.is_some());
        if admitted.plan.firings.iter().any(|firing| has_key || firing.dedupe.is_some() || firing.hold.is_some()) {
            let admission = admission::build(&admitted.event, &admitted.plan, admitted.status)?;
            admitted.receipt = self.store.accept(Admission { delivery: None, ..admission }).await?;
        }
        Ok(admitted)
    }

    /// A dry run of one event, with its batches shown as if closed.
    pub async fn rehearse(self, event: Event) -> store::Result<Report> {
        let now = event.time;
        let mut report = Report::new(self.rules, &Self { explains_all: true, ..self }.admit(event).await?);
        for released in self.pass_time(now, None).await? {
            report.add_release(self.rules, &released);
            let wait = released.group.due.duration_since(now).unsigned_abs();
            if released.admitted.is_some() && !wait.is_zero() {
                let wait = humantime::format_duration(std::time::Duration::from_secs(wait.as_secs_f64().ceil() as u64));
                report.notes.push(format!(
                    "`{}` is shown as it would fire after {wait}, if no other event came",
                    released.group.rule
                ));
            }
        }
        report.held = self.store.held_events().await?;
        Ok(report)
    }

    pub(super) async fn plan(self, event: Event) -> store::Result<(Admitted, Admission)> {
        let admitted = self.judge(event).await;
        let Admitted { event, plan, status, .. } = &admitted;
        let admission =
            off_the_runtime_if(event.payload.json().len() > LARGE_PAYLOAD, || admission::build(event, plan, *status))?;
        Ok((admitted, admission))
    }

    async fn judge(self, mut event: Event) -> Admitted {
        let is_large = event.payload.json().len() > LARGE_PAYLOAD;
        let (mut plan, trail) = self
            .answered(&event, is_large, |answers| self.rules.evaluate_with(&event, answers, !self.explains_all))
            .await;
        keep_only_the_changed(&mut event, &mut plan);
        trail.notes.iter().for_each(|note| tracing::warn!("{note}"));
        for (verdict, fault) in plan.faults().filter(|_| event.request.is_none()) {
            tracing::error!(
                "Hook error [{}] in `{}`: {}",
                event.name,
                verdict.rule,
                fault.to_string().replace(char::is_control, " ")
            );
        }
        let status = answer::status(self.rules, &event, &plan);
        Admitted { event, plan, status, receipt: Receipt::default(), trail }
    }

    /// Evaluates until no question is left.
    pub(super) async fn answered(
        self,
        event: &Event,
        is_heavy: bool,
        evaluate: impl Fn(&Answers) -> Plan,
    ) -> (Plan, scripts::Trail) {
        let (mut answers, mut trail) = (Answers::new(), scripts::Trail::default());
        loop {
            let plan = off_the_runtime_if(is_heavy, || evaluate(&answers));
            if plan.questions.is_empty() {
                return (plan, trail);
            }
            for (key, inquiry) in plan.questions {
                let subject = plan
                    .emitted
                    .iter()
                    .map(|emitted| &emitted.event)
                    .find(|emitted| emitted.payload.json() == key.payload);
                let answer = Box::pin(self.answer(&key, inquiry, subject.unwrap_or(event), &mut trail)).await;
                answers.insert(key, answer);
            }
        }
    }

    async fn answer(
        self,
        key: &inquiry::QuestionKey,
        inquiry: Inquiry,
        event: &Event,
        trail: &mut scripts::Trail,
    ) -> inquiry::Answer {
        match (inquiry, self.consultant) {
            (Inquiry::Transform(script), _) => {
                scripts::transform(self.snapshot, &key.rule, &script, event, &key.payload, trail).await
            }
            (Inquiry::Script(call, payload), _) => {
                scripts::handle(self.snapshot, &key.rule, &call, event, &payload, trail).await.map(Some)
            }
            (Inquiry::Consult(consultation), Some(consultant)) => consultant(consultation).await,
            (Inquiry::Consult(_), None) => {
                trail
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
