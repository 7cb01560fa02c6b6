//! Every event name that a rule can listen for.

pub const WEBHOOK: &str = "webhook";
/// A rule gets it through `match.schedule`, never by name.
pub const SCHEDULE: &str = "schedule";
/// A rule gets it through `absent`, never by name.
pub const ABSENT: &str = "absent";
/// The owner's `/NAME`, which a rule gets through `match.command`.
pub const CHAT_COMMAND: &str = "chat:command";
pub const JOB_DONE: &str = "job:done";
pub const JOB_FAILED: &str = "job:failed";
/// What has gone wrong since the owner was last told.
pub const TROUBLE: &str = "trouble";
/// A program's `openclaw message send`, `system event` or `agent`. No rule hears it.
pub const REQUEST: &str = "request";
pub const AGENT_BOOTSTRAP: &str = "agent:bootstrap";
pub const BEFORE_DISPATCH: &str = "before_dispatch";
pub const BEFORE_AGENT_RUN: &str = "before_agent_run";
/// The events of a turn that see the conversation.
pub const OF_CONVERSATION: [&str; 6] =
    [BEFORE_MODEL_RESOLVE, BEFORE_PROMPT_BUILD, BEFORE_AGENT_RUN, "llm_input", "llm_output", "agent_end"];
pub const REPLY_PAYLOAD_SENDING: &str = "reply_payload_sending";
pub const BEFORE_MODEL_RESOLVE: &str = "before_model_resolve";
pub const BEFORE_PROMPT_BUILD: &str = "before_prompt_build";
pub const BEFORE_TOOL_CALL: &str = "before_tool_call";
pub const TOOL_RESULT_PERSIST: &str = "tool_result_persist";
pub const MESSAGE_SENDING: &str = "message_sending";
const CUSTOM_PREFIX: &str = "custom:";

/// What HOOK.md hooks subscribe to.
pub const LIFECYCLE: &[&str] = &[
    "command:new",
    "command:reset",
    "command:stop",
    "session:auto-reset",
    "session:compact:before",
    "session:compact:after",
    "session:patch",
    AGENT_BOOTSTRAP,
    "gateway:startup",
    "gateway:shutdown",
    "gateway:pre-restart",
    "message:received",
    "message:preprocessed",
    "message:transcribed",
    "message:sent",
];

/// Those whose handlers get the config as `cfg`, as in OpenClaw. It holds tokens, so no other has it.
pub const WITH_CONFIG: &[&str] = &[
    "command:new",
    "command:reset",
    "session:auto-reset",
    "session:patch",
    AGENT_BOOTSTRAP,
    "gateway:startup",
    "message:preprocessed",
    "message:transcribed",
];

/// Events whose result changes what happens.
pub const GATES: &[&str] = &[
    BEFORE_DISPATCH,
    BEFORE_MODEL_RESOLVE,
    BEFORE_PROMPT_BUILD,
    BEFORE_AGENT_RUN,
    BEFORE_TOOL_CALL,
    TOOL_RESULT_PERSIST,
    REPLY_PAYLOAD_SENDING,
    MESSAGE_SENDING,
];

/// The plugin hooks that only observe.
pub const OBSERVED: &[&str] = &[
    "after_tool_call",
    "agent_end",
    "llm_input",
    "llm_output",
    "model_call_started",
    "model_call_ended",
    "before_reset",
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
    [WEBHOOK, SCHEDULE, JOB_DONE, JOB_FAILED, TROUBLE]
        .into_iter()
        .chain([LIFECYCLE, GATES, OBSERVED].into_iter().flatten().copied())
}

/// The name that a rule listens for, without a `:*` at its end.
pub fn family(listened: &str) -> &str {
    listened.strip_suffix(":*").unwrap_or(listened)
}

/// Whether `listened` is the event `name` or a family of it: `command` and `command:*` cover `command:new`.
pub fn covers(listened: &str, name: &str) -> bool {
    name.strip_prefix(family(listened)).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
}

/// `a:b:c` is heard under `a`, `a:b` and itself.
pub fn families(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices(':').map(|(at, _)| &name[..at]).chain([name])
}

pub fn is_custom(name: &str) -> bool {
    name.strip_prefix(CUSTOM_PREFIX).is_some_and(|rest| !rest.is_empty())
}

/// Whether any event can reach a rule that listens for this name or family.
pub fn is_listenable(listened: &str) -> bool {
    listened == "custom" || is_custom(listened) || listened != SCHEDULE && built_in().any(|name| covers(listened, name))
}

/// Whether its payload holds what a tool or a model printed, whoever began the turn.
pub fn holds_output(name: &str) -> bool {
    [TOOL_RESULT_PERSIST, "after_tool_call", "agent_end", "llm_input", "llm_output", BEFORE_AGENT_RUN, "before_reset"]
        .contains(&name)
        || is_about_sending(name)
}

pub fn is_about_sending(name: &str) -> bool {
    [REPLY_PAYLOAD_SENDING, MESSAGE_SENDING, "message:sent", "message_sent"].contains(&name)
}

pub fn is_gate(name: &str) -> bool {
    GATES.contains(&name)
}

/// Whether its source waits for the rules, so that scripts run at once rather than as jobs.
pub fn is_awaited(name: &str) -> bool {
    let families = ["command", "session:compact", AGENT_BOOTSTRAP, "gateway:shutdown", "gateway:pre-restart"];
    is_gate(name) || families.iter().any(|family| covers(family, name))
}

/// Whether any of these names or families covers an awaited event.
pub fn has_awaited(listened: &[String]) -> bool {
    built_in().any(|name| is_awaited(name) && listened.iter().any(|listened| covers(listened, name)))
}

/// Whether a HOOK.md handler can listen for this name or family.
pub fn is_for_hooks(listened: &str) -> bool {
    is_listenable(listened) && listened != WEBHOOK && !is_gate(listened) && !OBSERVED.contains(&listened)
}

/// The headers that carry the gateway's own token or a proxy's, which no rule reads.
pub const PROOF_HEADERS: [&str; 3] = ["authorization", "proxy-authorization", "x-openclaw-token"];
