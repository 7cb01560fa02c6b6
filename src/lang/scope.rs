use std::sync::{Arc, LazyLock};

use jiff::tz::TimeZone;
use serde_json::{Map, Value};

use crate::event::Event;

static NO_FIELDS: LazyLock<Arc<Value>> = LazyLock::new(|| Arc::new(Map::new().into()));

/// The values that one rule's conditions, expressions and templates can see.
pub struct Scope<'a> {
    pub event: &'a Event,
    /// The event's payload, narrowed to the current item under `forEach`.
    pub payload: &'a Arc<Value>,
    pub vars: Arc<Value>,
    pub timezone: &'a TimeZone,
    /// When a batch fires, its events, oldest first.
    pub batch: &'a [Scope<'a>],
    /// In a flow, the results and the errors of its earlier steps.
    pub steps: &'a Arc<Value>,
    pub errors: &'a Arc<Value>,
    /// The event's time; in a flow, that of the step.
    pub time: jiff::Timestamp,
    /// Whether it sees the headers and parameters that are not stored.
    pub sees_unstored: bool,
    /// For an event that was held, whether `vars.transform` is what a transform returned.
    pub is_transformed: bool,
}

impl<'a> Scope<'a> {
    pub fn new(event: &'a Event, payload: &'a Arc<Value>, timezone: &'a TimeZone) -> Self {
        Self {
            event,
            payload,
            vars: NO_FIELDS.clone(),
            is_transformed: false,
            timezone,
            batch: &[],
            steps: &NO_FIELDS,
            errors: &NO_FIELDS,
            time: event.time,
            sees_unstored: false,
        }
    }

    /// For a `match` and a `respond`.
    pub fn with_unstored(&self) -> Self {
        Self { sees_unstored: true, vars: self.vars.clone(), ..*self }
    }

    pub fn unstored(&self) -> Option<&'a crate::event::Unstored> {
        self.event.request.as_ref()?.unstored.as_deref()
    }

    pub fn headers(&self) -> &'a Arc<Value> {
        self.event.request.as_ref().map_or(&NO_FIELDS, |request| request.headers(self.sees_unstored))
    }

    pub fn query(&self) -> &'a Arc<Value> {
        self.event.request.as_ref().map_or(&NO_FIELDS, |request| request.query(self.sees_unstored))
    }

    /// `@batch`: with none, the event is a batch of one.
    pub fn members(&self) -> &[Self] {
        if self.batch.is_empty() { std::slice::from_ref(self) } else { self.batch }
    }

    /// One of `@batch` by itself. In a flow it has the step's results and time.
    pub fn for_member(&self, member: &Self) -> Self {
        let has_own_time = self.batch.last().is_some_and(|latest| latest.time != self.time);
        let time = if has_own_time { self.time } else { member.time };
        Self { steps: self.steps, errors: self.errors, time, vars: member.vars.clone(), ..*member }
    }

    /// ISO 8601 in UTC, with milliseconds.
    pub fn now(&self) -> String {
        format!("{:.3}", self.time)
    }

    pub fn set_var(&mut self, name: &str, value: Value) {
        Arc::make_mut(&mut self.vars)[name] = value;
    }
}
