//! Paces the news of a change that concerns a whole fleet.
//!
//! Each agent that hears of it polls again, downloads and reports. If all did so at once, a busy machine would answer too late,
//! they would all reconnect, and it would never catch up. So only so many may have heard and not yet polled again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pinnace_store::Home;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const AT_ONCE: usize = 512;
/// For an agent that does not poll again, because it has vanished or its link is slow.
const LONGEST: Duration = Duration::from_secs(4);

pub(crate) struct Turns {
    free: Arc<Semaphore>,
    taken: Arc<Mutex<HashMap<Home, OwnedSemaphorePermit>>>,
}

impl Turns {
    pub(crate) fn new() -> Self {
        Self { free: Arc::new(Semaphore::new(AT_ONCE)), taken: Arc::default() }
    }

    /// First come, first served.
    pub(crate) async fn take(&self, home: &Home) {
        let Ok(turn) = self.free.clone().acquire_owned().await else { return };
        let (taken, home) = (self.taken.clone(), home.clone());
        taken.lock().insert(home.clone(), turn);
        tokio::spawn(async move {
            tokio::time::sleep(LONGEST).await;
            taken.lock().remove(&home);
        });
    }

    pub(crate) fn end(&self, home: &Home) {
        self.taken.lock().remove(home);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_turn_ends_with_the_next_poll_or_else_in_time() {
        let (turns, start) = (Turns::new(), Instant::now());
        for number in 0..AT_ONCE {
            turns.take(&number.to_string().into()).await;
        }
        turns.end(&"7".into());
        turns.take(&"next".into()).await;
        assert_eq!(start.elapsed(), Duration::ZERO);
        turns.take(&"last".into()).await;
        assert_eq!(start.elapsed(), LONGEST);
    }
}
