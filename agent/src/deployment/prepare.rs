//! Renders a version against the cluster. It runs beside the deployment's task, which goes on repairing.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use pinnace_crds::{DeploymentOptions, Digest, Files, ObjectRef, Version};
use pinnace_protocol::Packed;
use pinnace_render::{Access, Object, Render, Renderer, Role, Scope};
use serde::de::DeserializeOwned;
use tokio::sync::OwnedMutexGuard;

use crate::cluster::apply::Applier;
use crate::cluster::{Api, ApiError, Mode, crd, redact, values};
use crate::context::Context;
use crate::decide::policy::Policy;
use crate::decide::{marks, release};
use crate::state::{Inputs, State, StateError};

/// Used where a bundle names no account, if it exists.
const DEFAULT_ACCOUNT: &str = "fleet-default";
/// Packed files above this size are rendered with the same care as charts, since they take memory too.
const HEAVY_BYTES: usize = 256 << 10;
/// How long a render is set aside once it has taken the agent down twice. It doubles with each further time.
const SET_ASIDE: Duration = Duration::from_secs(300);

pub(super) enum Failure {
    /// Only other inputs can help.
    Final(String),
    Passing(String),
    /// A tool failed. Its next try comes less soon.
    Tool(String),
    /// Trying again would hold up other renders, or could end the agent.
    Costly(String, Duration),
}

impl From<StateError> for Failure {
    fn from(error: StateError) -> Self {
        Self::Passing(error.to_string())
    }
}

/// What this process knows of earlier tries at the same version.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Caution {
    Untried,
    /// It was set aside, and has waited its time.
    Paroled,
    /// It has failed without harm to the agent.
    Survived,
}

pub(super) struct Job {
    pub context: Arc<Context>,
    pub name: Arc<str>,
    pub version: Version,
    pub content: Arc<Packed>,
    pub options: DeploymentOptions,
    /// The inputs of the renders that are stored.
    pub stored: Vec<Inputs>,
    pub revision: u64,
    pub is_upgrade: bool,
    pub caution: Caution,
}

pub(super) struct Prepared {
    pub inputs: Inputs,
    pub policy: Policy,
    pub revision: u64,
    pub is_upgrade: bool,
    /// None if a stored one has these inputs.
    pub render: Option<Render>,
    pub secrets: Vec<String>,
}

pub(super) fn parse<T: DeserializeOwned>(packed: &Packed, what: &str) -> Result<T, Failure> {
    let bytes = packed.unpack().map_err(|error| Failure::Final(error.to_string()))?;
    serde_json::from_slice(&bytes).map_err(|_| {
        Failure::Final(format!("the bundle's {what} are in a form that this agent does not know"))
    })
}

impl Job {
    pub(super) async fn run(mut self) -> Result<Prepared, Failure> {
        let mut policy = Policy::of(&self.options);
        policy.service_account = self.account(policy.service_account.as_deref()).await?;
        let api = self.context.api_for(&policy);
        let values =
            values::read(&api, &policy.values_from).await.map_err(|error| Failure::Passing(error.message))?;
        let inputs = Inputs {
            bundle: release::bundle_inputs(self.version.content, &self.options, &policy),
            values: values.digest(),
        };
        let Self { revision, is_upgrade, .. } = self;
        let mut prepared =
            Prepared { inputs, policy, revision, is_upgrade, render: None, secrets: values.secrets };
        if self.stored.contains(&inputs) {
            return Ok(prepared);
        }
        values.layers.into_iter().for_each(|layer| self.options.helm.values.merge(layer));
        let hide = |text: String| redact::without(text, &prepared.secrets);
        let mut render = self.render_with_care(&api, &prepared).await.map_err(|failure| match failure {
            Failure::Final(why) => Failure::Final(hide(why)),
            Failure::Passing(why) => Failure::Passing(hide(why)),
            Failure::Tool(why) => Failure::Tool(hide(why)),
            costly @ Failure::Costly(..) => costly,
        })?;
        render.warnings = render.warnings.into_iter().map(hide).collect();
        render.skipped = render.skipped.into_iter().map(|(name, warning)| (name, hide(warning))).collect();
        prepared.render = Some(render);
        Ok(prepared)
    }

    async fn account(&self, named: Option<&str>) -> Result<Option<String>, Failure> {
        let (name, namespace) = (named.unwrap_or(DEFAULT_ACCOUNT), &self.context.agent);
        let id = ObjectRef {
            api_version: "v1".into(),
            kind: "ServiceAccount".into(),
            namespace: namespace.clone(),
            name: name.into(),
        };
        match (self.context.api.get(&id).await, named) {
            (Ok(Some(_)), _) => Ok(Some(id.name)),
            (Ok(None), None) => Ok(None),
            (Err(error), None) if error.code() == Some(403) => {
                tracing::warn!(
                    "the agent may not look for {id}, so it uses its own rights for bundle {}",
                    self.name
                );
                Ok(None)
            }
            (Ok(None), Some(_)) => Err(Failure::Passing(format!(
                "serviceAccount: there is no {name} in the agent's namespace {namespace}"
            ))),
            (Err(error), _) => Err(Failure::Passing(format!("cannot look for {id}: {error}"))),
        }
    }

    fn renderer(&self) -> Result<Renderer, Failure> {
        let files = pinnace_render::tree::decode(parse::<Files>(&self.content, "files")?.resources);
        files.and_then(|files| Renderer::new(files, self.options.clone())).map_err(from_render)
    }

    /// A render that needs much memory takes its turn, and leaves a note in case it is the last thing that we do.
    async fn render_with_care(&self, api: &Api, prepared: &Prepared) -> Result<Render, Failure> {
        if self.content.bytes().len() < HEAVY_BYTES
            && let Some(renderer) = Some(self.renderer()?).filter(|renderer| !renderer.needs_tools())
        {
            let render = renderer.render(&pinnace_render::Release::offline(&self.name), Vec::new());
            return self.place(api, render.map_err(from_render)?).await;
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
            let (renderer, release) = (Arc::new(self.renderer()?), self.release(&prepared.policy).await?);
            let crds = aside(&turn, &renderer, &release, |renderer, release| renderer.prerequisites(release))
                .await?;
            self.install(api, &prepared.policy, crds.clone()).await?;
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
        self.place(api, render?).await
    }

    async fn release(&self, policy: &Policy) -> Result<pinnace_render::Release, Failure> {
        let kube_version =
            self.context.api.version().await.map_err(|error| Failure::Passing(error.to_string()))?;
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
    async fn install(&self, api: &Api, policy: &Policy, objects: Vec<Object>) -> Result<(), Failure> {
        let crds = objects.into_iter().filter(|object| object.id.is_crd());
        for Object { mut id, mut value, source, .. } in crds {
            id.namespace.clear();
            value["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
            marks::mark_prerequisite(&mut value, &self.context.agent);
            let create = async {
                if api.get(&id).await?.is_none() {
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
        Ok(())
    }

    /// Fills in the namespaces, for which the cluster must know each kind.
    async fn place(&self, api: &Api, mut render: Render) -> Result<Render, Failure> {
        let kind_of = |id: &ObjectRef| (id.group().to_owned(), id.kind.clone());
        let mut scopes: HashMap<_, _> = render.own_scopes();
        for object in &render.objects {
            if let Entry::Vacant(unknown) = scopes.entry(kind_of(&object.id)) {
                let explain = |error: ApiError| Failure::Passing(format!("{}: {error}", object.source));
                match api.served(&object.id).await {
                    // As under Helm, a hook's kind need not be there before its turn.
                    Err(ApiError::UnknownKind { .. }) if matches!(object.role, Role::Hook(_)) => {}
                    served => drop(unknown.insert(served.map_err(explain)?.scope)),
                }
            }
        }
        let scope = |id: &ObjectRef| scopes.get(&kind_of(id)).copied().unwrap_or(Scope::Namespaced);
        pinnace_render::fill_namespaces(&mut render, &self.options, scope).map_err(Failure::Final)?;
        Ok(render)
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
