//! `rules audit`

use std::process::ExitCode;

use indexmap::{IndexMap, IndexSet};

use crate::audit::{Bound, Entry, audit};
use crate::cli::output::{BOLD, CAUTION, DIM, exit_code, inert, paint, print_json, say};
use crate::config::Snapshot;
use crate::lang::value::count;

pub fn run(snapshot: &Snapshot, strict: bool, json: bool) -> anyhow::Result<ExitCode> {
    let audit = audit(snapshot);
    let warnings = audit.entries.iter().flat_map(|entry| &entry.warnings).count();
    if json {
        print_json(&audit)?;
    } else {
        audit.entries.iter().try_for_each(print)?;
        let ways = if audit.entries.len() == 1 { "way" } else { "ways" };
        say!("{} {ways} in, {}", audit.entries.len(), count(warnings, "warning"))?;
    }
    Ok(exit_code(!strict || warnings == 0))
}

fn print(entry: &Entry) -> std::io::Result<()> {
    let line = |label: &str, text: &str| say!("  {label:10} {}", inert(text));
    say!("{} {}", paint(BOLD, inert(&entry.name)), paint(DIM, entry.kind))?;
    line("who", &entry.access)?;
    let mut rules = IndexMap::<_, IndexSet<&str>>::new();
    for reach in &entry.reaches {
        rules
            .entry((reach.kind, &reach.name, reach.is_chosen, reach.is_by_heartbeat))
            .or_default()
            .extend(reach.via.last().map(|rule| &**rule));
    }
    for ((kind, name, is_chosen, is_by_heartbeat), rules) in rules {
        let later = if is_by_heartbeat { ", through a heartbeat" } else { "" };
        let chosen = if is_chosen { ", as the event says" } else { "" };
        line(kind, &format!("{name}{chosen}{later}  ({})", Vec::from_iter(rules).join(", ")))?;
    }
    let cost = match (entry.calls_per_hour, entry.tokens_per_hour) {
        (Bound::NONE, _) => "no model call".into(),
        (Bound::Of(calls), Bound::Of(tokens)) => format!("at most {} and {tokens} tokens", count(calls, "model call")),
        (_, Bound::Of(tokens)) => format!("at most {tokens} tokens"),
        _ => "unbounded".into(),
    };
    line("an hour", &cost)?;
    entry.costs.iter().try_for_each(|explanation| line("", explanation))?;
    entry.warnings.iter().try_for_each(|warning| say!("  {} {}", paint(CAUTION, "warning:"), inert(warning)))?;
    say!("")
}
