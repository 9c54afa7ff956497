//! Certificates, passwords and clients for a protected exporter.

use lab::tls::{Authority, Identity};

pub const PASSWORD: &str = "pässword: with a colon";

pub fn hash(password: &str) -> String {
    bcrypt::hash(password, 4).unwrap()
}

/// Opens a new connection for each request.
pub fn client(trusting: &Authority, presenting: Option<&Identity>) -> reqwest::ClientBuilder {
    let root = reqwest::Certificate::from_pem(trusting.certificate().as_bytes()).unwrap();
    let builder = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([root])
        .pool_max_idle_per_host(0)
        .timeout(lab::wait::PATIENCE);
    presenting.into_iter().fold(builder, |builder, Identity { certificate, key }| {
        builder.identity(
            reqwest::Identity::from_pem(format!("{certificate}{key}").as_bytes()).unwrap(),
        )
    })
}
