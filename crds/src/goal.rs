//! What the upstream wants of a deployment, and the state that follows from a report on it.

use std::sync::Arc;

use crate::{Capability, DeploymentReport, State, Version};

/// What the upstream wants of a deployment, as far as its state depends on that.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Goal {
    /// Rises whenever the cluster has something new to do. Reports echo it.
    pub generation: i64,
    /// What the cluster should have. None while a first version is held back.
    pub live: Option<Version>,
    pub staged: Version,
    /// Why the staged version cannot go live.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    #[serde(default, skip_serializing_if = "crate::record::is_default")]
    pub course: Course,
}

/// How a deployment gets from its live version to the next, or to its removal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Course {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
    /// Where a rollout's limits let the live version in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<Turn>,
    /// A part of the bundle's repository that cannot be read. It might take over what this version drops.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unread: Option<Arc<str>>,
    /// The bundle is rolled back, so the staged version is not its newest.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rolled_back: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prune_approval: Option<Box<PruneApproval>>,
    /// The bundle's version was known to be good when it went live here.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_good: bool,
    /// The number of the bundle's version that the live one was made from. It is left out while that is the staged
    /// one, so that a new version costs no write where it changes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<i64>,
    /// What it gets next without a turn in the rollout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refresh: Option<Box<Refresh>>,
    /// The last refresh that it got, unless it has had a turn since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refreshed: Option<Box<Refreshed>>,
}

/// Lets one version prune on one cluster, however many objects it drops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct PruneApproval {
    pub version: Version,
    /// A pause holds it back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_paused: bool,
}

/// Besides a pause and a [`Hold`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Wait {
    ForTurn,
    ForPartition,
    /// It runs the bundle's current version, and only its [`Refresh`] waits.
    ForValues,
    /// The bundle has left the cluster, but its removal is not ordered yet.
    ForApproval,
    /// The same, where only a pause of the bundle or the cluster holds it back.
    ForResume,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Turn {
    pub at: i64,
    /// What was live until then.
    pub before: Option<Version>,
    /// The number of the bundle's version that it let in.
    #[serde(default)]
    pub number: i64,
    /// That of `before`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub number_before: Option<i64>,
    /// It was failing with a good version, so a further failure says nothing about this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_failing: bool,
}

/// The version that a cluster runs, or the last good one, with the cluster's current values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Refresh {
    pub version: Version,
    /// The number of the bundle's version that it was made from.
    pub number: i64,
    /// `pinnace rollback` has taken it back, so it waits until it comes out otherwise.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_undone: bool,
}

/// A [`Refresh`] that has gone live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Refreshed {
    pub at: i64,
    /// The refreshes of one batch are judged together.
    pub batch: i64,
    pub kind: RefreshKind,
    /// What was live before the batch.
    pub before: Option<Version>,
    pub number_before: Option<i64>,
}

/// What the outcome of a refresh says about the others in its batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RefreshKind {
    /// The cluster had no version. It says nothing.
    First,
    /// The cluster was failing already. It says nothing.
    Repair,
    /// A failure counts against them, and a success for them.
    Update,
    /// It replaces an update that had not worked. Only a failure counts, since the others are not mended.
    Retry,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Hold {
    /// The templates are costly, and this cluster's turn has not come.
    Queued,
    Failed(Arc<str>),
    /// The cluster's agent has not announced this.
    Needs(Capability),
}

impl Goal {
    pub fn is_leaving(&self) -> bool {
        self.removal_obstacle().is_some()
    }

    /// Why the removal of a bundle that has left the cluster is not ordered yet.
    pub fn removal_obstacle(&self) -> Option<&'static str> {
        match self.course.wait? {
            Wait::ForApproval => Some("its removal waits for `pinnace approve bundle/NAME`"),
            Wait::ForResume => Some("its removal waits, as the bundle or the cluster is paused"),
            _ => None,
        }
    }

    /// Whether the live version may prune, however many objects it drops.
    pub fn may_prune(&self) -> bool {
        self.live_approval().is_some_and(|approval| !approval.is_paused)
    }

    /// An approval lasts while its version is live or staged.
    pub fn end_stale_approval(&mut self) {
        let in_use = [self.live, Some(self.staged)];
        self.course.prune_approval.take_if(|approval| !in_use.contains(&Some(approval.version)));
    }

    pub fn live_approval(&self) -> Option<&PruneApproval> {
        self.course.prune_approval.as_deref().filter(|approval| Some(approval.version) == self.live)
    }

    /// Whether the live version is a good one, or the one that the cluster ran with other values.
    pub fn is_proven(&self) -> bool {
        self.course.was_good || self.course.refreshed.is_some()
    }

    pub fn is_undone(&self) -> bool {
        self.course.refresh.as_ref().is_some_and(|refresh| refresh.is_undone)
    }

    /// Whether the live version is the staged one, with the cluster's values.
    pub fn is_current(&self) -> bool {
        self.live == Some(self.staged) && self.hold.is_none()
    }

    /// Whether the report says that the live version is applied, and that its objects are ready.
    pub fn is_working(&self, report: Option<&DeploymentReport>) -> bool {
        report.is_some_and(|report| self.is_applied(report) && report.non_ready_status.is_empty())
    }

    /// Whether the report says that the live version is applied. One about an earlier generation
    /// does not, even if that had the same version: the cluster may have had another in between.
    pub fn is_applied(&self, report: &DeploymentReport) -> bool {
        report.observed_generation == self.generation
            && report.error.is_empty()
            && !report.pending
            && self
                .live
                .is_some_and(|live| report.applied_deployment_id.parse().is_ok_and(|id: Version| id == live))
    }

    pub fn state(&self, report: Option<&DeploymentReport>) -> State {
        match (self.live, report.filter(|report| report.observed_generation == self.generation)) {
            _ if matches!(self.hold, Some(Hold::Queued | Hold::Needs(_))) => State::Pending,
            _ if self.hold.is_some() => State::ErrApplied,
            (None, _) => State::Pending,
            (_, Some(report)) if report.pending => State::Pending,
            (_, Some(report)) if !report.error.is_empty() => State::ErrApplied,
            (Some(live), Some(report)) if self.is_applied(report) => {
                if !report.non_ready_status.is_empty() {
                    State::NotReady
                } else if live != self.staged {
                    State::OutOfSync
                } else if !report.modified_status.is_empty() {
                    State::Modified
                } else {
                    State::Ready
                }
            }
            _ => State::WaitApplied,
        }
    }

    /// Why the deployment is not ready, in words.
    pub fn explain(&self, report: Option<&DeploymentReport>) -> String {
        let current = report.filter(|report| report.observed_generation == self.generation);
        match &self.hold {
            Some(Hold::Queued) => {
                return "the upstream has yet to run the bundle's templates for this cluster".into();
            }
            Some(Hold::Failed(why)) => return why.to_string(),
            Some(Hold::Needs(capability)) => {
                return format!(
                    "the newest version waits for an agent with the capability {}, since it has {}; upgrade this cluster's agent",
                    capability.name(),
                    capability.needed_for()
                );
            }
            None => {}
        }
        match (self.state(report), current) {
            (State::Pending, Some(report)) if report.pending => report.waiting.clone(),
            (State::Pending | State::OutOfSync, _) => match self.course.wait {
                _ if self.is_undone() => {
                    "`pinnace rollback` has taken its changed values back, until they change again"
                }
                Some(Wait::ForValues) => "its changed values wait until those of other clusters have worked",
                Some(Wait::ForTurn) => "the newest version waits for this cluster's turn in the rollout",
                Some(Wait::ForPartition) => {
                    "the cluster is in none of the bundle's rolloutStrategy.partitions"
                }
                _ => "the newest version is held back, as the bundle or the cluster is paused",
            }
            .into(),
            (State::ErrApplied, Some(report)) => report.error.clone(),
            (State::WaitApplied, Some(report)) if !report.waiting.is_empty() => report.waiting.clone(),
            (State::WaitApplied, _) => "the agent has not applied this version yet".into(),
            (State::NotReady | State::Modified, Some(report)) => report.problems(),
            _ => String::new(),
        }
    }

    /// What is known of the deployment on a cluster that is offline.
    pub fn explain_silence(&self, report: Option<&DeploymentReport>) -> String {
        let applied = report.and_then(|report| report.applied_deployment_id.parse::<Version>().ok());
        let Some(version) = applied else {
            return "the cluster is offline, and has applied no version".into();
        };
        let age = if version == self.staged { "the newest" } else { "not the newest" };
        let generation = report.map_or(0, |report| report.observed_generation);
        let then =
            Self { generation, live: Some(version), staged: version, hold: None, course: Course::default() };
        format!(
            "the cluster is offline; it last applied {}:{} ({age}), and was {}",
            version.content.short(8),
            version.options.short(8),
            then.state(report)
        )
    }
}

impl DeploymentReport {
    /// Whether the agent only says what it would do. Agents of the first release say so only in words.
    pub fn is_observation(&self) -> bool {
        self.pending && (self.observing || self.waiting.starts_with("only observing"))
    }

    /// The first few objects that are not ready or not as declared.
    fn problems(&self) -> String {
        let non_ready = self
            .non_ready_status
            .iter()
            .map(|it| format!("{}: {}", it.object, it.summary.message.join(", ")));
        let modified = self.modified_status.iter().map(|it| format!("{}: {}", it.object, it.message));
        non_ready.chain(modified).take(3).collect::<Vec<_>>().join("; ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Digest, ModifiedResource, NonReadyResource};

    #[test]
    fn the_first_state_that_applies_wins() {
        let version = |text: &str| Version { content: Digest::of(text), options: Digest::of("") };
        let goal = Goal {
            generation: 2,
            live: Some(version("a")),
            staged: version("a"),
            hold: None,
            course: Course::default(),
        };
        let held = Goal { staged: version("b"), ..goal.clone() };
        let mut report = DeploymentReport {
            observed_generation: 2,
            applied_deployment_id: version("a").to_string(),
            ..Default::default()
        };
        assert_eq!(Goal { live: None, ..goal.clone() }.state(None), State::Pending);
        assert_eq!(goal.state(None), State::WaitApplied);
        assert_eq!(goal.state(Some(&DeploymentReport { pending: true, ..report.clone() })), State::Pending);
        assert_eq!(
            Goal { hold: Some(Hold::Failed("why".into())), ..goal.clone() }.state(Some(&report)),
            State::ErrApplied
        );
        assert_eq!(goal.state(Some(&report)), State::Ready);
        assert_eq!(Goal { generation: 4, ..goal.clone() }.state(Some(&report)), State::WaitApplied);
        report.modified_status.push(ModifiedResource::default());
        assert_eq!(goal.state(Some(&report)), State::Modified);
        assert_eq!(held.state(Some(&report)), State::OutOfSync);
        report.non_ready_status.push(NonReadyResource::default());
        assert_eq!(held.state(Some(&report)), State::NotReady);
        report.error = "refused".into();
        assert_eq!(held.state(Some(&report)), State::ErrApplied);
        assert_eq!(Goal { generation: 3, ..goal.clone() }.state(Some(&report)), State::WaitApplied);
    }
}
