//! The objects that were left in place. They outlive their deployments, so they have a list of their own.

use pinnace_crds::KeptResource;
use pinnace_render::ObjectKey;

use super::{Result, State, StateError};

const ROLE: &str = "kept";
const MAX_ENTRIES: usize = 1000;

pub struct Kept {
    /// The newest first.
    entries: Vec<KeptResource>,
}

impl Kept {
    /// A damaged list is replaced by one that says so, with an entry that names no bundle.
    pub async fn load(state: &State) -> Result<Self> {
        match state.read_single(ROLE).await {
            Err(StateError::Damaged(name)) => {
                let reason = "the list of kept objects was damaged, so no Namespace or CRD is deleted".into();
                let entries = vec![KeptResource { object: state.id(&name), bundle: String::new(), reason }];
                state.put_single(ROLE, &entries).await.map(|()| Self { entries })
            }
            entries => Ok(Self { entries: entries?.unwrap_or_default() }),
        }
    }

    pub fn entries(&self) -> &[KeptResource] {
        &self.entries
    }

    /// None if some may have been forgotten, so that anything could be kept.
    pub fn keys(&self) -> Option<Vec<ObjectKey>> {
        let is_whole =
            self.entries.len() < MAX_ENTRIES && self.entries.iter().all(|entry| !entry.bundle.is_empty());
        is_whole.then(|| self.entries.iter().map(|entry| ObjectKey::of(&entry.object)).collect())
    }

    pub async fn change(&mut self, state: &State, change: impl FnOnce(&mut Vec<KeptResource>)) -> Result<()> {
        let mut entries = self.entries.clone();
        change(&mut entries);
        entries.truncate(MAX_ENTRIES);
        if entries != self.entries {
            state.put_single(ROLE, &entries).await?;
            self.entries = entries;
        }
        Ok(())
    }
}
