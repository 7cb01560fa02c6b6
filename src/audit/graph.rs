//! Follows one entry's events from rule to rule.

use std::ops::Range;

use indexmap::{IndexMap, IndexSet};

use super::cost::Bound;
use super::hearers::Hearers;
use super::reach::{AuditContext, Effects, Reach, holds_reply};
use super::{Entry, Start};
use crate::config::Snapshot;
use crate::event::{RuleId, names};
use crate::lang::value::count;
use crate::rule::Rule;
use crate::rule::target::{Target, Written};

/// Notices are 30 seconds apart.
const NOTICES_PER_HOUR: u64 = 120;

/// The rules that can run, by the events that they hear.
pub struct Graph<'a> {
    snapshot: &'a Snapshot,
    hearers: Hearers<'a>,
    recallers: Vec<&'a Rule>,
    /// The rules that hear of errors, but for the built-in notices.
    on_trouble: Vec<&'a Rule>,
    sessions: Vec<super::leaks::Session>,
}

/// A rule that the entry's text reaches, or a request that spells out its action.
pub(super) struct Node<'a> {
    pub rule: Option<&'a Rule>,
    /// The node by which it was found.
    from: Option<usize>,
    /// The events that come to it straight from the entry, in an hour.
    given: Bound,
    /// Each node whose firing causes events for it, with how many.
    causes: Vec<(usize, Bound)>,
    /// Its event may hold what an earlier job gave.
    pub follows_job: bool,
    pub targets: Vec<(Target, u64)>,
    effects: Vec<Effects>,
    /// Each target's position, with a node that hears or recalls what it gave.
    pub passes_to: Vec<(usize, usize)>,
}

/// The nodes of one entry, in the order in which they are found.
#[derive(Default)]
pub(super) struct Walk<'a>(pub IndexMap<RuleId, Node<'a>>);

impl<'a> Walk<'a> {
    fn node(&mut self, id: &RuleId, rule: Option<&'a Rule>, from: Option<usize>) -> &mut Node<'a> {
        self.0.entry(id.clone()).or_insert_with(|| Node {
            rule,
            from,
            given: Bound::NONE,
            causes: Vec::new(),
            follows_job: false,
            targets: rule.map(Rule::targets).unwrap_or_default(),
            effects: Vec::new(),
            passes_to: Vec::new(),
        })
    }

    /// The rules from the entry to this node.
    fn via(&self, at: usize) -> Vec<RuleId> {
        let back = Vec::from_iter(std::iter::successors(Some(at), |at| self.0[*at].from));
        back.into_iter().rev().filter_map(|at| Some(self.0.get_index(at)?.0.clone())).collect()
    }

    /// Notes that the target which `from` is about to take gives something to a rule.
    fn pass(&mut self, from: usize, to: &RuleId) {
        let link = self.0.get_index_of(to).map(|to| (self.0[from].effects.len(), to));
        self.0[from].passes_to.extend(link);
    }

    /// The rules that what some of a node's targets give can come to, through any number of others.
    pub fn after(&self, node: &Node, targets: Range<usize>) -> impl Iterator<Item = (&RuleId, &Node<'a>)> {
        let first = node.passes_to.iter().filter(|(by, _)| targets.contains(by));
        let mut found: IndexSet<usize> = first.map(|(_, to)| *to).collect();
        let mut at = 0;
        while let Some(&next) = found.get_index(at) {
            found.extend(self.0[next].passes_to.iter().map(|(_, to)| *to));
            at += 1;
        }
        found.into_iter().filter_map(|at| self.0.get_index(at))
    }

    /// How many events it acts on in an hour. `known` starts as `None`; a circle is bounded only by a limit in it.
    fn rate(&self, at: usize, known: &mut [Option<Bound>]) -> Bound {
        if let Some(rate) = known[at] {
            return rate;
        }
        let Node { rule, given, causes, .. } = &self.0[at];
        let limit = rule.and_then(|rule| Some((rule.whole_limit()?, rule.most_members())));
        let cap =
            limit.and_then(|(limit, members)| Some(Bound::hourly(limit.runs?.into(), limit.per) * Bound::Of(members)));
        let gathered =
            rule.map_or(Some(0), Rule::gathering_hours).map_or(Bound::Unbounded, |hours| Bound::Of(hours + 1));
        let cap = cap.unwrap_or(Bound::Unbounded) * gathered;
        known[at] = Some(cap);
        let events = *given + causes.iter().map(|(from, times)| self.rate(*from, known) * *times).sum();
        // What is held fires later, in any one hour.
        let is_held = rule.is_some_and(|rule| rule.storm.during.is_some());
        let is_many = is_held || rule.is_some_and(Rule::fans_out);
        let rate = cap.min(if is_many { events * Bound::Unbounded } else { events * gathered });
        *known[at].insert(rate)
    }
}

impl<'a> Graph<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let hearers = Hearers::new(&snapshot.rules);
        let recallers = hearers.all.iter().map(|(_, rule, _)| *rule).filter(|rule| rule.recalls_anything());
        let sessions = super::leaks::sessions(snapshot);
        let on_trouble = hearers.of_event(names::TROUBLE, &serde_json::Value::Null).into_iter();
        let on_trouble = on_trouble.map(|(_, rule, _)| rule).filter(|rule| snapshot.rules.is_chosen(rule)).collect();
        Self { snapshot, sessions, on_trouble, recallers: recallers.collect(), hearers }
    }

    fn walk(&self, start: Start, context: AuditContext) -> Walk<'a> {
        let mut walk = Walk::default();
        match start {
            Start::Path { path, is_verified } => {
                for (_, rule, is_listener) in self.hearers.of_path(path, is_verified) {
                    // A flow that it resumes was started, and is counted, elsewhere.
                    let node = walk.node(&rule.id, Some(rule), None);
                    node.given = node.given.max(if is_listener { Bound::NONE } else { Bound::Unbounded });
                }
            }
            Start::Direct(path, target) => {
                let node = walk.node(&format!("/{path}").into(), None, None);
                (node.given, node.targets) = (Bound::Unbounded, vec![(target, 1)]);
            }
            Start::Schedule { rule, per_hour } => {
                walk.node(rule, self.snapshot.rules.rule(rule), None).given = Bound::Of(per_hour)
            }
        }
        let mut at = 0;
        while let Some((id, node)) = walk.0.get_index(at) {
            let (id, targets, follows_job) = (id.clone(), node.targets.clone(), node.follows_job);
            let inherits = node.rule.is_some_and(inherits_agent);
            for (target, repeats) in targets {
                let effects = context.effects(&target, &id, inherits);
                for caused in &effects.events {
                    let hearers = self.hearers.of_event(&caused.name, &caused.known);
                    for (_, rule, is_listener) in hearers.into_iter().filter(|(_, rule, _)| rule.id != id) {
                        let next = walk.node(&rule.id, Some(rule), Some(at));
                        next.follows_job |= follows_job || !names::is_custom(&caused.name);
                        next.causes.extend((!is_listener).then_some((at, caused.times * Bound::Of(repeats))));
                        if !matches!(target, Target::Run(_)) || holds_reply(&caused.name) {
                            walk.pass(at, &rule.id);
                        }
                    }
                }
                if let Target::Memory(key) = &target {
                    for rule in self.recallers.iter().filter(|rule| rule.may_recall(&key.source)) {
                        walk.node(&rule.id, Some(rule), Some(at)).follows_job = true;
                        walk.pass(at, &rule.id);
                    }
                }
                walk.0[at].effects.push(effects);
            }
            // An error may quote the text. The built-in notice of it goes to the owner alone.
            for rule in &self.on_trouble {
                let next = walk.node(&rule.id, Some(rule), Some(at));
                (next.given, next.follows_job) = (next.given.max(Bound::Of(NOTICES_PER_HOUR)), true);
            }
            at += 1;
        }
        walk
    }

    pub fn entry(&self, kind: &'static str, name: String, access: String, start: Start) -> Entry {
        let context = AuditContext { snapshot: self.snapshot, may_be_owners: matches!(start, Start::Schedule { .. }) };
        let walk = self.walk(start, context);
        let (mut rates, mut reaches) = (vec![None; walk.0.len()], IndexMap::new());
        let (mut calls_per_hour, mut tokens_per_hour, mut costs) = (Bound::NONE, Bound::NONE, Vec::new());
        for (at, (id, node)) in walk.0.iter().enumerate() {
            let direct = node.effects.iter().flat_map(|effects| &effects.reaches).map(|reach| (reach, false));
            let later = node.effects.iter().flat_map(|effects| &effects.heartbeat_reaches).map(|reach| (reach, true));
            for ((kind, Written { source, is_chosen }), is_by_heartbeat) in direct.chain(later) {
                let (name, via) = (source.clone(), walk.via(at));
                let reach = Reach { kind, name, is_chosen: *is_chosen, is_by_heartbeat, via };
                reaches.entry((*kind, source.clone(), id.clone())).or_insert(reach);
            }
            let rate = walk.rate(at, &mut rates);
            let (calls, tokens) = cost(node, rate);
            (calls_per_hour, tokens_per_hour) = (calls_per_hour + calls, tokens_per_hour + tokens);
            costs.extend((calls != Bound::NONE).then(|| format!("`{id}`: {}", explain_cost(node, rate))));
        }
        reaches.sort_by(|one, _, other, _| (one.0, &one.1).cmp(&(other.0, &other.1)));
        let (reaches, warnings) =
            (reaches.into_values().collect(), super::leaks::warnings(&walk, context, &self.sessions));
        Entry { kind, name, access, reaches, calls_per_hour, tokens_per_hour, costs, warnings }
    }
}

pub(super) fn inherits_agent(rule: &Rule) -> bool {
    rule.events.iter().any(|event| event != names::WEBHOOK && event != names::SCHEDULE && !names::is_custom(event))
}

/// Its model calls and tokens in an hour.
fn cost(node: &Node, rate: Bound) -> (Bound, Bound) {
    let sum = |pick: fn(&Effects) -> &Vec<(u64, u64)>| {
        let each = node
            .effects
            .iter()
            .zip(&node.targets)
            .flat_map(|(effects, (_, repeats))| pick(effects).iter().map(move |run| (run, Bound::Of(*repeats))));
        let most = |count: u64| if count == u64::MAX { Bound::Unbounded } else { Bound::Of(count) };
        each.fold((Bound::NONE, Bound::NONE), |(all_calls, all_tokens), ((calls, window), repeats)| {
            let calls = most(*calls) * repeats;
            (all_calls + calls, all_tokens + calls * most(*window))
        })
    };
    let ((calls, tokens), (later_calls, later_tokens)) = (sum(|it| &it.runs), sum(|it| &it.heartbeats));
    // The last firing under a limit of tokens may overshoot it.
    let limit = node.rule.and_then(Rule::whole_limit).and_then(|limit| Some((limit.tokens?, limit.per)));
    let members = Bound::Of(node.rule.map_or(1, Rule::most_members));
    let cap =
        limit.map_or(Bound::Unbounded, |(most, per)| (Bound::Of(most) + tokens * members) * Bound::hourly(1, per));
    // A flow that waits has only an estimate counted.
    let cap = if node.rule.is_none_or(|rule| rule.gathering_hours() == Some(0)) { cap } else { Bound::Unbounded };
    (rate * (calls + later_calls), (rate * tokens).min(cap) + rate * later_tokens)
}

/// Why its cost is what it is, and what would lower it.
fn explain_cost(node: &Node, rate: Bound) -> String {
    let Some(rule) = node.rule else { return "no limit applies to requests that spell out their action".into() };
    let (Bound::Of(events), (Bound::Of(calls), _)) = (rate, cost(node, Bound::Of(1))) else {
        return match (rate, rule.storm.limit, rule.whole_limit()) {
            (Bound::Of(_), ..) => "its runs are OpenClaw's, whose calls are not known here",
            _ if rule.gathering_hours().is_none() => "any number of its flows can wait, and then go on together",
            _ if rule.is_gate() => {
                "a gate decides every time, so only a limit on the rules that lead to it would bound it"
            }
            (_, None, _) => "nothing limits it; a `limit` of `runs` with no `key` would",
            (_, _, None) => "its `limit` is for each `key`, and the events choose the keys",
            _ => "its `limit` has no `runs`",
        }
        .into();
    };
    let (members, hours) = (rule.most_members(), rule.gathering_hours().unwrap_or(0));
    let batches = (members > 1 && rule.whole_limit().is_some()).then(|| {
        format!("one firing can join {members} events, and if they are too long for one run, each gets its own")
    });
    let waits = (hours > 0).then(|| format!("its flows can wait {}, and then go on together", count(hours, "hour")));
    let head = format!("{}, each with up to {}", count(events, "event"), count(calls, "model call"));
    Vec::from_iter([head].into_iter().chain(batches).chain(waits)).join("; ")
}
