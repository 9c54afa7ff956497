//! Renders and packages the chart.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use lab::process::{self, Output};
use serde_json::Value;

pub const NAMESPACE: &str = "shop";
pub const OPERATOR_APIS: &str = "monitoring.coreos.com/v1,monitoring.coreos.com/v1/ServiceMonitor,\
    monitoring.coreos.com/v1/PodMonitor,monitoring.coreos.com/v1/PrometheusRule,\
    monitoring.coreos.com/v1alpha1/AlertmanagerConfig";

/// Runs a program in the chart's folder.
pub async fn run(program: &str, args: &[impl AsRef<OsStr>]) -> Output {
    let mut command = process::command(program);
    // The user's own cluster must never be asked.
    command.current_dir(lab::repository().join("helm/queuewatch")).env("KUBECONFIG", "/dev/null");
    command.args(args);
    process::run(command).await
}

pub fn write(folder: &Path, name: &str, content: impl ToString) -> String {
    let path = folder.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content.to_string()).unwrap();
    path.display().to_string()
}

/// The files in a folder of the repository whose names end so.
pub fn files(folder: &str, ending: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(lab::repository().join(folder)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.to_string_lossy().ends_with(ending));
    paths.sort();
    assert!(!paths.is_empty(), "{folder} has no *{ending}");
    paths
}

pub fn examples() -> Vec<String> {
    let name = |path: &PathBuf| {
        path.file_name()?.to_str()?.strip_suffix("-values.yaml").map(str::to_owned)
    };
    files("helm/queuewatch/ci", "-values.yaml").iter().filter_map(name).collect()
}

pub fn values_file(example: &str) -> String {
    format!("ci/{example}-values.yaml")
}

pub async fn package(folder: &Path) -> String {
    run("helm", &["package", ".", "--destination", folder.to_str().unwrap()]).await.success();
    format!("{}/queuewatch-{}.tgz", folder.display(), env!("CARGO_PKG_VERSION"))
}

/// `helm template`, by default for a cluster with the Prometheus Operator.
pub struct Template<'a> {
    pub chart: &'a str,
    pub release: &'a str,
    pub apis: &'a str,
}

impl Default for Template<'_> {
    fn default() -> Self {
        Self { chart: ".", release: "watch", apis: OPERATOR_APIS }
    }
}

impl Template<'_> {
    pub async fn attempt(&self, example: &str, changes: Value) -> Output {
        let folder = process::scratch();
        let values =
            format!("{},{}", values_file(example), write(folder.path(), "changes.json", changes));
        let Self { chart, release, apis } = self;
        run("helm", &["template", release, chart, "-n", NAMESPACE, "-a", apis, "-f", &values]).await
    }

    pub async fn render(&self, example: &str, changes: Value) -> Objects {
        Objects::parse(&self.attempt(example, changes).await.success())
    }
}

pub async fn render(example: &str, changes: Value) -> Objects {
    Template::default().render(example, changes).await
}

pub struct Objects(pub Vec<Value>);

impl Objects {
    pub fn parse(yaml: &str) -> Self {
        Self(serde_saphyr::from_multiple(yaml).unwrap())
    }

    pub fn all(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|object| object["kind"] == kind).collect()
    }

    #[track_caller]
    pub fn one(&self, kind: &str) -> &Value {
        let found = self.all(kind);
        assert_eq!(found.len(), 1, "{kind}");
        found[0]
    }

    /// The pod template of the Deployment or StatefulSet.
    pub fn pod(&self) -> &Value {
        self.0.iter().find_map(|object| object.pointer("/spec/template")).expect("a workload")
    }

    pub fn rules(&self) -> impl Iterator<Item = &Value> {
        items(&self.one("PrometheusRule")["spec"]["groups"])
            .flat_map(|group| items(&group["rules"]))
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

pub fn named<'a>(list: &'a Value, name: &Value) -> &'a Value {
    items(list).find(|item| item["name"] == *name).unwrap_or_else(|| panic!("no {name} in {list}"))
}

/// Whether `matchLabels` picks an object or a pod template.
pub fn selects(labels: &Value, object: &Value) -> bool {
    labels.is_object()
        && entries(labels).all(|(name, value)| object["metadata"]["labels"][name] == *value)
}

pub fn sidecar_example() -> Objects {
    Objects::parse(
        &std::fs::read_to_string(lab::repository().join("deploy/kubernetes/sidecar.yaml")).unwrap(),
    )
}
