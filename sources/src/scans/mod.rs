//! Image scans: follows images' tags, and writes the newest to git.
//!
//! Each ImageScan has a task, and so has each GitRepo that any of them names. They meet in the scans' status, so none
//! waits for another's server.

mod client;
mod declare;
mod login;
mod markers;
mod registry;
mod scanner;
mod writer;

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use pinnace_crds::{ImageScan, Kind};
use pinnace_store::{Error, Interest, Result, Store, Writes};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub(crate) use self::declare::declare;
use self::scanner::Scanner;
use self::writer::Writer;
use crate::Settings;
use crate::lanes::Lanes;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(15 * 60);
const FIRST_RETRY: Duration = Duration::from_secs(5);
const AFTER_STORE_ERROR: Duration = Duration::from_secs(2);

/// A namespace and a name.
type Id = (String, String);

/// A task that looks at the store whenever it is nudged.
trait Task: Send + 'static {
    /// Returns how long to wait for the next round, if that is not up to a nudge alone.
    fn round(&mut self) -> impl Future<Output = Result<Option<Duration>>> + Send;
}

/// The task has one more round when its nudges end.
fn start(mut task: impl Task, tasks: &mut JoinSet<()>) -> watch::Sender<()> {
    let (sender, mut nudges) = watch::channel(());
    tasks.spawn(async move {
        loop {
            let is_last = nudges.has_changed().is_err();
            nudges.mark_unchanged();
            let wait = task.round().await.unwrap_or_else(|error| {
                tracing::error!("cannot go on with an image scan: {error}");
                Some(AFTER_STORE_ERROR)
            });
            if is_last {
                return;
            }
            let _ = tokio::time::timeout(wait.unwrap_or(Duration::MAX), nudges.changed()).await;
        }
    });
    sender
}

/// After this many failures in a row.
fn retry_delay(failures: u32, interval: Duration) -> Duration {
    FIRST_RETRY.saturating_mul(1 << failures.saturating_sub(1).min(16)).min(interval)
}

/// For the leader. Dropping it stops all scans.
pub async fn run(store: &Store, settings: &Settings) -> Result<Infallible> {
    let kinds = vec![Kind::GitRepo, Kind::GitRepoRestriction, Kind::ImageScan, Kind::Secret];
    let mut feed = store.feed(0, Interest { kinds, objects: Writes::All, ..Interest::default() });
    let (lanes, mut tasks) = (Arc::new(Lanes::default()), JoinSet::new());
    // A scanner has the name of its GitRepo beside it.
    let mut scanners = HashMap::<Id, (watch::Sender<()>, String)>::new();
    let mut writers = HashMap::<Id, watch::Sender<()>>::new();
    let mut existing_repos = HashSet::<Id>::new();
    loop {
        let (changes, mut repos) = (feed.read().await?, Vec::new());
        let deleted = changes.deleted_objects.into_iter().map(|record| (record, true));
        for (record, is_deleted) in deleted.chain(changes.objects.into_iter().map(|record| (record, false))) {
            let id = (record.namespace.clone(), record.name.clone());
            match record.kind() {
                Some(Kind::GitRepo) => {
                    let has_come_or_gone = if is_deleted {
                        existing_repos.remove(&id)
                    } else {
                        existing_repos.insert(id.clone())
                    };
                    if has_come_or_gone {
                        let own = scanners
                            .iter()
                            .filter(|((namespace, _), (_, repo))| (namespace, repo) == (&id.0, &id.1));
                        own.for_each(|(_, (nudges, _))| nudges.send_replace(()));
                    }
                    repos.push(id);
                }
                Some(Kind::ImageScan) => {
                    let (nudges, former): (Option<_>, Option<_>) = scanners.remove(&id).unzip();
                    repos.extend(former.map(|repo| (id.0.clone(), repo)));
                    if !is_deleted {
                        // Its own task says so if it cannot be decoded.
                        let repo = record.decode::<ImageScan>().unwrap_or_default().spec.gitrepo_name;
                        let nudges = nudges
                            .unwrap_or_else(|| start(Scanner::new(id.clone(), store.clone()), &mut tasks));
                        nudges.send_replace(());
                        repos.push((id.0.clone(), repo.clone()));
                        scanners.insert(id, (nudges, repo));
                    }
                }
                _ => {
                    let all = scanners.iter().map(|(id, (nudges, _))| (id, nudges)).chain(&writers);
                    all.filter(|((namespace, _), _)| *namespace == id.0)
                        .for_each(|(_, nudges)| nudges.send_replace(()));
                }
            }
        }
        repos.sort();
        repos.dedup();
        for id in repos.into_iter().filter(|(_, name)| !name.is_empty()) {
            if scanners.iter().any(|((namespace, _), (_, repo))| (namespace, repo) == (&id.0, &id.1)) {
                let writer = || Writer::new(id.clone(), store.clone(), settings.clone(), lanes.clone());
                writers.entry(id.clone()).or_insert_with(|| start(writer(), &mut tasks)).send_replace(());
            } else {
                writers.remove(&id);
            }
        }
        // In a rollout a GitRepo's status changes many times a second.
        tokio::time::sleep(Duration::from_millis(500)).await;
        tokio::select! {
            () = feed.wait() => {}
            Some(ended) = tasks.join_next() => ended.map_err(|_| Error::Corrupt("ImageScan"))?,
        }
    }
}
