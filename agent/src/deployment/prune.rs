//! Deletes, keeps or hands over the objects that a deployment no longer declares.

use std::collections::{BTreeSet, HashMap};

use futures::StreamExt;
use pinnace_crds::{KeptResource, ObjectRef};
use pinnace_render::ObjectKey;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::converge::IN_FLIGHT;
use super::progress::Retry;
use super::{Deployment, Instruction};
use crate::cluster::ApiError;
use crate::cluster::safeguard::{Clearance, Safeguard};
use crate::decide::data::Intent;
use crate::decide::order::{self, Stage};
use crate::decide::prune::{Dropping, Fate};
use crate::decide::{marks, revise};
use crate::state::{Record, Setback, StateError, Step, Verb};

#[derive(Default)]
pub struct Pruning {
    has_looked: bool,
    retry: Retry,
    /// Why each dropped object is still there.
    pub reasons: HashMap<ObjectRef, String>,
}

impl Pruning {
    pub fn look_again(&mut self) {
        self.has_looked = false;
    }
}

enum Outcome {
    /// Deleted, gone already, or someone else's.
    Done,
    Kept(String),
    Waiting(String),
    /// It is to be deleted, but the stored record would still let the removal be called off.
    Unrecorded,
}

impl Deployment {
    /// Deleting needs an order that this run of the agent has heard, and that the record already
    /// follows. A stored one will not do: the other half of a move may not have been stored.
    fn may_prune(&self) -> bool {
        let Record { current, next, fallback, operation, setback, .. } = &self.record;
        match &self.instruction {
            // An atomic release prunes only once it can no longer be rolled back.
            Instruction::Deploy(order) => {
                let is_on_cluster =
                    |setback: &Setback| setback.created.is_some() || setback.release.inputs == current.inputs;
                self.record.latest().version == Some(order.version())
                    && next.is_none()
                    && fallback.is_none()
                    && setback.as_deref().is_none_or(is_on_cluster)
                    && self.is_fully_applied()
                    && self.waiting_prunes() == 0
            }
            _ => {
                self.is_removal_ordered()
                    && setback.is_none()
                    && operation.as_ref().is_none_or(|operation| operation.step == Step::Objects)
            }
        }
    }

    /// How many objects the current release has dropped, if pruning them needs an approval that has not come.
    pub(super) fn waiting_prunes(&self) -> usize {
        let Record { current, continuity, dropped, setback, .. } = &self.record;
        let is_approved = matches!(&self.instruction, Instruction::Deploy(order) if order.may_prune);
        // A rollback prunes only what has just come. A release without objects is a removal, or has `allowEmpty`.
        let is_rollback = setback.as_ref().is_some_and(|setback| setback.created.is_some());
        let is_meant = is_rollback || current.managed().next().is_none() || current.policy.is_own;
        let Some(continuity) = continuity.filter(|_| !is_approved && !is_meant) else { return 0 };

        let claims = self.context.claims.lock();
        let is_unclaimed = |id: &&ObjectRef| claims.wanted_by_other(&self.name, &ObjectKey::of(id)).is_none();
        let unclaimed = Vec::from_iter(dropped.iter().filter(is_unclaimed));
        if continuity.needs_approval(&unclaimed) { unclaimed.len() } else { 0 }
    }

    /// Whether its removal waits, and would delete nothing since other bundles declare all of its objects.
    pub(super) fn has_handed_over(&self) -> bool {
        let is_leaving = matches!(&self.instruction, Instruction::Deploy(order) if order.leaving);
        let claims = self.context.claims.lock();
        let is_taken = |id| claims.wanted_by_other(&self.name, &ObjectKey::of(id)).is_some();
        is_leaving && self.record.inventory().next().is_some() && self.record.inventory().all(is_taken)
    }

    /// Whether the record follows the removal that is ordered now, options and all.
    pub(super) fn is_removal_ordered(&self) -> bool {
        matches!(&self.instruction, Instruction::Remove(order) if self.record.uid == order.uid && self.record.removal == Some(order.options))
    }

    pub(super) fn prune_due(&self) -> Option<Instant> {
        self.pruning.retry.due().filter(|_| self.may_prune() && !self.record.dropped.is_empty())
    }

    pub(super) async fn prune(&mut self) -> Result<(), StateError> {
        if !self.may_prune() {
            return Ok(());
        }
        if !self.record.dropped.is_empty() && (!self.pruning.has_looked || !self.pruning.retry.is_waiting()) {
            if !self.drop_objects().await? {
                // Or a crash could bring back the old release, and with it what is about to go.
                let mut record = self.record.clone();
                revise::past_return(&mut record);
                self.commit(record).await?;
                self.drop_objects().await?;
            }
            self.pruning.has_looked = true;
            self.pruning.retry.note(!self.record.dropped.is_empty());
        }
        if self.record.current.version.is_none()
            && self.record.dropped.is_empty()
            && self.record.operation.is_none()
        {
            self.context.state.erase(&self.name).await?;
            (self.record, self.is_stored) = (Record::default(), false);
            self.announce();
            tracing::info!("removed");
        }
        Ok(())
    }

    /// Returns false if it has stopped at the first deletion of a removal.
    async fn drop_objects(&mut self) -> Result<bool, StateError> {
        let mut reasons = HashMap::new();
        let mut finalizing = None;
        let safeguard = self.safeguard();
        for stage in self.record.dropped.iter().map(order::stage).collect::<BTreeSet<_>>().into_iter().rev() {
            let ids: Vec<_> = self.record.dropped.iter().filter(|id| order::stage(id) == stage).collect();
            if let Some(first) = finalizing {
                reasons.extend(ids.into_iter().map(|id| (id.clone(), format!("{first} must go first"))));
                continue;
            }
            if stage == Stage::Ground
                && self.record.operation.as_ref().is_some_and(|operation| operation.verb == Verb::Delete)
            {
                reasons
                    .extend(ids.into_iter().map(|id| (id.clone(), "the post-delete hooks run first".into())));
                continue;
            }
            let undecided: Vec<_> = reasons.keys().map(ObjectKey::of).collect();
            let drops: Vec<_> = ids.iter().map(|id| self.drop_object(id, &undecided, &safeguard)).collect();
            let outcomes: Vec<_> = futures::stream::iter(drops).buffered(IN_FLIGHT).collect().await;
            let (mut kept, mut is_unrecorded) = (Vec::new(), false);
            for (id, outcome) in ids.into_iter().zip(outcomes) {
                match outcome.unwrap_or_else(|error| Outcome::Waiting(self.explain_refusal(&error))) {
                    Outcome::Done => {}
                    Outcome::Unrecorded => is_unrecorded = true,
                    Outcome::Kept(reason) => kept.push(self.kept(id.clone(), reason)),
                    Outcome::Waiting(why) => {
                        reasons.insert(id.clone(), why);
                        // The operator that must finalize a custom resource may be among the workloads.
                        finalizing = finalizing.or((stage == Stage::Custom).then_some(id));
                    }
                }
            }
            // Recorded before the next stage could delete their namespace, and before the inventory forgets them.
            self.context.note_kept(kept).await?;
            if is_unrecorded {
                return Ok(false);
            }
        }
        if reasons.len() < self.record.dropped.len() {
            self.record.dropped.retain(|id| reasons.contains_key(id));
            self.record.found.retain(|id| reasons.contains_key(id));
            self.has_unsaved_progress = true;
            if self.record.removal.is_some() {
                revise::past_return(&mut self.record);
            }
            // An autoscaler may be among what went.
            self.progress
                .iter_mut()
                .filter(|progress| progress.is_loosely_watched())
                .for_each(|progress| progress.look_again());
            self.announce();
        }
        self.pruning.reasons = reasons;
        Ok(true)
    }

    fn explain_refusal(&self, error: &ApiError) -> String {
        let is_accounts = error.code() == Some(403) && self.record.current.policy.service_account.is_some();
        let remedy = if is_accounts {
            " (give the account that right, or apply the bundle with another serviceAccount)"
        } else {
            ""
        };
        error.explain(&[]) + remedy
    }

    fn safeguard(&self) -> Safeguard {
        let claims = self.context.claims.lock();
        let dropped = self.record.dropped.iter().filter(|id| !self.is_spared(id)).map(ObjectKey::of);
        let dropped = dropped.filter(|key| claims.wanted_by_other(&self.name, key).is_none()).collect();

        let policy = &self.record.current.policy;
        let intent = Intent { dropped, may_delete_data: policy.delete_data && !self.is_rolling_back() };
        Safeguard::new(self.context.api.clone(), self.context.api_for(policy), intent)
    }

    fn kept(&self, object: ObjectRef, reason: String) -> KeptResource {
        KeptResource { object, bundle: self.name.to_string(), reason }
    }

    /// By `atomic`, or from the upstream.
    fn is_rolling_back(&self) -> bool {
        self.record.setback.as_ref().is_some_and(|setback| setback.created.is_some())
            || matches!(&self.instruction, Instruction::Deploy(order) if order.rolled_back)
    }

    /// A rollback deletes no data, and nothing that the undone version had found in place.
    fn is_spared(&self, id: &ObjectRef) -> bool {
        let created = self.record.setback.as_ref().and_then(|setback| setback.created.as_ref());
        let was_found = created.map_or(self.record.found.contains(id), |created| !created.contains(id));

        self.is_rolling_back() && (was_found || pinnace_render::holds_data(id))
    }

    async fn drop_object(
        &self,
        id: &ObjectRef,
        undecided: &[ObjectKey],
        safeguard: &Safeguard,
    ) -> Result<Outcome, ApiError> {
        let is_spared = self.is_spared(id);
        let (api, mut id) = (&self.context.api, id.clone());
        if let Err(ApiError::UnknownKind { .. }) = api.served(&id).await {
            let Some(served) = api.under_served_version(&id).await? else { return Ok(Outcome::Done) };
            id = served;
        }
        let mut races = 0;
        loop {
            match self.try_drop(&id, undecided, is_spared, safeguard).await {
                Err(error) if error.is_race() && races < 3 => races += 1,
                outcome => return outcome,
            }
        }
    }

    async fn fate(&self, id: &ObjectRef, live: &Value, undecided: &[ObjectKey], is_spared: bool) -> Fate {
        // Nothing is awaited between this and the decision, so no object is between two lists.
        let kept = match order::stage(id) {
            Stage::Ground => self.context.kept.lock().await.keys(),
            _ => None,
        };
        if self.instructions.has_changed().unwrap_or(true) {
            return Fate::Wait("a newer order has come".into());
        }

        let dropping = Dropping {
            agent: &self.context.agent,
            deployment: &self.name,
            policy: &self.record.current.policy,
            is_removal: self.record.current.version.is_none(),
            is_spared,
            kept: kept.as_deref(),
            undecided,
            claims: &self.context.claims.lock(),
        };
        dropping.fate(id, live)
    }

    /// Protects and lists the data that would go with the object. None if that may then be deleted.
    async fn spare_data(
        &self,
        id: &ObjectRef,
        live: &Value,
        safeguard: &Safeguard,
    ) -> Result<Option<Fate>, ApiError> {
        let spared = match safeguard.clear(id, live).await? {
            Clearance::Keep(reason) => return Ok(Some(Fate::Keep(reason))),
            Clearance::Delete { spared } if spared.is_empty() => return Ok(None),
            Clearance::Delete { spared } => spared,
        };

        let reason = format!("it holds or opens data, so it outlasts its owner {id}");
        let entries = spared.into_iter().map(|object| self.kept(object, reason.clone())).collect();
        Ok(self.context.note_kept(entries).await.err().map(|error| Fate::Wait(error.to_string())))
    }

    async fn try_drop(
        &self,
        id: &ObjectRef,
        undecided: &[ObjectKey],
        is_spared: bool,
        safeguard: &Safeguard,
    ) -> Result<Outcome, ApiError> {
        let api = &self.context.api_for(&self.record.current.policy);
        let Some(live) = api.get(id).await? else { return Ok(Outcome::Done) };

        let mut fate = self.fate(id, &live, undecided, is_spared).await;
        if fate == Fate::Delete && !revise::can_be_called_off(&self.record) && !marks::is_terminating(&live) {
            fate = match self.spare_data(id, &live, safeguard).await? {
                Some(fate) => fate,
                // That took time, in which an order may have come.
                None => self.fate(id, &live, undecided, is_spared).await,
            };
        }

        Ok(match fate {
            Fate::Forget => Outcome::Done,
            Fate::Wait(why) => Outcome::Waiting(why),
            Fate::Keep(reason) => {
                let labels = json!({marks::AGENT: null, marks::DEPLOYMENT: null});
                api.patch(id, &json!({"metadata": {"resourceVersion": live["metadata"]["resourceVersion"], "labels": labels}})).await?;
                tracing::info!("kept {id}: {reason}");
                Outcome::Kept(reason)
            }
            Fate::Delete if revise::can_be_called_off(&self.record) => Outcome::Unrecorded,
            Fate::Delete => {
                let mut lingers = marks::is_terminating(&live);
                if !lingers {
                    lingers = api.delete(id, Some(&live)).await?;
                    tracing::info!("deleted {id}");
                }
                if lingers && order::stage(id) == Stage::Custom {
                    Outcome::Waiting("its finalizers have not run yet".into())
                } else {
                    Outcome::Done
                }
            }
        })
    }
}
