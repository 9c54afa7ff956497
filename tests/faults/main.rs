//! The real binary while its sources and identities misbehave. docs/faults.md has the method.

mod leaks;
mod seeded;
mod sign_in;
mod verdict;
