//! The body of /metrics, shared between scrapers that come together.
//!
//! Only its compressed form is ever whole. The text of 10,000 queues is 20 MB, which every slow
//! reader would otherwise keep alive.

use std::cell::RefCell;
use std::fmt;
use std::io::{Read, Write};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;

use super::Body;
use crate::metrics::{self, Format};
use crate::refresh::Fleet;

/// A body is dropped after this long, so that it is never stale and holds no memory while idle.
const SHARED_FOR: Duration = Duration::from_secs(1);
const CHUNK_BYTES: usize = 32 << 10;
const SHORT_BYTES: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    version: u64,
    format: Format,
}

#[derive(Default)]
pub struct Bodies(Rc<RefCell<Vec<(Key, Bytes)>>>);

impl Bodies {
    pub fn gzipped(&self, fleet: &Fleet, format: Format) -> Result<Bytes, fmt::Error> {
        let key = Key { version: fleet.version(), format };
        let mut bodies = self.0.borrow_mut();
        bodies.retain(|(cached, _)| cached.version == key.version);
        if let Some((_, body)) = bodies.iter().find(|(cached, _)| *cached == key) {
            return Ok(body.clone());
        }
        let body = render(fleet, format)?;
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

/// The text, a piece at a time as the client takes it.
pub fn inflate(gzipped: Bytes) -> Body {
    let mut text = GzDecoder::new(gzipped.reader());
    let frames = std::iter::from_fn(move || {
        let mut chunk = vec![0; CHUNK_BYTES];
        let read = text.read(&mut chunk).map(|length| chunk.truncate(length));
        (!chunk.is_empty()).then(|| read.map(|()| Frame::data(chunk.into())))
    });
    StreamBody::new(futures_util::stream::iter(frames)).boxed()
}

fn render(fleet: &Fleet, format: Format) -> Result<Bytes, fmt::Error> {
    let snapshot = Arc::new(fleet.snapshot());
    let mut out =
        Compressed { chunk: Vec::new(), encoder: GzEncoder::new(Vec::new(), Compression::fast()) };
    metrics::encode(snapshot, format, &mut out)?;
    out.flush()?;
    out.encoder.finish().map(Bytes::from).map_err(|_| fmt::Error)
}

/// Compresses the text as it is written.
struct Compressed {
    chunk: Vec<u8>,
    encoder: GzEncoder<Vec<u8>>,
}

impl Compressed {
    fn flush(&mut self) -> fmt::Result {
        self.encoder.write_all(&self.chunk).map_err(|_| fmt::Error)?;
        self.chunk.clear();
        Ok(())
    }
}

impl fmt::Write for Compressed {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // Most pieces are a quote or a short word, for which musl's memcpy is slow to start.
        if text.len() <= SHORT_BYTES {
            text.bytes().for_each(|byte| self.chunk.push(byte));
        } else {
            self.chunk.extend_from_slice(text.as_bytes());
        }
        if self.chunk.len() >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }
}
