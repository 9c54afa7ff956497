//! A Prometheus exporter for the path that a business message takes: outbox table, broker,
//! consumer, dead-letter queue.
//!
//! Data flows one way: a scrape starts a [`refresh`], [`sources`] return readings, [`analysis`]
//! turns them into a snapshot, and [`metrics`], [`web`] and [`cli`] show it.

pub mod analysis;
pub mod cli;
pub mod config;
pub mod credentials;
pub mod metrics;
pub mod model;
pub mod refresh;
pub mod sources;
pub mod web;
