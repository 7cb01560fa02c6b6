//! Judges a [`Record`]. It knows only what the senders, the mocks and the driver saw, and nothing of the store.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::record::{Call, Fault, FaultKind, Outcome, Record, Service, Trouble};
use super::traffic::{CAP, Event, Flow, LARGEST_BATCH, PACE, PACE_PERIOD, POOL, SLOTS};

pub const LEASE: Duration = Duration::from_secs(20);
/// The store keeps milliseconds of the wall clock, and the record another clock's time.
const CLOCK_SLACK: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Lost,
    Order,
    Repeat,
    Limit,
    /// Something arrived that no event asked for.
    Stray,
}

#[derive(Debug)]
pub struct Complaint {
    pub kind: Kind,
    pub event: usize,
    pub why: String,
}

impl fmt::Display for Complaint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?}: event {} {}", self.kind, self.event, self.why)
    }
}

#[derive(Default)]
pub struct Verdict {
    pub complaints: Vec<Complaint>,
    /// Events that got everywhere they should.
    pub arrived: usize,
    /// Events over the limit that is told to drop them.
    pub dropped: usize,
    /// By the fault that explains them.
    pub repeats: BTreeMap<FaultKind, usize>,
    /// Calls that a stopped process still got out after another had taken its job over.
    pub overtaken: usize,
    pub fullest_pool: usize,
}

pub fn check(record: &Record) -> Verdict {
    let mut checker = Checker { record, verdict: Verdict::default() };
    let calls = checker.expected_calls();
    checker.losses(&calls);
    let calls = checker.repeats(&calls);
    checker.order(&calls);
    checker.limits(&calls);
    checker.verdict
}

struct Checker<'a> {
    record: &'a Record,
    verdict: Verdict,
}

fn grouped<K: Ord, T>(items: impl IntoIterator<Item = (K, T)>) -> BTreeMap<K, Vec<T>> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    items.into_iter().for_each(|(key, item)| groups.entry(key).or_default().push(item));
    groups
}

impl<'a> Checker<'a> {
    fn complain(&mut self, kind: Kind, event: usize, why: String) {
        let rule = self.record.events.get(event).map(|it| format!("({}, key {})", it.event.flow.name(), it.event.key));
        self.verdict.complaints.push(Complaint { kind, event, why: format!("{} {why}", rule.unwrap_or_default()) });
    }

    fn event(&self, call: &Call) -> Event {
        self.record.events[call.events[0]].event
    }

    fn events_by_key(&self, flow: Flow) -> BTreeMap<usize, Vec<usize>> {
        let events = self.record.events.iter().map(|acknowledged| acknowledged.event);
        grouped(events.filter(|event| event.flow == flow).map(|event| (event.key, event.id)))
    }

    /// Those that name events of one key, whose rule calls that service.
    fn expected_calls(&mut self) -> Vec<&'a Call> {
        let record = self.record;
        let place = |id: &usize| record.events.get(*id).map(|known| (known.event.flow, known.event.key));
        let (expected, strays): (Vec<_>, Vec<_>) = record.calls.iter().partition(|call| {
            call.events.first().and_then(place).is_some_and(|(flow, key)| {
                flow.services().contains(&call.service) && call.events.iter().all(|id| place(id) == Some((flow, key)))
            })
        });
        for call in strays {
            self.complain(Kind::Stray, call.events.first().copied().unwrap_or(0), format!("did not ask for {call:?}"));
        }
        expected
    }

    fn losses(&mut self, calls: &[&Call]) {
        let taken = calls.iter().filter(|call| call.outcome == Outcome::Taken);
        let reached = grouped(taken.flat_map(|call| call.events.iter().map(|id| (*id, call.service))));
        for event in self.record.events.iter().map(|acknowledged| acknowledged.event) {
            let has_reached = |service| reached.get(&event.id).is_some_and(|services| services.contains(service));
            match event.flow.services().iter().find(|service| !has_reached(service)) {
                None => self.verdict.arrived += 1,
                Some(_) if event.flow == Flow::Capped => self.verdict.dropped += 1,
                Some(service) => self.complain(Kind::Lost, event.id, format!("never reached {service:?}")),
            }
        }
        for (key, events) in self.events_by_key(Flow::Capped) {
            let (fired, dropped): (Vec<usize>, Vec<_>) = events.iter().partition(|id| reached.contains_key(id));
            if let Some(extra) = fired.get(CAP) {
                self.complain(Kind::Limit, *extra, format!("is over the {CAP} runs of key {key}: {fired:?}"));
            } else if fired.len() < CAP && !dropped.is_empty() {
                self.complain(Kind::Lost, dropped[0], format!("is missing, but key {key} had room: {fired:?}"));
            }
        }
    }

    /// Gives the calls without those that were overtaken, whose place in the order nothing can promise.
    fn repeats(&mut self, calls: &[&'a Call]) -> Vec<&'a Call> {
        let mut earlier = BTreeMap::<(Service, usize), &Call>::new();
        let mut blamed = BTreeMap::<(usize, Service, u32), usize>::new();
        let mut timely = Vec::new();
        for &call in calls {
            let event = call.events[0];
            let before = call.events.iter().find_map(|id| earlier.get(&(call.service, *id)).copied());
            let overtaking = before.and_then(|before| self.fault(|fault| was_overtaken(call, before, fault)));
            if overtaking.is_none() {
                earlier.extend(call.events.iter().map(|id| ((call.service, *id), call)));
                timely.push(call);
            }
            if call.service == Service::Http && call.idempotency_key.is_none() {
                self.complain(Kind::Repeat, event, "came with no idempotency key".into());
            }
            let Some(before) = before else { continue };
            if (&before.idempotency_key, &before.events) != (&call.idempotency_key, &call.events) {
                self.complain(Kind::Repeat, event, format!("came as two jobs: {before:?} and {call:?}"));
            }
            if before.outcome != Outcome::Taken {
                continue;
            }
            // Faults overlap: a process may be killed as it wakes, or take over from one that was. Each has its slots.
            let faults = &self.record.faults;
            let cut_offs = (0..faults.len()).filter(|cause| was_cut_off(before, call, &faults[*cause]));
            let mut causes = (overtaking.map(|cause| (cause, call.service, call.process)).into_iter())
                .chain(cut_offs.map(|cause| (cause, call.service, before.process)));
            let with_room = causes.clone().find(|blame| blamed.get(blame) < Some(&SLOTS));
            let Some(blame @ (cause, ..)) = with_room.or(causes.next()) else {
                self.complain(Kind::Repeat, event, format!("was repeated with no fault: {before:?} and {call:?}"));
                continue;
            };
            let fault = &self.record.faults[cause];
            *self.verdict.repeats.entry(fault.kind).or_default() += 1;
            self.verdict.overtaken += usize::from(overtaking == Some(cause));
            // An attempt keeps its slot until its end is stored, so more than that means a stored end was lost.
            let count = blamed.entry(blame).or_default();
            *count += 1;
            if *count > SLOTS {
                self.complain(Kind::Repeat, event, format!("is repeat {count} for {fault:?}, with {SLOTS} slots"));
            }
        }
        let keys = calls.iter().filter_map(|call| Some((call.idempotency_key.as_ref()?, call.events[0])));
        for (key, events) in grouped(keys) {
            if let Some(other) = events.iter().find(|event| **event != events[0]) {
                self.complain(Kind::Repeat, *other, format!("shares the key {key} with event {}", events[0]));
            }
        }
        timely
    }

    fn fault(&self, fits: impl Fn(&Fault) -> bool) -> Option<usize> {
        self.record.faults.iter().position(fits)
    }

    /// Refused calls count too: a job that is being retried holds up its lane.
    fn order(&mut self, calls: &[&Call]) {
        let lane = |call: &Call| (self.event(call).flow, self.event(call).key, call.service);
        let lanes = grouped(calls.iter().map(|call| (lane(call), *call)).filter(|((flow, ..), _)| flow.is_ordered()));
        let sessions = self.events_by_key(Flow::Agent);
        for ((_, key, service), lane) in lanes {
            for (before, call) in lane.iter().zip(&lane[1..]) {
                if call.events != before.events && call.events.first() <= before.events.last() {
                    self.complain(Kind::Order, call.events[0], format!("came late: {before:?} and then {call:?}"));
                }
            }
            for call in lane.iter().filter(|call| !call.events.is_sorted_by(|a, b| a < b)) {
                self.complain(Kind::Order, call.events[0], format!("leads a shuffled batch: {:?}", call.events));
            }
            for call in lane.iter().filter(|_| service == Service::Model) {
                let due: Vec<_> = sessions[&key].iter().copied().take_while(|id| *id < call.events[0]).collect();
                if call.history != due {
                    self.complain(
                        Kind::Order,
                        call.events[0],
                        format!("had the history {:?}, not {due:?}", call.history),
                    );
                }
            }
            self.at_once(Kind::Order, 1, &lane);
        }
    }

    fn limits(&mut self, calls: &[&Call]) {
        for call in calls {
            let most = if self.event(call).flow == Flow::Batched { LARGEST_BATCH } else { 1 };
            if call.events.len() > most {
                self.complain(Kind::Limit, call.events[0], format!("leads a batch of {}", call.events.len()));
            }
        }
        let of = |flow| calls.iter().copied().filter(|call| self.event(call).flow == flow).collect::<Vec<_>>();
        let (pooled, paced) = (of(Flow::Pooled), of(Flow::Paced));
        self.verdict.fullest_pool = self.at_once(Kind::Limit, POOL, &pooled);
        for of_node in grouped(calls.iter().map(|call| ((call.process, call.service), *call))).values() {
            self.at_once(Kind::Limit, SLOTS, of_node);
        }
        self.pace(&paced);
    }

    /// A limit spaces firings, and their calls may bunch up after an outage. But none can come before its time.
    fn pace(&mut self, calls: &[&Call]) {
        let arrivals = grouped(calls.iter().map(|call| (call.events[0], call.arrived)));
        for events in self.events_by_key(Flow::Paced).values() {
            let mut soonest: Vec<Duration> = Vec::new();
            for (place, id) in events.iter().enumerate() {
                let room = place.checked_sub(PACE).map_or(Duration::ZERO, |earlier| soonest[earlier] + PACE_PERIOD);
                soonest.push(room.max(self.record.events[*id].first_sent));
                if let Some(times) = arrivals.get(id).filter(|times| times[0] + CLOCK_SLACK < room) {
                    self.complain(Kind::Limit, *id, format!("came at {:?}, with no room until {room:?}", times[0]));
                }
            }
        }
    }

    /// Gives the most calls that were surely under way together.
    fn at_once(&mut self, kind: Kind, most: usize, calls: &[&Call]) -> usize {
        let (mut open, mut peak) = (Vec::<(Duration, &Call)>::new(), 0);
        for call in calls {
            open.retain(|(ended, _)| *ended > call.arrived);
            let ended = self.surely_open_until(call);
            if ended <= call.arrived {
                continue;
            }
            open.push((ended, call));
            peak = peak.max(open.len());
            if open.len() > most {
                self.complain(
                    kind,
                    call.events[0],
                    format!("made {} calls at once, over {most}: {open:?}", open.len()),
                );
            }
        }
        peak
    }

    /// A mock learns a moment late that its caller has died or given up.
    fn surely_open_until(&self, call: &Call) -> Duration {
        let has_hung = call.outcome == Outcome::Troubled(Trouble::Hang);
        let ended = if has_hung { call.arrived + (call.ended - call.arrived) / 2 } else { call.ended };
        let own = self.record.faults.iter().filter(|fault| fault.process == Some(call.process));
        own.filter(|fault| fault.kind == FaultKind::Kill || fault.ended > call.arrived)
            .fold(ended, |ended, fault| ended.min(fault.began))
    }
}

/// Whether the fault can have kept the first call's end from being stored.
fn was_cut_off(first: &Call, second: &Call, fault: &Fault) -> bool {
    let (is_hit, began_before_second) = (fault.process == Some(first.process), fault.began < second.arrived);
    began_before_second
        && match fault.kind {
            FaultKind::Kill => is_hit && second.process != first.process,
            // What it had claimed may still go out as it wakes.
            FaultKind::Freeze => is_hit && first.arrived < fault.ended + Duration::from_secs(1),
            // A node keeps an outcome while the store is away, for as long as its lease lasts.
            FaultKind::FullDisk | FaultKind::DatabaseRestart | FaultKind::DatabaseCrash => {
                first.arrived < fault.ended && fault.ended - fault.began > LEASE / 2
            }
            FaultKind::Reload => false,
        }
}

/// Whether the call was on its way when its process was stopped, and another process got there first.
fn was_overtaken(late: &Call, other: &Call, fault: &Fault) -> bool {
    let is_prompt = late.arrived < fault.ended + LEASE / 4;
    fault.process == Some(late.process) && other.process != late.process && fault.began < other.arrived && is_prompt
}
