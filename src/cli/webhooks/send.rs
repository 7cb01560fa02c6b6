use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::Args;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::client::{local_address, local_http};
use crate::cli::output::{inert, print_json, say};
use crate::config::Snapshot;
use crate::explain::sample;
use crate::inbound::{Head, SignedRequest};
use crate::remote::describe;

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
    let (given, body) = (sample::header_lines(&arguments.headers)?, sample::read_payload(&arguments.payload)?);
    let SignedRequest { headers, query_token, body } =
        match snapshot.routes.endpoints.get(path).and_then(|endpoint| endpoint.verifier.as_ref()) {
            Some(verifier) => verifier
                .sign_request(&Head { method: "POST", path, query, headers: &given }, body, Timestamp::now())
                .map_err(anyhow::Error::msg)?,
            None => {
                let token = snapshot.routes.hook_token.as_ref().with_context(|| {
                    format!("`{path}` has no endpoint, and hooks.enabled is off; does the gateway take --rules?")
                })?;
                SignedRequest {
                    headers: vec![("authorization".into(), format!("Bearer {}", token.expose()))],
                    query_token: None,
                    body,
                }
            }
        };
    let mut headers = sample::headers(
        headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .chain([("content-type", "application/json")])
            .collect::<std::collections::BTreeMap<_, _>>(),
    )?;
    headers.extend(given);

    let address =
        local_address(&snapshot.paths).context("the gateway is not running; start it with `openclaw gateway`")?;
    let query = form_urlencoded::Serializer::for_suffix(query.to_owned(), 0)
        .extend_pairs(query_token.map(|token| ("token", token)))
        .finish();
    let url =
        format!("http://{address}/{}/{path}{}{query}", snapshot.routes.base, if query.is_empty() { "" } else { "?" });
    let response = local_http()?
        .post(url)
        .headers(headers)
        .body(body)
        .send()
        .await
        .map_err(|error| anyhow!("cannot reach the gateway: {}", describe(error)))?;
    let (status, answer) = (response.status(), response.text().await?);
    if arguments.json {
        print_json(
            &json!({ "status": status.as_u16(), "body": serde_json::from_str(&answer).unwrap_or(Value::String(answer)) }),
        )?;
    } else {
        say!("{}", format!("{status}\n{}", inert(&answer)).trim_end())?;
    }
    Ok(if status.is_success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
