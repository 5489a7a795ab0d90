//! Simulated agents, in as many processes as the limit on open files demands.

use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pinnace_tests::{Process, command};
use serde_json::Value;

use super::{timed, until};

/// As agents that have run for ten minutes.
const FLAGS: &str =
    "--progress json --poll-wait 298s --label-mix region=eu:3,us:2,ap --label-mix shop=1..500";

/// How many agents one process may have, on either side. A tenth is left for those of a replica that has died.
pub fn per_process() -> u32 {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum.unwrap_or(u64::MAX);
    // Each pair of addresses has only so many ports.
    (limit / 10 * 9).min(25_000) as u32
}

/// Refuses more agents than one upstream process can take.
pub fn check_fit(agents: u32) -> Result<()> {
    ensure!(
        agents <= per_process(),
        "the limit on open files leaves room for {} agents in one process; raise `ulimit -Hn`, or lower --agents",
        per_process()
    );
    Ok(())
}

pub struct Crowd {
    bootstrap: PathBuf,
    flags: String,
    simulators: Vec<(Process, PathBuf)>,
    pub agents: u32,
}

impl Crowd {
    pub fn new(bootstrap: &Path, flags: &str) -> Self {
        Self { bootstrap: bootstrap.into(), flags: flags.into(), simulators: Vec::new(), agents: 0 }
    }

    /// Returns the seconds until all are connected.
    pub fn grow_to(&mut self, agents: u32) -> Result<f64> {
        timed(|| {
            while self.agents < agents {
                let (more, number) = ((agents - self.agents).min(per_process()), self.simulators.len());
                let flags =
                    format!("--agents {more} --prefix site{number} --seed {number} {FLAGS} {}", self.flags);
                let log = self.bootstrap.with_file_name(format!("sim{number}.log"));
                let mut sim = command("pinnace-sim")?;
                sim.arg("--bootstrap").arg(&self.bootstrap).args(flags.split_whitespace());
                self.simulators.push((Process::start(&mut sim, &log)?, log));
                self.agents += more;
                self.await_count("connected", self.agents.into())?;
            }
            Ok(())
        })
    }

    pub fn processes(&self) -> Vec<u32> {
        self.simulators.iter().map(|(process, _)| process.id()).collect()
    }

    /// The sum of one field of their last progress lines.
    pub fn count(&mut self, field: &str) -> Result<u64> {
        let last = |(process, log): &mut (Process, PathBuf)| {
            process.check_running()?;
            let (mut file, mut tail) = (std::fs::File::open(log)?, Vec::new());
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(4096)))?;
            file.read_to_end(&mut tail)?;
            let mut lines = tail.rsplit(|byte| *byte == b'\n').flat_map(serde_json::from_slice::<Value>);
            lines.find_map(|line| line[field].as_u64()).context("a simulator shows no progress")
        };
        self.simulators.iter_mut().map(last).sum()
    }

    pub fn await_count(&mut self, field: &str, least: u64) -> Result<()> {
        until(|| {
            let count = self.count(field)?;
            ensure!(count >= least, "{field} stays at {count}, short of {least}");
            Ok(())
        })
    }

    /// The seconds from killing the server until every agent has had an answer from the next.
    pub fn reconnect(&mut self, restart: impl FnOnce() -> Result<()>) -> Result<f64> {
        let (agents, before) = (u64::from(self.agents), self.count("reconnects")?);
        timed(|| {
            restart()?;
            self.await_count("reconnects", before + agents)?;
            self.await_count("connected", agents)
        })
    }
}
