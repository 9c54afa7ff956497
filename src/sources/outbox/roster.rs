//! The tables that are being watched, kept in step with what discovery finds.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::discovery::Found;
use super::table::Watched;
use crate::config::Common;
use crate::model::{DetailKind, ErrorKind, Kind, Name, Reading, SourceError};
use crate::sources::Sink;

const MOST_TABLES: usize = 2000;
/// A table that a migration drops and soon makes again keeps its series and its counters.
const MISSES_TO_CONFIRM_DROP: u32 = 3;
/// A migration or a restore that drops a table usually makes it again.
const SEARCHES_AFTER_DROP: u32 = 30;

#[derive(Default)]
pub struct Roster {
    pub tables: BTreeMap<Name, Rc<Watched>>,
    /// Tables that are wanted and cannot be read as they are configured.
    pub problems: BTreeMap<Name, SourceError>,
    /// Tables that a replication slot publishes.
    pub captured: Vec<Name>,
    /// Why a preset that the configuration names has no table.
    pub unmatched: Option<SourceError>,
    /// Whether discovery found any table, excluded ones too.
    found_any: bool,
    /// How many more searches expect a dropped table back.
    vigilance: u32,
}

impl Roster {
    pub fn update(
        &mut self,
        mut found: Found,
        common: &Common,
        sink: &dyn Sink,
    ) -> Result<(), SourceError> {
        self.found_any = !found.tables.is_empty();
        found.tables.retain(|name, _| common.watches(name));
        if found.tables.len() > MOST_TABLES {
            let error =
                SourceError::new(ErrorKind::Limit, format!("more than {MOST_TABLES} tables match"));
            return Err(error.with_fix("Divide them among several sources with `include`."));
        }
        // A table that is no longer recognised, or that MySQL now hides, stays and shows its error.
        let dropped = self.tables.iter().filter(|(name, table)| {
            table.misses.get() >= MISSES_TO_CONFIRM_DROP && !found.existing.contains(*name)
        });
        let ended = dropped.map(|(name, _)| name).chain(self.problems.keys());
        let ended: Vec<_> =
            ended.filter(|name| !found.tables.contains_key(*name)).cloned().collect();
        self.vigilance =
            if ended.is_empty() { self.vigilance.saturating_sub(1) } else { SEARCHES_AFTER_DROP };
        for name in ended {
            self.tables.remove(&name);
            sink.record(&name, Reading::Deleted);
        }

        self.problems.clear();
        for (name, layout) in found.tables {
            let old = self.tables.remove(&name);
            let table = match (layout, old) {
                (Ok(layout), Some(old)) if old.layout == layout => old,
                (Ok(layout), Some(old)) if old.layout.reads_like(&layout) => {
                    Rc::new(old.altered(layout))
                }
                (Ok(layout), _) => {
                    // An earlier table of this name may have had details that this one has not.
                    // Its counters go on.
                    for kind in DetailKind::ALL.iter().filter(|kind| **kind != DetailKind::Flow) {
                        sink.record(&name, Reading::DetailAbsent(*kind));
                    }
                    Rc::new(Watched::new(name.clone(), layout))
                }
                (Err(error), _) => {
                    self.problems.insert(name, error);
                    continue;
                }
            };
            self.tables.insert(name, table);
        }
        (self.captured, self.unmatched) = (found.captured, found.unmatched);
        Ok(())
    }

    /// Announces every table, and the reason of each that cannot be read.
    pub fn list(&self, sink: &dyn Sink) {
        for (name, table) in &self.tables {
            sink.record(name, Reading::Listed { kind: table.layout.kind, topic: None });
        }
        for (name, error) in &self.problems {
            sink.record(name, Reading::Listed { kind: Kind::Outbox, topic: None });
            sink.record(name, Reading::Unreadable(error.clone()));
        }
    }

    /// Whether a migration or a grant, rather than a new configuration, could mend something.
    pub fn awaits_change(&self) -> bool {
        self.vigilance > 0
            || self.unmatched.is_some()
            || self.problems.values().any(|error| error.kind != ErrorKind::Unsupported)
    }

    pub fn is_empty(&self) -> bool {
        !self.found_any && self.tables.is_empty()
    }
}
