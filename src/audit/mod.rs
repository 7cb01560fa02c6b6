//! What a stranger can cause, from the rules and the config alone.
//!
//! A condition is taken to hold unless it plainly cannot, so all that can happen is listed, and a little more.

mod cost;
mod graph;
mod hearers;
mod leaks;
mod reach;

use serde::Serialize;

pub use self::cost::Bound;
use self::graph::Graph;
pub use self::reach::Reach;
use crate::config::Snapshot;
use crate::event::RuleId;
use crate::inbound::Endpoint;
use crate::rule::DIRECT_PATHS;
use crate::rule::target::{Chat, Run, Target, Written};

/// The audit of one set-up.
#[derive(Serialize)]
pub struct Audit {
    pub entries: Vec<Entry>,
}

/// One way in.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// `endpoint`, `source` or `schedule`.
    pub kind: &'static str,
    pub name: String,
    /// Who can get in.
    pub access: String,
    pub reaches: Vec<Reach>,
    pub calls_per_hour: Bound,
    pub tokens_per_hour: Bound,
    /// For each rule that calls a model, a sentence on how its share of those figures comes about.
    pub costs: Vec<String>,
    pub warnings: Vec<String>,
}

/// Where a chain begins.
enum Start<'a> {
    Path {
        path: &'a str,
        is_verified: bool,
    },
    /// A request that spells out its own action.
    Direct(&'a str, Target),
    Schedule {
        rule: &'a RuleId,
        per_hour: u64,
    },
}

const BY_TOKEN: &str = "anyone who has hooks.token";

pub fn audit(snapshot: &Snapshot) -> Audit {
    let (routes, graph) = (&snapshot.routes, Graph::new(snapshot));
    let named = snapshot.rules.hearers().flat_map(|(hearer, ..)| &hearer.paths);
    let paths: std::collections::BTreeSet<_> =
        named.chain(routes.endpoints.keys()).chain(snapshot.event_sources.keys()).collect();
    let mut entries = Vec::new();
    for path in paths {
        let (name, start) = (format!("/{}/{path}", routes.base), |is_verified| Start::Path { path, is_verified });
        let source = snapshot.event_sources.get(path);
        if let Some(source) = source {
            let access = match source.kind {
                "imap" => "anyone who can send mail to its mailbox",
                _ => "anyone who can write to what it fetches",
            };
            entries.push(graph.entry("source", path.clone(), access.into(), start(true)));
        }
        match routes.endpoints.get(path).and_then(Endpoint::own_verifier) {
            Some(verifier) if verifier.name == "none" => {
                let mut entry = graph.entry("endpoint", name, "anyone who can reach the gateway".into(), start(true));
                if !entry.reaches.is_empty() {
                    entry.warnings.insert(0, "it asks for no proof: give its endpoint a `verify`".into());
                }
                entries.push(entry);
            }
            Some(verifier) => {
                let access =
                    format!("a sender with its `{}` proof, and anyone whose text that sender passes on", verifier.name);
                entries.push(graph.entry("endpoint", name, access, start(true)));
            }
            None if routes.hook_token.is_some() => {
                entries.push(graph.entry("endpoint", name, BY_TOKEN.into(), start(false)))
            }
            None => {}
        }
    }
    if routes.hook_token.is_some() {
        let any = || Written { source: "any".into(), is_chosen: true };
        let run = Run {
            agent: Some(any()),
            model: Some(any()),
            reply: Some(Chat { channel: any(), to: None }),
            is_summed_up: true,
            ..Run::default()
        };
        for (path, target) in DIRECT_PATHS.into_iter().zip([Target::Wake(Some(any())), Target::Run(Box::new(run))]) {
            entries.push(graph.entry(
                "endpoint",
                format!("/{}/{path}", routes.base),
                BY_TOKEN.into(),
                Start::Direct(path, target),
            ));
        }
        if snapshot.rules.hearers().any(|(hearer, ..)| hearer.may_hear_path("", false)) {
            let start = Start::Path { path: "", is_verified: false };
            entries.push(graph.entry("endpoint", format!("/{}/*", routes.base), BY_TOKEN.into(), start));
        }
    }
    for (rule, clock) in snapshot.rules.scheduled().filter(|(rule, _)| rule.is_enabled) {
        let start = Start::Schedule { rule: &rule.id, per_hour: cost::busiest_hour(clock) };
        let access = format!("nobody; it runs at `{}`, and may fetch outside text", clock.written);
        entries.push(graph.entry("schedule", rule.id.to_string(), access, start));
    }
    Audit { entries }
}
