//! Puts the removals that a step has brought up before the rules of [`crate::removals`], and carries out approvals.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use pinnace_bundle::Owner;
use pinnace_crds::{Goal, PruneApproval, Version, Wait};
use pinnace_store::{Home, Placement};

use super::{BundleEntry, ClusterEntry, Fleet, Id, Work};
use crate::removals::{BundleLoss, ClusterLoss};
use crate::rollup::Deployment;

impl Fleet {
    /// Moves the removals that need no approval to `work.approved`. Those of one namespace go or wait together.
    pub(super) fn brake(&mut self, work: &mut Work, now: i64) {
        if work.leaving.is_empty() {
            return;
        }
        self.recent_removals.expire(self.removal_limit, now);

        let mut by_namespace = BTreeMap::<Arc<str>, Vec<_>>::new();
        for (id, homes) in std::mem::take(&mut work.leaving) {
            by_namespace.entry(id.namespace.clone()).or_default().push((id, homes));
        }

        for (namespace, leaving) in by_namespace {
            let homes = leaving.iter().flat_map(|(_, homes)| homes).collect();
            let is_within_limit = self.recent_removals.has_room(&namespace, homes, self.removal_limit);

            if is_within_limit && !self.takes_most(&namespace, &leaving, work) {
                for (id, homes) in leaving {
                    for home in homes {
                        self.recent_removals.note(&id, &home, now);
                        work.approved.push((home, id.name.clone()));
                    }
                }
            } else {
                let count: usize = leaving.iter().map(|(_, homes)| homes.len()).sum();
                tracing::warn!(namespace = &*namespace, "{count} removals wait for `pinnace approve`");
            }
        }
        work.effects.recent_removals = serde_json::to_string(&self.recent_removals).ok();
    }

    /// Whether a bundle loses most of its clusters, or a source most of its bundles.
    fn takes_most(&self, namespace: &str, leaving: &[(Id, Vec<Home>)], work: &Work) -> bool {
        let mut sources = Vec::new();
        for (id, homes) in leaving {
            // Removing the agent's own bundle deletes nothing.
            let Some(bundle) = self.bundles.get(id).filter(|bundle| !bundle.is_agent()) else { continue };
            if bundle.is_retired {
                sources.extend(Owner::of(&bundle.labels).filter(|source| !sources.contains(source)));
            } else if self.cluster_loss(id, bundle, homes, work).needs_approval() {
                return true;
            }
        }
        sources.into_iter().any(|source| self.bundle_loss(namespace, source, work).needs_approval())
    }

    fn cluster_loss(&self, id: &Id, bundle: &BundleEntry, leaving: &[Home], work: &Work) -> ClusterLoss {
        let has_gone = |home: &&Home| {
            let deployment = self.clusters.get(*home).and_then(|cluster| cluster.deployments.get(&id.name));
            deployment.is_none_or(|deployment| deployment.placement.is_removal())
        };
        let gone = self.recent_removals.of_bundle(id).filter(has_gone).count();

        let present = usize::try_from(bundle.tally.roll.total().size()).unwrap_or(0);
        let arrived = work.arrived.get(id).copied().unwrap_or(0);

        // A snapshot shows everything as edited.
        let is_edited = if self.is_loading { !bundle.was_placed } else { work.edited.contains(id) };
        let was_named = |home: &Home| {
            let is_vetoed = self.clusters.get(home).is_some_and(|cluster| {
                pinnace_bundle::is_vetoed(&bundle.newest.spec, &cluster.candidate(&self.groups))
            });
            is_vetoed || !is_edited && work.edited_clusters.contains(home)
        };

        ClusterLoss {
            lost: gone + bundle.tally.leaving(),
            kept: present.saturating_sub(arrived),
            selects_none: present == 0 && !leaving.iter().all(was_named),
        }
    }

    fn bundle_loss(&self, namespace: &str, source: Owner<'_>, work: &Work) -> BundleLoss {
        let (retired, present): (Vec<_>, Vec<_>) = self
            .bundles
            .iter()
            .filter(|(id, bundle)| *id.namespace == *namespace && Owner::of(&bundle.labels) == Some(source))
            .partition(|(_, bundle)| bundle.is_retired);
        let (added, kept): (Vec<_>, Vec<_>) =
            present.into_iter().partition(|(id, _)| work.created.contains(*id));

        // A source's only bundle may be edited as it is renamed.
        if let ([(_, old)], [(_, new)], []) = (&retired[..], &added[..], &kept[..])
            && self.contents.have_same_names(old.newest.versions.content, new.newest.versions.content)
        {
            return BundleLoss { dropped: 0, kept: 0, added: 1 };
        }

        // Each new bundle is the new name of at most one.
        let mut new_files = HashMap::<_, usize>::new();
        for (_, bundle) in &added {
            *new_files.entry(bundle.newest.versions.content).or_default() += 1;
        }
        let mut dropped = 0;
        for (_, bundle) in &retired {
            match new_files.get_mut(&bundle.newest.versions.content) {
                Some(heirs) if *heirs > 0 => *heirs -= 1,
                _ => dropped += 1,
            }
        }

        BundleLoss { dropped, kept: kept.len(), added: added.len() }
    }

    /// Lets a bundle leave the clusters where that waits, and lets it prune where that does.
    ///
    /// If the staged version has asked, the approval also covers the clusters that have yet to try it. It covers no
    /// later change, not even one of values.
    pub(super) fn approve_removals(&mut self, id: &Id, work: &mut Work) {
        // In a snapshot, the tally is not filled yet.
        let has_staged_asked = self
            .clusters
            .values()
            .filter_map(|cluster| cluster.deployment_of(id))
            .any(|deployment| deployment.waiting_prunes() > 0 && deployment.placement.goal.is_current());

        for (home, cluster) in &mut self.clusters {
            let Some(deployment) = cluster.deployment_of(id) else { continue };
            if deployment.placement.goal.course.wait == Some(Wait::ForApproval) {
                work.approved.push((home.clone(), id.name.clone()));
            } else if let Some(version) = version_to_approve(deployment, has_staged_asked) {
                let mut goal = Goal::clone(&deployment.placement.goal);
                goal.course.prune_approval =
                    Some(PruneApproval { version, is_paused: cluster.is_paused }.into());

                let placement = Placement { goal: goal.into(), ..deployment.placement.clone() };
                cluster.place(&id.name, placement, work);
                work.pairs.insert((home.clone(), id.name.clone()));
            }
        }

        self.recent_removals.forgive(id);
        work.effects.recent_removals = serde_json::to_string(&self.recent_removals).ok();
    }
}

impl ClusterEntry {
    fn deployment_of(&self, id: &Id) -> Option<&Deployment> {
        self.deployments.get(&id.name).filter(|deployment| self.bundle_of(&id.name, deployment) == *id)
    }
}

fn version_to_approve(deployment: &Deployment, has_staged_asked: bool) -> Option<Version> {
    let goal = &deployment.placement.goal;
    if deployment.waiting_prunes() > 0 {
        return goal.live;
    }
    let has_tried = goal.is_current() && goal.is_working(deployment.report.as_deref());
    (has_staged_asked && !has_tried && deployment.state().is_some()).then_some(goal.staged)
}
