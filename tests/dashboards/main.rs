//! The shipped dashboards: their JSON, and their queries in a real Prometheus.

mod common;
mod demo;
mod figures;
mod lint;
mod navigation;
mod source;
mod states;
