//! What an agent counts.

use crate::{Counter, Gauge};

pub static CONNECTED: Gauge<0> =
    Gauge::new("pinnace_agent_connected", "1 if the upstream answered the last poll.", []);
pub static LAST_CONTACT: Gauge<0> =
    Gauge::new("pinnace_agent_last_contact_timestamp_seconds", "When the upstream last answered a poll.", []);
pub static FAILURES: Counter<0> =
    Counter::new("pinnace_agent_sync_failures_total", "Polls and enrolments that failed.", []);
pub static REPAIRS: Counter<0> =
    Counter::new("pinnace_agent_repairs_total", "Objects whose drift was repaired.", []);
pub static DEPLOYMENTS: Gauge<1> = Gauge::new(
    "pinnace_agent_deployments",
    "The deployments that the upstream has ordered, by state.",
    ["state"],
);

pub fn start() {
    CONNECTED.set([], 0);
    [&FAILURES, &REPAIRS].into_iter().for_each(|counter| counter.add([], 0));
}
