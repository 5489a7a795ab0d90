//! Runs the hooks of an operation's step, one after another.

use std::time::Duration;

use pinnace_render::{Event, ObjectKey};
use tokio::time::Instant;

use super::Deployment;
use super::operate::Next;
use crate::cluster::hook::HookRun;
use crate::cluster::safeguard::Safeguard;
use crate::cluster::{Api, ApiError};
use crate::decide::data::Intent;
use crate::decide::hooks::{self, Outcome, Tag};
use crate::state::{HookEntry, Operation, Record, StateError, Verb};

/// A safety net under the watch on a running hook.
const HOOK_RECHECK: Duration = Duration::from_secs(30);

impl Deployment {
    fn hook_run<'a>(
        &'a self,
        api: &'a Api,
        operation: &Operation,
        event: Event,
        entry: &'a HookEntry,
    ) -> HookRun<'a> {
        let (release, key) = (self.record.wanted(), ObjectKey::of(&entry.id));
        let tag = Tag {
            deployment: self.name.to_string(),
            force_sync_generation: release.policy.force_sync_generation,
            run: format!("{event}-{}-{}", operation.id, entry.line),
        };
        let claims = self.context.claims.lock();
        let situation = hooks::Situation {
            agent: &self.context.agent,
            tag,
            policy: &release.policy,
            entry,
            is_also_declared: release.managed().any(|id| ObjectKey::of(id) == key),
            awaited_by: claims.awaiting_hook(&key),
            is_shared: claims.shares_hook(&self.name, &key),
        };
        let intent = Intent { dropped: [key].into(), may_delete_data: release.policy.delete_data };
        HookRun { api, situation, safeguard: Safeguard::new(self.context.api.clone(), api.clone(), intent) }
    }

    /// Tells the other deployments which hooks this one is at, so that none clears them away.
    pub(super) fn announce_hook(&self) {
        let operation = self.record.operation.as_ref();
        let hooks =
            operation.and_then(hooks::event).map(|event| hooks::in_order(&self.record.wanted().hooks, event));
        let keys = hooks.iter().flatten().map(|entry| ObjectKey::of(&entry.id)).collect();
        self.context.claims.lock().note_hooks(
            &self.name,
            keys,
            operation.map_or(0, |operation| operation.finished),
        );
    }

    pub(super) async fn run_hooks(
        &mut self,
        operation: &Operation,
        event: Event,
    ) -> Result<Next, StateError> {
        let release = self.record.wanted();
        let (hooks, api) = (hooks::in_order(&release.hooks, event), self.context.api_for(&release.policy));
        let Some(entry) = hooks.get(operation.finished).filter(|_| operation.failed.is_none()) else {
            let ended =
                hooks.iter().enumerate().take(operation.finished + usize::from(operation.failed.is_some()));
            for (index, entry) in ended.rev() {
                match self.hook_run(&api, operation, event, entry).tidy(index < operation.finished).await {
                    Err(error) if error.may_pass() => {
                        return Ok(
                            self.stall(format!("cannot clear the {event} hook {} away: {error}", entry.id))
                        );
                    }
                    Err(error) => {
                        tracing::warn!("the {event} hook {} stays: {}", entry.id, error.explain(&[]))
                    }
                    Ok(()) => {}
                }
            }
            return Ok(operation.failed.clone().map_or(Next::StepDone, Next::Fail));
        };
        let (title, run) =
            (format!("the {event} hook {}", entry.id), self.hook_run(&api, operation, event, entry));
        let describe = |error: &ApiError, why: String| (format!("{title}: {why}"), error.may_pass());
        let outcome = match run.look().await {
            Ok(Some(outcome)) => Ok(outcome),
            Err(error) => Err(describe(&error, error.explain(&[]))),
            Ok(None) => {
                let render = match self.context.state.read_render(&self.name, release).await {
                    Err(error @ StateError::Damaged(_)) if operation.verb == Verb::Delete => {
                        return Ok(Next::Fail(format!("{title} cannot run: {error}")));
                    }
                    Err(error @ StateError::Damaged(_)) => {
                        tracing::warn!("{error}, so the version is taken in again");
                        return self.lose_render().await;
                    }
                    render => render?,
                };
                let mut object = render.object(entry.line).unwrap_or_default();
                let started = run.start(&mut object, operation.verb != Verb::Delete).await;
                let started = started.inspect(|_| tracing::info!("started {title}"));
                let started = started.map_err(|error| describe(&error, error.explain(&[&object])));
                self.secrets.extend(render.secrets());
                started
            }
        };
        // A hook that is late may yet finish, unless there is a better version to go back to.
        let release = self.record.wanted();
        let gives_up =
            operation.verb == Verb::Rollback || operation.verb == Verb::Upgrade && release.policy.atomic;
        let timeout = release.policy.timeout().unwrap_or_default().as_secs();
        let is_overdue = self.is_overdue();
        let (problem, may_pass) = match outcome {
            Ok(Outcome::Succeeded) => return Ok(Next::HookEnded(None)),
            Ok(Outcome::Failed(why)) => return Ok(Next::HookEnded(Some(format!("{title} failed: {why}")))),
            Ok(Outcome::Blocked(why)) => (format!("{title} cannot start: {why}"), false),
            Ok(_) if is_overdue => {
                (format!("{title} has not finished after timeoutSeconds ({timeout})"), false)
            }
            Ok(waiting) => {
                self.operating.retry.note(matches!(waiting, Outcome::Queued(_)));
                let next_look = self.operating.retry.due().unwrap_or(Instant::now() + HOOK_RECHECK);
                self.operating.wake_by(Some(next_look));
                let what = match waiting {
                    Outcome::Queued(why) => format!("waits: {why}"),
                    Outcome::Podless => "has no pod; if that lasts, the Job's events say why".into(),
                    _ => "is running".into(),
                };
                self.operating.waiting = Some(format!("{title} {what}"));
                return Ok(Next::Wait);
            }
            Err(problem) => problem,
        };
        // Its namespace may be gone, and nothing is left that the wait would protect.
        let is_futile = event == Event::PostDelete && !may_pass;
        Ok(if is_futile || gives_up && (!may_pass || is_overdue) {
            Next::HookEnded(Some(problem))
        } else {
            self.stall(problem)
        })
    }

    fn stall(&mut self, problem: String) -> Next {
        self.operating.retry.note(true);
        self.operating.wake_by(self.operating.retry.due());
        self.operating.error = Some(problem);
        Next::Wait
    }

    /// The hook's render is damaged, so its version must be taken in again.
    async fn lose_render(&mut self) -> Result<Next, StateError> {
        match self.record.next {
            Some(_) => self.commit(Record { next: None, operation: None, ..self.record.clone() }).await?,
            None if self.has_lost_render => return Ok(Next::Wait),
            None => self.has_lost_render = true,
        }
        (self.operating.due, self.values.must_look) = (Some(Instant::now()), true);
        Ok(Next::Wait)
    }
}
