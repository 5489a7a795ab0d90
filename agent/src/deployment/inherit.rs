//! Goes on from what is on the cluster without a record of ours: Helm's or Fleet's release, a renamed
//! bundle's, or the deployment's own objects after its state was lost. None of this deletes anything.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use futures::{StreamExt, TryStreamExt};
use pinnace_crds::{ObjectRef, names};
use pinnace_render::{Installed, Likeness, ObjectKey, Render, Role};
use serde_json::Value;

use super::converge::IN_FLIGHT;
use super::prepare::{DEFAULT_ACCOUNT, Failure, Job, Prepared};
use crate::cluster::{Api, ApiError, core_ref, helm};
use crate::decide::fields::Ownership;
use crate::decide::policy::Policy;
use crate::decide::{likeness, marks, release, text};
use crate::state::{Inputs, Origin, StateError};

/// For this long, a release that is pending may mean that someone is running Helm.
const HELM_AT_WORK: Duration = Duration::from_secs(900);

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

/// A Helm release that has objects on the cluster.
pub(super) struct Found {
    pub origin: Origin,
    revision: u64,
    /// None unless its last revision was deployed in full, and we have never written its objects.
    installed: Option<Installed>,
    render: Render,
    present: Vec<ObjectRef>,
}

/// What `read` makes of each object that exists.
async fn survey<T>(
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

fn managed_ids(render: &Render) -> Vec<ObjectRef> {
    render
        .objects
        .iter()
        .filter(|object| object.role == Role::Managed)
        .map(|object| object.id.clone())
        .collect()
}

impl Job {
    fn release_name(&self) -> String {
        self.options.release_name(&self.name)
    }

    pub(super) async fn find_release(&self, api: &Api, policy: &Policy) -> Result<Option<Found>, Failure> {
        let (namespace, name) = (&policy.namespace, self.release_name());
        let failed = |error: ApiError| {
            Failure::of(&error, format!("cannot read the Helm release {namespace}/{name}: {error}"))
        };
        let revisions = helm::revisions(api, namespace, &name).await.map_err(failed)?;
        let Some(last) = revisions.first() else { return Ok(None) };
        let (mut render, mut newest, mut is_whole) = (Render::default(), None, last.status == "deployed");
        for revision in revisions.iter().rev() {
            let installed = revision.read(api).await.map_err(failed)?;
            let Some((objects, installed)) =
                installed.and_then(|it| Some((it.render(&revision.secret.name).ok()?, it)))
            else {
                let why = format!(
                    "{} holds a Helm release that cannot be read; to do without it, set helm.takeOwnership: true",
                    revision.secret
                );
                return if policy.take_ownership { Ok(None) } else { Err(Failure::Passing(why)) };
            };
            render.objects.extend(objects.objects);
            newest = Some(installed);
        }
        for mut object in std::mem::take(&mut render.objects) {
            if let Err(ApiError::UnknownKind { .. }) = api.served(&object.id).await {
                is_whole &= object.role != Role::Managed;
                match api.under_served_version(&object.id).await.map_err(failed)? {
                    Some(served) => object.id = served,
                    None if object.role == Role::Managed => continue,
                    None => {}
                }
            }
            render.objects.push(object);
        }
        // Whether `namespace` forbids one of its objects is for our own render to say.
        let (render, _) = self.place(api, render).await?;

        let standing = |live: Value| {
            (marks::helm_release(&live) == Some((namespace, &name)), Ownership::of(&live).was_ever_ours())
        };
        let mut present = survey(api, managed_ids(&render), standing).await?;
        // A release outlives the removal of the bundle that adopted it, and so does what was kept.
        let kept = self
            .context
            .kept
            .lock()
            .await
            .entries()
            .iter()
            .map(|entry| ObjectKey::of(&entry.object))
            .collect::<HashSet<_>>();
        present.retain(|(id, (is_helms, _))| *is_helms && !kept.contains(&ObjectKey::of(id)));
        let Some(installed) = newest.filter(|_| !present.is_empty()) else { return Ok(None) };
        let origin = self.origin_of(&installed, format!("{namespace}/{name}")).await?;

        let age =
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().abs_diff(Duration::from_secs(last.written));
        let is_busy = last.status.starts_with("pending") || last.status == "uninstalling";
        if is_busy && origin.fleet.is_none() && age < HELM_AT_WORK {
            return Err(Failure::Passing(format!(
                "the Helm release {} is {}, so its adoption waits for that to end, or for 15 minutes",
                origin.release, last.status
            )));
        }
        let is_untouched = is_whole && present.iter().all(|(_, (_, was_ours))| !was_ours);
        let present = present.into_iter().map(|(id, _)| id).collect();
        Ok(Some(Found {
            origin,
            revision: last.number,
            installed: is_untouched.then_some(installed),
            render,
            present,
        }))
    }

    async fn origin_of(&self, installed: &Installed, release: String) -> Result<Origin, Failure> {
        let mut annotations = installed.annotations();
        let mut take = |key: &str| {
            annotations.remove(&format!("fleet.cattle.io/{key}")).filter(|name| names::is_subdomain(name))
        };
        let (fleet, mut account) = (take("agent-namespace"), take("service-account"));
        if let (Some(namespace), None) = (&fleet, &account) {
            let id = core_ref("ServiceAccount", namespace, DEFAULT_ACCOUNT);
            let found = self.context.api.get(&id).await;
            let failed = |error| {
                Failure::of(&error, format!("cannot tell whether Fleet deployed {release} as {id}: {error}"))
            };
            account = found.map_err(failed)?.map(|_| id.name);
        }
        Ok(Origin { release, fleet, account })
    }

    pub(super) async fn adopt(
        &mut self,
        api: &Api,
        prepared: &mut Prepared,
        found: Found,
    ) -> Result<Render, Failure> {
        let Found { origin, revision, installed, render: mut theirs, present } = found;
        let title = format!("the Helm release {} at revision {revision}", origin.release);
        if let Some(installed) = installed {
            (self.revision, self.is_upgrade) = (revision.max(1), revision > 1);
            let likeness = self.renderer()?.likeness(&installed);
            drop(installed);
            // A chart may refuse to be rendered as a first install over its own objects.
            match self.render(api, prepared).await {
                Err(Failure::Tool(_)) if likeness == Likeness::Different => {}
                Err(failure) => return Err(failure),
                Ok(ours) => {
                    let is_same = likeness == Likeness::Same
                        || likeness::is_render_of(&theirs, &ours, None)
                        || likeness == Likeness::SameAsFarAsRecorded
                            && likeness::is_render_of(
                                &theirs,
                                &ours,
                                Some(&self.render(api, prepared).await?),
                            );
                    if is_same {
                        theirs.objects.splice(
                            ..0,
                            ours.objects.into_iter().filter(|object| object.role == Role::Prerequisite),
                        );
                        (theirs.warnings, self.is_upgrade) = (ours.warnings, true);
                        return self.in_place(api, prepared, theirs, format!("adopt {title} as it is")).await;
                    }
                }
            }
        }
        (self.revision, self.is_upgrade) = (revision.saturating_add(1), true);
        let ours = self.render(api, prepared).await?;
        let declared = declared(&ours);
        let strays = present.into_iter().filter(|id| !declared.contains(&ObjectKey::of(id)));
        prepared.legacy.strays =
            strays.map(|id| (id, "the adopted Helm release has it, and the bundle does not")).collect();
        (prepared.legacy.earlier, prepared.legacy.story) = (theirs, Some(format!("upgrade {title}")));
        Ok(ours)
    }

    async fn in_place(
        &self,
        api: &Api,
        prepared: &mut Prepared,
        render: Render,
        story: String,
    ) -> Result<Render, Failure> {
        let expires = |id: &ObjectRef, value: &Value| {
            id.api_version == "batch/v1" && value["spec"]["ttlSecondsAfterFinished"].is_number()
        };
        let jobs =
            likeness::managed(&render).into_values().filter(|object| expires(&object.id, &object.value));
        let mut spent: Vec<_> = jobs.map(|object| object.id.clone()).collect();
        let present = survey(api, spent.clone(), drop).await?;
        spent.retain(|id| present.iter().all(|(other, ())| other != id));
        (prepared.legacy.is_in_place, prepared.legacy.spent, prepared.legacy.story) =
            (true, spent, Some(story));
        Ok(render)
    }

    /// Where the deployment that has this one's release or files came from, and its render if it has the same inputs.
    pub(super) async fn take_from_giver(
        &mut self,
        api: &Api,
        prepared: &mut Prepared,
    ) -> Result<Option<Render>, Failure> {
        let Some(record) = &self.givers_record().await? else { return Ok(None) };
        let (theirs, mut options) = (record.standing(), self.options.clone());
        let has_our_name = names::release(&theirs.policy.release_name, &record.name) == self.release_name();
        options.helm.release_name.clone_from(&theirs.policy.release_name);
        let inputs = Inputs {
            bundle: release::bundle_inputs(self.version.content, &options, &prepared.policy),
            ..prepared.inputs
        };
        if !theirs.is_good || theirs.inputs != Some(inputs) || !has_our_name && self.renderer()?.uses_helm() {
            return Ok(None);
        }
        let render = match self.context.state.read_render(&record.name, theirs).await {
            Err(StateError::Damaged(_)) => return Ok(None),
            stored => release::as_render(theirs, &stored?),
        };
        (self.revision, self.is_upgrade) = (theirs.revision, true);
        self.in_place(
            api,
            prepared,
            render,
            format!("take the objects of bundle {} as they are", record.name),
        )
        .await
        .map(Some)
    }

    pub(super) async fn givers_record(&self) -> Result<Option<crate::state::Record>, StateError> {
        match &self.giver {
            Some(giver) => self.context.state.record(giver).await,
            None => Ok(None),
        }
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
        let mut marked = Vec::new();
        for kind in kinds {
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
        if !std::mem::replace(&mut self.is_upgrade, true) && !is_same && self.renderer()?.uses_helm() {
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
        if !self.renderer()?.uses_helm() {
            return Ok(());
        }
        let second = self.render(api, prepared).await?;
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

    /// A first install that would meet another release's objects runs no hook and creates nothing beside them.
    pub(super) async fn refuse_other_releases(
        &self,
        api: &Api,
        policy: &Policy,
        render: &Render,
    ) -> Result<(), Failure> {
        let fleet = self.context.fleet.any_running();
        if fleet.is_none() && policy.take_ownership {
            return Ok(());
        }
        let mut ids = managed_ids(render);
        ids.retain(|id| id.kind != "Namespace");
        // A release's objects come together, so a few tell enough and a large bundle is not read twice.
        let ids = ids.iter().step_by(ids.len().div_ceil(16).max(1)).cloned().collect();
        let other = |live: Value| {
            let is_barred = !policy.take_ownership || marks::is_fleets(&live);
            let release =
                marks::helm_release(&live).filter(|_| is_barred && !Ownership::of(&live).was_ever_ours());
            release.map(|(namespace, name)| (namespace.to_owned(), name.to_owned()))
        };
        let Some((id, (namespace, name))) =
            survey(api, ids, other).await?.into_iter().find_map(|(id, release)| Some((id, release?)))
        else {
            return Ok(());
        };
        let remedy = match (namespace == policy.namespace && name == self.release_name(), policy.take_ownership) {
            (true, _) => "whose Secrets are gone or may not be read; to take its objects all the same, set helm.takeOwnership: true".into(),
            (false, true) => "and Fleet's agent is running".into(),
            (false, false) => format!("so to adopt that, set helm.releaseName: {name} and defaultNamespace: {namespace}, or else helm.takeOwnership: true"),
        };
        Err(Failure::Passing(format!("{id} belongs to the Helm release {namespace}/{name}, {remedy}")))
    }
}

fn declared(render: &Render) -> HashSet<ObjectKey> {
    render.objects.iter().map(|object| ObjectKey::of(&object.id)).collect()
}
