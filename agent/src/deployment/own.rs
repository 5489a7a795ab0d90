//! The steps that only the agent's own chart takes.
//!
//! The Helm release that installed the agent is not adopted, since that has its Secrets and the values to go by.

use std::time::Duration;

use pinnace_crds::{AnyObject, Digest, Version};
use pinnace_render::Render;
use tokio::time::Instant;

use super::Deployment;
use super::operate::Next;
use super::prepare::{Failure, Job, Prepared};
use crate::cluster::{Api, core_ref};
use crate::decide::{own, release};
use crate::state::{Release, StateError};

/// No watch tells of its pods.
const POD_CHECK: Duration = Duration::from_secs(5);

impl Job {
    pub(super) async fn make_own(
        &mut self,
        api: &Api,
        prepared: &mut Prepared,
        layers: Vec<AnyObject>,
    ) -> Result<Render, Failure> {
        self.options.helm.values = own::values(std::mem::take(&mut self.options.helm.values), layers);
        let mut render = self.render(api, prepared).await?;
        own::keep_helms_marks(&mut render, &self.context.agent, &self.options.helm.release_name);
        // Not the last good render, since someone on site may have changed the agent since, to mend it.
        if self.record.fallback.is_none() && self.record.next.is_none() {
            let mut objects = Vec::new();
            for object in &render.objects {
                let live = api
                    .get(&object.id)
                    .await
                    .map_err(|error| Failure::of(&error, format!("{}: {error}", object.id)))?;
                objects.extend(live.map(|live| own::as_it_is(object, live)));
            }
            prepared.status_quo = Some(Render { objects, ..Render::default() });
        }
        Ok(render)
    }
}

impl Deployment {
    /// It has a version that no upstream knows.
    pub(super) async fn store_status_quo(
        &self,
        render: Render,
        next: &Release,
    ) -> Result<Release, StateError> {
        let ((release, text), nothing) = (release::of(render, &[], true), Digest::of(""));
        Ok(Release {
            chunks: self.context.state.write_render(&self.name, &text).await?,
            version: Some(Version { content: nothing, options: nothing }),
            policy: next.policy.clone(),
            is_good: true,
            ..release
        })
    }

    /// A Deployment's status has only counts, so this asks its new pod.
    pub(super) async fn explain_own(&mut self, next: Next) -> Next {
        if self.operating.waiting.is_none() && !matches!(next, Next::Fail(_)) {
            return next;
        }
        self.operating.wake_by(Some(Instant::now() + POD_CHECK));
        let release = &self.record.current.policy.release_name;
        let selector = format!("app.kubernetes.io/name=pinnace-agent,app.kubernetes.io/instance={release}");
        let pods = self.context.api.list(&core_ref("Pod", &self.context.agent, ""), &selector).await;
        match (own::trouble(&pods.unwrap_or_default()), next) {
            (Some(trouble), Next::Fail(why)) => Next::Fail(format!("{trouble}; {why}")),
            (trouble, next) => {
                self.operating.waiting = trouble.or(self.operating.waiting.take());
                next
            }
        }
    }
}
