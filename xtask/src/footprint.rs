//! Measures the memory of the agent's pod on a real node, Helm and Kustomize included. The chart's limit rests on it.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use pinnace_tests::{Installation, eventually};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(5);
const SETTLE: Duration = Duration::from_secs(10);

/// In MiB, of all the pod's processes. The cgroup's own counters lag by seconds, and would miss Helm.
fn resident(group: &Path) -> Result<f64> {
    let containers = group.read_dir()?.flatten().map(|entry| entry.path().join("cgroup.procs"));
    let processes: String = containers.filter_map(|list| std::fs::read_to_string(list).ok()).collect();
    let kibibytes = |pid: &str| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse::<f64>().ok()
    };
    Ok(processes.lines().filter_map(kibibytes).sum::<f64>() / 1024.0)
}

pub fn measure(images: &Path, bundles: &[PathBuf]) -> Result<()> {
    let site = Installation::start(images)?;
    site.restricted_namespace("pinnace-system")?;
    site.helm("install pinnace-agent charts/pinnace-agent -n pinnace-system -f values.yaml --wait")?;
    let pod = || site.node.kubectl.get("-n pinnace-system pods").map(|mut pods| pods["items"][0].take());
    let uid = pod()?["metadata"]["uid"].as_str().unwrap_or_default().to_owned();
    let group = PathBuf::from(format!("/sys/fs/cgroup/memory/kubepods/burstable/pod{uid}"));
    eventually(|| site.admin.run("wait --for=condition=Ready clusters --all"))?;
    std::thread::sleep(SETTLE);
    println!("{:28} {:>8} {:>10} {:>10}", "Bundle, added in turn", "Objects", "Peak MiB", "After MiB");
    println!("{:28} {:>8} {:>10} {:>10.1}", "none", 0, "", resident(&group)?);

    for bundle in bundles {
        let (name, done) = (bundle.file_name().unwrap_or_default().to_string_lossy(), AtomicBool::new(false));
        let (peak, objects) = std::thread::scope(|scope| {
            let sampler = scope.spawn(|| {
                let samples =
                    std::iter::repeat_with(|| (std::thread::sleep(SAMPLE_INTERVAL), resident(&group)).1);
                samples.take_while(|_| !done.load(Ordering::Relaxed)).flatten().fold(0.0, f64::max)
            });
            let objects = deploy(&site, &name, bundle).inspect(|_| std::thread::sleep(SETTLE));
            done.store(true, Ordering::Relaxed);
            (sampler.join().unwrap_or(f64::NAN), objects)
        });
        println!("{name:28} {:>8} {peak:>10.1} {:>10.1}", objects?, resident(&group)?);
    }
    ensure!(
        pod()?["status"]["containerStatuses"][0]["restartCount"] == 0,
        "the agent has died under the chart's limit"
    );
    Ok(())
}

/// Waits until it is applied, since its pods' images cannot be pulled here. Returns how many objects it has.
fn deploy(site: &Installation, name: &str, bundle: &Path) -> Result<i64> {
    site.apply(name, bundle, "--all-clusters")?.ok()?;
    eventually(|| {
        let found = site.admin.get(&format!("bundledeployments -A -l fleet.cattle.io/bundle-name={name}"))?;
        let status = &found["items"][0]["status"];
        ensure!(status["display"]["deployed"] == "True", "{name} is not applied: {:#}", status["conditions"]);
        Ok(status["resourceCounts"]["desiredReady"].as_i64().unwrap_or(0))
    })
}
