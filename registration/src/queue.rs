//! Bounds the requests that wait for the database. Further ones are told when to come back.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pinnace_protocol::{Reason, Refusal};
use tokio::sync::Semaphore;
use tokio::time::Instant;

/// Agents add up to as much again at random.
pub(crate) const RETRY_AFTER_SECONDS: u32 = 10;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Queue(Arc<(Semaphore, Mutex<Option<Instant>>)>);

impl Queue {
    pub(crate) fn new(length: u32) -> Self {
        Self(Arc::new((Semaphore::new(length as usize), Mutex::default())))
    }

    pub(crate) async fn run<T>(&self, work: impl Future<Output = T>) -> Result<T, Refusal> {
        let (places, last_warning) = &*self.0;
        if let Ok(_place) = places.try_acquire() {
            return Ok(work.await);
        }
        let mut last_warning = last_warning.lock();
        if last_warning.is_none_or(|last| last.elapsed() > WARNING_INTERVAL) {
            *last_warning = Some(Instant::now());
            tracing::warn!(
                "more requests wait than --max-queue allows, so some agents are told to come back later"
            );
        }
        Err(Refusal::new(Reason::Overloaded, "it is too busy just now"))
    }
}
