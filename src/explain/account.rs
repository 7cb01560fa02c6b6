//! One thing that happened: what it was, and in one sentence how its whole chain ended.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::config::Snapshot;
use crate::event::flow::{FlowState, StepRecord};
use crate::event::plan::{Finding, Miss};
use crate::event::{Action, Event};
use crate::lang::value::{count, entries, text, truncate};
use crate::rule::RuleSet;
use crate::store::{EventDetail, Job, State};

/// A larger payload is not parsed for a title.
const MAX_TITLED_BYTES: usize = 1 << 20;
/// The first of each list that is there goes into a title.
const TITLE_PARTS: [&[&str]; 3] = [
    &["/action", "/type", "/status", "/toolName", "/rule"],
    &["/repository/full_name", "/project/path_with_namespace", "/messages/0/from"],
    &[
        "/issue/title",
        "/pull_request/title",
        "/ref",
        "/messages/0/subject",
        "/commonLabels/alertname",
        "/params/command",
        "/title",
        "/subject",
        "/text",
        "/message",
        "/content",
        "/name",
    ],
];

/// The steps that only give later ones something to go on.
const INPUT_STEPS: [&str; 3] = ["wait", "ask", "agent"];

/// What the command line and the inspector both say of an event.
#[derive(Serialize)]
pub struct Account {
    pub title: String,
    /// Its outcome; or `failed`, `waiting` or `silent`, where its work says more.
    pub ending: String,
    pub sentence: String,
}

impl Account {
    pub fn of_damaged(summary: &crate::store::EventSummary, fault: &crate::store::StoreError) -> Self {
        let title = summary.path.as_ref().map_or(summary.name.clone(), |path| format!("/{path}"));
        Self { title, ending: summary.outcome.clone(), sentence: format!("No more is known, as {fault}.") }
    }

    /// The rules give their own words for a miss.
    pub fn new(detail: &EventDetail, snapshot: &Snapshot) -> Self {
        let (outcome, rules) = (detail.summary.outcome.as_str(), &snapshot.rules);
        let (ending, sentence) = match (of_work(detail, rules), fault(detail)) {
            // Which of a batch's jobs stand for which of its events is not kept.
            (Some(("failed", sentence)), _) if release(detail).is_some() && has_done_job(detail) => {
                ("failed", format!("Part of its batch went through, perhaps with this event. {sentence}"))
            }
            (Some(("failed", sentence)), _) => ("failed", sentence),
            // Another rule's success must not hide it.
            (Some(_), Some(fault)) => ("error", fault),
            (Some((ending, sentence)), None) => (ending, sentence + release(detail).unwrap_or_default().as_str()),
            (None, Some(fault)) if outcome == "fired" => ("error", fault),
            (None, _) if let Some(why) = all_skipped(detail) => ("silent", why),
            (None, _) => (outcome, without_work(detail, snapshot)),
        };
        let sentence = one_line(&snapshot.scrub(&sentence), 400);
        let stop = if sentence.ends_with(['.', '…', '?', '!']) { "" } else { "." };
        Self { title: title(detail, snapshot), ending: ending.into(), sentence: sentence + stop }
    }
}

fn one_line(text: &str, most: usize) -> String {
    Vec::from_iter(truncate(text, most).split_whitespace()).join(" ")
}

fn fault(detail: &EventDetail) -> Option<String> {
    detail.verdicts.iter().find_map(|verdict| match &verdict.finding {
        Finding::Fault(fault) => Some(format!("The rule `{}` failed: {fault}", verdict.rule)),
        _ => None,
    })
}

fn has_done_job(detail: &EventDetail) -> bool {
    let is_own = |job: &&Arc<Job>| !job.spec.is_follow_up && job.spec.step.is_none();
    let dead = detail.jobs.iter().filter(is_own).filter(|job| State::DEAD.contains(&job.state));
    let is_alike = |job: &Job| {
        dead.clone().any(|dead| (&dead.spec.rule, dead.spec.action.name()) == (&job.spec.rule, job.spec.action.name()))
    };
    detail.jobs.iter().filter(is_own).any(|job| job.state == State::Done && is_alike(job))
}

/// For an event that was held, and then led to nothing.
fn all_skipped(detail: &EventDetail) -> Option<String> {
    let hold = detail.holds.iter().find(|hold| hold.state == "released" && hold.reason.contains(" is skipped"))?;
    detail.children.is_empty().then(|| format!("`{}` had nothing to do when {}", hold.rule, hold.reason))
}

/// For an event whose jobs stand for a whole batch, the end of its sentence.
fn release(detail: &EventDetail) -> Option<String> {
    let hold = detail.holds.iter().find(|hold| hold.state == "released" && hold.reason.contains("in a batch"))?;
    Some(format!("; {}", hold.reason))
}

fn title(EventDetail { summary, event, .. }: &EventDetail, snapshot: &Snapshot) -> String {
    let place = summary
        .path
        .as_ref()
        .map_or(summary.name.clone(), |path| format!("/{}", truncate(path.trim_start_matches('/'), 40)));
    let hints = |event: &Event| {
        let headers = event.request.iter().flat_map(|request| entries(&request.headers));
        let kind = headers
            .filter(|(name, _)| name.starts_with("x-") && name.ends_with("-event"))
            .map(|(_, value)| value)
            .next();
        let payload = (event.payload.json().len() <= MAX_TITLED_BYTES).then(|| event.payload.tree());
        let first = |places: &[&str]| places.iter().find_map(|place| payload?.pointer(place)?.as_str());
        let parts = [kind.and_then(Value::as_str)].into_iter().chain(TITLE_PARTS.map(first)).flatten();
        let hints = Vec::from_iter(parts.map(|part| one_line(&snapshot.scrub(part), 60))).join(" ");
        match payload.and_then(|payload| payload.get("messages")?.as_array()).map(Vec::len) {
            Some(messages @ 2..) => format!("{hints}, and {} more", messages - 1),
            _ => hints,
        }
    };
    let replay = if summary.is_replay { "Replay of " } else { "" };
    match event.as_ref().map(hints).filter(|hints| !hints.trim().is_empty()) {
        Some(hints) => format!("{replay}{place}: {hints}"),
        None => format!("{replay}{place}"),
    }
}

fn job_label(job: &Job) -> String {
    match &job.spec.action {
        Action::Send(message) => format!("message of `{}` to {}", job.spec.rule, message.destination.channel),
        Action::Agent(_) => format!("run of `{}`", job.spec.rule),
        other => format!("`{}` job of `{}`", other.name(), job.spec.rule),
    }
}

/// The worst that has become of its flows, holds and jobs. `None` if it has none.
fn of_work(
    EventDetail { summary, jobs, flows, holds, .. }: &EventDetail,
    rules: &RuleSet,
) -> Option<(&'static str, String)> {
    let flows = || flows.iter().filter(|(role, _)| role == "started").map(|(_, detail)| &detail.flow);
    let flow_in = |state| flows().find(|flow| flow.state == state);
    // A flow says for itself whether its step's failure matters.
    let own = || jobs.iter().filter(|job| job.spec.step.is_none());
    let why = |job: &Job| job.error.clone().unwrap_or_default();
    let hold_in = |state: &str| holds.iter().find(|hold| hold.state == state);
    let is_stuck = |job: &&Arc<Job>| job.state == State::Paused || job.state == State::Queued && job.error.is_some();
    Some(match () {
        () if let Some(flow) = flow_in(FlowState::Dead) => {
            ("failed", format!("The flow of `{}` is dead: {}", flow.rule, flow.error.as_deref().unwrap_or_default()))
        }
        () if let Some(job) = own().find(|job| job.state == State::Unknown) => {
            ("failed", format!("The {} may or may not have gone through: {}", job_label(job), why(job)))
        }
        () if let Some(job) = own().find(|job| State::DEAD.contains(&job.state)) => {
            ("failed", format!("The {} failed: {}", job_label(job), why(job)))
        }
        () if let Some(job) = jobs.iter().find(is_stuck) => {
            ("waiting", format!("The {} is held up: {}", job_label(job), why(job)))
        }
        () if let Some(hold) = hold_in("held") => {
            ("held", format!("`{}` holds it for later: {}", hold.rule, hold.reason))
        }
        () if let Some(job) = jobs.iter().find(|job| matches!(job.state, State::Queued | State::Running)) => {
            ("waiting", format!("The {} is under way", job_label(job)))
        }
        () if let Some(flow) = flow_in(FlowState::Waiting).or(flow_in(FlowState::Running)) => {
            let step = flow.progress.steps.last().map_or("its first step", StepRecord::name);
            ("waiting", format!("The flow of `{}` waits at `{step}`", flow.rule))
        }
        () if let Some(flow) = flow_in(FlowState::Cancelled) => (
            "silent",
            format!("The flow of `{}` was cancelled: {}", flow.rule, flow.error.as_deref().unwrap_or_default()),
        ),
        () if let Some(job) = own().find(|job| job.state == State::Cancelled) => {
            ("silent", format!("The {} was cancelled: {}", job_label(job), why(job)))
        }
        () if let Some(hold) = hold_in("dropped") => match jobs.iter().any(|job| job.state == State::Done) {
            true => (
                "dropped",
                format!("Part of it went through, and part was dropped at `{}`: {}", hold.rule, hold.reason),
            ),
            false => ("dropped", format!("It was dropped at `{}`: {}", hold.rule, hold.reason)),
        },
        () if summary.outcome != "fired" => return None,
        () if let Some((flow, step, error)) = flows()
            .find_map(|flow| flow.progress.steps.iter().find_map(|step| Some((flow, step, step.error.as_ref()?)))) =>
        {
            (
                "fired",
                format!(
                    "The flow of `{}` went on to its end, though `{}` failed: {}",
                    flow.rule,
                    step.name(),
                    error.message
                ),
            )
        }
        () if let Some(job) = jobs.iter().rfind(|job| job.spec.action.name() == "send") => {
            let others = jobs.iter().filter(|job| job.spec.action.name() == "send").count() > 1;
            (
                "fired",
                format!("The {} was sent{}", job_label(job), if others { ", and so were the others" } else { "" }),
            )
        }
        () if let Some((job, why)) = jobs.iter().find_map(|job| Some((job, job.output["shortfall"].as_str()?))) => {
            ("silent", format!("The {} told nothing: {why}", job_label(job)))
        }
        () if let Some(job) =
            own().find(|job| job.spec.action.name() == "agent" && job.output["replyDisposition"] == "silent") =>
        {
            let worded = rules.rule(&job.spec.rule).and_then(|rule| rule.because("NO_REPLY"));
            (
                "silent",
                worded.map_or_else(
                    || format!("The model of `{}` found nothing worth telling", job.spec.rule),
                    str::to_owned,
                ),
            )
        }
        () if let Some(flow) = flows().next() => match flow.progress.steps.last().filter(|step| step.is_skipped) {
            Some(last) => {
                let acted =
                    flow.progress.steps.iter().any(|step| !step.is_skipped && !INPUT_STEPS.contains(&&*step.action));
                let why =
                    format!("The flow of `{}` ended without `{}`, whose `when` did not hold", flow.rule, last.name());
                (if acted { "fired" } else { "silent" }, why)
            }
            None => ("fired", format!("The flow of `{}` is done", flow.rule)),
        },
        () if let Some(job) = jobs.iter().find(|job| job.state == State::Waiting && !job.spec.is_follow_up) => {
            ("waiting", format!("The note of `{}` waits for the agent's next turn", job.spec.rule))
        }
        () => match &Vec::from_iter(own().filter(|job| !job.spec.is_follow_up))[..] {
            [] => return None,
            [job] => ("fired", format!("The {} is done", job_label(job))),
            [job, ..] => ("fired", format!("The {} is done, and so are the others", job_label(job))),
        },
    })
}

fn without_work(detail: &EventDetail, snapshot: &Snapshot) -> String {
    let (summary, reason) = (&detail.summary, detail.summary.reason.as_deref().unwrap_or_default());
    let fired = Vec::from_iter(summary.rules.iter().map(|rule| format!("`{rule}`"))).join(", ");
    match summary.outcome.as_str() {
        "refused" => format!("It was refused with {}: {reason}", summary.status.unwrap_or(400)),
        "error" => format!("A rule failed: {reason}"),
        "duplicate" => format!("It is a repeat, so nothing ran: {reason}"),
        "dropped" => format!("It was dropped: {reason}"),
        "held" => format!("It is held for later: {reason}"),
        "fired"
            if fired.is_empty()
                && let Some((_, ended)) = detail.flows.iter().find(|(role, _)| role == "ended") =>
        {
            format!("It ended a flow of `{}`, as it fits that rule's `cancelOn`", ended.flow.rule)
        }
        "fired" if fired.is_empty() => "It reached a flow that was waiting for it".into(),
        "fired" if !reason.is_empty() => format!("It fired {fired}: {reason}"),
        "fired" => format!("It fired {fired}"),
        _ => silence(detail, snapshot),
    }
}

/// Whether it only says that the rule is for another kind of delivery.
pub fn is_elsewhere(miss: &Miss) -> bool {
    ["path", "event", "method"].contains(&&*miss.field) || miss.field.starts_with("headers")
}

/// Why an event that nothing refused led to nothing. What happened last in its chain is nearest to the cause.
fn silence(EventDetail { summary, verdicts, children, .. }: &EventDetail, snapshot: &Snapshot) -> String {
    let rules = &snapshot.rules;
    let misses = || {
        verdicts.iter().filter_map(|it| if let Finding::NoMatch(miss) = &it.finding { Some((it, miss)) } else { None })
    };
    let in_own_words = |rule: &str, miss: &Miss| {
        let alternatives = miss.found.iter().filter(|_| &*miss.field == "any").flat_map(entries);
        let mut fields = alternatives
            .map(|(field, found)| (field.as_str(), Some(found)))
            .chain([(&*miss.field, miss.found.as_ref())]);
        let rule = rules.rule(rule)?;
        fields.find_map(|(field, found)| {
            let found = found.filter(|found| !found.is_null()).map_or("nothing".into(), |it| snapshot.scrub(&text(it)));
            Some(rule.because(field)?.replace("{{found}}", &one_line(&found, 80)))
        })
    };
    let near = Vec::from_iter(misses().filter(|(_, miss)| !is_elsewhere(miss)));
    let has_emitted = !children.is_empty() && near.iter().any(|(verdict, _)| verdict.emitted.is_some());
    let near = Vec::from_iter(near.into_iter().filter(|(verdict, _)| !has_emitted || verdict.emitted.is_some()));
    let idle = summary
        .rules
        .iter()
        .filter_map(|id| rules.rule(id))
        .find(|rule| rule.action_names().is_empty() && rule.scripts().next().is_none());
    let skipped = verdicts
        .iter()
        .find_map(|it| if let Finding::Skipped(why) = &it.finding { Some((&it.rule, why)) } else { None });
    match () {
        () if let Some(rule) = idle => rule
            .because("ignored")
            .map_or_else(|| format!("`{}` takes it, and does nothing on purpose", rule.id), str::to_owned),
        () if let Some(words) = near.iter().find_map(|(verdict, miss)| in_own_words(&verdict.rule, miss)) => words,
        () if let Some((rule, why)) = skipped => format!("`{rule}` passed it over: {why}"),
        () if !has_emitted && let Some(rule) = summary.rules.last() => {
            format!("`{rule}` took it, and nothing came of that")
        }
        () if let Some((verdict, miss)) = near.first() => {
            let others = near.iter().filter(|(other, _)| other.rule != verdict.rule).count();
            let more =
                if others == 0 { String::new() } else { format!("; {} missed too", count(others, "other rule")) };
            format!("`{}` missed on {miss}{more}", verdict.rule)
        }
        () if let Some((_, miss)) = misses().find(|(_, miss)| miss.field.starts_with("headers")) => {
            let worded = misses().find_map(|(verdict, miss)| in_own_words(&verdict.rule, miss));
            worded.unwrap_or_else(|| {
                format!(
                    "No rule here is for a request whose {} is {}",
                    miss.field,
                    miss.found.clone().unwrap_or_default()
                )
            })
        }
        () => format!("Nothing ran: {}", summary.reason.as_deref().unwrap_or("no rule is for it")),
    }
}
