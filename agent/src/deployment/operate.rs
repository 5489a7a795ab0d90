//! Takes an operation through its steps: hooks, the objects and the wait for them, and hooks again.
//!
//! Nothing here waits. Each call does what can be done, and says what the operation is waiting for.

use pinnace_crds::ObjectRef;
use pinnace_render::ObjectKey;
use tokio::time::Instant;

use super::progress::{Finding, Retry};
use super::{Deployment, Instruction, random_id};
use crate::decide::hooks;
use crate::decide::order::{self, Stage};
use crate::decide::readiness::Health;
use crate::decide::revise;
use crate::state::{Operation, Record, StateError, Step, Verb};

/// How the present hook or wait is going. Its clock starts anew with the agent, since a site's own may jump.
#[derive(Default)]
pub(super) struct Operating {
    since: Option<Instant>,
    pub retry: Retry,
    pub due: Option<Instant>,
    pub waiting: Option<String>,
    pub error: Option<String>,
    /// An object that was not ready in time, where there is nothing to roll back to. The wait goes on.
    pub late: Option<(ObjectRef, String)>,
}

impl Operating {
    /// Keeps whichever time is earlier.
    pub fn wake_by(&mut self, time: Option<Instant>) {
        self.due = self.due.into_iter().chain(time).min();
    }
}

pub(super) enum Next {
    Wait,
    HookEnded(Option<String>),
    StepDone,
    Fail(String),
}

impl Deployment {
    /// Returns whether it has moved on, so that there may be objects to apply or to prune.
    pub(super) async fn operate(&mut self) -> Result<bool, StateError> {
        let Operating { since, retry, .. } = std::mem::take(&mut self.operating);
        let Some(operation) = self.record.operation.clone() else { return Ok(false) };
        self.operating = Operating { since: since.or(Some(Instant::now())), retry, ..Operating::default() };
        let is_leaving = !self.record.is_upgrading_the_agent()
            && matches!(&self.instruction, Instruction::Remove(order) if order.uid == self.record.uid);
        let is_wanted = if operation.verb == Verb::Delete { self.is_removal_ordered() } else { !is_leaving };
        if !is_wanted {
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
                let mut record = Record { operation: None, ..self.record.clone() };
                record.current.hooks.clear();
                return self.commit(record).await.map(|()| true);
            } else if let Some(why) = wait {
                (self.operating.waiting, self.operating.since) =
                    (Some(format!("its delete hooks wait: {why}")), None);
                return Ok(false);
            }
        }
        let next = match hooks::event(&operation) {
            Some(event) => self.run_hooks(&operation, event).await?,
            None if self.record.current.policy.is_own => {
                let next = self.await_objects(&operation);
                self.explain_own(next).await
            }
            None => self.await_objects(&operation),
        };
        // What is stored outlives the render that knows the secrets.
        let next = match next {
            Next::HookEnded(Some(why)) => Next::HookEnded(Some(self.without_secrets(why))),
            Next::Fail(why) => Next::Fail(self.without_secrets(why)),
            other => other,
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
                self.announce_hook();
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
    pub(super) fn is_overdue(&mut self) -> bool {
        let deadline = self
            .operating
            .since
            .zip(self.record.wanted().policy.timeout())
            .map(|(since, timeout)| since + timeout);
        let coming = deadline.filter(|deadline| *deadline > Instant::now());
        self.operating.wake_by(coming);
        deadline.is_some() && coming.is_none()
    }

    fn await_objects(&mut self, operation: &Operation) -> Next {
        if operation.verb == Verb::Delete {
            let is_done = self.record.dropped.iter().all(|id| order::stage(id) == Stage::Ground);
            return if is_done { Next::StepDone } else { Next::Wait };
        }
        let (is_overdue, may_roll_back) = (self.is_overdue(), self.record.fallback.is_some());
        let policy = &self.record.current.policy;
        let late = format!("after timeoutSeconds ({})", policy.timeout().unwrap_or_default().as_secs());
        // An object that another bundle still has may be moving here. Failing for it would let that bundle prune it.
        let objects = || {
            self.record
                .current
                .objects
                .iter()
                .zip(&self.progress)
                .filter(|(_, progress)| !progress.is_contested)
        };
        let when_ready = if self.is_fully_applied() { Next::StepDone } else { Next::Wait };
        if objects().any(|(entry, _)| !entry.is_applied) {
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
            return when_ready;
        }
        let unready = objects().find_map(|(entry, progress)| {
            let is_job = (entry.id.group(), entry.id.kind.as_str()) == ("batch", "Job");
            // Without timeoutSeconds, a Deployment that this version rolls out may set a shorter deadline itself.
            let has_own_deadline = policy.timeout_seconds == 0
                && entry.id.kind == "Deployment"
                && (entry.was_ours || entry.was_created);
            match (&progress.finding, &progress.health) {
                _ if is_job && !policy.wait_for_jobs => None,
                (Finding::Unexamined | Finding::Unchecked(_), _) => {
                    Some((&entry.id, "it has not been checked", false))
                }
                (_, Health::Failing(why)) => Some((&entry.id, why, is_job || has_own_deadline)),
                (_, Health::InProgress(why)) => Some((&entry.id, why, false)),
                _ if is_job && progress.is_running => Some((&entry.id, "it has not finished", false)),
                _ => None,
            }
        });
        let Some((id, why, is_hopeless)) = unready else {
            // The time starts anew when a contested object arrives.
            self.operating = Operating::default();
            return when_ready;
        };
        match (is_overdue, may_roll_back) {
            (_, true) if is_hopeless => return Next::Fail(format!("{id}: {why}")),
            (true, true) => return Next::Fail(format!("{id} is not ready {late}: {why}")),
            (true, false) => self.operating.late = Some((id.clone(), format!("not ready {late}: {why}"))),
            (false, _) => self.operating.waiting = Some(format!("it waits for {id} to be ready: {why}")),
        }
        Next::Wait
    }
}
