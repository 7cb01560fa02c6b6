//! The inspector: its page, embedded in the binary, and the part of the admin API that it may use.

mod api;
mod playground;
pub mod token;

use std::sync::Arc;

use axum::extract::{Path, Query, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Extension, Router};
use include_dir::{Dir, include_dir};

use super::connections::Peer;
use super::{Server, admin};

static PAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/server/inspector/page");

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
/// Another site can make a browser post, but cannot make it add a header.
const PROOF_OF_PAGE: &str = "x-openclaw-inspector";

pub(super) fn routes(server: &Arc<Server>) -> Router<Arc<Server>> {
    api::routes()
        .merge(admin::reports())
        .route("/inspector/", get(async || file("index.html")))
        .route("/inspector/{*name}", get(async |Path(name): Path<String>| file(&name)))
        .route_layer(middleware::from_fn_with_state(server.clone(), authenticate))
        .route("/inspector", get(sign_in))
        .layer(middleware::map_response(async |mut response: Response| {
            let fixed = [
                (header::CONTENT_SECURITY_POLICY, POLICY),
                (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
                (header::REFERRER_POLICY, "no-referrer"),
                (header::CACHE_CONTROL, "no-store"),
            ];
            response.headers_mut().extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
            response
        }))
}

fn file(name: &str) -> Response {
    let label = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    PAGE.get_file(name).map_or(StatusCode::NOT_FOUND.into_response(), |file| {
        ([(header::CONTENT_TYPE, label)], file.contents()).into_response()
    })
}

/// Cookies are shared by all ports of a host, so each gateway's has a name of its own.
fn cookie_name(server: &Server) -> String {
    format!("openclaw-{}", token::fingerprint(&server.admin_token()))
}

#[derive(serde::Deserialize)]
struct Link {
    code: Option<String>,
}

async fn sign_in(State(server): admin::Shared, Query(Link { code }): Query<Link>) -> Response {
    let token = server.admin_token();
    let onward = Redirect::to("/inspector/");
    match code {
        Some(code) if token::is_valid(&token, token::Kind::Link, &code) => {
            let session = token::issue(&token, token::Kind::Session);
            let cookie = format!("{}={session}; Path=/; HttpOnly; SameSite=Lax", cookie_name(&server));
            ([(header::SET_COOKIE, cookie)], onward).into_response()
        }
        Some(_) => signed_out("This link has expired"),
        None => onward.into_response(),
    }
}

async fn authenticate(
    State(server): admin::Shared,
    Extension(peer): Extension<Arc<Peer>>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let name = format!("{}=", cookie_name(&server));
    let cookies =
        headers.get_all(header::COOKIE).iter().filter_map(|list| list.to_str().ok()).flat_map(|list| list.split(';'));
    let is_signed_in = cookies
        .filter_map(|cookie| cookie.trim().strip_prefix(&name))
        .any(|session| token::is_valid(&server.admin_token(), token::Kind::Session, session));
    if is_signed_in && (request.method() == Method::GET || headers.contains_key(PROOF_OF_PAGE)) {
        let _busy = peer.mark_busy();
        return next.run(request).await;
    }
    if request.uri().path().starts_with("/inspector") && !headers.contains_key(header::AUTHORIZATION) {
        return signed_out("You are not signed in");
    }
    admin::authenticate(State(server), Extension(peer), request, next).await
}

/// A page of its own, as the stylesheet is behind the same check.
fn signed_out(why: &'static str) -> Response {
    let page = format!(
        "<!doctype html><html lang=en><meta name=viewport content='width=device-width'>\
         <meta name=color-scheme content='light dark'><title>OpenClaw inspector</title><h1>{why}</h1>\
         <p>Run <code>openclaw dashboard</code>, and open the link that it prints."
    );
    (StatusCode::UNAUTHORIZED, axum::response::Html(page)).into_response()
}
