//! Every event name that a rule can listen for.

pub const WEBHOOK: &str = "webhook";
pub const JOB_DONE: &str = "job:done";
pub const JOB_FAILED: &str = "job:failed";
pub const CUSTOM_PREFIX: &str = "custom:";

/// What HOOK.md hooks subscribe to.
pub const LIFECYCLE: &[&str] = &[
    "command:new",
    "command:reset",
    "command:stop",
    "session:auto-reset",
    "session:compact:before",
    "session:compact:after",
    "session:patch",
    "agent:bootstrap",
    "gateway:startup",
    "gateway:shutdown",
    "gateway:pre-restart",
    "message:received",
    "message:preprocessed",
    "message:transcribed",
    "message:sent",
];

/// Events whose result changes what happens.
pub const GATES: &[&str] =
    &["before_model_resolve", "before_prompt_build", "before_tool_call", "tool_result_persist", "message_sending"];

/// The plugin hooks that only observe.
pub const OBSERVED: &[&str] = &[
    "after_tool_call",
    "agent_end",
    "before_compaction",
    "after_compaction",
    "message_received",
    "message_sent",
    "gateway_start",
    "gateway_stop",
    "session_start",
    "session_end",
];

pub fn built_in() -> impl Iterator<Item = &'static str> + Clone {
    [WEBHOOK, JOB_DONE, JOB_FAILED].into_iter().chain([LIFECYCLE, GATES, OBSERVED].into_iter().flatten().copied())
}

/// Whether `listened` is the event `name` or a family of it: `command` and `command:*` cover `command:new`.
pub fn covers(listened: &str, name: &str) -> bool {
    let family = listened.strip_suffix(":*").unwrap_or(listened);
    name.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
}

pub fn is_custom(name: &str) -> bool {
    name.strip_prefix(CUSTOM_PREFIX).is_some_and(|rest| !rest.is_empty())
}

/// Whether any event can reach a rule that listens for this name or family.
pub fn is_listenable(listened: &str) -> bool {
    listened == "custom" || is_custom(listened) || built_in().any(|name| covers(listened, name))
}
