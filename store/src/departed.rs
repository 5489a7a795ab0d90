//! Deleted Clusters, kept for a while so that an approval can bring one back with its labels and values.

use pinnace_crds::{Cluster, names};

use crate::encryption::columns::DEPARTED_CLUSTER;
use crate::{Result, Transaction, View, from_json, now, or_log, to_json};

/// In seconds.
pub(crate) const LIFE: i64 = 365 * 86_400;
const MAX_KEPT: i64 = 100_000;

/// A Cluster of which nothing is known but its client ID.
pub(crate) fn bare_cluster(namespace: &str, client_id: &str) -> Cluster {
    let mut cluster = Cluster::default();
    cluster.metadata.namespace = namespace.into();
    cluster.metadata.name = names::cluster(client_id);
    cluster.spec.client_id = client_id.into();
    cluster
}

impl View {
    /// The Cluster as it was when it was deleted. None once it is forgotten.
    pub async fn departed(&mut self, namespace: &str, client_id: &str) -> Result<Option<Cluster>> {
        let query =
            sqlx::query_scalar("SELECT cluster FROM departed WHERE namespace = $1 AND client_id = $2");
        let stored: Option<String> =
            query.bind(namespace).bind(client_id).fetch_optional(self.connection()).await?;

        let decode = |stored: String| {
            let json = self.cipher.decrypt(&DEPARTED_CLUSTER, &[namespace, client_id], &stored);
            or_log(json.and_then(|json| from_json(&json, "Cluster")))
        };
        Ok(stored.and_then(decode))
    }
}

impl Transaction {
    pub(crate) async fn put_departed(&mut self, cluster: &Cluster) -> Result<()> {
        let namespace = cluster.metadata.namespace.as_str();
        let client_id = cluster.spec.client_id.as_str();
        let stored = self.cipher.encrypt(&DEPARTED_CLUSTER, &[namespace, client_id], &to_json(cluster)?);

        let query = sqlx::query(
            "INSERT INTO departed (namespace, client_id, cluster, departed_at) VALUES ($1, $2, $3, $4)
             ON CONFLICT (namespace, client_id) DO UPDATE SET cluster = $3, departed_at = $4",
        );
        self.write(query.bind(namespace).bind(client_id).bind(stored).bind(now())).await
    }

    pub(crate) async fn expire_departed(&mut self, now: i64) -> Result<()> {
        self.write(sqlx::query("UPDATE departed SET departed_at = $1 WHERE departed_at = 0").bind(now))
            .await?;
        self.write(sqlx::query("DELETE FROM departed WHERE departed_at < $1").bind(now - LIFE)).await?;

        let surplus = sqlx::query(
            "DELETE FROM departed
             WHERE departed_at < (SELECT departed_at FROM departed ORDER BY departed_at DESC LIMIT 1 OFFSET $1)",
        );
        self.write(surplus.bind(MAX_KEPT - 1)).await
    }
}
