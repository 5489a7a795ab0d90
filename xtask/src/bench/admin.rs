//! A Kubernetes-shaped API over one open connection, since starting kubectl would take longer than what is measured.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_tests::{Kubectl, eventually};
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::{timed, until};

pub const OURS: &str = "/apis/fleet.cattle.io/v1alpha1/namespaces/fleet-default";

#[derive(Clone)]
pub struct Admin {
    http: Client,
    server: String,
    token: String,
}

pub fn client(ca: &[u8]) -> Result<Client> {
    let roots = reqwest::Certificate::from_pem_bundle(ca)?;
    Ok(Client::builder().tls_certs_only(roots).no_proxy().timeout(Duration::from_secs(120)).build()?)
}

impl Admin {
    pub fn new(kubeconfig: &Path) -> Result<Self> {
        let kubectl = Kubectl::new(kubeconfig, kubeconfig.parent().unwrap_or(kubeconfig));
        let config: Value = serde_json::from_str(&kubectl.run("config view --raw -o json")?)?;
        let text = |pointer: &str| {
            config.pointer(pointer).and_then(Value::as_str).context("the kubeconfig is incomplete")
        };
        Ok(Self {
            http: client(&BASE64_STANDARD.decode(text("/clusters/0/cluster/certificate-authority-data")?)?)?,
            server: text("/clusters/0/cluster/server")?.into(),
            token: text("/users/0/user/token")?.into(),
        })
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.server)).bearer_auth(&self.token)
    }

    pub fn port(&self) -> Result<u16> {
        reqwest::Url::parse(&self.server)?.port().context("the server has no port")
    }

    /// The events from now on, with those that show how things stand first.
    pub fn watch(&self, path: &str, length: Duration) -> Result<impl Iterator<Item = Value> + use<>> {
        let path = format!(
            "{path}{}watch=1&resourceVersion=0&timeoutSeconds={}",
            if path.contains('?') { '&' } else { '?' },
            length.as_secs()
        );
        // A kind's cache may still be filling.
        let response = eventually(|| {
            Ok(self.request(Method::GET, &path).timeout(2 * length).send()?.error_for_status()?)
        })?;
        Ok(BufReader::new(response).lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()))
    }

    /// The answer as it came.
    pub fn send(&self, method: Method, path: &str, body: &Value) -> Result<String> {
        let media = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = self.request(method, path).header("content-type", media);
        let response = if body.is_null() { request } else { request.body(body.to_string()) }.send()?;
        ensure!(response.status().is_success(), "{path}: {}", response.text()?);
        Ok(response.text()?)
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.send(Method::GET, path, &Value::Null)?)?)
    }

    pub fn patch(&self, path: &str, patch: Value) -> Result<()> {
        self.send(Method::PATCH, path, &patch).map(drop)
    }

    /// One of our kinds, in the default namespace.
    pub fn create(&self, kind: &str, name: &str, spec: Value) -> Result<()> {
        let object = json!({"apiVersion": "fleet.cattle.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.send(Method::POST, &format!("{OURS}/{}s", kind.to_lowercase()), &object).map(drop)
    }

    pub fn publish(&self, bundle: &str, spec: Value) -> Result<()> {
        self.patch(&format!("{OURS}/bundles/{bundle}"), json!({"spec": spec}))
    }

    /// How many clusters the bundle's status counts as ready with its newest version.
    pub fn ready(&self, bundle: &str) -> Result<u64> {
        let found = self.get(&format!("{OURS}/bundles/{bundle}"))?;
        ensure!(
            found["status"]["observedGeneration"] == found["metadata"]["generation"],
            "{bundle} is not placed"
        );
        Ok(found["status"]["summary"]["ready"].as_u64().unwrap_or(0))
    }

    pub fn await_ready(&self, bundle: &str, clusters: u32) -> Result<()> {
        until(|| {
            let ready = self.ready(bundle)?;
            ensure!(ready == u64::from(clusters), "{bundle} is ready on {ready} of {clusters} clusters");
            Ok(())
        })
    }

    /// The seconds from sending a change until all are counted as ready with it.
    pub fn roll_out(&self, bundle: &str, spec: Value, clusters: u32) -> Result<f64> {
        timed(|| self.publish(bundle, spec).and_then(|()| self.await_ready(bundle, clusters)))
    }
}
