//! One loopback port for HTTP, AMQP and AMQP over WebSockets, each with or without TLS.

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc};

use futures_util::{SinkExt, StreamExt};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
    sync::watch,
    task::{AbortHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::{
    Message,
    handshake::server::{Callback, ErrorResponse, Request, Response},
};

use super::{amqp, management, namespace::Shared};
use crate::tls::Loopback;

pub(super) const WEBSOCKET: &str = "/$servicebus/websocket";
const TLS_HANDSHAKE: u8 = 0x16;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

pub(super) struct Server {
    pub address: SocketAddr,
    pub tls: Loopback,
    cut: watch::Sender<()>,
    task: AbortHandle,
}

impl Server {
    pub fn start(shared: Arc<Shared>) -> Self {
        let listener = crate::http::listen();
        let address = listener.local_addr().expect("a bound address");
        let tls = Loopback::default();
        let acceptor = tls.acceptor.clone();
        let cut = watch::Sender::new(());
        let signal = cut.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let (served, mut cut) =
                    (serve(shared.clone(), acceptor.clone(), socket), signal.subscribe());
                connections.spawn(async move {
                    tokio::select! { _ = served => {}, _ = cut.changed() => {} }
                });
            }
        });
        Self { address, tls, cut, task: task.abort_handle() }
    }

    pub fn drop_connections(&self) {
        self.cut.send_replace(());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(shared: Arc<Shared>, tls: TlsAcceptor, socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut first = [0];
    socket.peek(&mut first).await?;
    match first {
        [TLS_HANDSHAKE] => dispatch(shared, tls.accept(socket).await?).await,
        _ => dispatch(shared, socket).await,
    }
}

async fn dispatch(shared: Arc<Shared>, stream: impl Stream) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let start = stream.fill_buf().await?;
    if start.starts_with(b"A") {
        amqp::serve(shared, stream).await
    } else if start.starts_with(format!("GET {WEBSOCKET}").as_bytes()) {
        websocket(shared, stream).await
    } else {
        http(shared, stream).await
    }
}

async fn http(shared: Arc<Shared>, stream: impl Stream) -> io::Result<()> {
    let service = service_fn(|request: hyper::Request<Incoming>| {
        let mut namespace = shared.lock();
        let response = management::answer(&mut namespace, &request.into_parts().0);
        let latency = namespace.behaviour.latency;
        async move {
            if !latency.is_zero() {
                tokio::time::sleep(latency).await;
            }
            Ok::<_, Infallible>(response)
        }
    });
    let served = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    served.await.map_err(io::Error::other)
}

/// Accepts only a client that asks for AMQP, under either of its names.
struct AmqpSubprotocol;

impl Callback for AmqpSubprotocol {
    fn on_request(
        self,
        request: &Request,
        mut response: Response,
    ) -> Result<Response, ErrorResponse> {
        const HEADER: &str = "sec-websocket-protocol";
        let asked = request.headers().get(HEADER);
        let Some(name) = asked.filter(|name| *name == "amqp" || *name == "AMQPWSB10") else {
            let mut refusal = ErrorResponse::new(None);
            *refusal.status_mut() = hyper::StatusCode::BAD_REQUEST;
            return Err(refusal);
        };
        response.headers_mut().insert(HEADER, name.clone());
        Ok(response)
    }
}

async fn websocket(shared: Arc<Shared>, stream: impl Stream) -> io::Result<()> {
    const CHUNK: usize = 64 * 1024;
    let socket = tokio_tungstenite::accept_hdr_async(stream, AmqpSubprotocol).await;
    let (mut sink, mut source) = socket.map_err(io::Error::other)?.split();
    let (outer, inner) = tokio::io::duplex(CHUNK);
    let (mut from_broker, mut to_broker) = tokio::io::split(outer);
    let inward = async {
        while let Some(Ok(message)) = source.next().await {
            if let Message::Binary(bytes) = message {
                to_broker.write_all(&bytes).await?;
            }
        }
        to_broker.shutdown().await
    };
    let outward = async {
        let mut chunk = vec![0; CHUNK];
        while let read @ 1.. = from_broker.read(&mut chunk).await? {
            let message = Message::binary(chunk[..read].to_vec());
            sink.send(message).await.map_err(io::Error::other)?;
        }
        sink.close().await.map_err(io::Error::other)
    };
    tokio::try_join!(amqp::serve(shared, inner), inward, outward).map(drop)
}
