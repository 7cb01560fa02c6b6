mod backup;
mod parts;
mod postgres;
mod queries;
mod queue;
mod retention;
mod sqlite;

use crate::support::new_gateway;
