//! One deployment's state: a small head, and its render in immutable chunks.
//!
//! Chunks are written first and the head last, so a crash leaves the old version or the new one.

use pinnace_crds::{Digest, ObjectRef, Version};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ROLE, Result, State, StateError, body, compress, failed, unpack};
use crate::decide::policy::Policy;
use crate::decide::replicas::Bounds;

/// Well under the 1 MiB that a Secret may hold.
const CHUNK_BYTES: usize = 512 << 10;
const HEAD: &str = "head";

/// The head. `objects` and `dropped` are the inventory: all that the deployment may ever have created.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub name: String,
    pub uid: String,
    /// The version of the render. None once the deployment's removal has begun.
    pub version: Option<Version>,
    /// The last version that was applied in full.
    pub applied: Option<Version>,
    pub policy: Policy,
    pub warnings: Vec<String>,
    pub chunks: Vec<Digest>,
    /// In the order of the render's lines.
    pub objects: Vec<Entry>,
    /// No longer declared, and not yet deleted or let go.
    pub dropped: Vec<ObjectRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub id: ObjectRef,
    pub digest: Digest,
    /// Once true, any difference is drift.
    pub is_applied: bool,
    /// The bounds of an autoscaler in the same render.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autoscaled: Option<Bounds>,
    /// How a Job failed. Its TTL may take the Job itself away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// A Job was deleted while it ran, so its absence is not its TTL's doing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_cut_short: bool,
}

/// A render as one line of JSON per object, so that a repair parses only the object that it needs.
pub struct StoredRender {
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl StoredRender {
    pub fn new(text: Vec<u8>) -> Self {
        let ends = text.iter().enumerate().filter(|(_, byte)| **byte == b'\n').map(|(end, _)| end).collect();
        Self { text, ends }
    }

    pub fn object(&self, index: usize) -> Option<Value> {
        let start =
            index.checked_sub(1).map_or(Some(0), |previous| self.ends.get(previous).map(|end| end + 1))?;
        serde_json::from_slice(self.text.get(start..*self.ends.get(index)?)?).ok()
    }
}

/// Stands for a deployment in the names of Secrets, which are too short to hold any name and a digest.
fn tag(deployment: &str) -> String {
    Digest::of(deployment).short(16)
}

fn head_name(deployment: &str) -> String {
    format!("pinnace-head-{}", tag(deployment))
}

fn chunk_role(deployment: &str) -> String {
    format!("chunk-{}", tag(deployment))
}

fn chunk_name(deployment: &str, digest: &Digest) -> String {
    format!("pinnace-{}-{}", chunk_role(deployment), digest.short(24))
}

impl State {
    /// A damaged head is passed over: its deployment is rebuilt from the upstream, and deletes nothing.
    pub async fn records(&self) -> Result<Vec<Record>> {
        let heads = self
            .api
            .list(&self.id(""), &format!("{ROLE}={HEAD}"))
            .await
            .map_err(failed("heads", &Value::Null))?;
        let mut records = Vec::new();
        for head in &heads {
            match unpack(head) {
                Err(error @ StateError::Damaged(_)) => tracing::warn!(
                    "{error}; its objects stay, and are taken up again when the upstream names them"
                ),
                record => records.push(record?),
            }
        }
        Ok(records)
    }

    pub async fn save(&self, record: &Record) -> Result<()> {
        self.put(&head_name(&record.name), HEAD, record).await
    }

    /// The chunks count only once a head that names them is saved.
    pub async fn write_render(&self, deployment: &str, render: &StoredRender) -> Result<Vec<Digest>> {
        let mut digests = Vec::new();
        for chunk in compress(deployment, &render.text)?.chunks(CHUNK_BYTES) {
            let digest = Digest::of(chunk);
            self.create(&chunk_name(deployment, &digest), &chunk_role(deployment), chunk).await?;
            digests.push(digest);
        }
        Ok(digests)
    }

    pub async fn read_render(&self, record: &Record) -> Result<StoredRender> {
        let mut packed = Vec::new();
        for digest in &record.chunks {
            let name = chunk_name(&record.name, digest);
            let secret = self.get(&name).await?.ok_or_else(|| StateError::Damaged(name.clone()))?;
            match body(&secret) {
                Ok(chunk) if Digest::of(&chunk) == *digest => packed.extend(chunk),
                // It is immutable, so it must go before a sound one can take its name.
                _ => return self.delete(&name).await.and(Err(StateError::Damaged(name))),
            }
        }
        zstd::decode_all(packed.as_slice())
            .map(StoredRender::new)
            .map_err(|_| StateError::Damaged(head_name(&record.name)))
    }

    /// Deletes a deployment's chunks other than these, also any that a crash left behind.
    pub async fn sweep(&self, deployment: &str, in_use: &[Digest]) -> Result<()> {
        let role = chunk_role(deployment);
        for name in self
            .api
            .list_names(&self.id(""), &format!("{ROLE}={role}"))
            .await
            .map_err(failed(&role, &Value::Null))?
        {
            if !in_use.iter().any(|digest| chunk_name(deployment, digest) == name) {
                self.delete(&name).await?;
            }
        }
        Ok(())
    }

    pub async fn erase(&self, deployment: &str) -> Result<()> {
        self.sweep(deployment, &[]).await?;
        self.delete(&head_name(deployment)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Released agents have stored this, so it must always read whole.
    #[test]
    fn a_head_of_format_1_reads_and_writes_unchanged() {
        let golden: Value = serde_json::from_str(include_str!("../../golden/head-1.json")).unwrap();
        assert_eq!(serde_json::to_value(Record::deserialize(&golden).unwrap()).unwrap(), golden);
        assert_eq!(head_name("abc"), "pinnace-head-ba7816bf8f01cfea");
    }
}
