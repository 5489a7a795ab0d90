//! Reads blobs, many to a query. With `${ }` values each cluster asks for one of its own.

use std::collections::HashMap;

use pinnace_crds::Digest;
use pinnace_protocol::Refusal;
use pinnace_store::Store;
use tokio::sync::{mpsc, oneshot};

use crate::cache::{Blob, Cache};
use crate::writer::unavailable;

const BATCH: usize = 512;

type Wish = (Digest, oneshot::Sender<Option<Blob>>);

/// The queue's own limit bounds those who wait.
pub(crate) struct Reader(mpsc::UnboundedSender<Wish>);

impl Reader {
    /// What it reads goes into the cache, so a crowd that misses causes one read.
    pub(crate) fn start(store: Store, cache: Cache) -> Self {
        let (sender, mut waiting) = mpsc::unbounded_channel::<Wish>();
        tokio::spawn(async move {
            let mut wishes = Vec::new();
            while waiting.recv_many(&mut wishes, BATCH).await > 0 {
                let mut blobs: HashMap<_, _> =
                    wishes.iter().map(|(digest, _)| (*digest, cache.get(*digest, None))).collect();
                let missing: Vec<_> =
                    blobs.iter().filter(|(_, blob)| blob.is_none()).map(|(digest, _)| *digest).collect();
                let read = async { store.view().await?.packed_blobs(&missing).await };
                match if missing.is_empty() { Ok(Vec::new()) } else { read.await } {
                    Ok(found) => {
                        let keep = |(digest, bytes)| {
                            (digest, Some(cache.keep(digest, None, Blob::new(bytes, false))))
                        };
                        blobs.extend(found.into_iter().map(keep));
                        wishes.drain(..).for_each(|(digest, reply)| drop(reply.send(blobs[&digest].clone())));
                    }
                    Err(error) => tracing::error!("cannot read content for agents: {error}"),
                }
                wishes.clear();
            }
        });
        Self(sender)
    }

    /// None if it is not stored.
    pub(crate) async fn read(&self, digest: Digest) -> Result<Option<Blob>, Refusal> {
        let (reply, answer) = oneshot::channel();
        self.0.send((digest, reply)).map_err(|_| unavailable())?;
        answer.await.map_err(|_| unavailable())
    }
}
