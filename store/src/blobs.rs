//! Content and options, stored once under their digest.

use pinnace_crds::{Digest, Kind, MAX_ENCODED_BYTES};
use sqlx::Row;
use sqlx::any::AnyRow;

use crate::batch::Batch;
use crate::disk::LARGE_BYTES;
use crate::encryption::columns::BLOB;
use crate::{Error, Result, Transaction, View, or_log, parse};

const ZSTD_LEVEL: i32 = 6;
/// Packing one that is smaller than this costs less than asking whether it is stored.
const SMALL_BYTES: usize = 16 << 10;

impl View {
    /// Those of them that are stored and sound, in any order. Each is as it is sent: one zstd frame.
    pub async fn packed_blobs(&mut self, digests: &[Digest]) -> Result<Vec<(Digest, Vec<u8>)>> {
        let found = self.decrypted_blobs(digests).await?;
        Ok(found.into_iter().filter_map(|(digest, packed)| Some((digest, or_log(packed)?))).collect())
    }

    async fn decrypted_blobs(&mut self, digests: &[Digest]) -> Result<Vec<(Digest, Result<Vec<u8>>)>> {
        let batch = Batch {
            columns: "wanted",
            sql: "SELECT digest, packed FROM blobs WHERE digest IN (SELECT wanted FROM batch)",
        };
        let cipher = self.cipher.clone();
        let decrypt = |row: AnyRow| {
            let digest: &str = row.try_get(0)?;
            Ok((parse(digest)?, cipher.decrypt_bytes(&BLOB, &[digest], row.try_get(1)?)))
        };
        self.read_batch(batch, digests, |digest| [digest], decrypt).await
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

    /// What only a deleted object refers to may have been collected. One that is damaged is an error.
    pub async fn blob_if_kept(&mut self, digest: Digest) -> Result<Option<Vec<u8>>> {
        let Some((_, packed)) = self.decrypted_blobs(&[digest]).await?.pop() else { return Ok(None) };
        let packed = packed?;
        aside(move || zstd::decode_all(packed.as_slice())).await.map(Some)
    }
}

impl Transaction {
    /// It takes the place of a damaged one.
    pub async fn put_blob(&mut self, bytes: Vec<u8>) -> Result<Digest> {
        if bytes.len() > MAX_ENCODED_BYTES {
            return Err(Error::TooLarge);
        }
        let digest = Digest::of(&bytes);
        if matches!(self.decrypted_blobs(&[digest]).await?.pop(), Some((_, Ok(_)))) {
            return Ok(digest);
        }

        let cipher = self.cipher.clone();
        let stored = aside(move || {
            let packed = zstd::bulk::compress(&bytes, ZSTD_LEVEL)?;
            Ok(cipher.encrypt_bytes(&BLOB, &[&digest.to_string()], packed))
        })
        .await?;

        if stored.len() as u64 >= LARGE_BYTES {
            self.expect_large_write(stored.len() as u64).await?;
        }
        let query =
            sqlx::query("INSERT INTO blobs VALUES ($1, $2) ON CONFLICT (digest) DO UPDATE SET packed = $2");
        self.write(query.bind(digest.to_string()).bind(stored)).await?;
        Ok(digest)
    }

    /// Their Contents go too. One that has become a Bundle's files again stays.
    pub async fn delete_blobs(&mut self, digests: &[Digest]) -> Result<()> {
        self.make_room();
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
        let cipher = self.cipher.clone();
        let pack = move || {
            let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
            let pack = |bytes: Vec<u8>| {
                let digest = Digest::of(&bytes);
                let packed = compressor.compress(&bytes)?;
                Ok((digest, cipher.encrypt_bytes(&BLOB, &[&digest.to_string()], packed)))
            };
            let mut packed = small.into_iter().map(pack).collect::<std::io::Result<Vec<_>>>()?;
            // In the index's order, so that each of its pages is written once.
            packed.sort_unstable();
            packed.dedup_by_key(|(digest, _)| *digest);
            Ok(packed)
        };
        let batch = Batch {
            columns: "digest *packed",
            sql: "INSERT INTO blobs SELECT * FROM batch WHERE true
                  ON CONFLICT (digest) DO UPDATE SET packed = excluded.packed WHERE blobs.packed <> excluded.packed",
        };
        self.write_batch(batch, &[], &aside(pack).await?, |(digest, packed)| (digest, hex::encode(packed)))
            .await
    }
}

/// Large bundles take long enough to stall the polls that share the thread.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> std::io::Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.ok().and_then(std::io::Result::ok).ok_or(Error::Corrupt("blob"))
}
