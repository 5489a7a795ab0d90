//! A real API server for an agent to work on, the objects that it is given, and stopwatches on them.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use pinnace_tests::{ControlPlane, Kubectl};
use reqwest::Method;
use serde_json::{Value, json};

use super::admin::{Admin, OURS};
use super::{timed, until};

/// On every object of the work.
const LABEL: &str = "bench";
const REPAIR_DEADLINE: Duration = Duration::from_mins(2);
const RESOURCES: [(&str, &str); 5] = [
    ("/apis/apps/v1", "deployments"),
    ("/api/v1", "services"),
    ("/api/v1", "serviceaccounts"),
    ("/api/v1", "secrets"),
    ("/api/v1", "configmaps"),
];

/// Bundles of applications. Each of those has a Deployment, a Service, a ServiceAccount, 2 Secrets and 20 ConfigMaps.
#[derive(Clone, Copy)]
pub struct Work {
    pub bundles: usize,
    pub applications: usize,
}

impl Work {
    pub fn objects(self) -> usize {
        25 * self.bundles * self.applications
    }

    fn manifests(self, bundle: usize) -> String {
        let application = |number: usize| {
            let name = format!("app-{bundle}-{number}");
            let object = |api_version: &str, kind: &str, name: &str, rest: &str| {
                format!(
                    "---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: {name}, labels: {{{LABEL}: 'yes'}} }}\n{rest}\n"
                )
            };
            // With no replicas it is ready on a cluster that has no node.
            let deployment = format!(
                "spec:\n  replicas: 0\n  selector: {{matchLabels: {{app: {name}}} }}\n  template:\n    metadata: {{labels: {{app: {name}}} }}\n    \
                 spec: {{containers: [{{name: main, image: 'app:1', ports: [{{containerPort: 80}}]}}]}}"
            );
            let settings = format!("data:\n  key: declared\n  settings: {}", "setting ".repeat(64));
            let mut all = object("apps/v1", "Deployment", &name, &deployment)
                + &object(
                    "v1",
                    "Service",
                    &name,
                    &format!("spec: {{clusterIP: None, selector: {{app: {name}}}, ports: [{{port: 80}}]}}"),
                )
                + &object("v1", "ServiceAccount", &name, "");
            all.extend(
                (0..2).map(|part| object("v1", "Secret", &format!("{name}-{part}"), "data: {key: c2VjcmV0}")),
            );
            all.extend((0..20).map(|part| object("v1", "ConfigMap", &format!("{name}-{part}"), &settings)));
            all
        };
        (0..self.applications).map(application).collect()
    }

    pub fn publish(self, upstream: &Admin, namespace: &str) -> Result<()> {
        (0..self.bundles).try_for_each(|bundle| {
            let resources = json!([{"name": "objects.yaml", "content": self.manifests(bundle)}]);
            // Without `helm`, Fleet repairs nothing on a cluster that has no labels.
            let spec = json!({"defaultNamespace": namespace, "helm": {}, "correctDrift": {"enabled": true}, "targets": [{"clusterSelector": {}}], "resources": resources});
            upstream.create("Bundle", &format!("app-{bundle}"), spec)
        })
    }

    pub fn await_ready(self, upstream: &Admin) -> Result<()> {
        (0..self.bundles).try_for_each(|bundle| upstream.await_ready(&format!("app-{bundle}"), 1))
    }

    pub fn withdraw(self, upstream: &Admin) -> Result<()> {
        (0..self.bundles).try_for_each(|bundle| {
            upstream.send(Method::DELETE, &format!("{OURS}/bundles/app-{bundle}"), &Value::Null).map(drop)
        })?;
        until(|| {
            let left = upstream.get("/apis/fleet.cattle.io/v1alpha1/bundledeployments")?;
            ensure!(left["items"].as_array().is_none_or(Vec::is_empty), "the bundles are not removed");
            Ok(())
        })
    }
}

pub struct Edge {
    plane: ControlPlane,
    api: Admin,
    pub folder: PathBuf,
}

impl Edge {
    /// With this many Secrets that are nobody's.
    pub fn start(folder: &Path, secrets: usize) -> Result<Self> {
        let plane = ControlPlane::start_with_fresh_caches(folder)?;
        let api = Admin::new(&plane.kubectl.kubeconfig)?;
        let create = |number: usize| {
            let secret = json!({"metadata": {"name": format!("unrelated-{number}")}, "stringData": {"key": "x".repeat(1024)}});
            api.send(Method::POST, "/api/v1/namespaces/default/secrets", &secret).map(drop)
        };
        std::thread::scope(|scope| {
            let threads = [0, 1, 2, 3]
                .map(|first| scope.spawn(move || (first..secrets).step_by(4).try_for_each(create)));
            threads.into_iter().try_for_each(|thread| thread.join().ok().context("a thread has failed")?)
        })?;
        Ok(Self { plane, api, folder: folder.into() })
    }

    /// As the user whose requests are audited, which every contender is.
    pub fn kubectl(&self) -> Kubectl {
        Kubectl::new(&ControlPlane::agent_kubeconfig(&self.folder), &self.folder)
    }

    pub fn processes(&self) -> Vec<u32> {
        self.plane.storage_processes()
    }

    /// The seconds from the start of `publish` until watches have seen all the objects in a new namespace.
    pub fn time_to_apply(
        &self,
        work: Work,
        namespace: &str,
        publish: impl FnOnce() -> Result<()>,
    ) -> Result<f64> {
        self.plane.kubectl.run(&format!("create namespace {namespace}"))?;
        super::usage::await_calm(&self.processes())?;
        let (sender, added) = std::sync::mpsc::channel();
        for (api, resource) in RESOURCES {
            let (events, sender) = (
                self.api.watch(
                    &format!("{api}/namespaces/{namespace}/{resource}?labelSelector={LABEL}"),
                    super::PATIENCE,
                )?,
                sender.clone(),
            );
            std::thread::spawn(move || {
                events.filter(|event| event["type"] == "ADDED").try_for_each(|_| sender.send(()))
            });
        }
        timed(|| {
            publish()?;
            (0..work.objects())
                .try_for_each(|_| added.recv_timeout(super::PATIENCE))
                .context("the objects are not all applied")
        })
    }

    pub fn apply_with_kubectl(&self, work: Work, namespace: &str) -> Result<f64> {
        let manifests: String = (0..work.bundles).map(|bundle| work.manifests(bundle)).collect();
        let apply = || {
            self.kubectl()
                .in_namespace(namespace)
                .attempt("apply --server-side -f -", &manifests)?
                .ok()
                .map(drop)
        };
        self.time_to_apply(work, namespace, apply)
    }

    /// The milliseconds from sending an edit until a watch has seen it undone. Each turn edits another object.
    pub fn time_to_repair(&self, work: Work, namespace: &str, turn: usize) -> Result<f64> {
        let (maps, name) = (
            format!("/api/v1/namespaces/{namespace}/configmaps"),
            format!("app-{}-0-{}", turn % work.bundles, turn / work.bundles),
        );
        let values = self
            .api
            .watch(&format!("{maps}?fieldSelector=metadata.name={name}"), REPAIR_DEADLINE)?
            .map(|mut event| event["object"]["data"]["key"].take());
        std::thread::sleep(Duration::from_millis(300));
        let start = Instant::now();
        self.api.patch(&format!("{maps}/{name}"), json!({"data": {"key": "edited"}}))?;
        values
            .skip_while(|value| value != "edited")
            .find(|value| value == "declared")
            .context("the edit is not repaired")?;
        Ok(1e3 * start.elapsed().as_secs_f64())
    }

    /// How many requests that write the audited user has made so far.
    pub fn writes(&self) -> Result<usize> {
        let is_write = |event: &Value| {
            !["get", "list", "watch"].iter().any(|verb| event["verb"] == *verb)
                && !event["requestURI"].to_string().contains("dryRun")
        };
        let log = std::fs::read_to_string(ControlPlane::audit_log(&self.folder))?;
        Ok(log.lines().flat_map(serde_json::from_str).filter(is_write).count())
    }
}
