//! Finds a Fleet controller that runs in the management cluster. Two would fight over every status, and deploy twice.

use pinnace_store::{now, read_time};
use serde_json::Value;

use super::Result;
use super::api::Api;

const DEPLOYMENTS: [&str; 2] = ["fleet-controller", "gitjob"];
/// They show one that runs outside the cluster too.
const LEASES: [&str; 4] = [
    "fleet-agentmanagement-lock",
    "fleet-controller-leader-election-shard",
    "fleet-controller-lock",
    "fleet-gitops-leader-election-shard",
];

/// Why this cluster is not to be followed, if so.
pub(super) async fn find(api: &Api) -> Result<Option<String>> {
    if api.version().await?.contains("pinnace") {
        return Ok(Some("this is a Pinnace upstream, and not a Kubernetes cluster".into()));
    }
    let place = |object: &Value| object["metadata"]["namespace"].as_str().unwrap_or_default().to_owned();
    for name in DEPLOYMENTS {
        let runs =
            |it: &&Value| [&it["spec"], &it["status"]].iter().any(|part| part["replicas"].as_i64() > Some(0));
        if let Some(namespace) =
            api.named(["apps", "v1", "deployments"], name).await?.iter().find(runs).map(place)
        {
            return Ok(Some(format!(
                "Fleet's controller runs there; stop it first, with `kubectl -n {namespace} scale deployment --all --replicas 0`"
            )));
        }
    }
    for name in LEASES {
        let leases = api.named(["coordination.k8s.io", "v1", "leases"], name).await?;
        if let Some(namespace) = leases.iter().find(|lease| is_held(&lease["spec"], now())).map(place) {
            return Ok(Some(format!(
                "Fleet's controller holds the Lease {namespace}/{name} there; stop it first"
            )));
        }
    }
    Ok(None)
}

fn is_held(lease: &Value, now: i64) -> bool {
    let renewed = lease["renewTime"].as_str().and_then(read_time).unwrap_or(0);
    lease["holderIdentity"].as_str().is_some_and(|holder| !holder.is_empty())
        && renewed.saturating_add(lease["leaseDurationSeconds"].as_i64().unwrap_or(0)) >= now
}
