//! One event, from its evaluation to its commit.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::{LARGE_PAYLOAD, commit, response, scripts};
use crate::config::Snapshot;
use crate::event::call::{CallKey, CallResult, CallResults, Consultation, ExternalCall};
use crate::event::decision::Decision;
use crate::event::plan::Finding;
use crate::event::{Action, Event, Outcome, Plan, RuleId, names};
use crate::inbound::own_comment;
use crate::lang::memory::Recalled;
use crate::rule::RuleSet;
use crate::store::{self, DedupeKey, EventCommit, Receipt, Store, Trouble, TroubleKind};

/// For each event. The history has them all.
const MAX_LOGGED_FAULTS: usize = 20;

/// A function that answers a gate's `consult`. It lives above the pipeline, because it runs programs and calls models.
pub type Consultant<'a> = &'a (dyn Fn(Consultation) -> BoxFuture<'a, CallResult> + Sync);

/// The purpose for which events go through the pipeline.
#[derive(Clone, Copy)]
pub enum Mode<'a> {
    /// Without a consultant, a `consult` denies.
    Live(Option<Consultant<'a>>),
    /// Every rule gets a verdict, also one that the index rules out. A `consult` is taken to allow.
    DryRun,
    /// Only what later events depend on is stored. A `consult` is taken to allow.
    Backtest,
}

impl Mode<'_> {
    pub(super) fn is_live(self) -> bool {
        matches!(self, Self::Live(_))
    }
}

/// The one entry to the pipeline: it evaluates an event against these rules, and commits the plan to this store.
#[derive(Clone, Copy)]
pub struct Engine<'a> {
    pub snapshot: &'a Snapshot,
    /// The snapshot's, unless a test has set options.
    pub rules: &'a RuleSet,
    pub store: &'a Store,
    pub mode: Mode<'a>,
    /// In a dry run, what the steps of flows give.
    pub stubs: Option<&'a super::Stubs<'a>>,
    /// In a backtest, what the recorded runs have used.
    pub forecast: Option<&'a super::Forecast>,
}

/// An event, with what its source wants committed beside it.
pub struct Submission {
    pub event: Event,
    /// The source's own name for it, on which a repeat is dropped. A webhook's is in its request.
    pub delivery: Option<DedupeKey>,
    /// The turn that answers it, if it is a message from the owner.
    pub chat: Option<Action>,
    /// The move of its source's cursor.
    pub step: Option<store::SourceStep>,
}

impl From<Event> for Submission {
    fn from(event: Event) -> Self {
        Self { event, delivery: None, chat: None, step: None }
    }
}

/// An event with what became of it.
pub struct Processed {
    pub event: Event,
    pub plan: Plan,
    pub status: u16,
    pub receipt: Receipt,
    pub script_log: scripts::ScriptLog,
}

impl Processed {
    pub fn outcome(&self) -> Outcome {
        let own = self.plan.verdicts.iter().filter(|verdict| verdict.emitted.is_none());
        self.receipt.add_to(self.plan.evidence(own)).outcome()
    }
}

impl<'a> Engine<'a> {
    pub fn new(snapshot: &'a Snapshot, store: &'a Store, mode: Mode<'a>) -> Self {
        Self { snapshot, rules: &snapshot.rules, store, mode, stubs: None, forecast: None }
    }

    /// For every event but a gate's, which needs a consultant.
    pub fn live(snapshot: &'a Snapshot, store: &'a Store) -> Self {
        Self::new(snapshot, store, Mode::Live(None))
    }

    /// Returns once the event and its jobs are safely stored.
    pub async fn submit(self, submission: impl Into<Submission>) -> store::Result<Processed> {
        let stored = self.submit_until_fresh(submission.into()).await;
        // A damaged value is not taken for none, as a guard may depend on it. So its events stay out until it is mended.
        if let Some(why) = stored.as_ref().err().filter(|error| error.is_bad_record()).map(ToString::to_string) {
            let trouble = Trouble::new(TroubleKind::Down, "a record that they need is damaged", &why, None);
            self.store.note_trouble(trouble, jiff::Timestamp::now()).await?;
        }
        stored
    }

    /// Evaluates it again whenever a value that it recalled has changed since.
    async fn submit_until_fresh(self, mut submission: Submission) -> store::Result<Processed> {
        let mut turn = None;
        loop {
            let (delivery, chat, step) =
                (submission.delivery.clone(), submission.chat.clone(), submission.step.clone());
            let (mut processed, commit) = self.prepare(submission).await?;
            if let Some(commit) = commit {
                processed.receipt = self.store.accept(commit).await?;
            }
            if !processed.receipt.is_stale {
                return Ok(processed);
            }
            if turn.is_none() {
                turn = Some(line_for_memory(&processed.plan).lock_owned().await);
            }
            submission = Submission { event: processed.event, delivery, chat, step };
        }
    }

    /// All of [`Self::submit`] but its write, for an event that must commit with the end of the job that it tells of.
    pub async fn prepare(self, submission: Submission) -> store::Result<(Processed, Option<EventCommit>)> {
        let mut processed = self.evaluate(submission.event).await?;
        processed.plan.chat = submission.chat;
        let Processed { event, plan, status, .. } = &processed;
        let delivery = match self.mode {
            _ if !self.store.keeps_history() && !plan.has_work() && plan.chat.is_none() => {
                return Ok((processed, None));
            }
            Mode::Backtest if !commit::is_stateful(event, plan)? => return Ok((processed, None)),
            // The history has dropped the repeats already.
            Mode::Backtest => None,
            _ => submission.delivery.or_else(|| super::keys::of_delivery(event)),
        };
        let is_large = event.payload.json().len() > LARGE_PAYLOAD;
        let terms = commit::Terms { status: *status, is_stored: false, delivery, members: &[], engine: self };
        let commit = off_the_runtime_if(is_large, || commit::build(event, plan, terms))?;
        let first_turns = self.first_turns(&commit).await;
        Ok((processed, Some(EventCommit { step: submission.step, first_turns, ..commit })))
    }

    async fn evaluate(self, mut event: Event) -> store::Result<Processed> {
        let may_skip = !matches!(self.mode, Mode::DryRun);
        let is_large = event.payload.json().len() > LARGE_PAYLOAD;
        let (mut plan, script_log) = match self.snapshot.github.secret() {
            Some(secret) if own_comment::is_in(&event, secret) => (own_comment::plan(), Default::default()),
            _ => self.answered(&event, is_large, |results| self.rules.evaluate_with(&event, results, may_skip)).await?,
        };
        keep_only_the_changed(&mut event, &mut plan);
        script_log.notes.iter().for_each(|note| tracing::warn!("{note}"));
        for (verdict, fault) in plan.faults().filter(|_| event.request.is_none()).take(MAX_LOGGED_FAULTS) {
            let why = fault.to_string().replace(char::is_control, " ");
            tracing::error!("Hook error [{}] in `{}`: {why}", event.name, verdict.rule);
        }
        let status = response::status(self.rules, &event, &plan);
        Ok(Processed { event, plan, status, receipt: Receipt::default(), script_log })
    }

    /// Evaluates until no remembered value is missing, and no call is left to make.
    pub(super) async fn answered(
        self,
        event: &Event,
        is_heavy: bool,
        evaluate: impl Fn(&CallResults) -> Plan,
    ) -> store::Result<(Plan, scripts::ScriptLog)> {
        let (mut results, mut script_log) = (CallResults::new(), scripts::ScriptLog::default());
        let mut recalled = Recalled::default();
        loop {
            let mut plan = off_the_runtime_if(is_heavy, || recalled.lend(|| evaluate(&results)));
            if !recalled.missing.is_empty() {
                let keys = Vec::from_iter(std::mem::take(&mut recalled.missing));
                recalled.known.extend(keys.iter().map(|key| (key.clone(), None)));
                let found = self.store.recall(keys, event.time).await?;
                recalled.known.extend(found.into_iter().map(|it| (it.key, Some((it.value, it.provenance)))));
                continue;
            }
            if plan.calls.is_empty() {
                // A gate may have changed its event, which then cannot be evaluated again.
                let changes = plan
                    .firings
                    .iter()
                    .flat_map(|firing| &firing.memory)
                    .filter(|_| !plan.decision.as_ref().is_some_and(|it| is_rewritten(event, it)));
                let read = changes.filter_map(|change| recalled.known.remove_entry(&change.key));
                plan.recalled = read.map(|(key, found)| (key, found.map(|(value, _)| value))).collect();
                return Ok((plan, script_log));
            }
            let emitted: HashMap<_, _> =
                plan.emitted.iter().rev().map(|made| (made.event.payload.json(), &made.event)).collect();
            for (key, call) in plan.calls {
                let answer =
                    Box::pin(self.answer(&key, call, emitted.get(&*key.payload).unwrap_or(&event), &mut script_log))
                        .await;
                results.insert(key, answer);
            }
        }
    }

    async fn answer(
        self,
        key: &CallKey,
        call: ExternalCall,
        event: &Event,
        script_log: &mut scripts::ScriptLog,
    ) -> CallResult {
        match (call, self.mode) {
            (ExternalCall::Transform(script), _) => {
                scripts::transform(self.snapshot, &key.rule, &script, event, &key.payload, script_log).await
            }
            (ExternalCall::Script(call, payload), _) => {
                scripts::handle(self.snapshot, &key.rule, &call, event, &payload.into(), None, script_log)
                    .await
                    .map(Some)
            }
            (ExternalCall::Consult(consultation), Mode::Live(Some(consultant))) => consultant(consultation).await,
            (ExternalCall::Consult(_), Mode::Live(None)) => Err("there is nobody to consult on this event".into()),
            (ExternalCall::Consult(_), Mode::DryRun | Mode::Backtest) => {
                let note = format!("the `consult` of `{}` is not called in a dry run, and is taken to allow", key.rule);
                script_log.notes.push(note);
                Ok(Some(serde_json::json!({ "allow": true })))
            }
        }
    }
}

/// Events that have lost a race for the memory take turns, or each round would have only one winner. Each rule has its
/// own line, so that one's slow script holds up no other.
fn line_for_memory(plan: &Plan) -> Arc<tokio::sync::Mutex<()>> {
    static LINES: Mutex<BTreeMap<Option<RuleId>, Arc<tokio::sync::Mutex<()>>>> = Mutex::new(BTreeMap::new());
    let rule = plan.firings.iter().find(|firing| !firing.memory.is_empty()).map(|firing| firing.rule.clone());
    LINES.lock().entry(rule).or_default().clone()
}

fn is_withheld(event: &Event, decision: &Decision) -> bool {
    event.name == names::TOOL_RESULT_PERSIST && (decision.denial.is_some() || !decision.asks.is_empty())
}

fn is_rewritten(event: &Event, decision: &Decision) -> bool {
    !decision.changed_by.is_empty() || is_withheld(event, decision)
}

/// What a gate removed or withheld must not reach the history, nor an explanation in it.
fn keep_only_the_changed(event: &mut Event, plan: &mut Plan) {
    let Some(decision) = plan.decision.as_ref().filter(|it| is_rewritten(event, it)) else { return };
    let mut payload = serde_json::Value::clone(&decision.payload);
    if is_withheld(event, decision)
        && let Some(message) = payload.get_mut("message")
    {
        *message = "[withheld]".into();
    }
    event.payload = payload.into();
    if decision.denial.as_ref().is_some_and(|denial| denial.is_error) {
        plan.undo();
    }
    for verdict in &mut plan.verdicts {
        if let Finding::NoMatch(miss) = &mut verdict.finding
            && miss.found.is_some()
            && !miss.field.contains("toolName")
        {
            miss.found = Some("[not kept]".into());
        }
    }
}

/// Runs work that may take long without stalling other tasks.
pub fn off_the_runtime_if<T>(is_heavy: bool, work: impl FnOnce() -> T) -> T {
    let can_hand_over =
        || tokio::runtime::Handle::current().runtime_flavor() == tokio::runtime::RuntimeFlavor::MultiThread;
    if is_heavy && can_hand_over() { tokio::task::block_in_place(work) } else { work() }
}
