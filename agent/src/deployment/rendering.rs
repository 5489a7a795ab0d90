//! Renders a version against the cluster, with care for the agent's memory.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use pinnace_crds::{Digest, Files, ObjectRef};
use pinnace_render::{Access, Object, Render, Renderer, Role, Scope};
use tokio::sync::OwnedMutexGuard;

use super::prepare::{Caution, Failure, Job, Prepared, parse};
use crate::cluster::apply::Applier;
use crate::cluster::{Api, ApiError, Mode, crd, redact, values};
use crate::decide::marks;
use crate::decide::policy::Policy;
use crate::state::State;

/// Packed files above this size are rendered with the same care as charts, since they take memory too.
const HEAVY_BYTES: usize = 256 << 10;
/// How long a render is set aside once it has taken the agent down twice. It doubles with each further time.
const SET_ASIDE: Duration = Duration::from_secs(300);

impl Job {
    /// With namespaces filled in, and no secret value in what it says.
    pub(super) async fn render(&self, api: &Api, prepared: &Prepared) -> Result<Render, Failure> {
        let hide = |text: String| redact::without(text, &prepared.secrets);
        let placed = async {
            let (render, forbidden) = self.place(api, self.render_with_care(api, prepared).await?).await?;
            forbidden.map_or(Ok(render), |why| Err(Failure::Final(why)))
        };
        let mut render = match placed.await {
            Ok(render) => render,
            Err(Failure::Final(why)) => return Err(Failure::Final(hide(why))),
            Err(Failure::Passing(why)) => return Err(Failure::Passing(hide(why))),
            // Helm does not say in any fixed way that it was the cluster that failed.
            Err(Failure::Tool(why)) if self.context.api.version().await.is_ok() => {
                return Err(Failure::Tool(hide(why)));
            }
            Err(Failure::Tool(why) | Failure::Momentary(why)) => return Err(Failure::Momentary(hide(why))),
            Err(costly @ Failure::Costly(..)) => return Err(costly),
        };
        render.warnings = render.warnings.into_iter().map(hide).collect();
        render.skipped = render.skipped.into_iter().map(|(name, warning)| (name, hide(warning))).collect();
        Ok(render)
    }

    pub(super) fn renderer(&self) -> Result<Renderer, Failure> {
        let files = pinnace_render::tree::decode(parse::<Files>(&self.content, "files")?.resources);
        files.and_then(|files| Renderer::new(files, self.options.clone())).map_err(from_render)
    }

    /// A render that needs much memory takes its turn, and leaves a note in case it is the last thing that we do.
    async fn render_with_care(&self, api: &Api, prepared: &Prepared) -> Result<Render, Failure> {
        if self.content.bytes.len() < HEAVY_BYTES
            && let Some(renderer) = Some(self.renderer()?).filter(|renderer| !renderer.needs_tools())
        {
            let render = renderer.render(&pinnace_render::Release::offline(&self.name), Vec::new());
            return render.map_err(from_render);
        }
        let (state, inputs) = (
            &self.context.state,
            Digest::of(format!("{}{}", prepared.inputs.bundle, prepared.inputs.values)),
        );
        let turn = Arc::new(self.context.render_turn.clone().lock_owned().await);
        let lost = state.lost_attempts(&self.name, inputs).await?;
        if lost >= 2 && self.caution == Caution::Untried {
            let wait = SET_ASIDE * (1 << (lost - 2).min(8));
            let why = format!(
                "the agent has died {lost} times while rendering this version, perhaps for lack of memory, so it is set aside for {} minutes",
                wait.as_secs() / 60
            );
            return Err(Failure::Costly(why, wait));
        }
        let mut note = AttemptNote(
            (self.caution != Caution::Survived).then(|| (state.clone(), self.name.clone(), turn.clone())),
        );
        if note.0.is_some() {
            state.note_attempt(&self.name, inputs, lost.saturating_add(1)).await?;
        }
        let render = async {
            let (renderer, mut release) = (Arc::new(self.renderer()?), self.release(&prepared.policy).await?);
            let crds = aside(&turn, &renderer, &release, |renderer, release| renderer.prerequisites(release))
                .await?;
            // Against the cluster, Helm refuses an object of a kind that is not there.
            if !self.install(api, prepared, crds.clone()).await? {
                release.access = None;
            }
            match aside(&turn, &renderer, &release, |renderer, release| renderer.render(release, crds)).await
            {
                Err(Failure::Tool(why)) if renderer.may_look_up() => {
                    let hidden = values::without_secrets_in(api, &prepared.policy.namespace, why).await;
                    Err(Failure::Tool(hidden.unwrap_or_else(|error| format!("the chart fails, and {error}"))))
                }
                outcome => outcome,
            }
        };
        let render = render.await;
        if note.0.take().is_some() {
            state.forget_attempts(&self.name).await?;
        }
        render
    }

    async fn release(&self, policy: &Policy) -> Result<pinnace_render::Release, Failure> {
        let kube_version =
            self.context.api.version().await.map_err(|error| Failure::of(&error, error.to_string()))?;
        Ok(pinnace_render::Release {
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

/// Takes the note of an attempt back if the render is called off, since that is no death.
struct AttemptNote(Option<(State, Arc<str>, Arc<OwnedMutexGuard<()>>)>);

impl Drop for AttemptNote {
    fn drop(&mut self) {
        if let (Some((state, name, turn)), Ok(runtime)) =
            (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move { (state.forget_attempts(&name).await, turn) });
        }
    }
}

/// Runs on a thread of its own. That holds the turn until it ends, even if nobody waits for it any more.
async fn aside<T: Send + 'static>(
    turn: &Arc<OwnedMutexGuard<()>>,
    renderer: &Arc<Renderer>,
    release: &pinnace_render::Release,
    work: impl FnOnce(&Renderer, &pinnace_render::Release) -> Result<T, pinnace_render::Error> + Send + 'static,
) -> Result<T, Failure> {
    let (turn, renderer, release) = (turn.clone(), renderer.clone(), release.clone());
    let outcome = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work(&renderer, &release)
    });
    outcome
        .await
        .map_err(|error| Failure::Final(format!("the render crashed: {error}")))?
        .map_err(from_render)
}

fn from_render(error: pinnace_render::Error) -> Failure {
    match error {
        pinnace_render::Error::Invalid(why) => Failure::Final(why),
        pinnace_render::Error::Failed(why) => Failure::Tool(why),
        pinnace_render::Error::Overran(why) => Failure::Costly(why, SET_ASIDE * 6),
    }
}
