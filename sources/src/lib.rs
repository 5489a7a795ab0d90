//! What comes from outside: git repositories, and where they are switched on, image [`scans`] and a [`mirror`].
//!
//! Each GitRepo has a task of its own, so none waits for another's server. `plan` and `impose` decide, `build` reads a
//! commit, and `record` writes. The crate is internal and offers no stable API.

mod build;
mod follower;
mod impose;
mod lanes;
mod load;
mod logins;
pub mod mirror;
mod plan;
mod preview;
mod record;
mod restrictions;
pub mod scans;
mod webhook;

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use pinnace_crds::Kind;
use pinnace_store::{Error, Instruction, Interest, Result, Store, Writes};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::follower::{Follower, Signals};
use crate::lanes::Lanes;
pub use crate::preview::{Preview, preview};
pub use crate::webhook::webhooks;

#[derive(Clone, Default)]
pub struct Settings {
    /// An empty folder that only we can read.
    pub scratch: PathBuf,
    /// Whether a GitRepo may name a repository on this machine.
    pub allows_local: bool,
    pub scans_images: bool,
}

/// For the leader. Dropping it stops all followers.
pub async fn run(store: &Store, settings: &Settings) -> Result<Infallible> {
    let interest = Interest {
        kinds: vec![Kind::GitRepo, Kind::GitRepoRestriction, Kind::Secret],
        objects: Writes::Orders,
        instructions: Some(Kind::GitRepo),
        ..Interest::default()
    };
    let (mut feed, lanes, mut tasks) = (store.feed(0, interest), Arc::new(Lanes::default()), JoinSet::new());
    let mut followers = HashMap::<(String, String), watch::Sender<Signals>>::new();
    loop {
        let changes = feed.read().await?;
        let deleted = changes.deleted_objects.into_iter().map(|record| (record, true));
        for (record, is_deleted) in deleted.chain(changes.objects.into_iter().map(|record| (record, false))) {
            let id = (record.namespace.clone(), record.name.clone());
            if record.kind() != Some(Kind::GitRepo) {
                let neighbours =
                    followers.iter().filter(|((namespace, _), _)| *namespace == record.namespace);
                neighbours.for_each(|(_, signals)| {
                    signals.send_modify(|signals| signals.nudged = changes.revision)
                });
            } else if is_deleted {
                followers.remove(&id);
            } else if let Some(signals) = followers.get(&id) {
                signals.send_modify(|signals| signals.edited = changes.revision);
            } else {
                let (sender, signals) = watch::channel(Signals::default());
                tasks.spawn(
                    Follower::new(id.clone(), store.clone(), settings.clone(), lanes.clone(), signals).run(),
                );
                followers.insert(id, sender);
            }
        }
        for Instruction { namespace, name, .. } in changes.instructions {
            match followers.get(&(namespace.clone(), name.clone())) {
                Some(signals) => signals.send_modify(|signals| signals.called = changes.revision),
                None => follower::finish_calls(store, &namespace, &name, changes.revision).await?,
            }
        }
        // In a rollout the store commits many times a second, and hardly ever for us.
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        tokio::select! {
            () = feed.wait() => {}
            // One that has panicked would leave its GitRepo unattended.
            Some(ended) = tasks.join_next() => ended.map_err(|_| Error::Corrupt("GitRepo"))?,
        }
    }
}
