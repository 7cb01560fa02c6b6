//! Replays stored traffic through other rules, on the recorded clock, and compares with what it did then.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Args;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::cli::output::{local_time, print_json, print_table, say};
use crate::config::{self, Origin, Snapshot};
use crate::event::plan::Finding;
use crate::event::{Action, EventId, names};
use crate::lang::clock::moment;
use crate::lang::value::count;
use crate::pipeline::{Engine, Mode, Pretence, Processed, ReleasedGroup};
use crate::store::{REDELIVERY, Recorded, Retention, Store};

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

#[derive(Default, Clone, Copy, Serialize)]
struct Cost {
    matches: u64,
    runs: u64,
    tokens: u64,
}

impl Cost {
    fn add_run(&mut self, tokens: u64) {
        self.runs += 1;
        self.tokens += tokens;
    }
}

#[derive(Default, Serialize)]
struct Comparison {
    before: Cost,
    after: Cost,
}

#[derive(Serialize)]
struct Changed {
    id: EventId,
    time: Timestamp,
    event: String,
    before: String,
    after: String,
}

#[derive(Default)]
struct Ledger {
    rules: BTreeMap<String, Comparison>,
    events: u64,
    changed: u64,
    /// By the new rules' limits.
    dropped: u32,
    /// Flows that came to a step whose result the history does not have.
    unjudged: usize,
    listed: Vec<Changed>,
}

impl Ledger {
    fn of(&mut self, rule: &str) -> &mut Comparison {
        self.rules.entry(rule.to_owned()).or_default()
    }

    fn add_runs(&mut self, Processed { plan, receipt, .. }: &Processed) {
        self.dropped += receipt.dropped();
        let is_stuck = plan.verdicts.iter().any(|it| it.emitted.is_none() && matches!(it.finding, Finding::Fault(_)));
        self.unjudged += usize::from(plan.turn.is_some() && is_stuck);
        for (position, firing) in plan.firings.iter().enumerate() {
            if receipt.firings.get(position).is_none_or(|firing| !firing.is_duplicate && !firing.is_held()) {
                for run in firing.actions.iter().filter(|action| matches!(action, Action::Agent(_))) {
                    self.of(&firing.rule).after.add_run(run.estimated_tokens());
                }
            }
        }
    }

    fn add_released(&mut self, released: &[ReleasedGroup]) {
        for ReleasedGroup { group, outcome, processed } in released {
            if *outcome == crate::store::ReleaseOutcome::Dropped {
                self.dropped += group.events;
            }
            let Some(processed) = processed else { continue };
            self.add_runs(processed);
            if processed.event.name == names::SCHEDULE {
                processed.plan.firings.iter().for_each(|firing| self.of(&firing.rule).after.matches += 1);
            }
        }
    }

    fn add_before(&mut self, Recorded { summary, runs, .. }: &Recorded) {
        summary.rules.iter().for_each(|rule| self.of(rule).before.matches += 1);
        for (rule, tokens) in runs {
            self.of(rule).before.add_run(*tokens);
        }
    }

    fn add_after(&mut self, then: crate::store::EventSummary, now: &Processed, most_listed: usize) {
        let (matched, outcome) = (now.plan.matched_rules(), now.outcome().into());
        matched.iter().for_each(|rule| self.of(rule).after.matches += 1);
        self.add_runs(now);
        // Whether a match was held, and what became of it, shows in the runs.
        fn settled(outcome: &str) -> &str {
            if matches!(outcome, "held" | "dropped") { "fired" } else { outcome }
        }
        // A chat message is answered whatever the rules say.
        let is_chat = then.name == "message:received";
        if (is_chat || settled(&then.outcome) == settled(outcome)) && then.rules.iter().eq(matched.iter()) {
            return;
        }
        self.changed += 1;
        if self.listed.len() < most_listed {
            let told = |outcome: &str, rules: String| format!("{outcome} {rules}").trim_end().to_owned();
            let before = told(&then.outcome, then.rules.join(", "));
            let after = told(settled(outcome), Vec::from_iter(matched).join(", "));
            let event = then.path.map_or(then.name, |path| format!("/{path}"));
            self.listed.push(Changed { id: then.id, time: then.time, event, before, after });
        }
    }
}

pub async fn run(snapshot: &Snapshot, Arguments { since, limit, json }: Arguments) -> anyhow::Result<ExitCode> {
    // The rules on trial need not say where the history is.
    let load = || config::load(&Origin::new(snapshot.paths.clone()));
    let in_force = snapshot.settings.store.is_none().then(load);
    let (history, scratch) = (crate::cli::open_store(in_force.as_ref().unwrap_or(snapshot)).await?, Store::scratch()?);
    let recordings = super::recorded::Recordings(&history);
    let pretence = Pretence::of(&recordings);
    let engine = Engine { pretence: Some(&pretence), ..Engine::new(snapshot, &scratch, Mode::Backtest) };
    let mut ledger = Ledger::default();
    let mut progress = Progress(Instant::now());
    let (mut chunks, reading) = history.scan(since);
    let (mut clock, mut next_due): (Option<Timestamp>, Option<Timestamp>) = (None, None);
    while let Some((chunk, share)) = chunks.recv().await {
        for recorded in chunk.into_iter().filter(|recorded| recorded.summary.reason.as_deref() != Some(REDELIVERY)) {
            ledger.add_before(&recorded);
            let from = clock.unwrap_or(recorded.event.time);
            let now = from.max(recorded.event.time);
            if clock.is_none() || next_due.is_some_and(|due| due <= now) {
                ledger.add_released(&engine.advance_clock(from, Some(now)).await?);
                next_due = engine.next_due(now).await?;
            }
            clock = Some(now);
            // The new rules' own schedules have fired in its place.
            if [names::SCHEDULE, names::ABSENT].contains(&recorded.event.name.as_str()) {
                continue;
            }
            let processed = engine.submit(recorded.event).await?;
            let concerns_flows =
                !processed.plan.signals.is_empty() || processed.plan.firings.iter().any(|it| it.flow.is_some());
            if concerns_flows || processed.receipt.firings.iter().any(|firing| firing.is_held() || firing.is_watched) {
                next_due = engine.next_due(now).await?;
            }
            ledger.add_after(recorded.summary, &processed, limit);
            ledger.events += 1;
            if ledger.events.is_multiple_of(TIDY_EVERY) {
                scratch.forget_jobs().await?;
                scratch.prune(Retention { max_age: Duration::ZERO, max_bytes: u64::MAX }, now).await?;
            }
        }
        progress.show(ledger.events, share);
    }
    reading.await??;
    ledger.add_released(&engine.advance_clock(clock.unwrap_or_default(), None).await?);
    progress.end();
    let still_held = scratch.held_events().await?;
    if json {
        let rules = ledger.rules.iter();
        let rules = rules.map(|(rule, costs)| json!({ "rule": rule, "before": costs.before, "after": costs.after }));
        print_json(&json!({
            "events": ledger.events,
            "rules": Vec::from_iter(rules),
            "stillHeld": still_held,
                        "dropped": ledger.dropped,
            "flowsNotJudged": ledger.unjudged,
            "changedCount": ledger.changed,
            "changed": ledger.listed,
        }))?;
    } else {
        print(&ledger, still_held)?;
        if ledger.unjudged > 0 {
            let flows = crate::lang::value::count(ledger.unjudged, "flow");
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
    let row = |name: &str, before: Cost, after: Cost| {
        let change = |before, after| format!("{before} → {after}");
        [
            name.to_owned(),
            change(before.matches, after.matches),
            change(before.runs, after.runs),
            change(before.tokens, after.tokens),
        ]
    };
    let total = |side: fn(&Comparison) -> Cost| {
        let sum = |part: fn(Cost) -> u64| ledger.rules.values().map(side).map(part).sum();
        Cost { matches: sum(|cost| cost.matches), runs: sum(|cost| cost.runs), tokens: sum(|cost| cost.tokens) }
    };
    let rules = ledger.rules.iter().map(|(rule, costs)| row(rule, costs.before, costs.after));
    say!("{} replayed, as recorded → with these rules\n", count(ledger.events as usize, "event"))?;
    print_table(
        ["RULE", "MATCHES", "AGENT RUNS", "TOKENS (ESTIMATED)"],
        rules.chain([row("(all)", total(|costs| costs.before), total(|costs| costs.after))]),
    )?;
    if ledger.dropped > 0 {
        say!("A limit would drop {}.", count(ledger.dropped as usize, "event"))?;
    }
    if still_held > 0 {
        say!("\n{} would still be waiting for room under a limit.", count(still_held as usize, "event"))?;
    }
    say!("\nThe outcome changed for {}.", count(ledger.changed as usize, "event"))?;
    let changed = ledger.listed.iter().map(|event| {
        [event.id.to_string(), local_time(event.time), event.event.clone(), event.before.clone(), event.after.clone()]
    });
    if ledger.listed.is_empty() { Ok(()) } else { print_table(["ID", "TIME", "EVENT", "BEFORE", "AFTER"], changed) }
}
