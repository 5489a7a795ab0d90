//! The options that still matter after rendering. They are stored, so they hold without an upstream.

use pinnace_crds::{DeploymentOptions, StringMap};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    /// Created if it is missing, and never deleted.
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
}

impl Policy {
    pub fn of(options: &DeploymentOptions) -> Self {
        let drift = options.correct_drift.clone().unwrap_or_default();
        Self {
            namespace: options.release_namespace().into(),
            repair: drift.enabled != Some(false),
            force: drift.force,
            take_ownership: options.helm.take_ownership == Some(true),
            keep_resources: options.keep_resources == Some(true),
            delete_crds: options.delete_crd_resources == Some(true),
            delete_data: options.delete_data_resources == Some(true),
            ignored_conditions: options.ignore.conditions.clone(),
            force_sync_generation: options.force_sync_generation,
        }
    }

    /// For a removal, where the deployed options and the newest differ: keeps what either would keep.
    pub fn keep_also(&mut self, newest: &Self) {
        self.keep_resources |= newest.keep_resources;
        self.delete_crds &= newest.delete_crds;
        self.delete_data &= newest.delete_data;
    }
}
