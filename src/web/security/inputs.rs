//! The files that a policy was made from.

use std::path::{Path, PathBuf};

use crate::config::read_text;

/// Contents are compared rather than times, which Kubernetes's swap of a link need not change.
#[derive(Default)]
pub struct Inputs(Vec<(PathBuf, Result<String, String>)>);

impl Inputs {
    pub fn read(&mut self, path: &Path) -> Result<String, String> {
        let text = read_text(path);
        self.0.push((path.to_owned(), text.clone()));
        text
    }

    pub fn changed(&self) -> bool {
        self.0.iter().any(|(path, text)| read_text(path) != *text)
    }
}
