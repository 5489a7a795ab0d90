//! Creates one hook, sees how it fares, and clears it away.

use pinnace_render::Hook;
use serde_json::{Value, json};

use super::apply::Applier;
use super::{Api, ApiError, Mode, crd};
use crate::decide::hooks::{self, Obstacle, Outcome};
use crate::decide::policy::Policy;
use crate::decide::{marks, order};
use crate::state::HookEntry;

/// A Job's TTL is held back here until its outcome is stored, or the outcome could vanish with the Job.
const TTL: &str = "pinnace/hook-ttl";

pub struct HookRun<'a> {
    pub api: &'a Api,
    pub agent: &'a str,
    pub deployment: &'a str,
    pub policy: &'a Policy,
    pub entry: &'a HookEntry,
    /// Tells this run's object from what any other left under its name.
    pub tag: String,
}

impl HookRun<'_> {
    /// None if it is time to [`Self::start`] it.
    pub async fn look(&self) -> Result<Option<Outcome>, ApiError> {
        let id = &self.entry.id;
        let Some(live) = self.api.get(id).await? else { return Ok(None) };
        if marks::hook_run(&live) == self.tag {
            return Ok(Some(hooks::outcome(id, &live)));
        }
        Ok(match hooks::obstacle(self.entry, &live, self.agent, self.deployment, self.policy) {
            Obstacle::None => None,
            Obstacle::Serves => Some(Outcome::Succeeded),
            Obstacle::Foreign(why) => Some(Outcome::Blocked(why)),
            Obstacle::Leftover => {
                let is_gone = !marks::is_terminating(&live)
                    && !self.api.delete(id, Some(&live)).await?
                    && self.api.get(id).await?.is_none();
                (!is_gone).then_some(Outcome::Clearing)
            }
        })
    }

    pub async fn start(&self, object: &mut Value, creates_namespace: bool) -> Result<Outcome, ApiError> {
        let id = &self.entry.id;
        marks::mark_hook(object, self.agent, &self.tag);
        let spec = object.get_mut("spec").and_then(Value::as_object_mut).filter(|_| hooks::is_awaited(id));
        if let Some(ttl) = spec.and_then(|spec| spec.remove("ttlSecondsAfterFinished")) {
            object["metadata"]["annotations"][TTL] = ttl.to_string().into();
        }
        let namespace = self.policy.own_namespace(self.deployment).filter(|_| creates_namespace);
        if let Some(namespace) = namespace.filter(|own| own.name == id.namespace) {
            self.api.ensure_namespace(namespace).await?;
        }
        let mut live =
            Applier { api: self.api, id, namespace }.apply(object, Mode::Write, &mut Vec::new()).await?;
        if order::is_crd(id) {
            live = crd::await_served(self.api, id, live).await?;
        }
        Ok(hooks::outcome(id, &live))
    }

    /// Follows the delete policy. Doing it twice does no harm.
    pub async fn tidy(&self, has_succeeded: bool) -> Result<(), ApiError> {
        let (id, Hook { delete_on_success, delete_on_failure, .. }) = (&self.entry.id, &self.entry.hook);
        let must_go = hooks::may_delete(id, self.policy)
            && if has_succeeded { *delete_on_success } else { *delete_on_failure };
        if !must_go && !hooks::is_awaited(id) {
            return Ok(());
        }
        let Some(live) = self.api.get(id).await?.filter(|live| marks::hook_run(live) == self.tag) else {
            return Ok(());
        };
        if must_go {
            self.api.delete(id, Some(&live)).await?;
        } else if let Some(ttl) =
            live["metadata"]["annotations"][TTL].as_str().and_then(|ttl| ttl.parse::<i64>().ok())
        {
            let patch =
                json!({"metadata": {"annotations": {TTL: null}}, "spec": {"ttlSecondsAfterFinished": ttl}});
            self.api.patch(id, &patch).await?;
        }
        Ok(())
    }
}
