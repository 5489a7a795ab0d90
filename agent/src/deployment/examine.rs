//! Brings one object to its declaration: applies it if it is new, and otherwise repairs or reports drift.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use pinnace_crds::ObjectRef;
use serde_json::Value;
use tokio::time::Instant;

use super::progress::{Finding, Progress};
use super::revise;
use crate::cluster::apply::Applier;
use crate::cluster::{ApiError, Mode};
use crate::context::Context;
use crate::decide::drift::{self, Drift};
use crate::decide::fields::{MANAGER, Ownership};
use crate::decide::marks::{self, Owner};
use crate::decide::policy::Policy;
use crate::decide::readiness::{self, Health};
use crate::decide::sighting::Sighting;
use crate::decide::{items, order, replicas, text};
use crate::state::{Entry, StoredRender};

/// Tools whose fields become ours with the object, so that what the bundle drops really goes.
const PREDECESSORS: &[&str] = &["helm", "kubectl-client-side-apply", "fleetagent"];
const REPLICAS: &[&str] = &["f:spec", "f:replicas"];
/// How often to start over at once when the object changes under our hands.
const MAX_RACES: usize = 4;
/// What does not fit its kind's schema can only start to after an upgrade of the cluster or of a CRD.
const SCHEMA_RECHECK: Duration = Duration::from_secs(3600);

pub(super) struct Examiner<'a> {
    pub context: &'a Context,
    pub deployment: &'a str,
    pub policy: &'a Policy,
    /// No version has been applied in full yet.
    pub is_install: bool,
}

/// One look at one object.
struct Examination<'a> {
    examiner: &'a Examiner<'a>,
    entry: &'a mut Entry,
    progress: &'a mut Progress,
    declared: Value,
    /// As last read or written.
    live: Option<Value>,
    /// An edit of our own fields is the only change that could alter the finding.
    is_tightly_watched: bool,
}

enum Stop {
    Raced,
    Failed(ApiError),
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Self {
        if error.code() == Some(409) { Self::Raced } else { Self::Failed(error) }
    }
}

impl Examiner<'_> {
    /// Resolves to whether the entry changed. Nothing is parsed or allocated until it is polled.
    pub(super) async fn examine(
        &self,
        render: &StoredRender,
        index: usize,
        entry: &mut Entry,
        progress: &mut Progress,
    ) -> bool {
        let before = entry.clone();
        let Some(mut declared) = render.object(index) else {
            (progress.finding, progress.due) =
                (Finding::Unchecked("its stored render cannot be read".into()), None);
            return false;
        };
        marks::mark(&mut declared, &self.context.agent, self.deployment);
        Examination { examiner: self, entry, progress, declared, live: None, is_tightly_watched: false }
            .run()
            .await;
        *entry != before
    }
}

impl<'a> Examination<'a> {
    fn run(mut self) -> BoxFuture<'a, ()> {
        async move {
            let declared = self.declared.clone();
            (self.progress.due, self.progress.is_contested) = (None, false);
            let mut outcome = Err(Stop::Raced);
            for _ in 0..MAX_RACES {
                // While this is anything but drift, a failure is no failure to repair.
                (self.declared, self.progress.finding) = (declared.clone(), Finding::Unexamined);
                self.progress.warnings.clear();
                outcome = self.attempt().await;
                if !matches!(outcome, Err(Stop::Raced)) {
                    break;
                }
            }
            self.conclude(outcome, &declared);
        }
        .boxed()
    }

    fn conclude(self, outcome: Result<Finding, Stop>, declared: &Value) {
        let Self { examiner, entry, progress, live, is_tightly_watched, .. } = self;
        progress.retry.note(outcome.is_err());
        progress.is_redeployed &= outcome.is_err();
        progress.finding = outcome.unwrap_or_else(|stop| {
            let (why, is_final) = match stop {
                Stop::Raced => ("it keeps changing while it is being written".into(), false),
                Stop::Failed(error) => (error.explain(declared), error.is_final()),
            };
            progress.due =
                if is_final { Some(Instant::now() + SCHEMA_RECHECK) } else { progress.retry.due() };
            match std::mem::take(&mut progress.finding) {
                _ if !entry.is_applied => Finding::Refused(why),
                Finding::Missing(_) => Finding::Missing(format!("it cannot be made again: {why}")),
                Finding::Drifted(drift, _) => Finding::Drifted(drift, format!("the repair fails: {why}")),
                _ => Finding::Unchecked(why),
            }
        });
        if !progress.warnings.is_empty() {
            progress.due.get_or_insert(Instant::now() + SCHEMA_RECHECK);
        }
        progress.is_held = live.as_ref().is_some_and(marks::is_held);
        progress.baseline = None;
        match live.map(|live| Sighting::of(&live, &examiner.policy.ignored_conditions)) {
            Some(sighting) => {
                progress.baseline = Some(if is_tightly_watched && progress.finding == Finding::InSync {
                    sighting.ours()
                } else {
                    sighting.whole()
                });
                progress.was_cut_short = false;
                progress.see(sighting, entry);
            }
            None => {
                (progress.health, progress.added) =
                    (entry.failure.clone().map_or(Health::Ready, Health::Failing), Vec::new())
            }
        }
    }

    async fn attempt(&mut self) -> Result<Finding, Stop> {
        self.is_tightly_watched = true;
        self.live = self.examiner.context.api.get(&self.entry.id).await?;
        if let Some(obstacle) = self.claim() {
            return Ok(obstacle);
        }
        match self.live.clone() {
            None if self.entry.is_applied => self.restore().await,
            None => self.write().await,
            // Its last event brings us back.
            Some(live) if marks::is_terminating(&live) && self.entry.is_applied => Ok(Finding::InSync),
            Some(live) if marks::is_terminating(&live) => {
                self.progress.due = Some(Instant::now() + Duration::from_secs(5));
                Ok(Finding::Waiting("an earlier object of this name is still being deleted".into()))
            }
            Some(live) if self.entry.is_applied => self.compare(&live).await,
            Some(live) => self.update(&live).await,
        }
    }

    /// None if the object is this deployment's to write.
    fn claim(&mut self) -> Option<Finding> {
        let Examiner { context, deployment, .. } = self.examiner;
        let marked = match self.live.as_ref().map(|live| marks::owner(live, &context.agent)) {
            Some(Owner::OtherAgent(other)) => {
                return Some(self.refuse(format!("it belongs to the agent in namespace {other}")));
            }
            Some(Owner::Deployment(name)) => Some(name),
            Some(Owner::Nobody) | None => None,
        };
        let conflict = context.claims.lock().acquire(deployment, &self.progress.key, marked).err()?;
        self.progress.is_contested = true;
        Some(match conflict.may_pass {
            true => {
                Finding::Waiting(format!("bundle {} has it, and may be about to give it up", conflict.holder))
            }
            false => Finding::Refused(format!(
                "bundles {} and {deployment} both declare it; remove it from one",
                conflict.holder
            )),
        })
    }

    /// Our watch does not see another's object go, so this looks again by the clock.
    fn refuse(&mut self, why: String) -> Finding {
        self.progress.due = Some(Instant::now() + Duration::from_secs(30));
        Finding::Refused(why)
    }

    /// A new version of an object that exists.
    async fn update(&mut self, live: &Value) -> Result<Finding, Stop> {
        let mut ownership = Ownership::of(live);
        // What we once set with a plain patch would otherwise outlive its declaration.
        let mut is_reassigned = ownership.take_from(&[MANAGER]);
        // A namespace is shared ground: we add to it, and take nothing from anyone.
        let is_foreign =
            marks::owner(live, &self.examiner.context.agent) == Owner::Nobody && !ownership.was_ever_ours();
        if is_foreign && (self.entry.id.group(), self.entry.id.kind.as_str()) != ("", "Namespace") {
            if self.examiner.is_install && !self.examiner.policy.take_ownership {
                return Ok(self.refuse("it exists already and is not from Pinnace; to adopt it, set helm.takeOwnership: true, which works for any bundle".into()));
            }
            is_reassigned |= ownership.take_from(PREDECESSORS);
        }
        is_reassigned |= self.spare_replicas(live, &mut ownership).await?;
        is_reassigned |= self.examiner.policy.force
            && self.examiner.policy.repair
            && !marks::is_held(live)
            && ownership.take_added(|_| true);
        self.write_as(&ownership, is_reassigned).await
    }

    /// An applied object that is gone.
    async fn restore(&mut self) -> Result<Finding, Stop> {
        let has_ttl = self.entry.id.api_version == "batch/v1"
            && self.declared["spec"]["ttlSecondsAfterFinished"].is_number();
        if has_ttl && !self.progress.was_cut_short {
            return Ok(Finding::InSync);
        }
        if let Some(why) = self.reason_not_to_repair() {
            return Ok(Finding::Missing(why));
        }
        self.progress.finding = Finding::Missing(String::new());
        let finding = self.write().await?;
        self.note_repair("it was deleted", "");
        Ok(finding)
    }

    /// An applied object that is there.
    async fn compare(&mut self, live: &Value) -> Result<Finding, Stop> {
        let mut ownership = Ownership::of(live);
        let mut is_reassigned = self.spare_replicas(live, &mut ownership).await?;
        let (drift, owns_all) = match self.apply(Mode::DryRun).await {
            Ok(preview) if preview["metadata"]["resourceVersion"] != live["metadata"]["resourceVersion"] => {
                return Err(Stop::Raced);
            }
            Ok(preview) => {
                self.note_added(&preview);
                (drift::compare(live, &preview), ownership.ours.includes(&Ownership::of(&preview).ours))
            }
            // The declaration was accepted once, so it is the live object that no longer goes with it.
            Err(error) if error.code() == Some(422) => {
                let message = format!(
                    "it was changed so that the bundle's version no longer fits ({})",
                    error.explain(&self.declared)
                );
                (Some(Drift { message, ..Drift::default() }), false)
            }
            Err(error) => return Err(error.into()),
        };
        let has_surplus = self.examiner.policy.force && !self.progress.added.is_empty();
        if drift.is_none() && owns_all && !has_surplus {
            return Ok(Finding::InSync);
        }
        if let Some(why) = self.reason_not_to_repair() {
            self.is_tightly_watched &= owns_all;
            return Ok(drift.map_or(Finding::InSync, |drift| Finding::Drifted(drift.into(), why)));
        }
        let drift = drift.or_else(|| {
            let (manager, fields) = self.progress.added.first().filter(|_| has_surplus)?;
            Some(Drift {
                message: format!("{} added by {manager}", fields.join(", ")),
                rivals: manager.clone(),
                ..Drift::default()
            })
        });
        self.progress.finding =
            drift.clone().map_or(Finding::Unexamined, |drift| Finding::Drifted(drift.into(), String::new()));
        is_reassigned |= has_surplus && ownership.take_added(|_| true);
        let finding = self.write_as(&ownership, is_reassigned).await?;
        match drift {
            Some(drift) => self.note_repair(&drift.message, &drift.rivals),
            None => self.progress.pace.count_repair(Instant::now()),
        }
        Ok(finding)
    }

    fn reason_not_to_repair(&mut self) -> Option<String> {
        if self.live.as_ref().is_some_and(marks::is_held) {
            return Some(format!("the annotation {} suspends its repair", marks::HOLD));
        }
        if self.progress.is_redeployed {
            return None;
        }
        if !self.examiner.policy.repair {
            return Some("drift is only reported, as correctDrift.enabled is false".into());
        }
        self.progress.due = Some(self.progress.pace.not_before(Instant::now())?);
        Some("repair is backing off, as it keeps being undone".into())
    }

    fn note_repair(&mut self, what: &str, rivals: &str) {
        tracing::info!("repaired {}: {what}", self.entry.id);
        self.progress.pace.count_repair(Instant::now());
        self.progress.rivals = rivals.into();
    }

    fn note_added(&mut self, object: &Value) {
        self.progress.added =
            Ownership::of(object).added().map(|(manager, fields)| (manager.into(), fields.names())).collect();
    }

    /// Leaves `replicas` out where an autoscaler decides it. An apply resets a field that it drops,
    /// so we let go of it first. Returns whether that changed the ownership.
    async fn spare_replicas(
        &mut self,
        live: &Value,
        ownership: &mut Ownership<'_>,
    ) -> Result<bool, ApiError> {
        let Some(running) = live["spec"]["replicas"].as_i64() else { return Ok(false) };
        if let Some(declared) = self.declared["spec"]["replicas"].as_i64() {
            let bounds = match self.entry.autoscaled {
                None if declared != running => self.live_autoscaler().await?,
                bounds => bounds,
            };
            self.is_tightly_watched &= bounds.is_none();
            if !bounds.is_some_and(|bounds| bounds.allow(running)) {
                return Ok(false);
            }
            self.declared["spec"].as_object_mut().map(|spec| spec.remove("replicas"));
        } else if self.entry.id.group() != "apps" && self.entry.autoscaled.is_none() {
            return Ok(false);
        }
        Ok(ownership.give_up(REPLICAS))
    }

    /// One that the bundle does not declare, as `kubectl autoscale` makes.
    async fn live_autoscaler(&self) -> Result<Option<replicas::Bounds>, ApiError> {
        let like = ObjectRef {
            api_version: "autoscaling/v1".into(),
            kind: "HorizontalPodAutoscaler".into(),
            ..self.entry.id.clone()
        };
        match self.examiner.context.api.list(&like, "").await {
            Err(error) if error.code() == Some(403) => Ok(None),
            listed => Ok(listed?.iter().find_map(|autoscaler| replicas::bounds(autoscaler, &self.entry.id))),
        }
    }

    async fn apply(&mut self, mode: Mode) -> Result<Value, ApiError> {
        let applier = Applier {
            api: &self.examiner.context.api,
            id: &self.entry.id,
            namespace: &self.examiner.policy.namespace,
        };
        applier.apply(&mut self.declared, mode, &mut self.progress.warnings).await
    }

    async fn write_as(&mut self, ownership: &Ownership<'_>, is_reassigned: bool) -> Result<Finding, Stop> {
        if is_reassigned {
            self.examiner.context.api.patch(&self.entry.id, &ownership.patch()).await?;
        }
        self.write().await
    }

    async fn write(&mut self) -> Result<Finding, Stop> {
        let mut written = self.apply(Mode::Write).await?;
        if order::is_crd(&self.entry.id) {
            written = self.await_served(written).await?;
        }
        self.note_added(&written);
        self.is_tightly_watched &= self.entry.autoscaled.is_none();
        (self.live, self.entry.is_applied) = (Some(written), true);
        Ok(Finding::InSync)
    }

    /// A new kind takes a moment to be served, and the next stage may need it.
    async fn await_served(&self, mut crd: Value) -> Result<Value, ApiError> {
        let api = &self.examiner.context.api;
        let ((group, kind), _) = revise::defined_by(&crd);
        let versions = items(&crd["spec"]["versions"]).iter().filter(|version| version["served"] == true);
        let mut kinds: Vec<_> = versions
            .map(|version| ObjectRef {
                api_version: format!("{group}/{}", text(&version["name"])),
                kind: kind.clone(),
                ..ObjectRef::default()
            })
            .collect();
        for _ in 0..100 {
            while let Some(kind) = kinds.last().filter(|_| readiness::is_established(&crd))
                && api.served(kind).await.is_ok()
            {
                kinds.pop();
            }
            if kinds.is_empty() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
            crd = api.get(&self.entry.id).await?.unwrap_or(crd);
        }
        Ok(crd)
    }
}
