//! Notices when someone else changes or deletes the agent's Secrets, so that they are written again from memory.

use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::Event;
use pinnace_protocol::Backoff;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::{ROLE, Result, State, StateError, body, pack, unpack};
use crate::cluster::watch::metadata_events;
use crate::decide::fields::MANAGER;

fn single_name(role: &str) -> String {
    format!("pinnace-{role}")
}

impl State {
    /// One of the Secrets that the agent has only one of.
    pub(super) async fn read_single<T: DeserializeOwned>(&self, role: &'static str) -> Result<Option<T>> {
        let Some(secret) = self.get(&single_name(role)).await? else { return Ok(None) };
        let value = unpack(&secret)?;
        self.singles.lock().await.insert(role, body(&secret)?);
        Ok(Some(value))
    }

    pub(super) async fn put_single(&self, role: &'static str, value: &impl Serialize) -> Result<()> {
        let (name, mut singles) = (single_name(role), self.singles.lock().await);
        let packed = pack(&name, value)?;
        self.put_packed(&name, role, &packed).await?;
        singles.insert(role, packed);
        Ok(())
    }

    /// Writes a Secret again unless it is as it should be.
    pub(super) async fn mend(&self, name: &str, role: &str, packed: &[u8]) -> Result<()> {
        let found = self.get(name).await?;
        match found.as_ref().map(|secret| (body(secret), secret["metadata"]["labels"][ROLE] == role)) {
            Some((Ok(stored), true)) if stored == packed => Ok(()),
            Some((Err(error @ StateError::TooNew(_)), _)) => Err(error),
            _ => {
                tracing::warn!("{}, and is written again", StateError::Damaged(name.into()));
                self.put_packed(name, role, packed).await
            }
        }
    }

    async fn mend_singles(&self) -> Result<()> {
        for (role, packed) in self.singles.lock().await.iter() {
            self.mend(&single_name(role), role, packed).await?;
        }
        Ok(())
    }

    /// Runs for ever. `suspicion` fires when the deployments should check their own Secrets.
    pub async fn guard(self, suspicion: watch::Sender<()>) {
        let mut suspected = suspicion.subscribe();
        let notice = metadata_events(self.api.clone(), self.id(""), ROLE.into()).for_each(|event| {
            let is_suspect = match event {
                // What happened before a list shows in no event.
                Ok(Event::InitDone) => {
                    self.own_deletions.lock().clear();
                    true
                }
                Ok(Event::Delete(secret)) => {
                    !self.own_deletions.lock().remove(secret.metadata.name.as_deref().unwrap_or_default())
                }
                Ok(Event::Apply(secret)) => {
                    let entries = secret.metadata.managed_fields.unwrap_or_default();
                    let has_body = |fields: &serde_json::Value| {
                        ["f:body", "f:format"].iter().all(|key| fields["f:data"][key].is_object())
                    };
                    !entries.iter().any(|entry| {
                        entry.manager.as_deref() == Some(MANAGER)
                            && entry.fields_v1.as_ref().is_some_and(|fields| has_body(&fields.0))
                    })
                }
                _ => false,
            };
            suspicion.send_if_modified(|()| is_suspect);
            std::future::ready(())
        });
        let mend = async {
            while suspected.changed().await.is_ok() {
                let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
                while let Err(error) = self.mend_singles().await {
                    tracing::warn!("{error}");
                    tokio::time::sleep(backoff.delay()).await;
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::join!(notice, mend);
    }
}
