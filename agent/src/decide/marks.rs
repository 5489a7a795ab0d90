//! The labels that say whose an object is, and the annotations with which people overrule the agent.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::text;

/// The namespace of the agent that looks after the object. Watches filter on it.
pub const AGENT: &str = "pinnace/agent";
pub const DEPLOYMENT: &str = "pinnace/deployment";
pub const HOLD: &str = "pinnace/hold";
/// On a namespace: whether it was there before its bundle. This outlasts our state, and our labels.
const PREEXISTING: &str = "pinnace/preexisting";
/// On a namespace that the bundle does not declare: the deployment for which it was made.
const CREATED_FOR: &str = "pinnace/created-for";
/// On a Secret or ConfigMap that is needed to open data. The annotation names the claims, and the label is to list by.
pub const OPENS: &str = "pinnace/opens";
const HOOK_RUN: &str = "pinnace/hook-run";
pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";
const HELM_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const FLEET_HASH: &str = "objectset.rio.cattle.io/hash";
/// The labels and annotations by which Helm and Fleet know their objects. They stay, so that there is a way back.
pub const OF_PREDECESSORS: &[&str] =
    &[MANAGED_BY, HELM_RELEASE, HELM_NAMESPACE, FLEET_HASH, "objectset.rio.cattle.io/id"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner<'a> {
    Nobody,
    /// A deployment of this agent.
    Deployment(&'a str),
    /// An agent in another namespace.
    OtherAgent(&'a str),
}

pub fn mark(object: &mut Value, agent: &str, deployment: &str) {
    object["metadata"]["labels"][AGENT] = agent.into();
    object["metadata"]["labels"][DEPLOYMENT] = deployment.into();
}

/// It is watched, but belongs to no deployment.
pub fn mark_prerequisite(object: &mut Value, agent: &str) {
    object["metadata"]["labels"][AGENT] = agent.into();
}

pub fn mark_hook(object: &mut Value, agent: &str, run: &str) {
    mark_prerequisite(object, agent);
    object["metadata"]["annotations"][HOOK_RUN] = run.into();
}

pub fn agent(live: &Value) -> Option<&str> {
    live["metadata"]["labels"][AGENT].as_str()
}

pub fn hook_run(live: &Value) -> &str {
    text(&live["metadata"]["annotations"][HOOK_RUN])
}

/// Gives one declaration the ownership labels of another.
pub fn copy(from: &Value, to: &mut Value) {
    for key in [AGENT, DEPLOYMENT].into_iter().filter(|key| from["metadata"]["labels"][key].is_string()) {
        to["metadata"]["labels"][key] = from["metadata"]["labels"][key].clone();
    }
}

/// The same with the annotation that we put on a Namespace.
pub fn copy_all(from: &Value, to: &mut Value) {
    copy(from, to);
    if from["metadata"]["annotations"][PREEXISTING].is_string() {
        mark_namespace(to, is_shared(from));
    }
}

/// The namespace and the name of the release that Helm made it for.
pub fn helm_release(live: &Value) -> Option<(&str, &str)> {
    let annotations = &live["metadata"]["annotations"];
    annotations[HELM_NAMESPACE].as_str().zip(annotations[HELM_RELEASE].as_str())
}

/// A merge patch that takes our labels off, and puts on what makes Helm accept it as part of a release.
pub fn as_helms(release: &str) -> Value {
    let (namespace, name) = release.split_once('/').unwrap_or_default();
    let labels = json!({AGENT: null, DEPLOYMENT: null, MANAGED_BY: "Helm"});
    json!({"metadata": {"labels": labels, "annotations": {HELM_NAMESPACE: namespace, HELM_RELEASE: name}}})
}

pub fn is_fleets(live: &Value) -> bool {
    live["metadata"]["labels"][FLEET_HASH].is_string()
}

/// `deployment` is empty for the agent's own.
pub fn new_namespace(name: &str, deployment: &str) -> Value {
    let annotations = (!deployment.is_empty()).then(|| json!({CREATED_FOR: deployment}));
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": annotations}})
}

pub fn was_created_for(live: &Value, deployment: &str) -> bool {
    live["metadata"]["annotations"][CREATED_FOR] == deployment
}

pub fn owner<'a>(live: &'a Value, agent: &str) -> Owner<'a> {
    let labels = &live["metadata"]["labels"];
    match (text(&labels[AGENT]), text(&labels[DEPLOYMENT])) {
        ("", _) | (_, "") => Owner::Nobody,
        (other, _) if other != agent => Owner::OtherAgent(other),
        (_, deployment) => Owner::Deployment(deployment),
    }
}

pub fn mark_namespace(namespace: &mut Value, is_shared: bool) {
    namespace["metadata"]["annotations"][PREEXISTING] = is_shared.to_string().into();
}

pub fn is_shared(live: &Value) -> bool {
    live["metadata"]["annotations"][PREEXISTING] == "true"
}

pub fn opened_claims(live: &Value) -> BTreeSet<String> {
    text(&live["metadata"]["annotations"][OPENS]).split_terminator(',').map(String::from).collect()
}

pub fn mark_opened_claims(object: &mut Value, claims: &BTreeSet<String>) {
    if !claims.is_empty() {
        let names = Vec::from_iter(claims.iter().map(String::as_str));
        object["metadata"]["annotations"][OPENS] = names.join(",").into();
        object["metadata"]["labels"][OPENS] = "true".into();
    }
}

pub fn is_held(live: &Value) -> bool {
    live["metadata"]["annotations"][HOLD].as_str().is_some_and(|value| value != "false")
}

pub fn is_terminating(live: &Value) -> bool {
    live["metadata"]["deletionTimestamp"].is_string()
}
