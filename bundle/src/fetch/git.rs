//! Checks a repository out with the `git` program.

use pinnace_render::tool::{Deadline, Tool};
use tempfile::TempDir;

use super::TIMEOUT;
use super::address::Git;

pub(super) fn checkout(source: &Git) -> Result<TempDir, String> {
    let reference = if source.reference.is_empty() { "HEAD" } else { &source.reference };
    if reference.starts_with(['-', '+']) || reference.contains(':') {
        return Err(format!("{reference:?} is not a branch, a tag or a commit"));
    }
    let (folder, deadline) = (TempDir::new().map_err(|error| error.to_string())?, Deadline::after(TIMEOUT));
    let git = |arguments: &[&str]| {
        let mut tool = Tool::new("git").map_err(|error| error.to_string())?;
        // No other transport, since those read this machine's files or run its programs.
        tool.command.env("GIT_ALLOW_PROTOCOL", "http:https:ssh:git").env("GIT_TERMINAL_PROMPT", "0");
        // A git hook that runs us has these point at the user's own repository.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
            tool.command.env_remove(name);
        }
        tool.command.current_dir(folder.path()).args(["-c", "core.autocrlf=false"]).args(arguments);
        tool.run(&[], deadline).map(drop).map_err(|error| error.to_string())
    };
    git(&["init", "--quiet", "--template="])?;
    git(&["remote", "add", "--", "origin", &source.url])?;
    // Not every server gives a shallow copy, and none finds a commit by the start of its ID.
    let is_commit = reference.chars().all(|c| c.is_ascii_hexdigit());
    let wanted = match git(&["fetch", "--quiet", "--depth=1", "origin", reference]) {
        Ok(()) => "FETCH_HEAD",
        Err(_) if is_commit => git(&["fetch", "--quiet", "--tags", "origin"]).map(|()| reference)?,
        Err(why) if why.contains("shallow") => {
            git(&["fetch", "--quiet", "origin", reference]).map(|()| "FETCH_HEAD")?
        }
        Err(why) => return Err(why),
    };
    git(&["checkout", "--quiet", wanted, "--"])?;
    if folder.path().join(".gitmodules").exists() {
        git(&["submodule", "--quiet", "update", "--init", "--recursive"])?;
    }
    Ok(folder)
}
