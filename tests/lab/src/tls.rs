//! A certificate authority for one test.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Default for Authority {
    fn default() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "queuewatch test authority");
        Self(
            CertifiedIssuer::self_signed(params, KeyPair::generate().expect("a key"))
                .expect("an authority"),
        )
    }
}

impl Authority {
    /// In PEM. Point `SSL_CERT_FILE` at a file with it to make the exporter trust it.
    pub fn certificate(&self) -> String {
        self.0.pem()
    }

    /// For a server or a client with these DNS names or IP addresses.
    pub fn issue(&self, names: &[&str]) -> Identity {
        let key = KeyPair::generate().expect("a key");
        let mut params =
            CertificateParams::new(names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>())
                .expect("names");
        params.distinguished_name.push(DnType::CommonName, names[0]);
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&key, &self.0).expect("a certificate").pem();
        Identity { certificate, key: key.serialize_pem() }
    }

    pub fn issue_for_loopback(&self) -> Identity {
        self.issue(&["localhost", "127.0.0.1"])
    }
}

impl Identity {
    pub fn acceptor(&self) -> TlsAcceptor {
        let certificate =
            CertificateDer::from_pem_slice(self.certificate.as_bytes()).expect("a certificate");
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).expect("a key");
        let config = ServerConfig::builder_with_provider(Arc::new(
            rustls::crypto::aws_lc_rs::default_provider(),
        ))
        .with_safe_default_protocol_versions()
        .expect("TLS versions")
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
        Arc::new(config.expect("a server configuration")).into()
    }
}

/// TLS for a loopback server. All in one process share an authority, so one file trusts them all.
pub struct Loopback {
    pub acceptor: TlsAcceptor,
    authority: tempfile::NamedTempFile,
}

impl Default for Loopback {
    fn default() -> Self {
        static AUTHORITY: LazyLock<Authority> = LazyLock::new(Authority::default);
        let authority = tempfile::NamedTempFile::new().expect("a file for the authority");
        std::fs::write(&authority, AUTHORITY.certificate()).expect("write the authority");
        Self { acceptor: AUTHORITY.issue_for_loopback().acceptor(), authority }
    }
}

impl Loopback {
    /// For `SSL_CERT_FILE`.
    pub fn ca_file(&self) -> PathBuf {
        self.authority.path().to_owned()
    }
}

/// Serves TLS in front of a plain server, until it is dropped.
pub async fn terminate_tls(listener: TcpListener, acceptor: TlsAcceptor, plain: SocketAddr) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        socket.set_nodelay(true).ok();
        let handshake = acceptor.accept(socket);
        connections.spawn(async move {
            let mut upstream = TcpStream::connect(plain).await?;
            upstream.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut handshake.await?, &mut upstream).await
        });
        while connections.try_join_next().is_some() {}
    }
}
