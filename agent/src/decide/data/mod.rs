//! Decides what must be done before a deletion, so that it takes no data with it.
//!
//! Data is a claim or a volume, and the Secrets and ConfigMaps that are used beside it. Where that would be
//! collected with its owner, it gets its Namespace as a second owner first. Taking the first owner off would not
//! do, since its controller may put that back. Where a second owner is no protection, the first one is kept.

mod graph;
mod references;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use pinnace_crds::ObjectRef;
use pinnace_render::ObjectKey;
use serde_json::Value;

pub use self::graph::{Graph, Intent, Link, Node};
use super::order;

/// What is written to an object other than the one that is deleted, or to one that is kept.
#[derive(Debug, Default, PartialEq)]
pub struct Protection {
    /// The claims that it opens. The mark outlasts the workloads that showed this.
    pub opens: BTreeSet<String>,
    /// It would be collected with its owner, so it needs a second one.
    pub is_anchored: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// Why the object must not be deleted, if so.
    pub keep: Option<String>,
    pub protect: BTreeMap<ObjectRef, Protection>,
}

impl Plan {
    /// For the deletion of one object.
    pub fn new(id: &ObjectRef, live: &Value, graph: &Graph, intent: &Intent) -> Self {
        let deletion = Deletion { target: Node::of(id.clone(), live, intent), live, graph };
        let mut plan = Self::default();

        if graph.is_blind && deletion.may_take_claims(intent) {
            plan.keep_for(
                "claims might go with it, and the agent may not list PersistentVolumeClaims".into(),
            );
        }

        for data in graph.lasting_data(intent) {
            if !order::is_namespace(id) {
                deletion.protect(data, &mut plan);
            } else if data.id.namespace == id.name {
                plan.keep_for(format!("it holds {}", data.id));
            }
        }

        // Nothing is collected with an object that stays.
        if plan.keep.is_some() {
            plan.protect.values_mut().for_each(|protection| protection.is_anchored = false);
            plan.protect.retain(|_, protection| !protection.opens.is_empty());
        }
        plan
    }

    fn keep_for(&mut self, reason: String) {
        self.keep.get_or_insert(reason);
    }

    fn protection(&mut self, node: &Node) -> &mut Protection {
        self.protect.entry(node.id.clone()).or_default()
    }
}

struct Deletion<'a> {
    target: Node,
    live: &'a Value,
    graph: &'a Graph,
}

impl Deletion<'_> {
    /// As far as the object alone can tell.
    fn may_take_claims(&self, intent: &Intent) -> bool {
        let retention = &self.live["spec"]["persistentVolumeClaimRetentionPolicy"];
        let may_own =
            self.target.is_custom() || self.target.id.is_crd() || retention["whenDeleted"] == "Delete";

        order::is_namespace(&self.target.id) || may_own && !intent.may_delete_data
    }

    /// Whether the node is the target, or goes with it. A CRD takes the resources of its kind.
    fn takes(&self, node: &Node) -> bool {
        let spec = &self.live["spec"];
        let is_instance = |it: &&Node| spec["group"] == it.id.group() && spec["names"]["kind"] == it.id.kind;

        self.graph.goes_with(node, &self.target)
            || self.target.id.is_crd() && self.graph.lineage(node).iter().any(is_instance)
    }

    fn protect(&self, data: &Node, plan: &mut Plan) {
        let users = self.graph.users(data, &self.target);
        let parting_users: Vec<_> = users.iter().copied().filter(|user| self.takes(user)).collect();

        if self.takes(data) {
            self.anchor(data, plan);
        }

        let is_its_namespace = |node: &&Node| node.is_core("Namespace") && node.id.name == data.id.namespace;
        if self.graph.nodes().find(is_its_namespace).is_some_and(|namespace| self.takes(namespace)) {
            plan.keep_for(format!("it owns the Namespace of {}", data.id));
        }

        let may_be_affected = |config: &&Node| {
            !parting_users.is_empty() || !config.owners.is_empty() || config.uid == self.target.uid
        };
        for config in
            self.graph.nodes_with(&self.target).filter(|node| node.is_config()).filter(may_be_affected)
        {
            let key = ObjectKey::of(&config.id);
            let is_used_by =
                |users: &[&Node]| users.iter().any(|user| user.references.configs.contains(&key));
            let is_beside = config.id.namespace == data.id.namespace;
            let is_needed = is_used_by(&users) || is_beside && config.opens.contains(&data.id.name);

            // An operator may use its Secrets through the API alone, where no pod's spec shows it.
            let is_from_operator = is_beside && config.is_core("Secret") && !parting_users.is_empty();
            let is_at_risk = self.takes(config) && (is_needed || is_from_operator);
            if !is_at_risk && !is_used_by(&parting_users) {
                continue;
            }

            if is_beside {
                plan.protection(config).opens.insert(data.id.name.clone());
            }
            if !is_at_risk {
                continue;
            }

            if config.uid == self.target.uid {
                plan.keep_for(format!("it is needed to open the data in {}", data.id));
            } else if parting_users.is_empty() {
                plan.keep_for(format!(
                    "it owns {}, which is needed to open the data in {}",
                    config.id, data.id
                ));
            } else {
                self.anchor(config, plan);
            }
        }
    }

    fn anchor(&self, node: &Node, plan: &mut Plan) {
        let mut lineage = self.graph.lineage(node);
        lineage.push(&self.target);

        if node.id.namespace.is_empty() {
            plan.keep_for(format!("{} would go with it", node.id));
        } else if lineage.iter().any(|owner| owner.is_finalized_by_operator() && self.takes(owner)) {
            plan.keep_for(format!("its operator's finalizer might delete {}", node.id));
        } else {
            plan.protection(node).is_anchored = true;
        }
    }
}
