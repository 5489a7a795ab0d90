//! Keeps callers who guess at tokens from crowding the database and the memory.

use std::collections::HashSet;

use parking_lot::Mutex;
use pinnace_crds::Digest;
use pinnace_protocol::{Reason, Refusal};
use tokio::sync::{Semaphore, SemaphorePermit};

const MAX_KNOWN: usize = 1024;
/// An agent's enrolment takes a few hundred bytes.
const USUAL_BYTES: u64 = 4 << 10;
const MAX_LARGE: usize = 256;

/// Enrolments are looked up one at a time, but for those whose token has let a cluster in.
pub(crate) struct Lane {
    known: Mutex<HashSet<Digest>>,
    single_file: tokio::sync::Mutex<()>,
    large: Semaphore,
}

impl Lane {
    pub(crate) fn new() -> Self {
        Self { known: Mutex::default(), single_file: Default::default(), large: Semaphore::new(MAX_LARGE) }
    }

    /// Only so many bodies that are large, or of unknown length, are read at once.
    pub(crate) fn room_for(&self, length: Option<u64>) -> Result<Option<SemaphorePermit<'_>>, Refusal> {
        let permit = length.is_none_or(|length| length > USUAL_BYTES).then(|| self.large.try_acquire());
        permit
            .transpose()
            .map_err(|_| Refusal::new(Reason::Unavailable, "too many large enrolments are under way"))
    }

    pub(crate) async fn turn(&self, token: Digest) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        let is_known = self.known.lock().contains(&token);
        if is_known { None } else { Some(self.single_file.lock().await) }
    }

    pub(crate) fn admit(&self, token: Digest) {
        let mut known = self.known.lock();
        if known.len() >= MAX_KNOWN {
            known.clear();
        }
        known.insert(token);
    }

    pub(crate) fn forget(&self, token: Digest) {
        self.known.lock().remove(&token);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_bodies_run_out_of_room_and_usual_ones_do_not() {
        let lane = Lane::new();
        let held: Vec<_> = (0..1000).filter_map(|_| lane.room_for(None).ok()).collect();
        assert_eq!(held.len(), MAX_LARGE);
        assert!(lane.room_for(Some(60_000)).is_err() && lane.room_for(Some(500)).is_ok());
    }
}
