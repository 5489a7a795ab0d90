//! Asks for a version's render, and stores what comes back as a release.

use std::sync::Arc;

use pinnace_crds::{DeploymentOptions, Version};
use pinnace_protocol::Packed;

use super::intake::Payload;
use super::prepare::{Caution, Failure, Job, Prepared};
use super::{Deployment, Instruction, random_id};
use crate::decide::{release, revise};
use crate::state::{Record, Release};

impl Deployment {
    pub(super) fn job(
        &self,
        version: Version,
        content: Arc<Packed>,
        options: DeploymentOptions,
        caution: Caution,
    ) -> Job {
        let (Record { current, next, .. }, latest) = (&self.record, self.record.latest());
        let is_known = latest.version == Some(version);
        let stored =
            [current.inputs.filter(|_| !self.has_lost_render), next.as_ref().and_then(|next| next.inputs)];
        let stored =
            stored.into_iter().flatten().filter(|inputs| revise::reusable(&self.record, *inputs).is_some());
        let is_remake = self.has_lost_render && is_known && !self.have_values_changed;
        let earlier = self.context.claims.lock().earlier_revision(
            &self.name,
            options.release_namespace(),
            &options.release_name(&self.name),
        );
        let earlier = earlier.filter(|_| !self.record.is_installed());
        Job {
            context: self.context.clone(),
            name: self.name.clone(),
            version,
            content,
            options,
            stored: stored.chain(latest.inputs.filter(|_| is_known && !self.has_lost_render)).collect(),
            revision: (latest.revision.max(current.revision).max(earlier.unwrap_or(0))
                + u64::from(!is_remake))
            .max(1),
            is_upgrade: self.record.is_installed() || earlier.is_some(),
            caution,
        }
    }

    /// Returns false if the record has moved on since the render started, so that it must be done again.
    pub(super) async fn accept(
        &mut self,
        version: Version,
        payload: &Payload,
        prepared: Prepared,
        allow_empty: bool,
    ) -> Result<bool, Failure> {
        let Prepared { inputs, policy, revision, is_upgrade, render, secrets } = prepared;
        let (state, latest, is_rendered) = (&self.context.state, self.record.latest(), render.is_some());
        let mut release = match (render, revise::reusable(&self.record, inputs)) {
            // The values are back as they were.
            (None, _) if (latest.version, latest.inputs) == (Some(version), Some(inputs)) => {
                self.have_values_changed = false;
                self.settle(version);
                return Ok(true);
            }
            (None, Some(stored)) => stored.clone(),
            (Some(render), _) if is_upgrade || self.record.applied.is_none() => {
                release::check(&self.record, &render, allow_empty).map_err(Failure::Final)?;
                let (release, text) = release::of(render, &secrets, allow_empty);
                Release {
                    chunks: state.write_render(&self.name, &text).await?,
                    revision,
                    is_upgrade,
                    ..release
                }
            }
            _ => return Ok(false),
        };
        release.source = match payload.content.as_ref().filter(|_| !policy.values_from.is_empty()) {
            Some(content) => Some([
                state.write_chunks(&self.name, payload.options.bytes()).await?,
                state.write_chunks(&self.name, content.bytes()).await?,
            ]),
            None => None,
        };
        (release.version, release.inputs, release.policy) = (Some(version), Some(inputs), policy);
        let warnings = release.warnings.clone();
        let is_remake = self.has_lost_render
            && latest.version == Some(version)
            && self.record.next.is_none()
            && self.record.current.inputs.is_none_or(|own| own == inputs);
        let mut record = match is_rendered {
            false => revise::for_reuse(&self.record, release),
            true if is_remake => revise::for_remake(&self.record, release),
            true => revise::for_release(&self.record, release, random_id()),
        };
        if let Instruction::Deploy(order) = &self.instruction {
            (record.name, record.uid) = (order.name.clone(), order.uid.clone());
        }
        self.secrets.extend(secrets);
        self.commit(record).await?;
        self.has_lost_render &= !is_remake;
        self.have_values_changed = false;
        self.settle(version);
        tracing::info!(version = ?version.content, objects = self.record.latest().objects.len(), "received a new version");
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(true)
    }
}
