//! Conditions on one value, and on the named fields of one.

mod read;

use std::cmp::Ordering;
use std::sync::Arc;

use regex::Regex;
use serde_json::Value;

pub use self::read::{ConditionReader, OPERATORS};
use super::pattern::{Needles, Pattern};
use super::query::Query;
use super::value::{abbreviated, compare, equal, items, leaves, text};
use super::{FieldPath, runs};
use crate::event::Format;
use crate::event::plan::Miss;

/// The named regex groups of a match, on their way to `vars`.
pub type Captures = Vec<(String, Value)>;

/// The thing that conditions test, which decides how their keys and values are read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Subject {
    Payload,
    /// `match.source`, which is one exact text, as in OpenClaw.
    Source,
    /// Names ignore case, and every value is text.
    Headers,
    Query,
    /// An action in a test's `expect`, where a plain list or map may also be the very value.
    Expectation,
}

#[derive(Debug)]
pub(super) enum Condition {
    Equals(Value),
    EqualsIgnoringCase(String),
    AnyOf(Vec<Condition>),
    AllOf(Vec<Condition>),
    Not(Box<Condition>),
    Exists(bool),
    /// A regex or a glob.
    Pattern(Arc<Pattern>),
    /// A prefix, a suffix or a substring, and whether case is ignored.
    Part(fn(&str, &str) -> bool, String, bool),
    /// An array with an element that meets the condition.
    Element(Box<Condition>),
    /// `some` with operators. An object that has a field named like one of them must meet `fields` instead.
    Item {
        operators: Box<Condition>,
        fields: Box<Condition>,
        names: Vec<String>,
    },
    /// A value that meets the condition, or a list with such a value at any depth.
    AnyValue(Box<Condition>),
    /// A condition that holds only in a form.
    InForm(Box<Condition>),
    /// A bound, and whether case is ignored.
    Order(fn(Ordering) -> bool, Value, bool),
    Fields(Vec<FieldCondition>),
    Text(Box<Condition>),
    Runs(Vec<runs::Pattern>),
    Unclear(bool),
}

#[derive(Debug)]
enum Selector {
    Path(FieldPath),
    Query(Query),
}

/// A condition on one field.
#[derive(Debug)]
pub struct FieldCondition {
    selector: Selector,
    condition: Condition,
    subject: Subject,
    pub label: Arc<str>,
    /// The condition as written, `${NAME}` unexpanded.
    pub wanted: Arc<Value>,
    /// The same for a miss, where a long list of commands would bury the rest.
    shown: Arc<Value>,
    judges_commands: bool,
}

impl Condition {
    /// Missing and null are one thing. Captures from a branch that failed are dropped.
    pub(super) fn holds(&self, found: &Value, format: Format, captures: &mut Captures) -> Result<bool, String> {
        let kept = captures.len();
        let holds = match self {
            Self::Equals(wanted) => equal(found, wanted),
            Self::EqualsIgnoringCase(wanted) => found.as_str().is_some_and(|found| {
                if found.is_ascii() { found.eq_ignore_ascii_case(wanted) } else { found.to_lowercase() == *wanted }
            }),
            Self::AnyOf(choices) => any(choices, |choice| choice.holds(found, format, captures))?,
            Self::AllOf(parts) => !any(parts, |part| Ok(!part.holds(found, format, captures)?))?,
            Self::Not(inner) => !inner.holds(found, format, &mut Vec::new())?,
            Self::Exists(wanted) => found.is_null() != *wanted,
            Self::Text(inner) => {
                (found.is_string() || found.is_number() || found.is_boolean())
                    && inner.holds(found, format, captures)?
            }
            Self::Runs(patterns) => runs::holds(patterns, found, captures)?,
            Self::Unclear(wanted) => runs::is_unclear(found, captures) == *wanted,
            Self::Pattern(pattern) => capture(pattern.compiled()?, &text(found), captures),
            Self::Part(test, wanted, false) => test(&text(found), wanted),
            Self::Part(test, wanted, true) => test(&text(found).to_lowercase(), wanted),
            Self::Element(inner) if format == Format::Form && found.is_object() => {
                inner.holds(found, format, captures)?
            }
            Self::Element(inner) => any(items(found), |item| inner.holds(item, format, captures))?,
            Self::Item { operators, fields, names } => {
                // One recipient in place of a list of them must not slip past a gate.
                let is_lone = !found.is_null() && !found.is_array() && !found.is_object();
                any(items(found).chain(is_lone.then_some(found)), |item| {
                    let has_field = names.iter().any(|name| item.get(name).is_some());
                    if has_field { fields } else { operators }.holds(item, format, captures)
                })?
            }
            Self::AnyValue(inner) => any(leaves(found), |value| inner.holds(value, format, captures))?,
            Self::InForm(inner) => format == Format::Form && inner.holds(found, format, captures)?,
            Self::Order(holds, wanted, true) if found.is_string() => {
                compare(&text(found).to_lowercase().into(), wanted).is_some_and(holds)
            }
            Self::Order(holds, wanted, _) => compare(found, wanted).is_some_and(holds),
            Self::Fields(fields) => !any(fields, |field| Ok(field.test(found, format, captures)?.is_some()))?,
        };
        if !holds {
            captures.truncate(kept);
        }
        Ok(holds)
    }

    /// For the nodes of a JSONPath: none may meet a `not`, and one and the same must meet all else.
    fn holds_among(&self, nodes: &[&Value], format: Format, captures: &mut Captures) -> Result<bool, String> {
        match self {
            Self::Not(inner) => Ok(!inner.holds_among(nodes, format, &mut Vec::new())?),
            Self::AnyOf(choices) => any(choices, |choice| choice.holds_among(nodes, format, captures)),
            Self::AllOf(parts) => {
                let (negations, others): (Vec<_>, Vec<_>) = parts.iter().partition(|part| matches!(part, Self::Not(_)));
                if any(negations, |negation| Ok(!negation.holds_among(nodes, format, captures)?))? {
                    return Ok(false);
                }
                any(nodes, |node| {
                    let kept = captures.len();
                    let fails = any(&others, |part| Ok(!part.holds(node, format, captures)?))?;
                    if fails {
                        captures.truncate(kept);
                    }
                    Ok(!fails)
                })
            }
            _ => any(nodes, |node| self.holds(node, format, captures)),
        }
    }

    fn has_runs(&self) -> bool {
        match self {
            Self::AnyOf(parts) | Self::AllOf(parts) => parts.iter().any(Self::has_runs),
            Self::Not(inner)
            | Self::Element(inner)
            | Self::AnyValue(inner)
            | Self::InForm(inner)
            | Self::Text(inner)
            | Self::Item { operators: inner, .. } => inner.has_runs(),
            other => matches!(other, Self::Runs(_)),
        }
    }

    /// Whether a further item of a list could make it fail.
    fn has_negation(&self) -> bool {
        match self {
            Self::Not(_) => true,
            Self::AnyOf(parts) | Self::AllOf(parts) => parts.iter().any(Self::has_negation),
            _ => false,
        }
    }

    /// For each of these lists, a value that meets it holds one of its texts, or is a list with an item that does.
    fn needles(&self) -> Vec<Needles> {
        let all = match self {
            Self::Part(_, wanted, false) | Self::Equals(Value::String(wanted)) => {
                vec![vec![wanted.clone().into_bytes()]]
            }
            Self::Pattern(pattern) => pattern.needles(),
            Self::AnyValue(inner) | Self::Text(inner) | Self::Element(inner) => inner.needles(),
            Self::AllOf(parts) => parts.iter().flat_map(Self::needles).collect(),
            Self::AnyOf(choices) => {
                let of_choice =
                    |choice: &Self| choice.needles().into_iter().max_by_key(|it| it.iter().map(Vec::len).min());
                Vec::from_iter(choices.iter().map(of_choice).collect::<Option<Vec<_>>>().map(|lists| lists.concat()))
            }
            _ => Vec::new(),
        };
        all.into_iter().filter(|needles| needles.iter().all(|needle| !needle.is_empty())).collect()
    }

    /// The values of which it wants one, each with the format in which it does, if it says no more than that.
    fn choices(&self, format: Format) -> Option<Vec<(&Value, Format)>> {
        match self {
            Self::Equals(value) => Some(vec![(value, format)]),
            Self::Exists(false) => Some(vec![(&Value::Null, format)]),
            Self::AnyValue(inner) => inner.choices(format),
            Self::InForm(inner) => inner.choices(Format::Form),
            Self::AnyOf(choices) => choices
                .iter()
                .map(|choice| choice.choices(format))
                .collect::<Option<Vec<_>>>()
                .map(|lists| lists.concat()),
            _ => None,
        }
    }
}

fn any<T>(items: impl IntoIterator<Item = T>, mut test: impl FnMut(T) -> Result<bool, String>) -> Result<bool, String> {
    for item in items {
        if test(item)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn capture(regex: &Regex, found: &str, captures: &mut Captures) -> bool {
    if regex.captures_len() == 1 {
        return regex.is_match(found);
    }
    let Some(groups) = regex.captures(found) else { return false };
    let named = regex.capture_names().flatten();
    captures.extend(named.filter_map(|name| Some((name.to_owned(), groups.name(name)?.as_str().into()))));
    true
}

impl FieldCondition {
    /// `None` when the condition holds.
    pub fn test(&self, root: &Value, format: Format, captures: &mut Captures) -> Result<Option<Miss>, String> {
        if self.judges_commands {
            super::runs::start_in(root);
        }
        let found = match &self.selector {
            Selector::Path(path) => {
                let found = path.get_in(root, format);
                if self.condition.holds(found.as_deref().unwrap_or(&Value::Null), format, captures)? {
                    return Ok(None);
                }
                found.as_deref().map(abbreviated)
            }
            Selector::Query(query) => {
                let nodes = query.select(root)?;
                let tested = if nodes.is_empty() { &[&Value::Null] } else { nodes.as_slice() };
                if self.condition.holds_among(tested, format, captures)? {
                    return Ok(None);
                }
                match nodes.as_slice() {
                    [] => None,
                    [only] => Some(abbreviated(only)),
                    several => Some(several.iter().take(10).map(|node| abbreviated(node)).collect()),
                }
            }
        };
        Ok(Some(Miss { field: self.label.clone(), wanted: self.shown.clone(), found }))
    }

    /// Empty for a JSONPath, which may lead anywhere.
    pub fn path(&self) -> &[String] {
        if let Selector::Path(path) = &self.selector { &path.0 } else { &[] }
    }

    /// The field, and the values of which it must be or hold one, if the condition says no more than that.
    pub fn choices(&self) -> Option<(&FieldPath, Vec<&Value>)> {
        let Selector::Path(path) = &self.selector else { return None };
        Some((path, self.condition.choices(Format::Json)?.into_iter().map(|(value, _)| value).collect()))
    }

    /// The field, with lists of texts. For each list, the field must hold one of them.
    pub fn needles(&self) -> Option<(&FieldPath, Vec<Needles>)> {
        if let Selector::Path(path) = &self.selector { Some((path, self.condition.needles())) } else { None }
    }

    /// Whether it has a `not` on a JSONPath that may select several nodes.
    pub fn negates_many(&self) -> bool {
        matches!(&self.selector, Selector::Query(query) if !query.is_singular) && self.condition.has_negation()
    }

    /// Whether whatever meets `self` is sure to meet `other`. It may miss cases, but is never wrong.
    pub fn implies(&self, other: &Self) -> bool {
        if self.label != other.label {
            return false;
        }
        if self.wanted == other.wanted && self.subject == other.subject && self.choices().is_none() {
            return true;
        }
        // A list with a wanted value may have any other beside it.
        let may_be_list = self.subject == Subject::Payload;
        if may_be_list && other.condition.has_negation() {
            return false;
        }
        let meets_other = |(value, format): (&Value, Format)| {
            let holds = |found: &Value| other.condition.holds(found, format, &mut Vec::new()) == Ok(true);
            holds(value) && (!may_be_list || value.is_null() || holds(&Value::Array(vec![value.clone()])))
        };
        let choices = self.condition.choices(Format::Json).unwrap_or_default();
        !choices.is_empty() && choices.into_iter().all(meets_other)
    }
}
