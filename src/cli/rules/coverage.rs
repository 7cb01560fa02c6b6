//! `rules test --coverage`: the rules and steps that no test reaches.

use std::collections::HashSet;

use serde::Serialize;

use crate::cli::output::{BOLD, DIM, paint, say};
use crate::event::RuleId;
use crate::explain::Report;
use crate::rule::{Rule, RuleSet};

/// What the tests so far have reached.
#[derive(Default)]
pub struct Coverage {
    rules: HashSet<RuleId>,
    steps: HashSet<(RuleId, usize)>,
}

/// A rule that never fired, or one of its steps that was never taken.
#[derive(Serialize)]
pub struct Untested {
    rule: RuleId,
    step: Option<String>,
    source: String,
}

impl Coverage {
    pub fn add(&mut self, report: &Report) {
        self.rules
            .extend(report.rules.iter().chain(&report.gates).chain(report.steps.iter().map(|(rule, _)| rule)).cloned());
        self.steps.extend(report.steps.iter().cloned());
    }

    /// Of the rules in the user's own files. Presets bring their own tests.
    pub fn untested(&self, rules: &RuleSet) -> Vec<Untested> {
        let of_rule = |rule: &Rule| {
            let untested = |step| Untested { rule: rule.id.clone(), step, source: rule.span.place() };
            if !self.rules.contains(&rule.id) {
                return vec![untested(None)];
            }
            let missed =
                rule.conditional_steps().filter(|(position, _)| !self.steps.contains(&(rule.id.clone(), *position)));
            missed.map(|(_, label)| untested(Some(label))).collect()
        };
        let is_own = |rule: &&Rule| {
            rule.is_enabled && rule.span.file.folder.is_some() && crate::rule::compile::owner(&rule.id).is_none()
        };
        rules.rules().iter().filter(is_own).flat_map(of_rule).collect()
    }
}

pub fn print(untested: &[Untested]) -> std::io::Result<()> {
    if untested.is_empty() {
        return say!("\nThe tests reach every rule and step.");
    }
    say!("\n{}", paint(BOLD, "No test reaches:"))?;
    untested.iter().try_for_each(|Untested { rule, step, source }| {
        say!(
            "  {}`{rule}`  {}",
            step.as_ref().map(|step| format!("{step} of ")).unwrap_or_default(),
            paint(DIM, source)
        )
    })
}
