//! The agent's credential.

use pinnace_protocol::Credential;
use serde::{Deserialize, Serialize};

use super::{Result, State, StateError, pack, unpack};

const SECRET: &str = "pinnace-identity";

#[derive(Serialize, Deserialize)]
struct Identity {
    credential: Credential,
}

impl State {
    /// The credential, and whether it is new. It is stored before anyone has seen it, so no crash
    /// can leave the upstream with a credential that the agent lost.
    pub async fn credential(&self) -> Result<(Credential, bool)> {
        let mut secret = self.get(SECRET).await?;
        let is_new = secret.is_none();
        if is_new {
            self.create(SECRET, "identity", &pack(SECRET, &Identity { credential: Credential::generate() })?)
                .await?;
            secret = self.get(SECRET).await?;
        }
        let identity: Identity = unpack(&secret.ok_or_else(|| StateError::Damaged(SECRET.into()))?)?;
        Ok((identity.credential, is_new))
    }
}
