//! Why a model stopped, from the words that the providers have for it.

/// The kinds of ending that matter to a turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    /// At its end, or to call a tool.
    Finished,
    TokenLimit,
    Filter,
    /// Cut short by another of the provider's limits.
    Interrupted,
    Unknown,
}

impl Stop {
    pub fn of(reason: &str) -> Self {
        match reason.to_ascii_lowercase().as_str() {
            "" | "stop" | "end_turn" | "complete" | "completed" | "stop_sequence" => Self::Finished,
            "tool_calls" | "tool_use" | "function_call" => Self::Finished,
            "length" | "model_length" | "max_tokens" | "max_output_tokens" => Self::TokenLimit,
            "model_context_window_exceeded" | "incomplete" => Self::TokenLimit,
            "content_filter" | "refusal" | "safety" | "recitation" | "blocklist" => Self::Filter,
            "prohibited_content" | "spii" | "language" | "error_toxic" => Self::Filter,
            "max_messages" | "reasoning_deadline_exceeded" | "cancelled" => Self::Interrupted,
            "pause_turn" | "in_progress" | "queued" | "insufficient_system_resource" => Self::Interrupted,
            _ => Self::Unknown,
        }
    }
}
