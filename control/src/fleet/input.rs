//! What goes into a step of the fleet, and what comes out.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use pinnace_bundle::agent::Wishes;
use pinnace_crds::{
    AnyObject, Bundle, BundleNamespaceMapping, BundleSpec, Cluster, ClusterGroup, Digest, Kind, ObjectMeta,
    StringMap, labels,
};
use pinnace_store::{
    Agent, Changes, Deployment, Error, Home, Instruction, Placing, Record, Result, Revision, StatusWrite,
    Verb,
};

use super::{Contents, Published, RepoRollup};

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
    pub clusters: Vec<ClusterInput>,
    pub groups: Vec<ClusterGroup>,
    pub deployments: Vec<Deployment>,
    pub agents: Vec<Agent>,
    /// None for one that was deleted, here and in the next. The order counts.
    pub mappings: Vec<(Id, Option<BundleNamespaceMapping>)>,
    pub namespaces: Vec<(Arc<str>, Option<StringMap>)>,
    pub repos: Vec<Id>,
    /// The objects that are stored, and cannot be decoded.
    pub unreadable: Vec<(Kind, Id)>,
    pub instructions: Vec<Instruction>,
    /// Those that [`Input::definitions_for`] names.
    pub definitions: HashMap<Digest, BundleSpec>,
    pub contents: Contents,
}

impl Input {
    /// The definitions of the versions that bundles are rolled back to or are about to be, and of their former ones.
    pub(crate) fn definitions_for(changes: &Changes, is_snapshot: bool) -> Vec<Digest> {
        let mut digests = Vec::new();
        for Instruction { verb, .. } in &changes.instructions {
            digests.extend(if let Verb::RollBack { definition, .. } = verb {
                Some(*definition)
            } else {
                None
            });
        }
        for record in
            changes.objects.iter().filter(|record| is_snapshot && record.kind() == Some(Kind::Bundle))
        {
            let Ok(bundle) = record.decode() else { continue };
            digests.extend(crate::history::definitions_in_use(&bundle));
        }
        digests
    }

    pub(crate) fn decode(changes: Changes, is_snapshot: bool) -> Self {
        let Changes { revision, deployments, agents, instructions, .. } = changes;
        let mut input = Self { revision, deployments, agents, instructions, ..Self::default() };

        for record in changes.deleted_objects {
            let id = Id::new(&record.namespace, &record.name);
            match record.kind() {
                // If its last state cannot be read, a snapshot removes it with the options that are staged.
                Some(Kind::Bundle) => input.deleted_bundles.extend(decode_bundle(&record)),
                Some(Kind::Cluster) => input.deleted_clusters.push(id),
                Some(Kind::ClusterGroup) => input.deleted_groups.push(id),
                Some(Kind::BundleNamespaceMapping) => input.mappings.push((id, None)),
                Some(Kind::Namespace) => input.namespaces.push((id.name, None)),
                _ => {}
            }
        }

        for record in changes.objects {
            let Some(kind) = record.kind() else { continue };
            if input.add(kind, &record, is_snapshot).is_err() {
                input.unreadable.push((kind, Id::new(&record.namespace, &record.name)));
            }
        }
        input
    }

    fn add(&mut self, kind: Kind, record: &Record, is_snapshot: bool) -> Result<()> {
        let id = || Id::new(&record.namespace, &record.name);
        match kind {
            Kind::Bundle => self.bundles.push(decode_bundle(record)?),
            Kind::Cluster => {
                // Only in a snapshot is the stored status sure to be the last that was written.
                let stored_status = is_snapshot.then(|| record.status_digest());
                self.clusters.push(ClusterInput::new(record.decode()?, stored_status));
            }
            Kind::ClusterGroup => self.groups.push(record.decode()?),
            Kind::BundleNamespaceMapping => self.mappings.push((id(), Some(record.decode()?))),
            Kind::Namespace => self.namespaces.push((id().name, Some(record.labels()?))),
            Kind::GitRepo => self.repos.push(id()),
            _ => {}
        }
        Ok(())
    }
}

fn decode_bundle(record: &Record) -> Result<(Bundle, Digest)> {
    Ok((record.decode()?, record.content.ok_or(Error::Corrupt("Bundle"))?))
}

/// What matters of a Cluster. A snapshot has all of them, so the rest is dropped at once.
pub(crate) struct ClusterInput {
    pub id: Id,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub template_values: AnyObject,
    pub wishes: Option<Box<Wishes>>,
    pub is_paused: bool,
    pub published: Published,
}

impl ClusterInput {
    pub(crate) fn new(Cluster { metadata, spec, status }: Cluster, stored_status: Option<Digest>) -> Self {
        Self {
            id: Id::of(&metadata),
            published: Published::new(&metadata, status.conditions, stored_status),
            labels: metadata.labels,
            annotations: metadata
                .annotations
                .into_iter()
                .filter(|(key, _)| !labels::is_internal(key))
                .collect(),
            wishes: Wishes::of(&spec),
            template_values: spec.template_values,
            is_paused: spec.paused,
        }
    }
}

/// The writes of a step. They share a transaction, so a status never runs ahead of what it describes.
#[derive(Default)]
pub(crate) struct Effects {
    /// Options, slices of content, and the definitions of versions.
    pub blobs: Vec<Vec<u8>>,
    /// By home and name. These go first, since a Cluster may be deleted and made anew in one step.
    pub forgotten: Vec<(Home, Arc<str>)>,
    pub placed: BTreeMap<(Home, Arc<str>), Placing>,
    pub statuses: Vec<StatusWrite>,
    pub events: Vec<pinnace_store::Event>,
    pub repos: Vec<(Id, RepoRollup)>,
    /// Bundles that have ended, with their UIDs and generations.
    pub ended: Vec<(Id, String, i64)>,
    /// The bundles whose instructions are now done with.
    pub obeyed: Vec<Id>,
    pub instructions: Vec<Instruction>,
    /// As JSON, if they have changed.
    pub recent_removals: Option<String>,
}

impl Effects {
    pub(super) fn place(&mut self, placing: Placing) {
        self.placed.insert((placing.home.clone(), placing.name.clone()), placing);
    }

    pub(super) fn forget(&mut self, home: Home, name: Arc<str>) {
        let pair = (home, name);
        self.placed.remove(&pair);
        self.forgotten.push(pair);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.blobs.is_empty()
            && self.forgotten.is_empty()
            && self.placed.is_empty()
            && self.statuses.is_empty()
            && self.events.is_empty()
            && self.repos.is_empty()
            && self.ended.is_empty()
            && self.obeyed.is_empty()
            && self.instructions.is_empty()
            && self.recent_removals.is_none()
    }
}
