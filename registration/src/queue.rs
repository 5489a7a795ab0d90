//! Bounds how many requests wait for the database, and for how long. The others are told when to come back.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pinnace_protocol::{Reason, Refusal};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

/// Agents add up to as much again at random.
pub(crate) const RETRY_AFTER_SECONDS: u32 = 10;
/// One commit's worth, and the next one's.
const AT_ONCE: usize = 2 * crate::writer::BATCH;
/// For the work to start. An agent that hears nothing for 30 seconds reconnects, which costs far more than a refusal.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Queue(Arc<Shared>);

struct Shared {
    places: Semaphore,
    started: Semaphore,
    last_warning: Mutex<Option<Instant>>,
}

impl Queue {
    pub(crate) fn new(length: u32) -> Self {
        let (places, started) = (Semaphore::new(length as usize), Semaphore::new(AT_ONCE));
        Self(Arc::new(Shared { places, started, last_warning: Mutex::default() }))
    }

    /// Work that has started is finished, so none is done for a caller who is then refused.
    pub(crate) async fn run<T>(&self, work: impl Future<Output = T>) -> Result<T, Refusal> {
        let Shared { places, started, .. } = &*self.0;
        let _place =
            places.try_acquire().map_err(|_| self.refuse("more requests wait than --max-queue allows"))?;
        let start = timeout(LONGEST_WAIT, started.acquire()).await;
        let _start = start.map_err(|_| self.refuse("the database does not keep up"))?;
        Ok(work.await)
    }

    fn refuse(&self, cause: &str) -> Refusal {
        let mut last_warning = self.0.last_warning.lock();
        if last_warning.is_none_or(|last| last.elapsed() > WARNING_INTERVAL) {
            *last_warning = Some(Instant::now());
            tracing::warn!("{cause}, so some agents are told to come back later");
        }
        Refusal::new(Reason::Overloaded, "it is too busy just now")
    }
}

#[cfg(test)]
mod tests {
    use tokio::task::JoinSet;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_slow_database_leaves_nobody_unanswered_and_does_no_work_for_the_refused() {
        let (queue, done, start) = (Queue::new(8192), Arc::new(tokio::sync::Mutex::new(0)), Instant::now());
        let mut callers = JoinSet::new();
        for _ in 0..8000 {
            let (queue, done) = (queue.clone(), done.clone());
            callers.spawn(async move {
                let work = async {
                    let mut done = done.lock().await;
                    *done += 1;
                    sleep(Duration::from_millis(6)).await;
                };
                queue.run(work).await.map_err(|refusal| refusal.reason)
            });
        }
        let answers = callers.join_all().await;
        assert!(start.elapsed() < Duration::from_secs(30), "{:?}", start.elapsed());
        let refused = answers.iter().filter(|answer| **answer == Err(Reason::Overloaded)).count();
        assert_eq!(*done.lock().await, 8000 - refused);
        assert!(8000 - refused > AT_ONCE + 1500, "{refused}");
    }
}
