//! Turns a user's template into plain Handlebars in which every path and literal is a numbered operand.
//! `{{firstLine commits[0].message}}` becomes `{{$put ($call "firstLine" ($get 0))}}`.

use serde_json::Value;

use super::{Dialect, Field, Operand, Root};
use crate::diag::Diagnostic;
use crate::event::{Piece, Text};
use crate::lang::path::quoted;
use crate::lang::script::Library;
use crate::lang::{FieldPath, functions};
use crate::pattern;

const BLOCKS: [&str; 4] = ["if", "unless", "each", "with"];
pub const MAX_NESTING: usize = 16;
const MAX_ELSE_CHAIN: usize = 64;

/// A template rewritten for Handlebars, with its operands.
#[derive(Default)]
pub struct Lifted {
    pub handlebars: String,
    pub operands: Vec<Operand>,
    pub shape: Text,
    pub has_tags: bool,
    pub is_one_expression: bool,
}

struct Block {
    name: String,
    /// Whether its current branch has an item of its own.
    has_item: bool,
    /// Whether that item is an event of the batch.
    is_batch: bool,
    parameters: Vec<String>,
    branches: usize,
    /// Whether it has had the `{{else}}` that takes all the rest.
    is_exhausted: bool,
}

enum Token<'a> {
    Open,
    Close,
    Text(String),
    Word(&'a str),
}

struct Prepass<'a> {
    lifted: Lifted,
    blocks: Vec<Block>,
    library: &'a Library,
}

fn problem(message: impl Into<String>) -> Diagnostic {
    Diagnostic::error("template", message)
}

pub fn run(
    source: &str,
    dialect: Dialect,
    library: &Library,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Lifted, Diagnostic> {
    let mut pass = Prepass { lifted: Lifted::default(), blocks: Vec::new(), library };
    let mut rest = source;
    while let Some(start) = rest.find("{{") {
        let braces = rest[start..].bytes().take_while(|byte| *byte == b'{').count();
        let inside_start = start + braces;
        let Some((inside, after)) = split_tag(&rest[inside_start..]) else {
            if dialect == Dialect::Mapping {
                break;
            }
            return Err(problem("a `{{` is never closed").help("to print the braces themselves, write `{{\"{{\"}}`"));
        };
        let is_triple = braces > 2 && after.starts_with('}');
        pass.text(&rest[..inside_start - 2 - usize::from(is_triple)]);
        rest = &after[usize::from(is_triple)..];
        match pass.tag(inside) {
            Err(refusal) if dialect == Dialect::Mapping => {
                warnings.push(Diagnostic { severity: crate::diag::Severity::Warning, ..refusal });
                let path = FieldPath::parse(inside).unwrap_or_else(|_| FieldPath(vec![inside.to_owned()]));
                let field = pass.operand(Operand::Field(Field { written: inside.into(), root: Root::Payload, path }));
                let put = pass.put(&format!("($get {field})"));
                pass.lifted.handlebars.push_str(&format!("{{{{{put}}}}}"));
                pass.lifted.has_tags = true;
            }
            other => other?,
        }
    }
    pass.text(rest);
    if let Some(Block { name, .. }) = pass.blocks.last() {
        return Err(
            problem(format!("`{{{{#{name}}}}}` is never closed")).help(format!("end it with `{{{{/{name}}}}}`"))
        );
    }
    let written = &pass.lifted.handlebars;
    pass.lifted.is_one_expression =
        written.starts_with("{{$put") && written.ends_with("}}") && written.matches("}}").count() == 1;
    Ok(pass.lifted)
}

/// What stands inside a tag, and what follows its `}}`. Quoted text may hold braces.
fn split_tag(source: &str) -> Option<(&str, &str)> {
    if source.starts_with("!--") {
        return source.find("--}}").map(|end| (&source[..end + 2], &source[end + 4..]));
    }
    let inside = pattern!(r#"(?s)^(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^"'}]|\}[^}])*\}\}"#).find(source);
    let end = inside.filter(|_| !source.starts_with('!')).map(|tag| tag.end() - 2).or_else(|| source.find("}}"))?;
    Some((&source[..end], &source[end + 2..]))
}

fn tokens(mut source: &str) -> Result<Vec<Token<'_>>, Diagnostic> {
    let word = pattern!(r#"^(?:\["(?:\\.|[^"\\])*"\]|\['(?:\\.|[^'\\])*'\]|\[[^\]]*\]|[^\s()"'])+"#);
    let mut tokens = Vec::new();
    loop {
        source = source.trim_start();
        let (token, rest) = match source.chars().next() {
            None => return Ok(tokens),
            Some('(') => (Token::Open, &source[1..]),
            Some(')') => (Token::Close, &source[1..]),
            _ => match (quoted(source), word.find(source)) {
                (Some((text, rest)), _) => (Token::Text(text), rest),
                (_, Some(found)) => (Token::Word(found.as_str()), &source[found.end()..]),
                _ => return Err(problem("a quote is never closed")),
            },
        };
        tokens.push(token);
        source = rest;
    }
}

impl Prepass<'_> {
    fn operand(&mut self, operand: Operand) -> usize {
        self.lifted.operands.push(operand);
        self.lifted.operands.len() - 1
    }

    fn text(&mut self, source: &str) {
        let text = Text::with_references(source);
        self.lifted.shape.extend(text.pieces().iter().cloned());
        for piece in text.pieces() {
            let Piece::Own(own) = piece else {
                self.verbatim(Text::from_iter([piece.clone()]));
                continue;
            };
            // Before a tag, a backslash would escape it and a brace would lengthen it.
            let safe = own.find("{{").map_or(own.as_str(), |braces| &own[..braces]).trim_end_matches(['\\', '{']);
            self.lifted.handlebars.push_str(safe);
            if safe.len() < own.len() {
                self.verbatim(Text::own(&own[safe.len()..]));
            }
        }
    }

    fn verbatim(&mut self, text: Text) {
        let index = self.operand(Operand::Verbatim(text));
        self.lifted.handlebars.push_str(&format!("{{{{$verbatim {index}}}}}"));
    }

    fn put(&mut self, expression: &str) -> String {
        self.lifted.shape.push(Piece::Value(String::new()));
        format!("$put {expression}")
    }

    fn tag(&mut self, inside: &str) -> Result<(), Diagnostic> {
        let (before, inside) = inside.strip_prefix('~').map_or(("", inside), |rest| ("~", rest));
        let (after, inside) = inside.strip_suffix('~').map_or(("", inside), |rest| ("~", rest));
        let inside = inside.trim();
        let body = match (inside.chars().next(), inside.split_once(char::is_whitespace)) {
            (Some('!'), _) => {
                self.lifted.has_tags = true;
                self.lifted.handlebars.push_str("{{!}}");
                return Ok(());
            }
            (Some('#'), _) => format!("#{}", self.open(inside[1..].trim_start())?),
            (Some('/'), _) => self.close(inside[1..].trim())?,
            (Some('^'), _) => return Err(problem("`^` is not supported").help("write `{{else}}` or `{{#unless a}}`")),
            (Some('&'), _) => return Err(problem("`&` is not needed").help("nothing is escaped: write `{{a}}`")),
            (Some('>'), _) => return Err(problem("partials are not supported").help("share text with a YAML anchor")),
            (_, Some(("else", chained))) => self.otherwise(Some(chained.trim_start()))?,
            _ if inside == "else" && !self.blocks.is_empty() => self.otherwise(None)?,
            _ => match tokens(inside)?.as_slice() {
                [Token::Text(literal)] => {
                    self.lifted.shape.push_own(literal);
                    format!("$verbatim {}", self.operand(Operand::Verbatim(Text::own(literal))))
                }
                all @ [Token::Word("segments"), _, ..] => {
                    let expression = self.expression(all, 0)?;
                    self.put(&expression) + " \"/\""
                }
                all => {
                    let expression = self.expression(all, 0)?;
                    self.put(&expression)
                }
            },
        };
        self.lifted.has_tags = true;
        self.lifted.handlebars.push_str(&format!("{{{{{before}{body}{after}}}}}"));
        Ok(())
    }

    fn open(&mut self, head: &str) -> Result<String, Diagnostic> {
        if self.blocks.len() >= MAX_NESTING {
            return Err(problem(format!("blocks are nested more than {MAX_NESTING} deep")));
        }
        let (written, block) = self.block_head(head)?;
        self.blocks.push(block);
        Ok(written)
    }

    fn block_head(&mut self, head: &str) -> Result<(String, Block), Diagnostic> {
        let (name, rest) = head.split_at(head.find(|c: char| !c.is_alphanumeric()).unwrap_or(head.len()));
        if !BLOCKS.contains(&name) {
            return Err(problem(format!("`#{name}` is not a block")).suggest(name, BLOCKS));
        }
        let has_item = matches!(name, "each" | "with");
        let named = Some(rest).filter(|rest| has_item && rest.ends_with('|'));
        let named = named.and_then(|rest| pattern!(r"\sas\s*\|\s*([^\s|]+)(?:\s+([^\s|]+))?\s*\|$").captures(rest));
        let parameters: Vec<String> =
            named.iter().flat_map(|found| found.iter().skip(1).flatten()).map(|name| name.as_str().into()).collect();
        let is_sign = |it: char| it.is_ascii() && !it.is_ascii_alphanumeric() && !"-_$:".contains(it);
        if let Some(name) = parameters.iter().find(|name| name.contains(is_sign)) {
            return Err(problem(format!("`{name}` cannot name an item")).help("write `as |item|`"));
        }
        let rest = &rest[..rest.len() - named.map_or(0, |found| found[0].len())];
        let subject = self.expression(&tokens(rest)?, 0)?;
        let renamed: Vec<String> = parameters.iter().map(|name| format!("${name}")).collect();
        let declared = if renamed.is_empty() { String::new() } else { format!(" as |{}|", renamed.join(" ")) };
        // A block looks its field up itself, to make no copy of it.
        let field = subject.strip_prefix("($get ").and_then(|rest| rest.strip_suffix(')'));
        let operands = field.map_or_else(|| format!("null {subject}"), str::to_owned);
        let written = match name {
            "each" | "with" => format!("{name} (${name} {operands} depth={}){declared}", self.blocks.len()),
            _ => format!("{name} ($truthy {subject})"),
        };
        Ok((
            written,
            Block {
                name: name.to_owned(),
                has_item,
                is_batch: name == "each" && rest.trim() == "@batch",
                parameters,
                branches: 1,
                is_exhausted: false,
            },
        ))
    }

    fn otherwise(&mut self, chained: Option<&str>) -> Result<String, Diagnostic> {
        if self.blocks.last().is_some_and(|block| block.is_exhausted) {
            return Err(problem("a branch follows its block's `{{else}}`"));
        }
        let mut block = self.blocks.pop().ok_or_else(|| problem("`{{else}}` stands outside a block"))?;
        let head = chained.map(|head| self.block_head(head)).transpose();
        let (written, has_item, parameters) = match &head {
            Ok(Some((written, branch))) => (format!("else {written}"), branch.has_item, branch.parameters.clone()),
            _ => ("else".to_owned(), false, Vec::new()),
        };
        block = Block { has_item, is_batch: false, parameters, branches: block.branches + 1, ..block };
        block.is_exhausted = chained.is_none();
        let is_too_long = block.branches > MAX_ELSE_CHAIN;
        self.blocks.push(block);
        if is_too_long {
            Err(problem(format!("a block has more than {MAX_ELSE_CHAIN} branches")))
        } else {
            head.map(|_| written)
        }
    }

    fn close(&mut self, name: &str) -> Result<String, Diagnostic> {
        match self.blocks.pop_if(|block| block.name == name) {
            Some(_) => Ok(format!("/{name}")),
            None => Err(problem(match self.blocks.last() {
                Some(open) => format!("`{{{{/{name}}}}}` stands where `{{{{/{}}}}}` is needed", open.name),
                None => format!("`{{{{/{name}}}}}` closes nothing"),
            })),
        }
    }

    /// One operand, or a helper's name and its arguments.
    fn expression(&mut self, all: &[Token], depth: usize) -> Result<String, Diagnostic> {
        let terms = terms(all)?;
        let (name, arguments) = match terms.as_slice() {
            _ if depth > MAX_NESTING => {
                return Err(problem(format!("helpers are nested more than {MAX_NESTING} deep")));
            }
            [] => return Err(problem("there is nothing between the braces")),
            // A lone `{{0}}` is an index, not a number.
            [[Token::Word(word)]] if word.starts_with(|first: char| first.is_ascii_digit()) => return self.field(word),
            [only] => return self.term(only, depth),
            [[Token::Word(name)], arguments @ ..] => (*name, arguments),
            _ => return Err(problem("a helper's name must come first").help("write `{{truncate title 40}}`")),
        };
        self.check_helper(name, arguments)?;
        let mut call = format!("($call {}", Value::from(name));
        if name == "jsonpath" && arguments.len() == 1 {
            call = format!("{call} {}", self.field("payload")?);
        }
        for argument in arguments {
            call = format!("{call} {}", self.term(argument, depth)?);
        }
        Ok(call + ")")
    }

    fn check_helper(&self, name: &str, arguments: &[&[Token]]) -> Result<(), Diagnostic> {
        let count = arguments.len() + usize::from(name == "jsonpath" && arguments.len() == 1);
        if self.library.functions().any(|function| function == (name, count)) {
            return Ok(());
        }
        let given = || crate::lang::value::count(count, "argument");
        let Some(function) = functions::find(name) else {
            let unknown = problem(format!("there is no helper `{name}` that takes {}", given()));
            return Err(match arguments.first() {
                Some([Token::Word("||" | "??")]) => unknown.help("for a fallback, write `{{default a b}}`"),
                Some([Token::Word("|" | "==" | "!=" | ">" | "<")]) => {
                    unknown.help("the helper comes first: `{{eq a b}}`")
                }
                _ => {
                    let own = self.library.functions().map(|(name, _)| name);
                    unknown.suggest(name, own.chain(functions::FUNCTIONS.iter().map(|function| function.name)))
                }
            });
        };
        if !function.arity.contains(&count) {
            let message = format!("`{name}` does not take {}", given());
            return Err(problem(message).help(format!("for example: `{}`", function.example.0)));
        }
        arguments.iter().enumerate().try_for_each(|(position, argument)| match argument {
            [Token::Text(literal)] => functions::check_literal(name, position, literal).map_err(problem),
            [Token::Word(number)]
                if number.parse::<serde_json::Number>().is_ok() && ["truncate", "last"].contains(&name) =>
            {
                functions::check_literal(name, position, number).map_err(problem)
            }
            _ => Ok(()),
        })
    }

    fn term(&mut self, term: &[Token], depth: usize) -> Result<String, Diagnostic> {
        let literal = match term {
            [Token::Text(text)] => Value::from(text.as_str()),
            [Token::Word(word)] => match serde_json::from_str::<Value>(word) {
                Ok(scalar) if !scalar.is_array() && !scalar.is_object() => scalar,
                _ => return self.field(word),
            },
            _ => return self.expression(&term[1..term.len() - 1], depth + 1),
        };
        Ok(format!("($get {})", self.operand(Operand::Literal(literal))))
    }

    fn field(&mut self, written: &str) -> Result<String, Diagnostic> {
        let variable = written.strip_prefix('@').map(|name| name.trim_start_matches("../"));
        if matches!(variable, Some("index" | "key" | "first" | "last")) {
            return Ok(written.to_owned());
        }
        let local = written.trim_start_matches("../");
        let ups = (written.len() - local.len()) / 3;
        let explicit = match local {
            "this" | "." | ".." => Some(""),
            _ if local.starts_with("this[") => local.strip_prefix("this"),
            _ => ["this.", "this/", "./"].iter().find_map(|start| local.strip_prefix(start)),
        };
        let ups = ups + usize::from(local == "..");
        let local = explicit.unwrap_or(local);
        let parsed = if local.is_empty() { Ok(FieldPath::default()) } else { FieldPath::parse(local) };
        let mut path = parsed.map_err(|why| problem(format!("`{written}` is not a field: {why}")))?;

        let items = self.blocks.iter().filter(|block| block.has_item).count();
        let first = path
            .0
            .first()
            .filter(|_| explicit.is_none() && !local.starts_with('[') && (ups == 0 || ups >= items))
            .map_or("", String::as_str);
        let is_parameter =
            ups == 0 && self.blocks.iter().any(|block| block.parameters.iter().any(|name| name == first));
        let mut passed = String::new();
        let named = match first {
            _ if is_parameter => {
                passed = format!(" ${first}");
                Some(Root::Passed)
            }
            "payload" | "@root" => Some(Root::Payload),
            "headers" if path.0.len() > 1 => Some(Root::Headers),
            "query" if path.0.len() > 1 => Some(Root::Query),
            "path" if path.0.len() == 1 => Some(Root::Path),
            "now" if path.0.len() == 1 => Some(Root::Now),
            "@vars" => Some(Root::Vars),
            "@event" => Some(Root::Event),
            "@batch" => Some(Root::Batch),
            "@steps" => Some(Root::Steps),
            "@errors" => Some(Root::Errors),
            // It is kept among the `vars`.
            "@absent" => {
                path.0.insert(1, "absent".into());
                Some(Root::Vars)
            }
            _ => None,
        };
        let root = match named {
            Some(root) => {
                path.0.remove(0);
                let batch = self.blocks.iter().rev().filter(|block| block.has_item).position(|block| block.is_batch);
                if let Some(depth) = batch.filter(|_| {
                    !matches!(root, Root::Passed | Root::Batch) && !written.starts_with(['.', '@'])
                        || matches!(root, Root::Vars | Root::Event)
                }) {
                    passed = format!(" @{}index", "../".repeat(depth));
                }
                root
            }
            None if ups >= items => Root::Payload,
            None if ups == 0 => Root::Item,
            None => {
                passed = format!(" {}this", "../".repeat(ups));
                Root::Passed
            }
        };
        let path = if root == Root::Headers { path.lowercased() } else { path };
        Ok(format!("($get {}{passed})", self.operand(Operand::Field(Field { written: written.into(), root, path }))))
    }
}

/// Groups tokens into terms: one token, or all from a `(` to its `)`.
fn terms<'a, 'b>(all: &'a [Token<'b>]) -> Result<Vec<&'a [Token<'b>]>, Diagnostic> {
    let (mut terms, mut start, mut open) = (Vec::new(), 0, 0_usize);
    for (index, token) in all.iter().enumerate() {
        match token {
            Token::Open => open += 1,
            Token::Close => open = open.checked_sub(1).ok_or_else(|| problem("a `)` closes nothing"))?,
            _ => {}
        }
        if open == 0 {
            terms.push(&all[start..=index]);
            start = index + 1;
        }
    }
    if open == 0 { Ok(terms) } else { Err(problem("a `(` is never closed")) }
}
