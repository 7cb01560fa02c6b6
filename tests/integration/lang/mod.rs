pub mod expressions;
pub mod parsers;
mod properties;
