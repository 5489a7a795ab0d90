//! Follows the upstream's order: finds what must be taken in for it, and sees that through.

use pinnace_crds::{ClusterOptions, Version};
use tokio::time::Instant;

use super::intake::{Intake, Wanted};
use super::prepare::{Failure, Job, parse};
use super::{Deployment, Instruction, random_id};
use crate::decide::exchange::{Imported, Unmet, Wiring};
use crate::decide::policy::Policy;
use crate::decide::{dependencies, own, revise};
use crate::state::StateError;

impl Deployment {
    pub(super) async fn take_in(&mut self) -> Result<(), StateError> {
        self.check_producers();
        self.give_up_for_imports().await?;
        self.check_values().await;
        self.note_importers();
        let wanted = self.wanted().await?;
        if self.refresh(wanted).await? {
            return Ok(());
        }
        let earlier = self.intake.take_if(|intake| Some(intake.wanted) != wanted);
        if earlier.is_some() {
            self.note_awaited(Vec::new());
            self.unswept.get_or_insert_default();
            self.values.must_look |= std::mem::take(&mut self.values.has_looked_aside);
        }
        let Some(wanted) = wanted else { return Ok(()) };
        let mut intake = match self.intake.take() {
            Some(intake) => intake,
            None => Intake::start(
                wanted,
                self.context.upstream.clone(),
                self.held(wanted.digests().1).await?,
                earlier,
            ),
        };
        match self.work_on(&mut intake).await {
            Ok(true) => {
                self.values.must_look |= std::mem::take(&mut self.values.has_looked_aside);
                return Ok(());
            }
            Ok(false) => {}
            Err(failure) => intake.note(failure),
        }
        // Deleting elsewhere need not wait for a version that is going nowhere just now.
        let is_stuck = intake.is_pending
            || intake.forecast.is_some()
            || !intake.error.is_empty() && !intake.is_momentary;
        if let (Wanted::Version(version), true) = (wanted, is_stuck) {
            self.settle(version);
        }
        self.intake = Some(intake);
        Ok(())
    }

    /// A changed export is for the version that runs, and is no reason to try again the one that failed after it.
    async fn give_up_for_imports(&mut self) -> Result<(), StateError> {
        let wiring = &self.record.current.policy.wiring;
        let is_outdated = self.record.setback.is_some()
            && self.observing.is_none()
            && self.resolve(wiring).is_ok_and(|imported| imported != wiring.imported);

        if is_outdated && let Some(record) = revise::for_giving_up(&self.record) {
            self.commit(record).await?;
            self.note_new_values();
        }
        Ok(())
    }

    /// The deployed version stands in for an ordered one that was given up, until another is ordered.
    fn version_for(&mut self, ordered: Version) -> Version {
        let Some(given_up) = &self.record.given_up else { return ordered };

        match self.record.latest().version {
            Some(deployed) if given_up.version == ordered && !self.has_lost_source => deployed,
            _ => {
                self.record.given_up = None;
                self.has_unsaved_progress = true;
                self.announce();
                ordered
            }
        }
    }

    /// Renders the deployed version with new imports, while a newer one is stuck. Returns whether that is under way.
    async fn refresh(&mut self, wanted: Option<Wanted>) -> Result<bool, StateError> {
        let deployed = self.record.latest().version.filter(|_| self.have_values_changed && self.is_held_up());
        if let Some(version) = deployed.filter(|_| self.observing.is_none() && !self.has_lost_source) {
            let intake = Intake::start(
                Wanted::Version(version),
                self.context.upstream.clone(),
                self.held(None).await?,
                None,
            );
            self.values.parked = self.intake.replace(intake).map(Box::new);
        }
        let Some(is_wanted) = self.values.parked.as_ref().map(|parked| Some(parked.wanted) == wanted) else {
            return Ok(false);
        };
        let Some(mut intake) = self.intake.take().filter(|_| is_wanted) else {
            self.unpark(true);
            return Ok(false);
        };
        match self.work_on(&mut intake).await {
            Ok(false) if intake.is_quietly_under_way() => self.intake = Some(intake),
            Ok(is_done) => self.unpark(!is_done),
            Err(failure) => {
                intake.note(failure);
                tracing::warn!("the deployed version cannot follow its imports: {}", intake.error);
                self.unpark(intake.is_momentary);
            }
        }
        Ok(self.values.parked.is_some())
    }

    /// What must be taken in to follow the instruction. What needs no download is done here.
    async fn wanted(&mut self) -> Result<Option<Wanted>, StateError> {
        match &self.instruction {
            _ if self.observing.is_none() => {}
            Instruction::Deploy(order) => return Ok(Some(Wanted::Version(order.version()))),
            _ => return Ok(None),
        }
        if matches!(self.instruction, Instruction::Deploy(_))
            && let Some(record) = revise::for_return(&self.record)
        {
            self.commit(record).await?;
        }
        let latest = self.record.latest();
        let must_remake = self.has_lost_render && latest.inputs == self.record.current.inputs;
        let (latest, is_stale) = (latest.version, self.have_values_changed || must_remake);
        let again = latest.filter(|_| is_stale && self.record.latest().source.is_some()).map(Wanted::Version);
        match self.instruction.clone() {
            Instruction::Deploy(order) => {
                // A bundle of the same name takes an orphan up, even if its version then fails.
                if self.is_stored && self.record.uid != order.uid {
                    (self.record.uid, self.has_unsaved_progress) = (order.uid.clone(), true);
                }
                let version = self.version_for(order.version());
                if latest != Some(version) || is_stale || self.has_lost_source {
                    return Ok(Some(Wanted::Version(version)));
                }
                self.settle(version);
                Ok(None)
            }
            // A first version's chunks may have been written without their head.
            Instruction::Remove(_) if !self.is_stored => {
                self.context.state.sweep(&self.name, &[]).await.map(|()| None)
            }
            // Left halfway, a bad version would have nobody to undo it.
            Instruction::Remove(_) if self.record.is_upgrading_the_agent() => Ok(None),
            Instruction::Remove(_) if self.lingering.is_some() => Ok(again),
            Instruction::Remove(order) if self.record.uid == order.uid && !self.is_removal_ordered() => {
                let current = &self.record.current;
                if !order.is_for_orphan()
                    && current.version.is_none_or(|deployed| deployed.options != order.options)
                {
                    return Ok(Some(Wanted::Options(order.options)));
                }
                self.commit(revise::for_removal(&self.record, order.options, &current.policy, random_id()))
                    .await
                    .map(|()| None)
            }
            Instruction::Remove(_) => Ok(None),
            Instruction::Unknown | Instruction::Unmentioned => Ok(again),
        }
    }

    /// Does the next thing that needs no waiting. Returns whether the intake is done.
    async fn work_on(&mut self, intake: &mut Intake) -> Result<bool, Failure> {
        let outcome = intake.outcome.take().transpose()?;
        let Some(payload) = intake.payload.as_ref().filter(|_| outcome.is_some() || intake.is_free()) else {
            return Ok(false);
        };
        let ClusterOptions { mut options, mut depends_on, is_agent, bundle_namespace } =
            parse(&payload.options, "options")?;
        let (version, content) = match (intake.wanted, &payload.content) {
            (Wanted::Version(version), Some(content)) => (version, content.clone()),
            (Wanted::Version(_), None) => return Ok(false),
            (Wanted::Options(digest), _) => {
                self.commit(revise::for_removal(&self.record, digest, &Policy::of(&options), random_id()))
                    .await?;
                return Ok(true);
            }
        };
        if is_agent {
            let release = self.context.installation.as_ref().map_err(|why| Failure::Final((*why).into()))?;
            options = own::options(options, &self.context.agent, release);
        } else if self.record.current.policy.is_own {
            return Err(Failure::Final(
                "on this cluster the bundle of that name holds the agent itself; delete it, and apply it again once it is gone here".into(),
            ));
        }
        if let Some(mut prepared) = outcome {
            if let Some(forecast) = prepared.forecast.take() {
                intake.note_forecast(forecast);
            } else if self.accept(version, payload, prepared, options.allow_empty == Some(true)).await? {
                return Ok(true);
            }
        }

        let is_new = self.record.latest().version != Some(version);
        let wiring = Wiring::of(&options, &bundle_namespace);
        intake.producers = wiring.producers().cloned().collect();
        let (mut awaited, mut causes) = {
            let claims = self.context.claims.lock();
            depends_on.extend(wiring.dependencies(|producer| claims.state_of(producer).is_some()));
            dependencies::unmet(&claims, &self.name, if is_new { &depends_on } else { &[] })
        };
        let imported = if causes.is_empty() { self.resolve(&wiring) } else { Ok(Imported::default()) };
        if let Err(Unmet::Waiting(producer)) = &imported {
            causes.push(format!("bundle {producer} to be ready"));
            awaited.push(producer.clone());
        }
        self.note_awaited(awaited);
        intake.is_pending = !causes.is_empty();
        intake.waiting = match dependencies::cycle(&self.context.claims.lock(), &self.name) {
            _ if !intake.is_pending => String::new(),
            Some(cycle) if !intake.producers.is_empty() => {
                format!("its imports and dependsOn have a cycle: {cycle}")
            }
            Some(cycle) => format!("dependsOn has a cycle: {cycle}"),
            None => format!("it waits for {}{}", causes.join(", and for "), wiring.awaiting(&causes)),
        };
        let imported = match imported {
            Err(Unmet::Invalid(why)) => return Err(Failure::Final(why)),
            other => other.unwrap_or_default(),
        };
        let fleet = intake.forecast.as_ref().and_then(|forecast| forecast.fleet.as_deref());
        let looks_on = intake.is_pending || self.context.reason_to_observe(fleet).await.is_some();
        // What is only observed never becomes ready, so what depends on it gets a forecast too.
        let may_be_observed = self.context.only_observes || self.context.fleet.any_running().is_some();
        if intake.is_pending && !may_be_observed {
            (intake.forecast, intake.error) = (None, String::new());
        } else if !looks_on
            || intake.forecast.as_ref().is_none_or(|forecast| forecast.stale_at <= Instant::now())
        {
            intake.forecast.take_if(|_| !looks_on);
            intake.values_from = Policy::of(&options).values_from;
            intake.prepare(Job {
                is_own: is_agent,
                wiring: Wiring { imported, ..wiring }.into(),
                ..self.job(version, content, options, intake)
            });
        }
        Ok(false)
    }

    /// While others import from it, its removal does not begin, so it is still repaired and they still follow it.
    fn note_importers(&mut self) {
        let is_due = self.record.removal.is_none()
            && matches!(&self.instruction, Instruction::Remove(order) if order.uid == self.record.uid);
        let importers =
            if is_due { self.context.exchange.lock().importers_of(&self.name) } else { Vec::new() };
        self.lingering = (!importers.is_empty()).then(|| {
            format!("its removal waits for the bundles that import from it: {}", importers.join(", "))
        });
        if self.context.claims.lock().note_lingering(&self.name, self.lingering.is_some()) {
            self.context.claims_changed.send_replace(());
        }
    }

    fn note_awaited(&self, awaited: Vec<String>) {
        if self.context.claims.lock().note_awaited(&self.name, awaited) {
            self.context.claims_changed.send_replace(());
        }
    }
}
