//! The rules, and the events that go through them.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::record::Service;

pub const SECRET: &str = "faults-secret-6b1e4d8a2c";
pub const SENDERS: usize = 16;

/// How many jobs of one kind a node runs at once.
pub const SLOTS: usize = 8;
pub const POOL: usize = 2;
pub const LARGEST_BATCH: usize = 10;
pub const CAP: usize = 5;
/// So many firings in [`PACE_PERIOD`].
pub const PACE: usize = 2;
pub const PACE_PERIOD: Duration = Duration::from_secs(1);

/// Each is one rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flow {
    Plain,
    Pooled,
    Capped,
    Message,
    Batched,
    Paced,
    Agent,
}

impl Flow {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Where each of its events must arrive.
    pub fn services(self) -> &'static [Service] {
        match self {
            Self::Plain | Self::Pooled | Self::Capped => &[Service::Http],
            Self::Message | Self::Batched | Self::Paced => &[Service::Chat],
            Self::Agent => &[Service::Model, Service::Chat],
        }
    }

    pub fn is_ordered(self) -> bool {
        self.services() != [Service::Http]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub id: usize,
    pub flow: Flow,
    pub key: usize,
}

impl Event {
    /// An ordered key has one sender, who waits for each acknowledgement: that makes the ids its order.
    pub fn sender(&self) -> usize {
        (if self.flow.is_ordered() { self.key } else { self.id }) % SENDERS
    }

    pub fn body(&self) -> String {
        let Self { id, flow, key } = self;
        let chat = (*flow as usize + 1) * 1_000_000 + key;
        serde_json::json!({ "flow": flow.name(), "key": key, "chat": chat, "mark": mark(*id) }).to_string()
    }
}

/// How a text names an event.
pub fn mark(id: usize) -> String {
    format!("event#{id}")
}

pub fn marked_in(text: &str) -> Vec<usize> {
    let number = |rest: &str| rest.split(|next: char| !next.is_ascii_digit()).next()?.parse().ok();
    text.split("event#").skip(1).filter_map(number).collect()
}

pub fn events(seed: u64, count: usize) -> Vec<Event> {
    let mut random = StdRng::seed_from_u64(seed);
    let event = |id: usize| {
        // Some keys give way to new ones, so that limits fill all through a run and sessions stay short.
        let (flow, key) = match random.random_range(0..100) {
            0..50 => (Flow::Plain, 0),
            50..54 => (Flow::Pooled, 0),
            54..59 => (Flow::Capped, id / 200),
            59..77 => (Flow::Message, random.random_range(0..64)),
            77..92 => (Flow::Batched, random.random_range(0..2) + id / 500 * 2),
            92..95 => (Flow::Paced, id / 200),
            _ => (Flow::Agent, random.random_range(0..16) + id / 3000 * 16),
        };
        Event { id, flow, key }
    };
    (0..count).map(event).collect()
}

/// Editions differ in a text, and in a rule that comes and goes.
pub fn rules(mocks: &str, is_shared: bool, edition: usize) -> String {
    let store = if is_shared { "store: '${DATABASE_URL}', " } else { "" };
    let http = format!("http: {{ url: '{mocks}/${{PROCESS}}/http', body: '{{{{mark}}}}', timeout: 5s }}");
    let send = |text| format!("send: {{ channel: telegram, to: '{{{{chat}}}}', text: 'Edition {edition}: {text}' }}");
    let agent = "agent: { instructions: Answer., message: '{{mark}}', sessionKey: 'hook:faults:{{key}}', \
        sessionMode: persistent, channel: telegram, to: '{{chat}}', wakeMode: next-heartbeat, timeoutSeconds: 5 }";
    let by_key = |setting: &str, rest: String| format!("{setting}: {{ key: '{{{{key}}}}', {rest} }}");
    let rule = |name: &str, pacing: &str, action: &str| {
        let matching = format!("match: {{ path: in, payload: {{ flow: {name} }} }}");
        format!("  - id: {name}\n    {matching}\n    {pacing}\n    actions:\n      - {action}\n")
    };
    let slots = format!("agent: {SLOTS}, send: {SLOTS}, http: {SLOTS}");
    let (one, all) = (send("{{mark}}"), send("{{#each @batch}} {{mark}}{{/each}}"));
    [
        format!("settings: {{ {store}chat: false, concurrency: {{ {slots} }} }}\n"),
        format!("endpoints: {{ in: {{ verify: {{ scheme: github, secret: {SECRET} }} }} }}\nrules:\n"),
        if edition % 2 == 1 { rule("idle", "", &one) } else { String::new() },
        rule("plain", "", &http),
        rule("pooled", &format!("concurrency: {POOL}"), &http),
        rule("capped", &by_key("limit", format!("runs: {CAP}, per: 7d, overflow: drop")), &http),
        rule("message", "", &one),
        rule("batched", &by_key("batch", format!("window: 500ms, max: {LARGEST_BATCH}")), &all),
        rule("paced", &by_key("limit", format!("runs: {PACE}, per: {}s", PACE_PERIOD.as_secs())), &one),
        rule("agent", "", agent),
    ]
    .concat()
}
