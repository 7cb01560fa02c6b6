//! The statements of a bash line.

use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, Parser, Tree};

use super::reader::{Reader, Stream};

/// Each is about a hundred of the parser's steps. Only a line that is far from valid needs more.
const MAX_PROGRESS: u32 = 20_000;
/// A loop over more values is read once, with a value that is not known.
const MAX_ROUNDS: usize = 32;

/// A node with the text that it is from.
#[derive(Clone, Copy)]
pub struct Syntax<'a> {
    pub node: Node<'a>,
    pub source: &'a str,
}

impl<'a> Syntax<'a> {
    pub fn kind(self) -> &'a str {
        self.node.kind()
    }

    pub fn text(self) -> &'a str {
        self.source.get(self.node.byte_range()).unwrap_or_default()
    }

    pub fn children(self) -> Vec<Self> {
        self.node.named_children(&mut self.node.walk()).map(|node| Self { node, ..self }).collect()
    }

    pub fn field(self, name: &str) -> Option<Self> {
        self.node.child_by_field_name(name).map(|node| Self { node, ..self })
    }

    fn fields(self, name: &str) -> Vec<Self> {
        self.node.children_by_field_name(name, &mut self.node.walk()).map(|node| Self { node, ..self }).collect()
    }

    fn is_redirect(self) -> bool {
        self.kind().ends_with("_redirect")
    }
}

fn parse(text: &str) -> Option<Tree> {
    let (mut parser, mut progress) = (Parser::new(), 0);
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let mut stop_at_limit = |_: &tree_sitter::ParseState| {
        progress += 1;
        if progress > MAX_PROGRESS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut stop_at_limit);
    parser.parse_with_options(&mut |start, _| text.as_bytes().get(start..).unwrap_or_default(), None, Some(options))
}

impl Reader {
    /// Gives what it prints, and whether it could be parsed.
    pub fn bash(&mut self, text: &str, input: &Stream) -> (Stream, bool) {
        // The parser takes a backslash at the start of a line for more of the line before.
        let source = &format!("{}\n", text.replace("\r\n", "\n").replace("\n\\", "\n \\"));
        let Some(tree) = self.spend(2 * text.len()).then(|| parse(source)).flatten() else {
            self.unclear("it is too long");
            return (Stream::default(), false);
        };
        let is_valid = !tree.root_node().has_error();
        if !is_valid {
            self.unclear("it cannot be parsed as a shell line");
        }
        (self.statement(Syntax { node: tree.root_node(), source }, input, &[]), is_valid)
    }

    /// The redirections are those that the parser found after it, which belong to its last command.
    pub fn statement(&mut self, statement: Syntax, input: &Stream, redirects: &[Syntax]) -> Stream {
        self.nested(|reader| match statement.kind() {
            "command" => reader.command(statement, input, redirects),
            "redirected_statement" => {
                let own = statement.children().into_iter().filter(|child| child.is_redirect());
                let all = Vec::from_iter(own.chain(redirects.iter().copied()));
                reader.redirected_statement(statement.field("body"), input, &all)
            }
            "list" => reader.list(statement, input, redirects),
            "pipeline" => {
                let stages = statement.children();
                let last = stages.len().saturating_sub(1);
                stages.into_iter().enumerate().fold(input.clone(), |input, (position, stage)| {
                    reader.in_subshell(|reader| {
                        reader.statement(stage, &input, if position == last { redirects } else { &[] })
                    })
                })
            }
            "negated_command" => {
                statement.children().pop().map(|inner| reader.statement(inner, input, redirects)).unwrap_or_default()
            }
            _ if !redirects.is_empty() => reader.simple(&[], Some(statement), input, redirects),
            "subshell" | "command_substitution" | "process_substitution" => {
                reader.in_subshell(|reader| reader.sequence(statement, input))
            }
            "for_statement" => reader.for_loop(statement, input),
            "if_statement" | "case_statement" | "while_statement" | "c_style_for_statement" | "function_definition" => {
                reader.conditionally(|reader| reader.sequence(statement, input))
            }
            "variable_assignment" => {
                reader.assignment(statement);
                Stream::default()
            }
            "unset_command" => {
                statement.children().iter().for_each(|name| reader.assign(name.text(), None));
                reader.sequence(statement, input)
            }
            // As in `$(< file)`.
            "file_redirect" => reader.simple(&[], None, input, &[statement]),
            "word" | "regex" | "string" | "extglob_pattern" => {
                reader.word(statement);
                Stream::default()
            }
            _ => reader.sequence(statement, input),
        })
    }

    fn sequence(&mut self, parent: Syntax, input: &Stream) -> Stream {
        let (mut texts, mut from) = (Vec::new(), Vec::new());
        for child in parent.children().into_iter().filter(|child| child.kind() != "comment") {
            // One that ends in `&` has a shell of its own.
            let is_background = child.source.get(child.node.end_byte()..).is_some_and(|rest| {
                rest.trim_start_matches(' ').strip_prefix('&').is_some_and(|rest| !rest.starts_with(['&', '>']))
            });
            let read = |reader: &mut Self| reader.statement(child, input, &[]);
            let output = if is_background { self.in_subshell(read) } else { read(self) };
            texts.push(output.text);
            from.extend(output.from);
        }
        from.dedup();
        let text = texts.into_iter().collect::<Option<Vec<_>>>().map(|texts| texts.join("\n").into());
        Stream { text, from }
    }

    /// After it, a folder that it may have changed is not known.
    fn conditionally(&mut self, read: impl FnOnce(&mut Self) -> Stream) -> Stream {
        let (was_conditional, cwd) = (std::mem::replace(&mut self.shell.is_conditional, true), self.shell.cwd.clone());
        let output = read(self);
        self.shell.is_conditional = was_conditional;
        if self.shell.cwd != cwd {
            self.shell.cwd = "$PWD".into();
        }
        Stream { text: None, ..output }
    }

    /// `a && b || c`, which the parser nests to the left however long it is.
    fn list(&mut self, list: Syntax, input: &Stream, redirects: &[Syntax]) -> Stream {
        let (mut first, mut later) = (list, Vec::new());
        while first.kind() == "list"
            && let [left, rest @ ..] = first.children().as_slice()
        {
            let is_alternative = first.node.child(1).is_some_and(|operator| operator.kind() == "||");
            later.extend(rest.iter().rev().map(|right| (*right, is_alternative)));
            first = *left;
        }
        let (mut output, was_conditional) = (self.statement(first, input, &[]), self.shell.is_conditional);
        self.shell.is_conditional = true;
        while let Some((next, is_alternative)) = later.pop() {
            let read =
                |reader: &mut Self| reader.statement(next, input, if later.is_empty() { redirects } else { &[] });
            output = if is_alternative { self.conditionally(read) } else { read(self) };
        }
        self.shell.is_conditional = was_conditional;
        output
    }

    fn for_loop(&mut self, statement: Syntax, input: &Stream) -> Stream {
        let values =
            Vec::from_iter(statement.fields("value").into_iter().flat_map(|value| self.fields(value)).map(Some));
        let values = if (1..=MAX_ROUNDS).contains(&values.len()) { values } else { vec![None] };
        let Some((name, body)) = statement.field("variable").zip(statement.field("body")) else {
            return Stream::default();
        };
        let mut output = Stream::default();
        for value in values {
            let was_conditional = std::mem::replace(&mut self.shell.is_conditional, false);
            self.assign(name.text(), value);
            self.shell.is_conditional = was_conditional;
            output = self.statement(body, input, &[]);
        }
        Stream { text: None, ..output }
    }

    fn assignment(&mut self, assignment: Syntax) {
        let value = match assignment.field("value") {
            Some(array) if array.kind() == "array" => {
                Vec::from_iter(array.children().into_iter().flat_map(|item| self.fields(item))).join(" ")
            }
            value => value.map(|value| self.word(value)).unwrap_or_default(),
        };
        let Some(name) = assignment.field("name") else { return };
        let is_whole = name.kind() == "variable_name" && !assignment.text()[name.text().len()..].starts_with('+');
        self.assign(name.field("name").unwrap_or(name).text(), is_whole.then_some(value));
    }

    fn redirected_statement(&mut self, body: Option<Syntax>, input: &Stream, redirects: &[Syntax]) -> Stream {
        let mut output = match body {
            Some(body) => self.statement(body, input, redirects),
            None => self.simple(&[], None, input, redirects),
        };
        // The parser puts the rest of a heredoc's first line inside it.
        for heredoc in redirects.iter().filter(|redirect| redirect.kind() == "heredoc_redirect") {
            for pipeline in heredoc.children().into_iter().filter(|child| child.kind() == "pipeline") {
                output = self.statement(pipeline, &output, &[]);
            }
            if let Some(next) = heredoc.field("right") {
                output = self.statement(next, input, &[]);
            }
        }
        output
    }

    fn command(&mut self, command: Syntax, input: &Stream, later: &[Syntax]) -> Stream {
        let (mut words, mut redirects) = (Vec::new(), Vec::new());
        for child in command.children() {
            match child.kind() {
                _ if child.is_redirect() => redirects.push(child),
                // It is for this command alone, and not for its arguments.
                "variable_assignment" | "subshell" => {
                    drop(self.in_subshell(|reader| reader.statement(child, input, &[])))
                }
                "comment" => {}
                _ => words.push(child),
            }
        }
        self.simple(&words, None, input, &[&redirects, later].concat())
    }

    /// A command's words, or else a compound statement, with its redirections.
    fn simple(&mut self, written: &[Syntax], compound: Option<Syntax>, input: &Stream, redirects: &[Syntax]) -> Stream {
        let (start, mut input) = (self.found.commands.len(), input.clone());
        let (mut written, mut files) = (written.to_vec(), super::command::Files::default());
        for redirect in redirects.iter().flat_map(|outer| [*outer].into_iter().chain(outer.fields("redirect"))) {
            // The parser takes the arguments after a redirection for part of it.
            let mut targets = redirect.fields("destination").into_iter();
            let target = targets.next().map(|target| self.word(target));
            written.extend(targets.chain(redirect.fields("argument")));
            let operator = redirect.text().trim_start_matches(|it: char| it.is_ascii_digit() || it == '&');
            match redirect.kind() {
                "heredoc_redirect" => input.text = Some(self.heredoc(redirect).into()),
                "herestring_redirect" => input.text = redirect.children().pop().map(|word| self.word(word).into()),
                _ if operator.starts_with(">>") => files.edits.extend(target),
                _ if operator.starts_with(">&") && target.as_ref().is_none_or(|it| it.parse::<u8>().is_ok()) => {}
                _ if operator.starts_with('>') => files.writes.extend(target),
                _ => files.reads.extend(target),
            }
        }
        let mut words: Vec<String> = Vec::new();
        for (position, word) in written.iter().enumerate() {
            let mut fields = self.fields(*word).into_iter();
            // The parser ends a word where its line is continued.
            let gap = position
                .checked_sub(1)
                .and_then(|before| word.source.get(written[before].node.end_byte()..word.node.start_byte()));
            if let Some(last) = words.last_mut().filter(|_| gap == Some("\\\n")) {
                last.extend(fields.next());
            }
            words.extend(fields);
        }
        self.substituted =
            self.found.commands.iter().skip(start).take(100).map(|command| command.program.clone()).collect();
        self.redirected = files;
        let output = self.run(words, &input);
        compound.map_or(output, |compound| self.statement(compound, &input, &[]))
    }
}
