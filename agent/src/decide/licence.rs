//! What the agent may do to a live object: take it over, repair it, or strip it of additions.

use std::fmt;

use pinnace_crds::ObjectRef;
use serde_json::Value;
use tokio::time::Instant;

use super::fields::Ownership;
use super::marks::{self, Owner};
use super::order;
use super::pace::Pace;
use super::policy::Policy;
use crate::state::Entry;

/// How an object that exists comes to be a deployment's.
#[derive(Debug, PartialEq)]
pub enum Adoption {
    /// This agent made it, or has adopted it before.
    Ours,
    /// It becomes ours, with the fields of the tool that made it.
    Take,
    /// A namespace that we did not make: we add to it, and never delete it.
    Share,
    Refuse,
}

/// `is_entitled` says that the object is the deployment's whoever wrote it last: the version before had it, or the
/// adopted Helm release has.
pub fn adoption(id: &ObjectRef, live: &Value, agent: &str, policy: &Policy, is_entitled: bool) -> Adoption {
    let is_foreign = marks::owner(live, agent) == Owner::Nobody && !Ownership::of(live).was_ever_ours();
    if order::is_namespace(id) {
        let is_shared = (is_foreign || marks::is_shared(live)) && !policy.take_ownership;
        return if is_shared { Adoption::Share } else { Adoption::Ours };
    }
    match is_foreign {
        false => Adoption::Ours,
        true if order::is_default_account(id) => Adoption::Ours,
        true if !is_entitled && !policy.take_ownership => Adoption::Refuse,
        true => Adoption::Take,
    }
}

/// Whether it may be sent without a look first. That rests on the server's check of versions, which an aggregated API may lack.
pub fn may_create_unseen(entry: &Entry) -> bool {
    let is_built_in = matches!(
        entry.id.group(),
        "" | "apps" | "autoscaling" | "batch" | "networking.k8s.io" | "policy" | "rbac.authorization.k8s.io"
    );
    let may_exist = entry.is_applied || entry.is_inherited || entry.is_superseded || entry.is_prerequisite;
    is_built_in && !may_exist && !order::is_namespace(&entry.id)
}

/// Whether what others added is removed. A namespace's labels guard all that is in it, so never there.
pub fn strips_additions(id: &ObjectRef, live: &Value, policy: &Policy) -> bool {
    policy.force && policy.repair && !marks::is_held(live) && !order::is_namespace(id)
}

/// The same, when a new release is applied.
pub fn replaces(id: &ObjectRef, live: &Value, policy: &Policy) -> bool {
    strips_additions(id, live, policy) || policy.replace && !marks::is_held(live) && !order::is_namespace(id)
}

/// Why drift is left as it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restraint {
    Held,
    ReportOnly,
    BackingOff { until: Instant },
}

/// A new version resets drift even where that is only reported, but not on a held object.
pub fn restraint(
    live: Option<&Value>,
    policy: &Policy,
    is_redeployed: bool,
    pace: Pace,
    now: Instant,
) -> Option<Restraint> {
    if live.is_some_and(marks::is_held) {
        Some(Restraint::Held)
    } else if is_redeployed {
        None
    } else if !policy.repair {
        Some(Restraint::ReportOnly)
    } else {
        pace.not_before(now).map(|until| Restraint::BackingOff { until })
    }
}

impl fmt::Display for Restraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Held => write!(f, "the annotation {} suspends its repair", marks::HOLD),
            Self::ReportOnly => {
                f.write_str("drift is only reported, unless the bundle sets correctDrift.enabled: true")
            }
            Self::BackingOff { .. } => f.write_str("repair is backing off, as it keeps being undone"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_version_takes_an_object_unasked() {
        let (foreign, mut ours, mut shared) = (json!({}), json!({}), json!({}));
        marks::mark(&mut ours, "agent", "another");
        marks::mark(&mut shared, "agent", "app");
        marks::mark_namespace(&mut shared, true);
        for (kind, live, take_ownership, is_entitled, expected) in [
            ("Pod", &foreign, false, false, Adoption::Refuse),
            ("Pod", &foreign, true, false, Adoption::Take),
            ("Pod", &foreign, false, true, Adoption::Take),
            ("Pod", &ours, false, false, Adoption::Ours),
            ("Namespace", &foreign, false, true, Adoption::Share),
            ("Namespace", &shared, false, true, Adoption::Share),
            ("Namespace", &shared, true, true, Adoption::Ours),
        ] {
            let id = ObjectRef { api_version: "v1".into(), kind: kind.into(), ..ObjectRef::default() };
            assert_eq!(
                adoption(&id, live, "agent", &Policy { take_ownership, ..Policy::default() }, is_entitled),
                expected,
                "{kind} {live}"
            );
        }
    }
}
