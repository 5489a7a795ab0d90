//! Takes an operation through its steps: hooks, the objects and the wait for them, and hooks again.
//!
//! Nothing here waits. Each call does what can be done, and says what the operation is waiting for.

use std::time::Duration;

use pinnace_crds::ObjectRef;
use pinnace_render::{Event, ObjectKey};
use tokio::time::Instant;

use super::progress::{Finding, Retry};
use super::{Deployment, Instruction, random_id};
use crate::cluster::hook::HookRun;
use crate::cluster::{Api, ApiError, redact};
use crate::decide::hooks::{self, Outcome};
use crate::decide::order::{self, Stage};
use crate::decide::readiness::Health;
use crate::decide::revise;
use crate::state::{HookEntry, Operation, Record, StateError, Step, Verb};

/// A safety net under the watch on a running hook.
const HOOK_RECHECK: Duration = Duration::from_secs(30);

/// How the present hook or wait is going. Its clock starts anew with the agent, since a site's own may jump.
#[derive(Default)]
pub(super) struct Operating {
    since: Option<Instant>,
    retry: Retry,
    pub due: Option<Instant>,
    pub waiting: Option<String>,
    pub error: Option<String>,
    /// An object that was not ready in time, where there is nothing to roll back to. The wait goes on.
    pub late: Option<(ObjectRef, String)>,
}

enum Next {
    Wait,
    HookEnded(Option<String>),
    StepDone,
    Fail(String),
}

impl Deployment {
    /// Returns whether it has moved on, so that there may be objects to apply or to prune.
    pub(super) async fn operate(&mut self) -> Result<bool, StateError> {
        let Some(operation) = self.record.operation.clone() else { return Ok(false) };
        let Operating { since, retry, .. } = std::mem::take(&mut self.operating);
        self.operating = Operating { since: since.or(Some(Instant::now())), retry, ..Operating::default() };
        let is_leaving =
            matches!(&self.instruction, Instruction::Remove(order) if order.uid == self.record.uid);
        if is_leaving != (operation.verb == Verb::Delete) {
            return Ok(false);
        }
        if (operation.verb, operation.step) == (Verb::Delete, Step::HooksBefore) && operation.failed.is_none()
        {
            let (wait, heir) = {
                let claims = self.context.claims.lock();
                let mut objects = self.record.dropped.iter().filter(|id| !order::is_namespace(id));
                (
                    claims.reason_to_wait(&self.name),
                    objects.find_map(|id| claims.wanted_by_other(&self.name, &ObjectKey::of(id))),
                )
            };
            if let Some(heir) = heir {
                tracing::info!("bundle {heir} takes objects over, so no delete hook runs");
                return self.commit(Record { operation: None, ..self.record.clone() }).await.map(|()| true);
            } else if let Some(why) = wait {
                (self.operating.waiting, self.operating.since) =
                    (Some(format!("its delete hooks wait: {why}")), None);
                return Ok(false);
            }
        }
        let next = match hooks::event(&operation) {
            Some(event) => self.run_hooks(&operation, event).await?,
            None => self.await_objects(&operation),
        };
        let record = match next {
            Next::Wait => return Ok(false),
            Next::HookEnded(failed) => {
                let finished = operation.finished + usize::from(failed.is_none());
                let record = Record {
                    operation: Some(Operation { finished, failed, ..operation }),
                    ..self.record.clone()
                };
                self.context.state.save(&record).await?;
                (self.record, self.operating) = (record, Operating::default());
                return Ok(true);
            }
            Next::StepDone => revise::after_step(&self.record),
            // What is gone cannot be brought back, and a rollback has nothing further to fall back on.
            Next::Fail(why)
                if operation.verb == Verb::Rollback
                    || (operation.verb, operation.step) == (Verb::Delete, Step::HooksAfter) =>
            {
                tracing::warn!("{why}");
                let mut record = revise::after_step(&self.record);
                record
                    .setback
                    .iter_mut()
                    .for_each(|setback| setback.message += &format!("; during the rollback, {why}"));
                record
            }
            Next::Fail(why) => revise::after_failure(&self.record, &why, random_id()),
        };
        self.commit(record).await.map(|()| true)
    }

    /// Has the present hook or wait had its time? If not, the deployment wakes when it has.
    fn is_overdue(&mut self) -> bool {
        let deadline = self
            .operating
            .since
            .zip(self.record.wanted().policy.timeout())
            .map(|(since, timeout)| since + timeout);
        let coming = deadline.filter(|deadline| *deadline > Instant::now());
        self.operating.due = self.operating.due.into_iter().chain(coming).min();
        deadline.is_some() && coming.is_none()
    }

    fn await_objects(&mut self, operation: &Operation) -> Next {
        if operation.verb == Verb::Delete {
            let is_done = self.record.dropped.iter().all(|id| order::stage(id) == Stage::Ground);
            return if is_done { Next::StepDone } else { Next::Wait };
        }
        let (is_overdue, may_roll_back) = (self.is_overdue(), self.record.fallback.is_some());
        let policy = &self.record.current.policy;
        let late = format!("after timeoutSeconds ({})", policy.timeout_seconds);
        let objects = || self.record.current.objects.iter().zip(&self.progress);
        if !self.is_fully_applied() {
            let failure =
                objects().filter(|(entry, _)| !entry.is_applied).find_map(
                    |(entry, progress)| match &progress.finding {
                        Finding::Refused(why) if !progress.may_pass => Some(format!("{}: {why}", entry.id)),
                        Finding::Refused(why) | Finding::Waiting(why) if is_overdue => {
                            Some(format!("{} is not applied {late}: {why}", entry.id))
                        }
                        _ => None,
                    },
                );
            return failure.filter(|_| may_roll_back).map_or(Next::Wait, Next::Fail);
        } else if policy.timeout().is_none() || operation.verb == Verb::Rollback {
            return Next::StepDone;
        }
        let unready = objects().find_map(|(entry, progress)| {
            let is_job = (entry.id.group(), entry.id.kind.as_str()) == ("batch", "Job");
            match (&progress.finding, &progress.health) {
                _ if is_job && !policy.wait_for_jobs => None,
                (Finding::Unexamined | Finding::Unchecked(_), _) => {
                    Some((&entry.id, "it has not been checked", false))
                }
                (_, Health::Failing(why)) => Some((&entry.id, why, is_job)),
                (_, Health::InProgress(why)) => Some((&entry.id, why, false)),
                _ if is_job && progress.is_running => Some((&entry.id, "it has not finished", false)),
                _ => None,
            }
        });
        let Some((id, why, is_hopeless)) = unready else { return Next::StepDone };
        match (is_overdue, may_roll_back) {
            (_, true) if is_hopeless => return Next::Fail(format!("{id}: {why}")),
            (true, true) => return Next::Fail(format!("{id} is not ready {late}: {why}")),
            (true, false) => self.operating.late = Some((id.clone(), format!("not ready {late}: {why}"))),
            (false, _) => self.operating.waiting = Some(format!("it waits for {id} to be ready: {why}")),
        }
        Next::Wait
    }

    fn hook_run<'a>(
        &'a self,
        api: &'a Api,
        operation: &Operation,
        event: Event,
        entry: &'a HookEntry,
    ) -> HookRun<'a> {
        HookRun {
            api,
            agent: &self.context.agent,
            deployment: &self.name,
            policy: &self.record.wanted().policy,
            entry,
            tag: format!("{}/{event}/{}/{}", self.name, operation.id, entry.line),
        }
    }

    async fn run_hooks(&mut self, operation: &Operation, event: Event) -> Result<Next, StateError> {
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
                    Err(StateError::Damaged(_)) if operation.verb != Verb::Delete => {
                        return self.lose_render().await;
                    }
                    render => render?,
                };
                let mut object = render.object(entry.line).unwrap_or_default();
                let started = run.start(&mut object, operation.verb != Verb::Delete).await;
                let started = started.inspect(|_| tracing::info!("started {title}"));
                started.map_err(|error| {
                    describe(&error, redact::without(error.explain(&[&object]), &render.secrets()))
                })
            }
        };
        // A hook that is late may yet finish, unless there is a better version to go back to.
        let gives_up =
            operation.verb == Verb::Rollback || operation.verb == Verb::Upgrade && release.policy.atomic;
        let (timeout, is_overdue) = (release.policy.timeout_seconds, self.is_overdue());
        let (problem, may_pass) = match outcome {
            Ok(Outcome::Succeeded) => return Ok(Next::HookEnded(None)),
            Ok(Outcome::Failed(why)) => return Ok(Next::HookEnded(Some(format!("{title} failed: {why}")))),
            Ok(Outcome::Blocked(why)) => (format!("{title} cannot start: {why}"), false),
            Ok(_) if is_overdue => {
                (format!("{title} has not finished after timeoutSeconds ({timeout})"), false)
            }
            Ok(waiting) => {
                let is_running = waiting == Outcome::Running;
                self.operating.retry.note(!is_running);
                let next_look = self.operating.retry.due().unwrap_or(Instant::now() + HOOK_RECHECK);
                self.operating.due = self.operating.due.into_iter().chain([next_look]).min();
                let what =
                    if is_running { "is running" } else { "waits until an earlier one of its name is gone" };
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
        self.operating.due = self.operating.due.into_iter().chain(self.operating.retry.due()).min();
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
        self.operating.due = Some(Instant::now());
        Ok(Next::Wait)
    }
}
