//! Replication, from both ends: the slots that publish an outbox, and a replica's own lag.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use super::database::{Database, Purpose, Session};
use super::dialect::Replica;
use super::failure::is_refusal;
use crate::config::Common;
use crate::config::outbox::Settings;
use crate::model::{Counts, ErrorKind, Kind, Name, Reading, Slot, SourceError};
use crate::sources::Sink;

/// Seconds of lag from which a replica's figures are marked.
const NOTICEABLE_LAG: f64 = 5.0;

#[derive(Default)]
pub struct Replication {
    pub replica: Cell<Replica>,
    /// Why the server would not say whether it is a replica. It is asked only once.
    pub refusal: RefCell<Option<SourceError>>,
    /// The queues of the last reading of slots.
    listed: RefCell<BTreeSet<Name>>,
}

impl Replication {
    pub fn is_behind(&self) -> bool {
        match self.replica.get() {
            Replica::No => false,
            Replica::Behind(seconds) => seconds >= NOTICEABLE_LAG,
            Replica::Stopped => true,
        }
    }

    pub async fn read_lag(
        &self,
        database: &Database,
        session: &Session,
        sink: &dyn Sink,
    ) -> Result<(), SourceError> {
        let Some(sql) =
            session.dialect.replica_status().filter(|_| self.refusal.borrow().is_none())
        else {
            return Ok(());
        };
        let replica = match database.query(Purpose::Count("replica_lag"), sql).await {
            Err(error) if is_refusal(&error) => {
                self.refusal.replace(Some(error));
                Replica::No
            }
            rows => session.dialect.replica(&rows?)?,
        };
        self.replica.set(replica);
        sink.replica_lag(if let Replica::Behind(seconds) = replica {
            Some(seconds.max(0.0))
        } else {
            None
        });
        Ok(())
    }

    pub fn watches_nothing(&self) -> bool {
        self.listed.borrow().is_empty()
    }

    /// Records the slots that the configuration names. Without names, a Debezium table makes every
    /// logical slot of interest, and discovery those with Debezium's usual name.
    pub async fn read_slots(
        &self,
        database: &Database,
        (common, settings): (&Common, &Settings),
        captured: &[Name],
        sink: &dyn Sink,
    ) -> Result<(), SourceError> {
        let named = &settings.replication_slots;
        let sql = database.session()?.dialect.slots();
        let rows = match sql
            .filter(|_| !named.is_empty() || !captured.is_empty() || settings.tables.is_none())
        {
            Some(sql) => database.query(Purpose::Count("slots"), sql).await?,
            None => Vec::new(),
        };
        let is_wanted = |slot: &str| match named.is_empty() {
            true => !captured.is_empty() || slot.contains("debezium"),
            false => named.iter().any(|name| **name == slot),
        };
        let mut readings = Vec::new();
        for row in rows.iter().filter(|row| is_wanted(&row.string(0))) {
            let slot = Slot {
                active: row.flag(1),
                lost: row.flag(2),
                lag_bytes: row.optional::<i64>(3)?.map(|lag| lag.max(0) as u64),
            };
            readings.push((Name::from(row.string(0)), Ok(slot)));
        }
        let missing = match (named.is_empty(), sql) {
            (false, _) => SourceError::new(ErrorKind::NotFound, "the database has no logical replication slot of this name")
                .with_fix("Check the connector's `slot.name`. If the slot was dropped, the messages written since then were not published."),
            (true, Some(_)) => SourceError::new(ErrorKind::NotFound, "this Debezium outbox has no replication slot, so nothing publishes it")
                .with_fix("Start its connector, and give queuewatch the server that the connector reads."),
            (true, None) => SourceError::new(ErrorKind::Unsupported, "only on PostgreSQL does the database know how far Debezium has read")
                .with_fix("Watch the connector's own metrics, and put this table in `exclude`."),
        };
        let mut expected: Vec<Name> = named.iter().map(|name| name.as_str().into()).collect();
        if named.is_empty() && readings.is_empty() {
            expected = captured.to_vec();
        }
        expected.retain(|name| readings.iter().all(|(found, _)| found != name));
        readings.extend(expected.into_iter().map(|name| (name, Err(missing.clone()))));

        let listed: BTreeSet<_> = readings.iter().map(|(name, _)| name.clone()).collect();
        self.listed
            .replace(listed.clone())
            .difference(&listed)
            .for_each(|name| sink.record(name, Reading::Deleted));
        for (name, slot) in readings.into_iter().filter(|(name, _)| common.watches(name)) {
            sink.record(&name, Reading::Listed { kind: Kind::ReplicationSlot, topic: None });
            let counts = |slot| {
                Counts { kind: Kind::ReplicationSlot, slot: Some(slot), ..Counts::default() }.into()
            };
            sink.record(&name, slot.map_or_else(Reading::Unreadable, counts));
        }
        Ok(())
    }
}
