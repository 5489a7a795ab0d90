//! Keeps the fleet in memory for as long as someone asks about it. It catches up when asked, and so costs nothing between.

use std::sync::Arc;
use std::time::Duration;

use pinnace_crds::Kind;
use pinnace_store::{Error, Feed, Interest, Result, Store, Writes};
use tokio::sync::{Mutex, OwnedMappedMutexGuard, OwnedMutexGuard};
use tokio::time::Instant;

use crate::fleet::Fleet;

const LINGER: Duration = Duration::from_secs(15 * 60);

#[derive(Clone)]
pub struct Observer {
    pub(crate) store: Store,
    memory: Arc<Mutex<Memory>>,
}

pub(crate) struct Memory {
    /// None while the fleet is not loaded.
    feed: Option<Feed>,
    fleet: Fleet,
    used: Instant,
}

impl Observer {
    pub fn new(store: Store) -> Self {
        let memory =
            Arc::new(Mutex::new(Memory { feed: None, fleet: Fleet::default(), used: Instant::now() }));
        let weak = Arc::downgrade(&memory);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(LINGER / 3).await;
                let Some(memory) = weak.upgrade() else { return };
                let mut memory = memory.lock().await;
                if memory.used.elapsed() > LINGER {
                    (memory.feed, memory.fleet) = Default::default();
                }
            }
        });
        Self { store, memory }
    }

    /// As of now. Others wait while it is held, so no view of the store may be open meanwhile.
    pub(crate) async fn fleet(&self) -> Result<OwnedMappedMutexGuard<Memory, Fleet>> {
        let (mut memory, store) = (self.memory.clone().lock_owned().await, self.store.clone());
        // In a task of its own, so that a caller who gives up on a large fleet does not make the next one start again.
        let task = tokio::spawn(async move {
            let update = match memory.feed.as_mut() {
                Some(feed) => feed.read().await,
                None => Err(Error::Gone(0)),
            };
            let (mut feed, changes) = match update {
                Err(Error::Gone(_)) => {
                    (memory.feed, memory.fleet) = Default::default();
                    let (objects, deployments, agents) = (Writes::Orders, Writes::All, Writes::All);
                    let mut feed = store.feed(
                        0,
                        Interest {
                            kinds: vec![Kind::Cluster],
                            objects,
                            deployments,
                            agents,
                            instructions: None,
                        },
                    );
                    feed.read().await.map(|changes| (Some(feed), changes))?
                }
                update => update.map(|changes| (memory.feed.take(), changes))?,
            };
            let absorb = move || {
                memory.fleet.absorb(changes)?;
                (memory.feed, memory.used) = (feed.take(), Instant::now());
                Ok(OwnedMutexGuard::map(memory, |memory| &mut memory.fleet))
            };
            tokio::task::spawn_blocking(absorb).await.map_err(|_| Error::Corrupt("fleet"))?
        });
        task.await.map_err(|_| Error::Corrupt("fleet"))?
    }
}
