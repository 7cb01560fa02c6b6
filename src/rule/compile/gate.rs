//! Compiles the actions that only an awaited event can take.

use super::rule::Compiler;
use crate::diag::{Diagnostic, Span};
use crate::document::Node;
use crate::event::names;
use crate::lang::{FieldPath, functions};
use crate::rule::spec::{ConsultSpec, InjectSpec, RedactSpec};
use crate::rule::step::{Change, ConsultStep, Step};

pub const REPLY_EVENTS: &[&str] = &["command:new", "command:reset", "session:compact:before", "session:compact:after"];
pub const INJECT_EVENTS: &[&str] = &[names::AGENT_BOOTSTRAP, names::BEFORE_PROMPT_BUILD];
const CONSULT_TIMEOUT_MS: u64 = 15_000;

/// The fields of each gate that its source reads back.
fn changeable(gate: &str) -> &'static [&'static str] {
    match gate {
        names::BEFORE_MODEL_RESOLVE => &["modelOverride", "providerOverride"],
        names::BEFORE_PROMPT_BUILD => {
            &["systemPrompt", "prependContext", "appendContext", "prependSystemContext", "appendSystemContext"]
        }
        names::BEFORE_TOOL_CALL => &["params"],
        names::TOOL_RESULT_PERSIST => &["message"],
        names::MESSAGE_SENDING => &["content"],
        _ => &[],
    }
}

impl Compiler<'_> {
    /// An action that would do nothing on one of the rule's events is refused.
    pub fn only_on(&mut self, action: &str, allowed: &[&str], events: &[String], span: &Span) {
        if let Some(other) = events.iter().find(|listened| !allowed.iter().any(|name| names::covers(listened, name))) {
            let problem = Diagnostic::error("wrong-event", format!("`{action}` does nothing on `{other}`"));
            self.problems.push(problem.at(span).help(format!("it works on {}", allowed.join(", "))));
        }
    }

    fn changed_field(&mut self, written: &str, events: &[String], span: &Span) -> Option<FieldPath> {
        let path = self.check(FieldPath::parse(written), "bad-path", span)?;
        let fields = || events.iter().flat_map(|gate| changeable(gate)).copied();
        if fields().next().is_some() && !fields().any(|field| path.0[0] == field) {
            let problem = Diagnostic::error("wrong-event", format!("changing `{}` has no effect here", path.0[0]));
            self.problems.push(problem.at(span).suggest(&path.0[0], fields()));
        }
        Some(path)
    }

    pub fn set(&mut self, fields: &Node, events: &[String]) -> Step {
        if fields.entries().is_empty() {
            self.problems.push(fields.expected("a map of fields and their new values"));
        }
        let field = |entry: &crate::document::Entry| {
            let value = self.json(&entry.value.map_texts(&|text| self.expand(text)));
            Some((self.changed_field(&entry.key, events, &entry.key.span)?, value))
        };
        Step::Change(Change::Set(fields.entries().iter().filter_map(field).collect()))
    }

    pub fn redact(&mut self, spec: RedactSpec, events: &[String]) -> Option<Step> {
        let patterns = spec
            .regex
            .iter()
            .filter_map(|regex| self.check(functions::regex(regex), "bad-pattern", &regex.span))
            .collect();
        let field = self.changed_field(&spec.field, events, &spec.field.span)?;
        Some(Step::Change(Change::Redact { field, patterns, with: spec.with.unwrap_or_else(|| "[redacted]".into()) }))
    }

    pub fn inject(&mut self, spec: InjectSpec, span: &Span) -> Step {
        if spec.text.is_none() && spec.files.is_none() {
            self.problems.push(Diagnostic::error("missing-key", "`inject` needs `text` or `files`").at(span));
        }
        Step::Inject {
            text: self.optional(&spec.text).map(Box::new),
            files: spec
                .files
                .iter()
                .flat_map(|files| files.iter())
                .filter_map(|glob| self.workspace_glob(glob))
                .collect(),
            names: spec.names.unwrap_or_default().0,
        }
    }

    pub fn consult(&mut self, spec: ConsultSpec, span: &Span) -> Option<Step> {
        let default = Some(crate::document::Period(std::time::Duration::from_millis(CONSULT_TIMEOUT_MS)));
        let step = match (spec.exec, spec.http, spec.prompt) {
            (Some(mut exec), None, None) => {
                exec.timeout = exec.timeout.or(default);
                ConsultStep::Exec(self.exec(exec)?)
            }
            (None, Some(mut http), None) => {
                http.timeout = http.timeout.or(default);
                ConsultStep::Http(self.http(*http, span)?)
            }
            (None, None, Some(prompt)) => ConsultStep::Model {
                prompt: self.template(&prompt)?,
                model: spec.model.map(|model| self.expand(&model)),
            },
            _ => {
                self.problems.push(
                    Diagnostic::error("bad-value", "`consult` takes one of `exec`, `http` and `prompt`").at(span),
                );
                return None;
            }
        };
        Some(Step::Consult(Box::new(step)))
    }
}
