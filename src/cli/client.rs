//! Talks to the admin API of the local gateway, or of the remote one that the config names.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;

use crate::config::{Snapshot, first_run, read_text};
use crate::event::Secret;
use crate::remote::describe;

const TIMEOUT: Duration = Duration::from_secs(30);

/// A client of the admin API.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    pub url: String,
    pub token: Secret,
    pub is_remote: bool,
}

/// The error for a local gateway that is down.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(String);

impl Client {
    /// Fails with [`Unreachable`] when no local gateway is running.
    pub fn find(snapshot: &Snapshot) -> anyhow::Result<Self> {
        let gateway = &snapshot.gateway;
        let builder = reqwest::Client::builder()
            .connect_timeout(Duration::from_secs(5))
            .redirect(reqwest::redirect::Policy::none());
        if let Some(url) = &gateway.remote {
            let url = url.as_ref().context("gateway.mode is remote, but gateway.remote.url is not set")?;
            let url = url.trim().trim_end_matches('/');
            let token = gateway.remote_token.clone().or(gateway.admin_token.clone());
            let token = token.context("a remote gateway needs gateway.remote.token or OPENCLAW_GATEWAY_TOKEN")?;
            // OpenClaw's own address is a WebSocket's.
            let url = url.strip_prefix("ws").map_or(url.to_owned(), |rest| format!("http{rest}"));
            return Ok(Self { http: builder.build()?, url, token, is_remote: true });
        }
        let address = local_address(&snapshot.paths)?;
        let token =
            gateway.admin_token.clone().map_or_else(|| first_run::generated_admin_token(&snapshot.paths, false), Ok)?;
        Ok(Self { http: local_http()?, url: format!("http://{address}"), token, is_remote: false })
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(self.token.expose())
    }

    pub async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let response = request.send().await.map_err(|error| {
            let is_down = error.is_connect() && !self.is_remote;
            let why = format!("cannot reach the gateway at {}: {}", self.url, describe(error));
            if is_down { Unreachable(why).into() } else { anyhow!(why) }
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        match response.json::<Value>().await.ok().as_ref().and_then(|answer| answer["error"].as_str()) {
            _ if status == 401 || status == 429 => {
                bail!("the gateway at {} refused the admin token ({status})", self.url)
            }
            Some(why) => bail!("{why}"),
            None => bail!("the gateway at {} answered {status}", self.url),
        }
    }

    pub async fn call(&self, method: Method, path: &str) -> anyhow::Result<Value> {
        let response = self.send(self.request(method, path).timeout(TIMEOUT)).await?;
        response.json().await.context("the gateway's answer is not JSON")
    }
}

/// It needs no certificates, which take long to load.
pub fn local_http() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).no_proxy().tls_certs_only([]).build()
}

/// Only our own gateway leaves this file; a real OpenClaw on the same port must not be sent the token.
pub fn local_address(paths: &crate::config::Paths) -> Result<SocketAddr, Unreachable> {
    let file: Value = serde_json::from_str(&read_text(&paths.address_file()).unwrap_or_default()).unwrap_or_default();
    match file["address"].as_str().map(str::parse) {
        Some(Ok(address)) if file["pid"].as_i64().is_some_and(is_running) => Ok(address),
        _ => Err(Unreachable("the gateway is not running; start it with `openclaw gateway`".into())),
    }
}

pub fn is_running(process: i64) -> bool {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(process as i32), None) != Err(nix::errno::Errno::ESRCH)
}

/// `None` when the gateway is the local one and is not running.
pub async fn call_if_running(snapshot: &Snapshot, method: Method, path: &str) -> anyhow::Result<Option<Value>> {
    match async { Client::find(snapshot)?.call(method, path).await }.await {
        Err(error) if error.is::<Unreachable>() => Ok(None),
        outcome => outcome.map(Some),
    }
}
