//! The private folder in which one render's tools work.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use rustix::process::{Pid, test_kill_process};
use tempfile::TempDir;

use crate::tool::{Deadline, Output, Tool};
use crate::{Error, Tree};

const PREFIX: &str = "pinnace-render-";

pub(crate) struct Scratch {
    /// Without links, as the tools will spell it.
    root: PathBuf,
    deadline: Deadline,
    _folder: TempDir,
}

impl Scratch {
    pub(crate) fn new(timeout: Duration) -> Result<Self, Error> {
        let make = || {
            let folder = tempfile::Builder::new()
                .prefix(&format!("{PREFIX}{}-", std::process::id()))
                .permissions(PermissionsExt::from_mode(0o700))
                .tempdir()?;
            Ok(Self {
                root: folder.path().canonicalize()?,
                deadline: Deadline::after(timeout),
                _folder: folder,
            })
        };
        make().map_err(|error: std::io::Error| {
            Error::Failed(format!("cannot make a folder to render in; set TMPDIR to a writable one: {error}"))
        })
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub(crate) fn write(&self, folder: &str, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let path = self.path(folder).join(name);
        let written =
            path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, bytes));
        written.map_err(|error| Error::Failed(format!("{name}: cannot write it out for rendering: {error}")))
    }

    pub(crate) fn write_all(&self, folder: &str, files: &Tree) -> Result<(), Error> {
        files.iter().try_for_each(|(name, bytes)| self.write(folder, name, bytes))
    }

    pub(crate) fn tool(&self, name: &'static str) -> Result<Tool, Error> {
        let mut tool = Tool::confined(name)?;
        tool.command.current_dir(&self.root).env("HOME", self.path("home")).env("TMPDIR", &self.root);
        Ok(tool)
    }

    /// An error names files from `folder` on, so that it reads the same on every cluster.
    pub(crate) fn run(&self, tool: Tool, input: &[u8], folder: &str) -> Result<Output, Error> {
        tool.run(input, self.deadline).map_err(|error| match error {
            Error::Failed(message) => {
                let root = self.path(folder).display().to_string();
                Error::Failed(message.replace(&format!("{root}/"), "").replace(&root, "."))
            }
            other => other,
        })
    }
}

/// Removes the folders of renders whose process was killed. Call it before this process renders.
pub fn sweep_scratch() {
    for entry in std::env::temp_dir().read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        let owner = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.split('-').next()?.parse().ok());
        // In a container, each start has the same process ID.
        let is_gone =
            |pid| pid == rustix::process::getpid() || test_kill_process(pid) == Err(rustix::io::Errno::SRCH);
        if owner.and_then(Pid::from_raw).is_some_and(is_gone) {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}
