//! Records a batch of changes, and marks what they could concern.

use std::collections::{BTreeMap, BTreeSet};

use std::sync::Arc;

use pinnace_crds::{AGENT_BUNDLE, Capability, ClusterGroup, names};
use pinnace_store::{Home, Standing};

use super::{ClusterEntry, ClusterInput, Fleet, Id, Input, Published, Work};
use crate::index::Keys;
use crate::rollout::Key;
use crate::rollup::Deployment;

impl Fleet {
    pub(super) fn absorb(&mut self, input: Input, work: &mut Work, now: i64) {
        input.unreadable.into_iter().for_each(|(kind, id)| self.unreadable.insert(kind, id, work));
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
                // A cluster that a restore holds may report that it has a staged version already.
                let is_news = cluster.standing() != agent.standing
                    || cluster.agent.is_none()
                    || agent.standing.is_restored;
                if is_news && !self.is_loading {
                    work.reported.extend(cluster.deployments.keys().map(|name| (home.clone(), name.clone())));
                }
                let was_upgradable = cluster.is_upgradable();
                let capabilities = cluster.capabilities();
                cluster.agent = Some(agent.into());
                if cluster.capabilities() != capabilities {
                    let behind = cluster
                        .deployments
                        .iter()
                        .filter(|(_, it)| it.placement.goal.live != Some(it.placement.goal.staged));
                    work.pairs.extend(behind.map(|(name, _)| (home.clone(), name.clone())));
                }
                if cluster.is_upgradable() != was_upgradable
                    && self.bundles.contains_key(&cluster.agent_bundle())
                {
                    work.pairs.insert((home.clone(), AGENT_BUNDLE.into()));
                }
                work.cluster_statuses.insert(home);
            }
        }
        for home in std::mem::take(&mut work.retarget) {
            self.retarget(&home, work);
        }
        // From here on, clusters are looked up by the traits that they have now.
        if !input.mappings.is_empty() || !input.namespaces.is_empty() {
            input.mappings.into_iter().for_each(|(id, mapping)| self.mappings.put(id, mapping));
            input.namespaces.into_iter().for_each(|(name, labels)| self.mappings.label(name, labels));
            self.remap(work);
        }
        input.bundles.into_iter().for_each(|bundle| self.put_bundle(bundle, &input.definitions, work, now));
        input
            .instructions
            .into_iter()
            .for_each(|instruction| self.obey(instruction, &input.definitions, work));
        input.repos.iter().for_each(|repo| self.repos.touch(repo));
    }

    /// Its workloads stay where they are: forgetting a deployment orders nothing.
    fn delete_cluster(&mut self, id: &Id, work: &mut Work) {
        let home = Home::from(names::cluster_home(&id.namespace, &id.name));
        let Some(cluster) = self.clusters.remove(&home) else { return };
        self.clusters_by_trait.file(&home, Vec::new());
        for (name, deployment) in &cluster.deployments {
            let source = cluster.bundle_of(name, deployment).namespace;
            for namespace in self.mappings.sources().chain([&id.namespace, &source]) {
                let id = Id { namespace: namespace.clone(), name: name.clone() };
                if let Some(bundle) = self.bundles.get_mut(&id) {
                    self.repos.note(bundle.repo.as_ref(), &home, bundle.tally.remove(&cluster.key));
                    work.bundle_statuses.insert(id);
                }
            }
            work.effects.forget(home.clone(), name.clone());
        }
        if self
            .bundles
            .get_mut(&cluster.agent_bundle())
            .is_some_and(|bundle| bundle.tally.pass_over(&home, false))
        {
            work.bundle_statuses.insert(cluster.agent_bundle());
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
        let ClusterInput { id, labels, annotations, template_values, wishes, is_paused, published } = cluster;
        let name = names::cluster_home(&id.namespace, &id.name);
        let (home, key, groups, deployments, agent) = match self.clusters.remove_entry(&*name) {
            Some((home, old)) => (home, Some(old.key), old.groups, old.deployments, old.agent),
            None => (name.into(), None, Vec::new(), BTreeMap::new(), None),
        };
        let entry = ClusterEntry {
            key: key.unwrap_or_else(|| Key::new(id.name.clone(), Home::clone(&home))),
            id,
            labels,
            annotations,
            template_values,
            wishes,
            is_paused,
            groups,
            deployments,
            agent,
            published,
        };
        self.clusters.insert(home.clone(), entry.into());
        work.edited_clusters.insert(home.clone());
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
            None if self.is_loading && !self.unreadable.has_cluster(&row.home) => {
                work.effects.forget(row.home, name)
            }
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
}

impl ClusterEntry {
    pub(super) fn standing(&self) -> Standing {
        self.agent.as_ref().map(|agent| agent.standing).unwrap_or_default()
    }

    fn capabilities(&self) -> [bool; Capability::ALL.len()] {
        Capability::ALL.map(|capability| self.agent.as_ref().is_some_and(|agent| agent.can(capability)))
    }

    /// When it last polled, if it is offline or has never had an agent.
    pub(super) fn away_since(&self) -> Option<i64> {
        self.agent.as_ref().map_or(Some(0), |agent| agent.standing.is_offline.then_some(agent.last_seen))
    }

    pub(super) fn bundle_of(&self, name: &Arc<str>, deployment: &Deployment) -> Id {
        match &deployment.placement.source {
            Some(namespace) => Id { namespace: namespace.as_str().into(), name: name.clone() },
            None => self.id.beside(name),
        }
    }
}
