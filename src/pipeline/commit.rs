//! A plan as the store takes it.

use std::collections::HashMap;
use std::time::Duration;

use crate::event::plan::{Fault, Finding, Firing, Verdict};
use crate::event::storm::Hold;
use crate::event::{Event, Plan};
use crate::lang::value::truncate;
use crate::rule::compile::owner;
use crate::store::{
    Activity, DedupeKey, EventCommit, EventRecord, FiringRecord, HoldRecord, JobSpec, MemberSpec, Outcome,
};

const DELIVERY_WINDOW: Duration = Duration::from_secs(7 * 86_400);
const IDEMPOTENCY_WINDOW: Duration = Duration::from_secs(86_400);
/// For each event. Faults are kept beyond it.
const MAX_STORED_VERDICTS: usize = 100;

pub fn build(root: &Event, plan: &Plan, status: u16) -> serde_json::Result<EventCommit> {
    let mut verdicts: HashMap<Option<usize>, Vec<&Verdict>> = HashMap::new();
    for verdict in &plan.verdicts {
        let kept = verdicts.entry(verdict.emitted).or_default();
        if kept.len() < MAX_STORED_VERDICTS || !matches!(verdict.finding, Finding::NoMatch(_)) {
            kept.push(verdict);
        }
    }
    let mut record = |event, emitted: Option<usize>| {
        let verdicts = verdicts.remove(&emitted).unwrap_or_default();
        let outcome = outcome(plan, &verdicts);
        let own = plan.firings.iter().filter(|firing| emitted.is_none() || firing.emitted == emitted);
        let rules = Vec::from_iter(own.map(|firing| &*firing.rule).collect::<indexmap::IndexSet<_>>()).join("\n");
        let (reason, status) =
            (reason(plan, outcome, &verdicts), root.request.as_ref().filter(|_| emitted.is_none()).map(|_| status));
        Ok(EventRecord {
            rules,
            reason,
            parent: emitted.map(|_| root.id),
            ..EventRecord::new(event, status, outcome, verdicts)?
        })
    };
    let event = EventRecord {
        faulty_rules: plan.faults().map(|(verdict, _)| verdict.rule.clone()).collect(),
        ..record(root, None)?
    };
    let emitted =
        plan.emitted.iter().enumerate().map(|(position, made)| Ok((record(&made.event, Some(position))?, made.by)));
    let delivery = root.request.as_ref().filter(|_| !root.is_replay).and_then(|request| {
        Some(DedupeKey::new(&["delivery", &request.path, request.delivery_id.as_ref()?], DELIVERY_WINDOW, false))
    });
    let activity = plan.verdicts.iter().filter_map(|verdict| match &verdict.finding {
        Finding::Fired => Some(Activity { owner: owner(&verdict.rule)?, is_run: true, error: None }),
        Finding::Fault(fault) => {
            Some(Activity { owner: owner(&verdict.rule)?, is_run: true, error: Some(fault.to_string()) })
        }
        _ => None,
    });
    Ok(EventCommit {
        event,
        activity: activity.collect(),
        delivery,
        emitted: emitted.collect::<serde_json::Result<_>>()?,
        firings: plan
            .firings
            .iter()
            .map(|firing| firing_record(root, plan, firing))
            .collect::<serde_json::Result<_>>()?,
    })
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
        (Outcome::Unmatched, ..) => Some(
            misses
                .min_by_key(|(_, miss)| miss.field.starts_with("headers"))
                .map_or("no rule is for it".into(), |(verdict, miss)| told(verdict, miss)),
        ),
        _ => None,
    }
}

pub fn outcome(plan: &Plan, verdicts: &[&Verdict]) -> Outcome {
    let has_effect = plan.firings.iter().any(Firing::has_work) || plan.response.is_some() || plan.decision.is_some();
    let found = |wanted: fn(&Finding) -> bool| verdicts.iter().any(|verdict| wanted(&verdict.finding));
    match &plan.rejection {
        Some(Fault::Refused(_)) => Outcome::Refused,
        Some(Fault::Error(_)) => Outcome::Error,
        None if found(|finding| matches!(finding, Finding::Fired)) => {
            if has_effect {
                Outcome::Fired
            } else {
                Outcome::Ignored
            }
        }
        None if found(|finding| matches!(finding, Finding::Fault(_))) => Outcome::Error,
        None => Outcome::Unmatched,
    }
}

fn firing_record(root: &Event, plan: &Plan, firing: &Firing) -> serde_json::Result<FiringRecord> {
    let event = plan.subject(root, firing.emitted);
    let mut dedupe_keys = Vec::new();
    if let Some((request, key)) =
        root.request.as_ref().and_then(|request| Some((request, request.idempotency_key.as_ref()?)))
        && firing.has_work()
    {
        // The same key with another message is another run; equal items of one request are not each other's retries.
        let rendered = serde_json::to_string(&(&firing.rule, &firing.item, firing.emitted, &firing.actions))?;
        dedupe_keys.push(DedupeKey::new(&["idempotency", &request.path, key, &rendered], IDEMPOTENCY_WINDOW, false));
    }
    dedupe_keys.extend(firing.dedupe.iter().map(|dedupe| DedupeKey {
        value: dedupe.value.as_ref().map(|value| DedupeKey::digest(&[value])),
        ..DedupeKey::new(&["rule", &firing.rule, &dedupe.key], dedupe.window, true)
    }));
    let job = |action: &crate::event::Action| JobSpec {
        rule: firing.rule.clone(),
        action: action.clone(),
        pacing: firing.pacing,
        lineage: event.lineage_through(&firing.rule),
        event: Some(event.id),
        item: firing.item.clone(),
        session: event.session_key.clone(),
        is_follow_up: false,
    };
    if root.is_replay {
        dedupe_keys.clear();
    }
    let (specs, counts_for) = (firing.actions.iter().map(job), Some(firing.rule.clone()));
    let (jobs, hold) = match firing.hold.clone() {
        None => (specs.map(Into::into).collect(), None),
        Some(Hold { batch, limit_key, only_limit, bindings }) => {
            let member = MemberSpec { item: firing.item.clone(), bindings, own_jobs: specs.collect() };
            (
                Vec::new(),
                Some(HoldRecord { rule: firing.rule.clone(), event: event.id, batch, limit_key, only_limit, member }),
            )
        }
    };
    Ok(FiringRecord { counts_for, hold, emitted: firing.emitted, dedupe_keys, jobs })
}
