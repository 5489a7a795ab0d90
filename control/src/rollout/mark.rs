//! What a rollout knows of one cluster, and sums of that.

use std::ops::{AddAssign, SubAssign};

use pinnace_crds::{DeploymentReport, Goal, Hold, State, StateCounts};

/// A cluster that stays in touch for this long after its turn and the soak time has not lost its link to the version.
const WATCH: i64 = 3600;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Mark {
    /// As the Bundle shows it.
    pub state: State,
    pub stage: Stage,
    /// Fleet's *unavailable*: its live version is not applied, or not ready.
    pub is_down: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stage {
    /// It was offline before its turn. It counts neither for the version nor against it.
    Skipped,
    /// It lacks the version, and is paused or in no partition.
    Held,
    Waiting(Need),
    /// It has had its turn, and has said nothing since.
    Told,
    /// It has not got the version working yet, or has fallen silent.
    Failing,
    Ready,
}

/// Only an update puts anything at risk, so only that counts against `maxUnavailable`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    First,
    Repair,
    Update,
}

pub(crate) struct Facts<'a> {
    pub goal: &'a Goal,
    pub report: Option<&'a DeploymentReport>,
    /// When it last polled, if it is offline or has no agent.
    pub away_since: Option<i64>,
    pub soak: i64,
}

impl Mark {
    pub(crate) fn new(state: State, Facts { goal, report, away_since, soak }: Facts<'_>) -> Self {
        let current = report.filter(|report| report.observed_generation == goal.generation);
        let is_ready = current.is_some_and(|it| goal.is_applied(it) && it.non_ready_status.is_empty());
        // A turn that was taken back has raised the generation, and changed nothing on the cluster.
        let is_untouched = || {
            let earlier = report.filter(|_| goal.course.turn.is_none());
            earlier.is_some_and(|it| {
                let then = Goal { generation: it.observed_generation, ..goal.clone() };
                then.is_applied(it) && it.non_ready_status.is_empty()
            })
        };
        let is_updated = goal.live == Some(goal.staged) && goal.hold.is_none();
        let is_down = goal.live.is_some() && !is_ready && (is_updated || !is_untouched());
        let stage = match (away_since, &goal.hold) {
            (Some(seen), _) => {
                let turn = goal.course.turn.filter(|_| is_updated);
                let fell_silent = turn.is_some_and(|turn| !is_ready || seen < turn.at + soak + WATCH);
                let stage = if fell_silent { Stage::Failing } else { Stage::Skipped };
                return Self { state, stage, is_down: fell_silent };
            }
            (None, Some(Hold::Queued)) => Stage::Told,
            (None, Some(Hold::Failed(_))) => Stage::Failing,
            _ if is_updated && is_ready => Stage::Ready,
            _ if is_updated && current.is_some() => Stage::Failing,
            _ if is_updated => Stage::Told,
            _ if goal.course.wait != Some(pinnace_crds::Wait::ForTurn) => Stage::Held,
            _ if goal.live.is_none() => Stage::Waiting(Need::First),
            _ if is_down => Stage::Waiting(Need::Repair),
            _ => Stage::Waiting(Need::Update),
        };
        Self { state, stage, is_down }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Counts {
    pub states: StateCounts,
    pub skipped: i64,
    pub held: i64,
    pub waiting: i64,
    pub told: i64,
    pub failing: i64,
    pub ready: i64,
    pub down: i64,
}

impl From<Mark> for Counts {
    fn from(Mark { state, stage, is_down }: Mark) -> Self {
        let mut counts = Self { states: StateCounts::one(state), down: is_down.into(), ..Self::default() };
        *match stage {
            Stage::Skipped => &mut counts.skipped,
            Stage::Held => &mut counts.held,
            Stage::Waiting(_) => &mut counts.waiting,
            Stage::Told => &mut counts.told,
            Stage::Failing => &mut counts.failing,
            Stage::Ready => &mut counts.ready,
        } = 1;
        counts
    }
}

impl Counts {
    fn add(&mut self, other: Self, sign: i64) {
        self.skipped += sign * other.skipped;
        self.held += sign * other.held;
        self.waiting += sign * other.waiting;
        self.told += sign * other.told;
        self.failing += sign * other.failing;
        self.ready += sign * other.ready;
        self.down += sign * other.down;
    }

    pub(crate) fn size(&self) -> i64 {
        self.states.desired_ready
    }

    /// Those that are unavailable or lack the version.
    pub(crate) fn behind(&self) -> i64 {
        self.size() - self.skipped - self.ready
    }

    /// The part of a limit that falls to those which are not skipped. With all of it, the skipped would count as successes.
    pub(crate) fn share(&self, limit: i64) -> i64 {
        limit * (self.size() - self.skipped) / self.size().max(1)
    }

    /// How many may fail in a partition that counts as ready. A limit that would let all fail means none.
    pub(crate) fn tolerance(&self, limit: i64) -> i64 {
        Some(self.share(limit)).filter(|share| *share < self.size() - self.skipped - self.held).unwrap_or(0)
    }

    pub(crate) fn is_ready(&self, limit: i64) -> bool {
        self.waiting == 0 && self.told + self.failing <= self.tolerance(limit)
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.states += other.states;
        self.add(other, 1);
    }
}

impl SubAssign for Counts {
    fn sub_assign(&mut self, other: Self) {
        self.states -= other.states;
        self.add(other, -1);
    }
}
