//! What the rules make of one event, and why.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::action::HttpAnswer;
use super::call::{CallKey, ExternalCall};
use super::decision::Decision;
use super::flow::{FlowStart, FlowTurn, MemoryChange, Sighting, Signal};
use super::{Action, Event, Evidence, Lineage, RuleId};

/// The result of evaluating one event.
#[derive(Debug, Default)]
pub struct Plan {
    pub firings: Vec<Firing>,
    pub verdicts: Vec<Verdict>,
    /// Events from `emit`, whose own firings are in this plan too.
    pub emitted: Vec<Emitted>,
    pub response: Option<Response>,
    /// The keys of the memory that it has read and changes, each with what it read.
    pub recalled: Vec<(String, Option<serde_json::Value>)>,
    /// A rule took the webhook, if only to do nothing.
    pub is_owned: bool,
    /// Placeholders that found nothing.
    pub empty: Vec<EmptyField>,
    pub signals: Vec<Signal>,
    /// When the plan is a flow's turn.
    pub turn: Option<FlowTurn>,
    /// The rules that would have fired, had their chain not been at its end.
    pub cut_off: Vec<RuleId>,
    /// The actions whose `when` held, each as its rule and its position.
    pub taken: Vec<(RuleId, usize)>,
    /// Why the whole event is turned away. Nothing fires then, so that the sender's retry repeats nothing.
    pub rejection: Option<Fault>,
    /// For an event that its source waits for.
    pub decision: Option<Decision>,
    /// While there are any, the plan is unfinished: evaluate again with their answers.
    pub calls: Vec<(CallKey, ExternalCall)>,
    /// The turn that answers a message from the owner, whatever the rules say.
    pub chat: Option<Action>,
}

/// One rule, or one `forEach` item of it, that matched.
#[derive(Debug)]
pub struct Firing {
    pub rule: RuleId,
    /// What the store knows the rule by.
    pub key: RuleId,
    /// That of its jobs.
    pub lineage: Lineage,
    pub item: Option<Item>,
    /// Index into [`Plan::emitted`], when the rule fired on such an event.
    pub emitted: Option<usize>,
    pub dedupe: Option<Dedupe>,
    pub pacing: Pacing,
    pub actions: Vec<Action>,
    /// One for each action.
    pub parts: Vec<StepPart>,
    /// With one, `actions` are only what the event would do alone.
    pub hold: Option<Box<super::storm::Hold>>,
    pub flow: Option<Box<FlowStart>>,
    pub memory: Vec<MemoryChange>,
    pub sighting: Option<Box<Sighting>>,
    /// How long its sender waits for its flow's `respond`, if at all.
    pub response_timeout: Option<Duration>,
}

/// The step that an action or an emitted event comes from, and the events of its batch that it stands for.
#[derive(Debug, Clone)]
pub struct StepPart {
    pub step: usize,
    pub members: Range<usize>,
}

/// An event from `emit`.
#[derive(Debug)]
pub struct Emitted {
    pub event: Event,
    /// Index into [`Plan::firings`]. If that firing was undone or is a duplicate, this event never happened.
    pub by: Option<usize>,
    pub part: StepPart,
}

/// One item of a `forEach` list.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Item {
    pub field: Arc<str>,
    pub index: usize,
}

/// A rendered `dedupe`.
#[derive(Debug)]
pub struct Dedupe {
    pub key: String,
    pub value: Option<String>,
    pub window: Duration,
}

/// How long a rule's jobs are tried, and how many run at once.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pacing {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    pub retry_for_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<u32>,
}

impl Default for Pacing {
    fn default() -> Self {
        Self { attempts: None, retry_for_ms: 24 * 3_600_000, max_age_ms: None, concurrency: None }
    }
}

/// A rule's answer to the sender.
#[derive(Debug)]
pub struct Response {
    pub rule: RuleId,
    pub answer: HttpAnswer,
}

/// A placeholder that found nothing.
#[derive(Debug)]
pub struct EmptyField {
    pub rule: RuleId,
    pub field: Arc<str>,
    pub emitted: Option<usize>,
}

/// One rule's finding on one event or item.
#[derive(Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub rule: RuleId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub emitted: Option<usize>,
    pub finding: Finding,
}

/// Why a rule fired, or did not.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Finding {
    Fired,
    NoMatch(Miss),
    /// An earlier rule owns the request.
    TakenBy(RuleId),
    /// The rule was passed over for this reason.
    Skipped(String),
    Fault(Fault),
}

/// The first condition that did not hold.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Miss {
    pub field: Arc<str>,
    pub wanted: Arc<Value>,
    /// `None` when the field is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found: Option<Value>,
}

/// An error in a firing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fault {
    /// The event's own values are at fault: 400.
    Refused(String),
    /// The rule is at fault: 500.
    Error(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Refused(why) | Self::Error(why)) = self;
        f.write_str(why)
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: wanted {}, ", self.field, self.wanted)?;
        match &self.found {
            Some(found) => write!(f, "found {found}"),
            None => f.write_str("but it is absent"),
        }
    }
}

impl Firing {
    /// One that does nothing yet.
    pub fn new(rule: RuleId, key: RuleId, lineage: Lineage) -> Self {
        let (item, emitted, dedupe, pacing, actions, parts, hold, flow, memory, sighting) = Default::default();
        Self {
            rule,
            key,
            lineage,
            response_timeout: None,
            item,
            emitted,
            dedupe,
            pacing,
            actions,
            parts,
            hold,
            flow,
            memory,
            sighting,
        }
    }

    pub fn has_work(&self) -> bool {
        !self.actions.is_empty()
            || !self.memory.is_empty()
            || self.hold.is_some()
            || self.flow.is_some()
            || self.sighting.is_some()
    }
}

impl Evidence {
    pub fn with_verdicts<'a>(self, mut verdicts: impl Iterator<Item = &'a Verdict> + Clone) -> Self {
        Self {
            has_fault: verdicts.clone().any(|verdict| matches!(verdict.finding, Finding::Fault(_))),
            has_match: self.has_match || verdicts.any(|verdict| matches!(verdict.finding, Finding::Fired)),
            ..self
        }
    }
}

impl Plan {
    /// Takes back every firing, and keeps the reasons.
    pub fn undo(&mut self) {
        self.firings.clear();
        self.signals.clear();
        self.emitted.iter_mut().for_each(|undone| undone.by = None);
        self.response = None;
    }

    /// The event that a firing or a verdict is about.
    pub fn subject<'a>(&'a self, root: &'a Event, emitted: Option<usize>) -> &'a Event {
        emitted.map_or(root, |index| &self.emitted[index].event)
    }

    /// What the rules found for one of its events, given that event's verdicts.
    pub fn evidence<'a>(&self, verdicts: impl Iterator<Item = &'a Verdict> + Clone) -> Evidence {
        Evidence {
            is_refused: matches!(self.rejection, Some(Fault::Refused(_))),
            is_rejected: self.rejection.is_some(),
            has_match: self.chat.is_some(),
            has_effect: self.chat.is_some()
                || self.response.is_some()
                || self.decision.is_some()
                || self.firings.iter().any(Firing::has_work),
            ..Evidence::default()
        }
        .with_verdicts(verdicts)
    }

    pub fn has_work(&self) -> bool {
        !self.signals.is_empty() || self.firings.iter().any(Firing::has_work)
    }

    /// Each once, in order.
    pub fn matched_rules(&self) -> indexmap::IndexSet<&str> {
        self.firings.iter().map(|firing| &*firing.rule).collect()
    }

    pub fn faults(&self) -> impl Iterator<Item = (&Verdict, &Fault)> {
        self.verdicts.iter().filter_map(|verdict| match &verdict.finding {
            Finding::Fault(fault) => Some((verdict, fault)),
            _ => None,
        })
    }
}
