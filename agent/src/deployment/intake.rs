//! Takes in what an order brings: a new version, or the start of a removal.
//!
//! Downloads run beside the deployment's task, so the deployed version is repaired meanwhile.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use pinnace_crds::{DeploymentOptions, Digest, Files, ObjectRef, Version};
use pinnace_protocol::{Backoff, CallError, Packed, Upstream};
use pinnace_render::{ObjectKey, Render, Scope};
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::progress::{Finding, Progress, Retry};
use super::{Deployment, Instruction};
use crate::cluster::ApiError;
use crate::decide::policy::Policy;
use crate::decide::{order, revise};
use crate::state::{Record, StateError};

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Version(Version),
    /// The newest options, which may ask a removal to keep more than the deployed ones.
    Options(Digest),
}

struct Payload {
    options: Packed,
    content: Option<Packed>,
}

pub struct Intake {
    wanted: Wanted,
    upstream: Upstream,
    download: JoinSet<Result<Payload, CallError>>,
    backoff: Backoff,
    /// Kept while a retry could help, so that it costs no second download.
    payload: Option<Payload>,
    retry: Retry,
    pub waiting: String,
    pub error: String,
}

enum Failure {
    /// Only another version can help.
    Final(String),
    Passing(String),
}

impl Intake {
    fn start(wanted: Wanted, upstream: Upstream) -> Self {
        let mut intake = Self {
            wanted,
            upstream,
            download: JoinSet::new(),
            backoff: Backoff::for_upstream(),
            payload: None,
            retry: Retry::default(),
            waiting: String::new(),
            error: String::new(),
        };
        intake.download_from(Instant::now());
        intake
    }

    fn download_from(&mut self, start: Instant) {
        let (upstream, wanted) = (self.upstream.clone(), self.wanted);
        self.download.spawn(async move {
            tokio::time::sleep_until(start).await;
            Ok(match wanted {
                Wanted::Version(version) => Payload {
                    options: upstream.fetch(version.options).await?,
                    content: Some(upstream.fetch(version.content).await?),
                },
                Wanted::Options(digest) => Payload { options: upstream.fetch(digest).await?, content: None },
            })
        });
    }

    /// Returns when a download has ended, in either way. It is safe to cancel.
    pub async fn downloaded(&mut self) {
        let error = match self.download.join_next().await {
            None => return std::future::pending().await,
            Some(Ok(Ok(payload))) => {
                self.payload = Some(payload);
                return self.waiting.clear();
            }
            Some(Ok(Err(error))) => error.to_string(),
            Some(Err(error)) => error.to_string(),
        };
        self.waiting = format!("cannot download the bundle: {error}");
        let delay = self.backoff.delay();
        self.download_from(Instant::now() + delay);
    }

    /// What failed for want of a kind may work now.
    pub fn retry_now(&mut self) {
        self.retry = Retry::default();
    }

    pub fn due(&self) -> Option<Instant> {
        self.payload.as_ref().and(self.retry.due())
    }

    /// There is nothing to say yet that the upstream does not know.
    pub fn is_quietly_under_way(&self) -> bool {
        self.waiting.is_empty() && self.error.is_empty()
    }
}

fn parse<T: DeserializeOwned>(packed: &Packed, what: &str) -> Result<T, Failure> {
    let bytes = packed.unpack().map_err(|error| Failure::Final(error.to_string()))?;
    serde_json::from_slice(&bytes).map_err(|_| {
        Failure::Final(format!("the bundle's {what} are in a form that this agent does not know"))
    })
}

impl Deployment {
    pub(super) async fn take_in(&mut self) -> Result<(), StateError> {
        let Some(wanted) = self.wanted().await? else {
            self.intake = None;
            return Ok(());
        };
        let mut intake = self
            .intake
            .take()
            .filter(|intake| intake.wanted == wanted)
            .unwrap_or_else(|| Intake::start(wanted, self.context.upstream.clone()));
        if let Some(payload) = intake.payload.as_ref().filter(|_| !intake.retry.is_waiting()) {
            let Err(failure) = self.accept(wanted, payload).await else { return Ok(()) };
            intake.retry.note(true);
            intake.error = match failure {
                Failure::Passing(error) => error,
                Failure::Final(error) => {
                    intake.payload = None;
                    error
                }
            };
            if let Wanted::Version(version) = wanted {
                self.settle(version);
            }
        }
        self.intake = Some(intake);
        Ok(())
    }

    /// What must be downloaded to follow the instruction. What needs no download is done here.
    async fn wanted(&mut self) -> Result<Option<Wanted>, StateError> {
        match self.instruction.clone() {
            Instruction::Deploy(order) => {
                // A bundle of the same name takes an orphan up, even if its version then fails.
                if self.is_stored && self.record.uid != order.uid {
                    (self.record.uid, self.has_unsaved_progress) = (order.uid.clone(), true);
                }
                if self.record.version != Some(order.version()) || self.has_lost_render {
                    return Ok(Some(Wanted::Version(order.version())));
                }
                self.settle(order.version());
                Ok(None)
            }
            // A first version's chunks may have been written without their head.
            Instruction::Remove(_) if !self.is_stored => {
                self.context.state.sweep(&self.name, &[]).await.map(|()| None)
            }
            Instruction::Remove(order) if self.record.uid == order.uid => match self.record.version {
                Some(version) if version.options != order.options => Ok(Some(Wanted::Options(order.options))),
                Some(_) => {
                    self.commit(revise::for_removal(&self.record, &self.record.policy)).await.map(|()| None)
                }
                None => Ok(None),
            },
            _ => Ok(None),
        }
    }

    async fn accept(&mut self, wanted: Wanted, payload: &Payload) -> Result<(), Failure> {
        let passing = |error: StateError| Failure::Passing(error.to_string());
        let options: DeploymentOptions = parse(&payload.options, "options")?;
        let (Wanted::Version(version), Some(content), Instruction::Deploy(order)) =
            (wanted, &payload.content, &self.instruction)
        else {
            return self
                .commit(revise::for_removal(&self.record, &Policy::of(&options)))
                .await
                .map_err(passing);
        };
        let render = self.render(content, &options).await?;
        let (mut record, text) =
            revise::for_version(&self.record, render, &options).map_err(Failure::Final)?;
        (record.name, record.uid, record.version) = (order.name.clone(), order.uid.clone(), Some(version));
        record.chunks = self.context.state.write_render(&self.name, &text).await.map_err(passing)?;
        self.commit(record).await.map_err(passing)?;
        self.settle(version);
        tracing::info!(version = ?version.content, objects = self.record.objects.len(), "received a new version");
        self.record.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(())
    }

    async fn render(&self, content: &Packed, options: &DeploymentOptions) -> Result<Render, Failure> {
        let invalid = |error: pinnace_render::Error| Failure::Final(error.to_string());
        let mut render =
            pinnace_render::render(&parse::<Files>(content, "files")?.resources, options).map_err(invalid)?;

        let kind_of = |id: &ObjectRef| (id.group().to_owned(), id.kind.clone());
        let mut scopes: HashMap<_, _> = render
            .objects
            .iter()
            .filter(|object| order::is_crd(&object.id))
            .map(|crd| revise::defined_by(&crd.value))
            .collect();
        for object in &render.objects {
            if let Entry::Vacant(unknown) = scopes.entry(kind_of(&object.id)) {
                let served = self.context.api.served(&object.id).await;
                let explain = |error: ApiError| Failure::Passing(format!("{}: {error}", object.source));
                unknown.insert(served.map_err(explain)?.scope);
            }
        }
        let scope = |id: &ObjectRef| scopes.get(&kind_of(id)).copied().unwrap_or(Scope::Namespaced);
        pinnace_render::fill_namespaces(&mut render, options, scope).map_err(invalid)?;
        Ok(render)
    }

    /// Stores a record before anything is done for it, so that a crash cannot lose track of an object.
    async fn commit(&mut self, record: Record) -> Result<(), StateError> {
        self.context.state.save(&record).await?;
        let old = std::mem::replace(&mut self.record, record);
        let mut known: HashMap<_, _> = std::mem::take(&mut self.progress)
            .into_iter()
            .map(|progress| (progress.key.clone(), progress))
            .collect();
        for entry in &self.record.objects {
            let earlier = known.remove(&ObjectKey::of(&entry.id)).filter(|_| entry.is_applied);
            let mut progress = earlier.unwrap_or_else(|| Progress::new(&entry.id));
            if progress.finding != Finding::InSync
                || progress.is_loosely_watched()
                || old.policy != self.record.policy
            {
                progress.is_redeployed = old.version != self.record.version;
                progress.look_again();
            }
            self.progress.push(progress);
        }
        (self.is_stored, self.has_lost_render) = (true, false);
        self.pruning.look_again();
        self.announce();

        // Neither of these is worth failing for: the next version tries again.
        let declared: HashSet<_> = self.progress.iter().map(|progress| &progress.key).collect();
        let is_declared = |id: &ObjectRef| declared.contains(&ObjectKey::of(id));
        let unkept = self.context.change_kept(|kept| kept.retain(|entry| !is_declared(&entry.object))).await;
        if let Err(error) = unkept.and(self.context.state.sweep(&self.name, &self.record.chunks).await) {
            tracing::warn!("{error}");
        }
        Ok(())
    }
}
