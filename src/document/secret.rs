//! A secret as it is written in a file.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use super::read::refuse;
use super::{Kind, Node, Spanned, nested};
use crate::diag::{Diagnostic, Span};
use crate::event::Text;
use crate::event::action::SecretSource;
use crate::{inline_schema, pattern};

/// A text, `{ file: PATH }`, or a list of them while a secret is being replaced.
#[derive(Debug, Clone, PartialEq)]
pub struct SecretSpec(pub Vec<SecretSource>);

impl<'de> Deserialize<'de> for SecretSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct InFile {
            file: Spanned<String>,
        }
        let node = Node::deserialize(deserializer)?;
        let source = |node: &Node| match node.kind() {
            Kind::Null => Ok(SecretSource::Text(Text::default())),
            Kind::Map(_) => nested(node).map(|InFile { file }| {
                let is_rooted = file.starts_with(['$', '~']);
                let path = if is_rooted { file.value.clone() } else { file.span.locate(&file).display().to_string() };
                SecretSource::File(Text::with_references(&path))
            }),
            _ => nested::<String, _>(node).map(|text| SecretSource::Text(Text::with_references(&text))),
        };
        let items = node.one_or_many();
        let mut texts = items.iter().map(|item| item.get("file").unwrap_or(item));
        if let Some(problem) = texts.find_map(|text| misspelt_variable(text.as_text()?, &text.span)) {
            return Err(refuse(problem));
        }
        items.iter().map(source).collect::<Result<_, _>>().map(Self)
    }
}

/// The error for a secret that names a variable in another program's spelling. Taken as written, it could be guessed.
pub fn misspelt_variable(secret: &str, span: &Span) -> Option<Diagnostic> {
    let (written, name) = variable_in(secret.trim())?;
    let problem = Diagnostic::error("misspelt-variable", format!("`{written}` is not read as a variable")).at(span);
    Some(problem.help(format!("write `${{{}}}`, in quotes", name.to_uppercase())))
}

/// The misspelling, and the name in it. A password that merely has a `$` is none.
fn variable_in(secret: &str) -> Option<(&str, &str)> {
    let spellings = pattern!(
        r"(?x)
          (?:^|[\s:/=]) (\$ ([A-Z_][A-Z0-9_]*)) (?:$|[\s:/@&?])
        | ^ (\$ ([a-z][a-z0-9]*_[a-z0-9_]+)) $
        | ^ (\$\( ([[:word:]]+) \)) $
        | ^ (% ([A-Z_][A-Z0-9_]*) %) $
        | ^ (\$?\{\{? \s* (?:env[.:]|secrets\.)? ([A-Za-z_][[:word:]]*) \s* \}{0,2}) $
        | ^ (\$\{ ([[:word:]]+) :?[-?=]) [^}]* \} $"
    );
    let (_, [written, name]) = spellings.captures(secret)?.extract();
    let is_right = written == format!("${{{name}}}") && crate::event::is_env_name(name);
    (!is_right).then_some((written, name))
}

inline_schema!(SecretSpec, |_| {
    let one = json_schema!({ "anyOf": [
        { "type": "string" },
        { "type": "object", "properties": { "file": { "description": "A file that holds it.", "type": "string" } }, "required": ["file"], "additionalProperties": false },
    ] });
    json_schema!({ "anyOf": [one, { "type": "array", "items": one }] })
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_spellings_of_a_variable_are_found() {
        for secret in [
            "$MY_KEY",
            "Bearer $MY_KEY",
            "postgres://me:$MY_KEY@db/x",
            "$my_key",
            "$(MY_KEY)",
            "%MY_KEY%",
            "${my_key}",
            "${MY_KEY",
            "${MY_KEY:-x}",
            "${{ secrets.MY_KEY }}",
            "{{env.MY_KEY}}",
        ] {
            assert_eq!(variable_in(secret).map(|(_, name)| name.to_uppercase()).as_deref(), Some("MY_KEY"), "{secret}");
        }
    }

    #[test]
    fn references_and_passwords_are_left_alone() {
        for secret in
            ["${MY_KEY}", "$${MY_KEY}", "Bearer ${MY_KEY}", "${A}${B}", "pa$WORD", "$uperS3cret", "$2b$12$AbC", ""]
        {
            assert_eq!(variable_in(secret), None, "{secret}");
        }
    }
}
