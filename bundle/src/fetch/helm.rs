//! Downloads a chart with `helm pull`, which knows indexes, version ranges and registries.

use std::net::IpAddr;

use pinnace_crds::MAX_CONTENT_BYTES;
use pinnace_render::tool::{Deadline, Tool};
use serde_json::Value;
use tempfile::TempDir;

use super::{TIMEOUT, address};

pub(super) fn pull(repository: &str, name: &str, version: &str, plain_http: bool) -> Result<Vec<u8>, String> {
    let (folder, deadline) = (TempDir::new().map_err(|error| error.to_string())?, Deadline::after(TIMEOUT));
    let helm = |arguments: &[&str]| {
        let mut tool = Tool::new("helm").map_err(|error| error.to_string())?;
        tool.command
            .current_dir(folder.path())
            .env("HELM_CACHE_HOME", folder.path().join("cache"))
            .args(arguments);
        tool.run(&[], deadline).map(|output| output.bytes).map_err(|error| error.to_string())
    };
    let version = format!("--version={version}");
    if address::is_oci(repository) {
        let chart = format!("{}/{name}", repository.trim_end_matches('/'));
        let chart = chart.trim_end_matches('/');
        match helm(&["pull", &version, "--", chart]) {
            Err(why) if why.contains("HTTP response to HTTPS client") => {
                match plain_http || is_on_loopback(repository) {
                    true => helm(&["pull", "--plain-http", &version, "--", chart]),
                    false => Err(format!("{why}; to do without TLS, give --plain-http")),
                }
            }
            outcome => outcome,
        }?;
    } else {
        // A repository that the user has added may come with a login.
        let added: Vec<Value> =
            serde_json::from_slice(&helm(&["repo", "list", "--output=json"]).unwrap_or_default())
                .unwrap_or_default();
        let alias = repository.strip_prefix('@').or(repository.strip_prefix("alias:"));
        let is_it = |entry: &&Value| {
            entry["name"].as_str() == alias
                || entry["url"].as_str().map(|url| url.trim_end_matches('/'))
                    == Some(repository.trim_end_matches('/'))
        };
        match added.iter().find(is_it).and_then(|entry| entry["name"].as_str()) {
            Some(known) => helm(&["repo", "update", "--", known])
                .and_then(|_| helm(&["pull", &version, "--", &format!("{known}/{name}")])),
            None if address::is_http(repository) => {
                helm(&["pull", &version, &format!("--repo={repository}"), "--", name])
            }
            None => Err(format!(
                "{:?} is not the URL of a chart repository or an OCI registry",
                address::shown(repository)
            )),
        }?;
    }
    let entries = folder.path().read_dir().map_err(|error| error.to_string())?;
    let archive = entries
        .flatten()
        .map(|entry| entry.path())
        .find(|path| path.is_file())
        .ok_or("helm saved no archive")?;
    if archive.metadata().is_ok_and(|file| file.len() > MAX_CONTENT_BYTES as u64) {
        return Err(format!("it is larger than {} MiB", MAX_CONTENT_BYTES >> 20));
    }
    std::fs::read(archive).map_err(|error| error.to_string())
}

fn is_on_loopback(registry: &str) -> bool {
    let url = reqwest::Url::parse(registry).ok();
    url.as_ref().and_then(|url| url.host_str()).is_some_and(|host| {
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}
