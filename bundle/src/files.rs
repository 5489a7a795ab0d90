//! Reads files from a repository, and from nowhere outside it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use pinnace_crds::{MAX_CONTENT_BYTES, MAX_FILES};
use pinnace_render::Tree;

use crate::git_ignore::GitIgnore;
use crate::{ReadError, slips};

/// A bundle's files while it is being put together.
pub(crate) struct Contents {
    pub files: Tree,
    /// How many more bytes it may take in.
    pub budget: usize,
}

impl Contents {
    pub(crate) fn add(&mut self, name: String, bytes: Vec<u8>) -> Result<(), String> {
        self.budget = self.budget.checked_sub(bytes.len()).ok_or_else(too_large)?;
        self.files.insert(name, bytes);
        Ok(())
    }
}

pub(crate) fn too_many_files(directory: &Path) -> ReadError {
    ReadError::at(directory, format!("a bundle may have at most {MAX_FILES} files"))
}

fn too_large() -> String {
    format!("with this file the bundle exceeds {} MiB", MAX_CONTENT_BYTES >> 20)
}

fn is_empty(path: &Path) -> bool {
    path.read_dir().is_ok_and(|mut entries| entries.next().is_none())
}

/// The tree that paths and links may lead to.
#[derive(Clone)]
pub(crate) struct Repository {
    root: PathBuf,
    /// Where it came from, if a bundle only refers to it.
    address: Option<String>,
    /// It has nothing but what git checked out, so an empty folder is a submodule that was not.
    is_fetched: bool,
    /// Its submodules that are not checked out. Reading one as empty would remove what it holds.
    absent: Vec<PathBuf>,
    /// For a user's directory, which may be in a work tree or hold some.
    git_ignore: Option<Arc<Mutex<GitIgnore>>>,
}

impl Repository {
    /// The enclosing git work tree, or else the directory itself.
    pub(crate) fn around(directory: &Path) -> Result<Self, ReadError> {
        let directory = directory.canonicalize().map_err(ReadError::io(directory))?;
        let work_tree = directory.ancestors().find(|folder| folder.join(".git").exists());
        let git_ignore = Some(Arc::new(Mutex::new(GitIgnore::new(work_tree, &directory))));

        let root = work_tree.unwrap_or(&directory);
        let modules = std::fs::read_to_string(root.join(".gitmodules")).unwrap_or_default();
        let paths = modules
            .lines()
            .filter_map(|line| line.trim().strip_prefix("path")?.trim_start().strip_prefix('='));
        let absent = paths
            .map(|path| root.join(path.trim().trim_matches('"')))
            .filter(|path| is_empty(path))
            .collect();
        Ok(Self { root: root.into(), address: None, is_fetched: false, absent, git_ignore })
    }

    pub(crate) fn fetched(checkout: &Path, address: Option<String>) -> Result<Self, ReadError> {
        Ok(Self {
            root: checkout.canonicalize().map_err(ReadError::io(checkout))?,
            address,
            is_fetched: true,
            absent: Vec::new(),
            git_ignore: None,
        })
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// A path for people, who know a fetched repository by its address.
    pub(crate) fn shown(&self, path: &Path) -> String {
        match (&self.address, path.strip_prefix(&self.root)) {
            (Some(address), Ok(inner)) => format!("{} in {address}", inner.display()),
            _ => path.display().to_string(),
        }
    }

    /// Names a file or folder in a way that is the same on any machine.
    pub(crate) fn identify(&self, path: &Path) -> Result<String, ReadError> {
        let real = self.resolve(path)?;
        let inner = real.strip_prefix(&self.root).unwrap_or(&real);
        Ok(format!("{}//{}", self.address.as_deref().unwrap_or_default(), inner.display()))
    }

    /// Reads a file whose size is taken off `budget` first.
    pub(crate) fn read(&self, path: &Path, budget: &mut usize) -> Result<Vec<u8>, ReadError> {
        self.refuse_if_git_ignores(path)?;
        self.read_unsent(path, budget)
    }

    /// For a file that goes into no bundle, so that git may ignore it.
    pub(crate) fn read_unsent(&self, path: &Path, budget: &mut usize) -> Result<Vec<u8>, ReadError> {
        let real = self.resolve(path)?;
        let metadata = real.metadata().map_err(ReadError::io(path))?;
        if !metadata.is_file() {
            return Err(ReadError::at(path, "this is not a regular file"));
        }
        let left = usize::try_from(metadata.len()).ok().and_then(|size| budget.checked_sub(size));
        *budget = left.ok_or_else(|| ReadError::at(path, too_large()))?;
        std::fs::read(real).map_err(ReadError::io(path))
    }

    pub(crate) fn resolve(&self, path: &Path) -> Result<PathBuf, ReadError> {
        let refuse = |why: String| ReadError(format!("{}: {why}", self.shown(path)));
        let what = if path.is_symlink() { "this link" } else { "this path" };
        let real = path.canonicalize().map_err(|error| match path.is_symlink() {
            true => refuse(format!("this link leads nowhere: {error}")),
            false => refuse(error.to_string()),
        })?;
        match real.strip_prefix(&self.root) {
            // It may hold the credentials that the repository was fetched with.
            Ok(inner) if inner.iter().any(|part| part == ".git") => {
                Err(refuse(format!("{what} leads into .git")))
            }
            Ok(_) if self.absent.contains(&real) => {
                Err(refuse("this submodule is not checked out; run git submodule update --init".into()))
            }
            Ok(_) if self.is_fetched && is_empty(&real) => {
                Err(refuse("this submodule cannot be checked out; see its entry in .gitmodules".into()))
            }
            Ok(_) => Ok(real),
            Err(_) if self.is_fetched => Err(refuse(format!("{what} leads out of its repository"))),
            Err(_) => Err(refuse(format!("{what} leads out of {}", self.root.display()))),
        }
    }

    /// For a link, this is about the link and not what it leads to.
    pub(crate) fn is_git_ignored(&self, path: &Path) -> Result<bool, ReadError> {
        let Some(git_ignore) = &self.git_ignore else { return Ok(false) };
        let real = match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) if path.is_symlink() => folder.canonicalize().map(|it| it.join(name)),
            _ => path.canonicalize(),
        };
        let Ok(real) = real else { return Ok(false) };

        let mut git_ignore = git_ignore.lock().unwrap_or_else(PoisonError::into_inner);
        git_ignore.ignores(&real, path.is_dir() && !path.is_symlink()).map_err(|why| ReadError::at(path, why))
    }

    /// For what a bundle names, and so cannot do without.
    pub(crate) fn refuse_if_git_ignores(&self, path: &Path) -> Result<(), ReadError> {
        if self.git_ignore.is_none() || !self.is_git_ignored(&self.resolve(path)?)? {
            return Ok(());
        }
        Err(ReadError::at(path, "git ignores it, so it is not sent; to send it, run git add --force on it"))
    }

    /// The name of a file beside a missing one, which is likely meant.
    pub(crate) fn nearest(&self, path: &Path) -> Option<String> {
        let wanted = path.file_name()?.to_str().filter(|_| !path.exists())?;
        let entries = self.resolve(path.parent()?).ok()?.read_dir().ok()?.flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(|name| slips::is_mistyped(wanted, name)).min()
    }
}
