//! Recordings and schemas from other projects, which are kept beside the repository.

use std::path::PathBuf;

/// A file or folder in `../shared/samples`. Name a test that calls this `recorded_*`.
pub fn path(relative: &str) -> PathBuf {
    let path = crate::repository().join("../shared/samples").join(relative);
    assert!(path.exists(), "this test needs ../shared/samples/{relative}");
    path
}

pub fn read(relative: &str) -> String {
    std::fs::read_to_string(path(relative)).expect("read a sample")
}
