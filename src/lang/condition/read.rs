//! Compiles conditions as they are written.

use std::cmp::Ordering;
use std::sync::Arc;

use super::{Condition, FieldCondition, Selector, Subject};
use crate::diag::{Diagnostic, Problems, Severity, nearest};
use crate::document::{Entry, Kind, Node};
use crate::lang::FieldPath;
use crate::lang::pattern::Pattern;
use crate::lang::query::Query;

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

    pub(in crate::lang) fn condition(&mut self, node: &Node, ignore_case: bool, field: &str) -> Condition {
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
