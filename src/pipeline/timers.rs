//! What the clock sets going: held groups that come due, and schedules. The gateway gives the real time, and a test
//! or a backtest its own.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::{Engine, Processed, commit};
use crate::event::plan::Fault;
use crate::event::{Event, Lineage, Plan, names};
use crate::lang::value::count;
use crate::rule::Rule;
use crate::rule::storm::Member;
use crate::store::{self, DedupeKey, FiringRecord, Group, Release, ReleaseOutcome, StoredMember};

/// Long enough that no node still has the same time to make up.
const SCHEDULE_MEMORY: Duration = Duration::from_secs(7 * 86_400);

pub struct ReleasedGroup {
    pub group: Group,
    pub outcome: ReleaseOutcome,
    /// When it fired.
    pub processed: Option<Processed>,
}

impl Engine<'_> {
    /// Lets a group that is due fire, unless its rule's hours or its limit say otherwise.
    pub async fn release(self, group: Group, now: Timestamp, will_report: bool) -> store::Result<ReleasedGroup> {
        let (rule, store) = (self.rules.rule(&group.rule), self.store);
        let unfired = |group, outcome| Ok(ReleasedGroup { group, outcome, processed: None });
        if let Some(hours) = rule.and_then(|rule| rule.storm.during.as_ref()).filter(|hours| hours.opening(now) > now) {
            store
                .postpone(group.clone(), hours.opening(now), format!("it waits for `during`: {}", hours.written))
                .await?;
            return unfired(group, ReleaseOutcome::Held);
        }
        // Removing a rule is how people stop a storm, and must not let loose all that its limit held back.
        if rule.is_none() && group.limited_since.is_some() {
            store.discard(group.clone(), "it was over the limit of a rule that is gone", now).await?;
            return unfired(group, ReleaseOutcome::Dropped);
        }
        let waited = group.limited_since.map(|since| now.duration_since(since).unsigned_abs());
        if rule.and_then(Rule::max_age).zip(waited).is_some_and(|(max_age, waited)| waited >= max_age) {
            store.discard(group.clone(), "it outlived its rule's `maxAge` under the limit", now).await?;
            return unfired(group, ReleaseOutcome::Dropped);
        }
        let limit = rule.and_then(|rule| rule.storm.limit);
        // The release checks again; this spares rendering what cannot fire.
        if let Some(limit) = limit
            && let Some(outcome) = store.check_limit(group.clone(), limit, now).await?
        {
            return unfired(group, outcome);
        }
        let stored = store.members(group.id).await?;
        let (members, through) = (members(&stored), stored.last().map_or(0, |member| member.seq));
        // Another node has let it fire.
        let Some(latest) = members.last() else { return unfired(group, ReleaseOutcome::Held) };
        let event = latest.event.clone();
        let (mut plan, script_log) = match rule {
            Some(rule) => {
                self.answered(&event, members.len() > 20, |results| self.rules.release(rule, &members, results)).await
            }
            None => (
                Plan { rejection: Some(Fault::Error("the rule is gone".into())), ..Plan::default() },
                Default::default(),
            ),
        };
        if let Some(why) = &plan.rejection {
            tracing::warn!(
                "rule `{}`: {why}; so what it held ({}) runs one by one",
                group.rule,
                count(members.len(), "event")
            );
            plan.undo();
        }
        let mut commit = commit::build(&event, &plan, 200)?;
        // It was counted, and its keys were looked up, when its events came.
        commit.firings.iter_mut().take(1).for_each(|own| (own.dedupe_keys, own.counts_for) = (Vec::new(), None));
        if plan.rejection.is_some() {
            let jobs = stored.into_iter().flat_map(|member| member.spec.own_jobs).map(Into::into).collect();
            commit.firings.push(FiringRecord { jobs, ..FiringRecord::default() });
        }
        let estimated_tokens =
            commit.firings.iter().take(1).flat_map(|own| &own.jobs).map(|job| job.spec.action.estimated_tokens()).sum();
        let (outcome, receipt) = store
            .release(
                Release {
                    group: group.clone(),
                    through,
                    members: members.len() as u32,
                    limit,
                    estimated_tokens,
                    will_report,
                    commit,
                },
                now,
            )
            .await?;
        let processed =
            (outcome == ReleaseOutcome::Fired).then_some(Processed { event, plan, status: 200, receipt, script_log });
        Ok(ReleasedGroup { group, outcome, processed })
    }

    /// Fires a rule's schedule for one of its times. Several nodes, or a restart, cannot fire it twice.
    pub async fn fire_schedule(self, rule: &Rule, scheduled: Timestamp, now: Timestamp) -> store::Result<Processed> {
        let is_late = now.duration_since(scheduled).as_secs() >= 60;
        let payload = json!({ "rule": rule.id, "scheduled": scheduled, "missed": is_late });
        let (mut processed, mut commit) =
            self.plan(Event::new(names::SCHEDULE, now, payload.into(), Lineage::default())).await?;
        commit.delivery = Some(DedupeKey::new(&["schedule", &rule.id, &scheduled.to_string()], SCHEDULE_MEMORY, false));
        processed.receipt = self.store.accept(commit).await?;
        Ok(processed)
    }

    /// When [`Self::advance_clock`] next has something to do.
    pub async fn next_due(self, now: Timestamp) -> store::Result<Option<Timestamp>> {
        let group = self.store.next_group(false).await?;
        Ok(self
            .rules
            .scheduled()
            .filter_map(|(_, clock)| clock.next_after(now))
            .chain(group.map(|group| group.due))
            .min())
    }

    /// Runs a made-up clock from `from` to `to`, through every schedule and every group that comes due.
    /// With no `to`, it runs until only the groups that wait for room under a limit are left.
    pub async fn advance_clock(self, from: Timestamp, to: Option<Timestamp>) -> store::Result<Vec<ReleasedGroup>> {
        let (mut happened, mut fired_through) = (Vec::new(), from);
        loop {
            let group = self
                .store
                .next_group(to.is_none())
                .await?
                .filter(|group| group.due <= to.unwrap_or(Timestamp::MAX) && group.due < Timestamp::MAX);
            let times =
                || self.rules.scheduled().filter_map(|(rule, clock)| Some((rule, clock.next_after(fired_through)?)));
            let next = times()
                .map(|(_, time)| time)
                .min()
                .filter(|next| Some(*next) <= to && group.as_ref().is_none_or(|group| *next < group.due));
            match (next, group) {
                (Some(next), _) => {
                    for (rule, _) in times().filter(|(_, time)| *time == next).collect::<Vec<_>>() {
                        let group = Group::empty(rule.id.clone(), next);
                        happened.push(ReleasedGroup {
                            group,
                            outcome: ReleaseOutcome::Fired,
                            processed: Some(self.fire_schedule(rule, next, next).await?),
                        });
                    }
                    fired_through = next;
                }
                (None, Some(group)) => {
                    let due = group.due;
                    happened.push(self.release(group, due, false).await?);
                }
                (None, None) => return Ok(happened),
            }
        }
    }
}

/// The latest member speaks for all, so it takes on the provenance of all.
fn members(stored: &[StoredMember]) -> Vec<Member> {
    let mut items = super::ItemPayloads::default();
    let member = |StoredMember { event, spec, .. }: &StoredMember| {
        let payload =
            spec.item.as_ref().map_or_else(|| event.payload.tree().clone(), |item| Arc::new(items.narrow(event, item)));
        Member { event: event.clone(), payload, item: spec.item.clone(), bindings: spec.bindings.clone() }
    };
    let mut members: Vec<Member> = stored.iter().map(member).collect();
    if let Some((latest, earlier)) = members.split_last_mut() {
        earlier.iter().for_each(|member| latest.event.lineage.provenance.absorb(&member.event.lineage.provenance));
    }
    members
}
