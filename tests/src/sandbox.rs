//! Runs a program as the first process of new namespaces and cgroups, so that a node in them touches nothing outside.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};

use crate::{eventually, run, system_command, system_program};

/// Set inside.
const MARK: &str = "PINNACE_SANDBOX";
const CGROUPS: &str = "/sys/fs/cgroup";
const UNSHARE: [&str; 8] =
    ["--net", "--mount", "--pid", "--ipc", "--uts", "--cgroup", "--kill-child", "--mount-proc"];

/// One cgroup hierarchy, from a line of `/proc/self/cgroup`.
pub(crate) struct Hierarchy {
    /// Empty for version 2.
    pub controllers: String,
    pub mount: PathBuf,
    own: PathBuf,
}

pub(crate) fn hierarchies() -> Result<Vec<Hierarchy>> {
    let read = |line: &str| {
        let (controllers, own) = line.split_once(':')?.1.split_once(':')?;
        let name = if controllers.is_empty() { "unified" } else { controllers.trim_start_matches("name=") };
        let mount = Path::new(CGROUPS).join(name);
        Some(Hierarchy {
            controllers: controllers.into(),
            own: mount.join(own.trim_start_matches('/')),
            mount,
        })
    };
    Ok(std::fs::read_to_string("/proc/self/cgroup")?.lines().filter_map(read).collect())
}

/// Children of our own cgroups, so that our limits still hold. Dropping them removes them.
struct Groups(Vec<PathBuf>);

impl Groups {
    fn create() -> Result<Self> {
        let (mut groups, name) = (Self(Vec::new()), format!("pinnace-{}", uuid::Uuid::new_v4()));
        for Hierarchy { own, .. } in hierarchies()?.into_iter().filter(|hierarchy| hierarchy.own.exists()) {
            let group = own.join(&name);
            std::fs::create_dir(&group)
                .with_context(|| format!("cannot make a cgroup in {}", own.display()))?;
            groups.0.push(group.clone());
            // A new cpuset starts empty, and then takes no process.
            for file in ["cpuset.cpus", "cpuset.mems"].into_iter().filter(|file| group.join(file).exists()) {
                std::fs::write(group.join(file), std::fs::read(own.join(file))?)?;
            }
        }
        Ok(groups)
    }
}

impl Drop for Groups {
    fn drop(&mut self) {
        fn remove(group: &Path) -> Result<()> {
            let children = group.read_dir()?.flatten().map(|entry| entry.path());
            children.filter(|path| path.is_dir()).try_for_each(|child| remove(&child))?;
            Ok(std::fs::remove_dir(group)?)
        }
        self.0.iter().for_each(|group| drop(eventually(|| remove(group))));
    }
}

pub struct Sandbox;

impl Sandbox {
    /// Inside one: a folder that outlives it.
    pub fn folder() -> Option<PathBuf> {
        std::env::var_os(MARK).map(PathBuf::from)
    }

    /// Why this machine cannot have one, if it cannot.
    pub fn obstacle() -> Option<String> {
        let check = || {
            ensure!(rustix::process::geteuid().is_root(), "a node needs root");
            ensure!(
                Path::new(CGROUPS).join("memory/tasks").exists(),
                "the test node needs cgroup v1, and this machine lacks it"
            );
            Groups::create()?;
            run(system_command("unshare")?.args(UNSHARE).arg("true"), "")?
                .ok()
                .context("namespaces cannot be made here")
        };
        check().err().map(|error| format!("{error:#}"))
    }

    /// Runs this very program again inside one. When that ends, the kernel ends all else in there.
    pub fn rerun(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<ExitStatus> {
        let (folder, groups) = (tempfile::TempDir::with_prefix("pinnace-node-")?, Groups::create()?);
        // The shell waits for its input to close, by when it is in the groups.
        let mut shell = Command::new(system_program("sh")?);
        shell.args(["-c", r#"read -r _; exec "$@""#, "sh"]).arg(system_program("unshare")?).args(UNSHARE);
        shell.arg(std::env::current_exe()?).args(arguments).env(MARK, folder.path());
        let mut child = shell.stdin(Stdio::piped()).spawn()?;
        let joined = groups
            .0
            .iter()
            .try_for_each(|group| std::fs::write(group.join("cgroup.procs"), child.id().to_string()));
        if joined.is_err() {
            child.kill()?;
        }
        let status = child.wait()?;
        joined.map(|()| status).context("cannot enter the new cgroups")
    }
}
