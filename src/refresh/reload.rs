//! Reloading the configuration file.

use std::cell::RefCell;
use std::path::PathBuf;

use super::Fleet;
use crate::config::{Config, ConfigError};

/// Follows the file by its content, which also sees Kubernetes swap a symbolic link. Scrapes ask
/// it to look, so an exporter that nobody scrapes stays asleep.
pub struct Reloader {
    path: PathBuf,
    seen: RefCell<Result<String, ConfigError>>,
}

impl Reloader {
    /// Loads the file for the first time. A pipe is not followed: reading it again would find it
    /// empty, or wait for a writer and stop every scrape.
    pub fn open(path: PathBuf) -> Result<(Option<Self>, Config), ConfigError> {
        let text = Config::read(&path)?;
        let config = Config::parse(&text, &path)?;
        Ok((path.is_file().then(|| Self { path, seen: RefCell::new(Ok(text)) }), config))
    }

    pub fn reload_if_changed(&self, fleet: &Fleet) {
        let text = Config::read(&self.path);
        if *self.seen.borrow() != text {
            self.apply(text, fleet);
        }
    }

    pub fn reload(&self, fleet: &Fleet) {
        self.apply(Config::read(&self.path), fleet);
    }

    fn apply(&self, text: Result<String, ConfigError>, fleet: &Fleet) {
        match text.clone().and_then(|text| Config::parse(&text, &self.path)) {
            Ok(config) => {
                fleet.configure(config);
                tracing::info!(file = %self.path.display(), "reloaded the configuration");
            }
            Err(error) => {
                tracing::error!(%error, "refused the new configuration and kept the old one");
                fleet.set_reload_error(Some(error.to_string()));
            }
        }
        *self.seen.borrow_mut() = text;
    }
}
