//! How a new version of a bundle spreads, and where that stands.

use crate::{BundleStatus, Digest, IntOrString, Summary, TargetMatch};

pub const MAX_PARTITIONS: usize = 1000;

record! {
    /// Limits on how fast a new version spreads.
    struct RolloutStrategy {
        /// How many clusters may be unavailable at once, as a count or a percentage. Without it, a version goes out in growing waves that failures halt. 100% holds nothing back.
        max_unavailable: Option<IntOrString>,
        /// How many partitions may be unavailable before the rollout stops. The default is 0.
        max_unavailable_partitions: Option<IntOrString>,
        /// The size of each partition, when none are listed. The default is 25%.
        auto_partition_size: Option<IntOrString>,
        /// With fewer clusters than this, they all form one partition. The default is 200.
        auto_partition_threshold: Option<i64>,
        /// How many clusters may get their first version in one second.
        max_new: Option<i64>,
        /// The partitions, in the order in which they get a new version. A cluster that is in none gets nothing.
        partitions: Vec<Partition>,
        /// How long a partition must stay ready before the next one starts, such as `30m`.
        soak_time: String,
        /// Returns to the last good version when the rollout fails for longer than `progressDeadline`.
        auto_rollback: bool,
        /// How long a failing rollout gets to make progress, before it counts as stalled. The default is `15m`.
        progress_deadline: String,
    }

    /// Clusters that get a new version together.
    struct Partition {
        #[serde(flatten)]
        criteria: TargetMatch,
        /// How many of its clusters may be unavailable at once, as a count or a percentage.
        max_unavailable: Option<IntOrString>,
    }

    /// One partition of a rollout.
    struct PartitionStatus {
        /// The partition's name.
        name: String,
        /// How many clusters it has.
        count: i64,
        /// How many of them may be unavailable.
        max_unavailable: i64,
        /// How many of them are unavailable or lack the newest version, the skipped ones aside.
        unavailable: i64,
        /// How many of them are passed over, since they are offline.
        skipped: i64,
        /// Its deployments, counted by state.
        summary: Option<Summary>,
    }

    /// Where the rollout of the newest version stands.
    struct RolloutStatus {
        /// One word for it.
        phase: Option<RolloutPhase>,
        /// What it waits for, and what can be done.
        message: String,
        /// How many clusters have been told to have the version.
        updated: i64,
        /// How many wait for their turn.
        waiting: i64,
        /// How many are passed over, since they are offline.
        skipped: i64,
        /// How many clusters are in no partition, and so get nothing.
        unpartitioned: i64,
        /// Up to ten of those.
        unpartitioned_clusters: Vec<String>,
        /// How many partitions have had their `soakTime`.
        soaked_partitions: i64,
        /// Since when the next one has been ready.
        soaking_since: String,
        /// Since when failing clusters have kept it from making progress.
        failing_since: String,
        /// The version that clusters have in place of the newest, until the source changes.
        rolled_back_to: i64,
        /// Why it was rolled back.
        rollback_reason: String,
        /// The listed partitions that an edit has left without clusters. They hold the rollout.
        emptied_partitions: Vec<String>,
        /// Where changes stand that are no new version, such as those of Clusters' `templateValues`.
        values: ValuesStatus,
    }

    /// The changed values that are on their way to a bundle's clusters.
    struct ValuesStatus {
        /// Counts the batches that have ended. The changes of one batch are judged together.
        batch: i64,
        /// How many clusters wait for theirs.
        waiting: i64,
        /// How many have got theirs, and are not ready.
        not_ready: i64,
        /// How many of those have reported a failure, or objects that are not ready.
        failing: i64,
        /// On how many `pinnace rollback` has taken them back.
        undone: i64,
    }

    /// A version that a bundle can be rolled back to.
    struct BundleVersion {
        /// The Bundle's generation at which it appeared.
        number: i64,
        /// When that was.
        created: String,
        /// The commit that brought it.
        commit: String,
        /// How its rollout ended, if it has.
        outcome: Option<Outcome>,
        /// The digest of its files.
        content: Option<Digest>,
        /// The digest of its options and customizations.
        definition: Option<Digest>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub enum RolloutPhase {
    Progressing,
    Soaking,
    Stalled,
    Paused,
    Complete,
    RolledBack,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub enum Outcome {
    Good,
    Superseded,
    RolledBack,
}

impl BundleStatus {
    /// The number of the version that is rolled out: the newest, unless the bundle is rolled back.
    pub fn current_version(&self) -> i64 {
        let newest = self.versions.last().map_or(0, |newest| newest.number);
        if self.rollout.rolled_back_to == 0 { newest } else { self.rollout.rolled_back_to }
    }
}

impl ValuesStatus {
    /// Whether failures keep changed values from other clusters.
    pub fn is_halted(&self) -> bool {
        self.waiting > 0 && self.failing > 0
    }
}

impl BundleVersion {
    /// Where a rollback goes unless it is told: to the last good version before this number.
    pub fn last_good(versions: &[Self], before: i64) -> Option<&Self> {
        versions.iter().rfind(|version| version.number < before && version.outcome == Some(Outcome::Good))
    }
}

/// Such as `version 3 (commit 0a1b2c3)`.
impl std::fmt::Display for BundleVersion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "version {}", self.number)?;
        self.commit.get(..7).map_or(Ok(()), |commit| write!(f, " (commit {commit})"))
    }
}

/// A count of clusters or partitions, or a share of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Count(i64),
    Percent(f64),
}

impl Amount {
    pub fn read(value: &IntOrString) -> Option<Self> {
        let text = match value {
            IntOrString::Int(count) => return Some(Self::Count(*count)),
            IntOrString::String(text) => text.trim(),
        };
        match text.strip_suffix('%') {
            Some(percent) => {
                percent.parse().ok().filter(|percent: &f64| percent.is_finite()).map(Self::Percent)
            }
            None => text.parse().ok().map(Self::Count),
        }
    }

    /// Fleet's arithmetic: a share rounds down, but not to zero.
    pub fn of(self, total: i64) -> i64 {
        match self {
            _ if total <= 0 => 1,
            Self::Count(count) => count.clamp(0, total),
            Self::Percent(percent) => ((total as f64 * percent / 100.0) as i64).clamp(1, total),
        }
    }

    pub fn is_all(self) -> bool {
        matches!(self, Self::Percent(percent) if percent >= 100.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_follow_fleets_arithmetic() {
        let of = |text: &str, total| {
            Amount::read(&IntOrString::String(text.into())).map(|amount| amount.of(total))
        };
        for (text, total, expected) in [
            ("25%", 10, 2),
            ("0%", 10, 1),
            ("2.5%", 200, 5),
            ("300%", 4, 4),
            ("0", 10, 0),
            ("-3", 10, 0),
            ("15", 10, 10),
            ("0", 0, 1),
        ] {
            assert_eq!(of(text, total), Some(expected), "{text} of {total}");
        }
        assert_eq!(["", "%", "half", "NaN%", "1.5"].map(|text| of(text, 10)), [None; 5]);
    }
}
