//! Tests of the real binary, against real servers. Those that need more than PostgreSQL are ignored
//! by plain `cargo test`; `make test` runs them all.

mod api;
mod browser;
mod demo;
mod files;
mod fix;
mod formats;
mod harness;
mod kafka;
mod monitoring;
mod pages;
mod scan;
mod truth;
mod upgrades;
mod webhook;
