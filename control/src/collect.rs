//! Deletes the blobs that nothing needs.

use std::collections::HashSet;

use pinnace_crds::Digest;
use pinnace_store::{Result, Store};

use crate::fleet::Fleet;

/// It runs between two steps of the fleet, so nothing is placed between its look and its deletion.
#[derive(Default)]
pub(crate) struct Collector {
    /// What the last pass found unused. Waiting for a second lets downloads that are under way finish.
    suspects: HashSet<Digest>,
    /// The store's revision at the last pass.
    looked_at: i64,
}

impl Collector {
    pub(crate) async fn pass(&mut self, store: &Store, fleet: &mut Fleet) -> Result<()> {
        if !fleet.knows_needed_blobs() {
            return Ok(());
        }
        let mut view = store.view().await?;
        if std::mem::replace(&mut self.looked_at, view.revision()) == self.looked_at
            && self.suspects.is_empty()
        {
            return Ok(());
        }
        let needed = fleet.needed_blobs();
        let unused = view.unused_blobs(|digest| needed.contains(digest)).await?;
        drop(view);
        let (doomed, suspects): (Vec<_>, Vec<_>) =
            unused.into_iter().partition(|digest| self.suspects.contains(digest));
        self.suspects = HashSet::from_iter(suspects);
        if !doomed.is_empty() {
            fleet.forget_stored(&doomed.iter().copied().collect());
            let mut transaction = store.begin().await?;
            transaction.delete_blobs(&doomed).await?;
            transaction.commit().await?;
            tracing::debug!(blobs = doomed.len(), "collected content that nothing needs");
        }
        Ok(())
    }
}
