//! Checks what templates and Rhai read of a flow's earlier steps, and of the rule's variables.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::rule::Compiler;
use crate::diag::{Diagnostic, Span};
use crate::event::form::{FieldKind, Form};
use crate::lang::template::Template;
use crate::pattern;
use crate::rule::matcher::Matcher;

/// What a template or Rhai can read of a text as if it were a field.
const OF_TEXT: [&str; 5] = ["length", "len", "is_empty", "bytes", "chars"];

/// What is known at load of a step's result.
pub enum ResultShape {
    Any,
    Form(Form),
    Choice(Vec<String>),
    Boolean,
    Text,
    /// An upstream OpenClaw does not tell its reply.
    Upstreams,
}

/// The steps before the one that is being compiled.
#[derive(Default)]
pub struct Earlier {
    pub shapes: IndexMap<String, ResultShape>,
    /// Those of later steps too.
    pub all_ids: Vec<String>,
    /// The steps whose results are read.
    pub read: HashSet<String>,
}

impl Earlier {
    /// For something that sees all results.
    pub fn hand_over(&mut self) {
        self.read.extend(self.shapes.keys().cloned());
    }

    /// The choices that this path can hold, unless it is a list or no choice.
    fn choices(&self, path: &str) -> Option<&[String]> {
        let (id, field) = path.split_once('.').unwrap_or((path, ""));
        match self.shapes.get(id)? {
            ResultShape::Choice(choices) if field.is_empty() => Some(choices),
            ResultShape::Form(form) => match &form.0.iter().find(|it| it.name == field && !it.is_list)?.kind {
                FieldKind::Choice(choices) => Some(choices),
                _ => None,
            },
            _ => None,
        }
    }

    fn is_boolean(&self, path: &str) -> bool {
        let (id, field) = path.split_once('.').unwrap_or((path, ""));
        match self.shapes.get(id) {
            Some(ResultShape::Boolean) => field.is_empty(),
            Some(ResultShape::Form(form)) => form.0.iter().any(|it| it.name == field && it.kind == FieldKind::Boolean),
            _ => false,
        }
    }

    fn check_path(&mut self, is_error: bool, path: &[String]) -> Result<(), Diagnostic> {
        let problem = |message: String| Diagnostic::error("unknown-step", message);
        let Some((id, fields)) = path.split_first() else {
            self.hand_over();
            return Ok(());
        };
        let known = match self.shapes.get(id) {
            None if self.all_ids.contains(id) => {
                return Err(problem(format!("the step `{id}` has no result yet")).help("only later steps can read it"));
            }
            None => {
                return Err(
                    problem(format!("there is no step `{id}`")).suggest(id, self.shapes.keys().map(String::as_str))
                );
            }
            Some(_) if is_error => vec!["message", "status"],
            Some(ResultShape::Upstreams) => {
                return Err(Diagnostic::error("upstream", format!("OpenClaw does not tell the reply of `{id}`")));
            }
            Some(ResultShape::Form(form)) => form.0.iter().map(|field| field.name.as_str()).collect(),
            Some(ResultShape::Text) if fields.first().is_some_and(|field| !OF_TEXT.contains(&field.as_str())) => {
                let help = "if it is JSON, parse it with `fromJson`; an `agent` step can have an `output`";
                return Err(problem(format!("the result of `{id}` is a text, which has no fields")).help(help));
            }
            Some(_) => Vec::new(),
        };
        if let Some(field) = fields.first().filter(|field| !known.is_empty() && !known.contains(&field.as_str())) {
            let whose = if is_error { "error" } else { "`output`" };
            return Err(problem(format!("the {whose} of `{id}` has no field `{field}`")).suggest(field, known));
        }
        self.read.extend((!is_error).then(|| id.clone()));
        Ok(())
    }

    /// `compared` has each path with the text that it is compared with, and `tested` each that is taken for a truth.
    fn check_choices<'a>(&self, compared: Vec<(&'a str, &'a str)>, tested: Vec<&'a str>) -> Result<(), Diagnostic> {
        for (path, text) in compared {
            if self.is_boolean(path) {
                let problem = Diagnostic::error("bad-choice", format!("`steps.{path}` is never \"{text}\""));
                return Err(problem.help("it is `true` or `false`, with no quotes"));
            }
            if let Some(choices) = self.choices(path).filter(|choices| choices.iter().all(|choice| choice != text)) {
                let problem = Diagnostic::error("bad-choice", format!("`steps.{path}` is never \"{text}\""));
                return Err(problem.suggest(text, choices.iter().map(String::as_str)));
            }
        }
        for path in tested {
            if let Some([first, _, ..]) = self.choices(path) {
                let problem = Diagnostic::error(
                    "bad-choice",
                    format!("`steps.{path}` is a text, and every choice counts as true"),
                );
                return Err(problem.help(format!("compare it with a choice, such as \"{first}\", or with null")));
            }
        }
        Ok(())
    }
}

impl Compiler<'_> {
    /// Besides those under `vars`, a rule has the named groups of its regexes, and what `runs` and a transform give.
    pub(super) fn check_variables(&mut self, mut declared: Vec<String>, matcher: &Matcher, has_transform: bool) {
        declared.extend(has_transform.then(|| "transform".into()));
        let conditions = std::cell::LazyCell::new(|| matcher.wanted().to_string());
        for (name, lacks_sign) in std::mem::take(&mut self.variables) {
            let is_known = declared.contains(&name)
                || conditions.contains(&format!("<{}>", name.value))
                || ["command", "unclear"].contains(&name.as_str())
                    && ["\"runs\"", "\"unclear\""].iter().any(|operator| conditions.contains(operator));
            let name_of = &name.value;
            let problem = match (lacks_sign, is_known) {
                (false, false) => {
                    Diagnostic::warning("unknown-variable", format!("this rule has no variable `{name_of}`"))
                        .suggest(name_of, declared.iter().map(String::as_str))
                }
                (true, true) => Diagnostic::warning(
                    "unknown-variable",
                    format!("`{{{{vars.{name_of}}}}}` reads a field of the payload"),
                )
                .help(format!("for the rule's variable, write `{{{{@vars.{name_of}}}}}`")),
                _ => continue,
            };
            self.problems.push(problem.at(&name.span));
        }
    }

    pub(super) fn check_template_reads(&mut self, template: &Template, span: &Span) {
        let source = &template.source;
        if !may_read_steps(source) {
            return;
        }
        let forward = pattern!(r#"\b(?:eq|ne)\s+@steps\.([\w.]+)\s+["']([^"']*)["']"#).captures_iter(source);
        let backward = pattern!(r#"\b(?:eq|ne)\s+["']([^"']*)["']\s+@steps\.([\w.]+)"#).captures_iter(source);
        let tested = pattern!(r"(?:#if|#unless|else if|\(not)\s+@steps\.([\w.]+)\s*[~})]").captures_iter(source);
        let paths = template.step_reads().map(|(is_error, path)| (is_error, path.to_vec())).collect();
        self.check_reads(
            paths,
            pairs(forward, backward),
            tested.map(|found| found.extract::<1>().1[0]).collect(),
            span,
        );
    }

    /// `is_condition` says that its value is taken for a truth.
    pub(super) fn check_expression_reads(&mut self, source: &str, is_condition: bool, span: &Span) {
        if !may_read_steps(source) {
            return;
        }
        let bare = pattern!(r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"#).replace_all(source, "\"\"");
        let chains = pattern!(r"(?:^|[^.\w])(steps|errors)\b((?:\??\.\w+)*)(\s*\()?").captures_iter(&bare);
        let path = |found: regex::Captures| {
            let mut path: Vec<_> =
                found[2].split('.').skip(1).map(|key| key.trim_end_matches('?').to_owned()).collect();
            // The last may be a method.
            path.truncate(path.len().saturating_sub(usize::from(found.get(3).is_some())));
            (&found[1] == "errors", path)
        };
        // A closure's own variable may have either name.
        let is_ours = |(_, path): &(bool, Vec<String>)| {
            self.earlier.is_some() || !path.is_empty() && !bare.contains("let ") && !bare.contains('|')
        };
        let paths = chains.map(path).filter(is_ours).collect();
        let forward = pattern!(r#"\bsteps\.([\w.]+)\s*[!=]==?\s*["']([^"']*)["']"#).captures_iter(source);
        let backward = pattern!(r#"["']([^"']*)["']\s*[!=]==?\s*steps\.([\w.]+)(?:$|[^(\w.])"#).captures_iter(source);
        let has_logic = is_condition || pattern!(r"&&|\|\||!\s*steps").is_match(&bare);
        let operands = pattern!(r"&&|\|\|")
            .split(&bare)
            .map(|part| part.trim_matches(|c: char| c.is_whitespace() || "!()".contains(c)));
        let mut tested: Vec<_> =
            operands.filter_map(|operand| operand.strip_prefix("steps.")).filter(|_| has_logic).collect();
        let with_boolean = pattern!(r"\bsteps\.([\w.]+)\s*[!=]==?\s*(?:true|false)\b").captures_iter(&bare);
        tested.extend(with_boolean.map(|found| found.extract::<1>().1[0]));
        self.check_reads(paths, pairs(forward, backward), tested, span);
    }

    fn check_reads(
        &mut self,
        paths: Vec<(bool, Vec<String>)>,
        compared: Vec<(&str, &str)>,
        tested: Vec<&str>,
        span: &Span,
    ) {
        let checked = match &mut self.earlier {
            Some(earlier) => (paths.iter().try_for_each(|(is_error, path)| earlier.check_path(*is_error, path)))
                .and_then(|()| earlier.check_choices(compared, tested)),
            None if paths.is_empty() => Ok(()),
            None => Err(Diagnostic::error("unknown-step", "only an item of `steps` can read a step's result")),
        };
        self.problems.keep(checked.map_err(|problem| problem.at(span)));
    }
}

/// Spares every other rule the compiling of these patterns, which each command would pay for.
fn may_read_steps(source: &str) -> bool {
    source.contains("steps") || source.contains("errors")
}

type Matches<'r, 'a> = regex::CaptureMatches<'r, 'a>;

/// Each path with its text, from matches that have the path first, and from those that have it last.
fn pairs<'a>(forward: Matches<'_, 'a>, backward: Matches<'_, 'a>) -> Vec<(&'a str, &'a str)> {
    let forward = forward.map(|found| found.extract::<2>().1).map(|[path, text]| (path, text));
    forward.chain(backward.map(|found| found.extract::<2>().1).map(|[text, path]| (path, text))).collect()
}
