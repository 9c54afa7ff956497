//! When to read: scrapes start refreshes, share them, and get the current snapshot.

mod reload;
mod watcher;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;

pub use reload::Reloader;
pub use watcher::Watcher;

use crate::config::Config;
use crate::model::{Shard, Snapshot};
use crate::sources::{self, Clock};

/// All the sources of this process. It must be used inside a tokio `LocalSet`.
pub struct Fleet {
    clock: Clock,
    started: f64,
    shard: Shard,
    watchers: RefCell<Vec<Rc<Watcher>>>,
    reload_error: RefCell<Option<String>>,
    web_reload_error: RefCell<Option<String>>,
    version: Rc<Cell<u64>>,
}

impl Fleet {
    pub fn new(config: Config, shard: Shard, clock: Clock) -> Self {
        let fleet = Self {
            clock,
            started: clock.now().unix,
            shard,
            watchers: RefCell::default(),
            reload_error: RefCell::default(),
            web_reload_error: RefCell::default(),
            version: Rc::default(),
        };
        fleet.configure(config);
        fleet
    }

    /// Applies a configuration. Sources whose settings are unchanged keep their state and counters.
    pub fn configure(&self, config: Config) {
        let Config { sources, queues } = config.for_shard(self.shard);
        let mut previous = self.watchers.take();
        let watchers = sources.into_iter().map(|source| {
            match previous.iter().position(|watcher| *watcher.config() == source) {
                Some(index) => {
                    let watcher = previous.swap_remove(index);
                    watcher.set_entries(queues.clone());
                    watcher
                }
                None => Watcher::new(
                    source,
                    queues.clone(),
                    self.clock,
                    self.version.clone(),
                    sources::open,
                ),
            }
        });
        self.watchers.replace(watchers.collect());
        previous.iter().for_each(|watcher| watcher.stop());
        self.set_reload_error(None);
    }

    fn set_reload_error(&self, error: Option<String>) {
        self.reload_error.replace(error);
        self.version.update(|version| version + 1);
    }

    /// Says why the web configuration on disk is not the one in use, if it is not.
    pub fn set_web_reload_error(&self, error: Option<String>) {
        if self.web_reload_error.replace(error.clone()) != error {
            self.version.update(|version| version + 1);
        }
    }

    pub fn watchers(&self) -> Vec<Rc<Watcher>> {
        self.watchers.borrow().clone()
    }

    /// Starts a refresh of each source that is due, and waits for all running ones for at most
    /// `patience`. They carry on if the wait ends or is dropped.
    pub async fn refresh(&self, patience: Duration) {
        let watchers = self.watchers();
        let all = join_all(watchers.iter().map(Watcher::refresh));
        tokio::time::timeout(patience, all).await.ok();
    }

    /// Changes whenever a refresh finishes its counts or its details, and on a reload.
    pub fn version(&self) -> u64 {
        self.version.get()
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            taken: self.clock.now().unix,
            started: self.started,
            shard: self.shard,
            reload_error: self
                .reload_error
                .borrow()
                .clone()
                .or(self.web_reload_error.borrow().clone()),
            sources: self.watchers.borrow().iter().map(|watcher| watcher.report()).collect(),
        }
    }
}
