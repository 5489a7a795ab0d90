//! The admin's token, and the kubeconfig that holds it.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_crds::DEFAULT_NAMESPACE;
use pinnace_protocol::Credential;
use pinnace_store::{FIRST_TOKEN_KEY, Store};
use serde_json::json;

pub const FILE: &str = "admin.kubeconfig";

pub struct Kubeconfig {
    pub path: PathBuf,
    pub token: Credential,
    url: String,
}

/// The user is a credential's name and its token.
pub fn document(url: &str, ca: &str, (name, token): (&str, &str), namespace: &str) -> serde_json::Value {
    let user = format!("pinnace-{name}");
    let context = if name == "admin" { "pinnace" } else { &user };
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "pinnace", "cluster": {"server": url, "certificate-authority-data": BASE64_STANDARD.encode(ca)}}],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": context, "context": {"cluster": "pinnace", "user": user, "namespace": namespace}}],
        "current-context": context,
    })
}

impl Kubeconfig {
    /// The token is made on first use, and never again, even once it is revoked.
    pub async fn load(store: &Store, path: PathBuf, url: String) -> Result<Self> {
        let token = Credential::new(store.key_or(FIRST_TOKEN_KEY, Credential::generate().reveal()).await?);
        Ok(Self { path, token, url })
    }

    /// Readable by its owner alone, and replaced in one step.
    pub fn write(&self, ca: &str) -> Result<()> {
        let text =
            pinnace_yaml::write(&document(&self.url, ca, ("admin", self.token.reveal()), DEFAULT_NAMESPACE));
        // So that a full disk does not stop a start.
        let is_private = self.path.metadata().is_ok_and(|file| file.mode() & 0o077 == 0);
        if is_private && std::fs::read_to_string(&self.path).is_ok_and(|old| old == text) {
            return Ok(());
        }
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(self.path.parent().unwrap_or(Path::new(".")))?;
            file.write_all(text.as_bytes())?;
            file.persist(&self.path)?;
            anyhow::Ok(())
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }
}
