//! Registration tokens, found by their digest.

use pinnace_crds::Digest;

use crate::{Result, Transaction, View};

pub struct Token {
    pub namespace: String,
    pub name: String,
    /// The UID of its ClusterRegistrationToken.
    pub uid: String,
    /// Zero unless its object was deleted on expiry.
    pub expired_at: i64,
}

impl View {
    pub async fn token(&mut self, digest: Digest) -> Result<Option<Token>> {
        let query = sqlx::query_as("SELECT namespace, name, uid, expired_at FROM tokens WHERE token = $1");
        let row = query.bind(digest.to_string()).fetch_optional(self.connection()).await?;
        Ok(row.map(|(namespace, name, uid, expired_at)| Token { namespace, name, uid, expired_at }))
    }
}

impl Transaction {
    /// Any earlier value of the same token stops working.
    pub async fn issue_token(
        &mut self,
        namespace: &str,
        name: &str,
        uid: &str,
        digest: Digest,
    ) -> Result<()> {
        self.revoke_token(uid).await?;
        let query = sqlx::query("INSERT INTO tokens (token, namespace, name, uid) VALUES ($1, $2, $3, $4)");
        self.write(query.bind(digest.to_string()).bind(namespace).bind(name).bind(uid)).await
    }

    pub async fn expire_token(&mut self, uid: &str, at: i64) -> Result<()> {
        self.write(sqlx::query("UPDATE tokens SET expired_at = $1 WHERE uid = $2").bind(at).bind(uid)).await
    }

    /// Forgets a token, unless it has expired.
    pub async fn revoke_token(&mut self, uid: &str) -> Result<()> {
        self.write(sqlx::query("DELETE FROM tokens WHERE uid = $1 AND expired_at = 0").bind(uid)).await
    }
}
