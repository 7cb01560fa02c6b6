//! Replays stored traffic through other rules, on the recorded clock, and compares with what it did then.

mod ledger;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Args;
use jiff::Timestamp;
use serde_json::json;

use self::ledger::{Comparison, Cost, Ledger};
use crate::cli::output::{local_time, print_json, print_table, say};
use crate::config::{self, Origin, Snapshot};
use crate::event::flow::{MemoryChange, MemoryChangeKind};
use crate::event::names;
use crate::event::usage::money;
use crate::lang::clock::moment;
use crate::lang::value::count;
use crate::pipeline::{Engine, Forecast, Mode, Stubs};
use crate::store::{JobFilter, REDELIVERY, Remembered, Retention, Store};

/// How many events pass between two clean-ups of the scratch store.
const TIDY_EVERY: u64 = 20_000;

// The flags of `rules backtest`.
#[derive(Args)]
#[command(after_help = "Example: openclaw rules backtest --rules ./new-rules --since 7d")]
pub struct Arguments {
    /// A time, a date, or how long ago [default: all of the history]
    #[arg(long, value_parser = moment, value_name = "TIME")]
    since: Option<Timestamp>,
    /// How many of the changed events to list
    #[arg(long, default_value_t = 50)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(snapshot: &Snapshot, Arguments { since, limit, json }: Arguments) -> anyhow::Result<ExitCode> {
    // The rules on trial need not say where the history is.
    let load = || config::load(&Origin::new(snapshot.paths.clone()));
    let in_force = snapshot.settings.store.is_none().then(load);
    let (history, scratch) = (crate::cli::open_store(in_force.as_ref().unwrap_or(snapshot)).await?, Store::scratch()?);
    let recordings = super::recorded::Recordings::new(&history);
    let stubs = Stubs::of(&recordings);
    let forecast = Forecast::default();
    let engine =
        Engine { stubs: Some(&stubs), forecast: Some(&forecast), ..Engine::new(snapshot, &scratch, Mode::Backtest) };
    // No event tells of a `state set`, so the owner's values come in at the time of their last change, newest first here.
    let mut owners = history.memory(String::new(), Timestamp::now()).await?;
    owners.retain(|it| !it.provenance.is_external());
    owners.sort_by_key(|it| std::cmp::Reverse(it.updated));
    let mut ledger = Ledger::default();
    let mut progress = Progress(Instant::now());
    let (mut chunks, reading) = history.scan(since);
    let (mut clock, mut next_due): (Option<Timestamp>, Option<Timestamp>) = (None, None);
    while let Some((chunk, share)) = chunks.recv().await {
        for recorded in chunk.into_iter().filter(|recorded| recorded.summary.reason.as_deref() != Some(REDELIVERY)) {
            ledger.add_recorded(&engine, (&recorded.summary, &recorded.runs), |costs| &mut costs.before);
            let Some(event) = recorded.event else {
                ledger.add_unjudged(&engine, (&recorded.summary, &recorded.runs));
                ledger.events += 1;
                continue;
            };
            let from = clock.unwrap_or(event.time);
            let now = from.max(event.time);
            if clock.is_none() || next_due.is_some_and(|due| due <= now) {
                ledger.add_released(&engine, &engine.advance_clock(from, Some(now)).await?);
                next_due = engine.next_due(now).await?;
            }
            clock = Some(now);
            while let Some(Remembered { key, value, provenance, updated, expires }) =
                owners.pop_if(|it| it.updated <= now)
            {
                let lifetime = expires.map(|expires| expires.duration_since(updated).unsigned_abs());
                let change = MemoryChange { key, kind: MemoryChangeKind::Set(value), lifetime };
                scratch.change_memory(change, provenance, updated).await?.map_err(anyhow::Error::msg)?;
            }
            // The new rules' own schedules have fired in its place.
            if [names::SCHEDULE, names::ABSENT].contains(&event.name.as_str()) {
                continue;
            }
            let processed = engine.submit(event).await?;
            let concerns_flows =
                !processed.plan.signals.is_empty() || processed.plan.firings.iter().any(|it| it.flow.is_some());
            if concerns_flows || processed.receipt.firings.iter().any(|firing| firing.is_held() || firing.is_watched) {
                next_due = engine.next_due(now).await?;
            }
            ledger.add_after(&engine, (recorded.summary, &recorded.runs), &processed, limit);
            ledger.events += 1;
            if ledger.events.is_multiple_of(TIDY_EVERY) {
                scratch.forget_jobs().await?;
                scratch.prune(Retention { max_age: Duration::ZERO, max_bytes: u64::MAX }, now).await?;
            }
        }
        progress.show(ledger.events, share);
    }
    reading.await??;
    // What waited under a limit has gone on since the last event, up to the last job.
    let last_job = history.jobs(JobFilter { limit: Some(1), ..JobFilter::default() }).await?.pop();
    if let Some((from, end)) = clock.zip(last_job.map(|job| job.created)).filter(|(from, end)| from < end) {
        ledger.add_released(&engine, &engine.advance_clock(from, Some(end)).await?);
        clock = Some(end);
    }
    ledger.add_released(&engine, &engine.advance_clock(clock.unwrap_or_default(), None).await?);
    progress.end();
    for (rule, Comparison { before, after }) in &mut ledger.rules {
        [before, after].into_iter().for_each(|side| side.estimate(&engine, rule));
    }
    let still_held = scratch.held_events().await?;
    if json {
        let rules = ledger.rules.iter();
        let rules = rules.map(|(rule, costs)| json!({ "rule": rule, "before": costs.before, "after": costs.after }));
        print_json(&json!({
            "events": ledger.events,
            "rules": Vec::from_iter(rules),
            "stillHeld": still_held,
            "dropped": ledger.dropped,
            "eventsNotJudged": ledger.unjudged_events,
            "flowsNotJudged": ledger.unjudged_flows,
            "changedCount": ledger.changed,
            "changed": ledger.listed,
        }))?;
    } else {
        print(&ledger, still_held)?;
        if ledger.unjudged_events > 0 {
            let events = count(ledger.unjudged_events, "event");
            say!(
                "Not judged, and counted as recorded: {events} that a gate had changed, that cannot be read back, or for which a script or a `consult` would have to call out."
            )?;
        }
        if ledger.unjudged_flows > 0 {
            let flows = count(ledger.unjudged_flows, "flow");
            say!(
                "Not judged: {flows} came to a step that has no recorded result. The new figures lack what follows it."
            )?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

struct Progress(Instant);

impl Progress {
    fn show(&mut self, events: u64, share: f64) {
        let is_terminal = std::io::stderr().is_terminal();
        if self.0.elapsed() > Duration::from_millis(if is_terminal { 100 } else { 2000 }) {
            self.0 = Instant::now();
            eprint!("{:3.0}%  {events} events{}", share * 100.0, if is_terminal { '\r' } else { '\n' });
        }
    }

    fn end(self) {
        if std::io::stderr().is_terminal() {
            eprint!("\x1b[K");
        }
    }
}

fn print(ledger: &Ledger, still_held: u32) -> std::io::Result<()> {
    if ledger.events == 0 {
        return say!("no stored events to replay");
    }
    let total = |side: fn(&Comparison) -> &Cost| ledger.rules.values().map(side).fold(Cost::default(), Cost::with);
    let all = Comparison { before: total(|costs| &costs.before), after: total(|costs| &costs.after) };
    let has_money = all.before.cost.or(all.after.cost).is_some();
    let row = |name: &str, Comparison { before, after }: &Comparison| {
        let change = |before, after| format!("{before} → {after}");
        let paid = |side: &Cost| match (side.cost, side.unpriced) {
            (cost, false) => money(cost.unwrap_or(0.0)),
            (Some(cost), true) => format!("over {}", money(cost)),
            (None, true) => "no price".into(),
        };
        [
            name.to_owned(),
            change(before.matches, after.matches),
            change(before.runs, after.runs),
            change(before.tokens, after.tokens),
            if has_money { format!("{} → {}", paid(before), paid(after)) } else { String::new() },
        ]
    };
    let rules = ledger.rules.iter().map(|(rule, costs)| row(rule, costs));
    say!("{} replayed, as recorded → with these rules\n", count(ledger.events as usize, "event"))?;
    print_table(
        ["RULE", "MATCHES", "AGENT RUNS", "TOKENS (ESTIMATED)", if has_money { "COST" } else { "" }],
        rules.chain([row("(all)", &all)]),
    )?;
    if ledger.dropped > 0 {
        say!("A limit would drop {}.", count(ledger.dropped as usize, "firing"))?;
    }
    if still_held > 0 {
        say!("\n{} would still be waiting for room under a limit.", count(still_held as usize, "firing"))?;
    }
    say!("\nThe outcome changed for {}.", count(ledger.changed as usize, "event"))?;
    let changed = ledger.listed.iter().map(|event| {
        [event.id.to_string(), local_time(event.time), event.event.clone(), event.before.clone(), event.after.clone()]
    });
    if ledger.listed.is_empty() { Ok(()) } else { print_table(["ID", "TIME", "EVENT", "BEFORE", "AFTER"], changed) }
}
