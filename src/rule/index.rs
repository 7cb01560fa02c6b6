//! Finds the rules that an event can reach, without looking at the others.

use std::collections::HashMap;

use super::Rule;
use crate::event::{Event, names};

/// Positions in the rule list, ascending.
type Positions = Vec<usize>;

#[derive(Default)]
pub struct Index {
    by_id: HashMap<crate::event::RuleId, usize>,
    by_path: HashMap<String, Positions>,
    /// Webhook rules that may match on a path they do not name.
    pub on_any_path: Positions,
    /// By the part of the event's name before its first colon.
    by_family: HashMap<String, Positions>,
}

fn family(name: &str) -> &str {
    name.split(':').next().unwrap_or(name)
}

impl Index {
    pub fn new(rules: &[Rule]) -> Self {
        fn add(positions: &mut Positions, position: usize) {
            if positions.last() != Some(&position) {
                positions.push(position);
            }
        }
        let mut index = Self::default();
        for (position, rule) in rules.iter().enumerate() {
            index.by_id.insert(rule.id.clone(), position);
            for listened in &rule.events {
                add(index.by_family.entry(family(listened).to_owned()).or_default(), position);
            }
            if rule.hears(names::WEBHOOK) {
                rule.paths.iter().for_each(|path| add(index.by_path.entry(path.clone()).or_default(), position));
                if !rule.matcher.is_bound_to_paths() {
                    index.on_any_path.push(position);
                }
            }
        }
        index
    }

    pub fn position(&self, id: &str) -> Option<usize> {
        self.by_id.get(id).copied()
    }

    pub fn names_path(&self, path: &str) -> bool {
        self.by_path.contains_key(path)
    }

    pub fn listeners<'a>(&'a self, rules: &'a [Rule], name: &'a str) -> impl Iterator<Item = &'a Rule> {
        let positions = self.by_family.get(family(name)).into_iter().flatten();
        positions.map(|position| &rules[*position]).filter(move |rule| rule.hears(name))
    }

    /// In the order they are tried.
    pub fn candidates<'a>(&'a self, rules: &'a [Rule], event: &'a Event) -> Vec<&'a Rule> {
        let Some(request) = &event.request else {
            // A schedule's event is for its own rule; a dry run that names none tries them all.
            let own = event.payload.tree()["rule"].as_str().filter(|_| event.name == names::SCHEDULE);
            return self.listeners(rules, &event.name).filter(|rule| own.is_none_or(|id| *rule.id == *id)).collect();
        };
        let mut positions = self.by_path.get(&request.path).cloned().unwrap_or_default();
        if !request.verified {
            positions.extend(&self.on_any_path);
            positions.sort();
            positions.dedup();
        }
        positions.into_iter().map(|position| &rules[position]).collect()
    }
}

impl Rule {
    pub fn hears(&self, event: &str) -> bool {
        self.events.iter().any(|listened| names::covers(listened, event))
    }
}
