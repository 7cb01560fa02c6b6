//! A run in a few lines.

use std::collections::BTreeMap;

use super::checker::Verdict;
use super::plan::Settings;
use super::record::{FaultKind, Outcome, Record, Service, Trouble};

pub fn describe(settings: &Settings, is_shared: bool, record: &Record, verdict: &Verdict) -> String {
    let store = if is_shared { "three nodes on PostgreSQL" } else { "one node on SQLite" };
    let resends: u32 = record.events.iter().map(|event| event.resends).sum();
    let mut faults = BTreeMap::<FaultKind, usize>::new();
    record.faults.iter().for_each(|fault| *faults.entry(fault.kind).or_default() += 1);
    let repeats: usize = verdict.repeats.values().sum();
    let mut lines = vec![
        format!("{store}, seed {}, {:.0} s", settings.seed, record.took.as_secs_f64()),
        format!("acknowledged  {}, after {resends} resends", record.events.len()),
        format!("arrived       {}, and {} were over a limit that drops", verdict.arrived, verdict.dropped),
        format!("repeats       {repeats} {:?}, of which {} overtaken", verdict.repeats, verdict.overtaken),
        format!("faults        {faults:?}"),
    ];
    for service in Service::ALL {
        let count = |outcome| record.calls.iter().filter(|it| (it.service, it.outcome) == (service, outcome)).count();
        let [hung, failed, limited] = Trouble::ALL.map(|trouble| count(Outcome::Troubled(trouble)));
        let (name, taken) = (format!("{service:?} calls").to_lowercase(), count(Outcome::Taken));
        lines.push(format!("{name:13} {taken} taken, {hung} hung, {failed} failed, {limited} rate-limited"));
    }
    lines.push(format!("fullest pool  {}", verdict.fullest_pool));
    lines.push(format!("complaints    {}", verdict.complaints.len()));
    lines.join("\n  ")
}
