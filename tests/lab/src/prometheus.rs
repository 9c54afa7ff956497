//! A real Prometheus.

use std::path::Path;

use serde_json::Value;

use crate::process::{self, Server};
use crate::scrape::Sample;
use crate::{http, wait};

pub struct Prometheus {
    pub server: Server,
    pub url: String,
}

impl Prometheus {
    /// `config` is its configuration file; JSON is YAML too.
    pub async fn start(config: &Value) -> Self {
        Self::start_with("prometheus", config, None).await
    }

    /// Starts another build of the program, or one with prepared data.
    pub async fn start_with(program: &str, config: &Value, data: Option<&Path>) -> Self {
        Self::start_with_flags(program, config, data, &[]).await
    }

    pub async fn start_with_flags(
        program: &str,
        config: &Value,
        data: Option<&Path>,
        flags: &[&str],
    ) -> Self {
        let folder = process::scratch();
        std::fs::write(folder.path().join("prometheus.yml"), config.to_string())
            .expect("write the configuration");
        let address = format!("127.0.0.1:{}", process::free_port());
        let mut command = process::command(program);
        command.current_dir(folder.path()).args([
            "--config.file=prometheus.yml",
            "--web.listen-address",
            &address,
        ]);
        command.arg("--storage.tsdb.path").arg(data.unwrap_or("data".as_ref())).args(flags);
        let mut server = Server::spawn(command, folder);
        let url = format!("http://{address}");
        server.ready(async |_| http::get(&format!("{url}/-/ready")).await).await;
        Self { server, url }
    }

    /// The `data` of a call such as `query_range` or `rules`, or Prometheus's error.
    pub async fn api(&self, call: &str, parameters: &[(&str, &str)]) -> Result<Value, String> {
        let url = url::Url::parse_with_params(&format!("{}/api/v1/{call}", self.url), parameters)
            .expect("a URL");
        let body = async { http::client().get(url).send().await?.bytes().await }.await;
        let body = body.map_err(|error| error.to_string())?;
        let mut reply: Value = serde_json::from_slice(&body).map_err(|error| error.to_string())?;
        if reply["status"] == "success" {
            Ok(reply["data"].take())
        } else {
            Err(reply["error"].to_string())
        }
    }

    /// An instant query that gives a vector.
    pub async fn query(&self, expression: &str) -> Result<Vec<Sample>, String> {
        let data = self.api("query", &[("query", expression)]).await?;
        let samples = data["result"].as_array().into_iter().flatten().map(|series| {
            let mut labels: std::collections::BTreeMap<String, String> =
                serde_json::from_value(series["metric"].clone()).expect("labels");
            let value =
                series["value"][1].as_str().and_then(|text| text.parse().ok()).expect("a value");
            Sample { name: labels.remove("__name__").unwrap_or_default(), labels, value }
        });
        Ok(samples.collect())
    }

    /// Waits until the query gives something.
    pub async fn wait_for(&self, expression: &str) -> Vec<Sample> {
        wait::until(expression, async || {
            Some(self.query(expression).await?)
                .filter(|found| !found.is_empty())
                .ok_or_else(|| self.server.log())
        })
        .await
    }
}
