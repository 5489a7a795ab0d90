//! Whether a live object is ready: by its kind's own counts where we know them, and by its conditions.

use pinnace_crds::StringMap;
use serde_json::Value;

use super::{items, marks, text};

/// Conditions that mean failure when false, and progress when unknown.
const MILESTONES: &str = "AbleToScale Active AddonDeploy AgentDeployed BackingNamespaceCreated Built CertsGenerated ConfigOK Created \
    CreatorMadeOwner DefaultNamespaceAssigned DefaultNetworkPolicyCreated DefaultProjectCreated Deployed DockerProvisioned Downloaded \
    Drained etcd Inactive InitialRolesPopulated Initialized Installed NodesCreated Pending PodScheduled Processed Provisioned Reconciled \
    Refreshed Registered Removed RunCompleted Saved ScalingActive Updated Updating Upgraded Waiting";

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Health {
    #[default]
    Ready,
    InProgress(String),
    Failing(String),
}

pub fn is_finished_job(live: &Value) -> bool {
    let ends = |condition: &Value| {
        condition["status"] == "True" && matches!(text(&condition["type"]), "Complete" | "Failed")
    };
    live["apiVersion"] == "batch/v1" && items(&live["status"]["conditions"]).iter().any(ends)
}

/// Why a Job failed. Unlike its health, this can still be read while it is being deleted.
pub fn job_failure(live: &Value, ignored_conditions: &[StringMap]) -> Option<String> {
    if !is_finished_job(live) {
        return None;
    }
    conditions(live, ignored_conditions)
        .map(|condition| of_condition(("batch/v1", "Job"), condition))
        .find_map(|health| if let Health::Failing(why) = health { Some(why) } else { None })
}

fn conditions<'a>(live: &'a Value, ignored: &'a [StringMap]) -> impl Iterator<Item = &'a Value> {
    let is_ignored = |condition: &Value| {
        ignored.iter().any(|entry| entry.iter().all(|(field, value)| condition[field] == *value))
    };
    items(&live["status"]["conditions"]).iter().filter(move |condition| !is_ignored(condition))
}

pub fn health(live: &Value, ignored_conditions: &[StringMap]) -> Health {
    let (status, kind) = (&live["status"], (text(&live["apiVersion"]), text(&live["kind"])));
    if marks::is_terminating(live) {
        return Health::InProgress("it is being deleted".into());
    }
    // Whatever else the status says is then about an earlier spec.
    let must_observe = kind.0 == "apps/v1" && kind.1 != "ControllerRevision";
    if status["observedGeneration"]
        .as_i64()
        .map_or(must_observe, |observed| live["metadata"]["generation"].as_i64() > Some(observed))
    {
        return Health::InProgress("its controller has not seen this version yet".into());
    }
    if kind == ("v1", "Pod") && status["phase"] == "Succeeded" {
        return Health::Ready;
    }
    let conditions = conditions(live, ignored_conditions);
    // The first of the worst, since counts say more than conditions do.
    conditions.map(|condition| of_condition(kind, condition)).fold(of_kind(kind, live), |worst, next| match (
        &worst, &next,
    ) {
        (Health::Ready, _) | (Health::InProgress(_), Health::Failing(_)) => next,
        _ => worst,
    })
}

fn of_condition(kind: (&str, &str), condition: &Value) -> Health {
    let (aspect, status) = (text(&condition["type"]), text(&condition["status"]));
    let message = || match [&condition["message"], &condition["reason"]]
        .map(text)
        .into_iter()
        .find(|said| !said.is_empty())
    {
        Some(said) => format!("{aspect} is {status}: {said}"),
        None => format!("{aspect} is {status}"),
    };
    let is_milestone = MILESTONES.split_whitespace().any(|milestone| milestone == aspect);
    let fails =
        match (kind, aspect, status) {
            (("apps/v1", _), "ReplicaFailure", "True")
            | (("apps/v1", "Deployment"), "Progressing", "False") => true,
            ((_, "CustomResourceDefinition"), "NamesAccepted", "False")
            | (_, "Failed" | "Stalled", "True") => true,
            _ => condition["reason"] == "Error" || is_milestone && status == "False",
        };
    match (aspect, status) {
        _ if fails => Health::Failing(message()),
        ("Ready" | "Available" | "Completed", "False" | "Unknown") | ("Reconciling", "True") => {
            Health::InProgress(message())
        }
        (_, "Unknown") if is_milestone => Health::InProgress(message()),
        _ => Health::Ready,
    }
}

fn of_kind(kind: (&str, &str), live: &Value) -> Health {
    let (spec, status) = (&live["spec"], &live["status"]);
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let replicas = spec["replicas"].as_i64().unwrap_or(1);
    let short = |field: &str, wanted: i64, what: &str| {
        (count(field) < wanted).then(|| format!("{} of {wanted} {what}", count(field)))
    };
    let surplus = || {
        (count("replicas") > replicas)
            .then(|| format!("{} old replicas are still there", count("replicas") - replicas))
    };
    let updates_itself = spec["updateStrategy"]["type"] != "OnDelete";
    let waiting = match kind {
        ("apps/v1", "Deployment") => short("updatedReplicas", replicas, "replicas are updated")
            .or_else(|| short("availableReplicas", replicas, "replicas are available"))
            .or_else(surplus),
        ("apps/v1", "StatefulSet") => {
            let held_back = spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
            let outdated =
                short("updatedReplicas", replicas.saturating_sub(held_back), "replicas are updated")
                    .filter(|_| updates_itself);
            short("readyReplicas", replicas, "replicas are ready").or(outdated).or_else(surplus)
        }
        ("apps/v1", "DaemonSet") => {
            short("updatedNumberScheduled", count("desiredNumberScheduled"), "pods are updated")
                .filter(|_| updates_itself)
                .or_else(|| short("numberAvailable", count("desiredNumberScheduled"), "pods are available"))
        }
        ("apps/v1", "ReplicaSet") | ("v1", "ReplicationController") => {
            short("availableReplicas", replicas, "replicas are available").or_else(surplus)
        }
        // As under Fleet, a Job that is running counts as ready.
        ("batch/v1", "Job") => {
            (status["startTime"].is_null() && spec["suspend"] != true && !is_finished_job(live))
                .then(|| "it has not started".into())
        }
        ("v1", "Pod") if status["phase"] == "Failed" => return Health::Failing("it has failed".into()),
        ("v1", "Pod") => {
            let stuck = items(&status["containerStatuses"])
                .iter()
                .find_map(|container| container["state"]["waiting"]["reason"].as_str());
            stuck
                .map(|reason| format!("a container is waiting: {reason}"))
                .or_else(|| (status["phase"] != "Running").then(|| "it is not running yet".into()))
        }
        ("v1", "PersistentVolumeClaim") => {
            (status["phase"] != "Bound").then(|| "it is not bound to a volume".into())
        }
        ("v1", "Service") => (spec["type"] == "LoadBalancer"
            && items(&status["loadBalancer"]["ingress"]).is_empty())
        .then(|| "its load balancer has no address".into()),
        ("apiextensions.k8s.io/v1", _) => (!is_established(live)).then(|| "it is not established yet".into()),
        _ => None,
    };
    waiting.map_or(Health::Ready, Health::InProgress)
}

pub fn is_established(crd: &Value) -> bool {
    items(&crd["status"]["conditions"])
        .iter()
        .any(|condition| condition["type"] == "Established" && condition["status"] == "True")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(kind: &str, spec: Value, status: Value, ignored: Value) -> String {
        let (api_version, kind) = kind.split_once(' ').unwrap();
        let live = json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status});
        format!("{:?}", health(&live, &serde_json::from_value::<Vec<_>>(ignored).unwrap()))
    }

    #[test]
    fn workloads_are_judged_by_their_counts() {
        let rollout = |total: i64, updated: i64, up: i64| json!({"observedGeneration": 2, "replicas": total, "updatedReplicas": updated, "availableReplicas": up, "readyReplicas": up});
        let two = json!({"replicas": 2});
        for (kind, spec, status, expected) in [
            ("apps/v1 Deployment", two.clone(), json!({}), "has not seen"),
            ("apps/v1 Deployment", two.clone(), rollout(2, 1, 2), "1 of 2 replicas are updated"),
            ("apps/v1 Deployment", two.clone(), rollout(2, 2, 1), "1 of 2 replicas are available"),
            ("apps/v1 Deployment", two.clone(), rollout(3, 2, 2), "1 old replicas"),
            ("apps/v1 Deployment", two.clone(), rollout(2, 2, 2), "Ready"),
            ("apps/v1 StatefulSet", two, rollout(2, 1, 2), "1 of 2 replicas are updated"),
            (
                "apps/v1 StatefulSet",
                json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}}),
                rollout(2, 1, 2),
                "Ready",
            ),
            (
                "apps/v1 DaemonSet",
                json!({}),
                json!({"observedGeneration": 2, "desiredNumberScheduled": 1, "updatedNumberScheduled": 1}),
                "0 of 1 pods",
            ),
            ("batch/v1 Job", json!({}), json!({"startTime": "then"}), "Ready"),
            (
                "v1 Pod",
                json!({}),
                json!({"phase": "Succeeded", "conditions": [{"type": "Ready", "status": "False"}]}),
                "Ready",
            ),
            ("v1 Service", json!({"type": "LoadBalancer"}), json!({}), "no address"),
            ("v1 PersistentVolumeClaim", json!({}), json!({"phase": "Pending"}), "not bound"),
        ] {
            let found = verdict(kind, spec, status, json!([]));
            assert!(found == expected || expected != "Ready" && found.contains(expected), "{kind}: {found}");
        }
    }

    #[test]
    fn an_ignored_condition_is_no_failure_of_a_job() {
        let job = json!({"apiVersion": "batch/v1", "status": {"conditions": [{"type": "Failed", "status": "True"}]}});
        let ignored = [StringMap::from([("type".into(), "Failed".into())])];
        assert_eq!((job_failure(&job, &[]).is_some(), job_failure(&job, &ignored)), (true, None));
    }

    #[test]
    fn custom_resources_are_judged_by_their_conditions() {
        for (aspect, status, reason, expected) in [
            ("Ready", "True", "", "Ready"),
            ("Ready", "False", "", "InProgress"),
            ("Reconciling", "True", "", "InProgress"),
            ("Provisioned", "Unknown", "", "InProgress"),
            ("Provisioned", "False", "", "Failing"),
            ("Stalled", "True", "", "Failing"),
            ("Anything", "True", "Error", "Failing"),
            ("Anything", "False", "", "Ready"),
        ] {
            let status = json!({"conditions": [{"type": aspect, "status": status, "reason": reason}]});
            assert!(
                verdict("x.io/v1 Thing", json!({}), status.clone(), json!([{"type": "Other"}]))
                    .starts_with(expected),
                "{status}"
            );
            assert_eq!(verdict("x.io/v1 Thing", json!({}), status, json!([{"type": aspect}])), "Ready");
        }
        assert!(
            verdict("x.io/v1 Thing", json!({}), json!({"observedGeneration": 1}), json!([]))
                .starts_with("InProgress")
        );
    }
}
