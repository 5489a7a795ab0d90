//! The objects that were left in place. They outlive their deployments, so they have a list of their own.

use pinnace_crds::KeptResource;
use pinnace_render::ObjectKey;

use super::{Result, State, StateError, unpack};

const SECRET: &str = "pinnace-kept";
const MAX_ENTRIES: usize = 1000;

pub struct Kept {
    /// The newest first.
    entries: Vec<KeptResource>,
    was_damaged: bool,
}

impl Kept {
    pub async fn load(state: &State) -> Result<Self> {
        match state.get(SECRET).await?.as_ref().map(unpack).transpose() {
            Err(StateError::Damaged(_)) => Ok(Self { entries: Vec::new(), was_damaged: true }),
            entries => Ok(Self { entries: entries?.unwrap_or_default(), was_damaged: false }),
        }
    }

    pub fn entries(&self) -> &[KeptResource] {
        &self.entries
    }

    /// None if some may have been forgotten, so that anything could be kept.
    pub fn keys(&self) -> Option<Vec<ObjectKey>> {
        let is_whole = !self.was_damaged && self.entries.len() < MAX_ENTRIES;
        is_whole.then(|| self.entries.iter().map(|entry| ObjectKey::of(&entry.object)).collect())
    }

    pub async fn change(&mut self, state: &State, change: impl FnOnce(&mut Vec<KeptResource>)) -> Result<()> {
        let mut entries = self.entries.clone();
        change(&mut entries);
        entries.truncate(MAX_ENTRIES);
        if entries != self.entries {
            state.put(SECRET, "kept", &entries).await?;
            self.entries = entries;
        }
        Ok(())
    }
}
