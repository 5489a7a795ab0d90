//! The labels that registration tokens fix, which no agent gets by asking.
//!
//! The table has those that a token has given to a Cluster. Revoking the token does not open them to all.

use std::collections::BTreeSet;

use pinnace_crds::{ClusterRegistrationToken, Kind, StringMap};

use crate::{Result, Transaction, View, from_json};

impl View {
    /// The keys and values that a token of the namespace fixes, fixed until it expired, or has given to a Cluster.
    pub async fn fixed_labels(&mut self, namespace: &str) -> Result<BTreeSet<(String, String)>> {
        let query = sqlx::query_as("SELECT name, value FROM fixed_labels WHERE namespace = $1");
        let given: Vec<(String, String)> = query.bind(namespace).fetch_all(self.connection()).await?;
        let mut fixed = BTreeSet::from_iter(given);

        let query = sqlx::query_scalar("SELECT labels FROM tokens WHERE namespace = $1 AND labels <> '{}'");
        let expired: Vec<String> = query.bind(namespace).fetch_all(self.connection()).await?;
        for labels in expired {
            fixed.extend(from_json::<StringMap>(&labels, "token").unwrap_or_default());
        }

        let live = self.all(Kind::ClusterRegistrationToken, namespace).await?;
        for token in live.iter().flat_map(|record| record.decode::<ClusterRegistrationToken>()) {
            fixed.extend(token.spec.cluster_labels);
        }
        Ok(fixed)
    }
}

impl Transaction {
    /// Notes that a token has given these labels to a Cluster.
    pub async fn keep_fixed_labels(&mut self, namespace: &str, labels: &StringMap) -> Result<()> {
        for (name, value) in labels {
            let query = sqlx::query("INSERT INTO fixed_labels VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
            self.write(query.bind(namespace).bind(name).bind(value)).await?;
        }
        Ok(())
    }
}
