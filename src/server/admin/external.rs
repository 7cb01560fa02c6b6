//! `POST /api/events`: another agent reports an event, and is told what the rules decide.

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{ApiResult, Shared, bad_request};
use crate::agent::external;
use crate::document::List;
use crate::effect::Trigger;
use crate::event::{Trust, names};
use crate::explain::sample;
use crate::rule::spec::EventSpec;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Reported {
    name: String,
    #[serde(default)]
    payload: Map<String, Value>,
    trust: Option<Trust>,
    origins: Option<Vec<String>>,
    session_key: Option<String>,
    agent_id: Option<String>,
}

pub async fn report(State(server): Shared, body: bytes::Bytes) -> ApiResult {
    let fields = crate::inbound::body::decode_json(body).map_err(|refusal| bad_request(refusal.reason))?;
    let Reported { name, payload, trust, origins, session_key, agent_id } =
        Reported::deserialize(&**fields.tree()).map_err(|error| bad_request(error.to_string()))?;
    let (spec, payload) =
        (EventSpec { name, trust, origins: origins.map(List), session_key, agent_id }, Value::from(payload).into());
    sample::check_event(&spec.name).map_err(|error| bad_request(error.to_string()))?;
    if [names::WEBHOOK, names::SCHEDULE].contains(&spec.name.as_str()) {
        return Err(bad_request(format!("only the gateway makes the event `{}`", spec.name)));
    }
    let snapshot = server.pipeline.snapshot();
    let mut event = sample::event(spec, Timestamp::now(), payload);
    let payload = event.payload.tree();
    let trigger = match (payload["trigger"].as_str(), trust) {
        _ if event.name == "message_received" => Trigger::Person,
        (Some("user"), _) | (None, Some(Trust::Owner)) => Trigger::Person,
        (Some("heartbeat"), _) => Trigger::Heartbeat,
        (Some(_), _) => Trigger::Run,
        (None, _) => Trigger::Unknown,
    };
    server.services.forwarded.trace(trigger, payload, &mut event.lineage);
    let id = snapshot.rules.listens_for(&event.name).then_some(event.id);
    let decision = external::decide(&snapshot, &server.pipeline.store, &server.services, event).await?;
    Ok(Json(json!({ "ok": true, "eventId": id, "decision": decision })))
}
