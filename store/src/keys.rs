//! The upstream's own secrets and notes. They live here so that a backup has them.

use crate::encryption::columns::KEY_VALUE;
use crate::{Result, Store, Transaction, View};

impl Store {
    /// Returns whether that is news.
    pub async fn note_mirror_trouble(&self, trouble: &str) -> Result<bool> {
        if self.view().await?.mirror_trouble().await? == trouble {
            return Ok(false);
        }
        let mut transaction = self.begin().await?;
        transaction.put_key(MIRROR_TROUBLE, trouble).await?;
        transaction.commit().await.map(|()| true)
    }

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

const MIRROR_TROUBLE: &str = "mirror-trouble";

impl View {
    /// What keeps the leader from following the management cluster, if anything.
    pub async fn mirror_trouble(&mut self) -> Result<String> {
        self.key(MIRROR_TROUBLE).await.map(Option::unwrap_or_default)
    }

    pub async fn key(&mut self, name: &str) -> Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT value FROM keys WHERE name = $1").bind(name);
        let stored: Option<String> = query.fetch_optional(self.connection()).await?;
        stored.map(|stored| self.cipher.decrypt(&KEY_VALUE, &[name], &stored)).transpose()
    }
}

impl Transaction {
    pub async fn put_key(&mut self, name: &str, value: &str) -> Result<()> {
        let query =
            sqlx::query("INSERT INTO keys VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2");
        let stored = self.cipher.encrypt(&KEY_VALUE, &[name], value);
        self.write(query.bind(name).bind(stored)).await
    }
}
