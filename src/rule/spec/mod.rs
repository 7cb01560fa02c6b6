//! Rule files as people write them. These types parse the files, and their doc comments are the editor's help.

mod endpoint;
mod flow;
mod mapping;
mod settings;
mod source;
mod test;

use std::borrow::Cow;
use std::num::{NonZeroU32, NonZeroU64};

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use sha2::{Digest, Sha256};

use crate::channel::ChannelSpec;
use crate::diag::nearest;
use crate::document::{Kind, List, Node, Period, Spanned, Switchable, nested};
pub use crate::document::{SecretSpec, TextOrNumber};
use crate::inline_schema;
use crate::lang::condition::OPERATORS;

use super::step::StepSpec;
pub use endpoint::*;
pub use flow::*;
pub use mapping::*;
pub use settings::*;
pub use source::*;
pub use test::*;

/// A text, and where it was written.
pub type Name = Spanned<String>;

/// An openclaw rule file.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RuleFile {
    /// For editors; see `openclaw rules schema`.
    #[serde(rename = "$schema")]
    pub schema: Option<String>,
    /// The file's parameters, read as `${options.NAME}`.
    pub options: IndexMap<String, OptionSpec>,
    /// Webhook paths with a verification or a body limit of their own.
    pub endpoints: IndexMap<String, Spanned<EndpointSpec>>,
    /// What fetches events. Each one's name is the path on which they arrive.
    pub sources: IndexMap<String, Spanned<SourceSpec>>,
    /// Chat destinations that `openclaw.json` has no key for.
    pub channels: IndexMap<String, Spanned<ChannelSpec>>,
    /// Presets to take.
    #[serde(rename = "use")]
    pub uses: List<UseSpec>,
    /// Tried in order of `priority`, and then as they are written.
    pub rules: List<Spanned<RuleEntry>>,
    /// Run by `openclaw rules test`.
    pub tests: List<Spanned<TestSpec>>,
    /// In one file at most.
    pub settings: Option<Spanned<Settings>>,
}

/// A parameter of the file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OptionSpec {
    /// What it is for.
    pub about: Option<String>,
    /// Its value when `with` gives none.
    pub default: Option<Node>,
    /// What the value, or each item of a list, may be.
    pub values: Option<List<String>>,
    /// What it may not be, in any case.
    pub except: Option<Vec<String>>,
    /// For a map of maps: the keys that each may have.
    pub each: Option<IndexMap<String, OptionSpec>>,
}

/// A preset to take.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UseSpec {
    /// `openclaw rules preset` lists them.
    pub preset: Name,
    /// Goes in front of the preset's rule ids, so that it can be used twice.
    pub id: Option<Name>,
    /// Values for the preset's options.
    pub with: Option<Node>,
}

/// A short name for what is written, whatever the order of its keys.
pub fn digest(node: &Node) -> String {
    let mut content = node.to_json();
    content.sort_all_objects();
    hex::encode(&Sha256::digest(content.to_string())[..6])
}

/// An item of `rules`.
pub enum RuleEntry {
    /// With a digest of its content, if it has no `id`, and how the keys that it recalls start.
    Rule(Box<RuleSpec>, Option<String>, Vec<String>),
    Mapping(Box<MappingSpec>),
}

/// Rhai can put a function's name together.
fn computes_a_name(text: &str) -> bool {
    text.contains("Fn(")
}

pub fn may_recall(text: &str) -> bool {
    text.contains("recall") || computes_a_name(text)
}

/// The first word of each, or nothing for one that is computed.
fn recalled_keys(node: &Node) -> Vec<String> {
    match node.as_text() {
        Some(text) if !may_recall(text) => Vec::new(),
        Some(text) if computes_a_name(text) => vec![String::new()],
        Some(text) => {
            let calls = crate::pattern!(r#"\brecall\b(?:[\s(]*["'`]([\w-]*))?"#).captures_iter(text);
            calls.map(|call| call.get(1).map_or("", |word| word.as_str()).to_owned()).collect()
        }
        None => node.entries().iter().map(|entry| &entry.value).chain(node.items()).flat_map(recalled_keys).collect(),
    }
}

impl<'de> Deserialize<'de> for RuleEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = Node::deserialize(deserializer)?;
        // By the list rather than the exact key, so that a misspelt `actions` gets the right hint.
        let has_actions = node.entries().iter().any(|entry| {
            ["actions", "steps"].contains(&entry.key.as_str())
                || matches!(entry.value.kind(), Kind::List(_)) && nearest(&entry.key, ["actions", "steps"]).is_some()
        });
        let digest = || digest(&node.without(&["about", "because", "priority", "enabled"]));
        if has_actions {
            Ok(Self::Rule(nested(&node)?, node.get("id").is_none().then(digest), recalled_keys(&node)))
        } else {
            nested(&node).map(Self::Mapping)
        }
    }
}

inline_schema!(RuleEntry, |generator| {
    json_schema!({ "anyOf": [generator.subschema_for::<RuleSpec>(), generator.subschema_for::<MappingSpec>()] })
});

/// A rule: what to match, and what to do.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RuleSpec {
    /// Names the rule in tests, logs and job events.
    pub id: Option<Name>,
    /// What it is for; shown by `openclaw rules list`.
    pub about: Option<String>,
    /// The history's sentence for a miss on each field, such as `payload.action` or `when`. `{{found}}` is the value.
    pub because: Option<IndexMap<String, String>>,
    /// Higher is tried first. Default 0.
    pub priority: Option<i32>,
    /// Every key given must hold.
    #[serde(rename = "match")]
    pub matcher: Option<MatchSpec>,
    /// Runs the rule once for each item of this list. `$` is a payload that is a list itself.
    pub for_each: Option<Name>,
    /// Names for Rhai expressions, read as `vars.NAME` and `{{@vars.NAME}}`.
    pub vars: Option<IndexMap<String, Name>>,
    /// A Rhai expression that must be true; the same as `match.when`.
    pub when: Option<Name>,
    /// One firing for each key.
    pub dedupe: Option<Switchable<DedupeSpec>>,
    /// How long a failing job is tried. Default: backoff for 24 hours.
    pub retry: Option<Switchable<RetrySpec>>,
    /// A job that is still not done after this long is given up.
    pub max_age: Option<Switchable<Period>>,
    /// How many of the rule's jobs run at once.
    pub concurrency: Option<Switchable<NonZeroU32>>,
    /// Lets later rules see a webhook that this one matched.
    #[serde(rename = "continue")]
    pub continues: Option<bool>,
    /// For `schedule`, `during` and `date`. Default: the user's.
    pub timezone: Option<Name>,
    /// An empty list ignores the event on purpose.
    #[serde(default)]
    pub actions: List<StepSpec>,
    /// In place of `actions`: they run one after another, and each sees the results of those before it.
    pub steps: Option<Spanned<List<StepSpec>>>,
    /// A `match`, or a list of them, that ends a flow. A field's value may be a template.
    pub cancel_on: Option<Node>,
    /// One flow at a time for each key.
    pub singleton: Option<Spanned<SingletonSpec>>,
    /// Fires when so many events have come within a period.
    pub threshold: Option<Spanned<ThresholdSpec>>,
    /// Fires when matching events have stopped.
    pub absent: Option<Spanned<AbsentSpec>>,
    /// `false` loads and checks the rule, but never fires it.
    pub enabled: Option<bool>,
    /// The rule is left out unless this option is set, and is neither `false` nor empty.
    pub needs_option: Option<Name>,
    /// A script that may change the actions, or skip them.
    pub transform: Option<ScriptSpec>,
    /// Collects events, and fires once for all of them.
    pub batch: Option<Switchable<BatchSpec>>,
    /// At most so many firings, tokens or dollars in any such period.
    pub limit: Option<Switchable<Spanned<LimitSpec>>>,
    /// A cron line, or hours such as `MON-FRI 09:00-17:00`. Firings wait until the clock matches it.
    pub during: Option<Switchable<Name>>,
}

/// The conditions that an event must meet.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MatchSpec {
    /// The event's name or family, or a list of them. Default `webhook`.
    pub event: Option<Spanned<List<Name>>>,
    /// The path under `hooks.path`, or a list of them.
    pub path: Option<Spanned<List<Name>>>,
    /// The request's method, or a list of them. Its endpoint's `methods` must let it in.
    pub method: Option<Spanned<List<Method>>>,
    /// `payload.source` is this text.
    pub source: Option<Name>,
    /// Conditions on headers, whose names ignore case.
    #[schemars(with = "Option<Conditions>")]
    pub headers: Option<Node>,
    /// Conditions on the URL's parameters.
    #[schemars(with = "Option<Conditions>")]
    pub query: Option<Node>,
    /// Keys are paths such as `a.b[0]`, or JSONPaths that start with `$`.
    #[schemars(with = "Option<Conditions>")]
    pub payload: Option<Node>,
    /// Each of these must match.
    pub all: Option<List<MatchSpec>>,
    /// One of these must match.
    pub any: Option<List<MatchSpec>>,
    /// This must not match.
    pub not: Option<Box<Spanned<MatchSpec>>>,
    /// A Rhai expression that must be true.
    pub when: Option<Name>,
    /// A cron line. It is an event of its own: such a rule matches nothing else.
    pub schedule: Option<Name>,
    /// The owner's `/NAME ARGS` in a chat.
    pub command: Option<Name>,
    /// Hours such as `22:00-07:00` or `MON-FRI 09:00-17:00`, or a cron line.
    pub time: Option<Name>,
}

/// Stands for a map of conditions in the schema; `lang::condition` reads them.
struct Conditions;

inline_schema!(Conditions, |_| {
    let operators: serde_json::Map<_, _> = OPERATORS
        .into_iter()
        .map(|(name, about)| (name.to_owned(), serde_json::json!({ "description": about })))
        .collect();
    json_schema!({
        "type": "object",
        "additionalProperties": {
            "description": "A value, a list of values, or a map of operators.",
            "anyOf": [
                { "type": ["string", "number", "boolean", "null", "array"] },
                { "type": "object", "properties": operators, "additionalProperties": false },
            ],
        },
    })
});

/// How repeats are recognised.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DedupeSpec {
    /// A template. Without one the whole rule is one key.
    pub key: Option<Name>,
    /// A template. With one, a key also fires again whenever this differs from the last time.
    pub value: Option<Name>,
    /// A key fires again once it has not been seen for this long. Default 24h.
    #[serde(rename = "for")]
    pub window: Option<Period>,
}

/// How long a failing job is tried.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetrySpec {
    /// Tries in all, the first included.
    pub attempts: Option<NonZeroU32>,
    /// How long to keep trying.
    #[serde(rename = "for")]
    pub window: Option<Period>,
}

/// How events are collected.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BatchSpec {
    /// A template. Without one the whole rule is one batch.
    pub key: Option<Name>,
    /// Fires once no event has come for this long.
    pub quiet: Option<Period>,
    /// Fires this long after the first event.
    pub window: Option<Period>,
    /// Fires at so many events. Default 1000.
    pub max: Option<NonZeroU32>,
    /// `latest` says that only the latest event matters. Default `all`.
    pub keep: Option<Kept>,
}

/// The events of a batch that its actions are for.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kept {
    All,
    Latest,
}

/// A cap on runs, tokens or money in a period.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LimitSpec {
    /// A template. Without one the whole rule has one limit.
    pub key: Option<Name>,
    /// So many firings in each period.
    pub runs: Option<NonZeroU32>,
    /// So many of a model's tokens in each period.
    pub tokens: Option<NonZeroU64>,
    /// In dollars, by the models' `cost` in openclaw.json.
    pub cost: Option<f64>,
    /// The period.
    pub per: Period,
    /// What becomes of the events over it.
    pub overflow: Option<crate::event::storm::Overflow>,
    /// `true` has you told when an event finds no room.
    pub notice: Option<bool>,
}

/// A JavaScript or TypeScript function.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScriptSpec {
    /// Found from this file; for `hooks.mappings`, inside `hooks.transformsDir`.
    pub module: Name,
    /// Default: the default export.
    pub export: Option<String>,
}
