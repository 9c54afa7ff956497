//! The SDK's own HTTP client, shared by the process, built on first use, and with a limit on
//! the size of a reply.
//!
//! Left to itself, the SDK parses the system's root certificates for every client that it
//! might need, including those of credential providers that are never asked.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient,
    SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_types::body::SdkBody;
use http_body_util::Limited;

/// Small, since many requests are open at once. Credentials, attributes and tags take a few kB.
pub const DEFAULT_REPLY_LIMIT: usize = 128 << 10;

/// A request extension that allows a larger reply, in bytes.
#[derive(Clone, Copy)]
pub struct ReplyLimit(pub usize);

pub(super) fn shared() -> SharedHttpClient {
    static CLIENT: LazyLock<SharedHttpClient> = LazyLock::new(|| {
        let connectors = Mutex::new(HashMap::new());
        http_client_fn(move |settings, _| {
            let mut connectors = connectors.lock().unwrap_or_else(PoisonError::into_inner);
            let timeouts = (settings.connect_timeout(), settings.read_timeout());
            let connector = connectors.entry(timeouts).or_insert_with(|| {
                SharedHttpConnector::new(Lazy { settings: settings.clone(), ..Lazy::default() })
            });
            connector.clone()
        })
    });
    CLIENT.clone()
}

#[derive(Debug, Default)]
struct Lazy {
    settings: HttpConnectorSettings,
    /// For container and instance credentials, and emulators.
    plain: OnceLock<Connector>,
    secure: OnceLock<Connector>,
}

impl Lazy {
    fn build(&self, secure: bool) -> Connector {
        let roots = TrustStore::empty().with_native_roots(secure);
        let context = TlsContext::builder().with_trust_store(roots).build();
        Connector::builder()
            .connector_settings(self.settings.clone())
            .proxy_config(ProxyConfig::from_env())
            .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
            .tls_context(context.unwrap_or_default())
            .build()
    }
}

impl HttpConnector for Lazy {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let limit = request.extension().map_or(DEFAULT_REPLY_LIMIT, |ReplyLimit(bytes)| *bytes);
        let secure = !request.uri().starts_with("http://");
        let connector = if secure { &self.secure } else { &self.plain };
        let reply = connector.get_or_init(|| self.build(secure)).call(request);
        HttpConnectorFuture::new(async move {
            Ok(reply.await?.map(|body| SdkBody::from_body_1_x(Limited::new(body, limit))))
        })
    }
}
