//! Who is enrolled and what each cluster should have, in memory.
//!
//! Each cluster has its own channel, so a change wakes exactly the polls that it concerns.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use pinnace_crds::Digest;
use pinnace_store::{Changes, History, Home, Revision};
use tokio::sync::watch;

use crate::seat::Seat;

#[derive(Default)]
pub(crate) struct Roster {
    clusters: RwLock<Clusters>,
    /// No seat is behind it.
    revision: watch::Sender<Revision>,
    /// Never behind a seat.
    pub history: RwLock<History>,
    /// Raised before and after each new snapshot, which may be of another history.
    epoch: AtomicU64,
    /// When the last snapshot was taken.
    loaded_at: AtomicI64,
    /// With the seconds of their last poll, and when it began.
    seen: Mutex<HashMap<Home, (i64, i64)>>,
}

#[derive(Default)]
struct Clusters {
    homes: HashMap<Digest, Home>,
    seats: HashMap<Home, watch::Sender<Seat>>,
}

/// A caller whose credential was accepted.
pub(crate) struct Caller {
    pub home: Home,
    pub credential: Digest,
    pub seat: watch::Receiver<Seat>,
}

impl Roster {
    /// Returns whether any of it was for a cluster.
    pub(crate) async fn apply(&self, mut changes: Changes) -> bool {
        self.history.write().extend(std::mem::take(&mut changes.history));
        self.update(changes, HashMap::new()).await
    }

    /// Starts over from a snapshot. Polls whose state is the same go on waiting.
    pub(crate) async fn replace(&self, mut snapshot: Changes) {
        self.epoch.fetch_add(1, Ordering::SeqCst);
        self.loaded_at.store(pinnace_store::now(), Ordering::SeqCst);
        *self.history.write() = std::mem::take(&mut snapshot.history);
        let blank = self.clusters.read().seats.keys().map(|home| (home.clone(), Seat::default())).collect();
        self.update(snapshot, blank).await;
        self.epoch.fetch_add(1, Ordering::SeqCst);
    }

    /// What was found out about a position holds while this stays the same. None amid a snapshot.
    pub(crate) fn epoch(&self) -> Option<u64> {
        Some(self.epoch.load(Ordering::SeqCst)).filter(|epoch| epoch % 2 == 0)
    }

    /// Works on drafts and publishes each once, so that no poll sees half a transaction.
    async fn update(&self, changes: Changes, mut drafts: HashMap<Home, Seat>) -> bool {
        for home in changes.revoked_agents {
            self.draft(&mut drafts, home).credential = None;
        }
        for agent in changes.agents {
            let seat = self.draft(&mut drafts, agent.home);
            (seat.credential, seat.standing) = (Some(agent.credential), agent.standing);
            (seat.processes, seat.ahead, seat.evictions) = (agent.processes, agent.ahead, agent.evictions);
        }
        for deleted in changes.deleted_deployments {
            self.draft(&mut drafts, deleted.home).orders.forget(&deleted.name);
        }
        for deployment in changes.deployments {
            self.draft(&mut drafts, deployment.home.clone()).place(deployment);
        }
        let is_news = !drafts.is_empty();
        for (home, mut draft) in drafts {
            draft.shrink();
            self.clusters.write().publish(home, draft);
            tokio::task::consume_budget().await;
        }
        self.revision.send_replace(changes.revision);
        is_news
    }

    fn draft<'a>(&self, drafts: &'a mut HashMap<Home, Seat>, home: Home) -> &'a mut Seat {
        let current = |home: &Home| self.clusters.read().seats.get(home).map(|seat| seat.borrow().clone());
        drafts.entry(home).or_insert_with_key(|home| current(home).unwrap_or_default())
    }

    pub(crate) fn caller(&self, credential: Digest) -> Option<Caller> {
        let clusters = self.clusters.read();
        let home = clusters.homes.get(&credential)?.clone();
        Some(Caller { seat: clusters.seats.get(&home)?.subscribe(), home, credential })
    }

    pub(crate) fn revision(&self) -> Revision {
        *self.revision.borrow()
    }

    pub(crate) async fn caught_up(&self, revision: Revision) {
        let _ = self.revision.subscribe().wait_for(|reached| *reached >= revision).await;
    }

    /// How many of a cluster's requests are open.
    pub(crate) fn callers(&self, home: &Home) -> usize {
        self.clusters.read().seats.get(home).map_or(0, watch::Sender::receiver_count)
    }

    /// When the store was last loaded, unless this credential has a call here that the store does not show yet.
    pub(crate) fn loaded_without(&self, credential: Digest) -> Option<i64> {
        let home = self.clusters.read().homes.get(&credential)?.clone();
        let is_calling = self.callers(&home) > 0 || self.seen.lock().contains_key(&home);
        (!is_calling).then(|| self.loaded_at.load(Ordering::SeqCst))
    }

    pub(crate) fn note_seen(&self, home: &Home, wait: Duration) {
        self.seen.lock().insert(home.clone(), (wait.as_secs() as i64, pinnace_store::now()));
    }

    pub(crate) fn take_seen(&self) -> Vec<(Home, (i64, i64))> {
        std::mem::take(&mut *self.seen.lock()).into_iter().collect()
    }

    /// For those that could not be written.
    pub(crate) fn put_back_seen(&self, polls: Vec<(Home, (i64, i64))>) {
        let mut seen = self.seen.lock();
        for (home, poll) in polls {
            seen.entry(home).or_insert(poll);
        }
    }
}

impl Clusters {
    fn publish(&mut self, home: Home, draft: Seat) {
        let seat = self.seats.entry(home.clone()).or_default();

        // One batch can move a credential to another cluster, which may have been published first.
        if let Some(old) = seat.borrow().credential
            && self.homes.get(&old) == Some(&home)
        {
            self.homes.remove(&old);
        }
        if let Some(new) = draft.credential {
            self.homes.insert(new, home.clone());
        }

        let is_vacant = draft.credential.is_none() && draft.orders.is_empty();
        seat.send_if_modified(|seat| {
            let differs = *seat != draft;
            *seat = draft;
            differs
        });
        if is_vacant {
            self.seats.remove(&home);
        }
    }
}

#[cfg(test)]
mod tests {
    use pinnace_crds::{Goal, StringMap, Version};
    use pinnace_store::{Agent, Deployment, Placement, Processes, Standing};

    use super::*;

    fn agent(home: &str) -> Agent {
        Agent {
            home: home.into(),
            namespace: "ns".into(),
            cluster: home.into(),
            credential: Digest::of(home),
            issued_at: 1,
            last_seen: 1,
            processes: Processes::default(),
            standing: Standing::default(),
            ahead: String::new(),
            evictions: StringMap::new(),
            report: None,
        }
    }

    fn deployment(home: &str, live: &str, staged: &str) -> Deployment {
        let version = |text: &str| Version { content: Digest::of(text), options: Digest::of("options") };
        let (live, staged) = (Some(version(live)), version(staged));
        let goal = Goal { generation: 1, live, staged, hold: None, course: Default::default() };
        let placement = Placement {
            uid: uuid::Uuid::nil(),
            created_at: 1,
            goal: goal.into(),
            changes: Default::default(),
            removed_at: 0,
            source: None,
        };
        Deployment {
            home: home.into(),
            name: "app".into(),
            namespace: "ns".into(),
            cluster: home.into(),
            placement,
            revision: 1,
            created: 1,
            placed: 1,
            reported_at: 0,
            report: None,
        }
    }

    #[tokio::test]
    async fn a_change_wakes_only_the_polls_that_it_concerns() {
        let roster = Roster::default();
        let deployments = vec![deployment("a", "v1", "v1"), deployment("paused", "v1", "v1")];
        roster
            .replace(Changes {
                agents: ["a", "paused", "other"].map(agent).into(),
                deployments,
                ..Changes::default()
            })
            .await;
        let callers = ["a", "paused", "other"].map(|home| roster.caller(Digest::of(home)).unwrap());
        roster
            .apply(Changes {
                deployments: vec![deployment("a", "v2", "v2"), deployment("paused", "v1", "v2")],
                ..Changes::default()
            })
            .await;
        // The paused cluster hears that a version is held back, but may not read it.
        assert_eq!(callers.each_ref().map(|caller| caller.seat.has_changed().unwrap()), [true, true, false]);
        assert_eq!(
            callers.each_ref().map(|caller| caller.seat.borrow().may_read(Digest::of("v2"))),
            [true, false, false]
        );
    }

    #[test]
    fn a_credential_that_moves_to_another_cluster_stays_known_in_either_order() {
        let credential = Digest::of("box");
        let held = Seat { credential: Some(credential), ..Seat::default() };

        for batch in [
            [("old", Seat::default()), ("new", held.clone())],
            [("new", held.clone()), ("old", Seat::default())],
        ] {
            let mut clusters = Clusters::default();
            clusters.publish("old".into(), held.clone());
            for (home, draft) in batch {
                clusters.publish(home.into(), draft);
            }
            assert_eq!(clusters.homes.get(&credential), Some(&"new".into()));
        }
    }

    #[tokio::test]
    async fn a_new_snapshot_drops_who_is_not_in_it() {
        let roster = Roster::default();
        roster.replace(Changes { agents: vec![agent("a"), agent("b")], ..Changes::default() }).await;
        let stays = roster.caller(Digest::of("a")).unwrap();
        roster.replace(Changes { agents: vec![agent("a")], ..Changes::default() }).await;
        assert!(roster.caller(Digest::of("b")).is_none() && !stays.seat.has_changed().unwrap());
    }
}
