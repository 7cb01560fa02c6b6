mod durability;
mod jobs;
mod unreadable;

use crate::support::new_gateway;
