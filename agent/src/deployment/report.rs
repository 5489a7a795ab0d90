//! Says how a deployment stands.

use pinnace_crds::{
    AddedFields, Deployed, DeploymentReport, Goal, ModifiedResource, NonReadyResource, ObjectRef,
    ResourceSummary, Version,
};
use pinnace_protocol::{Bounded, DeploymentUpdate, Order};
use tokio::time::Instant;

use super::progress::{Finding, Progress};
use super::{Deployment, Instruction};
use crate::cluster::redact;
use crate::decide::readiness::Health;
use crate::state::Record;

impl Deployment {
    pub(super) async fn report(&mut self) {
        let mut report = self.describe_observation().unwrap_or_else(|| self.describe());
        let kept = self.context.kept.lock().await;
        report.kept_resources =
            kept.entries().iter().filter(|entry| entry.bundle == *self.name).cloned().collect();
        self.hide_secrets(&mut report);
        report.bound();
        self.log_news(&report);
        self.last_report = report.clone();

        let order = match &self.instruction {
            Instruction::Deploy(order) | Instruction::Remove(order) => Some(order),
            Instruction::Unknown | Instruction::Unmentioned => None,
        };
        let causes = ["being removed", &report.error, &report.waiting]
            .into_iter()
            .filter(|_| order.is_some_and(Order::is_for_orphan));
        self.report_holding(causes.filter(|cause| !cause.is_empty()).collect::<Vec<_>>().join(": "));
        let Some(order) = order.filter(|order| !order.is_for_orphan()) else {
            return self.context.report_deployment(&self.name, None);
        };
        // The upstream already counts a deployment as waiting until it hears of this generation.
        if self.trouble.is_none() && self.intake.as_ref().is_some_and(|intake| intake.is_quietly_under_way())
        {
            return;
        }
        report.observed_generation = order.generation;
        // Importers learn of a bad export by name, and do not just wait.
        self.announce_state(order, report.clone());
        self.describe_exports(&mut report);
        report.bound();
        self.context.report_deployment(
            &self.name,
            Some(DeploymentUpdate { name: order.name.clone(), uid: order.uid.clone(), report }),
        );
    }

    pub(super) fn report_holding(&self, message: String) {
        let deployment_id =
            self.record.latest().version.map(|version| version.to_string()).unwrap_or_default();
        let deployed =
            Deployed { name: self.name.to_string(), uid: self.record.uid.clone(), deployment_id, message };
        if self.context.holdings.lock().note(&self.name, self.is_stored.then_some(deployed)) {
            self.context.report_holdings();
        }
    }

    /// None unless the deployment is only looked at.
    fn describe_observation(&self) -> Option<DeploymentReport> {
        let intake = self.intake.as_ref();
        let forecast = intake.and_then(|intake| intake.forecast.as_ref().filter(|_| intake.error.is_empty()));
        let waiting = intake.map(|intake| &intake.waiting).filter(|waiting| !waiting.is_empty());
        let error = intake
            .map(|intake| intake.error.clone())
            .filter(|error| !error.is_empty())
            .or(self.trouble.clone());
        match (forecast, &self.observing) {
            (Some(forecast), why) => Some(forecast.describe(why.as_ref().or(waiting)?)),
            (None, Some(why)) if self.is_stored => {
                let step = match &self.instruction {
                    Instruction::Remove(order) if order.uid != self.record.uid => return None,
                    Instruction::Remove(_) => "; it would remove the deployment".into(),
                    _ => waiting.map(|waiting| format!("; {waiting}")).unwrap_or_default(),
                };
                let waiting = format!("only observing, since {why}{step}");
                Some(DeploymentReport {
                    pending: error.is_none(),
                    observing: true,
                    error: error.unwrap_or_default(),
                    waiting,
                    ..Default::default()
                })
            }
            (None, _) => None,
        }
    }

    /// For the deployments that depend on this one.
    fn announce_state(&self, order: &Order, mut report: DeploymentReport) {
        // Pruning may be waiting for those very deployments.
        report.modified_status.retain(|entry| !entry.delete);
        let goal = Goal {
            generation: order.generation,
            live: Some(order.version()),
            staged: order.version(),
            hold: None,
            course: Default::default(),
        };
        if self.context.claims.lock().note_state(&self.name, order.version(), goal.state(Some(&report))) {
            self.context.claims_changed.send_replace(());
        }
    }

    fn describe(&self) -> DeploymentReport {
        let mut report = DeploymentReport {
            warnings: self.record.current.warnings.clone(),
            ..DeploymentReport::default()
        };
        let (mut errors, mut waits) = (Vec::new(), Vec::new());
        report.warnings.splice(..0, self.inbox.warnings());
        report.warnings.extend(self.option_warnings.iter().chain(&self.namespace.warnings).cloned());
        report.warnings.extend(self.helm_releases.warning.clone());
        errors.extend(self.record.given_up.iter().map(|given_up| given_up.message.clone()));
        if let Some(intake) = &self.intake {
            errors.extend(Some(intake.error.clone()).filter(|error| !error.is_empty()));
            waits.extend(Some(intake.waiting.clone()).filter(|wait| !wait.is_empty()));
            report.pending = intake.is_pending;
        } else if let Some(setback) = &self.record.setback {
            errors.push(setback.message.clone());
            errors.extend(
                self.has_lost_render
                    .then(|| "the deployed render is damaged, so nothing is repaired until then".into()),
            );
        }
        errors.extend(
            [&self.trouble, &self.operating.error, &self.namespace.error].into_iter().flatten().cloned(),
        );
        waits.extend(
            [&self.operating.waiting, &self.lingering, &self.exporting.trouble]
                .into_iter()
                .flatten()
                .cloned(),
        );
        if let Some((id, why)) = &self.operating.late {
            report.non_ready_status.push(non_ready(id, String::new(), true, why.clone()));
        }
        for (entry, progress) in self.record.current.objects.iter().zip(&self.progress) {
            match &progress.finding {
                Finding::Refused(why) => errors.push(format!("{}: {why}", entry.id)),
                Finding::Waiting(why) => waits.push(format!("{}: {why}", entry.id)),
                _ => {}
            }
            describe_object(&entry.id, progress, &mut report);
        }
        let waiting_prunes = self.waiting_prunes();
        // While another bundle might take objects over, it is not known how many only move.
        if waiting_prunes > 0 && self.context.claims.lock().reason_to_wait(&self.name).is_none() {
            report.waiting_prunes = waiting_prunes.try_into().unwrap_or(i64::MAX);
            waits.push(format!(
                "this version drops most of the bundle's objects ({waiting_prunes}), so they stay until `pinnace approve bundle/{}`",
                self.name
            ));
        }
        let usual_reason = if report.waiting_prunes > 0 {
            "its pruning waits for approval"
        } else {
            "it is pruned once the new version is applied"
        };
        for id in &self.record.dropped {
            let why = self.pruning.reasons.get(id).map_or(usual_reason, String::as_str);
            report.resource_counts.orphaned += 1;
            report.modified_status.push(ModifiedResource {
                object: id.clone(),
                delete: true,
                message: format!("no longer declared, and still there: {why}"),
                ..Default::default()
            });
            let is_next_in_line =
                self.record.current.version.is_none() && self.pruning.reasons.contains_key(id);
            waits.extend(is_next_in_line.then(|| format!("{id}: {why}")));
        }
        report.applied_deployment_id = self
            .applied(errors.is_empty() && waits.is_empty())
            .map(|version| version.to_string())
            .unwrap_or_default();
        (report.error, report.waiting) = (summarise(&errors), summarise(&waits));
        report.handed_over = self.has_handed_over();
        // An order for another UID is about a deployment that we do not have.
        report.removed =
            matches!(&self.instruction, Instruction::Remove(order) if self.record.uid != order.uid);
        report
    }

    /// After a return to the last applied version, that counts again only once it is back in full.
    fn applied(&self, is_untroubled: bool) -> Option<Version> {
        let Record { current, applied, operation, .. } = &self.record;
        let is_ordered =
            matches!(&self.instruction, Instruction::Deploy(order) if Some(order.version()) == *applied);
        let holds =
            *applied == current.version && operation.is_none() && is_untroubled && self.is_fully_applied();
        match &self.operating.late {
            _ if current.version.is_none() || self.has_lost_render => None,
            // As under Fleet, one that is late counts as applied and not ready.
            Some(_) => current.version,
            None => applied.filter(|_| holds || !is_ordered),
        }
    }

    /// The server and its controllers quote objects, and so whatever values went into them.
    fn hide_secrets(&self, report: &mut DeploymentReport) {
        let reasons = report.non_ready_status.iter_mut().flat_map(|entry| &mut entry.summary.message);
        let others =
            report.modified_status.iter_mut().map(|entry| &mut entry.message).chain(&mut report.warnings);
        for text in [&mut report.error, &mut report.waiting].into_iter().chain(reasons).chain(others) {
            *text = self.without_secrets(std::mem::take(text));
        }
        for entry in &mut report.modified_status {
            entry.patch = redact::patch_without(&entry.patch, &self.secrets);
        }
    }

    fn log_news(&self, report: &DeploymentReport) {
        let last = &self.last_report;
        if report.error != last.error && !report.error.is_empty() {
            tracing::error!("{}", report.error);
        }
        if report.waiting != last.waiting && !report.waiting.is_empty() {
            tracing::info!("waiting: {}", report.waiting);
        }
        for entry in report
            .modified_status
            .iter()
            .filter(|entry| !entry.delete && !report.pending && !last.modified_status.contains(entry))
        {
            tracing::warn!("{}: {}", entry.object, entry.message);
        }
    }
}

fn summarise(problems: &[String]) -> String {
    let mut text = problems.iter().take(3).map(String::as_str).collect::<Vec<_>>().join("; ");
    if problems.len() > 3 {
        text += &format!("; and {} more", problems.len() - 3);
    }
    text
}

pub(super) fn non_ready(id: &ObjectRef, uid: String, error: bool, message: String) -> NonReadyResource {
    let state = if error { "error" } else { "in-progress" }.into();
    NonReadyResource {
        object: id.clone(),
        uid,
        summary: ResourceSummary { state, error, transitioning: !error, message: vec![message] },
    }
}

fn describe_object(id: &ObjectRef, progress: &Progress, report: &mut DeploymentReport) {
    let counts = &mut report.resource_counts;
    counts.desired_ready += 1;
    *match &progress.finding {
        Finding::InSync if progress.health == Health::Ready => &mut counts.ready,
        Finding::InSync => &mut counts.not_ready,
        Finding::Missing(_) => &mut counts.missing,
        Finding::Drifted(..) => &mut counts.modified,
        Finding::Waiting(_) | Finding::Refused(_) => &mut counts.wait_applied,
        Finding::Unexamined | Finding::Unchecked(_) => &mut counts.unknown,
    } += 1;

    let modified = ModifiedResource { object: id.clone(), ..ModifiedResource::default() };
    report.modified_status.extend(match &progress.finding {
        Finding::Missing(why) => {
            Some(ModifiedResource { missing: true, message: format!("missing; {why}"), ..modified })
        }
        Finding::Drifted(drift, why) => Some(ModifiedResource {
            patch: drift.patch.clone(),
            message: format!("{}; {why}", drift.message),
            ..modified
        }),
        _ => None,
    });
    let problem = match (&progress.finding, &progress.health) {
        (Finding::Unexamined, _) => Some((false, "it has not been checked yet".into())),
        (Finding::Unchecked(why), _) => Some((true, format!("it cannot be checked: {why}"))),
        (Finding::Refused(_) | Finding::Waiting(_), _) | (_, Health::Ready) => None,
        (_, Health::InProgress(why)) => Some((false, why.clone())),
        (_, Health::Failing(why)) => Some((true, why.clone())),
    };
    let is_listed = report.non_ready_status.first().is_some_and(|first| first.object == *id);
    let problem = problem.filter(|_| !is_listed);
    report
        .non_ready_status
        .extend(problem.map(|(error, message)| non_ready(id, progress.uid.clone(), error, message)));

    report.added_fields.extend(progress.added.iter().cloned().map(|(manager, fields)| AddedFields {
        object: id.clone(),
        manager,
        fields,
    }));
    report.held_resources.extend(progress.is_held.then(|| id.clone()));
    report.warnings.extend(progress.warnings.iter().map(|warning| format!("{id}: {warning}")));
    if progress.pace.is_slowed(Instant::now()) {
        let rivals = if progress.rivals.is_empty() { "something" } else { &progress.rivals };
        report.warnings.push(format!("{id}: {rivals} keeps undoing its repair, so repair is backing off"));
    }
}
