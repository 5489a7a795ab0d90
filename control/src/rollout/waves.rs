//! The size of waves, which is how a change spreads unless `maxUnavailable` is set.
//!
//! A wave is not stored. It follows from how the clusters fare that have the change, so a restart loses nothing.

const SMALLEST_WAVE: i64 = 3;
/// How many clusters a wave has for each one that is ready.
const GROWTH: i64 = 4;
/// One site in this many may fail for reasons of its own.
const OWN_FAILURES: i64 = 50;

/// How a change has fared so far.
#[derive(Clone, Copy, Debug)]
pub(super) struct Evidence {
    /// All of the bundle's.
    pub clusters: i64,
    /// Those that have the change, and work with it.
    pub ready: i64,
    /// Those that have it and are not ready, whether they have failed, are still at it or say nothing.
    pub not_ready: i64,
}

impl Evidence {
    pub(super) fn first_wave(self) -> i64 {
        SMALLEST_WAVE.max(self.clusters / 100)
    }

    /// How many sites of the fleet may be failing whatever the change.
    pub(super) fn own_failures(self) -> i64 {
        (self.clusters + OWN_FAILURES - 1) / OWN_FAILURES
    }

    /// How many clusters a wave need not wait for.
    pub(super) fn tolerance(self) -> i64 {
        self.own_failures().max((self.ready + 9) / 10)
    }

    pub(super) fn is_favourable(self) -> bool {
        self.ready > 0 && self.not_ready <= self.tolerance()
    }

    /// How many more may get the change now. A wave that is filled leaves no room until most of it is ready.
    pub(super) fn room(self) -> i64 {
        let mut limit = self.first_wave();
        if self.is_favourable() {
            limit = limit.max(GROWTH * self.ready).max(self.tolerance() + 1);
        }
        limit - self.not_ready
    }
}

/// How many clusters of a partition may fail without holding the next, of the `tried` that have the version. It is a
/// tenth. That rounds up only in a fleet so large that a site may be expected to fail for its own reasons.
pub(super) fn partition_tolerance(tried: i64, clusters: i64) -> i64 {
    if clusters >= OWN_FAILURES { (tried + 9) / 10 } else { tried / 10 }
}
