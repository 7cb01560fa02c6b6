//! All that a run saw from the outside. Times count from the run's start.

use std::time::Duration;

use super::traffic::Event;

/// One launch of one node. No two share a number.
pub type Process = u32;

#[derive(Default)]
pub struct Record {
    /// Every acknowledged event, at the place that its id names.
    pub events: Vec<Acknowledged>,
    /// In the order of arrival.
    pub calls: Vec<Call>,
    pub faults: Vec<Fault>,
    pub took: Duration,
}

#[derive(Clone)]
pub struct Acknowledged {
    pub event: Event,
    pub first_sent: Duration,
    pub resends: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    Model,
    Chat,
    Http,
}

impl Service {
    pub const ALL: [Self; 3] = [Self::Model, Self::Chat, Self::Http];
}

#[derive(Clone, Debug)]
pub struct Call {
    pub service: Service,
    pub process: Process,
    /// Several for a batch.
    pub events: Vec<usize>,
    pub idempotency_key: Option<String>,
    /// For the model: the events whose replies are in the session's history.
    pub history: Vec<usize>,
    pub arrived: Duration,
    /// Before the answer leaves, so the caller was still waiting then.
    pub ended: Duration,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It had its effect, whether or not the caller heard so.
    Taken,
    Troubled(Trouble),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    Hang,
    Failure,
    RateLimit,
}

impl Trouble {
    pub const ALL: [Self; 3] = [Self::Hang, Self::Failure, Self::RateLimit];
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: FaultKind,
    /// The one that was killed or frozen.
    pub process: Option<Process>,
    pub began: Duration,
    pub ended: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FaultKind {
    Kill,
    Freeze,
    FullDisk,
    DatabaseRestart,
    DatabaseCrash,
    Reload,
}
