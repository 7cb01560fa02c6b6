use std::borrow::Cow;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use super::Name;
use crate::document::{List, Node, Period, Spanned, nested};
use crate::event::Trust;
use crate::inline_schema;

/// One event, or `events` in a row, and what the rules must make of it.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TestSpec {
    /// Shown in the report.
    pub name: Option<String>,
    /// A webhook on this path.
    pub path: Option<String>,
    /// Default POST.
    pub method: Option<super::Method>,
    /// For an event that is no webhook: its name, or that with its trust.
    pub event: Option<TestEvent>,
    /// The request's headers.
    #[schemars(with = "Option<IndexMap<String, Node>>")]
    pub headers: Option<IndexMap<String, String>>,
    /// The URL's parameters.
    #[schemars(with = "Option<IndexMap<String, Node>>")]
    pub query: Option<IndexMap<String, String>>,
    /// Under a `content-type` other than JSON, a text is the body as it is sent.
    pub payload: Option<Node>,
    /// Found from this file.
    pub payload_file: Option<Name>,
    /// Each takes the keys above, which are its defaults, and `at`.
    pub events: Option<List<Spanned<TestSpec>>>,
    /// In `events`: how long after the test's start it arrives.
    pub at: Option<Period>,
    /// How long after its start the clock stops. Default: when every batch has closed.
    pub until: Option<Period>,
    /// The clock at the start, such as `2026-01-05T09:00:00Z`.
    pub now: Option<Name>,
    /// Values for this file's options.
    pub with: Option<Node>,
    /// What each step of a flow gives, by its id.
    pub results: Option<IndexMap<String, Node>>,
    /// The steps that fail, each with a message or `{ message, status }`.
    pub errors: Option<IndexMap<String, Node>>,
    /// The memory at the start.
    pub state: Option<IndexMap<String, Node>>,
    /// What must come of it.
    pub expect: Option<Expectation>,
}

/// An event, by name or in full.
#[derive(Clone)]
pub struct TestEvent(pub EventSpec);

/// An event other than a webhook.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EventSpec {
    /// The event's name.
    pub name: String,
    /// Whose text it holds.
    pub trust: Option<Trust>,
    /// The paths that its outside text came from.
    pub origins: Option<List<String>>,
    /// The session that it belongs to.
    pub session_key: Option<String>,
    /// The agent that it belongs to.
    pub agent_id: Option<String>,
}

impl<'de> Deserialize<'de> for TestEvent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = Node::deserialize(deserializer)?;
        match node.as_text() {
            Some(name) => Ok(Self(EventSpec { name: name.to_owned(), ..EventSpec::default() })),
            None => nested(&node).map(Self),
        }
    }
}

inline_schema!(
    TestEvent,
    |generator| json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<EventSpec>()] })
);

/// What a test must find.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    /// The ids of the rules that fire, in order.
    pub rules: Option<List<Name>>,
    /// The HTTP status.
    pub status: Option<u16>,
    /// How many events are still held at the end.
    pub held: Option<u32>,
    /// How many flows still wait.
    pub waiting: Option<u32>,
    /// Remembered values, by key. Null is none.
    pub state: Option<IndexMap<String, Node>>,
    /// How many a limit or a `singleton` dropped.
    pub dropped: Option<u32>,
    /// On a gate: `allow`, `deny`, `ask`, or conditions on `allow`, `ask`, `reason`, `rules` and `payload`.
    pub decision: Option<Node>,
    /// Every action, in order, as `TYPE: { FIELD: CONDITION }`.
    pub actions: Option<Node>,
}
