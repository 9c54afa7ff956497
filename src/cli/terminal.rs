//! Printing that survives a closed pipe.

use std::io::{self, ErrorKind, Write};

/// A reader that has seen enough, such as `head`, is no failure: the exit code keeps its meaning.
pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
