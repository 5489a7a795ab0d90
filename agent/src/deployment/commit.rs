//! Stores a new record, and brings what is in memory in line with it.

use std::collections::{HashMap, HashSet};

use pinnace_crds::KeptResource;
use pinnace_render::ObjectKey;
use tokio::time::Instant;

use super::progress::{Finding, Progress};
use super::{Deployment, Instruction};
use crate::decide::release;
use crate::state::{Record, StateError};

impl Deployment {
    /// A record is stored before anything is done for it, so that a crash cannot lose track of an object.
    pub(super) async fn commit(&mut self, record: Record) -> Result<(), StateError> {
        self.context.state.save(&record).await?;
        let old = std::mem::replace(&mut self.record, record);
        let current = &self.record.current;
        let mut known: HashMap<_, _> = std::mem::take(&mut self.progress)
            .into_iter()
            .map(|progress| (progress.key.clone(), progress))
            .collect();
        let is_redeployed = old.current.inputs != current.inputs;
        let is_revised = is_redeployed || old.current.version != current.version;
        self.progress.reserve_exact(current.objects.len());
        for entry in &current.objects {
            let earlier = known
                .remove(&ObjectKey::of(&entry.id))
                .filter(|progress| entry.is_applied || !is_revised && progress.finding != Finding::InSync);
            let mut progress = earlier.unwrap_or_else(|| Progress::new(&entry.id));
            let is_unsure = progress.finding != Finding::InSync || progress.is_loosely_watched();
            if is_revised && is_unsure || old.current.policy != current.policy {
                progress.is_redeployed |= is_redeployed;
                progress.look_again();
            }
            self.progress.push(progress);
        }
        if is_revised {
            self.helm_releases = Default::default();
        }
        self.is_stored = true;
        self.has_lost_render &= old.current.chunks == current.chunks;
        self.option_warnings = release::option_warnings(current);
        self.namespace.expect(old.wanted(), self.record.wanted());
        (self.operating, self.exporting.is_fresh) = Default::default();
        self.pruning.look_again();
        self.announce();

        // This is not worth failing for: the next version tries again.
        let declared: HashSet<_> = self.progress.iter().map(|progress| &progress.key).collect();
        let left =
            old.current.prerequisites().filter(|id| !declared.contains(&ObjectKey::of(id))).map(|id| {
                KeptResource {
                    object: id.clone(),
                    bundle: self.name.to_string(),
                    reason: "it came from a chart's crds/ folder, and those are never deleted".into(),
                }
            });
        let left: Vec<_> = left.collect();
        let kept = self.context.change_kept(|kept| {
            kept.retain(|entry| {
                !declared.contains(&ObjectKey::of(&entry.object))
                    && left.iter().all(|new| new.object != entry.object)
            });
            kept.splice(..0, left);
        });
        if let Err(error) = kept.await {
            tracing::warn!("{error}");
        }
        self.sweep().await;
        Ok(())
    }

    /// Deletes the Secrets that no release needs. A failure is no reason to hold repairs up.
    pub(super) async fn sweep(&mut self) {
        let (mut retry, swept) = (
            self.unswept.take().unwrap_or_default(),
            self.context.state.sweep(&self.name, &self.record.chunks()).await,
        );
        if let Err(error) = swept {
            tracing::warn!("{error}");
            retry.note(true);
            self.unswept = matches!(error, StateError::Api { may_pass: true, .. }).then_some(retry);
        }
    }

    /// Not while a render may be under way or set aside, since its note of attempts would go too.
    pub(super) fn sweep_due(&self) -> Option<Instant> {
        let retry = self
            .unswept
            .as_ref()
            .filter(|_| self.intake.is_none() && self.instruction != Instruction::Unknown)?;
        Some(retry.due().unwrap_or_else(Instant::now))
    }
}
