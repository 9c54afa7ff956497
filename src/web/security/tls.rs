//! The `tls_server_config` block.

use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig, version};
use serde::Deserialize;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::inputs::Inputs;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TlsSettings {
    cert: Option<String>,
    cert_file: Option<PathBuf>,
    key: Option<String>,
    key_file: Option<PathBuf>,
    client_ca: Option<String>,
    client_ca_file: Option<PathBuf>,
    client_auth_type: ClientAuth,
    client_allowed_sans: Vec<String>,
    min_version: Option<Version>,
    max_version: Option<Version>,
    cipher_suites: Vec<String>,
    prefer_server_cipher_suites: Option<bool>,
    curve_preferences: Vec<Curve>,
}

/// The format's two other modes accept a certificate from anyone, and are left out.
#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
enum ClientAuth {
    #[default]
    #[serde(rename = "NoClientCert")]
    Off,
    #[serde(rename = "VerifyClientCertIfGiven")]
    Optional,
    #[serde(rename = "RequireAndVerifyClientCert")]
    Required,
}

#[derive(Clone, Copy, Deserialize, PartialEq, PartialOrd)]
#[serde(rename_all = "UPPERCASE")]
enum Version {
    Tls12,
    Tls13,
}

#[derive(Deserialize)]
enum Curve {
    X25519,
    #[serde(rename = "X25519MLKEM768")]
    X25519MlKem768,
    #[serde(rename = "CurveP256")]
    P256,
    #[serde(rename = "CurveP384")]
    P384,
}

pub struct Tls {
    acceptor: TlsAcceptor,
    client_auth: ClientAuth,
    allowed_names: Vec<String>,
}

impl Tls {
    /// Relative paths start from `folder`, the one that holds the web configuration file.
    pub fn new(settings: TlsSettings, folder: &Path, inputs: &mut Inputs) -> Result<Self, String> {
        let mut pem =
            |key: &str, inline: &Option<String>, file: &Option<PathBuf>| match (inline, file) {
                (Some(_), Some(_)) => Err(format!("set {key} or {key}_file, not both")),
                (None, Some(file)) => inputs
                    .read(&folder.join(file))
                    .map(Some)
                    .map_err(|problem| format!("cannot read {key}_file: {problem}")),
                (inline, None) => Ok(inline.clone()),
            };
        let chain = pem("cert", &settings.cert, &settings.cert_file)?
            .ok_or("tls_server_config needs cert_file")?;
        let key = pem("key", &settings.key, &settings.key_file)?
            .ok_or("tls_server_config needs key_file")?;
        let client_ca = pem("client_ca", &settings.client_ca, &settings.client_ca_file)?;

        // The parser's own error can quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .map_err(|_| "the key is not an unencrypted private key in PEM form")?;
        let provider = Arc::new(settings.provider()?);
        let mut config = ServerConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&settings.versions()?)
            .map_err(|error| {
                format!("the TLS versions, ciphers and curves do not go together: {error}")
            })?
            .with_client_cert_verifier(settings.client_verifier(client_ca, provider)?)
            .with_single_cert(certificates("cert", &chain)?, key)
            .map_err(|error| {
                format!("the certificate and the key are not a usable pair: {error}")
            })?;
        config.ignore_client_order = settings.prefer_server_cipher_suites.unwrap_or(true);
        Ok(Self {
            acceptor: Arc::new(config).into(),
            client_auth: settings.client_auth_type,
            allowed_names: settings.client_allowed_sans,
        })
    }

    pub fn requires_certificate(&self) -> bool {
        self.client_auth == ClientAuth::Required
    }

    pub fn checks_names(&self) -> bool {
        !self.allowed_names.is_empty()
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let stream = self.acceptor.accept(stream).await?;
        let client = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let allowed = |client| self.allowed_names.iter().any(|name| has_name(client, name));
        if self.checks_names() && !client.is_some_and(allowed) {
            return Err(io::Error::other(
                "the client's certificate has no name from client_allowed_sans",
            ));
        }
        Ok(stream)
    }
}

impl TlsSettings {
    fn versions(&self) -> Result<Vec<&'static rustls::SupportedProtocolVersion>, String> {
        let lowest = self.min_version.unwrap_or(Version::Tls12);
        let highest = self.max_version.unwrap_or(Version::Tls13);
        if lowest > highest {
            return Err("min_version is above max_version".into());
        }
        Ok([(Version::Tls13, &version::TLS13), (Version::Tls12, &version::TLS12)]
            .into_iter()
            .filter_map(|(name, version)| (lowest..=highest).contains(&name).then_some(version))
            .collect())
    }

    fn provider(&self) -> Result<CryptoProvider, String> {
        let mut provider = aws_lc_rs::default_provider();
        if !self.cipher_suites.is_empty() {
            // As in the other exporters, the list governs TLS 1.2 alone.
            provider.cipher_suites.retain(|suite| suite.tls13().is_some());
            for name in &self.cipher_suites {
                let suite = aws_lc_rs::ALL_CIPHER_SUITES
                    .iter()
                    .find(|suite| suite.suite().as_str().is_some_and(|known| known.replace("TLS13", "TLS") == *name))
                    .ok_or_else(|| format!("the cipher suite {name:?} is not implemented: use ECDHE with GCM or CHACHA20"))?;
                provider.cipher_suites.extend(suite.tls13().is_none().then_some(*suite));
            }
        }
        if !self.curve_preferences.is_empty() {
            let group = |curve: &Curve| match curve {
                Curve::X25519 => aws_lc_rs::kx_group::X25519,
                Curve::X25519MlKem768 => aws_lc_rs::kx_group::X25519MLKEM768,
                Curve::P256 => aws_lc_rs::kx_group::SECP256R1,
                Curve::P384 => aws_lc_rs::kx_group::SECP384R1,
            };
            provider.kx_groups = self.curve_preferences.iter().map(group).collect();
        }
        Ok(provider)
    }

    fn client_verifier(
        &self,
        client_ca: Option<String>,
        provider: Arc<CryptoProvider>,
    ) -> Result<Arc<dyn ClientCertVerifier>, String> {
        if !self.client_allowed_sans.is_empty() && self.client_auth_type != ClientAuth::Required {
            return Err(
                "client_allowed_sans needs client_auth_type: RequireAndVerifyClientCert".into()
            );
        }
        if let Some(name) =
            self.client_allowed_sans.iter().find(|name| name.contains('@') && !name.contains(':'))
        {
            return Err(format!(
                "client_allowed_sans takes DNS names, IP addresses and URIs, not the e-mail address {name:?}"
            ));
        }
        let client_ca = match (self.client_auth_type, client_ca) {
            (ClientAuth::Off, None) => return Ok(WebPkiClientVerifier::no_client_auth()),
            (ClientAuth::Off, Some(_)) => {
                return Err("a client CA has no effect without client_auth_type: RequireAndVerifyClientCert".into());
            }
            (_, pem) => pem.ok_or("client_auth_type needs client_ca_file")?,
        };
        let mut roots = RootCertStore::empty();
        for certificate in certificates("client_ca", &client_ca)? {
            roots.add(certificate).map_err(|error| format!("client_ca cannot be used: {error}"))?;
        }
        let mut verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
        if self.client_auth_type == ClientAuth::Optional {
            verifier = verifier.allow_unauthenticated();
        }
        verifier.build().map_err(|error| error.to_string())
    }
}

fn certificates(key: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| format!("{key} holds no whole certificate in PEM form"))
}

/// Names match exactly, so a wildcard certificate stands for no other client.
fn has_name(certificate: &CertificateDer, name: &str) -> bool {
    webpki::EndEntityCert::try_from(certificate).is_ok_and(|client| match name.parse::<IpAddr>() {
        Ok(address) => client.verify_is_valid_for_subject_name(&address.into()).is_ok(),
        Err(_) => client.valid_dns_names().chain(client.valid_uri_names()).any(|held| held == name),
    })
}
