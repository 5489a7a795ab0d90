//! The answers, as JSON has them. A state is text, so that a newer upstream can bring another.

use pinnace_bundle::{Part, Setting, Wire};
use pinnace_crds::{
    BundleVersion, ObjectRef, PartitionStatus, ResourceCounts, RolloutStatus, StateCounts, StringMap,
};

use crate::Health;

macro_rules! answers {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {$($(#[$field_meta])* pub $field: $type,)*}
    )*};
}

answers! {
    struct FleetStatus {
        revision: i64,
        /// Empty for all that the caller may see.
        namespace: String,
        /// All of those that have clusters or bundles.
        namespaces: Vec<String>,
        clusters: ClusterCounts,
        waiting_registrations: i64,
        clusters_with_orphans: usize,
        /// What keeps the upstream from following its management cluster in full.
        mirror_trouble: String,
        #[serde(flatten)]
        causes: Causes,
        bundles: Vec<BundleLine>,
        git_repos: Vec<RepoLine>,
    }

    /// Each cluster has one health, and those that are ready, updating or failing are online.
    struct ClusterCounts {
        total: i64,
        online: i64,
        offline: i64,
        pending: i64,
        ready: i64,
        updating: i64,
        failing: i64,
    }

    struct Causes {
        /// The worst first, and of those the commonest.
        causes: Vec<Cause>,
        /// How many more there are.
        more_causes: usize,
    }

    struct Cause {
        /// For asking which clusters have it. It may change with the upstream's version.
        id: String,
        /// Of the clusters.
        namespace: String,
        health: Health,
        state: String,
        clusters: usize,
        /// Empty if it is about whole clusters.
        bundles: Vec<String>,
        /// As the first of the examples has it.
        message: String,
        examples: Vec<ClusterName>,
    }

    struct ClusterName {
        namespace: String,
        name: String,
        display_name: String,
    }

    struct ClusterLine {
        #[serde(flatten)]
        cluster: ClusterName,
        health: Health,
        state: String,
        /// The one that the state and the message are about, if any.
        bundle: String,
        message: String,
    }

    struct ClusterList {
        /// How many match, of which only the first may be listed.
        total: usize,
        clusters: Vec<ClusterLine>,
    }

    struct BundleLine {
        namespace: String,
        name: String,
        /// Who owns it, in words.
        source: String,
        version: i64,
        commit: String,
        paused: bool,
        counts: StateCounts,
        state: String,
        /// What needs a person, where the counts do not show it.
        remark: String,
        /// An example of how it fails, if it does.
        failure: String,
        rollout: RolloutStatus,
        partitions: Vec<PartitionStatus>,
        waiting_removals: i64,
    }

    struct RepoLine {
        namespace: String,
        name: String,
        commit: String,
        /// It is not accepted, or cannot be fetched or read.
        failing: bool,
        state: String,
        message: String,
    }

    struct BundleReport {
        revision: i64,
        #[serde(flatten)]
        bundle: BundleLine,
        clusters: ClusterCounts,
        #[serde(flatten)]
        causes: Causes,
        /// Those that are not ready or not as declared somewhere.
        resources: Vec<ResourceLine>,
        versions: Vec<BundleVersion>,
        warnings: Vec<String>,
        events: Vec<EventLine>,
    }

    struct ResourceLine {
        #[serde(flatten)]
        object: ObjectRef,
        state: String,
        message: String,
        /// In a bundle's report: on how many it is so, and the one that the message is from.
        #[serde(skip_serializing_if = "Option::is_none")]
        clusters: Option<usize>,
        #[serde(skip_serializing_if = "Option::is_none")]
        example: Option<ClusterName>,
    }

    struct ClusterReport {
        revision: i64,
        #[serde(flatten)]
        cluster: ClusterLine,
        labels: StringMap,
        groups: Vec<String>,
        paused: bool,
        last_seen: String,
        agent_version: String,
        /// Why the upstream cannot upgrade the agent, if it upgrades any.
        upgrade_obstacle: String,
        /// Ready ones out of all.
        nodes: String,
        non_ready_nodes: Vec<String>,
        deployments: Vec<DeploymentLine>,
        orphans: Vec<String>,
        /// Left in place although no bundle declares them.
        kept: Vec<ResourceLine>,
        events: Vec<EventLine>,
    }

    struct DeploymentLine {
        bundle: String,
        bundle_namespace: String,
        health: Health,
        state: String,
        message: String,
        resource_counts: ResourceCounts,
        /// Those that there is something to say about. `incomplete` says that the agent has cut the list short.
        resources: Vec<ResourceLine>,
        incomplete: bool,
        warnings: Vec<String>,
    }

    struct EventLine {
        /// It stays the same when the event repeats.
        id: String,
        kind: String,
        namespace: String,
        name: String,
        reason: String,
        warning: bool,
        message: String,
        /// Empty for what the upstream has noticed by itself.
        actor: String,
        first: String,
        last: String,
        count: i64,
    }

    struct Explanation {
        namespace: String,
        bundle: String,
        source: String,
        /// The answer in one sentence.
        summary: String,
        remarks: Vec<String>,
        entries: Vec<Entry>,
        /// Without a cluster: what the deployments wait for.
        #[serde(flatten)]
        causes: Causes,
        cluster: Option<ClusterName>,
        /// None unless that cluster has the bundle, or is losing it.
        deployment: Option<DeploymentLine>,
        waits_for: Vec<String>,
        options: Vec<Setting>,
        /// None for a viewer.
        values: Option<Vec<Setting>>,
        /// Its imports and exports. Without a cluster, those of its own options.
        wiring: Vec<Wire>,
    }

    /// One of `spec.targets`.
    struct Entry {
        title: String,
        criteria: String,
        /// With a cluster: the part that it plays for that one.
        part: Option<Part>,
        why: String,
        near_miss: bool,
        /// Without a cluster: how many it matches, and on how many it has an effect.
        matches: Option<usize>,
        applies: Option<usize>,
    }
}

impl ClusterCounts {
    pub(crate) fn of(healths: impl Iterator<Item = Health>) -> Self {
        let mut counts = Self::default();
        healths.for_each(|health| counts.add(health));
        counts
    }

    pub(crate) fn add(&mut self, health: Health) {
        *self.with(health) += 1;
        self.total += 1;
        self.online = self.total - self.offline - self.pending;
    }

    pub(crate) fn with(&mut self, health: Health) -> &mut i64 {
        match health {
            Health::Failing => &mut self.failing,
            Health::Offline => &mut self.offline,
            Health::Updating => &mut self.updating,
            Health::Pending => &mut self.pending,
            Health::Ready => &mut self.ready,
        }
    }
}
