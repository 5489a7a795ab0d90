//! Who is enrolled and what each cluster should have, in memory.
//!
//! Each cluster has its own channel, so a change wakes exactly the polls that it concerns.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use pinnace_crds::{Digest, StringMap};
use pinnace_protocol::{Desired, Held, Order};
use pinnace_store::{Changes, Deployment, History, Home, Processes, Revision, Standing};
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Roster {
    clusters: RwLock<Clusters>,
    revision: watch::Sender<Revision>,
    /// Never behind a seat.
    pub history: RwLock<History>,
    /// With the length of their last poll.
    seen: Mutex<HashMap<Home, Duration>>,
}

#[derive(Default)]
struct Clusters {
    homes: HashMap<Digest, Home>,
    seats: HashMap<Home, watch::Sender<Seat>>,
}

/// What one cluster sees.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Seat {
    pub credential: Option<Digest>,
    /// Sorted by name, so that equal states have equal tags.
    pub desired: Arc<Desired>,
    pub processes: Processes,
    pub standing: Standing,
    /// The position that it is held for, or was approved at.
    pub ahead: String,
    evictions: StringMap,
    /// The revision of its newest order.
    pub placed: Revision,
    /// Of the answer, but for the CAs, which are the same for all.
    tag: String,
}

/// A caller whose credential was accepted.
pub(crate) struct Caller {
    pub home: Home,
    pub credential: Digest,
    pub seat: watch::Receiver<Seat>,
}

impl Seat {
    pub(crate) fn may_read(&self, digest: Digest) -> bool {
        self.desired.deployments.iter().any(|order| order.content == digest || order.options == digest)
            || self.desired.removals.iter().any(|order| order.options == digest)
    }

    fn forget(&mut self, name: &str) {
        let desired = Arc::make_mut(&mut self.desired);
        desired.deployments.retain(|order| order.name != name);
        desired.removals.retain(|order| order.name != name);
        desired.held.retain(|held| held.name != name);
    }

    fn place(&mut self, Deployment { name, placement, placed, .. }: &Deployment) {
        self.forget(name);
        self.placed = self.placed.max(*placed);
        let desired = Arc::make_mut(&mut self.desired);
        if !placement.is_removal() && placement.goal.live != Some(placement.goal.staged) {
            let held = Held { name: name.clone(), changes: placement.changes.clone() };
            desired.held.insert(desired.held.partition_point(|other| other.name < held.name), held);
        }
        // A removal names the newest options, which may ask to keep more than the deployed ones.
        let (orders, version) = match placement.goal.live {
            _ if placement.is_removal() => (&mut desired.removals, placement.goal.staged),
            Some(live) => (&mut desired.deployments, live),
            None => return,
        };
        let order = Order {
            name: name.clone(),
            uid: placement.uid.clone(),
            generation: placement.goal.generation,
            content: version.content,
            options: version.options,
            changes: placement.changes.clone(),
        };
        orders.insert(orders.partition_point(|other| other.name < order.name), order);
    }

    /// A bundle of an orphan's name takes that up, and so cancels its removal.
    fn orders(&self) -> Desired {
        let (mut orders, Desired { deployments, removals, held, .. }) =
            (Desired::clone(&self.desired), &*self.desired);
        let placed = || {
            deployments
                .iter()
                .chain(removals)
                .map(|order| &order.name)
                .chain(held.iter().map(|held| &held.name))
        };
        let evictions = self.evictions.iter().filter(|(name, _)| placed().all(|other| other != *name));
        orders.removals.extend(evictions.map(|(name, uid)| Order::for_orphan(name, uid)));
        orders
    }

    /// The orders of its answer, where it costs no memory to keep them for the length of a poll.
    pub(crate) fn shared_orders(&self) -> Option<Arc<Desired>> {
        (!self.standing.is_frozen() && self.evictions.is_empty()).then(|| self.desired.clone())
    }

    pub(crate) fn answer(&self, trust: String) -> Desired {
        let frozen = |why: &str| Desired { frozen: why.into(), ..Desired::default() };
        let orders = match self.standing {
            Standing { is_contested: true, .. } => {
                frozen("a clone of this cluster waits for `pinnace approve`")
            }
            Standing { is_restored: true, .. } => frozen(
                "it has lost orders that this cluster has had, as after a restore, and waits for `pinnace approve cluster/NAME`",
            ),
            _ => self.orders(),
        };
        Desired { rotate: self.standing.is_rotating, trust, ..orders }
    }

    pub(crate) fn etag(&self, trust: &str) -> String {
        format!("\"{}{}\"", self.tag, trust.get(..8).unwrap_or_default())
    }

    fn retag(&mut self) {
        self.tag = Digest::of(serde_json::to_vec(&self.answer(String::new())).unwrap_or_default()).short(14);
    }
}

impl Roster {
    pub(crate) fn apply(&self, changes: Changes) {
        self.update(changes, HashMap::new());
    }

    /// Starts over from a snapshot. Polls whose state is the same go on waiting.
    pub(crate) fn replace(&self, snapshot: Changes) {
        let blank = self.clusters.read().seats.keys().map(|home| (home.clone(), Seat::default())).collect();
        self.update(snapshot, blank);
    }

    /// Works on drafts and publishes each once, so that no poll sees half a transaction.
    fn update(&self, changes: Changes, mut drafts: HashMap<Home, Seat>) {
        self.history.write().extend(changes.history);
        {
            let clusters = self.clusters.read();
            let mut edit = |home: Home, change: &mut dyn FnMut(&mut Seat)| {
                let current = |home: &Home| {
                    clusters.seats.get(home).map(|seat| seat.borrow().clone()).unwrap_or_default()
                };
                change(drafts.entry(home).or_insert_with_key(current));
            };
            for home in changes.revoked_agents {
                edit(home, &mut |seat| seat.credential = None);
            }
            for agent in changes.agents {
                edit(agent.home, &mut |seat| {
                    (seat.credential, seat.standing) = (Some(agent.credential), agent.standing);
                    seat.processes = agent.processes.clone();
                    (seat.ahead, seat.evictions) = (agent.ahead.clone(), agent.evictions.clone());
                });
            }
            for deleted in changes.deleted_deployments {
                edit(deleted.home, &mut |seat| seat.forget(&deleted.name));
            }
            for deployment in changes.deployments {
                edit(deployment.home.clone(), &mut |seat| seat.place(&deployment));
            }
        }
        for (home, mut draft) in drafts {
            draft.retag();
            self.clusters.write().publish(home, draft);
        }
        self.revision.send_replace(changes.revision);
    }

    pub(crate) fn caller(&self, credential: Digest) -> Option<Caller> {
        let clusters = self.clusters.read();
        let home = clusters.homes.get(&credential)?.clone();
        Some(Caller { seat: clusters.seats.get(&home)?.subscribe(), home, credential })
    }

    pub(crate) async fn caught_up(&self, revision: Revision) {
        let _ = self.revision.subscribe().wait_for(|reached| *reached >= revision).await;
    }

    /// How many of a cluster's requests are open.
    pub(crate) fn callers(&self, home: &Home) -> usize {
        self.clusters.read().seats.get(home).map_or(0, watch::Sender::receiver_count)
    }

    pub(crate) fn note_seen(&self, home: &Home, wait: Duration) {
        self.seen.lock().insert(home.clone(), wait);
    }

    /// By the length of their polls.
    pub(crate) fn take_seen(&self) -> HashMap<Duration, Vec<Home>> {
        let (seen, mut groups) = (std::mem::take(&mut *self.seen.lock()), HashMap::<_, Vec<_>>::new());
        seen.into_iter().for_each(|(home, wait)| groups.entry(wait).or_default().push(home));
        groups
    }
}

impl Clusters {
    fn publish(&mut self, home: Home, draft: Seat) {
        let seat = self.seats.entry(home.clone()).or_default();
        seat.borrow().credential.map(|old| self.homes.remove(&old));
        draft.credential.map(|new| self.homes.insert(new, home.clone()));
        let is_vacant = draft.credential.is_none() && *draft.desired == Desired::default();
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
    use pinnace_crds::{Goal, Version};
    use pinnace_store::{Agent, Placement};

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
        let goal = Goal { generation: 1, live: Some(version(live)), staged: version(staged), hold: None };
        let placement =
            Placement { uid: "uid".into(), created_at: 1, goal, changes: Default::default(), removed_at: 0 };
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

    #[test]
    fn a_change_wakes_only_the_polls_that_it_concerns() {
        let roster = Roster::default();
        let deployments = vec![deployment("a", "v1", "v1"), deployment("paused", "v1", "v1")];
        roster.replace(Changes {
            agents: ["a", "paused", "other"].map(agent).into(),
            deployments,
            ..Changes::default()
        });
        let callers = ["a", "paused", "other"].map(|home| roster.caller(Digest::of(home)).unwrap());
        roster.apply(Changes {
            deployments: vec![deployment("a", "v2", "v2"), deployment("paused", "v1", "v2")],
            ..Changes::default()
        });
        // The paused cluster hears that a version is held back, but may not read it.
        assert_eq!(callers.each_ref().map(|caller| caller.seat.has_changed().unwrap()), [true, true, false]);
        assert_eq!(
            callers.each_ref().map(|caller| caller.seat.borrow().may_read(Digest::of("v2"))),
            [true, false, false]
        );
    }

    #[test]
    fn a_new_snapshot_drops_who_is_not_in_it() {
        let roster = Roster::default();
        roster.replace(Changes { agents: vec![agent("a"), agent("b")], ..Changes::default() });
        let stays = roster.caller(Digest::of("a")).unwrap();
        roster.replace(Changes { agents: vec![agent("a")], ..Changes::default() });
        assert!(roster.caller(Digest::of("b")).is_none() && !stays.seat.has_changed().unwrap());
    }
}
