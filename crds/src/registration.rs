//! ClusterRegistrationToken and ClusterRegistration.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::{Condition, ObjectMeta, StringMap, duration};

record! {
    /// Lets agents enrol clusters into its namespace. A Secret of the same name holds the bootstrap
    /// values under the key `values`.
    struct ClusterRegistrationToken {
        metadata: ObjectMeta,
        spec: TokenSpec,
        status: TokenStatus,
    }

    /// How long the token lasts, and what it lets in.
    struct TokenSpec {
        /// The token's lifetime, such as `24h`, after which it is deleted. The default is `24h`. With `0s` it lasts for ever.
        ttl: String,
        /// How many clusters may enrol with it. Further ones wait for approval. Unset or zero, there is no limit.
        max_uses: i64,
        /// Labels that each cluster gets which enrols with it, whatever its agent asks for. No agent with another token gets them by asking.
        cluster_labels: StringMap,
        /// Makes each cluster wait for `pinnace approve`.
        require_approval: bool,
    }

    /// Where to find the token.
    struct TokenStatus {
        /// The Secret that holds the bootstrap values.
        secret_name: String,
        /// When the token stops working. Empty if it lasts for ever.
        expires: String,
        /// How many clusters have enrolled with it.
        uses: Option<i64>,
        /// `Ready` is true once the Secret is there.
        conditions: Vec<Condition>,
    }

    /// The record of an agent's request to enrol.
    struct ClusterRegistration {
        metadata: ObjectMeta,
        spec: RegistrationSpec,
        status: RegistrationStatus,
    }

    /// What the agent asked for.
    struct RegistrationSpec {
        /// The ID that the agent gave its cluster.
        #[serde(rename = "clientID")]
        client_id: String,
        /// A fingerprint of the credential that the agent made.
        client_random: String,
        /// The labels of the Cluster that it asks for.
        cluster_labels: StringMap,
    }

    /// The upstream's answer.
    struct RegistrationStatus {
        /// The Cluster that the request is about.
        cluster_name: String,
        /// Whether the agent was let in.
        granted: Option<bool>,
        /// Why it was not, as one word.
        reason: String,
        /// Why it was not, and what to do.
        message: String,
        /// The address that the request came from.
        source_address: String,
        /// The start of the credential's SHA-256, which the agent's log shows too.
        credential_fingerprint: String,
        /// When a pending request is dropped. An agent that still asks makes it anew.
        expires: String,
    }
}

impl ClusterRegistrationToken {
    /// None if the token lasts for ever. Without a `ttl`, it ends when the upstream has said in its status.
    pub fn expiry(&self) -> Option<Timestamp> {
        if self.spec.ttl.is_empty() {
            return self.status.expires.parse().ok();
        }

        let ttl = duration::parse(&self.spec.ttl).ok().filter(|ttl| !ttl.is_zero())?;
        self.metadata.creation_timestamp.parse::<Timestamp>().ok()?.checked_add(ttl).ok()
    }
}

/// The labels that the tokens of one namespace fix, as keys and values.
#[derive(Default)]
pub struct FixedLabels(pub BTreeSet<(String, String)>);

impl FixedLabels {
    /// Those of `wanted` that only another token gives. `own` has what the caller's token fixes.
    pub fn withheld(&self, wanted: &StringMap, own: &StringMap) -> StringMap {
        let mut withheld = wanted.clone();
        withheld.retain(|key, value| {
            own.get(key) != Some(value) && self.0.contains(&(key.clone(), value.clone()))
        });
        withheld
    }
}
