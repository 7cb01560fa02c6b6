//! Where an event's text came from, and whose work led to it. Nothing here has a default: each source must say.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{EventId, RuleId};

/// Starts the origin of text that a rule's own work brought in.
const RULE_ORIGIN: &str = "rule:";

/// Stands among the rules of a chain that a `trouble` event began.
const TROUBLE: &str = "/trouble";

/// The author of a text: the owner, or anyone else. The entry point sets it, never the body.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Trust {
    Owner,
    External,
}

/// A trust, with the webhook paths and the rules that lowered it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    pub trust: Trust,
    /// In order, each once.
    pub origins: Vec<Arc<str>>,
}

impl Provenance {
    pub const OWNER: Self = Self { trust: Trust::Owner, origins: Vec::new() };

    pub fn external(origin: String) -> Self {
        Self { trust: Trust::External, origins: vec![origin.into()] }
    }

    pub fn is_external(&self) -> bool {
        self.trust == Trust::External
    }

    pub fn absorb(&mut self, other: &Self) {
        self.trust = self.trust.max(other.trust);
        self.origins.extend(other.origins.iter().cloned());
        self.origins.sort();
        self.origins.dedup();
    }

    /// Takes in text that this rule fetched, or that its program, script or model printed.
    pub fn absorb_output_of(&mut self, rule: &str) {
        if !self.is_external() {
            *self = Self::external(format!("{RULE_ORIGIN}{rule}"));
        }
    }

    /// Whether rules brought in all of its outside text, and no sender did.
    pub fn is_only_fetched(&self) -> bool {
        !self.origins.is_empty() && self.origins.iter().all(|origin| origin.starts_with(RULE_ORIGIN))
    }
}

/// What an event or a job inherits from whatever caused it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lineage {
    pub provenance: Provenance,
    /// The event that began the chain, when this is not it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<EventId>,
    /// The keys of the longest line of rules that led here, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<RuleId>,
    /// Those of the other lines, where a turn or a batch has joined several. They add nothing to the chain's length.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub merged: BTreeSet<RuleId>,
}

impl Lineage {
    /// The start of a chain.
    pub fn new(provenance: Provenance) -> Self {
        Self { provenance, root: None, rules: Vec::new(), merged: BTreeSet::new() }
    }

    /// The start of a `trouble` event's chain. Its text quotes errors, which others wrote.
    pub fn of_trouble() -> Self {
        Self { merged: [TROUBLE.into()].into(), ..Self::new(Provenance::external(format!("{RULE_ORIGIN}{TROUBLE}"))) }
    }

    /// What goes wrong in such a chain is no new trouble, or a notice could cause the next.
    pub fn is_of_trouble(&self) -> bool {
        self.merged.contains(TROUBLE)
    }

    /// The lineage of whatever `rule` makes of `event`, whose lineage this is.
    pub fn through(&self, event: EventId, rule: &RuleId) -> Self {
        let mut lineage = self.clone();
        lineage.root.get_or_insert(event);
        lineage.rules.reserve_exact(1);
        lineage.rules.push(rule.clone());
        lineage
    }

    pub fn includes(&self, rule: &RuleId) -> bool {
        self.rules.contains(rule) || self.merged.contains(rule)
    }

    /// Joins another chain to this one, without its text.
    pub fn absorb_rules(&mut self, other: &Self) {
        let others = other.rules.iter().chain(&other.merged).filter(|rule| &***rule != TROUBLE);
        self.merged.extend(self.rules.iter().chain(others).cloned());
        if other.rules.len() > self.rules.len() {
            self.rules.clone_from(&other.rules);
        }
        self.merged.retain(|rule| !self.rules.contains(rule));
    }

    pub fn absorb(&mut self, other: &Self) {
        self.provenance.absorb(&other.provenance);
        self.absorb_rules(other);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chain(rules: &[&str]) -> Lineage {
        rules
            .iter()
            .fold(Lineage::new(Provenance::OWNER), |chain, rule| chain.through(EventId::fresh(), &(*rule).into()))
    }

    #[test]
    fn joined_chains_know_every_rule_and_are_as_long_as_the_longest() {
        let mut joined = chain(&["a"]);
        for other in [chain(&["b", "c"]), chain(&["d"]), chain(&["a"])] {
            joined.absorb(&other);
        }
        assert_eq!(joined.rules, chain(&["b", "c"]).rules);
        assert!(["a", "b", "c", "d"].iter().all(|rule| joined.includes(&(*rule).into())));
        assert!(!joined.includes(&"e".into()));
    }

    #[test]
    fn a_rules_output_lowers_trust_and_hides_no_sender() {
        let mut fetched = Provenance::OWNER;
        fetched.absorb_output_of("page");
        assert!(fetched.is_external() && fetched.is_only_fetched());
        fetched.absorb(&Provenance::external("github".into()));
        assert!(!fetched.is_only_fetched());
    }
}
