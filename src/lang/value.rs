//! What "equal", "greater", "true" and "as text" mean, for conditions, Rhai and templates alike.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::io;

use serde::Serialize;
use serde_json::{Number, Value};

/// How a value prints: nothing for null, JSON for objects and lists.
pub fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        other => json(other).into(),
    }
}

/// A list's items; anything else has none.
pub fn items(value: &Value) -> std::slice::Iter<'_, Value> {
    value.as_array().map(Vec::as_slice).unwrap_or_default().iter()
}

/// The fields of an object. Anything else has none.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Compact JSON in which `1.0` is `1`.
pub fn json(value: &Value) -> String {
    struct PlainFloats;
    impl serde_json::ser::Formatter for PlainFloats {
        fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, number: f64) -> io::Result<()> {
            match number.abs() {
                0.0 => writer.write_all(b"0"),
                1e-6..1e21 => write!(writer, "{number}"),
                _ => write!(writer, "{number:e}"),
            }
        }
    }
    let mut serializer = serde_json::Serializer::with_formatter(Vec::new(), PlainFloats);
    // Writing a `Value` to memory cannot fail.
    let _ = value.serialize(&mut serializer);
    String::from_utf8(serializer.into_inner()).unwrap_or_default()
}

pub fn is_truthy(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(_) => true,
    }
}

pub fn equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => compare_numbers(left, right) == Some(Ordering::Equal),
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| equal(left, right))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.len() == right.len()
                && left.iter().all(|(key, left)| right.get(key).is_some_and(|right| equal(left, right)))
        }
        _ => left == right,
    }
}

/// Numbers and texts that spell numbers compare by size, timestamps by time, other texts by their characters.
pub fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    if let (Some(left), Some(right)) = (number(left), number(right)) {
        return compare_numbers(&left, &right);
    }
    let (left, right) = (left.as_str()?, right.as_str()?);
    match (left.parse::<jiff::Timestamp>(), right.parse()) {
        (Ok(left), Ok(right)) => Some(left.cmp(&right)),
        _ => Some(left.cmp(right)),
    }
}

pub fn number(value: &Value) -> Option<Number> {
    match value {
        Value::Number(number) => Some(number.clone()),
        Value::String(text) => text.trim().parse().ok(),
        _ => None,
    }
}

fn compare_numbers(left: &Number, right: &Number) -> Option<Ordering> {
    match (left.as_i128(), right.as_i128()) {
        (Some(left), Some(right)) => Some(left.cmp(&right)),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}

/// At most `limit` characters, the last being `…` when some were cut.
pub fn truncate(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit || text.chars().nth(limit).is_none() {
        return text.into();
    }
    text.chars().take(limit.saturating_sub(1)).chain((limit > 0).then_some('…')).collect()
}

/// Whether a chat, a terminal or an editor may start a new line at it.
pub fn is_line_break(character: char) -> bool {
    matches!(character, '\n'..='\r' | '\u{1c}'..='\u{1e}' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Such as `1 job` or `2 jobs`.
pub fn count(number: impl std::fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// A copy that is small enough for an explanation.
pub fn abbreviated(value: &Value) -> Value {
    const LIMIT: usize = 200;
    fn fits(value: &Value, room: &mut usize) -> bool {
        *room = room.saturating_sub(value.as_str().map_or(0, str::len) + 8);
        *room > 0
            && match value {
                Value::Array(items) => items.iter().all(|item| fits(item, room)),
                Value::Object(fields) => fields.values().all(|field| fits(field, room)),
                _ => true,
            }
    }
    match value {
        Value::String(text) => truncate(text, LIMIT).into(),
        _ if fits(value, &mut (2 * LIMIT)) => value.clone(),
        Value::Array(items) => format!("(a list of {})", items.len()).into(),
        _ => "(an object)".into(),
    }
}

/// Outside text for a terminal, which a control character could repaint.
pub fn inert(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_print_as_text() {
        for (value, printed) in
            [(json!(null), ""), (json!("a"), "a"), (json!(1.0), "1"), (json!([1.5, "a"]), r#"[1.5,"a"]"#)]
        {
            assert_eq!(text(&value), printed);
        }
    }

    #[test]
    fn equality_ignores_the_form_of_a_number_but_not_its_type() {
        assert!(equal(&json!({ "a": [1] }), &json!({ "a": [1.0] })));
        assert!(!equal(&json!(1), &json!("1")));
        assert!(!equal(&json!(u64::MAX), &json!(u64::MAX - 1)));
    }

    #[test]
    fn numbers_times_and_texts_each_have_their_order() {
        for (left, right, order) in [
            (json!("10"), json!("9"), Some(Ordering::Greater)),
            (json!("2026-01-01T01:00:00+02:00"), json!("2026-01-01T00:00:00Z"), Some(Ordering::Less)),
            (json!("a"), json!("b"), Some(Ordering::Less)),
            (json!(1), json!("one"), None),
        ] {
            assert_eq!(compare(&left, &right), order, "{left} and {right}");
        }
    }

    #[test]
    fn truncation_counts_characters() {
        for (limit, cut) in [(0, ""), (1, "…"), (3, "éé…"), (4, "éééé")] {
            assert_eq!(truncate("éééé", limit), cut);
        }
    }
}
