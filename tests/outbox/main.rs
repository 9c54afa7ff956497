//! The real binary against real databases.

#[macro_use]
mod support;

mod figures;
