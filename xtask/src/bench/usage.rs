//! What processes use, as the kernel counts it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pinnace_tests::{run, system_command};

/// The unit of CPU times in `/proc`, on every architecture that we run on.
const TICKS: f64 = 100.0;
const HEADER_BYTES: f64 = 66.0;

/// From a file under `/proc` that has lines like `VmRSS: 12 kB`.
pub fn mebibytes(file: &str, key: &str) -> Result<f64> {
    let text = std::fs::read_to_string(format!("/proc/{file}"))?;
    let value =
        text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')?.split_whitespace().next());
    Ok(value.with_context(|| format!("/proc/{file} has no {key}"))?.parse::<f64>()? / 1024.0)
}

pub fn resident(process: u32) -> Result<f64> {
    mebibytes(&format!("{process}/status"), "VmRSS")
}

/// The process and its descendants.
fn family(process: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("children"))).collect();
    children.split_whitespace().flat_map(str::parse).flat_map(family).chain([process]).collect()
}

/// The processes of this program among those that we have started.
pub fn started(program: &str) -> Vec<u32> {
    let name = |process: &u32| std::fs::read_to_string(format!("/proc/{process}/comm")).unwrap_or_default();
    family(std::process::id()).into_iter().filter(|process| name(process).trim_end() == program).collect()
}

pub fn resident_with_children(process: u32) -> f64 {
    family(process).into_iter().flat_map(resident).sum()
}

pub fn peak_resident(process: u32) -> Result<f64> {
    mebibytes(&format!("{process}/status"), "VmHWM")
}

/// Memory that they share counts once.
pub fn proportional(processes: &[u32]) -> f64 {
    processes.iter().flat_map(|process| mebibytes(&format!("{process}/smaps_rollup"), "Pss")).sum()
}

/// In user and kernel mode, of all its threads.
pub fn cpu_seconds(process: u32) -> Result<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat"))?;
    let fields = stat.rsplit_once(')').context("a process's statistics cannot be read")?.1.split_whitespace();
    Ok(fields.skip(11).take(2).flat_map(str::parse::<f64>).sum::<f64>() / TICKS)
}

/// As a percentage of one core, over this time from now.
pub fn cpu_share(processes: &[u32], window: Duration) -> f64 {
    let total = || processes.iter().copied().flat_map(cpu_seconds).sum::<f64>();
    let before = total();
    std::thread::sleep(window);
    100.0 * (total() - before) / window.as_secs_f64()
}

/// The bytes so far of each connection, by its own address.
pub struct Traffic(BTreeMap<String, f64>);

/// That of a process to a port on loopback, both ways, with the headers that TCP would have on Ethernet.
pub fn traffic(process: u32, port: u16) -> Result<Traffic> {
    let list = run(
        system_command("ss")?.args(["-tinpHO", "state", "established", "dst", &format!("127.0.0.1:{port}")]),
        "",
    )?
    .ok()?;
    let connection = |line: &str| {
        let count = |key: &str| {
            line.split_whitespace()
                .find_map(|word| word.strip_prefix(key)?.parse::<f64>().ok())
                .unwrap_or(0.0)
        };
        let bytes = count("bytes_sent:")
            + count("bytes_received:")
            + HEADER_BYTES * (count("segs_out:") + count("segs_in:"));
        Some((line.split_whitespace().nth(2)?.into(), bytes))
    };
    Ok(Traffic(
        list.lines()
            .filter(|line| line.contains(&format!("pid={process},")))
            .filter_map(connection)
            .collect(),
    ))
}

impl Traffic {
    pub fn since(&self, earlier: &Self) -> Result<f64> {
        let is_whole = !self.0.is_empty() && earlier.0.keys().all(|address| self.0.contains_key(address));
        ensure!(is_whole, "an agent has closed a connection, whose bytes are then unknown");
        Ok(self.0.values().sum::<f64>() - earlier.0.values().sum::<f64>())
    }
}

/// Waits until they have finished what they were doing.
pub fn await_calm(processes: &[u32]) -> Result<()> {
    super::until(|| {
        ensure!(
            cpu_share(processes, Duration::from_secs(1)) < 5.0 * processes.len() as f64,
            "it never comes to rest"
        );
        Ok(())
    })
}

/// Also returns the highest that `sample` gave meanwhile.
pub fn peak_during<T>(
    interval: Duration,
    sample: impl Fn() -> f64 + Sync,
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, f64)> {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut peak = sample();
            while !is_done.load(Ordering::Relaxed) {
                std::thread::sleep(interval);
                peak = peak.max(sample());
            }
            peak
        });
        let outcome = work();
        is_done.store(true, Ordering::Relaxed);
        Ok((outcome?, sampler.join().unwrap_or(f64::NAN)))
    })
}
