//! Why the rules that an event never reached were not tried.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::event::plan::{Finding, Verdict};
use crate::event::{Event, Plan};
use crate::rule::matcher::{miss, one_or_list};
use crate::rule::{DIRECT_PATHS, Rule, RuleSet};

impl RuleSet {
    /// A verdict for each rule that has none in the plan.
    pub fn unreached(&self, event: &Event, plan: &Plan) -> Vec<Verdict> {
        if plan.turn.is_some() || event.name == crate::event::names::ABSENT {
            return Vec::new();
        }
        let tried: HashSet<_> = plan.verdicts.iter().map(|verdict| &verdict.rule).collect();
        let verdict = |rule: &Rule| {
            let finding = why_unreached(rule, event, plan);
            Verdict { rule: rule.id.clone(), item: None, emitted: None, finding }
        };
        self.rules().iter().filter(|rule| !tried.contains(&rule.id)).map(verdict).collect()
    }
}

fn why_unreached(rule: &Rule, event: &Event, plan: &Plan) -> Finding {
    if !rule.is_enabled {
        return Finding::Skipped("it has `enabled: false`".into());
    }
    if !rule.hears(&event.name) {
        return Finding::NoMatch(miss("event", one_or_list(&rule.events), Some(json!(event.name))));
    }
    if let Some(request) = &event.request {
        let names_path = rule.paths.contains(&request.path);
        if !names_path && rule.matcher.is_bound_to_paths() {
            return Finding::NoMatch(miss("path", one_or_list(&rule.paths), Some(Value::from(request.path.as_str()))));
        }
        if !names_path && request.verified {
            return Finding::Skipped("an endpoint with `verify` reaches only rules that name its path".into());
        }
        if DIRECT_PATHS.contains(&request.path.as_str()) {
            return Finding::Skipped(format!("`{}` is a built-in path, which no rule sees", request.path));
        }
    }
    let last_tried = plan.verdicts.iter().rfind(|verdict| verdict.emitted.is_none());
    last_tried.map_or_else(|| Finding::Skipped("it was not tried".into()), |owner| Finding::TakenBy(owner.rule.clone()))
}
