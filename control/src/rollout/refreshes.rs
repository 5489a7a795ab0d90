//! Paces the changes that are no new version, such as those of many Clusters' values.
//!
//! They go in waves of their own, which neither wait for a version's rollout nor draw on its successes. Edits arrive one
//! by one, so they are judged in batches. A batch ends when none waits and they have worked, and the next starts small.

use std::collections::{BTreeSet, HashMap};

use pinnace_crds::{DeploymentReport, Goal, RefreshKind, RolloutPhase, RolloutStatus, ValuesStatus};

use super::waves::Evidence;
use super::{Key, Strategy, clusters};

/// Someone who puts one cluster's values back is about to do so for the others. They get this many seconds for it.
const UNDO_TIME: i64 = 60;

/// How a cluster fares with the refresh that it got in this batch.
#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Ready,
    Silent,
    Failing,
}

/// Whether a cluster can take a refresh, and show how it went.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    InTouch,
    /// It gets no orders until an operator has seen what they would do.
    Frozen,
    Away,
    Paused,
}

#[derive(Default)]
pub(crate) struct Refreshes {
    batch: i64,
    verdicts: HashMap<Key, Verdict>,
    ready: i64,
    failing: i64,
    /// When the last of this batch was let in.
    last_let_in: i64,
    /// Those that have no version yet.
    first: BTreeSet<Key>,
    /// Those that need no room, since they are not working anyway.
    broken: HashMap<Key, RefreshKind>,
    /// Those that need room, by their rank.
    waiting: BTreeSet<(u32, Key)>,
    undone: BTreeSet<Key>,
    /// One that had failed is about to get its former values.
    is_being_undone: bool,
    resume_at: i64,
}

impl Refreshes {
    pub(crate) fn resume(batch: i64) -> Self {
        Self { batch, ..Self::default() }
    }

    pub(crate) fn batch(&self) -> i64 {
        self.batch
    }

    pub(crate) fn remove(&mut self, key: &Key) {
        match self.verdicts.remove(key) {
            Some(Verdict::Ready) => self.ready -= 1,
            Some(Verdict::Failing) => self.failing -= 1,
            Some(Verdict::Silent) | None => {}
        }
        self.first.remove(key);
        self.broken.remove(key);
        self.waiting.remove(&(key.rank(), key.clone()));
        self.undone.remove(key);
    }

    pub(crate) fn set(&mut self, key: &Key, goal: &Goal, report: Option<&DeploymentReport>, reach: Reach) {
        self.remove(key);
        let report = report.filter(|report| report.observed_generation == goal.generation);
        let is_ready = goal.is_working(report);
        let is_observing = report.is_some_and(DeploymentReport::is_observation);

        let given = goal.course.refreshed.as_ref();
        let given = given.filter(|given| given.batch == self.batch && given.kind != RefreshKind::First);
        self.last_let_in = self.last_let_in.max(given.map_or(0, |given| given.at));

        let given = given
            .filter(|given| given.kind != RefreshKind::Repair && reach != Reach::Paused && !is_observing);
        if let Some(given) = given {
            match (is_ready, report) {
                (true, _) if given.kind == RefreshKind::Retry => {}
                (true, _) => self.judge(key, Verdict::Ready),
                (false, Some(_)) => self.judge(key, Verdict::Failing),
                (false, None) => self.judge(key, Verdict::Silent),
            }
        }

        let Some(refresh) = &goal.course.refresh else { return };
        if refresh.is_undone {
            self.undone.insert(key.clone());
        } else if goal.live.is_none() {
            self.first.insert(key.clone());
        } else if matches!(reach, Reach::Away | Reach::Paused) {
            // It queues when it is back.
        } else if let Some(given) = given.filter(|_| !is_ready) {
            self.is_being_undone |= given.before == Some(refresh.version);
            self.broken.insert(key.clone(), RefreshKind::Retry);
        } else if reach == Reach::Frozen || report.is_some() && !is_ready {
            self.broken.insert(key.clone(), RefreshKind::Repair);
        } else {
            self.waiting.insert((key.rank(), key.clone()));
        }
    }

    fn judge(&mut self, key: &Key, verdict: Verdict) {
        self.ready += i64::from(verdict == Verdict::Ready);
        self.failing += i64::from(verdict == Verdict::Failing);
        self.verdicts.insert(key.clone(), verdict);
    }

    fn not_ready(&self) -> i64 {
        self.verdicts.len() as i64 - self.ready
    }

    fn evidence(&self, clusters: i64) -> Evidence {
        Evidence { clusters, ready: self.ready, not_ready: self.not_ready() }
    }

    pub(crate) fn has_newcomers(&self) -> bool {
        !self.first.is_empty()
    }

    pub(crate) fn pop_newcomer(&mut self) -> Option<Key> {
        self.first.pop_first()
    }

    /// Those that get their refresh now. The caller must then set each of them again.
    pub(crate) fn admit(&mut self, strategy: &Strategy, clusters: i64, now: i64) -> Vec<(Key, RefreshKind)> {
        if std::mem::take(&mut self.is_being_undone) {
            self.resume_at = now + UNDO_TIME;
        }
        if self.waiting.is_empty() {
            self.resume_at = 0;
        }

        let room = if now < self.resume_at {
            0
        } else if strategy.has_waves() {
            self.evidence(clusters).room()
        } else {
            strategy.bundle_limit(clusters) - self.not_ready()
        };
        let updates = (0..room).map_while(|_| self.waiting.pop_first());
        let mut admitted = Vec::from_iter(updates.map(|(_, key)| (key, RefreshKind::Update)));
        admitted.extend(std::mem::take(&mut self.broken));
        admitted
    }

    /// Ends the batch if nothing speaks against it, so that its successes vouch for no later change.
    pub(crate) fn review(&mut self, clusters: i64) {
        let has_worked = self.not_ready() == 0 || self.evidence(clusters).is_favourable();
        if self.last_let_in != 0 && self.waiting.is_empty() && has_worked {
            self.batch += 1;
            self.verdicts = HashMap::new();
            self.ready = 0;
            self.failing = 0;
            self.last_let_in = 0;
        }
    }

    fn stalls_at(&self, strategy: &Strategy) -> i64 {
        self.last_let_in + strategy.deadline + 1
    }

    /// When something could change, although no cluster has.
    pub(crate) fn next_look(&self, strategy: &Strategy, now: i64) -> Option<i64> {
        if self.has_newcomers() {
            return Some(now + 1);
        }
        let times = [self.resume_at, self.stalls_at(strategy)];
        times.into_iter().filter(|time| *time > now && !self.waiting.is_empty()).min()
    }

    /// Adds to what the status says of the version's rollout.
    pub(crate) fn describe(&self, strategy: &Strategy, now: i64, rollout: &mut RolloutStatus) {
        let values = ValuesStatus {
            batch: self.batch,
            waiting: self.waiting.len() as i64,
            not_ready: self.not_ready(),
            failing: self.failing,
            undone: self.undone.len() as i64,
        };
        let (phase, message) = if values.waiting > 0 {
            let is_stalled = values.not_ready > 0 && now >= self.stalls_at(strategy);
            let phase = if is_stalled { RolloutPhase::Stalled } else { RolloutPhase::Progressing };
            (phase, why_waiting(&values))
        } else if values.undone > 0 {
            let count = clusters(values.undone);
            (
                RolloutPhase::RolledBack,
                format!("the changed values of {count} are taken back until they change again"),
            )
        } else {
            rollout.values = values;
            return;
        };

        if rollout.phase == Some(RolloutPhase::Complete) {
            rollout.phase = Some(phase);
        }
        if !rollout.message.is_empty() {
            rollout.message += "; ";
        }
        rollout.message += &message;
        rollout.values = values;
    }
}

fn why_waiting(values: &ValuesStatus) -> String {
    let waiting = format!("the changed values of {} wait", clusters(values.waiting));
    if values.not_ready == 0 {
        return waiting;
    }

    let cause = format!("{waiting}, since such a change is not ready on {}", clusters(values.not_ready));
    if values.is_halted() {
        format!("{cause}; mend those, or take the change back with `pinnace rollback --values`")
    } else {
        cause
    }
}
