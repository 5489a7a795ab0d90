//! When a workload's replica count is an autoscaler's business and not ours.

use pinnace_crds::ObjectRef;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fields::Ownership;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    min: i64,
    max: i64,
}

fn count(object: &Value) -> Option<i64> {
    object["spec"]["replicas"].as_i64()
}

pub fn differ(declared: &Value, live: &Value) -> bool {
    count(declared).zip(count(live)).is_some_and(|(declared, running)| declared != running)
}

/// Leaves `replicas` out of `declared` where an autoscaler decides it. An apply resets a field that it
/// drops, so whenever it is left out we let go of it first.
pub fn spare(
    id: &ObjectRef,
    declared: &mut Value,
    live: &Value,
    bounds: Option<Bounds>,
    ownership: &mut Ownership<'_>,
) {
    let Some(running) = count(live) else { return };
    let is_spared = match count(declared) {
        Some(_) => bounds.is_some_and(|Bounds { min, max }| (min..=max).contains(&running)),
        None => id.group() == "apps" || bounds.is_some(),
    };
    if is_spared {
        declared.get_mut("spec").and_then(Value::as_object_mut).map(|spec| spec.remove("replicas"));
        ownership.give_up(&["f:spec", "f:replicas"]);
    }
}

pub fn is_autoscaler(id: &ObjectRef) -> bool {
    matches!(
        (id.group(), id.kind.as_str()),
        ("autoscaling", "HorizontalPodAutoscaler") | ("keda.sh", "ScaledObject")
    )
}

/// The bounds that this autoscaler sets for the workload, if that is its target.
pub fn bounds(autoscaler: &Value, workload: &ObjectRef) -> Option<Bounds> {
    let (spec, target) = (&autoscaler["spec"], &autoscaler["spec"]["scaleTargetRef"]);
    let is_target = autoscaler["metadata"]["namespace"] == workload.namespace
        && target["name"] == workload.name
        && target["kind"].as_str().unwrap_or("Deployment") == workload.kind;
    let number = |field: &str, default: i64| spec[field].as_i64().unwrap_or(default);
    is_target.then(|| match autoscaler["kind"].as_str() {
        Some("ScaledObject") => Bounds {
            min: number("idleReplicaCount", number("minReplicaCount", 0)),
            max: number("maxReplicaCount", 100),
        },
        _ => Bounds { min: number("minReplicas", 1), max: number("maxReplicas", 1) },
    })
}
