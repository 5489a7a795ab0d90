//! Records a batch of changes, and marks what they could concern.

use std::collections::{BTreeMap, BTreeSet};

use pinnace_crds::{Bundle, ClusterGroup, Digest, labels, names};
use pinnace_store::{Home, Standing};

use super::{BundleEntry, ClusterEntry, ClusterInput, Fleet, Id, Input, Published, Versions, Work};
use crate::Drift;
use crate::index::Keys;
use crate::rollup::{Deployment, Tally};

impl Fleet {
    pub(super) fn absorb(&mut self, input: Input, work: &mut Work) {
        input.deleted_clusters.iter().for_each(|id| self.delete_cluster(id, work));
        input.deleted_groups.iter().for_each(|id| self.delete_group(id, work));
        input
            .deleted_bundles
            .into_iter()
            .for_each(|(bundle, content)| self.delete_bundle(bundle, content, work));
        input.groups.into_iter().for_each(|group| self.put_group(group, work));
        input.clusters.into_iter().for_each(|cluster| self.put_cluster(cluster, work));
        input.deployments.into_iter().for_each(|row| self.put_deployment(row, work));
        for agent in input.agents {
            if let Some(cluster) = self.clusters.get_mut(&agent.home) {
                let home = agent.home.clone();
                if cluster.standing() != agent.standing && !self.is_loading {
                    work.reported.extend(cluster.deployments.keys().map(|name| (home.clone(), name.clone())));
                }
                cluster.agent = Some(agent.into());
                work.cluster_statuses.insert(home);
            }
        }
        for home in std::mem::take(&mut work.retarget) {
            self.retarget(&home, work);
        }
        // Last, since it looks clusters up by the traits that they have now.
        input.bundles.into_iter().for_each(|(bundle, content)| self.put_bundle(bundle, content, work));
    }

    /// Its workloads stay where they are: forgetting a deployment orders nothing.
    fn delete_cluster(&mut self, id: &Id, work: &mut Work) {
        let home = Home::from(names::cluster_home(&id.namespace, &id.name));
        let Some(cluster) = self.clusters.remove(&home) else { return };
        self.clusters_by_trait.file(&home, Vec::new());
        for name in cluster.deployments.into_keys() {
            if let Some(bundle) = self.bundles.get_mut(&id.beside(&name)) {
                bundle.tally.set(&home, None);
                work.bundle_statuses.insert(id.beside(&name));
            }
            work.effects.forget(home.clone(), name);
        }
        self.leave_groups(&home, cluster.groups, work);
    }

    fn leave_groups(&mut self, home: &Home, groups: Vec<Id>, work: &mut Work) {
        for id in groups {
            if let Some(group) = self.groups.get_mut(&id) {
                group.members.set(home, None);
                work.group_statuses.insert(id);
            }
        }
    }

    fn delete_group(&mut self, id: &Id, work: &mut Work) {
        self.groups_by_anchor.file(id, Vec::new());
        work.retarget.extend(self.groups.remove(id).iter().flat_map(|group| group.members.homes()).cloned());
    }

    fn delete_bundle(&mut self, last: Bundle, content: Digest, work: &mut Work) {
        let id = Id::of(&last.metadata);
        self.bundles_by_anchor.file(&id, Vec::new());
        self.selecting.remove(&id);
        let known = self.bundles.remove(&id);
        work.pairs.extend(
            known.iter().flat_map(|bundle| bundle.tally.homes()).map(|home| (home.clone(), id.name.clone())),
        );
        work.departed.insert(id, BundleEntry::new(last, content, self.drift));
    }

    fn put_group(&mut self, group: ClusterGroup, work: &mut Work) {
        let id = Id::of(&group.metadata);
        let anchors = group
            .spec
            .selector
            .as_ref()
            .map(|selector| Keys(&id.namespace).selector_anchors(selector, &self.clusters_by_trait));
        let anchors = anchors.unwrap_or_default();
        let entry = self.groups.entry(id.clone()).or_default();
        entry.published = Published::new(&group.metadata, group.status.conditions, None);
        if (&entry.labels, &entry.selector) != (&group.metadata.labels, &group.spec.selector) {
            (entry.labels, entry.selector) = (group.metadata.labels, group.spec.selector);
            work.retarget.extend(self.clusters_by_trait.find(&anchors).chain(entry.members.homes()).cloned());
        }
        self.groups_by_anchor.file(&id, anchors);
        work.group_statuses.insert(id);
    }

    fn put_cluster(&mut self, cluster: ClusterInput, work: &mut Work) {
        let ClusterInput { id, labels, annotations, template_values, is_paused, published } = cluster;
        let name = names::cluster_home(&id.namespace, &id.name);
        let (home, groups, deployments, agent) = match self.clusters.remove_entry(&*name) {
            Some((home, old)) => (home, old.groups, old.deployments, old.agent),
            None => (name.into(), Vec::new(), BTreeMap::new(), None),
        };
        let entry = ClusterEntry {
            id,
            labels,
            annotations,
            template_values,
            is_paused,
            groups,
            deployments,
            agent,
            published,
        };
        self.clusters.insert(home.clone(), entry.into());
        work.retarget.insert(home);
    }

    fn put_deployment(&mut self, row: pinnace_store::Deployment, work: &mut Work) {
        let (name, report) = (row.name, row.report);
        match self.clusters.get_mut(&row.home) {
            Some(cluster) if self.is_loading => drop(cluster.deployments.insert(
                name,
                Deployment { placement: row.placement, report, standing: Standing::default() },
            )),
            Some(cluster) => {
                if let Some(deployment) = cluster
                    .deployments
                    .get_mut(&name)
                    .filter(|known| known.placement.uid == row.placement.uid)
                {
                    deployment.report = report;
                    work.reported.insert((row.home, name));
                }
            }
            None if self.is_loading => work.effects.forget(row.home, name),
            None => {}
        }
    }

    /// Finds a cluster's groups anew, and marks the bundles that it has or could get.
    fn retarget(&mut self, home: &Home, work: &mut Work) {
        let Some(cluster) = self.clusters.get_mut(home) else { return };
        let keys = Keys(&cluster.id.namespace);
        let mut traits = keys.cluster_traits(&cluster.id.name, &cluster.labels);
        let mut groups = BTreeSet::new();
        for id in
            self.groups_by_anchor.find(&traits.clone()).filter(|id| id.namespace == cluster.id.namespace)
        {
            let Some(group) = self.groups.get(id) else { continue };
            if group.selector.as_ref().is_some_and(|selector| selector.matches(&cluster.labels))
                && groups.insert(id.clone())
            {
                traits.extend(keys.group_traits(&id.name, &group.labels));
            }
        }
        let candidates = self.bundles_by_anchor.find(&traits).map(|id| &id.name);
        work.pairs
            .extend(candidates.chain(cluster.deployments.keys()).map(|name| (home.clone(), name.clone())));
        self.clusters_by_trait.file(home, traits);
        // Publishing enters it in the groups that it is in now.
        let former = std::mem::replace(&mut cluster.groups, Vec::from_iter(groups));
        self.leave_groups(home, former, work);
        work.cluster_statuses.insert(home.clone());
    }

    fn put_bundle(&mut self, bundle: Bundle, content: Digest, work: &mut Work) {
        let id = Id::of(&bundle.metadata);
        let anchors_of = |target: &pinnace_crds::Target| {
            Keys(&id.namespace).target_anchors(&target.criteria, &self.clusters_by_trait)
        };
        let anchors: Vec<_> = pinnace_bundle::ordinary_targets(&bundle.spec).flat_map(anchors_of).collect();
        let mut entry = BundleEntry::new(bundle, content, self.drift);
        let mut is_same = false;
        if let Some(old) = self.bundles.remove(&id) {
            // After an edit of its metadata alone, no cluster's version can differ.
            is_same = old.spec == entry.spec && old.versions.content == content;
            entry.tally = old.tally;
            if is_same {
                entry.versions = old.versions;
            }
        }
        let homes = self.clusters_by_trait.find(&anchors).chain(entry.tally.homes()).filter(|_| !is_same);
        work.pairs.extend(homes.map(|home| (home.clone(), id.name.clone())));
        self.bundles_by_anchor.file(&id, anchors);
        match entry.spec.depends_on.iter().any(|reference| reference.selector.is_some()) {
            true => self.selecting.insert(id.clone()),
            false => self.selecting.remove(&id),
        };
        self.bundles.insert(id.clone(), entry);
        // A snapshot's tombstones may be from long before the bundle that has the name now.
        if self.is_loading {
            work.departed.remove(&id);
        }
        work.edited.insert(id.clone());
        work.bundle_statuses.insert(id);
    }
}

impl ClusterEntry {
    pub(super) fn standing(&self) -> Standing {
        self.agent.as_ref().map(|agent| agent.standing).unwrap_or_default()
    }
}

impl BundleEntry {
    fn new(bundle: Bundle, content: Digest, drift: Drift) -> Self {
        let was_placed = bundle.status.observed_generation == bundle.metadata.generation;
        let published = Published::new(&bundle.metadata, bundle.status.conditions, None);
        let labels = labels::of_deployments(
            &bundle.metadata.namespace,
            &bundle.metadata.name,
            &bundle.metadata.labels,
        );
        Self {
            spec: bundle.spec,
            labels,
            versions: Versions::new(content, drift),
            was_placed,
            tally: Tally::default(),
            published,
        }
    }
}
