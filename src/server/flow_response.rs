//! A flow's `respond`: holds the sender's request until that step has been taken.

use std::time::Duration;

use serde_json::json;

use super::Server;
use crate::config::Snapshot;
use crate::event::flow::FlowState;
use crate::pipeline::{Body, Processed, WebhookResponse};
use crate::store::{FiringReceipt, Flow};

const BETWEEN_LOOKS: Duration = Duration::from_millis(3);

/// The firing whose flow is to answer, and how long that may take.
pub fn awaited<'a>(
    snapshot: &Snapshot,
    Processed { plan, receipt, .. }: &'a Processed,
) -> Option<(&'a FiringReceipt, Duration)> {
    let firings = plan.firings.iter().zip(&receipt.firings);
    let mut own = firings
        .filter(|(firing, receipt)| firing.emitted.is_none() && !receipt.is_duplicate && plan.response.is_none());
    own.find_map(|(firing, receipt)| Some((receipt, snapshot.rules.rule(&firing.rule)?.response_timeout()?)))
}

/// `usual` is the answer that a rule without `respond` would give.
pub async fn answer(
    server: &Server,
    (firing, timeout): (&FiringReceipt, Duration),
    mut usual: WebhookResponse,
) -> WebhookResponse {
    let (status, error) = match &firing.flow {
        _ if firing.is_skipped => (409, Some("a flow with this key is under way")),
        _ if firing.is_dropped => (429, Some("it is over its limit")),
        None => (if firing.is_held() { 202 } else { usual.status }, None),
        Some(id) => match wait(server, id, timeout).await.map(|flow| (flow.progress.response, flow.state)) {
            Some((Some((status, content)), _)) => {
                return WebhookResponse { status, body: content.map_or(Body::Empty, Body::Custom) };
            }
            Some((None, FlowState::Done)) => (usual.status, None),
            // The detail may quote other servers, which are not the sender's business.
            Some(_) => (502, Some("the flow ended before it could answer")),
            None => (202, None),
        },
    };
    if let (Body::Json(summary), Some(error)) = (&mut usual.body, error) {
        (summary["ok"], summary["error"]) = (json!(false), json!(error));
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
            if let Some(flow) = flow.filter(|flow| flow.progress.response.is_some() || !flow.state.is_live()) {
                return flow;
            }
            drop(tokio::join!(
                tokio::time::timeout(store.poll_interval(), changes.changed()),
                tokio::time::sleep(BETWEEN_LOOKS)
            ));
        }
    };
    server.stop.run_until_cancelled(tokio::time::timeout(timeout, watching)).await?.ok()
}
