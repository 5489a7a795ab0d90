//! One commit of a GitRepo, and where its bundles are.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pinnace_crds::schema::FieldError;
use pinnace_crds::{BundlePath, GitRepoSpec, names};
use pinnace_render::tree;
use tempfile::TempDir;

use crate::discover::{MAX_BUNDLES, discover};
use crate::fetch::{check_reference, regex};
use crate::files::Repository;
use crate::{Built, ReadError, Reader, check};

pub struct Checkout {
    repository: Repository,
    pub commit: String,
    _folder: Option<TempDir>,
}

/// Where a commit's bundles are. One that could not be looked for is a fault, and not a bundle that has gone.
#[derive(Default)]
pub struct Found {
    pub places: Vec<BundlePath>,
    /// A path, and what is wrong with it.
    pub faults: Vec<(String, String)>,
    /// The entries of `paths` that lead to no bundle.
    pub missing: Vec<String>,
    /// Links and submodules that lead nowhere, and are no fault unless a bundle used to be there.
    pub passed_over: Vec<PathBuf>,
}

/// From the repository's root, without dots and doubled slashes. None if it leads out.
fn tidy(path: &str) -> Option<String> {
    tree::resolve("", path.trim().trim_start_matches('/'))
}

/// For one step of a path, in Go's syntax.
fn pattern(step: &str) -> Result<glob::Pattern, glob::PatternError> {
    let mut step = step.replace("[^", "[!");
    while step.contains("**") {
        step = step.replace("**", "*");
    }
    glob::Pattern::new(&step)
}

fn is_glob(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

/// Whether a file lies where the GitRepo looks for bundles.
pub fn is_in_scope(spec: &GitRepoSpec, file: &str) -> bool {
    let leads_there = |path: &String| {
        let mut steps = file.split('/');
        tidy(path).is_some_and(|path| {
            let mut wanted = path.split('/').filter(|step| !step.is_empty());
            wanted.all(|step| {
                steps.next().zip(pattern(step).ok()).is_some_and(|(name, test)| test.matches(name))
            })
        })
    };
    match spec.bundles.is_empty() {
        true => spec.paths.is_empty() || spec.paths.iter().any(leads_there),
        false => spec.bundles.iter().any(|place| leads_there(&place.base)),
    }
}

impl Checkout {
    pub(crate) fn new(folder: TempDir, commit: String) -> Result<Self, ReadError> {
        Ok(Self { repository: Repository::fetched(folder.path(), None)?, commit, _folder: Some(folder) })
    }

    /// The user's own work tree around a directory, as it is now.
    pub fn around(directory: &Path) -> Result<Self, ReadError> {
        Ok(Self { repository: Repository::around(directory)?, commit: "uncommitted".into(), _folder: None })
    }

    pub fn root(&self) -> &Path {
        self.repository.root()
    }

    /// Gives the paths in a message as the repository has them.
    pub fn show(&self, message: &str) -> String {
        let root = self.repository.root().to_string_lossy();
        message.replace(&format!("{root}/:"), ".:").replace(&format!("{root}/"), "").replace(&*root, ".")
    }

    pub fn find(&self, spec: &GitRepoSpec) -> Found {
        let mut found = Found::default();
        if !spec.bundles.is_empty() {
            let tidied = |place: &BundlePath| BundlePath {
                base: tidy(&place.base).unwrap_or_default(),
                ..place.clone()
            };
            return Found { places: spec.bundles.iter().map(tidied).collect(), ..found };
        }
        let (whole, mut folders) = ([String::new()], BTreeSet::new());
        for path in (if spec.paths.is_empty() { &whole[..] } else { &spec.paths })
            .iter()
            .filter_map(|path| tidy(path))
        {
            match self.bundles_at(&path, &mut found.passed_over) {
                Ok(more) if more.is_empty() => found.missing.extend((!spec.paths.is_empty()).then_some(path)),
                Ok(more) => folders.extend(more),
                Err(error) => found.faults.push((path, self.show(&error.0))),
            }
        }
        if folders.len() > MAX_BUNDLES {
            found.faults.push((String::new(), format!("a GitRepo may have at most {MAX_BUNDLES} bundles")));
            folders.clear();
        }
        found.places = folders.into_iter().map(|base| BundlePath { base, options: String::new() }).collect();
        found
    }

    fn bundles_at(&self, path: &str, passed_over: &mut Vec<PathBuf>) -> Result<Vec<String>, ReadError> {
        let (root, mut bundles) = (self.repository.root(), Vec::new());
        for start in self.expand(path)? {
            let inner = start.strip_prefix(root).unwrap_or(&start).to_string_lossy();
            if self.repository.resolve(&start)?.is_dir() {
                let mut unreadable = Vec::new();
                let below = discover(&self.repository, &start, &mut unreadable)?;
                passed_over
                    .extend(unreadable.iter().filter_map(|path| Some(path.strip_prefix(root).ok()?.into())));
                bundles.extend(
                    below.iter().map(|below| tree::join(&inner, below).trim_end_matches('/').to_owned()),
                );
            } else if !is_glob(path) {
                return Err(ReadError::at(&start, "spec.paths takes folders, and this is a file"));
            }
        }
        Ok(bundles)
    }

    fn expand(&self, path: &str) -> Result<Vec<PathBuf>, ReadError> {
        let mut matches = vec![self.repository.root().to_owned()];
        for step in path.split('/').filter(|step| !step.is_empty()) {
            let (test, mut next) =
                (pattern(step).map_err(|error| ReadError::at(Path::new(path), error))?, Vec::new());
            for folder in matches {
                let Ok(entries) = self.repository.resolve(&folder)?.read_dir() else { continue };
                let names = entries.flatten().map(|entry| entry.file_name()).filter(|name| name != ".git");
                next.extend(
                    names.filter(|name| test.matches(&name.to_string_lossy())).map(|name| folder.join(name)),
                );
                if next.len() > 10 * MAX_BUNDLES {
                    return Err(ReadError::at(
                        Path::new(path),
                        format!("it matches over {} entries", 10 * MAX_BUNDLES),
                    ));
                }
            }
            matches = next;
        }
        Ok(matches)
    }

    /// The bundle at a place, under the name that Fleet gives it, after those that it installs.
    pub fn read(
        &self,
        reader: &mut Reader,
        repo: &str,
        BundlePath { base, options }: &BundlePath,
    ) -> Result<Vec<Built>, String> {
        let stem = Path::new(options).with_extension("");
        let name = [repo, base, &stem.to_string_lossy()].join("/");
        let name = names::bundle(&tree::resolve("", &name).unwrap_or(name));
        let directory = self.repository.root().join(base);
        let is_folder = self.repository.resolve(&directory).map_err(|error| self.show(&error.0))?.is_dir();
        if !is_folder {
            return Err(format!("{base}: this is not a folder"));
        }
        reader
            .read(&self.repository, &name, &directory, options.trim_start_matches('/'))
            .map_err(|error| self.show(&error.0))
    }
}

/// The rules for a GitRepo that its schema cannot state.
pub fn check_repo(spec: &GitRepoSpec) -> Vec<FieldError> {
    let mut errors = Vec::new();
    for (index, target) in spec.targets.iter().enumerate() {
        check::check_criteria(target, &format!("spec.targets[{index}]."), &mut errors);
    }
    let mut refuse = |key: &str, why: Option<String>| {
        errors.extend(why.map(|why| FieldError::new(format!("spec.{key}"), why)))
    };
    let is_url = !spec.repo.trim().is_empty()
        && !spec.repo.starts_with('-')
        && !spec.repo.trim().contains(char::is_control);
    refuse("repo", (!is_url).then(|| "must be the URL of a git repository".into()));
    refuse("branch", check_reference(spec.branch.trim()).err());
    refuse("revision", check_reference(spec.revision.trim()).err());
    let message = crate::commit_message(&spec.image_scan_commit, &["app:1"], &["app.yaml"]);
    refuse("imageScanCommit.messageTemplate", message.err());
    refuse("helmRepoURLRegex", regex(&spec.helm_repo_url_regex).err());
    let is_namespace = spec.target_namespace.is_empty() || names::is_dns_label(&spec.target_namespace);
    refuse(
        "targetNamespace",
        (!is_namespace).then(|| "must be at most 63 lowercase letters, digits and dashes".into()),
    );
    let is_account = spec.service_account.is_empty() || names::is_subdomain(&spec.service_account);
    refuse("serviceAccount", (!is_account).then(|| "must be the name of a ServiceAccount".into()));
    for (key, path) in spec
        .paths
        .iter()
        .map(|path| ("paths", path))
        .chain(spec.bundles.iter().map(|it| ("bundles", &it.base)))
    {
        refuse(key, tidy(path).is_none().then(|| format!("{path:?} leads out of the repository")));
    }
    let invalid = spec.paths.iter().find(|path| path.split('/').any(|step| pattern(step).is_err()));
    refuse("paths", invalid.map(|path| format!("{path:?} is not a valid pattern")));
    refuse(
        "bundles",
        (spec.bundles.len() > MAX_BUNDLES).then(|| format!("there may be at most {MAX_BUNDLES}")),
    );
    errors
}
