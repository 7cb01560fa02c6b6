//! What `recall` reads. Evaluation stays pure: it notes the keys that it lacks, and is run again with their values.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::event::Provenance;

/// The part of the memory that one event's evaluation has asked for.
#[derive(Default)]
pub struct Recalled {
    /// `None` for a key that has no value.
    pub known: HashMap<String, Option<(Value, Provenance)>>,
    pub missing: BTreeSet<String>,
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
        *self = Self { read: None, ..CURRENT.take().unwrap_or_default() };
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
            let (value, provenance) = known.as_ref()?;
            current.read.get_or_insert(Provenance::OWNER).absorb(provenance);
            Some(value.clone())
        })
        .unwrap_or_default()
}

/// Starts a new firing.
pub fn forget_reads() {
    CURRENT.with_borrow_mut(|current| current.iter_mut().for_each(|current| current.read = None));
}

/// The provenance of the outside text that the present firing has recalled, if any.
pub fn outside_reads() -> Option<Provenance> {
    CURRENT.with_borrow(|current| current.as_ref()?.read.clone().filter(Provenance::is_external))
}
