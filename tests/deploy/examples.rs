//! The Compose example and the systemd unit, which are validated and not run.

use std::path::Path;

use serde_json::Value;

use crate::helm::{self, entries, items, text};

#[tokio::test]
#[ignore = "needs docker-compose, promtool and amtool"]
async fn compose_mounts_files_that_its_programs_accept() {
    let file = lab::repository().join("deploy/compose/compose.yml");
    let args = ["--file", file.to_str().unwrap(), "config", "--format", "json"];
    let project: Value =
        serde_json::from_str(&helm::run("docker-compose", &args).await.success()).unwrap();

    // Every container's mounts, in one folder.
    let root = lab::process::scratch();
    for (_, service) in entries(&project["services"]) {
        assert!(items(&service["ports"]).all(|port| port["host_ip"] == "127.0.0.1"));
        for mount in items(&service["volumes"]).filter(|mount| mount["type"] == "bind") {
            let source = Path::new(text(&mount["source"]));
            assert!(source.exists(), "{source:?}");
            let target = root.path().join(&text(&mount["target"])[1..]);
            std::fs::create_dir_all(target.parent().unwrap()).unwrap();
            std::os::unix::fs::symlink(source, target).unwrap();
        }
    }
    let inside = |path: &str| format!("{}{path}", root.path().display());
    let report =
        helm::run("promtool", &["check", "config", &inside("/etc/prometheus/prometheus.yml")])
            .await
            .success();
    assert!(
        report.contains(&format!("{} rule files found", helm::files("alerts", ".rules.yml").len())),
        "{report}"
    );
    let report =
        helm::run("amtool", &["check-config", &inside("/etc/alertmanager/alertmanager.yml")])
            .await
            .success();
    assert!(report.contains("1 templates"), "{report}");
    let provider =
        std::fs::read_to_string(inside("/etc/grafana/provisioning/dashboards/queuewatch.yml"))
            .unwrap();
    let provider: Value = serde_saphyr::from_str(&provider).unwrap();
    assert!(Path::new(&inside(text(&provider["providers"][0]["options"]["path"]))).is_dir());
}

#[tokio::test]
#[ignore = "needs systemd-analyze"]
async fn the_unit_is_valid_and_hardened() {
    let folder = lab::process::scratch();
    let unit = std::fs::read_to_string(lab::repository().join("deploy/systemd/queuewatch.service"))
        .unwrap();
    let unit = unit.replace("/usr/local/bin/queuewatch", env!("CARGO_BIN_EXE_queuewatch"));
    let file = helm::write(folder.path(), "queuewatch.service", unit);
    let verified = helm::run("systemd-analyze", &["verify", &file]).await;
    // An unknown key is only a warning.
    assert!(!verified.stderr.contains("queuewatch.service"), "{}", verified.stderr);
    verified.success();
    helm::run("systemd-analyze", &["security", "--offline=true", "--threshold=15", &file])
        .await
        .success();
}
