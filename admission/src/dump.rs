//! Lets Clusters and groups apply as `kubectl get -o yaml` prints them from Fleet's management cluster.

use pinnace_crds::Kind;
use serde_json::Value;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// What later Fleets have for their own agent's pod.
const LATER_FIELDS: &[&str] = &["agentPullSecrets", "agentSchedulingCustomization", "hostNetwork"];

/// Drops what only made sense where the object came from. Returns warnings.
pub(crate) fn take_in(kind: Kind, object: &mut Value, old: Option<&Value>) -> Vec<String> {
    if !matches!(kind, Kind::Cluster | Kind::ClusterGroup) {
        return Vec::new();
    }
    if let Some(old) = old.filter(|old| is_reapplied(object, old)) {
        for key in ["uid", "resourceVersion"] {
            object["metadata"][key] = old["metadata"][key].clone();
        }
        // A box that has moved in has brought a client ID of its own.
        if old["status"]["credential"].is_object() && object["spec"].is_object() {
            object["spec"]["clientID"] = old["spec"]["clientID"].clone();
        }
    }
    let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut).filter(|_| kind == Kind::Cluster)
    else {
        return Vec::new();
    };
    let dropped = LATER_FIELDS.iter().filter(|field| spec.remove(**field).is_some());
    dropped.map(|field| format!("spec.{field} is about Fleet's own agent, and is dropped")).collect()
}

/// Whether `kubectl apply` has sent a file that has another server's UID in it.
fn is_reapplied(object: &Value, old: &Value) -> bool {
    let (metadata, uid) = (&object["metadata"], &object["metadata"]["uid"]);
    let file = metadata["annotations"][LAST_APPLIED]
        .as_str()
        .and_then(|json| serde_json::from_str::<Value>(json).ok());
    uid.is_string()
        && *uid != old["metadata"]["uid"]
        && file.is_some_and(|file| file["metadata"]["uid"] == *uid)
}
