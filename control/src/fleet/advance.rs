//! Takes the next step of each rollout that something has happened to, or whose time has come.

use pinnace_store::{Instruction, Verb};

use super::{BundleEntry, ClusterEntry, Fleet, Id, Work};
use crate::placement;
use crate::rollout::{self, Facts, Mark};
use crate::tally::Transition;

impl BundleEntry {
    /// Brings the tally up to date with the bundle's deployment on a cluster.
    pub(super) fn recount(
        &mut self,
        cluster: &ClusterEntry,
        name: &str,
        listing: Option<Vec<usize>>,
    ) -> Transition {
        let counted = cluster.deployments.get(name).map(|deployment| {
            let facts = Facts {
                goal: &deployment.placement.goal,
                report: deployment.report.as_deref(),
                away_since: cluster.away_since(),
                soak: self.strategy.soak,
                trial_since: self.strategy.takes_turns().then_some(self.trial_since),
            };
            (deployment, deployment.state_for_bundle().map(|state| Mark::new(state, facts)))
        });
        self.tally.set(&cluster.key, counted, listing)
    }

    /// When a failing rollout is rolled back. After a restart, clusters first get the whole deadline to report.
    pub(super) fn rollback_at(&self, started: i64) -> Option<i64> {
        let overdue =
            self.history.progress.overdue_at(&self.strategy).filter(|_| self.strategy.auto_rollback)?;
        self.history.last_good().map(|_| overdue.max(started + self.strategy.deadline + 1))
    }

    /// It is an instruction like an admin's, since the earlier version must be read from the store.
    fn rollback(&self, id: &Id) -> Option<Instruction> {
        let (good, failing) = (self.history.last_good()?, rollout::clusters(self.tally.roll.total().failing));
        let verb = Verb::RollBack {
            uid: self.published.uid.clone(),
            from: self.history.newest(),
            to: good.number,
            definition: good.definition?,
            reason: format!("it failed on {failing}, and made no progress for {}s", self.strategy.deadline),
        };
        Some(Instruction { namespace: id.namespace.to_string(), name: id.name.to_string(), verb })
    }
}

impl Fleet {
    pub(super) fn advance(&mut self, work: &mut Work, now: i64) {
        work.bundle_statuses
            .extend(self.alarms.iter().filter(|(_, at)| **at <= now).map(|(id, _)| id.clone()));
        for id in work.bundle_statuses.clone() {
            self.alarms.remove(&id);
            let Some(bundle) = self.bundles.get_mut(&id) else { continue };
            if bundle.is_retired && bundle.tally.waiting_removals() == 0 {
                work.effects.ended.push((
                    id.clone(),
                    bundle.published.uid.clone(),
                    bundle.published.generation,
                ));
            }
            let (roll, progress) = (&mut bundle.tally.roll, &mut bundle.history.progress);
            progress.listening_since = self.started;
            // A pause with nothing to hold back must not keep the version from being known as good.
            if bundle.earlier.is_some() || bundle.newest.spec.paused && roll.total().held > 0 {
                rollout::arrange(roll, &bundle.strategy);
                (progress.soaking_since, progress.failing_since, bundle.obstacle) = (None, None, None);
                continue;
            }
            let step = rollout::advance(roll, &bundle.strategy, progress, now);
            for key in step.told {
                let Some(cluster) = self.clusters.get_mut(key.home()) else { continue };
                let Some(deployment) = cluster.deployments.get(&id.name) else { continue };
                cluster.place(
                    &id.name,
                    placement::promote(&deployment.placement, deployment.report.as_deref(), now),
                    work,
                );
                self.repos.note(
                    bundle.repo.clone().as_ref(),
                    key.home(),
                    bundle.recount(cluster, &id.name, None),
                );
                work.cluster_statuses.insert(key.home().clone());
            }
            bundle.obstacle = step.obstacle;
            bundle.history.note_completion();
            if bundle.newest.spec.paused {
                bundle.history.progress.failing_since = None;
            }
            let rollback_at = bundle.rollback_at(self.started);
            work.effects
                .instructions
                .extend(rollback_at.filter(|at| *at <= now).and_then(|_| bundle.rollback(&id)));
            let look = bundle.history.progress.next_look(&bundle.strategy, step.obstacle, now);
            self.alarms
                .extend(look.into_iter().chain(rollback_at.filter(|at| *at > now)).min().map(|at| (id, at)));
        }
    }
}
