//! Which files of a user's work tree git ignores. Those are often secrets, and are never sent.
//!
//! A file that git tracks is not ignored, whatever the patterns say. Git is asked about that only once a pattern
//! matches, so a clean checkout needs no git.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ignore::{IncrementalIgnore, WalkBuilder};

pub(crate) struct GitIgnore {
    /// For the directory that the user named, which counts even if git ignores it, and for the whole work tree.
    matchers: Vec<IncrementalIgnore>,
    /// The files of the work tree and of its submodules, by the root of each.
    tracked: HashMap<PathBuf, BTreeSet<PathBuf>>,
}

impl GitIgnore {
    /// All paths here are real ones.
    pub(crate) fn new(root: &Path, directory: &Path) -> Self {
        let mut builder = WalkBuilder::new(directory);
        builder.add(root).current_dir(root).hidden(false).ignore(false);

        // The crate reads this setting from the user's configuration, but not from the repository's.
        if let Ok(output) = git(root, &["config", "--local", "--path", "core.excludesFile"]) {
            builder.add_ignore(root.join(output.trim_end()));
        }
        Self { matchers: builder.build_matchers(), tracked: HashMap::new() }
    }

    pub(crate) fn ignores(&mut self, path: &Path, is_directory: bool) -> Result<bool, String> {
        let matched = self.matchers.iter_mut().find_map(|matcher| {
            let inner = path.strip_prefix(matcher.root()).ok()?;
            Some(matcher.matched(inner, is_directory))
        });
        if !matched.is_some_and(|matched| matched.is_ignore()) {
            return Ok(false);
        }

        let Some(root) = path.ancestors().skip(1).find(|folder| folder.join(".git").exists()) else {
            return Ok(false);
        };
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
