//! denywatch finds the Kubernetes operators that are missing a permission, across a fleet.
//!
//! Its interface is the `denywatch` command and its HTTP API. The library has none of its own.

// Pure: no I/O, and time is an argument.
mod batch;
mod cluster;
mod decode;
mod denial;
mod fix;
mod id;
mod input;
mod limits;
mod operator;
mod pattern;
mod spans;
mod thresholds;
mod time;
mod upgrade;
mod words;

// Storage.
mod metrics;
mod store;

// Services.
mod alert;
mod api;
mod http;
mod ingest;
mod web;

// Entry.
mod cli;
mod config;
mod simulate;

#[cfg(test)]
mod testing;

#[doc(hidden)]
pub use cli::run;
