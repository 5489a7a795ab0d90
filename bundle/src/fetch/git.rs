//! Looks at repositories and checks them out, with the `git` program.

use std::path::Path;
use std::time::Duration;

use pinnace_render::tool::{Deadline, MAX_FETCHED_BYTES};
use tempfile::TempDir;

use super::TIMEOUT;
use super::access::Session;

const LOOK_TIMEOUT: Duration = Duration::from_secs(30);
/// No other transport, since those read this machine's files or run its programs.
pub(super) const REMOTE: &str = "http:https:ssh:git";
/// For an address that an admin gave, and that has been checked.
pub(super) const ANY: &str = "http:https:ssh:git:file";
const MAX_ENTRIES: usize = 200_000;

pub(super) struct Git<'a> {
    pub session: &'a Session,
    pub folder: &'a Path,
    pub deadline: Deadline,
    pub protocols: &'a str,
}

impl Git<'_> {
    pub(super) fn run(&self, arguments: &[&str]) -> Result<String, String> {
        self.feed(arguments, &[]).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(super) fn feed(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, String> {
        let mut tool = self.session.tool("git")?;
        tool.command.env("GIT_ALLOW_PROTOCOL", self.protocols).env("GIT_TERMINAL_PROMPT", "0");
        // A git hook that runs us has these point at the user's own repository.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
            tool.command.env_remove(name);
        }
        tool.command.envs(self.folder.parent().map(|above| ("GIT_CEILING_DIRECTORIES", above)));
        tool.command.current_dir(self.folder).args([
            "-c",
            "core.autocrlf=false",
            "-c",
            "maintenance.auto=false",
        ]);
        tool.command.args(arguments);
        tool.run(input, self.deadline).map(|output| output.bytes).map_err(|error| error.to_string())
    }

    /// A small pack can unfold into more files than any disk holds.
    pub(super) fn refuse_huge(&self, commit: &str) -> Result<(), String> {
        let listing = self.run(&["ls-tree", "-r", "--long", commit, "--"])?;
        let sizes = listing
            .lines()
            .map(|line| line.split_whitespace().nth(3).and_then(|size| size.parse().ok()).unwrap_or(0));
        match sizes.fold((0, 0u64), |(count, bytes), size| (count + 1, bytes.saturating_add(size))) {
            (..=MAX_ENTRIES, ..=MAX_FETCHED_BYTES) => Ok(()),
            _ => Err(format!(
                "a commit may have at most {MAX_ENTRIES} files, of {} MiB in all",
                MAX_FETCHED_BYTES >> 20
            )),
        }
    }
}

/// It must not read as an option, a pattern, or a rule for where to store it.
pub fn check_reference(reference: &str) -> Result<(), String> {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || ":*?[^~\\".contains(c);
    match reference.starts_with(['-', '+']) || reference.contains(is_odd) {
        true => Err(format!("{reference:?} is not a branch, a tag or a commit")),
        false => Ok(()),
    }
}

/// The first of these references that the repository has, and its commit.
pub(super) fn look(
    session: &Session,
    url: &str,
    references: &[&str],
) -> Result<Option<(String, String)>, String> {
    references.iter().try_for_each(|reference| check_reference(reference))?;
    let folder = session.folder()?;
    let git = Git { session, folder: folder.path(), deadline: Deadline::after(LOOK_TIMEOUT), protocols: ANY };
    // With only branches asked for, a forge leaves out its thousands of pull requests.
    let only = if references.contains(&"HEAD") { "--quiet" } else { "--heads" };
    let listing = git.run(&[&["ls-remote", only, "--", url], references].concat())?;
    let find = |reference: &&str| {
        listing.lines().filter_map(|line| line.split_once('\t')).find(|(_, name)| name == reference)
    };
    Ok(references.iter().find_map(find).map(|(commit, name)| (name.into(), commit.into())))
}

/// The work tree, and its commit. Submodules are never local.
pub(super) fn checkout(
    session: &Session,
    url: &str,
    reference: &str,
    protocols: &str,
) -> Result<(TempDir, String), String> {
    let reference = if reference.is_empty() { "HEAD" } else { reference };
    check_reference(reference)?;
    let folder = session.folder()?;
    let git = Git { session, folder: folder.path(), deadline: Deadline::after(TIMEOUT), protocols };
    git.run(&["init", "--quiet", "--template="])?;
    git.run(&["remote", "add", "--", "origin", url])?;
    // Not every server gives a shallow copy, and none finds a commit by the start of its ID.
    let is_commit = reference.chars().all(|c| c.is_ascii_hexdigit());
    let wanted = match git.run(&["fetch", "--quiet", "--no-tags", "--depth=1", "origin", reference]) {
        Ok(_) => "FETCH_HEAD",
        Err(_) if is_commit => git.run(&["fetch", "--quiet", "--tags", "origin"]).map(|_| reference)?,
        Err(why) if why.contains("shallow") => {
            git.run(&["fetch", "--quiet", "origin", reference]).map(|_| "FETCH_HEAD")?
        }
        Err(why) => return Err(why),
    };
    let commit = git.run(&["rev-parse", "--quiet", "--verify", &format!("{wanted}^{{commit}}")]);
    let commit = commit.map_err(|_| format!("the repository has no commit {reference}"))?.trim().to_owned();
    git.refuse_huge(&commit)?;
    git.run(&["checkout", "--quiet", &commit, "--"])?;
    if folder.path().join(".gitmodules").exists() {
        let (git, update) =
            (Git { protocols: REMOTE, ..git }, ["submodule", "--quiet", "update", "--init", "--recursive"]);
        if let Err(why) = git.run(&[&update[..], &["--depth=1"]].concat()) {
            // A shallow clone that lacks the commit would stay in the way.
            git.run(&["submodule", "--quiet", "deinit", "--all", "--force"]).map_err(|_| why)?;
            let _ = std::fs::remove_dir_all(folder.path().join(".git/modules"));
            git.run(&update)?;
        }
    }
    Ok((folder, commit))
}
