//! The real binary against real databases.

#[macro_use]
mod support;

mod commands;
mod conditions;
mod faults;
mod figures;
mod load;
mod postgres;
mod presets;
mod property;
mod replicas;
mod sign_in;
mod strings;
