//! The real kubectl, pointed at one server.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{Output, command, run};

#[derive(Clone)]
pub struct Kubectl {
    pub kubeconfig: PathBuf,
    cache: PathBuf,
    namespace: Option<String>,
    is_users_own: bool,
}

impl Kubectl {
    /// `scratch` is a folder for its cache.
    pub fn new(kubeconfig: &Path, scratch: &Path) -> Self {
        Self {
            kubeconfig: kubeconfig.into(),
            cache: scratch.join("kubectl-cache"),
            namespace: None,
            is_users_own: false,
        }
    }

    /// For a cluster of the user's, whose credentials may need the user's environment.
    pub fn with_environment(self) -> Self {
        Self { is_users_own: true, ..self }
    }

    pub(crate) fn lend_environment(&self, command: &mut Command) {
        if self.is_users_own {
            command.envs(
                std::env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"PINNACE_")),
            );
            let exempt = std::env::var("NO_PROXY").or(std::env::var("no_proxy")).unwrap_or_default();
            command.env("NO_PROXY", format!("127.0.0.1,{exempt}"));
        }
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self.clone() }
    }

    /// The arguments are split at spaces, so JSON among them must have none.
    pub fn command(&self, arguments: &str) -> Result<Command> {
        let mut command = command("kubectl")?;
        self.lend_environment(&mut command);
        command.arg("--kubeconfig").arg(&self.kubeconfig).arg("--cache-dir").arg(&self.cache);
        command
            .args(self.namespace.iter().map(|namespace| format!("--namespace={namespace}")))
            .args(arguments.split_whitespace());
        Ok(command)
    }

    pub fn attempt(&self, arguments: &str, input: &str) -> Result<Output> {
        run(&mut self.command(arguments)?, input)
    }

    /// Its standard output, if it succeeds.
    pub fn run(&self, arguments: &str) -> Result<String> {
        self.attempt(arguments, "")?.ok().with_context(|| format!("kubectl {arguments}"))
    }

    pub fn apply(&self, manifests: &str) -> Result<String> {
        self.attempt("apply -f -", manifests)?.ok().context("kubectl apply")
    }

    pub fn get(&self, what: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&format!("get {what} -o json --show-managed-fields"))?)?)
    }
}
