//! Bounds what the reports on one subject may cost, however often it changes.

use std::time::Duration;

use tokio::time::Instant;

/// What may be spent at once, in bytes.
const BURST: u32 = 64_000;
const PER_DAY: u32 = 250_000;
/// Beside a report's JSON: the request's and the reply's headers, TLS records and packets.
const OVERHEAD: usize = 700;

fn time_to_earn(bytes: u32) -> Duration {
    Duration::from_secs(86_400) * bytes / PER_DAY
}

#[derive(Clone, Copy)]
pub(crate) struct Ration {
    /// When all that was spent is earned back.
    repaid: Instant,
    is_short: bool,
}

impl Ration {
    pub(crate) fn new() -> Self {
        Self { repaid: Instant::now(), is_short: false }
    }

    /// A report that only takes the warning back is no news, and must not bring it on again.
    pub(crate) fn spend(&mut self, json_bytes: usize, is_news: bool) {
        let cost = time_to_earn(u32::try_from(json_bytes + OVERHEAD).unwrap_or(PER_DAY));
        self.is_short = self.is_short();
        self.repaid = self.repaid.max(Instant::now()) + cost;
        // Early enough that a report which says so still goes at once.
        self.is_short |= is_news && self.debt() + cost > time_to_earn(BURST);
    }

    fn debt(&self) -> Duration {
        self.repaid.saturating_duration_since(Instant::now())
    }

    /// Until the next report may go.
    pub(crate) fn wait(&self) -> Duration {
        self.debt().saturating_sub(time_to_earn(BURST))
    }

    /// Until it is no longer short, if nothing more is spent.
    pub(crate) fn recovery(&self) -> Option<Duration> {
        self.debt().checked_sub(time_to_earn(BURST * 3 / 4)).filter(|left| self.is_short && !left.is_zero())
    }

    pub(crate) fn is_short(&self) -> bool {
        self.recovery().is_some()
    }
}
