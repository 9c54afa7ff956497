//! What the chart renders, and what it refuses.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::helm::{self, Objects, Template, entries, render, selects, text};

fn kinds(objects: &Objects) -> String {
    let kinds: BTreeSet<_> = objects.0.iter().map(|object| text(&object["kind"])).collect();
    Vec::from_iter(kinds).join(" ")
}

#[tokio::test]
#[ignore = "needs helm"]
async fn every_example_passes_lint() {
    for example in helm::examples() {
        let values = helm::values_file(&example);
        // Lint knows no cluster, and receivers with nowhere to go are refused.
        let args =
            ["lint", ".", "--strict", "-f", &values, "--set", "alertmanagerConfig.enabled=true"];
        let report = helm::run("helm", &args).await;
        assert!(!report.stderr.contains("funcMap fail"), "{example}: {}", report.stderr);
        report.success();
    }
}

#[tokio::test]
#[ignore = "needs helm"]
async fn monitoring_follows_the_clusters_apis_unless_forced() {
    let bare = Template { apis: "v1", ..Template::default() };
    let annotated = bare.render("irsa", json!({})).await;
    assert_eq!(kinds(&annotated), "Deployment Service ServiceAccount");
    assert_eq!(annotated.pod()["metadata"]["annotations"]["prometheus.io/port"], "9742");

    let forced = bare.render("gitops", json!({})).await;
    assert_eq!(
        kinds(&forced),
        "AlertmanagerConfig ConfigMap Deployment PodMonitor PrometheusRule Service ServiceAccount"
    );
    assert_eq!(forced.one("PodMonitor")["metadata"]["labels"]["release"], "monitoring");
    assert!(selects(&forced.one("PodMonitor")["spec"]["selector"]["matchLabels"], forced.pod()));

    let beside_stack = render("irsa", json!({})).await;
    assert_eq!(beside_stack.pod()["metadata"]["annotations"], Value::Null);
    for kind in ["ServiceMonitor", "PrometheusRule", "AlertmanagerConfig"] {
        assert_eq!(
            beside_stack.one(kind)["metadata"]["labels"]["release"],
            "kube-prometheus-stack"
        );
    }
    let (monitor, service) = (beside_stack.one("ServiceMonitor"), beside_stack.one("Service"));
    assert!(selects(&monitor["spec"]["selector"]["matchLabels"], service));
    assert!(selects(&service["spec"]["selector"], beside_stack.pod()));
    helm::named(&service["spec"]["ports"], &monitor["spec"]["endpoints"][0]["port"]);
}

#[tokio::test]
#[ignore = "needs helm"]
async fn a_sidecars_release_holds_only_what_watches_the_example() {
    let (release, application) = (render("sidecar", json!({})).await, helm::sidecar_example());
    assert_eq!(kinds(&release), "AlertmanagerConfig ConfigMap PodMonitor PrometheusRule");
    let monitor = &release.one("PodMonitor")["spec"];
    assert!(selects(&monitor["selector"]["matchLabels"], application.pod()));
    let ports = &application.pod()["spec"]["containers"][1]["ports"];
    helm::named(ports, &monitor["podMetricsEndpoints"][0]["port"]);
}

#[tokio::test]
#[ignore = "needs helm"]
async fn cloud_identities_mark_the_account_and_the_pod() {
    let azure =
        render("azure-workload-identity", json!({"serviceAccount": {"name": "reader"}})).await;
    let account = &azure.one("ServiceAccount")["metadata"];
    assert!(account["annotations"]["azure.workload.identity/client-id"].is_string());
    assert_eq!([&account["name"], &azure.pod()["spec"]["serviceAccountName"]], ["reader"; 2]);
    assert_eq!(azure.pod()["metadata"]["labels"]["azure.workload.identity/use"], "true");

    let aws = render("irsa", json!({})).await;
    let role = &aws.one("ServiceAccount")["metadata"]["annotations"]["eks.amazonaws.com/role-arn"];
    assert_eq!(role, "arn:aws:iam::012345678901:role/queuewatch");
}

#[tokio::test]
#[ignore = "needs helm"]
async fn the_package_carries_the_repositorys_own_rules_and_dashboards() {
    let folder = lab::process::scratch();
    let chart = helm::package(folder.path()).await;
    let changes = json!({"prometheusRule": {"restrictToRelease": false}});
    let objects = Template { chart: &chart, ..Template::default() }.render("irsa", changes).await;
    let image = text(&objects.pod()["spec"]["containers"][0]["image"]);
    assert!(image.ends_with(concat!(":", env!("CARGO_PKG_VERSION"))), "{image}");

    let read = |folder, ending| -> Vec<Value> {
        let parse = |path| serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
        helm::files(folder, ending).into_iter().map(parse).collect()
    };
    let files = read("alerts", ".rules.yml");
    let groups = files.iter().flat_map(|file| helm::items(&file["groups"]));
    let shipped: Vec<_> = groups.flat_map(|group| helm::items(&group["rules"])).collect();
    assert_eq!(objects.rules().count(), shipped.len());
    for (rendered, shipped) in objects.rules().zip(shipped) {
        for key in ["alert", "record", "expr", "for", "keep_firing_for", "annotations"] {
            assert_eq!(rendered[key], shipped[key]);
        }
    }

    let maps = objects.all("ConfigMap");
    assert!(maps.iter().all(|map| map["metadata"]["labels"]["grafana_dashboard"] == "1"));
    let dashboards = maps.iter().flat_map(|map| entries(&map["data"]));
    let dashboards: Vec<Value> =
        dashboards.map(|(_, json)| serde_json::from_str(text(json)).unwrap()).collect();
    // Helm writes 1.0 as 1.
    let spelled = |dashboards: Vec<Value>| Value::from(dashboards).to_string().replace(".0", "");
    assert!(spelled(dashboards) == spelled(read("dashboards", ".json")));
}

#[tokio::test]
#[ignore = "needs helm"]
async fn typos_and_contradictions_are_refused() {
    for (example, changes, message) in [
        ("irsa", json!({"replicas": 2}), "replicas"),
        ("irsa", json!({"serviceMonitor": {"enable": true}}), "enable"),
        ("irsa", json!({"serviceMonitor": {"interval": "30sec"}}), "interval"),
        ("irsa", json!({"config": {"servicebuses": []}}), "servicebuses"),
        ("irsa", json!({"alertmanagerConfig": {"page": {"slackConfig": []}}}), "slackConfig"),
        (
            "irsa",
            json!({"prometheusRule": {"alerts": {"SourceDown": {"enabled": false}}}}),
            "QueuewatchSourceDown",
        ),
        ("irsa", json!({"image": {"repository": ""}}), "build the Dockerfile"),
        ("irsa", json!({"extraEnv": []}), "nothing to watch"),
        ("irsa", json!({"serviceAccount": {"create": false}}), "annotate it yourself"),
        ("irsa", json!({"webConfig": {"tlsSecret": "tls"}}), "stays unprotected"),
        ("shards", json!({"replicaCount": 2}), "each shard is one pod"),
        ("shards", json!({"sidecar": {"enabled": true}}), "podSelector"),
        ("gitops", json!({"serviceMonitor": {"enabled": true}}), "beside a PodMonitor"),
        ("gitops", json!({"prometheusRule": {"enabled": false}}), "testAlert needs"),
    ] {
        let output = Template::default().attempt(example, changes).await;
        assert!(
            output.code != Some(0) && output.stderr.contains(message),
            "{message}: {}",
            output.stderr
        );
    }
    let unrouted =
        Template { apis: "v1", ..Template::default() }.attempt("servicebus", json!({})).await;
    assert!(unrouted.stderr.contains("API was not found"), "{}", unrouted.stderr);
}

#[tokio::test]
#[ignore = "needs helm"]
async fn a_secret_in_the_values_is_refused_and_a_reference_to_one_is_not() {
    let source =
        |key: &str, value: Value| json!({"config": {"outbox": [{"name": "db", key: value}]}});
    let variable =
        |value: &str| json!({"extraEnv": [{"name": "QUEUEWATCH_OUTBOX_URL", "value": value}]});
    for (changes, refused) in [
        (
            source(
                "connection_string",
                json!("Endpoint=sb://a/;SharedAccessKeyName=r;SharedAccessKey=hunter2"),
            ),
            true,
        ),
        (
            source(
                "connection_string",
                json!("Endpoint=sb://a/;SharedAccessKeyName=r;SharedAccessKey=${KEY}"),
            ),
            false,
        ),
        (source("url", json!("postgres://app:hunter2@db/shop")), true),
        (source("url", json!("postgres://app:${PASSWORD:-hunter2}@db/shop")), true),
        (source("url", json!("postgres://db/shop?user=app&password=hunter2")), true),
        (source("url", json!("Host=db;Password=hunter2")), true),
        (source("url", json!("postgres://app:${PASSWORD}@db:5432/shop")), false),
        (source("url", json!("postgres://app@db:5432/shop")), false),
        (source("password", json!("hunter2")), true),
        (source("password", json!(1234)), true),
        (source("password", json!("${PASSWORD}")), false),
        (source("auth", json!({"method": "client_secret", "client_secret": "hunter2"})), true),
        (
            source("auth", json!({"method": "client_secret", "client_secret_file": "/run/secret"})),
            false,
        ),
        (variable("postgres://app:hunter2@db/shop"), true),
        (variable("postgres://app:$(PASSWORD)@db/shop"), false),
    ] {
        let output = Template::default().attempt("irsa", changes.clone()).await;
        assert_eq!(
            output.stderr.contains("outside a Secret"),
            refused,
            "{changes}: {}",
            output.stderr
        );
        assert_eq!(output.code == Some(0), !refused, "{changes}: {}", output.stderr);
        assert!(!output.stderr.contains("hunter2"));
    }
}
