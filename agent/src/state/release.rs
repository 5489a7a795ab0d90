//! One render of a deployment, and what is stored of the work of putting it on the cluster.

use pinnace_crds::{Digest, ObjectRef, Version};
use pinnace_render::Hook;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::decide::marks;
use crate::decide::policy::Policy;
use crate::decide::replicas::Bounds;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Release {
    /// None once the deployment's removal has begun.
    pub version: Option<Version>,
    /// The render is reused for as long as these stay the same.
    #[serde(skip_serializing_if = "is_default")]
    pub inputs: Option<Inputs>,
    /// What the chart saw as `.Release.Revision`.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: u64,
    /// What it saw as `.Release.IsUpgrade`.
    #[serde(skip_serializing_if = "is_default")]
    pub is_upgrade: bool,
    /// It has been applied in full, hooks and all.
    #[serde(skip_serializing_if = "is_default")]
    pub is_good: bool,
    pub policy: Policy,
    pub warnings: Vec<String>,
    pub chunks: Vec<Digest>,
    /// The chunks of the options and of the files, and the upstream's receipt for each.
    #[serde(skip_serializing_if = "is_default")]
    pub source: Option<[Vec<Digest>; 2]>,
    #[serde(skip_serializing_if = "is_default")]
    pub receipts: [String; 2],
    /// In the order of the render's lines.
    pub objects: Vec<Entry>,
    #[serde(skip_serializing_if = "is_default")]
    pub hooks: Vec<HookEntry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    /// Of the files, and of the options that shape objects.
    pub bundle: Digest,
    /// Of what `valuesFrom` found, and what was imported from other bundles.
    pub values: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub id: ObjectRef,
    pub digest: Digest,
    /// Once true, any difference is drift.
    pub is_applied: bool,
    /// It is from a chart's `crds/`, so it only has to exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_prerequisite: bool,
    /// The cluster had this very declaration from another's hands, so any difference is drift.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_inherited: bool,
    /// It was not there at the last good release, so a rollback may delete it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_created: bool,
    /// It was there before the deployment declared it, so no rollback deletes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_found: bool,
    /// The release before had applied it, and this one changes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_ours: bool,
    /// A newer release runs it as a hook, so repairing it would undo that, or run an old Job again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_superseded: bool,
    /// The bounds of an autoscaler in the same render.
    #[serde(default, skip_serializing_if = "is_default")]
    pub autoscaled: Option<Bounds>,
    /// How a Job failed. Its TTL may take the Job itself away.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<String>,
    /// A Job was deleted while it ran, so its absence is not its TTL's doing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_cut_short: bool,
}

impl Entry {
    /// Whether this release or the one before has applied it.
    pub fn is_ours(&self) -> bool {
        !self.is_prerequisite && (self.is_applied || self.was_ours)
    }

    /// A crash may have come between taking an object over and storing that.
    pub fn may_be_found(&self) -> bool {
        self.was_found || !self.is_ours() && !self.was_created
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookEntry {
    pub id: ObjectRef,
    /// Its line in the stored render.
    pub line: usize,
    #[serde(flatten)]
    pub hook: Hook,
}

/// An install, upgrade, rollback or removal that has hooks to run or must wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    pub verb: Verb,
    pub step: Step,
    /// Hooks carry it, which tells them from those of an earlier operation.
    pub id: String,
    /// How many hooks of this step have succeeded.
    pub finished: usize,
    /// Why the one after those failed.
    pub failed: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    Install,
    Upgrade,
    Rollback,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    HooksBefore,
    Objects,
    HooksAfter,
}

/// A release that failed, and is not tried again while its inputs and its version stay the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Setback {
    /// Without its render.
    pub release: Release,
    pub message: String,
    /// After a rollback: what the release had created, which is all that may be pruned.
    pub created: Option<Vec<ObjectRef>>,
    /// What it declared and the deployed release does not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub declared: Vec<ObjectRef>,
}

/// What is left of a [`Setback`] once the deployed version has been rendered again with new imports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GivenUp {
    pub version: Version,
    pub message: String,
    pub declared: Vec<ObjectRef>,
}

/// The Helm release that a deployment has adopted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// Its namespace and name, with a slash between them.
    pub release: String,
    /// The namespace of Fleet's agent, if that made it.
    pub fleet: Option<String>,
    /// The ServiceAccount that Fleet impersonated for it.
    pub account: Option<String>,
}

impl Origin {
    pub fn has(&self, live: &serde_json::Value) -> bool {
        marks::helm_release(live).is_some_and(|release| Some(release) == self.release.split_once('/'))
    }
}

impl Release {
    /// The objects that it has to itself.
    pub fn managed(&self) -> impl Iterator<Item = &ObjectRef> {
        self.objects.iter().filter(|entry| !entry.is_prerequisite).map(|entry| &entry.id)
    }

    pub fn prerequisites(&self) -> impl Iterator<Item = &ObjectRef> {
        self.objects.iter().filter(|entry| entry.is_prerequisite).map(|entry| &entry.id)
    }
}
