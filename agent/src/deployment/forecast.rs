//! Says what a version would change, where the agent may only look on. Every request here is a read or a dry run.

use std::collections::HashSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use pinnace_crds::{DeploymentReport, ModifiedResource, ObjectRef};
use pinnace_render::{Event, Object, ObjectKey, Render, Role};
use serde_json::Value;
use tokio::time::Instant;

use super::converge::IN_FLIGHT;
use super::prepare::{Failure, Job, Prepared};
use crate::cluster::apply::Applier;
use crate::cluster::{Api, ApiError, Mode, autoscalers, redact};
use crate::decide::fields::Ownership;
use crate::decide::licence::{self, Adoption};
use crate::decide::{drift, likeness, marks, replicas};
use crate::state::Entry;

/// Nothing is watched meanwhile, and each look may run Helm.
const INTERVAL: Duration = Duration::from_secs(600);

pub(super) struct Forecast {
    /// The namespace of the Fleet whose release it is about.
    pub fleet: Option<String>,
    pub stale_at: Instant,
    summary: String,
    changes: Vec<ModifiedResource>,
    objects: usize,
    warnings: Vec<String>,
}

impl Forecast {
    pub fn describe(&self, why: &str) -> DeploymentReport {
        let mut report = DeploymentReport {
            pending: true,
            observing: true,
            waiting: format!("only observing, since {why}; it would {}", self.summary),
            modified_status: self.changes.clone(),
            warnings: self.warnings.clone(),
            ..DeploymentReport::default()
        };
        let counts = &mut report.resource_counts;
        for change in &self.changes {
            *match change {
                ModifiedResource { missing: true, .. } => &mut counts.missing,
                ModifiedResource { delete: true, .. } => &mut counts.orphaned,
                _ => &mut counts.modified,
            } += 1;
        }
        counts.desired_ready = self.objects as i64;
        counts.wait_applied = counts.desired_ready - counts.missing - counts.modified;
        report
    }
}

fn entry(id: &ObjectRef, message: impl ToString) -> ModifiedResource {
    ModifiedResource { object: id.clone(), message: message.to_string(), ..ModifiedResource::default() }
}

fn some_of(names: &[String]) -> String {
    let more = if names.len() > 3 { format!(" and {} more", names.len() - 3) } else { String::new() };
    names.iter().take(3).map(String::as_str).collect::<Vec<_>>().join(", ") + &more
}

impl Job {
    pub(super) async fn forecast(
        &self,
        api: &Api,
        prepared: &Prepared,
        render: &Render,
    ) -> Result<Forecast, Failure> {
        let (legacy, mut changes) = (&prepared.legacy, self.changes(api, prepared, render).await?);
        let created = changes.iter().filter(|change| change.missing).count();
        let mut steps = Vec::from_iter(legacy.story.clone());
        let mut count =
            |verb: &str, count: usize| steps.extend((count > 0).then(|| format!("{verb} {count} object(s)")));
        count("create", created);
        count("change", changes.len() - created);

        let declared: HashSet<_> = render.objects.iter().map(|object| ObjectKey::of(&object.id)).collect();
        let pruned: Vec<_> =
            self.record.inventory().filter(|id| !declared.contains(&ObjectKey::of(id))).collect();
        count("prune", pruned.len());
        count("keep", legacy.strays.len());
        let is_quiet = changes.is_empty() && pruned.is_empty();
        let gone = pruned.into_iter().map(|id| entry(id, "it would be pruned"));
        let kept = legacy.strays.iter().map(|(id, why)| entry(id, format!("it would be kept, as {why}")));
        changes.extend(gone.chain(kept).map(|entry| ModifiedResource { delete: true, ..entry }));

        let events = if self.is_upgrade {
            [Event::PreUpgrade, Event::PostUpgrade]
        } else {
            [Event::PreInstall, Event::PostInstall]
        };
        let is_due = |object: &&Object| matches!(&object.role, Role::Hook(hook) if events.iter().any(|event| hook.events.contains(event)));
        let is_an_event = !legacy.is_in_place && !self.stored.contains(&prepared.inputs);
        let hooks: Vec<_> = render
            .objects
            .iter()
            .filter(|_| is_an_event)
            .filter(is_due)
            .map(|hook| hook.id.to_string())
            .collect();
        steps.extend((!hooks.is_empty()).then(|| format!("run the hooks {}", some_of(&hooks))));
        steps.extend(is_quiet.then(|| "change no object".into()));
        Ok(Forecast {
            fleet: legacy.origin.as_ref().and_then(|origin| origin.fleet.clone()),
            stale_at: Instant::now() + INTERVAL,
            summary: steps.join(", "),
            changes,
            objects: render.objects.iter().filter(|object| !matches!(object.role, Role::Hook(_))).count(),
            warnings: render.warnings.clone(),
        })
    }

    /// The objects that applying the render would create or change.
    pub(super) async fn changes(
        &self,
        api: &Api,
        prepared: &Prepared,
        render: &Render,
    ) -> Result<Vec<ModifiedResource>, Failure> {
        let earlier = likeness::managed(&prepared.legacy.earlier);
        let look = async |object: &Object| {
            let before = earlier.get(&ObjectKey::of(&object.id)).map_or(&Value::Null, |object| &object.value);
            match self.change(api, prepared, object, before).await {
                Err(error) if error.may_pass() => Err(Failure::of(
                    &error,
                    format!("cannot check {}: {}", object.id, error.explain(&[&object.value])),
                )),
                Err(error) => Ok(Some(entry(
                    &object.id,
                    format!("it would be refused: {}", error.explain(&[&object.value])),
                ))),
                Ok(change) => Ok(change),
            }
        };
        let objects = render.objects.iter().filter(|object| !matches!(object.role, Role::Hook(_)));
        let looks: Vec<_> = objects.map(look).collect();
        let changes: Vec<_> = futures::stream::iter(looks).buffered(IN_FLIGHT).try_collect().await?;
        let hide = |change: ModifiedResource| ModifiedResource {
            message: redact::without(change.message, &prepared.secrets),
            patch: redact::patch_without(&change.patch, &prepared.secrets),
            ..change
        };
        Ok(changes.into_iter().flatten().map(hide).collect())
    }

    /// `before` is the object as an adopted release has it.
    async fn change(
        &self,
        api: &Api,
        prepared: &Prepared,
        object: &Object,
        before: &Value,
    ) -> Result<Option<ModifiedResource>, ApiError> {
        let (Object { id, role, .. }, Prepared { policy, legacy, .. }, agent) =
            (object, prepared, &self.context.agent);
        let live = match api.get(id).await {
            Err(ApiError::UnknownKind { .. }) => None,
            live => live?,
        };
        let Some(live) = live else {
            return Ok((!legacy.spent.contains(id))
                .then(|| ModifiedResource { missing: true, ..entry(id, "it would be created") }));
        };
        if *role == Role::Prerequisite {
            return Ok(None);
        }
        let is_ours = |entry: &Entry| entry.is_ours() && ObjectKey::of(&entry.id) == ObjectKey::of(id);
        let is_entitled = legacy.origin.as_ref().is_some_and(|origin| origin.has(&live))
            || self.record.current.objects.iter().any(is_ours);
        if licence::adoption(id, &live, agent, policy, is_entitled) == Adoption::Refuse {
            return Ok(Some(entry(
                id,
                "it would be refused: it is not from Pinnace, and helm.takeOwnership is not set",
            )));
        }
        let mut declared = object.value.clone();
        marks::copy_all(&live, &mut declared);
        let bounds =
            if replicas::differ(&declared, &live) { autoscalers::bounds(api, id).await? } else { None };
        replicas::spare(id, &mut declared, &live, bounds, &mut Ownership::of(&live));
        let preview =
            Applier { api, id, namespace: None }.apply(&mut declared, Mode::DryRun, &mut Vec::new()).await?;

        let (difference, mut dropped) =
            (drift::compare(&live, &preview, policy.has_secret_values()), Vec::new());
        likeness::dropped(before, &object.value, "", &mut dropped);
        likeness::dropped(&drift::content(&live), &preview, "", &mut dropped);
        if licence::replaces(id, &live, policy) {
            let (ownership, helms) = (Ownership::of(&preview), Ownership::of(&live).helms());
            dropped.extend(
                ownership
                    .added()
                    .filter(|(manager, _)| !helms.contains(manager))
                    .flat_map(|(_, fields)| fields.names()),
            );
        }
        dropped.dedup();
        let parts = [
            difference.as_ref().map(|difference| format!("{} would change", difference.places)),
            (!dropped.is_empty()).then(|| format!("{} would be removed", some_of(&dropped))),
        ];
        let message = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
        let patch = difference.map(|difference| difference.patch).unwrap_or_default();
        Ok((!message.is_empty()).then(|| ModifiedResource { patch, ..entry(id, message) }))
    }
}
