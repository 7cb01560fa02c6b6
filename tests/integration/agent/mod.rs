mod approvals;
mod external;
mod fallback;
mod heartbeat;
mod lobster;
mod models;
mod privacy;
mod run;
mod sessions;
mod tools;
mod upstream;

use crate::support::new_gateway;
