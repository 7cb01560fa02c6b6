//! Tries rules that a browser sent. They see no variable and no file, and call no script.

use anyhow::Context;
use axum::Json;
use axum::extract::State;
use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::diag::{Diagnostic, Problems, Severity, SourceFile};
use crate::explain::as_test;
use crate::explain::sample::{self, Sample, Trigger};
use crate::inbound::Endpoint;
use crate::inbound::body::{ContentType, Kind};
use crate::pipeline::{Engine, Mode, off_the_runtime_if};
use crate::rule::compile::{RuleSource, Sources, compile};
use crate::rule::spec::{EventSpec, Method};
use crate::server::admin::{ApiResult, Shared};
use crate::store::Store;

/// A rule file, and an event to try on it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Trial {
    rules: String,
    path: Option<String>,
    method: Option<String>,
    event: Option<String>,
    headers: IndexMap<String, String>,
    query: IndexMap<String, String>,
    payload: String,
    /// What the steps of flows give.
    results: IndexMap<String, serde_json::Value>,
}

impl Trial {
    fn sample(&self) -> anyhow::Result<Sample> {
        let event =
            self.event.clone().filter(|name| !name.is_empty()).map(|name| EventSpec { name, ..EventSpec::default() });
        let mut trigger = Trigger::new(self.path.as_deref().filter(|path| !path.is_empty()), event)?;
        if let Trigger::Webhook { query, .. } = &mut trigger {
            form_urlencoded::Serializer::for_suffix(query, 0).extend_pairs(&self.query);
        }
        let mut headers = sample::headers(self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())))?;
        sample::label_by_default(&mut headers, None, self.payload.as_bytes());
        let method = self.method.as_deref().map_or(Ok(Method::Post), str::parse).context("that is no HTTP method")?;
        // An editor ends its lines with LF alone, which multipart does not allow.
        let is_multipart = ContentType::of(&headers).kind() == Kind::Multipart;
        let body =
            if is_multipart { self.payload.replace("\r\n", "\n").replace('\n', "\r\n") } else { self.payload.clone() };
        Ok(Sample { trigger, method, headers, body: body.into() })
    }
}

pub async fn run(State(server): Shared, Json(trial): Json<Trial>) -> ApiResult {
    let (snapshot, mut problems) = (server.pipeline.snapshot(), Problems::default());
    let is_json = trial.rules.trim_start().starts_with(['{', '/']);
    let file = SourceFile::embedded(if is_json { "playground.json5" } else { "playground.yaml" }, trial.rules.as_str());
    let sources = Sources { files: vec![RuleSource { file, with: Vec::new() }], ..Sources::default() };
    let compiled =
        off_the_runtime_if(true, || compile(&sources, snapshot.rules.policy.clone(), &|_| None, &mut problems));
    let scripted = compiled.rules.rules().iter().filter(|rule| rule.scripts().next().is_some());
    problems.extend(scripted.map(|rule| {
        Diagnostic::error("script", "the playground runs no script")
            .at(&rule.span)
            .help("try it with `openclaw rules test`")
    }));

    let routes = snapshot.trial_routes(&compiled.endpoints, &mut problems);
    let event = trial.sample().and_then(|sample| {
        let opened = sample.into_event(&routes, &compiled.rules, Timestamp::now(), false);
        opened.map_err(|refusal| anyhow::anyhow!("the gateway answers {}: {}", refusal.status, refusal.reason))
    });
    // The trial's routes have no secrets, but which rules hear a path rests on whether it has one.
    let event = event.map(|mut event| {
        if let Some(request) = event.request.as_mut().filter(|it| !compiled.endpoints.contains_key(&it.path)) {
            request.verified = snapshot.routes.endpoints.get(&request.path).and_then(Endpoint::own_verifier).is_some();
        }
        event
    });
    let event = problems.keep(event.map_err(|error| Diagnostic::error("payload", error.to_string())));
    let results = json!(trial.results);
    let stubs = crate::pipeline::Stubs::new(trial.results, IndexMap::new(), &compiled.rules);
    let stubs = problems.keep(stubs.map_err(|why| Diagnostic::error("payload", why)));
    let (mut report, mut test) = (None, None);
    if let Some(event) = event
        && !problems.has(Severity::Error)
    {
        let store = Store::in_memory()?;
        let engine =
            Engine { rules: &compiled.rules, stubs: stubs.as_ref(), ..Engine::new(&snapshot, &store, Mode::DryRun) };
        let report = report.insert(crate::explain::dry_run(engine, event.clone()).await?);
        test = as_test::of_dry_run(&event, &compiled.rules, results, report);
    }
    Ok(Json(json!({ "problems": problems.all(), "report": report, "test": test })))
}
