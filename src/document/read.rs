//! A serde deserializer over [`Node`] that notes a problem and carries on, so that one load reports them all.

use std::cell::RefCell;
use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};

use super::{Entry, Kind, Node, Spanned};
use crate::diag::{Diagnostic, Problems, Span};

const NODE_HANDOFF: &str = "$node";

/// serde's traits have no room for a context, so the state of the current read lives beside them.
#[derive(Default)]
struct Reading {
    problems: Vec<Diagnostic>,
    skip_unknown_keys: bool,
    handoff: Option<Node>,
}

thread_local! {
    static READING: RefCell<Reading> = RefCell::default();
}

/// Reads a `T`. A key that `T` does not have is an error.
pub fn read<T: DeserializeOwned>(node: &Node, problems: &mut Problems) -> Option<T> {
    read_with(node, Reading::default(), problems)
}

/// Reads the keys that `T` has from a section that it shares with another program.
pub fn read_known<T: DeserializeOwned>(node: &Node, problems: &mut Problems) -> Option<T> {
    read_with(node, Reading { skip_unknown_keys: true, ..Reading::default() }, problems)
}

fn read_with<T: DeserializeOwned>(node: &Node, reading: Reading, problems: &mut Problems) -> Option<T> {
    let outer = READING.replace(reading);
    let value = nested::<T, ReadError>(node).ok();
    problems.extend(READING.replace(outer).problems);
    value
}

/// For a hand-written `Deserialize`: reads a part of its node.
pub fn nested<T: DeserializeOwned, E: de::Error>(node: &Node) -> Result<T, E> {
    T::deserialize(Reader(node)).map_err(|error| E::custom(error.placed(&node.span)))
}

/// For a hand-written `Deserialize`: notes a problem and gives the error to return.
pub fn refuse<E: de::Error>(problem: Diagnostic) -> E {
    note(problem);
    E::custom("")
}

fn note(problem: Diagnostic) {
    READING.with_borrow_mut(|reading| reading.problems.push(problem));
}

/// A problem that has no place yet, or nothing once it is noted.
#[derive(Debug)]
pub struct ReadError(Option<Box<Diagnostic>>);

impl ReadError {
    fn placed(self, span: &Span) -> Self {
        if let Some(problem) = self.0 {
            note(problem.at(span));
        }
        Self(None)
    }
}

impl de::Error for ReadError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        let message = message.to_string();
        Self((!message.is_empty()).then(|| Box::new(Diagnostic::error("bad-value", message))))
    }

    fn unknown_variant(name: &str, expected: &'static [&'static str]) -> Self {
        let problem = Diagnostic::error("unknown-name", format!("`{name}` is not known here"));
        Self(Some(Box::new(problem.suggest(name, expected.iter().copied()))))
    }

    fn missing_field(name: &'static str) -> Self {
        Self(Some(Box::new(Diagnostic::error("missing-key", format!("`{name}` is missing")))))
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_ref().map_or("", |problem| &problem.message))
    }
}

impl std::error::Error for ReadError {}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(NODE_HANDOFF, de::IgnoredAny)?;
        let node = READING.with_borrow_mut(|reading| reading.handoff.take());
        node.ok_or_else(|| de::Error::custom("a document node can only be read from a document"))
    }
}

#[derive(Clone, Copy)]
struct Reader<'a>(&'a Node);

impl Reader<'_> {
    /// Notes the mismatch and gives a stand-in, so that the neighbouring keys are still read.
    fn or_note<T>(self, value: Option<T>, wanted: &str, stand_in: T) -> T {
        value.unwrap_or_else(|| {
            note(self.0.expected(wanted));
            stand_in
        })
    }

    fn entries(&self) -> Result<&[Entry], ReadError> {
        match self.0.kind() {
            Kind::Map(_) | Kind::Null => Ok(self.0.entries()),
            _ => Err(refuse(self.0.expected("a map"))),
        }
    }
}

macro_rules! whole_numbers {
    ($($method:ident => $visit:ident, $wanted:literal;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
            visitor.$visit(self.or_note(self.0.as_text().and_then(|text| text.parse().ok()), $wanted, 1))
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = ReadError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        self.0.to_json().deserialize_any(visitor).map_err(de::Error::custom)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_bool(self.or_note(self.0.as_text().and_then(|text| text.parse().ok()), "true or false", false))
    }

    whole_numbers! {
        deserialize_i32 => visit_i32, "a whole number";
        deserialize_u16 => visit_u16, "a whole number from 0 to 65535";
        deserialize_u32 => visit_u32, "a whole number, 0 or more";
        deserialize_u64 => visit_u64, "a whole number, 0 or more";
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_str(self.or_note(self.0.as_text(), "text", ""))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        self.deserialize_str(visitor)
    }

    /// In our own files a key with no value is a slip, and must not pass for a key that was left out.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        let is_absent = matches!(self.0.kind(), Kind::Null) && READING.with_borrow(|reading| reading.skip_unknown_keys);
        if is_absent { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, ReadError> {
        if name != NODE_HANDOFF {
            return visitor.visit_newtype_struct(self);
        }
        READING.with_borrow_mut(|reading| reading.handoff = Some(self.0.clone()));
        visitor.visit_unit()
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_map(Entries { rest: self.entries()?.iter(), value: None })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        let (known, unknown): (Vec<_>, Vec<_>) =
            self.entries()?.iter().partition(|entry| fields.contains(&entry.key.as_str()));
        let is_strict = !READING.with_borrow(|reading| reading.skip_unknown_keys);
        for Entry { key, .. } in &unknown {
            if is_strict {
                let problem = Diagnostic::error("unknown-key", format!("unknown key `{}`", **key)).at(&key.span);
                note(problem.suggest(key, fields.iter().copied()));
            } else {
                near_miss(key, fields).into_iter().for_each(note);
            }
        }
        visitor.visit_map(Entries { rest: known.into_iter(), value: None }).map_err(|error| {
            // A misspelt key is missing too; one message is enough.
            let is_explained = is_strict && !unknown.is_empty() && error.0.is_some();
            let first_key = self.0.entries().first().map_or(&self.0.span, |entry| &entry.key.span);
            if is_explained { ReadError(None) } else { error.placed(first_key) }
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        match (self.0.as_text(), self.0.entries()) {
            (Some(name), _) => visitor.visit_enum(StrDeserializer::new(name)),
            (_, [entry]) => visitor.visit_enum(entry),
            (_, [first, second, ..]) => {
                let problem =
                    Diagnostic::error("unknown-key", format!("`{}` stands beside `{}`", *second.key, *first.key));
                let help = format!("indent it under `{}`, or make it a list item of its own", *first.key);
                Err(refuse(problem.at(&second.key.span).help(help)))
            }
            _ => Err(refuse(self.0.expected(&format!("one of {}", variants.join(", "))))),
        }
    }

    forward_to_deserialize_any! {
        i8 i16 i64 u8 f32 f64 char bytes byte_buf unit unit_struct seq tuple tuple_struct identifier ignored_any
    }
}

struct Entries<'a, I> {
    rest: I,
    value: Option<&'a Node>,
}

impl<'a, 'de, I: Iterator<Item = &'a Entry>> de::MapAccess<'de> for Entries<'a, I> {
    type Error = ReadError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, ReadError> {
        let Some(entry) = self.rest.next() else { return Ok(None) };
        self.value = Some(&entry.value);
        read_key(entry, seed).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, ReadError> {
        let node = self.value.take().ok_or(ReadError(None))?;
        seed.deserialize(Reader(node)).map_err(|error| error.placed(&node.span))
    }
}

fn read_key<'de, K: DeserializeSeed<'de>>(entry: &Entry, seed: K) -> Result<K::Value, ReadError> {
    seed.deserialize(StrDeserializer::new(&entry.key)).map_err(|error: ReadError| error.placed(&entry.key.span))
}

impl<'de> de::EnumAccess<'de> for &Entry {
    type Error = ReadError;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Self), ReadError> {
        let unknown = |mut error: ReadError| {
            if let Some(problem) = &mut error.0 {
                problem.message = format!("unknown action `{}`", *self.key);
            }
            error.placed(&self.key.span)
        };
        Ok((seed.deserialize(StrDeserializer::new(&self.key)).map_err(unknown)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for &Entry {
    type Error = ReadError;

    fn unit_variant(self) -> Result<(), ReadError> {
        Err(de::Error::custom(format!("write `{}` alone, without a value", *self.key)))
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, ReadError> {
        seed.deserialize(Reader(&self.value)).map_err(|error| error.placed(&self.value.span))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _length: usize, visitor: V) -> Result<V::Value, ReadError> {
        Reader(&self.value).deserialize_any(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        Reader(&self.value).deserialize_struct("", fields, visitor)
    }
}

/// In a section that we share, an unknown key is the other program's, unless it is one slip away from ours.
pub fn near_miss(key: &Spanned<String>, known: &[&str]) -> Option<Diagnostic> {
    // OpenClaw's own keys that lie that close to one of ours.
    const THEIRS: [&str; 5] = ["models", "model", "mode", "node", "bindings"];
    let is_slip = |known: &&&str| {
        strsim::osa_distance(&key.to_lowercase(), &known.to_lowercase()) <= usize::from(known.len() > 3)
    };
    let meant =
        known.iter().find(is_slip).filter(|meant| **meant != key.as_str() && !THEIRS.contains(&key.as_str()))?;
    // Unread, one of these would leave open what it was meant to close.
    let restricts = ["deny", "allow", "sandbox", "security", "mode", "workspaceAccess"].contains(meant);
    let problem = if restricts { Diagnostic::error } else { Diagnostic::warning };
    Some(
        problem("unknown-key", format!("`{}` is not read", **key))
            .at(&key.span)
            .help(format!("did you mean `{meant}`?")),
    )
}
