//! `find` and its like: the paths that they give, as patterns, and the commands that they run on those.

use super::command::{Command, is_among};

/// Such as `src/**/*.o`.
pub fn paths(command: &Command) -> Option<Vec<String>> {
    let operands = || Vec::from_iter(command.operands().iter().map(|operand| operand.text));
    let (roots, names) = match &*command.program {
        "find" => {
            let args = command.args.iter().map(String::as_str).skip_while(|arg| is_among(arg, "-H -L -P -E -x"));
            (Vec::from_iter(args.take_while(|arg| !arg.starts_with(['-', '(', '!']))), names(&command.args))
        }
        "get-childitem" | "gci" => (operands(), Vec::from_iter(command.values_of("-Filter -Include"))),
        _ => return None,
    };
    let (roots, names) =
        (if roots.is_empty() { vec!["."] } else { roots }, if names.is_empty() { vec!["*"] } else { names });
    let all = roots.iter().flat_map(|root| names.iter().map(move |name| format!("{root}/**/{name}")));
    let bytes = roots.concat().len() * names.len() + names.concat().len() * roots.len();
    Some(if roots.len() * names.len() > 1000 || bytes > 1 << 20 { vec!["*".into()] } else { all.collect() })
}

/// One for each alternative. One that has no name of its own may be anything.
fn names(args: &[String]) -> Vec<&str> {
    let tests = args.split(|arg| is_among(arg, EXECUTING)).next().unwrap_or_default();
    let alternatives = tests.split(|arg| arg == "-o" || arg == "-or");
    alternatives
        .map(|tests| {
            let is_name = |at: &usize| is_among(&tests[*at], "-name -iname -path -ipath");
            let is_negated = |at: &usize| {
                tests[..*at].iter().rfind(|before| *before != "(").is_some_and(|before| is_among(before, "! -not"))
            };
            let name = (0..tests.len()).filter(is_name).find(|at| !is_negated(at)).and_then(|at| tests.get(at + 1));
            name.map_or("*", String::as_str)
        })
        .collect()
}

const EXECUTING: &str = "-exec -execdir -ok -okdir";

/// With `{}` for a path. `-delete` is an `rm`.
pub fn actions(command: &Command) -> Vec<Vec<String>> {
    let has = |test: &str| command.args.iter().any(|arg| arg == test);
    let parts = command.args.split(|arg| is_among(arg, EXECUTING)).skip(1);
    let mut actions = Vec::from_iter(
        parts.map(|part| part.split(|arg| arg == ";" || arg == "+").next().unwrap_or_default().to_vec()),
    );
    if has("-delete") && (!has("-empty") || has("-o") || has("!") || has("-not")) {
        actions.push(vec!["rm".into(), "{}".into()]);
    }
    actions
}
