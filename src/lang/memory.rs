//! What `recall` reads. Evaluation stays pure: it notes the keys that it lacks, and is run again with their values.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use serde_json::{Number, Value};

use crate::event::Provenance;
use crate::event::flow::{MemoryChange, MemoryChangeKind};

/// The part of the memory that one event's evaluation has asked for.
#[derive(Default)]
pub struct Recalled {
    /// `None` for a key that has no value.
    pub known: HashMap<String, Option<(Value, Provenance)>>,
    pub missing: BTreeSet<String>,
    /// What the firings so far will change, which later ones see.
    planned: HashMap<String, Vec<(MemoryChangeKind, Provenance)>>,
    /// That of the values that the present firing has read.
    read: Option<Provenance>,
}

thread_local! {
    /// Neither Rhai nor Handlebars passes a context of ours to a function.
    static CURRENT: RefCell<Option<Recalled>> = const { RefCell::new(None) };
}

impl Recalled {
    /// Lets `recall` read this during `work`.
    pub fn lend<T>(&mut self, work: impl FnOnce() -> T) -> T {
        CURRENT.set(Some(std::mem::take(self)));
        let result = work();
        *self = Self { read: None, planned: HashMap::new(), ..CURRENT.take().unwrap_or_default() };
        result
    }
}

pub fn recall(key: String) -> Value {
    CURRENT
        .with_borrow_mut(|current| {
            let current = current.as_mut()?;
            let Some(known) = current.known.get(&key) else {
                current.missing.insert(key);
                return None;
            };
            let changes = current.planned.get(&key).into_iter().flatten();
            let (value, provenance) = changes.fold(known.clone(), changed)?;
            current.read.get_or_insert(Provenance::OWNER).absorb(&provenance);
            Some(value)
        })
        .unwrap_or_default()
}

fn changed(
    stored: Option<(Value, Provenance)>,
    (kind, by): &(MemoryChangeKind, Provenance),
) -> Option<(Value, Provenance)> {
    match kind {
        MemoryChangeKind::Set(value) => Some((value.clone(), by.clone())),
        MemoryChangeKind::Forget => None,
        MemoryChangeKind::Add(amount) => {
            let mut provenance = by.clone();
            stored.iter().for_each(|(_, stored)| provenance.absorb(stored));
            sum(stored.as_ref().map(|(value, _)| value), amount).map_or(stored, |sum| Some((sum, provenance)))
        }
    }
}

/// Lets the event's later firings see a change.
pub fn plan(change: &MemoryChange, by: &Provenance) {
    CURRENT.with_borrow_mut(|current| {
        let Some(Recalled { known, planned, .. }) = current else { return };
        let changes = planned.entry(change.key.clone()).or_default();
        changes.push((change.kind.clone(), by.clone()));
        // So that reading it costs the same after any number of items.
        if let Some(stored) = known.get(&change.key) {
            let now = changes.iter().fold(stored.clone(), changed);
            *changes = vec![
                now.map_or((MemoryChangeKind::Forget, by.clone()), |(value, by)| (MemoryChangeKind::Set(value), by)),
            ];
        }
    });
}

/// Whole numbers stay whole as long as they fit. An error says what is wrong with the stored value.
pub fn sum(stored: Option<&Value>, amount: &Number) -> Result<Value, &'static str> {
    let stored = stored.map_or(Some(0.into()), super::value::number).ok_or("holds no number to add to")?;
    let whole = stored.as_i64().zip(amount.as_i64()).and_then(|(stored, amount)| stored.checked_add(amount));
    let sum = whole.map(Number::from).or_else(|| Number::from_f64(stored.as_f64()? + amount.as_f64()?));
    sum.map(Value::from).ok_or("would grow too large")
}

/// Starts a new firing.
pub fn forget_reads() {
    restore_reads(None);
}

/// Goes on with a firing, given what [`outside_reads`] said when it was left.
pub fn restore_reads(read: Option<Provenance>) {
    CURRENT.with_borrow_mut(|current| current.as_mut().map(|current| current.read = read));
}

/// The provenance of the outside text that the present firing has recalled, if any.
pub fn outside_reads() -> Option<Provenance> {
    CURRENT.with_borrow(|current| current.as_ref()?.read.clone().filter(Provenance::is_external))
}
