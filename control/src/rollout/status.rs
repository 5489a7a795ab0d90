//! Says where a rollout stands, and what holds it.

use pinnace_crds::{BundleStatus, MAX_LISTED, PartitionStatus, RolloutPhase, RolloutStatus, Summary};
use pinnace_store::show_time;

use super::{Obstacle, Progress, Roll, Strategy, limits};

const MAX_PARTITIONS_SHOWN: usize = 100;

fn name(roll: &Roll, strategy: &Strategy, index: usize) -> String {
    match (strategy.listed.get(index), strategy.auto_size(roll.total().size())) {
        (Some(listed), _) if listed.criteria.name.is_empty() => format!("Partition {}", index + 1),
        (Some(listed), _) => listed.criteria.name.clone(),
        (None, None) => "All".into(),
        (None, Some(size)) => {
            let start = size * index as i64;
            format!("Partition {start} - {}", start + roll.partition(index).size())
        }
    }
}

impl Progress {
    fn explain(&self, roll: &Roll, strategy: &Strategy, obstacle: Obstacle) -> String {
        let (total, title) = (roll.total(), |index| format!("partition {:?}", name(roll, strategy, index)));
        let limit = |index| strategy.partition_limit(index, roll.partition(index).size());
        match obstacle {
            Obstacle::BundleLimit => format!(
                "{} clusters are unavailable, and maxUnavailable is {}",
                total.down,
                strategy.bundle_limit(total.size())
            ),
            Obstacle::PartitionLimit(index) => format!(
                "{} clusters of {} are unavailable, and its maxUnavailable is {}",
                roll.partition(index).down,
                title(index),
                limit(index)
            ),
            Obstacle::MaxNew => "maxNew lets no more clusters in this second".into(),
            Obstacle::Unavailable(index) => {
                let counts = roll.partition(index);
                let paused =
                    if counts.held > 0 { format!(", {} of them paused", counts.held) } else { String::new() };
                format!(
                    "{} clusters of {} are not ready with this version{paused}, and the next starts at {} or fewer",
                    counts.behind(),
                    title(index),
                    counts.share(limit(index))
                )
            }
            Obstacle::Unready(index) => {
                let counts = roll.partition(index);
                format!(
                    "{} must be ready to soak, and {} of its clusters are not",
                    title(index),
                    counts.behind() - counts.held
                )
            }
            Obstacle::Soaking(index) => {
                format!(
                    "{} soaks until {}",
                    title(index),
                    show_time(self.soaking_since.unwrap_or(0) + strategy.soak + 1)
                )
            }
        }
    }

    /// Fills in the rollout's part of a status.
    pub(crate) fn describe(
        &self,
        (roll, strategy): (&Roll, &Strategy),
        obstacle: Option<Obstacle>,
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
            Some(_) if total.told + total.failing == 0 => Some(RolloutPhase::Stalled),
            _ if is_overdue => Some(RolloutPhase::Stalled),
            _ => Some(RolloutPhase::Progressing),
        };
        let message = match obstacle {
            Some(obstacle) => self.explain(roll, strategy, obstacle),
            None if is_overdue => format!("{} clusters are not ready with this version", total.failing),
            None => String::new(),
        };
        status.rollout = RolloutStatus {
            phase,
            message,
            updated: total.told + total.failing + total.ready,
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
            ..RolloutStatus::default()
        };
        status.unavailable = Some(total.down);
        status.max_new = strategy.max_new.unwrap_or(0);
        if total.size() == 0 {
            return;
        }
        status.max_unavailable = Some(strategy.bundle_limit(total.size()));
        status.max_unavailable_partitions = Some(strategy.partitions_limit(count));
        status.unavailable_partitions = Some(
            limits(roll, strategy).filter(|(counts, limit)| counts.behind() > counts.share(*limit)).count()
                as i64,
        );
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
