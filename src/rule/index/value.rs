//! The rules of one path or event, by the value that each wants in one field, or a text that it wants within it.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use aho_corasick::AhoCorasick;
use indexmap::IndexMap;
use serde_json::Value;

use crate::event::Event;
use crate::lang::FieldPath;
use crate::lang::value::{leaves, text};
use crate::rule::Rule;
use crate::rule::matcher::Test;

/// So few rules are all tried, so that the history can say of each why it did not fire.
const MAX_UNINDEXED: usize = 32;

/// Positions in the rule list.
type Positions = Vec<usize>;

/// The rules of one path or event.
#[derive(Default)]
pub struct ValueIndex {
    pub all: Positions,
    always_tried: Positions,
    by_field: IndexMap<(Source, FieldPath), FieldIndex>,
}

#[derive(Default)]
struct FieldIndex {
    by_value: HashMap<u64, Positions>,
    by_needle: IndexMap<Vec<u8>, Positions>,
    /// Finds those needles.
    searcher: Option<AhoCorasick>,
}

/// Something that a field must be or hold.
#[derive(PartialEq, Eq, Hash)]
enum Wanted {
    Value(u64),
    Needle(Vec<u8>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Headers,
    Query,
    Payload,
}

/// Equal values have equal keys. Others that share one are only tried in vain.
fn key(value: &Value) -> u64 {
    match value {
        Value::String(text) => BuildHasherDefault::<DefaultHasher>::default().hash_one(text),
        // Adding zero makes one of 0 and -0.
        Value::Number(number) => (number.as_f64().unwrap_or_default() + 0.0).to_bits(),
        Value::Bool(flag) => 1 + u64::from(*flag),
        _ => 3,
    }
}

/// The ways to rule it out: each a field, and a list of which that must fit one.
fn wants<'a>(rule: &'a Rule, narrowed: Option<&HashSet<&String>>) -> Vec<(Source, &'a FieldPath, Vec<Wanted>)> {
    let want = |test: &'a Test| {
        let (source, field) = match test {
            Test::Header(field) => (Source::Headers, field),
            Test::Query(field) => (Source::Query, field),
            Test::Payload(field) => (Source::Payload, field),
            _ => return None,
        };
        let (path, lists): (_, Vec<Vec<_>>) = match field.choices() {
            Some((path, values)) => (path, vec![values.into_iter().map(|value| Wanted::Value(key(value))).collect()]),
            None => field.needles().map(|(path, lists)| {
                (path, lists.into_iter().map(|needles| needles.into_iter().map(Wanted::Needle).collect()).collect())
            })?,
        };
        let stays_put = source != Source::Payload || !narrowed?.contains(path.0.first()?);
        stays_put.then(|| lists.into_iter().map(move |list| (source, path, list)))
    };
    rule.matcher.0.iter().filter_map(want).flatten().collect()
}

impl ValueIndex {
    /// `narrowed` holds the payload's fields that a `forEach` changes from rule to rule; `None` is all of them.
    pub fn new(rules: &[Rule], all: Positions, narrowed: Option<&HashSet<&String>>) -> Self {
        if all.len() <= MAX_UNINDEXED {
            return Self { always_tried: all.clone(), all, ..Self::default() };
        }
        let wanted: Vec<_> = all.iter().map(|position| (*position, wants(&rules[*position], narrowed))).collect();
        let mut crowds = HashMap::new();
        for (source, path, keys) in wanted.iter().flat_map(|(_, wants)| wants) {
            keys.iter().for_each(|key| *crowds.entry((source, *path, key)).or_insert(0_usize) += 1);
        }
        let mut value_index = Self { all, ..Self::default() };
        for (position, wants) in &wanted {
            // The field on which it has the fewest rivals.
            match wants
                .iter()
                .min_by_key(|(source, path, keys)| keys.iter().map(|key| crowds[&(source, *path, key)]).max())
            {
                Some((source, path, keys)) => {
                    let field = value_index.by_field.entry((*source, (*path).clone())).or_default();
                    for key in keys {
                        match key {
                            Wanted::Value(key) => field.by_value.entry(*key).or_default().push(*position),
                            Wanted::Needle(text) => field.by_needle.entry(text.clone()).or_default().push(*position),
                        }
                    }
                }
                None => value_index.always_tried.push(*position),
            }
        }
        for field in value_index.by_field.values_mut().filter(|field| !field.by_needle.is_empty()) {
            field.searcher = AhoCorasick::new(field.by_needle.keys()).ok();
            value_index.always_tried.extend(field.by_needle.values().flatten().filter(|_| field.searcher.is_none()));
        }
        value_index
    }

    /// Adds the rules that could match, in no order.
    pub fn pass(&self, event: &Event, positions: &mut Positions) {
        positions.extend(&self.always_tried);
        for ((source, path), FieldIndex { by_value: by_key, by_needle, searcher }) in &self.by_field {
            let root = match source {
                Source::Headers => event.request.as_ref().map(|request| request.headers(true)),
                Source::Query => event.request.as_ref().map(|request| request.query(true)),
                Source::Payload => Some(event.payload.view()),
            };
            let found = root.and_then(|root| path.get_in(root, event.payload.format));
            let found = found.as_deref().unwrap_or_default();
            if let Some(searcher) = searcher {
                let mut needles = HashSet::new();
                for leaf in leaves(found).filter(|leaf| !leaf.is_object()) {
                    needles.extend(searcher.find_overlapping_iter(&*text(leaf)).map(|it| it.pattern().as_usize()));
                }
                positions.extend(needles.into_iter().flat_map(|needle| &by_needle[needle]));
            }
            if found.is_array() {
                // Each key once, or a long list of one value would multiply its rules.
                let keys: HashSet<_> = leaves(found).map(key).collect();
                positions.extend(keys.iter().filter_map(|key| by_key.get(key)).flatten());
            } else {
                positions.extend(by_key.get(&key(found)).into_iter().flatten());
            }
        }
    }
}
