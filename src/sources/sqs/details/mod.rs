//! One pass over the details: plan, ask CloudWatch, settle each queue's role, publish.

mod age;
mod cloudwatch;
mod expiry;
mod flow;
mod minutes;
mod publish;
mod schedule;
mod surroundings;

use std::collections::HashMap;
use std::time::Duration;

pub use age::AgeTracker;
pub use expiry::TimeInSources;
pub use flow::FlowTracker;
pub use surroundings::Surroundings;

use super::Sqs;
use super::api::{Metric, Query};
use super::tracked::Tracked;
use crate::model::{DetailKind, Kind, Reading, Unit};
use crate::sources::{Sink, Wanted};
use age::Role;
use cloudwatch::Question;
use expiry::Feeder;
use flow::Purpose;

/// Each look at the past is a call of its own.
const LOOKUPS_PER_PASS: usize = 20;
/// A queue's flow is read for this long after its dead-letter queue has grown,
const FAILING_FOR: i64 = 40 * 60;
/// unless more queues than this share that one, and any of them could be the cause.
const MOST_SUSPECTS: usize = 10;

/// The queues that feed each dead-letter queue, and the queries for their ages.
type Feeders<'a> = HashMap<&'a str, (Vec<Feeder>, Vec<Query>)>;

struct Pass<'a> {
    source: &'a Sqs,
    queues: &'a [Wanted],
    sink: &'a dyn Sink,
    /// The uptime at which `queues` was current.
    began: Duration,
    feeders: Feeders<'a>,
}

#[derive(Clone, Copy)]
enum Subject {
    Age,
    Flow,
    TimeInSources { moved: i64 },
}

type Asked<'a> = Question<(&'a Wanted, Subject)>;

impl Sqs {
    pub(super) async fn details(&self, queues: &[Wanted], sink: &dyn Sink) {
        let began = self.context.clock.now().uptime;
        let pass = Pass { source: self, queues, sink, began, feeders: self.feeders(queues) };
        if self.settings.cloudwatch() {
            pass.read_cloudwatch().await;
        } else {
            pass.find_dead_letter_queues().await;
            for wanted in queues {
                sink.record(&wanted.queue, Reading::DetailAbsent(DetailKind::Age));
            }
        }
        tokio::join!(pass.find_missing_targets(), pass.read_owners());
    }

    /// What reading every queue on schedule would take.
    pub(super) fn metrics_per_second(&self, queues: &[Wanted]) -> f64 {
        let questions = self.questions(queues, &self.feeders(queues));
        questions.iter().map(Question::metrics_per_second).sum()
    }

    fn questions<'a>(&self, queues: &'a [Wanted], feeders: &Feeders) -> Vec<Asked<'a>> {
        let now = self.api.now();
        let mut questions = Vec::new();
        for wanted in queues {
            let failing =
                wanted.counts.settings.dead_letter_queue.as_deref().is_some_and(|target| {
                    feeders.get(target).is_some_and(|(all, _)| all.len() <= MOST_SUSPECTS)
                        && self.with_queue(target, |q| q.age.rose_since(now - FAILING_FOR))
                            == Some(true)
                });
            self.with_queue(&wanted.queue, |queue| {
                let role = Pass::role(wanted, queue);
                let reason = match role {
                    _ if wanted.policy.flow => Some(Purpose::Chosen),
                    Role::DeadLetters => wanted.policy.consumed.then_some(Purpose::Drained),
                    Role::Work { .. } => failing.then_some(Purpose::Failing),
                };
                let blind = role != Role::DeadLetters && queue.age.is_blind(now);
                queue.flow.direct(reason, blind, wanted.counts.backlog.unwrap_or(0), now);

                let mut ask = |subject, cadence, window, metrics: &[Metric]| {
                    let queries = metrics.iter().map(|m| query(wanted, queue, *m)).collect();
                    questions.push(Question { about: (wanted, subject), cadence, window, queries });
                };
                if let Some(cadence) = queue.age.cadence(role, now) {
                    ask(Subject::Age, cadence, AgeTracker::window(now), &[Metric::Age]);
                }
                if let Some((purpose, cadence, window)) = queue.flow.plan(now) {
                    let metrics = purpose.metrics(wanted.counts.settings.fifo);
                    ask(Subject::Flow, cadence, window, metrics);
                }
            });
        }
        questions
    }

    fn feeders<'a>(&self, queues: &'a [Wanted]) -> Feeders<'a> {
        let mut all = Feeders::new();
        for wanted in queues {
            let Some(target) = &wanted.counts.settings.dead_letter_queue else { continue };
            self.with_queue(&wanted.queue, |queue| {
                let (feeders, queries) = all.entry(&**target).or_default();
                feeders.push(Feeder::new(&wanted.counts, queue.delay));
                queries.push(query(wanted, queue, Metric::Age));
            });
        }
        all
    }
}

fn query(wanted: &Wanted, queue: &Tracked, metric: Metric) -> Query {
    Query { queue: wanted.queue.clone(), account: queue.account.clone(), metric }
}

impl Pass<'_> {
    fn role(wanted: &Wanted, queue: &Tracked) -> Role {
        if wanted.kind == Kind::DeadLetterQueue || queue.surroundings.receives_dead_letters() {
            Role::DeadLetters
        } else {
            Role::Work { max_age: wanted.policy.max_age.as_secs() as i64 }
        }
    }

    async fn read_cloudwatch(&self) {
        let source = self.source;
        let questions = source.questions(self.queues, &self.feeders);
        let demand: f64 = questions.iter().map(Question::metrics_per_second).sum();
        let supply = source.settings.cloudwatch_metrics_per_hour() as f64 / 3600.0;
        let slowdown = (demand / supply).max(1.0);
        let lookups_waiting = self.lookups().count();

        let short = self.resolve(questions.into_iter().chain(self.lookups()), slowdown).await;
        source.context.meter.set_exhausted(Unit::CloudWatchMetrics, short);
        // Before any age is shown, so that a dead-letter queue never looks like a stalled one.
        self.find_dead_letter_queues().await;
        self.publish_ages(slowdown);

        // The ages just read say when to look. A command that reads once has no next pass.
        if lookups_waiting == 0 && self.lookups().next().is_some() {
            self.resolve(self.lookups(), slowdown).await;
            self.publish_ages(slowdown);
        }
    }

    /// Asks what is due and affordable, and says whether the budget was short.
    async fn resolve<'q>(&self, questions: impl Iterator<Item = Asked<'q>>, slowdown: f64) -> bool {
        let (source, now) = (self.source, self.source.api.now());
        let mut questions = questions.collect();
        let short = source.afford(&mut questions);
        for (question, answer) in questions.iter().zip(source.ask(&questions).await) {
            let (wanted, subject) = question.about;
            source.with_queue(&wanted.queue, |queue| match subject {
                Subject::Age => {
                    let points = answer.as_ref().map(|series| &series[0]).map_err(Clone::clone);
                    queue.age.absorb(Self::role(wanted, queue), points, now);
                }
                Subject::Flow => {
                    let metrics = question.queries.iter().map(|query| query.metric);
                    let answer = answer.map(|series| metrics.zip(series).collect());
                    self.publish_flow(wanted, queue, answer, slowdown, now);
                }
                Subject::TimeInSources { moved } => {
                    let ages =
                        answer.ok().map(|all| self.feeders_of(wanted).iter().copied().zip(all));
                    queue.time_in_sources.absorb(ages, moved, now);
                }
            });
        }
        short
    }

    /// For standard dead-letter queues, the ages of their sources when the oldest was moved.
    fn lookups(&self) -> impl Iterator<Item = Asked<'_>> {
        let now = self.source.api.now();
        let standing = |wanted: &&Wanted| !wanted.counts.settings.fifo && !wanted.policy.consumed;
        let lookups = self.queues.iter().filter(standing).filter_map(move |wanted| {
            let (feeders, queries) = self.feeders.get(&*wanted.queue)?;
            self.source.with_queue(&wanted.queue, |queue| {
                let moved = queue.age.since()?;
                let (cadence, window) = queue.time_in_sources.plan(feeders, moved, now)?;
                let about = (wanted, Subject::TimeInSources { moved });
                Some(Question { about, cadence, window, queries: queries.clone() })
            })?
        });
        lookups.filter(|lookup| lookup.cadence.is_due()).take(LOOKUPS_PER_PASS)
    }

    fn feeders_of(&self, wanted: &Wanted) -> &[Feeder] {
        self.feeders.get(&*wanted.queue).map_or(&[], |(feeders, _)| feeders)
    }
}
