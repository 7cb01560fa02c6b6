//! Rules with `steps`, and the keys that remember, count and miss. What needs no process is in `rules/` and `fixtures/examples`.

mod load_errors;
mod memory;
mod steps;
mod trying;
mod typed;
mod waits;

use crate::support::new_gateway;
