//! What the agent has stored, and which of that the upstream has no order for.

use std::collections::{BTreeMap, HashSet};

use pinnace_crds::{AgentStatus, Deployed};
use pinnace_protocol::Desired;

#[derive(Default)]
pub struct Holdings {
    stored: BTreeMap<String, Deployed>,
    /// None until the upstream has answered.
    known: Option<HashSet<String>>,
    is_frozen: bool,
}

impl Holdings {
    /// Returns whether that is news.
    pub fn note(&mut self, name: &str, deployed: Option<Deployed>) -> bool {
        match deployed {
            Some(deployed) => self.stored.insert(name.into(), deployed.clone()) != Some(deployed),
            None => self.stored.remove(name).is_some(),
        }
    }

    /// Returns whether a hold on the cluster has begun or ended.
    pub fn expect(&mut self, desired: &Desired) -> bool {
        let orders =
            desired.deployments.iter().chain(&desired.removals).filter(|order| !order.is_for_orphan());
        let held = desired.held.iter().map(|held| held.name.clone());
        self.known = Some(orders.map(|order| order.name.clone()).chain(held).collect());
        std::mem::replace(&mut self.is_frozen, !desired.frozen.is_empty()) != self.is_frozen
    }

    pub fn describe(&self, cluster: &mut AgentStatus) {
        let unknown = self
            .stored
            .values()
            .filter(|entry| self.known.as_ref().is_some_and(|known| !known.contains(&entry.name)));
        (cluster.deployed, cluster.frozen) = (unknown.cloned().collect(), self.is_frozen);
        cluster.orphaned_deployments =
            cluster.deployed.iter().filter(|_| !self.is_frozen).map(|entry| entry.name.clone()).collect();
    }
}
