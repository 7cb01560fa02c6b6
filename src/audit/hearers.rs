//! Which rules may hear an event, found without trying every rule.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::event::names;
use crate::rule::{Rule, RuleSet};

/// What matches, the rule that it belongs to, and whether it is one of that rule's listeners.
pub type Hearer<'a> = (&'a Rule, &'a Rule, bool);

/// The positions of some hearers, by one text that they ask for.
#[derive(Default)]
struct Bucket<'a> {
    by_text: HashMap<&'a str, Vec<usize>>,
    /// Those that ask for none.
    open: Vec<usize>,
}

impl<'a> Bucket<'a> {
    fn add(&mut self, position: usize, texts: Option<Vec<&'a str>>) {
        match texts {
            Some(texts) => texts.into_iter().for_each(|text| self.by_text.entry(text).or_default().push(position)),
            None => self.open.push(position),
        }
    }

    /// A text that is not known may be any.
    fn find(&self, text: Option<&str>) -> Vec<usize> {
        let named = match text {
            Some(text) => Vec::from_iter(self.by_text.get(text)),
            None => self.by_text.values().collect(),
        };
        named.into_iter().chain([&self.open]).flatten().copied().collect()
    }
}

/// The rules that can run. Each answer is in the order of the rules.
pub struct Hearers<'a> {
    pub all: Vec<Hearer<'a>>,
    by_path: Bucket<'a>,
    /// By the event that they listen for, and then by the `rule` that its payload must name.
    by_event: HashMap<&'a str, Bucket<'a>>,
}

impl<'a> Hearers<'a> {
    pub fn new(rules: &'a RuleSet) -> Self {
        let (mut by_path, mut by_event) = (Bucket::default(), HashMap::<_, Bucket>::new());
        let all = Vec::from_iter(rules.hearers());
        for (position, (hearer, ..)) in all.iter().enumerate() {
            if hearer.hears(names::WEBHOOK) {
                by_path.add(position, hearer.only_paths());
            }
            for listened in &hearer.events {
                by_event.entry(names::family(listened)).or_default().add(position, hearer.only_texts_in("rule"));
            }
        }
        Self { all, by_path, by_event }
    }

    fn at(&self, positions: impl IntoIterator<Item = usize>) -> impl Iterator<Item = Hearer<'a>> {
        BTreeSet::from_iter(positions).into_iter().map(|position| self.all[position])
    }

    pub fn of_path(&self, path: &str, is_verified: bool) -> Vec<Hearer<'a>> {
        let candidates = self.at(self.by_path.find(Some(path)));
        candidates.filter(|(hearer, ..)| hearer.may_hear_path(path, is_verified)).collect()
    }

    /// `known` has the fields of the payload that are known.
    pub fn of_event(&self, name: &str, known: &Value) -> Vec<Hearer<'a>> {
        let buckets = names::families(name).filter_map(|family| self.by_event.get(family));
        let candidates = self.at(buckets.flat_map(|bucket| bucket.find(known["rule"].as_str())));
        candidates.filter(|(hearer, ..)| hearer.may_match(known)).collect()
    }
}
