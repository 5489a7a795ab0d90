//! Decides each marked pair of bundle and cluster.

use std::collections::HashMap;
use std::sync::Arc;

use pinnace_bundle::{Candidate, Choice, ClusterFacts};
use pinnace_crds::{Hold, Version};
use pinnace_store::{Home, Placement, Placing};

use super::versions::Request;
use super::{BundleEntry, ClusterEntry, Fleet, GroupEntry, Id, Work};
use crate::placement::{self, Gate, Moment, Situation, Step, Wanted};
use crate::rollup::Deployment;

type Pair = (Home, Arc<str>);

/// Why a pair is looked at.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Change,
    /// That alone cannot change which version a cluster should have.
    Report,
    /// Its removal may be ordered.
    Approval,
}

impl ClusterEntry {
    fn candidate<'a>(&'a self, groups: &'a HashMap<Id, GroupEntry>) -> Candidate<'a> {
        let groups = self.groups.iter().filter_map(|id| Some((&*id.name, &groups.get(id)?.labels))).collect();
        Candidate { name: &self.id.name, labels: &self.labels, groups }
    }

    fn facts(&self) -> ClusterFacts<'_> {
        ClusterFacts {
            name: &self.id.name,
            namespace: &self.id.namespace,
            labels: &self.labels,
            annotations: &self.annotations,
            values: &self.template_values,
        }
    }

    pub(super) fn place(&mut self, name: &Arc<str>, placement: Placement, work: &mut Work) {
        let (report, standing) = (self.deployments.remove(name).and_then(|old| old.report), self.standing());
        self.deployments.insert(name.clone(), Deployment { placement: placement.clone(), report, standing });
        let (home, Id { namespace, name: cluster }) = (self.key.home().clone(), self.id.clone());
        work.effects.place(Placing { home, name: name.clone(), namespace, cluster, placement });
    }
}

impl BundleEntry {
    fn gate(&self, cluster: &ClusterEntry, name: &str, version: Version, is_partitioned: bool) -> Gate {
        let has_any = cluster.deployments.get(name).is_some_and(|it| it.placement.goal.live.is_some());
        // Pausing a bad rollout must not keep it from being rolled back.
        let is_rollback = self.earlier.is_some();
        if cluster.is_paused || self.newest.spec.paused && !(is_rollback && has_any) {
            Gate::Paused
        } else if !is_partitioned {
            Gate::NoPartition
        } else if is_rollback
            || !self.strategy.takes_turns()
            || cluster.agent.as_ref().is_some_and(|agent| agent.has_deployed(name, version))
        {
            Gate::Open
        } else {
            Gate::Turn
        }
    }
}

impl Fleet {
    pub(super) fn settle(&mut self, work: &mut Work, moment: Moment) {
        let (changed, reported) = (std::mem::take(&mut work.pairs), std::mem::take(&mut work.reported));
        for pair in changed.union(&reported) {
            self.settle_pair(
                pair,
                if changed.contains(pair) { Cause::Change } else { Cause::Report },
                work,
                moment,
            );
        }
        for id in self.queueing.clone() {
            while let Some(home) = self
                .bundles
                .get_mut(&id)
                .and_then(|bundle| bundle.deployed_mut().versions.next_in_queue(self.steps))
            {
                self.settle_pair(&(home, id.name.clone()), Cause::Change, work, moment);
            }
        }
        self.queueing.retain(|id| {
            self.bundles.get(id).is_some_and(|bundle| !bundle.deployed().versions.queue.is_empty())
        });

        for (namespace, pairs) in std::mem::take(&mut work.leaving) {
            let homes = pairs.iter().map(|(home, _)| home).collect();
            if self.recent_removals.admit(&namespace, homes, self.removal_limit, moment.now) {
                work.approved.extend(pairs);
            } else {
                tracing::warn!(
                    namespace = &*namespace,
                    "{} removals wait for `pinnace approve`",
                    pairs.len()
                );
            }
            work.effects.recent_removals = serde_json::to_string(&self.recent_removals).ok();
        }
        for pair in std::mem::take(&mut work.approved) {
            self.settle_pair(&pair, Cause::Approval, work, moment);
        }
    }

    /// Of the bundles of one name that target a cluster, the one that gets it: that which has it, or else the cluster's own.
    fn contest(&mut self, (home, name): &Pair, work: &mut Work) -> Option<(Id, Choice)> {
        let cluster = self.clusters.get(home)?;
        let incumbent =
            cluster.deployments.get(name).map(|current| cluster.bundle_of(name, current).namespace);
        let own = &cluster.id.namespace;
        let others = [own].into_iter().chain(self.mappings.sources().filter(|other| *other != own));
        let (candidate, mut winner) = (cluster.candidate(&self.groups), None);
        for namespace in incumbent.iter().chain(others.filter(|other| Some(*other) != incumbent.as_ref())) {
            let id = Id { namespace: namespace.clone(), name: name.clone() };
            let Some(bundle) = self.bundles.get_mut(&id) else { continue };
            let may_go = !bundle.is_retired && bundle.reach.contains(own);
            let choice = may_go.then(|| pinnace_bundle::choose(&bundle.newest.spec, &candidate)).flatten();
            if bundle.tally.shadow(home, choice.is_some() && winner.is_some()) {
                work.bundle_statuses.insert(id.clone());
            }
            winner = winner.or(choice.map(|choice| (id, choice)));
        }
        winner
    }

    fn settle_pair(&mut self, pair: &Pair, cause: Cause, work: &mut Work, moment: Moment) {
        let winner = if cause == Cause::Change { self.contest(pair, work) } else { None };
        let (home, name) = pair;
        let Some(cluster) = self.clusters.get_mut(home) else { return };
        let current = cluster.deployments.get(name);
        let incumbent = current.map(|current| cluster.bundle_of(name, current));
        let Some(id) = winner.as_ref().map(|(id, _)| id).or(incumbent.as_ref()).cloned() else { return };
        if let Some(former) = incumbent.filter(|former| *former != id)
            && let Some(bundle) = self.bundles.get_mut(&former)
        {
            self.repos.note(bundle.repo.as_ref(), home, bundle.tally.set(&cluster.key, None, None));
            work.bundle_statuses.insert(former);
        }
        let mut bundle = self.bundles.get_mut(&id);

        let staged = current.map(|current| current.placement.goal.staged);
        let request = Request { step: self.steps, home, cluster: cluster.facts(), staged };
        let goal = current.filter(|current| current.state().is_some()).map(|current| &current.placement.goal);
        let (mut version, mut listing) = (goal.map(|goal| (goal.staged, goal.hold.clone())), None);
        if cause == Cause::Change {
            version = winner.zip(bundle.as_mut()).map(|((_, choice), bundle)| {
                let candidate = || cluster.candidate(&self.groups);
                let choice = bundle
                    .earlier
                    .as_ref()
                    .map_or(choice, |earlier| Choice::regardless(&earlier.spec, &candidate()));
                listing = (!bundle.strategy.listed.is_empty())
                    .then(|| candidate().partitions(&bundle.strategy.listed));
                let edition = bundle.deployed_mut();
                let wanted =
                    edition.versions.wanted(&edition.spec, choice, &request, &mut work.effects.blobs);
                // A restart only checks, so waiting for a turn need not show.
                let is_a_check = self.is_loading && bundle.was_placed && wanted.1 == Some(Hold::Queued);
                version.take().filter(|_| is_a_check).unwrap_or(wanted)
            });
        }
        let wanted = version.zip(bundle.as_deref()).map(|((version, hold), bundle)| {
            let was_partitioned = || !bundle.tally.roll.unpartitioned().contains(&cluster.key);
            let is_partitioned = listing.as_ref().map_or_else(was_partitioned, |listing| !listing.is_empty());
            Wanted {
                version,
                hold,
                source: (id.namespace != cluster.id.namespace).then(|| id.namespace.to_string().into()),
                unread: bundle.unread.clone(),
                gate: bundle.gate(cluster, name, version, is_partitioned),
            }
        });
        // Only an admin's deletion takes a Bundle away while it still has clusters.
        let may_remove = cause == Cause::Approval || bundle.is_none() || work.departed.contains_key(&id);
        // The feed shows only a bundle's last state, so an edit that asked to keep its objects
        // can arrive together with the deletion, or with the targets that leave this cluster out.
        let is_parting = wanted.is_none()
            && cause == Cause::Change
            && current.is_some_and(|it| !it.placement.is_removal());
        let is_news = |bundle: &&mut BundleEntry| {
            bundle.earlier.is_some() || work.edited.contains(&id) && (goal.is_some() || !bundle.was_placed)
        };
        let last = work.departed.get_mut(&id).or(bundle.as_deref_mut().filter(is_news));
        let parting = last.filter(|_| is_parting).map(|BundleEntry { newest, .. }| {
            let choice =
                pinnace_bundle::choose(&newest.spec, &cluster.candidate(&self.groups)).unwrap_or_default();
            newest.versions.wanted(&newest.spec, choice, &request, &mut work.effects.blobs).0
        });
        let was_leaving = current.is_some_and(|current| current.placement.goal.is_leaving());
        let situation = Situation {
            current: current.map(|deployment| &deployment.placement),
            report: current.and_then(|deployment| deployment.report.as_deref()),
            wanted,
            parting,
            may_remove,
            has_agent: cluster.agent.is_some(),
            away_since: cluster.away_since(),
        };
        match placement::next(situation, moment) {
            Step::Stay => {}
            Step::Place(placement) => {
                if placement.goal.is_leaving() && !was_leaving {
                    work.leaving.entry(id.namespace.clone()).or_default().push(pair.clone());
                }
                cluster.place(name, placement, work);
            }
            Step::Forget => {
                cluster.deployments.remove(name);
                work.effects.forget(home.clone(), name.clone());
            }
        }
        let standing = cluster.standing();
        cluster.deployments.entry(name.clone()).and_modify(|deployment| deployment.standing = standing);
        if let Some(bundle) = bundle {
            self.queueing.extend((!bundle.deployed().versions.queue.is_empty()).then(|| id.clone()));
            self.repos.note(bundle.repo.clone().as_ref(), home, bundle.recount(cluster, name, listing));
            work.bundle_statuses.insert(id);
        }
        work.cluster_statuses.insert(home.clone());
    }
}
