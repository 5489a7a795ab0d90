//! Examines the objects that are due, stage by stage and several at a time.

use std::collections::BTreeSet;

use futures::StreamExt;
use tokio::time::Instant;

use super::Deployment;
use super::examine::Examiner;
use crate::decide::order::{self, Stage};
use crate::state::StateError;

pub(super) const IN_FLIGHT: usize = 8;

impl Deployment {
    /// An object that fails stops no other, so that all the rest is still applied and repaired.
    pub(super) async fn converge(&mut self) -> Result<(), StateError> {
        let now = Instant::now();
        let is_due = |due: Option<Instant>| due.is_some_and(|due| due <= now);
        let due = self.record.objects.iter().zip(&self.progress).filter(|(_, progress)| is_due(progress.due));
        let stages: BTreeSet<_> = due.map(|(entry, _)| order::stage(&entry.id)).collect();
        if !stages.is_empty() && !self.has_lost_render {
            let render = self.context.state.read_render(&self.record).await;
            self.has_lost_render = matches!(render, Err(StateError::Damaged(_)));
            let render = render?;
            let examiner = Examiner {
                context: &self.context,
                deployment: &self.name,
                policy: &self.record.policy,
                is_install: self.record.applied.is_none(),
            };
            let namespace = &self.record.policy.namespace;
            let mut needs_namespace =
                self.record.objects.iter().any(|entry| !entry.is_applied && entry.id.namespace == *namespace);
            for stage in stages {
                // After the first stage, since the bundle may declare it. If this fails, its objects say so.
                if stage > Stage::Ground && std::mem::take(&mut needs_namespace) {
                    let _ = self.context.api.ensure_namespace(namespace).await;
                }
                let mut examinations = Vec::new();
                for (index, (entry, progress)) in
                    self.record.objects.iter_mut().zip(&mut self.progress).enumerate()
                {
                    if is_due(progress.due) && order::stage(&entry.id) == stage {
                        examinations.push(examiner.examine(&render, index, entry, progress));
                    }
                }
                let changes: Vec<bool> =
                    futures::stream::iter(examinations).buffer_unordered(IN_FLIGHT).collect().await;
                self.has_unsaved_progress |= changes.contains(&true);
            }
        }
        if self.record.version.is_some()
            && self.record.applied != self.record.version
            && self.is_fully_applied()
        {
            self.record.applied = self.record.version;
            self.has_unsaved_progress = true;
            tracing::info!(objects = self.record.objects.len(), "applied");
        }
        Ok(())
    }

    pub(super) fn is_fully_applied(&self) -> bool {
        self.record.objects.iter().all(|entry| entry.is_applied)
    }
}
