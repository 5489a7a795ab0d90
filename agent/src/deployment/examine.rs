//! Brings one object to its declaration: applies it if it is new, and otherwise repairs or reports drift.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::progress::{Finding, Progress};
use crate::cluster::apply::Applier;
use crate::cluster::{Api, ApiError, Mode, autoscalers, crd};
use crate::context::Context;
use crate::decide::drift::{self, Drift};
use crate::decide::fields::{MANAGER, Ownership};
use crate::decide::licence::{self, Adoption, Restraint};
use crate::decide::marks::{self, Owner};
use crate::decide::policy::Policy;
use crate::decide::readiness::Health;
use crate::decide::rivals::Proof;
use crate::decide::sighting::Sighting;
use crate::decide::{exclusions, order, replicas, rivals};
use crate::state::{Entry, Origin, StoredRender};

/// How often to start over at once when the object changes under our hands.
const MAX_RACES: usize = 4;
/// For a finding that rests on an object that our watches do not see.
const UNWATCHED_RECHECK: Duration = Duration::from_secs(30);
/// The same, where an operator is likely to be clearing the way.
const OBSTACLE_RECHECK: Duration = Duration::from_secs(5);
/// What does not fit its kind's schema can only start to after an upgrade of the cluster or of a CRD.
const SCHEMA_RECHECK: Duration = Duration::from_secs(3600);

pub(super) struct Examiner<'a> {
    pub context: &'a Context,
    /// With the deployment's rights.
    pub api: &'a Api,
    pub render: &'a StoredRender,
    pub deployment: &'a str,
    pub policy: &'a Policy,
    /// No version has been applied in full yet.
    pub is_install: bool,
    pub origin: Option<&'a Origin>,
}

/// One look at one object.
struct Examination<'a> {
    examiner: &'a Examiner<'a>,
    entry: &'a mut Entry,
    progress: &'a mut Progress,
    /// What is sent, which may come to differ from the render.
    declared: Value,
    /// As last read or written.
    live: Option<Value>,
    /// An edit of our own fields is the only change that could alter the finding.
    is_tightly_watched: bool,
}

struct Failure {
    error: ApiError,
    /// What was being repaired, if anything.
    damage: Option<Finding>,
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self { error, damage: None }
    }
}

type Outcome = Result<Finding, Failure>;

impl Examiner<'_> {
    /// Resolves to whether the entry changed. Nothing is parsed or allocated before its turn.
    pub(super) async fn examine(&self, index: usize, entry: &mut Entry, progress: &mut Progress) -> bool {
        self.context.examinations.take(|| self.examine_now(index, entry, progress)).await
    }

    async fn examine_now(&self, index: usize, entry: &mut Entry, progress: &mut Progress) -> bool {
        let before = entry.clone();
        let Some(mut declared) = self.render.object(index) else {
            (progress.finding, progress.due) =
                (Finding::Unchecked("its stored render cannot be read".into()), None);
            return false;
        };
        match entry.is_prerequisite {
            true => marks::mark_prerequisite(&mut declared, &self.context.agent),
            false => marks::mark(&mut declared, &self.context.agent, self.deployment),
        }
        let examination = Examination {
            examiner: self,
            entry,
            progress,
            declared: Value::Null,
            live: None,
            is_tightly_watched: false,
        };
        examination.run(&declared).await;
        *entry != before
    }
}

impl Examination<'_> {
    async fn run(mut self, declared: &Value) {
        let mut races = 0;
        let outcome = loop {
            match self.attempt(declared).await {
                Err(failure) if failure.error.is_race() && races < MAX_RACES => races += 1,
                outcome => break outcome,
            }
        };
        self.progress.retry.note(outcome.is_err());
        self.progress.may_pass = outcome.as_ref().is_err_and(|failure| failure.error.may_pass());
        self.progress.is_redeployed &= outcome.is_err();
        self.progress.awaits_schema = !self.progress.warnings.is_empty();
        self.progress.finding = outcome.unwrap_or_else(|failure| self.note_failure(failure));
        if self.progress.awaits_schema {
            self.progress.look_within(SCHEMA_RECHECK);
        }
        self.remember_live();
    }

    fn note_failure(&mut self, Failure { error, damage }: Failure) -> Finding {
        self.progress.awaits_schema |= error.is_final();
        self.progress.due = self.progress.retry.due().filter(|_| !error.is_final());
        let why = self.explain(&error);
        match damage {
            _ if !self.entry.is_applied => Finding::Refused(why),
            Some(Finding::Drifted(drift, _)) => Finding::Drifted(drift, format!("the repair fails: {why}")),
            Some(_) => Finding::Missing(format!("it cannot be made again: {why}")),
            None => Finding::Unchecked(why),
        }
    }

    fn explain(&self, error: &ApiError) -> String {
        error.explain(&[&self.declared, self.live.as_ref().unwrap_or(&Value::Null)])
    }

    fn ownership<'a>(&self, live: &'a Value) -> Ownership<'a> {
        Ownership::of(live).excluding(self.excluded())
    }

    fn excluded(&self) -> Vec<exclusions::Pointer> {
        exclusions::pointers(&self.examiner.policy.compare_patches, &self.entry.id)
    }

    fn remember_live(self) {
        let Self { examiner, entry, progress, live, is_tightly_watched, .. } = self;
        progress.is_held = live.as_ref().is_some_and(marks::is_held);
        let Some(live) = live else {
            progress.health = entry.failure.clone().map_or(Health::Ready, Health::Failing);
            (progress.baseline, progress.added, progress.is_running) = (None, Vec::new(), false);
            return;
        };
        let release = marks::helm_release(&live).filter(|_| entry.is_ours());
        progress.helm_release = release.map(|(namespace, name)| format!("{namespace}/{name}").into());
        let sighting = Sighting::of(&live, &examiner.policy.ignored_conditions);
        let is_tight = is_tightly_watched && progress.finding == Finding::InSync;
        progress.baseline = Some(if is_tight { sighting.ours() } else { sighting.whole() });
        entry.was_cut_short = false;
        progress.see(sighting, entry);
    }

    async fn attempt(&mut self, declared: &Value) -> Outcome {
        (self.declared, self.is_tightly_watched) = (declared.clone(), self.entry.autoscaled.is_none());
        (self.progress.due, self.progress.is_contested, self.progress.warnings) = (None, false, Vec::new());
        if self.create_unseen().await? {
            return Ok(Finding::InSync);
        }
        self.live = self.examiner.api.get(&self.entry.id).await?;
        if self.entry.is_superseded {
            return Ok(Finding::InSync);
        } else if self.entry.is_prerequisite && self.live.is_some() {
            self.entry.is_applied = true;
            return Ok(Finding::InSync);
        } else if let Some(obstacle) = (!self.entry.is_prerequisite).then(|| self.claim()).flatten() {
            return Ok(obstacle);
        }
        let Examiner { context, policy, origin, .. } = self.examiner;
        let is_entitled = |live| self.entry.is_ours() || origin.is_some_and(|origin| origin.has(live));
        let adopt = |live| licence::adoption(&self.entry.id, live, &context.agent, policy, is_entitled(live));
        let adoption = self.live.as_ref().map_or(Adoption::Ours, adopt);
        if order::is_namespace(&self.entry.id) {
            marks::mark_namespace(&mut self.declared, adoption == Adoption::Share);
        }
        let Some(live) = self.live.clone() else {
            if self.entry.is_applied {
                return self.restore().await;
            }
            let finding = self.write(None).await?;
            self.entry.was_created = true;
            return Ok(finding);
        };
        match (self.entry.is_applied, marks::is_terminating(&live)) {
            // Its last event brings us back.
            (true, true) => Ok(Finding::InSync),
            (true, false) => self.compare(&live).await,
            (false, true) => {
                self.progress.look_within(OBSTACLE_RECHECK);
                Ok(Finding::Waiting("an earlier object of this name is still being deleted".into()))
            }
            (false, false) => self.update(&live, adoption).await,
        }
    }

    /// Nearly all objects of a first install are new, so one request does in place of a read and a write. Returns whether it did.
    async fn create_unseen(&mut self) -> Result<bool, ApiError> {
        let Examiner { context, api, deployment, is_install, origin, .. } = self.examiner;
        let is_first_look = *is_install && origin.is_none() && self.progress.finding == Finding::Unexamined;
        if !is_first_look
            || !licence::may_create_unseen(self.entry)
            || context.claims.lock().wanted_by_other(deployment, &self.progress.key).is_some()
            || self.claim().is_some()
        {
            return Ok(false);
        }
        let applier = Applier { api, id: &self.entry.id, namespace: None };
        let Some(written) = applier.create(&mut self.declared, &mut self.progress.warnings).await? else {
            return Ok(false);
        };
        self.note_added(&written);
        (self.live, self.entry.is_applied, self.entry.was_created) = (Some(written), true, true);
        Ok(true)
    }

    /// None if the object is this deployment's to write.
    fn claim(&mut self) -> Option<Finding> {
        let Examiner { context, deployment, .. } = self.examiner;
        let marked = match self.live.as_ref().map(|live| marks::owner(live, &context.agent)) {
            Some(Owner::OtherAgent(other)) => {
                self.progress.look_within(UNWATCHED_RECHECK);
                return Some(Finding::Refused(format!("it belongs to the agent in namespace {other}")));
            }
            Some(Owner::Deployment(name)) => Some(name),
            Some(Owner::Nobody) | None => None,
        };
        let conflict = context.claims.lock().acquire(deployment, &self.progress.key, marked).err()?;
        self.progress.is_contested = true;
        let holder = conflict.holder;
        Some(match conflict.may_pass {
            true => Finding::Waiting(format!("bundle {holder} has it, and may be about to give it up")),
            false => Finding::Refused(format!(
                "bundles {holder} and {deployment} both declare it; remove it from one"
            )),
        })
    }

    /// A new version of an object that exists.
    async fn update(&mut self, live: &Value, adoption: Adoption) -> Outcome {
        let fleet = self.examiner.context.fleet.any_running();
        let is_foreign = matches!(adoption, Adoption::Take | Adoption::Refuse);
        if let Some(fleet) = fleet.filter(|_| is_foreign && marks::is_fleets(live))
            && !self.examiner.origin.is_some_and(|origin| origin.has(live))
        {
            self.progress.look_within(OBSTACLE_RECHECK);
            return Ok(Finding::Waiting(format!("it is Fleet's, whose agent runs in {fleet}")));
        }
        if adoption == Adoption::Refuse {
            self.progress.look_within(OBSTACLE_RECHECK);
            let remedy = "to adopt it, set helm.takeOwnership: true, which works for any bundle";
            return Ok(Finding::Refused(format!("it exists already and is not from Pinnace; {remedy}")));
        }
        self.entry.was_found = self.entry.may_be_found();

        let mut ownership = self.ownership(live);
        // What we once set with a plain patch would otherwise outlive its declaration.
        ownership.take_from(&[MANAGER]);
        // Each `helm upgrade` of the agent makes Helm an owner again.
        if adoption == Adoption::Take || self.examiner.policy.is_own {
            ownership.take_from_predecessors();
        }
        // It only changes hands, so drift that may not be repaired stays, and so does what is no drift.
        let policy = self.examiner.policy;
        if self.entry.is_inherited
            && (marks::is_held(live) || !policy.repair || !policy.compare_patches.is_empty())
        {
            let (api, mut labels) = (self.examiner.api, Value::Null);
            if let Some(patch) = ownership.patch() {
                api.patch(&self.entry.id, &patch).await?;
            }
            marks::copy_all(&self.declared, &mut labels);
            let live = api.patch(&self.entry.id, &labels).await?;
            (self.live, self.entry.is_applied, self.progress.is_redeployed) =
                (Some(live.clone()), true, false);
            return self.compare(&live).await;
        }
        if licence::replaces(&self.entry.id, live, self.examiner.policy) {
            ownership.take_added(|_| true);
        }
        self.spare_replicas(live, &mut ownership).await?;
        Ok(self.write(Some(ownership)).await?)
    }

    /// An applied object that is gone.
    async fn restore(&mut self) -> Outcome {
        let has_ttl = self.entry.id.api_version == "batch/v1"
            && self.declared["spec"]["ttlSecondsAfterFinished"].is_number();
        if has_ttl && !self.entry.was_cut_short
            || exclusions::may_be_missing(&self.examiner.policy.compare_patches, &self.entry.id)
        {
            return Ok(Finding::InSync);
        }
        if let Some(restraint) = self.restraint() {
            return Ok(Finding::Missing(restraint.to_string()));
        }
        let finding = self
            .write(None)
            .await
            .map_err(|error| Failure { error, damage: Some(Finding::Missing(String::new())) })?;
        self.note_repair(Some(Drift { message: "it was deleted".into(), ..Drift::default() }));
        Ok(finding)
    }

    /// An applied object that is there.
    async fn compare(&mut self, live: &Value) -> Outcome {
        let mut ownership = self.ownership(live);
        self.spare_replicas(live, &mut ownership).await?;
        let mut preview = self.apply(Mode::DryRun).await;
        // An excluded field may be what the server will not take back, such as a volume's size.
        let (declared, excluded) =
            (if preview.is_err() { self.declared.clone() } else { Value::Null }, self.excluded());
        let has_conceded =
            exclusions::concede(&mut self.declared, live, preview.as_ref().unwrap_or(&declared), &excluded);
        if has_conceded {
            (preview, self.is_tightly_watched) = (self.apply(Mode::DryRun).await, false);
        }
        let (drift, owns_all) = match preview {
            Ok(preview) if preview["metadata"]["resourceVersion"] != live["metadata"]["resourceVersion"] => {
                return Err(ApiError::Raced.into());
            }
            Ok(preview) => {
                self.note_added(&preview);
                let drift = drift::compare(live, &preview, self.examiner.policy.has_secret_values());
                (drift, has_conceded || ownership.ours.includes(&Ownership::of(&preview).ours))
            }
            // The declaration was accepted once, so it is the live object that no longer goes with it.
            Err(error) if error.code() == Some(422) => {
                let message = format!(
                    "it was changed so that the bundle's version no longer fits ({})",
                    self.explain(&error)
                );
                (Some(Drift { message, ..Drift::default() }), false)
            }
            Err(error) => return Err(error.into()),
        };
        let surplus = self
            .progress
            .added
            .first()
            .filter(|_| licence::strips_additions(&self.entry.id, live, self.examiner.policy));
        let surplus = surplus.map(|(manager, fields)| Drift::of_additions(manager, fields));
        if drift.is_none() && owns_all && surplus.is_none() {
            return Ok(Finding::InSync);
        }
        if let Some(restraint) = self.restraint() {
            self.is_tightly_watched &= owns_all;
            return Ok(
                drift.map_or(Finding::InSync, |drift| Finding::Drifted(drift.into(), restraint.to_string()))
            );
        }
        if surplus.is_some() {
            ownership.take_added(|_| true);
        }
        ownership.take_added(|path| rivals::is_rekeyed_item(path, &self.declared, live, Proof::SameContent));
        let drift = drift.or(surplus);
        let damage = drift.clone().map(|drift| Finding::Drifted(drift.into(), String::new()));
        let finding = self.write(Some(ownership)).await.map_err(|error| Failure { error, damage })?;
        self.note_repair(drift);
        Ok(finding)
    }

    fn restraint(&mut self) -> Option<Restraint> {
        let (progress, now) = (&mut *self.progress, Instant::now());
        let restraint = licence::restraint(
            self.live.as_ref(),
            self.examiner.policy,
            progress.is_redeployed,
            progress.pace,
            now,
        );
        if let Some(Restraint::BackingOff { until }) = restraint {
            progress.look_within(until - now);
        }
        restraint
    }

    /// Without drift, the write only took back fields whose values were right.
    fn note_repair(&mut self, drift: Option<Drift>) {
        self.progress.pace.count_repair(Instant::now());
        if let Some(drift) = drift {
            tracing::info!("repaired {}: {}", self.entry.id, drift.message);
            pinnace_metrics::agent::REPAIRS.add([], 1);
            self.progress.rivals = drift.rivals;
        }
    }

    fn note_added(&mut self, object: &Value) {
        self.progress.added = self
            .ownership(object)
            .added()
            .map(|(manager, fields)| (manager.into(), fields.names()))
            .collect();
    }

    async fn spare_replicas(&mut self, live: &Value, ownership: &mut Ownership<'_>) -> Result<(), ApiError> {
        let mut bounds = self.entry.autoscaled;
        if bounds.is_none() && replicas::differ(&self.declared, live) {
            bounds = autoscalers::bounds(self.examiner.api, &self.entry.id).await?;
            if bounds.is_some() {
                self.is_tightly_watched = false;
                self.progress.look_within(UNWATCHED_RECHECK);
            }
        }
        replicas::spare(&self.entry.id, &mut self.declared, live, bounds, ownership);
        Ok(())
    }

    async fn apply(&mut self, mode: Mode) -> Result<Value, ApiError> {
        let Examiner { api, policy, deployment, .. } = self.examiner;
        let applier = Applier { api, id: &self.entry.id, namespace: policy.own_namespace(deployment) };
        applier.apply(&mut self.declared, mode, &mut self.progress.warnings).await
    }

    async fn write(&mut self, ownership: Option<Ownership<'_>>) -> Result<Finding, ApiError> {
        let Examiner { context, api, .. } = self.examiner;
        if let Some(patch) = ownership.as_ref().and_then(Ownership::patch) {
            api.patch(&self.entry.id, &patch).await?;
        }
        let mut written = self.apply(Mode::Write).await?;
        if self.entry.id.is_crd() {
            written = crd::await_served(api, &self.entry.id, written).await?;
            context.schemas_changed.send_replace(());
        }
        self.note_added(&written);
        (self.live, self.entry.is_applied) = (Some(written), true);
        Ok(Finding::InSync)
    }
}
