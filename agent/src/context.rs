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
use crate::decide::exchange::Exchange;
use crate::decide::holdings::Holdings;
use crate::decide::own::Installation;
use crate::decide::policy::Policy;
use crate::fleet::FleetAgents;
use crate::state::{Kept, State, StateError};
use crate::turns::Turns;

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
    /// Each holds an object in several forms. The allocator keeps much of the room that many at once would take.
    pub examinations: Turns,
    pub watches: Watches,
    pub claims: Mutex<Claims>,
    /// Fires when a deployment that waits for another should look again.
    pub claims_changed: watch::Sender<()>,
    /// Where both are held, this is locked before the claims.
    pub exchange: Mutex<Exchange>,
    /// Fires when a CRD has been written.
    pub schemas_changed: watch::Sender<()>,
    /// Fires when someone else may have touched the agent's Secrets.
    pub state_suspected: watch::Sender<()>,
    /// Nothing outside the agent's own state may change.
    pub only_observes: bool,
    pub installation: Installation,
    pub pod: Option<crate::lock::Pod>,
    pub fleet: FleetAgents,
    pub holdings: Mutex<Holdings>,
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
            cluster.bound();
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

    pub fn report_holdings(&self) {
        self.report_cluster(|cluster| self.holdings.lock().describe(cluster));
    }

    /// Why the agent may only look on at a deployment, if so. `fleet` is the namespace of the Fleet that it came from.
    pub async fn reason_to_observe(&self, fleet: Option<&str>) -> Option<String> {
        match fleet {
            _ if self.only_observes => Some("the agent runs with --observe".into()),
            Some(namespace) => self.fleet.running_in(namespace).await,
            None => None,
        }
    }

    /// Puts these first in the list of kept objects.
    pub async fn note_kept(&self, new: Vec<KeptResource>) -> Result<(), StateError> {
        self.change_kept(|entries| {
            entries.retain(|entry| new.iter().all(|new| new.object != entry.object));
            entries.splice(..0, new.into_iter().rev());
        })
        .await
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
