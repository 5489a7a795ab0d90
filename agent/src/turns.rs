//! Bounds how much work is under way, and so the connections and the memory of a start with many deployments.

use std::time::Duration;

use tokio::sync::Semaphore;

/// After this a piece of work no longer counts, so that a hanging webhook holds up no other bundle.
const SLOW: Duration = Duration::from_secs(1);
const AT_ONCE: usize = 16;

pub struct Turns(Semaphore);

impl Default for Turns {
    fn default() -> Self {
        Self(Semaphore::new(AT_ONCE))
    }
}

impl Turns {
    /// Work that waits for its turn takes no room.
    pub async fn take<F: Future>(&self, start: impl FnOnce() -> F) -> F::Output {
        let turn = self.0.acquire().await;
        let mut work = Box::pin(start());
        let quick = tokio::time::timeout(SLOW, &mut work).await;
        drop(turn);
        if let Ok(outcome) = quick { outcome } else { work.await }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    /// When each of a crowd gets to start.
    async fn starts(crowd: usize, each_lasts: Duration) -> Vec<Duration> {
        let (turns, begin) = (Turns::default(), Instant::now());
        let work = || async move {
            let waited = begin.elapsed();
            sleep(each_lasts).await;
            waited
        };
        join_all((0..crowd).map(|_| turns.take(work))).await
    }

    #[tokio::test(start_paused = true)]
    async fn work_waits_for_a_turn_but_not_for_work_that_hangs() {
        for (each_lasts, wait) in [(SLOW / 10, SLOW / 10), (SLOW * 70, SLOW)] {
            let mut expected = vec![Duration::ZERO; AT_ONCE];
            expected.push(wait);
            assert_eq!(starts(AT_ONCE + 1, each_lasts).await, expected);
        }
    }
}
