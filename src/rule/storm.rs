//! A rule's `batch`, `limit` and `during`, and the one firing that a group of held events becomes.

use std::sync::Arc;

use serde_json::Value;

use super::eval::{Evaluation, Subject};
use super::render::Renderer;
use super::{Rule, RuleSet};
use crate::event::call::CallResults;
use crate::event::plan::{Fault, Item};
use crate::event::storm::{Batching, Bindings, Hold, Limit};
use crate::event::{Event, Plan};
use crate::lang::Scope;
use crate::lang::clock::Clock;
use crate::lang::template::Template;

/// Each key is a template; without one the whole rule is one key.
#[derive(Default)]
pub struct Storm {
    pub(super) batch: Option<(Option<Template>, Batching)>,
    pub(super) limit_key: Option<Template>,
    pub limit: Option<Limit>,
    pub during: Option<Clock>,
}

/// One event of a group, with its payload as the rule saw it.
pub struct Member {
    pub event: Event,
    pub payload: Arc<Value>,
    pub item: Option<Item>,
    pub bindings: Bindings,
}

impl Storm {
    pub fn is_on(&self) -> bool {
        self.batch.is_some() || self.limit.is_some() || self.during.is_some()
    }

    pub(super) fn hold(&self, renderer: &mut Renderer) -> Result<Hold, Fault> {
        let opening = self.during.as_ref().and_then(|hours| hours.next_after(renderer.scope.event.time));
        // Events whose key has a hole share a group; that holds them to the limit, where a group each would not.
        let mut key = |template: &Option<Template>| renderer.key(template.as_ref()).map(Option::unwrap_or_default);
        Ok(Hold {
            batch: self
                .batch
                .as_ref()
                .map(|(template, batching)| Ok((key(template)?, Batching { opening, ..*batching })))
                .transpose()?,
            limit_key: key(&self.limit_key)?,
            only_limit: self.limit.filter(|_| self.batch.is_none() && self.during.is_none()),
            bindings: Bindings { vars: Value::clone(&renderer.scope.vars), overrides: renderer.overrides.cloned() },
        })
    }
}

impl RuleSet {
    pub fn rule(&self, id: &str) -> Option<&Rule> {
        self.index.position(id).map(|position| &self.rules[position])
    }

    /// The plan for a group, oldest first. Templates see the latest member, and all of them in `@batch`.
    pub fn release<'a>(&self, rule: &'a Rule, members: &'a [Member], results: &CallResults) -> Plan {
        let scope = |Member { event, payload, bindings, .. }: &'a Member| Scope {
            vars: Arc::new(bindings.vars.clone()),
            ..Scope::new(event, payload, &rule.timezone)
        };
        let batch: Vec<Scope> = members.iter().map(scope).collect();
        let mut evaluation = Evaluation::new(self, results, false);
        let Some(latest) = members.last() else { return evaluation.plan };
        let (subject, scope) = (Subject::new(&latest.event, None), Scope { batch: &batch, ..scope(latest) });
        let fired =
            evaluation.act(rule, &subject, &scope, latest.item.clone(), latest.bindings.overrides.clone(), true);
        evaluation.plan.rejection = evaluation.record(rule, &subject, None, fired.map(|()| None)).err();
        evaluation.plan
    }
}
