//! Plays the kubelet: starts the real binary with a rendered pod's arguments, variables and files.
//!
//! Two things differ from a pod. /etc/queuewatch is inside a scratch folder, and the port is a
//! free one on loopback.

use lab::exporter::{Exporter, Launch};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::helm::{self, Objects, entries, items, named, text};

pub struct Pod<'a> {
    objects: &'a Objects,
    /// The content of each key, by the Secret's name.
    secrets: &'a Value,
    pub index: u64,
    root: TempDir,
}

impl<'a> Pod<'a> {
    pub fn new(objects: &'a Objects, secrets: &'a Value) -> Self {
        let pod = Self { objects, secrets, index: 0, root: lab::process::scratch() };
        for mount in items(&pod.container()["volumeMounts"]) {
            for (key, content) in entries(pod.volume(&mount["name"])) {
                let path = format!(".{}/{key}", text(&mount["mountPath"]));
                helm::write(pod.root.path(), &path, pod.rooted(text(content)));
            }
        }
        pod
    }

    pub fn container(&self) -> &Value {
        named(&self.objects.pod()["spec"]["containers"], &json!("queuewatch"))
    }

    pub fn launch(&self) -> Launch {
        let mut launch = lab::queuewatch!();
        let mut args: Vec<_> =
            items(&self.container()["args"]).map(|arg| self.rooted(text(arg))).collect();
        for variable in items(&self.container()["env"]) {
            let name = text(&variable["name"]);
            if let Some(value) = self.variable(variable) {
                args = args.iter().map(|arg| arg.replace(&format!("$({name})"), &value)).collect();
                launch = launch.env(name, value);
            }
        }
        let declared =
            format!("--web.listen-address=:{}", self.container()["ports"][0]["containerPort"]);
        args.retain(|arg| *arg != declared);
        assert!(
            !args.iter().any(|arg| arg.contains("listen-address")),
            "{args:?} is not on the declared port"
        );
        launch.args(&args.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// As the kubelet does it: with no password and no certificate.
    pub async fn probe(&self, exporter: &Exporter) {
        for probe in ["livenessProbe", "readinessProbe"].map(|name| &self.container()[name]) {
            let action = probe.get("httpGet").unwrap_or(&probe["tcpSocket"]);
            named(&self.container()["ports"], &action["port"]);
            match action["path"].as_str() {
                Some(path) => drop(exporter.get(path).await),
                None => drop(std::net::TcpStream::connect(&exporter.address).unwrap()),
            }
        }
    }

    fn rooted(&self, text: &str) -> String {
        text.replace("/etc/queuewatch", &format!("{}/etc/queuewatch", self.root.path().display()))
    }

    fn volume(&self, name: &Value) -> &Value {
        let volume = named(&self.objects.pod()["spec"]["volumes"], name);
        match volume["secret"]["secretName"].as_str() {
            Some(secret) => self.secrets.get(secret).expect("the Secret"),
            None => {
                let mut maps = self.objects.all("ConfigMap").into_iter();
                &maps
                    .find(|map| map["metadata"]["name"] == volume["configMap"]["name"])
                    .expect("the ConfigMap")["data"]
            }
        }
    }

    fn variable(&self, variable: &Value) -> Option<String> {
        let source = &variable["valueFrom"];
        if let Some(key) = source.get("secretKeyRef") {
            let value = self.secrets[text(&key["name"])][text(&key["key"])].as_str();
            assert!(
                value.is_some() || key["optional"] == true,
                "{key} keeps the pod from starting"
            );
            value.map(str::to_owned)
        } else if let Some(field) = source.get("fieldRef") {
            assert_eq!(field["fieldPath"], "metadata.labels['apps.kubernetes.io/pod-index']");
            Some(self.index.to_string())
        } else {
            Some(text(&variable["value"]).to_owned())
        }
    }
}
