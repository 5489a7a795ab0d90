//! Child processes that end with their owner.

use std::fs::File;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::{Hopeless, eventually, program, search_path};

/// A command that no proxy, kubeconfig or `PINNACE_` variable of the user's can lead off loopback.
pub fn command(name: &str) -> Result<Command> {
    let mut command = Command::new(program(name)?);
    command.env_clear().env("PATH", search_path()?).env("HOME", "/nonexistent");
    Ok(command)
}

/// A port below the kernel's ephemeral range, so that no outgoing connection takes it meanwhile.
pub fn free_port() -> Result<u16> {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || {
        20_000
            + (std::process::id().wrapping_mul(613).wrapping_add(TAKEN.fetch_add(1, Ordering::Relaxed))
                % 12_000) as u16
    };
    std::iter::repeat_with(next)
        .take(12_000)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .context("no port is free")
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Its standard output, if it succeeded.
    pub fn ok(self) -> Result<String> {
        ensure!(self.code == Some(0), "{}{}", self.stdout, self.stderr);
        Ok(self.stdout)
    }
}

/// Runs a command to its end.
pub fn run(command: &mut Command, input: &str) -> Result<Output> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut stdin = child.stdin.take().context("the child has no standard input")?;
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output()
    })?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ok(Output { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) })
}

/// A running program, with its output in a file. Dropping it is `kill -9`.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::create(log)?;
        // In a group of its own, so that Ctrl-C reaches only the owner, who stops things in order.
        let child =
            command.process_group(0).stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn();
        Ok(Self {
            child: child.with_context(|| format!("cannot start {:?}", command.get_program()))?,
            log: log.into(),
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        format!("{}:\n{}", self.log.display(), lines[lines.len().saturating_sub(25)..].join("\n"))
    }

    pub fn check_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!(Hopeless(format!("it has ended with {status}; {}", self.tail()))),
            None => Ok(()),
        }
    }

    /// Waits until the log has this text, and returns that line.
    pub fn await_log(&mut self, text: &str) -> Result<String> {
        eventually(|| {
            let running = self.check_running();
            match self.log().lines().find(|line| line.contains(text)) {
                Some(line) => Ok(line.to_owned()),
                None => running.and_then(|()| bail!("no line has {text:?} in {}", self.tail())),
            }
        })
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub fn await_exit(&mut self) -> Result<ExitStatus> {
        eventually(|| self.child.try_wait()?.context("it is still running"))
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("{}", self.tail());
        }
    }
}
