//! Which files of a user's work trees git ignores. Those are often secrets, and are never sent.
//!
//! A file that git tracks is not ignored, whatever the patterns say. Git is asked about that only once a pattern
//! matches, so a clean checkout needs no git.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ignore::{IncrementalIgnore, WalkBuilder};

pub(crate) struct GitIgnore {
    /// The matchers of each work tree that has been met, by its root.
    matchers: HashMap<PathBuf, Vec<IncrementalIgnore>>,
    /// The work tree around the directory that the user named, or else that directory.
    top: PathBuf,
    /// The files of each work tree, by its root.
    tracked: HashMap<PathBuf, BTreeSet<PathBuf>>,
}

impl GitIgnore {
    /// All paths here are real ones. The directory that the user named counts even if git ignores it.
    pub(crate) fn new(work_tree: Option<&Path>, directory: &Path) -> Self {
        let matchers = work_tree.map(|root| (root.into(), matchers(root, directory)));
        Self {
            matchers: matchers.into_iter().collect(),
            top: work_tree.unwrap_or(directory).into(),
            tracked: HashMap::new(),
        }
    }

    pub(crate) fn ignores(&mut self, path: &Path, is_directory: bool) -> Result<bool, String> {
        let folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.top));
        let roots = Vec::from_iter(folders.filter(|folder| folder.join(".git").exists()));

        let is_matched = roots.iter().any(|root| {
            let matchers = self.matchers.entry(root.into()).or_insert_with(|| matchers(root, root));
            let matched = matchers.iter_mut().find_map(|matcher| {
                let inner = path.strip_prefix(matcher.root()).ok()?;
                Some(matcher.matched(inner, is_directory))
            });
            matched.is_some_and(|matched| matched.is_ignore())
        });
        let Some(&root) = roots.first().filter(|_| is_matched) else { return Ok(false) };

        if !self.tracked.contains_key(root) {
            let files = git(root, &["ls-files", "-z"]).map_err(|why| {
                format!("git's patterns ignore it, and git cannot say whether it is tracked: {why}")
            })?;
            let files = files.split_terminator('\0').map(|name| root.join(name));
            self.tracked.insert(root.into(), files.collect());
        }

        let next = self.tracked.get(root).and_then(|files| files.range(path.to_owned()..).next());
        Ok(!next.is_some_and(|file| file.starts_with(path)))
    }
}

/// One for what is below the directory, and one for the rest of the work tree.
fn matchers(root: &Path, directory: &Path) -> Vec<IncrementalIgnore> {
    let mut builder = WalkBuilder::new(directory);
    builder.add(root).current_dir(root).hidden(false).ignore(false);

    // The crate reads this setting from the user's configuration, but not from the repository's.
    if let Ok(output) = git(root, &["config", "--local", "--path", "core.excludesFile"]) {
        builder.add_ignore(root.join(output.trim_end()));
    }
    builder.build_matchers()
}

fn git(root: &Path, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new("git");
    command.current_dir(root).args(arguments).stdin(Stdio::null());
    // A hook has these set for the repository that runs it.
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        command.env_remove(name);
    }

    let output = command.output().map_err(|error| format!("cannot run git: {error}"))?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).trim().into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
