//! Hooks and webhooks for an AI agent. Every event takes one path: rules turn it into a plan, the store commits the
//! plan, and workers perform it. A module imports only from those listed before it in `docs/architecture.md`.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod agent;
mod app;
mod audit;
mod budget;
pub mod channel;
mod chat;
pub mod cli;
pub mod config;
pub mod diag;
pub mod document;
mod effect;
pub mod event;
pub mod explain;
#[deny(clippy::indexing_slicing)]
pub mod inbound;
pub mod js;
pub mod lang;
mod log;
mod metrics;
pub mod pipeline;
mod remote;
pub mod rule;
mod server;
mod source;
mod spool;
#[deny(clippy::indexing_slicing)]
pub mod store;
mod tls;
mod worker;

/// The parsers that lie in private modules, for the fuzzer.
pub mod parsers {
    pub use crate::agent::model::scaffolding;
    pub use crate::effect::fetch::Page;
    pub use crate::effect::github::cut;
    pub use crate::effect::imap::{Fetched, names};
    pub use crate::js::worker::{compile, json};
    pub use crate::source::feed::Feed;
    pub use crate::source::imap::mail;
    pub use crate::source::list::PageReader;
}

/// A regex that is written in the source, compiled on first use. Those that every start needs avoid `\w`, whose
/// Unicode tables take half a millisecond to compile.
#[macro_export]
macro_rules! pattern {
    ($source:literal) => {
        $crate::pattern!(regex::Regex, $source)
    };
    (bytes $source:literal) => {
        $crate::pattern!(regex::bytes::Regex, $source)
    };
    ($kind:ty, $source:literal) => {{
        #[allow(clippy::expect_used, reason = "clippy checks a literal regex")]
        static PATTERN: std::sync::LazyLock<$kind> =
            std::sync::LazyLock::new(|| <$kind>::new($source).expect("a literal regex"));
        &*PATTERN
    }};
}
