//! JSONPath (RFC 9535), refusing at load what would silently select nothing.

use std::cell::RefCell;

use jsonpath_rust::parser::model::JpQuery;
use jsonpath_rust::parser::parse_json_path;
use jsonpath_rust::query::JsonPathEvalContext;
use serde_json::Value;

use super::FieldPath;
use super::path::quoted;
use crate::pattern;

const MAX_BRACKETS: usize = 24;

thread_local! {
    static REGEX_CACHE: RefCell<JsonPathEvalContext> = RefCell::new(JsonPathEvalContext::with_regex_cache());
}

/// A parsed JSONPath.
#[derive(Debug, Clone)]
pub struct Query {
    parsed: JpQuery,
    /// It names one place, so it stands for a value rather than a list.
    pub is_singular: bool,
}

impl Query {
    pub fn parse(source: &str) -> Result<Self, String> {
        // The parser recurses and backtracks on each level of nesting.
        if source.matches(['(', '[']).count() > MAX_BRACKETS {
            return Err(format!("a JSONPath may hold at most {MAX_BRACKETS} brackets"));
        }
        let parsed = parse_json_path(source).map_err(|_| {
            format!("`{source}` is not a JSONPath; a name with `-` is written `['x-y']`, a filter `[?@.name == 'x']`")
        })?;
        for call in pattern!(r"\b(?:match|search)\([^,]*,\s*").find_iter(source) {
            if let Some((regex, _)) = quoted(&source[call.end()..]) {
                super::pattern::Pattern::regex(&regex)?;
            }
        }
        if pattern!(r"^[^'\x22]*(?:(?:'[^']*'|\x22[^\x22]*\x22)[^'\x22]*)*\s(?:in|nin)\s").is_match(source) {
            return Err("JSONPath has no `in`: join comparisons with `||`".into());
        }
        let unquoted = pattern!(r#"'[^']*'|"[^"]*""#).replace_all(source, "k");
        // Each one multiplies the nodes by the payload's depth.
        if unquoted.matches("..").count() > 2 {
            return Err("a JSONPath may hold `..` at most twice".into());
        }
        let is_singular = !unquoted.contains(['*', '?', ':', ',']) && FieldPath::parse(&unquoted).is_ok();
        Ok(Self { parsed, is_singular })
    }

    pub fn select<'a>(&self, root: &'a Value) -> Result<Vec<&'a Value>, String> {
        let nodes = REGEX_CACHE.with_borrow_mut(|cache| self.parsed.execute_with_context(root, cache));
        Ok(nodes.map_err(|error| error.to_string())?.into_iter().map(|node| node.val()).collect())
    }
}
