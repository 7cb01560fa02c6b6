//! What rules did or would do, in the forms that people and tests read.

pub mod account;
pub mod as_test;
mod dry_run;
mod report;
pub mod sample;
pub mod views;

pub use dry_run::dry_run;
pub use report::{Report, ReportedAction, ReportedMiss};
