//! What the agent's deployments share.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pinnace_crds::{AgentStatus, KeptResource, MAX_LISTED};
use pinnace_protocol::report::Status;
use pinnace_protocol::{Bounded, DeploymentUpdate, Upstream};
use tokio::sync::watch;

use crate::cluster::Api;
use crate::cluster::watch::Watches;
use crate::decide::claims::Claims;
use crate::decide::policy::Policy;
use crate::state::{Kept, State, StateError};

pub struct Context {
    /// The agent's namespace, which also tells its objects from another agent's.
    pub agent: String,
    pub api: Api,
    pub state: State,
    pub upstream: Upstream,
    /// How Helm reaches the cluster.
    pub access: pinnace_render::Access,
    pub render_timeout: Duration,
    /// Tools render one bundle at a time, to bound the memory.
    pub render_turn: Arc<tokio::sync::Mutex<()>>,
    pub watches: Watches,
    pub claims: Mutex<Claims>,
    /// Fires when a deployment that waits for another should look again.
    pub claims_changed: watch::Sender<()>,
    /// Fires when a CRD has been written.
    pub schemas_changed: watch::Sender<()>,
    pub kept: tokio::sync::Mutex<Kept>,
    pub status: watch::Sender<Status>,
}

impl Context {
    /// The user whose rights limit a deployment, if there is one.
    pub fn user_of(&self, policy: &Policy) -> Option<String> {
        policy.service_account.as_ref().map(|name| format!("system:serviceaccount:{}:{name}", self.agent))
    }

    /// For all that is read or written on a bundle's behalf.
    pub fn api_for(&self, policy: &Policy) -> Api {
        self.api.acting_as(self.user_of(policy))
    }

    pub fn report_cluster(&self, change: impl FnOnce(&mut AgentStatus)) {
        self.status.send_if_modified(|status| {
            let mut cluster = status.cluster.clone().unwrap_or_default();
            change(&mut cluster);
            // The upstream shows the first few orphans, but each must be remembered here.
            let orphans = cluster.orphaned_deployments.clone();
            cluster.bound();
            cluster.orphaned_deployments = orphans;
            status.cluster.replace(cluster.clone()) != Some(cluster)
        });
    }

    /// None for a deployment that the upstream does not mention.
    pub fn report_deployment(&self, name: &str, update: Option<DeploymentUpdate>) {
        self.status.send_if_modified(|status| match update {
            Some(update) => status.deployments.insert(name.into(), update.clone()) != Some(update),
            None => status.deployments.remove(name).is_some(),
        });
    }

    pub fn report_orphan(&self, name: &str, is_orphan: bool) {
        self.report_cluster(|cluster| {
            match (cluster.orphaned_deployments.binary_search_by(|other| other.as_str().cmp(name)), is_orphan)
            {
                (Err(place), true) => cluster.orphaned_deployments.insert(place, name.into()),
                (Ok(place), false) => drop(cluster.orphaned_deployments.remove(place)),
                _ => {}
            }
        });
    }

    pub async fn change_kept(&self, change: impl FnOnce(&mut Vec<KeptResource>)) -> Result<(), StateError> {
        let mut kept = self.kept.lock().await;
        kept.change(&self.state, change).await?;
        self.report_cluster(|cluster| {
            cluster.kept_resources = kept.entries().iter().take(MAX_LISTED).cloned().collect()
        });
        Ok(())
    }
}
