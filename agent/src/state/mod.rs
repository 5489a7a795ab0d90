//! What the agent stores, in Secrets of its own namespace. It needs no volume.
//!
//! Each Secret has a `format` and a zstd-compressed `body`. `docs/architecture.md` lists them.

mod attempts;
mod fence;
#[cfg(test)]
mod golden;
mod guard;
mod identity;
mod kept;
mod record;
mod release;
mod render;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_crds::ObjectRef;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::kept::Kept;
pub use self::record::Record;
pub use self::release::{Entry, GivenUp, HookEntry, Inputs, Operation, Origin, Release, Setback, Step, Verb};
pub use self::render::StoredRender;
use crate::cluster::{Api, ApiError, core_ref};
use crate::decide::text;
use crate::lock::Lock;

const FORMAT: u32 = 1;
const ROLE: &str = "pinnace/state";
const MAX_OWN_DELETIONS: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("cannot use the agent's Secret {secret}: {cause}")]
    Api { secret: String, cause: String, may_pass: bool },
    #[error("the agent's Secret {0} is missing or damaged")]
    Damaged(String),
    #[error("cannot encode the agent's state for {0}")]
    Unwritable(String),
    #[error("cannot give the release back to Fleet, whose agent therefore stays stopped: {0}")]
    NotGivenBack(String),
    #[error("the agent in {holder} has taken the lock, so this one leaves the Secret {secret} alone")]
    Superseded { secret: String, holder: String },
    /// Going on would overwrite what a newer agent knows.
    #[error("the agent's Secret {0} has a newer format than this agent knows; run a newer agent")]
    TooNew(String),
}

type Result<T> = std::result::Result<T, StateError>;

#[derive(Clone)]
pub struct State {
    api: Api,
    namespace: String,
    /// The bodies of the Secrets that there is one of, by role. It is held while one is written.
    singles: Arc<tokio::sync::Mutex<HashMap<&'static str, Vec<u8>>>>,
    /// Those that the guard's watch has yet to show.
    own_deletions: Arc<parking_lot::Mutex<HashSet<String>>>,
    /// Of each Secret that this agent has written, by name.
    revisions: Arc<parking_lot::Mutex<HashMap<String, fence::Revision>>>,
    lock: Arc<OnceLock<Lock>>,
}

/// What is at its default is left out of a head, which keeps that small.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn failed(secret: &str, sent: &Value) -> impl FnOnce(ApiError) -> StateError {
    move |error| StateError::Api {
        secret: secret.into(),
        cause: error.explain(&[sent]),
        may_pass: error.may_pass(),
    }
}

impl State {
    pub fn new(api: Api, namespace: String) -> Self {
        Self {
            api,
            namespace,
            singles: Arc::default(),
            own_deletions: Arc::default(),
            revisions: Arc::default(),
            lock: Arc::default(),
        }
    }

    fn id(&self, name: &str) -> ObjectRef {
        core_ref("Secret", &self.namespace, name)
    }

    async fn get(&self, name: &str) -> Result<Option<Value>> {
        self.api.get(&self.id(name)).await.map_err(failed(name, &Value::Null))
    }

    async fn put(&self, name: &str, role: &str, value: &impl Serialize) -> Result<()> {
        self.put_packed(name, role, &pack(name, value)?).await
    }

    async fn put_packed(&self, name: &str, role: &str, body: &[u8]) -> Result<()> {
        self.write(name, wrap(name, role, body)).await
    }

    async fn names(&self, selector: &str) -> Result<Vec<String>> {
        let secrets =
            self.api.list_metadata(&self.id(""), selector).await.map_err(failed(selector, &Value::Null))?;
        Ok(secrets.iter().map(|secret| text(&secret["metadata"]["name"]).into()).collect())
    }

    /// Leaves a Secret that exists as it is.
    async fn create(&self, name: &str, role: &str, body: &[u8]) -> Result<()> {
        let mut secret = wrap(name, role, body);
        secret["immutable"] = true.into();
        self.api.create(&self.id(name), &secret).await.map(drop).map_err(failed(name, &secret))
    }

    async fn delete(&self, name: &str) -> Result<()> {
        // A chunk never changes, so no precondition could show that a successor needs it.
        self.check_lock(name).await?;
        self.revisions.lock().remove(name);
        {
            let mut own = self.own_deletions.lock();
            // Without a watch that works, nothing else empties it.
            if own.len() >= MAX_OWN_DELETIONS {
                own.clear();
            }
            own.insert(name.into());
        }
        self.api.delete(&self.id(name), None).await.map(drop).map_err(failed(name, &Value::Null))
    }
}

fn wrap(name: &str, role: &str, body: &[u8]) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret", "type": "pinnace/state",
        "metadata": {"name": name, "labels": {ROLE: role}},
        "data": {"format": BASE64_STANDARD.encode(FORMAT.to_string()), "body": BASE64_STANDARD.encode(body)},
    })
}

fn body(secret: &Value) -> Result<Vec<u8>> {
    let name = text(&secret["metadata"]["name"]);
    let field =
        |key: &str| secret["data"][key].as_str().and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    match (
        field("format").and_then(|format| String::from_utf8(format).ok()?.parse::<u32>().ok()),
        field("body"),
    ) {
        (Some(FORMAT), Some(body)) => Ok(body),
        (Some(format), _) if format > FORMAT => Err(StateError::TooNew(name.into())),
        _ => Err(StateError::Damaged(name.into())),
    }
}

fn compress(name: &str, bytes: &[u8]) -> Result<Vec<u8>> {
    let packed = zstd::bulk::Compressor::new(3).and_then(|mut compressor| {
        compressor.include_checksum(true).and_then(|()| compressor.compress(bytes))
    });
    packed.map_err(|_| StateError::Unwritable(name.into()))
}

fn pack(name: &str, value: &impl Serialize) -> Result<Vec<u8>> {
    compress(name, &serde_json::to_vec(value).map_err(|_| StateError::Unwritable(name.into()))?)
}

fn unpack<T: DeserializeOwned>(secret: &Value) -> Result<T> {
    let json = zstd::decode_all(body(secret)?.as_slice()).ok();
    json.and_then(|json| serde_json::from_slice(&json).ok())
        .ok_or_else(|| StateError::Damaged(text(&secret["metadata"]["name"]).into()))
}
