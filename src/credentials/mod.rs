//! Secrets and cloud identities, for brokers and databases alike.

pub mod aws;
pub mod database;
pub mod entra;
mod secret;

pub use secret::read_secret;
