//! Asks for a version's render, and stores what comes back as a release.

use std::sync::Arc;

use pinnace_crds::{DeploymentOptions, KeptResource, ObjectRef, Version};
use pinnace_protocol::Packed;

use super::intake::{Intake, Payload};
use super::prepare::{Failure, Job, Prepared};
use super::{Deployment, Instruction, random_id};
use crate::decide::{own, release, revise};
use crate::state::{Record, Release, StateError};

impl Deployment {
    pub(super) fn job(
        &self,
        version: Version,
        content: Arc<Packed>,
        options: DeploymentOptions,
        intake: &Intake,
    ) -> Job {
        let (Record { current, next, .. }, latest) = (&self.record, self.record.latest());
        let is_known = latest.version == Some(version);
        let stored =
            [current.inputs.filter(|_| !self.has_lost_render), next.as_ref().and_then(|next| next.inputs)];
        let stored =
            stored.into_iter().flatten().filter(|inputs| revise::reusable(&self.record, *inputs).is_some());
        let (claims, is_installed) = (self.context.claims.lock(), self.record.is_installed());
        let earlier =
            claims.with_release(&self.name, options.release_namespace(), &options.release_name(&self.name));
        let (giver, earlier): (Option<_>, Option<_>) = earlier.filter(|_| !is_installed).unzip();
        Job {
            context: self.context.clone(),
            name: self.name.clone(),
            version,
            content,
            options,
            stored: stored.chain(latest.inputs.filter(|_| is_known && !self.has_lost_render)).collect(),
            revision: latest.revision.max(current.revision).max(earlier.unwrap_or(0)).saturating_add(1),
            is_upgrade: is_installed || earlier.is_some(),
            may_remake: self.may_remake(version),
            giver: giver
                .or_else(|| claims.with_content(&self.name, version.content).filter(|_| !is_installed)),
            record: self.record.clone(),
            caution: intake.caution,
            waits: intake.is_pending,
            is_own: false,
            wiring: Default::default(),
            rendering: Default::default(),
        }
    }

    fn may_remake(&self, version: Version) -> bool {
        let Record { next, setback, .. } = &self.record;
        self.has_lost_render
            && next.is_none()
            && setback.as_ref().is_none_or(|failed| failed.release.version == Some(version))
    }

    /// Returns false if the record has moved on since the render started, so that it must be done again.
    pub(super) async fn accept(
        &mut self,
        version: Version,
        payload: &Payload,
        prepared: Prepared,
        allow_empty: bool,
    ) -> Result<bool, Failure> {
        let Prepared {
            inputs,
            policy,
            revision,
            is_upgrade,
            is_remake,
            render,
            status_quo,
            secrets,
            legacy,
            ..
        } = prepared;
        let (state, latest, is_rendered) = (&self.context.state, self.record.latest(), render.is_some());
        if is_remake && !(self.may_remake(version) && self.record.current.inputs == Some(inputs)) {
            return Ok(false);
        }
        let mut release = match (render, revise::reusable(&self.record, inputs)) {
            // The values are back as they were, or only the files were missing.
            (None, _) if (latest.version, latest.inputs) == (Some(version), Some(inputs)) => {
                if self.has_lost_source {
                    let mut record = self.record.clone();
                    self.store_source(payload, record.latest_mut()).await?;
                    self.commit(record).await?;
                }
                (self.have_values_changed, self.has_lost_source) = (false, false);
                self.settle(version);
                return Ok(true);
            }
            (None, Some(stored)) => stored.clone(),
            (Some(render), _) if is_upgrade || is_remake || self.record.applied.is_none() => {
                release::check(&self.record, &render, allow_empty).map_err(Failure::Final)?;
                let (release, text) =
                    release::of(render, &secrets, allow_empty || !policy.wiring.exports.is_empty());
                Release {
                    chunks: state.write_render(&self.name, &text).await?,
                    revision,
                    is_upgrade: if is_remake { self.record.current.is_upgrade } else { is_upgrade },
                    ..release
                }
            }
            _ => return Ok(false),
        };
        self.store_source(payload, &mut release).await?;
        (release.version, release.inputs, release.policy) = (Some(version), Some(inputs), policy);
        let (warnings, mut strays) = (release.warnings.clone(), legacy.strays);
        let mut record = match is_rendered {
            false => revise::for_reuse(&self.record, release),
            true if is_remake => {
                let (record, missed) = revise::for_remake(&self.record, release);
                strays.extend(
                    missed.into_iter().map(|id| (id, "its render was lost, and the new one lacks it")),
                );
                record
            }
            true if legacy.is_in_place => revise::for_inheritance(&self.record, release, &legacy.spent),
            true => revise::for_release(&self.record, release, random_id()),
        };
        if let Some(render) = status_quo {
            record.fallback = Some(self.store_status_quo(render, record.wanted()).await?.into());
            record.upgraded_by =
                self.context.pod.as_ref().map(|pod| own::family(&pod.name).into()).unwrap_or_default();
        }
        record.origin = legacy.origin;
        if let Instruction::Deploy(order) = &self.instruction {
            (record.name, record.uid) = (order.name.clone(), order.uid.clone());
        }
        self.secrets.extend(secrets);
        let [before, after] =
            [&self.record.current, record.wanted()].map(|release| &release.policy.wiring.imported.0);
        for name in
            after.keys().filter(|name| before.get(*name).is_some_and(|old| Some(old) != after.get(*name)))
        {
            tracing::info!("import {name} has changed");
        }
        self.note_strays(strays).await?;
        self.commit(record).await?;
        self.has_lost_render &= !is_remake;
        (self.have_values_changed, self.has_lost_source) = (false, false);
        self.settle(version);
        tracing::info!(version = ?version.content, options = ?version.options, objects = self.record.latest().objects.len(), "received a new version");
        legacy.story.inspect(|story| tracing::info!("it goes on to {story}"));
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(true)
    }

    async fn note_strays(&self, strays: Vec<(ObjectRef, &str)>) -> Result<(), StateError> {
        let entry = |(object, reason): (ObjectRef, &str)| {
            tracing::info!("kept {object}: {reason}");
            KeptResource { object, bundle: self.name.to_string(), reason: reason.into() }
        };
        self.context.note_kept(strays.into_iter().map(entry).collect()).await
    }
}
