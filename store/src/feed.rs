//! The change feed: what differs between a reader's revision and the newest.
//!
//! It reads the tables themselves, by revision, so a row that changed twice shows once, in its
//! present state. A notification only wakes it; it carries nothing that could be lost.

use pinnace_crds::Kind;
use tokio::sync::watch;

use crate::{Agent, Deployment, Error, History, Home, Instruction, Record, Result, Revision, Store, agents};

/// Which writes to a table a reader wants.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Writes {
    #[default]
    None,
    /// Edits of objects, placements of deployments, and all of an agent but its report.
    Orders,
    /// What agents reported. A first read still has every row.
    Reports,
    All,
}

#[derive(Clone, Default)]
pub struct Interest {
    pub kinds: Vec<Kind>,
    pub objects: Writes,
    pub deployments: Writes,
    pub agents: Writes,
    /// The kind whose instructions the reader carries out.
    pub instructions: Option<Kind>,
}

/// Whole transactions, always. Deletions are older than any row of the same name, so apply them first.
#[derive(Default)]
pub struct Changes {
    pub revision: Revision,
    pub history: History,
    pub deleted_objects: Vec<Record>,
    pub deleted_deployments: Vec<Deployment>,
    pub revoked_agents: Vec<Home>,
    pub objects: Vec<Record>,
    pub deployments: Vec<Deployment>,
    pub agents: Vec<Agent>,
    pub instructions: Vec<Instruction>,
}

pub struct Feed {
    store: Store,
    interest: Interest,
    cursor: Revision,
    /// The cursor's place in the history, once it has been read there.
    position: Option<String>,
    commits: watch::Receiver<Revision>,
    /// Nothing has been heard of since the last read, which succeeded.
    is_current: bool,
}

impl Store {
    /// From revision zero, the first read is a snapshot, with the deleted objects that are still on record.
    pub fn feed(&self, since: Revision, interest: Interest) -> Feed {
        Feed {
            store: self.clone(),
            interest,
            cursor: since,
            position: None,
            commits: self.commits(),
            is_current: false,
        }
    }
}

impl Feed {
    /// Waits until there may be a commit that has not been read. It is safe to cancel.
    pub async fn wait(&mut self) {
        if self.is_current {
            // The feed's own store keeps the sender alive, so this cannot fail.
            let _ = self.commits.changed().await;
            self.is_current = false;
        }
    }

    pub async fn read(&mut self) -> Result<Changes> {
        let (since, Interest { kinds, objects, deployments, agents, instructions }) =
            (self.cursor, &self.interest);
        self.is_current = false;
        self.commits.mark_unchanged();
        let mut view = self.store.view().await?;
        let history = view.history_since(since).await?;
        let is_lost = self.position.as_ref().is_some_and(|position| *position != history.position(since));
        if since != 0 && (is_lost || !(view.compacted..=view.revision).contains(&since)) {
            return Err(Error::Gone(since));
        }
        let mut changes = Changes { revision: view.revision, history, ..Changes::default() };
        for &kind in kinds {
            changes.deleted_objects.extend(view.tombstones_since(kind.name(), since).await?);
            changes.objects.extend(
                view.objects_since(kind, since, if *objects == Writes::Orders { since } else { 0 }).await?,
            );
        }
        if since != 0 && matches!(deployments, Writes::Orders | Writes::All) {
            changes.deleted_deployments = view.tombstones_since(Kind::BundleDeployment.name(), since).await?;
        }
        changes.deployments = view.deployments_since(since, *deployments).await?;
        if since != 0 && matches!(agents, Writes::Orders | Writes::All) {
            changes.revoked_agents = view.tombstones_since(agents::TOMBSTONE, since).await?;
        }
        changes.agents = view.agents_since(since, *agents).await?;
        if let Some(kind) = instructions {
            changes.instructions = view.instructions_since(*kind, since).await?;
        }
        (self.cursor, self.is_current) = (changes.revision, true);
        self.position = Some(changes.history.position(self.cursor));
        Ok(changes)
    }
}
