//! Runs the `tests` of every rule file, each on a fresh store and its own clock.

use std::process::ExitCode;

use anyhow::{Context, anyhow, ensure};
use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::coverage::Coverage;
use super::expect::{self, Difference};
use super::explain;
use super::live::Live;
use crate::cli::output::{BAD, BOLD, CAUTION, DIM, GOOD, inert, paint, print_json, say};
use crate::config::Snapshot;
use crate::diag::{Problems, Severity};
use crate::document::{Node, Spanned};
use crate::event::Provenance;
use crate::event::flow::{MemoryChange, MemoryChangeKind};
use crate::event::names;
use crate::explain::Report;
use crate::explain::sample::{self, Sample, Trigger};
use crate::inbound::body::{self, ContentType, Kind};
use crate::pipeline::{Engine, Mode, Stubs};
use crate::rule::RuleSet;
use crate::rule::compile::compile;
use crate::rule::spec::{Expectation, Method, TestSpec};
use crate::store::Store;

#[derive(Default)]
struct Outcome {
    differences: Vec<Difference>,
    reports: Vec<Report>,
}

impl Outcome {
    /// What the test took for granted, or would not show: a pass must not say more than it has tried.
    fn caveats(&self) -> IndexSet<&String> {
        self.reports.iter().flat_map(|report| &report.script_log.notes).collect()
    }

    /// A report for each, so that a rule that fires twice is listed twice.
    fn add_released(&mut self, rules: &RuleSet, released: &[crate::pipeline::ReleasedGroup]) {
        for released in released {
            let mut report = Report::default();
            report.add_release(rules, released);
            self.reports.push(report);
        }
    }
}

pub async fn run(
    snapshot: &Snapshot,
    live: Option<&Live>,
    with_coverage: bool,
    json: bool,
) -> anyhow::Result<ExitCode> {
    let mut coverage = Coverage::default();
    let (mut results, mut last_file) = (Vec::new(), None);
    for (file, test) in &snapshot.tests {
        let name = test.name.clone().unwrap_or_else(|| format!("the test on line {}", test.span.line()));
        let mut outcome = run_one(snapshot, *file, test, live).await;
        let disagreements = live.map(|live| std::mem::take(&mut *live.differences.lock())).unwrap_or_default();
        if let Ok(outcome) = &mut outcome {
            outcome.differences.extend(disagreements);
            outcome.reports.iter().for_each(|report| coverage.add(report));
        }
        let passed = outcome.as_ref().is_ok_and(|outcome| outcome.differences.is_empty());
        if !json {
            if last_file.replace(*file) != Some(*file) {
                say!("{}", paint(BOLD, &test.span.file.name))?;
            }
            print(&name, test, &outcome, &snapshot.rules)?;
            for caveat in outcome.iter().flat_map(Outcome::caveats) {
                say!("      {} {}", paint(CAUTION, "note:"), inert(caveat))?;
            }
        }
        let error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        let notes = json!(outcome.as_ref().map(Outcome::caveats).unwrap_or_default());
        let differences = outcome.ok().map(|outcome| outcome.differences);
        results.push(json!({
            "name": name,
            "source": test.span.place(),
            "passed": passed,
            "error": error,
            "differences": differences,
            "notes": notes,
        }));
    }
    let failed = results.iter().filter(|result| result["passed"] == false).count();
    let passed = results.len() - failed;
    let mut summary = json!({ "passed": passed, "failed": failed, "tests": results });
    match live.map(|live| live.tally.lock()) {
        Some(tally) if json => summary["live"] = json!(*tally),
        Some(tally) => say!("\n{tally}")?,
        None => {}
    }
    match with_coverage.then(|| coverage.untested(&snapshot.rules)) {
        Some(untested) if json => summary["untested"] = json!(untested),
        Some(untested) => super::coverage::print(&untested)?,
        None => {}
    }
    match results.len() {
        _ if json => print_json(&summary)?,
        0 => say!("no tests: add `tests:` to a rule file, or try one event with --path and --payload")?,
        _ => say!("\n{}", paint(if failed == 0 { GOOD } else { BAD }, format!("{passed} passed, {failed} failed")))?,
    }
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn run_one(snapshot: &Snapshot, file: usize, test: &TestSpec, live: Option<&Live>) -> anyhow::Result<Outcome> {
    let recompiled = test.with.as_ref().map(|with| with_options(snapshot, file, with)).transpose()?;
    let rules = recompiled.as_ref().unwrap_or(&snapshot.rules);
    let start = test.now.as_ref().map_or(Ok(Timestamp::now()), |now| now.parse());
    let start = start.context("`now` is a time such as 2026-01-05T09:00:00Z")?;
    let steps: Vec<&TestSpec> =
        test.events.as_ref().map_or(vec![test], |events| events.iter().map(|step| &step.value).collect());
    let says_something = |expected: &Expectation| {
        expected.rules.is_some()
            || expected.status.is_some()
            || expected.actions.is_some()
            || expected.decision.is_some()
            || expected.held.or(expected.dropped).or(expected.waiting).is_some()
            || expected.state.is_some()
    };
    ensure!(
        steps.iter().chain([&test]).any(|step| step.expect.as_ref().is_some_and(says_something)),
        "it expects nothing: add `expect`"
    );

    let (store, mut outcome, mut time) = (Store::in_memory()?, Outcome::default(), start);
    let mut stubs = stubs(test, rules)?;
    stubs.source = live.map(|live| live as _);
    let own_file = &snapshot.sources.0.files[file].file.name;
    stubs.file = rules.rules().iter().any(|rule| rule.span.file.name == *own_file).then(|| own_file.clone());
    let engine = Engine { rules, stubs: Some(&stubs), ..Engine::new(snapshot, &store, Mode::DryRun) };
    for (key, value) in test.state.iter().flatten() {
        let change = MemoryChange { key: key.clone(), kind: MemoryChangeKind::Set(value.to_json()), lifetime: None };
        store.change_memory(change, Provenance::OWNER, start).await?.map_err(anyhow::Error::msg)?;
    }
    let mut later_statuses = Vec::new();
    let is_clock_only = test.events.is_none() && test.path.is_none() && test.event.is_none() && test.until.is_some();
    for (position, step) in steps.into_iter().enumerate().filter(|_| !is_clock_only) {
        let arrival = step.at.map_or(Ok(time), |at| start.checked_add(at.0))?;
        ensure!(arrival >= time, "`events` must be in the order of their `at`");
        // On the real clock, a schedule would fire in some runs and not in others.
        let has_clock = test.now.is_some() || test.until.is_some();
        let mut passed = engine.advance_clock(time, Some(arrival)).await?;
        passed.retain(|released| {
            has_clock || released.processed.as_ref().is_none_or(|fired| fired.event.name != names::SCHEDULE)
        });
        outcome.add_released(rules, &passed);
        time = arrival;
        let expected_status = step.expect.as_ref().or(test.expect.as_ref()).and_then(|expected| expected.status);
        let event = match sample(step, test)?.into_event(&snapshot.routes, rules, time, false) {
            Ok(event) => event,
            Err(refusal) if Some(refusal.status) == expected_status => {
                outcome.reports.push(Report { status: expected_status, ..Report::default() });
                continue;
            }
            Err(refusal) => return Err(anyhow!(refusal.reason)),
        };
        let mut report = Report::new(rules, &engine.submit(event).await?);
        // What a limit lets through at once belongs to this event.
        engine.advance_clock(time, Some(time)).await?.iter().for_each(|released| report.add_release(rules, released));
        count_pending(&store, &mut report).await?;
        report.pass_gates(engine).await?;
        if let Some(expected) = &step.expect
            && test.events.is_some()
        {
            let mut differences = compare(expected, std::slice::from_ref(&report), &store, time).await?;
            if let Some(wanted) = expected.status.filter(|_| report.awaited.is_some()) {
                differences.retain(|found| found.what != "status");
                later_statuses.push((position, outcome.reports.len(), wanted));
            }
            let placed =
                |found: Difference| Difference { what: format!("events[{position}]: {}", found.what), ..found };
            outcome.differences.extend(differences.into_iter().map(placed));
        }
        outcome.reports.push(report);
    }
    let end = test.until.map(|until| start.checked_add(until.0)).transpose()?;
    // A test of flows that still wait must not run the clock until none does.
    let expects_waiting = test.expect.as_ref().is_some_and(|expected| expected.waiting > Some(0));
    let end = end.or(expects_waiting.then_some(time));
    let passed = engine.advance_clock(time, end).await?;
    outcome.add_released(rules, &passed);
    for report in &mut outcome.reports {
        report.await_flow(&store).await?;
        report.pass_gates(engine).await?;
    }
    for (position, report, wanted) in later_statuses {
        let found = outcome.reports[report].status;
        outcome.differences.extend(expect::difference(
            format!("events[{position}]: status"),
            wanted.into(),
            found.into(),
        ));
    }
    outcome.reports.push(Report::default());
    if let Some(last) = outcome.reports.last_mut() {
        count_pending(&store, last).await?;
    }
    if let Some(expected) = &test.expect {
        let time = end.or(passed.last().map(|last| last.group.due)).unwrap_or(time);
        outcome.differences.extend(compare(expected, &outcome.reports, &store, time).await?);
    }
    Ok(outcome)
}

async fn count_pending(store: &Store, report: &mut Report) -> anyhow::Result<()> {
    report.held = store.held_events().await?;
    report.waiting = store.open_flows().await?.get("waiting").copied().unwrap_or(0);
    Ok(())
}

async fn compare(
    expected: &Expectation,
    reports: &[Report],
    store: &Store,
    now: Timestamp,
) -> anyhow::Result<Vec<Difference>> {
    let mut differences = expect::compare(expected, reports).map_err(anyhow::Error::msg)?;
    for (key, wanted) in expected.state.iter().flatten() {
        let found = store.recall(vec![key.clone()], now).await?.pop().map(|found| found.value).unwrap_or_default();
        if !crate::lang::value::equal(&wanted.to_json(), &found) {
            differences.extend(expect::difference(format!("state.{key}"), wanted.to_json(), found));
        }
    }
    Ok(differences)
}

fn stubs<'a>(test: &TestSpec, rules: &RuleSet) -> anyhow::Result<Stubs<'a>> {
    let given = |part: &Option<IndexMap<String, Node>>| {
        IndexMap::from_iter(part.iter().flatten().map(|(id, it)| (id.clone(), it.to_json())))
    };
    let is_in_events = test
        .events
        .iter()
        .flat_map(|all| all.iter())
        .any(|it| it.results.is_some() || it.errors.is_some() || it.state.is_some());
    ensure!(!is_in_events, "`results`, `errors` and `state` are the whole test's, so they cannot stand in `events`");
    Stubs::new(given(&test.results), given(&test.errors), rules).map_err(anyhow::Error::msg)
}

fn with_options(snapshot: &Snapshot, file: usize, with: &Node) -> anyhow::Result<RuleSet> {
    let (mut sources, policy) = snapshot.sources.clone();
    sources.files[file].with.extend(with.entries().iter().cloned());
    let mut problems = Problems::default();
    let rules = compile(&sources, policy, &|name| snapshot.env.get(name), &mut problems).rules;
    problems.of(Severity::Error).next().map_or(Ok(rules), |problem| Err(anyhow!(problem.one_line())))
}

/// The event of one step, with the test's own keys as defaults.
fn sample(step: &TestSpec, test: &TestSpec) -> anyhow::Result<Sample> {
    let either = |has: fn(&TestSpec) -> bool| if has(step) { step } else { test };
    let triggering = either(|spec| spec.path.is_some() || spec.event.is_some());
    let mut trigger = Trigger::new(triggering.path.as_deref(), triggering.event.clone().map(|event| event.0))?;
    let merged = |part: fn(&TestSpec) -> &Option<IndexMap<String, String>>| {
        let pairs = part(test).iter().chain(part(step)).flatten();
        IndexMap::<_, _>::from_iter(pairs.map(|(name, value)| (name.as_str(), value.as_str())))
    };
    if let Trigger::Webhook { query, .. } = &mut trigger {
        form_urlencoded::Serializer::for_suffix(query, 0).extend_pairs(merged(|spec| &spec.query));
    }
    let carrying = either(|spec| spec.payload.is_some() || spec.payload_file.is_some());
    let mut headers = sample::headers(merged(|spec| &spec.headers))?;
    let label = ContentType::of(&headers);
    let (is_form, is_json) = (label.kind() == Kind::Form, label.kind() == Kind::Json || label.0.is_empty());
    let body = match (&carrying.payload, &carrying.payload_file) {
        (Some(_), Some(_)) => return Err(anyhow!("give `payload` or `payloadFile`, not both")),
        (Some(payload), None) if is_form && payload.to_json().is_object() => {
            body::encode_form(&payload.to_json()).into()
        }
        (Some(payload), None) if !is_json && let Value::String(text) = payload.to_json() => {
            // A YAML block ends its lines with LF alone, which multipart does not allow.
            let needs_crlf = label.kind() == Kind::Multipart && !text.contains('\r');
            if needs_crlf { text.replace('\n', "\r\n") } else { text }.into()
        }
        (Some(payload), None) => payload.to_json().to_string().into(),
        (None, Some(file)) => sample::read_body(&file.span.locate(file), &mut headers)?,
        (None, None) => Default::default(),
    };
    Ok(Sample { trigger, method: step.method.or(test.method).unwrap_or(Method::Post), headers, body })
}

fn print(
    name: &str,
    test: &Spanned<TestSpec>,
    outcome: &anyhow::Result<Outcome>,
    rules: &RuleSet,
) -> std::io::Result<()> {
    if outcome.as_ref().is_ok_and(|outcome| outcome.differences.is_empty()) {
        return say!("  {} {name}", paint(GOOD, "✓"));
    }
    say!("  {} {name}  {}", paint(BAD, "✗"), paint(DIM, test.span.place()))?;
    let outcome = match outcome {
        Ok(outcome) => outcome,
        Err(error) => return say!("      {error:#}"),
    };
    let side = |style, label: &str, value: &Value| {
        let lines = value.as_str().filter(|text| text.contains('\n'));
        let text = lines.map_or_else(|| value.to_string(), |text| text.replace('\n', "\n                  "));
        say!("        {}", paint(style, format!("{label} {}", inert(&text))))
    };
    for Difference { what, wanted, found } in &outcome.differences {
        say!("      {what}")?;
        side(GOOD, "- wanted:", wanted)?;
        side(BAD, "+ found: ", found)?;
    }
    // Why the rules that the test names did not fire; if it names none, why those for its path did not.
    let ids = test.expect.as_ref().and_then(|expected| expected.rules.as_deref()).unwrap_or_default();
    let named = Vec::from_iter(ids.iter().map(|id| id.as_str()));
    let fired = |id: &str| outcome.reports.iter().filter(|report| report.rules.contains(id)).count();
    let is_missing = |id: &&str| fired(id) < named.iter().filter(|other| *other == id).count();
    let missing = Vec::from_iter(named.iter().copied().filter(is_missing));
    for report in &outcome.reports {
        explain::print_unfired(report, rules, &|miss| {
            missing.contains(&&*miss.rule) || named.is_empty() && miss.field != "path" && miss.field != "event"
        })?;
    }
    Ok(())
}
