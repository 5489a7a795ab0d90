//! When a workload's replica count is an autoscaler's business and not ours.

use pinnace_crds::ObjectRef;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    min: i64,
    max: i64,
}

impl Bounds {
    pub fn allow(self, replicas: i64) -> bool {
        (self.min..=self.max).contains(&replicas)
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
