//! Bounds how many programs run at once.
//!
//! Work that takes long is mostly waiting for a server that hangs. So it gives its place up after a while, and goes on
//! beside the others.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

const TURN: Duration = Duration::from_secs(10);
/// For each place: how many may be under way in all.
const THREADS: usize = 16;

pub(crate) struct Lane {
    places: Semaphore,
    threads: Arc<Semaphore>,
}

pub(crate) struct Lanes {
    pub looks: Lane,
    pub builds: Lane,
}

impl Default for Lanes {
    fn default() -> Self {
        Self { looks: Lane::new(16), builds: Lane::new(4) }
    }
}

impl Lane {
    fn new(places: usize) -> Self {
        Self { places: Semaphore::new(places), threads: Semaphore::new(THREADS * places).into() }
    }

    /// The work gets a thread that does not keep the process from ending. It goes on even if the caller leaves.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let (thread, place) = (self.threads.clone().acquire_owned().await, self.places.acquire().await);
        let (sender, mut outcome) = oneshot::channel();
        std::thread::Builder::new()
            .spawn(move || drop((sender.send(work()), thread)))
            .map_err(|error| format!("cannot start a thread: {error}"))?;
        let in_time = timeout(TURN, &mut outcome).await;
        drop(place);
        let outcome = if let Ok(outcome) = in_time { outcome } else { outcome.await };
        outcome.unwrap_or_else(|_| Err("the upstream failed in reading it; its log says why".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_that_hangs_holds_the_next_up_for_one_turn() {
        let (lane, (release, hang)) = (Lane::new(1), std::sync::mpsc::channel());
        let (hanging, next) = tokio::join!(
            lane.run(move || Ok(hang.recv().is_ok())),
            lane.run(move || Ok(release.send(()).is_ok()))
        );
        assert_eq!((hanging, next), (Ok(true), Ok(true)));
    }
}
