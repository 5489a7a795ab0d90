//! Waits between attempts.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Doubles without end up to a ceiling. Jitter adds up to as much again, so that a fleet that lost
/// its upstream at one moment does not return at one moment.
pub struct Backoff {
    builder: ExponentialBuilder,
    delays: ExponentialBackoff,
}

impl Backoff {
    pub fn new(first: Duration, ceiling: Duration) -> Self {
        let builder = ExponentialBuilder::new()
            .with_min_delay(first)
            .with_max_delay(ceiling)
            .without_max_times()
            .with_jitter();
        Self { builder, delays: builder.build() }
    }

    pub fn for_upstream() -> Self {
        Self::new(Duration::from_millis(500), Duration::from_secs(30))
    }

    pub fn delay(&mut self) -> Duration {
        self.delays.next().unwrap_or(Duration::from_secs(60))
    }

    pub fn reset(&mut self) {
        self.delays = self.builder.build();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn delays_grow_to_the_ceiling_and_differ_between_agents() {
        let mut backoff = Backoff::for_upstream();
        let delays: Vec<_> = (0..500).map(|_| backoff.delay().as_secs_f64()).collect();
        assert!(delays[0] <= 1.0 && delays[7..].iter().all(|delay| (30.0..=60.0).contains(delay)));
        backoff.reset();
        assert!(backoff.delay().as_secs_f64() <= 1.0);
        let firsts: HashSet<_> = (0..20).map(|_| Backoff::for_upstream().delay()).collect();
        assert!(firsts.len() > 10);
    }
}
