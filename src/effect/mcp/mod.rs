//! The `mcp` action, and the sessions that it keeps open.

mod allowance;
mod program;
mod session;
mod sse;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, CallToolResult};
use serde_json::{Value, json};

pub use self::session::Session;
use super::{JobContext, JobOutput, Performed, capture};
use crate::config::{McpServer, McpTransport, Snapshot};
use crate::event::action::{Content, MAX_RESULT_BYTES, McpCall};
use crate::event::{JobError, Trust};
use crate::lang::value::{items, text, truncate};
use crate::store::UNSAFE_TO_REPEAT;

/// A remote server may be gone by then, and a call that fails cannot be told from one that was cut off.
const MAX_REMOTE_IDLE: Duration = Duration::from_secs(2);
/// For a `repeatable` call, which holds up its server's others while it is tried.
const DEFAULT_ATTEMPTS: u32 = 3;

/// The sessions that no call is using, by server.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, Idle>>);

struct Idle {
    server: McpServer,
    since: Instant,
    session: Session,
}

impl Idle {
    fn serves(&self, server: Option<&McpServer>) -> bool {
        let is_stale =
            matches!(self.server.transport, Ok(McpTransport::Http { .. })) && self.since.elapsed() > MAX_REMOTE_IDLE;
        Some(&self.server) == server && !is_stale && !self.session.client.is_transport_closed()
    }
}

impl Sessions {
    /// Ends those that a reload has changed or removed.
    pub fn close_outdated(&self, snapshot: &Snapshot) {
        self.0.lock().retain(|name, idle| idle.serves(snapshot.mcp_servers.get(name)));
    }
}

fn resource(server: &str) -> String {
    format!("the MCP server `{server}`")
}

pub async fn perform(ctx: JobContext<'_>, call: &McpCall) -> Performed {
    let sent = || call.arguments.iter().map(Content::text);
    let called = call_tool(ctx, call)
        .await
        .map_err(|error| error.reworded(|why| truncate(&ctx.scrub(why, sent()), 1000).into()))?;
    let output = ctx.scrub(&called.to_string(), sent());
    let result = match crate::event::json::parse::<Value>(&output) {
        Ok(output) if text(&output).len() <= MAX_RESULT_BYTES => json!({ "output": output }),
        Ok(_) => capture::lost("it is over 1 MiB"),
        Err(error) => capture::lost(&error.to_string()),
    };
    Ok(JobOutput::new(result, Trust::External))
}

async fn call_tool(ctx: JobContext<'_>, call: &McpCall) -> Result<Value, JobError> {
    let (env, name) = (&ctx.snapshot.env, &call.server);
    let server =
        ctx.snapshot.mcp_servers.get(name).ok_or_else(|| JobError::paused(resource(name), "it is not declared"))?;
    call.arguments.iter().try_for_each(|it| env.require(it.text()).map(drop)).map_err(|why| ctx.unset(why))?;
    let arguments = call.arguments.as_ref().map_or("{}".into(), |it| it.filled(|name| env.get(name)));
    let arguments =
        serde_json::from_str(&arguments).map_err(|_| JobError::Failed("its `arguments` are not a map".into()))?;
    let idle = ctx.services.mcp.0.lock().remove(name).filter(|idle| idle.serves(Some(server)));
    let session = match idle {
        Some(idle) => idle.session,
        None => Session::open(ctx.services, name, server).await?,
    };
    if !call.repeatable {
        ctx.checkpoint(json!({ UNSAFE_TO_REPEAT: call.tool })).await?;
    }
    let timeout = call.timeout_ms.map_or(server.request_timeout, Duration::from_millis);
    let request = CallToolRequestParams::new(call.tool.clone()).with_arguments(arguments);
    session.allowance.renew();
    let answer = tokio::time::timeout(timeout, session.client.call_tool(request)).await;
    let may_repeat = call.repeatable && ctx.job.attempts < ctx.job.spec.pacing.attempts.unwrap_or(DEFAULT_ATTEMPTS);
    let failure = |why: String, kind: fn(String) -> JobError| {
        let why = format!("`{}` of `{name}` {why}", call.tool);
        if may_repeat { JobError::retry(why) } else { kind(why) }
    };
    // A session that has failed is dropped, which ends its program. The next call starts another.
    let cut_off = |why: String| failure(why, if call.repeatable { JobError::Failed } else { JobError::Unknown });
    let answer = match answer {
        Err(_) => return Err(cut_off(format!("gave no answer within {}", humantime::format_duration(timeout)))),
        Ok(Err(ServiceError::McpError(error))) => Err(error.message.into_owned()),
        Ok(Err(error)) if let Some(refusal) = session::refusal(name, &error) => {
            ctx.checkpoint(json!({ UNSAFE_TO_REPEAT: null })).await?;
            return Err(refusal);
        }
        Ok(Err(error)) => return Err(cut_off(format!("broke off: {}", session.explain(&error).await))),
        Ok(Ok(result)) => output_of(result),
    };
    ctx.services.mcp.0.lock().insert(name.clone(), Idle { server: server.clone(), since: Instant::now(), session });
    answer.map_err(|said| failure(format!("failed: {said}"), JobError::Failed))
}

/// Its structured content, else its text; or the text of its error. What is not text is named, and not kept.
fn output_of(result: CallToolResult) -> Result<Value, String> {
    let shown =
        |block: &Value| match block["text"].as_str().or(block["resource"]["text"].as_str()).or(block["uri"].as_str()) {
            Some(text) => text.to_owned(),
            None => format!("[{}, not kept]", text(block.get("mimeType").unwrap_or(&block["type"]))),
        };
    let said = || Vec::from_iter(items(&json!(result.content)).map(shown)).join("\n");
    if result.is_error == Some(true) {
        Err(said())
    } else {
        Ok(result.structured_content.clone().unwrap_or_else(|| said().into()))
    }
}
