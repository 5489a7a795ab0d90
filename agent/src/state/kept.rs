//! The objects that were left in place. They outlive their deployments, so they have a list of their own.

use pinnace_crds::KeptResource;
use pinnace_render::ObjectKey;

use super::{Result, State, StateError};

const ROLE: &str = "kept";
const LOST: &str = "pinnace-kept-lost";
const MAX_ENTRIES: usize = 1000;

pub struct Kept {
    /// The newest first.
    entries: Vec<KeptResource>,
}

impl Kept {
    /// A list that is lost is replaced by one that says so. That entry names no bundle, and like any other it goes with its object.
    pub async fn load(state: &State, has_other_state: bool) -> Result<Self> {
        let mut entries = Vec::new();
        match state.read_single(ROLE).await {
            Ok(Some(entries)) => return Ok(Self { entries }),
            Ok(None) if !has_other_state => {}
            Ok(None) | Err(StateError::Damaged(_)) => {
                state.create(LOST, "notice", &[]).await?;
                let reason = "the list of kept objects was lost, so no Namespace or CRD is deleted until this Secret is".into();
                entries.push(KeptResource { object: state.id(LOST), bundle: String::new(), reason });
            }
            Err(error) => return Err(error),
        }
        state.put_single(ROLE, &entries).await.map(|()| Self { entries })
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
