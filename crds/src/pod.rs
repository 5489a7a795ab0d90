//! The parts of a pod's spec that a Cluster sets for its agent.

use std::collections::BTreeMap;

use crate::{IntOrString, LabelSelector};

record! {
    /// An environment variable.
    struct EnvVar {
        /// Its name.
        name: String,
        /// Its value.
        value: String,
        /// Where to read the value instead.
        value_from: Option<EnvSource>,
    }

    /// Where a variable's value comes from. Set one of these.
    struct EnvSource {
        /// A key of a ConfigMap.
        config_map_key_ref: Option<KeySelector>,
        /// A key of a Secret.
        secret_key_ref: Option<KeySelector>,
        /// A field of the pod.
        field_ref: Option<FieldSelector>,
        /// A limit or a request of a container.
        resource_field_ref: Option<ResourceFieldSelector>,
    }

    /// One key of an object in the pod's namespace.
    struct KeySelector {
        /// The object's name.
        name: String,
        /// The key.
        key: String,
        /// Lets the pod start without it.
        optional: Option<bool>,
    }

    /// A field of the pod.
    struct FieldSelector {
        /// The version in which the path is written.
        api_version: String,
        /// The path, such as `spec.nodeName`.
        field_path: String,
    }

    /// A limit or a request of a container.
    struct ResourceFieldSelector {
        /// Which container.
        container_name: String,
        /// Which figure, such as `limits.memory`.
        resource: String,
        /// The unit in which to give it.
        divisor: Option<IntOrString>,
    }

    /// What a container needs and may use.
    struct ResourceRequirements {
        /// The most it may use, by resource.
        limits: BTreeMap<String, IntOrString>,
        /// What is reserved for it, by resource.
        requests: BTreeMap<String, IntOrString>,
        /// The pod's resource claims that it uses.
        claims: Vec<NameRef>,
    }

    /// Refers to something by its name.
    struct NameRef {
        /// The name.
        name: String,
    }

    /// Lets the pod run on nodes with a taint.
    struct Toleration {
        /// The taint's key. Empty means any.
        key: String,
        /// `Equal` to compare the value, or `Exists` to take any.
        operator: String,
        /// The taint's value.
        value: String,
        /// The taint's effect. Empty means any.
        effect: String,
        /// How long the pod may stay after a `NoExecute` taint appears.
        toleration_seconds: Option<i64>,
    }

    /// Rules for where a pod is scheduled.
    struct Affinity {
        /// Which nodes suit it.
        node_affinity: Option<NodeAffinity>,
        /// Which pods it should be near.
        pod_affinity: Option<PodAffinity>,
        /// Which pods it should keep away from.
        pod_anti_affinity: Option<PodAffinity>,
    }

    /// Rules about nodes.
    struct NodeAffinity {
        /// What a node must meet.
        required_during_scheduling_ignored_during_execution: Option<NodeSelector>,
        /// What makes a node more welcome.
        preferred_during_scheduling_ignored_during_execution: Vec<PreferredNodes>,
    }

    /// A choice of nodes.
    struct NodeSelector {
        /// A node must meet one of these.
        node_selector_terms: Vec<NodeTerm>,
    }

    /// Nodes to favour.
    struct PreferredNodes {
        /// How much, from 1 to 100.
        weight: i64,
        /// Which nodes.
        preference: NodeTerm,
    }

    /// Tests that a node must all pass.
    struct NodeTerm {
        /// Tests of its labels.
        match_expressions: Vec<NodeRequirement>,
        /// Tests of its fields.
        match_fields: Vec<NodeRequirement>,
    }

    /// One test of a node.
    struct NodeRequirement {
        /// The label or field.
        key: String,
        /// `In`, `NotIn`, `Exists`, `DoesNotExist`, `Gt` or `Lt`.
        operator: String,
        /// What to compare it with.
        values: Vec<String>,
    }

    /// Rules about other pods.
    struct PodAffinity {
        /// Rules that must all hold.
        required_during_scheduling_ignored_during_execution: Vec<PodTerm>,
        /// Rules that should hold where they can.
        preferred_during_scheduling_ignored_during_execution: Vec<PreferredPods>,
    }

    /// A rule about other pods that may be broken.
    struct PreferredPods {
        /// How much it counts, from 1 to 100.
        weight: i64,
        /// The rule.
        pod_affinity_term: PodTerm,
    }

    /// Some pods, and what counts as near them.
    struct PodTerm {
        /// A test of the pods' labels.
        label_selector: Option<LabelSelector>,
        /// Namespaces to look in, by name.
        namespaces: Vec<String>,
        /// Namespaces to look in, by label.
        namespace_selector: Option<LabelSelector>,
        /// Nodes are near each other when they share this label's value.
        topology_key: String,
    }
}
