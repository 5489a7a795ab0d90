//! Marks the agents that have gone silent, and drops the requests that nobody approved in time.

use std::convert::Infallible;
use std::time::Duration;

use pinnace_store::{Result, SEEN_INTERVAL, Store, now};

const INTERVAL: Duration = Duration::from_secs(5);
/// For a call that is noted and not written yet.
const LAG: i64 = (SEEN_INTERVAL.as_secs() + INTERVAL.as_secs()) as i64;
/// A longer time between two looks means that we were stopped, or that the clock was set.
const MAX_GAP: i64 = 30;

/// Since when agents could have called without a break. Silence from before that is not theirs.
fn serving_since(since: i64, last_look: i64, now: i64) -> i64 {
    if (0..=MAX_GAP).contains(&(now - last_look)) { since } else { now }
}

pub(crate) async fn run(store: &Store) -> Result<Infallible> {
    let (mut since, mut last_look) = (now(), now());
    loop {
        tokio::time::sleep(INTERVAL).await;
        let mut view = store.view().await?;
        let now = now();
        (since, last_look) = (serving_since(since, last_look, now), now);
        if view.has_silent(since, now - LAG).await? || view.has_expired_requests(now).await? {
            drop(view);
            let mut transaction = store.begin().await?;
            transaction.mark_silent(since, now - LAG).await?;
            transaction.expire_requests(now).await?;
            transaction.commit().await?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_or_a_jump_of_our_clock_is_not_held_against_agents() {
        assert_eq!([1005, 5000, 900].map(|now| serving_since(1, 1000, now)), [1, 5000, 900]);
    }
}
