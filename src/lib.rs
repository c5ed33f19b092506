//! A rate-limit decision service. `docs/architecture.md` has the map.
//!
//! Each module imports only from those that are declared after it.

pub mod cli;

pub mod service;

mod grpc;
mod http;

mod edge;
mod telemetry;

pub mod settings;

mod limiter;

mod catalog;
mod counter;

mod access;
mod metrics;
pub mod rule;

pub mod request;

pub mod algorithm;

pub mod clock;
mod files;
pub mod invalid;
mod lanes;
mod tls;

#[cfg(test)]
mod testing;
