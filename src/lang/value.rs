//! What "equal", "greater", "true" and "as text" mean, for conditions, Rhai and templates alike.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::io;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Number, Value};

use crate::pattern;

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

/// A list's items and those of the lists in it; anything else is its own one item.
pub fn leaves(value: &Value) -> impl Iterator<Item = &Value> {
    let (mut current, mut outer) = (std::slice::from_ref(value).iter(), Vec::new());
    std::iter::from_fn(move || {
        loop {
            match current.next() {
                Some(Value::Array(items)) => outer.push(std::mem::replace(&mut current, items.iter())),
                Some(leaf) => return Some(leaf),
                None => current = outer.pop()?,
            }
        }
    })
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

/// Numbers and texts that spell numbers compare by size, times by time, other texts by their characters.
/// Values of two of these kinds have no order.
pub fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    let numbers = (number(left), number(right));
    if let (Some(left), Some(right)) = &numbers {
        return compare_numbers(left, right);
    }
    if let (Some(left), Some(right)) = (instant(left), instant(right)) {
        return Some(left.cmp(&right));
    }
    let (left, right) = (left.as_str()?, right.as_str()?);
    // A date with no zone is no instant, but its characters are in the order of time.
    let is_date = |text| pattern!(r"^[0-9]{4}-[0-9]{2}").is_match(text);
    (numbers == (None, None) && is_date(left) == is_date(right)).then(|| left.cmp(right))
}

/// A number, or the one that a text spells, as in `"10.20"`, `"09"` or `"+5"`.
pub fn number(value: &Value) -> Option<Number> {
    match value {
        Value::Number(number) => Some(number.clone()),
        Value::String(text) => {
            let text = text.trim();
            let fraction = || text.parse().ok().filter(|_| !text.ends_with('.')).and_then(Number::from_f64);
            text.parse().ok().or_else(|| text.parse::<i64>().ok().map(Number::from)).or_else(fraction)
        }
        _ => None,
    }
}

/// A time that needs no zone: ISO 8601 with an offset, RFC 2822, or Unix seconds or milliseconds.
pub fn instant(value: &Value) -> Option<Timestamp> {
    // September 2001. A smaller number is more likely an amount than a time.
    const MIN_SECONDS: f64 = 1e9;
    if let Some(number) = number(value) {
        return number.as_f64().filter(|number| *number >= MIN_SECONDS).and_then(unix_time);
    }
    let text = value.as_str()?.trim();
    text.parse().ok().or_else(|| jiff::fmt::rfc2822::parse(text).ok().map(|time| time.timestamp()))
}

/// From seconds or milliseconds.
pub fn unix_time(number: f64) -> Option<Timestamp> {
    // As seconds, anything larger would be after the year 5000.
    const MAX_SECONDS: f64 = 1e11;
    let millis = if number.abs() < MAX_SECONDS { number * 1000.0 } else { number };
    Timestamp::from_millisecond(millis as i64).ok()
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
            (json!("error"), json!("30"), None),
            (json!("NaN"), json!("30"), None),
            (json!("09"), json!("10"), Some(Ordering::Less)),
            (json!("never"), json!("2026-01-01T00:00:00Z"), None),
            (json!(30), json!("2026-01-01T00:00:00Z"), None),
            (json!(1_700_000_000), json!("2026-01-01T00:00:00Z"), Some(Ordering::Less)),
            (json!("2026-01-02"), json!("2026-01-01T00:00:00Z"), Some(Ordering::Greater)),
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
