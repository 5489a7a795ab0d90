//! What a Cluster's status says of an agent that the upstream upgrades.

use pinnace_bundle::agent::Wishes;
use pinnace_crds::{AGENT_BUNDLE, ClusterStatus, Condition};

use super::{ClusterEntry, Id};

impl ClusterEntry {
    /// None until its agent has said.
    pub(super) fn is_upgradable(&self) -> Option<bool> {
        self.agent.as_ref()?.is_upgradable()
    }

    pub(super) fn agent_bundle(&self) -> Id {
        self.id.beside(&AGENT_BUNDLE.into())
    }

    /// Only for a cluster whose namespace has the agent's bundle.
    pub(super) fn describe_managed(&self, status: &mut ClusterStatus) {
        let Some(deployment) = self.deployments.get(AGENT_BUNDLE).filter(|it| it.state().is_some()) else {
            return;
        };
        let (goal, no_wishes) = (&deployment.placement.goal, Wishes::default());
        let wishes = self.wishes.as_deref().unwrap_or(&no_wishes);
        let is_applied = deployment
            .report
            .as_ref()
            .is_some_and(|report| goal.is_applied(report) && report.error.is_empty());
        status.agent_config_changed = !is_applied || goal.live != Some(goal.staged);
        if !status.agent_config_changed {
            wishes.note_in(status);
        }
        let (wanted, actual) = (&wishes.namespace, &status.agent.namespace);
        if !wanted.is_empty() && !actual.is_empty() && wanted != actual {
            let why = format!(
                "spec.agentNamespace is {wanted}, but the agent is in {actual}, and is upgraded there"
            );
            if let Some(ready) = status.conditions.first_mut() {
                ready.message += &format!("{}{why}", if ready.message.is_empty() { "" } else { "; " });
            }
            status.conditions.push(Condition::new("AgentNamespace", false, "Mismatch", why));
        }
    }
}
