//! One `pinnace serve` on SQLite, beside the baseline.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use pinnace_tests::Upstream;
use reqwest::Method;
use serde_json::{Value, json};

use super::admin::{Admin, OURS};
use super::crowd::{self, Crowd};
use super::table::{Table, Target};
use super::{Bench, baseline, median, usage, workload};

/// From the last change until memory is read.
pub const SETTLE: Duration = Duration::from_secs(15);
/// Each agent polls once in it.
const IDLE: Duration = Duration::from_secs(298);
const OPERATIONS: [&str; 3] =
    ["Relabelling one cluster", "Reading one Bundle's status", "One page of a list"];

/// Returns the seconds of a change for each agent.
pub fn measure(bench: &Bench, agents: u32, table: &mut Table) -> Result<f64> {
    crowd::check_fit(agents)?;
    eprintln!("{agents} agents on the baseline");
    let bare = baseline::measure(bench, agents)?;

    eprintln!("{agents} agents on one process with SQLite");
    let scratch = tempfile::TempDir::with_prefix("pinnace-bench-")?;
    let mut upstream = Upstream::start(scratch.path(), "")?;
    let (admin, server) = (Admin::new(&upstream.kubectl.kubeconfig)?, upstream.process.id());
    let mut crowd = Crowd::new(&upstream.token("bench", "")?, "");
    workload::create(&admin)?;
    admin.create("ClusterGroup", "canary", json!({"selector": {"matchLabels": {"canary": "yes"}}}))?;
    let all_ready = |agents| workload::await_ready(&admin, agents);
    let mut grow_to = |agents| {
        let seconds = crowd.grow_to(agents)?;
        all_ready(agents).and_then(|()| usage::await_calm(&[server]))?;
        anyhow::Ok((seconds, operations(bench, &admin, server)?))
    };
    let ((_, few), (enrolling, many)) = (grow_to(agents / 10)?, grow_to(agents)?);
    table.add(
        "Enrolling, with ten bundles each",
        f64::from(agents - agents / 10) / enrolling,
        "a second",
        Target::None,
    );
    for ((name, few), many) in OPERATIONS.iter().zip(few).zip(many) {
        let tenth = format!("{} agents", agents / 10);
        table.add(&format!("{name}: CPU"), many.0, "ms", Target::Times(1.5, few.0, &tenth));
        table.add(&format!("{name}: time"), many.1, "ms", Target::Times(1.5, few.1, &tenth));
    }

    let all = [crowd.processes(), vec![server]].concat();
    let change = |bundle: usize, spec: &dyn Fn(usize) -> Value| {
        median(bench.rounds(), |round| {
            usage::await_calm(&all)?;
            admin.roll_out(&workload::name(bundle), spec(round + 1), agents)
        })
    };
    let plain = change(0, &|version| workload::spec(0, version))?;
    table.add(
        "One bundle changes, until all are Ready",
        plain,
        "s",
        Target::Times(2.0, bare.change, "baseline"),
    );
    std::thread::sleep(bench.idle(SETTLE).min(SETTLE));
    let memory = usage::resident(server)?;
    table.add("Memory", memory, "MiB", Target::Times(1.5, bare.mebibytes, "baseline"));
    table.add("Memory for each agent", memory * 1024.0 / f64::from(agents), "KiB", Target::AtMost(45.0));
    table.add("Memory at its peak so far", usage::peak_resident(server)?, "MiB", Target::None);
    let window = bench.idle(IDLE);
    let measure = format!("Idle CPU, over {} s", window.as_secs());
    table.add(&measure, usage::cpu_share(&[server], window), "% of a core", Target::AtMost(2.0));

    let with_values = change(1, &|version| {
        let values =
            json!({"site": "${ .ClusterName }", "region": "${ .ClusterLabels.region }", "version": version});
        json!({"resources": workload::resources(1, version), "helm": {"values": values}})
    })?;
    table.add(
        "A change of files and per-cluster values",
        with_values,
        "s",
        Target::Times(2.0, plain, "plain"),
    );
    let in_turns = change(2, &|version| workload::in_turns(2, version))?;
    table.add(
        "A change in the default partitions, 10% at a time",
        in_turns,
        "s",
        Target::Times(2.0, plain, "plain"),
    );
    super::waves::compare(bench, &admin, &all, agents, table)?;

    usage::await_calm(&all)?;
    let before = [crowd.count("downloads")?, crowd.count("enrolments")?];
    let reconnect = crowd.reconnect(|| upstream.restart(""))?;
    table.add("All reconnect after kill -9", reconnect, "s", Target::Times(2.0, bare.reconnect, "baseline"));
    all_ready(agents).and_then(|()| usage::await_calm(&[upstream.process.id()]))?;
    ensure!(
        [crowd.count("downloads")?, crowd.count("enrolments")?] == before,
        "after the restart, agents have fetched content or enrolled again"
    );
    table.add("Memory after that", usage::resident(upstream.process.id())?, "MiB", Target::None);
    super::overview::measure(bench, &admin, upstream.process.id(), agents, table)?;
    let files = std::fs::read_dir(scratch.path().join("data"))?.flatten().flat_map(|file| file.metadata());
    table.add(
        "Data folder",
        files.map(|file| file.len() as f64).sum::<f64>() / f64::from(1 << 20),
        "MiB",
        Target::None,
    );
    Ok(plain / f64::from(agents))
}

/// The server's CPU and the time that passes, in milliseconds, for one of each of the `OPERATIONS`.
fn operations(bench: &Bench, admin: &Admin, server: u32) -> Result<[(f64, f64); 3]> {
    let first = admin.get(&format!("{OURS}/clusters?limit=1"))?;
    let cluster = first["items"][0]["metadata"]["name"].as_str().context("no cluster has enrolled")?;
    let relabel = |is_canary: bool| {
        admin.patch(
            &format!("{OURS}/clusters/{cluster}"),
            json!({"metadata": {"labels": {"canary": is_canary.then_some("yes")}}}),
        )?;
        let (start, group) = (Instant::now(), format!("{OURS}/clustergroups/canary"));
        // It is done once the group has followed, which is too soon for `until` to tell.
        while admin.get(&group)?["status"]["clusterCount"] != i64::from(is_canary) {
            ensure!(start.elapsed() < super::PATIENCE, "the group does not follow");
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    };
    let read = |path: &str| admin.send(Method::GET, &format!("{OURS}/{path}"), &Value::Null).map(drop);
    let cost = |operation: &dyn Fn(bool) -> Result<()>| {
        let (start, cpu, mut count) = (Instant::now(), usage::cpu_seconds(server)?, 0.0);
        while start.elapsed() < Duration::from_millis(if bench.small { 200 } else { 4000 }) {
            operation(true).and_then(|()| operation(false))?;
            count += 2.0;
        }
        anyhow::Ok((
            1e3 * (usage::cpu_seconds(server)? - cpu) / count,
            1e3 * start.elapsed().as_secs_f64() / count,
        ))
    };
    Ok([cost(&relabel)?, cost(&|_| read("bundles/app-0/status"))?, cost(&|_| read("clusters?limit=500"))?])
}
