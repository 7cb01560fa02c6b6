//! One HTTP exchange. Redirects are left to `fetch`, since `http.request` follows none.

use std::cell::OnceCell;
use std::error::Error;

use boa_engine::{JsResult, JsValue, js_error};
use reqwest::header::HeaderValue;
use reqwest::{Client, Method, RequestBuilder, redirect};
use serde::Deserialize;
use serde_json::{Value, json};

use super::tasks::{self, Progress};
use super::{Op, Table, errno_of};

pub const TABLE: Table = &[("request", request)];

/// The HTTP clients, built on first use because reading the system's certificates is slow.
#[derive(Default)]
pub struct Clients {
    verifying: OnceCell<Client>,
    unverified: OnceCell<Client>,
}

#[derive(Deserialize)]
struct Outgoing {
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    /// The script set `rejectUnauthorized: false`.
    insecure: bool,
}

impl Clients {
    /// `verify` is off for plain HTTP too, which must work on a machine that has no certificates.
    fn get(&self, verify: bool) -> reqwest::Result<&Client> {
        let cell = if verify { &self.verifying } else { &self.unverified };
        if let Some(client) = cell.get() {
            return Ok(client);
        }
        let builder = Client::builder().redirect(redirect::Policy::none()).no_proxy().http1_only();
        let client = builder.tls_danger_accept_invalid_certs(!verify).build()?;
        Ok(cell.get_or_init(|| client))
    }
}

fn request(op: &mut Op) -> JsResult<JsValue> {
    let Outgoing { method, url, headers, insecure } = op.parsed(0)?;
    let url = url::Url::parse(&url).map_err(|error| js_error!(TypeError: "Invalid URL: {}", error))?;
    // Credentials and the query are left out, as they often hold secrets.
    op.forbid_in_dry_run(|| format!("{method} {}{}", url.origin().ascii_serialization(), url.path()))?;
    let method =
        Method::from_bytes(method.as_bytes()).map_err(|_| js_error!(TypeError: "invalid method {}", method))?;
    let _inside_runtime = tasks::runtime(op)?.enter();
    let client = op.state.resources.clients.get(url.scheme() == "https" && !insecure);
    let mut request = client.map_err(|error| js_error!("{}", root_cause(&error)))?.request(method, url.clone());
    for (name, value) in headers {
        let bytes: Option<Vec<u8>> = value.chars().map(|character| u8::try_from(character).ok()).collect();
        let value = bytes.and_then(|bytes| HeaderValue::from_bytes(&bytes).ok());
        request =
            request.header(&name, value.ok_or_else(|| js_error!(TypeError: "invalid value for header {}", name))?);
    }
    if !op.value(1).is_undefined() {
        request = request.body(op.bytes(1)?);
    }
    let callback = op.function(2)?;
    let task = tasks::start(op, callback, |progress| async move {
        match exchange(request, &progress).await {
            Ok(()) => progress.json("end", Value::Null),
            Err(error) => progress.json("error", describe(&error, &url)),
        }
    })?;
    Ok(task.into())
}

async fn exchange(request: RequestBuilder, progress: &Progress) -> reqwest::Result<()> {
    let mut response = request.send().await?;
    let latin1 = |value: &HeaderValue| value.as_bytes().iter().copied().map(char::from).collect::<String>();
    let headers: Vec<_> = response.headers().iter().map(|(name, value)| (name.as_str(), latin1(value))).collect();
    let status = response.status();
    let reason = status.canonical_reason().unwrap_or_default();
    progress.json("head", json!({ "status": status.as_u16(), "statusText": reason, "headers": headers }));
    while let Some(chunk) = response.chunk().await? {
        progress.bytes("data", chunk.into()).await;
    }
    Ok(())
}

fn causes<'a>(error: &'a reqwest::Error) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error as &dyn Error), |&error| error.source())
}

fn root_cause(error: &reqwest::Error) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}

fn describe(error: &reqwest::Error, url: &url::Url) -> Value {
    let host = url.host_str().unwrap_or_default();
    let system = causes(error).filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    let (code, message) = match system.filter(|cause| cause.raw_os_error().is_some()).map(errno_of).next() {
        _ if causes(error).any(|cause| cause.to_string().starts_with("dns error")) => {
            ("ENOTFOUND".to_owned(), format!("getaddrinfo ENOTFOUND {host}"))
        }
        Some(errno) => {
            let syscall = if error.is_connect() { "connect" } else { "read" };
            let port = url.port_or_known_default().unwrap_or_default();
            (format!("{errno:?}"), format!("{syscall} {errno:?} {host}:{port}"))
        }
        None if error.is_builder() => ("EINVAL".to_owned(), root_cause(error)),
        None if error.is_connect() => ("EPROTO".to_owned(), root_cause(error)),
        None => ("ECONNRESET".to_owned(), root_cause(error)),
    };
    json!({ "code": code, "message": message })
}
