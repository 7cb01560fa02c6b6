//! Which jobs get the free slots. Each party takes its turn, so that no backlog and no target that hangs holds up the others.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::jobs::select_jobs;
use super::lease::{self, pool_name};
use super::{Db, ToCell, first, first_due_by, millis, params, run, time, value};
use crate::store::job_memory::JobMemory;
use crate::store::slots::Slots;
use crate::store::{Capacity, Claimed, Party, Result};

/// When another node is deciding about the same rule's places.
const BUSY_WAIT: Duration = Duration::from_millis(20);

/// One claim under way.
struct Claiming<'a> {
    db: &'a Db,
    node: &'a str,
    now: Timestamp,
    /// How many jobs are running, by party and by target.
    load: HashMap<&'a str, usize>,
    /// The same, by queue and rule.
    load_of_rules: HashMap<(&'a str, &'a str), usize>,
    memory: &'a mut JobMemory,
    claimed: Claimed,
}

pub(in crate::store) fn claim(db: &Db, node: &str, slots: &mut Slots, now: Timestamp) -> Result<Claimed> {
    let waiting = super::times(db, first_due_by!("party", "jobs INDEXED BY jobs_ready", "state = 'ready'"))?;
    let waiting = Vec::from_iter(waiting.into_iter().map(|(party, due)| (Party(party.into()), due)));
    let claimed = Claimed { jobs: Vec::new(), next_due: None };
    let memory = &mut slots.memory;
    memory.wanted.retain(|party, _| waiting.iter().any(|(waiting, _)| waiting == party));
    let mut claiming = Claiming { db, node, now, load: HashMap::new(), load_of_rules: HashMap::new(), memory, claimed };
    slots.taken.iter().for_each(|(party, jobs)| claiming.count(party, *jobs));
    for capacity @ Capacity { queue, total, .. } in &slots.capacity {
        let taken: usize = slots.taken.iter().filter(|(party, _)| party.is_of(*queue)).map(|(_, jobs)| jobs).sum();
        let own = waiting.iter().filter(|(party, _)| party.is_of(*queue));
        let (mut due, later): (Vec<_>, Vec<_>) = own.partition(|(_, due)| *due <= now);
        later.into_iter().for_each(|(_, due)| claiming.look_again(*due));
        let of_other_queues = claiming.claimed.jobs.len();
        loop {
            let taken = taken + claiming.claimed.jobs.len() - of_other_queues;
            due.retain(|(party, _)| claiming.room(party, capacity, taken) > 0);
            let rank = |(party, due): &(Party, Timestamp)| {
                (claiming.load(party.target()), claiming.load(&party.0), slots.served.get_index_of(party), *due)
            };
            let Some((position, (party, _))) = due.iter().copied().enumerate().min_by_key(|(_, waiting)| rank(waiting))
            else {
                break;
            };
            let share = (total.saturating_sub(taken) / due.len()).clamp(1, claiming.room(party, capacity, taken));
            if !claiming.take(party, share)? {
                due.remove(position);
            }
        }
    }
    Ok(claiming.claimed)
}

impl<'a> Claiming<'a> {
    fn load(&self, name: &str) -> usize {
        self.load.get(name).copied().unwrap_or(0)
    }

    /// How many more jobs a party may start. Where targets share the slots, a target takes one only while it has fewer
    /// than are free, and a rule fewer than twice that. A party with nothing running may take a spare one, of which there
    /// are as many again. So many that hang still leave room for a sound one, even at the same target.
    fn room(&self, party: &Party, &Capacity { total, per_target, .. }: &Capacity, taken: usize) -> usize {
        let (of_target, free) = (self.load(party.target()), total.saturating_sub(taken));
        if per_target == total {
            return free;
        }
        let of_rule = self.load_of_rules.get(&party.owner()).copied().unwrap_or(0);
        let fair = free.saturating_sub(of_target).div_ceil(2).min((2 * free).saturating_sub(of_rule).div_ceil(3));
        let has_spare = of_target < 2 * per_target && of_rule < (2 * total).saturating_sub(taken);
        per_target.saturating_sub(of_target).min(fair).max(usize::from(has_spare && self.load(&party.0) == 0))
    }

    fn count(&mut self, party: &'a Party, jobs: usize) {
        *self.load_of_rules.entry(party.owner()).or_default() += jobs;
        for name in [&party.0, party.target()] {
            *self.load.entry(name).or_default() += jobs;
        }
    }

    fn look_again(&mut self, due: Timestamp) {
        self.claimed.next_due = Some(self.claimed.next_due.map_or(due, |known| known.min(due)));
    }

    /// Leases up to so many of a party's jobs. Whether it may have more that are due.
    fn take(&mut self, party: &'a Party, most: usize) -> Result<bool> {
        let (db, now) = (self.db, self.now);
        if self.memory.wanted.get(party).is_some_and(|weight| !self.memory.has_room(party, *weight)) {
            return Ok(false);
        }
        // Those behind a large job are likely large too, and would be read in vain.
        let most = if self.memory.wanted.remove(party).is_some() { 1 } else { most };
        let sql = db.pick(
            select_jobs!("WHERE state = 'ready' AND party = ? AND due <= ? ORDER BY due, seq LIMIT ?"),
            select_jobs!(
                "WHERE state = 'ready' AND party = ? AND due <= ? ORDER BY due, seq LIMIT ? FOR UPDATE SKIP LOCKED"
            ),
        );
        let mut ready = Vec::new();
        db.each(sql, &params![&*party.0, millis(now), most as i64].map(ToCell::cell), &mut |row| {
            let weight = lease::weight(party, row)?;
            if !self.memory.has_room(party, weight) {
                self.memory.wanted.insert(party.clone(), weight);
                return Ok(false);
            }
            self.memory.take(party, weight);
            ready.push(lease::candidate(row)?);
            Ok(true)
        })?;
        let has_more = ready.len() == most;
        for next in ready {
            match next.job.spec.pacing.concurrency.map(|most| (&next.job.spec.rule, most)) {
                Some((rule, _)) if !db.try_lock(&pool_name(rule))? => {
                    self.look_again(now + BUSY_WAIT);
                    return Ok(false);
                }
                Some((rule, most)) if running(db, rule)? >= most => {
                    self.memory.give_back(party, next.weight);
                    run(db, "UPDATE jobs SET state = 'held' WHERE seq = ?", [next.seq])?
                }
                _ => {
                    self.claimed.jobs.push(lease::lease(db, self.node, next, 1, now)?);
                    self.count(party, 1);
                }
            }
        }
        if !has_more {
            let sql = "SELECT due FROM jobs WHERE state = 'ready' AND party = ? AND due > ? ORDER BY due LIMIT 1";
            let next = first(db, sql, params![&*party.0, millis(now)], |row| row.get(0).map(time))?;
            next.into_iter().for_each(|due| self.look_again(due));
        }
        Ok(has_more)
    }
}

fn running(db: &Db, rule: &str) -> Result<u32> {
    let sql = "SELECT count(*) FROM jobs WHERE state = 'running' AND rule = ? AND concurrency IS NOT NULL";
    Ok(value(db, sql, [rule])?.unwrap_or(0))
}
