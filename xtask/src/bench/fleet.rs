//! Rancher Fleet as the peer: its own programs from `FLEET_BIN_DIR`, on a management cluster of their own.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_tests::{ControlPlane, Process, free_port};
use serde_json::{Value, json};

use super::admin::{Admin, OURS};
use super::until;

const SYSTEM: &str = "cattle-fleet-system";
/// Its controllers wait for each of these. With no schema to check, its API server has a little less work than in real life.
const KINDS: &str = "Bundle BundleDeployment BundleNamespaceMapping Cluster ClusterGroup ClusterRegistration ClusterRegistrationToken \
                     Content GitRepo GitRepoRestriction HelmOp ImageScan Policy Schedule";
/// Those whose number of workers its chart sets.
const RECONCILERS: [&str; 6] = ["BUNDLE", "BUNDLEDEPLOYMENT", "CLUSTER", "CLUSTERGROUP", "CONTENT", "DRIFT"];

pub struct Fleet {
    controllers: Vec<Process>,
    plane: ControlPlane,
    pub admin: Admin,
    programs: PathBuf,
    folder: PathBuf,
}

fn crd(kind: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase()).replace("policys", "policies");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1alpha1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema});
    let scope = if kind == "Content" { "Cluster" } else { "Namespaced" };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.fleet.cattle.io")},
        "spec": {"group": "fleet.cattle.io", "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]},
    })
    .to_string()
}

fn own_object(kind: &str, name: &str, data: Value) -> String {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": SYSTEM}, "data": data})
        .to_string()
}

fn read_json(path: &Path) -> Result<Value> {
    Ok(serde_json::from_slice(&std::fs::read(path)?)?)
}

impl Fleet {
    /// None unless `FLEET_BIN_DIR` is set.
    pub fn start(folder: &Path) -> Result<Option<Self>> {
        let Some(programs) = std::env::var_os("FLEET_BIN_DIR")
            .filter(|folder| !folder.is_empty())
            .map(std::path::absolute)
            .transpose()?
        else {
            println!("Fleet is left out, since FLEET_BIN_DIR is not set");
            return Ok(None);
        };
        for name in ["fleetcontroller", "fleetagent"] {
            ensure!(programs.join(name).is_file(), "FLEET_BIN_DIR has no {name}");
        }
        let plane = ControlPlane::start_with_fresh_caches(folder)?;
        let (kubectl, kubeconfig) = (&plane.kubectl, plane.kubectl.kubeconfig.clone());
        kubectl.apply(&String::from_iter(KINDS.split_whitespace().map(crd)))?;
        kubectl.run("wait --for=condition=Established crds --all")?;
        [SYSTEM, "fleet-default"]
            .iter()
            .try_for_each(|name| kubectl.run(&format!("create namespace {name}")).map(drop))?;
        let cluster = read_json(&kubeconfig)?["clusters"][0]["cluster"].take();
        let config = json!({"apiServerURL": cluster["server"], "apiServerCA": cluster["certificate-authority-data"], "manageAgent": false});
        kubectl.apply(&own_object("ConfigMap", "fleet-controller", json!({"config": config.to_string()})))?;

        let mut this = Self {
            controllers: Vec::new(),
            admin: Admin::new(&kubeconfig)?,
            plane,
            programs,
            folder: folder.into(),
        };
        for (name, flags) in
            [("controller", "--leader-elect=false"), ("management", "agentmanagement --disable-bootstrap")]
        {
            let mut command = this.command("fleetcontroller", &kubeconfig)?;
            this.controllers
                .push(Process::start(command.args(flags.split(' ')), &folder.join(format!("{name}.log")))?);
        }
        Ok(Some(this))
    }

    fn command(&self, name: &str, kubeconfig: &Path) -> Result<Command> {
        let mut command = Command::new(self.programs.join(name));
        command.env_clear().env("HOME", &self.folder).env("KUBECONFIG", kubeconfig).env("NAMESPACE", SYSTEM);
        for (name, value) in [("LEASE_DURATION", "30s"), ("RENEW_DEADLINE", "25s"), ("RETRY_PERIOD", "10s")] {
            command.env(format!("CATTLE_ELECTION_{name}"), value);
        }
        for listener in ["METRICS", "HEALTHPROBE", "AGENT_METRICS", "AGENT_PROBE"] {
            command.env(format!("FLEET_{listener}_BIND_ADDRESS"), format!("127.0.0.1:{}", free_port()?));
        }
        command.envs(RECONCILERS.map(|name| (format!("{name}_RECONCILER_WORKERS"), "50")));
        command.env("FLEET_AGENT_PPROF_DISABLED", "true");
        Ok(command)
    }

    /// What stands in the place of our upstream: its controllers, and the API server and etcd under them.
    pub fn processes(&self) -> (Vec<u32>, Vec<u32>) {
        (self.controllers.iter().map(Process::id).collect(), self.plane.storage_processes())
    }

    pub fn port(&self) -> Result<u16> {
        self.admin.port()
    }

    /// The namespace that it gives a Cluster.
    pub fn await_namespace(&mut self, cluster: &str) -> Result<String> {
        until(|| {
            self.controllers.iter_mut().try_for_each(Process::check_running)?;
            let found = self.admin.get(&format!("{OURS}/clusters/{cluster}"))?;
            Ok(found["status"]["namespace"].as_str().context("Fleet gives the Cluster no namespace")?.into())
        })
    }

    /// Its agent, for the cluster in this folder. It is handed its credential, and does not register.
    pub fn start_agent(&mut self, edge: &Path) -> Result<Process> {
        self.admin.create("Cluster", "edge", json!({}))?;
        let mut upstream = read_json(&self.plane.kubectl.kubeconfig)?;
        upstream["contexts"][0]["context"]["namespace"] = self.await_namespace("edge")?.into();
        let [upstream, namespace, name] =
            [&upstream.to_string(), "fleet-default", "edge"].map(|text| BASE64_STANDARD.encode(text));
        let secret = json!({"kubeconfig": upstream, "clusterNamespace": namespace, "clusterName": name});
        let (kubectl, kubeconfig) = (ControlPlane::kubectl_in(edge), ControlPlane::agent_kubeconfig(edge));
        kubectl.run(&format!("create namespace {SYSTEM}"))?;
        kubectl.apply(
            &(own_object("ConfigMap", "fleet-agent", json!({}))
                + &own_object("Secret", "fleet-agent", secret)),
        )?;
        let mut command = self.command("fleetagent", &kubeconfig)?;
        Process::start(
            command.args(["--namespace", SYSTEM, "--leader-elect=false"]),
            &self.folder.join("agent.log"),
        )
    }
}
