//! When the agent's pod is ready. Kubernetes ends the old pod once a new one is, so a new one must first show that it works.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use pinnace_crds::DeploymentOptions;
use pinnace_protocol::checkup::Checks;
use pinnace_protocol::{Backoff, Bootstrap};
use pinnace_render::{Access, Release, Renderer, Tree};
use serde_json::json;
use tokio::sync::watch;

use crate::cluster::{Api, core_ref};
use crate::decide::own::{Installation, TRIAL, family};
use crate::decide::text;
use crate::lock::Pod;
use crate::state::{Record, State};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Starting,
    /// Another pod has the lock.
    StandingBy,
    /// It has the lock in the middle of an upgrade, and may be the new agent as well as the old.
    Upgrading,
    Acting,
}

pub struct Trial {
    pub api: Api,
    pub state: State,
    pub bootstrap: Bootstrap,
    pub access: Access,
    pub installation: Installation,
    pub pod: Option<Pod>,
    pub render_timeout: Duration,
}

pub fn is_upgrading(records: &[Record]) -> bool {
    records.iter().any(Record::is_upgrading_the_agent)
}

/// Whether a pod on trial must leave the lock to the old agent, which may be restarting. Only that can be relied on to undo it.
pub async fn must_defer(api: &Api, state: &State, pod: Option<&Pod>) -> anyhow::Result<bool> {
    let Some(pod) = pod else { return Ok(false) };
    let upgrade = state.records().await?.into_iter().find(Record::is_upgrading_the_agent);
    let Some(old) = upgrade.map(|record| record.upgraded_by).filter(|old| old != family(&pod.name)) else {
        return Ok(false);
    };
    let pods = api.list(&core_ref("Pod", &pod.namespace, ""), "app.kubernetes.io/name=pinnace-agent").await;
    Ok(pods.unwrap_or_default().iter().any(|other| {
        family(text(&other["metadata"]["name"])) == old
            && !matches!(text(&other["status"]["phase"]), "Succeeded" | "Failed")
    }))
}

/// It is there once the agent is ready. On the host's network a probe's request could reach the old pod, so it looks at this.
pub fn ready_file() -> PathBuf {
    std::env::temp_dir().join("pinnace-ready")
}

impl Trial {
    /// Once ready, the agent stays so.
    pub async fn run(self, mut role: watch::Receiver<Role>, is_ready: Arc<AtomicBool>) {
        let ready_file = self.pod.as_ref().map(|_| ready_file());
        ready_file.as_ref().map(std::fs::remove_file);
        let (mut backoff, mut said) =
            (Backoff::new(Duration::from_secs(1), Duration::from_secs(20)), String::new());
        loop {
            let Ok(now) = role.wait_for(|role| *role != Role::Starting).await.map(|role| *role) else {
                return;
            };
            let attempt = async {
                let Err(why) = self.check(now).await else { return true };
                if why != said {
                    tracing::warn!("not ready, so that the agent before this one stays: {why}");
                    self.note(&why).await;
                    said = why;
                }
                tokio::time::sleep(backoff.delay()).await;
                false
            };
            tokio::select! {
                has_passed = attempt => if has_passed { break },
                Ok(()) = role.changed() => {}
            }
        }
        is_ready.store(true, Ordering::Relaxed);
        if let Some(Err(error)) = ready_file.map(|path| std::fs::write(path, "")) {
            tracing::warn!("cannot note that the agent is ready: {error}");
        }
    }

    async fn check(&self, role: Role) -> Result<(), String> {
        if role == Role::Acting {
            return Ok(());
        }
        let is_upgrade = is_upgrading(&self.state.records().await.map_err(|error| error.to_string())?);
        if role == Role::Upgrading && !is_upgrade {
            return Ok(());
        }
        let (identity, mut checks) =
            (self.state.stored_identity().await.map_err(|error| error.to_string())?, Checks::default());
        checks.connect(&self.bootstrap, identity.as_ref()).await;
        // Someone who runs `helm upgrade` may be moving the agent to an upstream that does not know it yet.
        if let Some(failed) =
            checks.0.into_iter().find(|check| !check.ok && (is_upgrade || check.step != "credential"))
        {
            return Err(format!("it does not reach the upstream: {}", failed.detail));
        } else if !is_upgrade {
            return Ok(());
        }
        let outcome = match self.installation {
            Ok(_) => self.render().await,
            Err(why) => Err(why.into()),
        };
        outcome.map_err(|why| format!("it could not take the next upgrade: {why}"))
    }

    /// An agent with too little memory for Helm could never be given more.
    async fn render(&self) -> Result<(), String> {
        let files = [
            ("Chart.yaml", "{apiVersion: v2, name: trial, version: 1.0.0}"),
            ("templates/a.yaml", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: pinnace-trial}}"),
        ];
        let files = Tree::from_iter(files.map(|(name, text)| (name.into(), text.into())));
        let release = Release {
            access: Some(self.access.clone()),
            timeout: self.render_timeout,
            ..Release::offline("trial")
        };
        let render = move || {
            Renderer::new(files, DeploymentOptions::default())?.render(&release, Vec::new()).map(drop)
        };
        tokio::task::spawn_blocking(render)
            .await
            .map_err(|error| error.to_string())?
            .map_err(|error| error.to_string())
    }

    /// For the old agent to report. Without the right to, the log has to do.
    async fn note(&self, why: &str) {
        if let Some(Pod { namespace, name, .. }) = &self.pod {
            let patch = json!({"metadata": {"annotations": {TRIAL: why}}});
            let _ = self.api.patch(&core_ref("Pod", namespace, name), &patch).await;
        }
    }
}
