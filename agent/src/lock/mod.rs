//! One agent acts at a time. Its Lease names it and is never renewed, so an idle agent writes nothing, and
//! neither a wrong clock nor a slow API server can make two. A successor takes it on release, or once its holder is gone.

mod holder;

use std::time::Duration;

use anyhow::anyhow;
use pinnace_crds::ObjectRef;
use serde_json::{Value, json};

use self::holder::Whereabouts;
pub use self::holder::{Holder, Pod};
use crate::cluster::lookout::Lookout;
use crate::cluster::{Api, ApiError, core_ref};
use crate::decide::{items, text};

const NAME: &str = "pinnace-agent";
const HOLDER: &str = "pinnace/holder";
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Lock {
    api: Api,
    id: ObjectRef,
    pub own: Holder,
}

fn holder_of(lease: &Value) -> Option<Holder> {
    serde_json::from_str(text(&lease["metadata"]["annotations"][HOLDER])).ok()
}

impl Lock {
    pub fn new(api: Api, namespace: &str, pod: Option<Pod>) -> Self {
        let id = ObjectRef {
            api_version: "coordination.k8s.io/v1".into(),
            kind: "Lease".into(),
            namespace: namespace.into(),
            name: NAME.into(),
        };
        Self { api, id, own: Holder::this_process(pod) }
    }

    /// `standing_by` is called while another pod has it, which a rollout ends once this one is ready.
    pub async fn acquire(&self, standing_by: impl Fn()) -> Result<(), ApiError> {
        let mut last = None;
        while let Some(holder) = self.try_acquire().await? {
            match holder.pod {
                _ if last.as_ref() == Some(&holder) => {}
                Some(_) => {
                    tracing::info!("standing by, since the agent in {holder} has the lock");
                    standing_by();
                }
                None => tracing::warn!(
                    "waiting, since the agent in {holder} has the lock. If that is gone for good: kubectl -n {} delete lease {NAME}",
                    self.id.namespace
                ),
            }
            last = Some(holder);
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
        Ok(())
    }

    /// Returns who else has it.
    async fn try_acquire(&self) -> Result<Option<Holder>, ApiError> {
        let mut lease = json!({
            "apiVersion": self.id.api_version, "kind": self.id.kind,
            "metadata": {"name": NAME, "annotations": {HOLDER: json!(self.own).to_string()}},
            "spec": {"holderIdentity": self.own.to_string()},
        });
        let Some(live) = self.api.get(&self.id).await? else {
            return if self.api.create(&self.id, &lease).await? { Ok(None) } else { Err(ApiError::Raced) };
        };
        match holder_of(&live) {
            Some(holder) if holder == self.own => return Ok(None),
            Some(holder) if !self.is_gone(&holder).await? => return Ok(Some(holder)),
            _ => {}
        }
        lease["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        self.api.patch(&self.id, &lease).await.map(|_| None)
    }

    /// Who has it, unless they are known not to run.
    pub async fn holder(&self) -> Result<Option<Holder>, ApiError> {
        let Some(holder) = self.api.get(&self.id).await?.as_ref().and_then(holder_of) else {
            return Ok(None);
        };
        let mut runs = !self.is_gone(&holder).await?;
        // A pod whose container keeps crashing keeps the lock.
        if let Some(Pod { namespace, name, .. }) = holder.pod.as_ref().filter(|_| runs) {
            let pod = self.api.get(&core_ref("Pod", namespace, name)).await?.unwrap_or_default();
            runs = items(&pod["status"]["containerStatuses"])
                .iter()
                .all(|container| container["state"]["running"].is_object());
        }
        Ok(runs.then_some(holder))
    }

    /// Who the Lease names, if that is another agent.
    pub async fn successor(&self) -> Result<Option<Holder>, ApiError> {
        let holder = self.api.get(&self.id).await?.as_ref().and_then(holder_of);
        Ok(holder.filter(|holder| *holder != self.own))
    }

    async fn is_gone(&self, holder: &Holder) -> Result<bool, ApiError> {
        Ok(match self.own.whereabouts_of(holder) {
            Whereabouts::Here => !holder.runs_here(),
            Whereabouts::InPod(Pod { namespace, name, uid }) => {
                match self.api.get(&core_ref("Pod", namespace, name)).await? {
                    Some(pod) if pod["metadata"]["uid"] == *uid => self.has_ended(&pod).await?,
                    _ => true,
                }
            }
            Whereabouts::Unknown => false,
        })
    }

    /// A pod that is deleted on a dead node stays for ever, as when a box comes back under another host name.
    /// Should its agent still reach the API server, it sees the lock go and stops.
    async fn has_ended(&self, pod: &Value) -> Result<bool, ApiError> {
        let (node, is_deleted) =
            (text(&pod["spec"]["nodeName"]), pod["metadata"]["deletionTimestamp"].is_string());
        let has_finished = matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
        if has_finished || node.is_empty() || !is_deleted {
            return Ok(has_finished);
        }
        let is_lost = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "Unknown";
        Ok(self
            .api
            .get(&core_ref("Node", "", node))
            .await?
            .is_none_or(|node| items(&node["status"]["conditions"]).iter().any(is_lost)))
    }

    /// Ends if another agent gets the lock, as when our pod is deleted by force. A deleted Lease is made again.
    pub async fn lost(&self) -> anyhow::Error {
        let mut lookout = Lookout::default();
        lookout.follow(&self.api, vec![self.id.clone()]);
        loop {
            lookout.signalled().await;
            let mut backoff =
                pinnace_protocol::Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
            loop {
                match self.try_acquire().await {
                    Ok(None) => break,
                    Ok(Some(holder)) => {
                        return anyhow!("the agent in {holder} has taken the lock, so this one stops");
                    }
                    Err(error) => tracing::debug!("cannot check the lock: {error}"),
                }
                tokio::time::sleep(backoff.delay()).await;
            }
        }
    }

    /// Only once all work has stopped. Should it fail, the successor sees by itself that we are gone.
    pub async fn release(&self) -> Result<(), ApiError> {
        match self.api.get(&self.id).await? {
            Some(live) if holder_of(&live).as_ref() == Some(&self.own) => {
                self.api.delete(&self.id, Some(&live)).await.map(drop)
            }
            _ => Ok(()),
        }
    }
}
