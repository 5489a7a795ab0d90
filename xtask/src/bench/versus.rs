//! Our upstream and Fleet's, each with the same small fleet.
//!
//! Hundreds of Fleet's agents do not fit on one machine. In their place one watch marks each BundleDeployment as
//! applied, which is less work for Fleet than real agents are: they each watch, and fetch content.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};

use anyhow::{Result, ensure};
use pinnace_tests::Upstream;
use serde_json::{Value, json};

use super::admin::Admin;
use super::crowd::Crowd;
use super::fleet::Fleet;
use super::table::{Table, Target};
use super::workload::{self, BUNDLES};
use super::{Bench, median, timed, until, usage};

const REPORTERS: usize = 16;
const API: &str = "/apis/fleet.cattle.io/v1alpha1";

/// Returns the count of reports so far. It all ends with the API server.
fn stand_in_for_agents(admin: &Admin) -> Result<Arc<AtomicU32>> {
    let (events, reports) =
        (admin.watch(&format!("{API}/bundledeployments"), 2 * super::PATIENCE)?, Arc::new(AtomicU32::new(0)));
    let reporter = |_| {
        let ((sender, orders), admin, reports) =
            (mpsc::channel::<(String, Value)>(), admin.clone(), reports.clone());
        std::thread::spawn(move || {
            for (path, version) in orders {
                let status =
                    json!({"status": {"appliedDeploymentID": version, "ready": true, "nonModified": true}});
                reports.fetch_add(u32::from(admin.patch(&path, status).is_ok()), Ordering::Relaxed);
            }
        });
        sender
    };
    let reporters: Vec<_> = (0..REPORTERS).map(reporter).collect();
    std::thread::spawn(move || {
        let (mut known, mut turns) = (HashMap::new(), reporters.iter().cycle());
        for event in events {
            let (metadata, version) =
                (&event["object"]["metadata"], &event["object"]["spec"]["deploymentID"]);
            let [namespace, name] =
                ["namespace", "name"].map(|key| metadata[key].as_str().unwrap_or_default());
            let path = format!("{API}/namespaces/{namespace}/bundledeployments/{name}/status");
            if version.is_string() && known.insert(path.clone(), version.clone()).as_ref() != Some(version) {
                turns.next().map(|reporter| reporter.send((path, version.clone())));
            }
        }
    });
    Ok(reports)
}

/// Fleet then sends a change to all at once, as we do.
fn at_once(mut spec: Value, clusters: u32) -> Value {
    spec["rolloutStrategy"] =
        json!({"maxUnavailable": "100%", "maxUnavailablePartitions": "100%", "maxNew": clusters});
    spec
}

pub fn measure(bench: &Bench, clusters: u32, table: &mut Table) -> Result<()> {
    let scratch = tempfile::TempDir::with_prefix("pinnace-bench-")?;
    let Some(mut fleet) = Fleet::start(&scratch.path().join("fleet"))? else { return Ok(()) };
    eprintln!("{clusters} clusters on Fleet");
    let (admin, (controllers, storage)) = (fleet.admin.clone(), fleet.processes());
    let (reports, all) = (stand_in_for_agents(&admin)?, [&controllers[..], &storage[..]].concat());
    (0..clusters).try_for_each(|number| admin.create("Cluster", &format!("site-{number}"), json!({})))?;
    (0..clusters).try_for_each(|number| fleet.await_namespace(&format!("site-{number}")).map(drop))?;
    admin.create("ClusterGroup", "all", json!({"selector": {}}))?;
    for bundle in 0..BUNDLES {
        admin.create("Bundle", &workload::name(bundle), at_once(workload::spec(bundle, 0), clusters))?;
        admin.await_ready(&workload::name(bundle), clusters)?;
    }
    let theirs = median(bench.rounds(), |round| {
        usage::await_calm(&all)?;
        let goal = reports.load(Ordering::Relaxed) + clusters;
        timed(|| {
            admin.publish(&workload::name(0), workload::spec(0, round + 1))?;
            // Its Bundle's status can stay behind for good, so its time ends with the last report, before ours would.
            until(|| {
                ensure!(reports.load(Ordering::Relaxed) >= goal, "Fleet does not roll the change out");
                Ok(())
            })
        })
    })?;
    usage::await_calm(&all)?;
    let [whole, own] =
        [&all, &controllers].map(|processes| processes.iter().copied().flat_map(usage::resident).sum());
    drop(fleet);

    let upstream = Upstream::start(&scratch.path().join("ours"), "")?;
    let (admin, mut crowd) =
        (Admin::new(&upstream.kubectl.kubeconfig)?, Crowd::new(&upstream.token("bench", "")?, ""));
    workload::create(&admin)?;
    crowd.grow_to(clusters).and_then(|_| workload::await_ready(&admin, clusters))?;
    let ours = median(bench.rounds(), |round| {
        usage::await_calm(&[upstream.process.id()])?;
        admin.roll_out(&workload::name(0), workload::spec(0, round + 1), clusters)
    })?;
    let memory = usage::resident(upstream.process.id())?;
    table.add(
        &format!("{clusters} clusters: one bundle changes"),
        ours,
        "s",
        Target::Beside(theirs, "Fleet"),
    );
    table.add(
        &format!("{clusters} clusters: memory"),
        memory,
        "MiB",
        Target::Beside(whole, "Fleet, API server and etcd"),
    );
    table.add(
        &format!("{clusters} clusters: memory"),
        memory,
        "MiB",
        Target::Beside(own, "Fleet's controllers"),
    );
    Ok(())
}
