//! Pinnace on a [`Node`], installed from its charts and images as the manual says.

use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use crate::{Kubectl, Node, Output, command, repository, run};

pub struct Installation {
    pub node: Node,
    /// The upstream's API.
    pub admin: Kubectl,
}

impl Installation {
    /// Installs the upstream in the namespace `pinnace`, and writes a token's values to `values.yaml`.
    pub fn start(images: &Path) -> Result<Self> {
        let node = Node::start()?;
        for image in ["agent", "agent-slim", "upstream"] {
            node.import(&images.join(format!("pinnace-{image}.tar")))
                .context("`cargo xtask test` builds the images")?;
        }
        let disk = node.folder.join("disk");
        std::fs::create_dir(&disk)?;
        std::fs::set_permissions(&disk, PermissionsExt::from_mode(0o777))?;
        let volume = json!({"capacity": {"storage": "8Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": disk}});
        node.kubectl.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": volume}).to_string())?;
        let this = Self { admin: Kubectl::new(&node.folder.join("admin.kubeconfig"), &node.folder), node };

        this.restricted_namespace("pinnace")?;
        this.helm(&format!(
            "install pinnace charts/pinnace-upstream -n pinnace --wait --set url=https://{}:8443",
            Node::ADDRESS
        ))?;
        this.node.expose("pinnace", "pinnace-agents", (Node::ADDRESS, 8443))?;
        this.node.expose("pinnace", "pinnace-admin", (Ipv4Addr::LOCALHOST, 8444))?;
        let kubeconfig =
            this.node.kubectl.run("-n pinnace exec deployment/pinnace -- cat /data/admin.kubeconfig")?;
        std::fs::write(&this.admin.kubeconfig, kubeconfig)?;

        let token = json!({"apiVersion": "fleet.cattle.io/v1alpha1", "kind": "ClusterRegistrationToken", "metadata": {"name": "new-token"}, "spec": {"ttl": "240h"}});
        this.admin.apply(&token.to_string())?;
        this.admin.run("wait --for=condition=Ready clusterregistrationtoken/new-token")?;
        let values = this.admin.run("get secret new-token -o go-template={{.data.values|base64decode}}")?;
        std::fs::write(this.node.folder.join("values.yaml"), values)?;
        Ok(this)
    }

    /// The API server refuses any pod in it that breaks the restricted Pod Security Standard.
    pub fn restricted_namespace(&self, name: &str) -> Result<()> {
        self.node.kubectl.run(&format!("create namespace {name}"))?;
        self.node
            .kubectl
            .run(&format!("label namespace {name} pod-security.kubernetes.io/enforce=restricted"))
            .map(drop)
    }

    /// The arguments are split at spaces, and `charts/` is the project's.
    pub fn helm(&self, arguments: &str) -> Result<String> {
        let mut helm = command("helm")?;
        helm.current_dir(&self.node.folder)
            .env("HOME", &self.node.folder)
            .env("KUBECONFIG", &self.node.kubectl.kubeconfig);
        helm.args(
            arguments
                .split_whitespace()
                .map(|word| if word.starts_with("charts/") { repository().join(word) } else { word.into() }),
        );
        run(&mut helm, "")?.ok().with_context(|| {
            let events =
                self.node.kubectl.run("get events -A --field-selector type=Warning").unwrap_or_default();
            format!("helm {arguments}\n{events}")
        })
    }

    pub fn apply(&self, name: &str, directory: &Path, flags: &str) -> Result<Output> {
        let mut pinnace = command("pinnace")?;
        run(
            pinnace
                .env("KUBECONFIG", &self.admin.kubeconfig)
                .args(["apply", name])
                .arg(directory)
                .args(flags.split_whitespace()),
            "",
        )
    }
}
