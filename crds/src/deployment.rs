//! BundleDeployment: one bundle on one cluster.

use crate::{
    BundleRef, Condition, CorrectDrift, DeploymentOptions, ExportStatus, ObjectMeta, ObjectRef,
    ResourceCounts,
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
        /// The agent only says what it would do.
        observing: bool,
        /// The agent has carried out the order to remove the deployment.
        removed: bool,
        /// Its removal waits, but other bundles have taken over all of its objects, so it needs no approval.
        handed_over: bool,
        /// How many objects the live version has dropped, if they are pruned only after `pinnace approve`.
        waiting_prunes: i64,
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
        /// The exports, as they were when the deployment was last ready.
        exports: Vec<ExportStatus>,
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
