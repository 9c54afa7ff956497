//! The entities that are known to exist, as they were last described.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::management::{Entity, SUBSCRIPTIONS};
use crate::model::{Kind, Name};

#[derive(Clone)]
pub struct Known {
    pub entity: Rc<Entity>,
    pub watched: bool,
    /// The sweep that last saw it, and the broker's time then.
    pub sweep: u64,
    pub seen_at: i64,
    /// Of a topic: the uptime at which its subscriptions are listed even if it holds nothing.
    pub relist_at: Duration,
    /// Of a topic whose last listing of subscriptions failed: the sweep that tried it.
    pub failed_sweep: Option<u64>,
}

/// Keyed in lower case, as Service Bus ignores the case of names.
#[derive(Default)]
pub struct Inventory {
    entities: RefCell<BTreeMap<Box<str>, Known>>,
    sweeps: Cell<u64>,
}

fn key(path: &str) -> Box<str> {
    path.to_ascii_lowercase().into()
}

impl Inventory {
    pub fn begin_sweep(&self) -> u64 {
        self.sweeps.update(|sweeps| sweeps + 1);
        self.sweeps.get()
    }

    pub fn len(&self) -> usize {
        self.entities.borrow().len()
    }

    pub fn get(&self, path: &str) -> Option<Known> {
        self.entities.borrow().get(&key(path)).cloned()
    }

    pub fn insert(&self, known: Known) {
        self.entities.borrow_mut().insert(key(&known.entity.path), known);
    }

    pub fn set_listing(&self, topic: &str, relist_at: Duration, failed_sweep: Option<u64>) {
        if let Some(known) = self.entities.borrow_mut().get_mut(&key(topic)) {
            (known.relist_at, known.failed_sweep) = (relist_at, failed_sweep);
        }
    }

    /// Forgets an entity and its subscriptions, and returns their names.
    pub fn remove(&self, path: &str) -> Vec<Name> {
        let mut gone = self.subscriptions(path);
        gone.extend(self.get(path));
        let mut entities = self.entities.borrow_mut();
        let removed = gone.iter().filter_map(|known| entities.remove(&key(&known.entity.path)));
        removed.map(|known| known.entity.path.clone()).collect()
    }

    pub fn select(&self, wanted: impl Fn(&Known) -> bool) -> Vec<Known> {
        self.entities.borrow().values().filter(|known| wanted(known)).cloned().collect()
    }

    pub fn subscriptions(&self, topic: &str) -> Vec<Known> {
        let prefix = key(&[topic, SUBSCRIPTIONS].concat());
        let entities = self.entities.borrow();
        let under =
            entities.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&*prefix));
        under
            .map(|(_, known)| known)
            .filter(|known| known.entity.kind == Kind::Subscription)
            .cloned()
            .collect()
    }
}
