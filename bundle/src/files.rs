//! Collects the files below a bundle's directory.

use std::path::{Path, PathBuf};

use pinnace_crds::{BundleResource, MAX_CONTENT_BYTES};
use walkdir::WalkDir;

use crate::ReadError;
use crate::ignore::Ignore;

const MAX_FILES: usize = 50_000;

/// The tree that a bundle may read from: the enclosing git work tree, or else the directory itself.
pub(crate) struct Repository(PathBuf);

impl Repository {
    pub(crate) fn around(directory: &Path) -> Result<Self, ReadError> {
        let directory = directory.canonicalize().map_err(ReadError::io(directory))?;
        Ok(Self(
            directory.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&directory).into(),
        ))
    }

    /// Reads a file whose size is taken off `budget` first.
    pub(crate) fn read(&self, path: &Path, budget: &mut u64) -> Result<Vec<u8>, ReadError> {
        let real = self.resolve(path)?;
        let metadata = real.metadata().map_err(ReadError::io(path))?;
        if !metadata.is_file() {
            return Err(ReadError::at(path, "this is not a regular file"));
        }
        let too_large = || {
            ReadError::at(path, format!("with this file the bundle exceeds {} MiB", MAX_CONTENT_BYTES >> 20))
        };
        *budget = budget.checked_sub(metadata.len()).ok_or_else(too_large)?;
        std::fs::read(real).map_err(ReadError::io(path))
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf, ReadError> {
        let real = path.canonicalize().map_err(|error| match path.is_symlink() {
            true => ReadError::at(path, format!("this link leads nowhere: {error}")),
            false => ReadError::at(path, error),
        })?;
        if real.starts_with(&self.0) {
            Ok(real)
        } else {
            Err(ReadError::at(path, format!("this link leads out of {}", self.0.display())))
        }
    }

    /// All files but hidden and ignored ones, sorted by name.
    pub(crate) fn collect(
        &self,
        directory: &Path,
        budget: &mut u64,
    ) -> Result<Vec<BundleResource>, ReadError> {
        let mut files = Vec::new();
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
            if let Err(error) = &entry {
                return Err(ReadError::at(path, error));
            } else if is_directory {
                ignores.extend(self.ignore_file(path, budget)?.map(|ignore| (depth, ignore)));
            } else if files.len() == MAX_FILES {
                return Err(ReadError::at(directory, format!("a bundle may have at most {MAX_FILES} files")));
            } else {
                let name = path.strip_prefix(directory).ok().and_then(Path::to_str);
                let name = name.ok_or_else(|| ReadError::at(path, "the file's name is not UTF-8"))?;
                files.push(BundleResource::new(name.into(), self.read(path, budget)?));
            }
        }
        files.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(files)
    }

    fn ignore_file(&self, directory: &Path, budget: &mut u64) -> Result<Option<Ignore>, ReadError> {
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
