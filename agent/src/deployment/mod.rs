//! One task per deployment, so that a slow or broken one holds up no other.
//!
//! Each turn does whatever is due: it checks its own state (`audit`), takes in a new version (`follow`, `values`,
//! `intake`, `prepare`, `rendering`, `adopt`, `inherit`, `accept`), runs its hooks (`operate`, `hooks`), brings objects to
//! their declaration (`namespace`, `converge`, `examine`), deals with those no longer declared (`prune`), offers its `exports`, and says
//! how things stand (`report`). Where it may only look on, it makes a `forecast` instead of all that, and it
//! may have to `give_back` what it has adopted. The agent's `own` chart takes a few further steps. Then it sleeps until an order, a watch or a retry wakes it.

mod accept;
mod adopt;
mod audit;
mod commit;
mod converge;
mod examine;
mod exports;
mod files;
mod follow;
mod forecast;
mod give_back;
mod helm_releases;
mod hooks;
mod imports;
mod inherit;
mod intake;
mod lookups;
mod misspelt;
mod namespace;
mod operate;
mod own;
mod prepare;
mod progress;
mod prune;
mod reinstall;
mod render_turn;
mod rendering;
mod report;
mod values;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use pinnace_crds::{DeploymentReport, Version, names};
use pinnace_protocol::Order;
use pinnace_render::ObjectKey;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::Instrument;

use self::exports::Exporting;
use self::helm_releases::HelmReleases;
use self::intake::Intake;
use self::namespace::NamespaceUpkeep;
use self::operate::Operating;
use self::progress::{Progress, Retry};
use self::prune::Pruning;
use self::values::ValuesWatch;
use crate::cluster::redact;
use crate::cluster::watch::Inbox;
use crate::context::Context;
use crate::decide::hooks::is_awaited;
use crate::decide::release;
use crate::fleet;
use crate::state::{Record, Release, StateError, Verb};

/// What the upstream last said of a deployment.
#[derive(Clone, Debug, PartialEq)]
pub enum Instruction {
    /// It has not answered since the agent started.
    Unknown,
    /// It does not know the deployment, which is no reason to remove it.
    Unmentioned,
    Deploy(Order),
    Remove(Order),
}

pub struct Deployment {
    context: Arc<Context>,
    name: Arc<str>,
    instructions: watch::Receiver<Instruction>,
    claims_changed: watch::Receiver<()>,
    schemas_changed: watch::Receiver<()>,
    state_suspected: watch::Receiver<()>,
    fleet_changes: fleet::Changes,
    inbox: Arc<Inbox>,
    /// The instruction that this turn acts on.
    instruction: Instruction,
    /// Empty until a first version is stored.
    record: Record,
    is_stored: bool,
    has_unsaved_progress: bool,
    /// One for each of `record.current.objects`.
    progress: Vec<Progress>,
    /// The stored render is damaged, so it must be made again.
    has_lost_render: bool,
    /// The same for the files or options that it was made from.
    has_lost_source: bool,
    must_audit: bool,
    /// A crash, a failure or a version that was given up may have left Secrets behind.
    unswept: Option<Retry>,
    /// Why this turn may change nothing on the cluster, if so.
    observing: Option<String>,
    intake: Option<Intake>,
    values: ValuesWatch,
    /// What `valuesFrom` finds is not what the latest release was rendered with.
    have_values_changed: bool,
    /// What came from Secrets into the releases in use.
    secrets: BTreeSet<String>,
    exporting: Exporting,
    /// Why a removal that is ordered has not begun.
    lingering: Option<String>,
    operating: Operating,
    namespace: NamespaceUpkeep,
    helm_releases: HelmReleases,
    option_warnings: Vec<String>,
    pruning: Pruning,
    /// Why the last turn could not read or write the agent's state.
    trouble: Option<String>,
    retry: Retry,
    last_report: DeploymentReport,
}

fn random_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}

impl Deployment {
    /// The record's claims hold from here on, before any deployment has run.
    pub fn new(
        context: Arc<Context>,
        name: Arc<str>,
        record: Option<Record>,
        instructions: watch::Receiver<Instruction>,
    ) -> Self {
        let is_stored = record.is_some();
        let record = record.unwrap_or_default();
        let deployment = Self {
            claims_changed: context.claims_changed.subscribe(),
            schemas_changed: context.schemas_changed.subscribe(),
            state_suspected: context.state_suspected.subscribe(),
            fleet_changes: context.fleet.changes(),
            context,
            name,
            instructions,
            inbox: Arc::default(),
            instruction: Instruction::Unknown,
            progress: record.current.objects.iter().map(|entry| Progress::new(&entry.id)).collect(),
            option_warnings: release::option_warnings(&record.current),
            record,
            is_stored,
            has_unsaved_progress: false,
            has_lost_render: false,
            has_lost_source: false,
            must_audit: false,
            unswept: is_stored.then(Retry::default),
            observing: None,
            intake: None,
            values: ValuesWatch::default(),
            have_values_changed: false,
            secrets: BTreeSet::new(),
            exporting: Exporting::default(),
            lingering: None,
            operating: Operating::default(),
            namespace: NamespaceUpkeep::default(),
            helm_releases: HelmReleases::default(),
            pruning: Pruning::default(),
            trouble: None,
            retry: Retry::default(),
            last_report: DeploymentReport::default(),
        };
        deployment.announce();
        deployment.report_holding(String::new());
        deployment
    }

    pub async fn run(mut self) {
        let span = tracing::info_span!("deployment", bundle = &*self.name);
        async {
            loop {
                self.read_instruction();
                if self.instruction == Instruction::Unmentioned && !self.is_stored {
                    break;
                }
                self.read_notices();
                if !self.retry.is_waiting() {
                    // Unboxed, its room would stay taken while the deployment sleeps.
                    let outcome = Box::pin(self.turn()).await;
                    self.trouble = outcome.err().map(|error| error.to_string());
                    self.retry.note(self.trouble.is_some());
                }
                Box::pin(self.report()).await;
                self.sleep().await;
            }
        }
        .instrument(span)
        .await;
        self.context.claims.lock().forget(&self.name);
        self.context.report_deployment(&self.name, None);
    }

    fn read_instruction(&mut self) {
        let instruction = self.instructions.borrow_and_update().clone();
        if instruction != self.instruction {
            self.instruction = instruction;
            self.pruning.look_again();
            self.retry = Retry::default();
        }
    }

    fn read_notices(&mut self) {
        let mut notices = self.inbox.take();
        for (entry, progress) in self.record.current.objects.iter_mut().zip(&mut self.progress) {
            if let Some(notice) = notices.remove(&progress.key) {
                self.has_unsaved_progress |= progress.notice(notice, entry);
            }
        }
        // What is left is about dropped objects.
        if !notices.is_empty() {
            self.pruning.look_again();
        }
    }

    async fn turn(&mut self) -> Result<(), StateError> {
        // A new version that cannot be stored must not stop the repair of the old one.
        let audit = self.audit().await;
        self.check_leave().await;
        self.give_back().await?;
        let intake = self.take_in().await.and(audit);
        self.follow_values();
        let was_upgrading = self.record.is_upgrading_the_agent();
        // What was just taken in may be from a Fleet that has come back meanwhile.
        while self.check_leave().await {
            self.keep_namespace().await;
            self.converge().await?;
            self.protect_from_helm().await;
            self.announce_applied();
            self.prune().await?;
            // An order that has come meanwhile goes before the next hook.
            if !self.operate().await? || self.instructions.has_changed().unwrap_or(true) {
                break;
            }
        }
        self.offer().await;
        // A removal may have waited for that.
        if was_upgrading && !self.record.is_upgrading_the_agent() {
            self.operating.wake_by(Some(Instant::now()));
        }
        if self.has_unsaved_progress && self.is_stored {
            self.context.state.save(&self.record).await?;
        }
        self.has_unsaved_progress = false;
        if self.sweep_due().is_some_and(|due| due <= Instant::now()) {
            self.sweep().await;
        }
        intake
    }

    /// Whether the deployment may change the cluster.
    async fn check_leave(&mut self) -> bool {
        let forecast = self.intake.as_ref().and_then(|intake| intake.forecast.as_ref()?.fleet.as_deref());
        let fleet = self.record.origin.as_ref().and_then(|origin| origin.fleet.as_deref()).or(forecast);
        self.observing = self.context.reason_to_observe(fleet).await;
        self.observing.is_none()
    }

    /// Tells the other deployments and the watches what the record now holds.
    fn announce(&self) {
        let (current, wanted) = (&self.record.current, self.record.wanted());
        let [held, staying] =
            [current, wanted].map(|release| release.managed().map(ObjectKey::of).collect::<HashSet<_>>());
        let mut claims = self.context.claims.lock();
        claims.note_content(&self.name, self.record.standing().version.map(|version| version.content));
        claims.note_parting(&self.name, &held - &staying);
        claims.want(&self.name, &held | &staying, self.record.dropped.iter().map(ObjectKey::of).collect());
        claims.reserve(&self.name, self.record.reserved().map(ObjectKey::of).collect());
        claims.need(
            &self.name,
            current.prerequisites().chain(wanted.prerequisites()).map(ObjectKey::of).collect(),
        );
        drop(claims);
        let releases = [wanted, current].into_iter().chain(self.record.fallback.as_deref());
        self.context
            .exchange
            .lock()
            .join(&self.name, &Vec::from_iter(releases.map(|release| &*release.policy.wiring)));
        self.context
            .fleet
            .note_adopted(&self.name, self.record.origin.as_ref().and_then(|origin| origin.fleet.as_deref()));
        self.announce_hook();
        self.announce_applied();
        self.context.claims_changed.send_replace(());
        let hooks = wanted
            .hooks
            .iter()
            .map(|entry| &entry.id)
            .filter(|id| self.record.operation.is_some() && is_awaited(id));
        let watched = current.objects.iter().map(|entry| &entry.id).chain(&self.record.dropped).chain(hooks);
        self.context.watches.subscribe(&self.name, watched, &current.policy.ignored_conditions, &self.inbox);
    }

    fn announce_applied(&self) {
        let Release { policy, revision, .. } = &self.record.current;
        let name = names::release(&policy.release_name, &self.name);
        self.context.claims.lock().note_release(
            &self.name,
            self.record.is_installed().then(|| (policy.namespace.clone(), name, *revision)),
        );
        if self
            .context
            .claims
            .lock()
            .note_applied(&self.name, self.record.current.version.filter(|_| self.is_fully_applied()))
        {
            self.context.claims_changed.send_replace(());
        }
    }

    /// Tells the other deployments that this one's wants are known, as far as this version goes.
    fn settle(&self, version: Version) {
        // The others ask about the version that is ordered, also while the deployed one stands in for it.
        let version = self.record.given_up.as_ref().map_or(version, |given_up| given_up.version);
        if self.context.claims.lock().settle(&self.name, version) {
            self.context.claims_changed.send_replace(());
        }
    }

    fn without_secrets(&self, text: String) -> String {
        redact::without(text, &self.secrets)
    }

    fn next_due(&self) -> Option<Instant> {
        if self.trouble.is_some() {
            return self.retry.due();
        } else if self.observing.is_some() {
            return self.intake.as_ref().and_then(Intake::due);
        }
        let objects =
            self.progress.iter().filter(|_| !self.has_lost_render).filter_map(|progress| progress.due);
        objects
            .chain(self.intake.as_ref().and_then(Intake::due))
            .chain(
                [
                    self.prune_due(),
                    self.values_due(),
                    self.exports_due(),
                    self.sweep_due(),
                    self.operating.due,
                    self.namespace.due,
                    self.helm_releases.retry.due(),
                ]
                .into_iter()
                .flatten(),
            )
            .min()
    }

    async fn sleep(&mut self) {
        let due = self.next_due();
        let is_wired = self.producers().chain(self.record.current.policy.wiring.producers()).next().is_some()
            || self.lingering.is_some();
        let waits_for_others = is_wired
            || matches!(&self.instruction, Instruction::Deploy(order) if order.leaving)
            || !self.record.dropped.is_empty()
            || self.record.operation.as_ref().is_some_and(|operation| operation.verb == Verb::Delete)
            || self.intake.as_ref().is_some_and(|intake| intake.is_pending)
            || self.progress.iter().any(|progress| progress.is_contested);
        tokio::select! {
            Ok(()) = self.instructions.changed() => {}
            () = self.inbox.arrived.notified() => {}
            Ok(()) = self.state_suspected.changed() => self.must_audit = true,
            () = self.fleet_changes.next() => {}
            Some(()) = OptionFuture::from(self.intake.as_mut().map(Intake::advanced)) => {}
            () = self.values.lookout.signalled() => self.note_new_values(),
            () = self.exporting.lookout.signalled() => self.note_exports_touched(),
            () = self.namespace.lookout.signalled() => self.namespace.due = Some(Instant::now()),
            Some(()) = OptionFuture::from(due.map(tokio::time::sleep_until)) => {}
            // The server takes a moment to go by a new schema.
            Ok(()) = self.schemas_changed.changed() => {
                self.intake.iter_mut().for_each(Intake::retry_now);
                let misfits = self.progress.iter_mut().filter(|progress| progress.awaits_schema);
                misfits.for_each(|progress| progress.look_within(Duration::from_secs(2)));
            }
            Ok(()) = self.claims_changed.changed(), if waits_for_others => {
                self.pruning.look_again();
                self.progress.iter_mut().filter(|progress| progress.is_contested).for_each(Progress::look_again);
            }
        }
    }
}
