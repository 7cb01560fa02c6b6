//! Compiles `batch`, `limit`, `during`, `threshold`, `absent` and `schedule`.

use std::time::Duration;

use super::rule::Compiler;
use crate::diag::{Diagnostic, Span};
use crate::document::Spanned;
use crate::event::storm::{Batching, Limit, Threshold};
use crate::lang::clock::Clock;
use crate::lang::template::Template;
use crate::rule::spec::{AbsentSpec, BatchSpec, LimitSpec, Name, ThresholdSpec};
use crate::rule::step::Step;
use crate::rule::storm::{Absent, Storm};

const DEFAULT_MAX: u32 = 1000;
/// The events of a threshold are rendered together, in memory.
const MAX_COUNT: u32 = 5000;
/// For a batch that names no time, so that the last few events do not wait for good.
const DEFAULT_WINDOW: Duration = Duration::from_secs(3600);

impl Compiler<'_> {
    pub fn clock(&mut self, line: &Name) -> Option<Clock> {
        self.check(Clock::parse(&self.expand(line), &self.timezone), "bad-value", &line.span)
    }

    pub fn hours(&mut self, line: &Name) -> Option<Clock> {
        self.check(Clock::parse_hours(&self.expand(line), &self.timezone), "bad-value", &line.span)
    }

    pub fn absent(&mut self, Spanned { value: spec, span }: Spanned<AbsentSpec>) -> Absent {
        if spec.keys.is_some() && spec.key.is_none() {
            self.problems.error_at(&span, "missing-key", "`keys` are values of `key`, so `absent` needs a `key` too");
        }
        let listed = spec.keys.iter().flat_map(|keys| keys.iter()).map(|key| self.expand(key).trim().to_owned());
        let keys = listed.chain(spec.key.is_none().then(String::new)).collect();
        Absent { key: self.optional_word(&spec.key), period: spec.period.0, keys }
    }

    pub fn storm(
        &mut self,
        batch: Option<BatchSpec>,
        limit: Option<Spanned<LimitSpec>>,
        during: Option<Name>,
        threshold: Option<Spanned<ThresholdSpec>>,
    ) -> Storm {
        if let Some(threshold) = threshold.as_ref().filter(|threshold| threshold.count.get() > MAX_COUNT) {
            self.problems.error_at(
                &threshold.span,
                "bad-value",
                format!("a `threshold` counts at most {MAX_COUNT} events"),
            );
        }
        let keep = batch.as_ref().and_then(|batch| batch.keep);
        let batch = batch.map(|BatchSpec { key, quiet, window, max, .. }| {
            let default = (quiet.is_none() && during.is_none()).then_some(DEFAULT_WINDOW);
            let batching = Batching {
                quiet: quiet.map(|quiet| quiet.0),
                window: window.map(|window| window.0).or(default),
                max: max.map_or(DEFAULT_MAX, u32::from),
                opening: None,
            };
            (key.and_then(|key| self.word(&key)), batching)
        });
        if let Some(limit) =
            limit.as_ref().filter(|limit| limit.runs.is_none() && limit.tokens.is_none() && limit.cost.is_none())
        {
            self.problems.error_at(&limit.span, "missing-key", "`limit` needs `runs`, `tokens` or `cost`");
        }
        if let Some(limit) = limit.as_ref().filter(|limit| limit.cost.is_some_and(|cost| !(1e-9..=1e9).contains(&cost)))
        {
            self.problems.error_at(&limit.span, "bad-value", "`cost` is a number of dollars above 0");
        }
        self.cost_limit = limit.as_ref().filter(|limit| limit.cost.is_some()).map(|limit| limit.span.clone());
        if let Some(limit) = limit.as_ref().filter(|limit| limit.tokens.is_some() || limit.cost.is_some()) {
            let help = "OpenClaw does not tell what a run used: limit `runs`";
            self.refuse_with_upstream(
                if limit.cost.is_some() { "limit.cost" } else { "limit.tokens" },
                help,
                &limit.span,
            );
        }
        Storm {
            batch,
            keep,
            limit_key: limit.as_ref().and_then(|limit| self.word(limit.key.as_ref()?)),
            limit: limit.map(|limit| Limit {
                runs: limit.runs.map(u32::from),
                tokens: limit.tokens.map(u64::from),
                cost: limit.cost,
                is_told: limit.notice == Some(true),
                per: limit.per.0,
                overflow: limit.overflow.unwrap_or_default(),
            }),
            during: during.and_then(|line| self.hours(&line)),
            threshold: threshold
                .map(|spec| (self.optional_word(&spec.key), Threshold { count: spec.count.get(), per: spec.per.0 })),
        }
    }

    /// A run with no price would pass a `limit` of `cost` unseen.
    pub fn check_prices(&mut self, agent: Option<&Template>, model: Option<&Template>) {
        let policy = self.context.policy;
        let Some(span) = self.cost_limit.as_ref().filter(|_| !policy.has_upstream) else { return };
        let is_meant = |id: &String| match agent {
            Some(agent) => !agent.is_fixed() || agent.source.trim().eq_ignore_ascii_case(id),
            None => *id == policy.default_agent,
        };
        let agents = policy.agent_models.iter().filter(|(id, _)| is_meant(id));
        // A run's own model takes the place of the first, and the fallbacks stay.
        let of_agents = agents.flat_map(|(_, models)| models.iter().skip(usize::from(model.is_some())));
        let mut models = model.map(|model| &model.source).into_iter().chain(of_agents).map(|name| name.trim());
        if let Some(name) = models.find(|name| !policy.priced_models.iter().any(|it| it.eq_ignore_ascii_case(name))) {
            let problem = Diagnostic::broken("unpriced", format!("`limit.cost` needs the price of the model `{name}`"));
            let help = "in openclaw.json, list it under its provider's `models` with `cost: { input, output }`";
            self.problems.push(problem.at(span).help(help));
        }
    }

    /// Warns where a step of a rule that gathers events sees only the latest.
    pub fn check_batch_is_read(&mut self, storm: &Storm, step: &Step, span: &Span, when: Option<&Name>) {
        let meant = "if that is meant, set `batch.keep: latest`";
        if storm.takes_each() && self.earlier.is_some() && step.name == "js" {
            let message = "this rule gathers events, but a `js` step gets only the latest";
            let help = format!("`emit` them to a rule of its own; {meant}");
            self.problems.push(Diagnostic::warning("batch-unread", message).at(span).help(help));
        }
        if !storm.takes_each() || step.action.is_for_each_event() || !step.action.is_held() {
            return;
        }
        if step.reads_event && !self.reads_batch {
            let message = format!("this rule gathers events, but this `{}` shows only the latest", step.name);
            let help = format!("list them with `{{{{#each @batch}}}}...{{{{/each}}}}`; {meant}");
            self.problems.push(Diagnostic::warning("batch-unread", message).at(span).help(help));
        }
        if let Some(when) = when.filter(|when| !step.asks_about_batch && when.contains(['.', '['])) {
            let message = "this rule gathers events, but this `when` sees only the latest";
            let help = format!("ask about all: `batch.some(|event| ...)`; {meant}");
            self.problems.push(Diagnostic::warning("batch-unread", message).at(&when.span).help(help));
        }
    }
}
