//! The one worst-first verdict, which the status page and the commands share: which queue, since
//! when, how bad, whose, why, and whether it is getting better.

mod advice;
mod concerns;
mod figures;
mod overview;
mod trouble;
pub mod words;

pub use advice::{ADVICE, Advice, Concern};
pub use figures::Shown;
pub use overview::{Filter, Overview};
pub use trouble::Trouble;

use std::cmp::Ordering;

pub use crate::model::State;
use crate::model::{Alerts, QueueReport, SourceReport};

/// What to make of one queue.
pub struct Verdict<'a> {
    pub source: &'a SourceReport,
    pub queue: &'a QueueReport,
    pub state: State,
    /// Worst first.
    pub concerns: Vec<Concern>,
    /// Unix seconds.
    now: f64,
}

impl<'a> Verdict<'a> {
    pub fn new(source: &'a SourceReport, queue: &'a QueueReport, now: f64) -> Self {
        let mut verdict = Self { source, queue, state: State::Ok, concerns: Vec::new(), now };
        let worst_allowed = match queue.alerts {
            Alerts::Page => State::Page,
            Alerts::Ticket => State::Ticket,
            Alerts::Off => State::Off,
        };
        let mut concerns = concerns::of(&verdict);
        concerns.sort_by(|a, b| a.state.cmp(&b.state).then(b.weight.total_cmp(&a.weight)));
        concerns.iter_mut().for_each(|concern| concern.state = concern.state.max(worst_allowed));
        verdict.state = concerns.first().map_or(State::Ok.max(worst_allowed), |worst| worst.state);
        verdict.concerns = concerns;
        verdict
    }

    /// Within a state, the queue furthest past its objective comes first. Healthy queues follow by
    /// how near they are to it.
    fn worst_first(&self, other: &Self) -> Ordering {
        let weight = |verdict: &Self| match verdict.concerns.first() {
            Some(worst) => worst.weight,
            None => verdict.share_of_objective().unwrap_or(0.0),
        };
        let size = |verdict: &Self| {
            verdict.queue.backlog.max(verdict.queue.dead_letters.held).unwrap_or(0)
        };
        (self.state.cmp(&other.state))
            .then_with(|| weight(other).total_cmp(&weight(self)))
            .then_with(|| size(other).cmp(&size(self)))
    }
}
