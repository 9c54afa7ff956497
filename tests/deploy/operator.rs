//! Plays the Prometheus Operator: turns its resources into Prometheus's and Alertmanager's own files.

use std::path::Path;

use serde_json::{Value, json};

use crate::helm::{self, entries, items, text};

fn secret<'a>(secrets: &'a Value, reference: &Value) -> &'a str {
    text(&secrets[text(&reference["name"])][text(&reference["key"])])
}

/// A job that scrapes `address` as the ServiceMonitor says. Certificates go into `folder`.
pub fn scrape_job(monitor: &Value, address: &str, secrets: &Value, folder: &Path) -> Value {
    let endpoint = &monitor["spec"]["endpoints"][0];
    let mut job = json!({
        "job_name": monitor["metadata"]["name"],
        "metrics_path": endpoint["path"],
        "static_configs": [{"targets": [address], "labels": {"namespace": monitor["metadata"]["namespace"]}}],
        "relabel_configs": native(&endpoint["relabelings"], secrets),
    });
    if let Some(tls) = endpoint.get("tlsConfig") {
        let file = |name, reference| helm::write(folder, name, secret(secrets, reference));
        job["scheme"] = endpoint["scheme"].clone();
        job["tls_config"] = json!({
            "server_name": tls["serverName"],
            "ca_file": file("ca.crt", &tls["ca"]["secret"]),
            "cert_file": file("tls.crt", &tls["cert"]["secret"]),
            "key_file": file("tls.key", &tls["keySecret"]),
        });
    }
    if let Some(login) = endpoint.get("basicAuth") {
        job["basic_auth"] = native(login, secrets);
    }
    job
}

/// The resource under a top route that discards alerts, as kube-prometheus-stack's does.
pub fn alertmanager_file(resource: &Value, secrets: &Value) -> Value {
    let mut file = native(&resource["spec"], secrets);
    let mut route = file["route"].take();
    let namespace = format!("namespace={}", resource["metadata"]["namespace"]);
    route["matchers"].as_array_mut().unwrap().push(namespace.into());
    file["route"] = json!({"receiver": "discard", "routes": [route]});
    file["receivers"].as_array_mut().unwrap().push(json!({"name": "discard"}));
    file
}

fn native(value: &Value, secrets: &Value) -> Value {
    let has = |key| value.get(key).is_some();
    match value {
        Value::Array(list) if list.iter().any(|item| item.get("key").is_some()) => {
            list.iter().map(|pair| (text(&pair["key"]), pair["value"].clone())).collect()
        }
        Value::Array(_) => items(value).map(|item| native(item, secrets)).collect(),
        _ if has("matchType") => {
            format!("{}{}{}", text(&value["name"]), text(&value["matchType"]), value["value"])
                .into()
        }
        _ if has("name") && has("key") => secret(secrets, value).into(),
        Value::Object(_) => {
            entries(value).map(|(key, value)| (native_key(key), native(value, secrets))).collect()
        }
        _ => value.clone(),
    }
}

fn native_key(key: &str) -> String {
    let key = key.replace("URL", "Url").replace("Match", "Matchers");
    let word_break = |letter: char| letter.is_uppercase().then_some('_');
    key.chars()
        .flat_map(|letter| word_break(letter).into_iter().chain(letter.to_lowercase()))
        .collect()
}
