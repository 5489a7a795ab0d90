//! Slows repairs of an object that someone keeps changing back.

use std::time::Duration;

use tokio::time::Instant;

const FREE_REPAIRS: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// How long an object must be left alone, beyond twice the current wait, for its count to be forgotten.
const PEACE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    repairs: u32,
    last: Option<Instant>,
}

impl Pace {
    fn wait(self) -> Duration {
        self.repairs
            .checked_sub(FREE_REPAIRS)
            .map_or(Duration::ZERO, |extra| Duration::from_secs(1 << extra.min(16)).min(LONGEST_WAIT))
    }

    fn as_of(self, now: Instant) -> Self {
        if self.last.is_some_and(|last| now > last + 2 * self.wait() + PEACE) {
            Self::default()
        } else {
            self
        }
    }

    /// None if a repair may start now.
    pub fn not_before(self, now: Instant) -> Option<Instant> {
        self.last.map(|last| last + self.wait()).filter(|due| *due > now)
    }

    pub fn is_slowed(self, now: Instant) -> bool {
        self.as_of(now).repairs > FREE_REPAIRS
    }

    pub fn count_repair(&mut self, now: Instant) {
        *self = Self { repairs: self.as_of(now).repairs.saturating_add(1), last: Some(now) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tireless_rival_gets_few_repairs_and_peace_restores_the_pace() {
        let (start, mut pace) = (Instant::now(), Pace::default());
        let (mut now, mut repairs) = (start, 0);
        while now < start + Duration::from_secs(3600) {
            pace.count_repair(now);
            repairs += 1;
            now = pace.not_before(now).unwrap_or(now);
        }
        assert_eq!((repairs, pace.is_slowed(now)), (24, true));
        now += Duration::from_secs(3600);
        pace.count_repair(now);
        assert_eq!((pace.not_before(now), pace.is_slowed(now)), (None, false));
    }
}
