//! Finds the agent's memory limit, and gives back to the system what a render needed for a moment.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pinnace_render::memory::{Shortage, ensure, weigh_text};

const INTERVAL: Duration = Duration::from_secs(15);
/// How often values are in memory at once, on their way to Helm.
const VALUES_COPIES: usize = 4;
/// Values up to this size are read however little memory is free, since a removal needs its options too.
const SMALL_VALUES_BYTES: usize = 16 << 10;

/// The system's allocator would keep most of what a render has freed.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The allocator does so by itself only in the course of further work, which an idle agent has none of.
pub async fn give_back() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    loop {
        tokio::time::sleep(INTERVAL).await;
        collect();
    }
}

pub fn collect() {
    mimalloc::collect(true);
}

/// For the YAML or JSON of values, before it is parsed.
pub fn ensure_room_for_values(text: &[u8], step: &str) -> Result<(), Shortage> {
    if text.len() <= SMALL_VALUES_BYTES {
        return Ok(());
    }
    ensure(weigh_text(text).bytes.saturating_mul(VALUES_COPIES), step)
}

/// Reads a size as Kubernetes writes it, such as `320Mi`.
pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    let units = [("Ki", 1 << 10), ("Mi", 1 << 20), ("Gi", 1 << 30), ("", 1)];
    let bytes = units.into_iter().find_map(|(suffix, unit)| {
        let count: u64 = text.strip_suffix(suffix)?.parse().ok()?;
        Some(usize::try_from(count.saturating_mul(unit)).unwrap_or(usize::MAX))
    });
    bytes.filter(|bytes| *bytes > 0).ok_or("a size is a number of bytes, or such as 320Mi or 1Gi")
}

/// The configured limit, or that of a control group around the agent if that is lower.
pub fn limit(configured: usize) -> usize {
    let membership = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let files = limit_files(&membership).into_iter();
    let limits = files.filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok());
    limits.fold(configured, usize::min)
}

/// The files with the limits of the process's control group and of those above it, in either version of cgroups.
fn limit_files(membership: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for line in membership.lines() {
        let (root, name, group) = match Vec::from_iter(line.splitn(3, ':'))[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        files.extend(groups.map(|group| Path::new(root).join(group).join(name)));
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_bytes_or_has_a_binary_unit() {
        assert_eq!(["335544320", "320Mi"].map(parse_size), [Ok(320 << 20); 2]);
        assert!(["", "0", "320MB", "-1"].map(parse_size).iter().all(Result::is_err));
    }

    #[test]
    fn every_control_group_around_the_agent_counts() {
        let expected = [
            "/sys/fs/cgroup/memory/memory.limit_in_bytes",
            "/sys/fs/cgroup/pod/agent/memory.max",
            "/sys/fs/cgroup/pod/memory.max",
            "/sys/fs/cgroup/memory.max",
        ];
        assert_eq!(limit_files("5:pids:/a\n4:memory:/\n0::/pod/agent\n"), expected.map(PathBuf::from));
    }
}
