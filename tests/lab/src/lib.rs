//! Simulated brokers, real servers and a harness for the real binary. None of it is shipped.
//!
//! Everything binds to loopback. Helpers panic when they fail, since their callers are tests.

pub mod alertmanager;
pub mod browser;
pub mod databases;
pub mod entra;
pub mod exporter;
pub mod fleet;
pub mod golden;
pub mod grafana;
pub mod history;
pub mod http;
pub mod moto;
pub mod mutate;
pub mod process;
pub mod prometheus;
pub mod proxy;
pub mod rig;
pub mod samples;
pub mod scrape;
pub mod servicebus;
pub mod sqs;
pub mod tls;
pub mod wait;

/// The root of the repository.
pub fn repository() -> &'static std::path::Path {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("lab is in tests/lab")
}
