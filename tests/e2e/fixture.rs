//! What the tests start from: an upstream alone, or a site with an agent too.

use std::io::{BufRead, BufReader};
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
pub use pinnace_tests::*;
use reqwest::Method;
use reqwest::blocking::{Client, ClientBuilder, RequestBuilder};
pub use serde_json::{Value, json};
use tempfile::TempDir;

use crate::link::Link;
pub use crate::shop::SHOP;

/// The folder of the shared control plane. Its keeper stops it when this process ends and the pipe closes.
pub fn shared_plane() -> &'static Path {
    static KEEPER: LazyLock<(Child, String)> = LazyLock::new(|| {
        let mut keeper = Command::new(env!("CARGO_BIN_EXE_control-plane"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let folder = BufReader::new(keeper.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        (keeper, folder)
    });
    Path::new(&KEEPER.1)
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// The error output of a command that must fail.
#[track_caller]
pub fn refused(output: anyhow::Result<Output>) -> String {
    let output = output.unwrap();
    assert_eq!(output.code, Some(1), "{output:?}");
    output.stderr
}

#[track_caller]
pub fn await_that(claim: &str, mut holds: impl FnMut() -> bool) {
    eventually(|| holds().then_some(()).ok_or_else(|| anyhow::anyhow!("it is never true that {claim}")))
        .unwrap();
}

/// Waits until the value at a JSON pointer is as expected, and returns the whole object.
#[track_caller]
pub fn await_field(kubectl: &Kubectl, object: &str, pointer: &str, expected: impl Into<Value>) -> Value {
    let expected = expected.into();
    let found = eventually(|| {
        let found = kubectl.get(object)?;
        ensure!(
            *found.pointer(pointer).unwrap_or(&Value::Null) == expected,
            "{pointer} is not {expected} in {found:#}"
        );
        Ok(found)
    });
    found.unwrap()
}

#[track_caller]
pub fn await_names(kubectl: &Kubectl, what: &str, expected: &[&str]) {
    let found = eventually(|| {
        let names = kubectl
            .run(&format!("get {what} --ignore-not-found -o custom-columns=:.metadata.name --no-headers"))?;
        ensure!(
            names.split_whitespace().eq(expected.iter().copied()),
            "{what}: {names:?} is not {expected:?}"
        );
        Ok(())
    });
    found.unwrap();
}

pub fn resource(kind: &str, name: &str, labels: Value, spec: Value) -> String {
    json!({"apiVersion": "fleet.cattle.io/v1alpha1", "kind": kind, "metadata": {"name": name, "labels": labels}, "spec": spec}).to_string()
}

pub fn config_map(name: &str, value: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{key: '{value}'}}}}\n"
    )
}

/// A ConfigMap with about this much text, in lines, which packs to half of that and no less.
pub fn noise(name: &str, bytes: usize) -> String {
    let lines: String = (0..bytes / 69)
        .map(|line| format!("    {}\n", pinnace_crds::Digest::of(format!("{name} {line}"))))
        .collect();
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n  key: |\n{lines}")
}

/// `spec` and `container` are further entries of those maps, each with a comma after it.
pub fn workload(name: &str, spec: &str, container: &str) -> String {
    format!(
        "---\n{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}, spec: {{{spec} selector: {{matchLabels: {{app: {name}}}}},\n\
         template: {{metadata: {{labels: {{app: {name}}}}}, spec: {{containers: [{{name: main, image: 'app:1', {container} }}]}}}}}}}}\n"
    )
}

/// The kind Widget in this group.
pub fn widget_crd(group: &str) -> String {
    format!(
        "---\n{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: widgets.{group}}},\n\
         spec: {{group: {group}, scope: Namespaced, names: {{kind: Widget, plural: widgets}}, versions: [{{name: v1, served: true, storage: true,\n\
         subresources: {{status: {{}}}}, schema: {{openAPIV3Schema: {{type: object, properties: {{\n\
         spec: {{type: object, properties: {{size: {{type: integer}}, free: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}},\n\
         status: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}}}}}]}}}}\n"
    )
}

pub fn widget(group: &str, name: &str, spec: &str) -> String {
    format!("---\n{{apiVersion: {group}/v1, kind: Widget, metadata: {{name: {name}}}, spec: {spec}}}\n")
}

pub fn write_files(directory: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        std::fs::create_dir_all(directory.join(name).parent().unwrap()).unwrap();
        std::fs::write(directory.join(name), text).unwrap();
    }
}

/// An upstream with a token.
pub struct Hub {
    pub upstream: Upstream,
    pub admin: Kubectl,
    pub bootstrap: PathBuf,
    pub values: Value,
    first_ca: String,
    folder: TempDir,
}

impl Hub {
    pub fn new(flags: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let upstream = Upstream::start(folder.path(), flags).unwrap();
        let bootstrap = upstream.token("enrol", "").unwrap();
        let (values, _) = pinnace_yaml::read_one(&std::fs::read(&bootstrap).unwrap()).unwrap();
        let first_ca = values["apiServerCA"].as_str().unwrap().into();
        Self { admin: upstream.kubectl.clone(), upstream, bootstrap, values, first_ca, folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A fresh directory with these files.
    pub fn directory(&self, files: &[(&str, &str)]) -> PathBuf {
        let directory = TempDir::new_in(self.folder.path()).unwrap().keep();
        write_files(&directory, files);
        directory
    }

    /// Changes these keys of the values that agents and `register` use.
    pub fn set_values(&mut self, changes: Value) {
        self.values.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        std::fs::write(&self.bootstrap, pinnace_yaml::write(&self.values)).unwrap();
    }

    pub fn use_token(&mut self, name: &str, flags: &str) {
        let values = std::fs::read(self.upstream.token(name, flags).unwrap()).unwrap();
        self.set_values(pinnace_yaml::read_one(&values).unwrap().0);
    }

    pub fn pinnace(&self, arguments: &str) -> Output {
        run(&mut self.upstream.command(arguments).unwrap(), "").unwrap()
    }

    /// Waits for a ClusterRegistration that is not granted for this reason.
    #[track_caller]
    pub fn await_pending(&self, reason: &str) -> Value {
        let requests = format!("clusterregistrations -l pinnace/reason={reason}");
        await_field(&self.admin, &requests, "/items/0/status/granted", false)["items"][0].take()
    }

    /// It trusts the upstream's first CA, and those in the values.
    pub fn http_builder(&self) -> ClientBuilder {
        let pem = format!("{}\n{}", self.first_ca, self.values["apiServerCA"].as_str().unwrap_or_default());
        let roots = reqwest::Certificate::from_pem_bundle(pem.as_bytes()).unwrap();
        Client::builder().tls_certs_only(roots).no_proxy().timeout(None)
    }

    /// A client with a connection of its own.
    pub fn http(&self) -> Client {
        self.http_builder().build().unwrap()
    }

    pub fn agent_url(&self, path: &str) -> String {
        format!("https://127.0.0.1:{}{path}", self.upstream.agent_port)
    }

    pub fn admin_url(&self, path: &str) -> String {
        format!("https://127.0.0.1:{}{path}", self.upstream.admin_port)
    }

    pub fn admin_token(&self) -> String {
        let (kubeconfig, _) =
            pinnace_yaml::read_one(&std::fs::read(&self.admin.kubeconfig).unwrap()).unwrap();
        kubeconfig["users"][0]["user"]["token"].as_str().unwrap().into()
    }

    pub fn register(&self, client_id: &str, credential: &str, labels: Value) -> (u16, Value) {
        let body = json!({"token": self.values["token"], "clientID": client_id, "credential": format!("{credential:-<32}"), "labels": labels});
        answer(self.http().post(self.agent_url("/v1/register")).body(body.to_string()))
    }

    pub fn simulator(&self, flags: &str) -> Command {
        let mut sim = command("pinnace-sim").unwrap();
        sim.current_dir(self.path("")).arg("--bootstrap").arg(&self.bootstrap).args(flags.split_whitespace());
        sim
    }

    pub fn simulate(&self, flags: &str) -> Process {
        let log = tempfile::NamedTempFile::with_prefix_in("sim-", self.path("")).unwrap().keep().unwrap().1;
        Process::start(&mut self.simulator(flags), &log).unwrap()
    }

    /// Makes a Cluster, and claims it by speaking the protocol by hand.
    pub fn caller(&self, name: &str, labels: Value) -> Caller {
        self.admin.apply(&resource("Cluster", name, labels, json!({"clientID": name}))).unwrap();
        assert_eq!(self.register(name, name, json!({})).0, 200);
        Caller { http: self.http(), url: self.agent_url(""), credential: format!("{name:-<32}") }
    }

    /// The store's revision.
    pub fn revision(&self) -> String {
        let list: Value =
            serde_json::from_str(&self.admin.run("get --raw /api/v1/namespaces").unwrap()).unwrap();
        list["metadata"]["resourceVersion"].as_str().unwrap().into()
    }

    /// Waits until the bundle's Ready message has all these parts, and returns the bundle.
    #[track_caller]
    pub fn await_message(&self, bundle: &str, parts: &[&str]) -> Value {
        let found = eventually(|| {
            let found = self.admin.get(&format!("bundle {bundle}"))?;
            let message = found["status"]["conditions"][0]["message"].as_str().unwrap_or_default();
            let is_current = found["status"]["observedGeneration"] == found["metadata"]["generation"];
            ensure!(
                is_current && parts.iter().all(|part| message.contains(part)),
                "{parts:?} are not all in {message:?}"
            );
            Ok(found)
        });
        found.unwrap()
    }

    #[track_caller]
    pub fn await_ready(&self, bundle: &str) {
        let waited = self.admin.run(&format!("wait --for=condition=Ready --timeout=120s bundle/{bundle}"));
        assert!(waited.is_ok(), "{}", self.admin.run("get bundles").unwrap());
    }
}

pub fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (response.status().as_u16(), serde_json::from_slice(&response.bytes().unwrap()).unwrap_or_default())
}

/// An enrolled cluster, without an agent.
pub struct Caller {
    http: Client,
    url: String,
    pub credential: String,
}

impl Caller {
    /// The same cluster, at the upstream on another port.
    pub fn at(&self, port: u16) -> Self {
        Self {
            http: self.http.clone(),
            url: format!("https://127.0.0.1:{port}"),
            credential: self.credential.clone(),
        }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(&self.credential)
    }

    /// Waits until exactly these bundles are to be deployed, and returns the desired state.
    #[track_caller]
    pub fn await_bundles(&self, expected: &[&str]) -> Value {
        let found = eventually(|| {
            let (_, desired) = answer(self.request(Method::GET, "/v1/desired"));
            ensure!(
                desired["deployments"].as_array().unwrap().iter().map(|order| &order["name"]).eq(expected),
                "{desired} is not {expected:?}"
            );
            Ok(desired)
        });
        found.unwrap()
    }

    /// Reports the order as applied, with these further fields.
    pub fn report(&self, order: &Value, mut report: Value) {
        report["observedGeneration"] = order["generation"].clone();
        report["appliedDeploymentID"] =
            format!("{}:{}", order["content"].as_str().unwrap(), order["options"].as_str().unwrap()).into();
        let body = json!({"deployments": [{"name": order["name"], "uid": order["uid"], "report": report}]});
        assert_eq!(answer(self.request(Method::POST, "/v1/status").body(body.to_string())).0, 200);
    }
}

/// An upstream, and a real agent with namespaces of its own.
pub struct Site {
    pub agent: Process,
    hub: Hub,
    /// The namespace for the test's objects. It also keeps cluster-scoped names apart.
    pub id: String,
    /// The cluster, in that namespace.
    pub edge: Kubectl,
    plane: PathBuf,
    /// The agent's.
    kubeconfig: PathBuf,
}

impl Deref for Site {
    type Target = Hub;

    fn deref(&self) -> &Hub {
        &self.hub
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut Hub {
        &mut self.hub
    }
}

fn launch(hub: &Hub, kubeconfig: &Path, id: &str, flags: &str, environment: &[(&str, &str)]) -> Process {
    let as_agent = Kubectl::new(kubeconfig, &hub.path(""));
    let mut command =
        agent_command(&hub.bootstrap, &as_agent, &format!("--namespace {id}-agent {flags}")).unwrap();
    Process::start(command.envs(environment.iter().copied()), &hub.path("agent.log")).unwrap()
}

impl Site {
    pub fn new() -> Self {
        let mut site = Self::start(Hub::new(""), shared_plane(), "");
        site.agent.await_log("connected to the upstream").unwrap();
        site
    }

    /// It does not wait for the agent.
    pub fn start(hub: Hub, plane: &Path, flags: &str) -> Self {
        static SITES: AtomicUsize = AtomicUsize::new(100);
        let id = format!("site{}", SITES.fetch_add(1, Ordering::Relaxed));
        let kubeconfig = ControlPlane::agent_kubeconfig(plane);
        Self {
            agent: launch(&hub, &kubeconfig, &id, flags, &[]),
            kubeconfig,
            hub,
            edge: ControlPlane::kubectl_in(plane).in_namespace(&id),
            id,
            plane: plane.into(),
        }
    }

    /// Its agent has ended before doing anything.
    pub fn without_agent() -> Self {
        Self::start(Hub::new(""), shared_plane(), "--version")
    }

    /// From the agent's next start on.
    pub fn reach_cluster_over_a_link(&mut self) -> Link {
        let mut kubeconfig: Value =
            serde_json::from_slice(&std::fs::read(&self.kubeconfig).unwrap()).unwrap();
        let server = &mut kubeconfig["clusters"][0]["cluster"]["server"];
        let link = Link::to(server.as_str().unwrap().rsplit(':').next().unwrap().parse().unwrap());
        *server = format!("https://127.0.0.1:{}", link.port).into();
        self.kubeconfig = self.path("linked.kubeconfig");
        std::fs::write(&self.kubeconfig, kubeconfig.to_string()).unwrap();
        link
    }

    /// `kill -9`, then a new process.
    pub fn restart_agent(&mut self, flags: &str) {
        self.restart_agent_with(flags, &[]);
    }

    pub fn restart_agent_with(&mut self, flags: &str, environment: &[(&str, &str)]) {
        self.agent.kill();
        self.agent = launch(&self.hub, &self.kubeconfig, &self.id, flags, environment);
    }

    fn stored(&self, role: &str) -> Vec<Value> {
        let secrets =
            self.agent_state().get(&format!("secrets -l pinnace/state={role}")).unwrap()["items"].take();
        let unpack = |secret: &Value| {
            let packed = BASE64_STANDARD.decode(secret["data"]["body"].as_str().unwrap()).unwrap();
            serde_json::from_slice(&zstd::decode_all(packed.as_slice()).unwrap()).unwrap()
        };
        secrets.as_array().unwrap().iter().map(unpack).collect()
    }

    pub fn stored_identity(&self) -> Value {
        self.stored("identity").remove(0)
    }

    pub fn stored_heads(&self) -> Vec<Value> {
        self.stored("head")
    }

    pub fn agent_state(&self) -> Kubectl {
        self.edge.in_namespace(&format!("{}-agent", self.id))
    }

    /// Applies a bundle for the site's namespace. `options` are further lines of `fleet.yaml`.
    #[track_caller]
    pub fn publish(&self, name: &str, options: &str, manifests: &str) {
        self.publish_files(name, options, &[("all.yaml", manifests)]);
    }

    #[track_caller]
    pub fn publish_files(&self, name: &str, options: &str, files: &[(&str, &str)]) {
        let fleet = format!("defaultNamespace: {}\n{options}", self.id);
        let directory = self.directory(&[&[("fleet.yaml", fleet.as_str())], files].concat());
        self.upstream.apply(name, &directory, "--all-clusters").unwrap().ok().unwrap();
    }

    /// Publishes, and waits until the version is applied, ready or not. Returns the deployment's status.
    #[track_caller]
    pub fn deploy(&self, name: &str, options: &str, manifests: &str) -> Value {
        self.publish(name, options, manifests);
        self.await_status(name, "/display/deployed", "True")
    }

    /// Waits for a field of the BundleDeployment's status, and returns that status.
    #[track_caller]
    pub fn await_status(&self, name: &str, pointer: &str, expected: impl Into<Value>) -> Value {
        let deployments = format!("bundledeployments -A -l fleet.cattle.io/bundle-name={name}");
        await_field(&self.admin, &deployments, &format!("/items/0/status{pointer}"), expected)["items"][0]["status"].take()
    }

    /// Deletes a bundle, and waits until the agent has confirmed its removal.
    #[track_caller]
    pub fn remove(&self, name: &str) {
        self.admin.run(&format!("delete bundle {name}")).unwrap();
        await_names(&self.admin, &format!("bundledeployments -A -l fleet.cattle.io/bundle-name={name}"), &[]);
    }

    /// Does a kubelet's part: marks the namespace's pods ready until the bundle is.
    #[track_caller]
    pub fn run_pods(&self, edge: &Kubectl, bundle: &str) {
        let ready = eventually(|| {
            for pod in edge.run("get pods --field-selector status.phase=Pending -o name")?.lines() {
                edge.run(&format!(r#"patch {pod} --subresource status -p {{"status":{{"phase":"Running","conditions":[{{"type":"Ready","status":"True"}}]}}}}"#))?;
            }
            let status = self.admin.get(&format!("bundle {bundle}"))?["status"].take();
            ensure!(status["conditions"][0]["status"] == "True", "{status:#}");
            Ok(())
        });
        ready.unwrap();
    }

    /// The agent's requests about this site so far, from the API server's audit log.
    pub fn audit(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(ControlPlane::audit_log(&self.plane)).unwrap();
        log.lines()
            .filter(|line| line.contains(&self.id))
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    /// The same as `verb uri`.
    pub fn requests(&self) -> Vec<String> {
        let describe = |event: &Value| {
            format!("{} {}", event["verb"].as_str().unwrap(), event["requestURI"].as_str().unwrap())
        };
        self.audit().iter().map(describe).collect()
    }

    /// Those of the requests that could change something.
    pub fn writes(&self) -> Vec<String> {
        let is_write = |request: &String| {
            !["get", "list", "watch"].iter().any(|verb| request.starts_with(verb))
                && !request.contains("dryRun")
        };
        self.requests().into_iter().filter(is_write).collect()
    }

    /// Damages a ConfigMap of the bundle and waits for its repair. What happened before has then been seen to.
    #[track_caller]
    pub fn prove_repair(&self, name: &str) {
        let (object, declared) = (
            format!("configmap {name}"),
            self.edge.get(&format!("configmap {name}")).unwrap()["data"]["key"].take(),
        );
        self.edge.run(&format!(r#"patch {object} -p {{"data":{{"key":"damaged"}}}}"#)).unwrap();
        await_field(&self.edge, &object, "/data/key", declared);
    }
}

/// A client and the URL for calling a cluster directly, where kubectl would be too slow.
pub fn direct(cluster: &Kubectl) -> (Client, String) {
    let kubeconfig: Value = serde_json::from_slice(&std::fs::read(&cluster.kubeconfig).unwrap()).unwrap();
    let ca =
        reqwest::Certificate::from_pem(&std::fs::read(cluster.kubeconfig.with_file_name("ca.crt")).unwrap())
            .unwrap();
    let bearer = format!("Bearer {}", kubeconfig["users"][0]["user"]["token"].as_str().unwrap());
    let headers = [(reqwest::header::AUTHORIZATION, bearer.parse().unwrap())].into_iter().collect();
    let client = Client::builder().tls_certs_only([ca]).default_headers(headers).no_proxy().build().unwrap();
    (client, kubeconfig["clusters"][0]["cluster"]["server"].as_str().unwrap().into())
}
