//! The clock of tests, dry runs and backtests, which jumps to whatever is due next.

use jiff::Timestamp;

use super::{Engine, ReleasedGroup};
use crate::store::{self, Group, ReleaseOutcome};

impl Engine<'_> {
    /// When [`Self::advance_clock`] next has something to do.
    pub async fn next_due(self, now: Timestamp) -> store::Result<Option<Timestamp>> {
        let group = self.store.next_group(false).await?;
        let scheduled = self.rules.scheduled().filter_map(|(_, clock)| clock.next_after(now));
        let watch = self.store.next_watch().await?;
        let flow = self.store.next_flow().await?.map(|flow| flow.due);
        Ok(scheduled.chain(group.map(|group| group.due)).chain(watch.map(|watch| watch.due)).chain(flow).min())
    }

    /// Runs a made-up clock from `from` to `to`, through all that comes due: schedules, groups, flows and `absent`.
    /// With no `to`, it runs until no flow is left to wait for, and no group but those that wait for room under a limit.
    pub async fn advance_clock(self, from: Timestamp, to: Option<Timestamp>) -> store::Result<Vec<ReleasedGroup>> {
        let (mut happened, mut fired_through, mut now) = (Vec::new(), from, from);
        let terms = self.watch_terms();
        if !terms.is_empty() {
            self.store.review_watches(terms, from).await?;
        }
        let fired = |rule, time, processed| ReleasedGroup {
            group: Group::empty(rule, time),
            outcome: ReleaseOutcome::Fired,
            processed,
        };
        loop {
            // A test is not upset by the schedules of the user's other files.
            let file = self.stubs.and_then(|stubs| stubs.file.as_ref());
            let is_own = |rule: &crate::rule::Rule| {
                file.is_none_or(|file| rule.span.file.folder.is_none() || rule.span.file.name == *file)
            };
            let times = || {
                self.rules
                    .scheduled()
                    .filter(|(rule, _)| is_own(rule))
                    .filter_map(|(rule, clock)| Some((rule, clock.next_after(fired_through)?)))
            };
            let flow = self.store.next_flow().await?.map(|flow| (flow.due, Due::Flow(flow.id)));
            let group = self.store.next_group(to.is_none()).await?.map(|group| (group.due, Due::Group(group)));
            let watch = self.store.next_watch().await?.map(|watch| (watch.due, Due::Watch(watch)));
            let schedule = times().map(|(_, time)| time).min().map(|time| (time, Due::Schedules));
            let all = flow.into_iter().chain(group).chain(watch.into_iter().chain(schedule).filter(|_| to.is_some()));
            let in_time = all.filter(|(time, _)| *time <= to.unwrap_or(Timestamp::MAX) && *time < Timestamp::MAX);
            let Some((time, due)) = in_time.min_by_key(|(time, _)| *time) else { return Ok(happened) };
            now = now.max(time);
            match due {
                Due::Flow(id) => {
                    let Some(mut turn) = self.take_turn(&id, now).await? else { continue };
                    self.pretend(&id, &mut turn, now).await?;
                    let rule = turn.plan.firings.first().map(|own| own.rule.clone()).unwrap_or_default();
                    happened.push(fired(rule, now, Some(turn)));
                }
                Due::Group(group) => happened.push(self.release(group, time).await?),
                Due::Watch(watch) => {
                    happened.push(fired(watch.rule.clone(), time, self.fire_watch(watch, time).await?))
                }
                Due::Schedules => {
                    for (rule, _) in times().filter(|(_, next)| *next == time).collect::<Vec<_>>() {
                        happened.push(fired(rule.id.clone(), time, Some(self.fire_schedule(rule, time, time).await?)));
                    }
                    fired_through = time;
                }
            }
        }
    }
}

/// What a made-up clock comes to next.
enum Due {
    Flow(String),
    Group(Group),
    Watch(store::Watch),
    Schedules,
}
