//! Gets charts and bases from other machines. Helm and git do their own parts, with the user's logins.

pub(crate) mod address;
mod git;
mod helm;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use pinnace_crds::{Digest, MAX_CONTENT_BYTES};
use tempfile::TempDir;

use self::address::Git;
use crate::files::Repository;

/// For one chart, file or repository.
const TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Fetcher {
    /// Lets any OCI registry be reached without TLS, as one on loopback may always be.
    plain_http: bool,
    /// By URL and reference.
    checkouts: HashMap<(String, String), TempDir>,
}

pub(crate) enum Base {
    File(Vec<u8>),
    Folder(Repository, PathBuf),
}

impl Fetcher {
    pub fn new(plain_http: bool) -> Self {
        Self { plain_http, ..Self::default() }
    }

    /// The archive of a chart in a repository or a registry.
    pub(crate) fn chart(&self, repository: &str, name: &str, version: &str) -> Result<Vec<u8>, String> {
        helm::pull(repository, name, version, self.plain_http).map_err(|why| hide(&why, repository))
    }

    /// A work tree, and the address's folder in it.
    pub(crate) fn checkout(&mut self, source: &Git) -> Result<(Repository, PathBuf), String> {
        let folder = match self.checkouts.entry((source.url.clone(), source.reference.clone())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(git::checkout(source).map_err(|why| hide(&why, &source.url))?),
        };
        let name = format!("{}?ref={}", address::shown(&source.url), source.reference);
        let repository = Repository::fetched(folder.path(), name).map_err(|error| error.0)?;
        let path = repository.root().join(&source.folder);
        repository.resolve(&path).map_err(|error| error.0)?;
        Ok((repository, path))
    }

    /// Verifies the download against the URL's `checksum=`, if it has one.
    pub(crate) fn archive(&self, url: &str) -> Result<Vec<u8>, String> {
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let (checks, rest): (Vec<_>, Vec<_>) =
            query.split('&').partition(|pair| pair.starts_with("checksum="));
        let bytes = self.download(format!("{path}?{}", rest.join("&")).trim_end_matches('?'))?;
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

    fn download(&self, url: &str) -> Result<Vec<u8>, String> {
        let failed = |error: reqwest::Error| {
            let error = error.without_url();
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            causes.last().map(ToString::to_string).unwrap_or_default()
        };
        let client = reqwest::blocking::Client::builder().user_agent("pinnace").build().map_err(failed)?;
        let response = client
            .get(url)
            .timeout(TIMEOUT)
            .send()
            .and_then(|response| response.error_for_status())
            .map_err(failed)?;
        let (limit, mut bytes) = (MAX_CONTENT_BYTES as u64, Vec::new());
        let is_announced = response.content_length().is_some_and(|length| length > limit);
        if is_announced
            || response.take(limit + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())? as u64
                > limit
        {
            return Err(format!("it is larger than {} MiB", limit >> 20));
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
        let why = match self.download(url) {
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

/// Takes the URL's credentials out of a tool's message.
fn hide(message: &str, url: &str) -> String {
    let authority = url.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    match authority.and_then(|authority| authority.rsplit_once('@')) {
        Some((credentials, _)) => message.replace(&format!("{credentials}@"), ""),
        None => message.into(),
    }
}
