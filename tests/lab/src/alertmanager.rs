//! A real Alertmanager with the shipped routes, which delivers to a loopback receiver.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::http::{self, HttpServer};
use crate::process::{self, Server};
use crate::wait;

/// One firing alert, as a webhook received it.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub receiver: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

pub struct Alertmanager {
    pub server: Server,
    address: String,
    /// The path and body of each notification.
    received: Arc<Mutex<Vec<(String, Value)>>>,
    _receiver: HttpServer,
}

impl Alertmanager {
    /// Runs `alerts/alertmanager.yml` without its waits. Each receiver gains a webhook, Slack and
    /// PagerDuty are played by the same loopback server, and e-mail is left out.
    pub async fn start() -> Self {
        Self::start_with(async |url| on_loopback(url)).await
    }

    /// Runs the configuration that `configure` makes for the loopback receiver's URL.
    pub async fn start_with(configure: impl AsyncFnOnce(&str) -> Value) -> Self {
        let received = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&received);
        let receiver = http::serve(move |request| {
            let body = serde_json::from_slice(request.body()).expect("a JSON notification");
            log.lock().expect("the notifications").push((request.uri().path().to_owned(), body));
            async { http::response(200, "text/plain", "ok") }
        });

        let folder = process::scratch();
        let config = configure(&receiver.url()).await.to_string();
        std::fs::write(folder.path().join("alertmanager.yml"), config).expect("write the routes");
        let address = format!("127.0.0.1:{}", process::free_port());
        let mut command = process::command("prometheus-alertmanager");
        command.current_dir(folder.path()).args([
            "--config.file=alertmanager.yml",
            "--storage.path=data",
            "--cluster.listen-address=",
            "--web.listen-address",
            &address,
        ]);
        let mut server = Server::spawn(command, folder);
        server.ready(async |_| http::get(&format!("http://{address}/-/ready")).await).await;
        Self { server, address, received, _receiver: receiver }
    }

    /// `HOST:PORT`, as Prometheus's `alerting` block takes it.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The bodies sent so far to `webhook`, `slack` or `pagerduty`.
    pub fn notifications(&self, integration: &str) -> Vec<Value> {
        let received = self.received.lock().expect("the notifications");
        let sent = received.iter().filter(|(path, _)| path.strip_prefix('/') == Some(integration));
        sent.map(|(_, body)| body.clone()).collect()
    }

    /// Every firing alert that the webhook has received so far.
    pub fn deliveries(&self) -> Vec<Delivery> {
        let mut deliveries = Vec::new();
        for notification in self.notifications("webhook") {
            let alerts = notification["alerts"].as_array().into_iter().flatten();
            deliveries.extend(alerts.filter(|alert| alert["status"] == "firing").map(|alert| {
                let map = |key| serde_json::from_value(alert[key].clone()).expect("text by name");
                Delivery {
                    receiver: notification["receiver"].as_str().unwrap_or_default().to_owned(),
                    labels: map("labels"),
                    annotations: map("annotations"),
                }
            }));
        }
        deliveries
    }

    /// Waits for the first delivery of an alert.
    pub async fn delivery(&self, alert: &str, patience: Duration) -> Delivery {
        wait::within(patience, alert, async || {
            let deliveries = self.deliveries();
            let found = deliveries.iter().find(|delivery| delivery.labels["alertname"] == alert);
            found.cloned().ok_or_else(|| format!("{deliveries:#?}\n{}", self.server.log()))
        })
        .await
    }
}

fn on_loopback(url: &str) -> Value {
    let alerts = crate::repository().join("alerts");
    let text = std::fs::read_to_string(alerts.join("alertmanager.yml")).expect("read the routes");
    let mut config: Value = serde_saphyr::from_str(&text).expect("parse the routes");
    config["templates"] = json!([alerts.join("*.tmpl")]);
    hurry(&mut config["route"]);
    for receiver in each(&mut config, "receivers") {
        receiver["email_configs"] = json!([]);
        receiver["webhook_configs"] = json!([{"url": format!("{url}/webhook")}]);
        for slack in each(receiver, "slack_configs") {
            slack["api_url_file"] = json!("");
            slack["api_url"] = json!(format!("{url}/slack"));
        }
        for pagerduty in each(receiver, "pagerduty_configs") {
            pagerduty["routing_key_file"] = json!("");
            pagerduty["routing_key"] = json!("test");
            pagerduty["url"] = json!(format!("{url}/pagerduty"));
        }
    }
    config
}

fn hurry(route: &mut Value) {
    route["group_wait"] = json!("1s");
    route["group_interval"] = json!("1s");
    each(route, "routes").for_each(hurry);
}

fn each<'a>(parent: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    parent.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
}
