//! A loopback stand-in for Microsoft Entra ID: the OAuth token endpoint, a managed identity
//! endpoint in App Service's style, and an `az` command.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::http::{self, HttpServer, Request, Response};
use crate::tls::{Loopback, terminate_tls};

pub const TENANT: &str = "11111111-1111-1111-1111-111111111111";
pub const CLIENT: &str = "22222222-2222-2222-2222-222222222222";
/// The client secret, the federated token and the identity header, until it is rotated.
pub const SECRET: &str = "simulated~entra+secret";
/// Every token starts with this, which makes a leaked one easy to find.
pub const TOKEN_PREFIX: &str = "eyJhbGciOiJIUzI1NiJ9";

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Payload {
    aud: String,
    exp: i64,
    jti: u64,
}

#[derive(Clone, Debug)]
pub struct Claims {
    pub audience: String,
    pub expires: Timestamp,
}

fn sign(payload: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, b"simulated");
    let signature = URL_SAFE_NO_PAD.encode(hmac::sign(&key, payload.as_bytes()));
    format!("{TOKEN_PREFIX}.{payload}.{signature}")
}

/// A token that the simulated services accept.
pub fn token(audience: &str, expires: Timestamp) -> String {
    let claims = Payload { aud: audience.into(), exp: expires.as_second(), jti: fastrand::u64(..) };
    sign(&URL_SAFE_NO_PAD.encode(json!(claims).to_string()))
}

/// The claims of a token that was made here, expired or not.
pub fn verify(token: &str) -> Option<Claims> {
    let payload = token.split('.').nth(1).filter(|payload| sign(payload) == token)?;
    let claims: Payload = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload).ok()?).ok()?;
    Some(Claims { audience: claims.aud, expires: Timestamp::from_second(claims.exp).ok()? })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    ClientSecret,
    WorkloadIdentity,
    ManagedIdentity,
}

#[derive(Clone, Debug)]
pub struct Issued {
    pub flow: Flow,
    pub client_id: Option<String>,
    pub audience: String,
    pub token: String,
}

struct State {
    lifetime: Duration,
    secret: String,
    outage: Option<u16>,
    requests: usize,
    issued: Vec<Issued>,
}

pub struct Entra {
    state: Arc<Mutex<State>>,
    plain: HttpServer,
    secure: SocketAddr,
    tls: Loopback,
    folder: TempDir,
    _terminator: JoinSet<()>,
}

/// Variables for the exporter, for `Launch::envs`.
pub type Environment = Vec<(&'static str, String)>;

impl Entra {
    pub async fn start() -> Self {
        let state = Arc::new(Mutex::new(State {
            lifetime: Duration::from_secs(3600),
            secret: String::new(),
            outage: None,
            requests: 0,
            issued: Vec::new(),
        }));
        let shared = state.clone();
        let plain = http::serve(move |request| {
            std::future::ready(shared.lock().expect("the state").answer(&request))
        });
        let (tls, listener) = (Loopback::default(), http::listen());
        let secure = listener.local_addr().expect("a bound address");
        let mut terminator = JoinSet::new();
        terminator.spawn(terminate_tls(listener, tls.acceptor.clone(), plain.address));
        let folder = crate::process::scratch();
        let entra = Self { state, plain, secure, tls, folder, _terminator: terminator };
        entra.rotate(SECRET);
        entra
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("the state")
    }

    pub fn authority_host(&self) -> String {
        format!("https://{}", self.secure)
    }

    pub fn ca_file(&self) -> PathBuf {
        self.tls.ca_file()
    }

    /// Holds the current secret, to serve as a client secret file or a federated token file.
    pub fn secret_file(&self) -> PathBuf {
        self.folder.path().join("secret")
    }

    /// Accepts only this secret from now on, and writes it to the secret file.
    pub fn rotate(&self, secret: &str) {
        let (mut state, draft) = (self.state(), self.folder.path().join("draft"));
        std::fs::write(&draft, secret).expect("write the secret");
        std::fs::rename(draft, self.secret_file()).expect("replace the secret");
        state.secret = secret.to_owned();
    }

    /// For the tokens issued from now on.
    pub fn set_lifetime(&self, lifetime: Duration) {
        self.state().lifetime = lifetime;
    }

    /// Answers every request with this status, and a body that repeats the request.
    pub fn set_outage(&self, status: Option<u16>) {
        self.state().outage = status;
    }

    pub fn issued(&self) -> Vec<Issued> {
        self.state().issued.clone()
    }

    /// Every request so far, refused ones too.
    pub fn requests(&self) -> usize {
        self.state().requests
    }

    pub fn managed_identity_env(&self) -> Environment {
        let endpoint = format!("{}/msi/token", self.plain.url());
        vec![("IDENTITY_ENDPOINT", endpoint), ("IDENTITY_HEADER", self.state().secret.clone())]
    }

    pub fn client_secret_env(&self) -> Environment {
        self.application_env("AZURE_CLIENT_SECRET", self.state().secret.clone())
    }

    pub fn workload_identity_env(&self) -> Environment {
        self.application_env("AZURE_FEDERATED_TOKEN_FILE", self.secret_file().display().to_string())
    }

    fn application_env(&self, name: &'static str, value: String) -> Environment {
        vec![
            ("AZURE_AUTHORITY_HOST", self.authority_host()),
            ("SSL_CERT_FILE", self.ca_file().display().to_string()),
            ("AZURE_TENANT_ID", TENANT.into()),
            ("AZURE_CLIENT_ID", CLIENT.into()),
            (name, value),
        ]
    }

    /// A `PATH` with only an `az` that is signed in for this audience.
    pub fn azure_cli_env(&self, audience: &str) -> Environment {
        let expires = Timestamp::now() + self.state().lifetime;
        let reply = json!({
            "accessToken": token(audience, expires),
            "expires_on": expires.as_second(),
            "tokenType": "Bearer",
        });
        let script = format!(
            "#!/bin/sh\ncase \"$*\" in\n'account get-access-token '*'--scope {audience}/.default'*) echo '{reply}' ;;\n*) echo 'Please run az login.' >&2; exit 1 ;;\nesac\n"
        );
        let az = self.folder.path().join("az");
        std::fs::write(&az, script).expect("write az");
        std::fs::set_permissions(az, PermissionsExt::from_mode(0o755)).expect("make az runnable");
        vec![("PATH", self.folder.path().display().to_string())]
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Response {
        self.requests += 1;
        let query = request.uri().query().unwrap_or_default().as_bytes();
        let mut form: HashMap<_, _> = url::form_urlencoded::parse(query).collect();
        form.extend(url::form_urlencoded::parse(request.body()));
        let field = |name: &str| form.get(name).map(|value| value.as_ref());
        let header = request.headers().get("x-identity-header").and_then(|h| h.to_str().ok());
        let refuse = |status, code: u32| {
            // Repeating the request lets a test see whether a client passes on what it is told.
            let why =
                format!("AADSTS{code}: refused {:?} {header:?}", form.values()).replace('"', "'");
            let body = json!({"error": "refused", "error_codes": [code], "error_description": why});
            http::response(status, "application/json", body.to_string())
        };
        if let Some(status) = self.outage {
            return refuse(status, 90_033);
        }
        let path = request.uri().path();
        let scope = field("scope").and_then(|scope| scope.strip_suffix("/.default"));
        let (flow, proof, audience) = match field("client_assertion") {
            _ if path == "/msi/token" => (Flow::ManagedIdentity, header, field("resource")),
            _ if path != format!("/{TENANT}/oauth2/v2.0/token") => return refuse(400, 90_002),
            Some(assertion) => (Flow::WorkloadIdentity, Some(assertion), scope),
            None => (Flow::ClientSecret, field("client_secret"), scope),
        };
        if field("client_id").is_some_and(|client| client != CLIENT) {
            return refuse(400, 700_016);
        }
        if proof != Some(&self.secret) {
            return refuse(401, 7_000_215);
        }
        let Some(audience) = audience else {
            return refuse(400, 70_011);
        };
        // Rounded up, as a token's expiry has whole seconds and must not precede `expires_in`.
        let expires = Timestamp::now() + self.lifetime + Duration::from_millis(999);
        let token = token(audience, expires);
        let body = json!({
            "token_type": "Bearer",
            "access_token": token,
            "expires_in": self.lifetime.as_secs(),
            "expires_on": expires.as_second().to_string(),
            "resource": audience,
        });
        let client_id = field("client_id").map(str::to_owned);
        self.issued.push(Issued { flow, client_id, audience: audience.to_owned(), token });
        http::response(200, "application/json", body.to_string())
    }
}
