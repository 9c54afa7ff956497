//! One round of peeks: ages on their share of the credits, and beside them the rest, stalest first.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::ServiceBus;
use super::credits::Share;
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
    memory: Memory,
    surveyed: Option<Surveyed>,
    ledger: Ledger,
    /// When flow, the survey and dead letters last had their turn.
    turns: [Option<Duration>; 3],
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
    bus.peeker.begin_round().await;
    watches.retain(|name, _| bus.inventory.get(name).is_some());
    let mut wanted = HashMap::new();
    for queue in queues.iter().filter(|queue| queue.kind != Kind::Topic) {
        let Some(known) = bus.inventory.get(&queue.queue) else { continue };
        let watch = watches.entry(queue.queue.clone()).or_default();
        if watch.identity != (known.entity.created, queue.kind) {
            *watch = Watch { identity: (known.entity.created, queue.kind), ..Watch::default() };
            if known.entity.created.is_some_and(|created| created > clock.at(bus.opened)) {
                watch.ledger.confirm_empty(clock.now());
                watch.memory.was_empty.set(true);
            }
        }
        wanted.insert(&queue.queue, (queue, known));
    }

    let mut visits = Vec::new();
    let mut jobs = Vec::new();
    for (name, Watch { memory, surveyed, ledger, turns, .. }) in watches.iter_mut() {
        let Some((queue, known)) = wanted.remove(name) else { continue };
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
        let late = &std::cell::Cell::new(false);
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
