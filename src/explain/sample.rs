//! A made-up event, from the command line or from a test, that goes in as a real one would.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;

use crate::diag::{Problems, SourceFile, did_you_mean};
use crate::document;
use crate::event::{Event, Lineage, Provenance, Trust, names};
use crate::inbound::body::{self, ContentType, Kind};
use crate::inbound::{Head, Opened, Refusal, Routes};
use crate::rule::spec::{EventSpec, Method};
use crate::rule::{RuleSet, normal_path};

/// A made-up request or event.
pub struct Sample {
    pub trigger: Trigger,
    pub method: Method,
    pub headers: HeaderMap,
    /// The bytes as a sender would sign them.
    pub body: Bytes,
}

/// The way in which a sample arrives.
pub enum Trigger {
    Webhook { path: String, query: String },
    Event(EventSpec),
}

impl Trigger {
    pub fn new(path: Option<&str>, event: Option<EventSpec>) -> anyhow::Result<Self> {
        match (path, event.filter(|event| event.name != names::WEBHOOK)) {
            (Some(path), None) => {
                let (path, query) = path.split_once('?').unwrap_or((path, ""));
                Ok(Self::Webhook { path: path.to_owned(), query: query.to_owned() })
            }
            (None, Some(event)) => check_event(&event.name).map(|()| Self::Event(event)),
            _ => Err(anyhow!("give either a path, for a webhook, or an event's name")),
        }
    }
}

pub fn check_event(name: &str) -> anyhow::Result<()> {
    let is_known =
        names::is_custom(name) || name == names::CHAT_COMMAND || names::built_in().any(|known| known == name);
    ensure!(is_known, "there is no event `{name}`; {}", did_you_mean(name, names::built_in()).unwrap_or_default());
    Ok(())
}

pub fn headers<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> anyhow::Result<HeaderMap> {
    let header = |(name, value): (&str, &str)| {
        let parsed = name.trim().parse::<HeaderName>().ok().zip(HeaderValue::from_bytes(value.trim().as_bytes()).ok());
        parsed.with_context(|| format!("`{name}` is not a valid header"))
    };
    pairs.into_iter().map(header).collect()
}

pub fn header_lines(lines: &[String]) -> anyhow::Result<HeaderMap> {
    let pairs = lines
        .iter()
        .map(|line| line.split_once(':').with_context(|| format!("write the header `{line}` as 'name: value'")));
    headers(pairs.collect::<anyhow::Result<Vec<_>>>()?)
}

/// The body in a file. If `headers` do not say what it is, they get a type by its name or its first character.
pub fn read_body(path: &Path, headers: &mut HeaderMap) -> anyhow::Result<Bytes> {
    let is_described = headers.contains_key(CONTENT_ENCODING)
        || !matches!(ContentType::of(headers).kind(), Kind::Unknown | Kind::Json);
    let has_charset = ContentType::of(headers).0.to_lowercase().contains("charset");
    if (is_described || has_charset) && path.as_os_str() != "-" {
        return Ok(std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?.into());
    }
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let by_name = match extension.as_str() {
        "xml" => Some("application/xml"),
        "ndjson" | "jsonl" => Some("application/x-ndjson"),
        "txt" | "log" | "csv" => Some("text/plain"),
        "json" => Some("application/json"),
        _ => None,
    };
    // XML names its own charset.
    let body = if extension == "xml" {
        std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?.into()
    } else {
        read_payload(path)?
    };
    label_by_default(headers, by_name, &body);
    Ok(body)
}

/// Without a type, a slip in JSON would pass for a text.
pub fn label_by_default(headers: &mut HeaderMap, known: Option<&'static str>, body: &[u8]) {
    let start = body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(body).trim_ascii_start();
    if let Some(label) = known.or(matches!(start.first(), Some(b'{' | b'[')).then_some("application/json")) {
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(label));
    }
}

/// `-` is standard input. A YAML or JSON5 fixture becomes JSON; anything else is sent as it is, once it is UTF-8.
pub fn read_payload(path: &Path) -> anyhow::Result<Bytes> {
    let context = || format!("cannot read {}", path.display());
    if path.as_os_str() == "-" {
        let mut bytes = Vec::new();
        std::io::Read::read_to_end(&mut std::io::stdin(), &mut bytes).with_context(context)?;
        return Ok(bytes.into());
    }
    let text = || crate::config::read_text(path).with_context(context);
    let extension = path.extension().unwrap_or_default();
    if !["yaml", "yml", "json5"].iter().any(|known| extension.eq_ignore_ascii_case(known)) {
        let bytes = std::fs::read(path).with_context(context)?;
        let is_utf8 = std::str::from_utf8(&bytes).is_ok();
        return Ok(if is_utf8 { bytes.into() } else { text()?.into() });
    }
    let mut problems = Problems::default();
    let node = document::parse(&SourceFile::on_disk(path, text()?), &mut problems);
    let first_problem = problems.all().first().map(|problem| anyhow!(problem.one_line()));
    first_problem.map_or_else(|| Ok(node.map(|node| node.to_json().to_string()).unwrap_or_default().into()), Err)
}

impl Sample {
    /// With `verify`, the credential is checked too.
    pub fn into_event(self, routes: &Routes, rules: &RuleSet, time: Timestamp, verify: bool) -> Result<Event, Refusal> {
        let payload = || body::decode_strictly(self.body.clone(), ContentType::of(&self.headers), None);
        match self.trigger {
            Trigger::Webhook { path, query } => {
                // As in a URL, or as in a rule.
                let path = routes.subpath(&path).unwrap_or_else(|| normal_path(&path));
                let head = Head { method: self.method.name(), path, query: &query, headers: &self.headers };
                let mut route = routes.route(&head, rules);
                route.check_method(&head)?;
                route.selection = None;
                if verify {
                    route.check_head(&head, time)?;
                    if route.verifier.is_some_and(|verifier| verifier.identity().is_some()) {
                        let why = "a dry run calls nobody, so it has no keys to check Google's token with";
                        return Err(Refusal::unauthorized(why));
                    }
                }
                if self.body.len() as u64 > route.max_body_bytes {
                    return Err(Refusal::too_large(route.max_body_bytes));
                }
                match route.open(&head, self.body.clone(), verify.then_some(time))? {
                    Opened::Payload(payload) => Ok(head.into_event(
                        route.verifier,
                        rules.selection(path),
                        payload,
                        Some(head.raw(route.verifier, self.body.clone())),
                        time,
                    )),
                    Opened::Handshake(_) if self.method == Method::Head => {
                        Err(Refusal::new(200, "a HEAD makes no event"))
                    }
                    Opened::Handshake(_) => {
                        Err(Refusal::new(200, "it is the provider's handshake, and its challenge is echoed"))
                    }
                }
            }
            Trigger::Event(spec) => Ok(event(spec, time, payload()?)),
        }
    }
}

pub fn event(spec: EventSpec, time: Timestamp, payload: crate::event::Payload) -> Event {
    let EventSpec { name, trust, origins, session_key, agent_id } = spec;
    let origins: std::collections::BTreeSet<_> = origins.unwrap_or_default().0.into_iter().collect();
    let trust = trust.unwrap_or(if origins.is_empty() { Trust::Owner } else { Trust::External });
    let lineage = Lineage::new(Provenance { trust, origins: origins.into_iter().map(Into::into).collect() });
    Event { session_key, agent_id, ..Event::new(name, time, payload, lineage) }
}
