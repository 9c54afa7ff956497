//! The real binary with all three kinds of source, each behind a fault-injecting proxy, and the
//! truth to hold its metrics against.

mod outbox;
mod servicebus;
mod sqs;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use tempfile::TempDir;
use tokio::time::Instant;

use crate::exporter::{Exporter, Launch};
use crate::proxy::{self, Proxy};
use crate::scrape::Scrape;
use crate::servicebus::ServiceBus;

/// Planted in every secret, payload, message id and description, with a suffix that says which.
pub const MARKER: &str = "MARKER";
pub const INTERVAL: Duration = Duration::from_millis(300);
/// Ages are this far apart, so that a wrong one cannot pass for a late one.
const AGE_STEP: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// On every reply.
    Wire(proxy::Fault),
    /// On about a third of the replies.
    Flaky(proxy::Fault),
    Throttled,
    /// The old credential stops working; healing hands the exporter the new one.
    Credentials,
    ListingSkips,
    ListingRepeats,
    ListingEndless,
    CountsMissing,
    /// The service's clock jumps, and stays where it lands.
    ClockJump,
    /// A queue is deleted; healing makes it again.
    Deleted,
    Restart,
    Locked,
}

/// What is true of one queue.
#[derive(Clone, Debug, Default)]
pub struct Expected {
    pub backlog: Option<f64>,
    pub dead_letters: Option<f64>,
    /// When the oldest message fell due, on this machine's clock; `None` when empty or not checked.
    pub oldest: Option<jiff::Timestamp>,
    /// Every dead letter that a queue of this name has had.
    pub ever_dead_lettered: f64,
}

pub type Truth = BTreeMap<String, Expected>;

/// One watched system.
#[async_trait(?Send)]
pub trait Side {
    /// The `system` label, which is its `source` label too.
    fn name(&self) -> &'static str;
    fn config(&self) -> String;
    fn proxy(&mut self) -> &mut Proxy;
    /// The faults that it has besides the proxy's.
    fn faults(&self) -> &'static [Fault];
    /// Sends, consumes and dead-letters.
    async fn trade(&mut self, random: &mut Rng);
    async fn truth(&mut self) -> Truth;
    async fn set(&mut self, fault: Fault, on: bool, random: &mut Rng);
    /// Makes or deletes a further queue, with messages, that `truth` leaves out.
    async fn transient(&mut self, number: u64, exists: bool);
}

pub struct Rig {
    pub exporter: Exporter,
    pub sides: Vec<Box<dyn Side>>,
    pub bus: ServiceBus,
    pub config: String,
    last_scrape: Instant,
    _secrets: TempDir,
}

impl Rig {
    /// Needs PostgreSQL.
    pub async fn start(launch: Launch, timeout: Duration, seed: u64) -> Self {
        let secrets = crate::process::scratch();
        let broker = servicebus::Broker::start(secrets.path(), seed).await;
        let bus = broker.bus.clone();
        let sides: Vec<Box<dyn Side>> = vec![
            Box::new(broker),
            Box::new(sqs::Account::start(seed).await),
            Box::new(outbox::Tables::start(secrets.path(), seed).await),
        ];
        let timing = format!("min_interval: {INTERVAL:?}\n    timeout: {timeout:?}");
        let source = |side: &dyn Side| {
            format!("{0}:\n  - name: {0}\n    {timing}\n    {1}\n", side.name(), side.config())
        };
        let config: String = sides.iter().map(|side| source(&**side)).collect();
        let exporter = Self::prepare(launch, &config).serve().await;
        Self { exporter, sides, bus, config, last_scrape: Instant::now(), _secrets: secrets }
    }

    /// Sets up any run of the binary against a rig's configuration.
    pub fn prepare(launch: Launch, config: &str) -> Launch {
        launch.config(config).env("AWS_SECRET_ACCESS_KEY", format!("{MARKER}-aws-key"))
    }

    /// Scrapes once every source is due, so that each call is one refresh. Gives its duration too.
    pub async fn refresh(&mut self) -> (Scrape, Duration) {
        tokio::time::sleep_until(self.last_scrape + INTERVAL).await;
        let started = Instant::now();
        let text = self.exporter.get("/metrics").await;
        self.last_scrape = Instant::now();
        (Scrape::parse(text), self.last_scrape - started)
    }

    /// The status page, which starts a refresh too if one is due.
    pub async fn page(&mut self) -> String {
        let page = self.exporter.get("/").await;
        self.last_scrape = Instant::now();
        page
    }
}

impl Fault {
    pub fn all_for(side: &dyn Side) -> Vec<Self> {
        use proxy::Fault::*;
        let each = [Reset, Hang, Drip, Truncate, Shorten, Oversize, Page(200), Page(502)];
        let wire = each.into_iter().flat_map(|fault| [Self::Wire(fault), Self::Flaky(fault)]);
        wire.chain([Self::Wire(Refuse)]).chain(side.faults().iter().copied()).collect()
    }

    pub async fn set(self, side: &mut dyn Side, on: bool, random: &mut Rng) {
        match self {
            Self::Wire(fault) if on => side.proxy().inject(fault, 1.0).await,
            Self::Flaky(fault) if on => side.proxy().inject(fault, 1.0 / 3.0).await,
            Self::Wire(_) | Self::Flaky(_) => side.proxy().heal().await,
            own => side.set(own, on, random).await,
        }
    }
}
