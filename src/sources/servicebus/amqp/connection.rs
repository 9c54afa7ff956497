//! One AMQP connection, with its tokens and its cache of links.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt::Debug;
use std::time::Duration;

use fe2o3_amqp::connection::ConnectionHandle;
use fe2o3_amqp::sasl_profile::SaslProfile;
use fe2o3_amqp::session::{Session, SessionHandle};
use fe2o3_amqp_ws::WebSocketStream;
use rustls::pki_types::ServerName;
use secrecy::ExposeSecret;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_rustls::TlsConnector;

use super::node::{Address, Node, broken};
use crate::model::{ErrorKind, SourceError};
use crate::sources::servicebus::errors::{network_fix, origin, unreachable};
use crate::sources::servicebus::namespace::{Endpoints, Namespace};
use crate::sources::servicebus::tls;

/// Two links and about 20 KB each. Beyond these, a peek first takes two round trips to attach.
const MAX_NODES: usize = 256;
/// The service closes a link that has been idle for 10 minutes.
const MAX_IDLE: Duration = Duration::from_secs(480);
/// A session attaches one link at a time.
const SESSIONS: usize = 4;
const MAX_FRAME_BYTES: u32 = 64 << 10;

trait Stream: AsyncRead + AsyncWrite + Debug + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Debug + Send + Unpin> Stream for S {}

/// fe2o3 waits for ever for a silent peer to agree to close, so the socket is shut from outside.
struct Hangup(std::net::TcpStream);

impl Drop for Hangup {
    fn drop(&mut self) {
        self.0.shutdown(std::net::Shutdown::Both).ok();
    }
}

pub struct Connection {
    handle: ConnectionHandle<()>,
    sessions: Vec<Mutex<SessionHandle<()>>>,
    next_session: Cell<usize>,
    token_node: Mutex<Option<Node>>,
    /// When each entity's token is to be put again.
    renewals: RefCell<HashMap<String, Instant>>,
    idle: RefCell<HashMap<String, (Node, Instant)>>,
    abandoned: Cell<bool>,
    /// It was opened in an earlier round, so the broker may since have closed any part of it.
    reused: Cell<bool>,
    _hangup: Hangup,
}

impl Connection {
    pub async fn open(endpoints: &Endpoints) -> Result<Self, SourceError> {
        let url = &endpoints.amqp;
        let (mut stream, hangup) = dial(url).await.map_err(|error| unreachable(url, &error))?;
        let no_handshake = || {
            let message = format!("{} did not complete the AMQP handshake", origin(url));
            SourceError::new(ErrorKind::Connection, message).with_fix(network_fix(url))
        };
        if url.scheme().starts_with("ws") {
            let mut address = url.clone();
            if address.path() == "/" {
                address.set_path("$servicebus/websocket");
            }
            let socket = WebSocketStream::connect_with_stream(address, stream).await;
            stream = Box::new(socket.map_err(|_| no_handshake())?);
        }
        let opening = fe2o3_amqp::Connection::builder()
            .container_id(format!("queuewatch-{:016x}", fastrand::u64(..)))
            .hostname(endpoints.host.as_str())
            .max_frame_size(MAX_FRAME_BYTES)
            .sasl_profile(SaslProfile::Anonymous)
            .open_with_stream(stream);
        let mut handle = opening.await.map_err(|_| no_handshake())?;
        let mut sessions = Vec::new();
        for _ in 0..SESSIONS {
            sessions.push(Session::begin(&mut handle).await.map_err(|_| no_handshake())?.into());
        }
        Ok(Self {
            handle,
            sessions,
            next_session: Cell::new(0),
            token_node: Mutex::default(),
            renewals: RefCell::default(),
            idle: RefCell::default(),
            abandoned: Cell::new(false),
            reused: Cell::new(false),
            _hangup: hangup,
        })
    }

    pub fn is_usable(&self) -> bool {
        let ended = |session: &Mutex<SessionHandle<()>>| {
            session.try_lock().is_ok_and(|session| session.is_ended())
        };
        !self.abandoned.get() && !self.handle.is_closed() && !self.sessions.iter().any(ended)
    }

    /// Lets the requests under way finish, and gives it no more.
    pub fn abandon(&self) {
        self.abandoned.set(true);
    }

    /// The management node of `path`, which is `entity` or one of its subqueues.
    pub async fn node(
        &self,
        namespace: &Namespace,
        entity: &str,
        path: &str,
    ) -> Result<Node, SourceError> {
        self.authorize(namespace, entity).await?;
        let cached = self.idle.borrow_mut().remove(path);
        match cached {
            Some((node, _)) => Ok(node),
            None => {
                namespace.meter.detail("attach", self.attach(Address::ManagementOf(path))).await
            }
        }
    }

    /// Keeps a node for the next peek, in place of the one that has been idle longest.
    pub fn keep(&self, path: &str, node: Node) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() >= MAX_NODES
            && let Some(oldest) =
                idle.iter().min_by_key(|(_, (_, used))| *used).map(|(path, _)| path.clone())
        {
            idle.remove(&oldest);
        }
        idle.insert(path.into(), (node, Instant::now()));
    }

    pub fn forget_token(&self, entity: &str) {
        self.renewals.borrow_mut().remove(entity);
    }

    pub fn is_reused(&self) -> bool {
        self.reused.get()
    }

    /// Readies it for another round, closing the links that are idle or whose entity no longer exists.
    pub fn reuse(&self, exists: impl Fn(&str) -> bool) {
        self.reused.set(true);
        self.idle.borrow_mut().retain(|path, (_, used)| {
            used.elapsed() < MAX_IDLE && path.split("/$").next().is_some_and(&exists)
        });
        self.renewals.borrow_mut().retain(|_, renewal| *renewal > Instant::now());
    }

    async fn attach(&self, address: Address<'_>) -> Result<Node, SourceError> {
        self.next_session.update(|index| (index + 1) % SESSIONS);
        Node::attach(&mut *self.sessions[self.next_session.get()].lock().await, address).await
    }

    async fn authorize(&self, namespace: &Namespace, entity: &str) -> Result<(), SourceError> {
        if self.renewals.borrow().get(entity).is_some_and(|renewal| *renewal > Instant::now()) {
            return Ok(());
        }
        let token = namespace.token("sb", entity).await?;
        let kind = if token.is_bearer { "jwt" } else { "servicebus.windows.net:sastoken" };
        let arguments = [
            ("operation", "put-token".into()),
            ("type", kind.into()),
            ("name", token.resource.into()),
        ];
        let put = async {
            let mut slot = self.token_node.lock().await;
            if self.abandoned.get() {
                return Err(broken());
            }
            let node = match slot.take() {
                Some(node) => node,
                None => self.attach(Address::Tokens).await?,
            };
            *slot = Some(node.call(&arguments, token.text.expose_secret().into()).await?.0);
            Ok(())
        };
        namespace.meter.detail("put_token", put).await?;
        self.renewals.borrow_mut().insert(entity.into(), Instant::now() + token.lifetime / 2);
        Ok(())
    }
}

async fn dial(url: &url::Url) -> std::io::Result<(Box<dyn Stream>, Hangup)> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let secure = matches!(url.scheme(), "amqps" | "wss");
    let port = url.port_or_known_default().unwrap_or(if secure { 5671 } else { 5672 });
    let socket = TcpStream::connect((host, port)).await?.into_std()?;
    socket.set_nodelay(true)?;
    let hangup = Hangup(socket.try_clone()?);
    let socket = TcpStream::from_std(socket)?;
    if !secure {
        return Ok((Box::new(socket), hangup));
    }
    let name = ServerName::try_from(host.to_owned()).map_err(std::io::Error::other)?;
    Ok((Box::new(TlsConnector::from(tls::config()).connect(name, socket).await?), hangup))
}
