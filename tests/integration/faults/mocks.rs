//! The model, the chat service and an HTTP receiver. They keep a few numbers of each call, so a long run stays cheap.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::time::sleep;

use super::record::{Call, Outcome, Process, Service, Trouble};
use super::traffic::{Event, Flow, mark, marked_in};

/// Past the timeouts that the rules set. A chat's cannot be set, so there the hang ends in a 504.
const HANG: Duration = Duration::from_secs(6);

pub struct Mocks {
    pub url: String,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

struct Shared {
    start: Instant,
    events: Vec<Event>,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    calls: Vec<Call>,
    is_held: bool,
    in_flight: HashMap<Process, usize>,
    troubles: BTreeMap<Service, VecDeque<Trouble>>,
    /// How often each event has met one. Twice is the most, which keeps its backoff short.
    troubled: HashMap<usize, u8>,
}

impl Mocks {
    pub fn start(start: Instant, events: &[Event]) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let shared = Arc::new(Shared { start, events: events.into(), log: Mutex::default() });
        let router =
            axum::Router::new().route("/{process}/{*path}", axum::routing::post(serve)).with_state(shared.clone());
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, shared, _runtime: runtime }
    }

    /// The service meets so many of its next calls with this trouble.
    pub fn trouble(&self, service: Service, trouble: Trouble, calls: usize) {
        self.shared.log.lock().troubles.entry(service).or_default().extend(vec![trouble; calls]);
    }

    /// While held, every call hangs.
    pub fn hold(&self, is_held: bool) {
        self.shared.log.lock().is_held = is_held;
    }

    pub fn has_call_from(&self, process: Process) -> bool {
        self.shared.log.lock().in_flight.get(&process).is_some_and(|count| *count > 0)
    }

    pub fn count(&self) -> usize {
        self.shared.log.lock().calls.len()
    }

    pub fn calls(&self) -> Vec<Call> {
        self.shared.log.lock().calls.clone()
    }
}

impl Log {
    fn outcome(&mut self, service: Service, event: usize) -> Outcome {
        if self.is_held {
            return Outcome::Troubled(Trouble::Hang);
        }
        let (troubles, met) =
            (self.troubles.entry(service).or_default(), self.troubled.get(&event).copied().unwrap_or(0));
        // A job gives up after three timeouts, so only an event's first trouble may be a hang.
        let most = if troubles.front() == Some(&Trouble::Hang) { 1 } else { 2 };
        let Some(trouble) = troubles.pop_front_if(|_| met < most) else { return Outcome::Taken };
        self.troubled.insert(event, met + 1);
        Outcome::Troubled(trouble)
    }
}

async fn serve(
    State(shared): State<Arc<Shared>>,
    Path((process, path)): Path<(Process, String)>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let (service, (events, history)) = match path.rsplit('/').next() {
        Some("completions") => (Service::Model, read_prompt(&body)),
        Some("sendMessage") => (Service::Chat, (marked_in(&body), Vec::new())),
        Some("http") => (Service::Http, (marked_in(&body), Vec::new())),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    let event = events.first().copied().unwrap_or(usize::MAX);
    let idempotency_key = headers.get("idempotency-key").map(|key| key.to_str().unwrap().to_owned());
    let (outcome, _flight) = {
        let mut log = shared.log.lock();
        let (outcome, arrived) = (log.outcome(service, event), shared.start.elapsed());
        log.calls.push(Call { service, process, events, idempotency_key, history, arrived, ended: arrived, outcome });
        *log.in_flight.entry(process).or_default() += 1;
        (outcome, Flight { shared: &shared, place: log.calls.len() - 1, process })
    };
    match outcome {
        Outcome::Taken => {
            // Long enough for a kill to find calls under way, and for the pool to fill.
            let is_slow =
                service == Service::Model || shared.events.get(event).is_some_and(|it| it.flow == Flow::Pooled);
            sleep(Duration::from_millis(if is_slow { 25 } else { 3 })).await;
            Json(answer(service, event)).into_response()
        }
        Outcome::Troubled(Trouble::Hang) => {
            sleep(HANG).await;
            StatusCode::GATEWAY_TIMEOUT.into_response()
        }
        Outcome::Troubled(Trouble::Failure) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        Outcome::Troubled(Trouble::RateLimit) => {
            (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response()
        }
    }
}

/// The event that is asked about, and those that the model has answered before.
fn read_prompt(body: &str) -> (Vec<usize>, Vec<usize>) {
    let prompt: Value = serde_json::from_str(body).unwrap();
    let (last, earlier) = prompt["messages"].as_array().unwrap().split_last().unwrap();
    let marked = |message: &Value| marked_in(&message["content"].to_string());
    (marked(last), earlier.iter().filter(|message| message["role"] == "assistant").flat_map(marked).collect())
}

fn answer(service: Service, event: usize) -> Value {
    match service {
        Service::Model => json!({
            "id": "c1", "object": "chat.completion", "created": 1, "model": "m1",
            "choices": [{ "message": { "role": "assistant", "content": mark(event) }, "finish_reason": "stop" }],
            "usage": { "prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12 },
        }),
        Service::Chat | Service::Http => json!({ "ok": true, "result": { "message_id": 1 } }),
    }
}

/// Ends a call also when the caller hangs up, which drops the handler.
struct Flight<'a> {
    shared: &'a Shared,
    place: usize,
    process: Process,
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        let mut log = self.shared.log.lock();
        log.calls[self.place].ended = self.shared.start.elapsed();
        *log.in_flight.entry(self.process).or_default() -= 1;
    }
}
