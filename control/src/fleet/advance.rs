//! Takes the next step of each rollout that something has happened to, or whose time has come.

use std::sync::Arc;

use pinnace_crds::{Goal, RefreshKind};
use pinnace_store::{Home, Instruction, Placement, Verb};

use super::{BundleEntry, ClusterEntry, Fleet, Id, Work};
use crate::placement::Moment;
use crate::promotion;
use crate::rollout::{self, Facts, Key, Mark, Reach, Told};
use crate::rollup::Deployment;
use crate::tally::Transition;

impl ClusterEntry {
    fn reach(&self) -> Reach {
        if self.is_paused {
            Reach::Paused
        } else if self.away_since().is_some() {
            Reach::Away
        } else if self.standing().is_frozen() {
            Reach::Frozen
        } else {
            Reach::InTouch
        }
    }

    /// Gives a deployment the goal that `next` makes of it, if any. Returns whether it did.
    fn promote(
        &mut self,
        name: &Arc<str>,
        work: &mut Work,
        next: impl FnOnce(&Deployment) -> Option<Goal>,
    ) -> bool {
        let Some(deployment) = self.deployments.get(name) else { return false };
        let Some(goal) = next(deployment) else { return false };

        let placement = Placement { goal: goal.into(), ..deployment.placement.clone() };
        self.place(name, placement, work);
        work.cluster_statuses.insert(self.key.home().clone());
        true
    }
}

impl BundleEntry {
    /// Brings the tally up to date with the bundle's deployment on a cluster.
    pub(super) fn recount(
        &mut self,
        cluster: &ClusterEntry,
        name: &str,
        listing: Option<Vec<usize>>,
    ) -> Transition {
        let Some(deployment) = cluster.deployments.get(name) else {
            return self.tally.set(&cluster.key, None, listing);
        };
        let facts = Facts {
            goal: &deployment.placement.goal,
            report: deployment.report.as_deref(),
            away_since: cluster.away_since(),
            is_frozen: cluster.standing().is_frozen(),
            strategy: &self.strategy,
            trial: self.trial,
        };

        let mark = deployment.state_for_bundle().map(|state| Mark::new(state, &facts));
        if mark.is_some() {
            self.tally.refreshes.set(&cluster.key, facts.goal, facts.report, cluster.reach());
        }
        self.tally.set(&cluster.key, Some((deployment, mark)), listing)
    }

    /// Moves the rollout of the newest version on, and returns the clusters whose turn it is.
    fn take_turns(&mut self, now: i64) -> Vec<Told> {
        let roll = &mut self.tally.roll;
        let progress = &mut self.history.progress;
        self.emptied = self.vacancies.review(roll, &self.strategy);

        // A pause with nothing to hold back must not keep the version from being known as good.
        if self.earlier.is_some() || self.newest.spec.paused && roll.total().held > 0 {
            rollout::arrange(roll, &self.strategy);
            progress.soaking_since = None;
            progress.failing_since = None;
            self.obstacle = None;
            return Vec::new();
        }

        let step = rollout::advance(roll, &self.strategy, progress, &self.emptied, now);
        if self.newest.spec.paused {
            progress.failing_since = None;
        }
        self.obstacle = step.obstacle;
        self.history.note_completion();
        step.told
    }

    /// The next cluster that has nothing yet and gets the last good version, as far as `maxNew` allows.
    fn next_newcomer(&mut self, now: i64) -> Option<Key> {
        let is_admitted = self.tally.refreshes.has_newcomers()
            && self.history.progress.admit_newcomer(&self.strategy, now).is_none();
        is_admitted.then(|| self.tally.refreshes.pop_newcomer()).flatten()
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
    pub(super) fn advance(&mut self, work: &mut Work, moment: Moment) {
        let now = moment.now;
        work.bundle_statuses
            .extend(self.alarms.iter().filter(|(_, at)| **at <= now).map(|(id, _)| id.clone()));

        for id in work.bundle_statuses.clone() {
            self.alarms.remove(&id);
            let Some(bundle) = self.bundles.get_mut(&id) else { continue };
            if bundle.is_retired && bundle.tally.leaving() == 0 && bundle.tally.roll.total().size() == 0 {
                work.effects.ended.push((
                    id.clone(),
                    bundle.published.uid.clone(),
                    bundle.published.generation,
                ));
            }
            bundle.placed = Some(bundle.history.current());
            bundle.history.progress.listening_since = self.started;
            let was_complete = bundle.history.progress.is_complete;

            if work.undone.remove(&id) {
                self.undo_values(&id, work);
            }
            self.admit_newcomers(&id, work, now);
            self.give_turns(&id, work, now);
            if !was_complete && self.bundles.get(&id).is_some_and(|it| it.history.progress.is_complete) {
                self.conclude(&id, work, moment);
            }
            self.admit_refreshes(&id, work, now);
            self.look_ahead(id, work, now);
        }
    }

    /// Takes back what a cluster was given after it had gone offline. Returns whether there was any such thing.
    pub(super) fn take_back(&mut self, (home, name): &(Home, Arc<str>), work: &mut Work) -> bool {
        let Some(cluster) = self.clusters.get_mut(home) else { return false };
        let Some(last_seen) = cluster.away_since() else { return false };
        cluster.promote(name, work, |it| {
            promotion::take_back(&it.placement.goal, it.report.as_deref(), last_seen)
        })
    }

    fn promote(
        &mut self,
        id: &Id,
        key: &Key,
        work: &mut Work,
        next: impl FnOnce(&Deployment) -> Option<Goal>,
    ) {
        let Some(bundle) = self.bundles.get_mut(id) else { return };
        let Some(cluster) = self.clusters.get_mut(key.home()) else { return };
        cluster.promote(&id.name, work, next);

        let transition = bundle.recount(cluster, &id.name, None);
        self.repos.note(bundle.repo.as_ref(), key.home(), transition);
    }

    fn admit_newcomers(&mut self, id: &Id, work: &mut Work, now: i64) {
        while let Some(key) = self.bundles.get_mut(id).and_then(|bundle| bundle.next_newcomer(now)) {
            self.promote(id, &key, work, |it| {
                promotion::refresh(&it.placement.goal, RefreshKind::First, 0, now)
            });
        }
    }

    fn give_turns(&mut self, id: &Id, work: &mut Work, now: i64) {
        let Some(bundle) = self.bundles.get_mut(id) else { return };
        let newest = bundle.history.newest();
        let is_partitioned = bundle.strategy.is_partitioned();
        for Told { key, was_failing } in bundle.take_turns(now) {
            self.promote(id, &key, work, |it| {
                let old = &it.placement.goal;
                let mut goal = promotion::give_turn(old, it.report.as_deref(), newest, was_failing, now);
                // Where a strategy holds a first version back, letting it in counts as a change, as ending a pause does.
                goal.generation += i64::from(is_partitioned && old.live.is_none());
                Some(goal)
            });
        }
    }

    /// The newest version has just become the last good one, and so is what those that were passed over should have.
    fn conclude(&mut self, id: &Id, work: &mut Work, moment: Moment) {
        let Some(bundle) = self.bundles.get_mut(id) else { return };
        bundle.former.clear();
        if bundle.tally.roll.total().outdated == 0 {
            return;
        }

        let outdated = bundle.tally.roll.marks().filter(|(_, mark)| mark.is_outdated);
        for home in Vec::from_iter(outdated.map(|(key, _)| key.home().clone())) {
            self.resettle(&(home, id.name.clone()), work, moment);
        }
        self.admit_newcomers(id, work, moment.now);
    }

    fn admit_refreshes(&mut self, id: &Id, work: &mut Work, now: i64) {
        let Some(bundle) = self.bundles.get_mut(id) else { return };
        let clusters = bundle.tally.roll.total().size();
        let batch = bundle.tally.refreshes.batch();
        for (key, kind) in bundle.tally.refreshes.admit(&bundle.strategy, clusters, now) {
            self.promote(id, &key, work, |it| promotion::refresh(&it.placement.goal, kind, batch, now));
        }

        if let Some(bundle) = self.bundles.get_mut(id) {
            bundle.tally.refreshes.review(clusters);
        }
    }

    fn undo_values(&mut self, id: &Id, work: &mut Work) {
        let Some(bundle) = self.bundles.get(id) else { return };
        let batch = bundle.tally.refreshes.batch();
        let current = bundle.history.current();
        let is_open = |key: &&Key| self.clusters.get(key.home()).is_some_and(|cluster| !cluster.is_paused);

        for key in Vec::from_iter(bundle.tally.roll.keys().filter(is_open).cloned()) {
            self.promote(id, &key, work, |it| promotion::undo(&it.placement.goal, batch, current));
        }
    }

    /// Rolls a failing rollout back if its time is up, and sets the alarm for what is yet to come.
    fn look_ahead(&mut self, id: Id, work: &mut Work, now: i64) {
        let Some(bundle) = self.bundles.get(&id) else { return };
        let rollback_at = bundle.rollback_at(self.started);
        if rollback_at.is_some_and(|at| at <= now) {
            work.effects.instructions.extend(bundle.rollback(&id));
        }

        let times = [
            rollback_at.filter(|at| *at > now),
            bundle.history.progress.next_look(&bundle.strategy, bundle.obstacle, now),
            bundle.tally.refreshes.next_look(&bundle.strategy, now),
        ];
        if let Some(at) = times.into_iter().flatten().min() {
            self.alarms.insert(id, at);
        }
    }
}
