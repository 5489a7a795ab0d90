//! The demo's simulated clusters, which give the status and the web page something to show.

use std::path::Path;

use anyhow::{Result, ensure};
use pinnace_tests::{Process, Upstream, command, eventually};
use serde_json::{Value, json};

use super::pinnace;

pub const SIZE: u32 = 500;
const FAULT: &str = "needs-newer-hardware";

fn apply(upstream: &Upstream, folder: &Path, name: &str, options: &Value, version: u32) -> Result<()> {
    let directory = folder.join(name);
    std::fs::create_dir_all(&directory)?;
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"version": version.to_string()}});
    std::fs::write(directory.join("settings.yaml"), object.to_string())?;
    std::fs::write(directory.join("fleet.yaml"), options.to_string())?;
    upstream.apply(name, &directory, "-l simulated=true")?.ok().map(drop)
}

fn await_status(upstream: &Upstream, subject: &str, pointer: &str, expected: Value) -> Result<()> {
    eventually(|| {
        let status: Value = serde_json::from_str(&pinnace(upstream, &format!("status {subject} -o json"))?)?;
        ensure!(status.pointer(pointer) == Some(&expected), "{pointer} of the status is not {expected} yet");
        Ok(())
    })
}

pub fn start(upstream: &Upstream, folder: &Path) -> Result<Process> {
    let partition =
        |region: &str| json!({"name": region, "clusterSelector": {"matchLabels": {"region": region}}});
    let strategy = json!({"maxUnavailable": "20%", "soakTime": "2m", "partitions": (["north", "east", "south", "west"].map(partition))});
    let old = json!({"name": "old-hardware", "clusterSelector": {"matchLabels": {"hardware": "old"}}, "helm": {"values": {"scanner": FAULT}}});
    apply(upstream, folder, "till", &json!({"targetCustomizations": [old]}), 1)?;
    apply(upstream, folder, "signage", &json!({}), 1)?;

    let flags = format!(
        "--agents {SIZE} --label simulated=true --label-mix region=north,east,south,west --label-mix hardware=new:24,old --fail-on {FAULT} --apply-delay 0s..2s"
    );
    let mut simulator = command("pinnace-sim")?;
    simulator.arg("--bootstrap").arg(upstream.token("crowd", "")?).args(flags.split(' '));
    let process = Process::start(&mut simulator, &folder.join("simulator.log"))?;
    await_status(upstream, "signage", "/counts/ready", SIZE.into())?;
    apply(upstream, folder, "signage", &json!({"rolloutStrategy": strategy}), 2)?;
    await_status(upstream, "signage", "/rollout/phase", "Soaking".into()).map(|()| process)
}
