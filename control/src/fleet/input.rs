//! What goes into a step of the fleet, and what comes out.

use std::sync::Arc;

use pinnace_crds::{Bundle, Cluster, ClusterGroup, Digest, Kind, ObjectMeta};
use pinnace_store::{Agent, Changes, Deployment, Error, Home, Placement, Result};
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
    pub deleted: Vec<(Kind, Id)>,
    pub bundles: Vec<(Bundle, Digest)>,
    pub clusters: Vec<Cluster>,
    pub groups: Vec<ClusterGroup>,
    pub deployments: Vec<Deployment>,
    pub agents: Vec<Agent>,
}

impl Input {
    /// An object that cannot be read fails the whole batch. Going on without it would order removals.
    pub(crate) fn decode(changes: Changes) -> Result<Self> {
        let deleted = changes
            .deleted_objects
            .iter()
            .filter_map(|record| Some((record.kind()?, Id::new(&record.namespace, &record.name))));
        let mut input = Self {
            deleted: deleted.collect(),
            deployments: changes.deployments,
            agents: changes.agents,
            ..Self::default()
        };
        for record in changes.objects {
            match record.kind() {
                Some(Kind::Bundle) => {
                    input.bundles.push((record.decode()?, record.content.ok_or(Error::Corrupt("Bundle"))?))
                }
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
    Place { home: Home, cluster: Id, bundle: Arc<str>, placement: Placement },
    Forget { home: Home, bundle: Arc<str> },
    Status { kind: Kind, id: Id, uid: String, status: Value },
}
