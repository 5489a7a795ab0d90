//! Adopts the release that Helm, or Fleet through Helm, has made under the bundle's name. It deletes nothing.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use pinnace_crds::{ObjectRef, names};
use pinnace_render::{Installed, Likeness, ObjectKey, Render, Role};
use serde_json::Value;

use super::inherit::{declared, expires, managed_ids, survey};
use super::prepare::{DEFAULT_ACCOUNT, Failure, Job, Prepared};
use crate::cluster::{Api, ApiError, core_ref, helm};
use crate::decide::fields::Ownership;
use crate::decide::policy::Policy;
use crate::decide::{likeness, marks};
use crate::state::Origin;

/// For this long, a release that is pending may mean that someone is running Helm.
const HELM_AT_WORK: Duration = Duration::from_secs(900);

/// A Helm release of the bundle's name.
pub(super) struct Found {
    pub origin: Origin,
    /// Its Secrets have outlasted its objects, as when the bundle that adopted it was removed.
    pub is_stale: bool,
    revision: u64,
    /// None unless its last revision was deployed in full, and we have never written its objects.
    installed: Option<Installed>,
    render: Render,
    present: Vec<ObjectRef>,
}

impl Job {
    pub(super) async fn find_release(&self, api: &Api, policy: &Policy) -> Result<Option<Found>, Failure> {
        let (namespace, name) = (&policy.namespace, self.options.release_name(&self.name));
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
        // Whether `namespace` forbids an object is for our own render to say, since we apply none that it lacks.
        let (render, _) = self.place(api, render).await?;

        let standing = |live: Value| {
            (marks::helm_release(&live) == Some((namespace, &name)), Ownership::of(&live).was_ever_ours())
        };
        let mut present = survey(api, managed_ids(&render), standing).await?;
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
        let is_stale = present.is_empty() && !likeness::managed(&render).into_values().all(expires);
        let Some(installed) = newest else { return Ok(None) };
        let origin = self.origin_of(&installed, format!("{namespace}/{name}")).await?;

        let age =
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().abs_diff(Duration::from_secs(last.written));
        let is_busy = last.status.starts_with("pending") || last.status == "uninstalling";
        if is_busy && !is_stale && origin.fleet.is_none() && age < HELM_AT_WORK {
            return Err(Failure::Passing(format!(
                "the Helm release {} is {}, so its adoption waits for that to end, or for 15 minutes",
                origin.release, last.status
            )));
        }
        let is_untouched = is_whole && present.iter().all(|(_, (_, was_ours))| !was_ours);
        let present = present.into_iter().map(|(id, _)| id).collect();
        Ok(Some(Found {
            is_stale,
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
        account.take_if(|_| fleet.is_none());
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
        let Found { origin, revision, installed, render: theirs, present, .. } = found;
        let title = format!("the Helm release {} at revision {revision}", origin.release);
        let likeness = match installed {
            Some(installed) => Some(self.renderer().await?.likeness(&installed)),
            None => None,
        };
        (self.revision, self.is_upgrade) = (revision.max(1), revision > 1);
        let unchanged = match &likeness {
            Some(likeness) => self.as_installed(api, prepared, &theirs, likeness).await?,
            None => Err("it was not deployed in full, or the agent has changed it before".into()),
        };
        self.is_upgrade = true;
        let render = match unchanged {
            Ok(render) => self.in_place(api, prepared, render, format!("adopt {title} as it is")).await?,
            Err(why) => {
                self.revision = revision.saturating_add(1);
                let mut render = self.render(api, prepared).await?;
                // Nothing on record has changed, which is too little reason for a new password.
                if likeness == Some(Likeness::SameAsFarAsRecorded) {
                    self.steady(api, prepared, &mut render).await?;
                }
                (prepared.legacy.earlier, prepared.legacy.story) =
                    (theirs, Some(format!("upgrade {title} ({why})")));
                render
            }
        };
        let declared = declared(&render);
        let strays = present.into_iter().filter(|id| !declared.contains(&ObjectKey::of(id)));
        prepared.legacy.strays =
            strays.map(|id| (id, "the adopted Helm release has it, and the bundle does not")).collect();
        Ok(render)
    }

    /// The release's manifest as our render, or why the bundle is a change to it.
    async fn as_installed(
        &self,
        api: &Api,
        prepared: &Prepared,
        theirs: &Render,
        likeness: &Likeness,
    ) -> Result<Result<Render, String>, Failure> {
        let mut ours = match (self.render(api, prepared).await, likeness) {
            (Ok(ours), _) if likeness::first_difference(&ours, theirs).is_none() => return Ok(Ok(ours)),
            // A chart may refuse to be rendered as a first install over its own objects.
            (Ok(_) | Err(Failure::Tool(_)), Likeness::Different(what)) => {
                return Ok(Err(format!("{what} differs")));
            }
            (ours, _) => ours?,
        };
        let (second, is_same) = (self.render_again(api, prepared).await?, *likeness == Likeness::Same);
        likeness::align(&mut ours, second.as_ref(), theirs, is_same.then_some(&prepared.policy.namespace));
        let difference = likeness::first_difference(&ours, theirs).filter(|_| !is_same);
        Ok(difference.map_or(Ok(ours), |id| Err(format!("{id} differs"))))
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
        // Where an object that is refused later does little harm, a few tell enough, so a large bundle is not read twice.
        let has_hooks = render.objects.iter().any(|object| matches!(object.role, Role::Hook(_)));
        let step = if fleet.is_some() || has_hooks { 1 } else { ids.len().div_ceil(16).max(1) };
        let ids = ids.into_iter().step_by(step).collect();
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
        let remedy = match (namespace == policy.namespace && name == self.options.release_name(&self.name), policy.take_ownership) {
            (true, _) => "whose Secrets are gone or may not be read; to take its objects all the same, set helm.takeOwnership: true".into(),
            (false, true) => "and Fleet's agent is running".into(),
            (false, false) => format!("so to adopt that, set helm.releaseName: {name} and defaultNamespace: {namespace}, or else helm.takeOwnership: true"),
        };
        Err(Failure::Passing(format!("{id} belongs to the Helm release {namespace}/{name}, {remedy}")))
    }
}
