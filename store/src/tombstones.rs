//! What deleted rows leave behind for the feed.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Result, Revision, Transaction, View, from_json, now, to_json};

impl View {
    pub(crate) async fn tombstones_since<T: DeserializeOwned>(
        &mut self,
        kind: &str,
        since: Revision,
    ) -> Result<Vec<T>> {
        let query = sqlx::query_scalar(
            "SELECT last FROM tombstones WHERE kind = $1 AND revision > $2 ORDER BY revision",
        );
        let rows: Vec<String> = query.bind(kind).bind(since).fetch_all(self.connection()).await?;
        rows.iter().map(|json| from_json(json, "tombstone")).collect()
    }
}

impl Transaction {
    pub(crate) async fn bury(&mut self, kind: &str, last: &impl Serialize) -> Result<()> {
        let query = sqlx::query("INSERT INTO tombstones VALUES ($1, $2, $3, $4)");
        self.write(query.bind(kind).bind(self.revision).bind(now()).bind(to_json(last)?)).await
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
