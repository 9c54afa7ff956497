//! The simulated Service Bus must earn trust before anything is tested against it.

mod broker;
mod links;
mod official_sdk;
mod recordings;
