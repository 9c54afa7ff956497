//! Which queues exist, watched or not, and where each sends its dead letters.

use std::collections::{BTreeSet, HashMap};

use super::names;
use crate::config::{Glob, Setting};
use crate::model::Name;

#[derive(Debug, Default)]
pub struct Routes {
    /// Configured in place of the usual names.
    patterns: Option<Vec<Setting<Glob>>>,
    targets: HashMap<Name, Option<Name>>,
    feeders: HashMap<Name, BTreeSet<Name>>,
}

impl Routes {
    pub fn new(patterns: Option<Vec<Setting<Glob>>>) -> Self {
        Self { patterns, ..Self::default() }
    }

    pub fn exists(&self, queue: &str) -> bool {
        self.targets.contains_key(queue)
    }

    /// Records a queue and its route. Returns the names whose role this may have changed.
    pub fn set(&mut self, queue: &Name, target: Option<Name>) -> Vec<String> {
        if self.targets.get(queue) == Some(&target) {
            return Vec::new();
        }
        let mut affected = self.remove(queue);
        if let Some(target) = target.as_ref().filter(|target| *target != queue) {
            self.feeders.entry(target.clone()).or_default().insert(queue.clone());
            affected.push(target.to_string());
        }
        self.targets.insert(queue.clone(), target);
        affected
    }

    /// Forgets a queue. Returns the names whose role this may have changed.
    pub fn remove(&mut self, queue: &str) -> Vec<String> {
        let mut affected = Vec::from(names::companions(queue));
        if let Some(target) = self.targets.remove(queue).flatten()
            && let Some(feeders) = self.feeders.get_mut(&target)
        {
            feeders.remove(queue);
            if feeders.is_empty() {
                self.feeders.remove(&target);
            }
            affected.push(target.to_string());
        }
        affected
    }

    pub fn is_dead_letter_queue(&self, queue: &str) -> bool {
        self.feeders.contains_key(queue)
            || match &self.patterns {
                Some(patterns) => patterns.iter().any(|glob| glob.matches(queue)),
                None => names::is_usual_name(queue) || self.companion_source(queue).is_some(),
            }
    }

    /// The queues whose dead letters come here.
    pub fn sources_of(&self, queue: &str) -> impl Iterator<Item = &Name> {
        self.feeders.get(queue).into_iter().flatten().chain(self.companion_source(queue))
    }

    /// The queues that take this one's dead letters: the broker's route, then the framework's.
    pub fn targets_of(&self, queue: &str) -> Vec<Name> {
        let mut targets: Vec<Name> =
            self.targets.get(queue).into_iter().flatten().cloned().collect();
        let [error_queue, _] = names::companions(queue);
        if let Some((name, _)) = self.targets.get_key_value(error_queue.as_str())
            && self.is_dead_letter_queue(name)
            && !targets.contains(name)
        {
            targets.push(name.clone());
        }
        targets
    }

    /// Whether a framework's one error queue for all its endpoints is there.
    pub fn has_shared_error_queue(&self) -> bool {
        names::SHARED_ERROR_QUEUES.iter().any(|queue| self.exists(queue))
    }

    fn companion_source(&self, queue: &str) -> Option<&Name> {
        let source = names::companion_of(queue)?;
        self.targets.get_key_value(source.as_str()).map(|(name, _)| name)
    }
}
