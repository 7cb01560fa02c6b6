//! Lets Rhai read payloads as users write them: any word as a field name, `null`, single quotes, and a missing
//! field as false. Lines keep their numbers.

use regex::Captures;

use crate::lang::path::quoted;
use crate::pattern;

/// Rhai demands real booleans around `&&` and `||` and after `if`. These two operators bind just tighter than
/// `&&`, and turn the operand on their left or right into one.
pub const TRUTH_OF_LEFT: &str = "truth_of_left";
pub const TRUTH_OF_RIGHT: &str = "truth_of_right";
pub const TRUTH_PRECEDENCE: u8 = 70;
/// Reads a field of anything; Rhai would fail on a field of a text, a number or a list.
pub const FIELD: &str = "field_named";
/// `default` is a reserved word.
pub const DEFAULT: &str = "first_present";

pub fn rewrite(source: &str) -> String {
    let tokens = pattern!(
        r##"(?xs)
          \#"(?:.*?)"\# | "(?:\\.|[^"\\])*" | //[^\n]* | /\*.*?\*/ | \.\.=?
        | (?<interpolated> `[^`]*` )
        | (?<single> '(?:\\.|[^'\\])*' )
        | [(,=]\s*\|\|
        | (?<logic> && | \|\| )
        | \??\.(?<field> [A-Za-z_][A-Za-z0-9_]* ) (?<call> \s*\( )?
        | (?<root> payload | headers | query | vars | event ) (?<chain> (?: \??\.[A-Za-z_][A-Za-z0-9_]* | \[[0-9]+\] )+ ) (?<invoked> \s*\( )?
        | (?<word> [A-Za-z_][A-Za-z0-9_]* )
        | (?<strict> [!=]== )"##
    );
    tokens.replace_all(source, replacement).into_owned()
}

fn replacement(token: &Captures) -> String {
    let whole = &token[0];
    if token.name("interpolated").is_some() {
        let rewritten = |inner: &Captures| format!("${{{}}}", rewrite(&inner[1]));
        return pattern!(r"\$\{([^{}]*)\}").replace_all(whole, rewritten).into_owned();
    }
    if let Some((text, _)) = token.name("single").and_then(|_| quoted(whole)) {
        return serde_json::Value::from(text).to_string();
    }
    if token.name("logic").is_some() {
        return format!(" {TRUTH_OF_LEFT} 0 {whole} 0 {TRUTH_OF_RIGHT} ");
    }
    if let (Some(root), Some(chain)) = (token.name("root"), token.name("chain")) {
        let called = token.name("invoked").and_then(|_| chain.as_str().rfind('.')).unwrap_or(chain.len());
        let reads = pattern!(r"\??\.([[:word:]]+)|\[([0-9]+)\]")
            .replace_all(&chain.as_str()[..called], format!(".{FIELD}(\"$1$2\")"));
        return format!("{}{}{}", root.as_str(), reads.trim_end_matches('?'), rewrite(&whole[root.len() + called..]));
    }
    if token.name("strict").is_some() {
        return whole[..2].to_owned();
    }
    match (token.name("field").map(|field| field.as_str()), token.name("call"), whole) {
        (Some(method), Some(call), _) => format!(".{}{}", rhai_name(method), call.as_str()),
        (Some(field), None, _) if is_keyword(field) => format!("[\"{field}\"]"),
        (_, _, "null") => "()".to_owned(),
        (_, _, "default") => DEFAULT.to_owned(),
        (_, _, "if") => format!("if 0 {TRUTH_OF_RIGHT}"),
        _ => whole.to_owned(),
    }
}

/// Also `tag`, a property that Rhai gives every value, and names that it refuses, such as `_1`.
fn is_keyword(word: &str) -> bool {
    word == "tag"
        || !rhai::is_valid_identifier(word)
        || rhai::Token::lookup_symbol_from_syntax(word).is_some()
        || !rhai::is_valid_function_name(word)
}

/// JavaScript's names for a few methods work too.
fn rhai_name(method: &str) -> &str {
    match method {
        "default" => DEFAULT,
        "startsWith" => "starts_with",
        "endsWith" => "ends_with",
        "includes" => "contains",
        "toLowerCase" => "lower",
        "toUpperCase" => "upper",
        "every" => "all",
        other => other,
    }
}
