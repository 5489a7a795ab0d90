//! The work of getting one version: its download, its render, and the waits after their failures.
//!
//! Both run beside the deployment's task, so the deployed version is repaired meanwhile.

use std::sync::Arc;

use pinnace_crds::{Digest, Version};
use pinnace_protocol::{Backoff, CallError, Packed, Upstream};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::prepare::{Caution, Failure, Job, Prepared};
use super::progress::Retry;
use crate::decide::policy::ValuesSource;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Version(Version),
    /// The newest options, which may ask a removal to keep more than the deployed ones.
    Options(Digest),
}

pub(super) struct Payload {
    pub options: Packed,
    pub content: Option<Arc<Packed>>,
}

enum Done {
    Download(Result<Payload, CallError>),
    Prepare(Box<Result<Prepared, Failure>>),
}

pub(super) struct Intake {
    pub wanted: Wanted,
    upstream: Upstream,
    /// The download or the render, if one is under way.
    task: JoinSet<Done>,
    backoff: Backoff,
    /// Kept while a retry could help, so that it costs no second download.
    pub payload: Option<Payload>,
    pub outcome: Option<Result<Prepared, Failure>>,
    retry: Retry,
    pub caution: Caution,
    /// The wait after a costly failure, which nothing but new values cuts short.
    is_resting: bool,
    pub values_from: Vec<ValuesSource>,
    /// It waits for `dependsOn`.
    pub is_pending: bool,
    pub waiting: String,
    pub error: String,
}

impl Intake {
    pub fn start(wanted: Wanted, upstream: Upstream, payload: Option<Payload>) -> Self {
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

    pub fn note_new_values(&mut self) {
        if std::mem::take(&mut self.is_resting) {
            self.caution = Caution::Untried;
        }
        self.retry_now();
    }

    pub fn prepare(&mut self, job: Job) {
        self.task.spawn(async { Done::Prepare(Box::new(job.run().await)) });
    }

    /// Nothing is under way, and no failure is being waited out.
    pub fn is_free(&self) -> bool {
        self.task.is_empty() && !self.retry.is_waiting()
    }

    pub fn due(&self) -> Option<Instant> {
        self.payload.as_ref().filter(|_| self.task.is_empty() && !self.is_pending).and(self.retry.due())
    }

    /// There is nothing to say yet that the upstream does not know.
    pub fn is_quietly_under_way(&self) -> bool {
        self.waiting.is_empty() && self.error.is_empty()
    }

    pub fn note(&mut self, failure: Failure) {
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
                self.caution = Caution::Survived;
                error
            }
            Failure::Costly(error, wait) => {
                (self.retry, self.caution) = (Retry::after(wait), Caution::Paroled);
                error
            }
        };
    }
}
