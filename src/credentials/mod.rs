//! Secrets and cloud identities, for brokers and databases alike.

mod secret;

pub use secret::read_secret;
