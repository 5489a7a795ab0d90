//! Whose turn it is to get a bundle's newest version. There is no I/O here, and no clock.
//!
//! A step costs the number of partitions and of clusters that it lets in, whatever the size of the fleet.

mod mark;
mod refreshes;
mod roll;
mod status;
mod strategy;
#[cfg(test)]
mod tests;
mod vacancies;
mod walk;
mod waves;

pub(crate) use self::mark::{Counts, Facts, Mark, Trial};
pub(crate) use self::refreshes::{Reach, Refreshes};
pub(crate) use self::roll::{Key, Roll};
pub(crate) use self::status::clusters;
pub(crate) use self::strategy::Strategy;
pub(crate) use self::vacancies::Vacancies;
use self::walk::Walk;
use self::waves::Evidence;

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
    /// The wave is full, and too little of it is ready.
    Wave,
    /// This one is unavailable, and no more may be.
    Unavailable(usize),
    /// The next one waits for this one to be ready.
    Unready(usize),
    Soaking(usize),
    /// An edit has left this one without clusters.
    Emptied(usize),
    /// None of this one's clusters can take the version now.
    Untried(usize),
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Step {
    pub told: Vec<Told>,
    pub obstacle: Option<Obstacle>,
}

/// A cluster whose turn it is.
#[derive(Debug, PartialEq)]
pub(crate) struct Told {
    pub key: Key,
    pub was_failing: bool,
}

/// Lets in as many as the limits allow, and marks them as told. `emptied` is what [`Vacancies::review`] found.
pub(crate) fn advance(
    roll: &mut Roll,
    strategy: &Strategy,
    progress: &mut Progress,
    emptied: &[usize],
    now: i64,
) -> Step {
    arrange(roll, strategy);
    let step = Walk::new(roll, strategy, progress, emptied, now).finish();
    progress.review(roll, strategy, &step, now);
    step
}

/// Until the version has worked somewhere, every cluster that it has reached counts, so that it reaches no more.
fn evidence(total: &Counts) -> Evidence {
    let not_ready = if total.ready == 0 { total.exposed } else { total.suspect };
    Evidence { clusters: total.size(), ready: total.ready, not_ready }
}

/// How many clusters of a partition may be failing or still updating while it counts as ready.
fn tolerance(roll: &Roll, strategy: &Strategy, index: usize) -> i64 {
    let counts = roll.partition(index);
    if !strategy.has_waves_in(index) {
        return counts.tolerance(strategy.partition_limit(index, counts.size()));
    }
    if counts.ready == 0 {
        return 0;
    }

    let tenth = waves::partition_tolerance(counts.ready + counts.unproven(), roll.total().size());
    // Nobody has picked the clusters of an automatic one, so all that fail for their own reasons may be in it.
    let own_failures = if strategy.listed.is_empty() { evidence(roll.total()).own_failures() } else { 0 };
    counts.excused + tenth.max(own_failures)
}

fn is_ready(roll: &Roll, strategy: &Strategy, index: usize) -> bool {
    let counts = roll.partition(index);
    counts.waiting == 0 && counts.told + counts.failing <= tolerance(roll, strategy, index)
}

/// Whether a partition counts against `maxUnavailablePartitions`.
fn is_unavailable(roll: &Roll, strategy: &Strategy, index: usize) -> bool {
    if strategy.has_waves_in(index) {
        return !is_ready(roll, strategy, index);
    }
    let counts = roll.partition(index);
    counts.behind() > counts.share(strategy.partition_limit(index, counts.size()))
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

fn count_partitions(roll: &Roll, test: impl Fn(usize) -> bool) -> i64 {
    (0..roll.partitions().len()).filter(|index| test(*index)).count() as i64
}

/// Whether the rollout has nothing left to wait for, given that no cluster waits for its turn.
fn is_through(roll: &Roll, strategy: &Strategy) -> bool {
    let total = roll.total();
    if !strategy.takes_turns() {
        total.told == 0
    } else if strategy.has_waves() {
        total.told <= total.excused && total.unproven() <= evidence(total).tolerance()
    } else {
        let allowed = strategy.partitions_limit(roll.partitions().len());
        count_partitions(roll, |index| !is_ready(roll, strategy, index)) <= allowed
    }
}

/// Those who have said nothing may yet turn out to be offline, so only failures are evidence.
fn is_failing(roll: &Roll, strategy: &Strategy, obstacle: Option<Obstacle>) -> bool {
    let total = roll.total();
    if total.failing == 0 {
        return false;
    }

    let count = roll.partitions().len();
    let allowed = if strategy.soak > 0 { 0 } else { strategy.partitions_limit(count) };
    let is_spoilt = |index: usize| roll.partition(index).failing > tolerance(roll, strategy, index);
    let is_full = |index: usize| {
        let counts = roll.partition(index);
        counts.waiting > 0 && counts.failing >= strategy.partition_limit(index, counts.size()).max(1)
    };
    if count_partitions(roll, is_full) > allowed {
        return true;
    }

    let is_over = total.waiting + total.told == 0;
    if strategy.has_waves() {
        let failing = total.failing - total.excused;
        total.ready == 0
            || failing > evidence(total).tolerance()
            || is_over && failing >= total.ready
            || matches!(obstacle, Some(Obstacle::Unavailable(index) | Obstacle::Unready(index)) if is_spoilt(index))
    } else {
        count_partitions(roll, is_spoilt) > allowed
            || total.waiting > 0 && total.failing >= strategy.bundle_limit(total.size())
            || is_over && total.failing >= total.ready
    }
}

impl Progress {
    /// Counts a cluster that gets its first version, unless `maxNew` forbids that.
    pub(crate) fn admit_newcomer(&mut self, strategy: &Strategy, now: i64) -> Option<Obstacle> {
        let count = if self.newcomers.0 == now { self.newcomers.1 } else { 0 };
        if strategy.max_new.is_some_and(|most| count >= most) {
            return Some(Obstacle::MaxNew);
        }
        self.newcomers = (now, count + 1);
        None
    }

    /// A partition that has had its soak time need not have it again, but must still be ready.
    fn soak(&mut self, roll: &Roll, strategy: &Strategy, index: usize, now: i64) -> Option<Obstacle> {
        if strategy.soak == 0 || self.is_complete {
            return None;
        } else if !is_ready(roll, strategy, index) {
            self.soaking_since.take_if(|_| index >= self.soaked);
            return Some(Obstacle::Unready(index));
        } else if index < self.soaked || roll.partition(index).ready == 0 {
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
        let total = roll.total();
        self.is_complete |= step.obstacle.is_none() && is_through(roll, strategy) && total.is_proven();

        let is_failing = !self.is_complete && is_failing(roll, strategy, step.obstacle);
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
