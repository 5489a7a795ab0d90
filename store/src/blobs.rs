//! Content and options, stored once under their digest.

use pinnace_crds::{Digest, MAX_ENCODED_BYTES};
use sqlx::Row;

use crate::batch::Batch;
use crate::{Error, Result, Transaction, View, parse};

const ZSTD_LEVEL: i32 = 6;
/// Packing one that is smaller than this costs less than asking whether it is stored.
const SMALL_BYTES: usize = 16 << 10;

impl View {
    /// A blob as it is stored and sent: one zstd frame.
    pub async fn packed_blob(&mut self, digest: Digest) -> Result<Vec<u8>> {
        let query = sqlx::query_scalar("SELECT packed FROM blobs WHERE digest = $1").bind(digest.to_string());
        query.fetch_optional(self.connection()).await?.ok_or(Error::Corrupt("blob"))
    }

    /// Those of them that are stored, in any order.
    pub async fn packed_blobs(&mut self, digests: &[Digest]) -> Result<Vec<(Digest, Vec<u8>)>> {
        let batch = Batch {
            columns: "wanted",
            sql: "SELECT digest, packed FROM blobs WHERE digest IN (SELECT wanted FROM batch)",
        };
        self.read_batch(
            batch,
            digests,
            |digest| [digest],
            |row| Ok((parse(row.try_get(0)?)?, row.try_get(1)?)),
        )
        .await
    }

    pub async fn blob(&mut self, digest: Digest) -> Result<Vec<u8>> {
        let packed = self.packed_blob(digest).await?;
        aside(move || zstd::decode_all(packed.as_slice())).await
    }
}

impl Transaction {
    pub async fn put_blob(&mut self, bytes: Vec<u8>) -> Result<Digest> {
        if bytes.len() > MAX_ENCODED_BYTES {
            return Err(Error::TooLarge);
        }
        let digest = Digest::of(&bytes);
        let stored = sqlx::query("SELECT 1 FROM blobs WHERE digest = $1").bind(digest.to_string());
        if stored.fetch_optional(self.connection()).await?.is_none() {
            let packed = aside(move || zstd::bulk::compress(&bytes, ZSTD_LEVEL)).await?;
            self.write(
                sqlx::query("INSERT INTO blobs VALUES ($1, $2)").bind(digest.to_string()).bind(packed),
            )
            .await?;
        }
        Ok(digest)
    }

    pub async fn put_blobs(&mut self, blobs: Vec<Vec<u8>>) -> Result<()> {
        let (small, large): (Vec<_>, Vec<_>) = blobs.into_iter().partition(|bytes| bytes.len() < SMALL_BYTES);
        for bytes in large {
            self.put_blob(bytes).await?;
        }
        if small.is_empty() {
            return Ok(());
        }
        let pack = move || {
            let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
            let pack = |bytes: Vec<u8>| Ok((Digest::of(&bytes), compressor.compress(&bytes)?));
            let mut packed = small.into_iter().map(pack).collect::<std::io::Result<Vec<_>>>()?;
            // In the index's order, so that each of its pages is written once.
            packed.sort_unstable();
            Ok(packed)
        };
        let batch = Batch {
            columns: "digest *packed",
            sql: "INSERT INTO blobs SELECT * FROM batch WHERE true ON CONFLICT DO NOTHING",
        };
        self.write_batch(batch, &[], &aside(pack).await?, |(digest, packed)| (digest, hex::encode(packed)))
            .await
    }
}

/// Large bundles take long enough to stall the polls that share the thread.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> std::io::Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.ok().and_then(std::io::Result::ok).ok_or(Error::Corrupt("blob"))
}
