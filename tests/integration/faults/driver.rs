//! Lets the traffic in burst by burst, and strikes in the middle of each.

use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::checker::LEASE;
use super::mocks::Mocks;
use super::node::{Node, limit_files};
use super::plan::{Settings, Step};
use super::record::{Fault, FaultKind, Process, Record, Trouble};
use super::senders::Senders;
use super::traffic;
use crate::support::{Database, Postgres, until};

/// The other nodes look for lapsed leases every 2.5 s.
const FREEZE: Duration = LEASE.saturating_add(Duration::from_secs(3));
/// A queue from which no call has come for so long will not drain.
const STALL: Duration = Duration::from_secs(90);

/// The fields end in this order.
pub struct Run {
    senders: Senders,
    pub nodes: Vec<Node>,
    pub mocks: Mocks,
    database: Option<Database>,
    start: Instant,
    events: usize,
    random: StdRng,
    faults: Vec<Fault>,
    /// Which node, and since when.
    frozen: Option<(usize, Duration)>,
    edition: usize,
}

impl Run {
    /// Three nodes on a database, or else one on SQLite.
    pub fn start(settings: &Settings, database: Option<Database>) -> Self {
        let (start, events) = (Instant::now(), traffic::events(settings.seed, settings.events));
        let mocks = Mocks::start(start, &events);
        let node = |_| {
            let mut node = Node::new(&settings.binary, &mocks.url, database.as_ref());
            node.write_rules(&traffic::rules(&mocks.url, database.is_some(), 0));
            node.launch();
            node
        };
        let nodes: Vec<_> = (0..if database.is_some() { 3 } else { 1 }).map(node).collect();
        let addresses: Vec<_> = nodes.iter().map(|node| node.address.clone()).collect();
        let senders = Senders::start(start, settings.seed, &events, &addresses);
        let (events, random) = (events.len(), StdRng::seed_from_u64(!settings.seed));
        Self { senders, nodes, mocks, database, start, events, random, faults: Vec::new(), frozen: None, edition: 0 }
    }

    /// Returns once every event is acknowledged.
    pub fn send_through(&mut self, steps: &[Step]) {
        // One burst is left for after the last fault.
        let burst = self.events / (steps.len() + 1);
        assert!(burst >= 10, "{} faults need more events than {}", steps.len(), self.events);
        for (number, step) in steps.iter().enumerate() {
            let moment = number * burst + self.random.random_range(burst / 10..=burst * 6 / 10);
            match step {
                // The burst must meet the node as it wakes.
                Step::Thaw => sleep((self.frozen.unwrap().1 + FREEZE).saturating_sub(self.start.elapsed())),
                // Its burst comes once the disk is full, so that there is someone to refuse.
                Step::FullDisk => self.senders.wait_for(number * burst),
                _ => {
                    self.senders.allow((number + 1) * burst);
                    self.senders.wait_for(moment);
                }
            }
            self.fire_schedule(*step, (number + 1) * burst);
        }
        self.senders.allow(self.events);
        self.senders.wait_for(self.events);
    }

    fn fire_schedule(&mut self, step: Step, allowance: usize) {
        match step {
            Step::Kill => self.kill_and_launch(),
            Step::Freeze => self.freeze(),
            Step::Thaw => self.thaw(allowance),
            Step::FullDisk => self.fill_disk(allowance),
            Step::RestartDatabase => self.restart_database(FaultKind::DatabaseRestart, Postgres::stop),
            Step::CrashDatabase => self.restart_database(FaultKind::DatabaseCrash, Postgres::crash),
            Step::Reload => self.reload(),
            Step::Trouble(service, trouble) => {
                let most = if trouble == Trouble::Hang { 2 } else { 6 };
                self.mocks.trouble(service, trouble, self.random.random_range(1..=most));
            }
        }
    }

    /// Waits until the store has nothing more to do. What is missing then is for the checker to say.
    pub fn drain(&mut self) -> Record {
        let mut latest = (self.mocks.count(), Instant::now());
        loop {
            self.nodes.iter_mut().for_each(Node::assert_alive);
            // Twice, because the jobs and the held events are not counted at one moment.
            if self.is_idle() && self.is_idle() {
                break;
            }
            if self.mocks.count() != latest.0 {
                latest = (self.mocks.count(), Instant::now());
            }
            assert!(latest.1.elapsed() < STALL, "the queue does not drain: {}", self.nodes[0].status());
            sleep((self.start.elapsed() / 100).clamp(Duration::from_millis(100), Duration::from_secs(2)));
        }
        let (events, calls) = (self.senders.acknowledged(), self.mocks.calls());
        Record { events, calls, faults: self.faults.clone(), took: self.start.elapsed() }
    }

    fn is_idle(&self) -> bool {
        let status = self.nodes[0].status();
        let has_none = |state| status["jobs"][state].as_u64().unwrap_or(0) == 0;
        status["held"] == 0 && ["queued", "running", "paused"].into_iter().all(has_none)
    }

    fn note(&mut self, kind: FaultKind, process: Option<Process>, began: Duration) {
        self.faults.push(Fault { kind, process, began, ended: self.start.elapsed() });
    }

    fn is_frozen(&self, node: usize) -> bool {
        self.frozen.is_some_and(|(frozen, _)| frozen == node)
    }

    fn pick_node(&mut self) -> usize {
        let awake: Vec<_> = (0..self.nodes.len()).filter(|node| !self.is_frozen(*node)).collect();
        awake[self.random.random_range(0..awake.len())]
    }

    fn linger(&mut self, most_ms: u64) {
        sleep(Duration::from_millis(self.random.random_range(0..=most_ms)));
    }

    pub fn kill(&mut self, node: usize) {
        let began = self.start.elapsed();
        self.nodes[node].kill();
        self.note(FaultKind::Kill, Some(self.nodes[node].process()), began);
    }

    fn kill_and_launch(&mut self) {
        let node = self.pick_node();
        self.linger(20);
        self.kill(node);
        self.linger(200);
        // Now and then once more, while it starts and takes its jobs back.
        if self.random.random_ratio(1, 8) {
            self.nodes[node].spawn();
            self.linger(100);
            self.kill(node);
        }
        self.nodes[node].launch();
    }

    /// The leader and any node by turns, and if possible while it waits for an answer.
    fn freeze(&mut self) {
        let earlier = self.faults.iter().filter(|fault| fault.kind == FaultKind::Freeze).count();
        let any = self.pick_node();
        let leader = || self.nodes.iter().position(|node| node.status()["leader"] == true);
        let node = (earlier % 2 == 0 && self.nodes.len() > 1).then(leader).flatten().unwrap_or(any);
        let (process, asked) = (self.nodes[node].process(), Instant::now());
        while !self.mocks.has_call_from(process) && asked.elapsed() < Duration::from_secs(1) {
            sleep(Duration::from_millis(1));
        }
        self.frozen = Some((node, self.start.elapsed()));
        self.nodes[node].signal(Signal::SIGSTOP);
        // Requests that reach it meanwhile are sent again, and it reads them when it wakes.
        self.linger(100);
        self.nodes[node].set_in_service(false);
    }

    fn thaw(&mut self, allowance: usize) {
        let (node, began) = self.frozen.take().unwrap();
        self.senders.allow(allowance);
        self.nodes[node].write_rules(&self.rules());
        self.nodes[node].signal(Signal::SIGCONT);
        self.nodes[node].set_in_service(true);
        self.note(FaultKind::Freeze, Some(self.nodes[node].process()), began);
    }

    /// The store's disk, until senders have been refused.
    fn fill_disk(&mut self, allowance: usize) {
        let (began, refusals) = (self.start.elapsed(), self.senders.refusals());
        let room = self.random.random_range(0..4096);
        let writers: Vec<u32> = match &self.database {
            Some(database) => {
                let pids = database.sql("SELECT pid FROM pg_stat_activity WHERE pid != pg_backend_pid()");
                pids.lines().map(|pid| pid.parse().unwrap()).collect()
            }
            None => vec![self.nodes[0].pid()],
        };
        assert!(writers.iter().filter(|pid| limit_files(**pid, Some(room))).count() > 0, "prlimit failed");
        self.senders.allow(allowance);
        until("a full disk to be answered with 503", || self.senders.refusals() > refusals);
        self.linger(500);
        match &self.database {
            // It aborts when it cannot write its log, and the limits go with its processes.
            Some(database) => {
                database.server.crash();
                database.server.start();
            }
            None => assert!(limit_files(writers[0], None), "prlimit failed"),
        }
        self.note(FaultKind::FullDisk, None, began);
    }

    fn restart_database(&mut self, kind: FaultKind, stop: fn(&Postgres)) {
        let (began, server) = (self.start.elapsed(), self.database.as_ref().unwrap().server.clone());
        stop(&server);
        self.linger(500);
        server.start();
        self.note(kind, None, began);
    }

    fn rules(&self) -> String {
        traffic::rules(&self.mocks.url, self.database.is_some(), self.edition)
    }

    /// A broken file on one node, then a new edition on one node after another.
    fn reload(&mut self) {
        let (began, unlucky) = (self.start.elapsed(), self.pick_node());
        self.edition += 1;
        self.nodes[unlucky].reload(&format!("{}misspelt{}: true\n", self.rules(), self.edition), "reload refused");
        for node in (0..self.nodes.len()).filter(|node| !self.is_frozen(*node)) {
            self.nodes[node].reload(&self.rules(), "reloaded: ");
        }
        self.note(FaultKind::Reload, None, began);
    }
}
