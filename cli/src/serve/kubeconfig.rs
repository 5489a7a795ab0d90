//! The admin's token, and the kubeconfig that holds it.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_crds::DEFAULT_NAMESPACE;
use pinnace_protocol::Credential;
use pinnace_store::Store;
use serde_json::json;

const KEY: &str = "admin.token";

pub struct Kubeconfig {
    pub path: PathBuf,
    pub token: Credential,
    url: String,
}

impl Kubeconfig {
    /// The token is made on first use.
    pub async fn load(store: &Store, path: PathBuf, url: String) -> Result<Self> {
        let mut transaction = store.begin().await?;
        let stored = transaction.key(KEY).await?;
        let token = stored.clone().map_or_else(Credential::generate, Credential::new);
        if stored.is_none() {
            transaction.put_key(KEY, token.reveal()).await?;
        }
        transaction.commit().await?;
        Ok(Self { path, token, url })
    }

    /// Readable by its owner alone, and replaced in one step.
    pub fn write(&self, ca: &str) -> Result<()> {
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "pinnace", "cluster": {"server": self.url, "certificate-authority-data": BASE64_STANDARD.encode(ca)}}],
            "users": [{"name": "pinnace-admin", "user": {"token": self.token.reveal()}}],
            "contexts": [{"name": "pinnace", "context": {"cluster": "pinnace", "user": "pinnace-admin", "namespace": DEFAULT_NAMESPACE}}],
            "current-context": "pinnace",
        });
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(self.path.parent().unwrap_or(Path::new(".")))?;
            file.write_all(pinnace_yaml::write(&kubeconfig).as_bytes())?;
            file.persist(&self.path)?;
            anyhow::Ok(())
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }
}
