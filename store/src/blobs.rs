//! Content and options, stored once under their digest.

use pinnace_crds::{Digest, Kind, MAX_ENCODED_BYTES};
use sqlx::Row;

use crate::batch::Batch;
use crate::{Error, Result, Transaction, View, parse};

const ZSTD_LEVEL: i32 = 6;
/// Packing one that is smaller than this costs less than asking whether it is stored.
const SMALL_BYTES: usize = 16 << 10;

impl View {
    /// Those of them that are stored, in any order. Each is as it is sent: one zstd frame.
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

    /// Those that no Bundle has as its files, and that `is_needed` turns down.
    pub async fn unused_blobs(&mut self, is_needed: impl Fn(&Digest) -> bool) -> Result<Vec<Digest>> {
        let query = sqlx::query(
            "SELECT digest FROM blobs WHERE digest NOT IN (SELECT content FROM objects WHERE kind = 'Bundle')",
        );
        let mut found = self.read(query, |row| parse(row.try_get(0)?)).await?;
        found.retain(|digest| !is_needed(digest));
        Ok(found)
    }

    pub async fn blob(&mut self, digest: Digest) -> Result<Vec<u8>> {
        self.blob_if_kept(digest).await?.ok_or(Error::Corrupt("blob"))
    }

    /// What only a deleted object refers to may have been collected.
    pub async fn blob_if_kept(&mut self, digest: Digest) -> Result<Option<Vec<u8>>> {
        let Some((_, packed)) = self.packed_blobs(&[digest]).await?.pop() else { return Ok(None) };
        aside(move || zstd::decode_all(packed.as_slice())).await.map(Some)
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

    /// Their Contents go too. One that has become a Bundle's files again stays.
    pub async fn delete_blobs(&mut self, digests: &[Digest]) -> Result<()> {
        let batch = Batch {
            columns: "unused",
            sql: "DELETE FROM blobs WHERE digest IN (SELECT unused FROM batch)
                    AND digest NOT IN (SELECT content FROM objects WHERE kind = 'Bundle')",
        };
        self.write_batch(batch, &[], digests, |digest| [digest]).await?;
        let emptied = sqlx::query_scalar(
            "SELECT name FROM objects WHERE kind = 'Content' AND NOT EXISTS (SELECT 1 FROM blobs WHERE digest = content)",
        );
        let names: Vec<String> = emptied.fetch_all(self.connection()).await?;
        for name in names {
            self.delete_named(Kind::Content, "", &name).await?;
        }
        Ok(())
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
