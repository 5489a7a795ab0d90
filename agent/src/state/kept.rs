//! The objects that were left in place. They outlive their deployments, so they have a list of their own.

use pinnace_crds::KeptResource;

use super::{Result, State, StateError, unpack};

const SECRET: &str = "pinnace-kept";
const MAX_ENTRIES: usize = 1000;

/// The newest first.
pub struct Kept(Vec<KeptResource>);

impl Kept {
    pub async fn load(state: &State) -> Result<Self> {
        match state.get(SECRET).await?.as_ref().map(unpack).transpose() {
            // It is only there to be reported.
            Err(StateError::Damaged(_)) => Ok(Self(Vec::new())),
            entries => Ok(Self(entries?.unwrap_or_default())),
        }
    }

    pub fn entries(&self) -> &[KeptResource] {
        &self.0
    }

    pub async fn change(&mut self, state: &State, change: impl FnOnce(&mut Vec<KeptResource>)) -> Result<()> {
        let mut entries = self.0.clone();
        change(&mut entries);
        entries.truncate(MAX_ENTRIES);
        if entries != self.0 {
            state.put(SECRET, "kept", &entries).await?;
            self.0 = entries;
        }
        Ok(())
    }
}
