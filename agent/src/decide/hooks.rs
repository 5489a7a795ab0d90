//! Which hooks run when, what may stand in their way, and when they are done.

use std::fmt;

use pinnace_crds::ObjectRef;
use pinnace_render::{Event, Hook};
use serde_json::Value;

use super::marks::{self, Owner};
use super::policy::Policy;
use super::{items, order, readiness};
use crate::state::{HookEntry, Operation, Step, Verb};

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Running,
    /// A Job that has not got a pod, as when its account is missing.
    Podless,
    /// Something else has its name for now.
    Queued(String),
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
    /// It is another run, which must end first.
    Busy(String),
    Foreign(String),
}

/// What a hook's object says of the run that made it.
#[derive(Debug, PartialEq)]
pub struct Tag {
    pub deployment: String,
    pub force_sync_generation: i64,
    pub run: String,
}

impl Tag {
    fn on(live: &Value) -> Option<Self> {
        let mut parts = marks::hook_run(live).split('/');
        Some(Self {
            deployment: parts.next()?.into(),
            force_sync_generation: parts.next()?.parse().ok()?,
            run: parts.next()?.into(),
        })
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.deployment, self.force_sync_generation, self.run)
    }
}

/// One hook that is due.
pub struct Situation<'a> {
    pub agent: &'a str,
    pub tag: Tag,
    pub policy: &'a Policy,
    pub entry: &'a HookEntry,
    /// Its release has an ordinary object of the same name.
    pub is_also_declared: bool,
    /// The deployments that are at a hook of this name now.
    pub awaited_by: Vec<String>,
    /// Another deployment has a hook of this name in its present step, and may need it yet.
    pub is_shared: bool,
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
        None if id.kind == "Job"
            && ["active", "succeeded", "failed"]
                .iter()
                .all(|count| live["status"][count].as_i64().unwrap_or(0) == 0) =>
        {
            Outcome::Podless
        }
        None => Outcome::Running,
    }
}

/// Whether a pod is doing something, and not just waiting for an image or a restart.
pub fn is_at_work(pod: &Value) -> bool {
    let status = &pod["status"];
    let mut containers =
        items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"])).peekable();
    if containers.peek().is_none() {
        status["phase"] == "Running"
    } else {
        containers.any(|it| it["state"]["running"].is_object())
    }
}

/// A delete policy does not reach what holds data.
pub fn may_delete(id: &ObjectRef, policy: &Policy) -> bool {
    !id.is_crd()
        && !order::is_namespace(id)
        && !order::is_default_account(id)
        && (policy.delete_data || !pinnace_render::holds_data(id))
}

impl Situation<'_> {
    pub fn is_this_run(&self, live: &Value) -> bool {
        Tag::on(live).as_ref() == Some(&self.tag)
    }

    /// `is_at_work` says that a container of it is running.
    pub fn obstacle(&self, live: &Value, is_at_work: bool) -> Obstacle {
        let (HookEntry { id, hook, .. }, own) = (self.entry, &self.tag);
        let (may_delete, earlier) = (may_delete(id, self.policy), Tag::on(live));
        let other = earlier.as_ref().map(|tag| &tag.deployment).filter(|name| **name != own.deployment);
        let is_overruled = other.is_none()
            && earlier.as_ref().is_some_and(|tag| tag.force_sync_generation != own.force_sync_generation);
        match marks::owner(live, self.agent) {
            _ if order::is_namespace(id) && !Hook::is_on(live) => Obstacle::Serves,
            Owner::Deployment(owner) if owner == own.deployment && !is_awaited(id) => {
                if self.is_also_declared { Obstacle::Serves } else { Obstacle::None }
            }
            Owner::Deployment(owner) if owner != own.deployment || self.is_also_declared => {
                Obstacle::Foreign(format!("bundle {owner} has an ordinary object of that name"))
            }
            _ if marks::agent(live).is_some_and(|agent| agent != self.agent) => {
                Obstacle::Foreign("an agent in another namespace has an object of that name".into())
            }
            _ if marks::is_held(live) => {
                Obstacle::Foreign(format!("the annotation {} protects what has its name", marks::HOLD))
            }
            _ if marks::is_terminating(live) => Obstacle::Leftover,
            Owner::Nobody if !Hook::is_on(live) && !may_delete => Obstacle::Serves,
            Owner::Nobody if !Hook::is_on(live) && !self.policy.take_ownership => Obstacle::Foreign(
                "an object of that name exists and is no hook; to replace it, set helm.takeOwnership: true"
                    .into(),
            ),
            _ if !is_awaited(id) && may_delete && hook.delete_before && other.is_none() => Obstacle::Leftover,
            _ if !is_awaited(id) => Obstacle::None,
            _ => match other.filter(|other| self.awaited_by.contains(other)) {
                Some(other) => Obstacle::Busy(format!("bundle {other} is running a hook of the same name")),
                None if is_at_work && !is_overruled => Obstacle::Busy(
                    "an earlier one of its name is still at work; to replace that, raise forceSyncGeneration"
                        .into(),
                ),
                // One that has run, or cannot start, cannot run again in place.
                None => Obstacle::Leftover,
            },
        }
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
    fn a_hook_deletes_only_what_is_left_of_an_earlier_run_and_holds_no_data() {
        let hook = |agent: &str, tag: &str, ready: i64| {
            let mut live = json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install"}}, "status": {"ready": ready}});
            marks::mark_hook(&mut live, agent, tag);
            live
        };
        let ordinary = |deployment: &str| {
            let mut live = json!({});
            marks::mark(&mut live, "agent", deployment);
            live
        };
        for (kind, live, expected) in [
            ("Secret", hook("agent", "app/0/old", 0), "Leftover"),
            ("Secret", hook("agent", "other/0/old", 0), "None"),
            ("Secret", hook("elsewhere", "app/0/old", 0), "Foreign"),
            ("Secret", json!({}), "Foreign"),
            ("Secret", ordinary("other"), "Foreign"),
            ("Secret", ordinary("app"), "None"),
            ("PersistentVolumeClaim", hook("agent", "app/0/old", 0), "None"),
            ("Namespace", json!({}), "Serves"),
            ("Job", hook("agent", "app/0/old", 0), "Leftover"),
            ("Job", hook("agent", "app/0/old", 1), "Busy"),
            ("Job", hook("agent", "app/-1/old", 1), "Leftover"),
            ("Job", hook("agent", "other/0/old", 0), "Busy"),
            ("Job", hook("agent", "idle/0/old", 0), "Leftover"),
            ("Job", ordinary("app"), "Leftover"),
        ] {
            let situation = Situation {
                agent: "agent",
                tag: Tag { deployment: "app".into(), force_sync_generation: 0, run: "new".into() },
                policy: &Policy::default(),
                entry: &entry(kind, "x", 0),
                is_also_declared: false,
                is_shared: false,
                awaited_by: vec!["other".into()],
            };
            assert!(
                format!("{:?}", situation.obstacle(&live, live["status"]["ready"] == 1))
                    .starts_with(expected),
                "{kind} {live}"
            );
        }
    }
}
