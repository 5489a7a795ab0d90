//! What becomes of a live object that its deployment no longer declares.

use pinnace_crds::ObjectRef;
use pinnace_render::{Leave, ObjectKey};
use serde_json::Value;

use super::claims::Claims;
use super::fields::Ownership;
use super::marks::{self, Owner};
use super::order;
use super::policy::Policy;

#[derive(Debug, PartialEq)]
pub enum Fate {
    Delete,
    /// Leave it in place for good, and say why.
    Keep(String),
    Wait(String),
    /// It is someone else's, so there is nothing to do or to say.
    Forget,
}

pub struct Dropping<'a> {
    pub agent: &'a str,
    pub deployment: &'a str,
    pub policy: &'a Policy,
    /// The whole deployment goes, and not just this object.
    pub is_removal: bool,
    /// A rollback drops it, and it holds data or the version that is undone had found it in place.
    pub is_spared: bool,
    pub claims: &'a Claims,
    /// What any deployment has left in place, if that is known in full.
    pub kept: Option<&'a [ObjectKey]>,
    /// What this one has dropped in earlier stages, and could not deal with yet.
    pub undecided: &'a [ObjectKey],
}

impl Dropping<'_> {
    pub fn fate(&self, id: &ObjectRef, live: &Value) -> Fate {
        match marks::owner(live, self.agent) {
            Owner::Deployment(owner) if owner == self.deployment => {}
            Owner::Nobody if !marks::hook_run(live).is_empty() => return Fate::Forget,
            Owner::Nobody if Ownership::of(live).was_ever_ours() => {
                return Fate::Keep(
                    self.reason_to_keep(id, live).unwrap_or("its ownership labels were removed").into(),
                );
            }
            Owner::Nobody
                if self.is_removal
                    && self.policy.delete_namespace
                    && order::is_namespace(id)
                    && id.name == self.policy.namespace =>
            {
                if !marks::was_created_for(live, self.deployment) {
                    return Fate::Keep(
                        "it was not created for the bundle, so deleteNamespace does not apply".into(),
                    );
                }
            }
            _ => return Fate::Forget,
        }
        if let Some(why) = self.claims.reason_to_wait(self.deployment) {
            return Fate::Wait(why);
        }
        if let Some(other) = self.claims.wanted_by_other(self.deployment, &ObjectKey::of(id)) {
            return Fate::Wait(format!("bundle {other} is to take it over"));
        }
        match self.reason_to_keep(id, live) {
            Some(reason) => Fate::Keep(reason.into()),
            None if self.undecided.iter().any(|key| takes_along(id, live, key)) => {
                Fate::Wait("objects that would go with it must be dealt with first".into())
            }
            None => Fate::Delete,
        }
    }

    fn reason_to_keep(&self, id: &ObjectRef, live: &Value) -> Option<&'static str> {
        let Policy { keep_resources, delete_data: data, delete_crds: crds, .. } = *self.policy;
        let leave = Leave { anything: !self.is_removal || !keep_resources, data, crds };
        let goes_along = |key: &ObjectKey| takes_along(id, live, key);
        let is_occupied = || {
            self.claims.is_in_use(self.deployment, goes_along)
                || self.kept.is_none_or(|kept| kept.iter().any(goes_along))
        };
        let reasons = [
            (marks::is_held(live), "it has the annotation pinnace/hold"),
            (self.claims.is_prerequisite(&ObjectKey::of(id)), "a chart has it in its crds/ folder"),
            (order::is_default_account(id), "pods that are not the bundle's may be using it"),
            (marks::is_shared(live), "it was there before the bundle, which does not set helm.takeOwnership"),
            (
                order::is_namespace(id) && (id.name == self.agent || is_occupied()),
                "it holds objects that are kept, or that a bundle or the agent has",
            ),
            (id.is_crd() && is_occupied(), "resources of its kind are kept, or a bundle has them"),
            (self.is_spared, "a rollback deletes only what the failed version created, and no data"),
        ];
        (self.policy.is_own.then_some("the agent never deletes a part of itself"))
            .or(pinnace_render::reason_to_keep(id, live, leave))
            .or(reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason)))
    }
}

/// Whether deleting this Namespace or CRD would delete the other object too.
fn takes_along(id: &ObjectRef, live: &Value, other: &ObjectKey) -> bool {
    let [group, kind, namespace] = other.place();
    order::is_namespace(id) && namespace == id.name
        || id.is_crd() && live["spec"]["group"] == group && live["spec"]["names"]["kind"] == kind
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fate(kind: &str, owner: (&str, &str), policy: Policy, is_removal: bool, wanted: ObjectKey) -> Fate {
        let id = ObjectRef {
            api_version: "v1".into(),
            kind: kind.into(),
            namespace: String::new(),
            name: "x".into(),
        };
        let (mut live, mut claims) = (json!({}), Claims::default());
        marks::mark(&mut live, owner.0, owner.1);
        claims.want("other", [wanted].into(), Vec::new());
        Dropping {
            agent: "agent",
            deployment: "app",
            policy: &policy,
            is_removal,
            is_spared: false,
            claims: &claims,
            kept: Some(&[]),
            undecided: &[],
        }
        .fate(&id, &live)
    }

    #[test]
    fn only_what_is_surely_ours_and_unwanted_is_deleted() {
        let key = |namespace: &str, name: &str| ObjectKey::new("", "Pod", namespace, name);
        let (ours, plain) = (("agent", "app"), Policy::default);
        let (keeping, daring) =
            (|| Policy { keep_resources: true, ..plain() }, || Policy { delete_data: true, ..plain() });
        assert_eq!(fate("Pod", ours, plain(), false, key("", "y")), Fate::Delete);
        for owner in [("agent", "other"), ("another-agent", "app"), ("", "")] {
            assert_eq!(fate("Pod", owner, plain(), false, key("", "y")), Fate::Forget);
        }
        assert!(matches!(fate("Pod", ours, plain(), false, key("", "x")), Fate::Wait(_)));
        assert_eq!(fate("Pod", ours, keeping(), false, key("", "y")), Fate::Delete);
        assert!(matches!(fate("Pod", ours, keeping(), true, key("", "y")), Fate::Keep(_)));
        assert!(matches!(fate("Namespace", ours, plain(), true, key("", "y")), Fate::Keep(_)));
        assert_eq!(fate("Namespace", ours, daring(), true, key("", "y")), Fate::Delete);
        assert!(matches!(fate("Namespace", ours, daring(), true, key("x", "y")), Fate::Keep(_)));
    }

    #[test]
    fn a_namespace_outlasts_whatever_in_it_is_kept_undecided_or_unknown() {
        let id = ObjectRef {
            api_version: "v1".into(),
            kind: "Namespace".into(),
            name: "x".into(),
            ..ObjectRef::default()
        };
        let (mut live, policy, claims) =
            (json!({}), Policy { delete_data: true, ..Policy::default() }, Claims::default());
        marks::mark(&mut live, "agent", "app");
        let (inside, outside) =
            ([ObjectKey::new("", "Pod", "x", "p")], [ObjectKey::new("", "Pod", "y", "p")]);
        let fate = |kept, undecided| {
            Dropping {
                agent: "agent",
                deployment: "app",
                policy: &policy,
                is_removal: true,
                is_spared: false,
                claims: &claims,
                kept,
                undecided,
            }
            .fate(&id, &live)
        };
        assert_eq!(fate(Some(&outside), &outside), Fate::Delete);
        assert!(matches!(fate(Some(&outside), &inside), Fate::Wait(_)));
        assert!(matches!(fate(Some(&inside), &outside), Fate::Keep(_)));
        assert!(matches!(fate(None, &outside), Fate::Keep(_)));
    }
}
