//! The HTTP side: webhooks, health checks and the admin API.

pub mod admin;
mod body;
mod completion;
mod connections;
mod flow_response;
mod google;
pub mod inspector;
mod request_log;
mod throttle;
mod webhook;

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::middleware::map_response;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::effect::Services;
use crate::event::Secret;
use crate::pipeline::Pipeline;

/// The state that all requests share.
pub struct Server {
    pipeline: Arc<Pipeline>,
    throttle: throttle::Throttle,
    request_log: request_log::RequestLog,
    budget: body::Budget,
    google_keys: google::Keys,
    services: Arc<Services>,
    orders: admin::Orders,
    /// Opens the admin API while the config has no token for it.
    generated_token: Secret,
    started: jiff::Timestamp,
    stop: CancellationToken,
}

impl Server {
    fn admin_token(&self) -> Secret {
        self.pipeline.snapshot().gateway.admin_token.clone().unwrap_or_else(|| self.generated_token.clone())
    }
}

/// Serves until `stop`, and returns once the requests under way are answered.
pub async fn serve(
    listener: TcpListener,
    pipeline: Arc<Pipeline>,
    services: Arc<Services>,
    orders: admin::Orders,
    generated_token: Secret,
    stop: CancellationToken,
) {
    let (throttle, request_log, budget, google_keys) = Default::default();
    let server = Arc::new(Server {
        pipeline,
        throttle,
        request_log,
        budget,
        google_keys,
        services,
        orders,
        generated_token,
        started: jiff::Timestamp::now(),
        stop: stop.clone(),
    });
    let router = Router::new()
        .route("/healthz", get(|| async { Json(json!({ "ok": true })) }))
        .route("/readyz", get(readiness))
        .merge(
            admin::routes(&server).merge(inspector::routes(&server)).route_layer(map_response(admin::errors_as_json)),
        )
        .fallback(webhook::receive)
        .with_state(server.clone());
    tokio::select! {
        () = connections::accept(listener, router, stop) => {}
        () = server.request_log.run() => {}
    }
    server.request_log.end_window();
}

async fn readiness(State(server): State<Arc<Server>>) -> (StatusCode, Json<Value>) {
    let is_ready = !server.stop.is_cancelled() && server.pipeline.store.is_accepting();
    (if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(json!({ "ok": is_ready })))
}
