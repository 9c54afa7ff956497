//! The one catalogue of metrics, and encoding a snapshot.

pub mod catalogue;
mod encode;
mod process;
mod reference;

pub use encode::{Format, encode};
pub use reference::reference;
