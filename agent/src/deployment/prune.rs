//! Deletes, keeps or hands over the objects that a deployment no longer declares.

use std::collections::{BTreeSet, HashMap};

use futures::StreamExt;
use pinnace_crds::{KeptResource, ObjectRef};
use pinnace_render::ObjectKey;
use serde_json::json;
use tokio::time::Instant;

use super::converge::IN_FLIGHT;
use super::progress::Retry;
use super::{Deployment, Instruction};
use crate::cluster::ApiError;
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
    Kept(&'static str),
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
        // A release without objects is a removal, or has `allowEmpty`. A rollback prunes only what has just come.
        let is_meant = current.managed().next().is_none() || setback.is_some() || current.policy.is_own;
        let Some(continuity) = continuity.filter(|_| !is_approved && !is_meant) else { return 0 };

        let claims = self.context.claims.lock();
        let is_unclaimed = |id: &&ObjectRef| claims.wanted_by_other(&self.name, &ObjectKey::of(id)).is_none();
        let unclaimed = dropped.iter().filter(is_unclaimed).count();
        if continuity.needs_approval(unclaimed) { unclaimed } else { 0 }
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
            let drops: Vec<_> = ids.iter().map(|id| self.drop_object(id, &undecided)).collect();
            let outcomes: Vec<_> = futures::stream::iter(drops).buffered(IN_FLIGHT).collect().await;
            let (mut kept, mut is_unrecorded) = (Vec::new(), false);
            for (id, outcome) in ids.into_iter().zip(outcomes) {
                match outcome.unwrap_or_else(|error| Outcome::Waiting(self.explain_refusal(&error))) {
                    Outcome::Done => {}
                    Outcome::Unrecorded => is_unrecorded = true,
                    Outcome::Kept(reason) => kept.push(KeptResource {
                        object: id.clone(),
                        bundle: self.name.to_string(),
                        reason: reason.into(),
                    }),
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

    async fn drop_object(&self, id: &ObjectRef, undecided: &[ObjectKey]) -> Result<Outcome, ApiError> {
        let (api, mut id) = (&self.context.api, id.clone());
        let created = self.record.setback.as_ref().and_then(|setback| setback.created.as_ref());
        let is_spared = created.is_some_and(|created| !created.contains(&id));
        if let Err(ApiError::UnknownKind { .. }) = api.served(&id).await {
            let Some(served) = api.under_served_version(&id).await? else { return Ok(Outcome::Done) };
            id = served;
        }
        let mut races = 0;
        loop {
            match self.try_drop(&id, undecided, is_spared).await {
                Err(error) if error.is_race() && races < 3 => races += 1,
                outcome => return outcome,
            }
        }
    }

    /// `is_spared` is for an object that a release found in place and took over, before it was rolled back.
    async fn try_drop(
        &self,
        id: &ObjectRef,
        undecided: &[ObjectKey],
        is_spared: bool,
    ) -> Result<Outcome, ApiError> {
        let api = &self.context.api_for(&self.record.current.policy);
        let Some(live) = api.get(id).await? else { return Ok(Outcome::Done) };
        // Nothing is awaited between this and the decision, so no object is between two lists.
        let kept = match order::stage(id) {
            Stage::Ground => self.context.kept.lock().await.keys(),
            _ => None,
        };
        if self.instructions.has_changed().unwrap_or(true) {
            return Ok(Outcome::Waiting("a newer order has come".into()));
        }
        let (agent, policy, is_removal) =
            (&self.context.agent, &self.record.current.policy, self.record.current.version.is_none());
        let fate = Dropping {
            agent,
            deployment: &self.name,
            policy,
            is_removal,
            kept: kept.as_deref(),
            undecided,
            claims: &self.context.claims.lock(),
        }
        .fate(id, &live);
        let fate = if is_spared && fate == Fate::Delete {
            Fate::Keep("a rollback deletes only what the failed version created")
        } else {
            fate
        };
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
