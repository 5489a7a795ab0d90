//! Keeps this process and the tools that it starts under one memory limit.
//!
//! Each costly step asks for room before it spends any. What is in use is measured rather than
//! counted, so all that else goes on in the process is allowed for. Without a limit, every step has room.

mod weight;

use std::sync::OnceLock;

pub use weight::{Weight, weigh_text, weigh_value};

/// One part in so many is kept free, for repairs meanwhile and for what a tool takes between two looks.
const RESERVE: usize = 10;

static LIMIT: OnceLock<usize> = OnceLock::new();

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "{step} needs more than the {} MiB of memory that are free under the agent's limit of {} MiB; \
     split the bundle, or raise resources.limits.memory (without the chart, --memory-limit)",
    .free >> 20,
    .limit >> 20
)]
pub struct Shortage {
    step: String,
    free: usize,
    limit: usize,
}

/// Only the first call counts.
pub fn set_limit(bytes: usize) {
    let _ = LIMIT.set(bytes);
}

/// How much more may be spent now. None without a limit.
pub fn free() -> Option<usize> {
    let limit = LIMIT.get()?;
    Some((limit - limit / RESERVE).saturating_sub(status_field("self", "VmRSS:")))
}

/// `step` starts the error's sentence, as in "reading its files".
pub fn ensure(bytes: usize, step: &str) -> Result<(), Shortage> {
    match LIMIT.get().zip(free()) {
        Some((&limit, free)) if bytes > free => Err(Shortage { step: step.into(), free, limit }),
        _ => Ok(()),
    }
}

/// For a running child. Its code is left out, since the kernel can drop that and read it again.
pub(crate) fn ensure_child(id: u32, name: &str) -> Result<(), Shortage> {
    if LIMIT.get().is_none() {
        return Ok(());
    }
    ensure(status_field(&id.to_string(), "RssAnon:"), name)
}

/// In bytes, and 0 on a system that does not say.
fn status_field(process: &str, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    let kibibytes = line.and_then(|line| line.split_whitespace().next()?.parse::<usize>().ok());
    kibibytes.unwrap_or(0) << 10
}
