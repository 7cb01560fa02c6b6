//! Regexes and globs. They are checked at load and compiled at their first use, as most events reach few of them.

use std::sync::{Arc, OnceLock};

use globset::GlobBuilder;
use regex::Regex;
use regex_syntax::hir::literal::{ExtractKind, Extractor};
use regex_syntax::hir::{Class, Hir, HirKind};

use super::cache::Cache;

/// A pattern of up to so many ranges of characters is far from the size at which compiling fails.
const MAX_DEFERRED_SIZE: usize = 80_000;
/// What the step from one character to the next counts for. One range can take a dozen states in UTF-8.
const CLASS_SIZE: usize = 20;

/// A regex whose syntax is valid.
#[derive(Debug)]
pub struct Pattern {
    source: String,
    compiled: OnceLock<Result<Regex, String>>,
}

/// Texts of which a match holds at least one.
pub type Needles = Vec<Vec<u8>>;

fn invalid(source: &str, error: &dyn std::fmt::Display) -> String {
    let reason = error.to_string();
    format!(
        "the regex `{source}` is not valid: {}",
        reason.lines().last().unwrap_or_default().trim_start_matches("error: ")
    )
}

fn size(tree: &Hir) -> usize {
    match tree.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Class(Class::Unicode(class)) => CLASS_SIZE + class.ranges().len(),
        HirKind::Repetition(it) => size(&it.sub).saturating_mul(it.max.unwrap_or(it.min).max(1) as usize),
        other => other.subs().iter().map(size).fold(1, usize::saturating_add),
    }
}

thread_local! {
    static REGEXES: Cache<Pattern> = Cache::new();
    /// Those that keep to case, and those that ignore it.
    static GLOBS: [Cache<Pattern>; 2] = [Cache::new(), Cache::new()];
}

impl Pattern {
    pub fn regex(source: &str) -> Result<Arc<Self>, String> {
        REGEXES.with(|cache| cache.get(source, Self::new))
    }

    /// `*` crosses `/`, because most of what rules match is not a file name.
    pub fn glob(written: &str, ignore_case: bool) -> Result<Arc<Self>, String> {
        GLOBS.with(|caches| caches[usize::from(ignore_case)].get(written, |it| Self::of_glob(it, ignore_case)))
    }

    fn new(source: &str) -> Result<Self, String> {
        let tree = regex_syntax::parse(source).map_err(|error| invalid(source, &error))?;
        let pattern = Self { source: source.into(), compiled: OnceLock::new() };
        if size(&tree) > MAX_DEFERRED_SIZE {
            pattern.compiled()?;
        }
        Ok(pattern)
    }

    fn of_glob(written: &str, ignore_case: bool) -> Result<Self, String> {
        let glob =
            GlobBuilder::new(written).case_insensitive(ignore_case).build().map_err(|error| error.to_string())?;
        let mut source = glob.regex().trim_start_matches("(?-u)").to_owned();
        // globset's regex is over bytes, but `?`, classes and case are about characters.
        if source.contains(r"\x") {
            let unescape = |found: &regex::Captures| {
                let bytes = found.get(1).and_then(|run| hex::decode(run.as_str().replace(r"\x", "")).ok());
                bytes.map_or_else(|| found[0].to_owned(), |bytes| regex::escape(&String::from_utf8_lossy(&bytes)))
            };
            source = crate::pattern!(r"\\\\|((?:\\x[0-9a-f]{2})+)").replace_all(&source, unescape).into_owned();
        }
        Self::new(&format!("(?s){source}")).map_err(|_| format!("the glob `{written}` is not valid"))
    }

    pub fn compiled(&self) -> Result<&Regex, String> {
        let compile = || Regex::new(&self.source).map_err(|error| invalid(&self.source, &error));
        self.compiled.get_or_init(compile).as_ref().map_err(String::clone)
    }

    /// Each of these lists holds by itself: how a match starts, how it ends, and each fixed part of it.
    pub fn needles(&self) -> Vec<Needles> {
        let Ok(tree) = regex_syntax::parse(&self.source) else { return Vec::new() };
        let ends = [ExtractKind::Prefix, ExtractKind::Suffix].into_iter().filter_map(|kind| {
            Some(Extractor::new().kind(kind).extract(&tree).literals()?.iter().map(|it| it.as_bytes().into()).collect())
        });
        let parts = if let HirKind::Concat(parts) = tree.kind() { parts.as_slice() } else { &[] };
        let fixed = parts.iter().filter_map(|part| match part.kind() {
            HirKind::Literal(literal) => Some(vec![literal.0.to_vec()]),
            _ => None,
        });
        ends.chain(fixed).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_too_large_to_compile_is_refused_at_once() {
        assert!(Pattern::regex(r"\w{1000}").is_err());
        for deferred in [r"\w{96}", r".{3600}", r"\pL{110}", r"(?i)[a-z]{3000}"] {
            let pattern = Pattern::regex(deferred).unwrap();
            assert!(pattern.compiled.get().is_none() && pattern.compiled().is_ok(), "{deferred}");
        }
    }
}
