//! The order in which objects are applied. Deleting goes the other way.

use pinnace_crds::ObjectRef;

/// A stage starts when the one before has finished. Within one, requests run side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// What other objects live in, or are instances of.
    Ground,
    /// What admission looks up when a pod or a binding is made.
    Rules,
    /// What a pod mounts or calls.
    Supplies,
    Workloads,
    Custom,
    /// These send API requests to a workload, and would block the rest until that runs.
    Interceptors,
}

pub fn is_namespace(id: &ObjectRef) -> bool {
    (id.group(), id.kind.as_str()) == ("", "Namespace")
}

/// Kubernetes makes one in every namespace, and all pods there may be using its tokens.
pub fn is_default_account(id: &ObjectRef) -> bool {
    (id.group(), id.kind.as_str(), id.name.as_str()) == ("", "ServiceAccount", "default")
}

pub fn stage(id: &ObjectRef) -> Stage {
    match (id.group(), id.kind.as_str()) {
        ("", "Namespace") | ("apiextensions.k8s.io", _) => Stage::Ground,
        ("", "ServiceAccount" | "ResourceQuota" | "LimitRange")
        | ("rbac.authorization.k8s.io", "Role" | "ClusterRole")
        | ("networking.k8s.io", "NetworkPolicy" | "IngressClass")
        | ("policy" | "scheduling.k8s.io" | "storage.k8s.io" | "node.k8s.io", _) => Stage::Rules,
        ("", "Pod" | "ReplicationController")
        | ("apps" | "batch" | "autoscaling" | "networking.k8s.io", _) => Stage::Workloads,
        ("" | "rbac.authorization.k8s.io", _) => Stage::Supplies,
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Stage::Interceptors,
        _ => Stage::Custom,
    }
}
