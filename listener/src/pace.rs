//! Decides how many handshakes may be under way.
//!
//! A machine that starts more than it can finish makes every caller late. They all give up and call again, and it never
//! catches up. So a crowd is let in by degrees, and held back while even the quickest handshake is slow.

use std::time::Duration;

use tokio::time::Instant;

const ALWAYS: usize = 256;
/// Far more than a handshake takes over a satellite. It is also how often the number changes, so that the last change has shown.
const SLOW: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Pace {
    allowed: usize,
    decided: Option<Instant>,
    /// Since then. A slow link delays only some callers, and a busy machine all.
    quickest: Option<Duration>,
}

impl Pace {
    /// A caller has shown its credential, this long after it was let in.
    pub(crate) fn note(&mut self, took: Duration) {
        self.quickest = Some(self.quickest.map_or(took, |quickest| quickest.min(took)));
    }

    /// Callers that never show a credential make it grow, so they cannot use it to shut others out.
    pub(crate) fn has_room(&mut self, under_way: usize, now: Instant) -> bool {
        if self.decided.is_none_or(|decided| now >= decided + SLOW) {
            let is_behind = self.quickest.take().is_some_and(|quickest| quickest > SLOW);
            self.allowed = ALWAYS.max(if is_behind { under_way / 2 } else { under_way * 2 });
            self.decided = Some(now);
        }
        under_way < self.allowed
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    const TICK: Duration = Duration::from_millis(10);

    /// Lets a crowd in, through a machine that finishes so many in a tick, and none sooner than the link allows.
    /// Returns the longest handshake, and the whole time.
    fn let_in(mut waiting: usize, each_tick: usize, link: Duration) -> (Duration, Duration) {
        let (mut pace, start, mut under_way) = (Pace::default(), Instant::now(), VecDeque::new());
        let (mut now, mut longest) = (start, Duration::ZERO);
        while waiting + under_way.len() > 0 {
            while waiting > 0 && pace.has_room(under_way.len(), now) {
                under_way.push_back(now);
                waiting -= 1;
            }
            now += TICK;
            for _ in 0..each_tick {
                let Some(since) = under_way.pop_front_if(|since| now >= *since + link) else { break };
                pace.note(now - since);
                longest = longest.max(now - since);
            }
        }
        (longest, now - start)
    }

    #[test]
    fn a_slow_machine_is_kept_busy_and_finishes_each_handshake_in_time() {
        for each_tick in [1, 3, 10] {
            let (longest, whole) = let_in(30_000, each_tick, Duration::ZERO);
            assert!(longest < Duration::from_secs(12), "{longest:?} at {each_tick}");
            assert_eq!(whole, TICK * (30_000 / each_tick as u32));
        }
    }

    #[test]
    fn a_fleet_on_satellite_links_is_not_held_back_for_long() {
        let (_, whole) = let_in(18_000, 100, Duration::from_millis(800));
        assert!(whole < Duration::from_secs(15), "{whole:?}");
    }

    #[test]
    fn silent_callers_and_a_few_slow_ones_shut_nobody_out() {
        let (mut pace, start, mut under_way) = (Pace::default(), Instant::now(), 0);
        for round in 0..6 {
            while pace.has_room(under_way, start + SLOW * round) {
                under_way += 1;
            }
            [30, 1, 30].into_iter().for_each(|seconds| pace.note(Duration::from_secs(seconds)));
        }
        assert_eq!(under_way, 8192);
    }
}
