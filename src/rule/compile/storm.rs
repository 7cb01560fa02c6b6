//! Compiles `batch`, `limit`, `during` and `schedule`.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::rule::Compiler;
use crate::diag::{Diagnostic, Span};
use crate::document::Spanned;
use crate::event::storm::{Batching, Limit};
use crate::lang::clock::Clock;
use crate::rule::spec::{BatchSpec, LimitSpec, Name};
use crate::rule::step::Step;
use crate::rule::storm::Storm;

const DEFAULT_MAX: u32 = 1000;
/// For a batch that names no time, so that the last few events do not wait for good.
const DEFAULT_WINDOW: Duration = Duration::from_secs(3600);

impl Compiler<'_> {
    pub fn clock(&mut self, line: &Name, zone: &TimeZone) -> Option<Clock> {
        self.check(Clock::parse(&self.expand(line), zone), "bad-value", &line.span)
    }

    pub fn storm(
        &mut self,
        batch: Option<BatchSpec>,
        limit: Option<Spanned<LimitSpec>>,
        during: Option<Name>,
        zone: &TimeZone,
    ) -> Storm {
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
        if let Some(limit) = limit.as_ref().filter(|limit| limit.runs.is_none() && limit.tokens.is_none()) {
            self.problems.error_at(&limit.span, "missing-key", "`limit` needs `runs` or `tokens`");
        }
        if let Some(limit) = limit.as_ref().filter(|limit| limit.tokens.is_some()) {
            let help = "OpenClaw does not tell what a run used: limit `runs`";
            self.refuse_with_upstream("limit.tokens", help, &limit.span);
        }
        Storm {
            batch,
            keep,
            limit_key: limit.as_ref().and_then(|limit| self.word(limit.key.as_ref()?)),
            limit: limit.map(|limit| Limit {
                runs: limit.runs.map(u32::from),
                tokens: limit.tokens.map(u64::from),
                per: limit.per.0,
                overflow: limit.overflow.unwrap_or_default(),
            }),
            during: during.and_then(|line| self.clock(&line, zone)),
        }
    }

    /// Warns where a step of a rule that gathers events sees only the latest.
    pub fn check_batch_is_read(&mut self, storm: &Storm, step: &Step, span: &Span, when: Option<&Name>) {
        if !storm.gathers() || storm.keeps_latest() || step.action.is_for_each_event() || !step.action.is_held() {
            return;
        }
        let meant = "if that is meant, set `batch.keep: latest`";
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
