//! Says where a rollout stands, and what holds it.

use pinnace_crds::{BundleStatus, MAX_LISTED, PartitionStatus, RolloutPhase, RolloutStatus, Summary};
use pinnace_store::show_time;

use super::{
    Obstacle, Progress, Roll, Strategy, count_partitions, evidence, is_unavailable, limits, tolerance,
};

pub(super) const MAX_PARTITIONS_SHOWN: usize = 100;

fn name(roll: &Roll, strategy: &Strategy, index: usize) -> String {
    match (strategy.listed_name(index), strategy.auto_size(roll.total().size())) {
        (Some(name), _) => name,
        (None, None) => "All".into(),
        (None, Some(size)) => {
            let start = size * index as i64;
            format!("Partition {start} - {}", start + roll.partition(index).size())
        }
    }
}

/// Such as `1 cluster`.
pub(crate) fn clusters(count: i64) -> String {
    pinnace_terminal::count(count, "cluster")
}

/// What keeps the strategy from doing what it says.
fn warning(roll: &Roll, strategy: &Strategy, emptied: &[usize]) -> Option<String> {
    if let Some(index) = emptied.first() {
        let name = name(roll, strategy, *index);
        return Some(format!(
            "partition {name:?} has no clusters since an edit, so it holds back those after it"
        ));
    }

    let empty =
        roll.partitions().position(|counts| counts.size() == 0).filter(|_| !strategy.listed.is_empty());
    let empty = empty.map(|index| {
        format!("partition {:?} has no clusters, so it holds nothing back", name(roll, strategy, index))
    });
    let is_uncut = strategy.asks_for_auto && strategy.auto_size(roll.total().size()).is_none();
    empty.or(is_uncut
        .then(|| "there are fewer clusters than autoPartitionThreshold, so they form one partition".into()))
}

impl Progress {
    fn explain(&self, roll: &Roll, strategy: &Strategy, obstacle: Obstacle) -> String {
        let (total, title) = (roll.total(), |index| format!("partition {:?}", name(roll, strategy, index)));
        let limit = |index| strategy.partition_limit(index, roll.partition(index).size());
        match obstacle {
            Obstacle::BundleLimit => format!(
                "it is unavailable on {}, and maxUnavailable is {}",
                clusters(total.down),
                strategy.bundle_limit(total.size())
            ),
            Obstacle::PartitionLimit(index) => format!(
                "it is unavailable on {} of {}, whose maxUnavailable is {}",
                clusters(roll.partition(index).down),
                title(index),
                limit(index)
            ),
            Obstacle::MaxNew => "maxNew lets no more clusters in this second".into(),
            Obstacle::Wave => format!(
                "this version is not ready on {} and ready on {}, so the next wave waits",
                clusters(evidence(total).not_ready),
                total.ready
            ),
            Obstacle::Emptied(index) => format!(
                "{} has no clusters since an edit; mend its criteria or the clusters' labels, or take it off the list",
                title(index)
            ),
            Obstacle::Untried(index) => format!(
                "no cluster of {} has tried this version, since they are offline, paused or need a newer agent; \
                 bring one back, or add another to the partition",
                title(index)
            ),
            Obstacle::Unavailable(index) if strategy.has_waves_in(index) => {
                let counts = roll.partition(index);
                format!(
                    "this version is not ready on {} of {}, and the next starts at {} or fewer",
                    clusters(counts.waiting + counts.told + counts.failing),
                    title(index),
                    tolerance(roll, strategy, index)
                )
            }
            Obstacle::Unavailable(index) => {
                let counts = roll.partition(index);
                let paused =
                    if counts.held > 0 { format!(", {} of them paused", counts.held) } else { String::new() };
                format!(
                    "this version is not ready on {} of {}{paused}, and the next starts at {} or fewer",
                    clusters(counts.behind()),
                    title(index),
                    counts.share(limit(index))
                )
            }
            Obstacle::Unready(index) => {
                let counts = roll.partition(index);
                format!(
                    "{} must be ready to soak, and waits for {}",
                    title(index),
                    clusters(counts.waiting + counts.told + counts.failing)
                )
            }
            Obstacle::Soaking(index) => {
                format!("{} soaks until {}", title(index), show_time(self.soaked_at(strategy).unwrap_or(0)))
            }
        }
    }

    /// Fills in the rollout's part of a status.
    pub(crate) fn describe(
        &self,
        (roll, strategy): (&Roll, &Strategy),
        obstacle: Option<Obstacle>,
        emptied: &[usize],
        now: i64,
        status: &mut BundleStatus,
    ) {
        let (total, count) = (roll.total(), roll.partitions().len());
        let is_overdue = self.overdue_at(strategy).is_some_and(|time| now >= time);
        let phase = match obstacle {
            None if self.is_complete => Some(RolloutPhase::Complete),
            _ if total.size() == 0 => None,
            Some(Obstacle::Soaking(_)) => Some(RolloutPhase::Soaking),
            Some(Obstacle::MaxNew) => Some(RolloutPhase::Progressing),
            Some(Obstacle::Emptied(_)) => Some(RolloutPhase::Stalled),
            Some(_) if total.told + total.failing == 0 => Some(RolloutPhase::Stalled),
            _ if is_overdue => Some(RolloutPhase::Stalled),
            _ => Some(RolloutPhase::Progressing),
        };
        let message = match obstacle {
            Some(obstacle) => self.explain(roll, strategy, obstacle),
            None if is_overdue => format!("this version is not ready on {}", clusters(total.failing)),
            None if !self.is_complete && total.behind() == 0 && total.outdated > 0 => {
                "the clusters that it changes are offline".into()
            }
            None => String::new(),
        };
        status.rollout = RolloutStatus {
            phase,
            message,
            updated: total.size() - total.outdated,
            waiting: total.waiting,
            skipped: total.skipped,
            unpartitioned: roll.unpartitioned().len() as i64,
            unpartitioned_clusters: roll
                .unpartitioned()
                .iter()
                .take(MAX_LISTED)
                .map(|key| key.name().into())
                .collect(),
            soaked_partitions: self.soaked as i64,
            soaking_since: show_time(self.soaking_since.unwrap_or(0)),
            failing_since: show_time(self.failing_since.unwrap_or(0)),
            emptied_partitions: emptied.iter().map(|index| name(roll, strategy, *index)).collect(),
            ..RolloutStatus::default()
        };
        status.unavailable = Some(total.down);
        status.max_new = strategy.max_new.unwrap_or(0);
        if total.size() == 0 {
            return;
        }
        if let Some(warning) = warning(roll, strategy, emptied).map(|text| format!("rolloutStrategy: {text}"))
        {
            let ready = status.conditions.first_mut().filter(|ready| ready.message.is_empty());
            ready.into_iter().for_each(|ready| ready.message = format!("Warnings(1) [{warning}]"));
            status.warnings.insert(0, warning);
            status.warnings.truncate(MAX_LISTED);
        }
        status.max_unavailable = Some(strategy.bundle_limit(total.size()));
        status.max_unavailable_partitions = Some(strategy.partitions_limit(count));
        status.unavailable_partitions =
            Some(count_partitions(roll, |index| is_unavailable(roll, strategy, index)));
        let front = roll.partitions().position(|counts| counts.behind() > 0).unwrap_or(0);
        let shown =
            limits(roll, strategy).enumerate().skip(front.min(count.saturating_sub(MAX_PARTITIONS_SHOWN)));
        status.partitions = shown
            .take(MAX_PARTITIONS_SHOWN)
            .map(|(index, (counts, limit))| PartitionStatus {
                name: name(roll, strategy, index),
                count: counts.size(),
                max_unavailable: limit,
                unavailable: counts.behind(),
                skipped: counts.skipped,
                summary: Some(Summary { counts: counts.states, ..Summary::default() }),
            })
            .collect();
    }
}
