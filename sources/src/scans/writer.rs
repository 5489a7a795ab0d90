//! Keeps one GitRepo's branch at the results of its scans.
//!
//! It fetches only when those, or the branch, have changed.

use std::sync::Arc;
use std::time::Duration;

use pinnace_bundle::{Fetcher, Pushed};
use pinnace_crds::{Condition, Digest, GitRepo, GitRepoStatus as Status, ImageScan, Kind};
use pinnace_store::{Actor, Event, Result, Store, now, read_time, show_time};
use tokio::time::Instant;

use super::markers::{Rewriting, findings};
use super::{DEFAULT_INTERVAL, Id, Task, retry_delay};
use crate::follower::MAX_MESSAGE_BYTES;
use crate::lanes::Lanes;
use crate::plan::{Plan, period};
use crate::{Settings, build, load};

/// So that scans that run together share a commit. The second is for those that have yet to run at all.
const GATHERING: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(20)];

pub(super) struct Writer {
    id: Id,
    store: Store,
    settings: Settings,
    lanes: Arc<Lanes>,
    last: Option<Attempt>,
    /// Since when there is something to look at.
    behind_since: Option<Instant>,
}

struct Attempt {
    inputs: Digest,
    /// The commit that the follower knew of then, and the one that the branch was at.
    commits: [String; 2],
    /// How many have failed in a row, and when to try again.
    retry: Option<(u32, Instant)>,
}

fn verdict(reason: &str, troubles: &[String]) -> Condition {
    let mut message = troubles.first().cloned().unwrap_or_default();
    pinnace_protocol::shorten(&mut message, MAX_MESSAGE_BYTES);
    if troubles.len() > 1 {
        message += &format!(" (and {} more)", troubles.len() - 1);
    }
    Condition::new(
        Status::IMAGES,
        troubles.is_empty(),
        if troubles.is_empty() { "" } else { reason },
        message,
    )
}

impl Writer {
    pub(super) fn new(id: Id, store: Store, settings: Settings, lanes: Arc<Lanes>) -> Self {
        Self { id, store, settings, lanes, last: None, behind_since: None }
    }

    /// None takes the condition away. `pushed` tells of a commit that was just made.
    async fn note(&self, repo: &GitRepo, condition: Option<Condition>, pushed: Option<String>) -> Result<()> {
        let gist = |it: Option<&Condition>| it.map(|it| (it.holds(), it.message.clone()));
        if pushed.is_none() && gist(condition.as_ref()) == gist(repo.status.condition(Status::IMAGES)) {
            return Ok(());
        }
        let (mut transaction, id) = (self.store.begin().await?, (&*self.id.0, &*self.id.1));
        if let Some(failure) = condition.as_ref().filter(|condition| !condition.holds()) {
            tracing::warn!(namespace = id.0, gitrepo = id.1, "{}", failure.message);
            transaction
                .put_events(&[Event::new(Kind::GitRepo, id, &failure.reason, &failure.message).warning()])
                .await?;
        }
        if let Some(detail) = &pushed {
            tracing::info!(namespace = id.0, gitrepo = id.1, "pushed {detail}");
            let actor = Actor { name: "upstream:imageScan".into(), ..Actor::default() };
            transaction.audit(actor.did("push", Kind::GitRepo.name(), id, detail));
        }
        let edit = |status: &mut Status, now: &str| {
            match condition {
                Some(condition) => status.set(condition, now),
                None => status.conditions.retain(|other| other.r#type != Status::IMAGES),
            }
            if pushed.is_some() {
                status.last_synced_image_scan_time = now.into();
            }
        };
        transaction.edit_repo_status(id.0, id.1, edit).await?;
        transaction.commit().await
    }

    async fn write(
        &mut self,
        repo: &GitRepo,
        plan: Plan,
        mut rewriting: Rewriting,
        inputs: Digest,
    ) -> Result<()> {
        // Otherwise the GitRepo has yet to look at its new URL, which then starts another round.
        let Some(reference) =
            repo.status.following.strip_prefix(&build::following(&plan, "")).map(str::to_owned)
        else {
            return Ok(());
        };
        let work = move || {
            let pushed =
                Fetcher::sealed(plan.access)?.amend(&reference, &mut rewriting).map_err(build::advise)?;
            Ok((pushed, rewriting))
        };
        let (outcome, seen) = (self.lanes.builds.run(work).await, repo.status.polling_commit.clone());
        let failures = self
            .last
            .take()
            .and_then(|last| last.retry)
            .map_or(1, |(failures, _)| failures.saturating_add(1));
        match outcome {
            Ok((Pushed { commit, is_ours }, rewriting)) => {
                let images = Vec::from_iter(rewriting.images.iter().map(String::as_str)).join(", ");
                let pushed = is_ours.then(|| format!("commit {commit}, with {images}"));
                self.note(repo, Some(verdict("ImagesSkipped", &rewriting.troubles())), pushed).await?;
                self.last = Some(Attempt { inputs, commits: [seen, commit], retry: None });
            }
            Err(why) => {
                let why = why.replace(&*self.settings.scratch.to_string_lossy(), "");
                self.note(
                    repo,
                    Some(verdict("PushFailed", &[format!("cannot push new images: {why}")])),
                    None,
                )
                .await?;
                let delay = retry_delay(failures, period(&repo.spec.image_scan_interval, DEFAULT_INTERVAL));
                self.last = Some(Attempt {
                    inputs,
                    commits: [seen, String::new()],
                    retry: Some((failures, Instant::now() + delay)),
                });
            }
        }
        Ok(())
    }
}

impl Task for Writer {
    async fn round(&mut self) -> Result<Option<Duration>> {
        let (namespace, name) = &self.id;
        let Some((repo, plan)) = load::repo(&self.store, &self.settings, namespace, name).await? else {
            return Ok(None);
        };
        let mut scans = self.store.view().await?.each_shown::<ImageScan>(Some(namespace)).await?;
        scans.retain(|scan| scan.spec.gitrepo_name == *name);
        let is_followed = repo.status.observed_generation == repo.metadata.generation
            && repo.status.condition(Status::POLLING).is_some_and(Condition::holds);
        let plan = match plan {
            _ if scans.is_empty() => return self.note(&repo, None, None).await.map(|()| None),
            Ok(plan) if !plan.spec.revision.is_empty() => {
                let why = "new images are not written, since spec.revision pins it; follow a branch".into();
                return self.note(&repo, Some(verdict("NoBranch", &[why])), None).await.map(|()| None);
            }
            Ok(plan) if is_followed => plan,
            // Its follower says why.
            _ => return Ok(None),
        };
        let (findings, login) = (findings(&scans), &plan.access.git);
        let inputs = serde_json::json!([
            repo.metadata.uid,
            repo.metadata.generation,
            findings,
            login.password,
            login.ssh_key
        ]);
        let inputs = Digest::of(inputs.to_string());
        let same = self
            .last
            .as_ref()
            .filter(|last| last.inputs == inputs && last.commits.contains(&repo.status.polling_commit));
        let due = match same.map(|last| last.retry) {
            Some(None) => {
                self.behind_since = None;
                return Ok(None);
            }
            Some(Some((_, due))) => due,
            None => {
                let is_any_new =
                    scans.iter().any(|scan| scan.status.observed_generation != scan.metadata.generation);
                *self.behind_since.get_or_insert_with(Instant::now) + GATHERING[usize::from(is_any_new)]
            }
        };
        let interval = period(&repo.spec.image_scan_interval, DEFAULT_INTERVAL).as_secs();
        let next_commit = read_time(&repo.status.last_synced_image_scan_time)
            .unwrap_or(0)
            .saturating_add_unsigned(interval);
        let rest = u64::try_from(next_commit.saturating_sub(now())).unwrap_or(0).min(interval);
        let wait = due.saturating_duration_since(Instant::now()).max(Duration::from_secs(rest));
        if wait.is_zero() {
            self.behind_since = None;
            let rewriting = Rewriting::new(plan.spec.clone(), findings);
            self.write(&repo, plan, rewriting, inputs).await?;
        } else if rest > 0
            && self.last.is_some()
            && repo.status.condition(Status::IMAGES).is_some_and(Condition::holds)
        {
            let message = format!("imageScanInterval allows the next commit at {}", show_time(next_commit));
            self.note(&repo, Some(Condition::new(Status::IMAGES, true, "Waiting", message)), None).await?;
        }
        Ok(Some(wait))
    }
}
