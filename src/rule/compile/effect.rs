//! Compiles `http`, `exec`, `append` and `write`, refusing the shapes in which a value could do more than be text.

use indexmap::IndexMap;

use super::rule::Compiler;
use crate::diag::{Diagnostic, Span};
use crate::document::Node;
use crate::event::action::{Exec, SecretSource, WriteMode};
use crate::lang::template::Template;
use crate::pattern;
use crate::rule::guard::{self, with_plain_values};
use crate::rule::render::ContentTemplate;
use crate::rule::spec::{ExecSpec, HttpSpec, Name};
use crate::rule::step::{ExecStep, FileStep, HttpStep, Step};

const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
const HTTP_TIMEOUT_MS: u64 = 30_000;
const EXEC_TIMEOUT_MS: u64 = 300_000;

impl Compiler<'_> {
    pub fn http(&mut self, spec: HttpSpec, span: &Span) -> Option<HttpStep> {
        let method = spec.method.as_ref().map_or("POST".into(), |method| method.to_uppercase());
        if let Some(written) = spec.method.as_ref().filter(|_| !METHODS.contains(&method.as_str())) {
            let problem = Diagnostic::error("unknown-name", format!("`{method}` is not an HTTP method"));
            self.problems.push(problem.at(&written.span).suggest(&method, METHODS));
        }
        let headers = self.named_templates(spec.headers, pattern!(r"^[[:word:]!#$%&'*+.^`|~-]+$"), "a header");
        let header =
            |wanted: &str| headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value);
        if header("host").is_some_and(|host| host.shape.has_values()) {
            self.problems.push(Diagnostic::error("outside-text", "a value cannot choose the `Host` header").at(span));
        }
        let content_type = header("content-type").map(|value| value.source.to_lowercase()).unwrap_or_default();
        let body_span = spec.body.as_ref().map(|body| body.span.clone());
        let body = self.content((spec.body, spec.json), "body");
        if let (Some(ContentTemplate::Text(text)), Some(span)) = (&body, body_span)
            && content_type.contains("json")
            && text.shape.has_values()
            && !text.is_one_expression()
        {
            let problem = Diagnostic::error("outside-text", "a value could break out of the JSON in `body`");
            self.problems.push(problem.at(&span).help("write it under `json`, which is built as values"));
        }
        let sign = spec.sign.map(|secrets| secrets.0).unwrap_or_default();
        if sign.iter().any(|secret| matches!(secret, SecretSource::Text(text) if text.references().next().is_none())) {
            let problem = Diagnostic::error("secret", "a secret written out in `sign` would be stored with every job");
            self.problems.push(problem.at(span).help("write `sign: \"${NAME}\"` or `sign: { file: PATH }`"));
        }
        let url = self.template(&spec.url)?;
        self.check(guard::url::encode(with_plain_values(&url.shape)), "outside-text", &spec.url.span);
        let timeout_ms = spec.timeout.map_or(HTTP_TIMEOUT_MS, |timeout| timeout.millis());
        let is_form = content_type.contains("x-www-form-urlencoded");
        Some(HttpStep { method, url, headers, body, is_form, sign, timeout_ms })
    }

    pub fn exec(&mut self, spec: ExecSpec) -> Option<ExecStep> {
        if matches!(&**spec.command, [line] if line.span.range == spec.command.span.range && line.contains(' ')) {
            let problem =
                Diagnostic::error("bad-value", "`command` is a list, never a shell line").at(&spec.command.span);
            self.problems.push(problem.help("write each word as an item: `[git, pull, --ff-only]`"));
            return None;
        }
        let env = self.named_templates(spec.env, pattern!(r"^[A-Za-z_][A-Za-z0-9_]*$"), "a variable");
        let command: Vec<_> = spec.command.iter().map(|argument| self.template(argument)).collect();
        let step = ExecStep {
            stdin: self.optional(&spec.stdin),
            cwd: self.optional(&spec.cwd),
            command: command.into_iter().collect::<Option<_>>()?,
            env,
            timeout_ms: spec.timeout.map_or(EXEC_TIMEOUT_MS, |timeout| timeout.millis()),
            repeatable: spec.repeatable.unwrap_or(false),
        };
        let sample = |template: &Template| with_plain_values(&template.shape);
        let shape = Exec {
            agent_id: String::new(),
            command: step.command.iter().map(sample).collect(),
            stdin: step.stdin.as_ref().map(sample),
            env: step.env.iter().map(|(name, value)| (name.clone(), sample(value))).collect(),
            cwd: step.cwd.as_ref().map(sample),
            timeout_ms: step.timeout_ms,
            repeatable: step.repeatable,
        };
        self.check(guard::command::check(&shape), "outside-text", &spec.command.span);
        Some(step)
    }

    pub fn file(
        &mut self,
        path: &Name,
        content: (Option<Name>, Option<Node>),
        mode: WriteMode,
        span: &Span,
    ) -> Option<Step> {
        if matches!(content, (None, None)) {
            self.problems.push(Diagnostic::error("missing-key", "`text` or `json` is missing").at(span));
        }
        let content = self.content(content, "text");
        let file = self.template(path)?;
        self.check(guard::file::check(&with_plain_values(&file.shape)), "outside-text", &path.span);
        Some(Step::File(Box::new(FileStep { file, content: content?, mode })))
    }

    fn named_templates(
        &mut self,
        given: Option<IndexMap<String, Name>>,
        valid: &regex::Regex,
        what: &str,
    ) -> Vec<(String, Template)> {
        let compile = |(name, value): (String, Name)| {
            if !valid.is_match(&name) {
                self.problems.push(
                    Diagnostic::error("bad-value", format!("`{name}` cannot be the name of {what}")).at(&value.span),
                );
            }
            Some((name, self.template(&value)?))
        };
        given.into_iter().flatten().filter_map(compile).collect()
    }
}
