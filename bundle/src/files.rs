//! Collects the files below a bundle's directory.

use std::path::{Path, PathBuf};

use pinnace_crds::{MAX_CONTENT_BYTES, MAX_FILES, MAX_FOLDER_DEPTH};
use pinnace_render::Tree;
use walkdir::WalkDir;

use crate::ReadError;
use crate::ignore::Ignore;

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
}

impl Repository {
    /// The enclosing git work tree, or else the directory itself.
    pub(crate) fn around(directory: &Path) -> Result<Self, ReadError> {
        let directory = directory.canonicalize().map_err(ReadError::io(directory))?;
        let root = directory.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&directory);
        let modules = std::fs::read_to_string(root.join(".gitmodules")).unwrap_or_default();
        let paths = modules
            .lines()
            .filter_map(|line| line.trim().strip_prefix("path")?.trim_start().strip_prefix('='));
        let absent = paths
            .map(|path| root.join(path.trim().trim_matches('"')))
            .filter(|path| is_empty(path))
            .collect();
        Ok(Self { root: root.into(), address: None, is_fetched: false, absent })
    }

    pub(crate) fn fetched(checkout: &Path, address: Option<String>) -> Result<Self, ReadError> {
        Ok(Self {
            root: checkout.canonicalize().map_err(ReadError::io(checkout))?,
            address,
            is_fetched: true,
            absent: Vec::new(),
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

    /// All files but hidden and ignored ones.
    pub(crate) fn collect(
        &self,
        directory: &Path,
        budget: &mut usize,
        warnings: &mut Vec<String>,
    ) -> Result<Tree, ReadError> {
        let (mut files, mut entries) = (Tree::new(), 0);
        let mut ignores: Vec<(usize, Ignore)> = Vec::new();
        let mut walk = WalkDir::new(directory).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            let (path, depth, is_directory) = match &entry {
                Ok(entry) => (entry.path(), entry.depth(), entry.file_type().is_dir()),
                Err(error) => (error.path().unwrap_or(directory), error.depth(), false),
            };
            ignores.retain(|(covers_below, _)| *covers_below < depth);
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if depth > 0
                && (name.starts_with('.')
                    || ignores.iter().any(|(_, ignore)| ignore.excludes(&name, is_directory)))
            {
                if is_directory {
                    walk.skip_current_dir();
                }
                continue;
            }
            self.resolve(path)?;
            entries += 1;
            if let Err(error) = &entry {
                return Err(ReadError::at(path, error));
            } else if files.len() == MAX_FILES || entries > 2 * MAX_FILES {
                return Err(too_many_files(directory));
            } else if is_directory && depth > MAX_FOLDER_DEPTH {
                return Err(ReadError::at(
                    path,
                    format!("folders may be nested at most {MAX_FOLDER_DEPTH} deep"),
                ));
            } else if is_directory {
                let ignore = self.ignore_file(path, budget)?;
                for line in ignore.iter().flat_map(|ignore| &ignore.idle_lines) {
                    let place = path.join(".fleetignore");
                    warnings.push(format!("{}:{line}: this matches nothing, since patterns see only base names; for a folder, write name/*", place.display()));
                }
                ignores.extend(ignore.map(|ignore| (depth, ignore)));
            } else {
                let name = path.strip_prefix(directory).ok().and_then(Path::to_str);
                let name = name.ok_or_else(|| ReadError::at(path, "the file's name is not UTF-8"))?;
                files.insert(name.into(), self.read(path, budget)?);
            }
        }
        Ok(files)
    }

    /// Whether a `.fleetignore` at or below `start` leaves out the path, or a folder that it is in.
    pub(crate) fn is_ignored(&self, start: &Path, path: &Path) -> bool {
        let steps = || path.ancestors().take_while(|step| *step != start);
        steps().filter_map(Path::parent).any(|folder| {
            let ignore = self.ignore_file(folder, &mut { MAX_CONTENT_BYTES }).ok().flatten();
            let mut names = steps().filter(|step| step.starts_with(folder) && *step != folder);
            ignore.is_some_and(|ignore| {
                names.any(|step| {
                    ignore.excludes(&step.file_name().unwrap_or_default().to_string_lossy(), true)
                })
            })
        })
    }

    fn ignore_file(&self, directory: &Path, budget: &mut usize) -> Result<Option<Ignore>, ReadError> {
        let path = directory.join(".fleetignore");
        if path.symlink_metadata().is_err() {
            return Ok(None);
        }
        let text = pinnace_yaml::decode_text(&self.read(&path, budget)?)
            .map_err(|error| ReadError::at(&path, error))?;
        Ignore::parse(&text)
            .map(Some)
            .map_err(|line| ReadError(format!("{}:{line}: this is not a valid pattern", path.display())))
    }
}
