//! What goes into a step of the fleet, and what comes out.

use std::sync::Arc;

use pinnace_crds::{Bundle, Cluster, ClusterGroup, Digest, Kind, ObjectMeta};
use pinnace_store::{Agent, Changes, Deployment, Error, Home, Placement, Record, Result, Revision};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Id {
    pub(crate) fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub(crate) fn of(metadata: &ObjectMeta) -> Self {
        Self::new(&metadata.namespace, &metadata.name)
    }

    /// Another object in the same namespace.
    pub(crate) fn beside(&self, name: &Arc<str>) -> Self {
        Self { namespace: self.namespace.clone(), name: name.clone() }
    }
}

#[derive(Default)]
pub(crate) struct Input {
    pub revision: Revision,
    pub deleted_clusters: Vec<Id>,
    pub deleted_groups: Vec<Id>,
    pub deleted_bundles: Vec<(Bundle, Digest)>,
    pub bundles: Vec<(Bundle, Digest)>,
    pub clusters: Vec<Cluster>,
    pub groups: Vec<ClusterGroup>,
    pub deployments: Vec<Deployment>,
    pub agents: Vec<Agent>,
}

impl Input {
    /// An object that cannot be read fails the whole batch. Going on without it would order removals.
    pub(crate) fn decode(changes: Changes) -> Result<Self> {
        let Changes { revision, deployments, agents, .. } = changes;
        let mut input = Self { revision, deployments, agents, ..Self::default() };
        let bundle = |record: &Record| {
            Ok::<_, Error>((record.decode()?, record.content.ok_or(Error::Corrupt("Bundle"))?))
        };
        for record in changes.deleted_objects {
            let id = Id::new(&record.namespace, &record.name);
            match record.kind() {
                Some(Kind::Bundle) => input.deleted_bundles.push(bundle(&record)?),
                Some(Kind::Cluster) => input.deleted_clusters.push(id),
                Some(Kind::ClusterGroup) => input.deleted_groups.push(id),
                _ => {}
            }
        }
        for record in changes.objects {
            match record.kind() {
                Some(Kind::Bundle) => input.bundles.push(bundle(&record)?),
                Some(Kind::Cluster) => input.clusters.push(record.decode()?),
                Some(Kind::ClusterGroup) => input.groups.push(record.decode()?),
                _ => {}
            }
        }
        Ok(input)
    }
}

/// One write. Those of a step share a transaction, so a status never runs ahead of what it describes.
#[derive(Debug)]
pub(crate) enum Effect {
    Options(Vec<u8>),
    Place { home: Home, cluster: Id, bundle: Arc<str>, placement: Box<Placement> },
    Forget { home: Home, bundle: Arc<str> },
    Status { kind: Kind, id: Id, uid: String, status: Value },
}
