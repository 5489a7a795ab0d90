//! The upstream's own secrets. They live here so that the database is all there is to back up.

use crate::{Result, Store, Transaction, View};

impl Store {
    /// The key, which becomes `fresh` on first use.
    pub async fn key_or(&self, name: &str, fresh: &str) -> Result<String> {
        let mut transaction = self.begin().await?;
        if let Some(stored) = transaction.key(name).await? {
            return Ok(stored);
        }
        transaction.put_key(name, fresh).await?;
        transaction.commit().await.map(|()| fresh.into())
    }
}

impl View {
    pub async fn key(&mut self, name: &str) -> Result<Option<String>> {
        Ok(sqlx::query_scalar("SELECT value FROM keys WHERE name = $1")
            .bind(name)
            .fetch_optional(self.connection())
            .await?)
    }
}

impl Transaction {
    pub async fn put_key(&mut self, name: &str, value: &str) -> Result<()> {
        let query =
            sqlx::query("INSERT INTO keys VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2");
        self.write(query.bind(name).bind(value)).await
    }
}
