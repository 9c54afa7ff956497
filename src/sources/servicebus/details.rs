//! One round of peeks: ages on their share of the credits, and beside them the rest, stalest first.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::ServiceBus;
use super::credits::Share;
use super::inventory::Known;
use super::scan::dead_letters::Ledger;
use super::visit::{Memory, Surveyed, Visit};
use crate::model::{Kind, Name};
use crate::sources::{Sink, Wanted};

const AGE_CONCURRENCY: usize = 16;
const REST_CONCURRENCY: usize = 8;

/// What is remembered of one entity between rounds.
#[derive(Default)]
pub struct Watch {
    /// What was learnt holds for this creation time and role alone.
    identity: (Option<i64>, Kind),
    /// The broker's time when it last held nothing.
    empty_at: Option<i64>,
    /// Most entities never hold anything when they are read, and need none.
    history: Option<Box<History>>,
}

#[derive(Default)]
struct History {
    memory: Memory,
    surveyed: Option<Surveyed>,
    ledger: Ledger,
    /// When flow, the survey and dead letters last had their turn.
    turns: [Option<Duration>; 3],
}

impl Watch {
    /// Takes the latest counts, and says whether there is anything to peek at or keep up to date.
    fn update(&mut self, known: &Known, kind: Kind, watched_since: i64) -> bool {
        let created = known.entity.created;
        if self.identity != (created, kind) {
            let empty_at = created.filter(|created| *created > watched_since);
            *self = Self { identity: (created, kind), empty_at, history: None };
        }
        if known.entity.is_empty() {
            self.empty_at = Some(known.seen_at);
        } else if self.history.is_none() {
            let history = self.history.insert(Box::default());
            if let Some(empty_at) = self.empty_at {
                history.ledger.confirm_empty(empty_at);
                history.memory.was_empty.set(true);
            }
        }
        self.history.is_some()
    }
}

enum Job<'a> {
    Flow,
    Survey(&'a mut Option<Surveyed>),
    DeadLetters(&'a mut Ledger),
}

pub async fn read(
    bus: &ServiceBus,
    watches: &mut HashMap<Name, Watch>,
    queues: &[Wanted],
    sink: &dyn Sink,
) {
    let clock = &bus.namespace.clock;
    let deadline = clock.uptime() + bus.namespace.working_time();
    bus.peeker.begin_round(|path| bus.inventory.get(path).is_some()).await;
    watches.retain(|name, _| bus.inventory.get(name).is_some());
    let mut wanted = HashMap::new();
    for queue in queues.iter().filter(|queue| queue.kind != Kind::Topic) {
        let Some(known) = bus.inventory.get(&queue.queue) else { continue };
        let watch = watches.entry(queue.queue.clone()).or_default();
        if watch.update(&known, queue.kind, clock.at(bus.opened)) {
            wanted.insert(&queue.queue, (queue, known));
        }
    }

    let mut visits = Vec::new();
    let mut jobs = Vec::new();
    for (name, watch) in watches.iter_mut() {
        let Some(((queue, known), history)) = wanted.remove(name).zip(watch.history.as_deref_mut())
        else {
            continue;
        };
        let History { memory, surveyed, ledger, turns } = history;
        let visit = Visit::new(bus, sink, queue, known, memory, deadline);
        let Some(due) = visit.prepare(surveyed, ledger) else { continue };
        let all = [Job::Flow, Job::Survey(surveyed), Job::DeadLetters(ledger)];
        let due = all.into_iter().zip(turns).zip(due).filter(|(_, due)| *due);
        jobs.extend(due.map(|((job, turn), _)| (turn, visits.len(), job)));
        visits.push(visit);
    }
    // Among those never read, dead letters come first, as they tell most.
    jobs.sort_by_key(|(turn, _, job)| {
        (**turn, !matches!(job, Job::DeadLetters(_)), !matches!(job, Job::Flow))
    });

    let in_time = || clock.uptime() < deadline;
    let rest = async {
        let late = &Cell::new(false);
        let run = async |(turn, visit, job): (&mut Option<Duration>, usize, Job<'_>)| {
            let visit: &Visit<'_> = &visits[visit];
            let since = turn.filter(|_| bus.namespace.credits.is_late(Share::Rest));
            let finished = in_time()
                && match job {
                    Job::Flow => visit.read_flow(since).await,
                    Job::Survey(surveyed) => visit.read_survey(surveyed, since).await,
                    Job::DeadLetters(ledger) => visit.read_dead_letters(ledger, since).await,
                };
            match finished {
                true => *turn = Some(clock.uptime()),
                false => late.set(true),
            }
        };
        stream::iter(jobs).for_each_concurrent(REST_CONCURRENCY, run).await;
        bus.namespace.credits.set_late(Share::Rest, late.get());
    };
    let ages = async {
        let late = !read_ages(&visits, in_time).await;
        bus.namespace.credits.set_late(Share::Age, late);
    };
    tokio::join!(ages, rest);
}

/// Every backlog gets a short look. Those whose oldest message lies deeper then take turns.
/// Returns whether all were settled in time.
async fn read_ages(visits: &[Visit<'_>], in_time: impl Fn() -> bool) -> bool {
    let mut waiting: Vec<_> = visits.iter().filter(|visit| visit.needs_age()).collect();
    waiting.sort_by_key(|visit| visit.age_turn());
    let queue =
        RefCell::new(waiting.into_iter().map(|visit| (visit, false)).collect::<VecDeque<_>>());
    let next = || in_time().then(|| queue.borrow_mut().pop_front()).flatten();
    let work = async |_| {
        while let Some((visit, looked)) = next() {
            let deeper =
                if looked { visit.read_age_deeper().await } else { visit.read_age().await };
            queue.borrow_mut().extend(deeper.then_some((visit, true)));
        }
    };
    stream::iter(0..AGE_CONCURRENCY).for_each_concurrent(None, work).await;
    queue.take().is_empty()
}
