//! `.env` files.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::diag::{Diagnostic, Problems, SourceFile, Span};
use crate::pattern;

/// Reads values as Node's dotenv does. The Rust crates expand `$`, which would corrupt a secret that holds one.
pub fn parse(file: &Arc<SourceFile>, problems: &mut Problems) -> BTreeMap<String, String> {
    let line = pattern!(
        r#"(?mR)^[ \t]*(?:(?:export[ \t]+)?([[:word:].-]+)[ \t]*(?:=|: )[ \t]*(?:"((?:\\"|[^"])*)"|'([^']*)'|`([^`]*)`|(.*?))[ \t]*(?:[ \t]#.*)?|#.*|(\S.*))$"#
    );
    let mut variables = BTreeMap::new();
    for found in line.captures_iter(&file.text) {
        if let Some(stray) = found.get(6) {
            // No source line: it may be a secret that lost its name.
            let place = Span::new(file, stray.range()).place();
            problems
                .push(Diagnostic::warning("dotenv", format!("{place} is not of the form NAME=value, and is skipped")));
        }
        let Some(name) = found.get(1) else { continue };
        let value = match found.get(2) {
            Some(quoted) => quoted.as_str().replace("\\n", "\n"),
            None => (3..=5).find_map(|group| found.get(group)).map_or("", |value| value.as_str()).to_owned(),
        };
        let is_only_a_comment = found.get(5).is_some() && value.starts_with("# ");
        variables.insert(name.as_str().to_owned(), if is_only_a_comment { String::new() } else { value });
    }
    variables
}
