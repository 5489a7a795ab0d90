//! Programs and files that come from the system's own packages.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::search_path;

const REMEDY: &str = "on Debian, install the packages that tests/packages.txt lists";

pub fn system_file(path: &str) -> Result<PathBuf> {
    Some(PathBuf::from(path))
        .filter(|path| path.exists())
        .with_context(|| format!("{path} is missing; {REMEDY}"))
}

/// A missing one is an error, never a skip.
pub fn system_program(name: &str) -> Result<PathBuf> {
    let own = search_path()?;
    let folders = std::env::split_paths(&own).chain(["/usr/sbin", "/sbin"].map(PathBuf::from));
    folders
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .with_context(|| format!("{name} is missing; {REMEDY}"))
}

pub fn system_command(name: &str) -> Result<Command> {
    let mut command = Command::new(system_program(name)?);
    command.env_clear().env("PATH", search_path()?);
    Ok(command)
}
