//! Events that their source waits for. Changes apply first, so that denials judge what would really happen.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::fire::check_prompt_reads;
use super::{Evaluation, Subject};
use crate::event::action::ScriptCall;
use crate::event::call::{CallKey, ExternalCall};
use crate::event::decision::{Ask, Decision, Denial};
use crate::event::plan::{Fault, Finding};
use crate::event::{Event, Text, names};
use crate::lang::condition::Captures;
use crate::lang::{FieldPath, Scope, memory, value};
use crate::rule::Rule;
use crate::rule::actions::ActionTemplate;
use crate::rule::actions::change::{FIRST_WINS, JOINED, apply, assign};
use crate::rule::matcher::Stage;
use crate::rule::render::Renderer;

impl Evaluation<'_> {
    pub(super) fn decide(&mut self, event: &Event) {
        let candidates = self.rules.index.candidates(&self.rules.rules, event, self.may_skip);
        let mut subject = Subject::new(event, None);
        // For each rule that can change the payload: its `vars` and the outside text that it recalled, if it matched.
        let mut changers = Vec::new();
        for rule in candidates.iter().filter(|rule| rule.changes_payload()) {
            // A plugin's `block` is final.
            let matched = if self.decision().denial.is_some() { Ok(None) } else { self.change(rule, &mut subject) };
            if !self.plan.calls.is_empty() {
                return;
            }
            let matched = matched.map(|vars| vars.map(|vars| (vars, memory::outside_reads())));
            changers.push(matched.unwrap_or_else(|fault| {
                self.fail(rule, event, &fault);
                self.note(rule, &subject, None, Finding::Fault(fault));
                None
            }));
        }
        let mut changers = changers.into_iter();
        for rule in &candidates {
            let outcome = match rule.changes_payload().then(|| changers.next().flatten()) {
                Some(None) => Ok(false),
                Some(Some((vars, reads))) => {
                    memory::restore_reads(reads);
                    let scope = Scope { vars, ..Scope::new(event, &subject.payload, &rule.timezone) };
                    let fired = self.fire(rule, &subject, &scope, None);
                    self.record(rule, &subject, None, fired.map(|()| None))
                }
                None => self.try_rule(rule, &mut subject),
            };
            if let Err(fault) = outcome {
                self.fail(rule, event, &fault);
            }
        }
        let position = |id| candidates.iter().position(|rule| rule.id == id);
        let decision = self.decision();
        decision.replies.sort_by_cached_key(|(id, _)| position(id.clone()));
        decision.payload = subject.payload;
    }

    pub(super) fn decision(&mut self) -> &mut Decision {
        self.plan.decision.get_or_insert_default()
    }

    pub(super) fn deny(&mut self, rule: &Rule, reason: String, is_error: bool) {
        self.decision().denial.get_or_insert(Denial { rule: rule.id.clone(), reason, is_error });
    }

    /// A gate that cannot answer says no. A plugin that only shapes a prompt, or picks a model, guards nothing.
    pub(super) fn fail(&mut self, rule: &Rule, event: &Event, fault: &Fault) {
        let is_plugin =
            rule.steps.iter().any(|step| matches!(step.action, ActionTemplate::Script(ScriptCall::Plugin { .. })));
        if names::is_gate(&event.name)
            && !(is_plugin && [names::BEFORE_MODEL_RESOLVE, names::BEFORE_PROMPT_BUILD].contains(&&*event.name))
        {
            self.deny(rule, fault.to_string(), true);
        }
    }

    /// Applies the rule's changes if it matches, and gives its `vars`.
    fn change(&mut self, rule: &Rule, subject: &mut Subject) -> Result<Option<Arc<Value>>, Fault> {
        let (event, mut captures) = (subject.event, Captures::new());
        memory::forget_reads();
        if !names::is_gate(&event.name) && self.passes_over(rule, subject) {
            return Ok(None);
        }
        let mut scope = Scope::new(event, &subject.payload, &rule.timezone);
        let miss = match rule.matcher.test(Stage::Envelope, &scope, &self.rules.library, &mut captures) {
            Ok(None) => self.test(rule, &mut scope, captures),
            other => other,
        };
        let vars = scope.vars;
        if let Some(miss) = miss.map_err(Fault::Error)? {
            self.note(rule, subject, None, Finding::NoMatch(miss));
            return Ok(None);
        }
        if let Some(why) = &rule.broken {
            return Err(Fault::Error(why.clone()));
        }
        let before = subject.payload.clone();
        for (position, step) in rule.steps.iter().enumerate().filter(|(_, step)| step.action.changes_payload()) {
            let current = subject.payload.clone();
            let scope = Scope { vars: vars.clone(), ..Scope::new(event, &current, &rule.timezone) };
            if let Some(why) = step.skipped(position, &scope, &self.rules.library)? {
                self.note(rule, subject, None, Finding::Skipped(why));
                continue;
            }
            self.note_taken(rule, position);
            match &step.action {
                ActionTemplate::Change(change) => {
                    apply(change, &mut Renderer::new(&scope, self.rules), &mut subject.payload)?;
                    if event.name == names::BEFORE_PROMPT_BUILD
                        && let Err(fault) = check_prompt_reads(event, "set")
                    {
                        subject.payload = before;
                        return Err(fault);
                    }
                }
                ActionTemplate::Script(call) => {
                    let key =
                        CallKey { rule: rule.id.clone(), step: position, item: None, payload: Default::default() };
                    let Some(answer) = self.ask(key, || ExternalCall::Script(call.clone(), subject.payload.clone()))
                    else {
                        return Ok(None);
                    };
                    self.absorb(rule, event, &answer.map_err(Fault::Error)?.unwrap_or_default(), &mut subject.payload);
                }
                _ => {}
            }
        }
        if before != subject.payload {
            self.decision().changed_by.push(rule.id.clone());
        }
        Ok(Some(vars))
    }

    /// Takes in what a handler did: `{ value, messages, context }`.
    fn absorb(&mut self, rule: &Rule, event: &Event, reply: &Value, payload: &mut Arc<Value>) {
        let lines = value::items(&reply["messages"]).map(|line| (rule.id.clone(), Text::outside(value::text(line))));
        self.decision().replies.extend(lines);
        let result = &reply["value"];
        let mut take = |from: &Value, field: &str| {
            if !from[field].is_null() {
                assign(Arc::make_mut(payload), &FieldPath(vec![field.to_owned()]), from[field].clone());
            }
        };
        let reason = |field: &str| result[field].as_str().unwrap_or("it gave no reason").to_owned();
        match event.name.as_str() {
            name if !names::is_gate(name) && reply["context"].is_object() => {
                *payload = Arc::new(reply["context"].clone())
            }
            names::BEFORE_DISPATCH if value::is_truthy(&result["handled"]) => {
                self.deny(rule, value::text(&result["text"]).into_owned(), false)
            }
            // Its `reason` is not for the chat.
            names::BEFORE_AGENT_RUN if !result.is_null() && result["outcome"] != "pass" => {
                self.deny(rule, reason("message"), false)
            }
            names::REPLY_PAYLOAD_SENDING if value::is_truthy(&result["cancel"]) => {
                self.deny(rule, reason("reason"), false)
            }
            names::REPLY_PAYLOAD_SENDING => take(result, "payload"),
            names::BEFORE_MODEL_RESOLVE | names::BEFORE_PROMPT_BUILD => {
                FIRST_WINS.iter().chain(&JOINED).for_each(|field| take(result, field));
                let list = result["toolsAllow"]
                    .as_array()
                    .map(|names| names.iter().map(|name| value::text(name).into()).collect());
                self.decision().tool_lists.extend(list);
            }
            names::TOOL_RESULT_PERSIST => take(result, "message"),
            names::MESSAGE_SENDING if value::is_truthy(&result["cancel"]) => {
                self.deny(rule, reason("cancelReason"), false)
            }
            names::MESSAGE_SENDING => take(result, "content"),
            names::BEFORE_TOOL_CALL if value::is_truthy(&result["block"]) => {
                self.deny(rule, reason("blockReason"), false)
            }
            names::BEFORE_TOOL_CALL => {
                for (name, param) in value::entries(&result["params"]) {
                    assign(Arc::make_mut(payload), &FieldPath(vec!["params".into(), name.clone()]), param.clone());
                }
                let approval = &result["requireApproval"];
                if value::is_truthy(approval) {
                    let parts: Vec<_> =
                        ["title", "description"].iter().filter_map(|part| approval[part].as_str()).collect();
                    let timeout = approval["timeoutMs"].as_u64().map(Duration::from_millis);
                    let question = Text::outside(parts.join(": "));
                    self.decision().asks.push(Ask { rule: rule.id.clone(), question, timeout });
                }
            }
            _ => {}
        }
    }
}
