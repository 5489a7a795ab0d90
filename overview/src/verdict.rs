//! One word for how a cluster or a deployment fares, and a coarser one for maps and alerts.

use pinnace_crds::State;
use pinnace_store::{Deployment, Standing};
use serde::{Deserialize, Serialize};

/// The worst first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Failing,
    Offline,
    Updating,
    /// No agent has enrolled.
    Pending,
    #[default]
    Ready,
}

impl Health {
    pub const ALL: [Self; 5] = [Self::Failing, Self::Offline, Self::Updating, Self::Pending, Self::Ready];

    pub fn name(self) -> &'static str {
        match self {
            Self::Failing => "failing",
            Self::Offline => "offline",
            Self::Updating => "updating",
            Self::Pending => "pending",
            Self::Ready => "ready",
        }
    }
}

/// The words of `status.display.state`, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    Cloned,
    Restored,
    ErrApplied,
    NotReady,
    Modified,
    Offline,
    Removing,
    WaitApplied,
    OutOfSync,
    Pending,
    WaitCheckIn,
    Ready,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

impl From<State> for Verdict {
    fn from(state: State) -> Self {
        match state {
            State::ErrApplied => Self::ErrApplied,
            State::WaitApplied => Self::WaitApplied,
            State::Modified => Self::Modified,
            State::OutOfSync => Self::OutOfSync,
            State::Pending => Self::Pending,
            State::NotReady => Self::NotReady,
            State::Offline => Self::Offline,
            State::Ready => Self::Ready,
        }
    }
}

impl Verdict {
    pub(crate) fn health(self) -> Health {
        match self {
            Self::Cloned | Self::Restored | Self::ErrApplied | Self::NotReady | Self::Modified => {
                Health::Failing
            }
            Self::Offline => Health::Offline,
            Self::Removing | Self::WaitApplied | Self::OutOfSync | Self::Pending => Health::Updating,
            Self::WaitCheckIn => Health::Pending,
            Self::Ready => Health::Ready,
        }
    }

    /// What says more about a cluster than its deployments do. `standing` is None without an agent.
    pub(crate) fn of_cluster(standing: Option<Standing>) -> Option<(Self, &'static str)> {
        Some(match standing {
            None => (Self::WaitCheckIn, "no agent has enrolled as this Cluster"),
            Some(Standing { is_offline: true, .. }) => (Self::Offline, "the agent has missed two polls"),
            Some(Standing { is_contested: true, .. }) => (
                Self::Cloned,
                "another box has this identity too; see `kubectl get clusterregistrations -l pinnace/reason=Clone`",
            ),
            Some(Standing { is_restored: true, .. }) => (
                Self::Restored,
                "it is ahead of the restored upstream, and waits for `pinnace approve cluster/NAME`",
            ),
            Some(_) => return None,
        })
    }
}

/// A deployment's state, and unless that is `Ready`, the reason.
pub fn judge(row: &Deployment, cluster: Standing) -> (Verdict, String) {
    let (goal, report) = (&row.placement.goal, row.report.as_deref());
    if let Some(why) = goal.removal_obstacle() {
        return (Verdict::Removing, why.into());
    }
    match row.placement.is_removal() {
        false if cluster.is_offline => (Verdict::Offline, goal.explain_silence(report)),
        false => (goal.state(report).into(), cluster.explain(goal, report)),
        true => {
            let current =
                report.filter(|report| report.observed_generation == goal.generation && !cluster.is_offline);
            let said = current
                .into_iter()
                .flat_map(|report| [&report.error, &report.waiting])
                .find(|text| !text.is_empty());
            (
                Verdict::Removing,
                format!("being removed: {}", said.map_or("the agent has not confirmed it yet", |text| text)),
            )
        }
    }
}
