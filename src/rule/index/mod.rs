//! Finds the rules that an event can reach, without looking at the others.

mod value;

use std::collections::HashMap;

use self::value::ValueIndex;
use super::Rule;
use crate::event::{Event, IDEMPOTENCY_FIELD, RuleId, Selection, names};

/// The rules by id, path and event.
#[derive(Default)]
pub struct Index {
    /// By id, and by key where that differs.
    by_id: HashMap<RuleId, usize>,
    by_path: HashMap<String, ValueIndex>,
    /// Webhook rules that may match on a path they do not name.
    on_any_path: ValueIndex,
    /// By the name or the family that they listen for.
    by_event: HashMap<String, ValueIndex>,
    selections: HashMap<String, Selection>,
    selection_elsewhere: Selection,
    /// For each named path that has a transform, the module of the first.
    transforms: HashMap<String, String>,
    /// For each path that is named, whether one of `hooks.mappings` names it.
    mapped: HashMap<String, bool>,
    /// Whether the other paths are left to those mappings, or to nobody.
    pub is_mapped_elsewhere: bool,
}

impl Index {
    pub fn new(rules: &[Rule]) -> Self {
        let mut by_path: HashMap<_, Vec<_>> = HashMap::new();
        let mut by_event: HashMap<_, Vec<_>> = HashMap::new();
        let mut on_any_path = Vec::new();
        for (position, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.is_enabled) {
            for listened in rule.events.iter().filter(|listened| *listened != names::WEBHOOK) {
                by_event.entry(listened.trim_end_matches(":*")).or_default().push(position);
            }
            if rule.hears(names::WEBHOOK) {
                rule.paths.iter().for_each(|path| by_path.entry(path.as_str()).or_default().push(position));
                on_any_path.extend((!rule.matcher.is_bound_to_paths()).then_some(position));
            }
        }
        // Under `forEach: $` the payload itself is the list.
        let of_bare_list = ["0", "-1", "length"].map(String::from);
        let lists = rules.iter().filter_map(|rule| Some(&rule.for_each.as_ref()?.path.0));
        let narrowed = lists.flat_map(|keys| keys.get(..1).unwrap_or(&of_bare_list)).collect();
        let value_index = |name: &str, positions: Vec<usize>, is_rewritten: bool| {
            (name.to_owned(), ValueIndex::new(rules, positions, (!is_rewritten).then_some(&narrowed)))
        };
        // On a gate, a rule sees the payload as the rules before it have changed it.
        let is_rewritten = |listened: &str| {
            let overlaps = |other: &String| names::covers(other, listened) || names::covers(listened, other);
            names::built_in().any(|name| names::is_awaited(name) && names::covers(listened, name))
                && rules.iter().any(|rule| rule.changes_payload() && rule.events.iter().any(overlaps))
        };
        let select = |mut selection: Selection, positions: &[usize]| {
            positions.iter().for_each(|position| selection.absorb(&rules[*position].selection));
            selection
        };
        let mut selection_elsewhere = select(Selection::default(), &on_any_path);
        selection_elsewhere.add(&[IDEMPOTENCY_FIELD.into()]);
        let selection_at = |path: &str| (path.to_owned(), select(selection_elsewhere.clone(), &by_path[path]));
        let names = |(at, rule): (usize, &Rule)| [(rule.id.clone(), at), (rule.key.clone(), at)];
        let has_mapping = |positions: &[usize]| positions.iter().any(|position| rules[*position].is_mapping);
        let transform_at = |(path, all): (&&str, &Vec<usize>)| {
            let script = all.iter().find_map(|position| rules[*position].transform.as_ref())?;
            Some(((*path).to_owned(), script.module.display().to_string()))
        };
        Self {
            transforms: by_path.iter().filter_map(transform_at).collect(),
            mapped: by_path.iter().map(|(path, all)| ((*path).to_owned(), has_mapping(all))).collect(),
            is_mapped_elsewhere: on_any_path.is_empty() || has_mapping(&on_any_path),
            selections: by_path.keys().copied().map(selection_at).collect(),
            selection_elsewhere,
            by_id: rules.iter().enumerate().filter(|(_, rule)| rule.listening.is_none()).flat_map(names).collect(),
            by_path: by_path.into_iter().map(|(path, all)| value_index(path, all, false)).collect(),
            by_event: by_event.into_iter().map(|(name, all)| value_index(name, all, is_rewritten(name))).collect(),
            on_any_path: ValueIndex::new(rules, on_any_path, Some(&narrowed)),
        }
    }

    pub fn position(&self, id: &str) -> Option<usize> {
        self.by_id.get(id).copied()
    }

    pub fn selection(&self, path: &str) -> &Selection {
        self.selections.get(path).unwrap_or(&self.selection_elsewhere)
    }

    pub fn transform_at(&self, path: &str) -> Option<&str> {
        self.transforms.get(path).map(String::as_str)
    }

    pub fn names_path(&self, path: &str) -> bool {
        self.by_path.contains_key(path)
    }

    pub fn is_mapped(&self, path: &str) -> Option<bool> {
        self.mapped.get(path).copied()
    }

    pub fn hears_any_path(&self) -> bool {
        !self.on_any_path.all.is_empty()
    }

    pub fn listens_for(&self, name: &str) -> bool {
        names::families(name).any(|family| self.by_event.contains_key(family))
    }

    pub fn scheduled(&self) -> &[usize] {
        self.by_event.get(names::SCHEDULE).map_or(&[], |value_index| &value_index.all)
    }

    fn value_indexes(&self, event: &Event) -> Vec<&ValueIndex> {
        let Some(request) = &event.request else {
            return names::families(&event.name).filter_map(|family| self.by_event.get(family)).collect();
        };
        self.by_path.get(&request.path).into_iter().chain((!request.verified).then_some(&self.on_any_path)).collect()
    }

    /// In the order they are tried. Without `may_skip`, also those that a field of the event rules out.
    pub fn candidates<'a>(&self, rules: &'a [Rule], event: &Event, may_skip: bool) -> Vec<&'a Rule> {
        // A schedule's event is for its own rule; a dry run that names none tries them all.
        if event.name == names::SCHEDULE
            && let Some(own) = event.payload.tree()["rule"].as_str()
        {
            let rule = self.position(own).map(|position| &rules[position]);
            return Vec::from_iter(rule.filter(|rule| rule.hears(names::SCHEDULE)));
        }
        let mut positions = Vec::new();
        for value_index in self.value_indexes(event) {
            if may_skip { value_index.pass(event, &mut positions) } else { positions.extend(&value_index.all) }
        }
        positions.sort_unstable();
        positions.dedup();
        positions.into_iter().map(|position| &rules[position]).collect()
    }
}
