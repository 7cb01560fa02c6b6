//! The history, the queue and the counts, over HTTP.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::budget;
use crate::event::flow::FlowState;
use crate::event::{EventId, JobId};
use crate::explain::{as_test, views};
use crate::lang::clock::moment;
use crate::pipeline::Engine;
use crate::server::Server;
use crate::server::admin::{ApiResult, Failure, Shared, bad_request};
use crate::store::{self, Change, EventDetail, EventFilter, Extent, JobFilter, JobVerb};

const MAX_ROWS: u32 = 1000;

pub fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/api/events", get(events))
        .route("/api/events/{id}", get(event))
        .route("/api/events/{id}/test", get(as_test))
        .route("/api/events/{id}/replay", post(replay))
        .route("/api/jobs", get(jobs))
        .route("/api/jobs/dead/{verb}", post(change_dead_jobs))
        .route("/api/jobs/{id}/{verb}", post(change_job))
        .route("/api/flows", get(flows))
        .route("/api/flows/{id}", get(flow))
        .route("/api/flows/dead/{verb}", post(change_dead_flows))
        .route("/api/flows/{id}/{verb}", post(change_flow))
        .route("/api/held", get(held))
        .route("/api/rules", get(rules))
        .route("/api/audit", get(audit))
        .route("/api/stats", get(stats))
        .route("/api/playground", post(super::playground::run).layer(DefaultBodyLimit::max(8 << 20)))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filters {
    limit: Option<u32>,
    before: Option<i64>,
    after: Option<i64>,
    #[serde(rename = "beforeJob")]
    before_job: Option<JobId>,
    since: String,
    path: String,
    rule: String,
    outcome: String,
    state: String,
    text: String,
    all: bool,
}

fn given(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

impl Filters {
    fn since(&self) -> Result<Option<Timestamp>, Failure> {
        given(&self.since).map(|text| moment(&text)).transpose().map_err(bad_request)
    }

    fn limit(&self) -> u32 {
        self.limit.unwrap_or(50).min(MAX_ROWS)
    }
}

async fn events(State(server): Shared, Query(asked): Query<Filters>) -> ApiResult {
    let filter = EventFilter {
        since: asked.since()?,
        before: asked.before,
        after: asked.after,
        path: given(crate::rule::normal_path(&asked.path)),
        rule: given(&asked.rule),
        outcomes: asked.outcome.split(',').filter_map(given).collect(),
        text: given(&asked.text),
        limit: asked.limit() as usize,
        only_first: !asked.all,
        ..EventFilter::default()
    };
    Ok(Json(views::rows(&server.pipeline.store, &server.pipeline.snapshot(), filter).await?.into()))
}

async fn find(server: &Server, id: EventId) -> Result<EventDetail, Failure> {
    let detail = server.pipeline.store.detail(id, Extent::Brief).await?;
    detail.ok_or_else(|| Failure(StatusCode::NOT_FOUND, format!("there is no event {id}")))
}

async fn event(State(server): Shared, Path(id): Path<String>) -> ApiResult {
    let id = id.parse().map_err(|_| {
        bad_request("that is no event's id, which has 36 characters: it may have been cut when it was copied")
    })?;
    let detail = find(&server, id).await?;
    let _reserved =
        budget::reserve("the inspector", detail.event.as_ref().map_or(0, |it| 2 * it.payload.weight())).await;
    Ok(Json(views::event(&detail, &server.pipeline.snapshot(), Extent::Brief)))
}

fn kept(detail: &EventDetail) -> Result<&crate::event::Event, Failure> {
    detail.event.as_ref().ok_or_else(|| bad_request("the request was refused, so its body is not kept"))
}

async fn as_test(State(server): Shared, Path(id): Path<EventId>) -> ApiResult {
    let detail = find(&server, id).await?;
    Ok(Json(json!({ "test": as_test::of_stored(&detail, kept(&detail)?, &server.pipeline.snapshot().rules) })))
}

async fn replay(State(server): Shared, Path(id): Path<EventId>) -> ApiResult {
    let event = views::replayed(kept(&find(&server, id).await?)?.clone()).map_err(bad_request)?;
    let processed = Engine::live(&server.pipeline.snapshot(), &server.pipeline.store).submit(event).await?;
    Ok(Json(json!({ "ok": true, "eventId": processed.event.id })))
}

async fn jobs(State(server): Shared, Query(asked): Query<Filters>) -> ApiResult {
    let states = asked.state.split(',').filter_map(given).map(|name| store::State::named(&name));
    let states = states.collect::<Result<Vec<_>, _>>().map_err(bad_request)?.concat();
    let (rule, before, limit) = (given(&asked.rule), asked.before_job, Some(asked.limit()));
    let filter = JobFilter { states, rule, before, limit, extent: Extent::Brief, ..JobFilter::default() };
    Ok(Json(server.pipeline.store.jobs(filter).await?.iter().map(views::job).collect()))
}

async fn held(State(server): Shared) -> Result<Json<impl serde::Serialize>, Failure> {
    Ok(Json(server.pipeline.store.groups(MAX_ROWS).await?))
}

async fn change_job(State(server): Shared, Path((id, verb)): Path<(JobId, JobVerb)>) -> ApiResult {
    let changes = server.pipeline.store.change_jobs(verb, &[id], Timestamp::now()).await?;
    server.services.cancellations.notify_one();
    match changes.first().copied().unwrap_or(Change::NoSuchJob) {
        Change::Made => Ok(Json(json!({ "ok": true }))),
        Change::NoSuchJob => Err(Failure(StatusCode::NOT_FOUND, format!("there is no job {id}"))),
        Change::FlowHasMovedOn => Err(Failure(StatusCode::CONFLICT, "its flow no longer waits for it".into())),
        Change::NotWhile(state) => Err(Failure(StatusCode::CONFLICT, format!("the job is {}", state.name()))),
    }
}

async fn change_dead_jobs(State(server): Shared, Path(verb): Path<JobVerb>, Query(asked): Query<Filters>) -> ApiResult {
    let store = &server.pipeline.store;
    let changes = store.change_jobs(verb, &store.dead_jobs(given(&asked.rule)).await?, Timestamp::now()).await?;
    let changed = changes.iter().filter(|change| **change == Change::Made).count();
    Ok(Json(json!({ "ok": true, "changed": changed, "refused": changes.len() - changed })))
}

async fn flows(State(server): Shared, Query(asked): Query<Filters>) -> ApiResult {
    let states = asked.state.split(',').filter_map(given).map(|name| serde_json::from_value(name.into()));
    let states = states.collect::<Result<_, _>>().map_err(|error| bad_request(error.to_string()))?;
    let limit = Some(asked.limit.unwrap_or(100).min(MAX_ROWS));
    let filter = store::FlowFilter { states, rule: given(&asked.rule), before: asked.before, limit };
    Ok(Json(server.pipeline.store.flows(filter).await?.iter().map(views::flow).collect()))
}

async fn flow(State(server): Shared, Path(id): Path<String>) -> ApiResult {
    let found = server.pipeline.store.flow_detail(id.clone(), Extent::Brief).await?;
    Ok(Json(views::flow(&found.ok_or_else(|| Failure(StatusCode::NOT_FOUND, format!("there is no flow {id}")))?)))
}

/// The choice of an `answer`.
#[derive(Deserialize)]
struct Chosen {
    #[serde(default)]
    choice: String,
    /// With a position among its choices, the question that was shown, so that a late click answers no other.
    question: Option<u32>,
    position: Option<usize>,
}

async fn change_flow(
    State(server): Shared,
    Path((id, verb)): Path<(String, String)>,
    Query(chosen): Query<Chosen>,
) -> ApiResult {
    let (store, now) = (&server.pipeline.store, Timestamp::now());
    let change = match verb.as_str() {
        "answer" => {
            let button = chosen.question.zip(chosen.position).map(|(question, at)| store::Answer::Button(question, at));
            store.answer_flow(id, button.unwrap_or(store::Answer::Text(chosen.choice)), now).await?
        }
        "cancel" => store.cancel_flow(id, now).await?,
        "retry" => store.retry_flow(id, now).await?,
        _ => return Err(Failure(StatusCode::NOT_FOUND, "a flow takes answer, cancel and retry".into())),
    };
    change.map(|_| Json(json!({ "ok": true }))).map_err(|why| Failure(StatusCode::CONFLICT, why))
}

async fn change_dead_flows(State(server): Shared, Path(verb): Path<JobVerb>) -> ApiResult {
    let (store, now) = (&server.pipeline.store, Timestamp::now());
    let dead = store.flows(store::FlowFilter { states: vec![FlowState::Dead], ..Default::default() }).await?;
    let mut changed = 0;
    for id in dead.iter().rev().map(|detail| detail.flow.id.clone()) {
        let change = match verb {
            JobVerb::Retry => store.retry_flow(id, now).await?,
            JobVerb::Cancel => store.cancel_flow(id, now).await?,
        };
        changed += usize::from(change.is_ok());
    }
    Ok(Json(json!({ "ok": true, "changed": changed, "refused": dead.len() - changed })))
}

fn with_counts(mut shown: Value, names: &[&str], counts: Option<&store::Counts>) -> Value {
    let count = |name: &str| counts.and_then(|counts| counts.get(name)).copied().unwrap_or(0);
    for name in names {
        shown[name] = count(name).into();
    }
    shown["cost"] = (count("nanodollars") as f64 / crate::event::usage::NANODOLLARS).into();
    shown
}

async fn audit(State(server): Shared) -> ApiResult {
    let snapshot = server.pipeline.snapshot();
    Ok(Json(json!(tokio::task::spawn_blocking(move || crate::audit::audit(&snapshot)).await?)))
}

async fn rules(State(server): Shared) -> ApiResult {
    let counts = server.pipeline.store.counts_by_rule().await?;
    let describe = |rule: &crate::rule::Rule| {
        // What its holds have saved is counted under its key.
        let mut own = counts.get(&*rule.id).cloned().unwrap_or_default();
        for (name, count) in counts.get(&*rule.key).filter(|_| rule.key != rule.id).into_iter().flatten() {
            *own.entry(name.clone()).or_default() += count;
        }
        with_counts(rule.describe(), &["fired", "errors", "saved", "runs", "tokens", "cached"], Some(&own))
    };
    Ok(Json(server.pipeline.snapshot().rules.rules().iter().map(describe).collect()))
}

async fn stats(State(server): Shared, Query(asked): Query<Filters>) -> ApiResult {
    let hours = server.pipeline.store.counts_by_hour(asked.since()?.unwrap_or(Timestamp::UNIX_EPOCH)).await?;
    let names = ["events", "runs", "saved", "tokens", "cached"];
    Ok(Json(hours.iter().map(|(hour, counts)| with_counts(json!({ "hour": hour }), &names, Some(counts))).collect()))
}
