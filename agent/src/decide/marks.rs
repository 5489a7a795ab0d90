//! The labels that say whose an object is, and the annotations with which people overrule the agent.

use serde_json::Value;

use super::text;

/// The namespace of the agent that looks after the object. Watches filter on it.
pub const AGENT: &str = "pinnace/agent";
pub const DEPLOYMENT: &str = "pinnace/deployment";
pub const HOLD: &str = "pinnace/hold";
/// On a namespace: whether it was there before its bundle. This outlasts our state, and our labels.
const PREEXISTING: &str = "pinnace/preexisting";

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

pub fn is_held(live: &Value) -> bool {
    live["metadata"]["annotations"][HOLD].as_str().is_some_and(|value| value != "false")
}

pub fn is_terminating(live: &Value) -> bool {
    live["metadata"]["deletionTimestamp"].is_string()
}
