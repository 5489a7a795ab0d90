//! Serves blobs. A rollout has the whole fleet ask for the same few, so these are kept in memory.

use std::collections::VecDeque;
use std::ops::Range;

use axum::body::Bytes;
use parking_lot::Mutex;
use pinnace_crds::Digest;
use pinnace_store::Store;

const MAX_BYTES: usize = 64 << 20;
const MAX_BLOBS: usize = 256;

#[derive(Default)]
pub(crate) struct Cache {
    /// The newest first. It stays even if it alone is over the limit.
    blobs: Mutex<VecDeque<(Digest, Bytes)>>,
    /// Held while reading the store, so that a crowd that misses causes one read.
    loading: tokio::sync::Mutex<()>,
}

impl Cache {
    pub(crate) async fn get(&self, store: &Store, digest: Digest) -> pinnace_store::Result<Bytes> {
        if let Some(bytes) = self.cached(digest) {
            return Ok(bytes);
        }
        let _loading = self.loading.lock().await;
        if let Some(bytes) = self.cached(digest) {
            return Ok(bytes);
        }
        let bytes = Bytes::from(store.view().await?.packed_blob(digest).await?);
        let mut blobs = self.blobs.lock();
        let mut total = bytes.len();
        blobs.truncate(MAX_BLOBS - 1);
        blobs.retain(|(_, older)| {
            total += older.len();
            total <= MAX_BYTES
        });
        blobs.push_front((digest, bytes.clone()));
        Ok(bytes)
    }

    fn cached(&self, digest: Digest) -> Option<Bytes> {
        self.blobs.lock().iter().find(|(cached, _)| *cached == digest).map(|(_, bytes)| bytes.clone())
    }
}

/// The part that a `Range` header asks for, which is empty if it lies past the end.
/// None for a form that is not served, which HTTP answers with the whole.
pub(crate) fn range(header: &str, length: usize) -> Option<Range<usize>> {
    let (first, last) = header.strip_prefix("bytes=")?.split_once('-')?;
    let end =
        if last.is_empty() { length } else { last.parse::<usize>().ok()?.saturating_add(1).min(length) };
    Some(first.parse().ok()?..end)
}
