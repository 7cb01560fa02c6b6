//! A flow's `respond`: holds the sender's request until that step has been taken.

use std::time::Duration;

use serde_json::json;

use super::Server;
use crate::pipeline::flow_response::{AwaitedFlow, FlowAnswer};
use crate::pipeline::{Body, WebhookResponse};
use crate::store::Flow;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(3);

/// `usual` is the answer that a rule without `respond` would give.
pub async fn answer(server: &Server, awaited: AwaitedFlow, mut usual: WebhookResponse) -> WebhookResponse {
    let flow = if let Some(id) = &awaited.id { wait(server, id, awaited.timeout).await } else { None };
    let answer = awaited.answer(flow);
    let status = answer.status().unwrap_or(usual.status);
    match (answer, &mut usual.body) {
        (FlowAnswer::Given(answer), body) => *body = Body::Custom(answer),
        (FlowAnswer::Refused(_, error), Body::Json(summary)) => {
            (summary["ok"], summary["error"]) = (json!(false), json!(error))
        }
        _ => {}
    }
    WebhookResponse { status, ..usual }
}

/// The flow once it has answered or ended; `None` if time ran out or the gateway is stopping.
async fn wait(server: &Server, id: &str, timeout: Duration) -> Option<Flow> {
    let store = &server.pipeline.store;
    let watching = async {
        let mut changes = store.changes();
        loop {
            changes.mark_unchanged();
            let flow = store.flow(id.into()).await.ok().flatten();
            if let Some(flow) = flow.filter(|flow| flow.progress.answered.is_some() || !flow.state.is_live()) {
                return flow;
            }
            drop(tokio::join!(
                tokio::time::timeout(store.poll_interval(), changes.changed()),
                tokio::time::sleep(MIN_POLL_INTERVAL)
            ));
        }
    };
    server.stop.run_until_cancelled(tokio::time::timeout(timeout, watching)).await?.ok()
}
