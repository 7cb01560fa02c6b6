//! The real binary, over real sockets, with its real store. Only remote services are mocked, on loopback.

mod support;

mod actions;
mod agent;
mod bad_input;
mod config;
mod conformance;
mod diagnostics;
mod docs;
mod duplicates;
mod durability;
mod endpoints;
mod first_start;
mod github;
mod heartbeat;
mod jobs;
mod js_runtime;
mod language;
mod models;
mod outside_text;
mod properties;
mod reload;
mod routing;
mod rules_cli;
mod store;
mod telegram;
