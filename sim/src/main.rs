//! `pinnace-sim`: many agents in one process, each with its own TLS connection.

mod agent;
mod behaviour;
mod cluster;
mod progress;
mod saved;
mod totals;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use parking_lot::Mutex;
use pinnace_crds::{Digest, duration};
use pinnace_protocol::{Bootstrap, Credential, Identity, Probe, Route};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::behaviour::Behaviour;
use crate::cluster::Shelf;
use crate::saved::{Entry, Log};
use crate::totals::{Timing, Totals};

/// Without --ramp: how many agents wait for their first answer at once.
const AT_ONCE: usize = 256;
/// How long a saved agent counts among those.
const RESUMING: Duration = Duration::from_millis(500);
const SPARE_DESCRIPTORS: u64 = 64;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Simulates many agents against a Pinnace upstream. They enrol, poll, fetch and verify content,
/// and report. Nothing is applied anywhere.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The values that `pinnace token create` printed
    #[arg(long, value_name = "FILE", env = "PINNACE_BOOTSTRAP")]
    bootstrap: PathBuf,
    /// How many agents to run
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), env = "PINNACE_AGENTS")]
    agents: u32,
    /// How many agents start each second [default: as many as the upstream takes]
    #[arg(long, value_name = "PER_SECOND", value_parser = parse_ramp, env = "PINNACE_RAMP")]
    ramp: Option<f64>,
    /// Starts each client ID. A later run with the same prefix and token resumes the same Clusters [default: a random one]
    #[arg(long, value_name = "TEXT", env = "PINNACE_PREFIX")]
    prefix: Option<String>,
    /// Keep the agents' identities here, so that a later run is the same fleet, also after rotations or without the token
    #[arg(long, value_name = "FILE", env = "PINNACE_STATE")]
    state: Option<PathBuf>,
    /// An address for the host in the values' URL, in place of DNS. Repeat it to spread the agents over replicas
    #[arg(long = "address", value_name = "IP", value_delimiter = ',', env = "PINNACE_ADDRESS")]
    addresses: Vec<IpAddr>,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, env = "PINNACE_DURATION")]
    duration: Option<Duration>,
    /// text on standard error, or lines of json on standard output
    #[arg(long, value_name = "STYLE", default_value = "text", env = "PINNACE_PROGRESS")]
    progress: progress::Style,
    /// At the end, write counts and percentiles here as JSON, or to standard output for -
    #[arg(long, value_name = "FILE", env = "PINNACE_REPORT")]
    report: Option<PathBuf>,
    #[command(flatten)]
    behaviour: Behaviour,
}

fn parse_ramp(text: &str) -> Result<f64, &'static str> {
    behaviour::parse_rate(text)
        .ok()
        .filter(|rate| *rate >= 0.01)
        .ok_or("it must be a number from 0.01 to 1000000")
}

/// What the agents share.
struct Fleet {
    agents: u32,
    prefix: String,
    bootstrap: Bootstrap,
    behaviour: Behaviour,
    probe: Arc<Probe>,
    totals: Arc<Mutex<Totals>>,
    shelf: Mutex<Shelf>,
    log: Option<Mutex<Log>>,
}

#[tokio::main]
async fn main() -> ExitCode {
    run(Arguments::parse())
        .await
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run(arguments: Arguments) -> Result<()> {
    let Arguments {
        bootstrap,
        agents,
        ramp,
        prefix,
        state,
        addresses,
        duration,
        progress,
        report,
        behaviour,
    } = arguments;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    claim_descriptors(agents)?;
    let bootstrap = Bootstrap::load(&bootstrap, None)?;
    ensure!(
        addresses.is_empty() || bootstrap.names_a_host(),
        "--address stands in for a name's addresses, and {} has no name",
        bootstrap.url
    );
    let (prefix, log, entries) = identities(prefix, state.as_deref())?;
    // Opened now, so that a long run does not end in a path that cannot be written.
    let report = report
        .map(|path| open_report(&path).with_context(|| format!("cannot write {}", path.display())))
        .transpose()?;
    let totals = Arc::new(Mutex::new(Totals::new()));
    let probe = Arc::new(probe(addresses, totals.clone()));
    let fleet = Arc::new(Fleet {
        agents,
        prefix,
        bootstrap,
        behaviour,
        probe,
        totals,
        shelf: Mutex::default(),
        log: log.map(Mutex::new),
    });

    let mut tasks = JoinSet::new();
    tokio::select! {
        Err(error) = start(&fleet, ramp, entries, &mut tasks) => return Err(error),
        error = progress::narrate(&fleet, progress) => return Err(error),
        () = sleep(duration.unwrap_or(Duration::MAX)) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    let summary = fleet.totals.lock().report(agents);
    progress::finish(&fleet, progress)?;
    report.into_iter().try_for_each(|mut out| writeln!(out, "{summary:#}")).context("cannot write the report")
}

fn claim_descriptors(agents: u32) -> Result<()> {
    let (limit, needed) = (getrlimit(Resource::Nofile), u64::from(agents) + SPARE_DESCRIPTORS);
    if let Some(most) = limit.maximum.filter(|most| *most < needed) {
        bail!(
            "{agents} agents need {needed} file descriptors, and this process may have only {most}; \
             raise `ulimit -Hn`, or run several simulators with at most {} agents each",
            most.saturating_sub(SPARE_DESCRIPTORS)
        );
    }
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })
        .context("cannot raise the limit on open files")
}

fn identities(
    wished: Option<String>,
    state: Option<&Path>,
) -> Result<(String, Option<Log>, BTreeMap<u32, Entry>)> {
    let prefix =
        wished.clone().unwrap_or_else(|| format!("sim-{}", Credential::generate().digest().short(6)));
    let Some(path) = state else { return Ok((prefix, None, BTreeMap::new())) };
    let (log, saved) =
        Log::open(path, &prefix).with_context(|| format!("cannot use {} as --state", path.display()))?;
    ensure!(
        wished.is_none_or(|wished| wished == saved.prefix),
        "{} has the agents of the prefix {:?}; leave --prefix out, or use another file",
        path.display(),
        saved.prefix
    );
    Ok((saved.prefix, Some(log), saved.entries))
}

fn open_report(path: &Path) -> std::io::Result<Box<dyn Write>> {
    Ok(if path == Path::new("-") { Box::new(std::io::stdout()) } else { Box::new(File::create(path)?) })
}

fn probe(addresses: Vec<IpAddr>, totals: Arc<Mutex<Totals>>) -> Probe {
    let on_answer = move |route, took| match route {
        Route::Identity => totals.lock().time(Timing::Identity, took),
        Route::Content => totals.lock().time(Timing::Content, took),
        Route::Status => totals.lock().time(Timing::Status, took),
        Route::Poll => {}
    };
    Probe { addresses, on_answer: Box::new(on_answer) }
}

/// It returns only if an agent cannot start.
async fn start(
    fleet: &Arc<Fleet>,
    ramp: Option<f64>,
    mut saved: BTreeMap<u32, Entry>,
    tasks: &mut JoinSet<Result<(), pinnace_protocol::InvalidBootstrap>>,
) -> Result<()> {
    let (turns, began) = (Arc::new(Semaphore::new(AT_ONCE)), Instant::now());
    for agent in 0..fleet.agents {
        let mut turn = None;
        match ramp {
            Some(rate) => sleep_until(began + Duration::from_secs_f64(f64::from(agent) / rate)).await,
            None => turn = Some(turns.clone().acquire_owned().await?),
        }
        // Replicas hold a new process's first poll for some seconds, which is no sign of load.
        if let Some(turn) = turn.take_if(|_| saved.contains_key(&agent)) {
            tokio::spawn(async move {
                sleep(RESUMING).await;
                drop(turn);
            });
        }
        let entry = saved.remove(&agent).unwrap_or_else(|| {
            let secret = format!("{} {}-{agent}", fleet.bootstrap.token.reveal(), fleet.prefix);
            Entry {
                agent,
                identity: Identity::new(Credential::new(Digest::of(secret))),
                position: String::new(),
                deployed: Vec::new(),
            }
        });
        tasks.spawn(agent::run(fleet.clone(), entry, turn));
        tasks.try_join_next().transpose()?.transpose()?;
    }
    tasks.join_next().await.transpose()?.transpose()?;
    Ok(())
}
