//! `consult`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::JobTemplate;
use crate::diag::Span;
use crate::event::Text;
use crate::event::action::{Content, Exec, HttpCall};
use crate::event::call::Consultation;
use crate::event::plan::Fault;
use crate::lang::template::Template;
use crate::rule::compile::Compiler;
use crate::rule::render::Renderer;
use crate::rule::spec::Name;
use crate::rule::target::Target;

use super::exec::{ExecSpec, ExecTemplate};
use super::http::{HttpSpec, HttpTemplate};

const CONSULT_TIMEOUT_MS: u64 = 15_000;

/// A judge: one of `exec`, `http` and `prompt`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConsultSpec {
    /// Gets the payload on standard input. Exit 0 allows; 1 or 2 denies.
    pub exec: Option<ExecSpec>,
    /// Gets the payload as JSON, and answers `{ allow, reason }`.
    pub http: Option<Box<HttpSpec>>,
    /// Tells a model when to allow.
    pub prompt: Option<Name>,
    /// The model that answers `prompt`.
    pub model: Option<String>,
}

/// A compiled `consult`.
pub enum ConsultTemplate {
    Exec(ExecTemplate),
    Http(HttpTemplate),
    Model { prompt: Template, model: Option<String> },
}

impl Compiler<'_> {
    pub(super) fn consult(&mut self, spec: ConsultSpec, span: &Span) -> Option<ConsultTemplate> {
        let default = Some(crate::document::Period(std::time::Duration::from_millis(CONSULT_TIMEOUT_MS)));
        let template = match (spec.exec, spec.http, spec.prompt) {
            (Some(mut exec), None, None) => {
                exec.timeout = exec.timeout.or(default);
                ConsultTemplate::Exec(self.exec(exec)?)
            }
            (None, Some(mut http), None) => {
                http.timeout = http.timeout.or(default);
                ConsultTemplate::Http(self.http(*http, span)?)
            }
            (None, None, Some(prompt)) => ConsultTemplate::Model {
                prompt: self.template(&prompt)?,
                model: spec.model.map(|model| self.expand(&model)),
            },
            _ => {
                self.problems.error_at(span, "bad-value", "`consult` takes one of `exec`, `http` and `prompt`");
                return None;
            }
        };
        Some(template)
    }
}

impl ConsultTemplate {
    pub fn target(&self) -> Target {
        match self {
            Self::Exec(template) => template.target(),
            // Without a body of its own, it is sent the payload.
            Self::Http(template) => match template.target() {
                Target::Host(host, _) => Target::Host(host, true),
                other => other,
            },
            Self::Model { model, .. } => Target::Judge(model.clone()),
        }
    }

    /// Unless the rule says what to send, the consultant gets the payload.
    pub(super) fn render(&self, renderer: &mut Renderer) -> Result<Consultation, Fault> {
        let payload = renderer.scope.payload;
        let as_json = || Text::own(payload.to_string());
        Ok(match self {
            Self::Exec(template) => {
                let exec = template.render(renderer)?;
                Consultation::Exec(Exec { stdin: exec.stdin.or_else(|| Some(as_json())), ..exec })
            }
            Self::Http(template) => {
                let call = template.render(renderer)?;
                let body = call.body.or_else(|| (call.method != "GET").then(|| Content::Json(as_json())));
                Consultation::Http(HttpCall { body, ..call })
            }
            Self::Model { prompt, model } => {
                Consultation::Model { prompt: renderer.text(prompt)?, payload: payload.clone(), model: model.clone() }
            }
        })
    }
}
