//! Collects the files below a directory, but for hidden and ignored ones.

use std::path::{Path, PathBuf};

use pinnace_crds::{MAX_CONTENT_BYTES, MAX_FILES, MAX_FOLDER_DEPTH};
use pinnace_render::{Tree, tree};
use walkdir::WalkDir;

use crate::files::{Repository, too_many_files};
use crate::ignore::{FILE_NAME, Ignore};
use crate::{ReadError, slips};

#[derive(Default)]
pub(crate) struct Collected {
    pub files: Tree,
    /// The folders and the YAML files that are left out only because git ignores them.
    pub git_ignored: Vec<String>,
    /// The folders and the manifests that are left out only because they are hidden, without their dot.
    pub hidden: Vec<String>,
}

/// A `.fleetignore` that is in force during a walk.
struct Rules {
    ignore: Ignore,
    /// The folder of the walk below which it holds.
    scope: PathBuf,
    /// The way from the file's own folder to that one.
    way: PathBuf,
}

/// The innermost file that says anything decides.
fn is_excluded(rules: &[Rules], path: &Path, is_directory: bool) -> bool {
    let verdict = rules.iter().rev().find_map(|Rules { ignore, scope, way }| {
        ignore.excludes(&way.join(path.strip_prefix(scope).ok()?), is_directory)
    });
    verdict == Some(true)
}

/// The path without the dot, if it may be a manifest or hold some. Most repositories have names that start with `.git`.
fn unhidden(path: &str, is_directory: bool) -> Option<String> {
    let (folder, file) = tree::split(path);
    let file = file.strip_prefix('.').filter(|file| !file.starts_with("git"))?;
    (is_directory || pinnace_render::is_manifest_name(file)).then(|| tree::join(folder, file))
}

impl Repository {
    pub(crate) fn collect(&self, directory: &Path, budget: &mut usize) -> Result<Collected, ReadError> {
        self.refuse_if_git_ignores(directory)?;
        let mut rules = self.rules_from_above(directory)?;
        let mut collected = Collected::default();
        let mut entries = 0;

        let mut walk = WalkDir::new(directory).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            let (path, depth, is_directory) = match &entry {
                Ok(entry) => (entry.path(), entry.depth(), entry.file_type().is_dir()),
                Err(error) => (error.path().unwrap_or(directory), error.depth(), false),
            };
            let name = path.strip_prefix(directory).ok().and_then(Path::to_str);
            rules.retain(|rules| path.starts_with(&rules.scope));

            if depth > 0 {
                // A link that leads nowhere may have been to a folder.
                let is_listed = is_excluded(&rules, path, is_directory || entry.is_err());
                let is_hidden =
                    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
                if !is_listed && !is_directory {
                    self.refuse_misnamed_ignore_file(path)?;
                }

                let is_git_ignored = !is_listed && !is_hidden && self.is_git_ignored(path)?;
                if let Some(name) = name
                    .filter(|name| is_git_ignored && (is_directory || pinnace_render::is_manifest_name(name)))
                {
                    collected.git_ignored.push(name.into());
                }
                if is_hidden && !is_listed {
                    collected.hidden.extend(name.and_then(|name| unhidden(name, is_directory)));
                }
                if is_listed || is_hidden || is_git_ignored {
                    if is_directory {
                        walk.skip_current_dir();
                    }
                    continue;
                }
            }

            self.resolve(path)?;
            entries += 1;
            if let Err(error) = &entry {
                return Err(ReadError::at(path, error));
            } else if collected.files.len() == MAX_FILES || entries > 2 * MAX_FILES {
                return Err(too_many_files(directory));
            } else if is_directory && depth > MAX_FOLDER_DEPTH {
                return Err(ReadError::at(
                    path,
                    format!("folders may be nested at most {MAX_FOLDER_DEPTH} deep"),
                ));
            } else if is_directory {
                let ignore = self.ignore_file(path, budget, Ignore::parse)?;
                rules.extend(ignore.map(|ignore| Rules { ignore, scope: path.into(), way: PathBuf::new() }));
            } else {
                let name = name.ok_or_else(|| ReadError::at(path, "the file's name is not UTF-8"))?;
                collected.files.insert(name.into(), self.read(path, budget)?);
            }
        }
        Ok(collected)
    }

    /// Whether git, or a `.fleetignore` at or below `start`, leaves out the path or a folder that it is in.
    pub(crate) fn is_ignored(&self, start: &Path, path: &Path) -> bool {
        let mut steps = Vec::from_iter(path.ancestors().take_while(|step| *step != start));
        let mut rules = Vec::new();

        while let Some(step) = steps.pop() {
            let Some(folder) = step.parent() else { continue };
            let ignore = self.ignore_file(folder, &mut { MAX_CONTENT_BYTES }, Ignore::parse).ok().flatten();
            rules.extend(ignore.map(|ignore| Rules { ignore, scope: folder.into(), way: PathBuf::new() }));

            if is_excluded(&rules, step, true) {
                return true;
            }
        }
        self.is_git_ignored(path).unwrap_or(false)
    }

    /// From the repository's root down to the directory's parent.
    fn rules_from_above(&self, directory: &Path) -> Result<Vec<Rules>, ReadError> {
        let real = self.resolve(directory)?;
        let mut rules = Vec::new();

        for folder in real.ancestors().skip(1).take_while(|folder| folder.starts_with(self.root())) {
            let way = real.strip_prefix(folder).unwrap_or(&real);
            let parse = |text: &str| Ignore::parse_from_above(text, way);
            let ignore = self.ignore_file(folder, &mut { MAX_CONTENT_BYTES }, parse)?;
            rules.extend(ignore.map(|ignore| Rules { ignore, scope: directory.into(), way: way.into() }));
        }
        rules.reverse();
        Ok(rules)
    }

    fn ignore_file(
        &self,
        folder: &Path,
        budget: &mut usize,
        parse: impl FnOnce(&str) -> Result<Ignore, usize>,
    ) -> Result<Option<Ignore>, ReadError> {
        let path = folder.join(FILE_NAME);
        if path.symlink_metadata().is_err() {
            return Ok(None);
        }

        let bytes = self.read_unsent(&path, budget)?;
        let text = pinnace_yaml::decode_text(&bytes).map_err(|error| ReadError::at(&path, error))?;
        let invalid = |line| ReadError(format!("{}:{line}: this is not a valid pattern", path.display()));
        parse(&text.replace("\r\n", "\n").replace('\r', "\n")).map(Some).map_err(invalid)
    }

    /// All that it lists would deploy.
    fn refuse_misnamed_ignore_file(&self, path: &Path) -> Result<(), ReadError> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_like = slips::is_near(&name, FILE_NAME) || name == ".fleetignore.txt";
        if is_like && !path.with_file_name(FILE_NAME).exists() && !self.is_git_ignored(path)? {
            return Err(ReadError::at(
                path,
                format!("it must be named {FILE_NAME} to count; rename it, or delete it"),
            ));
        }
        Ok(())
    }
}
