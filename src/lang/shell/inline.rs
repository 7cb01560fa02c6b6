//! Code on an interpreter's command line. It is not parsed: only the usual calls that run, delete or open are noticed.

use super::command::{Command, is_among};
use crate::pattern;

/// What such code does.
#[derive(Default)]
pub struct Calls {
    pub lines: Vec<String>,
    pub commands: Vec<Vec<String>>,
    pub opened: Vec<String>,
}

pub fn is_interpreter(program: &str) -> bool {
    is_among(
        program.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.'),
        "python py node deno bun ruby perl php tsx",
    )
}

fn strings(code: &str) -> Vec<String> {
    let found = pattern!(r#""[^"]*"|'[^']*'|`[^`]*`"#).find_iter(code);
    found.map(|quoted| quoted.as_str()[1..quoted.len() - 1].to_owned()).collect()
}

pub fn calls(command: &Command) -> Calls {
    let mut calls = Calls::default();
    for code in command.values_of("-c -e -E -r -p --eval --print eval").chain(command.input.as_deref()) {
        let runs = pattern!(
            r#"(?x) (?: system | popen | shell_exec | (?:exec|execFile|spawn)Sync | subprocess\.[A-Za-z_]+ ) \s*\(\s* f?
            ( \[[^\]]*\] | (?: "[^"]*" | '[^']*' | `[^`]*` ) (?: \s*,\s*\[[^\]]*\] )? )"#
        );
        for found in runs.captures_iter(code) {
            match strings(&found[1]) {
                mut line if line.len() == 1 => calls.lines.append(&mut line),
                words => calls.commands.push(words),
            }
        }
        let deletes = pattern!(
            r#"(?x) (?: rmtree | rm_rf? | remove_tree | rimraf(?:Sync)? ) \s*\( ([^,)]+)
            | \.(?: rm | rmdir | remove ) (?:Sync)? \s*\( ([^{;]+) \{[^}]*recursive"#
        );
        for found in deletes.captures_iter(code) {
            let (_, [target]) = found.extract();
            let name = || format!("${}", target.trim_matches([' ', ',', '$']));
            let is_plain = target.trim_start().starts_with(['"', '\'', '`']);
            let path =
                strings(target).pop().map_or_else(name, |path| if is_plain { path } else { format!("$OUTPUT/{path}") });
            calls.commands.push(vec!["rm".into(), "-r".into(), path]);
        }
        let opens = pattern!(r#"(?:open|readFile|readFileSync|Path|expanduser)\(\s*("[^"]*"|'[^']*')"#);
        calls.opened.extend(opens.captures_iter(code).flat_map(|found| strings(&found[1])));
    }
    calls
}
