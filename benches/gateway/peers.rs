//! What we are compared with.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use crate::load::SECRET;
use crate::support::Server;

/// Makes this program the bare server.
pub const BARE_PORT: &str = "BENCH_BARE_PORT";
/// The real OpenClaw's program, from npm.
const OPENCLAW_PROGRAM: &str = "BENCH_OPENCLAW";

/// The ceiling: it only reads the body.
pub fn serve_bare(port: u16) -> Result<()> {
    tokio::runtime::Runtime::new()?.block_on(async {
        let app = axum::Router::new().fallback(async |_: bytes::Bytes| "{}");
        Ok(axum::serve(tokio::net::TcpListener::bind(("127.0.0.1", port)).await?, app).await?)
    })
}

pub fn bare() -> Result<Server> {
    let mut command = Command::new(std::env::current_exe()?);
    Server::start(
        |port| {
            command.env(BARE_PORT, port.to_string());
            command
        },
        "/",
    )
}

/// Checks the signature, and starts `/bin/true`.
pub fn webhook(folder: &Path) -> Result<Server> {
    let signature = json!({ "type": "payload-hmac-sha256", "secret": SECRET, "parameter": { "source": "header", "name": "X-Hub-Signature-256" } });
    let hooks = folder.join("hooks.json");
    std::fs::write(
        &hooks,
        json!([{ "id": "github", "execute-command": "/bin/true", "trigger-rule": { "match": signature } }]).to_string(),
    )?;
    let command = |port: u16| {
        let mut command = Command::new("webhook");
        command.args(["-ip", "127.0.0.1", "-port", &port.to_string(), "-hooks"]).arg(&hooks);
        command
    };
    Server::start(command, "/").context("cannot run `webhook`")
}

/// On a state directory that we could serve too. `None` when it is not installed.
pub fn openclaw(state: &Path) -> Result<Option<Server>> {
    let Some(program) = std::env::var_os(OPENCLAW_PROGRAM) else {
        println!("OpenClaw is left out: {OPENCLAW_PROGRAM} does not name its program");
        return Ok(None);
    };
    let command = |port: u16| {
        let mut command = Command::new(program);
        command
            .args(["gateway", "run", "--port", &port.to_string()])
            .env("OPENCLAW_STATE_DIR", state)
            .env("HOME", state);
        command.envs(
            ["OPENCLAW_NO_AUTO_UPDATE", "OPENCLAW_DISABLE_BONJOUR", "OPENCLAW_OFFLINE", "DO_NOT_TRACK"]
                .map(|name| (name, "1")),
        );
        command
    };
    let server = Server::start(command, "/readyz")?;
    // It goes on loading after it says that it is ready.
    std::thread::sleep(std::time::Duration::from_secs(10));
    Ok(Some(server))
}
