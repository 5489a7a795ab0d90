//! Downloads a chart with `helm pull`, which knows indexes, version ranges and registries.

use std::net::IpAddr;

use pinnace_crds::MAX_CONTENT_BYTES;
use pinnace_render::tool::Deadline;
use serde_json::Value;

use super::access::{Login, Session};
use super::{TIMEOUT, address};

pub(super) fn pull(
    session: &Session,
    repository: &str,
    name: &str,
    version: &str,
    plain_http: bool,
) -> Result<Vec<u8>, String> {
    let (folder, deadline) = (session.folder()?, Deadline::after(TIMEOUT));
    let helm_with = |arguments: &[&str], input: &str| {
        let mut tool = session.tool("helm")?;
        tool.command
            .current_dir(folder.path())
            .env("HELM_CACHE_HOME", folder.path().join("cache"))
            .args(arguments);
        tool.run(input.as_bytes(), deadline).map(|output| output.bytes).map_err(|error| error.to_string())
    };
    let helm = |arguments: &[&str]| helm_with(arguments, "");
    let version = format!("--version={version}");
    let verify = format!("--insecure-skip-tls-verify={}", session.login.is_unverified);
    if session.is_sealed() && address::is_http(repository) {
        // Helm gives an added repository's login to no other host, also where its index points there.
        let Login { username, password, .. } = &session.login;
        let name_flag = format!("--username={}", if username.is_empty() { "token" } else { username });
        let login: &[&str] = if password.is_empty() { &[] } else { &[&name_flag, "--password-stdin"] };
        helm_with(&[&["repo", "add", &verify], login, &["--", "charts", repository]].concat(), password)?;
        helm(&["pull", &version, "--", &format!("charts/{name}")])?;
    } else if address::is_oci(repository) {
        let chart = format!("{}/{name}", repository.trim_end_matches('/'));
        let chart = chart.trim_end_matches('/');
        match helm(&["pull", &verify, &version, "--", chart]) {
            Err(why) if why.contains("HTTP response to HTTPS client") => {
                match plain_http || session.login.is_plain_http || is_on_loopback(repository) {
                    true => helm(&["pull", "--plain-http", &version, "--", chart]),
                    false if session.is_sealed() => {
                        Err(format!("{why}; to do without TLS, set basicHTTP in the chart Secret"))
                    }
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
