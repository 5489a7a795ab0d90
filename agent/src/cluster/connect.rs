//! Finds the cluster, for the agent and for Helm alike.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use pinnace_render::Access;
use serde_json::json;

use super::Api;

const POD_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub async fn connect(kubeconfig: Option<PathBuf>) -> Result<(Api, Access)> {
    let (options, mut access) = (KubeConfigOptions::default(), Access::default());
    let (mut config, files) = match kubeconfig {
        Some(path) => {
            let read =
                async { Config::from_custom_kubeconfig(Kubeconfig::read_from(&path)?, &options).await };
            // The rest of a parser's message is an excerpt of the file, keys and all.
            let config = read.await.map_err(|error| {
                anyhow!(
                    "cannot use the kubeconfig {}: {}",
                    path.display(),
                    error.to_string().lines().next().unwrap_or_default()
                )
            })?;
            (config, vec![path])
        }
        None => match Config::from_kubeconfig(&options).await {
            Ok(config) => (config, usual_files()),
            Err(_) => {
                let config = Config::incluster().ok();
                (
                    config.context("found no cluster: give --kubeconfig, or run the agent in a pod")?,
                    Vec::new(),
                )
            }
        },
    };
    if files.is_empty() {
        // Helm would find the pod's account by itself, but would then not impersonate.
        let cluster = json!({"server": config.cluster_url.to_string(), "certificate-authority": format!("{POD_ACCOUNT}/ca.crt")});
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "own",
            "clusters": [{"name": "own", "cluster": cluster}],
            "users": [{"name": "own", "user": {"tokenFile": format!("{POD_ACCOUNT}/token")}}],
            "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
        });
        access.kubeconfig = Some(kubeconfig.to_string());
    } else {
        let files = files.iter().filter_map(|path| std::path::absolute(path).ok());
        access.environment.push(("KUBECONFIG", std::env::join_paths(files)?));
    }
    let mut needed = Vec::new();
    needed.extend(config.auth_info.exec.iter().flat_map(|_| ["PATH", "HOME"]));
    needed
        .extend(config.proxy_url.iter().flat_map(|_| ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"]));
    access.environment.extend(needed.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    // Each deployment paces its own retries.
    config.default_retry = false;
    Ok((Api::new(super::client::build(config)?), access))
}

fn usual_files() -> Vec<PathBuf> {
    match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    }
}
