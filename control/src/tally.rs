//! The counters behind a Bundle's status. They are kept incrementally, so building a status costs the same
//! for ten clusters as for a hundred thousand.

use std::collections::{BTreeSet, HashMap};

use pinnace_crds::*;
use pinnace_store::{Home, Shared};

use crate::fleet::Id;
use crate::rollout::{Key, Mark, Refreshes, Roll};
use crate::rollup::{Deployment, ready_condition, worst};

pub(crate) const NO_TARGETS: &str = "NoTargets";

/// A deployment's state before and after, where it counts.
pub(crate) type Transition = (Option<State>, Option<State>);

#[derive(Default)]
pub(crate) struct Tally {
    pub roll: Roll,
    pub refreshes: Refreshes,
    pub resources: ResourceCounts,
    /// From its last status, for its GitRepo's.
    pub examples: Vec<NonReadyDeployment>,
    /// What each cluster adds to `resources`.
    shares: HashMap<Key, Shared<ResourceCounts>>,
    worst_first: BTreeSet<(State, Home)>,
    warned: BTreeSet<Home>,
    /// Where its removal waits for approval.
    leaving: BTreeSet<Home>,
    /// Where only a pause holds its removal.
    leaving_later: BTreeSet<Home>,
    /// Where pruning waits for approval.
    pruning: BTreeSet<Home>,
    /// Where another namespace's bundle of the same name is deployed in its place.
    shadowed: BTreeSet<Home>,
    /// Where it would upgrade the agent, which has said that it cannot be.
    passed_over: BTreeSet<Home>,
}

/// Returns whether that is news.
fn file(set: &mut BTreeSet<Home>, home: &Home, is_in: bool) -> bool {
    if is_in { set.insert(home.clone()) } else { set.remove(home) }
}

impl Tally {
    /// A deployment that is on its way out has no mark. `listing` is as for [`Roll::set`].
    pub(crate) fn set(
        &mut self,
        key: &Key,
        counted: Option<(&Deployment, Option<Mark>)>,
        listing: Option<Vec<usize>>,
    ) -> Transition {
        let (home, (deployment, mark)) =
            (key.home(), counted.map_or((None, None), |(it, mark)| (Some(it), mark)));
        file(&mut self.warned, home, deployment.is_some_and(|it| !it.warnings().is_empty()));
        let wait = deployment.and_then(|it| it.placement.goal.course.wait);
        file(&mut self.leaving, home, wait == Some(Wait::ForApproval));
        file(&mut self.leaving_later, home, wait == Some(Wait::ForResume));
        file(&mut self.pruning, home, deployment.is_some_and(|it| it.waiting_prunes() > 0));
        if mark.is_none() {
            self.refreshes.remove(key);
        }
        let share = deployment.filter(|_| mark.is_some()).map(Deployment::resources).unwrap_or_default();
        let former = self.shares.get(key).map(|former| **former).unwrap_or_default();
        if share != former {
            self.resources -= former;
            self.resources += share;
            match share == ResourceCounts::default() {
                true => self.shares.remove(key),
                false => self.shares.insert(key.clone(), share.into()),
            };
        }
        let (old, new) = (self.roll.set(key, mark, listing).map(|old| old.state), mark.map(|new| new.state));
        if old != new {
            old.map(|old| self.worst_first.remove(&(old, home.clone())));
            self.worst_first.extend(new.filter(|new| *new != State::Ready).map(|new| (new, home.clone())));
        }
        (old, new)
    }

    pub(crate) fn remove(&mut self, key: &Key) -> Transition {
        self.shadow(key.home(), false);
        self.set(key, None, None)
    }

    /// Returns whether that is news.
    pub(crate) fn shadow(&mut self, home: &Home, is_shadowed: bool) -> bool {
        file(&mut self.shadowed, home, is_shadowed)
    }

    /// Returns whether that is news.
    pub(crate) fn pass_over(&mut self, home: &Home, is_passed_over: bool) -> bool {
        file(&mut self.passed_over, home, is_passed_over)
    }

    /// All clusters that a change to the bundle concerns, as things stand.
    pub(crate) fn homes(&self) -> impl Iterator<Item = &Home> {
        let others = [&self.leaving, &self.leaving_later, &self.shadowed, &self.passed_over];
        self.roll.keys().map(Key::home).chain(others.into_iter().flatten())
    }

    /// How many clusters the bundle has left, where its removal is not ordered yet.
    pub(crate) fn leaving(&self) -> usize {
        self.leaving.len() + self.leaving_later.len()
    }

    /// `find` gives a cluster's name for people, and the bundle's deployment on it.
    pub(crate) fn status<'a>(
        &self,
        generation: i64,
        spec: &BundleSpec,
        find: &impl Fn(&Home) -> Option<(String, &'a Deployment)>,
    ) -> BundleStatus {
        let counts = self.roll.total().states;
        let describe = |(state, home): &(State, Home)| {
            find(home).map(|(name, deployment)| deployment.describe(name, *state))
        };
        let summary = Summary {
            counts,
            non_ready_resources: self.worst_first.iter().take(MAX_LISTED).filter_map(describe).collect(),
        };
        let mut warnings = self
            .warned
            .first()
            .and_then(find)
            .map(|(_, deployment)| deployment.warnings().to_vec())
            .unwrap_or_default();
        let unfit = (!self.passed_over.is_empty()).then(|| {
            let clusters = pinnace_terminal::count(self.passed_over.len(), "cluster");
            format!("it leaves out {clusters} whose agent cannot be upgraded; status.agent.upgradeObstacle says why")
        });
        warnings.splice(..0, unfit.clone());
        let mut ready = ready_condition(&summary, "Cluster");
        if counts.desired_ready == 0 {
            ready = Condition::new(
                "Ready",
                false,
                NO_TARGETS,
                unfit.unwrap_or_else(|| pinnace_bundle::why_untargeted(spec)),
            );
        } else if let Some(first) = warnings.first().filter(|_| ready.holds()) {
            ready.message = format!("Warnings({}) [{first}]", self.warned.len() + self.passed_over.len());
        }
        BundleStatus {
            observed_generation: generation,
            conditions: vec![ready],
            display: BundleDisplay { ready_clusters: counts.fraction(), state: worst(&counts) },
            summary: Some(summary),
            warnings,
            waiting_removals: (self.leaving.len() + self.pruning.len()) as i64,
            waiting_prunes: self.pruning.len() as i64,
            ..BundleStatus::default()
        }
    }

    /// Puts what needs a person before the states in the `Ready` condition. The last one here ends up first.
    pub(crate) fn add_remarks<'a>(
        &self,
        id: &Id,
        status: &mut BundleStatus,
        find: &impl Fn(&Home) -> Option<(String, &'a Deployment)>,
    ) {
        let (rollout, Some(ready)) = (&status.rollout, status.conditions.first_mut()) else { return };
        let example = |homes: &BTreeSet<Home>| homes.first().and_then(find).map(|(name, _)| name);
        if let Some(phase) = rollout
            .phase
            .filter(|_| !ready.holds() && !rollout.message.is_empty() && rollout.rolled_back_to == 0)
        {
            ready.message = format!("{phase:?}: {}; {}", rollout.message, ready.message);
        }
        let mut remark = |reason: &str, text: String| {
            let rest =
                Some(format!("; {}", ready.message)).filter(|_| !ready.holds() && ready.reason != NO_TARGETS);
            *ready =
                Condition::new("Ready", false, reason, format!("{reason}{text}{}", rest.unwrap_or_default()));
        };
        if let Some(first) = rollout.unpartitioned_clusters.first().filter(|_| self.roll.total().held > 0) {
            remark(
                "Unpartitioned",
                format!(
                    "({}) [Cluster {first} is in none of rolloutStrategy.partitions]",
                    rollout.unpartitioned
                ),
            );
        }
        if let Some(first) = example(&self.shadowed) {
            let why = "has another namespace's bundle of this name; rename one";
            remark("NameTaken", format!("({}) [Cluster {first} {why}]", self.shadowed.len()));
        }
        if rollout.rolled_back_to != 0 {
            remark("RolledBack", format!(": {}", rollout.message));
        }
        if let Some(first) = example(&self.leaving_later) {
            let why = "once neither the bundle nor that cluster is paused";
            remark(
                "RemovalPaused",
                format!("({}) [it is removed from Cluster {first} {why}]", self.leaving_later.len()),
            );
        }
        let remedy =
            format!("undo the change, or run `pinnace approve -n {} bundle/{}`", id.namespace, id.name);
        if let Some((first, deployment)) = self.pruning.first().and_then(find) {
            let loss = format!("most of its objects ({})", deployment.waiting_prunes());
            remark(
                "RemovalWaiting",
                format!(
                    "({}) [this version would prune {loss} on Cluster {first}; {remedy}]",
                    self.pruning.len()
                ),
            );
        }
        if let Some(first) = example(&self.leaving) {
            remark(
                "RemovalWaiting",
                format!("({}) [it would be removed from Cluster {first}; {remedy}]", self.leaving.len()),
            );
        }
    }
}
