//! A plan as the store takes it.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::Result;

use crate::event::plan::{Finding, Firing, Pacing, Verdict};
use crate::event::storm::Hold;
use crate::event::{Action, Event, Lineage, Outcome, Plan, Request};
use crate::lang::value::truncate;
use crate::rule::compile::owner;
use crate::store::{
    Activity, DedupeKey, EventCommit, EventRecord, FiringRecord, HoldRecord, JobSpec, MemberSpec, StoredMember,
};

const DELIVERY_WINDOW: Duration = Duration::from_secs(7 * 86_400);
const IDEMPOTENCY_WINDOW: Duration = Duration::from_secs(86_400);
/// For each event. Faults are kept beyond it.
const MAX_STORED_VERDICTS: usize = 100;

/// The owner is waiting, and is better told of a failure than left for a day.
const CHAT_ATTEMPTS: u32 = 3;

pub fn build(root: &Event, plan: &Plan, status: u16, delivery: Option<DedupeKey>) -> Result<EventCommit> {
    let mut verdicts: HashMap<Option<usize>, Vec<&Verdict>> = HashMap::new();
    for verdict in &plan.verdicts {
        let kept = verdicts.entry(verdict.emitted).or_default();
        if kept.len() < MAX_STORED_VERDICTS || !matches!(verdict.finding, Finding::NoMatch(_)) {
            kept.push(verdict);
        }
    }
    let mut record = |event, emitted: Option<usize>| {
        let verdicts = verdicts.remove(&emitted).unwrap_or_default();
        let evidence = plan.evidence(verdicts.iter().copied());
        let own = plan.firings.iter().filter(|firing| emitted.is_none() || firing.emitted == emitted);
        let rules = Vec::from_iter(own.map(|firing| &*firing.rule).collect::<indexmap::IndexSet<_>>()).join("\n");
        let status = (root.request.is_some() && emitted.is_none()).then_some(status);
        let reason = reason(plan, evidence.outcome(), &verdicts);
        let record = EventRecord::new(event, status, evidence, verdicts)?;
        Ok(EventRecord { rules, reason, parent: emitted.map(|_| root.id), ..record })
    };
    let faulty_rules = plan.faults().map(|(verdict, _)| verdict.rule.clone()).collect();
    let event = EventRecord { faulty_rules, ..record(root, None)? };
    let emitted =
        plan.emitted.iter().enumerate().map(|(position, made)| Ok((record(&made.event, Some(position))?, made.by)));
    let activity = plan.verdicts.iter().filter_map(|verdict| {
        let error = match &verdict.finding {
            Finding::Fired => None,
            Finding::Fault(fault) => Some(fault.to_string()),
            _ => return None,
        };
        Some(Activity { owner: owner(&verdict.rule)?, is_run: true, error })
    });
    let emitted = emitted.collect::<Result<_>>()?;
    let firings = plan.firings.iter().map(|firing| firing_record(root, plan, firing));
    let mut firings = firings.collect::<Result<Vec<_>>>()?;
    firings.extend(plan.chat.iter().map(|turn| chat_record(root, turn)));
    Ok(EventCommit { event, activity: activity.collect(), delivery, emitted, firings })
}

/// The commit of a group that fires. If its plan is rejected, each member's own jobs run instead.
pub fn of_release(latest: &Event, plan: &Plan, members: Vec<StoredMember>) -> Result<EventCommit> {
    let mut commit = build(latest, plan, 200, None)?;
    // It was counted, and its keys were looked up, when its events came.
    if let Some(own) = commit.firings.first_mut() {
        own.dedupe_keys.clear();
        own.counts_for = None;
    }
    if plan.rejection.is_some() {
        let jobs = members.into_iter().flat_map(|member| member.spec.own_jobs).map(Into::into).collect();
        commit.firings.push(FiringRecord { jobs, ..FiringRecord::default() });
    }
    Ok(commit)
}

pub fn delivery_key(event: &Event) -> Option<DedupeKey> {
    let request = event.request.as_ref().filter(|_| !event.is_replay)?;
    Some(DedupeKey::new(&["delivery", &request.path, request.delivery_id.as_ref()?], DELIVERY_WINDOW))
}

/// Whether the plan leaves something in the store that decides about later events.
pub fn is_stateful(root: &Event, plan: &Plan) -> Result<bool> {
    for firing in &plan.firings {
        if firing.hold.is_some() || !dedupe_keys(root, firing)?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn reason(plan: &Plan, outcome: Outcome, verdicts: &[&Verdict]) -> Option<String> {
    let told = |verdict: &Verdict, why: &dyn std::fmt::Display| {
        truncate(&format!("`{}`: {why}", verdict.rule), 300).into_owned()
    };
    let misses = verdicts.iter().filter_map(|verdict| {
        if let Finding::NoMatch(miss) = &verdict.finding { Some((*verdict, miss)) } else { None }
    });
    match (outcome, plan.faults().next(), plan.decision.as_ref().and_then(|decision| decision.denial.as_ref())) {
        (.., Some(denial)) => Some(denial.to_string()),
        (_, Some((verdict, fault)), _) => Some(told(verdict, fault)),
        // A rule that got past the headers came closest.
        (Outcome::Unmatched, ..) => {
            let closest = misses.min_by_key(|(_, miss)| miss.field.starts_with("headers"));
            let skipped = verdicts.iter().find_map(|verdict| {
                if let Finding::Skipped(why) = &verdict.finding { Some(told(verdict, why)) } else { None }
            });
            skipped.or(closest.map(|(verdict, miss)| told(verdict, miss))).or(Some("no rule is for it".into()))
        }
        _ => None,
    }
}

fn dedupe_keys(root: &Event, firing: &Firing) -> Result<Vec<DedupeKey>> {
    let mut keys = Vec::new();
    if root.is_replay {
        return Ok(keys);
    }
    if let Some(Request { path, idempotency_key: Some(key), .. }) = &root.request
        && firing.has_work()
    {
        // The same key with another message is another run; equal items of one request are not each other's retries.
        let rendered = serde_json::to_string(&(&firing.rule, &firing.item, firing.emitted, &firing.actions))?;
        keys.push(DedupeKey::new(&["idempotency", path, key, &rendered], IDEMPOTENCY_WINDOW));
    }
    keys.extend(firing.dedupe.iter().map(|dedupe| DedupeKey {
        value: dedupe.value.as_ref().map(|value| DedupeKey::digest(&[value])),
        is_sliding: true,
        ..DedupeKey::new(&["rule", &firing.key, &dedupe.key], dedupe.window)
    }));
    Ok(keys)
}

fn chat_record(event: &Event, turn: &Action) -> FiringRecord {
    let job = JobSpec {
        pacing: Pacing { attempts: Some(CHAT_ATTEMPTS), ..Pacing::default() },
        event: Some(event.id),
        session: event.session_key.clone(),
        ..JobSpec::new(super::CHAT_RULE.into(), turn.clone(), Lineage { root: Some(event.id), ..event.lineage.clone() })
    };
    FiringRecord { jobs: vec![job.into()], ..FiringRecord::default() }
}

fn firing_record(root: &Event, plan: &Plan, firing: &Firing) -> Result<FiringRecord> {
    let event = plan.subject(root, firing.emitted);
    let job = |action: &Action| JobSpec {
        pacing: firing.pacing,
        event: Some(event.id),
        item: firing.item.clone(),
        session: event.session_key.clone(),
        is_follow_up: false,
        ..JobSpec::new(firing.rule.clone(), action.clone(), firing.lineage.clone())
    };
    let mut specs: Vec<_> = firing.actions.iter().map(job).collect();
    let hold = firing.hold.clone().map(|Hold { batch, limit_key, only_limit, bindings }| {
        let member = MemberSpec { item: firing.item.clone(), bindings, own_jobs: std::mem::take(&mut specs) };
        HoldRecord { rule: firing.key.clone(), event: event.id, batch, limit_key, only_limit, member }
    });
    let jobs = specs.into_iter().map(Into::into).collect();
    let counts_for = Some(firing.rule.clone());
    Ok(FiringRecord { counts_for, hold, emitted: firing.emitted, dedupe_keys: dedupe_keys(root, firing)?, jobs })
}
