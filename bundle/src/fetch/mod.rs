//! Gets charts and bases from other machines. Helm and git do their own parts.

mod access;
pub(crate) mod address;
mod allowance;
mod git;
mod helm;
mod push;

use std::collections::HashMap;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pinnace_crds::{Digest, MAX_CONTENT_BYTES};
use tempfile::TempDir;

use self::access::Session;
pub use self::access::{Access, Login, regex};
use self::address::{Git, Remote};
use self::allowance::Allowance;
pub use self::git::check_reference;
pub use self::push::{Amendment, Pushed};
use crate::Checkout;
use crate::files::Repository;

/// For one chart, file or repository.
const TIMEOUT: Duration = Duration::from_secs(300);
const SLOW_FAILURE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Fetcher {
    /// Lets any OCI registry be reached without TLS, as one on loopback may always be.
    plain_http: bool,
    /// By URL and reference.
    checkouts: HashMap<(String, String), TempDir>,
    /// The hosts that were slow to fail, and how they did.
    hanging: HashMap<String, String>,
    /// Without it, the user's own logins are used.
    pub access: Option<Access>,
    allowance: Option<Arc<Allowance>>,
    /// A warning for each address that chart credentials were withheld from.
    pub withheld: Vec<String>,
}

pub(crate) enum Base {
    File(Vec<u8>),
    Folder(Repository, PathBuf),
}

impl Fetcher {
    pub fn new(plain_http: bool) -> Self {
        Self { plain_http, ..Self::default() }
    }

    /// For the upstream, which must use nothing of the machine that it runs on.
    pub fn sealed(access: Access) -> Result<Self, String> {
        let allowance = Allowance::new(&access.scratch)
            .map_err(|error| format!("cannot make a folder for it: {error}"))?;
        Ok(Self { access: Some(access), allowance: Some(allowance.into()), ..Self::default() })
    }

    /// A host that hangs is waited for once, and not for each bundle that needs it.
    fn attempt<T>(&mut self, url: &str, fetch: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
        let host = Remote::parse(url).map_or(url, |remote| remote.authority).to_owned();
        if let Some(why) = self.hanging.get(&host) {
            return Err(why.clone());
        }
        self.allowance.as_ref().map_or(Ok(()), |allowance| allowance.check())?;
        let start = Instant::now();
        fetch().map_err(|why| hide(&why, url)).inspect_err(|why| {
            self.hanging.extend((start.elapsed() > SLOW_FAILURE).then(|| (host, why.clone())));
        })
    }

    /// With the login for the GitRepo's own host.
    fn git_session(&self) -> Result<Session, String> {
        self.session(
            self.own_url(),
            self.access.as_ref().map(|access| access.git.clone()).unwrap_or_default(),
        )
    }

    fn chart_login(&mut self, url: &str) -> Login {
        let (login, warning) = self.access.as_ref().map(|access| access.for_chart(url)).unwrap_or_default();
        self.withheld.extend(warning);
        login
    }

    fn session(&self, url: &str, login: Login) -> Result<Session, String> {
        self.allowance
            .as_ref()
            .map_or_else(|| Ok(Session::users()), |allowance| Session::sealed(allowance, url, login))
    }

    fn own_url(&self) -> &str {
        self.access.as_ref().map_or("", |access| &access.url)
    }

    /// The first of these references that the GitRepo has, and its commit.
    pub fn look(&self, references: &[&str]) -> Result<Option<(String, String)>, String> {
        git::look(&self.git_session()?, self.own_url(), references).map_err(|why| hide(&why, self.own_url()))
    }

    /// The GitRepo's own. It lasts no longer than the fetcher.
    pub fn repository(&self, reference: &str) -> Result<Checkout, String> {
        let checkout = git::checkout(&self.git_session()?, self.own_url(), reference, git::ANY);
        let (folder, commit) = checkout.map_err(|why| hide(&why, self.own_url()))?;
        Checkout::new(folder, commit).map_err(|error| error.0)
    }

    /// Commits an amendment to a branch of the GitRepo's own, or to the default branch for `HEAD`.
    pub fn amend(&self, reference: &str, amendment: &mut dyn Amendment) -> Result<Pushed, String> {
        push::amend(&self.git_session()?, self.own_url(), reference, amendment)
            .map_err(|why| hide(&why, self.own_url()))
    }

    /// The archive of a chart in a repository or a registry.
    pub(crate) fn chart(&mut self, repository: &str, name: &str, version: &str) -> Result<Vec<u8>, String> {
        let login = self.chart_login(repository);
        let session = self.session(repository, login)?;
        let plain_http = self.plain_http;
        self.attempt(repository, || helm::pull(&session, repository, name, version, plain_http))
    }

    pub(crate) fn chart_in_git(&mut self, source: &Git) -> Result<(Repository, PathBuf), String> {
        let login = self.chart_login(&source.url);
        let session = if login.has_secret() { self.session(&source.url, login) } else { self.git_session() };
        self.checkout_with(source, &session?)
    }

    /// A work tree, and the address's folder in it.
    fn checkout(&mut self, source: &Git) -> Result<(Repository, PathBuf), String> {
        self.checkout_with(source, &self.git_session()?)
    }

    fn checkout_with(&mut self, source: &Git, session: &Session) -> Result<(Repository, PathBuf), String> {
        let key = (source.url.clone(), source.reference.clone());
        let folder = match self.checkouts.remove(&key) {
            Some(known) => known,
            None => {
                self.attempt(&source.url, || {
                    git::checkout(session, &source.url, &source.reference, git::REMOTE)
                })?
                .0
            }
        };
        let folder = self.checkouts.entry(key).or_insert(folder);
        let name = format!("{}?ref={}", address::shown(&source.url), source.reference);
        let repository = Repository::fetched(folder.path(), Some(name)).map_err(|error| error.0)?;
        let path = repository.root().join(&source.folder);
        repository.resolve(&path).map_err(|error| error.0)?;
        Ok((repository, path))
    }

    /// Verifies the download against the URL's `checksum=`, if it has one.
    pub(crate) fn archive(&mut self, url: &str) -> Result<Vec<u8>, String> {
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let (checks, rest): (Vec<_>, Vec<_>) =
            query.split('&').partition(|pair| pair.starts_with("checksum="));
        let login = self.chart_login(url);
        let bytes = self
            .attempt(url, || download(format!("{path}?{}", rest.join("&")).trim_end_matches('?'), &login))?;
        for check in checks {
            let expected = check.trim_start_matches("checksum=").trim_start_matches("sha256:").parse();
            let (expected, found): (Digest, _) =
                (expected.map_err(|_| "its checksum must be a SHA-256")?, Digest::of(&bytes));
            if found != expected {
                return Err(format!("its SHA-256 is {found}, which is not its checksum"));
            }
        }
        Ok(bytes)
    }

    /// As Kustomize does, it takes a URL for a file of manifests first, and failing that for a repository.
    pub(crate) fn base(&mut self, url: &str, may_be_folder: bool) -> Result<Base, String> {
        let mut folder =
            |source: Git| self.checkout(&source).map(|(repository, path)| Base::Folder(repository, path));
        let is_yaml_file =
            [".yaml", ".yml", ".json"].iter().any(|ending| address::shown(url).ends_with(ending));
        let is_file = !may_be_folder || is_yaml_file;
        match Git::named_by(url) {
            Some(source) if !is_file || !address::is_http(url) => return folder(source),
            _ if !address::is_http(url) => return Err("only HTTP and git addresses are fetched".into()),
            _ if !is_file && (url.contains("ref=") || !address::split_folder(url).1.is_empty()) => {
                return folder(Git::parse(url));
            }
            _ => {}
        }
        let has_manifests = |bytes: &[u8]| {
            pinnace_yaml::read(bytes)
                .is_ok_and(|documents| documents.iter().all(|it| it.value["kind"].is_string()))
        };
        let ca = self.access.as_ref().map(|access| access.git.ca.clone()).unwrap_or_default();
        let why = match self.attempt(url, || download(url, &Login { ca, ..Login::default() })) {
            Ok(bytes) if !may_be_folder || has_manifests(&bytes) => return Ok(Base::File(bytes)),
            Ok(_) => "it is not a file of manifests".into(),
            Err(why) => why,
        };
        if is_file {
            return Err(why);
        }
        let checkout =
            self.checkout(&Git::parse(url)).map_err(|also| format!("{why}; and as a repository: {also}"));
        checkout.map(|(repository, path)| Base::Folder(repository, path))
    }
}

/// A redirect to another host takes no login along.
fn download(url: &str, login: &Login) -> Result<Vec<u8>, String> {
    let failed = |error: reqwest::Error| {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        causes.last().map(ToString::to_string).unwrap_or_default()
    };
    let roots = reqwest::Certificate::from_pem_bundle(login.ca.as_bytes()).map_err(failed)?;
    let client = reqwest::blocking::Client::builder().user_agent("pinnace").tls_certs_merge(roots);
    let mut request =
        client.tls_danger_accept_invalid_certs(login.is_unverified).build().map_err(failed)?.get(url);
    if login.has_password() {
        request = request.basic_auth(&login.username, Some(&login.password));
    }
    let response =
        request.timeout(TIMEOUT).send().and_then(|response| response.error_for_status()).map_err(failed)?;
    let (limit, mut bytes) = (MAX_CONTENT_BYTES as u64, Vec::new());
    let is_announced = response.content_length().is_some_and(|length| length > limit);
    if is_announced
        || response.take(limit + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())? as u64 > limit
    {
        return Err(format!("it is larger than {} MiB", limit >> 20));
    }
    Ok(bytes)
}

/// Takes the URL's credentials out of a tool's message.
fn hide(message: &str, url: &str) -> String {
    let authority = url.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    match authority.and_then(|authority| authority.rsplit_once('@')) {
        Some((credentials, _)) => message.replace(&format!("{credentials}@"), ""),
        None => message.into(),
    }
}
