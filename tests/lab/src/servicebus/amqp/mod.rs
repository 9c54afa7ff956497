//! The broker's AMQP side. It takes tokens and answers peeks; a link to an entity itself is
//! accepted and recorded, but carries no message.

mod connection;
mod nodes;
mod wire;

use std::{io, sync::Arc, time::Duration};

use bytes::BytesMut;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
    time::{Instant, MissedTickBehavior},
};

use super::namespace::Shared;
use connection::Connection;

const TICK: Duration = Duration::from_millis(100);

pub(super) async fn serve(
    shared: Arc<Shared>,
    stream: impl AsyncRead + AsyncWrite,
) -> io::Result<()> {
    let (mut reader, mut writer) = tokio::io::split(stream);
    // Replies wait in line for their latency, so pipelined requests overlap as on a real network.
    let (line, mut delayed) = mpsc::unbounded_channel::<(Instant, Vec<u8>)>();
    let write = async move {
        while let Some((due, bytes)) = delayed.recv().await {
            if due > Instant::now() {
                tokio::time::sleep_until(due).await;
            }
            writer.write_all(&bytes).await?;
            writer.flush().await?;
        }
        writer.shutdown().await
    };
    let read = async move {
        let mut connection = Connection::new(shared.clone());
        let mut buffer = BytesMut::with_capacity(16 * 1024);
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !connection.closed {
            tokio::select! {
                read = reader.read_buf(&mut buffer) => if read? == 0 { break },
                _ = ticks.tick() => connection.tick(),
            }
            while let Some(incoming) = wire::next(&mut buffer)? {
                connection.receive(incoming)?;
            }
            if !connection.output.is_empty() {
                let due = Instant::now() + shared.lock().behaviour.latency;
                let sent = line.send((due, std::mem::take(&mut connection.output)));
                sent.map_err(io::Error::other)?;
            }
        }
        Ok(())
    };
    tokio::try_join!(read, write).map(drop)
}
