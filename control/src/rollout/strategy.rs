//! A bundle's `rolloutStrategy`, with its defaults filled in.

use pinnace_crds::{Amount, IntOrString, MAX_PARTITIONS, Partition, RolloutStrategy, duration};

const DEFAULT_DEADLINE: i64 = 15 * 60;

#[derive(Clone, Debug)]
pub(crate) struct Strategy {
    max_unavailable: Amount,
    /// Neither the bundle nor every listed partition has a `maxUnavailable`.
    has_waves: bool,
    max_unavailable_partitions: Amount,
    auto_size: Amount,
    auto_threshold: i64,
    pub asks_for_auto: bool,
    pub max_new: Option<i64>,
    pub listed: Vec<Partition>,
    /// In seconds, like the next.
    pub soak: i64,
    pub deadline: i64,
    pub auto_rollback: bool,
}

fn amount(value: &Option<IntOrString>) -> Option<Amount> {
    value.as_ref().and_then(Amount::read)
}

fn seconds(text: &str) -> Option<i64> {
    let seconds = duration::parse(text).ok()?.as_secs_f64().ceil();
    (seconds > 0.0).then_some(seconds.min(u32::MAX.into()) as i64)
}

impl Strategy {
    pub(crate) fn new(given: Option<RolloutStrategy>) -> Self {
        let given = given.unwrap_or_default();
        let is_limited = |partition: &Partition| amount(&partition.max_unavailable).is_some();
        let are_all_limited = !given.partitions.is_empty() && given.partitions.iter().all(is_limited);

        Self {
            has_waves: amount(&given.max_unavailable).is_none() && !are_all_limited,
            max_unavailable: amount(&given.max_unavailable).unwrap_or(Amount::Percent(100.0)),
            max_unavailable_partitions: amount(&given.max_unavailable_partitions).unwrap_or(Amount::Count(0)),
            auto_size: amount(&given.auto_partition_size).unwrap_or(Amount::Percent(25.0)),
            auto_threshold: given.auto_partition_threshold.unwrap_or(200),
            asks_for_auto: given.auto_partition_size.is_some() && given.partitions.is_empty(),
            max_new: given.max_new.filter(|most| *most > 0),
            soak: seconds(&given.soak_time).unwrap_or(0),
            deadline: seconds(&given.progress_deadline).unwrap_or(DEFAULT_DEADLINE),
            auto_rollback: given.auto_rollback,
            listed: given.partitions,
        }
    }

    /// If not, every cluster gets a version as it is staged, and has no turn.
    pub(crate) fn takes_turns(&self) -> bool {
        self.has_waves
            || !self.max_unavailable.is_all()
            || !self.listed.is_empty()
            || self.max_new.is_some()
            || self.soak > 0
            || self.auto_rollback
    }

    pub(crate) fn has_waves(&self) -> bool {
        self.has_waves
    }

    /// A partition with a limit of its own goes by that.
    pub(crate) fn has_waves_in(&self, index: usize) -> bool {
        self.has_waves && self.own_limit(index).is_none()
    }

    /// Whether partitions go one after the other. Waves pass over automatic ones that nobody has asked for.
    pub(crate) fn is_partitioned(&self) -> bool {
        !self.has_waves || !self.listed.is_empty() || self.asks_for_auto || self.soak > 0
    }

    /// Whether clusters queue by their rank. Automatic partitions are stretches of names, and so cannot.
    pub(super) fn is_shuffled(&self) -> bool {
        self.has_waves && (!self.listed.is_empty() || !self.is_partitioned())
    }

    pub(super) fn listed_name(&self, index: usize) -> Option<String> {
        let name = &self.listed.get(index)?.criteria.name;
        Some(if name.is_empty() { format!("Partition {}", index + 1) } else { name.clone() })
    }

    fn own_limit(&self, index: usize) -> Option<Amount> {
        amount(&self.listed.get(index)?.max_unavailable)
    }

    /// None for one partition of all.
    pub(super) fn auto_size(&self, clusters: i64) -> Option<i64> {
        let size = self.auto_size.of(clusters);
        let is_cut = self.auto_threshold > 0 && clusters >= self.auto_threshold && size > 0;
        // Each step walks the partitions.
        is_cut.then(|| size.max((clusters - 1) / MAX_PARTITIONS as i64 + 1))
    }

    pub(super) fn bundle_limit(&self, clusters: i64) -> i64 {
        self.max_unavailable.of(clusters)
    }

    pub(super) fn partition_limit(&self, index: usize, clusters: i64) -> i64 {
        self.own_limit(index).unwrap_or(self.max_unavailable).of(clusters)
    }

    pub(super) fn partitions_limit(&self, partitions: usize) -> i64 {
        self.max_unavailable_partitions.of(partitions as i64)
    }
}
