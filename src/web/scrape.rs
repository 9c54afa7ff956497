//! The body of /metrics, shared between scrapers that come together.

use std::cell::RefCell;
use std::fmt;
use std::io::Write;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::metrics::{self, Format};
use crate::refresh::Fleet;

/// A body is dropped after this long, so that it is never stale and holds no memory while idle.
const SHARED_FOR: Duration = Duration::from_secs(1);
const CHUNK_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    version: u64,
    format: Format,
    gzip: bool,
}

#[derive(Default)]
pub struct Bodies(Rc<RefCell<Vec<(Key, Bytes)>>>);

impl Bodies {
    pub fn get(&self, fleet: &Fleet, format: Format, gzip: bool) -> Result<Bytes, fmt::Error> {
        let key = Key { version: fleet.version(), format, gzip };
        let mut bodies = self.0.borrow_mut();
        bodies.retain(|(cached, _)| cached.version == key.version);
        if let Some((_, body)) = bodies.iter().find(|(cached, _)| *cached == key) {
            return Ok(body.clone());
        }
        let body = render(fleet, format, gzip)?;
        // The connections to sources run as these tasks, so a leak of them shows here.
        let runtime_tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        tracing::debug!(bytes = body.len(), runtime_tasks, "encoded the metrics");
        bodies.push((key, body.clone()));
        let bodies = self.0.clone();
        tokio::task::spawn_local(async move {
            tokio::time::sleep(SHARED_FOR).await;
            bodies.borrow_mut().retain(|(cached, _)| *cached != key);
        });
        Ok(body)
    }
}

fn render(fleet: &Fleet, format: Format, gzip: bool) -> Result<Bytes, fmt::Error> {
    let snapshot = Arc::new(fleet.snapshot());
    if !gzip {
        let mut text = String::new();
        metrics::encode(snapshot, format, &mut text)?;
        return Ok(text.into());
    }
    let mut out = Compressed {
        chunk: String::new(),
        encoder: GzEncoder::new(Vec::new(), Compression::fast()),
    };
    metrics::encode(snapshot, format, &mut out)?;
    out.flush()?;
    out.encoder.finish().map(Bytes::from).map_err(|_| fmt::Error)
}

/// Compresses as the text is written, so that the whole text never exists.
struct Compressed {
    chunk: String,
    encoder: GzEncoder<Vec<u8>>,
}

impl Compressed {
    fn flush(&mut self) -> fmt::Result {
        self.encoder.write_all(self.chunk.as_bytes()).map_err(|_| fmt::Error)?;
        self.chunk.clear();
        Ok(())
    }
}

impl fmt::Write for Compressed {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.chunk.push_str(text);
        if self.chunk.len() >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }
}
