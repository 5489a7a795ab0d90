//! Works out the release for a version. It runs beside the deployment's task, which goes on repairing.

use std::sync::Arc;
use std::time::Duration;

use pinnace_crds::{AnyObject, DeploymentOptions, Version};
use pinnace_protocol::Packed;
use pinnace_render::Render;
use pinnace_render::memory::Shortage;

use super::adopt::Found;
use super::files;
pub(super) use super::files::parse;
use super::forecast::Forecast;
use super::inherit::Legacy;
use super::render_turn::{Handover, SET_ASIDE};
use super::rendering::Rendering;
use crate::cluster::{Api, ApiError, core_ref, redact, values};
use crate::context::Context;
use crate::decide::exchange::Wiring;
use crate::decide::policy::Policy;
use crate::decide::release;
use crate::state::{Inputs, Origin, Record, StateError};

/// Used where a bundle names no account, if it exists.
pub(super) const DEFAULT_ACCOUNT: &str = "fleet-default";

pub(super) enum Failure {
    /// Only other inputs can help.
    Final(String),
    Passing(String),
    /// The same, where the cause is the cluster's API server and not the version.
    Momentary(String),
    /// A tool failed. Its next try comes less soon.
    Tool(String),
    /// Trying again would hold up other renders, or could end the agent.
    Costly(String, Duration),
    /// It does not fit in the memory that is free now. None of that has been spent.
    TooLarge(String),
}

impl Failure {
    pub fn of(error: &ApiError, message: String) -> Self {
        if error.may_pass() { Self::Momentary(message) } else { Self::Passing(message) }
    }

    pub fn message(&self) -> &str {
        let (Self::Final(message)
        | Self::Passing(message)
        | Self::Momentary(message)
        | Self::Tool(message)
        | Self::Costly(message, _)
        | Self::TooLarge(message)) = self;
        message
    }

    /// The same failure, with these values hidden in its message.
    pub fn without(self, secrets: &[String]) -> Self {
        let hide = |message| redact::without(message, secrets);
        match self {
            Self::Final(message) => Self::Final(hide(message)),
            Self::Passing(message) => Self::Passing(hide(message)),
            Self::Momentary(message) => Self::Momentary(hide(message)),
            Self::Tool(message) => Self::Tool(hide(message)),
            Self::Costly(message, wait) => Self::Costly(hide(message), wait),
            Self::TooLarge(message) => Self::TooLarge(hide(message)),
        }
    }
}

impl From<pinnace_render::Error> for Failure {
    fn from(error: pinnace_render::Error) -> Self {
        match error {
            pinnace_render::Error::Invalid(why) => Self::Final(why),
            pinnace_render::Error::Failed(why) => Self::Tool(why),
            pinnace_render::Error::Overran(why) => Self::Costly(why, SET_ASIDE * 6),
        }
    }
}

impl From<Shortage> for Failure {
    fn from(shortage: Shortage) -> Self {
        Self::TooLarge(shortage.to_string())
    }
}

impl From<StateError> for Failure {
    fn from(error: StateError) -> Self {
        match error {
            StateError::Api { may_pass: true, .. } => Self::Momentary(error.to_string()),
            _ => Self::Passing(error.to_string()),
        }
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
    /// The deployed render was lost, and this version would go on with it if it has the same inputs.
    pub may_remake: bool,
    /// Another deployment that has this one's release or files, if this one has not been installed.
    pub giver: Option<Arc<str>>,
    pub record: Record,
    pub caution: Caution,
    /// It waits for `dependsOn`, so only a forecast is wanted.
    pub waits: bool,
    /// It is the agent's own chart.
    pub is_own: bool,
    pub wiring: Arc<Wiring>,
    pub rendering: Rendering,
}

pub(super) struct Prepared {
    pub inputs: Inputs,
    pub policy: Policy,
    pub revision: u64,
    pub is_upgrade: bool,
    pub is_remake: bool,
    /// None if a stored one has these inputs.
    pub render: Option<Render>,
    /// What to return to, should this version of the agent's own chart fail.
    pub status_quo: Option<Render>,
    pub secrets: Vec<String>,
    pub legacy: Legacy,
    pub only_observes: bool,
    /// In place of the render, if it only observes.
    pub forecast: Option<Forecast>,
    /// No other large render starts until this one is stored.
    _turn: Option<Handover>,
}

impl Job {
    pub(super) async fn run(mut self) -> Result<Prepared, Failure> {
        let mut policy =
            Policy { is_own: self.is_own, wiring: self.wiring.clone(), ..Policy::of(&self.options) };
        let named = policy.service_account.take();
        let giver = self.find_giver().await?;
        let mut origin = self.record.origin.clone().or_else(|| giver.as_ref()?.origin.clone());
        if !self.is_own {
            policy.service_account = self.account(named.as_deref(), origin.as_ref()).await?;
        }
        let mut found = None;
        if !self.is_upgrade && !self.is_own {
            found = self.find_release(&self.context.api_for(&policy), &policy).await?;
        }
        if let Some(Found { origin: new, .. }) = &found {
            let account = self.account(named.as_deref(), Some(new)).await?;
            // A release can be forged, so it may only narrow the rights.
            if let (Some(usual), Some(fleets)) = (&policy.service_account, &account)
                && usual != fleets
            {
                return Err(Failure::Passing(format!(
                    "Fleet deployed the release {} as the ServiceAccount {fleets}, and this bundle would use {usual}; set serviceAccount",
                    new.release
                )));
            }
            (policy.service_account, origin) = (policy.service_account.or(account), Some(new.clone()));
        }
        let api = self.context.api_for(&policy);
        self.check_secret_imports(&api, &policy).await?;
        let values = values::read(&api, &policy.values_from).await.map_err(|error| match error.may_pass {
            true => Failure::Momentary(error.message),
            false => Failure::Passing(error.message),
        })?;
        let fleet = origin.as_ref().and_then(|origin| origin.fleet.as_deref());
        let mut prepared = Prepared {
            inputs: Inputs {
                bundle: release::bundle_inputs(self.version.content, &self.options, &policy),
                values: values.digest(&self.wiring.imported),
            },
            only_observes: self.context.reason_to_observe(fleet).await.is_some() || self.waits,
            legacy: Legacy { origin, ..Legacy::default() },
            policy,
            secrets: [values.secrets, self.wiring.imported.secrets()].concat(),
            revision: 0,
            is_upgrade: false,
            is_remake: false,
            render: None,
            status_quo: None,
            forecast: None,
            _turn: None,
        };
        self.rendering.inputs = Some(prepared.inputs);
        // Only now is it known whether this would give the render that was lost.
        let current = &self.record.current;
        if self.may_remake && current.inputs == Some(prepared.inputs) {
            (self.revision, self.is_upgrade) =
                (current.revision.max(1), current.is_upgrade && current.revision > 1);
            prepared.is_remake = true;
        }
        let render = match self.stored.contains(&prepared.inputs) {
            false => {
                let found = found.filter(|found| !found.is_stale);
                let render = match self.make(&api, &mut prepared, values.layers, giver, found).await {
                    Ok(render) => self.check(&api, &mut prepared, render).await,
                    failed => failed,
                };
                Some(render.map_err(|failure| failure.without(&prepared.secrets))?)
            }
            true if prepared.only_observes => {
                let wanted = self.record.wanted();
                Some(release::as_render(wanted, &self.context.state.read_render(&self.name, wanted).await?))
            }
            true => None,
        };
        match render {
            Some(render) if prepared.only_observes => {
                let forecast = self.forecast(&api, &prepared, &render).await;
                prepared.forecast = Some(forecast.map_err(|failure| failure.without(&prepared.secrets))?);
            }
            Some(render) => {
                self.secure_namespace(&api, &prepared, &render).await?;
                prepared.render = Some(render);
            }
            None => {}
        }
        let _turn = self.rendering.finish(prepared.render.as_ref());
        Ok(Prepared { revision: self.revision, is_upgrade: self.is_upgrade, _turn, ..prepared })
    }

    /// Refuses a new render that would do harm, and takes secret values out of what it says.
    async fn check(&self, api: &Api, prepared: &mut Prepared, mut render: Render) -> Result<Render, Failure> {
        files::ensure_room_to_apply(&render)?;
        if self.rendering.may_have_looked_up() {
            let copied = self.copied_secrets(api, prepared, &render).await?;
            prepared.secrets.extend(copied);
        }
        self.refuse_misspelt_fields(api, prepared, &render).await?;

        let skipped = render.skipped.iter_mut().map(|(_, warning)| warning);
        for warning in render.warnings.iter_mut().chain(skipped) {
            *warning = redact::without(std::mem::take(warning), &prepared.secrets);
        }
        Ok(render)
    }

    async fn make(
        &mut self,
        api: &Api,
        prepared: &mut Prepared,
        layers: Vec<AnyObject>,
        giver: Option<Record>,
        found: Option<Found>,
    ) -> Result<Render, Failure> {
        if self.is_own {
            return self.make_own(api, prepared, layers).await;
        }
        if let Some(giver) = giver
            && let Some(render) = self.take_from(&giver, api, prepared).await?
        {
            return Ok(render);
        }
        layers.into_iter().for_each(|layer| self.options.helm.values.merge(layer));
        for import in &mut self.options.imports {
            if let Some((value, _)) = self.wiring.imported.0.get(&import.name) {
                import.fill(value.clone());
            }
        }
        let mut render = match found {
            Some(found) => self.adopt(api, prepared, found).await?,
            None => self.render(api, prepared).await?,
        };
        if prepared.is_remake {
            self.steady(api, prepared, &mut render).await?;
        } else if self.record.name.is_empty() && !prepared.legacy.is_in_place {
            render = self.recover(api, prepared, render).await?;
        }
        self.reuse_kept_values(api, prepared, &mut render).await?;
        if !self.is_upgrade && !prepared.is_remake {
            self.refuse_other_releases(api, &prepared.policy, &render).await?;
        }
        Ok(render)
    }

    /// The one that the bundle names, or else the one that Fleet used, so that moving in gains a bundle no rights.
    async fn account(&self, named: Option<&str>, origin: Option<&Origin>) -> Result<Option<String>, Failure> {
        let fleets = origin.and_then(|origin| Some((origin.account.as_deref()?, &origin.release)));
        let (required, namespace) = (named.or(fleets.map(|(name, _)| name)), &self.context.agent);
        let id = core_ref("ServiceAccount", namespace, required.unwrap_or(DEFAULT_ACCOUNT));
        match (self.context.api.get(&id).await, required) {
            (Ok(Some(_)), _) => Ok(Some(id.name)),
            (Ok(None), None) => Ok(None),
            (Err(error), None) if error.code() == Some(403) => {
                tracing::warn!(
                    "the agent may not look for {id}, so it uses its own rights for bundle {}",
                    self.name
                );
                Ok(None)
            }
            (Ok(None), Some(name)) => Err(Failure::Passing(match fleets.filter(|_| named.is_none()) {
                Some((_, release)) => format!(
                    "Fleet deployed the release {release} as the ServiceAccount {name}, which the agent's namespace {namespace} lacks; create it there with the same rights, or set serviceAccount"
                ),
                None => format!("serviceAccount: there is no {name} in the agent's namespace {namespace}"),
            })),
            (Err(error), _) => Err(Failure::of(&error, format!("cannot look for {id}: {error}"))),
        }
    }
}
