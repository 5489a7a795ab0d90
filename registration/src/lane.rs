//! Keeps callers who guess at tokens from crowding the database.

use std::collections::HashSet;

use parking_lot::Mutex;
use pinnace_crds::Digest;

const MAX_KNOWN: usize = 1024;

/// Enrolments are looked up one at a time, but for those whose token has just let a cluster in.
#[derive(Default)]
pub(crate) struct Lane {
    known: Mutex<HashSet<Digest>>,
    single_file: tokio::sync::Mutex<()>,
}

impl Lane {
    pub(crate) async fn turn(&self, token: Digest) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        let is_known = self.known.lock().contains(&token);
        if is_known { None } else { Some(self.single_file.lock().await) }
    }

    pub(crate) fn note(&self, token: Digest, lets_in: bool) {
        let mut known = self.known.lock();
        if known.len() >= MAX_KNOWN {
            known.clear();
        }
        if lets_in {
            known.insert(token)
        } else {
            known.remove(&token)
        };
    }
}
