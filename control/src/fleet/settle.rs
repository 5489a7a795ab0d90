//! Decides each marked pair of bundle and cluster.

use std::sync::Arc;

use pinnace_bundle::{Candidate, ClusterFacts};
use pinnace_crds::Hold;
use pinnace_store::{Home, Placing};

use super::versions::Request;
use super::{Fleet, Work};
use crate::placement::{self, Moment, Situation, Step, Wanted};
use crate::rollup::Deployment;

impl Fleet {
    pub(super) fn settle(&mut self, work: &mut Work, moment: Moment) {
        let (changed, reported) = (std::mem::take(&mut work.pairs), std::mem::take(&mut work.reported));
        for pair in changed.union(&reported) {
            self.settle_pair(pair.clone(), changed.contains(pair), work, moment);
        }
        for id in self.queueing.clone() {
            while let Some(home) =
                self.bundles.get_mut(&id).and_then(|bundle| bundle.versions.next_in_queue(self.steps))
            {
                self.settle_pair((home, id.name.clone()), true, work, moment);
            }
        }
        self.queueing
            .retain(|id| self.bundles.get(id).is_some_and(|bundle| !bundle.versions.queue.is_empty()));
    }

    /// Unless `is_changed`, only the report is new.
    fn settle_pair(
        &mut self,
        (home, name): (Home, Arc<str>),
        is_changed: bool,
        work: &mut Work,
        moment: Moment,
    ) {
        let Some(cluster) = self.clusters.get_mut(&home) else { return };
        let id = cluster.id.beside(&name);
        let mut bundle = self.bundles.get_mut(&id);

        let groups =
            cluster.groups.iter().filter_map(|id| Some((&*id.name, &self.groups.get(id)?.labels))).collect();
        let candidate = Candidate { name: &cluster.id.name, labels: &cluster.labels, groups };
        let facts = ClusterFacts {
            name: &cluster.id.name,
            namespace: &cluster.id.namespace,
            labels: &cluster.labels,
            annotations: &cluster.annotations,
            values: &cluster.template_values,
        };
        let current = cluster.deployments.get(&name);
        let staged = current.map(|current| current.placement.goal.staged);
        let request = Request { step: self.steps, home: &home, cluster: facts, staged };
        let goal =
            current.filter(|current| !current.placement.is_removal()).map(|current| &current.placement.goal);
        let as_it_is = goal.map(|goal| Wanted { version: goal.staged, hold: goal.hold.clone() });
        let wanted = if is_changed {
            bundle.as_mut().and_then(|bundle| {
                let choice = pinnace_bundle::choose(&bundle.spec, &candidate)?;
                let wanted =
                    bundle.versions.wanted(&bundle.spec, choice, &request, &mut work.effects.options);
                // A restart only checks, so waiting for a turn need not show.
                let is_a_check = self.is_loading && bundle.was_placed && wanted.hold == Some(Hold::Queued);
                as_it_is.filter(|_| is_a_check).or(Some(wanted))
            })
        } else {
            as_it_is
        };
        if current.is_none() && wanted.is_none() {
            return;
        }
        // The feed shows only a bundle's last state, so an edit that asked to keep its objects
        // can arrive together with the deletion, or with the targets that leave this cluster out.
        let is_leaving = wanted.is_none() && current.is_some_and(|current| !current.placement.is_removal());
        let last = work.departed.get_mut(&id).or(bundle.as_deref_mut().filter(|_| work.edited.contains(&id)));
        let parting = last.filter(|_| is_leaving).map(|last| {
            let choice = pinnace_bundle::choose(&last.spec, &candidate).unwrap_or_default();
            last.versions.wanted(&last.spec, choice, &request, &mut work.effects.options).version
        });
        let situation = Situation {
            current: current.map(|deployment| &deployment.placement),
            report: current.and_then(|deployment| deployment.report.as_deref()),
            wanted,
            parting,
            is_paused: cluster.is_paused || bundle.as_ref().is_some_and(|bundle| bundle.spec.paused),
            has_agent: cluster.agent.is_some(),
        };
        let standing = cluster.standing();
        match placement::next(situation, moment) {
            Step::Stay => {}
            Step::Place(placement) => {
                let report = cluster.deployments.remove(&name).and_then(|old| old.report);
                cluster
                    .deployments
                    .insert(name.clone(), Deployment { placement: placement.clone(), report, standing });
                let (namespace, cluster) = (cluster.id.namespace.clone(), cluster.id.name.clone());
                work.effects.place(Placing {
                    home: home.clone(),
                    name: name.clone(),
                    namespace,
                    cluster,
                    placement,
                });
            }
            Step::Forget => {
                cluster.deployments.remove(&name);
                work.effects.forget(home.clone(), name.clone());
            }
        }
        cluster.deployments.entry(name.clone()).and_modify(|deployment| deployment.standing = standing);
        if let Some(bundle) = bundle {
            self.queueing.extend((!bundle.versions.queue.is_empty()).then(|| id.clone()));
            bundle.tally.set(&home, cluster.deployments.get(&name));
            work.bundle_statuses.insert(id);
        }
        work.cluster_statuses.insert(home);
    }
}
