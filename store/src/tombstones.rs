//! What deleted rows leave behind for the feed.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::Row;

use crate::batch::{Batch, Json};
use crate::encryption::columns::TOMBSTONE_LAST;
use crate::{Result, Revision, Transaction, View, from_json, now, or_log};

impl View {
    /// A damaged one is left out, so it removes nothing.
    pub(crate) async fn tombstones_since<T: DeserializeOwned>(
        &mut self,
        kind: &str,
        since: Revision,
    ) -> Result<Vec<T>> {
        let query =
            sqlx::query("SELECT last FROM tombstones WHERE kind = $1 AND revision > $2 ORDER BY revision");
        let cipher = self.cipher.clone();
        let found = self.read(query.bind(kind).bind(since), |row| {
            let json = cipher.decrypt(&TOMBSTONE_LAST, &[kind], row.try_get(0)?);
            Ok(or_log(json.and_then(|json| from_json::<T>(&json, "tombstone"))))
        });
        Ok(found.await?.into_iter().flatten().collect())
    }
}

impl Transaction {
    pub(crate) async fn bury<T: Serialize + Sync>(&mut self, kind: &str, rows: &[T]) -> Result<()> {
        let batch = Batch {
            columns: "kind last",
            sql: "INSERT INTO tombstones SELECT kind, $2, $3, last FROM batch",
        };
        let cipher = self.cipher.clone();
        self.write_batch(batch, &[self.revision, now()], rows, |last| {
            (kind, cipher.encrypt(&TOMBSTONE_LAST, &[kind], &Json(last).to_string()))
        })
        .await
    }

    /// Drops the tombstones from before a time. A reader that has not seen them all is then too old.
    /// Deleted Clusters that have been kept for long enough go too.
    pub async fn compact(&mut self, before: i64) -> Result<()> {
        self.expire_departed(now()).await?;

        let newest =
            sqlx::query_scalar("SELECT COALESCE(MAX(revision), 0) FROM tombstones WHERE deleted_at < $1");
        let newest: Revision = newest.bind(before).fetch_one(self.connection()).await?;
        self.write(sqlx::query("DELETE FROM tombstones WHERE revision <= $1").bind(newest)).await?;
        self.write(sqlx::query("UPDATE counter SET compacted = $1 WHERE compacted < $1").bind(newest)).await
    }
}
