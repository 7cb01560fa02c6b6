//! A plan as the store takes it.

use std::collections::HashMap;
use std::time::Duration;

use crate::event::plan::{Fault, Finding, Firing, Verdict};
use crate::event::{Event, Plan};
use crate::rule::compile::owner;
use crate::store::{Activity, Admission, EventRecord, FiringRecord, JobSpec, Mark, Outcome};

const DELIVERY_WINDOW: Duration = Duration::from_secs(7 * 86_400);
const IDEMPOTENCY_WINDOW: Duration = Duration::from_secs(86_400);
/// For each event. Faults are kept beyond it.
const MOST_STORED_VERDICTS: usize = 100;

pub fn build(root: &Event, plan: &Plan, status: u16) -> serde_json::Result<Admission> {
    let mut verdicts: HashMap<Option<usize>, Vec<&Verdict>> = HashMap::new();
    for verdict in &plan.verdicts {
        let kept = verdicts.entry(verdict.emitted).or_default();
        if kept.len() < MOST_STORED_VERDICTS || !matches!(verdict.finding, Finding::NoMatch(_)) {
            kept.push(verdict);
        }
    }
    let has_effect = plan.firings.iter().any(|firing| !firing.actions.is_empty())
        || plan.response.is_some()
        || plan.decision.is_some();
    let mut record = |event, emitted, status| {
        let verdicts = verdicts.remove(&emitted).unwrap_or_default();
        EventRecord::new(event, status, outcome(plan, &verdicts, has_effect), verdicts)
    };
    let event = record(root, None, root.request.as_ref().map(|_| status))?;
    let emitted = plan
        .emitted
        .iter()
        .enumerate()
        .map(|(position, made)| Ok((record(&made.event, Some(position), None)?, made.by)));
    let delivery = root.request.as_ref().and_then(|request| {
        Some(Mark::new(&["delivery", &request.path, request.delivery_id.as_ref()?], DELIVERY_WINDOW, false))
    });
    let activity = plan.verdicts.iter().filter_map(|verdict| match &verdict.finding {
        Finding::Fired => Some(Activity { owner: owner(&verdict.rule)?, is_run: true, error: None }),
        Finding::Fault(fault) => {
            Some(Activity { owner: owner(&verdict.rule)?, is_run: true, error: Some(fault.to_string()) })
        }
        _ => None,
    });
    Ok(Admission {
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

fn outcome(plan: &Plan, verdicts: &[&Verdict], has_effect: bool) -> Outcome {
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
    let mut marks = Vec::new();
    if let Some((request, key)) =
        root.request.as_ref().and_then(|request| Some((request, request.idempotency_key.as_ref()?)))
        && !firing.actions.is_empty()
    {
        // The same key with another message is another run; equal items of one request are not each other's retries.
        let rendered = serde_json::to_string(&(&firing.rule, &firing.item, firing.emitted, &firing.actions))?;
        marks.push(Mark::new(&["idempotency", &request.path, key, &rendered], IDEMPOTENCY_WINDOW, false));
    }
    marks.extend(
        firing.dedupe.iter().map(|dedupe| Mark::new(&["rule", &firing.rule, &dedupe.key], dedupe.window, true)),
    );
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
    Ok(FiringRecord {
        emitted: firing.emitted,
        marks,
        jobs: firing.actions.iter().map(|action| job(action).into()).collect(),
    })
}
