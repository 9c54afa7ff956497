//! Rate limits, back-off and cost, shared by all sources.

mod allowance;
mod backoff;
mod meter;
mod rate;

pub use allowance::Allowance;
pub use backoff::Backoff;
pub use meter::Meter;
pub use rate::{Permit, SharedRate};
