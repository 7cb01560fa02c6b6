//! The fields of a payload that some rules read. Building a tree of the others would be most of an event's cost.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// A tree of wanted fields. Only objects are narrowed: a list on the way to a field is taken whole.
#[derive(Clone, Default)]
pub struct Selection {
    is_whole: bool,
    /// Whether a rule fires for each item of a list.
    pub has_items: bool,
    fields: BTreeMap<String, Selection>,
    /// The headers and query parameters that the rules name, in lower case.
    names: BTreeSet<String>,
    /// Those of them that are read by more than a `match` or a `respond`.
    kept_names: BTreeSet<String>,
}

impl Selection {
    /// An empty path selects everything.
    pub fn add(&mut self, path: &[String]) {
        path.iter().fold(self, |parent, key| parent.fields.entry(key.clone()).or_default()).is_whole = true;
    }

    pub fn add_name(&mut self, name: &str) {
        self.names.insert(name.to_lowercase());
        self.kept_names.insert(name.to_lowercase());
    }

    /// The names that `add` brings are no reason to store their values.
    pub fn without_storing(&mut self, add: impl FnOnce(&mut Self)) {
        let kept_names = std::mem::take(&mut self.kept_names);
        add(self);
        self.kept_names = kept_names;
    }

    /// For a rule whose script may read any of them later.
    pub fn keep_all_names(&mut self) {
        self.kept_names = self.names.clone();
    }

    pub fn keeps_name(&self, name: &str) -> bool {
        self.kept_names.contains(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub fn absorb(&mut self, other: &Self) {
        self.names.extend(other.names.iter().cloned());
        self.kept_names.extend(other.kept_names.iter().cloned());
        self.is_whole |= other.is_whole;
        self.has_items |= other.has_items;
        other.fields.iter().for_each(|(key, inner)| self.fields.entry(key.clone()).or_default().absorb(inner));
    }

    /// Whether this field, or one inside it, was asked for by name.
    pub fn names_field(&self, path: &[&str]) -> bool {
        path.iter().try_fold(self, |parent, key| parent.fields.get(*key)).is_some()
    }

    pub fn is_whole(&self) -> bool {
        self.is_whole
    }
}

macro_rules! scalars {
    ($value:ident => $made:expr) => {
        scalars!($value => $made; visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(Default::default())
        }

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("JSON")
        }
    };
    ($value:ident => $made:expr; $($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, $value: $type) -> Result<Self::Value, E> {
            Ok($made)
        }
    )*};
}

impl<'de> DeserializeSeed<'de> for &Selection {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        if self.is_whole { Value::deserialize(parser) } else { parser.deserialize_any(self) }
    }
}

impl<'de> Visitor<'de> for &Selection {
    type Value = Value;

    scalars!(value => value.into());

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Value, A::Error> {
        Value::deserialize(SeqAccessDeserializer::new(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let mut kept = Map::with_capacity(self.fields.len().min(16));
        while let Some(key) = next_key(&mut fields)? {
            match self.fields.get(&*key) {
                Some(inner) => drop(kept.insert(key.into_owned(), fields.next_value_seed(inner)?)),
                None => fields.next_value::<Checked>().map(drop)?,
            }
        }
        Ok(kept.into())
    }
}

/// serde_json reads an object with such a key in a way of its own, so that is left to the full parser.
fn next_key<'de, A: MapAccess<'de>>(fields: &mut A) -> Result<Option<Cow<'de, str>>, A::Error> {
    #[derive(serde::Deserialize)]
    #[serde(transparent)]
    struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

    match fields.next_key()? {
        Some(Key(key)) if key.starts_with("$serde_json::") => Err(A::Error::custom("a reserved key")),
        key => Ok(key.map(|Key(key)| key)),
    }
}

/// `IgnoredAny` passes what is too deep, a number out of range or half a surrogate pair, and a payload that was
/// accepted must be readable whole later.
#[derive(Default)]
pub(super) struct Checked;

impl<'de> Deserialize<'de> for Checked {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_any(Self)
    }
}

impl<'de> Visitor<'de> for Checked {
    type Value = Self;

    scalars!(_value => Self);

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        while next_key(&mut fields)?.is_some() {
            fields.next_value::<Self>()?;
        }
        Ok(self)
    }
}
