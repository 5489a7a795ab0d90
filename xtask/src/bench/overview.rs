//! What it costs to look at the whole fleet, beside listing its Clusters as kubectl does.

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::Value;

use super::admin::{Admin, OURS};
use super::table::{Table, Target};
use super::{Bench, median, timed, usage, workload};

/// The upstream must not have been asked for its status yet.
pub fn measure(bench: &Bench, admin: &Admin, server: u32, agents: u32, table: &mut Table) -> Result<()> {
    let (before, ask) = (usage::resident(server)?, |path: &str| {
        timed(|| admin.send(Method::GET, path, &Value::Null).map(drop))
    });
    let first = ask("/pinnace/v1/status")?;
    usage::await_calm(&[server])?;
    table.add("Memory that the overview adds", usage::resident(server)? - before, "MiB", Target::None);
    ensure!(
        admin.get("/pinnace/v1/status")?["clusters"]["ready"] == agents,
        "the status does not count all as ready"
    );
    let listing = timed(|| {
        let mut token = Some(String::new());
        while let Some(next) = token {
            token = admin.get(&format!("{OURS}/clusters?limit=500&continue={next}"))?["metadata"]["continue"]
                .as_str()
                .map(String::from);
        }
        Ok(())
    })?;
    let (beside, bundle) = (Target::Beside(1e3 * listing, "listing the Clusters"), workload::name(0));
    table.add("The first status", 1e3 * first, "ms", beside);
    let layout = admin.get("/pinnace/v1/map?label=region")?["layout"].take();
    for (measure, path) in [
        ("A later status", "/pinnace/v1/status".into()),
        (
            "An update of the map",
            format!("/pinnace/v1/map?label=region&layout={}", layout.as_str().unwrap_or_default()),
        ),
        (
            "Explaining a bundle over all clusters",
            format!("/pinnace/v1/namespaces/fleet-default/explain/{bundle}"),
        ),
        ("A scrape", "/metrics".into()),
    ] {
        table.add(measure, 1e3 * median(bench.rounds(), |_| ask(&path))?, "ms", beside);
    }
    Ok(())
}
