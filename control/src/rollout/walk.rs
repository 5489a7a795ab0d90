//! One pass through a bundle's partitions, which lets in the clusters whose turn it is.

use super::mark::Need;
use super::{Obstacle, Progress, Roll, Step, Strategy, Told, evidence, is_unavailable};

pub(super) struct Walk<'a> {
    roll: &'a mut Roll,
    strategy: &'a Strategy,
    progress: &'a mut Progress,
    emptied: &'a [usize],
    now: i64,
    /// How many more this wave takes.
    room: i64,
    step: Step,
}

impl<'a> Walk<'a> {
    pub(super) fn new(
        roll: &'a mut Roll,
        strategy: &'a Strategy,
        progress: &'a mut Progress,
        emptied: &'a [usize],
        now: i64,
    ) -> Self {
        let room = evidence(roll.total()).room();
        Self { roll, strategy, progress, emptied, now, room, step: Step::default() }
    }

    pub(super) fn finish(mut self) -> Step {
        self.pass();
        if !self.step.told.is_empty() {
            // Letting some in can change what holds the others.
            self.step.obstacle = None;
            self.pass();
        }
        self.step
    }

    fn hold(&mut self, obstacle: Obstacle) {
        self.step.obstacle.get_or_insert(obstacle);
    }

    /// Goes through the partitions in order, as far as they are open.
    fn pass(&mut self) {
        if !self.strategy.is_partitioned() {
            return self.fill_wave(0);
        }

        let count = self.roll.partitions().len();
        let mut unavailable = 0;
        for index in 0..count {
            if self.emptied.binary_search(&index).is_ok() && self.has_waiting_after(index) {
                return self.hold(Obstacle::Emptied(index));
            }

            if self.strategy.has_waves_in(index) {
                self.fill_wave(index);
            } else {
                self.fill_to_limits(index);
            }

            if self.is_untried(index) && self.has_waiting_after(index) {
                return self.hold(Obstacle::Untried(index));
            }

            unavailable += i64::from(is_unavailable(self.roll, self.strategy, index));
            let is_over = index + 1 < count && unavailable > self.strategy.partitions_limit(count);
            let soak = self.progress.soak(self.roll, self.strategy, index, self.now);
            if let Some(obstacle) = is_over.then_some(Obstacle::Unavailable(index)).or(soak) {
                return self.hold(obstacle);
            }
        }
    }

    /// Fleet's way: a cluster that is new or down already needs no room.
    fn fill_to_limits(&mut self, index: usize) {
        let limit = self.strategy.partition_limit(index, self.roll.partition(index).size());
        let bundle_limit = self.strategy.bundle_limit(self.roll.total().size());

        for need in [Need::First, Need::Retry, Need::Repair, Need::Update] {
            while let Some(key) = self.roll.next_waiting(index, need) {
                let obstacle = match need {
                    Need::First => self.progress.admit_newcomer(self.strategy, self.now),
                    Need::Retry | Need::Repair => None,
                    Need::Update if self.roll.total().down >= bundle_limit => Some(Obstacle::BundleLimit),
                    Need::Update => {
                        (self.roll.partition(index).down >= limit).then_some(Obstacle::PartitionLimit(index))
                    }
                };
                if let Some(obstacle) = obstacle {
                    self.hold(obstacle);
                    break;
                }
                self.tell(Told { key, was_failing: false });
            }
        }
    }

    /// A fix goes first to those that the version before has broken. Those that fail for their own reasons go last,
    /// since they cannot show whether a version works.
    fn fill_wave(&mut self, index: usize) {
        let total = *self.roll.total();
        let evidence = evidence(&total);
        // So few may be beyond mending, and must leave room for a cluster that can prove the version.
        let are_few = total.ready == 0 && total.retrying + total.exposed <= evidence.own_failures();
        let reserved = if are_few { evidence.first_wave() / 2 } else { 0 };

        self.let_in(index, Need::Retry, reserved);
        for need in [Need::Update, Need::First, Need::Retry, Need::Repair] {
            self.let_in(index, need, 0);
        }
        if self.room <= 0 && self.has_waiting(index) {
            self.hold(Obstacle::Wave);
        }
    }

    fn has_waiting(&self, index: usize) -> bool {
        let counts =
            if self.strategy.is_partitioned() { self.roll.partition(index) } else { *self.roll.total() };
        counts.waiting > 0
    }

    /// Whether it is a gate whose clusters lack the version, and are all paused, offline or unfit for it.
    fn is_untried(&self, index: usize) -> bool {
        let counts = self.roll.partition(index);
        let is_gate = !self.strategy.listed.is_empty()
            && self.strategy.has_waves_in(index)
            && self.strategy.partitions_limit(self.strategy.listed.len()) == 0;
        is_gate && counts.outdated > 0 && counts.waiting + counts.told + counts.failing + counts.ready == 0
    }

    fn has_waiting_after(&self, index: usize) -> bool {
        self.roll.partitions().skip(index + 1).any(|counts| counts.waiting > 0)
    }

    /// Leaves `reserved` places of the wave free.
    fn let_in(&mut self, index: usize, need: Need, reserved: i64) {
        while self.room > reserved
            && let Some(key) = self.roll.next_waiting(index, need)
        {
            if need == Need::First
                && let Some(obstacle) = self.progress.admit_newcomer(self.strategy, self.now)
            {
                return self.hold(obstacle);
            }

            let was_failing = need == Need::Repair;
            if !was_failing || self.roll.total().ready == 0 {
                self.room -= 1;
            }
            self.tell(Told { key, was_failing });
        }
    }

    fn tell(&mut self, told: Told) {
        self.roll.tell(&told.key, told.was_failing);
        self.step.told.push(told);
    }
}
