//! Finds the directories that are bundles.

use std::path::{Path, PathBuf};

use pinnace_crds::FLEET_FILES;
use walkdir::WalkDir;

use crate::ReadError;
use crate::files::Repository;

pub const MAX_BUNDLES: usize = 1000;
/// Links to folders of links multiply the walk.
const MAX_LINKS: usize = 10_000;

pub(crate) fn fleet_file_in(directory: &Path) -> Option<PathBuf> {
    FLEET_FILES.map(|name| directory.join(name)).into_iter().find(|path| path.symlink_metadata().is_ok())
}

/// Each directory with a fleet file, and the starting one if it has YAML of its own, as paths from there.
/// What cannot be read, and is hidden or ignored, goes to `passed_over`.
pub(crate) fn discover(
    repository: &Repository,
    start: &Path,
    passed_over: &mut Vec<PathBuf>,
) -> Result<Vec<String>, ReadError> {
    let real_start = repository.resolve(start)?;
    let (mut bundles, mut has_own_yaml) = (Vec::<String>::new(), false);
    let mut links = 0;
    let mut walk = WalkDir::new(start).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let path = entry.as_ref().map_or_else(|error| error.path().unwrap_or(start), |entry| entry.path());
        let name = path.strip_prefix(start).unwrap_or(path).to_string_lossy().into_owned();
        let is_hidden = name.split('/').any(|part| part.starts_with('.'));
        let is_covered = || bundles.iter().any(|bundle| Path::new(&name).starts_with(bundle));
        let entry = match &entry {
            Ok(entry) => entry,
            // Reading a bundle judges its own files. Elsewhere, this could have been a bundle.
            Err(_)
                if is_hidden || path.is_symlink() && is_covered() || repository.is_ignored(start, path) =>
            {
                passed_over.push(path.into());
                continue;
            }
            Err(error) => {
                return Err(repository.resolve(path).err().unwrap_or_else(|| ReadError::at(path, error)));
            }
        };
        if !entry.file_type().is_dir() {
            has_own_yaml |=
                (name.ends_with(".yaml") || name.ends_with(".yml")) && !is_hidden && !is_covered();
            continue;
        }
        // A link to a directory that the walk reaches anyway would deploy it twice.
        let is_new = match repository.resolve(path) {
            _ if entry.depth() == 0 => true,
            Ok(real) if entry.path_is_symlink() => {
                links += 1;
                !real.starts_with(&real_start)
            }
            Ok(_) => entry.file_name() != ".git",
            Err(_) if is_hidden || repository.is_ignored(start, path) => {
                passed_over.push(path.into());
                false
            }
            Err(error) => return Err(error),
        };
        if !is_new {
            walk.skip_current_dir();
        } else if fleet_file_in(path).is_some() {
            bundles.push(name);
        }
        if bundles.len() > MAX_BUNDLES || links > MAX_LINKS {
            return Err(ReadError::at(
                start,
                format!("it may hold at most {MAX_BUNDLES} bundles, and {MAX_LINKS} links to folders"),
            ));
        }
    }
    if has_own_yaml {
        bundles.insert(0, String::new());
    }
    Ok(bundles)
}
