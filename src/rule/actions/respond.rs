//! `respond`.

use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Effect;
use crate::diag::Span;
use crate::document::Node;
use crate::event::action::{Content, HttpAnswer};
use crate::event::names;
use crate::event::plan::Fault;
use crate::lang::template::Template;
use crate::rule::compile::Compiler;
use crate::rule::guard::content::Format;
use crate::rule::render::{ContentTemplate, Renderer};
use crate::rule::spec::{Name, TextOrNumber};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(25);
/// They say how the answer travels, which is the server's business.
const OWN_HEADERS: [&str; 5] = ["content-length", "content-encoding", "transfer-encoding", "connection", "upgrade"];

/// The answer to the webhook.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RespondSpec {
    /// Default 200.
    #[schemars(with = "Option<TextOrNumber>")]
    pub status: Option<Name>,
    /// By name; each value is a template.
    pub headers: Option<IndexMap<String, Name>>,
    /// Its values are escaped for its `content-type`.
    pub body: Option<Name>,
    /// The body as JSON; each text in it is a template.
    pub json: Option<Node>,
    /// In a flow: how long the sender is kept waiting. Default 25s.
    pub timeout: Option<crate::document::Period>,
}

/// A compiled `respond`.
pub struct RespondTemplate {
    status: Option<Template>,
    headers: Vec<(String, Template)>,
    content: Option<ContentTemplate>,
    format: Format,
    pub timeout: Duration,
}

impl Compiler<'_> {
    pub(super) fn respond(&mut self, spec: RespondSpec, events: &[String], span: &Span) -> RespondTemplate {
        if !events.iter().any(|name| name == names::WEBHOOK) {
            self.problems.error_at(span, "bad-value", "`respond` works only in a rule for webhooks");
        }
        let status = self.optional_word(&spec.status);
        if let (Some(written), Some(fixed)) = (&spec.status, status.as_ref().filter(|status| status.is_fixed())) {
            self.check(parse_status(&fixed.source), "bad-value", &written.span);
        }
        let (headers, mut format) = (self.headers(spec.headers), Format::Plain);
        for (name, value) in &headers {
            match name.to_lowercase().as_str() {
                "content-type" if value.shape.has_values() => {
                    self.problems.error_at(span, "outside-text", "a value cannot choose the type of the answer")
                }
                "content-type" => format = Format::of_content_type(&self.expand(&value.source)),
                own if OWN_HEADERS.contains(&own) => {
                    self.problems.error_at(span, "bad-value", format!("the gateway sets `{name}` itself"))
                }
                _ => {}
            }
        }
        let content = self.content((spec.body, spec.json), "body");
        if let Some(content) = &content {
            self.check_content(content, format, span);
        }
        if spec.timeout.is_some() && self.earlier.is_none() {
            self.refuse_outside_flow("respond.timeout", span);
        }
        RespondTemplate {
            status,
            headers,
            content,
            format,
            timeout: spec.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0),
        }
    }
}

impl RespondTemplate {
    pub fn is_fixed(&self) -> bool {
        self.headers.iter().all(|(_, value)| value.is_fixed())
            && self.content.as_ref().is_none_or(ContentTemplate::is_fixed)
    }

    /// It alone sees the headers and parameters that are not stored, as it goes back to their sender.
    pub(super) fn render(&self, renderer: &mut Renderer) -> Result<Effect, Fault> {
        let Some(unstored) = renderer.scope.unstored() else { return self.fill(renderer) };
        let scope = renderer.scope.with_unstored();
        self.fill(&mut Renderer { scope: &scope, empty: Vec::new(), ..*renderer }).map_err(|fault| match fault {
            Fault::Refused(why) => Fault::Refused(unstored.scrub(why)),
            Fault::Error(why) => Fault::Error(unstored.scrub(why)),
        })
    }

    fn fill(&self, renderer: &mut Renderer) -> Result<Effect, Fault> {
        let status =
            renderer.word(&self.status)?.map_or(Ok(200), |status| parse_status(&status)).map_err(Fault::Error)?;
        let content = match self.content.as_ref().map(|content| renderer.content(content)).transpose()? {
            Some(Content::Text(text)) => Some(Content::Text(self.format.encode(text).map_err(Fault::Refused)?)),
            other => other,
        };
        Ok(Effect::Respond(HttpAnswer { status, headers: renderer.headers(&self.headers)?, content }))
    }
}

pub fn parse_status(text: &str) -> Result<u16, String> {
    let status = text.parse().ok().filter(|status| (200..600).contains(status));
    status.ok_or_else(|| "`status` must be from 200 to 599".into())
}
