//! Which hooks run when, what may stand in their way, and when they are done.

use pinnace_crds::ObjectRef;
use pinnace_render::{Event, Hook};
use serde_json::Value;

use super::marks::{self, Owner};
use super::policy::Policy;
use super::{order, readiness};
use crate::state::{HookEntry, Operation, Step, Verb};

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Running,
    /// What an earlier run left under its name is still being deleted.
    Clearing,
    Blocked(String),
    Succeeded,
    Failed(String),
}

/// What an object is that already has a hook's name.
#[derive(Debug, PartialEq)]
pub enum Obstacle {
    /// The hook is applied over it.
    None,
    /// It does for the hook as it is.
    Serves,
    /// It must be deleted first.
    Leftover,
    Foreign(String),
}

pub fn event(operation: &Operation) -> Option<Event> {
    let (before, after) = match operation.verb {
        Verb::Install => (Event::PreInstall, Event::PostInstall),
        Verb::Upgrade => (Event::PreUpgrade, Event::PostUpgrade),
        Verb::Rollback => (Event::PreRollback, Event::PostRollback),
        Verb::Delete => (Event::PreDelete, Event::PostDelete),
    };
    match operation.step {
        Step::HooksBefore => Some(before),
        Step::Objects => None,
        Step::HooksAfter => Some(after),
    }
}

/// By weight, then by kind so that a Job finds its account, then by name.
pub fn in_order(hooks: &[HookEntry], event: Event) -> Vec<HookEntry> {
    let mut hooks: Vec<_> =
        hooks.iter().filter(|entry| entry.hook.events.contains(&event)).cloned().collect();
    hooks.sort_by_cached_key(|entry| {
        (entry.hook.weight, is_awaited(&entry.id), order::stage(&entry.id), entry.id.name.clone())
    });
    hooks
}

/// Any other hook is done once it exists.
pub fn is_awaited(id: &ObjectRef) -> bool {
    matches!((id.group(), id.kind.as_str()), ("batch", "Job") | ("", "Pod"))
}

pub fn outcome(id: &ObjectRef, live: &Value) -> Outcome {
    let phase = &live["status"]["phase"];
    match readiness::job_failure(live, &[]) {
        _ if !is_awaited(id) => Outcome::Succeeded,
        Some(why) => Outcome::Failed(why),
        None if phase == "Failed" => Outcome::Failed("its phase is Failed".into()),
        None if phase == "Succeeded" || readiness::is_finished_job(live) => Outcome::Succeeded,
        None => Outcome::Running,
    }
}

/// A delete policy does not reach what holds data.
pub fn may_delete(id: &ObjectRef, policy: &Policy) -> bool {
    !order::is_crd(id)
        && !order::is_namespace(id)
        && !order::is_default_account(id)
        && (policy.delete_data || !order::holds_data(id))
}

pub fn obstacle(entry: &HookEntry, live: &Value, agent: &str, deployment: &str, policy: &Policy) -> Obstacle {
    let id = &entry.id;
    match marks::owner(live, agent) {
        Owner::Deployment(owner) if owner == deployment && !is_awaited(id) => Obstacle::Serves,
        Owner::Deployment(_) if order::is_namespace(id) => Obstacle::Serves,
        Owner::Deployment(owner) => {
            Obstacle::Foreign(format!("bundle {owner} has an ordinary object of that name"))
        }
        Owner::OtherAgent(other) => {
            Obstacle::Foreign(format!("it belongs to the agent in namespace {other}"))
        }
        Owner::Nobody if marks::is_held(live) => {
            Obstacle::Foreign(format!("the annotation {} protects what has its name", marks::HOLD))
        }
        Owner::Nobody if marks::is_terminating(live) => Obstacle::Leftover,
        Owner::Nobody if !Hook::is_on(live) && !may_delete(id, policy) => Obstacle::Serves,
        Owner::Nobody if !Hook::is_on(live) && !policy.take_ownership => Obstacle::Foreign(
            "an object of that name exists and is no hook; to replace it, set helm.takeOwnership: true"
                .into(),
        ),
        // A Job that has run cannot run again in place.
        Owner::Nobody if may_delete(id, policy) && (entry.hook.delete_before || is_awaited(id)) => {
            Obstacle::Leftover
        }
        Owner::Nobody => Obstacle::None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn entry(kind: &str, name: &str, weight: i64) -> HookEntry {
        let api_version = if kind == "Job" { "batch/v1" } else { "v1" }.into();
        let hook = Hook { events: vec![Event::PreInstall], weight, delete_before: true, ..Hook::default() };
        HookEntry {
            id: ObjectRef { api_version, kind: kind.into(), name: name.into(), ..ObjectRef::default() },
            line: 0,
            hook,
        }
    }

    #[test]
    fn hooks_go_by_weight_then_kind_then_name() {
        let hooks = [
            entry("Job", "b", 0),
            entry("Secret", "late", 10),
            entry("Job", "a", 0),
            entry("Secret", "z", 0),
            entry("Job", "early", -1),
        ];
        let names: Vec<_> =
            in_order(&hooks, Event::PreInstall).into_iter().map(|entry| entry.id.name).collect();
        assert_eq!(names, ["early", "z", "a", "b", "late"]);
        assert_eq!(in_order(&hooks, Event::PreDelete), []);
    }

    #[test]
    fn a_hook_deletes_only_an_earlier_hook_that_holds_no_data() {
        let (foreign, earlier, mut others) =
            (json!({}), json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install"}}}), json!({}));
        marks::mark(&mut others, "agent", "other");
        let judge = |kind, live| obstacle(&entry(kind, "x", 0), live, "agent", "app", &Policy::default());
        assert_eq!(judge("Secret", &earlier), Obstacle::Leftover);
        assert_eq!(judge("PersistentVolumeClaim", &earlier), Obstacle::None);
        assert_eq!(judge("Namespace", &foreign), Obstacle::Serves);
        assert!(matches!(
            [judge("Secret", &foreign), judge("Secret", &others)],
            [Obstacle::Foreign(_), Obstacle::Foreign(_)]
        ));
    }
}
