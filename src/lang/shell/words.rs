//! The words of a bash line, without their quotes and with what is known filled in.

use super::bash::Syntax;
use super::command::resolve;
use super::reader::{OUTPUT, Reader, Stream};
use super::windows;
use crate::pattern;

const MAX_BRACE_WORDS: usize = 256;

impl Reader {
    /// The arguments that one written word becomes.
    pub fn fields(&mut self, word: Syntax) -> Vec<String> {
        let word = if word.kind() == "command_name" { word.children().pop().unwrap_or(word) } else { word };
        let (text, parts) =
            (self.word(word), if word.kind() == "concatenation" { word.children() } else { vec![word] });
        let is_split = |part: &Syntax| match part.kind() {
            "string" => part.text().ends_with("[@]}\"") || part.text() == "\"$@\"",
            kind => ["simple_expansion", "expansion", "command_substitution"].contains(&kind),
        };
        if parts.iter().any(is_split) {
            return text.split_whitespace().map(str::to_owned).collect();
        }
        let has_braces = parts.iter().any(|part| part.kind() == "word" && part.text().contains('{'));
        if has_braces { self.without_braces(text) } else { vec![text] }
    }

    /// `a{b,c}` is `ab` and `ac`.
    fn without_braces(&mut self, word: String) -> Vec<String> {
        let (mut done, mut open) = (Vec::new(), vec![word]);
        while let Some(word) = open.pop() {
            match pattern!(r"\{([^{}]*,[^{}]*)\}").find(&word) {
                Some(found) if done.len() + open.len() < MAX_BRACE_WORDS && self.spend(word.len() * found.len()) => {
                    let choices = found.as_str()[1..found.len() - 1].rsplit(',');
                    open.extend(
                        choices.map(|choice| format!("{}{choice}{}", &word[..found.start()], &word[found.end()..])),
                    );
                }
                Some(_) => self.unclear("its braces stand for too many words"),
                None => done.push(word),
            }
        }
        done
    }

    pub fn word(&mut self, word: Syntax) -> String {
        let text = self.nested(|reader| match word.kind() {
            _ if windows::is_path(word.text()) && !word.text().contains(['(', '`']) => windows::plain(word.text()),
            "raw_string" => word.text().trim_matches('\'').to_owned(),
            "ansi_c_string" => ansi_c(word.text().get(2..word.text().len().saturating_sub(1)).unwrap_or_default()),
            "string" => reader.interpolated(word, word.node.start_byte() + 1..word.node.end_byte().saturating_sub(1)),
            "concatenation" | "translated_string" | "command_name" => {
                word.children().into_iter().map(|part| reader.word(part)).collect()
            }
            "simple_expansion" | "expansion" => reader.variable(word),
            "command_substitution" => reader
                .statement(word, &Stream::default(), &[])
                .text
                .map_or(OUTPUT.into(), |text| text.trim_end().to_owned()),
            "process_substitution" | "arithmetic_expansion" => {
                reader.statement(word, &Stream::default(), &[]);
                OUTPUT.into()
            }
            _ => reader.literal(word.text(), |_| true),
        });
        if self.spend(text.len()) { text } else { OUTPUT.into() }
    }

    fn variable(&mut self, expansion: Syntax) -> String {
        let inside = expansion.text().trim_start().trim_start_matches(['$', '{']);
        let end = inside.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(inside.len());
        let (name, rest) = if inside.starts_with('@') { inside.split_at(1) } else { inside.split_at(end) };
        // A default may hold a substitution.
        let operands = expansion.children().into_iter().filter(|child| !child.kind().ends_with("variable_name"));
        let default = Vec::from_iter(operands.map(|operand| self.word(operand))).concat();
        let is_whole =
            ["", "}", "[@]}", "[*]}"].contains(&rest) || [":-", ":?", ":="].iter().any(|it| rest.starts_with(it));
        match (self.shell.variables.get(name), name) {
            _ if !is_whole => OUTPUT.into(),
            (Some(value), _) => value.to_string(),
            (None, "HOME") => "~".into(),
            (None, "PWD") => resolve(&self.shell.cwd, "."),
            (None, "TMPDIR" | "RUNNER_TEMP") => "/tmp".into(),
            // A program that the user may choose, as in `${PYTHON:-python3}`, is taken to be of that kind.
            (None, _)
                if rest.starts_with(":-") && expansion.node.parent().is_some_and(|it| it.kind() == "command_name") =>
            {
                default
            }
            (None, _) => format!("${name}"),
        }
    }

    /// This range of a text in double quotes, or of a heredoc.
    fn interpolated(&mut self, parent: Syntax, range: std::ops::Range<usize>) -> String {
        let escapes = |escaped: char| "$`\\\n".contains(escaped) || escaped == '"' && parent.kind() == "string";
        let (mut text, mut done) = (String::new(), range.start);
        for child in parent.children().into_iter().filter(|child| !child.kind().ends_with("_content")) {
            // The parser counts the spaces before an expansion as part of it.
            let start = child.node.end_byte() - child.text().trim_start().len();
            text += &self.literal(parent.source.get(done..start).unwrap_or_default(), escapes);
            text += &self.word(child);
            done = child.node.end_byte();
        }
        text + self.literal(parent.source.get(done..range.end).unwrap_or_default(), escapes).as_str()
    }

    pub fn heredoc(&mut self, redirect: Syntax) -> String {
        let part = |kind| redirect.children().into_iter().find(|child| child.kind() == kind);
        match part("heredoc_start").zip(part("heredoc_body")) {
            Some((start, body)) if start.text().contains(['\'', '"', '\\']) => body.text().to_owned(),
            Some((_, body)) => self.interpolated(body, body.node.byte_range()),
            None => String::new(),
        }
    }

    /// Without its escapes. It also reads the substitutions that the parser has taken for text, as it does in a heredoc.
    fn literal(&mut self, mut rest: &str, escapes: impl Fn(char) -> bool) -> String {
        let mut text = String::new();
        while let Some(at) = rest.find(['\\', '`', '$']) {
            text += &rest[..at];
            let (mark, after) = rest[at..].split_at(1);
            let (inner, end) = match (mark, after.chars().next()) {
                ("\\", Some(escaped)) if escapes(escaped) => {
                    text.extend(Some(escaped).filter(|it| *it != '\n'));
                    rest = &after[escaped.len_utf8()..];
                    continue;
                }
                ("`", _) => (0, after.find('`')),
                ("$", Some('(')) if !after.starts_with("((") => (1, closing_bracket(after)),
                _ => {
                    text += mark;
                    rest = after;
                    continue;
                }
            };
            let Some(end) = end else {
                self.unclear("a substitution in it does not end");
                return text;
            };
            self.nested(|reader| reader.in_subshell(|reader| reader.bash(&after[inner..end], &Stream::default())));
            text += OUTPUT;
            rest = &after[end + 1..];
        }
        text + rest
    }
}

/// Of the bracket that the text starts with.
fn closing_bracket(text: &str) -> Option<usize> {
    let mut depth = 0;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0
    })
}

/// The inside of `$'...'`.
fn ansi_c(text: &str) -> String {
    let escape = pattern!(r"(?s)\\(?:x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{1,4})|([0-7]{1,3})|(.))");
    let replace = |found: &regex::Captures| {
        let (_, [code]) = found.extract();
        let number = |radix| {
            u32::from_str_radix(code, radix).ok().and_then(char::from_u32).map(String::from).unwrap_or_default()
        };
        match (found.get(3), found.get(4).map(|other| other.as_str())) {
            (Some(_), _) => number(8),
            (_, None) => number(16),
            (_, Some("n")) => "\n".into(),
            (_, Some("t")) => "\t".into(),
            (_, Some(other)) => other.into(),
        }
    };
    escape.replace_all(text, replace).into_owned()
}
