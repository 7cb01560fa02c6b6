//! `runs`: a condition on the commands that a shell line would run.

use serde_json::Value;

use super::condition::{Captures, Condition, ConditionReader};
use super::shell::{self, Command};
use super::value::truncate;
use crate::diag::Diagnostic;
use crate::document::{Entry, Kind, Node};
use crate::event::Format;

const KEYS: [&str; 12] =
    ["program", "words", "flags", "without", "operands", "paths", "args", "input", "from", "reads", "writes", "edits"];

/// What one and the same command must meet.
#[derive(Debug, Default)]
pub struct Pattern {
    program: Option<Condition>,
    words: Vec<Condition>,
    /// Of each list, one must be given.
    flags: Vec<Vec<String>>,
    without: Vec<String>,
    /// By key.
    parts: Vec<(&'static str, Condition)>,
}

impl ConditionReader<'_> {
    /// One pattern, or a list of them.
    pub(super) fn patterns(&mut self, node: &Node) -> Vec<Pattern> {
        node.one_or_many().iter().map(|pattern| self.pattern(pattern)).collect()
    }

    fn pattern(&mut self, node: &Node) -> Pattern {
        if node.entries().is_empty() {
            self.problems.push(node.expected("a map such as `{ program: git, words: [reset] }`"));
        }
        let mut pattern = Pattern::default();
        for Entry { key, value } in node.entries() {
            match KEYS.into_iter().find(|known| *known == key.as_str()) {
                Some("program") => pattern.program = Some(self.program(value)),
                Some("words") => pattern.words = value.one_or_many().iter().map(|word| self.word(word)).collect(),
                Some("flags") => {
                    pattern.flags = value.one_or_many().iter().map(|spellings| self.flags(spellings)).collect()
                }
                Some("without") => pattern.without = self.flags(value),
                Some(part) => pattern.parts.push((part, self.condition(value, false, key))),
                None => {
                    let problem = Diagnostic::error("unknown-key", format!("unknown key `{}`", **key));
                    self.problems.push(problem.at(&key.span).suggest(key, KEYS));
                }
            }
        }
        pattern
    }

    fn program(&mut self, node: &Node) -> Condition {
        for name in
            node.one_or_many().iter().filter(|name| name.as_text().is_some_and(|text| text.contains([' ', '/'])))
        {
            let problem = Diagnostic::error("bad-value", "`program` is one name, without its folder").at(&name.span);
            self.problems.push(problem.help("write `program: git, words: [push]`"));
        }
        self.condition(node, true, "program")
    }

    fn word(&mut self, node: &Node) -> Condition {
        if let Some(text) = node.as_text().filter(|text| text.contains(' ') || text.starts_with('-')) {
            let problem = Diagnostic::error("bad-value", format!("`{text}` is not one word of a subcommand"));
            self.problems
                .push(problem.at(&node.span).help("write `words: [stash, drop]`, and put flags under `flags`"));
        }
        self.condition(node, false, "words")
    }

    fn flags(&mut self, node: &Node) -> Vec<String> {
        if let Kind::List(items) = node.kind() {
            return items.iter().flat_map(|item| self.flags(item)).collect();
        }
        let flag = node.as_text().filter(|flag| flag.starts_with(['-', '/']) && !flag.contains(' '));
        Vec::from_iter(
            self.problems
                .keep(flag.ok_or_else(|| node.expected("one flag, such as `-f` or `--force`")))
                .map(str::to_owned),
        )
    }
}

thread_local! {
    /// The folder in which the line that is being judged starts, if its payload says.
    static START: std::cell::RefCell<String> = const { std::cell::RefCell::new(String::new()) };
}

/// Call it before [`holds`] is asked about a field of this payload.
pub(super) fn start_in(payload: &Value) {
    let folders = [&payload["cwd"], &payload["params"]["workdir"]].into_iter().filter_map(Value::as_str);
    START.set(folders.fold(String::new(), |start, next| shell::resolve(&start, &truncate(next, 4096))));
}

/// Whether any command fits any pattern. The first that does becomes `vars.command`.
pub(super) fn holds(patterns: &[Pattern], field: &Value, captures: &mut Captures) -> Result<bool, String> {
    let Some(line) = shell::of_field(field) else { return Ok(false) };
    for command in &line.commands {
        let program = Value::from(command.program.as_str());
        for pattern in patterns {
            if pattern.fits(command, &program, captures)? {
                captures.push(("command".into(), truncate(&command.to_string(), 200).into()));
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The reason becomes `vars.unclear`.
pub(super) fn is_unclear(field: &Value, captures: &mut Captures) -> bool {
    let why = shell::of_field(field).and_then(|line| line.unclear.clone());
    captures.extend(why.iter().map(|why| ("unclear".to_owned(), why.as_str().into())));
    why.is_some()
}

impl Pattern {
    fn fits(&self, command: &Command, program: &Value, captures: &mut Captures) -> Result<bool, String> {
        let kept = captures.len();
        let fits =
            self.test(command, program, &mut |condition, value| condition.holds(value, Format::Json, captures))?;
        if !fits {
            captures.truncate(kept);
        }
        Ok(fits)
    }

    fn test(
        &self,
        command: &Command,
        program: &Value,
        holds: &mut dyn FnMut(&Condition, &Value) -> Result<bool, String>,
    ) -> Result<bool, String> {
        let has_any = |flags: &Vec<String>| flags.iter().any(|flag| command.has_flag(flag));
        if !self.program.as_ref().map_or(Ok(true), |wanted| holds(wanted, program))?
            || !self.flags.iter().all(has_any)
            || has_any(&self.without)
        {
            return Ok(false);
        }
        let all = command.operands();
        let mut operands = all.iter();
        for word in &self.words {
            loop {
                match operands.next() {
                    Some(operand) if holds(word, &operand.text.into())? => break,
                    // It may be the value of a global flag.
                    Some(operand) if operand.follows_flag => {}
                    _ => return Ok(false),
                }
            }
        }
        let list = |texts: &[String]| Value::from(texts);
        let files = |paths: &[String]| {
            START.with_borrow(|start| {
                let whole = paths.iter().filter(|_| !start.is_empty()).map(|path| shell::resolve(start, path));
                paths.iter().cloned().chain(whole).collect()
            })
        };
        for (part, condition) in &self.parts {
            let value = match *part {
                "operands" => operands.clone().map(|operand| operand.text).collect(),
                "paths" => operands.clone().map(|operand| command.resolve(operand.text)).collect(),
                "args" => list(&command.args),
                "input" => command.input.as_deref().into(),
                "from" => list(&command.from),
                "reads" => files(&command.files.reads),
                "writes" => files(&command.files.writes),
                _ => files(&command.files.edits),
            };
            if !holds(condition, &value)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
