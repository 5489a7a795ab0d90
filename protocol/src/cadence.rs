//! How long the next poll should be held. A longer one costs fewer bytes, until something on the path cuts it.

use std::ops::RangeInclusive;
use std::time::Duration;

/// All is in seconds.
const SHORTEST: u64 = 2;
const DAY: u64 = 86_400;

/// A poll's length, as a flag gives it.
pub fn parse_wait(text: &str) -> Result<Duration, String> {
    let wait = pinnace_crds::duration::parse(text).map_err(|error| error.to_string())?;
    let is_allowed = (Duration::from_secs(SHORTEST)..=crate::MAX_WAIT).contains(&wait);
    is_allowed.then_some(wait).ok_or("it must be from 2s to 5m".into())
}

pub(crate) struct Cadence {
    longest: u64,
    wait: u64,
    /// The length of the last poll that ran its time.
    proven: u64,
    /// When a poll was cut, if none has run its time since.
    suspect: Option<u64>,
    /// A length that is known not to pass.
    limit: Option<u64>,
    /// The polls until a longer one is tried, and how many that was after the last cut.
    rest: u64,
    patience: u64,
}

impl Cadence {
    pub(crate) fn new(first_to_longest: RangeInclusive<Duration>) -> Self {
        let longest = first_to_longest.end().as_secs().max(SHORTEST);
        Self {
            longest,
            wait: first_to_longest.start().as_secs().clamp(SHORTEST, longest),
            proven: 0,
            suspect: None,
            limit: None,
            rest: 0,
            patience: 0,
        }
    }

    pub(crate) fn wait(&self) -> Duration {
        Duration::from_secs(self.wait)
    }

    /// A poll has run its time.
    pub(crate) fn held(&mut self) {
        (self.proven, self.suspect, self.rest) = (self.wait, None, self.rest.saturating_sub(1));
        if self.limit.take_if(|limit| *limit <= self.wait).is_some() {
            self.patience = 0;
        }
        let longer = match self.limit {
            _ if self.rest > 0 => self.wait,
            Some(limit) if self.wait < limit * 7 / 8 => (self.wait + limit).div_ceil(2),
            _ => 2 * self.wait,
        };
        self.wait = longer.min(self.longest);
    }

    /// A poll was ended after this long. A restart of the upstream does that too, so a length that
    /// has worked is given up only after two cuts in a row, at about the same time.
    pub(crate) fn cut(&mut self, after: Duration) {
        let after = after.as_secs().min(self.wait);
        if after < SHORTEST {
            return;
        }
        let is_a_failed_try = self.proven > 0 && after > self.proven;
        let alike = self.suspect.replace(after).filter(|earlier| earlier.abs_diff(after) <= 1 + after / 8);
        if let Some(earlier) = alike.or(is_a_failed_try.then_some(after)) {
            let limit = earlier.max(after).min(self.wait);
            self.shorten(limit, limit - (limit / 12).max(1));
        }
    }

    /// A poll got no answer at all, as when a NAT forgets the connection. That does not tell when.
    /// Any outage does the same, so here too a length that has worked gets a second chance.
    pub(crate) fn lost(&mut self) {
        if (1..self.wait).contains(&self.proven) {
            self.shorten(self.wait, self.proven);
        } else if self.suspect.replace(self.wait).is_some() || self.proven == 0 {
            self.shorten(self.wait, self.wait / 2);
        }
    }

    /// Each try that fails costs a new connection, so the next comes much later. If it was no try,
    /// the path has changed or had a bad moment, and what earlier tries showed no longer counts.
    fn shorten(&mut self, limit: u64, wait: u64) {
        if limit <= self.proven {
            self.patience = 0;
        }
        (self.wait, self.suspect) = (wait.max(SHORTEST), None);
        self.proven = self.proven.min(self.wait);
        self.limit = Some(self.limit.map_or(limit, |known| known.min(limit)));
        self.patience = (self.patience * 8).clamp(4, DAY / self.wait);
        self.rest = self.patience;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::LONGEST_POLL;

    /// A day on a path that ends idle connections after `limit` seconds. Returns how many polls failed.
    fn live_a_day(cadence: &mut Cadence, limit: u64, is_silent: bool) -> usize {
        let (mut time, mut failures) = (0, 0);
        while time < DAY {
            time += cadence.wait;
            failures += usize::from(cadence.wait >= limit);
            match (cadence.wait < limit, is_silent) {
                (true, _) => cadence.held(),
                (false, true) => cadence.lost(),
                (false, false) => cadence.cut(Duration::from_secs(limit)),
            }
        }
        failures
    }

    #[test]
    fn it_settles_close_under_any_limit_and_seldom_tries_again() {
        for (limit, is_silent) in (5..300).flat_map(|limit| [(limit, false), (limit, true)]) {
            let mut cadence = Cadence::new(crate::FIRST_POLL..=LONGEST_POLL);
            assert!(live_a_day(&mut cadence, limit, is_silent) <= 8, "{limit} {is_silent}");
            assert!(live_a_day(&mut cadence, limit, is_silent) <= 2, "{limit} {is_silent}");
            assert!((limit / 2..limit).contains(&cadence.proven), "{limit} {is_silent} {}", cadence.proven);
            live_a_day(&mut cadence, DAY, is_silent);
            live_a_day(&mut cadence, DAY, is_silent);
            assert_eq!(cadence.wait(), LONGEST_POLL, "the limit of {limit} has gone");
        }
    }

    #[test]
    fn a_link_that_drops_out_at_random_does_not_wear_the_poll_down() {
        for (seed, is_silent) in (0..20).flat_map(|seed| [(seed, false), (seed, true)]) {
            let (mut cadence, mut time, mut polls) = (Cadence::new(crate::FIRST_POLL..=LONGEST_POLL), 0, 0);
            while time < 30 * DAY {
                // Twice an hour, on average.
                let luck =
                    u64::from_str_radix(&pinnace_crds::Digest::of(format!("{seed} {polls}")).short(8), 16)
                        .unwrap()
                        % 1800;
                (time, polls) = (time + cadence.wait, polls + 1);
                match (luck < cadence.wait, is_silent) {
                    (false, _) => cadence.held(),
                    (true, true) => cadence.lost(),
                    (true, false) => cadence.cut(Duration::from_secs(luck)),
                }
            }
            assert!(polls / 30 < 450, "{} polls a day with {seed} {is_silent}", polls / 30);
        }
    }

    #[test]
    fn it_reaches_the_longest_in_three_polls_and_cuts_at_odd_times_change_nothing() {
        let mut cadence = Cadence::new(crate::FIRST_POLL..=LONGEST_POLL);
        for _ in 0..3 {
            cadence.held();
        }
        cadence.cut(Duration::from_secs(10));
        cadence.cut(Duration::from_secs(60));
        assert_eq!(cadence.wait(), LONGEST_POLL);
        cadence.cut(Duration::from_secs(60));
        assert_eq!(cadence.wait, 55);
    }
}
