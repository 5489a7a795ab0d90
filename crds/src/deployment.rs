//! BundleDeployment: one bundle on one cluster.

use std::sync::Arc;

use crate::{
    BundleRef, Condition, CorrectDrift, DeploymentOptions, ObjectMeta, ObjectRef, ResourceCounts, State,
    Version,
};

record! {
    /// One bundle on one cluster. The upstream makes these, and they are read-only.
    struct BundleDeployment {
        metadata: ObjectMeta,
        spec: BundleDeploymentSpec,
        status: BundleDeploymentStatus,
    }

    /// The version that the cluster should have, and the one next in line.
    struct BundleDeploymentSpec {
        /// The version that the cluster should have: the digests of its content and its options.
        #[serde(rename = "deploymentID")]
        deployment_id: String,
        /// That version's options.
        options: DeploymentOptions,
        /// The bundle's newest version for this cluster.
        #[serde(rename = "stagedDeploymentID")]
        staged_deployment_id: String,
        /// The newest version's options.
        staged_options: DeploymentOptions,
        /// The bundle or the cluster is paused.
        paused: bool,
        /// Bundles that must be ready on the cluster first.
        depends_on: Vec<BundleRef>,
        /// What the agent does about drift.
        correct_drift: Option<CorrectDrift>,
    }

    /// What the agent found on the cluster.
    struct BundleDeploymentStatus {
        #[serde(flatten)]
        report: DeploymentReport,
        /// The live version is applied, and no object is failing or still on its way.
        ready: Option<bool>,
        /// No object differs from the bundle.
        non_modified: Option<bool>,
        /// `Deployed`, `Monitored` and `Ready`.
        conditions: Vec<Condition>,
        /// Text for tables.
        display: DeploymentDisplay,
        /// The deployment's namespace and name on the cluster.
        release: String,
        /// The `forceSyncGeneration` that was applied.
        sync_generation: Option<i64>,
        /// All objects of the deployment. Left empty, to keep status small.
        resources: Vec<DeployedResource>,
    }

    /// What an agent says about one deployment.
    #[derive(Eq, Hash)]
    struct DeploymentReport {
        /// The generation that this status describes.
        observed_generation: i64,
        /// The last version that was applied in full.
        #[serde(rename = "appliedDeploymentID")]
        applied_deployment_id: String,
        /// Why the live version could not be applied or removed.
        error: String,
        /// What the agent is waiting for.
        waiting: String,
        /// It waits for the bundles in `dependsOn`, and has not started on the live version.
        pending: bool,
        /// The agent has carried out the order to remove the deployment.
        removed: bool,
        /// Up to ten objects that are not ready.
        non_ready_status: Vec<NonReadyResource>,
        /// Up to ten objects that differ from the bundle.
        modified_status: Vec<ModifiedResource>,
        /// Up to ten objects with fields that others added, which is not drift.
        added_fields: Vec<AddedFields>,
        /// Up to ten objects whose repair the annotation `pinnace/hold` suspends.
        held_resources: Vec<ObjectRef>,
        /// Up to ten objects that the bundle dropped and the agent did not delete.
        kept_resources: Vec<KeptResource>,
        /// Up to ten things that the agent skipped or changed in order to apply the bundle.
        warnings: Vec<String>,
        /// Some list here was cut short.
        incomplete_state: bool,
        /// The deployment's objects, counted by state.
        resource_counts: ResourceCounts,
    }

    /// A BundleDeployment's status in short.
    struct DeploymentDisplay {
        /// `True` once the live version is applied.
        deployed: String,
        /// `True` once the agent has reported on the objects.
        monitored: String,
        /// The deployment's state.
        state: String,
    }

    /// An object that is failing or still on its way.
    #[derive(Eq, Hash)]
    struct NonReadyResource {
        #[serde(flatten)]
        object: ObjectRef,
        /// The object's UID.
        uid: String,
        /// What is wrong.
        summary: ResourceSummary,
    }

    /// Why an object is not ready.
    #[derive(Eq, Hash)]
    struct ResourceSummary {
        /// `error` or `in-progress`.
        state: String,
        /// It is failing.
        error: bool,
        /// It is still on its way.
        transitioning: bool,
        /// The reasons.
        message: Vec<String>,
    }

    /// An object that differs from the bundle.
    #[derive(Eq, Hash)]
    struct ModifiedResource {
        #[serde(flatten)]
        object: ObjectRef,
        /// It is declared, but absent.
        missing: bool,
        /// It is no longer declared, but still there.
        delete: bool,
        /// A JSON merge patch from the live object to the declared one, with secret values masked.
        patch: String,
        /// What differs, who changed it, and why it is not repaired.
        message: String,
    }

    /// Fields of an object that the bundle does not declare.
    #[derive(Eq, Hash)]
    struct AddedFields {
        #[serde(flatten)]
        object: ObjectRef,
        /// The field manager that added them.
        manager: String,
        /// Up to ten of their paths.
        fields: Vec<String>,
    }

    /// An object that was left in place although no bundle declares it any more.
    #[derive(Eq, Hash)]
    struct KeptResource {
        #[serde(flatten)]
        object: ObjectRef,
        /// The bundle that it came from.
        bundle: String,
        /// Why it was kept.
        reason: String,
    }

    /// An object of a deployment.
    struct DeployedResource {
        #[serde(flatten)]
        object: ObjectRef,
        /// When it was made.
        created_at: String,
    }
}

/// What the upstream wants of a deployment, as far as its state depends on that.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Goal {
    /// Rises whenever the cluster has something new to do. Reports echo it.
    pub generation: i64,
    /// What the cluster should have. None while a first version is held back.
    pub live: Option<Version>,
    pub staged: Version,
    /// Why the staged version lacks this cluster's values, and so cannot go live.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Hold {
    /// The templates are costly, and this cluster's turn has not come.
    Queued,
    Failed(Arc<str>),
}

impl Goal {
    /// Whether the report says that the live version is applied. One about an earlier generation
    /// does not, even if that had the same version: the cluster may have had another in between.
    pub fn is_applied(&self, report: &DeploymentReport) -> bool {
        report.observed_generation == self.generation
            && report.error.is_empty()
            && !report.pending
            && self
                .live
                .is_some_and(|live| report.applied_deployment_id.parse().is_ok_and(|id: Version| id == live))
    }

    pub fn state(&self, report: Option<&DeploymentReport>) -> State {
        match (self.live, report.filter(|report| report.observed_generation == self.generation)) {
            _ if self.hold == Some(Hold::Queued) => State::Pending,
            _ if self.hold.is_some() => State::ErrApplied,
            (None, _) => State::Pending,
            (_, Some(report)) if report.pending => State::Pending,
            (_, Some(report)) if !report.error.is_empty() => State::ErrApplied,
            (Some(live), Some(report)) if self.is_applied(report) => {
                if !report.non_ready_status.is_empty() {
                    State::NotReady
                } else if live != self.staged {
                    State::OutOfSync
                } else if !report.modified_status.is_empty() {
                    State::Modified
                } else {
                    State::Ready
                }
            }
            _ => State::WaitApplied,
        }
    }

    /// Why the deployment is not ready, in words.
    pub fn explain(&self, report: Option<&DeploymentReport>) -> String {
        let current = report.filter(|report| report.observed_generation == self.generation);
        match &self.hold {
            Some(Hold::Queued) => {
                return "the upstream has yet to run the bundle's templates for this cluster".into();
            }
            Some(Hold::Failed(why)) => return why.to_string(),
            None => {}
        }
        match (self.state(report), current) {
            (State::Pending, Some(report)) if report.pending => report.waiting.clone(),
            (State::Pending | State::OutOfSync, _) => {
                "the newest version is held back, as the bundle or the cluster is paused".into()
            }
            (State::ErrApplied, Some(report)) => report.error.clone(),
            (State::WaitApplied, Some(report)) if !report.waiting.is_empty() => report.waiting.clone(),
            (State::WaitApplied, _) => "the agent has not applied this version yet".into(),
            (State::NotReady | State::Modified, Some(report)) => report.problems(),
            _ => String::new(),
        }
    }

    /// What is known of the deployment on a cluster that is offline.
    pub fn explain_silence(&self, report: Option<&DeploymentReport>) -> String {
        let applied = report.and_then(|report| report.applied_deployment_id.parse::<Version>().ok());
        let Some(version) = applied else {
            return "the cluster is offline, and has applied no version".into();
        };
        let age = if version == self.staged { "the newest" } else { "an older one" };
        format!(
            "the cluster is offline; it last applied {}:{} ({age}), and was {}",
            version.content.short(8),
            version.options.short(8),
            self.state(report)
        )
    }
}

impl DeploymentReport {
    /// The first few objects that are not ready or not as declared.
    fn problems(&self) -> String {
        let non_ready = self
            .non_ready_status
            .iter()
            .map(|it| format!("{}: {}", it.object, it.summary.message.join(", ")));
        let modified = self.modified_status.iter().map(|it| format!("{}: {}", it.object, it.message));
        non_ready.chain(modified).take(3).collect::<Vec<_>>().join("; ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Digest;

    #[test]
    fn the_first_state_that_applies_wins() {
        let version = |text: &str| Version { content: Digest::of(text), options: Digest::of("") };
        let goal = Goal { generation: 2, live: Some(version("a")), staged: version("a"), hold: None };
        let held = Goal { staged: version("b"), ..goal.clone() };
        let mut report = DeploymentReport {
            observed_generation: 2,
            applied_deployment_id: version("a").to_string(),
            ..Default::default()
        };
        assert_eq!(Goal { live: None, ..goal.clone() }.state(None), State::Pending);
        assert_eq!(goal.state(None), State::WaitApplied);
        assert_eq!(goal.state(Some(&DeploymentReport { pending: true, ..report.clone() })), State::Pending);
        assert_eq!(
            Goal { hold: Some(Hold::Failed("why".into())), ..goal.clone() }.state(Some(&report)),
            State::ErrApplied
        );
        assert_eq!(goal.state(Some(&report)), State::Ready);
        assert_eq!(Goal { generation: 4, ..goal.clone() }.state(Some(&report)), State::WaitApplied);
        report.modified_status.push(ModifiedResource::default());
        assert_eq!(goal.state(Some(&report)), State::Modified);
        assert_eq!(held.state(Some(&report)), State::OutOfSync);
        report.non_ready_status.push(NonReadyResource::default());
        assert_eq!(held.state(Some(&report)), State::NotReady);
        report.error = "refused".into();
        assert_eq!(held.state(Some(&report)), State::ErrApplied);
        assert_eq!(Goal { generation: 3, ..goal.clone() }.state(Some(&report)), State::WaitApplied);
    }
}
