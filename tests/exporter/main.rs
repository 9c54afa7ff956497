//! The exporter's core: configuration, refresh, analysis and HTTP.

mod configuration;
mod ledger;
mod reference;
mod refresh;
mod serving;
