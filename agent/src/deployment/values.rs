//! Notices when what `valuesFrom` names, or an import, has changed.

use pinnace_crds::Digest;
use tokio::time::Instant;

use super::intake::{Intake, Wanted};
use super::progress::Retry;
use super::{Deployment, Instruction};
use crate::cluster::lookout::Lookout;
use crate::cluster::values;
use crate::decide::exchange::{Imported, PRODUCING, Standing, Unmet, Wiring};

#[derive(Default)]
pub(super) struct ValuesWatch {
    pub lookout: Lookout,
    /// A watch has fired since the last look.
    pub must_look: bool,
    /// Of what the producers offered when they were last heard of.
    offers: Option<Digest>,
    /// A newer version that is stuck, while the deployed one is rendered with new imports.
    pub parked: Option<Box<Intake>>,
    /// That newer version may have read its values before the last look.
    pub has_looked_aside: bool,
    retry: Retry,
}

impl Deployment {
    fn standing_of(&self, producer: &str) -> Standing {
        match self.context.claims.lock().state_of(producer) {
            Some(state) if PRODUCING.contains(&state) => Standing::Ready,
            None if self.instruction != Instruction::Unknown => Standing::Absent,
            _ => Standing::Unknown,
        }
    }

    pub(super) fn resolve(&self, wiring: &Wiring) -> Result<Imported, Unmet> {
        self.context
            .exchange
            .lock()
            .resolve(wiring, &self.record.current.policy.wiring, |producer| self.standing_of(producer))
    }

    pub(super) fn producers(&self) -> impl Iterator<Item = &String> {
        let intakes = self.intake.iter().chain(self.values.parked.as_deref());
        self.record.latest().policy.wiring.producers().chain(intakes.flat_map(|intake| &intake.producers))
    }

    /// Other bundles' news must not cut a failure's wait short.
    pub(super) fn check_producers(&mut self) {
        let offers = || {
            self.context.exchange.lock().digest_of(self.producers(), |producer| self.standing_of(producer))
        };
        let offers = self.producers().next().map(|_| offers());
        if std::mem::replace(&mut self.values.offers, offers) != offers && offers.is_some() {
            self.note_new_values();
        }
    }

    /// Whether a newer version is going nowhere, while the deployed one has imports to follow.
    pub(super) fn is_held_up(&self) -> bool {
        let latest = self.record.latest();
        let is_stuck = |intake: &Intake| {
            Some(intake.wanted) != latest.version.map(Wanted::Version) && !intake.is_quietly_under_way()
        };
        latest.source.is_some()
            && latest.policy.wiring.producers().next().is_some()
            && self.intake.as_ref().is_some_and(is_stuck)
    }

    /// The deployed version has had its turn. `may_pass` is for a failure that is worth another try.
    pub(super) fn unpark(&mut self, may_pass: bool) {
        (self.intake, self.have_values_changed) = (self.values.parked.take().map(|parked| *parked), false);
        self.values.must_look |= may_pass;
        self.values.retry.note(may_pass);
    }

    pub(super) fn note_new_values(&mut self) {
        self.values.must_look = true;
        self.intake.iter_mut().chain(self.values.parked.as_deref_mut()).for_each(Intake::note_new_values);
    }

    pub(super) fn follow_values(&mut self) {
        let latest = self.record.latest();
        let sources = match &self.intake {
            Some(intake) if !intake.values_from.is_empty() => intake.values_from.as_slice(),
            _ if latest.version.is_some() => &latest.policy.values_from,
            _ => &[],
        };
        self.values
            .lookout
            .follow(&self.context.api, sources.iter().map(|source| source.id.clone()).collect());
    }

    /// An intake that is under way may have read the values before they changed, so the look waits for its end.
    pub(super) fn values_due(&self) -> Option<Instant> {
        (self.values.must_look && (self.intake.is_none() || self.is_held_up()))
            .then(|| self.values.retry.due().unwrap_or_else(Instant::now))
    }

    pub(super) async fn check_values(&mut self) {
        if self.values_due().is_none() || self.values.retry.is_waiting() {
            return;
        }
        let latest = self.record.latest();
        let imported = self.resolve(&latest.policy.wiring);
        self.values.has_looked_aside |= self.intake.is_some();
        // Only a version that has failed lacks a last value, and it waits for the producer's news.
        if matches!(imported, Err(Unmet::Waiting(_))) {
            self.values.must_look = false;
            return;
        }
        let found = values::read(&self.context.api_for(&latest.policy), &latest.policy.values_from).await;
        self.values.must_look = found.as_ref().is_err_and(|error| error.may_pass);
        if self.values.must_look || self.intake.is_none() {
            self.values.retry.note(self.values.must_look);
        }
        if let Some(inputs) = latest.inputs.filter(|_| !self.values.must_look) {
            self.have_values_changed = found
                .ok()
                .zip(imported.ok())
                .is_none_or(|(values, imported)| values.digest(&imported) != inputs.values);
        }
        if self.have_values_changed {
            self.context.claims.lock().unsettle(&self.name);
        }
    }
}
