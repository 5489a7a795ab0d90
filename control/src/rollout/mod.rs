//! Whose turn it is to get a bundle's newest version. There is no I/O here, and no clock.
//!
//! A step costs the number of partitions and of clusters that it lets in, whatever the size of the fleet.

mod mark;
mod roll;
mod status;
mod strategy;
#[cfg(test)]
mod tests;

use self::mark::Need;
pub(crate) use self::mark::{Counts, Facts, Mark};
pub(crate) use self::roll::{Key, Roll};
pub(crate) use self::status::clusters;
pub(crate) use self::strategy::Strategy;

/// Until a cluster is known to be offline: two of the longest polls, and a margin.
const LONGEST_SILENCE: i64 = 2 * pinnace_protocol::MAX_WAIT.as_secs() as i64 + 30;

/// What a rollout remembers of one version. Everything else follows from the clusters' marks.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Progress {
    pub is_complete: bool,
    /// How many partitions have had their soak time.
    pub soaked: usize,
    pub soaking_since: Option<i64>,
    pub failing_since: Option<i64>,
    /// The most clusters that were ever ready. It is not stored, and neither are the next.
    pub most_ready: Option<i64>,
    /// A second, and how many clusters got their first version in it.
    pub newcomers: (i64, i64),
    /// When the upstream started.
    pub listening_since: i64,
}

/// What keeps the rollout from going on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Obstacle {
    BundleLimit,
    PartitionLimit(usize),
    MaxNew,
    /// This one is unavailable, and no more may be.
    Unavailable(usize),
    /// With a soak time, the next one waits for this one to be ready.
    Unready(usize),
    Soaking(usize),
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Step {
    pub told: Vec<Key>,
    pub obstacle: Option<Obstacle>,
}

/// Lets in as many as the limits allow, and marks them as told.
pub(crate) fn advance(roll: &mut Roll, strategy: &Strategy, progress: &mut Progress, now: i64) -> Step {
    arrange(roll, strategy);
    let mut step = walk(roll, strategy, progress, now);
    if !step.told.is_empty() {
        // Letting some in can change what holds the others.
        let again = walk(roll, strategy, progress, now);
        step = Step { told: [step.told, again.told].concat(), ..again };
    }
    progress.review(roll, strategy, &step, now);
    step
}

/// Goes through the partitions in order, as far as they are open.
fn walk(roll: &mut Roll, strategy: &Strategy, progress: &mut Progress, now: i64) -> Step {
    let (mut step, mut unavailable) = (Step::default(), 0);
    let count = roll.partitions().len();
    for index in 0..count {
        let limit = strategy.partition_limit(index, roll.partition(index).size());
        for need in [Need::First, Need::Repair, Need::Update] {
            while let Some(key) = roll.next_waiting(index, need) {
                let obstacle = match need {
                    Need::First => progress.admit_newcomer(strategy, now),
                    Need::Repair => None,
                    Need::Update if roll.total().down >= strategy.bundle_limit(roll.total().size()) => {
                        Some(Obstacle::BundleLimit)
                    }
                    Need::Update => {
                        (roll.partition(index).down >= limit).then_some(Obstacle::PartitionLimit(index))
                    }
                };
                if obstacle.is_some() {
                    step.obstacle = step.obstacle.or(obstacle);
                    break;
                }
                roll.tell(&key);
                step.told.push(key);
            }
        }
        let counts = roll.partition(index);
        unavailable += i64::from(counts.behind() > counts.share(limit));
        let is_over = index + 1 < count && unavailable > strategy.partitions_limit(count);
        let soak = progress.soak(index, &counts, limit, strategy, now);
        if let Some(obstacle) = is_over.then_some(Obstacle::Unavailable(index)).or(soak) {
            step.obstacle = step.obstacle.or(Some(obstacle));
            break;
        }
    }
    step
}

/// Cuts the automatic partitions to the present number of clusters.
pub(crate) fn arrange(roll: &mut Roll, strategy: &Strategy) {
    let clusters = roll.total().size();
    roll.cut(strategy.auto_size(clusters).unwrap_or(clusters));
}

/// Each partition with its limit.
fn limits<'a>(roll: &'a Roll, strategy: &'a Strategy) -> impl Iterator<Item = (&'a Counts, i64)> {
    roll.partitions()
        .enumerate()
        .map(|(index, counts)| (counts, strategy.partition_limit(index, counts.size())))
}

impl Progress {
    fn admit_newcomer(&mut self, strategy: &Strategy, now: i64) -> Option<Obstacle> {
        let count = if self.newcomers.0 == now { self.newcomers.1 } else { 0 };
        if strategy.max_new.is_some_and(|most| count >= most) {
            return Some(Obstacle::MaxNew);
        }
        self.newcomers = (now, count + 1);
        None
    }

    /// A partition that has had its soak time need not have it again, but must still be ready.
    fn soak(
        &mut self,
        index: usize,
        counts: &Counts,
        limit: i64,
        strategy: &Strategy,
        now: i64,
    ) -> Option<Obstacle> {
        if strategy.soak == 0 || self.is_complete {
            return None;
        } else if !counts.is_ready(limit) {
            self.soaking_since.take_if(|_| index >= self.soaked);
            return Some(Obstacle::Unready(index));
        } else if index < self.soaked || counts.ready == 0 {
            return None;
        }
        self.soaking_since.get_or_insert(now);
        if self.soaked_at(strategy) > Some(now) {
            return Some(Obstacle::Soaking(index));
        }
        (self.soaked, self.soaking_since) = (index + 1, None);
        None
    }

    fn review(&mut self, roll: &Roll, strategy: &Strategy, step: &Step, now: i64) {
        let (total, allowed) = (roll.total(), strategy.partitions_limit(roll.partitions().len()));
        let count = |test: fn(&Counts, i64) -> bool| {
            limits(roll, strategy).filter(|(counts, limit)| test(counts, *limit)).count() as i64
        };
        let is_through = match strategy.takes_turns() {
            true => step.obstacle.is_none() && count(|counts, limit| !counts.is_ready(limit)) <= allowed,
            false => total.told == 0,
        };
        self.is_complete |= is_through && total.is_proven();

        // Those who have said nothing may yet turn out to be offline, so only failures are evidence.
        let allowed = if strategy.soak > 0 { 0 } else { allowed };
        let is_failing = !self.is_complete
            && total.failing > 0
            && (count(|counts, limit| counts.failing > counts.tolerance(limit)) > allowed
                || count(|counts, limit| counts.waiting > 0 && counts.failing >= limit.max(1)) > allowed
                || total.waiting > 0 && total.failing >= strategy.bundle_limit(total.size())
                || total.waiting + total.told == 0 && total.failing >= total.ready);
        let has_gained = self.most_ready.is_some_and(|most| total.ready > most);
        self.most_ready = self.most_ready.max(Some(total.ready));
        self.failing_since = self.failing_since.filter(|_| !has_gained).or(Some(now)).filter(|_| is_failing);
    }

    /// When a step could come out otherwise, although nothing else has changed.
    pub(crate) fn next_look(&self, strategy: &Strategy, obstacle: Option<Obstacle>, now: i64) -> Option<i64> {
        let soaked = self.soaked_at(strategy);
        let has_newcomers = strategy.max_new.is_some() && obstacle.is_some() && self.newcomers.0 == now;
        let times = [soaked, self.overdue_at(strategy), has_newcomers.then_some(now + 1)];
        times.into_iter().flatten().filter(|time| *time > now).min()
    }

    /// What happened to clusters while the upstream was away shows only once it has been back for a while.
    fn soaked_at(&self, strategy: &Strategy) -> Option<i64> {
        let heard = self.listening_since + strategy.soak.min(LONGEST_SILENCE);
        self.soaking_since.map(|since| heard.max(since + strategy.soak) + 1)
    }

    pub(crate) fn overdue_at(&self, strategy: &Strategy) -> Option<i64> {
        self.failing_since.map(|since| since + strategy.deadline + 1)
    }
}
