//! The next step for one bundle on one cluster.

use pinnace_crds::{DeploymentReport, Goal, Hold, Revisions, Version};
use pinnace_store::{Placement, Revision};

pub(crate) struct Wanted {
    pub version: Version,
    /// Why that version lacks its values, and so must not be deployed.
    pub hold: Option<Hold>,
}

pub(crate) struct Situation<'a> {
    pub current: Option<&'a Placement>,
    pub report: Option<&'a DeploymentReport>,
    /// None if the bundle does not target the cluster, or is gone.
    pub wanted: Option<Wanted>,
    /// What a removal should go by, if the bundle changed again just before it left the cluster.
    pub parting: Option<Version>,
    pub is_paused: bool,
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

pub(crate) fn next(situation: Situation<'_>, Moment { now, revision }: Moment) -> Step {
    let Situation { current, report, wanted, parting, is_paused, has_agent } = situation;
    let Some(current) = current else {
        let Some(Wanted { version: staged, hold }) = wanted else { return Step::Stay };
        let goal =
            Goal { generation: 1, live: (!is_paused && hold.is_none()).then_some(staged), staged, hold };
        let (uid, changes) = (uuid::Uuid::new_v4(), Revisions::placed_at(revision).into());
        return Step::Place(Placement { uid, created_at: now, goal: goal.into(), changes, removed_at: 0 });
    };
    let (goal, removed_at) = match wanted {
        // Placing a bundle again cancels its removal.
        Some(Wanted { version: staged, hold }) => {
            let live = if is_paused || hold.is_some() { current.goal.live } else { Some(staged) };
            let is_news = live != current.goal.live || current.is_removal();
            (Goal { generation: current.goal.generation + i64::from(is_news), live, staged, hold }, 0)
        }
        // No agent was ever told, so there is nothing to take back.
        None if !has_agent || current.goal.live.is_none() => return Step::Forget,
        None if current.is_removal() => {
            let is_confirmed = report.is_some_and(|report| {
                report.removed && report.observed_generation == current.goal.generation
            });
            return if is_confirmed { Step::Forget } else { Step::Stay };
        }
        None => {
            let staged = parting.unwrap_or(current.goal.staged);
            (
                Goal { generation: current.goal.generation + 1, staged, live: current.goal.live, hold: None },
                now,
            )
        }
    };
    if goal == *current.goal {
        return Step::Stay;
    }
    let is_at_rest = current.goal.live == Some(current.goal.staged)
        && report
            .is_some_and(|report| current.goal.is_applied(report) && report.resource_counts.orphaned == 0);
    let changes =
        if is_at_rest { Revisions::default() } else { Revisions::clone(&current.changes) }.and(revision);
    Step::Place(Placement { goal: goal.into(), changes: changes.into(), removed_at, ..*current })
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
        let wanted = wanted.map(|version| Wanted { version, hold: None });
        next(
            Situation { current, report, wanted, parting: None, is_paused, has_agent: true },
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
