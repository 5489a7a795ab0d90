//! Notices when what `valuesFrom` names, or an import, has changed.

use tokio::time::Instant;

use super::intake::Intake;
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
    /// The last look found a producer that has offered nothing yet.
    pub is_undecided: bool,
    retry: Retry,
}

impl Deployment {
    pub(super) fn resolve(&self, wiring: &Wiring) -> Result<Imported, Unmet> {
        let (exchange, claims) = (self.context.exchange.lock(), self.context.claims.lock());
        exchange.resolve(wiring, &self.record.current.policy.wiring.defaulted, |producer| {
            match claims.state_of(producer) {
                Some(state) if PRODUCING.contains(&state) => Standing::Ready,
                None if self.instruction != Instruction::Unknown => Standing::Absent,
                _ => Standing::Unknown,
            }
        })
    }

    pub(super) fn has_imports(&self) -> bool {
        self.record.latest().policy.wiring.producers().next().is_some()
            || self.intake.as_ref().is_some_and(|intake| intake.has_imports)
    }

    pub(super) fn note_new_values(&mut self) {
        (self.values.must_look, self.exporting.is_fresh) = (true, false);
        self.intake.iter_mut().for_each(Intake::note_new_values);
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
        (self.values.must_look && self.intake.is_none())
            .then(|| self.values.retry.due().unwrap_or_else(Instant::now))
    }

    pub(super) async fn check_values(&mut self) {
        if self.values_due().is_none() || self.values.retry.is_waiting() {
            return;
        }
        let latest = self.record.latest();
        let imported = self.resolve(&latest.policy.wiring);
        self.values.is_undecided = matches!(imported, Err(Unmet::Waiting(_)));
        if self.values.is_undecided {
            self.values.must_look = false;
            return;
        }
        let found = values::read(&self.context.api_for(&latest.policy), &latest.policy.values_from).await;
        self.values.must_look = found.as_ref().is_err_and(|error| error.may_pass);
        self.values.retry.note(self.values.must_look);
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
