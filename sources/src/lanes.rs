//! Bounds how many programs run at once.
//!
//! A server that hangs holds its place until the deadline. So repositories that have failed have lanes of their own.

use std::sync::Arc;

use tokio::sync::{Semaphore, oneshot};

#[derive(Clone, Copy)]
pub(crate) enum Work {
    Look,
    Build,
}

/// For each kind of work: the sound repositories' places, and the failing ones'.
pub(crate) struct Lanes([[Arc<Semaphore>; 2]; 2]);

impl Default for Lanes {
    fn default() -> Self {
        Self([[16, 8], [4, 2]].map(|places| places.map(|count| Arc::new(Semaphore::new(count)))))
    }
}

impl Lanes {
    /// The work gets a thread that does not keep the process from ending. It keeps its place even if the caller leaves.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        (kind, is_failing): (Work, bool),
        work: impl FnOnce() -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let place = self.0[kind as usize][usize::from(is_failing)].clone().acquire_owned().await;
        let (sender, outcome) = oneshot::channel();
        std::thread::Builder::new()
            .spawn(move || drop((sender.send(work()), place)))
            .map_err(|error| format!("cannot start a thread: {error}"))?;
        outcome.await.unwrap_or_else(|_| Err("the upstream failed in reading it; its log says why".into()))
    }
}
