//! The packaged chart on a real API server that enforces the `restricted` Pod Security level.
//! There is no kubelet, so admitted pods stay Pending.

use lab::process::{self, Output, Server};
use lab::tls::Authority;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::helm::{self, NAMESPACE, Template, items};

struct Cluster {
    kubeconfig: String,
    chart: String,
    folder: TempDir,
    _servers: Vec<Server>,
}

fn spawn(command_line: &str) -> Server {
    let mut words = command_line.split_whitespace();
    let (mut command, folder) = (process::command(words.next().unwrap()), process::scratch());
    command.args(words).current_dir(folder.path());
    Server::spawn(command, folder)
}

impl Cluster {
    async fn start() -> Self {
        let folder = process::scratch();
        let file = |name, content: &str| helm::write(folder.path(), name, content);
        let authority = Authority::default();
        let identity = authority.issue_for_loopback();
        let (certificate, key) =
            (file("tls.crt", &identity.certificate), file("tls.key", &identity.key));
        let token = format!("{:x}", fastrand::u128(..));
        let tokens = file("tokens.csv", &format!("{token},admin,1,system:masters"));
        let [client, peer, port] = [(); 3].map(|()| process::free_port());
        let (store, peer) =
            (format!("http://127.0.0.1:{client}"), format!("http://127.0.0.1:{peer}"));
        let address = format!("https://127.0.0.1:{port}");
        let kubeconfig = json!({
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": address, "certificate-authority": file("ca.crt", &authority.certificate())}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": NAMESPACE}}],
        });
        let kubeconfig = file("kubeconfig", &kubeconfig.to_string());

        let etcd = spawn(&format!(
            "etcd --listen-client-urls {store} --advertise-client-urls {store} --listen-peer-urls {peer} \
             --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        ));
        let mut api = spawn(&format!(
            "kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
             --endpoint-reconciler-type=none --secure-port={port} --cert-dir=. --tls-cert-file={certificate} \
             --tls-private-key-file={key} --token-auth-file={tokens} --authorization-mode=RBAC \
             --service-account-key-file={certificate} --service-account-signing-key-file={key} \
             --service-account-issuer={address} --service-cluster-ip-range=10.0.0.0/24"
        ));
        let chart = helm::package(folder.path()).await;
        let mut cluster = Self { kubeconfig, chart, folder, _servers: Vec::new() };
        api.ready(async |_| succeeded(cluster.kubectl("get --raw /readyz").await)).await;
        let controllers = spawn(&format!(
            "kube-controller-manager --kubeconfig={} --secure-port=0 --leader-elect=false \
             --controllers=deployment,replicaset,statefulset,serviceaccount,garbagecollector",
            cluster.kubeconfig
        ));
        cluster._servers = vec![controllers, api, etcd];
        cluster.kubectl(&format!("create namespace {NAMESPACE}")).await.success();
        let [enforce, warn] =
            ["enforce", "warn"].map(|mode| format!("pod-security.kubernetes.io/{mode}=restricted"));
        cluster.kubectl(&format!("label namespace {NAMESPACE} {enforce} {warn}")).await.success();
        cluster
    }

    async fn call(&self, program: &str, arguments: &str) -> Output {
        let line = format!("--kubeconfig {} {arguments}", self.kubeconfig);
        helm::run(program, &line.split_whitespace().collect::<Vec<_>>()).await
    }

    async fn kubectl(&self, arguments: &str) -> Output {
        let cache = self.folder.path().display();
        self.call("kubectl", &format!("--warnings-as-errors --cache-dir {cache} {arguments}")).await
    }

    /// Installs or upgrades, and gives the notes. Helm itself only logs the server's warnings.
    async fn deploy(&self, release: &str, example: &str, more: &str) -> String {
        let (chart, values) = (&self.chart, helm::values_file(example));
        let output = self
            .call("helm", &format!("upgrade --install {release} {chart} -f {values} {more}"))
            .await;
        assert!(!output.stderr.to_lowercase().contains("warn"), "{example}: {}", output.stderr);
        output.success()
    }

    async fn get(&self, kinds: &str, release: &str) -> Vec<Value> {
        let list = self
            .kubectl(&format!("get {kinds} -l app.kubernetes.io/instance={release} -o json"))
            .await;
        items(&serde_json::from_str::<Value>(&list.success()).unwrap()["items"]).cloned().collect()
    }

    /// Waits until exactly so many pods that are owned by this kind have been admitted.
    async fn pods(&self, release: &str, owner: &str, count: usize) -> Vec<Value> {
        lab::wait::until("the pods to be admitted", async || {
            let mut pods = self.get("pods", release).await;
            pods.retain(|pod| pod["metadata"]["ownerReferences"][0]["kind"] == owner);
            if pods.len() == count {
                Ok(pods)
            } else {
                Err(self.kubectl("get events").await.stdout)
            }
        })
        .await
    }
}

fn succeeded(output: Output) -> Result<(), String> {
    if output.code == Some(0) { Ok(()) } else { Err(output.stderr) }
}

#[tokio::test]
#[ignore = "needs helm, kubectl, kube-apiserver and etcd"]
async fn the_chart_installs_upgrades_and_scales_out_without_the_operator() {
    let cluster = Cluster::start().await;
    let notes = cluster.deploy("watch", "hardened", "").await;
    assert!(notes.contains("no rules were installed"), "{notes}");
    let pods = cluster.pods("watch", "ReplicaSet", 2).await;
    assert_eq!(pods[0]["metadata"]["annotations"]["prometheus.io/scheme"], "https");
    assert_eq!(pods[0]["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);

    for shards in [3, 4] {
        cluster.deploy("watch", "shards", &format!("--set shards={shards}")).await;
        for (index, pod) in cluster.pods("watch", "StatefulSet", shards).await.iter().enumerate() {
            assert_eq!(
                pod["metadata"]["labels"]["apps.kubernetes.io/pod-index"],
                index.to_string()
            );
        }
    }
    assert!(cluster.get("deployments", "watch").await.is_empty());
    let longest_name = "a".repeat(53);
    cluster.deploy(&longest_name, "shards", "").await;
    cluster.pods(&longest_name, "StatefulSet", 3).await;
    cluster.kubectl("apply -f ../../deploy/kubernetes/sidecar.yaml").await.success();

    // The enforcement is real: a pod that breaks the level is refused.
    let changes = json!({"securityContext": {"allowPrivilegeEscalation": true}});
    let unsafe_pod = Template { release: "unsafe", apis: "v1", ..Template::default() }
        .attempt("irsa", changes)
        .await;
    let file = helm::write(cluster.folder.path(), "unsafe.yml", unsafe_pod.success());
    let refusal = succeeded(cluster.kubectl(&format!("apply --dry-run=server -f {file}")).await);
    assert!(refusal.unwrap_err().contains("would violate PodSecurity"));
}

#[tokio::test]
#[ignore = "needs helm, kubectl, kube-apiserver, etcd and ../shared/samples"]
async fn recorded_operator_definitions_accept_every_example() {
    let cluster = Cluster::start().await;
    let definitions = lab::samples::path("kubernetes");
    // These definitions draw warnings of their own.
    cluster
        .kubectl(&format!(
            "apply --warnings-as-errors=false --server-side -f {}",
            definitions.display()
        ))
        .await
        .success();
    let kinds = "servicemonitors,podmonitors,prometheusrules,alertmanagerconfigs";
    lab::wait::until("the operator's APIs", async || {
        succeeded(cluster.kubectl(&format!("get {kinds}")).await)
    })
    .await;
    for example in helm::examples() {
        cluster.deploy(&example, &example, "").await;
        let monitoring = cluster.get(kinds, &example).await;
        assert_eq!(monitoring.len(), 3, "{example}");
    }
    let notes = cluster
        .deploy("servicebus", "servicebus", "--reuse-values --set testAlert.enabled=true")
        .await;
    assert!(notes.contains("QueuewatchTest is on") && !notes.contains("WARNING"), "{notes}");
    let rules = helm::Objects(cluster.get("prometheusrules", "servicebus").await);
    assert!(rules.rules().any(|rule| rule["alert"] == "QueuewatchTest"));
}
