//! Rebuilds the marked statuses, and writes those that differ.
//!
//! Those of Bundles and groups are never late. Those of Clusters take turns when there are many, so that a rollout's
//! orders do not wait for them, and a cluster that is Ready again before its turn costs no write.

use std::collections::{BTreeSet, HashSet, VecDeque};

use pinnace_crds::{BundleStatus, ClusterStatus, Condition, Digest, Kind, ObjectMeta, RolloutPhase};
use pinnace_store::{Home, StatusWrite, show_time};
use serde::Serialize;

use super::{BundleEntry, ClusterEntry, Fleet, Id, Work};
use crate::events::{self, Milestone};
use crate::rollup::{self, Deployment};

/// How many Clusters' statuses a step rebuilds at once, and how many more of those that wait.
const AT_ONCE: usize = 256;

/// The clusters whose statuses wait for their turn.
#[derive(Default)]
pub(super) struct Stale {
    order: VecDeque<Home>,
    members: HashSet<Home>,
}

impl Stale {
    pub(super) fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// Those whose turn it is, now that these are marked. A few go ahead of a crowd.
    fn turn(&mut self, mut marked: BTreeSet<Home>) -> BTreeSet<Home> {
        if marked.len() > AT_ONCE {
            let new =
                std::mem::take(&mut marked).into_iter().filter(|home| self.members.insert(home.clone()));
            self.order.extend(new);
        }
        for home in self.order.drain(..self.order.len().min(AT_ONCE)) {
            self.members.remove(&home);
            marked.insert(home);
        }
        if self.is_empty() {
            *self = Self::default();
        }
        marked
    }
}

/// The object that a status goes to, and what is remembered of its last one.
#[derive(Default)]
pub(crate) struct Published {
    pub(super) uid: String,
    pub(super) generation: i64,
    pub(super) conditions: Vec<Condition>,
    digest: Option<Digest>,
}

impl Published {
    pub(super) fn new(metadata: &ObjectMeta, conditions: Vec<Condition>, digest: Option<Digest>) -> Self {
        Self { uid: metadata.uid.clone(), generation: metadata.generation, conditions, digest }
    }

    fn stamp(&mut self, conditions: &mut [Condition], now: &str) {
        conditions.iter_mut().for_each(|condition| condition.stamp(&self.conditions, now));
        self.conditions = conditions.to_vec();
    }

    fn update(&mut self, kind: Kind, id: &Id, status: &impl Serialize) -> Option<StatusWrite> {
        let (json, Id { namespace, name }) = (serde_json::to_string(status).ok()?, id.clone());
        let digest = Some(Digest::of(&json));
        (std::mem::replace(&mut self.digest, digest) != digest).then(|| StatusWrite {
            kind,
            namespace,
            name,
            uid: self.uid.clone(),
            json,
        })
    }
}

impl ClusterEntry {
    fn each_deployment(&self) -> impl Iterator<Item = (&str, &Deployment)> + Clone {
        self.deployments.iter().map(|(name, deployment)| (&**name, deployment))
    }

    fn status(&self, home: &str) -> ClusterStatus {
        rollup::cluster_status(home, self.published.generation, self.agent.as_ref(), self.each_deployment())
    }
}

impl Fleet {
    pub(super) fn publish(&mut self, work: &mut Work, seconds: i64) {
        let now = show_time(seconds);
        for home in &work.cluster_statuses {
            let Some(cluster) = self.clusters.get(home).filter(|cluster| !cluster.groups.is_empty()) else {
                continue;
            };
            let share = rollup::Share::of(cluster.agent.as_ref(), cluster.deployments.values());
            for id in &cluster.groups {
                self.groups.entry(id.clone()).and_modify(|group| group.members.set(home, Some(share)));
                work.group_statuses.insert(id.clone());
            }
        }
        for home in self.stale.turn(std::mem::take(&mut work.cluster_statuses)) {
            let Some(cluster) = self.clusters.get_mut(&home) else { continue };
            let mut status = cluster.status(&home);
            (status.ready_git_repos, status.desired_ready_git_repos) = cluster.count_repos(&self.bundles);
            if self.bundles.get(&cluster.agent_bundle()).is_some_and(BundleEntry::is_agent) {
                cluster.describe_managed(&mut status);
            }
            let id = (&*cluster.id.namespace, &*cluster.id.name);
            work.effects.events.extend(events::of_cluster(
                id,
                &cluster.published.conditions,
                &status.conditions,
            ));
            cluster.published.stamp(&mut status.conditions, &now);
            work.effects.statuses.extend(cluster.published.update(Kind::Cluster, &cluster.id, &status));
        }
        for id in &work.group_statuses {
            let Some(group) = self.groups.get_mut(id) else { continue };
            let mut status = group.members.status(group.published.generation, |home| {
                let cluster = self.clusters.get(home)?;
                let reason = cluster.status(home).conditions.into_iter().map(|ready| ready.reason).collect();
                Some((
                    cluster.id.name.to_string(),
                    reason,
                    rollup::non_ready(cluster.each_deployment()).collect(),
                ))
            });
            group.published.stamp(&mut status.conditions, &now);
            work.effects.statuses.extend(group.published.update(Kind::ClusterGroup, id, &status));
        }
        for id in &work.bundle_statuses {
            let Some(bundle) = self.bundles.get_mut(id) else { continue };
            let mut status = bundle.status(id, (self.started, seconds), |home: &Home| {
                let cluster = self.clusters.get(home)?;
                Some((
                    format!("{}/{}", cluster.id.namespace, cluster.id.name),
                    cluster.deployments.get(&id.name)?,
                ))
            });
            let before = (
                std::mem::replace(&mut bundle.milestone, Milestone::of(&status)),
                &*bundle.published.conditions,
            );
            work.effects.events.extend(events::of_bundle((&id.namespace, &id.name), before, &status));
            bundle.published.stamp(&mut status.conditions, &now);
            work.effects.statuses.extend(bundle.published.update(Kind::Bundle, id, &status));
            if let Some(repo) = &bundle.repo {
                bundle.tally.examples = status.summary.unwrap_or_default().non_ready_resources;
                self.repos.mark(repo);
            }
        }
        work.effects.repos = self.repos.publish(&self.bundles);
    }
}

impl BundleEntry {
    fn status<'a>(
        &self,
        id: &Id,
        (started, now): (i64, i64),
        find: impl Fn(&Home) -> Option<(String, &'a Deployment)>,
    ) -> BundleStatus {
        let mut status = self.tally.status(self.published.generation, &self.newest.spec, &find);
        self.history.progress.describe(
            (&self.tally.roll, &self.strategy),
            self.obstacle,
            &self.emptied,
            now,
            &mut status,
        );
        let rollout = &mut status.rollout;
        if self.newest.spec.paused && self.tally.roll.total().held > 0 {
            (rollout.phase, rollout.message) = (Some(RolloutPhase::Paused), "the bundle is paused".into());
        } else if self.strategy.auto_rollback && self.history.progress.failing_since.is_some() {
            rollout.message += if rollout.message.is_empty() { "" } else { "; " };
            rollout.message += &match self.history.last_good().zip(self.rollback_at(started)) {
                Some((good, at)) => format!("without progress it returns to {good} at {}", show_time(at)),
                None => "there is no good version to return to".into(),
            };
        }
        self.history.describe(&mut status);
        self.tally.refreshes.describe(&self.strategy, now, &mut status.rollout);
        self.tally.add_remarks(id, &mut status, &find);
        status
    }
}
