//! The real binary, over real sockets, with its real store. Only remote services are mocked, on loopback.
//! The folders are those of `src/`.

mod support;

mod agent;
mod app;
mod channel;
mod chat;
mod cli;
mod config;
mod diag;
mod docs;
mod effect;
mod faults;
mod flow;
mod inbound;
mod js;
mod lang;
mod on_postgres;
mod pipeline;
mod rule;
mod server;
mod source;
mod store;
mod worker;
