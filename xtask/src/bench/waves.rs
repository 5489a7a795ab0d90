//! A change in the default waves, beside the same change to all clusters at once.

use anyhow::Result;
use pinnace_tests::Upstream;

use super::admin::Admin;
use super::crowd::{self, Crowd};
use super::table::{Table, Target};
use super::{Bench, middle, usage, workload};

/// One that no other measurement changes.
const BUNDLE: usize = 3;

/// The comparison alone, on a fleet of its own.
pub fn measure(bench: &Bench, agents: u32, table: &mut Table) -> Result<()> {
    crowd::check_fit(agents)?;
    eprintln!("{agents} agents on one process with SQLite");
    let scratch = tempfile::TempDir::with_prefix("pinnace-bench-")?;
    let upstream = Upstream::start(scratch.path(), "")?;
    let admin = Admin::new(&upstream.kubectl.kubeconfig)?;

    let mut crowd = Crowd::new(&upstream.token("bench", "")?, "");
    workload::create(&admin)?;
    crowd.grow_to(agents)?;
    workload::await_ready(&admin, agents)?;

    let processes = [crowd.processes(), vec![upstream.process.id()]].concat();
    compare(bench, &admin, &processes, agents, table)
}

/// The two ways alternate, so that a machine whose speed drifts favours neither.
pub fn compare(
    bench: &Bench,
    admin: &Admin,
    processes: &[u32],
    agents: u32,
    table: &mut Table,
) -> Result<()> {
    let change = |spec| {
        usage::await_calm(processes)?;
        admin.roll_out(&workload::name(BUNDLE), spec, agents)
    };

    let mut at_once = Vec::new();
    let mut in_waves = Vec::new();
    for round in 0..bench.rounds() {
        at_once.push(change(workload::spec(BUNDLE, 2 * round + 1))?);
        in_waves.push(change(workload::in_waves(BUNDLE, 2 * round + 2))?);
    }

    let target = Target::Times(2.0, middle(at_once), "all at once");
    table.add("A change in the default waves", middle(in_waves), "s", target);
    Ok(())
}
