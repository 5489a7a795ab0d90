//! `pinnace-sim`: many agents in one process, each with its own TLS connection.

mod agent;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Parser;
use pinnace_crds::{Digest, labels};
use pinnace_protocol::sync::Claim;
use pinnace_protocol::{Bootstrap, CallError, Credential, Identity, Upstream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, mpsc};

use crate::agent::Totals;

/// How many agents enrol at once.
const RAMP: usize = 128;
const SPARE_DESCRIPTORS: u64 = 64;

/// Simulates many agents against a Pinnace upstream. They enrol, poll, fetch and verify content,
/// and report every bundle as ready. Nothing is applied anywhere.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The values that `pinnace token create` printed
    #[arg(long, value_name = "FILE", env = "PINNACE_BOOTSTRAP")]
    bootstrap: PathBuf,
    /// How many agents to run
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), env = "PINNACE_AGENTS")]
    agents: u32,
    /// A label for every simulated Cluster; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = labels::parse_pair, value_delimiter = ',', env = "PINNACE_LABEL")]
    labels: Vec<(String, String)>,
    /// Starts each client ID. A later run with the same prefix and token resumes the same Clusters [default: a random one]
    #[arg(long, value_name = "TEXT", env = "PINNACE_PREFIX")]
    prefix: Option<String>,
}

#[tokio::main]
async fn main() -> ExitCode {
    run(Arguments::parse())
        .await
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run(arguments: Arguments) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let bootstrap = Bootstrap::load(&arguments.bootstrap, None)?;
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    if let Some(most) = limit.maximum.filter(|most| *most < u64::from(arguments.agents) + SPARE_DESCRIPTORS) {
        bail!(
            "each agent needs a file descriptor, and this process may have only {most}; raise `ulimit -Hn`, or run several simulators"
        );
    }
    let (failures, failed) = mpsc::channel(16);
    let totals = Arc::new(Totals { enrolled: 0.into(), ready: 0.into(), downloads: 0.into(), failures });
    tokio::select! {
        Err(error) = start(&arguments, &bootstrap, &totals) => Err(error),
        error = narrate(arguments.agents, &totals, failed) => Err(error.into()),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

async fn start(arguments: &Arguments, bootstrap: &Bootstrap, totals: &Arc<Totals>) -> Result<()> {
    let prefix = arguments
        .prefix
        .clone()
        .unwrap_or_else(|| format!("sim-{}", Credential::generate().digest().short(6)));
    let turns = Arc::new(Semaphore::new(RAMP));
    for number in 0..arguments.agents {
        let turn = turns.clone().acquire_owned().await?;
        let client_id = format!("{prefix}-{number}");
        let credential = Credential::new(Digest::of(format!("{} {client_id}", bootstrap.token.reveal())));
        let identity = Identity::new(credential);
        let upstream = Upstream::new(bootstrap, &identity)?;
        let claim =
            Claim { client_id, labels: arguments.labels.iter().cloned().collect(), fleet_cluster: None };
        tokio::spawn(agent::run(upstream, claim, identity, totals.clone(), turn));
    }
    Ok(())
}

/// Prints each second what has changed. It gives up at a failure that comes before any agent has enrolled.
async fn narrate(agents: u32, totals: &Totals, mut failed: mpsc::Receiver<CallError>) -> CallError {
    let (mut last_line, mut last_failure) = (String::new(), String::new());
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let [enrolled, ready, downloads] =
            [&totals.enrolled, &totals.ready, &totals.downloads].map(|count| count.load(Ordering::Relaxed));
        let line = format!(
            "{enrolled}/{agents} agents enrolled, {ready} deployments ready, {downloads} downloads verified"
        );
        match std::iter::from_fn(|| failed.try_recv().ok()).take(16).last() {
            Some(error) if enrolled == 0 => return error,
            Some(error) if error.to_string() != last_failure => {
                last_failure = error.to_string();
                eprintln!("warning: {last_failure}");
            }
            _ => {}
        }
        if line != last_line {
            eprintln!("{line}");
            last_line = line;
        }
    }
}
