//! What a transaction must have to itself. SQLite has one writer anyway; PostgreSQL takes a lock for each name.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

/// Names share locks, so that no transaction can fill the server's table of them.
const LOCKS: u16 = 2048;
const MAX_HELD: usize = 128;

/// All of a transaction's locks are taken at its start and in order, so two never wait for each other.
pub enum LockSet {
    /// For a write that may run beside any other.
    Nothing,
    /// The list of nodes, which no other write touches.
    Nodes,
    Only(BTreeSet<u16>),
    Everything,
}

impl Default for LockSet {
    fn default() -> Self {
        Self::Only(BTreeSet::new())
    }
}

impl LockSet {
    /// The same on every node, whatever its version.
    pub fn lock_of(name: impl AsRef<[u8]>) -> u16 {
        let [low, high, ..]: [u8; 32] = Sha256::digest(name).into();
        u16::from_le_bytes([low, high]) % LOCKS
    }

    pub fn add(&mut self, name: impl AsRef<[u8]>) {
        self.absorb(&Self::Only([Self::lock_of(name)].into()));
    }

    pub fn absorb(&mut self, other: &Self) {
        match (&mut *self, other) {
            (_, Self::Nothing) => {}
            (Self::Nothing | Self::Nodes, Self::Nodes) => *self = Self::Nodes,
            (Self::Nothing, Self::Only(more)) => *self = Self::Only(more.clone()),
            (Self::Only(locks), Self::Only(more)) if locks.len() + more.len() <= MAX_HELD => locks.extend(more),
            _ => *self = Self::Everything,
        }
    }
}
