//! Creates one hook, sees how it fares, and clears it away.

use pinnace_crds::ObjectRef;
use pinnace_render::Hook;
use serde_json::{Value, json};

use super::apply::Applier;
use super::safeguard::{Clearance, Safeguard};
use super::{Api, ApiError, Mode, crd};
use crate::decide::hooks::{self, Obstacle, Outcome, Situation};
use crate::decide::{marks, text};
use crate::state::HookEntry;

/// A Job's TTL is held back here until its outcome is stored, or the outcome could vanish with the Job.
const TTL: &str = "pinnace/hook-ttl";

pub struct HookRun<'a> {
    pub api: &'a Api,
    pub situation: Situation<'a>,
    pub safeguard: Safeguard,
}

impl HookRun<'_> {
    /// None if it is time to [`Self::start`] it.
    pub async fn look(&self) -> Result<Option<Outcome>, ApiError> {
        let id = &self.situation.entry.id;
        let Some(live) = self.api.get(id).await? else { return Ok(None) };
        if self.situation.is_this_run(&live) {
            return Ok(Some(hooks::outcome(id, &live)));
        }
        Ok(match self.situation.obstacle(&live, self.is_at_work(&live).await?) {
            Obstacle::None => None,
            Obstacle::Serves => Some(Outcome::Succeeded),
            Obstacle::Busy(why) => Some(Outcome::Queued(why)),
            Obstacle::Foreign(why) => Some(Outcome::Blocked(why)),
            Obstacle::Leftover => {
                // What cannot be deleted is applied over, unless it has to run anew.
                if let Some(why) = self.reason_to_keep(&live).await? {
                    let blocked = Outcome::Blocked(format!("an earlier one of its name must stay: {why}"));
                    return Ok(hooks::is_awaited(id).then_some(blocked));
                }

                let is_gone = !marks::is_terminating(&live)
                    && !self.api.delete(id, Some(&live)).await?
                    && self.api.get(id).await?.is_none();
                (!is_gone).then(|| Outcome::Queued("an earlier one of its name is being deleted".into()))
            }
        })
    }

    /// Without one, the data that the object would take along has been protected.
    async fn reason_to_keep(&self, live: &Value) -> Result<Option<String>, ApiError> {
        if marks::is_terminating(live) {
            return Ok(None);
        }

        let id = &self.situation.entry.id;
        match self.safeguard.clear(id, live).await? {
            Clearance::Keep(why) => Ok(Some(why)),
            Clearance::Delete { spared } => {
                spared.iter().for_each(|other| tracing::info!("kept {other}: it outlasts the hook {id}"));
                Ok(None)
            }
        }
    }

    async fn is_at_work(&self, live: &Value) -> Result<bool, ApiError> {
        let id = &self.situation.entry.id;
        if id.kind != "Job" || live["status"]["active"].as_i64().unwrap_or(0) == 0 {
            return Ok(id.kind == "Pod" && hooks::is_at_work(live));
        }
        let pods = ObjectRef { api_version: "v1".into(), kind: "Pod".into(), ..id.clone() };
        match self.api.list(&pods, &format!("controller-uid={}", text(&live["metadata"]["uid"]))).await {
            Err(error) if error.code() == Some(403) => Ok(true),
            pods => Ok(pods?.iter().any(hooks::is_at_work)),
        }
    }

    pub async fn start(&self, object: &mut Value, creates_namespace: bool) -> Result<Outcome, ApiError> {
        let Situation { agent, tag, policy, entry: HookEntry { id, .. }, .. } = &self.situation;
        marks::mark_hook(object, agent, &tag.to_string());
        let spec = object.get_mut("spec").and_then(Value::as_object_mut).filter(|_| hooks::is_awaited(id));
        if let Some(ttl) = spec.and_then(|spec| spec.remove("ttlSecondsAfterFinished")) {
            object["metadata"]["annotations"][TTL] = ttl.to_string().into();
        }
        let namespace = policy.own_namespace(&tag.deployment).filter(|_| creates_namespace);
        if let Some(namespace) = namespace.filter(|own| own.name == id.namespace) {
            self.api.ensure_namespace(namespace).await?;
        }
        let mut live =
            Applier { api: self.api, id, namespace }.apply(object, Mode::Write, &mut Vec::new()).await?;
        if id.is_crd() {
            live = crd::await_served(self.api, id, live).await?;
        }
        Ok(hooks::outcome(id, &live))
    }

    /// Follows the delete policy. Doing it twice does no harm.
    pub async fn tidy(&self, has_succeeded: bool) -> Result<(), ApiError> {
        let (id, Hook { delete_on_success, delete_on_failure, .. }) =
            (&self.situation.entry.id, &self.situation.entry.hook);
        let must_go = !self.situation.is_shared
            && hooks::may_delete(id, self.situation.policy)
            && if has_succeeded { *delete_on_success } else { *delete_on_failure };
        if !must_go && !hooks::is_awaited(id) {
            return Ok(());
        }
        let Some(live) = self.api.get(id).await?.filter(|live| self.situation.is_this_run(live)) else {
            return Ok(());
        };
        if must_go {
            match self.reason_to_keep(&live).await? {
                Some(why) => tracing::info!("kept the hook {id}: {why}"),
                None => drop(self.api.delete(id, Some(&live)).await?),
            }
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
