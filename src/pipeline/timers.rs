//! What the clock sets going: held groups that come due, and schedules. The gateway gives the real time, and a test
//! or a backtest its own.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::{Engine, Processed, Submission, commit, items, off_the_runtime_if};
use crate::budget;
use crate::event::action::AgentRun;
use crate::event::plan::{Fault, Finding, Firing};
use crate::event::{Event, Lineage, Plan, Provenance, names};
use crate::lang::value::count;
use crate::rule::Rule;
use crate::store::{self, DedupeKey, Group, Release, ReleaseOutcome, StoredMember, Trouble, TroubleKind};

/// Long enough that no node still has the same time to make up.
const SCHEDULE_MEMORY: Duration = Duration::from_secs(7 * 86_400);

/// How much of a group is read for one firing, as stored.
const MAX_HELD_BYTES: usize = 48 << 20;

/// A group that came due, and its outcome.
pub struct ReleasedGroup {
    pub group: Group,
    pub outcome: ReleaseOutcome,
    /// When it fired.
    pub processed: Option<Processed>,
}

impl<'a> Engine<'a> {
    /// Lets a group that is due fire, unless its rule's hours or its limit say otherwise.
    pub async fn release(self, group: Group, now: Timestamp) -> store::Result<ReleasedGroup> {
        let unfired = |group, outcome| Ok(ReleasedGroup { group, outcome, processed: None });
        if group.is_counting {
            self.store.end_count(group.clone(), now).await?;
            return unfired(group, ReleaseOutcome::Held);
        }
        let (rule, store) = (self.holder(&group).await?, self.store);
        if let Some(hours) = rule.and_then(|rule| rule.storm.during.as_ref()).filter(|hours| hours.opening(now) > now) {
            let reason = format!("it waits for `during`: {}", hours.written);
            store.postpone(group.clone(), hours.opening(now), reason).await?;
            return unfired(group, ReleaseOutcome::Held);
        }
        // Removing a rule is how people stop a storm, and must not let loose all that its limit held back.
        if rule.is_none() && group.limited_since.is_some() {
            let why =
                "they waited under its limit when the rule was removed; see `openclaw events list --outcome dropped`";
            store.note_trouble(Trouble::new(TroubleKind::Dropped, &group.rule, why, None), now).await?;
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
        let mut stored = store.members(group.id, MAX_HELD_BYTES).await?;
        let events = stored.chunk_by(|one, next| one.event.id == next.event.id);
        let _reserved =
            budget::reserve(&group.rule, events.map(|items| items[0].event.payload.weight() * items.len()).sum()).await;
        let (read, is_heavy) = (rule.and_then(Rule::fields_for_batch), stored.len() > 20);
        let mut at = off_the_runtime_if(is_heavy, || items::frames(&stored, read));
        // The rest stay held, and fire next.
        let of_first_event = stored.iter().take_while(|member| member.event.id == stored[0].event.id).count();
        stored.truncate(at.len().max(of_first_event));
        // Another node has let it fire.
        let Some(through) = stored.last().map(|member| member.seq) else { return unfired(group, ReleaseOutcome::Held) };
        let members = stored.len() as u32;
        let latest = &stored[stored.len() - 1..];
        let event = latest[0].event.clone();
        if at.is_empty() && rule.is_some_and(|rule| rule.storm.keeps_latest()) {
            at = items::frames(latest, read);
        }
        let failed =
            |why: &str| (Plan { rejection: Some(Fault::Error(why.into())), ..Plan::default() }, Default::default());
        let (mut plan, script_log) = match rule {
            Some(rule) if at.is_empty() => {
                let why = format!(
                    "its {members} items would need over {} MiB as one batch; `emit` each with only what it needs, and batch that",
                    items::MAX_BATCH_BYTES >> 20
                );
                store.note_trouble(Trouble::new(TroubleKind::Error, &rule.id, &why, Some(event.id)), now).await?;
                failed(&why)
            }
            Some(rule) => {
                let room = |run: &AgentRun| self.snapshot.message_room(run);
                let at_present = Event { time: now, ..event.clone() };
                self.answered(&at_present, is_heavy, |results| self.rules.resume(rule, &at, results, &room)).await?
            }
            None => failed("the rule is gone"),
        };
        let mut reason = if members > 1 { format!("it fired in a batch of {members}") } else { "it fired".into() };

        for verdict in plan.verdicts.iter().filter(|verdict| verdict.emitted.is_none()) {
            if let Finding::Skipped(why) = &verdict.finding {
                reason = format!("{reason}; {why}");
            }
        }
        let is_jobless = |member: &StoredMember| member.spec.own_jobs.is_empty();
        let dropped = || {
            let why = "the rule was removed or failed, and they had no job of their own to run instead";
            Trouble::new(TroubleKind::Dropped, &group.rule, why, Some(event.id))
        };
        if plan.rejection.is_some() && stored.iter().all(is_jobless) {
            store.note_trouble(dropped(), now).await?;
            let why = "its rule was removed, or failed, while it was held";
            store.discard_through(group.clone(), through, why, now).await?;
            return unfired(group, ReleaseOutcome::Dropped);
        }
        if let Some(why) = &plan.rejection {
            let held = count(members, "event");
            tracing::warn!("rule `{}`: {why}; so what it held ({held}) runs one by one", group.rule);
            reason = format!("it ran alone, as rendered when it came: {why}");
            plan.undo();
        }
        // A group whose actions were all skipped uses no room.
        let limit = limit.filter(|_| plan.rejection.is_some() || plan.firings.iter().any(Firing::has_work));
        let has_jobless = stored.iter().any(is_jobless);
        let mut commit = commit::of_release(&event, &plan, stored, self)?;
        commit.troubles.extend((plan.rejection.is_some() && has_jobless).then(dropped));
        let own_jobs = commit.firings.iter().take(1).flat_map(|own| &own.jobs);
        let (id, steps) = rule.map_or(("", 0), |rule: &Rule| (&*rule.id, rule.flow_runs()));
        let estimate =
            limit.map(|_| self.estimate(id, own_jobs.map(|job| &job.spec.action), steps)).unwrap_or_default();
        let will_report = self.mode.is_live();
        let release = Release { group: group.clone(), through, members, limit, estimate, will_report, reason, commit };
        let (outcome, receipt) = store.release(release, now).await?;
        let processed =
            (outcome == ReleaseOutcome::Fired).then_some(Processed { event, plan, status: 200, receipt, script_log });
        Ok(ReleasedGroup { group, outcome, processed })
    }

    /// The rule that holds a group. Once its key is gone, as after an edit of a rule with no `id`, that is one with no
    /// `id` that renders the group's first event as it was rendered then. Store format 1 knew those by position.
    async fn holder(self, group: &Group) -> store::Result<Option<&'a Rule>> {
        if let Some(rule) = self.rules.by_key(&group.rule) {
            return Ok(Some(rule));
        }
        let stored = self.store.members(group.id, 0).await?;
        let first = &stored[..stored.len().min(1)];
        let (at, then) = (items::frames(first, None), first.iter().flat_map(|member| &member.spec.own_jobs));
        let renders_alike = |rule: &&Rule| {
            let plan = self.rules.resume(rule, &at, &Default::default(), &|_| usize::MAX);
            let is_telling = then.clone().next().is_some() || rule.id == group.rule;
            is_telling
                && plan.firings.first().is_some_and(|now| now.actions.iter().eq(then.clone().map(|job| &job.action)))
        };
        Ok(self.rules.rules().iter().filter(|rule| rule.key != rule.id && rule.storm.is_on()).find(renders_alike))
    }

    /// Fires a rule's schedule for one of its times. Several nodes, or a restart, cannot fire it twice.
    pub async fn fire_schedule(self, rule: &Rule, scheduled: Timestamp, now: Timestamp) -> store::Result<Processed> {
        let is_late = now.duration_since(scheduled).as_secs() >= 60;
        let payload = json!({ "rule": rule.id, "scheduled": scheduled, "missed": is_late });
        let event = Event::new(names::SCHEDULE, now, payload.into(), Lineage::new(Provenance::OWNER));
        let delivery = Some(DedupeKey::new(&["schedule", &rule.key, &scheduled.to_string()], SCHEDULE_MEMORY));
        self.submit(Submission { delivery, ..event.into() }).await
    }
}
