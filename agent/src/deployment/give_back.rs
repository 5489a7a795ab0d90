//! Returns an adopted release to Fleet, before its agent is started again.
//!
//! Fleet applies without force, so its next change would conflict with each field that is ours.

use pinnace_crds::ObjectRef;
use pinnace_render::Installed;

use super::Deployment;
use crate::cluster::{ApiError, helm};
use crate::decide::fields::Ownership;
use crate::decide::marks::{self, Owner};
use crate::decide::order;
use crate::state::{Origin, Record, StateError};

impl Deployment {
    /// No object's content changes. With the record gone too, a later move adopts whatever Fleet has by then.
    pub(super) async fn give_back(&mut self) -> Result<(), StateError> {
        let is_due = |origin: &&Origin| {
            origin.fleet.as_deref().is_some_and(|fleet| self.context.fleet.is_returning(fleet))
        };
        let Some(origin) = self.record.origin.as_ref().filter(is_due) else { return Ok(()) };
        for id in self.record.inventory() {
            let failed = |error: ApiError| StateError::NotGivenBack(format!("{id}: {}", error.explain(&[])));
            self.give_object(id, origin).await.map_err(failed)?;
        }

        // Fleet compares the objects with the release's manifest.
        let api = self.context.api_for(&self.record.current.policy);
        let restored = helm::edit(&api, &origin.release, Installed::restore).await;
        restored.map_err(|error| StateError::NotGivenBack(error.explain(&[])))?;
        self.helm_releases = Default::default();

        tracing::info!("gave the release {} back to Fleet", origin.release);
        self.context.state.erase(&self.name).await?;
        (self.record, self.is_stored, self.progress, self.intake) =
            (Record::default(), false, Vec::new(), None);
        (self.has_lost_render, self.has_lost_source, self.have_values_changed) = (false, false, false);
        self.announce();
        Ok(())
    }

    async fn give_object(&self, id: &ObjectRef, origin: &Origin) -> Result<(), ApiError> {
        let api = self.context.api_for(&self.record.current.policy);
        let live = match api.get(id).await {
            Err(ApiError::UnknownKind { .. }) => None,
            live => live?,
        };
        let Some(live) = live.filter(|live| origin.has(live) || !order::is_namespace(id)) else {
            return Ok(());
        };
        let is_ours = match marks::owner(&live, &self.context.agent) {
            Owner::Nobody => Ownership::of(&live).was_ever_ours(),
            owner => owner == Owner::Deployment(&self.name),
        };
        if is_ours {
            let live = api.patch(id, &marks::as_helms(&origin.release)).await?;
            api.patch(id, &Ownership::of(&live).return_to_fleet()).await?;
        }
        Ok(())
    }
}
