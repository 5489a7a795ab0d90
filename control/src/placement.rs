//! The next step for one bundle on one cluster.

use pinnace_crds::{DeploymentReport, Goal, Version};
use pinnace_store::Placement;

pub(crate) struct Situation<'a> {
    pub current: Option<&'a Placement>,
    pub report: Option<&'a DeploymentReport>,
    /// None if the bundle does not target the cluster, or is gone.
    pub wanted: Option<Version>,
    pub is_paused: bool,
    pub has_agent: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    Stay,
    Place(Placement),
    Forget,
}

pub(crate) fn next(situation: Situation<'_>, now: i64) -> Step {
    let Situation { current, report, wanted, is_paused, has_agent } = situation;
    let placement = match (current, wanted) {
        (None, None) => return Step::Stay,
        (None, Some(staged)) => {
            let goal = Goal { generation: 1, live: (!is_paused).then_some(staged), staged };
            Placement { uid: uuid::Uuid::new_v4().to_string(), created_at: now, goal, removed_at: 0 }
        }
        // Placing a bundle again cancels its removal.
        (Some(current), Some(staged)) => {
            let live = if is_paused { current.goal.live } else { Some(staged) };
            let is_news = live != current.goal.live || current.is_removal();
            let goal = Goal { generation: current.goal.generation + i64::from(is_news), live, staged };
            Placement { goal, removed_at: 0, ..current.clone() }
        }
        // No agent was ever told, so there is nothing to take back.
        (Some(current), None) if !has_agent || current.goal.live.is_none() => return Step::Forget,
        (Some(current), None) if current.is_removal() => {
            let is_confirmed = report.is_some_and(|report| {
                report.removed && report.observed_generation == current.goal.generation
            });
            return if is_confirmed { Step::Forget } else { Step::Stay };
        }
        (Some(current), None) => {
            let goal = Goal { generation: current.goal.generation + 1, ..current.goal };
            Placement { goal, removed_at: now, ..current.clone() }
        }
    };
    if current == Some(&placement) { Step::Stay } else { Step::Place(placement) }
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
        next(Situation { current, report, wanted, is_paused, has_agent: true }, 7)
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
