//! Which faults a run meets, in which order. The seed decides that; the scheduler decides what they interrupt.

use std::borrow::Cow;

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use super::record::{Service, Trouble};

/// How many other faults the remaining nodes meet while one is frozen.
const DURING_A_FREEZE: usize = 18;

pub struct Settings {
    pub seed: u64,
    pub kills: usize,
    pub events: usize,
    pub binary: Cow<'static, str>,
}

impl Settings {
    pub const SHORT: Self =
        Self { seed: 1, kills: 6, events: 800, binary: Cow::Borrowed(env!("CARGO_BIN_EXE_openclaw")) };

    pub fn long() -> Self {
        let set = |name: &str| std::env::var(format!("OPENCLAW_FAULTS_{name}")).ok();
        let number = |name, usual| set(name).map_or(usual, |text| text.parse().expect(name));
        // Nodes start in folders of their own.
        let absolute = |path| std::fs::canonicalize(path).expect("BINARY").display().to_string().into();
        Self {
            seed: number("SEED", 1) as u64,
            kills: number("KILLS", 200),
            events: number("EVENTS", 100_000),
            binary: set("BINARY").map_or(Self::SHORT.binary, absolute),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Kill,
    Freeze,
    Thaw,
    FullDisk,
    RestartDatabase,
    CrashDatabase,
    Reload,
    Trouble(Service, Trouble),
}

/// Rounds of at most 40 kills, each with every other fault.
pub fn steps(settings: &Settings, is_shared: bool) -> Vec<Step> {
    let mut random = StdRng::seed_from_u64(settings.seed);
    let rounds = settings.kills.div_ceil(40).max(1);
    let round = |number| {
        let kills = (settings.kills + number) / rounds;
        let mut steps = vec![Step::Kill; kills];
        for _ in 0..kills.div_ceil(20).max(1) {
            steps.extend([Step::FullDisk, Step::Reload]);
            steps.extend([Step::RestartDatabase, Step::CrashDatabase].into_iter().filter(|_| is_shared));
        }
        steps.extend(Service::ALL.into_iter().flat_map(|at| Trouble::ALL.map(|trouble| Step::Trouble(at, trouble))));
        steps.shuffle(&mut random);
        steps.insert(if is_shared { DURING_A_FREEZE.min(steps.len()) } else { 0 }, Step::Thaw);
        steps.insert(0, Step::Freeze);
        steps
    };
    (0..rounds).flat_map(round).collect()
}
