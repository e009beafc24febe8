//! The chart, and a real API server to install it into. There is no kubelet, so no pod runs.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::world::{free_address, isolated};
use super::{Daemon, Ran, Run, has_tool, items};

const NAMESPACE: &str = "test";

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The item of an array that has this name.
pub fn named<'a>(array: &'a Value, name: &str) -> Option<&'a Value> {
    items(array).iter().find(|item| item["name"] == name)
}

/// The strings of a JSON array.
pub fn texts(array: &Value) -> impl Iterator<Item = &str> {
    items(array).iter().map(|text| text.as_str().unwrap())
}

/// Asks as a kubelet does, which accepts any certificate.
pub fn passes(probe: &Value, address: SocketAddr) -> bool {
    #[allow(deprecated, reason = "its successor can need cmake to build")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
    let (scheme, path) = (&probe["httpGet"]["scheme"], probe["httpGet"]["path"].as_str().unwrap());
    let url = format!("{}://{address}{path}", scheme.as_str().unwrap_or("HTTP"));
    let reply = tokio::runtime::Runtime::new().unwrap().block_on(async { client.get(url).send().await });
    reply.is_ok_and(|reply| reply.status().is_success())
}

/// Helm's arguments for the chart's values. Later ones win.
#[derive(Clone, Default)]
pub struct Values(Vec<String>);

impl Values {
    pub fn production() -> Self {
        Self(vec![format!("--values={}", in_repository("helm/workspaces/values-production.yaml").display())])
    }

    /// As for `--set`.
    pub fn with(mut self, settings: &str) -> Self {
        self.0.push(format!("--set={settings}"));
        self
    }

    pub fn with_sandbox(self) -> Self {
        self.with("sandbox.enabled=true,sandbox.projects={demo},sandbox.tokenSecret.name=ana,sandbox.agent.image=agent")
    }
}

/// `helm` and `kubectl`, with a home of their own and an address where only `Cluster` puts a server.
pub struct Helm {
    home: TempDir,
    address: SocketAddr,
}

impl Helm {
    /// None if they are not installed.
    pub fn find() -> Option<Self> {
        let helm = Self { home: tempfile::tempdir().unwrap(), address: free_address() };
        let server = json!({"server": format!("https://{}", helm.address), "certificate-authority": "server.crt"});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": "testtoken"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": NAMESPACE}}],
        });
        let identity = rcgen::generate_simple_self_signed([helm.address.ip().to_string()]).unwrap();
        helm.write("kubeconfig", &config.to_string());
        helm.write("server.crt", &identity.cert.pem());
        helm.write("server.key", &identity.signing_key.serialize_pem());
        (has_tool("helm") && has_tool("kubectl")).then_some(helm)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.home.path().join(name), text).unwrap();
    }

    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = isolated(words.next().unwrap(), self.home.path());
        command.args(words).env("KUBECONFIG", self.home.path().join("kubeconfig"));
        command
    }

    /// `verb` is the start of a `helm` command that takes a chart, as in "install NAME".
    pub fn run(&self, verb: &str, values: &Values) -> Ran {
        self.command(&format!("helm {verb}")).arg(in_repository("helm/workspaces")).args(&values.0).run()
    }

    /// The objects of a release named `workspaces`, as the chart writes them.
    #[track_caller]
    pub fn render(&self, values: &Values) -> Vec<Value> {
        let yaml = self.run("template workspaces", values).ok();
        let stream = self.command("kubectl patch --local -f - --type merge --patch {} -o json").run_with_input(&yaml);
        serde_json::Deserializer::from_str(&stream.ok()).into_iter().map(Result::unwrap).collect()
    }
}

/// Its one namespace enforces Pod Security `restricted`.
pub struct Cluster {
    _api_server: Daemon,
    _etcd: Daemon,
    pub helm: Helm,
}

impl Cluster {
    /// None if it is not installed.
    pub fn start() -> Option<Self> {
        let helm = Helm::find().filter(|_| has_tool("etcd") && has_tool("kube-apiserver"))?;
        let start = |log, line: String| Daemon::start(&mut helm.command(&line), &helm.home.path().join(log));
        let (store, peers, ip, port) = (free_address(), free_address(), helm.address.ip(), helm.address.port());
        let etcd = start(
            "etcd.log",
            format!(
                "etcd --data-dir etcd --listen-client-urls http://{store} --advertise-client-urls http://{store}
                 --listen-peer-urls http://{peers} --initial-advertise-peer-urls http://{peers}
                 --initial-cluster default=http://{peers}"
            ),
        );
        helm.write("tokens.csv", "testtoken,admin,1,system:masters\n");
        let mut api_server = start(
            "api-server.log",
            format!(
                "kube-apiserver --etcd-servers=http://{store} --bind-address={ip} --advertise-address={ip}
                 --secure-port={port} --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
                 --tls-cert-file=server.crt --tls-private-key-file=server.key --token-auth-file=tokens.csv
                 --service-account-issuer=https://{ip} --service-account-key-file=server.crt
                 --service-account-signing-key-file=server.key --authorization-mode=RBAC"
            ),
        );
        api_server.wait_until("the API server is ready", || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            helm.command("kubectl get --raw /readyz").run().code == 0
        });
        let cluster = Self { _api_server: api_server, _etcd: etcd, helm };
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}});
        cluster.helm.command("kubectl create -f -").run_with_input(&namespace.to_string()).ok();
        Some(cluster)
    }

    /// Installs or upgrades the release `workspaces`, and returns its objects as the server has them.
    #[track_caller]
    pub fn install(&self, values: &Values) -> Vec<Value> {
        let installed = self.helm.run("upgrade --install workspaces", values);
        assert_eq!(installed.err, "", "it must raise no warning");
        installed.ok();
        let objects = self.objects();
        // Pod Security lets a Deployment in, and would refuse only its pods.
        for deployment in objects.iter().filter(|object| object["kind"] == "Deployment") {
            self.try_pod(&deployment["spec"]["template"]["spec"]).ok();
        }
        objects
    }

    pub fn objects(&self) -> Vec<Value> {
        let kinds = "deployments,pods,services,pvc,pdb,networkpolicies,ingresses,serviceaccounts";
        let listed = self.helm.command(&format!("kubectl get {kinds} -o json")).run().json();
        items(&listed["items"]).to_vec()
    }

    /// Takes a pod through every check of the server, and prints it as it would be stored.
    pub fn try_pod(&self, spec: &Value) -> Ran {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec});
        self.helm.command("kubectl create --dry-run=server -f - -o json").run_with_input(&pod.to_string())
    }
}
