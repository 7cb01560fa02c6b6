//! What `openclaw flows` says of a [`Gateway`].

use serde_json::Value;

use super::{Gateway, until_some};

/// One rule, `it`, whose flow takes these steps for every request to `/hooks/in`.
pub fn flow_rule(keys: &str, steps: &[&str]) -> String {
    format!("rules:\n  - {{ id: it, match: {{ path: in }}, {keys} steps: [{}] }}\n", steps.join(", "))
}

/// A step that sends this text to Telegram.
pub fn tell(text: &str) -> String {
    format!("send: {{ channel: telegram, to: 7, text: '{text}' }}")
}

impl Gateway {
    /// Newest first.
    #[track_caller]
    pub fn flows(&self, state: &str) -> Vec<Value> {
        self.cli(&["flows", "list", "--json", "--state", state]).assert_code(0).json().as_array().unwrap().clone()
    }

    /// The newest flow in this state, once there are so many.
    #[track_caller]
    pub fn wait_for_flows(&self, state: &str, count: usize) -> Value {
        until_some(&format!("{count} flows that are {state}"), || {
            Some(self.flows(state)).filter(|all| all.len() == count)?.into_iter().next()
        })
    }

    /// Gives the id of the flow that the request starts.
    #[track_caller]
    pub fn start_flow(&self, body: Value) -> String {
        self.accept("in", body).json()["flowId"].as_str().expect("no flow was started").to_owned()
    }
}
