//! The HTTP side: webhooks and health checks.

mod body;
mod completion;
mod connections;
mod journal;
mod throttle;
mod webhook;

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::pipeline::Pipeline;

struct Server {
    pipeline: Arc<Pipeline>,
    throttle: throttle::Throttle,
    journal: journal::Journal,
    budget: body::Budget,
    stop: CancellationToken,
}

/// Serves until `stop`, and returns once the requests under way are answered.
pub async fn serve(listener: TcpListener, pipeline: Arc<Pipeline>, stop: CancellationToken) {
    let (throttle, journal, budget) = Default::default();
    let server = Arc::new(Server { pipeline, throttle, journal, budget, stop: stop.clone() });
    let router = Router::new()
        .route("/healthz", get(|| async { Json(json!({ "ok": true })) }))
        .route("/readyz", get(readiness))
        .fallback(webhook::receive)
        .with_state(server.clone());
    tokio::select! {
        () = connections::accept(listener, router, stop) => {}
        () = server.journal.keep() => {}
    }
}

async fn readiness(State(server): State<Arc<Server>>) -> (StatusCode, Json<Value>) {
    let is_ready = !server.stop.is_cancelled() && server.pipeline.store.is_accepting();
    (if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(json!({ "ok": is_ready })))
}
