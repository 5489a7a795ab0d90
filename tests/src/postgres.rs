//! A throwaway PostgreSQL server on loopback.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::{Process, eventually, free_port, run, system_command, tools_folder};

/// It has characters that a URL must escape.
const PASSWORD: &str = "hush/hush@1";
const NOBODY: u32 = 65534;

pub struct Postgres {
    process: Process,
    pub port: u16,
    settings: String,
    folder: TempDir,
}

/// PostgreSQL refuses to run as root. As another user in a namespace of its own, it can still read root's files.
fn command(name: &str) -> Result<Command> {
    let program = tools_folder()?.join("postgres/bin").join(name);
    ensure!(program.exists(), "{} is missing; `cargo xtask tools` installs it", program.display());
    let disguised = |program: &Path| {
        let mut unshare = system_command("unshare")?;
        unshare.args([format!("--map-user={NOBODY}"), format!("--map-group={NOBODY}")]).arg(program);
        anyhow::Ok(unshare)
    };
    let mut command = Command::new(&program);
    if geteuid().is_root() {
        if run(&mut disguised(Path::new("true"))?, "")?.code == Some(0) {
            return disguised(&program);
        }
        command.uid(NOBODY).gid(NOBODY);
    }
    command.env_clear();
    Ok(command)
}

impl Postgres {
    /// `settings` are flags for the server. The database `pinnace` is empty, sorts as people do, and its owner is no superuser.
    pub fn start(settings: &str) -> Result<Self> {
        let (folder, port) = (TempDir::with_prefix("pinnace-postgres-")?, free_port()?);
        std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o1777))?;
        let flags = "data --no-sync --username admin --encoding UTF8 --locale C --locale-provider icu --icu-locale en-u-ka-shifted \
                     --auth-local trust --auth-host scram-sha-256";
        run(command("initdb")?.current_dir(&folder).args(flags.split_whitespace()), "")?
            .ok()
            .context("initdb")?;
        let this =
            Self { process: launch(folder.path(), port, settings)?, port, settings: settings.into(), folder };
        this.await_ready()?;
        this.sql_in(
            "postgres",
            &format!(
                "CREATE ROLE pinnace LOGIN PASSWORD '{PASSWORD}'; CREATE DATABASE pinnace OWNER pinnace"
            ),
        )?;
        Ok(this)
    }

    pub fn url(&self) -> String {
        format!(
            "postgres://pinnace:{}@127.0.0.1:{}/pinnace",
            PASSWORD.replace('/', "%2F").replace('@', "%40"),
            self.port
        )
    }

    /// As the superuser. It returns the rows, with `|` between columns.
    pub fn sql(&self, statements: &str) -> Result<String> {
        self.sql_in("pinnace", statements)
    }

    fn sql_in(&self, database: &str, statements: &str) -> Result<String> {
        let mut psql = command("psql")?;
        psql.args([
            "-qAtX",
            "-v",
            "ON_ERROR_STOP=1",
            "-U",
            "admin",
            "-p",
            &self.port.to_string(),
            "-d",
            database,
            "-h",
        ]);
        Ok(run(psql.arg(self.folder.path()).current_dir(&self.folder), statements)?.ok()?.trim_end().into())
    }

    fn await_ready(&self) -> Result<()> {
        eventually(|| self.sql_in("postgres", "SELECT 1")).map(drop).with_context(|| self.process.tail())
    }

    /// The server's first process, and its children.
    pub fn processes(&self) -> Vec<u32> {
        let first = self.process.id();
        let children = std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
            let status = std::fs::read_to_string(entry.path().join("status")).ok()?;
            entry
                .file_name()
                .to_str()?
                .parse()
                .ok()
                .filter(|_| status.contains(&format!("\nPPid:\t{first}\n")))
        });
        [first].into_iter().chain(children).collect()
    }

    /// `kill -9` for all of them. It stays away until [`Self::start_again`].
    pub fn kill(&mut self) {
        for pid in self.processes().into_iter().filter_map(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process(pid, Signal::KILL);
        }
        self.process.kill();
    }

    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn start_again(&mut self) -> Result<()> {
        // It refuses to start while a process of its last run is still dying.
        eventually(|| {
            self.process = launch(self.folder.path(), self.port, &self.settings)?;
            self.process.await_log("ready to accept").map_err(|error| anyhow::anyhow!("{error}"))
        })?;
        self.await_ready()
    }
}

fn launch(folder: &Path, port: u16, settings: &str) -> Result<Process> {
    let mut postgres = command("postgres")?;
    postgres
        .current_dir(folder)
        .args(["-D", "data", "-h", "127.0.0.1", "-p", &port.to_string(), "-k"])
        .arg(folder);
    Process::start(postgres.args(settings.split_whitespace()), &folder.join("postgres.log"))
}

impl Drop for Postgres {
    /// Its quickest stop that frees its shared memory.
    fn drop(&mut self) {
        if self.process.check_running().is_ok() {
            let _ = self.process.signal(Signal::QUIT).and_then(|()| self.process.await_exit());
        }
    }
}
