//! JSON as Rhai values, converting only what a script touches.

use std::sync::Arc;

use rhai::{Array, Dynamic, Engine, ImmutableString};
use serde_json::Value;

use crate::lang::path::child;
use crate::lang::value;

const MAX_DEPTH: usize = 128;

/// An object inside a shared tree, or a whole number too large for Rhai.
#[derive(Clone)]
pub struct Object {
    root: Arc<Value>,
    keys: Vec<ImmutableString>,
    ignore_case: bool,
}

pub fn view(root: Arc<Value>, ignore_case: bool) -> Dynamic {
    let whole = Object { root, keys: Vec::new(), ignore_case };
    convert(whole.value(), &|| whole.clone())
}

fn convert(value: &Value, place: &dyn Fn() -> Object) -> Dynamic {
    match value {
        Value::Null => Dynamic::UNIT,
        Value::Bool(flag) => (*flag).into(),
        Value::String(text) => text.as_str().into(),
        Value::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(whole), _) => whole.into(),
            (_, Some(fraction)) if number.is_f64() => fraction.into(),
            _ => Dynamic::from(place()),
        },
        Value::Array(items) => {
            let list = place();
            let item = |(index, item): (usize, _)| convert(item, &|| list.inner(index.to_string().into()));
            items.iter().enumerate().map(item).collect::<Array>().into()
        }
        Value::Object(_) => Dynamic::from(place()),
    }
}

impl Object {
    fn value(&self) -> &Value {
        self.keys.iter().try_fold(&*self.root, |value, key| child(value, key)).unwrap_or(&Value::Null)
    }

    fn inner(&self, key: ImmutableString) -> Self {
        let mut inner = self.clone();
        inner.keys.push(key);
        inner
    }

    fn field(&mut self, key: ImmutableString) -> Dynamic {
        let key = if self.ignore_case { key.to_lowercase().into() } else { key };
        child(self.value(), &key).map_or(Dynamic::UNIT, |field| convert(field, &|| self.inner(key.clone())))
    }

    fn keys(&self) -> Vec<ImmutableString> {
        self.value().as_object().into_iter().flat_map(|fields| fields.keys().map(Into::into)).collect()
    }

    fn has(&self, key: &str) -> bool {
        child(self.value(), &if self.ignore_case { key.to_lowercase() } else { key.to_owned() }).is_some()
    }
}

fn field_of(owner: Dynamic, key: ImmutableString) -> Dynamic {
    if let Some(object) = owner.read_lock::<Object>() {
        return object.clone().field(key);
    }
    let (items, text) = (owner.read_lock::<Array>(), owner.read_lock::<ImmutableString>());
    let length = items.as_ref().map(|items| items.len()).or(text.map(|text| text.chars().count()));
    let found = match key.as_str() {
        "length" | "len" if length.is_some() => length.map(|length| Dynamic::from(length as i64)),
        "is_empty" if length.is_some() => Some((length == Some(0)).into()),
        name => match items {
            Some(items) => name.parse().ok().and_then(|index: usize| items.get(index).cloned()),
            None => owner.read_lock::<rhai::Map>().and_then(|fields| fields.get(name).cloned()),
        },
    };
    found.unwrap_or(Dynamic::UNIT)
}

pub fn register(engine: &mut Engine) {
    let same =
        |left: &mut Object, right: Dynamic| to_json(&right).is_ok_and(|right| value::equal(left.value(), &right));
    let shown = |object: &mut Object| value::json(object.value());
    engine
        .register_type_with_name::<Object>("object")
        .register_fn(super::dialect::FIELD, field_of)
        .register_indexer_get(Object::field)
        .register_indexer_get(|object: &mut Object, index: i64| object.field(index.to_string().into()))
        .register_fn("keys", |object: &mut Object| object.keys().into_iter().map(Dynamic::from).collect::<Array>())
        .register_fn("values", |object: &mut Object| {
            object.keys().into_iter().map(|key| object.field(key)).collect::<Array>()
        })
        .register_fn("len", |object: &mut Object| object.keys().len() as i64)
        .register_fn("is_empty", |object: &mut Object| object.keys().is_empty())
        .register_fn("contains", |object: &mut Object, key: &str| object.has(key))
        .register_fn("to_string", shown)
        .register_fn("to_debug", shown)
        .register_fn("to_json", shown)
        .register_fn("==", same)
        .register_fn("!=", move |left: &mut Object, right: Dynamic| !same(left, right));
}

pub fn to_json(value: &Dynamic) -> Result<Value, String> {
    to_json_within(value, MAX_DEPTH)
}

fn to_json_within(value: &Dynamic, depth: usize) -> Result<Value, String> {
    let depth = depth.checked_sub(1).ok_or("the result is nested too deeply")?;
    if let Some(object) = value.read_lock::<Object>() {
        return Ok(object.value().clone());
    }
    if let Some(items) = value.read_lock::<Array>() {
        return items.iter().map(|item| to_json_within(item, depth)).collect();
    }
    if let Some(fields) = value.read_lock::<rhai::Map>() {
        return fields.iter().map(|(key, field)| Ok((key.to_string(), to_json_within(field, depth)?))).collect();
    }
    rhai::serde::from_dynamic(&value.flatten_clone())
        .map_err(|_| format!("a {} cannot be used as a value", value.type_name()))
}
