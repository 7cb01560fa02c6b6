//! What the open `each` and `with` blocks range over. Handlebars copies a block's items, several times, so it gets
//! only a handle for each: a negative number, which no `@index` or `@key` is.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::prepass::MAX_NESTING;

/// A value of the scope, or one that a function made.
#[derive(Clone)]
pub enum Item<'a> {
    Borrowed(&'a Value),
    Made(Arc<Value>),
}

impl<'a> Item<'a> {
    /// The part that `find` picks.
    pub fn part(&self, find: impl for<'v> Fn(&'v Value) -> Option<Cow<'v, Value>>) -> Option<Cow<'a, Value>> {
        match self {
            Self::Borrowed(value) => find(value),
            Self::Made(value) => find(value).map(|found| Cow::Owned(found.into_owned())),
        }
    }
}

impl<'a> From<Cow<'a, Value>> for Item<'a> {
    fn from(value: Cow<'a, Value>) -> Self {
        match value {
            Cow::Borrowed(value) => Self::Borrowed(value),
            Cow::Owned(value) => Self::Made(value.into()),
        }
    }
}

/// The items of the latest block at each depth.
#[derive(Default)]
pub struct Blocks<'a>([Vec<Item<'a>>; MAX_NESTING]);

impl<'a> Blocks<'a> {
    /// Gives the handles.
    pub fn open(&mut self, depth: usize, items: Vec<Item<'a>>) -> Vec<Value> {
        let handles = (0..items.len()).map(|position| (!((position * MAX_NESTING + depth) as i64)).into()).collect();
        self.0[depth] = items;
        handles
    }

    /// Gives the list or the map with a handle for each of its values, or null for anything else.
    pub fn open_each(&mut self, depth: usize, subject: Cow<'a, Value>) -> Value {
        let keys = subject.as_object().map(|fields| Vec::from_iter(fields.keys().cloned()));
        let made = |value: Value| Item::Made(value.into());
        let items = match subject {
            Cow::Borrowed(Value::Array(items)) => items.iter().map(Item::Borrowed).collect(),
            Cow::Borrowed(Value::Object(fields)) => fields.values().map(Item::Borrowed).collect(),
            Cow::Owned(Value::Array(items)) => items.into_iter().map(made).collect(),
            Cow::Owned(Value::Object(fields)) => fields.into_values().map(made).collect(),
            _ => return Value::Null,
        };
        let handles = self.open(depth, items);
        match keys {
            Some(keys) => keys.into_iter().zip(handles).collect(),
            None => handles.into(),
        }
    }

    pub fn get(&self, handle: &Value) -> Option<Item<'a>> {
        let number = usize::try_from(!handle.as_i64()?).ok()?;
        self.0[number % MAX_NESTING].get(number / MAX_NESTING).cloned()
    }
}
