//! `pinnace-sim`, as someone who sizes an upstream uses it.

use rustix::process::Signal;

use crate::fixture::*;

/// To all at once, so that simulated failures hold nobody back.
fn publish(hub: &Hub, value: &str) {
    let strategy = ("fleet.yaml", "rolloutStrategy: {maxUnavailable: 100%}");
    hub.send("app", "--all-clusters", &[("a.yaml", &config_map("a", value)), strategy]);
}

fn stop(mut sim: Process, hub: &Hub) -> Value {
    sim.signal(Signal::INT).unwrap();
    assert!(sim.await_exit().unwrap().success(), "{}", sim.log());
    serde_json::from_slice(&std::fs::read(hub.path("report.json")).unwrap()).unwrap()
}

/// Waits for a line of `--progress json` that has at least this count.
#[track_caller]
fn await_count(sim: &Process, field: &str, least: u64) -> Value {
    let find = || {
        sim.log()
            .lines()
            .flat_map(serde_json::from_str::<Value>)
            .find(|line| line[field].as_u64() >= Some(least))
    };
    eventually(|| find().ok_or_else(|| anyhow::anyhow!("{field} stays under {least}: {}", sim.tail())))
        .unwrap()
}

#[test]
fn labels_delays_and_failures_show_on_the_upstream_and_in_the_report() {
    let hub = Hub::new("");
    publish(&hub, "1");
    let sim = hub.simulate(
        "--agents 100 --ramp 50 --label-mix region=eu:3,us --failure-rate 20% --apply-delay 300ms..600ms --progress json --report report.json",
    );
    // Neither can be early, however slow the machine.
    assert!(await_count(&sim, "enrolled", 100)["seconds"].as_f64() >= Some(1.9));
    let in_europe = hub.admin.run("get clusters -l region=eu -o name").unwrap().lines().count();
    assert!((60..90).contains(&in_europe), "{in_europe}");
    let settled = || {
        let summary = hub.admin.get("bundle app").unwrap()["status"]["summary"].take();
        let [ready, failed] = ["ready", "errApplied"].map(|state| summary[state].as_u64().unwrap());
        ensure!(ready + failed == 100, "{summary}");
        Ok(failed)
    };
    eventually(settled).unwrap();
    publish(&hub, "2");
    await_count(&sim, "downloads", 300);
    let failed = eventually(settled).unwrap();
    assert!((8..35).contains(&failed), "{failed}");

    let report = stop(sim, &hub);
    assert_eq!((&report["deploymentsFailed"], &report["errors"]), (&json!(failed), &json!(0)), "{report:#}");
    let times = &report["milliseconds"];
    assert_eq!((&times["rollout"]["count"], &times["content"]["count"]), (&json!(100), &json!(300)));
    let rollout = ["p50", "p90", "p99", "max"].map(|key| times["rollout"][key].as_f64().unwrap());
    assert!(rollout.is_sorted() && rollout[0] >= 300.0 && rollout[0] < rollout[3], "{rollout:?}");
}

#[test]
fn a_new_bundle_counts_as_a_rollout() {
    let hub = Hub::new("");
    publish(&hub, "1");
    let sim = hub.simulate("--agents 5 --progress json --report report.json");
    await_count(&sim, "deploymentsReady", 5);
    let directory = hub.directory(&[("b.yaml", &config_map("b", "1"))]);
    hub.upstream.apply("other", &directory, "--all-clusters --wait").unwrap().ok().unwrap();
    assert_eq!(stop(sim, &hub)["milliseconds"]["rollout"]["count"], 5);
}

#[test]
fn drift_and_churn_reach_the_upstream_and_cost_no_download() {
    let hub = Hub::new("");
    publish(&hub, "1");
    let sim = hub.simulate(
        "--agents 10 --drift-rate 3600 --churn 600 --downtime 1s --progress json --report report.json",
    );
    hub.await_message("app", &["simulated drift"]);
    await_count(&sim, "deploymentsReady", 10);
    await_count(&sim, "restarts", 10);
    let report = stop(sim, &hub);
    assert!(report["drifts"].as_u64() > Some(0) && report["downloads"] == 20, "{report:#}");
    await_names(&hub.admin, "clusterregistrations -l pinnace/reason", &[]);
}

#[test]
fn saved_identities_outlast_a_rotation_a_kill_and_the_token() {
    let hub = Hub::new("");
    let flags = "--agents 5 --state fleet.jsonl --progress json --report report.json";
    let first = hub.simulate(flags);
    await_count(&first, "enrolments", 5);
    assert_has(&refused(run(&mut hub.simulator(flags), "")), &["another simulator is using it"]);
    hub.pinnace("rotate clusters --all").ok().unwrap();
    await_count(&first, "enrolments", 10);
    drop(first);
    hub.admin.run("delete clusterregistrationtoken enrol").unwrap();
    assert_has(
        &refused(run(&mut hub.simulator(&format!("{flags} --prefix other")), "")),
        &["leave --prefix out"],
    );

    let second = hub.simulate(flags);
    publish(&hub, "1");
    await_field(&hub.admin, "bundle app", "/status/display/readyClusters", "5/5");
    assert_eq!(stop(second, &hub)["errors"], 0);
}

#[test]
fn it_refuses_at_once_what_cannot_work() {
    let mut hub = Hub::new("");
    let mut limited = system_command("prlimit").unwrap();
    limited
        .arg("--nofile=1000")
        .arg(program("pinnace-sim").unwrap())
        .args(["--agents", "5000", "--bootstrap"])
        .arg(&hub.bootstrap);
    assert_has(
        &refused(run(&mut limited, "")),
        &["need 5064 file descriptors", "only 1000", "ulimit -Hn", "at most 936"],
    );
    let values = std::fs::read(&hub.bootstrap).unwrap();
    for (flags, why) in [
        ("--report missing/report.json", "cannot write missing/report.json"),
        ("--state enrol.yaml", "not a file that --state wrote"),
        ("--address 127.0.0.2", "has no name"),
    ] {
        assert_has(&refused(run(&mut hub.simulator(&format!("--agents 1 {flags}")), "")), &[why]);
    }
    assert_eq!(std::fs::read(&hub.bootstrap).unwrap(), values);
    await_names(&hub.admin, "clusters", &[]);
    let report = run(&mut hub.simulator("--agents 1 --duration 0s --report -"), "").unwrap().ok().unwrap();
    assert_eq!(serde_json::from_str::<Value>(&report).unwrap()["agents"], 1);
    hub.upstream.process.kill();
    assert_has(&refused(run(&mut hub.simulator("--agents 1 --duration 900ms"), "")), &["refused"]);
}

#[test]
fn an_upstream_out_of_descriptors_turns_agents_away_and_still_serves_admins() {
    let mut hub = Hub::new("");
    hub.upstream.process.kill();
    let (agents, admins) = (hub.upstream.agent_port, hub.upstream.admin_port);
    let mut limited = system_command("prlimit").unwrap();
    limited.current_dir(hub.path("")).arg("--nofile=200").arg(program("pinnace").unwrap());
    limited.args(
        format!("serve --data data --listen 127.0.0.1:{agents} --admin-listen 127.0.0.1:{admins}").split(' '),
    );
    let mut upstream = Process::start(&mut limited, &hub.path("limited.log")).unwrap();
    upstream.await_log("manage it with").unwrap();
    let sim = hub.simulate("--agents 250 --ramp 100 --progress json");
    assert_has(&upstream.await_log("turning agents away").unwrap(), &["150 connections", "ulimit -Hn"]);
    await_count(&sim, "connected", 150);
    publish(&hub, "1");
    await_field(&hub.admin, "bundle app", "/status/display/readyClusters", "150/150");
}
