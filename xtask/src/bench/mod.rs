//! The benchmarks. Each figure stands beside its baseline or peer from the same run. `docs/performance.md` has the method.

mod admin;
mod agent;
mod baseline;
mod crowd;
mod edge;
mod fleet;
mod overview;
mod replicas;
mod single;
mod table;
mod usage;
mod versus;
mod waves;
mod workload;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use pinnace_tests::Hopeless;

use self::table::Table;

const PATIENCE: Duration = Duration::from_mins(30);

#[derive(clap::Args)]
pub struct Bench {
    #[command(subcommand)]
    subject: Subject,
    /// Run small, briefly and on debug builds, only to see that it works. The figures mean nothing
    #[arg(long, global = true)]
    pub small: bool,
    /// Measure the programs in this folder, and build none
    #[arg(long, global = true, value_name = "DIR")]
    pub programs: Option<PathBuf>,
    /// Cut the waits for idle figures to this many seconds, which the table then says
    #[arg(long, global = true, value_name = "SECONDS")]
    idle: Option<u64>,
}

#[derive(clap::Subcommand)]
enum Subject {
    /// One process on SQLite beside a bare server, and then replicas on PostgreSQL
    Upstream {
        /// How many agents for the one process
        #[arg(long, value_name = "N", default_value = "18000", value_parser = clap::value_parser!(u32).range(10..))]
        agents: u32,
        /// How many for the replicas, or 0 to leave them out
        #[arg(long, value_name = "N", default_value = "100000")]
        replicated: u32,
        /// How many for the comparison with Fleet, which needs FLEET_BIN_DIR
        #[arg(long, value_name = "N", default_value = "500", value_parser = clap::value_parser!(u32).range(1..))]
        beside_fleet: u32,
        /// Only compare the default waves with all at once, on the one process
        #[arg(long)]
        only_waves: bool,
    },
    /// The agent on a real API server, beside kubectl and, with FLEET_BIN_DIR, Fleet's agent
    Agent,
}

impl Bench {
    fn idle(&self, full: Duration) -> Duration {
        self.idle.or(self.small.then_some(3)).map_or(full, Duration::from_secs)
    }

    pub fn run(self) -> Result<()> {
        let mut table = Table::start(self.small)?;
        let outcome = match self.subject {
            Subject::Upstream { agents, only_waves: true, .. } => {
                waves::measure(&self, self.size(agents), &mut table)
            }
            Subject::Upstream { agents, replicated, beside_fleet, .. } => {
                self.upstream([agents, replicated, beside_fleet], &mut table)
            }
            Subject::Agent => agent::measure(&self, &mut table),
        };
        table.print();
        outcome
    }

    fn upstream(&self, sizes: [u32; 3], table: &mut Table) -> Result<()> {
        let [agents, replicated, beside_fleet] = sizes.map(|size| self.size(size));
        let per_agent = single::measure(self, agents, table)?;
        if replicated > 0 {
            replicas::measure(self, replicated, per_agent, table)?;
        }
        versus::measure(self, beside_fleet, table)
    }

    fn size(&self, wished: u32) -> u32 {
        if self.small { wished.min(100) } else { wished }
    }

    /// How often a change is made, for the median.
    fn rounds(&self) -> usize {
        if self.small { 1 } else { 3 }
    }
}

/// Like `eventually`, but it looks often, since the wait is what is measured, and waits long.
/// Looking takes CPU from what is measured, so a long wait is timed only to half a percent.
fn until<T>(mut check: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match check() {
            Err(error) if start.elapsed() < PATIENCE && !error.is::<Hopeless>() => {
                std::thread::sleep(Duration::from_millis(25).max(start.elapsed() / 200))
            }
            outcome => return outcome,
        }
    }
}

/// In seconds.
fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    work().map(|_| start.elapsed().as_secs_f64())
}

fn median(rounds: usize, measure: impl FnMut(usize) -> Result<f64>) -> Result<f64> {
    (0..rounds).map(measure).collect::<Result<_>>().map(middle)
}

fn middle(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied().unwrap_or(f64::NAN)
}
