//! The admin API. It always needs its token, on loopback too: a tunnel makes every stranger look local.

mod chat;
mod external;
pub mod inventory;

use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::connections::Peer;
use super::{Server, throttle, webhook};
use crate::diag::{Diagnostic, Severity};
use crate::inbound::{Head, Refusal};
use crate::metrics::METRICS;

/// A request to the process as a whole. It is answered with why it was not done, if so.
pub enum Order {
    Reload,
    Stop,
    /// `is_safe` waits longer for running turns.
    Restart {
        is_safe: bool,
    },
}

/// The channel for orders and their answers.
pub type Orders = tokio::sync::mpsc::Sender<(Order, oneshot::Sender<Result<(), String>>)>;

/// An error response of the admin API.
pub struct Failure(pub StatusCode, pub String);

pub fn bad_request(why: impl Into<String>) -> Failure {
    Failure(StatusCode::BAD_REQUEST, why.into())
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "ok": false, "error": self.1 }))).into_response()
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

/// A JSON response, or a failure.
pub type ApiResult = Result<Json<Value>, Failure>;
/// The extractor for the server's state.
pub type Shared = State<Arc<Server>>;

pub(super) fn routes(server: &Arc<Server>) -> Router<Arc<Server>> {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/api/events", post(external::report).layer(axum::extract::DefaultBodyLimit::max(32 << 20)))
        .route("/api/logs", get(logs))
        .route("/api/chat", get(chat::follow).post(chat::say))
        .route("/api/reload", post(|State(server): Shared| async move { order(&server, Order::Reload).await }))
        .route("/api/stop", post(|State(server): Shared| async move { order(&server, Order::Stop).await }))
        .route("/api/restart", post(restart))
        .route_layer(middleware::from_fn_with_state(server.clone(), authenticate))
}

/// The extractors refuse in plain text.
pub(super) async fn errors_as_json(response: Response) -> Response {
    let (status, kind) = (response.status(), response.headers().get(http::header::CONTENT_TYPE));
    if !status.is_client_error() || !kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/plain")) {
        return response;
    }
    let why = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    Failure(status, String::from_utf8_lossy(&why).into_owned()).into_response()
}

/// What the inspector may read too. They are mounted behind its check.
pub(super) fn reports() -> Router<Arc<Server>> {
    Router::new().route("/api/status", get(status)).route("/api/hooks", get(hooks)).route("/api/plugins", get(plugins))
}

async fn metrics(State(server): Shared) -> Result<Response, Failure> {
    let store = &server.pipeline.store;
    let (backlog, held, counts) = (store.backlog().await?, store.held_events().await?, store.counts_by_rule().await?);
    for state in ["queued", "running", "waiting", "paused", "failed", "expired", "unknown"] {
        METRICS.jobs.get_or_create(&[("state", state.into())]).set(backlog.get(state).copied().unwrap_or(0).into());
    }
    let flows = store.open_flows().await?;
    for state in ["running", "waiting", "dead"] {
        METRICS.flows.get_or_create(&[("state", state.into())]).set(flows.get(state).copied().unwrap_or(0).into());
    }
    METRICS.held_events.set(held.into());
    let sources = crate::source::statuses(&server.pipeline.snapshot(), store).await?;
    let gauges = [&METRICS.source_success, &METRICS.source_error, &METRICS.source_failing];
    gauges.iter().for_each(|gauge| gauge.clear());
    for crate::source::SourceStatus { name, health, .. } in sources {
        let [success, error] =
            [health.last_success, health.last_error_time].map(|it| it.map_or(0, |time| time.as_second()));
        for (gauge, value) in gauges.iter().zip([success, error, health.failing_since.is_some().into()]) {
            gauge.get_or_create(&[("source", name.clone())]).set(value);
        }
    }
    for (rule, counts) in counts {
        for (name, value) in counts {
            METRICS.rule_counts.get_or_create(&[("rule", rule.clone()), ("count", name)]).set(value);
        }
    }
    let label = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(http::header::CONTENT_TYPE, label)], METRICS.text()).into_response())
}

pub(super) async fn authenticate(
    State(server): Shared,
    Extension(peer): Extension<Arc<Peer>>,
    request: Request,
    next: Next,
) -> Response {
    let snapshot = server.pipeline.snapshot();
    let client = throttle::client_address(peer.address, request.headers(), &snapshot.gateway.trusted_proxies);
    let offered = Head { method: "", path: "", query: "", headers: request.headers() }.authorization("bearer");
    if !offered.is_some_and(|offered| server.admin_token().matches(offered.as_bytes())) {
        let line = format!("{} {} from {client}", request.method(), request.uri().path());
        let refusal = Refusal::unauthorized("the admin API needs gateway.auth.token");
        return webhook::refuse(&server, client, refusal, None, || line.clone()).await;
    }
    drop(snapshot);
    let _busy = peer.mark_busy();
    next.run(request).await
}

async fn order(server: &Server, order: Order) -> ApiResult {
    let (reply, answer) = oneshot::channel();
    let stopping = || Failure(StatusCode::SERVICE_UNAVAILABLE, "the gateway is stopping".into());
    server.orders.send((order, reply)).await.map_err(|_| stopping())?;
    answer.await.map_err(|_| stopping())?.map_err(|why| Failure(StatusCode::CONFLICT, why))?;
    Ok(Json(json!({ "ok": true })))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    agent: Option<String>,
    safe: bool,
    after: Option<u64>,
}

async fn restart(State(server): Shared, Query(parameters): Query<Parameters>) -> ApiResult {
    order(&server, Order::Restart { is_safe: parameters.safe }).await
}

async fn status(State(server): Shared) -> ApiResult {
    let snapshot = server.pipeline.snapshot();
    let refused = server.pipeline.refused();
    // Those that the latest save has added come first.
    let is_old = |problem: &Diagnostic| snapshot.problems.all().iter().any(|known| known.message == problem.message);
    let mut problems = Vec::from_iter(refused.as_ref().unwrap_or(&snapshot).problems.all());
    // A file's warnings often follow from its errors.
    let file = |problem: &Diagnostic| problem.span.as_ref().map(|span| span.file.name.clone());
    let with_errors = Vec::from_iter(problems.iter().filter(|it| it.severity > Severity::Warning).map(|it| file(it)));
    problems.retain(|problem| problem.severity > Severity::Warning || !with_errors.contains(&file(problem)));
    problems.sort_by_cached_key(|problem| (problem.severity == Severity::Warning, is_old(problem)));
    let refusal = problems.first().filter(|_| refused.is_some());
    let shown = |problem: &&Diagnostic| json!({ "isWarning": problem.severity == Severity::Warning, "text": snapshot.scrub(&problem.one_line()) });
    Ok(Json(json!({
        "running": true,
        "version": env!("CARGO_PKG_VERSION"),
        "pid": std::process::id(),
        "started": server.started,
        "ready": server.pipeline.store.is_accepting(),
        "rules": snapshot.rules.rules().len(),
        "rulesHash": snapshot.rules_hash(),
        "leader": *server.pipeline.leads.borrow(),
        "nodes": server.pipeline.store.nodes(jiff::Timestamp::now()).await?,
        "sources": crate::source::statuses(&snapshot, &server.pipeline.store).await?,
        "loops": crate::worker::loops::health(),
        "reloadRefused": refusal.map(|problem| snapshot.scrub(&problem.one_line()).to_string()),
        "problems": Vec::from_iter(problems.iter().map(shown)),
        "jobs": server.pipeline.store.backlog().await?,
        "refused": server.pipeline.store.recent_refusals().await?,
        "flows": server.pipeline.store.open_flows().await?,
        "held": server.pipeline.store.held_events().await?,
    })))
}

/// A report is about the files as they are now, so a save that the watcher has not acted on yet counts.
async fn reload_first(server: &Server) {
    if server.pipeline.snapshot().gateway.reloads {
        // A refused reload shows in the report.
        let _ = order(server, Order::Reload).await;
    }
}

async fn hooks(State(server): Shared, Query(parameters): Query<Parameters>) -> ApiResult {
    reload_first(&server).await;
    let running = server.pipeline.snapshot();
    let tallies = server.pipeline.store.tallies().await?;
    let latest = server.pipeline.refused().unwrap_or_else(|| running.clone());
    inventory::hooks(&latest, Some(&running), &tallies, parameters.agent.as_deref()).map(Json).map_err(bad_request)
}

async fn plugins(State(server): Shared) -> ApiResult {
    reload_first(&server).await;
    Ok(Json(inventory::plugins(&server.pipeline.snapshot(), &server.pipeline.store.tallies().await?)))
}

async fn logs(State(server): Shared, Query(parameters): Query<Parameters>) -> ApiResult {
    let (text, next) = crate::log::read(&server.pipeline.snapshot().paths.log(), parameters.after)?;
    Ok(Json(json!({ "text": text, "next": next })))
}
