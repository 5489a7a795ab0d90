//! Registration tokens, found by their digest.

use pinnace_crds::{ClusterRegistrationToken, Digest, Kind, StringMap};

use crate::{Result, Transaction, View, from_json, to_json};

pub struct Token {
    pub namespace: String,
    pub name: String,
    /// The UID of its ClusterRegistrationToken.
    pub uid: String,
    /// Zero unless its object was deleted on expiry.
    pub expired_at: i64,
    /// The labels that it fixed then.
    pub last_labels: StringMap,
}

impl View {
    pub async fn token(&mut self, digest: Digest) -> Result<Option<Token>> {
        let query =
            sqlx::query_as("SELECT namespace, name, uid, expired_at, labels FROM tokens WHERE token = $1");
        let row: Option<(_, _, _, _, String)> =
            query.bind(digest.to_string()).fetch_optional(self.connection()).await?;
        let Some((namespace, name, uid, expired_at, labels)) = row else { return Ok(None) };
        Ok(Some(Token { namespace, name, uid, expired_at, last_labels: from_json(&labels, "token")? }))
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

    pub async fn expire_token(&mut self, token: &ClusterRegistrationToken, at: i64) -> Result<()> {
        let query = sqlx::query("UPDATE tokens SET expired_at = $1, labels = $2 WHERE uid = $3");
        self.write(query.bind(at).bind(to_json(&token.spec.cluster_labels)?).bind(&token.metadata.uid)).await
    }

    /// Forgets a token and the requests made with it, unless it has expired.
    pub(crate) async fn revoke_token(&mut self, uid: &str) -> Result<()> {
        let query =
            sqlx::query_as("DELETE FROM tokens WHERE uid = $1 AND expired_at = 0 RETURNING token, uid");
        let deleted = query.bind(uid).fetch_all(self.connection()).await?;
        self.finish_revoking(deleted).await.map(drop)
    }

    /// Forgets every token that has had this name, expired ones too. Returns how many there were.
    pub async fn revoke_tokens_named(&mut self, namespace: &str, name: &str) -> Result<usize> {
        let query =
            sqlx::query_as("DELETE FROM tokens WHERE namespace = $1 AND name = $2 RETURNING token, uid");
        let deleted = query.bind(namespace).bind(name).fetch_all(self.connection()).await?;
        self.delete_named(Kind::ClusterRegistrationToken, namespace, name).await?;
        self.finish_revoking(deleted).await
    }

    /// Takes the digest and the UID of each token whose row was deleted.
    async fn finish_revoking(&mut self, deleted: Vec<(String, String)>) -> Result<usize> {
        let (digests, uids): (Vec<_>, Vec<_>) = deleted.into_iter().unzip();
        self.wrote |= !uids.is_empty();
        self.note_revoked(&digests).await?;
        for uid in &uids {
            self.withdraw_sponsored(uid).await?;
        }
        Ok(uids.len())
    }

    /// The count is in the token's status, which operators cannot write.
    pub(crate) async fn count_use(&mut self, namespace: &str, name: &str, uid: &str) -> Result<()> {
        let Some(record) = self.get(Kind::ClusterRegistrationToken, namespace, name).await? else {
            return Ok(());
        };
        let mut status = record.decode::<ClusterRegistrationToken>()?.status;
        *status.uses.get_or_insert(0) += 1;
        self.put_status(Kind::ClusterRegistrationToken, namespace, name, uid, &status).await
    }
}
