//! The claims and volumes near a deletion, what uses them, and the owners of both.
//!
//! It holds a summary of each object, and answers what the garbage collector would do.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use pinnace_crds::ObjectRef;
use pinnace_render::{Leave, ObjectKey};
use serde_json::Value;

use super::references::References;
use crate::decide::fields::Ownership;
use crate::decide::order::{self, Stage};
use crate::decide::{items, marks, text};

/// What a deployment is about to delete, and whether it may delete data.
#[derive(Default)]
pub struct Intent {
    pub dropped: HashSet<ObjectKey>,
    pub may_delete_data: bool,
}

/// An entry of `ownerReferences`.
#[derive(Clone)]
pub struct Link {
    pub id: ObjectRef,
    pub uid: String,
}

pub struct Node {
    pub id: ObjectRef,
    pub uid: String,
    pub owners: Vec<Link>,
    pub references: References,
    /// The claims that its mark says it opens.
    pub opens: BTreeSet<String>,
    /// The deployment is about to delete it.
    is_dropped: bool,
    /// It asks to be kept, or a bundle has or had it and does not drop it now.
    is_retained: bool,
    is_terminating: bool,
    has_finalizers: bool,
}

impl Node {
    pub fn of(id: ObjectRef, live: &Value, intent: &Intent) -> Self {
        let metadata = &live["metadata"];
        let link = |owner: &Value| Link {
            id: ObjectRef {
                api_version: text(&owner["apiVersion"]).into(),
                kind: text(&owner["kind"]).into(),
                namespace: id.namespace.clone(),
                name: text(&owner["name"]).into(),
            },
            uid: text(&owner["uid"]).into(),
        };

        let any_option = Leave { anything: true, data: true, crds: true };
        let is_pinned =
            marks::is_held(live) || pinnace_render::reason_to_keep(&id, live, any_option).is_some();
        let is_dropped =
            intent.dropped.contains(&ObjectKey::of(&id)) && marks::agent(live).is_some() && !is_pinned;

        Self {
            uid: text(&metadata["uid"]).into(),
            owners: items(&metadata["ownerReferences"]).iter().map(link).collect(),
            references: References::of(&id, live),
            opens: marks::opened_claims(live),
            is_dropped,
            is_retained: is_pinned || !is_dropped && Ownership::of(live).was_ever_ours(),
            is_terminating: marks::is_terminating(live),
            has_finalizers: !items(&metadata["finalizers"]).is_empty(),
            id,
        }
    }

    pub fn is_core(&self, kind: &str) -> bool {
        self.id.group().is_empty() && self.id.kind == kind
    }

    pub fn is_claim(&self) -> bool {
        self.is_core("PersistentVolumeClaim")
    }

    pub fn is_config(&self) -> bool {
        self.is_core("Secret") || self.is_core("ConfigMap")
    }

    pub fn is_custom(&self) -> bool {
        order::stage(&self.id) == Stage::Custom
    }

    /// An operator acts on its deletion, and may delete what it owns whatever other owners that has.
    pub fn is_finalized_by_operator(&self) -> bool {
        self.is_custom() && self.has_finalizers
    }

    /// It shows how a claim is or was used, but is not the declaration of a lasting workload.
    fn is_transient(&self) -> bool {
        let is_workload = |owner: &Link| matches!(owner.id.group(), "apps" | "batch");
        (self.id.group(), self.id.kind.as_str()) == ("batch", "Job") || self.owners.iter().any(is_workload)
    }
}

#[derive(Default)]
pub struct Graph {
    /// By UID. An owner that is in none of these three is gone.
    nodes: BTreeMap<String, Node>,
    /// Owners that are taken to stay, and to have no owners of their own.
    roots: HashSet<String>,
    /// Owners that could not be read, so that anything may own them.
    unreadable: HashSet<String>,
    /// The agent may not list claims.
    pub is_blind: bool,
}

impl Graph {
    pub fn add(&mut self, node: Node) {
        let anchors = node.owners.iter().filter(|owner| order::is_namespace(&owner.id));
        self.roots.extend(anchors.map(|owner| owner.uid.clone()));
        self.nodes.insert(node.uid.clone(), node);
    }

    pub fn add_root(&mut self, uid: String) {
        self.roots.insert(uid);
    }

    pub fn add_unreadable(&mut self, uid: String) {
        self.unreadable.insert(uid);
    }

    /// Where claims cannot be listed, each one that a workload names is taken to exist.
    pub fn assume_claims(&mut self) {
        let mut assumed = Vec::new();
        for node in self.nodes.values().filter(|node| !node.is_custom()) {
            for name in node.references.claim_names().chain(node.opens.iter().cloned()) {
                assumed.push(crate::cluster::core_ref("PersistentVolumeClaim", &node.id.namespace, &name));
            }
        }

        for id in assumed {
            let live = serde_json::json!({"metadata": {"uid": id.to_string()}});
            self.add(Node::of(id, &live, &Intent::default()));
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values()
    }

    /// With this one as it is now, and not as it was when the graph was read.
    pub fn nodes_with<'a>(&'a self, target: &'a Node) -> impl Iterator<Item = &'a Node> {
        self.nodes().filter(|node| node.uid != target.uid).chain([target])
    }

    /// The owners of which nothing is known yet.
    pub fn unknown_owners(&self) -> impl Iterator<Item = &Link> {
        self.nodes().flat_map(|node| &node.owners).filter(|owner| self.is_gone(owner))
    }

    fn is_gone(&self, owner: &Link) -> bool {
        !self.nodes.contains_key(&owner.uid)
            && !self.roots.contains(&owner.uid)
            && !self.unreadable.contains(&owner.uid)
    }

    /// The node and all its owners, however far up.
    pub fn lineage<'a>(&'a self, node: &'a Node) -> Vec<&'a Node> {
        let mut lineage = Vec::<&Node>::new();
        let mut open = vec![node];

        while let Some(next) = open.pop() {
            if lineage.iter().all(|seen| seen.uid != next.uid) {
                lineage.push(next);
                open.extend(next.owners.iter().filter_map(|owner| self.nodes.get(&owner.uid)));
            }
        }
        lineage
    }

    /// Whether the node is this object, or may be collected with it.
    pub fn goes_with(&self, node: &Node, target: &Node) -> bool {
        let may_own_anything = target.is_custom() || target.id.is_crd();
        let leads_to_target = |owner: &Link| {
            owner.uid == target.uid || may_own_anything && self.unreadable.contains(&owner.uid)
        };

        node.uid == target.uid || self.lineage(node).iter().any(|it| it.owners.iter().any(leads_to_target))
    }

    /// Whether it is gone once the deployment has deleted what it drops, if nothing protects it.
    fn is_doomed(&self, node: &Node) -> bool {
        let lineage = self.lineage(node);
        let mut doomed = HashSet::new();

        // The garbage collector takes an object only when all of its owners are gone.
        loop {
            let is_lost = |owner: &Link| doomed.contains(&owner.uid) || self.is_gone(owner);
            let next = lineage.iter().find(|it| {
                let is_orphan = !it.owners.is_empty() && it.owners.iter().all(is_lost);
                !doomed.contains(&it.uid) && (it.is_dropped || it.is_terminating || is_orphan)
            });

            match next {
                Some(next) => doomed.insert(next.uid.clone()),
                None => return doomed.contains(&node.uid),
            };
        }
    }

    /// The claims and volumes that must outlast the deletions.
    pub fn lasting_data(&self, intent: &Intent) -> Vec<&Node> {
        let is_ephemeral = |claim: &Node| {
            let mut pods = claim.owners.iter().filter(|owner| owner.id.kind == "Pod");
            pods.any(|pod| match self.nodes.get(&pod.uid) {
                Some(pod) => pod.references.ephemeral_claims.contains(&claim.id.name),
                None => self.is_gone(pod),
            })
        };
        let is_given_up = |data: &Node| intent.may_delete_data && !data.is_retained && self.is_doomed(data);

        self.nodes()
            .filter(|node| node.is_claim() || node.is_core("PersistentVolume"))
            .filter(|data| !data.is_terminating && !is_ephemeral(data) && !is_given_up(data))
            .collect()
    }

    /// The objects whose Secrets and ConfigMaps are needed to open this claim or volume.
    ///
    /// While a workload that stays has the claim, old ReplicaSets, pods and Jobs do not count. Otherwise a
    /// ConfigMap with a hash in its name would never be pruned.
    pub fn users<'a>(&'a self, data: &'a Node, target: &'a Node) -> Vec<&'a Node> {
        if !data.is_claim() {
            return vec![data];
        }

        let mounts =
            |node: &&Node| node.id.namespace == data.id.namespace && node.references.mounts(&data.id.name);
        let mut users: Vec<_> = self.nodes_with(target).filter(mounts).collect();

        // A custom resource uses the claim if it owns that, or a workload that has it.
        let owns = |node: &&Node| users.iter().chain([&data]).any(|owned| self.goes_with(owned, node));
        let resources: Vec<_> =
            self.nodes_with(target).filter(|node| node.is_custom()).filter(owns).collect();
        users.extend(resources);

        if users.iter().any(|user| !user.is_transient() && !self.is_doomed(user)) {
            users.retain(|user| !user.is_transient());
        }
        users
    }
}
