//! A stored event or job as people and scripts see it, the same on the command line and in the inspector.

use std::sync::Arc;

use serde_json::{Value, json};

use super::account::Account;
use crate::config::Snapshot;
use crate::event::action::{offered, without_nulls};
use crate::event::flow::{Awaited, FlowState, StepRecord};
use crate::event::plan::{Finding, Verdict};
use crate::event::{Event, Request};
use crate::lang::value::entries;
use crate::pipeline::flows::{job_of, take_result};
use crate::store::{self, EventDetail, EventFilter, Extent, FlowDetail, Job, State, Store};

const MAX_BRIEF_ROWS: usize = 1000;

pub fn job(job: &Job) -> Value {
    json!({
        "id": job.id,
        "rule": job.spec.rule,
        "action": job.spec.action.name(),
        "state": job.state,
        "attempts": job.attempts,
        "error": job.error,
        "event": job.spec.event,
        "flow": job.spec.step.as_ref().map(|step| &step.flow),
        "created": job.created,
        "nextAttempt": (job.state == State::Queued).then_some(job.due),
        "finished": job.finished,
        "fields": without_nulls(job.spec.action.fields()),
        "result": job.shown_result(),
        "setbacks": job.failures,
        "isCut": job.is_cut,
    })
}

/// A flow as its steps, in order.
pub fn flow(FlowDetail { flow, jobs }: &FlowDetail) -> Value {
    let step = |step: &StepRecord| {
        let job = job_of(step, jobs);
        let state = match (&step.error, &step.awaits) {
            (Some(_), _) => "failed",
            (_, Some(_)) if flow.state == FlowState::Cancelled => "cancelled",
            (_, Some(Awaited::Job | Awaited::Memory)) => "running",
            (_, Some(_)) => "waiting",
            _ if step.is_skipped => "skipped",
            _ => "done",
        };
        let waits = step.awaits.as_ref().filter(|_| state == "waiting").map(|awaited| {
            let mut shown = without_nulls(json!(awaited));
            shown.shift_remove("key");
            if let Awaited::Answer { choices, .. } = awaited {
                shown.insert("choices".into(), json!(offered(choices)));
                shown.insert("question".into(), json!(flow.progress.questions));
            }
            shown
        });
        json!({
            "id": step.id, "action": step.action, "state": state, "round": step.rounds, "began": step.began, "ended": step.ended,
            "fields": job.map_or_else(|| step.fields.clone(), |job| without_nulls(job.spec.action.fields()).into()),
            "result": job.filter(|_| step.has_jobs_result()).map_or_else(|| step.value.clone(), |job| take_result(&mut job.clone())),
            "error": step.error, "waitsFor": waits, "event": step.event.as_ref().map(|(event, _)| event),
            "isCut": job.is_some_and(|job| job.is_cut),
            "job": step.job, "tokens": job.map(|job| job.shown_result()["tokens"].take()), "cost": job.map(|job| job.shown_result()["cost"].take()), "lastError": job.filter(|_| state == "running").map(|job| &job.error),
        })
    };
    json!({
        "seq": flow.seq, "id": flow.id, "rule": flow.rule, "state": flow.state, "event": flow.event, "created": flow.created,
        "finished": flow.finished, "error": flow.error, "steps": Vec::from_iter(flow.progress.steps.iter().map(step)),
    })
}

/// The rows of a search, each with its account.
pub async fn rows(store: &Store, snapshot: &Snapshot, mut filter: EventFilter) -> store::Result<Vec<Value>> {
    let (mut rows, outcomes, batches) = (Vec::new(), filter.outcomes.clone(), Arc::default());
    let is_wanted = |row: &Value| {
        outcomes.is_empty() || outcomes.iter().any(|wanted| row["outcome"] == **wanted || row["ending"] == **wanted)
    };
    while rows.len() < filter.limit {
        let found = store.events(filter.clone()).await?;
        for summary in &found {
            let row = match store.outline(summary.id, Arc::clone(&batches)).await {
                // It must not hide the others.
                Err(fault) if fault.is_bad_record() => Some(row(summary, Account::of_damaged(summary, &fault))),
                detail => detail?.map(|detail| row(&detail.summary, Account::new(&detail, snapshot))),
            };
            rows.extend(row.filter(is_wanted));
        }
        let Some(oldest) = found.last().filter(|_| found.len() == filter.limit) else { break };
        filter.before = Some(oldest.seq);
    }
    rows.truncate(filter.limit);
    Ok(rows)
}

fn row(summary: &store::EventSummary, account: Account) -> Value {
    let (mut row, account) = (json!(summary), json!(account));
    entries(&account).for_each(|(name, value)| row[name] = value.clone());
    row
}

/// In brief, a long list of verdicts or holds is cut, but for the errors.
pub fn event(whole: &EventDetail, snapshot: &Snapshot, extent: Extent) -> Value {
    let EventDetail { summary, event, verdicts, holds, jobs, flows, children, has_more } = whole;
    let most = if extent == Extent::Brief { MAX_BRIEF_ROWS } else { usize::MAX };
    let is_cut = *has_more || verdicts.len().max(holds.len()) > most;
    let (first, rest) = verdicts.split_at(most.min(verdicts.len()));
    let verdicts = first.iter().chain(rest.iter().filter(|it| matches!(it.finding, Finding::Fault(_))).take(most));
    let holds = &holds[..most.min(holds.len())];
    let request = event.as_ref().and_then(|event| event.request.as_ref());
    let lineage = event.as_ref().map(|event| &event.lineage);
    let verification = match (event, request) {
        (None, _) => format!("refused: {}", summary.reason.as_deref().unwrap_or_default()),
        (Some(event), _) if event.is_replay => "replayed by the operator".into(),
        (_, Some(Request { source: Some(kind), .. })) => format!("none needed: its `{kind}` source fetched it"),
        (_, Some(request)) => request.scheme.as_ref().map_or("passed, with hooks.token".into(), |scheme| {
            format!("passed, with the endpoint's scheme `{scheme}`")
        }),
        (_, None) => "none needed: the gateway made this event".into(),
    };
    let mut detail = row(summary, Account::new(whole, snapshot));
    let with_role = |(role, detail): &(String, FlowDetail)| {
        let mut shown = flow(detail);
        shown["role"] = json!(role);
        shown
    };
    detail["flows"] = flows.iter().map(with_role).collect();
    let rest = json!({
        "request": request, "format": event.as_ref().map(|event| event.payload.format), "verification": verification, "payload": event.as_ref().map(|event| event.payload.tree()),
        "trust": lineage.map(|lineage| lineage.provenance.trust), "origins": lineage.map(|lineage| &lineage.provenance.origins),
        "cause": lineage.and_then(|lineage| lineage.root), "isCut": is_cut, "verdicts": verdicts.map(|found| verdict(found, event.as_ref())).collect::<Vec<_>>(),
        "holds": holds, "jobs": jobs.iter().map(|it| job(it)).collect::<Vec<_>>(), "children": children,
    });
    if let Value::Object(rest) = rest {
        rest.into_iter().for_each(|(name, value)| detail[name] = value);
    }
    detail
}

fn verdict(Verdict { rule, item, finding, emitted }: &Verdict, event: Option<&Event>) -> Value {
    let (result, detail) = match finding {
        Finding::Fired => ("fired", "it matched".to_owned()),
        Finding::NoMatch(miss) => ("missed", miss.to_string()),
        Finding::TakenBy(owner) => ("skipped", format!("`{owner}` took the request first")),
        Finding::Skipped(why) => ("skipped", why.clone()),
        Finding::Fault(fault) => ("error", fault.to_string()),
    };
    let mut shown = json!({ "rule": rule, "item": item, "result": result, "detail": detail });
    if let Finding::NoMatch(miss) = finding {
        (shown["field"], shown["wanted"], shown["found"]) = (json!(miss.field), json!(miss.wanted), json!(miss.found));
        let own = if emitted.is_none() { event } else { None };
        let reported = own.map(|event| super::ReportedMiss::new(rule, *item, miss, event));
        shown["nearest"] = json!(reported.as_ref().map(|it| &it.nearest));
        shown["reads"] = json!(reported.map(|it| it.reads).unwrap_or_default());
        shown["isElsewhere"] = super::account::is_elsewhere(miss).into();
    }
    shown
}

/// The same event as of now, past every dedupe key.
pub fn replayed(mut event: Event) -> Result<Event, &'static str> {
    if crate::event::names::is_awaited(&event.name) {
        return Err("its source waited for this event, so it cannot be replayed; try it with `openclaw rules test`");
    }
    if event.name == crate::event::names::ABSENT {
        return Err("it stands for a silence, so it cannot be replayed");
    }
    event.lineage.root = Some(event.id);
    event.id = crate::event::EventId::fresh();
    event.time = jiff::Timestamp::now();
    event.is_replay = true;
    Ok(event)
}
