//! Rebuilds the marked statuses, and writes those that differ.

use pinnace_crds::{Condition, Digest, Kind, ObjectMeta};
use pinnace_store::{Home, show_time};
use serde::Serialize;

use super::{ClusterEntry, Effect, Fleet, Id, Work};
use crate::rollup::{self, Deployment};

/// The object that a status goes to, and what is remembered of its last one.
#[derive(Default)]
pub(super) struct Published {
    uid: String,
    generation: i64,
    conditions: Vec<Condition>,
    digest: Option<Digest>,
}

impl Published {
    pub(super) fn new(metadata: &ObjectMeta, conditions: Vec<Condition>) -> Self {
        Self { uid: metadata.uid.clone(), generation: metadata.generation, conditions, digest: None }
    }

    fn stamp(&mut self, conditions: &mut [Condition], now: &str) {
        conditions.iter_mut().for_each(|condition| condition.stamp(&self.conditions, now));
        self.conditions = conditions.to_vec();
    }

    fn update(&mut self, kind: Kind, id: &Id, status: &impl Serialize) -> Option<Effect> {
        let status = serde_json::to_value(status).ok()?;
        let digest = Digest::of(status.to_string());
        (self.digest.replace(digest) != Some(digest)).then(|| Effect::Status {
            kind,
            id: id.clone(),
            uid: self.uid.clone(),
            status,
        })
    }
}

impl ClusterEntry {
    fn each_deployment(&self) -> impl Iterator<Item = (&str, &Deployment)> + Clone {
        self.deployments.iter().map(|(name, deployment)| (&**name, deployment))
    }
}

impl Fleet {
    pub(super) fn publish(&mut self, work: &mut Work, now: i64) {
        let now = show_time(now);
        for home in &work.cluster_statuses {
            let Some(cluster) = self.clusters.get_mut(home) else { continue };
            let (mut status, share) = rollup::cluster_status(
                home,
                cluster.published.generation,
                cluster.agent.as_ref(),
                cluster.each_deployment(),
            );
            cluster.published.stamp(&mut status.conditions, &now);
            work.effects.extend(cluster.published.update(Kind::Cluster, &cluster.id, &status));
            for id in &cluster.groups {
                self.groups.entry(id.clone()).and_modify(|group| group.members.set(home, Some(share)));
                work.group_statuses.insert(id.clone());
            }
        }
        for id in &work.group_statuses {
            let Some(group) = self.groups.get_mut(id) else { continue };
            let mut status = group.members.status(group.published.generation, |home| {
                let cluster = self.clusters.get(home)?;
                let reason = cluster.published.conditions.iter().map(|ready| ready.reason.as_str()).collect();
                Some((
                    cluster.id.name.to_string(),
                    reason,
                    rollup::non_ready(cluster.each_deployment()).collect(),
                ))
            });
            group.published.stamp(&mut status.conditions, &now);
            work.effects.extend(group.published.update(Kind::ClusterGroup, id, &status));
        }
        for id in &work.bundle_statuses {
            let Some(bundle) = self.bundles.get_mut(id) else { continue };
            let mut status = bundle.tally.status(bundle.published.generation, &bundle.spec, |home: &Home| {
                let cluster = self.clusters.get(home)?;
                Some((
                    format!("{}/{}", cluster.id.namespace, cluster.id.name),
                    cluster.deployments.get(&id.name)?,
                ))
            });
            bundle.published.stamp(&mut status.conditions, &now);
            work.effects.extend(bundle.published.update(Kind::Bundle, id, &status));
        }
    }
}
