//! Goes on with held groups and flows as they come due. Each rule has a task of its own, so that neither its backlog
//! nor its script holds up another's.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::clock::{CLOCK_STEP, POLL};
use super::loops::{item_fault, pass};
use crate::budget;
use crate::event::RuleId;
use crate::lang::value::count;
use crate::pipeline::{Engine, Pipeline};
use crate::store::{self, DueFlow, Trouble, TroubleKind};

const TURNS_AT_ONCE: u32 = 64;
/// Flows of up to this weight all find room together, each for itself.
const LIGHT_WEIGHT: usize = 256 << 10;
/// How long a group that fails is set aside.
const SET_ASIDE: Duration = Duration::from_secs(300);

/// A kind of work that waits in the store for its time.
#[derive(Clone, Copy, PartialEq)]
pub enum Waiting {
    Groups,
    Flows,
}

impl Waiting {
    fn task(self) -> &'static str {
        match self {
            Self::Groups => "release held events",
            Self::Flows => "advance flows",
        }
    }

    /// Under load every commit is a signal, and each look costs the store a read.
    fn between_looks(self) -> Duration {
        Duration::from_millis(if self == Self::Groups { 10 } else { 2 })
    }

    /// Has what waits judged by the rules as they are now.
    async fn review(self, pipeline: &Pipeline) -> store::Result<()> {
        if self == Self::Groups {
            return pipeline.store.review_holds(Timestamp::now()).await;
        }
        let snapshot = pipeline.snapshot();
        let rules = snapshot.rules.rules().iter();
        let listeners = rules.filter_map(|rule| Some((rule.id.clone(), rule.flow.as_ref()?.listeners.clone())));
        pipeline.store.review_flows(listeners.collect(), Timestamp::now()).await
    }

    async fn times(self, pipeline: &Pipeline) -> store::Result<Vec<(String, Timestamp)>> {
        match self {
            Self::Groups => pipeline.store.group_times().await,
            Self::Flows => pipeline.store.flow_times().await,
        }
    }

    /// Works until nothing of the rule is due.
    async fn drain(self, pipeline: Arc<Pipeline>, rule: RuleId) -> RuleId {
        let drained = match self {
            Self::Groups => pass(self.task(), release_groups(&pipeline, &rule)).await,
            Self::Flows => pass(self.task(), take_turns(&pipeline, &rule)).await,
        };
        if drained.is_none() {
            sleep(POLL).await;
        }
        rule
    }

    /// Never returns.
    pub async fn serve(self, pipeline: &Arc<Pipeline>) {
        let (mut changes, mut reloads) = (pipeline.store.changes(), pipeline.reloads());
        let (mut tasks, mut busy) = (JoinSet::new(), HashSet::new());
        let (mut last_look, mut may_come) = (Timestamp::now(), true);
        reloads.mark_changed();
        loop {
            let has_stepped_back = std::mem::replace(&mut last_look, Timestamp::now()) > last_look + CLOCK_STEP;
            if has_stepped_back || reloads.has_changed().unwrap_or(false) {
                reloads.mark_unchanged();
                may_come =
                    self == Self::Groups || pipeline.snapshot().rules.rules().iter().any(|rule| rule.flow.is_some());
                if pass("review what waits", self.review(pipeline)).await.is_none() {
                    reloads.mark_changed();
                    sleep(POLL).await;
                }
            }
            changes.mark_unchanged();
            let mut wait = pipeline.store.poll_interval();
            for (rule, due) in pass("look for what is due", self.times(pipeline)).await.unwrap_or_default() {
                let rule = RuleId::from(rule);
                match Duration::try_from(due.duration_since(Timestamp::now())) {
                    Ok(left) => wait = wait.min(left),
                    Err(_) if busy.insert(rule.clone()) => drop(tasks.spawn(self.drain(pipeline.clone(), rule))),
                    Err(_) => {}
                }
            }
            let pause = async {
                match may_come {
                    true => drop(tokio::join!(timeout(wait, changes.changed()), sleep(self.between_looks()))),
                    // Only flows whose rule is gone can be left, so no commit is worth a look.
                    false => sleep(wait).await,
                }
            };
            tokio::select! {
                Some(Ok(rule)) = tasks.join_next() => drop(busy.remove(&rule)),
                () = pause => {}
                _ = reloads.changed() => reloads.mark_changed(),
            }
            while let Some(Ok(rule)) = tasks.try_join_next() {
                busy.remove(&rule);
            }
        }
    }
}

async fn release_groups(pipeline: &Pipeline, rule: &RuleId) -> store::Result<()> {
    let store = &pipeline.store;
    while let Some(group) = store.due_group(rule.clone(), Timestamp::now()).await? {
        let (snapshot, now) = (pipeline.snapshot(), Timestamp::now());
        let release = || Engine::live(&snapshot, store).release(group.clone(), now);
        let Some(fault) = item_fault(store, release).await? else { continue };
        let dropped = if fault.is_bad_record() { store.discard_unreadable(group.clone()).await? } else { 0 };
        if dropped > 0 {
            let why = format!("{fault}; `openclaw events list --outcome dropped` has them");
            tracing::error!("rule `{rule}` dropped {}: {why}", count(dropped, "held event"));
            store.note_trouble(Trouble::new(TroubleKind::Dropped, rule, &why, None), now).await?;
        } else {
            let held = count(group.events, "held event");
            let why = format!(
                "{held} cannot fire, and will be tried again unless `openclaw events discard` drops them: {fault}"
            );
            tracing::error!("rule `{rule}`: {why}");
            store.note_trouble(Trouble::new(TroubleKind::Error, rule, &why, None), now).await?;
            store.postpone(group, now + SET_ASIDE, format!("it is set aside: {fault}")).await?;
        }
    }
    Ok(())
}

/// Turns that are taken together share their commit.
async fn take_turns(pipeline: &Pipeline, rule: &RuleId) -> store::Result<()> {
    loop {
        let (snapshot, now) = (pipeline.snapshot(), Timestamp::now());
        let due = pipeline.store.due_flows(rule.clone(), TURNS_AT_ONCE, now).await?;
        if due.is_empty() {
            return Ok(());
        }
        let engine = Engine::live(&snapshot, &pipeline.store);
        let together = |one: &DueFlow, next: &DueFlow| one.event == next.event && one.weight > LIGHT_WEIGHT;
        let turns = due.chunk_by(together).map(|flows| take_turns_of_event(engine, rule, flows, now));
        join_all(turns).await.into_iter().collect::<store::Result<()>>()?;
    }
}

/// The flows of a `forEach` take room for their event once. Otherwise a large one would leave each a commit of its own.
async fn take_turns_of_event(engine: Engine<'_>, rule: &str, flows: &[DueFlow], now: Timestamp) -> store::Result<()> {
    let (heaviest, is_shared) = (flows.iter().map(|flow| flow.weight).max().unwrap_or(0), flows.len() > 1);
    let _reserved = budget::reserve(rule, if is_shared { 2 * heaviest } else { heaviest }).await;
    // A fault shows in the turn itself.
    let at_once = if is_shared { engine.turns_at_once(flows).await.unwrap_or(1) } else { 1 };
    for part in flows.chunks(at_once) {
        let turns = part.iter().map(|flow| take_turn(engine, &flow.id, now));
        join_all(turns).await.into_iter().collect::<store::Result<()>>()?;
    }
    Ok(())
}

/// A flow that fails by itself is given up. `flows retry` tries it again.
async fn take_turn(engine: Engine<'_>, id: &str, now: Timestamp) -> store::Result<()> {
    let Some(fault) = item_fault(engine.store, || engine.take_turn(id, now)).await? else { return Ok(()) };
    tracing::error!("flow {id} is dead: {fault}");
    engine.store.give_up_flow(id.into(), fault.to_string(), now).await
}
