//! What deleted rows leave behind for the feed.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::Row;

use crate::batch::{Batch, Json};
use crate::{Result, Revision, Transaction, View, from_json, now};

impl View {
    pub(crate) async fn tombstones_since<T: DeserializeOwned>(
        &mut self,
        kind: &str,
        since: Revision,
    ) -> Result<Vec<T>> {
        let query =
            sqlx::query("SELECT last FROM tombstones WHERE kind = $1 AND revision > $2 ORDER BY revision");
        self.read(query.bind(kind).bind(since), |row| from_json(row.try_get(0)?, "tombstone")).await
    }
}

impl Transaction {
    pub(crate) async fn bury<T: Serialize + Sync>(&mut self, kind: &str, rows: &[T]) -> Result<()> {
        let batch = Batch {
            columns: "kind last",
            sql: "INSERT INTO tombstones SELECT kind, $2, $3, last FROM batch",
        };
        self.write_batch(batch, &[self.revision, now()], rows, |last| (kind, Json(last))).await
    }

    /// Drops the tombstones from before a time. A reader that has not seen them all is then too old.
    pub async fn compact(&mut self, before: i64) -> Result<()> {
        let newest =
            sqlx::query_scalar("SELECT COALESCE(MAX(revision), 0) FROM tombstones WHERE deleted_at < $1");
        let newest: Revision = newest.bind(before).fetch_one(self.connection()).await?;
        self.write(sqlx::query("DELETE FROM tombstones WHERE revision <= $1").bind(newest)).await?;
        self.write(sqlx::query("UPDATE counter SET compacted = $1 WHERE compacted < $1").bind(newest)).await
    }
}
