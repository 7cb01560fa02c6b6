//! One webhook, from its head to its answer. A 2xx goes out only after the commit.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use jiff::Timestamp;
use serde_json::json;

use super::connections::Peer;
use super::request_log::Topic;
use super::{Server, completion, throttle};
use crate::budget;
use crate::config::Snapshot;
use crate::event::action::{Content, HttpAnswer};
use crate::event::plan::Finding;
use crate::event::weight_of;
use crate::inbound::{Head, Opened, Refusal, Verifier};
use crate::lang::value::{count, truncate};
use crate::metrics::METRICS;
use crate::pipeline::{self, Body, Engine, Processed, WebhookResponse};

const MAX_MISSES_LOGGED: usize = 4;
const FIRING_WEIGHT: usize = 12;

pub async fn receive(
    State(server): State<Arc<Server>>,
    Extension(peer): Extension<Arc<Peer>>,
    request: Request,
) -> Response {
    let snapshot = server.pipeline.snapshot();
    let (parts, body) = request.into_parts();
    let client = throttle::client_address(peer.address, &parts.headers, &snapshot.gateway.trusted_proxies);
    // Never the query, which may hold a token.
    let which = || format!("{} {} from {client}", parts.method, shown_path(parts.uri.path()));
    let began = std::time::Instant::now();
    let subpath = snapshot.routes.subpath(parts.uri.path());
    let outcome = match subpath {
        Some(path) => {
            let query = parts.uri.query().unwrap_or_default();
            let head = Head { method: parts.method.as_str(), path, query, headers: &parts.headers };
            admit(&server, &snapshot, &peer, client, head, body).await
        }
        None => Err(Refusal::new(404, format!("webhooks are served under /{}/", snapshot.routes.base))),
    };
    let response = match outcome {
        Ok(Received::Handshake(challenge)) => {
            server.request_log.note(Topic::Accepted, || format!("answered the handshake of {}", which()));
            let content = Some(Content::Text(crate::event::Text::outside(challenge)));
            let body = Body::Custom(HttpAnswer { status: 200, headers: Vec::new(), content });
            respond(&snapshot, WebhookResponse { status: 200, body })
        }
        Ok(Received::Event(processed)) => {
            METRICS.request_seconds.observe(began.elapsed().as_secs_f64());
            log(&server, &processed, which);
            let mut answer = processed.answer();
            if let (Body::Json(summary), Some(run)) = (&mut answer.body, completion::awaited_run(&processed)) {
                let _waiting = peer.mark_waiting();
                completion::add(&server, &snapshot, run, summary).await;
            }
            if let Some(awaited) = processed.awaited_flow() {
                let _waiting = peer.mark_waiting();
                answer = super::flow_response::answer(&server, awaited, answer).await;
                if answer.status != processed.status
                    && let Err(error) = server.pipeline.store.note_status(processed.event.id, answer.status).await
                {
                    tracing::error!("cannot note the answer to event {}: {error}", processed.event.id);
                }
            }
            respond(&snapshot, answer)
        }
        // Being asked for a password is no failed guess, and some senders need asking each time.
        Err(refusal) if refusal.status == 401 && refusal.header.is_some() && !has_credential(&parts.headers) => {
            refusal_response(&server, client, refusal, None, subpath, which).await
        }
        Err(refusal) => refuse(&server, client, refusal, subpath, which).await,
    };
    METRICS.requests.get_or_create(&[("status", response.status().as_u16())]).inc();
    response
}

/// Without a query that has lost its `?`, which may hold a secret.
fn shown_path(path: &str) -> String {
    let value = ["=", "%3D", "%3d"].into_iter().filter_map(|sign| path.find(sign)).min();
    truncate(&value.map_or(path.into(), |start| format!("{}=…", &path[..start])), 200).into_owned()
}

fn has_credential(headers: &HeaderMap) -> bool {
    headers.contains_key(header::AUTHORIZATION) || headers.contains_key("x-openclaw-token")
}

enum Received {
    Event(Box<Processed>),
    Handshake(String),
}

async fn admit(
    server: &Server,
    snapshot: &Snapshot,
    peer: &Peer,
    client: IpAddr,
    head: Head<'_>,
    body: axum::body::Body,
) -> Result<Received, Refusal> {
    let route = snapshot.routes.route(&head, &snapshot.rules);
    route.check_head(&head, Timestamp::now())?;
    if route.is_probe(&head) {
        return Ok(Received::Handshake(String::new()));
    }
    if let Some(identity) = route.verifier.and_then(Verifier::identity) {
        server.google_keys.check(&server.services, identity, &head).await?;
    }
    let is_unproven = route.verifier.is_some_and(|verifier| verifier.is_open_until_body(&head));
    if !is_unproven {
        server.throttle.succeeded(client);
    }
    let _uploading = (!is_unproven).then(|| peer.mark_waiting());
    let read = match is_unproven {
        true => server.budget.read_unproven(body, route.max_body_bytes).await?,
        false => server.budget.read_proven(body, route.max_body_bytes).await?,
    };
    // Each item of a `forEach` becomes a firing, which takes far more than the item.
    let factor = if route.selection.is_some_and(|selection| selection.has_items) { FIRING_WEIGHT } else { 1 };
    let is_compressed = head.headers.contains_key(header::CONTENT_ENCODING);
    let weight = if is_compressed { usize::MAX } else { factor * weight_of(&read.bytes) };
    let mut reserved = budget::reserve_for_event(head.path, snapshot.rules.transform_at(head.path), weight).await;
    let open = || route.open(&head, read.bytes.clone(), Some(Timestamp::now()));
    let payload = match pipeline::off_the_runtime_if(is_compressed || read.bytes.len() > pipeline::LARGE_PAYLOAD, open)?
    {
        Opened::Payload(payload) => payload,
        Opened::Handshake(challenge) => return Ok(Received::Handshake(challenge)),
    };
    if is_compressed {
        reserved.shrink_to(factor * payload.weight());
    }
    server.throttle.succeeded(client);
    let _busy = peer.mark_busy();
    let raw = snapshot.rules.has_transforms.then(|| head.raw(route.verifier, read.bytes.clone()));
    let event = head.into_event(route.verifier, route.selection, payload, raw, Timestamp::now());
    // Not 429, which Alertmanager does not retry.
    let processed = Engine::live(snapshot, &server.pipeline.store)
        .submit(event)
        .await
        .map_err(|error| Refusal::new(503, error.to_string()))?;
    Ok(Received::Event(Box::new(processed)))
}

/// With a webhook's `path`, the refusal goes into the history too, as long as the log has room for it.
pub(super) async fn refuse(
    server: &Server,
    client: IpAddr,
    refusal: Refusal,
    path: Option<&str>,
    which: impl Fn() -> String,
) -> Response {
    let wait = if refusal.status == 401 { server.throttle.failed(client) } else { None };
    refusal_response(server, client, refusal, wait, path, which).await
}

/// `wait` is how long the client is throttled.
async fn refusal_response(
    server: &Server,
    client: IpAddr,
    Refusal { status, reason, header: extra }: Refusal,
    wait: Option<std::time::Duration>,
    path: Option<&str>,
    which: impl Fn() -> String,
) -> Response {
    let status = if wait.is_some() { 429 } else { status };
    let is_logged =
        server.request_log.note(Topic::Refused(status), || format!("refused {} with {status}: {reason}", which()));
    let store = &server.pipeline.store;
    if is_logged
        && store.is_accepting()
        && let Some(path) = path
    {
        let reason = format!("{reason} (from {client})");
        // The log has it already.
        let _ = store.note_refusal(shown_path(path), status, reason, Timestamp::now()).await;
    }
    // Why a credential failed, or what is misconfigured, is for the log alone.
    let told = match status {
        401 => "unauthorized",
        404 => "not found",
        429 => "too many failed attempts",
        503 => "the gateway cannot take this now; try again later",
        _ => &reason,
    };
    let mut response = (status_code(status), Json(json!({ "ok": false, "error": told }))).into_response();
    let extra = match status {
        429 | 503 => Some((header::RETRY_AFTER, wait.map_or(5, |wait| wait.as_secs() + 1).into())),
        _ => extra.and_then(|(name, value)| Some((name, HeaderValue::try_from(value).ok()?))),
    };
    response.headers_mut().extend(extra);
    response
}

fn status_code(status: u16) -> StatusCode {
    StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

fn respond(snapshot: &Snapshot, WebhookResponse { status, body }: WebhookResponse) -> Response {
    match body {
        Body::Empty => status_code(status).into_response(),
        Body::Json(json) => (status_code(status), Json(json)).into_response(),
        Body::Custom(answer) => custom_response(snapshot, answer),
    }
}

fn custom_response(snapshot: &Snapshot, HttpAnswer { status, headers, content }: HttpAnswer) -> Response {
    let mut response = match content.filter(|_| status != 204) {
        Some(content) => {
            let is_json = matches!(content, Content::Json(_));
            let label = if is_json { "application/json" } else { "text/plain; charset=utf-8" };
            let usual = [(header::CONTENT_TYPE, label), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
            (status_code(status), usual, content.filled(|name| snapshot.env.get(name))).into_response()
        }
        None => status_code(status).into_response(),
    };
    for (name, value) in headers {
        let value = snapshot.env.fill_in(&value).to_string().replace(char::is_control, " ");
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            response.headers_mut().insert(name, value);
        }
    }
    response
}

fn log(server: &Server, processed: &Processed, which: impl Fn() -> String) {
    let (Processed { event, plan, status, .. }, request_log) = (processed, &server.request_log);
    if let Some(fault) = &plan.rejection {
        request_log.note(Topic::Refused(*status), || {
            format!("refused {} with {status}: {fault} (event {})", which(), event.id)
        });
        return;
    }
    for (verdict, fault) in plan.faults() {
        let item = verdict.item.map(|item| format!(", item {item}")).unwrap_or_default();
        request_log.note(Topic::BadItem, || {
            format!("{}: rule `{}`{item}: {fault} (event {})", which(), verdict.rule, event.id)
        });
    }
    if plan.firings.is_empty() && !plan.signals.is_empty() {
        request_log.note(Topic::Accepted, || format!("accepted {} (event {}) for flows that wait", which(), event.id));
        return;
    }
    if plan.firings.is_empty() {
        request_log.note(Topic::Unmatched, || {
            format!("no rule matched {} ({status}, event {}): {}", which(), event.id, why_unmatched(server, processed))
        });
        return;
    }
    request_log.note(Topic::Accepted, || {
        let rules: indexmap::IndexSet<_> = plan.firings.iter().map(|firing| &*firing.rule).collect();
        let rules = Vec::from_iter(rules).join(", ");
        let held = processed.receipt.firings.iter().find(|firing| firing.is_held());
        let held = held.map_or("", |firing| if firing.is_dropped { ", dropped by a limit" } else { ", held" });
        let flows = processed.receipt.firings.iter().filter(|firing| firing.flow.is_some()).count();
        let jobs = if flows > 0 { count(flows, "flow") } else { count(processed.jobs().count(), "job") } + held;
        let result = if processed.is_duplicate() { "a duplicate, so nothing runs" } else { &jobs };
        format!("accepted {} (event {}): {rules}: {result}", which(), event.id)
    });
}

fn why_unmatched(server: &Server, Processed { event, plan, .. }: &Processed) -> String {
    let mut misses = Vec::new();
    for verdict in &plan.verdicts {
        if let Finding::NoMatch(miss) = &verdict.finding {
            misses.push((&verdict.rule, miss));
        }
    }
    // A rule that got past the headers came closest.
    misses.sort_by_key(|(_, miss)| miss.field.starts_with("headers"));
    let reasons = misses.iter().take(MAX_MISSES_LOGGED).map(|(rule, miss)| format!("`{rule}`: {miss}"));
    if !misses.is_empty() {
        Vec::from_iter(reasons).join("; ")
    } else if event.path().is_some_and(|path| server.pipeline.snapshot().rules.names_path(path)) {
        "each rule of this path wants another value; `openclaw rules test` shows which".into()
    } else {
        "no rule names this path".into()
    }
}
