//! Renders a version against the cluster, with care for the agent's memory.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use pinnace_crds::{Digest, ObjectRef};
use pinnace_render::{Access, Object, Release, Render, Renderer, Role, Scope, Tree};

use super::files;
use super::prepare::{Failure, Job, Prepared};
use super::render_turn::{Handover, RenderTurn};
use crate::cluster::apply::Applier;
use crate::cluster::{Api, ApiError, Mode, crd};
use crate::decide::marks;
use crate::decide::policy::Policy;
use crate::state::Inputs;

/// What the renders of one job share.
#[derive(Default)]
pub(super) struct Rendering {
    /// The attempts are counted for these.
    pub inputs: Option<Inputs>,
    turn: Mutex<Option<Arc<RenderTurn>>>,
    uses_helm: OnceLock<bool>,
    /// Helm has run against the cluster, on a chart that may use `lookup`.
    may_have_looked_up: OnceLock<()>,
}

impl Rendering {
    pub fn may_have_looked_up(&self) -> bool {
        self.may_have_looked_up.get().is_some()
    }

    /// Gives the turn up, unless this render takes so much memory that it must be stored first.
    pub fn finish(&self, render: Option<&Render>) -> Option<Handover> {
        let turn = self.turn.lock().take()?;
        render.is_some_and(|render| !files::is_light(render)).then(|| turn.hand_over())
    }
}

impl Job {
    /// With namespaces filled in.
    pub(super) async fn render(&self, api: &Api, prepared: &Prepared) -> Result<Render, Failure> {
        let render = match self.render_unplaced(api, prepared).await {
            // Helm does not say in any fixed way that it was the cluster that failed.
            Err(Failure::Tool(why)) if self.context.api.version().await.is_err() => {
                return Err(Failure::Momentary(why));
            }
            Err(failure) => return Err(self.without_reworked_values(prepared, failure).await?),
            Ok(render) => render,
        };
        if files::is_light(&render) {
            self.rendering.turn.lock().take();
        }

        let (render, forbidden) = self.place(api, render).await?;
        forbidden.map_or(Ok(render), |why| Err(Failure::Final(why)))
    }

    /// The job keeps it until a render turns out to be light, or to its end.
    pub(super) async fn turn(&self) -> Result<Arc<RenderTurn>, Failure> {
        if let Some(turn) = self.rendering.turn.lock().clone() {
            return Ok(turn);
        }
        let inputs = self.rendering.inputs.map(|inputs| format!("{}{}", inputs.bundle, inputs.values));
        let inputs = Digest::of(inputs.unwrap_or_default());
        let turn = RenderTurn::take(&self.context, &self.name, inputs, self.caution).await?;
        Ok(self.rendering.turn.lock().insert(turn.into()).clone())
    }

    pub(super) async fn files(&self) -> Result<Tree, Failure> {
        if let Some(files) = files::unpack_if_small(&self.content) {
            return Ok(files);
        }
        let content = self.content.clone();
        self.turn().await?.run(move || files::unpack(&content)).await
    }

    pub(super) async fn renderer(&self) -> Result<Renderer, Failure> {
        let files = self.files().await?;
        let options = self.options.clone();
        let turn = self.rendering.turn.lock().clone();
        let renderer = match turn {
            Some(turn) => turn.run(move || files::renderer(files, options)).await?,
            None => Renderer::new(files, options)?,
        };

        self.rendering.uses_helm.get_or_init(|| renderer.uses_helm());
        Ok(renderer)
    }

    pub(super) async fn uses_helm(&self) -> Result<bool, Failure> {
        match self.rendering.uses_helm.get() {
            Some(uses_helm) => Ok(*uses_helm),
            None => Ok(self.renderer().await?.uses_helm()),
        }
    }

    async fn render_unplaced(&self, api: &Api, prepared: &Prepared) -> Result<Render, Failure> {
        let renderer = self.renderer().await?;
        if renderer.needs_tools() {
            return self.render_with_tools(api, prepared, renderer.into()).await;
        }

        let release = Release::offline(&self.name);
        let render = move || -> Result<_, Failure> { Ok(renderer.render(&release, Vec::new())?) };
        let turn = self.rendering.turn.lock().clone();
        match turn {
            Some(turn) => turn.run(render).await,
            None => render(),
        }
    }

    async fn render_with_tools(
        &self,
        api: &Api,
        prepared: &Prepared,
        renderer: Arc<Renderer>,
    ) -> Result<Render, Failure> {
        self.turn().await?;
        let mut release = self.release(&prepared.policy).await?;
        let crds = self.run_tools(&renderer, &release, Renderer::prerequisites).await?;
        // Against the cluster, Helm refuses an object of a kind that is not there.
        if !self.install(api, prepared, crds.clone()).await? {
            release.access = None;
        }

        let render =
            self.run_tools(&renderer, &release, |renderer, release| renderer.render(release, crds)).await;
        if release.access.is_none() || !renderer.uses_helm() || !renderer.may_look_up() {
            return render;
        }
        self.rendering.may_have_looked_up.get_or_init(|| ());
        let Err(failure @ (Failure::Tool(_) | Failure::Final(_))) = render else { return render };

        // An error that the chart gives without the cluster too quotes nothing from there.
        release.access = None;
        let offline = |renderer: &Renderer, release: &Release| renderer.render(release, Vec::new()).map(drop);
        let offline = self.run_tools(&renderer, &release, offline).await;
        if offline.is_err_and(|offline| offline.message() == failure.message()) {
            return Err(failure);
        }
        drop(renderer);
        Err(self.without_lookups(api, prepared, failure).await?)
    }

    async fn run_tools<T: Send + 'static>(
        &self,
        renderer: &Arc<Renderer>,
        release: &Release,
        work: impl FnOnce(&Renderer, &Release) -> Result<T, pinnace_render::Error> + Send + 'static,
    ) -> Result<T, Failure> {
        let renderer = renderer.clone();
        let release = release.clone();
        self.turn().await?.run(move || Ok(work(&renderer, &release)?)).await
    }

    async fn release(&self, policy: &Policy) -> Result<Release, Failure> {
        let kube_version =
            self.context.api.version().await.map_err(|error| Failure::of(&error, error.to_string()))?;
        Ok(Release {
            bundle: self.name.to_string(),
            revision: self.revision,
            is_upgrade: self.is_upgrade,
            access: Some(Access { user: self.context.user_of(policy), ..self.context.access.clone() }),
            kube_version: Some(kube_version),
            api_versions: Vec::new(),
            timeout: self.context.render_timeout,
        })
    }

    /// Creates what the cluster lacks of the chart's `crds/`. These are never deleted, so they need no inventory.
    /// Returns whether it has them all, which it may not while the agent only looks on.
    async fn install(&self, api: &Api, prepared: &Prepared, objects: Vec<Object>) -> Result<bool, Failure> {
        let (policy, mut has_all) = (&prepared.policy, true);
        let crds = objects.into_iter().filter(|object| object.id.is_crd());
        for Object { mut id, mut value, source, .. } in crds {
            id.namespace.clear();
            value["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
            marks::mark_prerequisite(&mut value, &self.context.agent);
            let create = async {
                let is_missing = api.get(&id).await?.is_none();
                has_all &= !(is_missing && prepared.only_observes);
                if is_missing && !prepared.only_observes {
                    let applier = Applier { api, id: &id, namespace: policy.own_namespace(&self.name) };
                    crd::await_served(
                        api,
                        &id,
                        applier.apply(&mut value, Mode::Write, &mut Vec::new()).await?,
                    )
                    .await?;
                    self.context.schemas_changed.send_replace(());
                }
                Ok(())
            };
            create.await.map_err(|error: ApiError| {
                Failure::Tool(format!("{source}: {id}: {}", error.explain(&[])))
            })?;
        }
        Ok(has_all)
    }

    /// Fills in the namespaces, for which the cluster must know each kind. Also says what the option `namespace` forbids.
    pub(super) async fn place(
        &self,
        api: &Api,
        mut render: Render,
    ) -> Result<(Render, Option<String>), Failure> {
        let kind_of = |id: &ObjectRef| (id.group().to_owned(), id.kind.clone());
        let mut scopes: HashMap<_, _> = render.own_scopes();
        for object in &render.objects {
            if let Entry::Vacant(unknown) = scopes.entry(kind_of(&object.id)) {
                let explain = |error: ApiError| Failure::of(&error, format!("{}: {error}", object.source));
                match api.served(&object.id).await {
                    // As under Helm, a hook's kind need not be there before its turn.
                    Err(ApiError::UnknownKind { .. }) if matches!(object.role, Role::Hook(_)) => {}
                    served => drop(unknown.insert(served.map_err(explain)?.scope)),
                }
            }
        }
        let scope = |id: &ObjectRef| scopes.get(&kind_of(id)).copied().unwrap_or(Scope::Namespaced);
        let forbidden = pinnace_render::fill_namespaces(&mut render, &self.options, scope).err();
        Ok((render, forbidden))
    }
}
