//! Gives a flow its turn: reads what it knows, evaluates the turn, and commits that.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::commit::{self, Terms};
use super::{Engine, Processed, items};
use crate::event::flow::{Awaited, FlowPosition, FlowState, FlowTurn, News, StepError, StepRecord};
use crate::event::frame::{Frame, StoredFrame};
use crate::event::json::memory_of;
use crate::event::plan::Item;
use crate::event::{Action, Event, EventId};
use crate::lang::value::text;
use crate::store::{
    self, DueFlow, EventCommit, Extent, Flow, FlowDetail, FlowStep, Job, State, StoreError, Trouble, TroubleKind,
    TurnCommit,
};

/// Each turn reads them all.
const MAX_RESULTS_BYTES: usize = 128 << 20;
/// How many copies of its payload a turn may make: for its frame, its action and its commit.
const COPIES: usize = 4;

/// What a step whose job is done gives to the later ones. It is moved out of the job, as it may be very large.
pub fn take_result(job: &mut Job) -> Value {
    let result = &mut job.output;
    match &job.spec.action {
        Action::Agent(run) if run.form.is_none() && result["replyDisposition"] != "visible" => Value::Null,
        Action::Agent(_) | Action::Http(_) | Action::Exec(_) | Action::Js(_) | Action::Github(_) | Action::Mcp(_) => {
            result.get_mut("output").map(Value::take).unwrap_or_default()
        }
        Action::Send(_) => json!({ "messageId": result["messageId"] }),
        _ => Value::Null,
    }
}

fn news_of(job: &mut Job) -> News {
    match (job.state, job.output["lost"].as_str()) {
        (State::Done, Some(why)) => News::Lost(why.into()),
        (State::Done, None) => News::Result(take_result(job)),
        (State::Cancelled, _) => News::Cancelled,
        (State::Failed | State::Expired | State::Unknown, _) => {
            let status = job.progress[store::FAILED_STATUS].as_u64();
            News::Failed(StepError {
                message: job.error.clone().unwrap_or_default(),
                status: status.map(|it| it as u16),
            })
        }
        _ => News::Nothing,
    }
}

impl Engine<'_> {
    /// `None` if the flow is not due, or has changed meanwhile and is due again.
    pub async fn take_turn(self, id: &str, now: Timestamp) -> store::Result<Option<Processed>> {
        let is_due = |detail: &FlowDetail| detail.flow.due.is_some_and(|due| due <= now);
        let Some(detail) = self.store.flow_detail(id.into(), Extent::Whole).await?.filter(is_due) else {
            return Ok(None);
        };
        let Some((processed, turn)) = self.plan_turn(detail, None, now).await? else { return Ok(None) };

        let receipt = self.store.take_turn(turn, now).await?;
        Ok(receipt.map(|receipt| Processed { receipt, ..processed }))
    }

    /// How many of these flows of one event may take their turn together. They share that event, and what each has of its
    /// own must fit in its weight again.
    pub async fn turns_at_once(self, flows: &[DueFlow]) -> store::Result<usize> {
        let Some(first) = flows.first() else { return Ok(1) };
        let Some(flow) = self.store.flow(first.id.clone()).await? else { return Ok(1) };
        let [frame] = &self.frames(&flow.spec.frames).await?[..] else { return Ok(1) };
        let shared = frame.event.payload.weight();
        let results = flows.iter().map(|flow| flow.weight.saturating_sub(shared)).max().unwrap_or(0);
        Ok((shared / (results + COPIES * memory_of(&frame.payload))).max(1))
    }

    /// All of a turn but its commit. An early one has `latest`, the flow's latest event.
    pub(super) async fn plan_turn(
        self,
        FlowDetail { flow, mut jobs }: FlowDetail,
        latest: Option<Event>,
        now: Timestamp,
    ) -> store::Result<Option<(Processed, TurnCommit)>> {
        if jobs.iter().map(|job| memory_of(&job.output)).sum::<usize>() > MAX_RESULTS_BYTES {
            let most = MAX_RESULTS_BYTES >> 20;
            return Err(StoreError::Refused(format!(
                "its results would take over {most} MiB of memory; fetch less, or cut them with `keep`"
            )));
        }
        // An early turn that dies is taken again, and logged then.
        let is_logged = self.mode.is_live() && latest.is_none();
        let listeners =
            self.rules.rule(&flow.rule).and_then(|rule| rule.flow.as_ref()).map_or(&flow.listeners, |it| &it.listeners);
        let at = FlowPosition {
            id: flow.id.clone(),
            frames: match (latest, &flow.spec.frames[..]) {
                (Some(event), [only]) => vec![items::frame(event, &only.item, &only.bindings)],
                (_, stored) => self.frames(stored).await?,
            },
            lineage: flow.spec.lineage.clone(),
            progress: flow.progress.clone(),
            results: self.results(&flow, &mut jobs).await?,
            news: self.news(&flow, &mut jobs, now).await?,
            has_stale_keys: *listeners != flow.listeners,
            now,
        };
        let latest = at.frames.last().ok_or(StoreError::Refused("it has no event".into()))?;
        let mut event = Event { time: now, ..latest.event.clone() };
        // Its sender's key has done its work.
        event.request.iter_mut().for_each(|request| request.idempotency_key = None);
        let (mut plan, script_log) =
            self.answered(&event, at.frames.len() > 20, |results| self.rules.advance(&flow.rule, &at, results)).await?;
        let Some(mut turn) = plan.turn.clone() else { return Ok(None) };
        if turn.state == FlowState::Cancelled {
            turn.error = turn.progress.steps.last().and_then(|step| job_of(step, &jobs)?.error.clone());
        }
        let terms = Terms { status: 200, is_stored: true, delivery: None, members: &[], engine: self };
        let mut commit =
            (plan.has_work() || !plan.emitted.is_empty()).then(|| commit::build(&event, &plan, terms)).transpose()?;
        let claims = flow.claims_to_free().to_vec();
        commit.iter_mut().for_each(|commit| tie(commit, &flow.id, &mut turn, &claims));
        // A job that dies has freed its keys, and is a trouble, already.
        let is_own_death = turn.state == FlowState::Dead && !has_died_by_job(&turn, &jobs);
        let why = turn.error.as_deref().filter(|_| is_own_death).map(|why| format!("flow {}: {why}", flow.id));
        if is_logged && let Some(why) = &why {
            tracing::error!("`{}`: {}", flow.rule, why.replace(char::is_control, " "));
        }
        let unasked =
            if let News::Unasked(why) = &at.news { Some((TroubleKind::Undelivered, why.clone())) } else { None };
        let trouble = (why.map(|why| (TroubleKind::Flow, why)).or(unasked))
            .filter(|_| !at.lineage.is_of_trouble())
            .map(|(kind, why)| Trouble::new(kind, &flow.rule, &why, Some(flow.event)));
        let is_used = |event: &EventId| {
            turn.progress.steps.iter().any(|step| step.event.as_ref().is_some_and(|(used, _)| used == event))
        };
        let used = match &at.news {
            News::Signal { event, item, .. } if turn.state != FlowState::Dead || is_used(event) => {
                Some((*event, item.clone()))
            }
            _ => None,
        };
        let listeners = if turn.cancel_keys.is_some() { listeners } else { &flow.listeners }.clone();
        let freed = if is_own_death { claims } else { Vec::new() };
        plan.turn = Some(turn.clone());
        let given = TurnCommit { flow: flow.id, version: flow.version, turn, listeners, used, commit, freed, trouble };
        Ok(Some((Processed { event, plan, status: 200, receipt: Default::default(), script_log }, given)))
    }

    async fn stored_event(self, id: EventId) -> store::Result<Event> {
        self.store.event(id).await?.ok_or_else(|| StoreError::Refused(format!("its event {id} is gone")))
    }

    pub(super) async fn frames(self, stored: &[StoredFrame]) -> store::Result<Vec<Frame>> {
        let mut frames: Vec<Frame> = Vec::new();
        for StoredFrame { event, item, bindings } in stored {
            // The items of one `forEach` share their event.
            let event = match frames.last().filter(|last| last.event.id == *event) {
                Some(last) => last.event.clone(),
                None => self.stored_event(*event).await?,
            };
            frames.push(items::frame(event, item, bindings));
        }
        Ok(frames)
    }

    async fn payload_of(self, event: EventId, item: &Option<Item>) -> store::Result<(Event, Value)> {
        let frame = items::frame(self.stored_event(event).await?, item, &Default::default());
        Ok((frame.event, Value::clone(&frame.payload)))
    }

    /// By step id.
    async fn results(self, flow: &Flow, jobs: &mut [Job]) -> store::Result<serde_json::Map<String, Value>> {
        let mut results = serde_json::Map::new();
        for (id, step) in flow.progress.steps.iter().filter_map(|step| Some((step.id.clone()?, step))) {
            let job = jobs.iter_mut().find(|job| Some(job.id) == step.job && step.has_jobs_result());
            let result = match (&step.event, job) {
                (Some((event, item)), _) => self.payload_of(*event, item).await?.1,
                (_, Some(job)) => take_result(job),
                _ => step.value.clone(),
            };
            results.insert(id, result);
        }
        Ok(results)
    }

    async fn news(self, flow: &Flow, jobs: &mut [Job], now: Timestamp) -> store::Result<News> {
        let Some((step, awaited)) = flow.progress.steps.last().and_then(|step| Some((step, step.awaits.as_ref()?)))
        else {
            return Ok(News::Nothing);
        };
        let job = jobs.iter_mut().find(|job| Some(job.id) == step.job);
        let of_job = job.map_or(News::Failed("its job is gone".to_owned().into()), news_of);
        Ok(match awaited {
            _ if let Some(value) = flow.inbox.get("value") => News::Result(value.clone()),
            _ if let Some(error) = flow.inbox.get("error") => News::Failed(text(error).into_owned().into()),
            Awaited::Job => of_job,
            Awaited::Answer { until, .. } => match of_job {
                News::Nothing if until.as_millisecond() <= now.as_millisecond() => {
                    let why = job_of(step, jobs)
                        .and_then(|job| job.error.as_deref())
                        .unwrap_or("it was still waiting its turn");
                    News::Unasked(format!("its question was not sent before its timeout: {why}"))
                }
                News::Result(_) => News::Nothing,
                other => other,
            },
            Awaited::Event { key, until } => match self.store.signal_for(flow.id.clone(), key.clone(), *until).await? {
                Some((id, item)) => {
                    let (event, payload) = self.payload_of(id, &item).await?;
                    News::Signal { event: id, item, payload, provenance: event.lineage.provenance }
                }
                None => News::Nothing,
            },
            Awaited::Memory | Awaited::Time { .. } | Awaited::Repeat { .. } => News::Nothing,
        })
    }
}

pub fn job_of<'a>(step: &StepRecord, jobs: &'a [Job]) -> Option<&'a Job> {
    jobs.iter().find(|job| Some(job.id) == step.job)
}

fn has_died_by_job(turn: &FlowTurn, jobs: &[Job]) -> bool {
    let failed = turn.progress.steps.last().filter(|step| step.awaits.is_some() && step.error.is_some());
    failed.and_then(|step| job_of(step, jobs)).is_some_and(|job| State::DEAD.contains(&job.state))
}

/// Ties the job that the flow now waits for to its step.
fn tie(commit: &mut EventCommit, flow: &str, turn: &mut FlowTurn, claims: &[store::Claim]) {
    let Some(own) = commit.firings.first_mut() else { return };
    // It was counted when it began.
    own.counts_for = None;
    if let Some((job, step)) = own.jobs.last_mut().zip(turn.progress.steps.last_mut()).filter(|_| turn.has_new_job) {
        step.job = Some(job.id);
        job.spec.step =
            Some(FlowStep { flow: flow.into(), is_tolerant: turn.is_tolerant, results: turn.results.take() });
        job.spec.claims = if turn.is_tolerant { Vec::new() } else { claims.to_vec() };
    }
}
