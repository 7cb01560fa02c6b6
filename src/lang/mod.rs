//! The small languages inside a rule: paths, conditions, Rhai and templates, over one idea of a value.

mod cache;
pub mod clock;
pub mod condition;
pub mod functions;
pub mod html;
pub mod memory;
pub mod path;
pub mod pattern;
pub mod query;
mod runs;
mod scope;
pub mod script;
pub mod shell;
pub mod template;
pub mod value;

pub use path::FieldPath;
pub use scope::Scope;
