//! Takes in what an order or a change of `valuesFrom` brings: a new release, or the start of a removal.
//!
//! Downloads and renders run beside the deployment's task, so the deployed version is repaired meanwhile.

use std::sync::Arc;

use pinnace_crds::{ClusterOptions, Digest, Version};
use pinnace_protocol::{Backoff, CallError, Packed, Upstream};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::prepare::{Caution, Failure, Job, Prepared, parse};
use super::progress::Retry;
use super::{Deployment, Instruction, random_id};
use crate::decide::policy::{Policy, ValuesSource};
use crate::decide::{dependencies, release, revise};
use crate::state::{Record, Release, StateError};

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Version(Version),
    /// The newest options, which may ask a removal to keep more than the deployed ones.
    Options(Digest),
}

struct Payload {
    options: Packed,
    content: Option<Arc<Packed>>,
}

enum Done {
    Download(Result<Payload, CallError>),
    Prepare(Box<Result<Prepared, Failure>>),
}

pub struct Intake {
    wanted: Wanted,
    upstream: Upstream,
    /// The download or the render, if one is under way.
    task: JoinSet<Done>,
    backoff: Backoff,
    /// Kept while a retry could help, so that it costs no second download.
    payload: Option<Payload>,
    outcome: Option<Result<Prepared, Failure>>,
    retry: Retry,
    caution: Caution,
    /// The wait after a costly failure, which nothing but new values cuts short.
    is_resting: bool,
    pub values_from: Vec<ValuesSource>,
    /// It waits for `dependsOn`.
    pub is_pending: bool,
    pub waiting: String,
    pub error: String,
}

impl Intake {
    fn start(wanted: Wanted, upstream: Upstream, payload: Option<Payload>) -> Self {
        let mut intake = Self {
            wanted,
            upstream,
            task: JoinSet::new(),
            backoff: Backoff::for_upstream(),
            payload,
            outcome: None,
            retry: Retry::default(),
            caution: Caution::Untried,
            is_resting: false,
            values_from: Vec::new(),
            is_pending: false,
            waiting: String::new(),
            error: String::new(),
        };
        if intake.payload.is_none() {
            intake.download_from(Instant::now());
        }
        intake
    }

    fn download_from(&mut self, start: Instant) {
        let (upstream, wanted) = (self.upstream.clone(), self.wanted);
        let download = async move {
            tokio::time::sleep_until(start).await;
            Ok(match wanted {
                Wanted::Version(version) => Payload {
                    options: upstream.fetch(version.options).await?,
                    content: Some(upstream.fetch(version.content).await?.into()),
                },
                Wanted::Options(digest) => Payload { options: upstream.fetch(digest).await?, content: None },
            })
        };
        self.task.spawn(async { Done::Download(download.await) });
    }

    /// Returns when a download or a render has ended, in either way. It is safe to cancel.
    pub async fn advanced(&mut self) {
        match self.task.join_next().await {
            None => std::future::pending().await,
            Some(Ok(Done::Prepare(outcome))) => self.outcome = Some(*outcome),
            Some(Err(error)) => self.outcome = Some(Err(Failure::Final(error.to_string()))),
            Some(Ok(Done::Download(Ok(payload)))) => {
                (self.payload, self.waiting) = (Some(payload), String::new())
            }
            Some(Ok(Done::Download(Err(error)))) => {
                self.waiting = format!("cannot download the bundle: {error}");
                let delay = self.backoff.delay();
                self.download_from(Instant::now() + delay);
            }
        }
    }

    /// What failed for want of a kind or of values may work now.
    pub fn retry_now(&mut self) {
        if !self.is_resting {
            self.retry = Retry::default();
        }
    }

    pub fn due(&self) -> Option<Instant> {
        self.payload.as_ref().filter(|_| self.task.is_empty() && !self.is_pending).and(self.retry.due())
    }

    /// There is nothing to say yet that the upstream does not know.
    pub fn is_quietly_under_way(&self) -> bool {
        self.waiting.is_empty() && self.error.is_empty()
    }

    fn note(&mut self, failure: Failure) {
        self.is_resting = matches!(failure, Failure::Costly(..));
        self.error = match failure {
            Failure::Passing(error) => {
                self.retry.note(true);
                error
            }
            Failure::Final(error) if self.values_from.is_empty() => {
                self.payload = None;
                error
            }
            Failure::Final(error) | Failure::Tool(error) => {
                self.retry.note_slowly();
                error
            }
            Failure::Costly(error, wait) => {
                (self.retry, self.caution) = (Retry::after(wait), Caution::Paroled);
                error
            }
        };
    }
}

impl Deployment {
    pub(super) async fn take_in(&mut self) -> Result<(), StateError> {
        self.check_values().await;
        let wanted = self.wanted().await?;
        if self.intake.take_if(|intake| Some(intake.wanted) != wanted).is_some() {
            self.note_awaited(Vec::new());
        }
        let Some(wanted) = wanted else { return Ok(()) };
        let mut intake = match self.intake.take() {
            Some(intake) => intake,
            None => Intake::start(wanted, self.context.upstream.clone(), self.stored_payload(wanted).await?),
        };
        match self.work_on(&mut intake).await {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(failure) => intake.note(failure),
        }
        // Deleting elsewhere need not wait for a version that is going nowhere just now.
        if let (Wanted::Version(version), true) = (wanted, intake.is_pending || !intake.error.is_empty()) {
            self.settle(version);
        }
        self.intake = Some(intake);
        Ok(())
    }

    /// What must be taken in to follow the instruction. What needs no download is done here.
    async fn wanted(&mut self) -> Result<Option<Wanted>, StateError> {
        let latest = self.record.latest();
        let must_remake = self.has_lost_render && latest.inputs == self.record.current.inputs;
        let (latest, is_stale) = (latest.version, self.have_values_changed || must_remake);
        match self.instruction.clone() {
            Instruction::Deploy(order) => {
                // A bundle of the same name takes an orphan up, even if its version then fails.
                if self.is_stored && self.record.uid != order.uid {
                    (self.record.uid, self.has_unsaved_progress) = (order.uid.clone(), true);
                }
                if latest != Some(order.version()) || is_stale {
                    return Ok(Some(Wanted::Version(order.version())));
                }
                self.settle(order.version());
                Ok(None)
            }
            // A first version's chunks may have been written without their head.
            Instruction::Remove(_) if !self.is_stored => {
                self.context.state.sweep(&self.name, &[]).await.map(|()| None)
            }
            Instruction::Remove(order) if self.record.uid == order.uid => {
                match (latest, self.record.current.version) {
                    (None, _) => Ok(None),
                    (_, Some(deployed)) if deployed.options != order.options => {
                        Ok(Some(Wanted::Options(order.options)))
                    }
                    _ => self
                        .commit(revise::for_removal(&self.record, &self.record.current.policy, random_id()))
                        .await
                        .map(|()| None),
                }
            }
            Instruction::Remove(_) => Ok(None),
            Instruction::Unknown | Instruction::Unmentioned => {
                Ok(latest.filter(|_| is_stale && self.record.latest().source.is_some()).map(Wanted::Version))
            }
        }
    }

    /// None if it must be downloaded.
    async fn stored_payload(&self, wanted: Wanted) -> Result<Option<Payload>, StateError> {
        let latest = self.record.latest();
        let (Some(version), Some([options, content])) =
            (latest.version.filter(|it| Wanted::Version(*it) == wanted), &latest.source)
        else {
            return Ok(None);
        };
        let state = &self.context.state;
        match futures::future::try_join(
            state.read_chunks(&self.name, options),
            state.read_chunks(&self.name, content),
        )
        .await
        {
            Ok((options, content)) => Ok(Some(Payload {
                options: Packed::new(version.options, options),
                content: Some(Packed::new(version.content, content).into()),
            })),
            Err(StateError::Damaged(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Does the next thing that needs no waiting. Returns whether the intake is done.
    async fn work_on(&mut self, intake: &mut Intake) -> Result<bool, Failure> {
        let outcome = intake.outcome.take().transpose()?;
        let is_idle = intake.task.is_empty() && (outcome.is_some() || !intake.retry.is_waiting());
        let Some(payload) = intake.payload.as_ref().filter(|_| is_idle) else { return Ok(false) };
        let ClusterOptions { options, depends_on } = parse(&payload.options, "options")?;
        let (Wanted::Version(version), Some(content)) = (intake.wanted, &payload.content) else {
            self.commit(revise::for_removal(&self.record, &Policy::of(&options), random_id())).await?;
            return Ok(true);
        };
        if let Some(prepared) = outcome
            && self.accept(version, payload, prepared, options.allow_empty == Some(true)).await?
        {
            return Ok(true);
        }

        let is_new = self.record.latest().version != Some(version);
        let (awaited, causes) =
            dependencies::unmet(&self.context.claims.lock(), if is_new { &depends_on } else { &[] });
        self.note_awaited(awaited);
        intake.is_pending = !causes.is_empty();
        intake.waiting = match dependencies::cycle(&self.context.claims.lock(), &self.name) {
            _ if !intake.is_pending => String::new(),
            Some(cycle) => format!("dependsOn has a cycle: {cycle}"),
            None => format!("it waits for {}", causes.join(", and for ")),
        };
        if intake.is_pending {
            intake.error.clear();
            return Ok(false);
        }
        intake.values_from = Policy::of(&options).values_from;
        let Record { current, next, setback, applied, .. } = &self.record;
        let stored =
            [current.inputs.filter(|_| !self.has_lost_render), next.as_ref().and_then(|next| next.inputs)];
        let stored =
            stored.into_iter().flatten().filter(|inputs| revise::reusable(&self.record, *inputs).is_some());
        let failed = setback
            .as_ref()
            .filter(|_| !is_new && !self.has_lost_render)
            .and_then(|setback| setback.release.inputs);
        let is_remake = self.has_lost_render && !is_new && !self.have_values_changed;
        let job = Job {
            context: self.context.clone(),
            name: self.name.clone(),
            version,
            content: content.clone(),
            options,
            stored: stored.chain(failed).collect(),
            revision: (self.record.latest().revision.max(current.revision) + u64::from(!is_remake)).max(1),
            is_upgrade: applied.is_some(),
            caution: intake.caution,
        };
        intake.task.spawn(async { Done::Prepare(Box::new(job.run().await)) });
        Ok(false)
    }

    /// Returns false if the record has moved on since the render started, so that it must be done again.
    async fn accept(
        &mut self,
        version: Version,
        payload: &Payload,
        prepared: Prepared,
        allow_empty: bool,
    ) -> Result<bool, Failure> {
        let Prepared { inputs, policy, revision, is_upgrade, render, secrets } = prepared;
        let (state, latest, is_rendered) = (&self.context.state, self.record.latest(), render.is_some());
        let mut release = match (render, revise::reusable(&self.record, inputs)) {
            // The values are back as they were.
            (None, _) if (latest.version, latest.inputs) == (Some(version), Some(inputs)) => {
                self.have_values_changed = false;
                return Ok(true);
            }
            (None, Some(stored)) => stored.clone(),
            (Some(render), _) if is_upgrade == self.record.applied.is_some() => {
                release::check(&self.record, &render, allow_empty).map_err(Failure::Final)?;
                let (release, text) = release::of(render, &secrets, allow_empty);
                Release { chunks: state.write_render(&self.name, &text).await?, revision, ..release }
            }
            _ => return Ok(false),
        };
        release.source = match payload.content.as_ref().filter(|_| !policy.values_from.is_empty()) {
            Some(content) => Some([
                state.write_chunks(&self.name, payload.options.bytes()).await?,
                state.write_chunks(&self.name, content.bytes()).await?,
            ]),
            None => None,
        };
        (release.version, release.inputs, release.policy) = (Some(version), Some(inputs), policy);
        let warnings = release.warnings.clone();
        let is_remake = self.has_lost_render
            && latest.version == Some(version)
            && self.record.next.is_none()
            && self.record.current.inputs.is_none_or(|own| own == inputs);
        let mut record = match is_rendered {
            false => revise::for_reuse(&self.record, release),
            true if is_remake => revise::for_remake(&self.record, release),
            true => revise::for_release(&self.record, release, random_id()),
        };
        if let Instruction::Deploy(order) = &self.instruction {
            (record.name, record.uid) = (order.name.clone(), order.uid.clone());
        }
        self.commit(record).await?;
        self.has_lost_render &= !is_remake;
        self.have_values_changed = false;
        self.settle(version);
        tracing::info!(version = ?version.content, objects = self.record.latest().objects.len(), "received a new version");
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(true)
    }

    fn note_awaited(&self, awaited: Vec<String>) {
        if self.context.claims.lock().note_awaited(&self.name, awaited) {
            self.context.claims_changed.send_replace(());
        }
    }
}
