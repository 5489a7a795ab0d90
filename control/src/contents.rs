//! Lets a step of the fleet read bundles' files, which are too large to hand to it beforehand.

use std::sync::Arc;

use parking_lot::Mutex;
use pinnace_store::{Error, Result, Store};
use tokio::runtime::Handle;

use crate::fleet::Contents;

/// Remembers a read that failed for a passing reason. The step's writes must then be dropped.
#[derive(Clone, Default)]
pub(crate) struct ContentReader(Arc<Mutex<Option<Error>>>);

impl ContentReader {
    /// The result blocks, so it is for a step on a thread of its own.
    pub(crate) fn contents(&self, store: &Store) -> Contents {
        let failure = self.clone();
        let store = store.clone();
        let runtime = Handle::current();

        Contents::new(Box::new(move |digest| {
            match runtime.block_on(async { store.view().await?.blob_if_kept(digest).await }) {
                Ok(json) => json,
                Err(error @ (Error::Corrupt(_) | Error::Unreadable(_))) => {
                    tracing::error!(content = %digest, "{error}");
                    None
                }
                Err(error) => {
                    *failure.0.lock() = Some(error);
                    None
                }
            }
        }))
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.0.lock().take().map_or(Ok(()), Err)
    }
}
