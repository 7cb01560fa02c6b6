//! Conditions on one value, and on the named fields of one.

use std::cmp::Ordering;
use std::sync::Arc;

use regex::Regex;
use serde_json::Value;

use super::pattern::{Needles, Pattern};
use super::query::Query;
use super::value::{abbreviated, compare, equal, items, leaves, text};
use super::{FieldPath, runs};
use crate::diag::{Diagnostic, Problems, Severity, nearest};
use crate::document::{Entry, Kind, Node};
use crate::event::Format;
use crate::event::plan::Miss;

/// Each with what it asks of a field.
pub const OPERATORS: [(&str, &str); 15] = [
    ("not", "It does not meet this condition."),
    ("exists", "It is there and not null, or with `false` the opposite."),
    ("prefix", "It starts with this text."),
    ("suffix", "It ends with this text."),
    ("contains", "It has this text in it, or is a list with this item."),
    ("glob", "It fits this pattern; `*` also crosses `/`."),
    ("regex", "This is found in it. Named groups become `vars`."),
    ("gt", "It is greater than this."),
    ("gte", "It is at least this."),
    ("lt", "It is less than this."),
    ("lte", "It is at most this."),
    ("ignoreCase", "The operators beside this one ignore case."),
    ("some", "It is a list in which one item meets this whole map."),
    ("runs", "It is a shell line that runs such a command."),
    ("unclear", "It is a shell line that cannot be judged."),
];

fn operator_names() -> [&'static str; OPERATORS.len()] {
    OPERATORS.map(|(name, _)| name)
}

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

/// A compiler of conditions.
pub struct ConditionReader<'a> {
    pub subject: Subject,
    /// Fills `${NAME}` in a wanted text. `None` means that it names an unset variable, which nothing can equal.
    pub expand: &'a dyn Fn(&str) -> Option<String>,
    pub problems: &'a mut Problems,
}

impl ConditionReader<'_> {
    /// Reads a map of field to condition. `owner` goes in front of each field's name in explanations.
    pub fn fields(&mut self, node: &Node, owner: &str) -> Vec<FieldCondition> {
        self.fields_with(node, owner, false)
    }

    pub fn field(&mut self, entry: &Entry, owner: &str) -> Option<FieldCondition> {
        self.field_with(entry, owner, false)
    }

    fn fields_with(&mut self, node: &Node, owner: &str, ignore_case: bool) -> Vec<FieldCondition> {
        if !matches!(node.kind(), Kind::Map(_)) {
            self.problems.push(node.expected("a map of fields and their conditions"));
        }
        node.entries().iter().filter_map(|entry| self.field_with(entry, owner, ignore_case)).collect()
    }

    fn field_with(&mut self, Entry { key, value }: &Entry, owner: &str, ignore_case: bool) -> Option<FieldCondition> {
        let is_query = matches!(key.get(..2), Some("$." | "$[")) || **key == "$";
        let selector = match self.subject {
            Subject::Headers => Ok(Selector::Path(FieldPath(vec![key.to_lowercase()]))),
            Subject::Query => Ok(Selector::Path(FieldPath(vec![key.value.clone()]))),
            _ if is_query => Query::parse(key).map(Selector::Query),
            _ => FieldPath::parse(key).map(Selector::Path),
        };
        let selector = self.problems.keep_at(&key.span, "bad-path", selector)?;
        let name = if self.subject == Subject::Headers { key.to_lowercase() } else { key.value.clone() };
        let dot = if owner.is_empty() || name.starts_with('[') { "" } else { "." };
        let label = if is_query { name } else { format!("{owner}{dot}{name}") };
        let condition = self.condition(value, ignore_case, key);
        let wanted = Arc::new(value.to_json());
        let judges_commands = condition.has_runs();
        let is_long = judges_commands && wanted.to_string().len() > 200;
        let shown = if is_long { Arc::new("a line that runs one of its commands".into()) } else { wanted.clone() };
        Some(FieldCondition {
            selector,
            condition,
            subject: self.subject,
            label: label.into(),
            wanted,
            shown,
            judges_commands,
        })
    }

    pub(super) fn condition(&mut self, node: &Node, ignore_case: bool, field: &str) -> Condition {
        let is_like_version =
            |node: &Node| node.as_text().is_some_and(|typed| typed.contains('.') && typed.ends_with('0'));
        let is_expectation = self.subject == Subject::Expectation;
        match node.kind() {
            Kind::Null => Condition::Exists(false),
            Kind::List(items) => {
                let mut choices: Vec<_> = items.iter().map(|item| self.condition(item, ignore_case, field)).collect();
                choices.extend(is_expectation.then(|| Condition::Equals(node.to_json())));
                Condition::AnyOf(choices)
            }
            Kind::Map(entries) if is_expectation && !entries.iter().all(|entry| is_value_operator(&entry.key)) => {
                Condition::Fields(self.fields_with(node, "", ignore_case))
            }
            Kind::Map(entries) => {
                let ignore_case = node.get("ignoreCase").map_or(ignore_case, |flag| self.flag(flag));
                let (mut of_value, mut of_field) = (Vec::new(), Vec::new());
                for entry in entries.iter().filter(|entry| *entry.key != "ignoreCase") {
                    let is_of_field =
                        ["not", "exists", "contains", "some", "runs", "unclear"].contains(&entry.key.as_str());
                    let parts = if is_of_field { &mut of_field } else { &mut of_value };
                    parts.push(self.operator(entry, ignore_case, field));
                }
                // Together, so that one and the same item of a list must meet them all.
                if !of_value.is_empty() {
                    of_field.push(self.any_value(Condition::AllOf(of_value)));
                }
                Condition::AllOf(of_field)
            }
            Kind::Bool(_) | Kind::Number(..) => {
                let mut spelling = equals_text(node.as_text().unwrap_or_default(), ignore_case);
                // `1.10` is more likely a version than a number.
                if self.subject == Subject::Payload && !is_like_version(node) {
                    spelling = Condition::InForm(Box::new(spelling));
                }
                self.any_value(Condition::AnyOf(vec![Condition::Equals(node.to_json()), spelling]))
            }
            Kind::Text(_) => {
                let equals = self.each_text(node, |wanted| Ok(equals_text(wanted, ignore_case)));
                self.any_value(equals)
            }
        }
    }

    /// Only a payload's lists are opened: a test that expects `[a]` must not pass on `[a, b]`.
    fn any_value(&self, condition: Condition) -> Condition {
        if self.subject == Subject::Payload { Condition::AnyValue(Box::new(condition)) } else { condition }
    }

    fn operator(&mut self, Entry { key, value }: &Entry, ignore_case: bool, field: &str) -> Condition {
        let part = |test| {
            move |wanted: &str| {
                Ok(Condition::Part(test, if ignore_case { wanted.to_lowercase() } else { wanted.into() }, ignore_case))
            }
        };
        match key.as_str() {
            "not" => Condition::Not(Box::new(self.condition(value, ignore_case, field))),
            "exists" => Condition::Exists(self.flag(value)),
            "prefix" => self.each_text(value, part(|found, wanted| found.starts_with(wanted))),
            "suffix" => self.each_text(value, part(|found, wanted| found.ends_with(wanted))),
            "contains" => Condition::AnyOf(vec![
                self.each_text(value, part(|found, wanted| found.contains(wanted))),
                Condition::Element(Box::new(self.condition(value, ignore_case, field))),
            ]),
            "glob" => self.each_text(value, |wanted| Pattern::glob(wanted, ignore_case).map(Condition::Pattern)),
            "regex" => self.each_text(value, |wanted| {
                Pattern::regex(&format!("{}{wanted}", if ignore_case { "(?i)" } else { "" })).map(Condition::Pattern)
            }),
            "gt" => self.order(value, Ordering::is_gt, ignore_case),
            "gte" => self.order(value, Ordering::is_ge, ignore_case),
            "lt" => self.order(value, Ordering::is_lt, ignore_case),
            "lte" => self.order(value, Ordering::is_le, ignore_case),
            "runs" => Condition::Runs(self.patterns(value)),
            "unclear" => Condition::Unclear(self.flag(value)),
            "some" => self.some(value, ignore_case, field),
            other => {
                let help = match (other, nearest(other, operator_names())) {
                    ("equals" | "eq" | "is" | "in", _) => {
                        format!("write the value, or a list of values, right after `{field}:`")
                    }
                    ("startsWith", _) => "did you mean `prefix`?".to_owned(),
                    ("endsWith", _) => "did you mean `suffix`?".to_owned(),
                    (_, Some(meant)) if other.len() > 3 => format!("did you mean `{meant}`?"),
                    _ => format!(
                        "a nested field is written `{field}.{other}`; the operators are {}",
                        operator_names().join(", ")
                    ),
                };
                let problem = Diagnostic::error("unknown-key", format!("unknown operator `{other}`"));
                self.problems.push(problem.at(&key.span).help(help));
                Condition::AnyOf(Vec::new())
            }
        }
    }

    /// The keys are operators on the item if they all read as such, and else its fields.
    fn some(&mut self, node: &Node, ignore_case: bool, field: &str) -> Condition {
        let names: Vec<String> = node.entries().iter().map(|entry| entry.key.value.clone()).collect();
        if names.iter().any(|name| name != "ignoreCase") && names.iter().all(|name| is_value_operator(name)) {
            let mut problems = Problems::default();
            let mut trial = ConditionReader { subject: self.subject, expand: self.expand, problems: &mut problems };
            let fields = Box::new(Condition::Fields(trial.fields_with(node, "", ignore_case)));
            trial.condition(node, ignore_case, field);
            if problems.of(Severity::Error).all(|problem| problem.code == "bad-pattern") {
                return Condition::Item {
                    operators: Box::new(self.condition(node, ignore_case, field)),
                    fields,
                    names,
                };
            }
        }
        Condition::Element(Box::new(Condition::Fields(self.fields_with(node, "", ignore_case))))
    }

    fn flag(&mut self, node: &Node) -> bool {
        if !matches!(node.kind(), Kind::Bool(_)) {
            self.problems.push(node.expected("true or false"));
        }
        matches!(node.kind(), Kind::Bool(true))
    }

    fn order(&mut self, node: &Node, holds: fn(Ordering) -> bool, ignore_case: bool) -> Condition {
        match node.kind() {
            Kind::Number(..) => Condition::Order(holds, node.to_json(), false),
            _ if ignore_case => {
                self.each_text(node, |wanted| Ok(Condition::Order(holds, wanted.to_lowercase().into(), true)))
            }
            _ => self.each_text(node, |wanted| Ok(Condition::Order(holds, wanted.into(), false))),
        }
    }

    /// A list given to a text operator means any of them.
    fn each_text(&mut self, node: &Node, build: impl Fn(&str) -> Result<Condition, String>) -> Condition {
        let mut choices = Vec::new();
        for item in node.one_or_many() {
            let Some(written) = self.problems.keep(item.as_text().ok_or_else(|| item.expected("text"))) else {
                continue;
            };
            let Some(wanted) = (self.expand)(written) else {
                let message = format!("`{written}` names a variable that is not set, so nothing matches it");
                self.problems.warn_at(&item.span, "unset-variable", message);
                continue;
            };
            choices.extend(self.problems.keep_at(&item.span, "bad-pattern", build(&wanted)));
        }
        let is_textual = matches!(choices.first(), Some(Condition::Part(..) | Condition::Pattern(_)));
        let any = if choices.len() == 1 { choices.swap_remove(0) } else { Condition::AnyOf(choices) };
        if is_textual { Condition::Text(Box::new(any)) } else { any }
    }
}

/// Where a key may also be a field's name, those for shell lines are fields.
fn is_value_operator(key: &str) -> bool {
    operator_names().contains(&key) && !["runs", "unclear"].contains(&key)
}

fn equals_text(wanted: &str, ignore_case: bool) -> Condition {
    if ignore_case { Condition::EqualsIgnoringCase(wanted.to_lowercase()) } else { Condition::Equals(wanted.into()) }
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
