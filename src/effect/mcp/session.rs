//! A session with one server, from its start to its handshake.

use std::error::Error;

use rmcp::model::{ClientCapabilities, ClientConfig, Implementation};
use rmcp::service::{ClientInitializeError, RunningService};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{RoleClient, ServiceError};
use tokio_util::io::{ReaderStream, StreamReader};

use super::allowance::{Allowance, MAX_BYTES, MAX_UNWEIGHED_BYTES};
use super::program::Program;
use super::{resource, sse};
use crate::config::{McpServer, McpTransport};
use crate::effect::Services;
use crate::event::JobError;
use crate::pattern;

type Client = RunningService<RoleClient, ClientConfig>;

/// An open session. Dropping it ends its program.
pub struct Session {
    pub client: Client,
    pub(super) allowance: Allowance,
    program: Option<Program>,
}

impl Session {
    pub async fn open(services: &Services, name: &str, server: &McpServer) -> Result<Self, JobError> {
        let late = || format!("no answer within {}", humantime::format_duration(server.connect_timeout));
        let unreachable =
            |why: String| JobError::retry(format!("cannot start a session with {}: {why}", resource(name)));
        let allowance = Allowance::default();
        match server.transport.as_ref().map_err(|why| JobError::paused(resource(name), why))? {
            McpTransport::Program { command, args, env, cwd } => {
                let started = Program::start(command, args, env, cwd);
                let (program, output, input) = started
                    .map_err(|error| JobError::paused(resource(name), format!("cannot run `{command}`: {error}")))?;
                let output = StreamReader::new(allowance.bound(ReaderStream::with_capacity(output, 64 << 10)));
                let transport = AsyncRwTransport::new_client(output, input).with_max_line_length(2 * MAX_BYTES);
                let why = match tokio::time::timeout(server.connect_timeout, greet(transport)).await {
                    Ok(Ok(client)) => return Ok(Self { client, allowance, program: Some(program) }),
                    Ok(Err(error)) => described(&*error),
                    Err(_) => late(),
                };
                Err(unreachable(why + program.stderr_tail().await.as_str()))
            }
            McpTransport::Http { url, headers, is_sse } => {
                let connecting = connect(services.client()?, url, headers, *is_sse, allowance.clone());
                match tokio::time::timeout(server.connect_timeout, connecting).await.map_err(|_| unreachable(late()))? {
                    Ok(client) => Ok(Self { client, allowance, program: None }),
                    Err(error) => Err(refusal(name, &*error).unwrap_or_else(|| unreachable(described(&*error)))),
                }
            }
        }
    }

    /// With what its program has printed last.
    pub async fn explain(&self, error: &ServiceError) -> String {
        let why = match error {
            _ if self.allowance.is_spent() => format!("it sent more than {} MiB, or too many values", MAX_BYTES >> 20),
            ServiceError::TransportClosed => "the server has ended".into(),
            other => described(other),
        };
        if let Some(program) = &self.program { why + program.stderr_tail().await.as_str() } else { why }
    }
}

type Failure = Box<dyn Error + Send + Sync>;

async fn greet<E: Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
) -> Result<Client, Failure> {
    let us =
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("openclaw", env!("CARGO_PKG_VERSION")));
    Ok(rmcp::service::serve_client(us, transport).await?)
}

/// Unless the config says which, by streamable HTTP, and then by the older SSE.
async fn connect(
    http: reqwest::Client,
    url: &url::Url,
    headers: &http::HeaderMap,
    is_sse: Option<bool>,
    allowance: Allowance,
) -> Result<Client, Failure> {
    let by_sse = async || greet(sse::connect(http.clone(), url, headers.clone(), &allowance).await?).await;
    if is_sse == Some(true) {
        return by_sse().await;
    }
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect())
        .max_sse_event_size(MAX_UNWEIGHED_BYTES)
        .max_json_response_size(MAX_UNWEIGHED_BYTES);
    match greet(StreamableHttpClientTransport::with_client(http.clone(), config)).await {
        Err(error) if is_sse.is_none() && matches!(status_of(&*error), Some(400 | 404 | 405)) => {
            by_sse().await.map_err(|_| error)
        }
        other => other,
    }
}

/// The error itself, and its causes. The library leaves out a transport's.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error: &&'a (dyn Error + 'static)| {
        match (error.downcast_ref(), error.downcast_ref()) {
            (Some(ClientInitializeError::TransportError { error, .. }), _) => Some(&*error.error as _),
            (_, Some(StreamableHttpError::<reqwest::Error>::Client(error))) => Some(error as _),
            _ => (*error).source(),
        }
    })
}

fn status_of(error: &(dyn Error + 'static)) -> Option<u16> {
    causes(error).find_map(|cause| match cause.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::AuthRequired(_)) => Some(401),
        Some(StreamableHttpError::InsufficientScope(_)) => Some(403),
        Some(StreamableHttpError::HttpStatus(error)) => Some(error.status),
        Some(StreamableHttpError::UnexpectedServerResponse(said)) => {
            pattern!(r"^HTTP (\d{3})").captures(said)?[1].parse().ok()
        }
        _ => cause.downcast_ref::<reqwest::Error>()?.status().map(|status| status.as_u16()),
    })
}

/// If the server has turned the request down, so that no tool has run.
pub fn refusal(name: &str, error: &(dyn Error + 'static)) -> Option<JobError> {
    match status_of(error)? {
        status @ (401 | 403) => {
            Some(JobError::paused(resource(name), format!("it answered {status}; check its `headers`")))
        }
        // After a 404 it has forgotten the session.
        status @ (404 | 429) => Some(JobError::retry(format!("{} answered {status}", resource(name)))),
        _ => None,
    }
}

/// Its first cause, without a URL, which may hold a token.
fn described(error: &(dyn Error + 'static)) -> String {
    let cause = causes(error).last().unwrap_or(error).to_string();
    pattern!(r"https?://[^\s)]+").replace_all(&cause, "its URL").into_owned()
}
