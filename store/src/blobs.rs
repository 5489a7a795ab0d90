//! Content and options, stored once under their digest.

use pinnace_crds::{Digest, MAX_ENCODED_BYTES};

use crate::{Error, Result, Transaction, View};

const ZSTD_LEVEL: i32 = 6;

impl View {
    /// A blob as it is stored and sent: one zstd frame.
    pub async fn packed_blob(&mut self, digest: Digest) -> Result<Vec<u8>> {
        let query = sqlx::query_scalar("SELECT packed FROM blobs WHERE digest = $1").bind(digest.to_string());
        query.fetch_optional(self.connection()).await?.ok_or(Error::Corrupt("blob"))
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
}

/// Large bundles take long enough to stall the polls that share the thread.
async fn aside(work: impl FnOnce() -> std::io::Result<Vec<u8>> + Send + 'static) -> Result<Vec<u8>> {
    tokio::task::spawn_blocking(work).await.ok().and_then(std::io::Result::ok).ok_or(Error::Corrupt("blob"))
}
