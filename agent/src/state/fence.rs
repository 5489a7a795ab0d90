//! Keeps an agent that has lost the lock from changing its successor's state.
//!
//! Each write names the version of the Secret that this agent wrote last. Where there is none, or the Secret has
//! changed since, the agent reads it, and then checks that the lock is still its own.

use serde_json::{Value, json};

use super::{Result, State, StateError, failed};
use crate::cluster::apply::Applier;
use crate::cluster::{ApiError, Mode};
use crate::decide::policy::OwnNamespace;
use crate::decide::text;
use crate::lock::Lock;

#[derive(Clone)]
pub(super) struct Revision {
    /// The server ignores a version when it creates, but not a UID.
    uid: Option<String>,
    version: String,
}

impl Revision {
    fn of(secret: &Value) -> Self {
        let metadata = &secret["metadata"];
        Self { uid: Some(text(&metadata["uid"]).into()), version: text(&metadata["resourceVersion"]).into() }
    }

    /// No Secret that exists has this one.
    fn absent() -> Self {
        Self { uid: None, version: i64::MAX.to_string() }
    }
}

impl State {
    /// From now on nothing is written or deleted while another agent has this lock.
    pub fn fence(&self, lock: &Lock) {
        self.lock.get_or_init(|| lock.clone());
    }

    pub(super) async fn check_lock(&self, name: &str) -> Result<()> {
        let Some(lock) = self.lock.get() else { return Ok(()) };

        match lock.successor().await.map_err(failed(name, &Value::Null))? {
            Some(holder) => Err(StateError::Superseded { secret: name.into(), holder: holder.to_string() }),
            None => Ok(()),
        }
    }

    pub(super) async fn write(&self, name: &str, mut secret: Value) -> Result<()> {
        let known = self.revisions.lock().remove(name);
        if let Some(revision) = known {
            match self.write_over(name, &mut secret, revision).await {
                // A Secret that was made anew has another UID, which the server refuses as invalid.
                Err(error) if matches!(error.code(), Some(409 | 422)) => {}
                outcome => return outcome.map_err(failed(name, &secret)),
            }
        }

        let revision = self.get(name).await?.as_ref().map_or_else(Revision::absent, Revision::of);
        self.check_lock(name).await?;
        self.write_over(name, &mut secret, revision).await.map_err(failed(name, &secret))
    }

    async fn write_over(
        &self,
        name: &str,
        secret: &mut Value,
        revision: Revision,
    ) -> std::result::Result<(), ApiError> {
        if let Some(metadata) = secret["metadata"].as_object_mut() {
            metadata.remove("uid");
            metadata.extend(revision.uid.map(|uid| ("uid".into(), json!(uid))));
            metadata.insert("resourceVersion".into(), json!(revision.version));
        }

        let id = self.id(name);
        let namespace = Some(OwnNamespace { name: &self.namespace, deployment: "" });
        let applier = Applier { api: &self.api, id: &id, namespace };
        let written = applier.apply(secret, Mode::Write, &mut Vec::new()).await?;

        self.revisions.lock().insert(name.into(), Revision::of(&written));
        Ok(())
    }
}
