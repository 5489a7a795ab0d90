//! Blobs and deltas in memory. A rollout has the whole fleet ask for the same few, so each is made once.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::body::Bytes;
use parking_lot::Mutex;
use pinnace_crds::Digest;
use pinnace_protocol::{Packed, Refusal, delta};

use crate::reader::Reader;
use crate::writer::unavailable;

const MAX_BYTES: usize = 64 << 20;
const MAX_BLOBS: usize = 256;

/// What is wanted, and the base that the caller holds.
type Key = (Digest, Option<Digest>);

#[derive(Clone)]
pub(crate) struct Blob {
    pub bytes: Bytes,
    /// Of these very bytes, so that no download resumes into others.
    pub etag: Arc<str>,
    pub is_delta: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Cache {
    /// The last used first. The newest stays even if it alone is over the limit.
    blobs: Arc<Mutex<VecDeque<(Key, Blob)>>>,
    /// One delta is in the making at a time.
    computing: Arc<tokio::sync::Mutex<()>>,
}

impl Blob {
    pub(crate) fn new(bytes: Vec<u8>, is_delta: bool) -> Self {
        Self { etag: format!("\"{}\"", Digest::of(&bytes).short(12)).into(), bytes: bytes.into(), is_delta }
    }
}

impl Cache {
    pub(crate) fn get(&self, digest: Digest, base: Option<Digest>) -> Option<Blob> {
        let mut blobs = self.blobs.lock();
        let place = blobs.iter().position(|(key, _)| *key == (digest, base))?;
        let entry = blobs.remove(place)?;
        blobs.push_front(entry.clone());
        Some(entry.1)
    }

    /// It is the whole wherever a delta cannot be made, or would be no smaller.
    pub(crate) async fn load(
        &self,
        reader: &Reader,
        digest: Digest,
        base: Option<Digest>,
    ) -> Result<Blob, Refusal> {
        let whole = reader.read(digest).await?.ok_or_else(|| {
            tracing::error!(%digest, "the database lacks content that is assigned to a cluster");
            unavailable()
        })?;
        let Some(base) = base else { return Ok(whole) };
        // If it is missing, the database was restored from before it.
        let Some(old) = reader.read(base).await? else { return Ok(self.keep(digest, Some(base), whole)) };
        // The turn passes to one caller at a time, which is slow for a crowd on a busy machine.
        if let Some(blob) = self.get(digest, Some(base)) {
            return Ok(blob);
        }
        let turn = self.computing.clone().lock_owned().await;
        if let Some(blob) = self.get(digest, Some(base)) {
            return Ok(blob);
        }
        let packed = [(base, old.bytes.to_vec()), (digest, whole.bytes.to_vec())];
        // The turn goes with the work, which goes on even if the caller hangs up.
        let made = tokio::task::spawn_blocking(move || {
            let [old, new] = packed.map(|(digest, bytes)| {
                Packed { digest, bytes: bytes.into(), receipt: String::new() }
                    .unpack_up_to(delta::MAX_BYTES)
                    .ok()
            });
            (old.zip(new).and_then(|(old, new)| delta::encode(&old, &new)), turn)
        });
        let Ok((delta, _turn)) = made.await else { return Ok(whole) };
        let delta = delta.filter(|delta| delta.len() < whole.bytes.len());
        tracing::debug!(%digest, %base, bytes = delta.as_ref().map(Vec::len), whole = whole.bytes.len(), "made a delta");
        Ok(self.keep(digest, Some(base), delta.map_or(whole, |delta| Blob::new(delta, true))))
    }

    /// It goes in halfway down, so that a run of blobs that are each used once leaves the well-used ones be.
    pub(crate) fn keep(&self, digest: Digest, base: Option<Digest>, blob: Blob) -> Blob {
        let (mut blobs, mut total) = (self.blobs.lock(), blob.bytes.len());
        blobs.truncate(MAX_BLOBS - 1);
        blobs.retain(|(_, older)| {
            total += older.bytes.len();
            total <= MAX_BYTES
        });
        let place = blobs.len().min(MAX_BLOBS / 2);
        blobs.insert(place, ((digest, base), blob.clone()));
        blob
    }
}
