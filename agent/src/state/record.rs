//! One deployment's state: a small head, and its render in immutable chunks.
//!
//! Chunks are written first and the head last, so a crash leaves the old version or the new one.

use pinnace_crds::{Digest, ObjectRef, Version};
use pinnace_protocol::Spool;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    GivenUp, Operation, Origin, ROLE, Release, Result, Setback, State, StateError, StoredRender, body,
    failed, is_default, pack, unpack,
};
use crate::decide::prune_brake::Continuity;

/// Well under the 1 MiB that a Secret may hold.
const CHUNK_BYTES: usize = 512 << 10;
const HEAD: &str = "head";

/// The head.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub name: String,
    pub uid: String,
    /// What the cluster is kept at.
    #[serde(flatten)]
    pub current: Release,
    /// The last version that was applied in full.
    pub applied: Option<Version>,
    /// No longer declared, and not yet deleted or let go.
    pub dropped: Vec<ObjectRef>,
    /// Those of `dropped` that were there before the deployment declared them.
    #[serde(skip_serializing_if = "is_default")]
    pub found: Vec<ObjectRef>,
    /// What the current release has kept of the one before.
    #[serde(skip_serializing_if = "is_default")]
    pub continuity: Option<Continuity>,
    /// During a removal: the options that it was ordered with.
    #[serde(skip_serializing_if = "is_default")]
    pub removal: Option<Digest>,
    /// During a removal that has deleted nothing yet: the release to go on with if it is called off.
    #[serde(skip_serializing_if = "is_default")]
    pub shelved: Option<Box<Release>>,
    /// It becomes current once its first hooks have run.
    #[serde(skip_serializing_if = "is_default")]
    pub next: Option<Box<Release>>,
    /// The last good release, for as long as an atomic one may still fail.
    #[serde(skip_serializing_if = "is_default")]
    pub fallback: Option<Box<Release>>,
    #[serde(skip_serializing_if = "is_default")]
    pub operation: Option<Operation>,
    #[serde(skip_serializing_if = "is_default")]
    pub setback: Option<Box<Setback>>,
    #[serde(skip_serializing_if = "is_default")]
    pub given_up: Option<Box<GivenUp>>,
    #[serde(skip_serializing_if = "is_default")]
    pub origin: Option<Origin>,
    /// The family of the pod that began the last upgrade of the agent.
    #[serde(skip_serializing_if = "is_default")]
    pub upgraded_by: String,
}

impl Record {
    pub fn is_upgrading_the_agent(&self) -> bool {
        self.wanted().policy.is_own && self.operation.is_some()
    }

    /// All that the deployment may ever have created, and could have to delete.
    pub fn inventory(&self) -> impl Iterator<Item = &ObjectRef> {
        self.current.managed().chain(&self.dropped)
    }

    /// What a failed version declares. No other deployment deletes that, since it may be moving here.
    pub fn reserved(&self) -> impl Iterator<Item = &ObjectRef> {
        let failed = self.setback.iter().flat_map(|setback| &setback.declared);
        failed.chain(self.given_up.iter().flat_map(|given_up| &given_up.declared))
    }

    /// The release that the cluster has, or is about to get.
    pub fn wanted(&self) -> &Release {
        self.next.as_deref().unwrap_or(&self.current)
    }

    /// The release that was taken in last, even if it then failed.
    pub fn latest(&self) -> &Release {
        self.setback.as_ref().map_or(self.wanted(), |setback| &setback.release)
    }

    pub fn latest_mut(&mut self) -> &mut Release {
        let setback = self.setback.as_mut().map(|setback| &mut setback.release);
        setback.or(self.next.as_deref_mut()).unwrap_or(&mut self.current)
    }

    /// The same, or during a removal the one that was in use.
    pub fn standing(&self) -> &Release {
        self.shelved.as_deref().filter(|_| self.removal.is_some()).unwrap_or(self.latest())
    }

    /// Whether a new release would be an upgrade. One that was taken over from another bundle counts.
    pub fn is_installed(&self) -> bool {
        self.applied.is_some() || self.latest().is_upgrade
    }

    /// All that are in use.
    pub fn chunks(&self) -> Vec<Digest> {
        let releases = [&self.current, self.wanted(), self.latest()]
            .into_iter()
            .chain(self.fallback.as_deref())
            .chain(self.shelved.as_deref());
        releases
            .flat_map(|release| release.source.iter().flatten().chain([&release.chunks]))
            .flatten()
            .copied()
            .collect()
    }
}

/// Stands for a deployment in the names of Secrets, which are too short to hold any name and a digest.
fn tag(deployment: &str) -> String {
    Digest::of(deployment).short(16)
}

fn head_name(deployment: &str) -> String {
    format!("pinnace-head-{}", tag(deployment))
}

pub(super) fn chunk_role(deployment: &str) -> String {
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
            match unpack::<Record>(head) {
                Err(error @ StateError::Damaged(_)) => tracing::warn!(
                    "{error}; its objects stay, and are taken up again when the upstream names them"
                ),
                record => records.push(record?),
            }
        }
        Ok(records)
    }

    /// Another deployment's. None if it is missing or damaged.
    pub async fn record(&self, deployment: &str) -> Result<Option<Record>> {
        Ok(self.get(&head_name(deployment)).await?.and_then(|head| unpack(&head).ok()))
    }

    pub async fn mend_head(&self, record: &Record) -> Result<()> {
        let name = head_name(&record.name);
        self.mend(&name, HEAD, &pack(&name, record)?).await
    }

    pub async fn save(&self, record: &Record) -> Result<()> {
        self.put(&head_name(&record.name), HEAD, record).await
    }

    /// The chunks count only once a head that names them is saved.
    pub async fn write_render(&self, deployment: &str, render: &StoredRender) -> Result<Vec<Digest>> {
        let packed = render.pack().map_err(|_| StateError::Unwritable(deployment.into()))?;
        self.write_chunks(deployment, &packed).await
    }

    pub async fn write_chunks(&self, deployment: &str, packed: &Spool) -> Result<Vec<Digest>> {
        let mut digests = Vec::new();
        for offset in (0..packed.len()).step_by(CHUNK_BYTES) {
            let chunk =
                packed.read(offset, CHUNK_BYTES).map_err(|_| StateError::Unwritable(deployment.into()))?;
            let digest = Digest::of(&chunk);
            self.create(&chunk_name(deployment, &digest), &chunk_role(deployment), &chunk).await?;
            digests.push(digest);
        }
        Ok(digests)
    }

    pub async fn read_render(&self, deployment: &str, release: &Release) -> Result<StoredRender> {
        let packed = self.read_chunks(deployment, &release.chunks).await?;
        StoredRender::unpack(&packed).map_err(|_| StateError::Damaged(head_name(deployment)))
    }

    pub async fn read_chunks(&self, deployment: &str, digests: &[Digest]) -> Result<Spool> {
        let mut packed = Spool::default();
        for digest in digests {
            packed.append(&self.read_chunk(deployment, digest).await?);
        }
        Ok(packed)
    }

    /// It goes on after one that is damaged, so that all such make way for sound ones.
    pub async fn check_chunks(&self, deployment: &str, digests: &[Digest]) -> Result<()> {
        let mut outcome = Ok(());
        for digest in digests {
            match self.read_chunk(deployment, digest).await {
                Err(error @ StateError::Damaged(_)) => outcome = Err(error),
                chunk => drop(chunk?),
            }
        }
        outcome
    }

    async fn read_chunk(&self, deployment: &str, digest: &Digest) -> Result<Vec<u8>> {
        let name = chunk_name(deployment, digest);
        let secret = self.get(&name).await?.ok_or_else(|| StateError::Damaged(name.clone()))?;
        match body(&secret) {
            Ok(chunk) if Digest::of(&chunk) == *digest => Ok(chunk),
            // It is immutable, so it must go before a sound one can take its name.
            _ => self.delete(&name).await.and(Err(StateError::Damaged(name))),
        }
    }

    /// Deletes a deployment's chunks other than these.
    pub async fn sweep(&self, deployment: &str, in_use: &[Digest]) -> Result<()> {
        for name in self.names(&format!("{ROLE}={}", chunk_role(deployment))).await? {
            if !in_use.iter().any(|digest| chunk_name(deployment, digest) == name) {
                self.delete(&name).await?;
            }
        }
        Ok(())
    }

    /// Deletes the chunks that no head names, as a crash leaves them. No deployment may be at work.
    pub async fn sweep_all(&self, records: &[Record]) -> Result<()> {
        let names = |record: &Record| {
            Vec::from_iter(record.chunks().iter().map(|digest| chunk_name(&record.name, digest)))
        };
        let in_use: std::collections::HashSet<_> = records.iter().flat_map(names).collect();
        for name in self.names(ROLE).await? {
            if name.starts_with("pinnace-chunk-") && !name.ends_with("-attempts") && !in_use.contains(&name) {
                self.delete(&name).await?;
            }
        }
        Ok(())
    }

    /// The head goes first, so that a crash leaves none whose chunks are gone.
    pub async fn erase(&self, deployment: &str) -> Result<()> {
        self.delete(&head_name(deployment)).await?;
        self.sweep(deployment, &[]).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Released agents have stored this, so it must always read whole.
    #[test]
    fn a_head_of_format_1_reads_and_writes_unchanged() {
        for golden in
            [include_str!("../../golden/head-1.json"), include_str!("../../golden/head-1-operation.json")]
        {
            let golden: Value = serde_json::from_str(golden).unwrap();
            assert_eq!(serde_json::to_value(Record::deserialize(&golden).unwrap()).unwrap(), golden);
        }
        assert_eq!(head_name("abc"), "pinnace-head-ba7816bf8f01cfea");
    }
}
