//! The agent's credential, the CAs that it has learnt, its position in the upstream's history, and its last contact.

use pinnace_protocol::sync::Keeper;
use pinnace_protocol::{Credential, Identity};

use super::{Result, State, StateError};
use crate::contact::Note;

const CONTACT: &str = "contact";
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

    /// It makes none.
    pub async fn stored_identity(&self) -> Result<Option<Identity>> {
        self.read_or_default(IDENTITY).await
    }

    /// The default if it is missing or damaged.
    async fn read_or_default<T: serde::de::DeserializeOwned + Default>(
        &self,
        role: &'static str,
    ) -> Result<T> {
        match self.read_single(role).await {
            Err(StateError::Damaged(_)) => Ok(T::default()),
            value => value.map(Option::unwrap_or_default),
        }
    }

    pub async fn position(&self) -> Result<String> {
        self.read_or_default(POSITION).await
    }

    pub async fn contact(&self) -> Result<Note> {
        self.read_or_default(CONTACT).await
    }

    pub async fn keep_contact(&self, note: &Note) -> Result<()> {
        self.put_single(CONTACT, note).await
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
