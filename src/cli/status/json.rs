//! The shape of `status --json`. Scripts rely on it, so it is spelt out apart from the model.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::analysis::verdict::{Concern, Overview, State, Trouble, Verdict};
use crate::model::{Figure, Finding, Kind, Percentiles, Snapshot, SourceError, System};

#[derive(Serialize)]
pub struct Status<'a> {
    time: f64,
    state: State,
    headline: String,
    totals: BTreeMap<State, usize>,
    troubles: &'a [Trouble],
    sources: Vec<Source<'a>>,
    queues: Vec<Queue<'a>>,
}

#[derive(Serialize)]
struct Source<'a> {
    system: System,
    source: &'a str,
    up: bool,
    error: &'a Option<SourceError>,
}

#[derive(Serialize)]
struct Queue<'a> {
    state: State,
    system: System,
    source: &'a str,
    queue: &'a str,
    kind: Kind,
    owner: Option<&'a str>,
    runbook_url: Option<&'a str>,
    up: bool,
    concerns: &'a [Concern],
    backlog: Option<u64>,
    in_flight: Option<u64>,
    scheduled: Option<u64>,
    oldest_age_seconds: Option<f64>,
    objective_age_seconds: Option<f64>,
    age_seconds: Option<Percentiles>,
    dead_letters: Option<u64>,
    new_dead_letters: Option<u64>,
    dead_letter_reasons: BTreeMap<&'a str, u64>,
    dead_letter_oldest_age_seconds: Option<f64>,
    dead_letter_queues: &'a [crate::model::Name],
    inexact: &'a [Figure],
    findings: &'a [Finding],
}

impl<'a> Status<'a> {
    pub fn new(snapshot: &'a Snapshot, overview: &'a Overview, shown: &'a [Verdict]) -> Self {
        let sources = snapshot.sources.iter().map(|source| Source {
            system: source.system,
            source: &source.name,
            up: source.up,
            error: &source.error,
        });
        Self {
            time: snapshot.taken,
            state: overview.state(),
            headline: overview.headline(),
            totals: State::ALL.iter().map(|&state| (state, overview.total(state))).collect(),
            troubles: &overview.troubles,
            sources: sources.collect(),
            queues: shown.iter().map(Queue::new).collect(),
        }
    }
}

impl<'a> Queue<'a> {
    fn new(verdict: &'a Verdict) -> Self {
        let Verdict { source, queue, state, concerns, .. } = verdict;
        let dead = &queue.dead_letters;
        Self {
            state: *state,
            system: source.system,
            source: &source.name,
            queue: &queue.name,
            kind: queue.kind,
            owner: queue.owner.as_deref(),
            runbook_url: queue.runbook_url.as_deref(),
            up: queue.up,
            concerns,
            backlog: queue.backlog,
            in_flight: queue.in_flight,
            scheduled: queue.scheduled,
            oldest_age_seconds: verdict.known_age().map(|age| age.seconds),
            objective_age_seconds: queue.objective_age.map(|age| age.as_secs_f64()),
            age_seconds: queue.percentiles,
            dead_letters: dead.held,
            new_dead_letters: verdict.new_dead_letters(),
            dead_letter_reasons: dead.reasons.iter().map(|(reason, n)| (&**reason, *n)).collect(),
            dead_letter_oldest_age_seconds: dead.oldest_age,
            dead_letter_queues: &queue.routes,
            inexact: &queue.inexact,
            findings: &queue.findings,
        }
    }
}
