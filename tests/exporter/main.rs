//! The exporter's core: configuration, refresh, analysis and HTTP.

mod configuration;
mod golden;
mod ledger;
mod reference;
mod refresh;
mod serving;
