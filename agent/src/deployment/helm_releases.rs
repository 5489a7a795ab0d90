//! Keeps `helm uninstall` from deleting data through a release whose objects the deployment has taken over.

use std::collections::BTreeSet;

use pinnace_crds::ObjectRef;
use pinnace_render::Installed;

use super::Deployment;
use super::progress::Retry;
use crate::cluster::helm;
use crate::decide::order::{self, Stage};

#[derive(Default)]
pub(super) struct HelmReleases {
    /// As `namespace/name`, since the agent started or the version changed.
    protected: BTreeSet<String>,
    pub retry: Retry,
    pub warning: Option<String>,
}

/// Whether deleting it could lose data. The agent makes any other object again as it was.
fn may_take_data(id: &ObjectRef) -> bool {
    pinnace_render::holds_data(id)
        || id.is_crd()
        || id.kind == "StatefulSet"
        || order::stage(id) == Stage::Custom
}

/// A release's manifest need not say the namespace, and may give one to a kind that has none.
fn is_same_object(ours: &ObjectRef, theirs: &ObjectRef) -> bool {
    let is_same_place =
        ours.namespace == theirs.namespace || ours.namespace.is_empty() || theirs.namespace.is_empty();
    is_same_place && (ours.group(), &ours.kind, &ours.name) == (theirs.group(), &theirs.kind, &theirs.name)
}

impl Deployment {
    pub(super) async fn protect_from_helm(&mut self) {
        if self.record.current.policy.is_own || self.helm_releases.retry.is_waiting() {
            return;
        }

        let adopted = self.record.origin.iter().map(|origin| origin.release.as_str());
        let annotated = self.progress.iter().filter_map(|progress| progress.helm_release.as_deref());
        let open =
            adopted.chain(annotated).filter(|release| !self.helm_releases.protected.contains(*release));
        let open: BTreeSet<_> = open.map(String::from).collect();

        self.helm_releases.warning = None;
        for release in open {
            match self.protect_release(&release).await {
                Ok(()) => drop(self.helm_releases.protected.insert(release)),
                Err(why) => {
                    let warning =
                        format!("`helm uninstall` of the release {release} would delete its data: {why}");
                    self.helm_releases.warning = Some(warning);
                }
            }
        }
        self.helm_releases.retry.note(self.helm_releases.warning.is_some());
    }

    async fn protect_release(&self, release: &str) -> Result<(), String> {
        let mut ours: Vec<_> = self.record.inventory().cloned().collect();
        let kept = self.context.kept.lock().await.entries().to_vec();
        ours.extend(kept.into_iter().filter(|entry| entry.bundle == *self.name).map(|entry| entry.object));
        if !ours.iter().any(may_take_data) {
            return Ok(());
        }

        let is_ours = |theirs: &ObjectRef| ours.iter().any(|id| is_same_object(id, theirs));
        let api = self.context.api_for(&self.record.current.policy);
        let edited = helm::edit(&api, release, |stored| Installed::keep_on_uninstall(stored, is_ours)).await;
        edited.map_err(|error| error.explain(&[]))
    }
}
