//! A TCP proxy on loopback that breaks what passes through it.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

const DRIP: Duration = Duration::from_millis(100);
const OVERSIZE: u32 = 1 << 30;
/// The database driver has no limit on one message, so it would hold all of a larger one.
const DATABASE_OVERSIZE: u32 = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Nothing listens on the port, and open connections end.
    Refuse,
    /// A TCP reset in place of the reply.
    Reset,
    /// The connection goes silent for good, even after the fault is lifted.
    Hang,
    /// The reply comes a byte at a time.
    Drip,
    /// The connection ends part-way through the reply.
    Truncate,
    /// An HTTP reply is whole by its length, but its body stops short. Others are truncated.
    Shorten,
    /// A reply of 1 GiB in the framing of HTTP or AMQP, or of 32 MiB in PostgreSQL's.
    Oversize,
    /// A gateway's HTML page with this status, whatever the protocol. It repeats the request.
    Page(u16),
}

/// What has passed through so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub connections: u64,
    pub open: u64,
    /// Times that a client spoke after its peer had, or first.
    pub requests: u64,
    /// Replies that a fault was applied to.
    pub broken: u64,
}

struct State {
    /// The fault, and the share of replies that it takes.
    fault: Option<(Fault, f64)>,
    random: fastrand::Rng,
    traffic: Traffic,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("the proxy's state")
    }
}

pub struct Proxy {
    pub address: SocketAddr,
    upstream: SocketAddr,
    state: Shared,
    listener: JoinSet<()>,
}

impl Proxy {
    pub async fn start(upstream: SocketAddr, seed: u64) -> Self {
        assert!(upstream.ip().is_loopback(), "the proxy stays on loopback");
        let random = fastrand::Rng::with_seed(seed);
        let state = State { fault: None, random, traffic: Traffic::default() };
        let mut proxy = Self {
            // A reserved port, so that nothing else takes it while connections are refused.
            address: ([127, 0, 0, 1], crate::process::free_port()).into(),
            upstream,
            state: Shared(Arc::new(Mutex::new(state))),
            listener: JoinSet::new(),
        };
        proxy.heal().await;
        proxy
    }

    /// Applies the fault to this share of the replies, from 0 to 1. `Refuse` takes them all.
    pub async fn inject(&mut self, fault: Fault, share: f64) {
        self.state.lock().fault = Some((fault, share));
        if fault == Fault::Refuse {
            self.listener.shutdown().await;
        }
    }

    pub async fn heal(&mut self) {
        self.state.lock().fault = None;
        if !self.listener.is_empty() {
            return;
        }
        let listener = TcpListener::bind(self.address).await.expect("bind the proxy's port");
        let (state, upstream) = (self.state.clone(), self.upstream);
        self.listener.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(Relay::new(client, state.clone()).run(upstream));
                while connections.try_join_next().is_some() {}
            }
        });
    }

    pub fn traffic(&self) -> Traffic {
        self.state.lock().traffic
    }
}

struct Relay {
    client: TcpStream,
    state: Shared,
    /// What the client said last, until it is answered.
    request: Vec<u8>,
    is_amqp: Option<bool>,
}

impl Relay {
    fn new(client: TcpStream, state: Shared) -> Self {
        let mut shared = state.lock();
        shared.traffic.connections += 1;
        shared.traffic.open += 1;
        drop(shared);
        Self { client, state, request: Vec::new(), is_amqp: None }
    }

    async fn run(mut self, upstream: SocketAddr) -> io::Result<()> {
        let mut server = TcpStream::connect(upstream).await?;
        server.set_nodelay(true)?;
        self.client.set_nodelay(true)?;
        let (mut up, mut down) = (vec![0; 16 * 1024], vec![0; 256 * 1024]);
        loop {
            tokio::select! {
                read = self.client.read(&mut up) => {
                    let bytes @ [_, ..] = &up[..read?] else { return Ok(()) };
                    self.is_amqp.get_or_insert(bytes.starts_with(b"AMQP"));
                    self.state.lock().traffic.requests += u64::from(self.request.is_empty());
                    self.request.extend(bytes);
                    server.write_all(bytes).await?;
                }
                read = server.read(&mut down) => {
                    let bytes @ [_, ..] = &down[..read?] else { return Ok(()) };
                    match self.draw() {
                        None => self.client.write_all(bytes).await?,
                        Some(Fault::Drip) => self.drip(bytes).await?,
                        Some(fault) => return self.end_with(fault, bytes).await,
                    }
                    self.request.clear();
                }
            }
        }
    }

    /// Faults start where a reply does, since TCP never changes bytes in the middle of one.
    fn draw(&self) -> Option<Fault> {
        let mut state = self.state.lock();
        let (fault, share) = state.fault.filter(|_| !self.request.is_empty())?;
        let strikes = state.random.f64() < share;
        state.traffic.broken += u64::from(strikes);
        strikes.then_some(fault)
    }

    async fn drip(&mut self, mut reply: &[u8]) -> io::Result<()> {
        while let [first, rest @ ..] = reply
            && self.state.lock().fault.is_some()
        {
            self.client.write_all(&[*first]).await?;
            tokio::time::sleep(DRIP).await;
            reply = rest;
        }
        self.client.write_all(reply).await
    }

    async fn end_with(&mut self, fault: Fault, reply: &[u8]) -> io::Result<()> {
        let part =
            |bytes: &[u8]| bytes[..self.state.lock().random.usize(..bytes.len().max(1))].to_vec();
        let head = reply.windows(4).position(|four| four == b"\r\n\r\n");
        let http_body = head.filter(|_| reply.starts_with(b"HTTP/")).map(|end| &reply[end + 4..]);
        let last_words = match (fault, http_body) {
            (Fault::Hang, _) => {
                return tokio::io::copy(&mut self.client, &mut tokio::io::sink()).await.map(drop);
            }
            (Fault::Shorten, Some(body)) => {
                let body = part(body);
                [http_head(200, "application/octet-stream", body.len()), body].concat()
            }
            (Fault::Truncate | Fault::Shorten, _) => part(reply),
            (Fault::Page(status), _) => {
                let request = String::from_utf8_lossy(&self.request);
                let page =
                    format!("<html><body><h1>Sign in</h1><pre>{request}</pre></body></html>");
                [http_head(status, "text/html", page.len()), page.into_bytes()].concat()
            }
            (Fault::Oversize, _) => return self.flood(http_body.is_some()).await,
            _ => return self.client.set_zero_linger(),
        };
        self.client.write_all(&last_words).await
    }

    async fn flood(&mut self, is_http: bool) -> io::Result<()> {
        let (head, size) = match self.is_amqp {
            _ if is_http => {
                (http_head(200, "application/octet-stream", OVERSIZE as usize), OVERSIZE)
            }
            Some(true) => ([OVERSIZE.to_be_bytes(), [2, 0, 0, 0]].concat(), OVERSIZE),
            _ => ([b"D", &DATABASE_OVERSIZE.to_be_bytes()[..]].concat(), DATABASE_OVERSIZE),
        };
        self.client.write_all(&head).await?;
        let filler = vec![b' '; 64 * 1024];
        for _ in 0..size as usize / filler.len() {
            self.client.write_all(&filler).await?;
        }
        Ok(())
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.lock().traffic.open -= 1;
    }
}

fn http_head(status: u16, content_type: &str, length: usize) -> Vec<u8> {
    format!(
        "HTTP/1.1 {status} \r\ncontent-type: {content_type}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n"
    )
    .into_bytes()
}
