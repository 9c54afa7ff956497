//! `--web.config.file`: TLS, client certificates and basic authentication, in the file format
//! that the Prometheus exporters share.

mod inputs;
mod policy;
mod tls;
mod users;

use std::cell::RefCell;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, HeaderValue, WWW_AUTHENTICATE};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::routes::plain;
use super::{Request, Response, Site};
use crate::config::ConfigError;
use inputs::Inputs;
use policy::Policy;

/// A client's connection, encrypted or not.
pub(super) trait Connection: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Connection for T {}

/// Decides who may connect and ask. Without a file it admits everyone over plain HTTP.
#[derive(Default)]
pub struct Security {
    file: PathBuf,
    /// From the latest attempt to load, good or not, so that a bad file is reported once.
    inputs: RefCell<Inputs>,
    /// From the latest good attempt.
    policy: RefCell<Rc<Policy>>,
    /// Why the latest attempt failed.
    refusal: RefCell<Option<String>>,
}

impl Security {
    pub fn load(file: Option<&Path>) -> Result<Self, ConfigError> {
        let Some(file) = file else {
            return Ok(Self::default());
        };
        let security = Self { file: file.to_owned(), ..Self::default() };
        security.read()?;
        Ok(security)
    }

    /// Completes the TLS handshake, if there is to be one.
    pub(super) async fn accept(&self, stream: TcpStream) -> Option<Box<dyn Connection>> {
        let policy = self.policy();
        let Some(tls) = &policy.tls else {
            return Some(Box::new(stream));
        };
        let peer = stream.peer_addr().ok()?;
        match tls.accept(stream).await {
            Ok(stream) => return Some(Box::new(stream)),
            // A probe opens the port and hangs up, which is no news.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset
                ) => {}
            Err(error) => tracing::warn!(%peer, %error, "refused a TLS connection"),
        }
        None
    }

    /// Lets the site answer a request that has the right password, and adds the configured headers.
    pub(super) async fn guard(&self, request: Request, site: &Site) -> Response {
        let policy = self.policy();
        site.fleet.set_web_reload_error(self.refusal.borrow().clone());
        let mut response = if policy.users.admit(request.headers().get(AUTHORIZATION)).await {
            site.respond(request).await
        } else {
            challenge()
        };
        response.headers_mut().extend(policy.headers.clone());
        response
    }

    fn policy(&self) -> Rc<Policy> {
        if self.inputs.borrow().changed() {
            let outcome = self.read();
            self.refusal.replace(outcome.as_ref().err().map(ToString::to_string));
            match outcome {
                Ok(()) => {
                    tracing::info!(file = %self.file.display(), "reloaded the web configuration")
                }
                Err(error) => {
                    tracing::error!(%error, "refused the new web configuration and kept the old one")
                }
            }
        }
        self.policy.borrow().clone()
    }

    fn read(&self) -> Result<(), ConfigError> {
        self.inputs.take();
        let policy = Policy::read(&self.file, &mut self.inputs.borrow_mut())?;
        if let Some(protection) = policy.drops(&self.policy.borrow()) {
            let message = format!("turning off {protection} takes a restart");
            return Err(ConfigError::in_file(&self.file, None, message));
        }
        self.policy.replace(policy.into());
        Ok(())
    }
}

fn challenge() -> Response {
    let mut response = plain(StatusCode::UNAUTHORIZED, "A user name and password are needed.\n");
    let scheme = HeaderValue::from_static(r#"Basic realm="queuewatch", charset="UTF-8""#);
    response.headers_mut().insert(WWW_AUTHENTICATE, scheme);
    response
}
