//! The next step for one bundle on one cluster.

use std::sync::Arc;

use pinnace_crds::{Course, DeploymentReport, Goal, Hold, PruneApproval, Refresh, Revisions, Version, Wait};
use pinnace_store::{Placement, Revision, Shared};

pub(crate) struct Wanted {
    pub version: Version,
    /// Why that version lacks its values, and so must not be deployed.
    pub hold: Option<Hold>,
    /// The bundle's namespace, where that is not the cluster's.
    pub source: Option<Shared<String>>,
    pub unread: Option<Arc<str>>,
    pub rolled_back: bool,
    /// The bundle's version is known to be good.
    pub is_good: bool,
    /// A pause of the bundle or the cluster holds an approved prune back.
    pub is_paused: bool,
    pub gate: Gate,
    /// The number of the bundle's version that the cluster runs, if that is known.
    pub running: Option<i64>,
    /// What it may have while the gate is shut.
    pub refresh: Option<Refresh>,
}

/// What stands between the staged version and the cluster.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gate {
    Open,
    Paused,
    Turn,
    /// It runs the current version, so what differs is only a refresh.
    Values,
    NoPartition,
}

pub(crate) struct Situation<'a> {
    pub current: Option<&'a Placement>,
    pub report: Option<&'a DeploymentReport>,
    /// None if the bundle does not target the cluster, or is gone.
    pub wanted: Option<Wanted>,
    /// What a removal should go by, if the bundle has changed since it was last placed.
    pub parting: Option<Version>,
    /// What a removal must wait for, if anything.
    pub removal_wait: Option<Wait>,
    pub has_agent: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    Stay,
    Place(Placement),
    Forget,
}

/// When a step is taken, by the clock and in the store.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub now: i64,
    pub revision: Revision,
}

impl Wanted {
    /// The generation is left to the caller.
    fn goal(&self, old: Option<&Goal>, report: Option<&DeploymentReport>) -> Goal {
        let live = old.and_then(|old| old.live);
        let is_due = live != Some(self.version) && self.hold.is_none();
        let wait = match self.gate {
            Gate::Turn if is_due => Some(Wait::ForTurn),
            Gate::Values if is_due => Some(Wait::ForValues),
            Gate::NoPartition if is_due => Some(Wait::ForPartition),
            _ => None,
        };
        let course = Course {
            wait,
            unread: self.unread.clone(),
            rolled_back: self.rolled_back,
            prune_approval: self.prune_approval(old),
            ..Course::default()
        };
        let mut goal = Goal { generation: 1, live, staged: self.version, hold: self.hold.clone(), course };

        if is_due && self.gate == Gate::Open {
            goal.live = Some(self.version);
            goal.course.was_good = self.is_good;

            // A rollback is an order to undo a version whole, but approves no prune that was waiting before it.
            let is_undoing = self.rolled_back && old.is_some_and(|old| !old.course.rolled_back);
            if is_undoing && report.is_none_or(|report| report.waiting_prunes == 0) {
                let approval = PruneApproval { version: self.version, is_paused: false };
                goal.course.prune_approval = Some(approval.into());
            }
            return goal;
        }

        if let Some(old) = old {
            goal.course.turn = old.course.turn;
            goal.course.was_good = old.course.was_good;
            goal.course.refreshed.clone_from(&old.course.refreshed);
        }
        if !goal.is_current() {
            goal.course.number = self.running;
            goal.course.rolled_back |= old.is_some_and(|old| old.course.rolled_back);
            goal.course.refresh = self.refresh_after(old).map(Box::new);
        }
        goal
    }

    fn prune_approval(&self, old: Option<&Goal>) -> Option<Box<PruneApproval>> {
        let version = old?.course.prune_approval.as_ref()?.version;
        Some(PruneApproval { version, is_paused: self.is_paused }.into())
    }

    /// One that was undone stays so for as long as it comes out the same.
    fn refresh_after(&self, old: Option<&Goal>) -> Option<Refresh> {
        let live = old.and_then(|old| old.live);
        let refresh = self.refresh.filter(|refresh| Some(refresh.version) != live)?;
        let former = old.and_then(|old| old.course.refresh.as_deref());
        let is_undone = former.is_some_and(|former| former.is_undone && former.version == refresh.version);
        Some(Refresh { is_undone, ..refresh })
    }
}

pub(crate) fn next(situation: Situation<'_>, Moment { now, revision }: Moment) -> Step {
    let Situation { current, report, wanted, parting, removal_wait, has_agent } = situation;
    let Some(current) = current else {
        let Some(wanted) = wanted else { return Step::Stay };
        let (uid, changes) = (uuid::Uuid::new_v4(), Revisions::placed_at(revision).into());
        let (goal, source) = (wanted.goal(None, None).into(), wanted.source);
        return Step::Place(Placement { uid, created_at: now, goal, changes, removed_at: 0, source });
    };
    let (old, mut source) = (&*current.goal, current.source.clone());
    let (goal, removed_at) = match wanted {
        // Placing a bundle again cancels its removal.
        Some(wanted) => {
            let mut goal = wanted.goal(Some(old), report);
            goal.end_stale_approval();
            goal.generation = old.generation + i64::from(goal.live != old.live || current.is_removal());
            source = wanted.source;
            (goal, 0)
        }
        // No agent was ever told, so there is nothing to take back.
        None if !has_agent || old.live.is_none() => return Step::Forget,
        None if current.is_removal() => {
            let is_confirmed =
                report.is_some_and(|report| report.removed && report.observed_generation == old.generation);
            return if is_confirmed { Step::Forget } else { Step::Stay };
        }
        None => {
            let may_remove = removal_wait.is_none();
            let course = Course {
                wait: removal_wait,
                turn: None,
                refresh: None,
                refreshed: None,
                ..old.course.clone()
            };
            let (generation, staged) =
                (old.generation + i64::from(may_remove), parting.unwrap_or(old.staged));
            (
                Goal { generation, staged, live: old.live, hold: None, course },
                if may_remove { now } else { 0 },
            )
        }
    };
    if goal == *old && source == current.source {
        return Step::Stay;
    }
    let is_at_rest = old.live == Some(old.staged)
        && !old.is_leaving()
        && !old.course.rolled_back
        && report.is_some_and(|report| old.is_applied(report) && report.resource_counts.orphaned == 0);
    let changes =
        if is_at_rest { Revisions::default() } else { Revisions::clone(&current.changes) }.and(revision);
    Step::Place(Placement { goal: goal.into(), changes: changes.into(), removed_at, source, ..*current })
}

#[cfg(test)]
mod tests {
    use pinnace_crds::Digest;

    use super::*;

    fn version(text: &str) -> Option<Version> {
        Some(Version { content: Digest::of(text), options: Digest::of("") })
    }

    fn step(
        current: Option<&Placement>,
        wanted: Option<Version>,
        is_paused: bool,
        report: Option<&DeploymentReport>,
    ) -> Step {
        let gate = if is_paused { Gate::Paused } else { Gate::Open };
        let wanted = wanted.map(|version| Wanted {
            version,
            hold: None,
            source: None,
            unread: None,
            rolled_back: false,
            is_good: false,
            is_paused,
            gate,
            running: None,
            refresh: None,
        });
        next(
            Situation { current, report, wanted, parting: None, removal_wait: None, has_agent: true },
            Moment { now: 7, revision: current.map_or(1, |current| current.goal.generation + 1) },
        )
    }

    fn placed(step: Step) -> Placement {
        let Step::Place(placement) = step else { panic!("{step:?}") };
        placement
    }

    #[test]
    fn a_removal_stays_until_that_very_order_is_confirmed() {
        let deployed = placed(step(None, version("a"), false, None));
        let ordered = placed(step(Some(&deployed), None, false, None));
        let cancelled = placed(step(Some(&ordered), version("a"), false, None));
        let ordered_again = placed(step(Some(&cancelled), None, false, None));
        assert!(ordered.is_removal() && !cancelled.is_removal() && cancelled.uid == deployed.uid);

        let confirmation = DeploymentReport {
            removed: true,
            observed_generation: ordered.goal.generation,
            ..Default::default()
        };
        assert_eq!(step(Some(&ordered), None, false, None), Step::Stay);
        assert_eq!(step(Some(&ordered), None, false, Some(&confirmation)), Step::Forget);
        assert_eq!(step(Some(&ordered_again), None, false, Some(&confirmation)), Step::Stay);
    }

    #[test]
    fn changes_add_up_until_the_deployment_is_at_rest() {
        let first = placed(step(None, version("a"), false, None));
        let second = placed(step(Some(&first), version("b"), false, None));
        let mut report = DeploymentReport {
            observed_generation: 2,
            applied_deployment_id: second.goal.staged.to_string(),
            ..Default::default()
        };
        assert_eq!(*second.changes, Revisions::placed_at(1).and(2));
        assert_eq!(
            *placed(step(Some(&second), version("c"), false, Some(&report))).changes,
            Revisions::default().and(3)
        );
        report.resource_counts.orphaned = 1;
        assert_eq!(
            *placed(step(Some(&second), version("c"), false, Some(&report))).changes,
            Revisions::placed_at(1).and(2).and(3)
        );
    }

    #[test]
    fn a_pause_stages_but_does_not_promote() {
        let deployed = placed(step(None, version("a"), false, None));
        let held = placed(step(Some(&deployed), version("b"), true, None));
        assert_eq!(
            (held.goal.live, Some(held.goal.staged), held.goal.generation),
            (version("a"), version("b"), 1)
        );
        let resumed = placed(step(Some(&held), version("b"), false, None));
        assert_eq!((resumed.goal.live, resumed.goal.generation), (version("b"), 2));
    }
}
