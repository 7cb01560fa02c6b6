use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::Args;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::client::{local_address, local_http};
use crate::cli::output::{exit_code, inert, print_json, say};
use crate::config::Snapshot;
use crate::explain::sample;
use crate::inbound::{Head, SignedRequest};
use crate::remote::describe;

/// The arguments of `webhooks send`.
#[derive(Args)]
#[command(after_help = "Example: openclaw webhooks send github -H 'x-github-event: push' --payload push.json")]
pub struct Arguments {
    /// The path under hooks.path, such as `github` or `alerts?team=ops`
    path: String,
    /// The body: a file, or - for standard input
    #[arg(long, value_name = "FILE")]
    payload: PathBuf,
    /// A request header, as 'name: value' (repeatable)
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(snapshot: &Snapshot, arguments: Arguments) -> anyhow::Result<ExitCode> {
    let (path, query) = arguments.path.split_once('?').unwrap_or((&arguments.path, ""));
    let path = snapshot.routes.subpath(path).unwrap_or_else(|| crate::rule::normal_path(path));
    let given = sample::header_lines(&arguments.headers)?;
    let body = sample::read_payload(&arguments.payload)?;
    let verifier = snapshot.routes.endpoints.get(path).and_then(|endpoint| endpoint.verifier.as_ref());
    let SignedRequest { headers, query_token, body } = if let Some(verifier) = verifier {
        let head = Head { method: "POST", path, query, headers: &given };
        verifier.sign_request(&head, body, Timestamp::now()).map_err(anyhow::Error::msg)?
    } else {
        let token = snapshot.routes.hook_token.as_ref().with_context(|| {
            format!("`{path}` has no endpoint, and hooks.enabled is off; does the gateway take --rules?")
        })?;
        let headers = vec![("authorization".into(), format!("Bearer {}", token.expose()))];
        SignedRequest { headers, query_token: None, body }
    };
    let pairs = headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let mut headers = sample::headers(BTreeMap::from_iter(pairs.chain([("content-type", "application/json")])))?;
    headers.extend(given);

    let address = local_address(&snapshot.paths)?;
    let query = form_urlencoded::Serializer::for_suffix(query.to_owned(), 0)
        .extend_pairs(query_token.map(|token| ("token", token)))
        .finish();
    let url =
        format!("http://{address}/{}/{path}{}{query}", snapshot.routes.base, if query.is_empty() { "" } else { "?" });
    let sent = local_http()?.post(url).headers(headers).body(body).send().await;
    let response = sent.map_err(|error| anyhow!("cannot reach the gateway: {}", describe(error)))?;
    let (status, answer) = (response.status(), response.text().await?);
    if arguments.json {
        let body = serde_json::from_str(&answer).unwrap_or(Value::String(answer));
        print_json(&json!({ "status": status.as_u16(), "body": body }))?;
    } else {
        say!("{}", format!("{status}\n{}", inert(&answer)).trim_end())?;
    }
    Ok(exit_code(status.is_success()))
}
