//! Tries rules that a browser sent. They see no variable and no file, and call no script.

use axum::Json;
use axum::extract::State;
use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::diag::{Diagnostic, Problems, Severity, SourceFile};
use crate::explain::sample::{self, Sample, Trigger};
use crate::pipeline::{Engine, Mode, off_the_runtime_if};
use crate::rule::compile::{RuleSource, Sources, compile};
use crate::rule::spec::EventSpec;
use crate::server::admin::{ApiResult, Shared};
use crate::store::Store;

/// A rule file, and an event to try on it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Trial {
    rules: String,
    path: Option<String>,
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
        let headers = sample::headers(self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())))?;
        Ok(Sample { trigger, headers, body: self.payload.clone().into() })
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

    let event = trial.sample().and_then(|sample| {
        sample
            .into_event(&snapshot, &compiled.rules, Timestamp::now(), false)
            .map_err(|refusal| anyhow::anyhow!(refusal.reason))
    });
    let event = problems.keep(event.map_err(|error| Diagnostic::error("payload", error.to_string())));
    let pretence = crate::pipeline::Pretence::new(trial.results, IndexMap::new(), &compiled.rules);
    let pretence = problems.keep(pretence.map_err(|why| Diagnostic::error("payload", why)));
    let mut report = None;
    if let Some(mut event) = event
        && !problems.has(Severity::Error)
    {
        if let Some(request) = &mut event.request {
            request.verified = compiled.endpoints.get(&request.path).is_some_and(|endpoint| endpoint.verify.is_some());
        }
        let store = Store::in_memory()?;
        let engine = Engine {
            rules: &compiled.rules,
            pretence: pretence.as_ref(),
            ..Engine::new(&snapshot, &store, Mode::DryRun)
        };
        report = Some(crate::explain::dry_run(engine, event).await?);
    }
    Ok(Json(json!({ "problems": problems.all(), "report": report })))
}
