//! Replicas on PostgreSQL: a change, and then changes that each lose a process halfway.
//!
//! Each replica has a loopback address of its own, and agents pick among them as they would among a name's addresses.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pinnace_tests::{Postgres, Process, command, free_port, run};

use super::admin::Admin;
use super::crowd::{self, Crowd};
use super::table::{Table, Target};
use super::{Bench, median, timed, until, usage, workload};

/// The first ones can lead. The rest serve agents alone.
const FULL: usize = 2;
/// As `docs/replicas.md` advises.
const SETTINGS: &str = "-c shared_buffers=512MB -c max_wal_size=4GB";
/// How long what was killed stays away.
const ABSENCE: Duration = Duration::from_secs(2);

struct Site {
    database: Postgres,
    folder: PathBuf,
    /// For agents, and for admins.
    ports: [u16; 2],
}

fn address(replica: usize) -> String {
    format!("127.0.0.{}", replica + 2)
}

impl Site {
    fn start(&self, replica: usize) -> Result<Process> {
        let (address, [agents, admins]) = (address(replica), self.ports);
        let role = if replica < FULL {
            format!("--data data{replica} --admin-listen {address}:{admins}")
        } else {
            "--agents-only".into()
        };
        let flags = format!("serve --listen {address}:{agents} --url https://localhost:{agents} {role}");
        let mut serve = command("pinnace")?;
        serve
            .current_dir(&self.folder)
            .env("PINNACE_DATABASE_URL", self.database.url())
            .args(flags.split(' '));
        let mut process = Process::start(&mut serve, &self.folder.join(format!("serve{replica}.log")))?;
        process.await_log("agents connect to").map(|_| process)
    }

    fn kubeconfig(&self, replica: usize) -> PathBuf {
        self.folder.join(format!("data{replica}/admin.kubeconfig"))
    }
}

fn replicas_memory() -> f64 {
    usage::started("pinnace").into_iter().flat_map(usage::resident).sum()
}

fn database_memory() -> f64 {
    usage::proportional(&usage::started("postgres"))
}

/// Also returns the most that replicas and database took meanwhile, in GiB.
fn with_peak<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    usage::peak_during(Duration::from_secs(2), || (replicas_memory() + database_memory()) / 1024.0, work)
}

/// `reference` is the seconds of a change for each agent on one process.
pub fn measure(bench: &Bench, agents: u32, reference: f64, table: &mut Table) -> Result<()> {
    let (outcome, peak) = with_peak(|| Ok(run_fleet(bench, agents, reference, table)))?;
    table.add("Replicas and database: peak, with enrolling and the kills", peak, "GiB", Target::None);
    outcome
}

fn run_fleet(bench: &Bench, agents: u32, reference: f64, table: &mut Table) -> Result<()> {
    let count = (agents.div_ceil(crowd::per_process()) as usize).max(FULL + 1);
    eprintln!("{agents} agents on {count} replicas with PostgreSQL");
    let scratch = tempfile::TempDir::with_prefix("pinnace-bench-")?;
    let mut site = Site {
        database: Postgres::start(SETTINGS)?,
        folder: scratch.path().into(),
        ports: [free_port()?, free_port()?],
    };
    let mut replicas = (0..count).map(|replica| site.start(replica)).collect::<Result<Vec<_>>>()?;
    let leads = |replica: &Process| replica.log().contains("this replica leads");
    let leader = until(|| replicas.iter().position(leads).context("no replica leads"))?;
    let (admin, values) = (Admin::new(&site.kubeconfig(FULL - 1 - leader))?, site.folder.join("values.yaml"));
    let token = run(
        command("pinnace")?.env("KUBECONFIG", site.kubeconfig(0)).args(["token", "create", "bench"]),
        "",
    )?;
    std::fs::write(&values, token.ok()?)?;
    workload::create(&admin)?;
    let all_ready = || workload::await_ready(&admin, agents);

    let mut crowd =
        Crowd::new(&values, &format!("--address {}", Vec::from_iter((0..count).map(address)).join(",")));
    let enrolling = crowd.grow_to(agents)?;
    table.add(
        "Replicas: enrolling, with ten bundles each",
        f64::from(agents) / enrolling,
        "a second",
        Target::None,
    );
    all_ready()?;
    let ids: Vec<_> = replicas.iter().map(Process::id).collect();
    let (change, peak) = with_peak(|| {
        median(bench.rounds(), |round| {
            usage::await_calm(&ids)?;
            admin.roll_out(&workload::name(0), workload::spec(0, round + 1), agents)
        })
    })?;
    table.add(&format!("{agents} agents, {count} replicas: one bundle changes"), change, "s", Target::None);
    let per_agent = 1e6 * change / f64::from(agents);
    table.add(
        "Replicas: that time for each agent",
        per_agent,
        "us",
        Target::Times(2.0, 1e6 * reference, "one process"),
    );
    table.add("Replicas and database: peak in those changes", peak, "GiB", Target::AtMost(6.0));
    usage::await_calm(&ids)?;
    let in_turns = admin.roll_out(
        &workload::name(workload::BUNDLES - 1),
        workload::in_turns(workload::BUNDLES - 1, 1),
        agents,
    )?;
    table.add(
        "Replicas: a change in the default partitions, 10% at a time",
        in_turns,
        "s",
        Target::Times(2.0, change, "plain"),
    );
    table.add("Replicas: memory after that", replicas_memory(), "MiB", Target::None);
    table.add("Database: memory after that", database_memory(), "MiB", Target::None);
    table.add(
        "Database: size",
        site.database.sql("SELECT pg_database_size('pinnace') >> 20")?.parse()?,
        "MiB",
        Target::None,
    );

    for (bundle, (what, victim)) in
        (1..).zip([("a replica", Some(FULL)), ("the leader", Some(leader)), ("the database", None)])
    {
        usage::await_calm(&Vec::from_iter(replicas.iter().map(Process::id)))?;
        let ([downloads, enrolments], name) =
            ([crowd.count("downloads")?, crowd.count("enrolments")?], workload::name(bundle));
        let mut fetched = 0;
        let seconds = timed(|| {
            admin.publish(&name, workload::spec(bundle, 1))?;
            crowd.await_count("downloads", downloads + u64::from(agents) / 4)?;
            fetched = crowd.count("downloads")? - downloads;
            match victim {
                Some(replica) => replicas[replica].kill(),
                None => site.database.kill(),
            }
            std::thread::sleep(ABSENCE);
            match victim {
                Some(replica) => replicas[replica] = site.start(replica)?,
                None => site.database.start_again()?,
            }
            admin.await_ready(&name, agents)
        })?;
        crowd.await_count("connected", agents.into()).and_then(|()| all_ready())?;
        crowd.await_count("downloads", downloads + u64::from(agents))?;
        ensure!(
            [crowd.count("downloads")?, crowd.count("enrolments")?]
                == [downloads + u64::from(agents), enrolments],
            "after killing {what}, agents have fetched content twice or enrolled again"
        );
        let share = 100 * fetched / u64::from(agents);
        table.add(
            &format!("A change, killing {what} when {share}% have it"),
            seconds,
            "s",
            Target::Beside(change, "undisturbed"),
        );
    }
    Ok(())
}
