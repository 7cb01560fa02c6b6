//! Sending to Slack, Discord, WhatsApp and ntfy.

mod failures;
mod formatting;
mod requests;

use crate::support::*;

const CREDENTIAL: &str = "credential-6d1e8b4f";
const SEND: &str = "send: { channel: out, text: '{{text}}' }";

struct Kind {
    name: &'static str,
    /// `${KEY}` is its credential.
    declared: &'static str,
    /// Where a request holds the text.
    pointer: &'static str,
    limit: usize,
    success: &'static str,
}

const SLACK: Kind = Kind {
    name: "slack",
    declared: "type: slack, botToken: '${KEY}', apiRoot: '<mock>/api', to: C1",
    pointer: "/text",
    limit: 4000,
    success: r#"{"ok":true,"ts":"17.01"}"#,
};
const SLACK_HOOK: Kind = Kind {
    name: "slack-hook",
    declared: "type: slack, webhookUrl: '<mock>/services/${KEY}'",
    success: r#""ok""#,
    ..SLACK
};
const DISCORD: Kind = Kind {
    name: "discord",
    declared: "type: discord, botToken: '${KEY}', apiRoot: '<mock>/api', to: 1100000000000000001",
    pointer: "/content",
    limit: 2000,
    success: r#"{"id":"77"}"#,
};
const DISCORD_HOOK: Kind =
    Kind { name: "discord-hook", declared: "type: discord, webhookUrl: '<mock>/webhooks/5/${KEY}'", ..DISCORD };
const WHATSAPP: Kind = Kind {
    name: "whatsapp",
    declared: "type: whatsapp, accessToken: '${KEY}', phoneNumberId: 1060, apiRoot: '<mock>/v25.0', to: '+15550100'",
    pointer: "/text/body",
    limit: 4096,
    success: r#"{"messages":[{"id":"wamid.1"}]}"#,
};
const NTFY: Kind = Kind {
    name: "ntfy",
    declared: "type: ntfy, accessToken: '${KEY}', apiRoot: '<mock>', to: alerts, title: Café, priority: 4",
    pointer: "/message",
    limit: 4095,
    success: r#"{"id":"n1"}"#,
};
const KINDS: [Kind; 6] = [SLACK, SLACK_HOOK, DISCORD, DISCORD_HOOK, WHATSAPP, NTFY];

impl Kind {
    fn start(&self, action: &str) -> Gateway {
        let gateway = declaring(self.declared).action(action).start();
        let success = self.success();
        answer_with(&gateway, move |_| success.clone());
        gateway
    }

    fn success(&self) -> Answer {
        Answer::json(200, serde_json::from_str(self.success).unwrap())
    }

    fn texts(&self, gateway: &Gateway) -> Vec<String> {
        calls(gateway).iter().map(|call| call.json.pointer(self.pointer).unwrap().as_str().unwrap().into()).collect()
    }

    /// The one request that this action makes of this text.
    fn request(&self, action: &str, text: &str) -> Call {
        let gateway = self.start(action);
        gateway.accept("in", json!({ "text": text }));
        gateway.wait_for_job("done");
        let [call] = calls(&gateway).try_into().unwrap();
        call
    }
}

fn declaring(channel: &str) -> Gateway {
    let channels = format!("channels: {{ out: {{ {channel} }} }}");
    Gateway::new().file(".env", &format!("KEY={CREDENTIAL}")).file("rules/out.yaml", &channels)
}

// The mock takes a path that ends in `/messages` for a model's, so a channel is heard by one of two services.

fn answer_with(gateway: &Gateway, answer: impl Fn(&Call) -> Answer + Clone + Send + 'static) {
    gateway.mock.sink.answer_with(answer.clone());
    gateway.mock.model.answer_with(answer);
}

fn script(gateway: &Gateway, answers: &[Answer]) {
    gateway.mock.sink.script(answers.to_vec());
    gateway.mock.model.script(answers.to_vec());
}

fn calls(gateway: &Gateway) -> Vec<Call> {
    [gateway.mock.sink.calls(), gateway.mock.model.calls()].concat()
}
