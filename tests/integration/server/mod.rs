mod admin;
mod conformance;
mod inspector;
mod metrics;
