//! The lists and maps that a render has in hand. Handlebars copies what it is given, several times, so it gets only
//! handles: for a block's item a negative number, which no `@index` or `@key` is, and for an argument a list of one.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::prepass::MAX_NESTING;
use crate::event::json::memory_of;

/// For all that functions have made and that is still in use.
const MAX_MADE_BYTES: usize = 160 << 20;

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

/// What the handles stand for.
#[derive(Default)]
pub struct Handles<'a> {
    /// Those of the latest block at each depth.
    items: [Vec<Item<'a>>; MAX_NESTING],
    /// For each of those, the bytes that are its own.
    made: [usize; MAX_NESTING],
    /// Of the tag under way, each with the bytes that are its own.
    arguments: Vec<(Cow<'a, Value>, usize)>,
}

impl<'a> Handles<'a> {
    /// Gives what stands for the value until it is taken.
    pub fn pass(&mut self, value: Cow<'a, Value>) -> Value {
        if !value.is_array() && !value.is_object() {
            return value.into_owned();
        }
        let bytes = if let Cow::Owned(value) = &value { memory_of(value) } else { 0 };
        self.arguments.push((value, bytes));
        vec![self.arguments.len() - 1].into()
    }

    pub fn check_size(&self) -> Result<(), String> {
        let in_use = self.made.iter().chain(self.arguments.iter().map(|(_, bytes)| bytes)).sum::<usize>();
        let most = MAX_MADE_BYTES >> 20;
        if in_use > MAX_MADE_BYTES { Err(format!("the template's helpers would hold over {most} MiB")) } else { Ok(()) }
    }

    /// A helper takes its last argument first.
    pub fn take(&mut self, passed: &Value) -> Cow<'a, Value> {
        let taken = passed[0].as_u64().and_then(|position| self.arguments.drain(position as usize..).next());
        taken.map_or_else(|| Cow::Owned(passed.clone()), |(value, _)| value)
    }

    /// Ends the blocks at this depth and below it.
    pub fn close(&mut self, depth: usize) {
        self.items[depth..].fill_with(Vec::new);
        self.made[depth..].fill(0);
    }

    /// Gives the handles.
    pub fn open(&mut self, depth: usize, items: Vec<Item<'a>>) -> Vec<Value> {
        let handles = (0..items.len()).map(|position| (!((position * MAX_NESTING + depth) as i64)).into()).collect();
        self.made[depth] =
            items.iter().map(|item| if let Item::Made(value) = item { memory_of(value) } else { 0 }).sum();
        self.items[depth] = items;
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
        self.items[number % MAX_NESTING].get(number / MAX_NESTING).cloned()
    }
}
