//! Notices when what `valuesFrom` names has changed.

use tokio::time::Instant;

use super::Deployment;
use super::progress::Retry;
use crate::cluster::lookout::Lookout;
use crate::cluster::values;

#[derive(Default)]
pub(super) struct ValuesWatch {
    pub lookout: Lookout,
    /// A watch has fired since the last look.
    pub must_look: bool,
    retry: Retry,
}

impl Deployment {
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
        let found = values::read(&self.context.api_for(&latest.policy), &latest.policy.values_from).await;
        self.values.must_look = found.as_ref().is_err_and(|error| error.may_pass);
        self.values.retry.note(self.values.must_look);
        if let Some(inputs) = latest.inputs.filter(|_| !self.values.must_look) {
            self.have_values_changed = !found.is_ok_and(|values| values.digest() == inputs.values);
        }
        if self.have_values_changed {
            self.context.claims.lock().unsettle(&self.name);
        }
    }
}
