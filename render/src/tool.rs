//! Runs another program to its end, within a deadline and a limit on its output.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use pinnace_crds::MAX_CONTENT_BYTES;
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, waitpgid};

use crate::{Error, memory};

/// For one file that a server fetches, and for the files of one commit.
pub const MAX_FETCHED_BYTES: u64 = 1 << 30;
const LOOK_INTERVAL: Duration = Duration::from_millis(10);
const MAX_MESSAGE_BYTES: u64 = 64 << 10;
#[cfg(target_os = "linux")]
const MAX_MEMORY_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub struct Deadline {
    start: Instant,
    allowed: Duration,
}

impl Deadline {
    pub fn after(allowed: Duration) -> Self {
        Self { start: Instant::now(), allowed }
    }
}

/// What a program that succeeded wrote.
pub struct Output {
    pub bytes: Vec<u8>,
    /// The start of its standard error.
    pub log: String,
}

pub struct Tool {
    name: &'static str,
    pub command: Command,
    kind: Kind,
    /// It is asked while the program runs, which an error of it ends.
    pub guard: Option<Guard>,
}

pub type Guard = Box<dyn Fn() -> Result<(), String>>;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Users,
    Confined,
    Unattended,
}

impl Tool {
    /// Finds the program on our `PATH`. It gets our environment.
    pub fn new(name: &'static str) -> Result<Self, Error> {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::split_paths(&folders)
            .filter_map(|folder| std::path::absolute(folder.join(name)).ok())
            .find(|path| {
                path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
            });
        Ok(Self {
            name,
            command: Command::new(path.ok_or_else(|| missing(name))?),
            kind: Kind::Users,
            guard: None,
        })
    }

    /// For a program that runs a bundle's own code. It gets no environment, and limited memory.
    pub(crate) fn confined(name: &'static str) -> Result<Self, Error> {
        let mut tool = Self::new(name)?;
        tool.command.env_clear();
        // Go collects its garbage sooner as it nears this.
        tool.command.envs(memory::free().map(|free| ("GOMEMLIMIT", (free / 4 * 3).to_string())));
        Ok(Self { kind: Kind::Confined, ..tool })
    }

    /// For a server's calls to other machines. It gets no environment, writes no huge file, and its children end with it.
    pub fn unattended(name: &'static str) -> Result<Self, Error> {
        let mut tool = Self::new(name)?;
        tool.command.env_clear().process_group(0);
        Ok(Self { kind: Kind::Unattended, ..tool })
    }

    /// The error is the program's own message.
    pub fn run(mut self, input: &[u8], deadline: Deadline) -> Result<Output, Error> {
        self.try_run(input, deadline)
            .unwrap_or_else(|error| Err(Error::Failed(format!("cannot run {}: {error}", self.name))))
    }

    /// Its streams are nameless files, so it can never block on one, and nothing is left if we die.
    fn try_run(&mut self, input: &[u8], deadline: Deadline) -> std::io::Result<Result<Output, Error>> {
        let (mut stdin, stdout, stderr) =
            (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
        stdin.write_all(input)?;
        stdin.rewind()?;
        let child =
            self.command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
        let (mut child, name) = (Running(child, self.kind), self.name);
        child.limit(deadline.allowed);
        let status = loop {
            let status = child.0.try_wait()?;
            if stdout.metadata()?.len() + stderr.metadata()?.len() > MAX_CONTENT_BYTES as u64 {
                return Ok(Err(Error::Overran(format!(
                    "{name} wrote more than {} MiB",
                    MAX_CONTENT_BYTES >> 20
                ))));
            } else if let Some(Err(why)) = self.guard.as_ref().map(|guard| guard()) {
                return Ok(Err(Error::Overran(why)));
            } else if let Some(status) = status {
                break status;
            } else if let Err(shortage) = memory::ensure_child(child.0.id(), name) {
                return Ok(Err(Error::Overran(shortage.to_string())));
            } else if deadline.start.elapsed() > deadline.allowed {
                return Ok(Err(Error::Overran(format!(
                    "{name} did not finish within {:?}",
                    deadline.allowed
                ))));
            }
            std::thread::sleep(LOOK_INTERVAL);
        };
        let said = String::from_utf8_lossy(&read(stderr, MAX_MESSAGE_BYTES)?).into_owned();
        if status.success() {
            let bytes = read_output(stdout, name)?.map_err(|shortage| Error::Overran(shortage.to_string()));
            return Ok(bytes.map(|bytes| Output { bytes, log: said }));
        }
        // Go's runtime exits with 2 and a stack trace, and the kernel kills without a word.
        Ok(Err(match status.code() {
            Some(2) | None if said.contains("memory") || said.contains("stack overflow") => {
                Error::Overran(format!("{name} ran out of memory"))
            }
            None => Error::Overran(format!("{name} was stopped ({status}), perhaps for lack of memory")),
            Some(_) => Error::Failed(format!("{name}: {}", gist(&said))),
        }))
    }
}

fn missing(name: &str) -> Error {
    let (what, remedy) = match name {
        "helm" => ("helm 4", "install it as https://helm.sh/docs/intro/install/ says"),
        "kustomize" => {
            (name, "install it as https://kubectl.docs.kubernetes.io/installation/kustomize/ says")
        }
        _ => (name, "install it with the system's package manager"),
    };
    let remedy = match std::env::var_os("PINNACE_SLIM_IMAGE") {
        Some(_) => {
            "the slim agent image takes raw manifests alone, so install the agent's chart with image.slim=false"
        }
        None => remedy,
    };
    Error::Failed(format!("this bundle needs {what}, and there is none on the PATH; {remedy}"))
}

/// Dropping it ends the program.
struct Running(Child, Kind);

impl Running {
    /// The limit on processor time ends a runaway that outlives us. All are a second net, so a kernel may refuse them.
    #[cfg(target_os = "linux")]
    fn limit(&self, time: Duration) {
        use rustix::process::{Resource, Rlimit, prlimit};
        let limits = [
            (Kind::Confined, Resource::Data, MAX_MEMORY_BYTES),
            (Kind::Confined, Resource::Cpu, time.as_secs().saturating_mul(4).max(10)),
            (Kind::Unattended, Resource::Fsize, MAX_FETCHED_BYTES),
            (Kind::Unattended, Resource::Core, 0),
        ];
        for (_, resource, limit) in limits.into_iter().filter(|(kind, ..)| *kind == self.1) {
            let _ = prlimit(
                Some(Pid::from_child(&self.0)),
                resource,
                Rlimit { current: Some(limit), maximum: Some(limit) },
            );
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn limit(&self, _: Duration) {}
}

impl Drop for Running {
    fn drop(&mut self) {
        let is_running = matches!(self.0.try_wait(), Ok(None));
        let group = (is_running && self.1 == Kind::Unattended).then(|| Pid::from_child(&self.0));
        group.map(|group| kill_process_group(group, Signal::KILL));
        let _ = self.0.kill().and_then(|()| self.0.wait());
        // In a container we are the first process, which inherits the orphans.
        while group.is_some_and(|group| waitpgid(group, WaitOptions::empty()).is_ok()) {}
    }
}

/// Under a memory limit, it reads only what there is also room to parse.
fn read_output(file: File, name: &str) -> std::io::Result<Result<Vec<u8>, memory::Shortage>> {
    let step = format!("reading {name}'s output");
    let size = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
    if let Err(shortage) = memory::ensure(size, &step) {
        return Ok(Err(shortage));
    }

    let bytes = read(file, u64::MAX)?;
    if memory::free().is_none() {
        return Ok(Ok(bytes));
    }
    // The parser is given a copy.
    Ok(memory::ensure(memory::weigh_text(&bytes).peak() + size, &step).map(|()| bytes))
}

fn read(mut file: File, limit: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(limit) as usize);
    file.rewind()?;
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The error itself, without the warnings before it and the advice after it.
fn gist(said: &str) -> &str {
    let error = said.strip_prefix("Error: ").or(said.split_once("\nError: ").map(|(_, error)| error));
    error.unwrap_or(said).split("Use --debug flag").next().unwrap_or_default().trim()
}
