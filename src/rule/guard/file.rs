use crate::event::Text;

/// The workspace files that an agent reads as its operator's word.
pub const CONTEXT_FILES: [&str; 6] = ["AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md", "BOOTSTRAP.md", "MEMORY.md"];
pub const HEARTBEAT_FILE: &str = "HEARTBEAT.md";

/// The part of the path up to the last `/` before its first value.
pub fn fixed_folder(path: &Text) -> String {
    let fixed = path.fixed_start().to_string();
    fixed[..fixed.rfind('/').map_or(0, |slash| slash + 1)].to_owned()
}

pub fn check(file: &Text) -> Result<(), String> {
    check_folder(file)?;
    let whole = file.to_string();
    if whole.trim().is_empty() || whole.ends_with('/') {
        return Err("`file` has no file name".into());
    }
    let name = whole.trim_start_matches("./");
    if file.has_values()
        && is_in_root(file)
        && is_operators(name)
        && !is_operators(&super::with_plain_values(file).to_string())
    {
        return Err(format!("a value cannot make `file` the agent's own {name}"));
    }
    let written = reserved_names(&super::with_plain_values(file).to_string());
    match reserved_names(&whole).into_iter().find(|name| !written.contains(name)) {
        Some(name) => Err(format!("a value cannot make `file` lead to {name}")),
        None => Ok(()),
    }
}

/// The names in a path from the workspace that only a rule may choose: git runs what is in its folder, and the agent
/// takes its memory for true.
pub fn reserved_names(path: &str) -> Vec<&'static str> {
    let steps: Vec<&str> = path.split('/').filter(|step| *step != ".").collect();
    let is_at = |steps: &[&str], name: &str| steps.iter().any(|step| step.eq_ignore_ascii_case(name));
    let mut names = Vec::from_iter([".git", "DREAMS.md"].into_iter().filter(|name| is_at(&steps, name)));
    names.extend(is_at(&steps[..steps.len().min(1)], "memory").then_some("memory"));
    names
}

pub fn check_folder(path: &Text) -> Result<(), String> {
    super::path::check(path)?;
    let whole = path.to_string();
    let is_rooted_by_value = fixed_folder(path).is_empty() && path.has_values() && whole.starts_with(['/', '~']);
    if is_rooted_by_value {
        return Err("a value cannot lead a path out of its fixed folder".into());
    }
    if path.values().any(|value| value.contains(char::is_control)) {
        return Err("a value in a path cannot hold a control character".into());
    }
    Ok(())
}

fn is_in_root(path: &Text) -> bool {
    matches!(fixed_folder(path).as_str(), "" | "./")
}

/// Whether this path, from the workspace, is one that steers the agent or runs as code.
pub fn is_operators(path: &str) -> bool {
    let mut guarded = CONTEXT_FILES.into_iter().chain([HEARTBEAT_FILE, "BOOT.md"]);
    // By its name anywhere, because `inject` can bring one in from a sub-folder.
    guarded.any(|guarded| guarded.eq_ignore_ascii_case(path.rsplit('/').next().unwrap_or(path)))
        || path.starts_with("hooks/")
        || is_workflow(path)
}

/// Whether the `lobster` tool takes this path, from the workspace, for one of the operator's workflows.
pub fn is_workflow(path: &str) -> bool {
    crate::pattern!(r"(?i)\.lobster$|^workflows/.*\.(ya?ml|json)$").is_match(path)
}
