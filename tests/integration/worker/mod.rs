mod bounds;
mod durability;
mod fairness;
mod isolation;
mod jobs;
mod notices;
mod outputs;
mod unreadable;

use crate::support::new_gateway;
