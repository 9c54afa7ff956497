//! The web configuration file, checked and ready to use.

use std::collections::BTreeMap;
use std::path::Path;

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;

use super::inputs::Inputs;
use super::tls::{Tls, TlsSettings};
use super::users::Users;
use crate::config::{ConfigError, Located, parse_yaml};

const SETTABLE_HEADERS: [HeaderName; 5] = [
    header::CONTENT_SECURITY_POLICY,
    header::STRICT_TRANSPORT_SECURITY,
    header::X_CONTENT_TYPE_OPTIONS,
    header::X_FRAME_OPTIONS,
    header::X_XSS_PROTECTION,
];

/// A block whose lines are all commented out is null, which counts as left out.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    tls_server_config: Option<Located<TlsSettings>>,
    http_server_config: Option<HttpSettings>,
    basic_auth_users: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HttpSettings {
    http2: bool,
    headers: Option<BTreeMap<String, String>>,
}

#[derive(Default)]
pub struct Policy {
    pub tls: Option<Tls>,
    pub users: Users,
    pub headers: HeaderMap,
}

impl Policy {
    pub fn read(file: &Path, inputs: &mut Inputs) -> Result<Self, ConfigError> {
        let at = |line| move |message: String| ConfigError::in_file(file, line, message);
        let settings: Settings = parse_yaml(&inputs.read(file).map_err(at(None))?, file)?;
        let folder = file.parent().unwrap_or(file);
        let tls = settings
            .tls_server_config
            .map(|Located { line, value }| Tls::new(value, folder, inputs).map_err(at(Some(line))));
        Ok(Self {
            tls: tls.transpose()?,
            users: Users::new(settings.basic_auth_users.unwrap_or_default()).map_err(at(None))?,
            headers: settings.http_server_config.unwrap_or_default().headers().map_err(at(None))?,
        })
    }

    /// A protection that `old` has and this lacks. A file that is caught half written is still
    /// valid YAML, and must not open the port.
    pub fn drops(&self, old: &Self) -> Option<&'static str> {
        let protections = |policy: &Self| {
            [
                ("TLS", policy.tls.is_some()),
                ("client certificates", policy.tls.as_ref().is_some_and(Tls::requires_certificate)),
                ("client_allowed_sans", policy.tls.as_ref().is_some_and(Tls::checks_names)),
                ("basic authentication", !policy.users.is_empty()),
            ]
        };
        let mut pairs = protections(old).into_iter().zip(protections(self));
        pairs.find_map(|((name, had), (_, has))| (had && !has).then_some(name))
    }
}

impl HttpSettings {
    fn headers(&self) -> Result<HeaderMap, String> {
        if self.http2 {
            return Err("http2 is not implemented: remove the key or set it to false".into());
        }
        let mut headers = HeaderMap::new();
        for (name, value) in self.headers.iter().flatten().filter(|(_, value)| !value.is_empty()) {
            let known = SETTABLE_HEADERS
                .into_iter()
                .find(|known| known == name.as_str())
                .ok_or_else(|| {
                    format!("the header {name:?} cannot be set; these can: {SETTABLE_HEADERS:?}")
                })?;
            let value = HeaderValue::from_str(value.trim())
                .map_err(|_| format!("the header {name:?} must be one line of text"))?;
            headers.insert(known, value);
        }
        Ok(headers)
    }
}
