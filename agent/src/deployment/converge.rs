//! Examines the objects that are due, stage by stage and several at a time.

use std::collections::BTreeSet;

use futures::StreamExt;
use tokio::time::Instant;

use super::Deployment;
use super::examine::Examiner;
use crate::cluster::namespace_ref;
use crate::decide::order::{self, Stage};
use crate::state::{Record, StateError};

pub(super) const IN_FLIGHT: usize = 8;

impl Deployment {
    /// An object that fails stops no other, so that all the rest is still applied and repaired.
    pub(super) async fn converge(&mut self) -> Result<(), StateError> {
        let now = Instant::now();
        let is_due = |due: Option<Instant>| due.is_some_and(|due| due <= now);
        let due = self
            .record
            .current
            .objects
            .iter()
            .zip(&self.progress)
            .filter(|(_, progress)| is_due(progress.due));
        let stages: BTreeSet<_> = due.map(|(entry, _)| order::stage(&entry.id)).collect();
        if !stages.is_empty() && !self.has_lost_render {
            let render = self.context.state.read_render(&self.name, &self.record.current).await;
            self.has_lost_render = matches!(render, Err(StateError::Damaged(_)));
            let (render, api) = (render?, self.context.api_for(&self.record.current.policy));
            if self.record.next.is_none() {
                self.secrets.clear();
            }
            self.secrets.extend(render.secrets());
            let examiner = Examiner {
                context: &self.context,
                api: &api,
                render: &render,
                deployment: &self.name,
                policy: &self.record.current.policy,
                is_install: self.record.applied.is_none(),
                origin: self.record.origin.as_ref(),
            };
            let is_new = self.record.current.objects.iter().any(|entry| !entry.is_applied);
            let mut namespace = self.record.current.policy.own_namespace(&self.name).filter(|_| is_new);
            let is_declared = namespace
                .is_some_and(|own| self.record.current.managed().any(|id| *id == namespace_ref(own.name)));
            for stage in stages {
                // If this fails, its objects say so.
                if let Some(namespace) = namespace.take_if(|_| stage > Stage::Ground || !is_declared) {
                    let _ = api.ensure_namespace(namespace).await;
                }
                let mut examinations = Vec::new();
                for (index, (entry, progress)) in
                    self.record.current.objects.iter_mut().zip(&mut self.progress).enumerate()
                {
                    if is_due(progress.due) && order::stage(&entry.id) == stage {
                        examinations.push(examiner.examine(index, entry, progress));
                    }
                }
                let changes: Vec<bool> =
                    futures::stream::iter(examinations).buffer_unordered(IN_FLIGHT).collect().await;
                self.has_unsaved_progress |= changes.contains(&true);
            }
        }
        let Record { current, applied, operation: None, setback: None, .. } = &self.record else {
            return Ok(());
        };
        if current.version.is_some()
            && (*applied != current.version || !current.is_good)
            && self.is_fully_applied()
        {
            (self.record.applied, self.record.current.is_good) = (self.record.current.version, true);
            self.has_unsaved_progress = true;
            tracing::info!(objects = self.record.current.objects.len(), "applied");
        }
        Ok(())
    }

    pub(super) fn is_fully_applied(&self) -> bool {
        self.record.current.objects.iter().all(|entry| entry.is_applied)
    }
}
