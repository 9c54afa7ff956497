//! Accepts connections, within limits, until told to stop.

use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::{Security, Site};

const MAX_CONNECTIONS: usize = 256;
const MAX_HEADER_BYTES: usize = 64 << 10;
const HEADER_TIME: Duration = Duration::from_secs(10);
/// A connection is asked to close after this long, so that one which stops reading cannot keep its place.
const CONNECTION_TIME: Duration = Duration::from_secs(120);
/// Longer than a scrape waits for a refresh.
const DRAIN_TIME: Duration = Duration::from_secs(8);
/// After a failed accept, which usually means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Serves until `stop` completes, and then lets the requests in progress finish.
pub async fn serve(
    listener: TcpListener,
    site: Rc<Site>,
    security: Security,
    stop: impl Future<Output = ()>,
) {
    let security = Rc::new(security);
    // Each connection holds a receiver, so the receivers also count them.
    let stopping = watch::Sender::new(());
    let mut stop = pin!(stop);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        match accepted {
            Ok((_, peer)) if stopping.receiver_count() >= MAX_CONNECTIONS => {
                tracing::warn!(%peer, limit = MAX_CONNECTIONS, "refused a connection over the limit");
            }
            Ok((stream, _)) => {
                stream.set_nodelay(true).ok();
                tokio::task::spawn_local(connection(
                    stream,
                    site.clone(),
                    security.clone(),
                    stopping.subscribe(),
                ));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    stopping.send_replace(());
    stopping.closed().await;
}

async fn connection(
    stream: TcpStream,
    site: Rc<Site>,
    security: Rc<Security>,
    mut stopping: watch::Receiver<()>,
) {
    let Ok(Some(stream)) = timeout(HEADER_TIME, security.accept(stream)).await else {
        return;
    };
    let service =
        service_fn(|request| async { Ok::<_, Infallible>(security.guard(request, &site).await) });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIME)
            .max_header_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service)
    );
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = timeout(CONNECTION_TIME, stopping.changed()) => {}
    }
    connection.as_mut().graceful_shutdown();
    timeout(DRAIN_TIME, connection).await.ok();
}
