//! What `/metrics` reports. The counters are the process's own; the gauges are read from the store at each scrape.

use std::sync::LazyLock;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

/// A label's value is ours or the operator's, never a sender's, so their number is bounded.
type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    pub requests: Family<[(&'static str, u16); 1], Counter>,
    pub request_seconds: Histogram,
    pub attempts: Family<Labels<3>, Counter>,
    pub tokens: Family<Labels<2>, Counter>,
    pub reloads: Family<Labels<1>, Counter>,
    pub jobs: Family<Labels<1>, Gauge>,
    pub held_events: Gauge,
    pub rule_counts: Family<Labels<2>, Gauge>,
    registry: Registry,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let (requests, attempts, tokens, reloads, jobs, held_events, rule_counts) = Default::default();
    let (request_seconds, registry) =
        (Histogram::new(exponential_buckets(0.0005, 2.0, 14)), Registry::with_prefix("openclaw"));
    let mut all =
        Metrics { requests, request_seconds, attempts, tokens, reloads, jobs, held_events, rule_counts, registry };
    all.registry.register("webhook_requests", "Webhook requests answered, by status", all.requests.clone());
    all.registry.register(
        "webhook_duration_seconds",
        "From a request's head to its commit",
        all.request_seconds.clone(),
    );
    all.registry.register("job_attempts", "Attempts at jobs, by rule, action and how they ended", all.attempts.clone());
    all.registry.register("model_tokens", "Tokens that finished turns used", all.tokens.clone());
    all.registry.register("reloads", "Reloads, adopted or refused", all.reloads.clone());
    all.registry.register("jobs", "Jobs that are pending or dead, by state", all.jobs.clone());
    all.registry.register("held_events", "Events that a batch, a limit or `during` holds", all.held_events.clone());
    all.registry.register(
        "rule_history",
        "Firings, errors, runs, runs saved and tokens within the retention",
        all.rule_counts.clone(),
    );
    all
});

impl Metrics {
    pub fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
