//! What is left in place when a bundle drops it, as far as the object itself and the options say.

use pinnace_crds::ObjectRef;
use serde_json::Value;

/// What the options let go.
pub struct Leave {
    /// False for a removal with `keepResources`.
    pub anything: bool,
    pub data: bool,
    pub crds: bool,
}

pub fn holds_data(id: &ObjectRef) -> bool {
    matches!((id.group(), id.kind.as_str()), ("", "Namespace" | "PersistentVolumeClaim" | "PersistentVolume"))
}

pub fn reason_to_keep(id: &ObjectRef, object: &Value, leave: Leave) -> Option<&'static str> {
    let metadata = &object["metadata"];
    let reasons = [
        (!leave.anything, "the bundle sets keepResources"),
        (
            metadata["annotations"]["helm.sh/resource-policy"] == "keep",
            "it has the annotation helm.sh/resource-policy: keep",
        ),
        (
            metadata["labels"]["objectset.rio.cattle.io/prune"] == "false",
            "it has the label objectset.rio.cattle.io/prune: false",
        ),
        (holds_data(id) && !leave.data, "it may hold data, and the bundle does not set deleteDataResources"),
        (
            id.is_crd() && !leave.crds,
            "its resources would go with it, and the bundle does not set deleteCRDResources",
        ),
    ];
    reasons.into_iter().find(|(holds, _)| *holds).map(|(_, reason)| reason)
}
