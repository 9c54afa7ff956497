//! Sources ask one system and return readings or typed errors.

pub mod budget;
mod clock;
mod outbox;
mod servicebus;
pub mod sqs;

use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;

pub use clock::Clock;

use crate::config::{Common, SourceConfig, SystemConfig};
use crate::model::{
    Counts, DeadLetterListing, DeadLetterQuery, Inspection, Kind, Name, Policy, Reading,
    SourceError,
};
use budget::Meter;

/// A listing with more queues than this is refused with `ErrorKind::Limit`.
pub const MAX_QUEUES: usize = 100_000;

/// One namespace, region or database. Making one does no I/O and cannot fail.
///
/// All methods run on one thread and may be dropped at any `await`. Each method has at most one
/// call running, but counts and details can overlap.
#[async_trait(?Send)]
pub trait Source {
    /// Finds the queues and records each one's counts as soon as they are read. A failure of one
    /// queue is a `Reading::Unreadable`. `Err` withdraws every queue that this call did not record.
    async fn read_counts(&self, sink: &dyn Sink) -> Result<(), SourceError>;

    /// Records the details that are due and affordable, the stalest first. It is called after the
    /// counts, and during them if they outlast an interval. It should return within an interval,
    /// so that the next call starts from fresh counts.
    async fn read_details(&self, queues: &[Wanted], sink: &dyn Sink);

    /// Tries each right separately. It is called after one refresh, with what that found.
    async fn inspect(&self, queues: &[Wanted]) -> Inspection;

    /// Lists dead letters without touching them, telling `progress` how many it has read.
    async fn list_dead_letters(
        &self,
        queue: &Wanted,
        query: &DeadLetterQuery,
        progress: &dyn Fn(u64),
    ) -> Result<DeadLetterListing, SourceError>;
}

/// Where readings go.
pub trait Sink {
    fn record(&self, queue: &Name, reading: Reading);

    /// Seconds by which a database replica trails its primary; `None` on a primary.
    fn replica_lag(&self, seconds: Option<f64>);
}

/// A readable queue whose details are wanted.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub queue: Name,
    /// Unlike `counts.kind`, this tells a dead-letter queue from a work queue.
    pub kind: Kind,
    pub counts: Arc<Counts>,
    pub policy: Policy,
}

/// What every source is given.
#[derive(Clone)]
pub struct Context {
    pub common: Common,
    pub meter: Rc<Meter>,
    pub clock: Clock,
}

/// The list of systems.
pub fn open(config: &SourceConfig, context: Context) -> Box<dyn Source> {
    match &config.system {
        SystemConfig::ServiceBus(settings) => {
            Box::new(servicebus::ServiceBus::new(settings, context))
        }

        SystemConfig::Sqs(settings) => Box::new(sqs::Sqs::new(settings, context)),

        SystemConfig::Outbox(settings) => Box::new(outbox::Outbox::new(settings, context)),
    }
}
