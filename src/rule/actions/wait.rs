//! `wait` and a flow's `ask`.

use std::borrow::Cow;
use std::time::Duration;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use serde_json::json;

use super::send::{SendSpec, SendTemplate};
use super::{Effect, JobTemplate};
use crate::diag::Span;
use crate::document::{List, Node, Period, nested};
use crate::event::Action;
use crate::event::action::Question;
use crate::event::flow::Awaited;
use crate::event::plan::Fault;
use crate::inline_schema;
use crate::lang::clock::Clock;
use crate::lang::functions::read_time;
use crate::lang::template::Template;
use crate::lang::value::truncate;
use crate::rule::compile::Compiler;
use crate::rule::listener::Listener;
use crate::rule::render::Renderer;
use crate::rule::spec::{Name, TextOrNumber};

const EVENT_TIMEOUT: Duration = Duration::from_secs(7 * 86_400);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(86_400);
const MAX_CHOICES: usize = 20;

/// A short form, or the same with its keys.
pub enum TextOr<T> {
    Text(Name),
    Keys(T),
}

impl<'de, T: serde::de::DeserializeOwned> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = Node::deserialize(deserializer)?;
        if node.entries().is_empty() { nested(&node).map(Self::Text) } else { nested(&node).map(Self::Keys) }
    }
}

inline_schema!(
    TextOr<WaitSpec>,
    |generator| json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<WaitSpec>()] })
);
inline_schema!(
    TextOr<AskSpec>,
    |generator| json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<AskSpec>()] })
);

/// A time or an event to wait for.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitSpec {
    /// A time. A cron line or `07:00` means its next occurrence.
    pub until: Option<Name>,
    /// A `match`, in which a field's value may be a template.
    #[serde(rename = "for")]
    pub event: Option<Node>,
    /// With `for`. Default 7d.
    pub timeout: Option<Period>,
}

/// A question for the owner.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AskSpec {
    /// The question.
    pub text: Name,
    /// Default: yes and no, which give `true` and `false`.
    pub choices: Option<List<Name>>,
    /// Default `last`.
    pub channel: Option<Name>,
    /// The chat on that channel.
    #[schemars(with = "Option<TextOrNumber>")]
    pub to: Option<Name>,
    /// As for `send`.
    pub thread: Option<crate::document::Switchable<Name>>,
    /// As for `send`.
    #[schemars(with = "Option<List<TextOrNumber>>")]
    pub mention: Option<List<Name>>,
    /// Default 24h.
    pub timeout: Option<Period>,
}

/// A compiled `wait`.
pub enum WaitTemplate {
    Delay(Template),
    Until(Template),
    Event(Listener, Duration),
}

/// A compiled `ask` of a flow.
pub struct QuestionTemplate {
    message: SendTemplate,
    pub choices: Vec<String>,
    pub timeout: Duration,
}

impl WaitTemplate {
    /// How far apart two flows can begin to wait, and still go on together. `None` if there is no bound.
    pub fn gathers_for(&self) -> Option<Duration> {
        match self {
            Self::Delay(delay) => delay.is_fixed().then_some(Duration::ZERO),
            // The day on which the clocks go back has 25 hours.
            Self::Until(time) => {
                crate::pattern!(r"^\s*\d\d?:\d\d\s*$").is_match(&time.source).then_some(Duration::from_hours(25))
            }
            Self::Event(_, timeout) => Some(*timeout),
        }
    }
}

pub fn parse_period(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text)
        .map_err(|_| format!("`{}` is not a period such as `5m` or `2d`", truncate(text, 60)))
}

fn time_from(text: &str, now: Timestamp, zone: &jiff::tz::TimeZone) -> Result<Timestamp, String> {
    let next = || Clock::parse_time(text, zone).ok()?.next_after(now);
    // As Unix seconds, `0700` would be a time that is long past.
    let is_small_number = text.trim().parse::<f64>().is_ok_and(|number| number < 1e8);
    let time = read_time(&text.into(), zone).filter(|_| !is_small_number).or_else(next);
    time.ok_or_else(|| format!("`{}` is not a time, a time of day or a cron line", truncate(text, 60)))
}

fn after(now: Timestamp, wait: Duration) -> Timestamp {
    now.checked_add(wait).unwrap_or(Timestamp::MAX)
}

impl Compiler<'_> {
    pub(super) fn wait(&mut self, spec: TextOr<WaitSpec>, span: &Span) -> Option<WaitTemplate> {
        if self.earlier.is_none() {
            self.refuse_outside_flow("wait", span);
        }
        match spec {
            TextOr::Text(delay) => {
                let template = self.word(&delay)?;
                if template.is_fixed() {
                    self.check(parse_period(&template.source), "bad-value", &delay.span);
                }
                Some(WaitTemplate::Delay(template))
            }
            TextOr::Keys(WaitSpec { until: Some(until), event: None, timeout: None }) => {
                let template = self.word(&until)?;
                if template.is_fixed() {
                    self.check(
                        time_from(&template.source, Timestamp::UNIX_EPOCH, &self.timezone),
                        "bad-value",
                        &until.span,
                    );
                }
                Some(WaitTemplate::Until(template))
            }
            TextOr::Keys(WaitSpec { until: None, event: Some(event), timeout }) => Some(WaitTemplate::Event(
                self.listener(&event, false)?,
                timeout.map_or(EVENT_TIMEOUT, |timeout| timeout.0),
            )),
            TextOr::Keys(_) => {
                self.check(Err("`wait` takes a period, `until`, or `for` with its `timeout`".into()), "bad-value", span)
            }
        }
    }

    pub(super) fn question(&mut self, spec: TextOr<AskSpec>, span: &Span) -> Option<QuestionTemplate> {
        let AskSpec { text, choices, channel, to, thread, mention, timeout } = match spec {
            TextOr::Text(text) => {
                AskSpec { text, choices: None, channel: None, to: None, thread: None, mention: None, timeout: None }
            }
            TextOr::Keys(keys) => keys,
        };
        let choices: Vec<_> =
            choices.iter().flat_map(|all| all.iter()).map(|choice| choice.trim().to_owned()).collect();
        let distinct: std::collections::HashSet<_> = choices.iter().map(|choice| choice.to_lowercase()).collect();
        let is_odd = |choice: &String| choice.is_empty() || choice.contains("{{") || choice.contains(char::is_control);
        if choices.len() > MAX_CHOICES || distinct.len() < choices.len() || choices.iter().any(is_odd) {
            self.problems.error_at(
                span,
                "bad-value",
                format!("`choices` are at most {MAX_CHOICES} different, fixed texts"),
            );
        }
        let message = self.send(SendSpec { channel, to, text, thread, mention, markdown: None })?;
        Some(QuestionTemplate { message, choices, timeout: timeout.map_or(ANSWER_TIMEOUT, |timeout| timeout.0) })
    }
}

impl WaitTemplate {
    pub(super) fn render(&self, renderer: &mut Renderer) -> Result<Effect, Fault> {
        let (now, zone) = (renderer.scope.time, renderer.scope.timezone);
        let until = match self {
            Self::Delay(delay) => parse_period(&renderer.whole(delay, "the period")?).map(|delay| after(now, delay)),
            Self::Until(time) => time_from(&renderer.whole(time, "`until`")?, now, zone),
            Self::Event(listener, timeout) => {
                let ((key, values), until) = (listener.render(renderer)?, after(now, *timeout));
                return Ok(Effect::Wait(Awaited::Event { key, until }, json!({ "for": values, "until": until })));
            }
        };
        let until = until.map_err(Fault::Refused)?;
        Ok(Effect::Wait(Awaited::Time { until }, json!({ "until": until })))
    }
}

impl QuestionTemplate {
    pub fn target(&self) -> crate::rule::target::Target {
        self.message.target()
    }

    pub(super) fn render(&self, renderer: &mut Renderer) -> Result<Effect, Fault> {
        let mut action = self.message.job(renderer)?;
        if let Action::Send(message) = &mut action {
            message.question = Some(Question { choices: self.choices.clone(), ..Question::default() });
        }
        let until = after(renderer.scope.time, self.timeout);
        Ok(Effect::Question(action, Awaited::Answer { choices: self.choices.clone(), until }))
    }
}
