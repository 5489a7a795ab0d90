//! The objects that were left in place. They outlive their deployments, so they have a list of their own.

use pinnace_crds::{KeptResource, ObjectRef};
use pinnace_render::ObjectKey;

use super::{Result, State, StateError};

const ROLE: &str = "kept";
const LOST: &str = "pinnace-kept-lost";
const MAX_ENTRIES: usize = 1000;

pub struct Kept {
    /// The newest first.
    entries: Vec<KeptResource>,
}

/// The entry that says that the list is not whole. It names no bundle, and like any other it goes with its object.
fn notice(object: ObjectRef, cause: &str) -> KeptResource {
    let reason =
        format!("the list of kept objects {cause}, so no Namespace or CRD is deleted until this Secret is");
    KeptResource { object, bundle: String::new(), reason }
}

/// Forgets the oldest entries of a list that is too long, and says so in its first. Returns whether it did.
///
/// A list of exactly the limit counts as too long, since earlier agents cut it to that without a notice.
fn bound(entries: &mut Vec<KeptResource>, secret: ObjectRef) -> bool {
    if entries.len() < MAX_ENTRIES {
        return false;
    }

    entries.retain(|entry| entry.object != secret);
    entries.insert(0, notice(secret, "has overflowed"));
    entries.truncate(MAX_ENTRIES - 1);
    true
}

impl Kept {
    /// A list that is lost is replaced by one that says so.
    pub async fn load(state: &State, has_other_state: bool) -> Result<Self> {
        let mut entries = Vec::new();
        match state.read_single(ROLE).await {
            Ok(Some(entries)) => return Ok(Self { entries }),
            Ok(None) if !has_other_state => {}
            Ok(None) | Err(StateError::Damaged(_)) => {
                state.create(LOST, "notice", &[]).await?;
                entries.push(notice(state.id(LOST), "was lost"));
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
        let is_whole = self.entries.iter().all(|entry| !entry.bundle.is_empty());
        is_whole.then(|| self.entries.iter().map(|entry| ObjectKey::of(&entry.object)).collect())
    }

    pub async fn change(&mut self, state: &State, change: impl FnOnce(&mut Vec<KeptResource>)) -> Result<()> {
        let mut entries = self.entries.clone();
        change(&mut entries);
        if bound(&mut entries, state.id(LOST)) {
            state.create(LOST, "notice", &[]).await?;
        }

        if entries != self.entries {
            state.put_single(ROLE, &entries).await?;
            self.entries = entries;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::core_ref;

    #[test]
    fn a_list_that_has_overflowed_never_passes_for_whole() {
        let entry = |number: usize| KeptResource {
            object: core_ref("ConfigMap", "shop", &number.to_string()),
            bundle: "app".into(),
            reason: String::new(),
        };
        let secret = || core_ref("Secret", "agent", LOST);
        let mut kept = Kept { entries: (1..MAX_ENTRIES).map(entry).collect() };
        assert!(!bound(&mut kept.entries, secret()));
        assert!(kept.keys().is_some());

        for added in [1, 3 * MAX_ENTRIES] {
            kept.entries.splice(..0, (0..added).map(entry));
            assert!(bound(&mut kept.entries, secret()));
            assert!(kept.entries.len() < MAX_ENTRIES);
        }

        kept.entries.retain(|entry| entry.bundle != "app");
        assert_eq!(kept.entries.len(), 1);
        assert_eq!(kept.keys(), None);
    }
}
