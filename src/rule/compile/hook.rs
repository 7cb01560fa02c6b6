//! Directory hooks and plugins' hooks, as the rules that they are.

use std::sync::Arc;

use serde::Deserialize;

use super::RuleSource;
use crate::diag::{Problems, Span};
use crate::document::{Entry, Kind, Node};
use crate::event::action::{ScriptCall, ScriptRef};
use crate::event::names;
use crate::lang::condition::{ConditionReader, Subject};
use crate::rule::actions::ActionTemplate;
use crate::rule::matcher::{Matcher, Test};
use crate::rule::step::Step;
use crate::rule::{Policy, Rule};

/// A directory hook.
#[derive(Clone)]
pub struct HookSource {
    pub name: String,
    pub about: String,
    pub span: Span,
    pub events: Vec<String>,
    pub body: HookBody,
}

/// What a hook runs.
#[derive(Clone)]
pub enum HookBody {
    Handler(ScriptRef),
    Rules(RuleSource),
}

/// A plugin and its hooks.
#[derive(Clone)]
pub struct PluginSource {
    pub id: String,
    pub span: Span,
    /// Or why it did not load.
    pub hooks: Result<Vec<PluginHook>, String>,
}

/// One call of `api.on` or `api.registerHook`.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PluginHook {
    pub index: usize,
    pub events: Vec<String>,
    pub priority: i32,
    /// The names of the tools that it is for; empty is all.
    pub matcher: Vec<String>,
    pub timeout_ms: Option<u64>,
    /// From `registerHook`, which makes it a hook that `openclaw hooks` lists.
    pub is_internal: bool,
    pub name: Option<String>,
    pub description: Option<String>,
}

pub fn is_family(listened: &str) -> bool {
    !names::built_in().any(|name| name == listened) && !names::is_custom(listened)
}

fn scripted(id: String, span: &Span, events: Vec<String>, call: ScriptCall, policy: &Policy) -> Rule {
    let (when, in_flow) = Default::default();
    let step = Step {
        name: "js",
        when,
        asks_about_batch: false,
        action: ActionTemplate::Script(call),
        reads_event: false,
        picks_recipient: false,
        in_flow,
    };
    Rule { steps: vec![step], ..Rule::blank(id.into(), span.clone(), events, policy.timezone.clone()) }
}

/// One rule for the families that it listens for, and one for the exact names.
pub fn handler_rules(hook: &HookSource, script: &ScriptRef, policy: &Policy) -> Vec<Rule> {
    let heard = hook.events.iter().filter(|event| names::is_for_hooks(event)).cloned();
    let (families, exact): (Vec<_>, Vec<_>) = heard.partition(|event| is_family(event));
    let suffix = if exact.is_empty() { "" } else { "/family" };
    let rule = |(events, suffix): (Vec<String>, &str)| {
        let call = ScriptCall::Handler(script.clone());
        let rule = scripted(format!("hook:{}{suffix}", hook.name), &hook.span, events, call, policy);
        Rule { about: Some(hook.about.clone()), ..rule }
    };
    [(families, suffix), (exact, "")].into_iter().filter(|(events, _)| !events.is_empty()).map(rule).collect()
}

pub fn plugin_rules(PluginSource { id, span, hooks }: &PluginSource, policy: &Policy) -> Vec<Rule> {
    let call = |index, timeout_ms, is_internal| ScriptCall::Plugin { id: id.clone(), index, timeout_ms, is_internal };
    let hooks = match hooks {
        Ok(hooks) => hooks,
        // It may have been a guard, so tools and messages stay shut until it loads.
        Err(why) => {
            let stand_in = scripted(
                format!("plugin:{id}"),
                span,
                vec![names::BEFORE_TOOL_CALL.into(), names::MESSAGE_SENDING.into()],
                call(0, None, false),
                policy,
            );
            return vec![Rule { broken: Some(format!("the plugin did not load: {why}")), ..stand_in }];
        }
    };
    let rule = |hook: &PluginHook| {
        let id = format!("plugin:{id}/{}#{}", hook.events.join(","), hook.index + 1);
        let rule = scripted(id, span, hook.events.clone(), call(hook.index, hook.timeout_ms, hook.is_internal), policy);
        Rule { priority: hook.priority, matcher: tool_matcher(&hook.matcher, span), ..rule }
    };
    hooks.iter().map(rule).collect()
}

fn tool_matcher(tools: &[String], span: &Span) -> Matcher {
    let names = tools.iter().map(|tool| Node::new(span.clone(), Kind::Text(tool.clone()))).collect();
    let field = Entry::new("toolName", span, Kind::List(names));
    let problems = &mut Problems::default();
    let mut reader = ConditionReader { subject: Subject::Payload, expand: &|text| Some(text.into()), problems };
    Matcher(reader.field(&field, "payload").filter(|_| !tools.is_empty()).map(Test::Payload).into_iter().collect())
}

/// The hook or plugin that a rule belongs to, such as `hook:boot-md`.
pub fn owner(rule: &str) -> Option<Arc<str>> {
    (rule.starts_with("hook:") || rule.starts_with("plugin:")).then(|| rule.split('/').next().unwrap_or(rule).into())
}
