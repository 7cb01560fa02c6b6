//! `http`. A shape in which a value could do more than be text is refused at load.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::JobTemplate;
use crate::diag::{Diagnostic, Span};
use crate::document::{Node, Period};
use crate::event::Action;
use crate::event::action::{Content, HttpCall, SecretSource};
use crate::event::plan::Fault;
use crate::lang::template::Template;
use crate::pattern;
use crate::rule::compile::Compiler;
use crate::rule::guard::content::Format;
use crate::rule::guard::{self, with_plain_values};
use crate::rule::outline::Outline;
use crate::rule::render::{ContentTemplate, JsonTemplate, Renderer};
use crate::rule::spec::{Method, Name, SecretSpec};
use crate::rule::target::Target;

const HTTP_TIMEOUT_MS: u64 = 30_000;

/// An HTTP request.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpSpec {
    /// Values are percent-encoded, and cannot choose the host.
    pub url: Name,
    /// Default POST.
    pub method: Option<Name>,
    /// By name; each value is a template.
    pub headers: Option<IndexMap<String, Name>>,
    /// Any value; its texts are templates.
    pub json: Option<Node>,
    /// Its values are escaped for its `content-type`.
    pub body: Option<Name>,
    /// `true` sends the values in `body` as they are.
    pub raw: Option<bool>,
    /// A Standard Webhooks secret, as `${NAME}` or `{ file: PATH }`.
    pub sign: Option<SecretSpec>,
    /// Default 30s.
    pub timeout: Option<Period>,
    /// Cuts a long answer. Without it, one over 1 MiB is not kept.
    pub keep: Option<crate::document::Spanned<super::keep::KeepSpec>>,
}

/// A compiled `http`.
pub struct HttpTemplate {
    method: String,
    url: Template,
    headers: Vec<(String, Template)>,
    body: Option<ContentTemplate>,
    /// `None` for a body that is sent as it is.
    format: Option<Format>,
    sign: Vec<SecretSource>,
    timeout_ms: u64,
    keep: Option<crate::event::action::Keep>,
}

impl Compiler<'_> {
    pub(super) fn http(&mut self, spec: HttpSpec, span: &Span) -> Option<HttpTemplate> {
        let method = spec.method.and_then(|written| self.problems.keep(Method::named(&written, &written.span)));
        let (method, headers) = (method.unwrap_or(Method::Post).name().to_owned(), self.headers(spec.headers));
        let header =
            |wanted: &str| headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value);
        if header("host").is_some_and(|host| host.shape.has_values()) {
            self.problems.error_at(span, "outside-text", "a value cannot choose the `Host` header");
        }
        let content_type = header("content-type");
        if content_type.is_some_and(|value| value.shape.has_values()) && spec.body.is_some() && spec.raw != Some(true) {
            let problem = Diagnostic::error("outside-text", "a value cannot choose the type of `body`");
            self.problems.push(problem.at(span).help("to pass a document on as it is, add `raw: true`"));
        }
        let content_type = content_type.map(|value| self.expand(&value.source)).unwrap_or_default();
        let format = (spec.raw != Some(true)).then(|| Format::of_content_type(&content_type));
        let body_span = spec.body.as_ref().map_or(span, |body| &body.span).clone();
        let body = self.content((spec.body, spec.json), "body");
        match (&body, format) {
            (Some(ContentTemplate::Text(text)), Some(Format::Json))
                if text.shape.has_values() && !text.is_one_expression() =>
            {
                let problem = Diagnostic::error("outside-text", "a value could break out of the JSON in `body`");
                self.problems.push(problem.at(&body_span).help("write it under `json`, which is built as values"));
            }
            (Some(ContentTemplate::Json(json)), _) if has_value_in_graphql(json) => {
                self.check_graphql(json, &body_span)
            }
            (Some(body), Some(format)) => self.check_content(body, format, &body_span),
            _ => {}
        }
        let sign = spec.sign.map(|secrets| secrets.0).unwrap_or_default();
        if sign.iter().any(|secret| matches!(secret, SecretSource::Text(text) if text.references().next().is_none())) {
            let problem = Diagnostic::error("secret", "a secret written out in `sign` would be stored with every job");
            self.problems.push(problem.at(span).help("write `sign: \"${NAME}\"` or `sign: { file: PATH }`"));
        }
        let url = self.template(&spec.url)?;
        self.check(guard::url::encode(with_plain_values(&url.shape)), "outside-text", &spec.url.span);
        let timeout_ms = spec.timeout.map_or(HTTP_TIMEOUT_MS, |timeout| timeout.millis());
        Some(HttpTemplate { method, url, headers, body, format, sign, timeout_ms, keep: self.keep(spec.keep) })
    }

    pub(super) fn check_graphql(&mut self, body: &JsonTemplate, span: &Span) {
        if has_value_in_graphql(body) {
            let problem = Diagnostic::error("outside-text", "a value could break out of the GraphQL in `query`");
            let help = "write `$name` in the query, and `variables: { name: \"{{value}}\" }` beside it";
            self.problems.push(problem.at(span).help(help));
        }
    }
}

/// Whether the body, or one of a list of them, has a `query` that is written as GraphQL and holds a value.
fn has_value_in_graphql(body: &JsonTemplate) -> bool {
    let graphql = pattern!(
        r"^\s*(#.*\n\s*)*((query|mutation|subscription)\s*\w*\s*[({@]|fragment\s+\w+\s+on\s|\{\s*\w+(\s*[({:]|\s+\w))"
    );
    let is_open = |query: &Template| {
        let own = with_plain_values(&query.shape).to_string();
        query.shape.has_values() && own.contains('{') && graphql.is_match(&own)
    };
    match body {
        JsonTemplate::List(bodies) => bodies.iter().any(has_value_in_graphql),
        JsonTemplate::Map(fields) => fields
            .iter()
            .any(|(key, field)| key == "query" && matches!(field, JsonTemplate::Text(query) if is_open(query))),
        _ => false,
    }
}

impl HttpTemplate {
    pub(super) fn render(&self, renderer: &mut Renderer) -> Result<HttpCall, Fault> {
        Ok(HttpCall {
            headers: renderer.headers(&self.headers)?,
            method: self.method.clone(),
            url: guard::url::encode(renderer.text(&self.url)?).map_err(Fault::Refused)?,
            body: match (self.body.as_ref().map(|body| renderer.content(body)).transpose()?, self.format) {
                (Some(Content::Text(text)), Some(format)) => {
                    Some(Content::Text(format.encode(text).map_err(Fault::Refused)?))
                }
                (other, _) => other,
            },
            sign: self.sign.clone(),
            timeout_ms: self.timeout_ms,
            keep: self.keep,
        })
    }
}

impl JobTemplate for HttpTemplate {
    /// Only the host, as the rest of a URL may be a secret.
    fn target(&self) -> Target {
        let host = pattern!(r"^\s*(?:\w+://(?:[^/?#]*@)?)?([^/?#]*)").captures(&self.url.source);
        let is_fixed = self.url.is_fixed()
            && self.headers.iter().all(|(_, value)| value.is_fixed())
            && self.body.as_ref().is_none_or(ContentTemplate::is_fixed);
        Target::Host(host.map(|found| found[1].to_owned()).unwrap_or_default(), !is_fixed)
    }

    fn job(&self, renderer: &mut Renderer) -> Result<Action, Fault> {
        self.render(renderer).map(Action::Http)
    }

    fn outline(&self) -> Option<Outline<'_>> {
        let Some(ContentTemplate::Text(body)) = &self.body else { return None };
        let is_escaped = !matches!(self.format?.or_apparent(&body.shape), Format::Plain | Format::Form);
        (is_escaped && body.shape.has_values()).then_some(Outline::Escaped)
    }
}
