//! Pinnace's own programs, started as a user would start them.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{Kubectl, Output, Process, command, free_port, run};

pub struct Upstream {
    pub process: Process,
    pub kubectl: Kubectl,
    pub agent_port: u16,
    pub admin_port: u16,
    folder: PathBuf,
}

impl Upstream {
    /// Its data goes into `folder/data`.
    pub fn start(folder: &Path, flags: &str) -> Result<Self> {
        std::fs::create_dir_all(folder)?;
        let (agent_port, admin_port) = (free_port()?, free_port()?);
        let kubectl = Kubectl::new(&folder.join("data/admin.kubeconfig"), folder);
        Ok(Self {
            process: serve(folder, agent_port, admin_port, flags)?,
            kubectl,
            agent_port,
            admin_port,
            folder: folder.into(),
        })
    }

    /// `kill -9`, then a new process on the same data and ports.
    pub fn restart(&mut self, flags: &str) -> Result<()> {
        self.process.kill();
        self.process = serve(&self.folder, self.agent_port, self.admin_port, flags)?;
        Ok(())
    }

    /// The `pinnace` command, pointed at this upstream. The arguments are split at spaces.
    pub fn command(&self, arguments: &str) -> Result<Command> {
        let mut command = command("pinnace")?;
        command.env("KUBECONFIG", &self.kubectl.kubeconfig).args(arguments.split_whitespace());
        Ok(command)
    }

    pub fn apply(&self, name: &str, directory: &Path, flags: &str) -> Result<Output> {
        run(self.command(&format!("apply {name} {flags}"))?.arg(directory), "")
    }

    /// Makes a token, and returns the file with its bootstrap values.
    pub fn token(&self, name: &str, flags: &str) -> Result<PathBuf> {
        let path = self.folder.join(format!("{name}.yaml"));
        std::fs::write(&path, run(&mut self.command(&format!("token create {name} {flags}"))?, "")?.ok()?)?;
        Ok(path)
    }
}

fn serve(folder: &Path, agent_port: u16, admin_port: u16, flags: &str) -> Result<Process> {
    let arguments = format!(
        "serve --data data --listen 127.0.0.1:{agent_port} --admin-listen 127.0.0.1:{admin_port} {flags}"
    );
    let mut process = Process::start(
        command("pinnace")?.current_dir(folder).args(arguments.split_whitespace()),
        &folder.join("serve.log"),
    )?;
    process.await_log("manage it with").context("the upstream did not come up")?;
    Ok(process)
}

/// An agent for the cluster that `cluster` points at.
pub fn agent_command(bootstrap: &Path, cluster: &Kubectl, flags: &str) -> Result<Command> {
    let mut command = command("pinnace-agent")?;
    cluster.lend_environment(&mut command);
    command
        .arg("--bootstrap")
        .arg(bootstrap)
        .arg("--kubeconfig")
        .arg(&cluster.kubeconfig)
        .args(flags.split_whitespace());
    Ok(command)
}

pub fn start_agent(bootstrap: &Path, cluster: &Kubectl, flags: &str, log: &Path) -> Result<Process> {
    Process::start(&mut agent_command(bootstrap, cluster, flags)?, log)
}
