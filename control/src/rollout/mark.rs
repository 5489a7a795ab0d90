//! What a rollout knows of one cluster, and sums of that.

use std::ops::{AddAssign, SubAssign};

use pinnace_crds::{DeploymentReport, Goal, Hold, State, StateCounts, Wait};

/// A cluster that stays in touch for this long after its turn and the soak time has not lost its link to the version.
const WATCH: i64 = 3600;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Mark {
    /// As the Bundle shows it.
    pub state: State,
    pub stage: Stage,
    /// Fleet's *unavailable*: its live version is not applied, or not ready.
    pub is_down: bool,
    pub is_outdated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stage {
    /// It was offline before its turn. It counts neither for the version nor against it.
    Skipped,
    /// It lacks the version, and is paused or in no partition.
    Held,
    /// What it has from the last good version is the newest too, so it tells nothing about that.
    Unaffected,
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
    /// When the first version after the last good one came. None if clusters take no turns.
    pub trial_since: Option<i64>,
}

impl Mark {
    pub(crate) fn new(
        state: State,
        Facts { goal, report, away_since, soak, trial_since }: Facts<'_>,
    ) -> Self {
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
        let (trial, is_outdated) =
            (goal.course.turn.filter(|turn| Some(turn.at) >= trial_since), !is_updated);
        let is_unaffected =
            trial_since.is_some() && trial.is_none() && (is_ready || goal.course.turn.is_some());
        let is_waiting = goal.course.wait == Some(Wait::ForTurn);
        let stage = match (away_since, &goal.hold) {
            // A further version may well have the same fault, so the silence counts against that too, unless it is paused.
            (Some(seen), _) => {
                let trial = trial.filter(|_| trial_since.is_some() && (is_updated || is_waiting));
                let fell_silent = trial.is_some_and(|turn| !is_ready || seen < turn.at + soak + WATCH);
                let stage = if fell_silent { Stage::Failing } else { Stage::Skipped };
                return Self { state, stage, is_down: fell_silent, is_outdated };
            }
            (None, Some(Hold::Queued)) => Stage::Told,
            (None, Some(Hold::Failed(_))) => Stage::Failing,
            _ if is_updated && is_unaffected => Stage::Unaffected,
            _ if is_updated && is_ready => Stage::Ready,
            _ if is_updated && current.is_some() => Stage::Failing,
            _ if is_updated => Stage::Told,
            _ if !is_waiting => Stage::Held,
            _ if goal.live.is_none() => Stage::Waiting(Need::First),
            _ if is_down => Stage::Waiting(Need::Repair),
            _ => Stage::Waiting(Need::Update),
        };
        Self { state, stage, is_down, is_outdated }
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
    pub unaffected: i64,
    /// The others overlap with those.
    pub down: i64,
    pub outdated: i64,
    /// Unaffected, and down.
    pub ailing: i64,
}

impl From<Mark> for Counts {
    fn from(Mark { state, stage, is_down, is_outdated }: Mark) -> Self {
        let (down, outdated, ailing) =
            (is_down.into(), is_outdated.into(), (is_down && stage == Stage::Unaffected).into());
        let mut counts = Self { states: StateCounts::one(state), down, outdated, ailing, ..Self::default() };
        *match stage {
            Stage::Skipped => &mut counts.skipped,
            Stage::Unaffected => &mut counts.unaffected,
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
        self.unaffected += sign * other.unaffected;
        self.down += sign * other.down;
        self.outdated += sign * other.outdated;
        self.ailing += sign * other.ailing;
    }

    pub(crate) fn size(&self) -> i64 {
        self.states.desired_ready
    }

    /// Those that are unavailable or lack the version.
    pub(crate) fn behind(&self) -> i64 {
        self.held + self.waiting + self.told + self.failing + self.ailing
    }

    /// The version works on most of those that have got it, or changes no cluster at all.
    pub(crate) fn is_proven(&self) -> bool {
        let unproven = self.told + self.failing;
        self.ready > unproven || unproven + self.outdated == 0 && self.unaffected > 0
    }

    /// The part of a limit that falls to those which are not skipped. With all of it, the skipped would count as successes.
    pub(crate) fn share(&self, limit: i64) -> i64 {
        limit * (self.size() - self.skipped) / self.size().max(1)
    }

    /// How many may fail in a partition that counts as ready. A limit that would let all fail means none.
    pub(crate) fn tolerance(&self, limit: i64) -> i64 {
        let affected = self.waiting + self.told + self.failing + self.ready;
        Some(self.share(limit)).filter(|share| *share < affected).unwrap_or(0)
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
