//! Follows one GitRepo: looks for a new commit, has it read, and says how that went.

use std::sync::Arc;
use std::time::Duration;

use pinnace_crds::{Condition, GitRepo, GitRepoStatus as Status, Kind, MAX_LISTED};
use pinnace_store::{Error, Event, Result, Revision, Store, Transaction, now, show_time};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::build::{self, Reading, Tip};
use crate::lanes::{Lane, Lanes};
use crate::plan::{self, Plan};
use crate::{Settings, load, record};

/// A commit that failed is read again after a quarter of the time that it has been failing, and at least this often.
const LONGEST_RETRY: Duration = Duration::from_secs(300);
const AFTER_STORE_ERROR: Duration = Duration::from_secs(2);
const CURRENT: &str = "Current";
pub(crate) const MAX_MESSAGE_BYTES: usize = 1024;

/// The revision at which each last happened.
#[derive(Clone, Copy, Default)]
pub(crate) struct Signals {
    pub edited: Revision,
    /// By a webhook.
    pub called: Revision,
    /// A Secret or a restriction of its namespace changed.
    pub nudged: Revision,
}

pub(crate) struct Follower {
    namespace: String,
    name: String,
    store: Store,
    settings: Settings,
    lanes: Arc<Lanes>,
    signals: watch::Receiver<Signals>,
    /// Those that a round has dealt with.
    answered: Signals,
    failure: Option<Failure>,
    next_look: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Synced,
    Failed,
    /// The GitRepo was edited or deleted meanwhile.
    Overtaken,
}

/// A commit that could not be read whole.
struct Failure {
    inputs: String,
    since: Instant,
    retry_at: Instant,
}

pub(crate) async fn finish_calls(store: &Store, namespace: &str, name: &str, seen: Revision) -> Result<()> {
    let mut transaction = store.begin().await?;
    transaction.finish_instructions(Kind::GitRepo, namespace, name, seen).await?;
    transaction.commit().await
}

/// `Stalled` holds when things are bad, and the others when they are good.
fn verdict(aspect: &str, failure: Option<(&str, String)>) -> Condition {
    let holds = failure.is_some() == (aspect == Status::STALLED);
    let (reason, mut message) = failure.unwrap_or_default();
    pinnace_protocol::shorten(&mut message, MAX_MESSAGE_BYTES);
    Condition::new(aspect, holds, reason, message)
}

impl Follower {
    pub(crate) fn new(
        (namespace, name): (String, String),
        store: Store,
        settings: Settings,
        lanes: Arc<Lanes>,
        signals: watch::Receiver<Signals>,
    ) -> Self {
        Self {
            namespace,
            name,
            store,
            settings,
            lanes,
            signals,
            answered: Signals::default(),
            failure: None,
            next_look: Instant::now(),
        }
    }

    /// It ends when its signals do.
    pub(crate) async fn run(mut self) {
        while self.signals.has_changed().is_ok() {
            let signals = *self.signals.borrow_and_update();
            let wait = self.round(signals).await.unwrap_or_else(|error| {
                tracing::error!(namespace = self.namespace, gitrepo = self.name, "cannot follow it: {error}");
                Some(AFTER_STORE_ERROR)
            });
            let _ = timeout(wait.unwrap_or(Duration::MAX), self.signals.changed()).await;
        }
    }

    /// Returns how long to wait for the next, if that is not up to the signals alone.
    async fn round(&mut self, signals: Signals) -> Result<Option<Duration>> {
        let loaded = load::repo(&self.store, &self.settings, &self.namespace, &self.name).await?;
        let Some((mut repo, plan)) = loaded else { return Ok(None) };
        let was_failing = is_failing(&repo.status);
        let is_called = signals.called != self.answered.called;
        let is_prompted = is_called
            || repo.status.observed_generation != repo.metadata.generation
            || repo.status.git_job_status == Status::IN_PROGRESS
            || was_failing && signals.nudged != self.answered.nudged;
        match plan {
            Err(why) => {
                self.note(&mut repo, |status, now| {
                    status.set(verdict(Status::ACCEPTED, Some(("NotAccepted", why.clone()))), now)
                })
                .await?
            }
            Ok(plan) => {
                let is_due = (was_failing || !plan.spec.disable_polling) && Instant::now() >= self.next_look;
                let seen = if plan.spec.revision.is_empty() {
                    &repo.status.polling_commit
                } else {
                    &plan.spec.revision
                };
                let is_outdated = !was_failing && plan.inputs(seen) != repo.status.synced_inputs;
                if is_prompted || is_due || is_outdated {
                    if self.sync(&mut repo, plan, is_prompted).await? == Ending::Overtaken {
                        return Ok(Some(Duration::ZERO));
                    }
                    self.next_look = Instant::now() + plan::interval(&repo.spec);
                }
            }
        }
        if is_called {
            finish_calls(&self.store, &self.namespace, &self.name, signals.called).await?;
        }
        self.answered = signals;
        let is_accepted = repo.status.condition(Status::ACCEPTED).is_none_or(Condition::holds);
        let polls = is_failing(&repo.status) || !repo.spec.disable_polling && repo.spec.revision.is_empty();
        Ok((is_accepted && polls).then(|| self.next_look.saturating_duration_since(Instant::now())))
    }

    /// None if the GitRepo was edited meanwhile.
    async fn aside<T: Send + 'static>(
        &self,
        lane: &Lane,
        work: impl FnOnce() -> std::result::Result<T, String> + Send + 'static,
    ) -> Option<std::result::Result<T, String>> {
        let mut signals = self.signals.clone();
        let edited = signals.borrow().edited;
        tokio::select! {
            outcome = lane.run(work) => Some(outcome),
            _ = signals.wait_for(|signals| signals.edited != edited) => None,
        }
    }

    async fn sync(&mut self, repo: &mut GitRepo, plan: Plan, is_prompted: bool) -> Result<Ending> {
        let plan = Arc::new(plan);
        let (revision, own, earlier) =
            (plan.spec.revision.clone(), plan.clone(), repo.status.following.clone());
        let tip = match revision.is_empty() {
            true => self.aside(&self.lanes.looks, move || build::look(&own, &earlier)).await,
            false => Some(Ok(Tip { reference: revision.clone(), name: revision })),
        };
        let Some(tip) = tip else { return Ok(Ending::Overtaken) };
        let inputs = tip
            .as_ref()
            .ok()
            .map(|tip| plan.inputs(&tip.name))
            .filter(|inputs| *inputs != repo.status.synced_inputs);
        self.failure.take_if(|failure| tip.is_ok() && Some(&failure.inputs) != inputs.as_ref());
        let is_first_try = inputs.is_some() && self.failure.is_none();
        self.note(repo, |status, now| {
            status.set(verdict(Status::ACCEPTED, None), now);
            status.set(
                verdict(Status::POLLING, tip.as_ref().err().map(|why| ("FetchFailed", why.clone()))),
                now,
            );
            if let Ok(tip) = &tip {
                status.polling_commit.clone_from(&tip.name);
                status.following = build::following(&plan, &tip.reference);
            }
            if is_first_try {
                status.git_job_status = Status::IN_PROGRESS.into();
            } else if tip.is_ok() && inputs.is_none() {
                status.git_job_status = CURRENT.into();
            }
        })
        .await?;
        let is_due =
            is_prompted || self.failure.as_ref().is_none_or(|failure| Instant::now() >= failure.retry_at);
        let (Ok(tip), Some(inputs), true) = (tip, inputs, is_due) else {
            return Ok(if is_failing(&repo.status) { Ending::Failed } else { Ending::Synced });
        };

        let (own_plan, own_tip) = (plan.clone(), tip.clone());
        let Some(reading) = self.aside(&self.lanes.builds, move || build::build(&own_plan, &own_tip)).await
        else {
            return Ok(Ending::Overtaken);
        };
        let failed = |why: String| Reading { faults: vec![(String::new(), why)], ..Reading::default() };
        let ending = match self.conclude(repo, &plan, &tip, reading.unwrap_or_else(failed)).await {
            Err(error @ (Error::TooLarge | Error::Unstorable)) => {
                self.conclude(repo, &plan, &tip, failed(error.to_string())).await?
            }
            outcome => outcome?,
        };
        let since = self.failure.take().map_or_else(Instant::now, |failure| failure.since);
        let retry_at = Instant::now() + LONGEST_RETRY.min(since.elapsed() / 4);
        self.failure = (ending == Ending::Failed).then_some(Failure { inputs, since, retry_at });
        Ok(ending)
    }

    /// None unless the GitRepo is still the one that the round began with.
    async fn begin(&self, repo: &GitRepo) -> Result<Option<Transaction>> {
        let mut transaction = self.store.begin().await?;
        let current = transaction.get(Kind::GitRepo, &self.namespace, &self.name).await?;
        let current =
            current.map(|record| record.decode::<GitRepo>()).transpose()?.map(|current| current.metadata);
        let is_same = current
            .is_some_and(|it| (&it.uid, it.generation) == (&repo.metadata.uid, repo.metadata.generation));
        Ok(is_same.then_some(transaction))
    }

    /// Edits the status, here and in the store. One that stays the same costs no transaction.
    async fn note(&self, repo: &mut GitRepo, edit: impl Fn(&mut Status, &str)) -> Result<()> {
        let before = repo.status.clone();
        edit(&mut repo.status, &show_time(now()));
        if repo.status == before && before.observed_generation == repo.metadata.generation {
            return Ok(());
        }
        let Some(transaction) = self.begin(repo).await? else { return Ok(()) };
        self.finish(transaction, repo, edit).await
    }

    async fn finish(
        &self,
        mut transaction: Transaction,
        repo: &mut GitRepo,
        edit: impl FnOnce(&mut Status, &str),
    ) -> Result<()> {
        let (mut said, id, earlier) = (None, (&*self.namespace, &*self.name), repo.status.clone());
        let edit = |status: &mut Status, now: &str| {
            let before = status.display.message.clone();
            edit(status, now);
            status.observed_generation = repo.metadata.generation;
            status.conclude(now);
            said = (is_failing(status) && status.display.message != before)
                .then(|| status.display.message.clone());
            repo.status = status.clone();
        };
        transaction.edit_repo_status(&self.namespace, &self.name, edit).await?;
        let event = match (said, repo.status.failure(), &repo.status.commit) {
            (Some(why), Some(failure), _) => {
                tracing::warn!(namespace = self.namespace, gitrepo = self.name, "{why}");
                Some(Event::new(Kind::GitRepo, id, &failure.reason, &failure.message).warning())
            }
            (_, None, commit)
                if !commit.is_empty() && (*commit != earlier.commit || is_failing(&earlier)) =>
            {
                let message = format!("its bundles are those of commit {commit}");
                Some(Event { topic: commit.clone(), ..Event::new(Kind::GitRepo, id, "Synced", message) })
            }
            _ => None,
        };
        transaction.put_events(event.as_slice()).await?;
        transaction.commit().await
    }

    /// Stores the bundles and the status together.
    async fn conclude(
        &self,
        repo: &mut GitRepo,
        plan: &Plan,
        tip: &Tip,
        mut reading: Reading,
    ) -> Result<Ending> {
        let Some(mut transaction) = self.begin(repo).await? else { return Ok(Ending::Overtaken) };
        let is_changed = record::record(&mut transaction, plan, &mut reading).await?;
        let Reading { commit, faults, mut warnings, .. } = reading;
        let (revision, is_whole) = (transaction.revision(), faults.is_empty());
        let failure = faults.first().map(|(_, first)| {
            let more =
                if faults.len() > 1 { format!(" (and {} more)", faults.len() - 1) } else { String::new() };
            let why = first.replace(&*self.settings.scratch.to_string_lossy(), "");
            commit.get(..7).map_or(("FetchFailed", why.clone()), |commit| {
                ("ReadFailed", format!("commit {commit}: {why}{more}"))
            })
        });
        warnings.splice(..0, faults.into_iter().skip(1).map(|(_, why)| why));
        let mut shown = std::collections::HashSet::new();
        warnings.retain(|warning| shown.len() < MAX_LISTED && shown.insert(warning.clone()));
        warnings.iter_mut().for_each(|warning| pinnace_protocol::shorten(warning, MAX_MESSAGE_BYTES));
        self.finish(transaction, repo, |status, now| {
            status.set(verdict(Status::STALLED, failure), now);
            (status.git_job_status, status.warnings) =
                (if is_whole { CURRENT } else { "Failed" }.into(), warnings);
            status.synced_inputs.clear();
            if is_whole {
                // The branch may have moved on since it was looked at.
                status.polling_commit =
                    if plan.spec.revision.is_empty() { commit.clone() } else { tip.name.clone() };
                status.synced_inputs = plan.inputs(&status.polling_commit);
                (status.commit, status.last_synced_time) = (commit, now.into());
            }
            if is_changed {
                status.bundles_revision = revision;
                status.set(
                    verdict(Status::DEPLOYED, Some(("WaitApplied", "its bundles are being placed".into()))),
                    now,
                );
            }
        })
        .await?;
        if is_whole && is_changed {
            tracing::info!(
                namespace = self.namespace,
                gitrepo = self.name,
                commit = repo.status.commit,
                "took up a commit"
            );
        }
        Ok(if is_whole { Ending::Synced } else { Ending::Failed })
    }
}

fn is_failing(status: &Status) -> bool {
    status.failure().is_some()
}
