//! Lines for PowerShell and cmd. Only their quotes, separators and brackets are read, which is enough to find commands.

use std::iter::Peekable;
use std::str::Chars;

use super::command::{Command, is_among};
use super::reader::{OUTPUT, Reader, Stream};
use crate::pattern;

const VERBS: &str = "add clear copy disable foreach format get initialize invoke move new out pop push remove rename reset \
    restart select set start stop test uninstall unregister where write";

fn is_cmdlet(program: &str) -> bool {
    program.split_once('-').is_some_and(|(verb, noun)| is_among(verb, VERBS) && noun.chars().all(char::is_alphanumeric))
}

/// Whether only Windows has it.
pub fn is_native(command: &Command) -> bool {
    let program = command.program.as_str();
    is_cmdlet(program)
        || is_among(program, "rd del erase ri gci robocopy")
        || program.starts_with("$env:")
        || command.has_flag("/s")
}

/// Whether it is a variable that bash would run, and that PowerShell would not read as an expression.
pub fn is_only_bashs(command: &Command) -> bool {
    let is_operator = |word: &String| {
        pattern!(r"(?i)^([-+*/]?=|[-+*/]$|-[ci]?(eq|ne|g[te]|l[te]|(not)?(like|match|contains|in)|replace|split)$|-(join|and|or|is|as|f)$)").is_match(word)
    };
    pattern!(r"^\$\w+$").is_match(&command.program)
        && command.program != "$_"
        && !command.args.first().is_some_and(is_operator)
}

/// For a line that bash cannot parse.
pub fn resembles(text: &str) -> bool {
    let mut words = text.split(|it: char| !it.is_alphanumeric() && it != '-');
    text.contains("$env:") || words.any(|word| word.starts_with(char::is_uppercase) && is_cmdlet(&word.to_lowercase()))
}

pub fn is_path(word: &str) -> bool {
    word.contains('\\')
        && pattern!(r#"^(?:\.\.?|~|[A-Za-z]:|\$env:[A-Za-z]+|\$HOME|%[A-Za-z]+%)\\[^ ;'"]"#).is_match(word)
}

/// With slashes, and with the home and the temporary folder as on Unix.
pub fn plain(word: &str) -> String {
    let word = word.replace('\\', "/");
    let (first, rest) = word.split_at(word.find('/').unwrap_or(word.len()));
    match first.to_lowercase().as_str() {
        "$home" | "$env:userprofile" | "%userprofile%" => format!("~{rest}"),
        "$env:temp" | "$env:tmp" | "%temp%" | "%tmp%" => format!("/tmp{rest}"),
        _ => word,
    }
}

/// A command that is being put together.
#[derive(Default)]
struct Statement {
    words: Vec<String>,
    /// It starts with a value, and so runs nothing.
    is_expression: bool,
    /// It follows `&`, which runs a value too.
    is_called: bool,
    /// The next word is a file that it writes.
    is_redirecting: bool,
    writes: Vec<String>,
}

impl Reader {
    /// `pwsh -Command`, `cmd /c` or `Invoke-Expression`.
    pub fn windows_shell(&mut self, command: &Command) {
        let position = |flags| command.args.iter().position(|arg| is_among(&arg.to_lowercase(), flags));
        let start = match position("-c -command /c /k //c") {
            _ if position("-e -ec -enc -encodedcommand").is_some() => return self.unclear("its command is encoded"),
            Some(flag) => flag + 1,
            None if position("-f -file").is_some() => return,
            None => command.args.iter().take_while(|arg| arg.starts_with('-')).count(),
        };
        let words = &command.args[start..];
        let quoted =
            |word: &String| if words.len() > 1 && word.contains(' ') { format!("\"{word}\"") } else { word.clone() };
        match (Vec::from_iter(words.iter().map(quoted)).join(" "), &command.input) {
            (line, Some(input)) if line.is_empty() => self.windows(input),
            (line, _)
                if line.is_empty() && !command.from.is_empty() || line.starts_with('$') && !line.contains(' ') =>
            {
                self.unclear(format!("`{}` runs a text that is computed", command.program))
            }
            (line, _) => self.windows(&line),
        }
    }

    pub fn windows(&mut self, text: &str) {
        if self.spend(text.len()) {
            self.block(&mut text.chars().peekable());
        }
    }

    /// Up to a closing bracket.
    fn block(&mut self, text: &mut Peekable<Chars>) {
        let (mut statement, mut input) = (Statement::default(), Stream::default());
        while let Some(next) = text.peek().copied() {
            if !"\n;|&(){}>#, \t\r".contains(next) {
                statement.is_expression |= statement.words.is_empty() && "$'\"@[".contains(next);
                let word = self.windows_word(text);
                self.add_word(&mut statement, word);
                continue;
            }
            text.next();
            match next {
                ')' | '}' => break,
                '(' | '{' => {
                    let start = self.found.commands.len();
                    self.nested(|reader| reader.block(text));
                    input
                        .from
                        .extend(self.found.commands.iter().skip(start).take(8).map(|command| command.program.clone()));
                    input.from.truncate(64);
                    statement.is_expression |= statement.words.is_empty();
                    statement.words.push(OUTPUT.into());
                }
                '#' => drop(text.find(|it| *it == '\n').map(|_| self.end(std::mem::take(&mut statement), &input))),
                '>' => {
                    statement.words.pop_if(|stream| is_among(stream, "1 2 *"));
                    statement.is_redirecting = true;
                    text.next_if_eq(&'&');
                }
                '&' if statement.words.is_empty() => statement.is_called = true,
                '|' if text.next_if_eq(&'|').is_none() => input = self.end(std::mem::take(&mut statement), &input),
                '\n' if statement.words.is_empty() => {}
                '\n' | ';' | '|' | '&' => {
                    text.next_if_eq(&'&');
                    self.end(std::mem::take(&mut statement), &std::mem::take(&mut input));
                }
                _ => {}
            }
        }
        self.end(statement, &input);
    }

    fn add_word(&mut self, statement: &mut Statement, word: String) {
        let (first, rest) = word.split_at(word.find('/').unwrap_or(word.len()));
        let known = first
            .strip_prefix('$')
            .and_then(|name| self.shell.variables.get(name))
            .filter(|_| !statement.words.is_empty());
        let word = known.map_or(word.clone(), |value| format!("{value}{rest}"));
        self.spend(word.len());
        if std::mem::take(&mut statement.is_redirecting) { &mut statement.writes } else { &mut statement.words }
            .push(word);
    }

    fn windows_word(&mut self, text: &mut Peekable<Chars>) -> String {
        let mut word = String::new();
        while let Some(next) = text.next_if(|next| !"\n;|&(){}>, \t\r".contains(*next)) {
            match next {
                '`' => word.extend(text.next().filter(|escaped| !escaped.is_whitespace())),
                '\'' | '"' => {
                    let is_here_string = word == "@";
                    let mut quoted = String::new();
                    while let Some(inner) =
                        text.next().filter(|inner| *inner != next || is_here_string && !quoted.ends_with('\n'))
                    {
                        quoted.extend(if inner == '`' && next == '"' { text.next() } else { Some(inner) });
                    }
                    if let Some((_, inside)) = quoted.split_once("$(").filter(|_| next == '"') {
                        self.nested(|reader| reader.windows(inside));
                    }
                    word += &quoted;
                }
                _ => word.push(next),
            }
        }
        plain(&word)
    }

    fn end(
        &mut self,
        Statement { mut words, mut is_expression, is_called, writes, .. }: Statement,
        input: &Stream,
    ) -> Stream {
        if words.get(1).is_some_and(|word| word == "=") {
            let name = words.drain(..2).next().unwrap_or_default();
            is_expression = !words.first().is_some_and(|first| is_cmdlet(&first.to_lowercase())) && words.len() < 2
                || words[0].starts_with('$');
            self.assign(
                name.trim_start_matches('$'),
                words.first().filter(|_| is_expression && words.len() == 1).cloned(),
            );
        }
        // As in cmd's `if exist build rd /s /q build`.
        if let Some(test) = words.iter().take(3).position(|word| word.eq_ignore_ascii_case("exist")) {
            words.drain(..words.len().min(test + 2));
        }
        let deletes = words.first().is_some_and(|first| first.to_lowercase().ends_with("]::delete"));
        if words.is_empty() || is_expression && !is_called && !deletes {
            return Stream { text: words.pop().filter(|_| words.is_empty()).map(Into::into), from: input.from.clone() };
        }
        if is_among(&words[0].to_lowercase(), "remove-item ri rm del") && !input.from.is_empty() {
            words.extend(input.text.as_deref().unwrap_or(OUTPUT).lines().map(str::to_owned));
        }
        if is_among(&words[0], "% ?") {
            words[0] = "foreach-object".into();
        }
        self.redirected.writes = writes;
        self.run(words, input)
    }
}
