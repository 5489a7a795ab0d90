//! Works out the release for a version. It runs beside the deployment's task, which goes on repairing.

use std::sync::Arc;
use std::time::Duration;

use pinnace_crds::{DeploymentOptions, Version};
use pinnace_protocol::Packed;
use pinnace_render::Render;
use serde::de::DeserializeOwned;

use super::forecast::Forecast;
use super::inherit::{Found, Legacy};
use crate::cluster::{Api, ApiError, core_ref, values};
use crate::context::Context;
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
}

impl Failure {
    pub fn of(error: &ApiError, message: String) -> Self {
        if error.may_pass() { Self::Momentary(message) } else { Self::Passing(message) }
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
    /// The stored render was lost.
    pub is_remake: bool,
    /// Another deployment that has this one's release or files, if this one has not been installed.
    pub giver: Option<Arc<str>>,
    pub record: Record,
    pub caution: Caution,
    /// It waits for `dependsOn`, so only a forecast is wanted.
    pub waits: bool,
}

pub(super) struct Prepared {
    pub inputs: Inputs,
    pub policy: Policy,
    pub revision: u64,
    pub is_upgrade: bool,
    /// None if a stored one has these inputs.
    pub render: Option<Render>,
    pub secrets: Vec<String>,
    pub legacy: Legacy,
    pub only_observes: bool,
    /// In place of the render, if it only observes.
    pub forecast: Option<Forecast>,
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
        let named = policy.service_account.take();
        let mut origin = self.record.origin.clone();
        if self.is_upgrade && !self.record.is_installed() {
            origin = self.givers_record().await?.and_then(|record| record.origin);
        }
        policy.service_account = self.account(named.as_deref(), origin.as_ref()).await?;
        let mut found = None;
        if !self.is_upgrade && !self.is_remake {
            found = self.find_release(&self.context.api_for(&policy), &policy).await?;
            origin = found.as_ref().map(|found| found.origin.clone()).or(origin);
        }
        if found.is_some() {
            policy.service_account = self.account(named.as_deref(), origin.as_ref()).await?;
        }
        let api = self.context.api_for(&policy);
        let values = values::read(&api, &policy.values_from).await.map_err(|error| match error.may_pass {
            true => Failure::Momentary(error.message),
            false => Failure::Passing(error.message),
        })?;
        let fleet = origin.as_ref().and_then(|origin| origin.fleet.as_deref());
        let mut prepared = Prepared {
            inputs: Inputs {
                bundle: release::bundle_inputs(self.version.content, &self.options, &policy),
                values: values.digest(),
            },
            only_observes: self.context.reason_to_observe(fleet).await.is_some() || self.waits,
            legacy: Legacy { origin, ..Legacy::default() },
            policy,
            secrets: values.secrets,
            revision: 0,
            is_upgrade: false,
            render: None,
            forecast: None,
        };
        values.layers.into_iter().for_each(|layer| self.options.helm.values.merge(layer));
        let render = match self.stored.contains(&prepared.inputs) {
            false => Some(self.make(&api, &mut prepared, found).await?),
            true if prepared.only_observes => {
                let wanted = self.record.wanted();
                Some(release::as_render(wanted, &self.context.state.read_render(&self.name, wanted).await?))
            }
            true => None,
        };
        match render {
            Some(render) if prepared.only_observes => {
                prepared.forecast = Some(self.forecast(&api, &prepared, &render).await?)
            }
            render => prepared.render = render,
        }
        Ok(Prepared { revision: self.revision, is_upgrade: self.is_upgrade, ..prepared })
    }

    async fn make(
        &mut self,
        api: &Api,
        prepared: &mut Prepared,
        found: Option<Found>,
    ) -> Result<Render, Failure> {
        if let Some(render) = self.take_from_giver(api, prepared).await? {
            return Ok(render);
        }
        let mut render = match found {
            Some(found) => self.adopt(api, prepared, found).await?,
            None => self.render(api, prepared).await?,
        };
        if self.is_remake {
            self.steady(api, prepared, &mut render).await?;
        } else if self.record.name.is_empty() && !prepared.legacy.is_in_place {
            render = self.recover(api, prepared, render).await?;
        }
        if !self.is_upgrade && !self.is_remake {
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
