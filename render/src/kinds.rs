//! What is known of a kind without asking a cluster.

use pinnace_crds::ObjectRef;
use serde_json::Value;

/// Kubernetes' own groups under `k8s.io`, other than that of CRDs.
const GROUPS: &str = "admissionregistration apiregistration certificates coordination discovery flowcontrol.apiserver \
    networking node rbac.authorization resource scheduling storage";
const CLUSTER_KINDS: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterRole ClusterRoleBinding \
    ClusterTrustBundle CustomResourceDefinition DeviceClass FlowSchema IPAddress IngressClass MutatingAdmissionPolicy \
    MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node PersistentVolume PodSecurityPolicy \
    PriorityClass PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass \
    ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment \
    VolumeAttributesClass";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Namespaced,
    Cluster,
}

pub(crate) fn is_built_in(group: &str) -> bool {
    !group.contains('.')
        || group.strip_suffix(".k8s.io").is_some_and(|name| GROUPS.split(' ').any(|known| known == name))
}

/// The group and kind that a CRD defines, and their scope.
pub fn defined_by(crd: &Value) -> ((String, String), Scope) {
    let text = |pointer: &str| crd.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
    let scope = if crd["spec"]["scope"] == "Cluster" { Scope::Cluster } else { Scope::Namespaced };
    ((text("/spec/group"), text("/spec/names/kind")), scope)
}

/// The scope of Kubernetes' own kinds. Any other is taken to have namespaces, as most do.
pub fn usual_scope(id: &ObjectRef) -> Scope {
    let is_known = is_built_in(id.group()) || id.group() == "apiextensions.k8s.io";
    if is_known && CLUSTER_KINDS.split(' ').any(|kind| kind == id.kind) {
        Scope::Cluster
    } else {
        Scope::Namespaced
    }
}
