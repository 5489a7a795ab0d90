//! Bundle: files, options, and the clusters that get them.

use crate::{
    BundleResource, BundleVersion, Condition, DeploymentOptions, LabelSelector, ObjectMeta, ObjectRef,
    PartitionStatus, RolloutStatus, RolloutStrategy, State, Summary,
};

record! {
    /// A set of files to deploy, with the rules for which clusters get them and with what options.
    struct Bundle {
        metadata: ObjectMeta,
        spec: BundleSpec,
        status: BundleStatus,
    }

    /// What to deploy, and where.
    struct BundleSpec {
        #[serde(flatten)]
        options: DeploymentOptions,
        /// The bundle's files.
        resources: Vec<BundleResource>,
        /// A cluster gets the bundle with the options of the first entry that matches it.
        targets: Vec<Target>,
        /// If there are any, a cluster must also match one of these. With N of them, only the last N
        /// targets select clusters, and the earlier ones only change their options.
        target_restrictions: Vec<TargetMatch>,
        /// Whether a cluster gets the first customization that matches it, or all of them in order.
        target_customization_mode: CustomizationMode,
        /// Holds new versions back. The deployed one is still watched and repaired.
        paused: bool,
        /// How a new version spreads over the clusters.
        rollout_strategy: Option<RolloutStrategy>,
        /// Bundles that must be ready on a cluster before this one is deployed there.
        depends_on: Vec<BundleRef>,
    }

    /// Picks clusters. All criteria that are set must hold, and an entry without any matches nothing.
    struct TargetMatch {
        /// A name for this entry, for people to read.
        name: String,
        /// The Cluster's name or its display name.
        cluster_name: String,
        /// A test of the Cluster's labels.
        cluster_selector: Option<LabelSelector>,
        /// A ClusterGroup that the cluster is in.
        cluster_group: String,
        /// A test of the labels of a ClusterGroup that the cluster is in.
        cluster_group_selector: Option<LabelSelector>,
    }

    /// Some clusters, and the options in which they differ from the bundle.
    struct Target {
        #[serde(flatten)]
        criteria: TargetMatch,
        #[serde(flatten)]
        options: DeploymentOptions,
        /// Keeps the bundle off the clusters that match.
        do_not_deploy: bool,
    }

    /// Names other bundles.
    struct BundleRef {
        /// The name of a bundle in the same namespace.
        name: String,
        /// A test of the bundles' labels.
        selector: Option<LabelSelector>,
        /// The states in which they count as ready. The default is `Ready` alone.
        accepted_states: Vec<State>,
    }

    /// How the bundle fares on its clusters.
    struct BundleStatus {
        /// The generation that this status describes.
        observed_generation: i64,
        /// `Ready` is true when there is at least one target, and this generation is ready on all.
        conditions: Vec<Condition>,
        /// The bundle's deployments, counted by state.
        summary: Option<Summary>,
        /// Text for tables.
        display: BundleDisplay,
        /// What agents skipped or changed in order to apply the bundle, from the first cluster that has any.
        warnings: Vec<String>,
        /// How many deployments are not applied or not ready.
        unavailable: Option<i64>,
        /// The rollout's limit on unavailable clusters, as a count.
        max_unavailable: Option<i64>,
        /// How many partitions are over their limit.
        unavailable_partitions: Option<i64>,
        /// The rollout's limit on unavailable partitions, as a count.
        max_unavailable_partitions: Option<i64>,
        /// The limit on first deployments in one second.
        max_new: i64,
        /// Unused. Fleet counts here what its last pass has created.
        newly_created: i64,
        /// Where the rollout stands in each partition. Of many, the hundred from the first that is not ready.
        partitions: Vec<PartitionStatus>,
        /// Where the rollout stands as a whole, and what holds it.
        rollout: RolloutStatus,
        /// The versions that are kept, the newest last.
        versions: Vec<BundleVersion>,
        /// On how many clusters its removal, or the pruning of most of its objects, waits for `pinnace approve`.
        waiting_removals: i64,
        /// On how many of those it is the pruning.
        waiting_prunes: i64,
        /// The objects that the bundle renders to. Left empty, to keep status small.
        resource_key: Vec<ObjectRef>,
    }

    /// A Bundle's status in short.
    struct BundleDisplay {
        /// Ready clusters out of all targeted, such as `4/5`.
        ready_clusters: String,
        /// The worst state of any deployment. Empty when all are ready.
        state: String,
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
pub enum CustomizationMode {
    #[default]
    FirstMatch,
    AllMatches,
}

impl BundleSpec {
    /// For any cluster.
    pub fn is_wired(&self) -> bool {
        self.options.is_wired() || self.targets.iter().any(|target| target.options.is_wired())
    }

    /// For any cluster.
    pub fn has_exports(&self) -> bool {
        !self.options.exports.is_empty()
            || self.targets.iter().any(|target| !target.options.exports.is_empty())
    }
}

impl TargetMatch {
    pub fn has_no_criteria(&self) -> bool {
        self.cluster_name.is_empty()
            && self.cluster_selector.is_none()
            && self.cluster_group.is_empty()
            && self.cluster_group_selector.is_none()
    }
}

impl From<TargetMatch> for Target {
    fn from(criteria: TargetMatch) -> Self {
        Self { criteria, ..Self::default() }
    }
}
