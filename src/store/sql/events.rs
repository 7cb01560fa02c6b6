//! Accepting an event, and reading one back.

use std::collections::HashSet;

use jiff::Timestamp;
use uuid::Uuid;

use super::{
    Db, first, flows, keys, limits, memory, millis, params, prune, queue, run, signals, stats, storm, troubles, watches,
};
use crate::event::plan::Verdict;
use crate::event::{Event, EventId, Evidence, JobId, Outcome, Payload};
use crate::store::events::Details;
use crate::store::{
    Claim, DedupeKey, EventCommit, EventRecord, FiringReceipt, FiringRecord, KeyDigest, NewJob, Queued, REDELIVERY,
    Receipt, Result, Trouble, TroubleKind,
};

const KEY_SEEN: &str = "its dedupe or idempotency key has been seen";

pub fn accept(db: &Db, commit: &EventCommit) -> Result<Receipt> {
    let EventCommit { event, delivery, part, firings, activity, .. } = commit;
    let now = event.time;
    commit.step.iter().try_for_each(|step| super::sources::step(db, step, now))?;
    let mut first_delivery = None;
    for key in delivery.iter().chain(part.iter().flat_map(|part| &part.key)) {
        first_delivery = first_delivery.or(keys::seen(db, key, now)?);
    }
    let seen = Vec::from_iter(delivery.iter().filter(|_| first_delivery.is_some()).map(|key| key.key));
    let mut pass = Pass::new(db, commit, now);
    let mut receipts = pass.fire_all(commit, &seen)?;
    if let Some(first_delivery) = first_delivery.filter(|_| receipts.iter().all(|receipt| receipt.is_duplicate)) {
        insert_own(db, commit, Evidence { is_duplicate: true, ..event.evidence }, REDELIVERY)?;
        return Ok(Receipt { repeats: first_delivery.first().copied().map(EventId), ..Receipt::default() });
    }

    insert_own(
        db,
        commit,
        receipts.iter().fold(event.evidence, |evidence, receipt| receipt.add_to(evidence)),
        KEY_SEEN,
    )?;
    store_emitted(db, commit, &receipts)?;
    for (firing, receipt) in firings.iter().zip(&mut receipts) {
        if let Some((hold, group)) = firing.hold.as_ref().zip(receipt.group) {
            receipt.is_dropped = limits::is_dropped_at_once(db, hold, group, now)?;
        }
        if receipt.is_dropped && firing.is_awaited {
            firing.dedupe_keys.iter().try_for_each(|key| keys::forget(db, key))?;
        }
    }
    activity.iter().try_for_each(|activity| stats::note_activity(db, activity, now))?;
    event.faulty_rules.iter().for_each(|rule| stats::add(db, now, rule, "errors", 1));
    // A delivery that did nothing is not remembered, so that it can be sent again once a rule is mended.
    let is_taken = |(firing, receipt): (&FiringRecord, &FiringReceipt)| {
        receipt.is_held() && !(receipt.is_dropped && firing.is_awaited) || receipt.has_work()
    };
    let has_work = firings.iter().zip(&receipts).any(is_taken) || !commit.signals.is_empty();
    if seen.is_empty() {
        send_signals(db, commit, now)?;
    }
    let key = part.as_ref().and_then(|part| part.key.as_ref()).or(delivery.as_ref());
    if let Some(key) = key.filter(|_| has_work && seen.is_empty()) {
        pass.remember(key, [event.id.0])?;
    }
    pass.note_faults(commit)?;
    commit.first_turns.iter().try_for_each(|turn| super::flow_turns::commit(db, turn, now).map(drop))?;
    Ok(Receipt { firings: receipts, ..Receipt::default() })
}

/// For an event that is stored already, and was held until now.
pub fn follow(db: &Db, commit: &EventCommit, now: Timestamp) -> Result<Receipt> {
    let mut pass = Pass::new(db, commit, now);
    let firings = pass.fire_all(commit, &[])?;
    store_emitted(db, commit, &firings)?;
    send_signals(db, commit, now)?;
    pass.note_faults(commit)?;
    Ok(Receipt { firings, ..Receipt::default() })
}

fn send_signals(db: &Db, commit: &EventCommit, now: Timestamp) -> Result<()> {
    for (event, signal) in &commit.signals {
        signals::send(db, *event, signal, commit.event.weight, now)?;
    }
    Ok(())
}

fn happened(by: Option<usize>, receipts: &[FiringReceipt]) -> bool {
    by.and_then(|by| receipts.get(by)).is_some_and(|receipt| !receipt.is_duplicate)
}

/// The firings of one commit on their way into the store.
struct Pass<'a> {
    db: &'a Db,
    now: Timestamp,
    remembered: HashSet<KeyDigest>,
    /// The keys of `cancelOn` that the commit's events fit.
    cancels: HashSet<(EventId, &'a str)>,
    room: limits::Room,
}

impl<'a> Pass<'a> {
    fn new(db: &'a Db, commit: &'a EventCommit, now: Timestamp) -> Self {
        let cancels = commit
            .signals
            .iter()
            .filter(|(_, signal)| signal.is_cancel)
            .map(|(event, signal)| (*event, signal.key.as_str()));
        Self { db, now, remembered: HashSet::new(), cancels: cancels.collect(), room: limits::Room::new() }
    }

    /// `seen` holds the delivery's key, if it is a repeat.
    fn fire_all(&mut self, commit: &EventCommit, seen: &[KeyDigest]) -> Result<Vec<FiringReceipt>> {
        let emitter = |firing: &FiringRecord| commit.emitted.get(firing.emitted?)?.1;
        let (mut receipts, mut seen_above): (Vec<FiringReceipt>, Vec<Vec<KeyDigest>>) = Default::default();
        for firing in &commit.firings {
            let mut seen = emitter(firing).and_then(|by| seen_above.get(by)).map_or(seen, Vec::as_slice).to_vec();
            let receipt = self.fire(firing, &mut seen)?;
            if receipt.is_duplicate {
                count_saved(self.db, firing, self.now);
            } else if let Some(rule) = &firing.counts_for {
                stats::add(self.db, self.now, rule, "fired", 1);
            }
            receipts.push(receipt);
            seen_above.push(seen);
        }
        // Work that is done again needs the events that lead to it.
        for (position, firing) in commit.firings.iter().enumerate().rev() {
            if happened(Some(position), &receipts)
                && let Some(above) =
                    emitter(firing).and_then(|by| receipts.get_mut(by)).filter(|above| above.is_duplicate)
            {
                *above = FiringReceipt::default();
            }
        }
        Ok(receipts)
    }

    /// `seen` has the keys above it that were seen before, and is left with those that bind what it emits.
    fn fire(&mut self, firing: &FiringRecord, seen: &mut Vec<KeyDigest>) -> Result<FiringReceipt> {
        let (db, now) = (self.db, self.now);
        let (mut first_jobs, mut new_keys) = (None, Vec::new());
        for key in &firing.dedupe_keys {
            let Some(ids) = keys::seen(db, key, now)? else {
                new_keys.push(key);
                continue;
            };
            first_jobs.get_or_insert(ids);
            seen.push(key.key);
        }
        if keys::may_run(db, &firing.claims, seen, now)? {
            seen.clear();
        }
        let mut due = Vec::new();
        for (position, spec) in firing.specs().enumerate() {
            due.extend(keys::may_run(db, &spec.claims, seen, now)?.then_some(position));
        }
        if !seen.is_empty() && due.is_empty() {
            let first = |(position, id)| Queued { position, id: JobId(id), is_coalesced: true };
            let jobs = first_jobs.into_iter().flatten().enumerate().map(first).collect();
            return Ok(FiringReceipt { is_duplicate: true, jobs, ..FiringReceipt::default() });
        }

        // What `singleton` turns away uses no key and no room under a limit, and may come again.
        if let Some(flow) = firing.flow.as_ref().filter(|_| seen.is_empty())
            && flows::is_skipped(db, flow, &self.cancels)?
        {
            return Ok(FiringReceipt { is_skipped: true, ..FiringReceipt::default() });
        }
        let mut receipt = FiringReceipt::default();
        let passed: Vec<NewJob> = match &firing.hold {
            // One of several actions that is done again goes alone, or its batch would repeat the others.
            Some(hold)
                if !seen.is_empty() && hold.member.own_jobs.len() > 1
                    || limits::passes_at_once(db, hold, &mut self.room, now)? =>
            {
                firing.specs().cloned().map(Into::into).collect()
            }
            Some(hold) => {
                receipt.group = storm::hold(db, hold, now)?;
                Vec::new()
            }
            None => Vec::new(),
        };
        let jobs = if firing.hold.is_some() { &passed } else { &firing.jobs };
        for (position, job) in due.into_iter().filter_map(|position| Some((position, jobs.get(position)?))) {
            receipt.jobs.push(Queued { position, ..queue::enqueue(db, job, now)? });
        }
        if seen.is_empty() {
            self.change_state(firing, &mut receipt)?;
        }

        new_keys.into_iter().try_for_each(|key| self.remember(key, receipt.jobs.iter().map(|job| job.id.0)))?;
        Ok(receipt)
    }

    /// All that a firing does besides its jobs.
    fn change_state(&self, firing: &FiringRecord, receipt: &mut FiringReceipt) -> Result<()> {
        let (db, now) = (self.db, self.now);
        if let Some(flow) = firing.flow.as_ref().filter(|_| receipt.group.is_none()) {
            flows::start(db, flow, now)?;
            receipt.flow = Some(flow.id.clone());
        }
        for (change, provenance) in &firing.memory {
            let outcome = memory::change(db, change, provenance, now)?;
            // A flow hears of its own step's failure.
            if let Some(flow) = &receipt.flow {
                flows::deliver_memory(db, flow, &outcome, now)?;
            } else if let Some((why, rule)) = outcome.as_ref().err().zip(firing.counts_for.as_ref()) {
                troubles::note(db, &Trouble::new(TroubleKind::Error, rule, why, None), now)?;
            }
            receipt.remembered.push(outcome);
        }
        receipt.is_watched = firing.watch.is_some();
        firing.watch.iter().try_for_each(|watch| watches::restart(db, watch))
    }

    fn remember(&mut self, key: &DedupeKey, ids: impl IntoIterator<Item = Uuid>) -> Result<()> {
        self.remembered.insert(key.key);
        keys::remember(self.db, key, ids, self.now)
    }

    /// A rule that erred gets another try from a repeat, though other rules' work has used up the keys.
    fn note_faults(&self, commit: &EventCommit) -> Result<()> {
        let is_bound = |claim: &&Claim| claim.under.is_some_and(|key| self.remembered.contains(&key));
        commit.failed.iter().filter(is_bound).try_for_each(|claim| keys::free(self.db, claim, None, self.now))?;
        commit.troubles.iter().try_for_each(|trouble| troubles::note(self.db, trouble, self.now))
    }
}

fn store_emitted(db: &Db, commit: &EventCommit, receipts: &[FiringReceipt]) -> Result<()> {
    let mut evidence = Vec::from_iter(commit.emitted.iter().map(|(event, _)| event.evidence));
    for (firing, receipt) in commit.firings.iter().zip(receipts) {
        if let Some(own) = firing.emitted.and_then(|position| evidence.get_mut(position)) {
            *own = receipt.add_to(*own);
        }
    }
    let mut emitted = commit.emitted.iter().zip(evidence).filter(|((_, by), _)| happened(*by, receipts));
    emitted.try_for_each(|((event, _), evidence)| insert(db, event, evidence, KEY_SEEN))
}

fn count_saved(db: &Db, firing: &FiringRecord, now: Timestamp) {
    firing
        .specs()
        .filter(|spec| spec.action.name() == "agent")
        .for_each(|spec| stats::add(db, now, &spec.rule, "saved", 1));
}

/// The commit's own event. Of one that is stored in parts, any part that is new says what became of it.
fn insert_own(db: &Db, commit: &EventCommit, evidence: Evidence, why_duplicate: &str) -> Result<()> {
    let (event, outcome) = (&commit.event, evidence.outcome());
    if commit.part.is_some() && super::exists(db, "SELECT 1 FROM events WHERE id = ?", [event.id])? {
        let sql = "UPDATE events SET outcome = ?, reason = ? WHERE id = ? AND outcome = 'duplicate'";
        return run(db, sql, params![<&str>::from(outcome), reason(event, outcome, why_duplicate), event.id]);
    }
    if event.root.is_none() || event.path.is_some() {
        stats::add(db, event.time, "", "events", 1);
    }
    insert(db, event, evidence, why_duplicate)
}

fn reason<'a>(event: &'a EventRecord, outcome: Outcome, why_duplicate: &'a str) -> Option<&'a str> {
    match outcome {
        Outcome::Held => None,
        Outcome::Dropped => Some(flows::SKIPPED),
        Outcome::Duplicate => Some(why_duplicate),
        _ => event.reason.as_deref(),
    }
}

pub fn insert(db: &Db, event: &EventRecord, evidence: Evidence, why_duplicate: &str) -> Result<()> {
    let outcome = evidence.outcome();
    let reason = reason(event, outcome, why_duplicate);
    let EventRecord { id, time, name, path, status, root, parent, rules, details, body, .. } = event;
    prune::grow(db, (details.len() + body.len()) as i64 + prune::ROW_BYTES);
    let sql = "INSERT INTO events (id, time, name, path, status, outcome, root, parent, rules, reason, details, body)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let (time, outcome) = (millis(*time), <&str>::from(outcome));
    run(db, sql, params![id, time, name, path, status, outcome, root, parent, rules, reason, details, &**body])
}

pub fn find(db: &Db, id: EventId) -> Result<Option<Event>> {
    let sql = "SELECT time, name, details, body FROM events WHERE id = ? AND details != ''";
    let row: Option<(i64, String, String, Vec<u8>)> = first(db, sql, [id], |row| row.tuple())?;
    row.map(|(millis, name, details, body)| decode_event(id, super::time(millis), name, &details, &body)).transpose()
}

pub fn unpack(body: &[u8]) -> Result<Vec<u8>> {
    Ok(lz4_flex::block::decompress_size_prepended(body).map_err(<serde_json::Error as serde::de::Error>::custom)?)
}

pub fn decode_event(id: EventId, time: Timestamp, name: String, details: &str, body: &[u8]) -> Result<Event> {
    let Details::<serde::de::IgnoredAny> { request, lineage, agent_id, session_key, turn, is_replay, format, .. } =
        serde_json::from_str(details)?;
    let (request, lineage) = (request.into_owned(), lineage.into_owned());
    let payload = Payload::parse_later(unpack(body)?.into())?.with_format(format);
    Ok(Event { id, name, time, payload, request, lineage, agent_id, session_key, turn, is_replay })
}

pub fn decode(id: EventId, time: Timestamp, name: String, details: &str, body: &[u8]) -> Result<(Event, Vec<Verdict>)> {
    Ok((decode_event(id, time, name, details, body)?, serde_json::from_str::<Details<Vec<Verdict>>>(details)?.verdicts))
}
