//! Pure functions of the previous state, a reading and the time: counters, owners, objectives,
//! audit and the verdict. Nothing here does I/O or reads a clock.

pub mod audit;
mod growth;
mod history;
mod ledger;
mod names;
mod queue;
mod routes;
pub mod verdict;

pub use ledger::Ledger;
