//! The agent's credential, and the CAs that it has learnt.

use pinnace_protocol::sync::Keeper;
use pinnace_protocol::{Credential, Identity};

use super::{Result, State, StateError, failed, pack, unpack, wrap};

const SECRET: &str = "pinnace-identity";
const ROLE: &str = "identity";

impl State {
    /// The identity, and whether it is new.
    pub async fn identity(&self) -> Result<(Identity, bool)> {
        let mut secret = self.get(SECRET).await?;
        let is_new = secret.is_none();
        if is_new {
            let first = wrap(SECRET, ROLE, &pack(SECRET, &Identity::new(Credential::generate()))?);
            self.api.create(&self.id(SECRET), &first).await.map_err(failed(SECRET, &first))?;
            secret = self.get(SECRET).await?;
        }
        Ok((unpack(&secret.ok_or_else(|| StateError::Damaged(SECRET.into()))?)?, is_new))
    }
}

impl Keeper for State {
    async fn keep(&self, identity: &Identity) -> std::result::Result<(), String> {
        self.put(SECRET, ROLE, identity).await.map_err(|error| error.to_string())
    }
}
