//! The agent's credential, the CAs that it has learnt, and its position in the upstream's history.

use pinnace_protocol::sync::Keeper;
use pinnace_protocol::{Credential, Identity};

use super::{Result, State, StateError};

const IDENTITY: &str = "identity";
const POSITION: &str = "position";

impl State {
    /// The identity, and whether it is new. With a new one the agent must ask for its Cluster back.
    pub async fn identity(&self) -> Result<(Identity, bool)> {
        match self.read_single(IDENTITY).await {
            Ok(Some(identity)) => return Ok((identity, false)),
            Ok(None) => {}
            Err(error @ StateError::Damaged(_)) => {
                tracing::warn!("{error}, so the agent makes a new credential, which needs approval")
            }
            Err(error) => return Err(error),
        }
        let identity = Identity::new(Credential::generate_short());
        self.put_single(IDENTITY, &identity).await.map(|()| (identity, true))
    }

    /// Empty if it is missing or damaged.
    pub async fn position(&self) -> Result<String> {
        match self.read_single(POSITION).await {
            Err(StateError::Damaged(_)) => Ok(String::new()),
            position => position.map(Option::unwrap_or_default),
        }
    }
}

impl Keeper for State {
    async fn keep(&self, identity: &Identity) -> std::result::Result<(), String> {
        self.put_single(IDENTITY, identity).await.map_err(|error| error.to_string())
    }

    async fn keep_position(&self, position: &str) -> std::result::Result<(), String> {
        self.put_single(POSITION, &position).await.map_err(|error| error.to_string())
    }
}
