//! What one process of the upstream counts.

use crate::{Counter, Gauge, Timer};

pub static LEADER: Gauge<0> = Gauge::new("pinnace_leader", "1 while this process runs the controllers.", []);
pub static CONTROLLER_FAILURES: Counter<1> = Counter::new(
    "pinnace_controller_failures_total",
    "How often a controller had to start over.",
    ["controller"],
);
pub static STEP: Timer = Timer::new(
    "pinnace_control_step_seconds",
    "How long it takes to decide on a batch of changes, and to store that.",
    [],
);
pub static TRANSACTION: Timer =
    Timer::new("pinnace_transaction_seconds", "How long a write takes, the wait for its turn included.", []);
pub static DATABASE_ERRORS: Counter<1> =
    Counter::new("pinnace_database_errors_total", "Failed database operations.", ["cause"]);
pub static ENROLMENTS: Counter<0> =
    Counter::new("pinnace_enrolments_total", "Clusters that a token has let in.", []);
pub static REPORTS: Counter<0> =
    Counter::new("pinnace_reports_total", "Status reports that were stored.", []);
pub static REFUSALS: Counter<1> =
    Counter::new("pinnace_refusals_total", "Agents' requests that were refused.", ["reason"]);
pub static LOGIN_FAILURES: Counter<0> = Counter::new(
    "pinnace_admin_login_failures_total",
    "Admins' requests with a wrong, expired or revoked credential.",
    [],
);
pub static MIRROR_CONNECTED: Gauge<0> = Gauge::new(
    "pinnace_mirror_connected",
    "On the leader: 1 while it follows the management cluster, and 0 while it cannot.",
    [],
);
pub static MIRROR_BACKLOG: Gauge<0> =
    Gauge::new("pinnace_mirror_backlog", "Objects that may need a write to the management cluster.", []);
pub static MIRROR_WRITES: Counter<0> =
    Counter::new("pinnace_mirror_writes_total", "Writes that were sent to the management cluster.", []);

/// Makes the series that alerts depend on.
pub fn start() {
    LEADER.set([], 0);
    ["full", "other"].into_iter().for_each(|cause| DATABASE_ERRORS.add([cause], 0));
    ["Overloaded", "Unavailable"].into_iter().for_each(|reason| REFUSALS.add([reason], 0));
    [&ENROLMENTS, &REPORTS, &LOGIN_FAILURES].into_iter().for_each(|counter| counter.add([], 0));
}
