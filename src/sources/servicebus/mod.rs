//! Azure Service Bus: counts from the management API, and everything else from peeks.

mod amqp;
mod clock;
mod credits;
mod details;
mod errors;
mod inspection;
mod inventory;
mod listing;
mod management;
mod namespace;
mod scan;
mod sweep;
mod tls;
mod visit;

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;

use super::{Context, Sink, Source, Wanted};
use crate::config::servicebus::Settings;
use crate::model::{
    DeadLetterListing, DeadLetterQuery, DetailKind, ErrorKind, Inspection, Name, Reading,
    SourceError,
};
use amqp::{Peeker, Subqueue};
use inventory::Inventory;
use management::{Entity, Management};
use namespace::Namespace;

pub struct ServiceBus {
    namespace: Rc<Namespace>,
    management: Management,
    peeker: Peeker,
    inventory: Inventory,
    watches: tokio::sync::Mutex<HashMap<Name, details::Watch>>,
    /// These two are uptimes.
    opened: Duration,
    no_topics_until: Cell<Duration>,
}

impl ServiceBus {
    pub fn new(settings: &Settings, context: Context) -> Self {
        let namespace = Rc::new(Namespace::new(settings, context));
        Self {
            management: Management::new(namespace.clone()),
            peeker: Peeker::new(namespace.clone()),
            inventory: Inventory::default(),
            watches: tokio::sync::Mutex::default(),
            opened: namespace.clock.uptime(),
            no_topics_until: Cell::default(),
            namespace,
        }
    }

    fn peek_off(&self) -> Option<SourceError> {
        (!self.namespace.settings.peek())
            .then(|| SourceError::new(ErrorKind::Unsupported, "`peek` is turned off"))
    }

    /// Whether peeks show its messages in order of arrival, which percentiles and flow rely on.
    fn peeks_in_order(&self, entity: &Entity) -> bool {
        self.namespace.settings.peek()
            && !entity.partitioned
            && visit::obstacle(entity, Subqueue::Main).is_none()
    }

    /// Whether a failure to list topics only means that the tier has none.
    async fn lacks_topics(&self, error: &SourceError) -> bool {
        matches!(error.kind, ErrorKind::Server | ErrorKind::InvalidReply | ErrorKind::Unsupported)
            && self.management.is_basic().await
    }
}

#[async_trait(?Send)]
impl Source for ServiceBus {
    async fn read_counts(&self, sink: &dyn Sink) -> Result<(), SourceError> {
        sweep::Sweep::run(self, sink).await
    }

    async fn read_details(&self, queues: &[Wanted], sink: &dyn Sink) {
        if self.namespace.settings.peek() {
            return details::read(self, &mut *self.watches.lock().await, queues, sink).await;
        }
        for queue in queues {
            sink.record(&queue.queue, Reading::DetailAbsent(DetailKind::Age));
        }
    }

    async fn inspect(&self, queues: &[Wanted]) -> Inspection {
        inspection::inspect(self, queues).await
    }

    async fn list_dead_letters(
        &self,
        queue: &Wanted,
        query: &DeadLetterQuery,
        progress: &dyn Fn(u64),
    ) -> Result<DeadLetterListing, SourceError> {
        listing::list(self, queue, query, progress).await
    }
}
