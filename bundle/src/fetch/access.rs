//! What git and helm may know and use. On a user's machine that is all the user's own.
//!
//! On the upstream it is one login, in a home folder of its own, and each login is tied to one host.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use pinnace_render::tool::{Guard, Tool};
use regex_lite::Regex;
use serde_json::json;
use tempfile::TempDir;

use super::address::{self, Remote};
use super::allowance::Allowance;

/// What the upstream's environment passes on.
const PASSED: [&str; 10] = [
    "PATH",
    "SSL_CERT_DIR",
    "ALL_PROXY",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "all_proxy",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];
/// Where Linux distributions keep the public CAs.
const SYSTEM_ROOTS: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

/// It has no `Debug`, so it cannot reach a log.
#[derive(Clone, Default)]
pub struct Login {
    pub username: String,
    pub password: String,
    pub ssh_key: String,
    pub known_hosts: String,
    /// As PEM. They count besides the public ones.
    pub ca: String,
    pub is_unverified: bool,
    pub is_plain_http: bool,
}

/// All that the upstream may use for one GitRepo.
#[derive(Clone, Default)]
pub struct Access {
    /// Where checkouts and logins are put.
    pub scratch: PathBuf,
    /// The GitRepo's. No other may be on this machine.
    pub url: String,
    pub git: Login,
    pub charts: Login,
    /// `helmRepoURLRegex`.
    pub chart_urls: String,
}

impl Login {
    pub(super) fn has_password(&self) -> bool {
        !self.username.is_empty() || !self.password.is_empty()
    }

    pub(super) fn has_secret(&self) -> bool {
        self.has_password() || !self.ssh_key.is_empty()
    }

    fn public_part(&self) -> Self {
        Self { username: String::new(), password: String::new(), ssh_key: String::new(), ..self.clone() }
    }
}

/// The error says what is wrong with it.
pub fn regex(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| format!("{pattern:?} is not a regular expression: {error}"))
}

/// It must match from the start, and by the host. `https://charts.test` also fits `https://charts.test.evil.test`,
/// and `https://.*\.charts.test/` fits `https://evil.test/a.charts.test/`.
fn is_allowed(pattern: &str, url: &str) -> bool {
    let (Ok(expression), Some(remote)) = (regex(&format!("^(?:{pattern})")), Remote::parse(url)) else {
        return false;
    };
    let is_whole = |found: regex_lite::Match<'_>| {
        found.end() >= remote.host_end || found.as_str().ends_with("//") || found.is_empty()
    };
    let (start, rest) = url.split_at(remote.host_end);
    let elsewhere = format!(
        "{}elsewhere.invalid",
        start.split_once("://").map_or(String::new(), |(scheme, _)| format!("{scheme}://"))
    );
    let fits_other_parts = expression.is_match(&format!("{elsewhere}{rest}"));
    !pattern.is_empty()
        && expression.find(url).is_some_and(is_whole)
        && (!fits_other_parts || expression.is_match(&format!("{elsewhere}/")))
}

impl Access {
    /// The login for a chart's address, and a warning if its secret part is withheld.
    pub(super) fn for_chart(&self, url: &str) -> (Login, Option<String>) {
        let login = Login { ca: format!("{}\n{}", self.git.ca, self.charts.ca), ..self.charts.clone() };
        if !login.has_secret() || is_allowed(&self.chart_urls, url) {
            return (login, None);
        }
        let shown = address::shown(url);
        let origin =
            Remote::parse(&shown).and_then(|remote| shown.get(..remote.path_start)).unwrap_or(&shown);
        let why = if self.chart_urls.is_empty() {
            "is not set"
        } else {
            "does not match it by its host's whole name"
        };
        let warning = format!(
            "chart credentials are withheld from {shown}, since spec.helmRepoURLRegex {why}; if they are meant for it, set that to '{}'",
            regex_lite::escape(origin).replace("\\-", "-") + "(/|:|$)"
        );
        (login.public_part(), Some(warning))
    }
}

/// Makes the tools for one fetch.
pub(super) struct Session {
    /// None on a user's machine.
    home: Option<TempDir>,
    allowance: Option<Arc<Allowance>>,
    environment: Vec<(String, String)>,
    pub login: Login,
}

fn failed(error: impl std::fmt::Display) -> String {
    format!("cannot prepare the fetch: {error}")
}

impl Session {
    pub(super) fn users() -> Self {
        Self { home: None, allowance: None, environment: Vec::new(), login: Login::default() }
    }

    /// The login is for the host of `url` alone, whatever is fetched.
    pub(super) fn sealed(allowance: &Arc<Allowance>, url: &str, login: Login) -> Result<Self, String> {
        let home = TempDir::new_in(allowance.folder()).map_err(failed)?;
        let path = home.path().to_string_lossy().into_owned();
        let mut session =
            Self { home: Some(home), allowance: Some(allowance.clone()), environment: Vec::new(), login };
        let passed = PASSED.iter().filter_map(|name| Some((name.to_string(), std::env::var(name).ok()?)));
        session.environment.extend(passed.chain([("HOME".into(), path.clone()), ("TMPDIR".into(), path)]));
        let remote = Remote::parse(url);
        session.trust().and_then(|()| session.prepare_git(remote.as_ref())).map_err(failed)?;
        if let Some(remote) = remote {
            session.prepare_registry(url, &remote).map_err(failed)?;
        }
        Ok(session)
    }

    fn write(&self, name: &str, text: &str) -> std::io::Result<String> {
        let path = self.home.as_ref().ok_or(std::io::ErrorKind::NotFound)?.path().join(name);
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        File::options().write(true).create_new(true).mode(0o600).open(&path)?.write_all(text.as_bytes())?;
        Ok(path.to_string_lossy().into_owned())
    }

    fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.environment.push((name.into(), value.into()));
    }

    fn trust(&mut self) -> std::io::Result<()> {
        let mut places = std::env::var("SSL_CERT_FILE").into_iter().chain(SYSTEM_ROOTS.map(String::from));
        let mut roots = places.find(|path| Path::new(path).is_file());
        if !self.login.ca.trim().is_empty() {
            let public = roots.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
            roots = Some(self.write("roots.pem", &format!("{public}\n{}\n", self.login.ca))?);
        }
        for name in ["GIT_SSL_CAINFO", "SSL_CERT_FILE"] {
            roots.iter().for_each(|path| self.set(name, path));
        }
        Ok(())
    }

    fn prepare_git(&mut self, remote: Option<&Remote<'_>>) -> std::io::Result<()> {
        let login = self.login.clone();
        // The other end of a local fetch reads only the file. The limits on speed end a git that has outlived us.
        let mut config = "[safe]\ndirectory = *\n[http]\nlowSpeedLimit = 1\nlowSpeedTime = 60\n".to_owned();
        if let Some(remote) = remote.filter(|remote| remote.is_http()) {
            let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
            let (scheme, authority) = (&remote.scheme, remote.authority);
            if login.has_password() {
                // Forges take a token under any name, and git sends none without one.
                let name = if login.username.is_empty() { "git" } else { &login.username };
                let line = format!("{scheme}://{}:{}@{authority}\n", encode(name), encode(&login.password));
                self.write(".git-credentials", &line)?;
                config += "[credential]\nhelper = store\n";
            }
            if login.is_unverified {
                config += &format!("[http \"{scheme}://{authority}\"]\nsslVerify = false\n");
            }
        }
        self.write(".gitconfig", &config)?;
        // ssh finds a home folder by the user's ID, so each file that it would look for there is named.
        let mut ssh = String::new();
        if let Some(remote) = remote.filter(|_| !login.ssh_key.is_empty()) {
            let key = self.write("key", &format!("{}\n", login.ssh_key.trim().replace('\r', "")))?;
            ssh += &format!(
                "Host {}\nIdentityFile \"{key}\"\n",
                remote.host.trim_matches(['[', ']']).to_lowercase()
            );
        }
        let known =
            self.write("known_hosts", &format!("{}\n", login.known_hosts.trim().replace('\r', "")))?;
        ssh += &format!(
            "Host *\nUserKnownHostsFile \"{known}\"\nStrictHostKeyChecking yes\nBatchMode yes\nIdentitiesOnly yes\n\
             IdentityFile none\nIdentityAgent none\nConnectTimeout 20\nServerAliveInterval 20\n"
        );
        self.write("ssh_config", &ssh)?;
        self.set("GIT_SSH_COMMAND", "ssh -F \"$HOME/ssh_config\"");
        self.set("GIT_CONFIG_NOSYSTEM", "1");
        Ok(())
    }

    fn prepare_registry(&self, url: &str, remote: &Remote<'_>) -> std::io::Result<()> {
        let Login { username, password, .. } = &self.login;
        if address::is_oci(url) && self.login.has_password() {
            // Docker Hub's logins go by another name than its images.
            let is_hub = ["docker.io", "registry-1.docker.io"].contains(&remote.authority);
            let registry = if is_hub { "https://index.docker.io/v1/" } else { remote.authority };
            let auths = json!({"auths": {registry: {"auth": BASE64_STANDARD.encode(format!("{username}:{password}"))}}});
            self.write(".config/helm/registry/config.json", &auths.to_string())?;
        }
        Ok(())
    }

    pub(super) fn is_sealed(&self) -> bool {
        self.home.is_some()
    }

    /// It outlives the session.
    pub(super) fn folder(&self) -> Result<TempDir, String> {
        self.allowance
            .as_ref()
            .map_or_else(TempDir::new, |allowance| TempDir::new_in(allowance.folder()))
            .map_err(failed)
    }

    pub(super) fn tool(&self, name: &'static str) -> Result<Tool, String> {
        let tool = if self.is_sealed() { Tool::unattended(name) } else { Tool::new(name) };
        let mut tool = tool.map_err(|error| error.to_string())?;
        tool.command.envs(self.environment.iter().cloned());
        tool.guard = self.allowance.clone().map(|allowance| Box::new(move || allowance.check()) as Guard);
        Ok(tool)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chart_credentials_go_only_to_a_host_that_the_expression_names_whole() {
        for (pattern, url, expected) in [
            ("https://charts.test", "https://charts.test/stable", true),
            ("https://charts.test", "https://charts.test:8443", true),
            ("oci://", "oci://any.test/a", true),
            (".*", "git@h.test:a/b.git", true),
            ("https://a.test|https://b.test", "https://b.test", true),
            (r"https://.*\.charts.test/", "https://eu.charts.test/a", true),
            (r"https://.*\.charts.test/", "https://evil.test/eu.charts.test/a", false),
            (r"https://.*\.charts.test", "https://evil.test?eu.charts.test", false),
            ("", "https://charts.test", false),
            ("charts.test", "https://charts.test", false),
            ("https://charts.test", "https://charts.test.evil.test/", false),
            ("https://charts.test", "https://charts.test@evil.test/", false),
            ("https://charts.test(/|:|$)", "https://charts.test:x@evil.test/", false),
            ("https://charts.test", "https://evil.test/https://charts.test", false),
            ("https://a.test|https://b.test", "http://evil.test/?https://b.test", false),
        ] {
            assert_eq!(is_allowed(pattern, url), expected, "{pattern} {url}");
        }
    }

    #[test]
    fn the_suggested_expression_lets_them_through() {
        for url in
            ["https://my-charts.test:8443/a/b", "oci://r.test/a", "git@h.test:a/b.git", "https://h.test"]
        {
            let mut access =
                Access { charts: Login { password: "p".into(), ..Login::default() }, ..Access::default() };
            let (login, warning) = access.for_chart(url);
            access.chart_urls = warning.unwrap().rsplit('\'').nth(1).unwrap().into();
            assert_eq!(
                (login.password.as_str(), access.for_chart(url).0.password.as_str()),
                ("", "p"),
                "{url}"
            );
        }
    }
}
