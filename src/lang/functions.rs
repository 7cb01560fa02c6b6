//! The one table of functions. It feeds Rhai, templates, the reference page and the tests.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use serde_json::Value;

use super::cache::Cache;
use super::pattern::Pattern;
use super::query::Query;
use super::value::{self, compare, equal, is_truthy, text};

type Outcome = Result<Value, String>;

/// A built-in function.
pub struct Function {
    pub name: &'static str,
    pub arity: RangeInclusive<usize>,
    /// Called with a number of arguments that is within `arity`.
    pub call: fn(&[&Value], &TimeZone) -> Outcome,
    pub about: &'static str,
    /// A template, and what it prints.
    pub example: (&'static str, &'static str),
}

macro_rules! table {
    ($($name:literal, $arity:expr, $call:expr, $about:literal, $template:literal => $prints:literal;)*) => {
        &[$(Function { name: $name, arity: $arity, call: $call, about: $about, example: ($template, $prints) }),*]
    };
}

pub static FUNCTIONS: &[Function] = table! {
    "default", 2..=8, |args, _| Ok(args.iter().find(|arg| !is_empty(arg)).map_or(Value::Null, |arg| Value::clone(arg))),
        "The first argument that is not missing, null or empty.", r#"{{default nickname "" "nobody"}}"# => "nobody";
    "truncate", 2..=2, truncate,
        "At most so many characters, ending in `…` when cut.", r#"{{truncate "a long title" 7}}"# => "a long…";
    "firstLine", 1..=1, |args, _| Ok(on_text(args[0], |text| text.lines().next().unwrap_or_default().into())),
        "The text before the first line break.", r#"{{firstLine "fix login\n\ndetails"}}"# => "fix login";
    "oneLine", 1..=1, |args, _| Ok(on_text(args[0], one_line)),
        "The text with a space for each run of line breaks.", r#"{{oneLine "fix\n\nlogin"}}"# => "fix login";
    "quote", 1..=1, |args, _| Ok(on_text(args[0], quote)),
        "The text with `>` before each line.", r#"{{quote "It broke."}}"# => "> It broke.";
    "trim", 1..=1, |args, _| Ok(on_text(args[0], |text| text.trim().into())),
        "The text without white space at its ends.", r#"{{trim "  ok "}}"# => "ok";
    "lower", 1..=1, |args, _| Ok(on_text(args[0], str::to_lowercase)),
        "The text in lower case.", r#"{{lower "OK"}}"# => "ok";
    "upper", 1..=1, |args, _| Ok(on_text(args[0], str::to_uppercase)),
        "The text in upper case.", r#"{{upper "ok"}}"# => "OK";
    "replace", 3..=3, replace,
        "Replaces each occurrence of a plain text.", r#"{{replace "refs/heads/main" "refs/heads/" ""}}"# => "main";
    "regex", 2..=2, first_group,
        "The first group of the first match, or the whole match if there is no group.",
        r#"{{regex "see OPS-12" "OPS-(\d+)"}}"# => "12";
    "glob", 2..=2, |args, _| matches_glob(args[0], args[1]),
        "Whether the text fits a pattern, or one of a list.", r#"{{glob "release/1.2" "release/*"}}"# => "true";
    "join", 1..=2, |args, _| join(args[0], args.get(1).copied()),
        "A list's items with a separator, by default `, `.", r#"{{join (jsonpath "$.labels[*].name")}}"# => "bug, ui";
    "last", 2..=2, last,
        "The last so many items of a list.", r#"{{join (last (jsonpath "$.labels[*].name") 1)}}"# => "ui";
    "slug", 1..=1, |args, _| Ok(on_text(args[0], slug)),
        "Lower-case letters and digits joined by `-`, fit for a file name.", r#"{{slug "Q3: Vendor pitch!"}}"# => "q3-vendor-pitch";
    "len", 1..=1, |args, _| Ok(length(args[0]).into()),
        "How many items, fields or characters.", "{{len labels}}" => "2";
    "number", 1..=1, |args, _| number(args[0]),
        "The number that a text spells. Missing or blank gives `null`, and any other text is an error.", r#"{{number "09.50"}}"# => "9.5";
    "json", 1..=1, |args, _| Ok(value::json(args[0]).into()),
        "The value as JSON.", "{{json labels[0].name}}" => "\"bug\"";
    "lookup", 2..=8, |args, _| Ok(args[1..].iter().try_fold(args[0], |found, key| super::path::child(found, &text(key))).cloned().unwrap_or_default()),
        "What a map or a list has under these keys, one inside the other.", r#"{{lookup (fromJson "[[4, 5]]") 0 1}}"# => "5";
    "jsonpath", 2..=2, select,
        "What a JSONPath selects: a list, or the value if it names one place. A template may leave out `payload`.",
        r#"{{jsonpath payload "$.labels[-1].name"}}"# => "ui";
    "date", 1..=3, date,
        "A time (ISO 8601, RFC 2822, Unix seconds or milliseconds) in a strftime format, in the rule's zone or a named one.",
        r#"{{date "2026-03-01T12:00:00Z" "%d %b %H:%M" "Asia/Tokyo"}}"# => "01 Mar 21:00";
        "age", 1..=1, age,
        "The seconds from a time until `now`.", "{{age now}}" => "0";
    "fromJson", 1..=1, from_json,
        "The value that a JSON text holds.", r#"{{len (fromJson "[1, 2]")}}"# => "2";
    "plainText", 1..=1, |args, _| Ok(on_text(args[0], super::html::plain_text)),
        "HTML as text: no tags, styles or scripts, and entities decoded.", r#"{{plainText "<b>I&#39;m</b> in"}}"# => "I'm in";
    "hmac", 2..=2, hmac_sha256,
        "The HMAC-SHA256 of a text under a key, in hex, for a handshake that asks for it.",
        r#"{{truncate (hmac "text" "key") 9}}"# => "6afa9046…";
    "segments", 1..=1, segments,
        "As a whole placeholder in a URL or a path, keeps the `/` of a value. It refuses `..`.", r#"{{segments "acme/shop"}}"# => "acme/shop";
    "recall", 1..=8, |args, _| Ok(super::memory::recall(args.iter().copied().map(text).collect())),
        "The remembered value of a key, or null. Several arguments are joined.", r#"{{default (recall "seen:" 7) "new"}}"# => "new";
    "contains", 2..=2, |args, _| Ok(contains(args[0], args[1]).into()),
        "Whether a text has this part, a list this item, or an object this key.", r#"{{contains "hotfix" "fix"}}"# => "true";
    "eq", 2..=2, |args, _| Ok(equal(args[0], args[1]).into()), "Equal.", "{{eq 1 1.0}}" => "true";
    "ne", 2..=2, |args, _| Ok((!equal(args[0], args[1])).into()), "Not equal.", r#"{{ne 1 "1"}}"# => "true";
    "gt", 2..=2, |args, _| Ok(ordered(args, Ordering::is_gt)), "Greater.", "{{gt labels.length 1}}" => "true";
    "gte", 2..=2, |args, _| Ok(ordered(args, Ordering::is_ge)), "Greater or equal.", "{{gte 2 2}}" => "true";
    "lt", 2..=2, |args, _| Ok(ordered(args, Ordering::is_lt)), "Less.", "{{lt missing 2}}" => "false";
    "lte", 2..=2, |args, _| Ok(ordered(args, Ordering::is_le)), "Less or equal.", "{{lte 3 2}}" => "false";
    "and", 2..=8, |args, _| Ok(args.iter().copied().all(is_truthy).into()), "All are true.", "{{and labels missing}}" => "false";
    "or", 2..=8, |args, _| Ok(args.iter().copied().any(is_truthy).into()), "One is true.", "{{or labels missing}}" => "true";
    "not", 1..=1, |args, _| Ok((!is_truthy(args[0])).into()), "The opposite.", "{{not missing}}" => "true";
};

thread_local! {
    /// The `now` of the rule being evaluated; a function gets no context of ours.
    pub static NOW: std::cell::Cell<Timestamp> = const { std::cell::Cell::new(Timestamp::UNIX_EPOCH) };
}

pub fn find(name: &str) -> Option<&'static Function> {
    FUNCTIONS.iter().find(|function| function.name == name)
}

/// Refuses at load a literal argument that would fail on every event.
pub fn check_literal(function: &str, position: usize, literal: &str) -> Result<(), String> {
    match (function, position) {
        ("regex", 1) => Pattern::regex(literal).map(drop),
        ("glob", 1) => Pattern::glob(literal, false).map(drop),
        ("jsonpath", _) => Query::parse(literal).map(drop),
        ("date", 1) => format_time(&Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC), literal).map(drop),
        ("date", 2) => time_zone(literal).map(drop),
        ("truncate", 1) => truncate(&[&Value::Null, &literal.into()], &TimeZone::UTC).map(drop),
        ("last", 1) => last(&[&Value::Null, &literal.into()], &TimeZone::UTC).map(drop),
        _ => Ok(()),
    }
}

pub fn time_zone(name: &str) -> Result<TimeZone, String> {
    TimeZone::get(name).map_err(|_| format!("`{name}` is not a time zone; write one such as `Europe/Lisbon`"))
}

fn is_empty(value: &Value) -> bool {
    !value.is_boolean() && !value.is_number() && length(value) == 0
}

fn length(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.len(),
        Value::Object(fields) => fields.len(),
        other => text(other).chars().count(),
    }
}

/// Missing stays missing.
fn on_text(value: &Value, change: impl Fn(&str) -> String) -> Value {
    if value.is_null() { Value::Null } else { change(&text(value)).into() }
}

fn ordered(args: &[&Value], holds: fn(Ordering) -> bool) -> Value {
    compare(args[0], args[1]).is_some_and(holds).into()
}

fn contains(whole: &Value, part: &Value) -> bool {
    match whole {
        Value::Array(items) => items.iter().any(|item| equal(item, part)),
        Value::Object(fields) => fields.contains_key(&*text(part)),
        Value::String(whole) => !part.is_null() && whole.contains(&*text(part)),
        _ => false,
    }
}

fn truncate(args: &[&Value], _: &TimeZone) -> Outcome {
    let limit = value::number(args[1]).and_then(|limit| limit.as_u64()).ok_or("the length must be a whole number")?;
    Ok(match args[0] {
        Value::Array(items) => items.iter().take(limit as usize).cloned().collect(),
        other => on_text(other, |text| value::truncate(text, limit as usize).into_owned()),
    })
}

fn last(args: &[&Value], _: &TimeZone) -> Outcome {
    let count = value::number(args[1]).and_then(|count| count.as_u64()).ok_or("the count must be a whole number")?;
    let items = value::items(args[0]).as_slice();
    Ok(items[items.len().saturating_sub(count as usize)..].into())
}

fn number(value: &Value) -> Outcome {
    if text(value).trim().is_empty() {
        return Ok(Value::Null);
    }
    value::number(value).map(Value::Number).ok_or_else(|| format!("{} is not a number", value::abbreviated(value)))
}

fn one_line(text: &str) -> String {
    text.split(value::is_line_break).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

fn quote(text: &str) -> String {
    let text = text.trim().replace("\r\n", "\n");
    let lines = text.split_terminator(value::is_line_break).map(|line| format!("> {line}").trim_end().to_owned());
    lines.collect::<Vec<_>>().join("\n")
}

fn slug(text: &str) -> String {
    const MAX_CHARACTERS: usize = 60;
    let start: String = text.trim().chars().take(MAX_CHARACTERS).flat_map(char::to_lowercase).collect();
    start.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

fn first_group(args: &[&Value], _: &TimeZone) -> Outcome {
    let pattern = Pattern::regex(&text(args[1]))?;
    let regex = pattern.compiled()?;
    let haystack = text(args[0]);
    let found = if args[0].is_null() { None } else { regex.captures(&haystack) };
    Ok(found.and_then(|groups| groups.get(usize::from(groups.len() > 1))).map(|group| group.as_str()).into())
}

fn matches_glob(subject: &Value, patterns: &Value) -> Outcome {
    for pattern in patterns.as_array().map_or(std::slice::from_ref(patterns), Vec::as_slice) {
        let matcher = Pattern::glob(&text(pattern), false)?;
        if !subject.is_null() && matcher.compiled()?.is_match(&text(subject)) {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

/// Asked first, because a small payload can ask for a result that no memory holds.
fn check_growth(times: usize, bytes: usize) -> Result<(), String> {
    let fits = times.saturating_mul(bytes) <= super::template::MAX_OUTPUT_BYTES;
    if fits { Ok(()) } else { Err("the result would be larger than 32 MiB".into()) }
}

fn replace(args: &[&Value], _: &TimeZone) -> Outcome {
    let (old, new) = (text(args[1]), text(args[2]));
    check_growth(text(args[0]).matches(&*old).count(), new.len())?;
    Ok(on_text(args[0], |whole| whole.replace(&*old, &new)))
}

fn join(list: &Value, separator: Option<&Value>) -> Outcome {
    let Value::Array(items) = list else { return Ok(list.clone()) };
    let items: Vec<_> = items.iter().filter(|item| !item.is_null()).map(text).collect();
    let separator = separator.map_or(", ".into(), text);
    check_growth(items.len(), separator.len()).map(|()| items.join(&separator).into())
}

fn select(args: &[&Value], _: &TimeZone) -> Outcome {
    thread_local!(static QUERIES: Cache<Query> = Cache::new());
    let query = QUERIES.with(|cache| cache.get(&text(args[1]), Query::parse))?;
    let mut nodes = query.select(args[0])?.into_iter().cloned();
    Ok(if query.is_singular { nodes.next().unwrap_or_default() } else { nodes.collect() })
}

/// What is not a time prints as it came: an odd date must not cost the user the message.
fn date(args: &[&Value], rule_zone: &TimeZone) -> Outcome {
    let zone = args.get(2).map_or_else(|| Ok(rule_zone.clone()), |name| time_zone(&text(name)))?;
    let Some(time) = read_time(args[0], &zone) else { return Ok(args[0].clone()) };
    format_time(&time.to_zoned_datetime(zone), &args.get(1).copied().map_or("%Y-%m-%d %H:%M".into(), text))
        .map(Value::from)
}

fn age(args: &[&Value], zone: &TimeZone) -> Outcome {
    if is_empty(args[0]) {
        return Ok(Value::Null);
    }
    let time = read_time(args[0], zone).ok_or_else(|| format!("{} is not a time", value::abbreviated(args[0])))?;
    Ok(NOW.get().duration_since(time).as_secs().into())
}

fn from_json(args: &[&Value], _: &TimeZone) -> Outcome {
    match args[0] {
        Value::String(text) => crate::event::json::parse(text)
            .map_err(|error| if error.is_data() { error.to_string() } else { format!("it is not JSON: {error}") }),
        parsed => Ok(parsed.clone()),
    }
}

fn hmac_sha256(args: &[&Value], _: &TimeZone) -> Outcome {
    use hmac::{Hmac, KeyInit, Mac};
    let mac = Hmac::<sha2::Sha256>::new_from_slice(text(args[1]).as_bytes()).map_err(|error| error.to_string())?;
    Ok(hex::encode(mac.chain_update(text(args[0]).as_bytes()).finalize().into_bytes()).into())
}

fn segments(args: &[&Value], _: &TimeZone) -> Outcome {
    let is_odd = text(args[0]).split('/').any(|segment| ["", ".", ".."].contains(&segment));
    if is_odd { Err("a segment is empty, `.` or `..`".into()) } else { Ok(args[0].clone()) }
}

fn format_time(time: &ZonedDateTime, format: &str) -> Result<String, String> {
    jiff::fmt::strtime::format(format, time)
        .map_err(|error| format!("the date format `{format}` is not valid: {error}"))
}

pub fn read_time(value: &Value, zone: &TimeZone) -> Option<Timestamp> {
    if let Some(number) = value::number(value).and_then(|number| number.as_f64()) {
        return value::unix_time(number);
    }
    let text = value.as_str()?.trim();
    let local = || text.parse::<jiff::civil::DateTime>().and_then(|civil| zone.to_timestamp(civil));
    text.parse().or_else(|_| local()).or_else(|_| jiff::fmt::rfc2822::parse(text).map(|time| time.timestamp())).ok()
}
