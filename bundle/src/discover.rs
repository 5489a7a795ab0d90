//! Finds the directories that are bundles.

use std::path::{Path, PathBuf};

use pinnace_crds::{FLEET_FILES, MAX_OBJECT_BYTES};
use walkdir::WalkDir;

use crate::files::Repository;
use crate::{ReadError, slips};

pub const MAX_BUNDLES: usize = 1000;
/// Links to folders of links multiply the walk.
const MAX_LINKS: usize = 10_000;

pub(crate) fn fleet_file_in(directory: &Path) -> Option<PathBuf> {
    FLEET_FILES.map(|name| directory.join(name)).into_iter().find(|path| path.symlink_metadata().is_ok())
}

/// Whether the file is meant as its folder's `fleet.yaml`, and is not named so.
fn is_misnamed_fleet_file(repository: &Repository, start: &Path, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    slips::is_near_fleet_file(&name)
        && path.parent().is_some_and(|folder| fleet_file_in(folder).is_none())
        && !repository.is_ignored(start, path)
        && repository
            .read(path, &mut { MAX_OBJECT_BYTES })
            .is_ok_and(|it| slips::is_misnamed_fleet_file(&name, &it))
}

/// Only the first counts, so what another one says differently would be lost.
fn refuse_second_fleet_file(
    repository: &Repository,
    directory: &Path,
    first: &Path,
) -> Result<(), ReadError> {
    let read = |path: &Path| repository.read(path, &mut { MAX_OBJECT_BYTES }).ok();
    let others = FLEET_FILES.map(|name| directory.join(name)).into_iter().filter(|path| path != first);

    for path in others.filter(|path| path.exists() && !repository.is_ignored(directory, path)) {
        if read(&path).is_some_and(|bytes| !bytes.trim_ascii().is_empty() && Some(bytes) != read(first)) {
            let why = "it would not count, since there is a fleet.yaml too; join the two, or list it in .fleetignore";
            return Err(ReadError::at(&path, why));
        }
    }
    Ok(())
}

/// The directory's `fleet.yaml`, if it has one. One that is misnamed is an error, since all its options would be lost.
pub(crate) fn find_fleet_file(
    repository: &Repository,
    directory: &Path,
) -> Result<Option<PathBuf>, ReadError> {
    if let Some(path) = fleet_file_in(directory) {
        refuse_second_fleet_file(repository, directory, &path)?;
        return Ok(Some(path));
    }

    let paths = directory.read_dir().map_err(ReadError::io(directory))?.flatten().map(|entry| entry.path());
    match paths.filter(|path| is_misnamed_fleet_file(repository, directory, path)).min() {
        Some(path) => Err(ReadError::at(
            &path,
            "this looks like a bundle's options, which must be named fleet.yaml to count; rename it, or list it in .fleetignore",
        )),
        None => Ok(None),
    }
}

/// Each directory with a fleet file, be it misnamed, and the starting one if it has YAML of its own, as paths from there.
/// What cannot be read, and is hidden or ignored, goes to `passed_over`.
pub(crate) fn discover(
    repository: &Repository,
    start: &Path,
    passed_over: &mut Vec<PathBuf>,
) -> Result<Vec<String>, ReadError> {
    let real_start = repository.resolve(start)?;
    let (mut bundles, mut has_own_yaml) = (Vec::<String>::new(), false);
    let mut links = 0;
    let has_misnamed_one = |folder: &Path| {
        let mut entries = folder.read_dir().into_iter().flatten().flatten();
        entries.any(|entry| is_misnamed_fleet_file(repository, start, &entry.path()))
    };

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
            let is_yaml = [".yaml", ".yml"].iter().any(|end| name.to_lowercase().ends_with(end));
            has_own_yaml |= is_yaml && !is_hidden && !is_covered();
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
        } else if fleet_file_in(path).is_some() || has_misnamed_one(path) {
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
