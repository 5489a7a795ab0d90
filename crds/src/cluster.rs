//! Cluster and ClusterGroup.

use crate::{
    Affinity, AnyObject, Condition, EnvVar, KeptResource, LabelSelector, ObjectMeta, ResourceCounts,
    ResourceRequirements, Summary, Toleration,
};

record! {
    /// A Kubernetes cluster with an agent. Enrolment creates it, or claims one made beforehand.
    struct Cluster {
        metadata: ObjectMeta,
        spec: ClusterSpec,
        status: ClusterStatus,
    }

    /// Who the cluster is, and what is special about it.
    struct ClusterSpec {
        /// The ID with which an agent claims this Cluster.
        #[serde(rename = "clientID")]
        client_id: String,
        /// Holds new versions of all bundles back. What is deployed is still watched and repaired.
        paused: bool,
        /// Values that `${ }` templates see as `.ClusterValues`.
        template_values: AnyObject,
        /// Ignored: the upstream never connects to a cluster.
        kube_config_secret: String,
        /// Ignored: the upstream never connects to a cluster.
        kube_config_secret_namespace: String,
        /// The namespace in which a managed agent should run. One that runs elsewhere is reported, and not moved.
        agent_namespace: String,
        /// Extra environment variables for a managed agent.
        agent_env_vars: Vec<EnvVar>,
        /// Extra tolerations for a managed agent's pod.
        agent_tolerations: Vec<Toleration>,
        /// Where a managed agent's pod should run.
        agent_affinity: Option<Affinity>,
        /// The CPU and memory of a managed agent, in place of those that it was installed with.
        agent_resources: Option<ResourceRequirements>,
        /// A registry from which to pull a managed agent's image.
        #[serde(rename = "privateRepoURL")]
        private_repo_url: String,
        /// Raise this number to deploy a managed agent again.
        redeploy_agent_generation: i64,
    }

    /// How the cluster and its deployments fare.
    struct ClusterStatus {
        /// The generation that this status describes.
        observed_generation: i64,
        /// `Ready` is true when an agent is online and all deployments are ready. `AgentNamespace` is false on a mismatch.
        conditions: Vec<Condition>,
        /// The namespace that shows this cluster's BundleDeployments.
        namespace: String,
        /// What the agent says about the cluster.
        agent: AgentStatus,
        /// The credential with which the agent calls.
        credential: CredentialStatus,
        /// The cluster's deployments, counted by state.
        summary: Option<Summary>,
        /// The objects of those deployments, counted by state.
        resource_counts: Option<ResourceCounts>,
        /// Text for tables.
        display: ClusterDisplay,
        /// How many GitRepos target the cluster.
        desired_ready_git_repos: i64,
        /// How many of them are ready on it.
        ready_git_repos: i64,
        /// The `redeployAgentGeneration` that a managed agent runs with.
        agent_deployed_generation: Option<i64>,
        /// A digest of the affinity that a managed agent runs with.
        agent_affinity_hash: String,
        /// A digest of the environment that a managed agent runs with.
        agent_env_vars_hash: String,
        /// A digest of the resources that a managed agent runs with.
        agent_resources_hash: String,
        /// A digest of the tolerations that a managed agent runs with.
        agent_tolerations_hash: String,
        /// The registry that a managed agent runs with.
        #[serde(rename = "agentPrivateRepoURL")]
        agent_private_repo_url: String,
        /// A managed agent does not run with its newest settings yet. Until it does, the fields that tell of them are unset.
        agent_config_changed: bool,
        /// Unused. Fleet sets it when it installs an agent through `kubeConfigSecret`.
        #[serde(rename = "agentTLSMode")]
        agent_tls_mode: String,
        /// Unused. Fleet sets it when it installs an agent through `kubeConfigSecret`.
        #[serde(rename = "apiServerURL")]
        api_server_url: String,
        /// Unused. Fleet sets it when it installs an agent through `kubeConfigSecret`.
        #[serde(rename = "apiServerCAHash")]
        api_server_ca_hash: String,
        /// Unused. It marks an upgrade step of Fleet's.
        agent_migrated: bool,
        /// Unused. It marks an upgrade step of Fleet's.
        agent_namespace_migrated: bool,
        /// Unused. It marks an upgrade step of Fleet's.
        cattle_namespace_migrated: bool,
    }

    /// What the upstream knows of an agent's credential.
    struct CredentialStatus {
        /// The start of its SHA-256.
        fingerprint: String,
        /// When the upstream took it on.
        issued: String,
        /// A new one is ordered, and the agent has not brought it yet.
        rotating: bool,
    }

    /// The agent's view of its cluster.
    struct AgentStatus {
        /// When the agent last called. The upstream notes this in batches, so it can lag a little.
        last_seen: String,
        /// The namespace in which the agent keeps its state.
        namespace: String,
        /// The agent's version.
        version: String,
        /// What it can do that not every agent can. A version that needs more waits.
        capabilities: Vec<String>,
        /// Whether the upstream can upgrade it.
        upgradable: Option<bool>,
        /// Why it cannot.
        upgrade_obstacle: String,
        /// Names the set of CAs that the agent has last learnt from the upstream.
        trust: String,
        /// How many nodes are ready. Unset until the agent has listed them.
        ready_nodes: Option<i64>,
        /// How many nodes are not ready.
        non_ready_nodes: Option<i64>,
        /// The names of up to three ready nodes.
        ready_node_names: Vec<String>,
        /// The names of up to three nodes that are not ready.
        non_ready_node_names: Vec<String>,
        /// Up to ten deployments that the upstream does not know. They are kept and repaired.
        orphaned_deployments: Vec<String>,
        /// What the agent has without an order for it: the orphans, or all while the cluster gets no orders.
        deployed: Vec<Deployed>,
        /// The agent has heard that it gets no orders for now.
        frozen: bool,
        /// The last ten objects that were left in place although no bundle declares them any more.
        kept_resources: Vec<KeptResource>,
    }

    /// A deployment as the agent has stored it.
    struct Deployed {
        /// Its bundle's name.
        name: String,
        /// The UID of the BundleDeployment that it came from.
        uid: String,
        /// Its version. Empty once its removal has begun.
        #[serde(rename = "deploymentID")]
        deployment_id: String,
        /// How its removal stands, if that is ordered.
        message: String,
    }

    /// A Cluster's status in short.
    struct ClusterDisplay {
        /// Ready deployments out of all, such as `4/5`.
        ready_bundles: String,
        /// Ready nodes out of all.
        ready_nodes: String,
        /// The name of one node.
        sample_node: String,
        /// The worst state of any deployment, or `WaitCheckIn`, `Offline`, `Cloned` or `Restored`. Empty when all are ready.
        state: String,
    }

    /// A named set of clusters, for bundles to target.
    struct ClusterGroup {
        metadata: ObjectMeta,
        spec: ClusterGroupSpec,
        status: ClusterGroupStatus,
    }

    /// Who is in the group.
    struct ClusterGroupSpec {
        /// Picks the members among the Clusters of the same namespace. Without it there are none.
        selector: Option<LabelSelector>,
    }

    /// How the members fare.
    struct ClusterGroupStatus {
        /// The generation that this status describes.
        observed_generation: i64,
        /// `Ready` is true when all members are ready.
        conditions: Vec<Condition>,
        /// How many members there are.
        cluster_count: Option<i64>,
        /// How many members are not ready.
        non_ready_cluster_count: Option<i64>,
        /// The names of up to ten members that are not ready.
        non_ready_clusters: Vec<String>,
        /// The members' deployments, counted by state.
        summary: Option<Summary>,
        /// The objects of those deployments, counted by state.
        resource_counts: Option<ResourceCounts>,
        /// Text for tables.
        display: ClusterGroupDisplay,
    }

    /// A ClusterGroup's status in short.
    struct ClusterGroupDisplay {
        /// Ready members out of all, such as `4/5`.
        ready_clusters: String,
        /// Ready deployments out of all.
        ready_bundles: String,
        /// The worst state of any deployment. Empty when all are ready.
        state: String,
    }
}

impl Cluster {
    /// What it takes to create it again: without its status, and without what the store fills in.
    pub fn declared(self) -> Self {
        let ObjectMeta { name, namespace, labels, mut annotations, .. } = self.metadata;
        annotations.remove(crate::labels::MIRRORED);
        let metadata = ObjectMeta { name, namespace, labels, annotations, ..ObjectMeta::default() };
        Self { metadata, spec: self.spec, ..Self::default() }
    }
}

/// Whether an agent enrols as the management cluster's own.
pub fn is_local(namespace: &str, client_id: &str) -> bool {
    (namespace, client_id) == (crate::LOCAL_NAMESPACE, crate::LOCAL_CLUSTER)
}
