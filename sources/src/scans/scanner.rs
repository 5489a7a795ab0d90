//! Follows one ImageScan, and keeps its status.

use std::time::Duration;

use pinnace_bundle::Login;
use pinnace_crds::{Condition, Digest, ImageScan, ImageScanStatus, Kind, Secret, schema};
use pinnace_store::{Event, Result, Store, View, now, show_time};
use tokio::time::{Instant, timeout};

use super::registry::{Image, Registry};
use super::{DEFAULT_INTERVAL, Id, Task, login, retry_delay};
use crate::follower::MAX_MESSAGE_BYTES;
use crate::plan::period;

const DEADLINE: Duration = Duration::from_secs(300);

pub(super) struct Scanner {
    id: Id,
    store: Store,
    /// Of the spec and the Secret that the last scan went by.
    inputs: Option<Digest>,
    failures: u32,
    due: Instant,
}

struct Newest {
    name: String,
    tag: String,
    digest: String,
}

async fn scan(
    ImageScan { spec, status, .. }: &ImageScan,
    secret: Option<&Secret>,
) -> std::result::Result<Newest, String> {
    let image = Image::parse(&spec.image)?;
    let name = image.canonical_name();
    let login = match (&spec.secret_ref, secret) {
        (None, _) => Login::default(),
        (Some(wanted), None) => {
            return Err(format!("there is no Secret {} in the scan's namespace", wanted.name));
        }
        (Some(wanted), Some(secret)) => {
            login::read(secret, &name).map_err(|why| format!("the Secret {} {why}", wanted.name))?
        }
    };
    let mut registry = Registry::open(&image, &login).await?;
    let tags = registry.tags().await?;
    let former = &status.latest_tag;
    if status.canonical_image_name == name && !tags.contains(former) && registry.digest(former).await.is_ok()
    {
        return Err(format!(
            "the registry has the tag {former} but does not list it, so its list is not complete"
        ));
    }
    let tag = pinnace_bundle::newest_tag(&spec.policy, tags.iter().map(String::as_str))?.ok_or_else(|| match tags.last() {
        Some(example) => format!(
            "none of its {} tags, such as {example}, is a version within policy.semver.range; for other tags use policy.alphabetical",
            tags.len()
        ),
        None => "the image has no tags".into(),
    })?;
    Ok(Newest { name, digest: registry.digest(tag).await?, tag: tag.into() })
}

/// What to say if the scan names a GitRepo that is not there.
async fn missing_repo(view: &mut View, scan: &ImageScan) -> Result<Option<String>> {
    let namespace = &scan.metadata.namespace;
    let name = &scan.spec.gitrepo_name;
    if name.is_empty() || view.get(Kind::GitRepo, namespace, name).await?.is_some() {
        return Ok(None);
    }

    let repos = view.all(Kind::GitRepo, namespace).await?;
    let remedy = match schema::nearest(name, repos.iter().map(|repo| repo.name.as_str())) {
        Some(like) => format!("did you mean {like:?}?"),
        None => "create it, or drop spec.gitrepoName".into(),
    };
    Ok(Some(format!(
        "nothing is written, since there is no GitRepo {name:?} in the scan's namespace; {remedy}"
    )))
}

/// The outcome is None for one that is suspended. A failure leaves the last result to be seen.
fn next_status(
    scan: &ImageScan,
    outcome: Option<std::result::Result<Newest, String>>,
    missing_repo: Option<String>,
    now: &str,
) -> ImageScanStatus {
    let mut status = ImageScanStatus { observed_generation: scan.metadata.generation, ..scan.status.clone() };
    let (holds, reason, mut message) = match outcome {
        None => (true, "Suspended", "it is suspended, so nothing is scanned or written".into()),
        Some(Err(why)) => (false, "ScanFailed", why),
        Some(Ok(Newest { name, tag, digest })) => {
            status.latest_image = format!("{name}:{tag}");
            (status.canonical_image_name, status.latest_tag, status.latest_digest) = (name, tag, digest);
            (true, "", String::new())
        }
    };
    pinnace_protocol::shorten(&mut message, MAX_MESSAGE_BYTES);
    status.conditions =
        ["Ready", "ImageScanned"].map(|aspect| Condition::new(aspect, holds, reason, message.clone())).into();
    if let (Some(why), [ready, ..]) = (missing_repo.filter(|_| holds), status.conditions.as_mut_slice()) {
        *ready = Condition::new("Ready", false, "NoGitRepo", why);
    }
    status.conditions.iter_mut().for_each(|condition| condition.stamp(&scan.status.conditions, now));
    if status != scan.status && !scan.spec.suspend {
        status.last_scan_time = now.into();
    }
    status
}

impl Scanner {
    pub(super) fn new(id: Id, store: Store) -> Self {
        Self { id, store, inputs: None, failures: 0, due: Instant::now() }
    }

    async fn load(&self) -> Result<Option<(ImageScan, Option<Secret>)>> {
        let (mut view, (namespace, name)) = (self.store.view().await?, &self.id);
        let Some(record) = view.get(Kind::ImageScan, namespace, name).await? else { return Ok(None) };
        let scan: ImageScan = record.decode()?;
        let Some(wanted) = &scan.spec.secret_ref else { return Ok(Some((scan, None))) };
        let secret = view.get(Kind::Secret, namespace, &wanted.name).await?;
        Ok(Some((scan, secret.map(|record| record.decode()).transpose()?)))
    }

    async fn note(&self, scan: &ImageScan, status: &ImageScanStatus) -> Result<()> {
        let (namespace, name) = (&*self.id.0, &*self.id.1);
        let event = |reason, message: &str| Event::new(Kind::ImageScan, (namespace, name), reason, message);
        let event = match status.conditions.first().filter(|ready| !ready.holds()) {
            Some(ready) => {
                tracing::warn!(namespace, imagescan = name, "{}", ready.message);
                Some(event(&ready.reason, &ready.message).warning())
            }
            None => (status.latest_image != scan.status.latest_image)
                .then(|| event("NewTag", &status.latest_image)),
        };
        let mut transaction = self.store.begin().await?;
        transaction.put_status(Kind::ImageScan, namespace, name, &scan.metadata.uid, status).await?;
        transaction.put_events(event.as_slice()).await?;
        transaction.commit().await
    }
}

impl Task for Scanner {
    async fn round(&mut self) -> Result<Option<Duration>> {
        let Some((object, secret)) = self.load().await? else { return Ok(None) };
        let (ImageScan { metadata, spec, .. }, data) = (&object, secret.as_ref().map(|secret| &secret.data));
        let missing_repo = missing_repo(&mut self.store.view().await?, &object).await?;
        let inputs = serde_json::json!([metadata.uid, metadata.generation, data, missing_repo]);
        let inputs = Some(Digest::of(inputs.to_string()));
        if inputs != self.inputs || Instant::now() >= self.due {
            let late = || Err(format!("the scan did not end within {} minutes", DEADLINE.as_secs() / 60));
            let outcome = match spec.suspend {
                true => None,
                false => {
                    Some(timeout(DEADLINE, scan(&object, secret.as_ref())).await.unwrap_or_else(|_| late()))
                }
            };
            let interval = period(&spec.interval, DEFAULT_INTERVAL);
            self.failures = if matches!(outcome, Some(Err(_))) { self.failures.saturating_add(1) } else { 0 };
            let status = next_status(&object, outcome, missing_repo, &show_time(now()));
            if status != object.status {
                self.note(&object, &status).await?;
            }
            self.due = Instant::now()
                + if self.failures > 0 { retry_delay(self.failures, interval) } else { interval };
            self.inputs = inputs;
        }
        Ok((!spec.suspend).then(|| self.due.saturating_duration_since(Instant::now())))
    }
}
