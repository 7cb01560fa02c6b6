mod duplicates;
mod loops;
mod routing;
mod schedules;
mod storm;
mod trust;

use crate::support::new_gateway;
