//! The work of getting one version: its download, its render, and the waits after their failures.
//!
//! Both run beside the deployment's task, so the deployed version is repaired meanwhile.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use pinnace_crds::{Digest, Version};
use pinnace_protocol::{Backoff, CallError, Download, Packed, Upstream};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::audit::Held;
use super::forecast::Forecast;
use super::prepare::{Caution, Failure, Job, Prepared};
use super::progress::Retry;
use crate::decide::policy::ValuesSource;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Version(Version),
    /// The newest options, which may ask a removal to keep more than the deployed ones.
    Options(Digest),
}

impl Wanted {
    /// Of the options and of the files.
    pub fn digests(self) -> (Digest, Option<Digest>) {
        match self {
            Self::Version(version) => (version.options, Some(version.content)),
            Self::Options(digest) => (digest, None),
        }
    }
}

pub(super) struct Payload {
    pub options: Arc<Packed>,
    pub content: Option<Arc<Packed>>,
}

/// Shared with the task that runs it, so that what has arrived outlasts that.
type Shared = Arc<tokio::sync::Mutex<Download>>;

enum Done {
    Download(Result<Payload, CallError>),
    Prepare(Box<Result<Prepared, Failure>>),
}

pub(super) struct Intake {
    pub wanted: Wanted,
    upstream: Upstream,
    /// Of the options and of the files, until both are there.
    downloads: Option<(Shared, Option<Shared>)>,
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
    /// The failure says nothing about the version, which may yet take objects over.
    pub is_momentary: bool,
    pub forecast: Option<Forecast>,
    pub values_from: Vec<ValuesSource>,
    /// The bundles that it imports from.
    pub producers: Vec<String>,
    /// It waits for `dependsOn`.
    pub is_pending: bool,
    pub waiting: String,
    pub error: String,
}

impl Intake {
    /// `earlier` is the intake that this one takes the place of. What that has got of the same files is not fetched again.
    pub fn start(wanted: Wanted, upstream: Upstream, held: Held, earlier: Option<Self>) -> Self {
        let (options, content) = wanted.digests();
        let (mut under_way, [mut old_options, mut old_content]) = (None, held);
        if let Some(Self { wanted, downloads, payload, .. }) = earlier {
            under_way = downloads.and_then(|(_, files)| files).filter(|_| wanted.digests().1 == content);
            if let Some(payload) = payload {
                old_options = old_options.filter(|old| old.digest == options).or(Some(payload.options));
                old_content = old_content
                    .take_if(|old| Some(old.digest) == content)
                    .or(payload.content)
                    .or(old_content);
            }
        }
        let share = |digest, held| Shared::new(Download::new(digest, held).into());
        let downloads =
            (share(options, old_options), under_way.or(content.map(|digest| share(digest, old_content))));
        let mut intake = Self {
            wanted,
            upstream,
            downloads: Some(downloads),
            task: JoinSet::new(),
            backoff: Backoff::for_upstream(),
            payload: None,
            outcome: None,
            retry: Retry::default(),
            caution: Caution::Untried,
            is_resting: false,
            is_momentary: false,
            forecast: None,
            values_from: Vec::new(),
            producers: Vec::new(),
            is_pending: false,
            waiting: String::new(),
            error: String::new(),
        };
        intake.download_after(None);
        intake
    }

    fn download_after(&mut self, delay: Option<Duration>) {
        let (upstream, Some((options, content))) = (self.upstream.clone(), self.downloads.clone()) else {
            return;
        };
        let download = async move {
            OptionFuture::from(delay.map(|delay| upstream.rest(delay))).await;
            let run = async |download: Shared| download.lock().await.run(&upstream).await;
            Ok(Payload {
                options: run(options).await?,
                content: OptionFuture::from(content.map(run)).await.transpose()?,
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
                (self.payload, self.downloads, self.waiting) = (Some(payload), None, String::new())
            }
            Some(Ok(Done::Download(Err(error)))) => {
                self.waiting = format!("cannot download the bundle: {error}");
                let delay = self.backoff.delay();
                self.download_after(Some(delay));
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
        self.forecast.iter_mut().for_each(|forecast| forecast.stale_at = Instant::now());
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
        // While it waits for `dependsOn`, a time that has passed would wake us without end.
        let times = self.retry.due().or(self.forecast.as_ref().map(|forecast| forecast.stale_at));
        times.filter(|time| {
            self.payload.is_some() && self.task.is_empty() && (!self.is_pending || *time > Instant::now())
        })
    }

    /// There is nothing to say yet that the upstream does not know.
    pub fn is_quietly_under_way(&self) -> bool {
        self.waiting.is_empty() && self.error.is_empty() && self.forecast.is_none()
    }

    pub fn note_forecast(&mut self, forecast: Forecast) {
        (self.forecast, self.retry, self.caution) = (Some(forecast), Retry::default(), Caution::Survived);
        self.error.clear();
    }

    pub fn note(&mut self, failure: Failure) {
        self.is_resting = matches!(failure, Failure::Costly(..) | Failure::TooLarge(_));
        (self.is_momentary, self.forecast) = (matches!(failure, Failure::Momentary(_)), None);
        self.error = match failure {
            Failure::Passing(error) | Failure::Momentary(error) => {
                self.retry.note(true);
                error
            }
            Failure::Final(error) if self.values_from.is_empty() && self.producers.is_empty() => {
                self.payload = None;
                error
            }
            Failure::Final(error) | Failure::Tool(error) => {
                self.retry.note_slowly();
                self.caution = Caution::Survived;
                error
            }
            Failure::TooLarge(error) => {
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
