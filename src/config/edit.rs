//! Changes `openclaw.json`, keeping its comments and its layout.

use anyhow::{Context, anyhow};
use jsonc_parser::cst::{CstInputValue, CstRootNode};

use super::{Paths, read_text};

/// The file's text with each flag set.
pub fn with_flags(paths: &Paths, flags: &[(&[&str], bool)]) -> anyhow::Result<String> {
    let name = paths.config.display();
    let text = if paths.config.exists() {
        read_text(&paths.config).with_context(|| format!("cannot read {name}"))?
    } else {
        "{}\n".into()
    };
    let root =
        CstRootNode::parse(&text, &Default::default()).map_err(|error| anyhow!("cannot edit {name}: {error}"))?;
    for (path, flag) in flags {
        let Some((key, parents)) = path.split_last() else { continue };
        let object =
            parents.iter().fold(root.object_value_or_set(), |object, parent| object.object_value_or_set(parent));
        match object.get(key) {
            Some(property) => property.set_value(CstInputValue::Bool(*flag)),
            None => drop(object.append(key, CstInputValue::Bool(*flag))),
        }
    }
    Ok(root.to_string())
}
