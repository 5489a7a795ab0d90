//! Goes on from objects that are on the cluster without a record: a renamed bundle's, or the deployment's own
//! after its state was lost. None of this deletes anything.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use pinnace_crds::{ObjectRef, names};
use pinnace_render::{Object, ObjectKey, Render, Role};
use serde_json::Value;

use super::converge::IN_FLIGHT;
use super::prepare::{Failure, Job, Prepared};
use crate::cluster::Api;
use crate::decide::fields::Ownership;
use crate::decide::{likeness, marks, release, text};
use crate::state::{Inputs, Origin, Record, StateError};

/// What a release takes over from before it.
#[derive(Default)]
pub(super) struct Legacy {
    pub origin: Option<Origin>,
    /// The render is what the cluster has already, so this is no event for hooks.
    pub is_in_place: bool,
    /// Of that render, the Jobs that their TTL has taken.
    pub spent: Vec<ObjectRef>,
    /// What is there and the render lacks, with the reason for keeping it.
    pub strays: Vec<(ObjectRef, &'static str)>,
    /// The objects of a release that is upgraded.
    pub earlier: Render,
    /// Such as `adopt the release shop/web as it is`.
    pub story: Option<String>,
}

/// What `read` makes of each object that exists.
pub(super) async fn survey<T>(
    api: &Api,
    ids: Vec<ObjectRef>,
    read: impl Fn(Value) -> T,
) -> Result<Vec<(ObjectRef, T)>, Failure> {
    let look = async |id: ObjectRef| match api.get(&id).await {
        Ok(live) => Ok(live.map(|live| (id, read(live)))),
        Err(error) if !error.may_pass() => Ok(None),
        Err(error) => Err(Failure::of(&error, format!("cannot look at {id}: {error}"))),
    };
    let looks: Vec<_> = ids.into_iter().map(look).collect();
    let found: Vec<_> = futures::stream::iter(looks).buffered(IN_FLIGHT).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

pub(super) fn managed_ids(render: &Render) -> Vec<ObjectRef> {
    render
        .objects
        .iter()
        .filter(|object| object.role == Role::Managed)
        .map(|object| object.id.clone())
        .collect()
}

pub(super) fn declared(render: &Render) -> HashSet<ObjectKey> {
    render.objects.iter().map(|object| ObjectKey::of(&object.id)).collect()
}

/// A Job that is deleted some time after it has run.
pub(super) fn expires(object: &Object) -> bool {
    object.id.api_version == "batch/v1" && object.value["spec"]["ttlSecondsAfterFinished"].is_number()
}

impl Job {
    pub(super) async fn in_place(
        &self,
        api: &Api,
        prepared: &mut Prepared,
        render: Render,
        story: String,
    ) -> Result<Render, Failure> {
        let jobs = likeness::managed(&render).into_values().filter(|object| expires(object));
        let mut spent: Vec<_> = jobs.map(|object| object.id.clone()).collect();
        let present = survey(api, spent.clone(), drop).await?;
        spent.retain(|id| present.iter().all(|(other, ())| other != id));
        (prepared.legacy.is_in_place, prepared.legacy.spent, prepared.legacy.story) =
            (true, spent, Some(story));
        Ok(render)
    }

    /// The record of the deployment whose objects this one may be about to take.
    pub(super) async fn find_giver(&self) -> Result<Option<Record>, StateError> {
        let Some(giver) = &self.giver else { return Ok(None) };
        let record = self.context.state.record(giver).await?;
        Ok(record.filter(|record| record.standing().policy.namespace == self.options.release_namespace()))
    }

    /// Its render, if that has the same inputs. The options must not have `valuesFrom` merged in yet.
    pub(super) async fn take_from(
        &mut self,
        giver: &Record,
        api: &Api,
        prepared: &mut Prepared,
    ) -> Result<Option<Render>, Failure> {
        let (theirs, mut options) = (giver.standing(), self.options.clone());
        let has_our_name =
            names::release(&theirs.policy.release_name, &giver.name) == options.release_name(&self.name);
        options.helm.release_name.clone_from(&theirs.policy.release_name);
        let inputs = Inputs {
            bundle: release::bundle_inputs(self.version.content, &options, &prepared.policy),
            ..prepared.inputs
        };
        if !theirs.is_good || theirs.inputs != Some(inputs) || !has_our_name && self.uses_helm().await? {
            return Ok(None);
        }
        let render = match self.context.state.read_render(&giver.name, theirs).await {
            Err(StateError::Damaged(_)) => return Ok(None),
            stored => release::as_render(theirs, &stored?),
        };
        (self.revision, self.is_upgrade) = (theirs.revision, true);
        self.in_place(api, prepared, render, format!("take the objects of bundle {} as they are", giver.name))
            .await
            .map(Some)
    }

    /// A second render, in which all differs that a chart makes up. None where nothing can.
    pub(super) async fn render_again(
        &self,
        api: &Api,
        prepared: &Prepared,
    ) -> Result<Option<Render>, Failure> {
        if !self.uses_helm().await? {
            return Ok(None);
        }
        // So that the time differs too.
        tokio::time::sleep(Duration::from_secs(1)).await;
        self.render(api, prepared).await.map(Some)
    }

    /// Objects with our labels and no record mean that the record was lost, so this is no install.
    pub(super) async fn recover(
        &mut self,
        api: &Api,
        prepared: &mut Prepared,
        mut render: Render,
    ) -> Result<Render, Failure> {
        let kinds: HashSet<_> = managed_ids(&render)
            .into_iter()
            .map(|id| ObjectRef { api_version: id.api_version, kind: id.kind, ..Default::default() })
            .collect();
        let selector = format!("{}={},{}={}", marks::AGENT, self.context.agent, marks::DEPLOYMENT, self.name);
        // If a cache lags, a chart would make its passwords anew and a hook would run again. Other objects are just applied.
        let may_trust_cache = !render.objects.iter().any(|object| matches!(object.role, Role::Hook(_)))
            && !self.uses_helm().await?;
        let mut marked = Vec::new();
        for kind in kinds {
            if may_trust_cache && let Ok(false) = self.context.api.has_cached(&kind, &selector).await {
                continue;
            }
            let listed = match self.context.api.list_metadata(&kind, &selector).await {
                Err(error) if error.may_pass() => {
                    return Err(Failure::of(&error, format!("cannot list the kind {}: {error}", kind.kind)));
                }
                listed => listed.unwrap_or_default(),
            };
            // Controllers copy labels to what they make, and a deleted object may take a while to go.
            let is_applied =
                |live: &&Value| Ownership::of(live).was_ever_ours() && !marks::is_terminating(live);
            marked.extend(listed.iter().filter(is_applied).map(|live| {
                let [namespace, name] = ["namespace", "name"].map(|key| text(&live["metadata"][key]).into());
                ObjectRef { namespace, name, ..kind.clone() }
            }));
        }
        if marked.is_empty() {
            return Ok(render);
        }
        // It may never have been upgraded, and a chart can tell.
        self.steady(api, prepared, &mut render).await?;
        let mut is_same = self.changes(api, prepared, &render).await?.is_empty();
        if !std::mem::replace(&mut self.is_upgrade, true) && !is_same && self.uses_helm().await? {
            self.revision += 1;
            render = self.render(api, prepared).await?;
            self.steady(api, prepared, &mut render).await?;
            is_same = self.changes(api, prepared, &render).await?.is_empty();
        }
        let declared = declared(&render);
        let strays = marked.into_iter().filter(|id| !declared.contains(&ObjectKey::of(id)));
        prepared
            .legacy
            .strays
            .extend(strays.map(|id| (id, "the bundle lacks it, and the agent's record of it was lost")));
        let story = "take up its own objects, whose record was lost".to_owned();
        if is_same {
            return self.in_place(api, prepared, render, story).await;
        }
        prepared.legacy.story = Some(story);
        Ok(render)
    }

    /// Passwords and keys that a chart makes up stay as the cluster has them.
    pub(super) async fn steady(
        &self,
        api: &Api,
        prepared: &Prepared,
        render: &mut Render,
    ) -> Result<(), Failure> {
        let Some(second) = self.render_again(api, prepared).await? else { return Ok(()) };
        let (first, second) = (likeness::managed(render), likeness::managed(&second));
        let varying = first
            .iter()
            .filter(|(key, object)| second.get(key).is_some_and(|other| other.value != object.value));
        let varying = varying.map(|(_, object)| object.id.clone()).collect();
        let live: HashMap<_, _> = survey(api, varying, |live| live).await?.into_iter().collect();
        for object in render.objects.iter_mut().filter(|object| object.role == Role::Managed) {
            if let Some((live, second)) = live.get(&object.id).zip(second.get(&ObjectKey::of(&object.id))) {
                likeness::steady(&mut object.value, &second.value, live);
            }
        }
        Ok(())
    }
}
