//! A loopback HTTP server for simulators, and a client for tests.

use std::convert::Infallible;
use std::net::SocketAddr;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::{AbortHandle, JoinSet};

pub type Request = hyper::Request<Bytes>;
pub type Response = hyper::Response<Bytes>;

/// Stops, with its connections, when dropped.
pub struct HttpServer {
    pub address: SocketAddr,
    task: AbortHandle,
}

impl HttpServer {
    /// Without a trailing slash.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A listener on a free loopback port, with room for many clients that connect at once.
pub fn listen() -> TcpListener {
    let socket = TcpSocket::new_v4().expect("make a socket");
    socket.bind(([127, 0, 0, 1], 0).into()).expect("bind to loopback");
    socket.listen(4096).expect("listen")
}

pub fn serve<F>(handler: impl Fn(Request) -> F + Clone + Send + Sync + 'static) -> HttpServer
where
    F: Future<Output = Response> + Send + 'static,
{
    serve_on(listen(), handler)
}

pub fn serve_on<F>(
    listener: TcpListener,
    handler: impl Fn(Request) -> F + Clone + Send + Sync + 'static,
) -> HttpServer
where
    F: Future<Output = Response> + Send + 'static,
{
    let address = listener.local_addr().expect("a bound address");
    let service = service_fn(move |request: hyper::Request<hyper::body::Incoming>| {
        let handler = handler.clone();
        async move {
            let (parts, body) = request.into_parts();
            let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
            Ok::<_, Infallible>(handler(Request::from_parts(parts, body)).await.map(Full::new))
        }
    });
    let task = tokio::spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).ok();
            connections.spawn(
                http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()),
            );
            while connections.try_join_next().is_some() {}
        }
    });
    HttpServer { address, task: task.abort_handle() }
}

pub fn response(status: u16, content_type: &str, body: impl Into<Bytes>) -> Response {
    let builder = hyper::Response::builder().status(status).header("content-type", content_type);
    builder.body(body.into()).expect("a valid response")
}

/// A client for plain HTTP on loopback, which ignores proxy variables.
pub fn client() -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    builder.timeout(crate::wait::PATIENCE).build().expect("an HTTP client")
}

/// The body of a successful GET.
pub async fn get(url: &str) -> Result<String, String> {
    let body = async { client().get(url).send().await?.error_for_status()?.text().await };
    body.await.map_err(|error| format!("{error:?}"))
}
