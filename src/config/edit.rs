//! Changes `openclaw.json`, keeping its comments and its layout.

use anyhow::{Context, anyhow};
use jsonc_parser::cst::{CstInputValue, CstRootNode};

use serde_json::Value;

use super::{Paths, read_text};

/// The file's text with each value set.
pub fn with_values(paths: &Paths, values: &[(&[&str], Value)]) -> anyhow::Result<String> {
    let name = paths.config.display();
    let text = if paths.config.exists() {
        read_text(&paths.config).with_context(|| format!("cannot read {name}"))?
    } else {
        "{}\n".into()
    };
    let root =
        CstRootNode::parse(&text, &Default::default()).map_err(|error| anyhow!("cannot edit {name}: {error}"))?;
    for (path, value) in values {
        let Some((key, parents)) = path.split_last() else { continue };
        let object =
            parents.iter().fold(root.object_value_or_set(), |object, parent| object.object_value_or_set(parent));
        match object.get(key) {
            Some(property) => property.set_value(input(value)),
            None => drop(object.append(key, input(value))),
        }
    }
    Ok(root.to_string())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(name, field)| (name.clone(), input(field))).collect())
        }
    }
}
