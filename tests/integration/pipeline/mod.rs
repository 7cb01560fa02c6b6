mod batch_parts;
mod duplicates;
mod freed_keys;
mod loops;
mod routing;
mod schedules;
mod storm;
mod trust;

use crate::support::new_gateway;
