//! The options that still matter after rendering. They are stored, so they hold without an upstream.

use std::time::Duration;

use pinnace_crds::{ComparePatch, DeploymentOptions, ObjectRef, StringMap, ValuesKey};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::exchange::Wiring;
use crate::state::is_default;

/// How long `atomic` waits without `timeoutSeconds`. It is Helm's default too.
const ATOMIC_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    pub namespace: String,
    pub repair: bool,
    /// Repair also removes what others added.
    pub force: bool,
    pub take_ownership: bool,
    pub keep_resources: bool,
    pub delete_crds: bool,
    pub delete_data: bool,
    pub ignored_conditions: Vec<StringMap>,
    pub force_sync_generation: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub release_name: String,
    /// The namespace must be there already.
    #[serde(skip_serializing_if = "is_default")]
    pub expects_namespace: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub delete_namespace: bool,
    /// Its labels and annotations.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace_metadata: Option<Value>,
    /// The ServiceAccount in the agent's namespace as which all of the bundle's work is done.
    #[serde(skip_serializing_if = "is_default")]
    pub service_account: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub values_from: Vec<ValuesSource>,
    #[serde(skip_serializing_if = "is_default")]
    pub compare_patches: Vec<ComparePatch>,
    /// A new release also removes what others added.
    #[serde(skip_serializing_if = "is_default")]
    pub replace: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub atomic: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_seconds: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub wait_for_jobs: bool,
    /// The objects are the agent's own.
    #[serde(skip_serializing_if = "is_default")]
    pub is_own: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub wiring: std::sync::Arc<Wiring>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValuesSource {
    pub id: ObjectRef,
    pub key: String,
}

/// A namespace to create if it is missing, and the deployment to note on it.
#[derive(Clone, Copy)]
pub struct OwnNamespace<'a> {
    pub name: &'a str,
    pub deployment: &'a str,
}

impl Policy {
    pub fn of(options: &DeploymentOptions) -> Self {
        let (drift, helm) = (options.correct_drift.clone().unwrap_or_default(), &options.helm);
        let source = |(kind, key): (&str, &Option<ValuesKey>)| {
            let ValuesKey { name, namespace, key } = key.clone()?;
            let namespace = if namespace.is_empty() { options.release_namespace().into() } else { namespace };
            let id = ObjectRef { api_version: "v1".into(), kind: kind.into(), namespace, name };
            Some(ValuesSource { id, key: if key.is_empty() { "values.yaml".into() } else { key } })
        };
        let sources = helm
            .values_from
            .iter()
            .flat_map(|from| [("ConfigMap", &from.config_map_key_ref), ("Secret", &from.secret_key_ref)]);
        Self {
            namespace: options.release_namespace().into(),
            repair: drift.enabled != Some(false),
            force: drift.force,
            take_ownership: helm.take_ownership == Some(true),
            keep_resources: options.keep_resources == Some(true),
            delete_crds: options.delete_crd_resources == Some(true),
            delete_data: options.delete_data_resources == Some(true),
            ignored_conditions: options.ignore.conditions.clone(),
            force_sync_generation: options.force_sync_generation,
            release_name: helm.release_name.clone(),
            expects_namespace: options.create_namespace == Some(false),
            delete_namespace: options.delete_namespace == Some(true),
            namespace_metadata: pinnace_render::namespace_metadata(options),
            service_account: Some(options.service_account.clone()).filter(|name| !name.is_empty()),
            values_from: sources.filter_map(source).collect(),
            compare_patches: options.diff.compare_patches.clone(),
            replace: helm.force == Some(true),
            atomic: helm.atomic == Some(true),
            timeout_seconds: u32::try_from(helm.timeout_seconds.max(0)).unwrap_or(u32::MAX),
            wait_for_jobs: helm.wait_for_jobs == Some(true),
            is_own: false,
            wiring: Default::default(),
        }
    }

    /// For a removal, where the deployed options and the newest differ: keeps what either would keep.
    pub fn keep_also(&mut self, newest: &Self) {
        self.keep_resources |= newest.keep_resources;
        self.delete_crds &= newest.delete_crds;
        self.delete_data &= newest.delete_data;
        self.delete_namespace &= newest.delete_namespace;
    }

    pub fn own_namespace<'a>(&'a self, deployment: &'a str) -> Option<OwnNamespace<'a>> {
        (!self.expects_namespace).then_some(OwnNamespace { name: &self.namespace, deployment })
    }

    pub fn timeout(&self) -> Option<Duration> {
        match self.timeout_seconds {
            0 => self.atomic.then_some(ATOMIC_TIMEOUT),
            seconds => Some(Duration::from_secs(seconds.into())),
        }
    }

    /// Whether any object could hold a value that came from a Secret.
    pub fn has_secret_values(&self) -> bool {
        self.wiring.has_secrets() || self.values_from.iter().any(|source| source.id.kind == "Secret")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn atomic_waits_five_minutes_unless_a_timeout_is_set() {
        for (atomic, timeout_seconds, expected) in
            [(false, 0, None), (true, 0, Some(300)), (true, 7, Some(7))]
        {
            let policy = Policy { atomic, timeout_seconds, ..Policy::default() };
            assert_eq!(policy.timeout(), expected.map(Duration::from_secs));
        }
    }
}
