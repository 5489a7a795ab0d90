//! Fleet's agent on the same cluster: who it is registered as, whether it runs, and the switch that stops it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_crds::{ObjectRef, names};
use pinnace_protocol::{Backoff, FleetCluster};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::cluster::lookout::Lookout;
use crate::cluster::{Api, ApiError, core_ref};
use crate::decide::text;

/// Of its Secret, of its workload and in its pods' label.
const NAME: &str = "fleet-agent";
/// A ConfigMap in our own namespace. Its absence changes nothing, since a Fleet that returns unasked may uninstall.
const SWITCH: &str = "pinnace-fleet";
/// On its workload while we keep it stopped: the replicas that it had.
const REPLICAS: &str = "pinnace/replicas";
/// How often pods that are on their way out are looked for, and the least time between two looks.
const PACE: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq)]
enum Presence {
    Unknown,
    Stopped,
    /// With what says so. Doubt counts too.
    Running(String),
    /// The switch says that it is to run, and so to have its releases back.
    Returning,
}

impl Presence {
    fn why(&self, namespace: &str) -> Option<String> {
        match self {
            Self::Unknown | Self::Stopped => None,
            Self::Running(why) => Some(why.clone()),
            Self::Returning => {
                Some(format!("the ConfigMap {SWITCH} says that Fleet's agent runs in {namespace}"))
            }
        }
    }
}

pub struct FleetAgents {
    api: Api,
    switch: ObjectRef,
    /// The namespace of the one that the switch is for, unless we may change nothing.
    switched: Option<String>,
    /// By namespace. Only those that were asked about are watched.
    presences: watch::Sender<BTreeMap<String, Presence>>,
    /// The deployments that have a release from the one that the switch is for.
    adopted: watch::Sender<BTreeSet<String>>,
}

/// None if there is no such Secret, or we may not read it.
pub async fn registered_as(api: &Api, namespace: &str) -> Result<Option<FleetCluster>, ApiError> {
    let secret = match api.get(&core_ref("Secret", namespace, NAME)).await {
        Err(error) if error.code() == Some(403) => None,
        found => found?,
    };
    let read = |key: &str| {
        let bytes = BASE64_STANDARD.decode(text(&secret.as_ref()?["data"][key])).ok()?;
        Some(String::from_utf8(bytes).ok()?.trim().to_owned()).filter(|name| names::is_dns_label(name))
    };
    Ok(read("clusterNamespace")
        .zip(read("clusterName"))
        .map(|(namespace, name)| FleetCluster { namespace, name }))
}

impl FleetAgents {
    pub fn new(api: Api, own_namespace: &str, switched: Option<String>) -> Self {
        Self {
            api,
            switch: core_ref("ConfigMap", own_namespace, SWITCH),
            switched,
            presences: Default::default(),
            adopted: Default::default(),
        }
    }

    /// Why the one in this namespace counts as running, if it does. From now on it is watched.
    pub async fn running_in(&self, namespace: &str) -> Option<String> {
        if !self.presences.borrow().contains_key(namespace) {
            self.presences.send_modify(|all| drop(all.insert(namespace.into(), Presence::Unknown)));
            let switch = (self.switched.as_deref() == Some(namespace)).then(|| self.switch.clone());
            tokio::spawn(
                Sentry {
                    api: self.api.clone(),
                    namespace: namespace.into(),
                    switch,
                    adopted: self.adopted.subscribe(),
                }
                .run(self.presences.clone()),
            );
        }
        let mut presences = self.presences.subscribe();
        let known = presences.wait_for(|all| all.get(namespace) != Some(&Presence::Unknown)).await.ok()?;
        known.get(namespace)?.why(namespace)
    }

    pub fn is_returning(&self, namespace: &str) -> bool {
        self.presences.borrow().get(namespace) == Some(&Presence::Returning)
    }

    /// `from` is the namespace of the Fleet whose release the deployment has, if any.
    pub fn note_adopted(&self, deployment: &str, from: Option<&str>) {
        self.adopted.send_if_modified(|all| match from.is_some() && from == self.switched.as_deref() {
            true => all.insert(deployment.into()),
            false => all.remove(deployment),
        });
    }

    /// The namespace of one that is known to run.
    pub fn any_running(&self) -> Option<String> {
        let all = self.presences.borrow();
        all.iter()
            .find(|(namespace, presence)| presence.why(namespace).is_some())
            .map(|(namespace, _)| namespace.clone())
    }

    pub fn changes(&self) -> Changes {
        Changes(self.presences.subscribe())
    }
}

pub struct Changes(watch::Receiver<BTreeMap<String, Presence>>);

impl Changes {
    /// It is safe to cancel.
    pub async fn next(&mut self) {
        let _ = self.0.changed().await;
    }
}

struct Sentry {
    api: Api,
    namespace: String,
    switch: Option<ObjectRef>,
    adopted: watch::Receiver<BTreeSet<String>>,
}

impl Sentry {
    /// It has been either kind, depending on Fleet's version.
    fn workloads(&self) -> [ObjectRef; 2] {
        ["Deployment", "StatefulSet"]
            .map(|kind| ObjectRef { api_version: "apps/v1".into(), ..core_ref(kind, &self.namespace, NAME) })
    }

    async fn run(self, presences: watch::Sender<BTreeMap<String, Presence>>) {
        let (mut lookout, mut backoff) = (Lookout::default(), Backoff::new(PACE, 15 * PACE));
        lookout.follow(&self.api, self.workloads().into_iter().chain(self.switch.clone()).collect());
        let mut last = Presence::Unknown;
        loop {
            let (presence, recheck) = match self.look().await {
                Ok((presence, is_waiting)) => {
                    backoff.reset();
                    (presence, is_waiting.then_some(2 * PACE))
                }
                Err(error) if error.may_pass() && last != Presence::Unknown => {
                    (last.clone(), Some(backoff.delay()))
                }
                Err(error) => {
                    let why =
                        format!("Fleet's agent in {} cannot be checked or switched: {error}", self.namespace);
                    (Presence::Running(why), Some(backoff.delay()))
                }
            };
            if presence != last {
                match presence.why(&self.namespace) {
                    Some(why) => tracing::info!("{why}, so its releases are only observed"),
                    _ => tracing::info!("Fleet's agent in {} is not running", self.namespace),
                }
                presences.send_modify(|all| drop(all.insert(self.namespace.clone(), presence.clone())));
            }
            last = presence;
            let _ = tokio::time::timeout(recheck.unwrap_or(Duration::MAX), lookout.signalled()).await;
            tokio::time::sleep(PACE).await;
        }
    }

    /// Also whether it waits for what shows on no watch of ours: for pods to go, or for releases to be given back.
    async fn look(&self) -> Result<(Presence, bool), ApiError> {
        let switch = match &self.switch {
            Some(id) => self
                .api
                .get(id)
                .await
                .or_else(|error| if error.code() == Some(403) { Ok(None) } else { Err(error) })?,
            None => None,
        };
        let wanted = switch.as_ref().map_or("", |switch| text(&switch["data"]["agent"]).trim());
        let mut presence = Presence::Stopped;
        for id in self.workloads() {
            let Some(mut live) = self.api.get(&id).await? else { continue };
            if let Some(patch) = scaling(&live, wanted) {
                if wanted == "running" && !self.adopted.borrow().is_empty() {
                    return Ok((Presence::Returning, true));
                }
                live = self.api.patch(&id, &patch).await?;
                tracing::info!(
                    "scaled {id} to {}, as the ConfigMap {SWITCH} says",
                    patch["spec"]["replicas"]
                );
            }
            if live["spec"]["replicas"] != 0 {
                let slip = match wanted {
                    "" | "running" => String::new(),
                    _ => format!(" (the ConfigMap {SWITCH} must say agent: stopped or agent: running)"),
                };
                presence = Presence::Running(format!("Fleet's agent runs in {}{slip}", self.namespace));
            }
        }
        if presence != Presence::Stopped {
            return Ok((if wanted == "running" { Presence::Returning } else { presence }, false));
        }
        let pods = self.api.list(&core_ref("Pod", &self.namespace, ""), &format!("app={NAME}")).await?;
        Ok(match pods.iter().find(|pod| !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")) {
            Some(pod) => (
                Presence::Running(format!(
                    "Fleet's agent still has the pod {}/{}",
                    self.namespace,
                    text(&pod["metadata"]["name"])
                )),
                true,
            ),
            None => (Presence::Stopped, false),
        })
    }
}

/// The patch that the switch calls for. Only what we stopped is started again.
fn scaling(live: &Value, wanted: &str) -> Option<Value> {
    let (now, before) =
        (live["spec"]["replicas"].as_u64()?, text(&live["metadata"]["annotations"][REPLICAS]).parse::<u64>());
    let (replicas, note) = match wanted {
        "stopped" if now > 0 => (0, Some(now.to_string())),
        "running" if now == 0 => (before.ok()?, None),
        _ => return None,
    };
    Some(json!({"metadata": {"annotations": {REPLICAS: note}}, "spec": {"replicas": replicas}}))
}
