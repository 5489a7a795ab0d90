//! Stored objects that cannot be decoded, and the deployments that depend on them.
//!
//! Such an object is neither there nor gone. What depends on it stays as it is, and all else goes on.

use std::collections::BTreeSet;
use std::sync::Arc;

use pinnace_crds::{BundleSpec, Kind, TargetMatch, names};
use pinnace_store::{Changes, Event, Home};

use super::{Fleet, Id, Work};

/// How much is known of what a cluster should have of a bundle.
pub(super) enum Certainty {
    Known,
    /// Something that its targets go by cannot be read.
    Doubtful(String),
    /// The bundle itself cannot be read.
    Unknown,
}

#[derive(Default)]
pub(super) struct Unreadable(BTreeSet<(Kind, Id)>);

impl Unreadable {
    pub(super) fn insert(&mut self, kind: Kind, id: Id, work: &mut Work) {
        let message = "its stored form cannot be read, so the deployments that depend on it stay as they are; \
                       replace it, delete it or restore a backup";
        tracing::error!("{} {}/{}: {message}", kind.name(), id.namespace, id.name);
        work.effects
            .events
            .push(Event::new(kind, (&id.namespace, &id.name), "Unreadable", message).warning());
        self.0.insert((kind, id));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has_cluster(&self, home: &str) -> bool {
        self.0
            .iter()
            .any(|(kind, id)| *kind == Kind::Cluster && names::cluster_home(&id.namespace, &id.name) == home)
    }

    fn contains(&self, kind: Kind, id: &Id) -> bool {
        self.0.contains(&(kind, id.clone()))
    }

    /// Why it is not known whether a cluster gets this bundle, or with which options.
    fn doubt(&self, cluster: &Id, bundle: &Id, spec: &BundleSpec) -> Option<String> {
        let is_needed = |(kind, id): &&(Kind, Id)| match kind {
            Kind::ClusterGroup => id.namespace == cluster.namespace && uses_groups(spec),
            Kind::BundleNamespaceMapping => {
                id.namespace == bundle.namespace && bundle.namespace != cluster.namespace
            }
            Kind::Namespace => id.name == cluster.namespace && bundle.namespace != cluster.namespace,
            Kind::Cluster => id == cluster,
            _ => false,
        };
        let (kind, id) = self.0.iter().find(is_needed)?;
        Some(format!("the stored {} {} cannot be read; replace it or delete it", kind.name(), id.name))
    }
}

fn uses_groups(spec: &BundleSpec) -> bool {
    let names_a_group = |criteria: &TargetMatch| {
        !criteria.cluster_group.is_empty() || criteria.cluster_group_selector.is_some()
    };
    let partitions = spec.rollout_strategy.iter().flat_map(|strategy| &strategy.partitions);

    spec.targets.iter().any(|target| names_a_group(&target.criteria))
        || spec.target_restrictions.iter().any(names_a_group)
        || partitions.into_iter().any(|partition| names_a_group(&partition.criteria))
}

impl Fleet {
    pub(super) fn certainty(&self, (home, name): &(Home, Arc<str>)) -> Certainty {
        let Some(cluster) = self.clusters.get(home).filter(|_| !self.unreadable.is_empty()) else {
            return Certainty::Known;
        };
        let id = match cluster.deployments.get(name) {
            Some(deployment) => cluster.bundle_of(name, deployment),
            None => cluster.id.beside(name),
        };
        if self.unreadable.contains(Kind::Bundle, &id) {
            return Certainty::Unknown;
        }
        // One that its source has dropped targets nothing, whatever else is stored.
        let bundle = self.bundles.get(&id).filter(|bundle| !bundle.is_retired);
        let doubt = bundle.and_then(|bundle| self.unreadable.doubt(&cluster.id, &id, &bundle.newest.spec));
        doubt.map_or(Certainty::Known, Certainty::Doubtful)
    }

    /// Whether these changes mend or delete an unreadable object. What was left out for it then needs a new snapshot.
    pub(crate) fn must_start_over(&self, changes: &Changes) -> bool {
        if self.is_loading {
            return false;
        }

        let is_mended = changes.objects.iter().chain(&changes.deleted_objects).any(|record| {
            let id = || Id::new(&record.namespace, &record.name);
            !self.unreadable.is_empty()
                && record.kind().is_some_and(|kind| self.unreadable.contains(kind, &id()))
        });
        let is_deleted_unread = changes.deleted_objects.iter().any(|record| {
            record.kind() == Some(Kind::Bundle) && record.decode::<pinnace_crds::Bundle>().is_err()
        });
        is_mended || is_deleted_unread
    }
}
