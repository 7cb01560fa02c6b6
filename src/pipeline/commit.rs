//! A plan as the store takes it.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use serde_json::Result;

use super::Engine;
use super::keys::{self, Claims};
use crate::event::flow::Sighting;
use crate::event::frame::{Bindings, StoredFrame};
use crate::event::plan::{Fault, Finding, Pacing, StepPart, Verdict};
use crate::event::storm::Hold;
use crate::event::{Action, Event, Lineage, Outcome, Plan};
use crate::lang::value::truncate;
use crate::rule::compile::owner;
use crate::store::{
    Activity, DedupeKey, EventCommit, EventRecord, FiringRecord, HoldRecord, JobSpec, MemberSpec, StoredMember,
    Trouble, TroubleKind,
};
use crate::store::{FlowSpec, NewFlow, Watch};

/// For each event. Faults are kept beyond it.
const MAX_STORED_VERDICTS: usize = 100;

/// The owner is waiting, and is better told of a failure than left for a day.
const CHAT_ATTEMPTS: u32 = 3;

/// What a commit is made from, besides its event and its plan.
pub struct Terms<'a, 'm> {
    pub status: u16,
    /// The event is stored already, and only what follows from it is new.
    pub is_stored: bool,
    pub delivery: Option<DedupeKey>,
    /// For a group that fires, its events.
    pub members: &'a [StoredMember],
    pub engine: Engine<'m>,
}

pub fn build(root: &Event, plan: &Plan, terms: Terms) -> Result<EventCommit> {
    let status = terms.status;
    let mut verdicts: HashMap<Option<usize>, Vec<&Verdict>> = HashMap::new();
    for verdict in &plan.verdicts {
        let kept = verdicts.entry(verdict.emitted).or_default();
        if kept.len() < MAX_STORED_VERDICTS || !matches!(verdict.finding, Finding::NoMatch(_)) {
            kept.push(verdict);
        }
    }
    // An event's own record names the rules of what it emitted too.
    let mut matched: HashMap<Option<usize>, IndexSet<&str>> = HashMap::new();
    for firing in &plan.firings {
        for emitted in [None, firing.emitted] {
            matched.entry(emitted).or_default().insert(&firing.rule);
        }
    }
    let first_fault = plan.faults().next();
    let of_plan = plan.evidence([].into_iter());
    let mut record = |event, emitted: Option<usize>| {
        let verdicts = verdicts.remove(&emitted).unwrap_or_default();
        let evidence = of_plan.with_verdicts(verdicts.iter().copied());
        let rules = Vec::from_iter(matched.remove(&emitted).unwrap_or_default()).join("\n");
        let status = (root.request.is_some() && emitted.is_none()).then_some(status);
        let reason = reason(plan, first_fault, evidence.outcome(), &verdicts);
        let record = if terms.is_stored && emitted.is_none() {
            EventRecord::without_body(event, status, evidence, verdicts)?
        } else {
            EventRecord::new(event, status, evidence, verdicts)?
        };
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
    let claims = Claims::new(root, plan, terms.delivery.as_ref(), terms.members);
    let failed = plan.faults().flat_map(|(it, _)| claims.of_rule(it.emitted, &it.rule, it.item).claims()).collect();
    let firings = (0..plan.firings.len()).map(|position| firing_record(root, plan, position, &claims, &terms));
    let mut firings = firings.collect::<Result<Vec<_>>>()?;
    firings.extend(plan.chat.iter().map(|turn| chat_record(root, turn)));
    let signals = plan.signals.iter().map(|signal| (plan.subject(root, signal.emitted).id, signal.clone())).collect();
    let (delivery, troubles) = (terms.delivery, troubles(root, plan));
    let (activity, recalled) = (activity.collect(), plan.recalled.clone());
    Ok(EventCommit {
        event,
        activity,
        delivery,
        part: None,
        step: None,
        emitted,
        firings,
        signals,
        recalled,
        failed,
        troubles,
        first_turns: Vec::new(),
    })
}

/// One for each rule that erred, or whose chain was too long. The built-in paths tell only their caller.
fn troubles(root: &Event, plan: &Plan) -> Vec<Trouble> {
    let faults = plan.faults().map(|(verdict, fault)| (&verdict.rule, fault.to_string()));
    let cut_off = plan.cut_off.iter().map(|rule| (rule, "its chain of rules was too long to go on".to_owned()));
    let by_rule: IndexMap<_, _> = faults.chain(cut_off).filter(|(rule, _)| !rule.starts_with('/')).collect();
    let told = by_rule.iter().filter(|_| !root.lineage.is_of_trouble());
    told.map(|(rule, why)| Trouble::new(TroubleKind::Error, rule, why, Some(root.id))).collect()
}

/// The commit of a group that fires. If its plan is rejected, each member's own jobs run instead.
pub fn of_release(latest: &Event, plan: &Plan, members: Vec<StoredMember>, engine: Engine) -> Result<EventCommit> {
    let mut commit =
        build(latest, plan, Terms { status: 200, is_stored: true, delivery: None, members: &members, engine })?;
    // It was counted, and its keys were looked up, when its events came.
    if let Some(own) = commit.firings.first_mut() {
        own.dedupe_keys.clear();
        own.counts_for = None;
    }
    if plan.rejection.is_some() {
        let alone = |StoredMember { spec: MemberSpec { own_jobs, claims, .. }, .. }| {
            own_jobs.into_iter().map(move |job| JobSpec { claims: claims.clone(), ..job }.into())
        };
        let jobs = members.into_iter().flat_map(alone).collect();
        commit.firings.push(FiringRecord { jobs, ..FiringRecord::default() });
    }
    Ok(commit)
}

/// Whether the plan leaves something in the store that decides about later events.
pub fn is_stateful(root: &Event, plan: &Plan) -> Result<bool> {
    for firing in &plan.firings {
        if firing.hold.is_some()
            || firing.flow.is_some()
            || firing.sighting.is_some()
            || !firing.memory.is_empty()
            || !keys::of_firing(root, firing, &Default::default())?.is_empty()
        {
            return Ok(true);
        }
    }
    Ok(!plan.signals.is_empty())
}

fn reason(
    plan: &Plan,
    first_fault: Option<(&Verdict, &Fault)>,
    outcome: Outcome,
    verdicts: &[&Verdict],
) -> Option<String> {
    let told = |verdict: &Verdict, why: &dyn std::fmt::Display| {
        truncate(&format!("`{}`: {why}", verdict.rule), 300).into_owned()
    };
    let misses = verdicts.iter().filter_map(|verdict| {
        if let Finding::NoMatch(miss) = &verdict.finding { Some((*verdict, miss)) } else { None }
    });
    match (outcome, first_fault, plan.decision.as_ref().and_then(|decision| decision.denial.as_ref())) {
        (.., Some(denial)) => Some(denial.to_string()),
        (_, Some((verdict, fault)), _) => Some(told(verdict, fault)),
        _ if let Some(rejection) = &plan.rejection => Some(rejection.to_string()),
        (Outcome::Unmatched, ..) if !plan.signals.is_empty() => Some("no flow was waiting for it".into()),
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

fn chat_record(event: &Event, turn: &Action) -> FiringRecord {
    let job = JobSpec {
        pacing: Pacing { attempts: Some(CHAT_ATTEMPTS), ..Pacing::default() },
        event: Some(event.id),
        session: event.session_key.clone(),
        ..JobSpec::new(super::CHAT_RULE.into(), turn.clone(), Lineage { root: Some(event.id), ..event.lineage.clone() })
    };
    FiringRecord { jobs: vec![job.into()], ..FiringRecord::default() }
}

fn firing_record(root: &Event, plan: &Plan, position: usize, claims: &Claims, terms: &Terms) -> Result<FiringRecord> {
    let firing = &plan.firings[position];
    let event = plan.subject(root, firing.emitted);
    let job = |(action, part): (&Action, &StepPart)| {
        // A handler is called with its job's event, which in a batch is one of many.
        let member =
            terms.members.get(part.members.end - 1).filter(|_| position == 0 && matches!(action, Action::Js(_)));
        let (event, item) = member.map_or((event, &firing.item), |member| (&member.event, &member.spec.item));
        JobSpec {
            pacing: firing.pacing,
            event: Some(event.id),
            item: item.clone(),
            session: event.session_key.clone(),
            is_follow_up: false,
            claims: claims.of_step(position, part).claims(),
            ..JobSpec::new(firing.rule.clone(), action.clone(), firing.lineage.clone())
        }
    };
    let mut specs: Vec<_> = firing.actions.iter().zip(&firing.parts).map(job).collect();
    let frame =
        |bindings: &Bindings| StoredFrame { event: event.id, item: firing.item.clone(), bindings: bindings.clone() };
    let flow = firing.flow.clone().map(|start| {
        let members = if position == 0 { terms.members } else { &[] };
        let held = |StoredMember { event, spec, .. }: &StoredMember| StoredFrame {
            event: event.id,
            item: spec.item.clone(),
            bindings: spec.bindings.clone(),
        };
        let frames = if members.is_empty() { vec![frame(&start.bindings)] } else { members.iter().map(held).collect() };
        let claims =
            claims.of_firing(position).claims().into_iter().chain(members.iter().flat_map(|it| it.spec.claims.clone()));
        let spec = FlowSpec { frames, lineage: firing.lineage.clone(), claims: claims.collect() };
        let events = members.chunk_by(|one, next| one.event.id == next.event.id).map(|items| &items[0].event);
        let weight = events.map(|event| event.payload.weight()).sum::<usize>().max(event.payload.weight());
        Box::new(NewFlow { id: NewFlow::fresh_id(), rule: firing.rule.clone(), spec, start: *start, weight })
    });
    let watch = firing.sighting.as_deref().map(|Sighting { key, period, bindings }| {
        Box::new(Watch {
            rule: firing.key.clone(),
            key: key.clone(),
            since: event.time,
            period: *period,
            due: event.time.checked_add(*period).unwrap_or(jiff::Timestamp::MAX),
            frame: Some(frame(bindings)),
            is_damaged: false,
        })
    });
    let memory = firing.memory.iter().map(|change| (change.clone(), firing.lineage.provenance.clone())).collect();
    let dedupe_keys = keys::of_firing(root, firing, &claims.payload_digest)?;
    let claims = claims.of_firing(position).claims();
    let hold = firing.hold.as_deref().cloned().map(
        |Hold { batch, threshold, limit_key, only_limit, emits, flow_runs, bindings }| {
            let estimate = only_limit
                .map(|_| terms.engine.estimate(&firing.rule, firing.actions.iter(), flow_runs))
                .unwrap_or_default();
            let own_jobs = std::mem::take(&mut specs);
            let steps = firing.parts.iter().map(|part| part.step).collect();
            let member = MemberSpec { item: firing.item.clone(), bindings, own_jobs, steps, claims: claims.clone() };
            let (rule, event, will_report) = (firing.key.clone(), event.id, terms.engine.mode.is_live());
            Box::new(HoldRecord {
                rule,
                event,
                batch,
                threshold,
                limit_key,
                only_limit,
                emits,
                estimate,
                will_report,
                member,
            })
        },
    );
    let jobs = specs.into_iter().map(Into::into).collect();
    let counts_for = watch.is_none().then(|| firing.rule.clone());
    let is_awaited = firing.response_timeout.is_some();
    Ok(FiringRecord {
        counts_for,
        hold,
        emitted: firing.emitted,
        is_awaited,
        dedupe_keys,
        claims,
        jobs,
        flow,
        memory,
        watch,
    })
}
