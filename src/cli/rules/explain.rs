//! Prints a report so that it answers "why did this not fire?".

use std::io;

use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use crate::cli::output::{BAD, BOLD, CAUTION, DIM, GOOD, NAME, inert, paint, print_fields, print_object, say};
use crate::explain::{Report, ReportedMiss};
use crate::lang::value::{count, text, truncate};
use crate::rule::RuleSet;

/// Beyond this many, rules for other paths and events are only counted, and a rule's missed items too.
const MAX_LISTED: usize = 12;

const MAX_UNFOLDED: usize = 4;

pub fn print(title: &str, report: &Report, rules: &RuleSet) -> io::Result<()> {
    let arrow = |status| format!(" → {}", paint(if status < 300 { GOOD } else { BAD }, status));
    let status = report.status.map(arrow).unwrap_or_default();
    let fired = if report.rules.is_empty() { "no rule".into() } else { count(report.rules.len(), "rule") };
    let summary = format!("{fired} fired, {}", count(report.actions.len(), "job"));
    say!("{}{status}  {}", paint(BOLD, title), paint(DIM, summary))?;
    for command in report.commands.iter().take(MAX_LISTED) {
        say!("  {} {}", paint(DIM, "runs"), inert(&truncate(command, 200)))?;
    }
    if report.commands.len() > MAX_LISTED {
        say!("  {}", paint(DIM, format!("and {} more; --json lists them all", report.commands.len() - MAX_LISTED)))?;
    }
    print_fired(report, rules)?;
    print_unfired(report, rules, &|_| true)?;
    for (events, outcome) in [(report.held, "wait for room under a limit"), (report.dropped, "be dropped by a limit")] {
        if events > 0 {
            say!("\n{}", paint(CAUTION, format!("{} would {outcome}", count(events, "firing"))))?;
        }
    }
    report.decision.iter().try_for_each(print_decision)?;
    report.script_log.console.iter().try_for_each(|line| say!("{} {}", paint(DIM, "console:"), inert(line)))?;
    for what in &report.script_log.refused {
        say!("{} {} (--allow-io lets it happen)", paint(CAUTION, "refused:"), inert(what))?;
    }
    report.notes.iter().try_for_each(|note| say!("\n{} {note}", paint(CAUTION, "note:")))
}

fn print_decision(decision: &Value) -> io::Result<()> {
    let reason = inert(decision["reason"].as_str().unwrap_or_default());
    let is_changed = decision["changed"] == true;
    match (decision["ask"] == true, decision["allow"] == true) {
        (true, _) => say!("\n{} {reason}", paint(CAUTION, "ask the owner:"))?,
        (_, true) => say!("\n{}", paint(GOOD, if is_changed { "allow, with changes" } else { "allow" }))?,
        _ => say!("\n{} {reason}", paint(BAD, "deny:"))?,
    }
    if is_changed { print_object(&decision["payload"], "    ") } else { Ok(()) }
}

fn heading(mark: String, id: &str, item: Option<usize>, rules: &RuleSet) -> String {
    let place = rules.rules().iter().find(|rule| &*rule.id == id).map(|rule| rule.span.place()).unwrap_or_default();
    format!("{mark} {}{}  {}", paint(BOLD, id), item_label(item), paint(DIM, place)).trim_end().to_owned()
}

fn item_label(item: Option<usize>) -> String {
    item.map(|index| format!(" (item {index})")).unwrap_or_default()
}

fn print_fired(report: &Report, rules: &RuleSet) -> io::Result<()> {
    for id in &report.rules {
        say!("\n{}", heading(paint(GOOD, "✓"), id, None, rules))?;
        let actions: Vec<_> = report.actions.iter().chain(&report.inline).filter(|action| action.rule == *id).collect();
        if actions.is_empty() {
            let rule = rules.rules().iter().find(|rule| rule.id == *id);
            let names = rule.map(|rule| rule.action_names().join(", ")).unwrap_or_default();
            let shown = if names.is_empty() { "no actions: the event is ignored on purpose" } else { &names };
            say!("    {}", paint(DIM, shown))?;
        }
        for action in actions {
            say!("    {}{}", paint(NAME, action.kind), item_label(action.item))?;
            let mut fields = action.fields.clone();
            // The rule that hears an emitted event shows what matters of it.
            fields.retain(|name, _| action.kind != "emit" || name == "event");
            print_fields(&fields, "      ")?;
        }
        print_empty(report, id)?;
    }
    Ok(())
}

fn print_empty(report: &Report, id: &str) -> io::Result<()> {
    report.empty.iter().filter(|empty| &*empty.rule == id).try_for_each(|empty| {
        say!("    {}{}", paint(CAUTION, format!("{{{{{}}}}} rendered empty", empty.field)), nearest(&empty.nearest))
    })
}

pub fn print_unfired(report: &Report, rules: &RuleSet, is_wanted: &dyn Fn(&ReportedMiss) -> bool) -> io::Result<()> {
    for error in &report.errors {
        say!("\n{}\n    {}", heading(paint(BAD, "!"), &error.rule, error.item, rules), inert(&error.reason))?;
        if !report.rules.contains(&error.rule) {
            print_empty(report, &error.rule)?;
        }
    }
    let misses = report.misses.iter().filter(|miss| is_wanted(miss));
    let (elsewhere, mut close): (Vec<_>, Vec<_>) = misses.partition(|miss| ["path", "event"].contains(&&*miss.field));
    // A rule that got past the headers came closest; many that wait for another kind of delivery share one entry.
    close.sort_by_key(|miss| miss.field.starts_with("headers"));
    let by_header = close.iter().filter(|miss| miss.field.starts_with("headers")).count();
    let folded = if by_header > MAX_UNFOLDED { close.split_off(close.len() - by_header) } else { Vec::new() };
    if !close.is_empty() || !report.skipped.is_empty() {
        say!()?;
    }
    for of_one_rule in close.chunk_by(|first, second| first.rule == second.rule) {
        for miss in of_one_rule.iter().take(MAX_LISTED) {
            say!("{}", heading(paint(BAD, "✗"), &miss.rule, miss.item, rules))?;
            print_miss(miss)?;
        }
        if of_one_rule.len() > MAX_LISTED {
            say!("    {}", paint(DIM, format!("and {} more items", of_one_rule.len() - MAX_LISTED)))?;
        }
    }
    for alike in folded.chunk_by(|first, second| first.field == second.field) {
        let wanted: indexmap::IndexSet<_> = alike.iter().map(|miss| miss.wanted.to_string()).collect();
        let wanted = Vec::from_iter(wanted).join(", ");
        let found = paint(CAUTION, alike[0].found.clone().unwrap_or_default());
        say!("{} {}", paint(BAD, "✗"), count(alike.len(), "more rule"))?;
        say!("    {}: wanted {wanted}, found {found}", paint(NAME, &alike[0].field))?;
    }
    for skipped in &report.skipped {
        say!("{}\n    {}", heading(paint(DIM, "-"), &skipped.rule, skipped.item, rules), skipped.reason)?;
    }
    print_elsewhere(elsewhere)
}

fn print_miss(miss: &ReportedMiss) -> io::Result<()> {
    let found = |found: &Option<Value>| {
        found.as_ref().map_or("it is absent".into(), |found| format!("found {}", paint(CAUTION, found)))
    };
    if let Some(event) = &miss.on {
        say!("    {}", paint(DIM, format!("on the emitted {event}")))?;
    }
    // Composed and decomposed accents look the same.
    let composed = |value: &Value| value.to_string().nfc().collect::<String>();
    if miss.found.as_ref().is_some_and(|found| *found != miss.wanted && composed(found) == composed(&miss.wanted)) {
        say!("    {}", paint(CAUTION, "the two texts look alike, but their accents are encoded differently"))?;
    }
    if miss.field != "when" {
        let wanted = paint(GOOD, truncate(&miss.wanted.to_string(), 160));
        let field = paint(NAME, &miss.field);
        return say!("    {field}: wanted {wanted}, {}{}", found(&miss.found), nearest(&miss.nearest));
    }
    let result = miss.found.clone().unwrap_or_default();
    say!("    {}: {} gave {}", paint(NAME, "when"), miss.wanted.as_str().unwrap_or_default(), paint(CAUTION, result))?;
    for read in &miss.reads {
        say!("      {}: {}{}", read.field, found(&read.found), nearest(&read.nearest))?;
    }
    Ok(())
}

fn print_elsewhere(mut misses: Vec<&ReportedMiss>) -> io::Result<()> {
    if misses.is_empty() {
        return Ok(());
    }
    misses.sort_by_key(|miss| {
        let found = miss.found.as_ref().map(text).unwrap_or_default();
        (miss.field == "event", strsim::levenshtein(&text(&miss.wanted), &found))
    });
    say!("\n{}", paint(DIM, "For other paths or events:"))?;
    for ReportedMiss { rule, field, wanted, found, .. } in misses.iter().take(MAX_LISTED) {
        let found = found.clone().unwrap_or_default();
        say!("{}", paint(DIM, format!("  {rule}  {field}: wanted {wanted}, found {found}")))?;
    }
    if misses.len() > MAX_LISTED {
        say!("{}", paint(DIM, format!("  and {} more; --json lists them all", misses.len() - MAX_LISTED)))?;
    }
    Ok(())
}

fn nearest(field: &Option<String>) -> String {
    field.as_ref().map(|field| format!("; did you mean {}?", paint(NAME, inert(field)))).unwrap_or_default()
}
