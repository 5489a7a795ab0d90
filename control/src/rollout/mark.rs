//! What a rollout knows of one cluster, and sums of that.

use std::ops::{AddAssign, SubAssign};

use pinnace_crds::{DeploymentReport, Goal, Hold, RefreshKind, State, StateCounts, Turn, Wait};

use super::Strategy;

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
    /// It was told to have the version, and is not ready with it.
    pub is_exposed: bool,
    /// It is not ready, and was not before this version either. Only waves make allowance for that.
    pub is_excused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stage {
    /// It was offline before its turn. It counts neither for the version nor against it.
    Skipped,
    /// It lacks the version, and is paused or in no partition.
    Held,
    /// It tells nothing about the version: that does not change it, or its agent only observes.
    Unaffected,
    Waiting(Need),
    /// It has had its turn, and has said nothing since.
    Told,
    /// It has not got the version working yet, or has fallen silent.
    Failing,
    Ready,
}

/// Only an update puts anything at risk, so only that counts against `maxUnavailable`. In waves, all count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    First,
    /// It is down with a version that came after the last good one.
    Retry,
    /// It is down, and was so with a good version.
    Repair,
    Update,
}

/// The versions since the last good one, which are yet to prove themselves.
#[derive(Clone, Copy, Default)]
pub(crate) struct Trial {
    /// The number of the last good one, or 0.
    pub after: i64,
    /// When the first of them came.
    pub since: i64,
    /// The number of the newest, and when that came.
    pub newest: i64,
    pub newest_since: i64,
}

impl Trial {
    /// A stored turn may lack its number.
    fn includes(self, turn: &Turn) -> bool {
        if turn.number == 0 { turn.at >= self.since } else { turn.number > self.after }
    }
}

pub(crate) struct Facts<'a> {
    pub goal: &'a Goal,
    pub report: Option<&'a DeploymentReport>,
    /// When it last polled, if it is offline or has no agent.
    pub away_since: Option<i64>,
    /// It gets no orders, as a clone or after a restore.
    pub is_frozen: bool,
    pub strategy: &'a Strategy,
    pub trial: Trial,
}

impl Facts<'_> {
    fn current_report(&self) -> Option<&DeploymentReport> {
        self.report.filter(|report| report.observed_generation == self.goal.generation)
    }

    /// Its turn, if it had that since the last good version.
    fn trial_turn(&self) -> Option<Turn> {
        self.goal.course.turn.filter(|turn| self.strategy.takes_turns() && self.trial.includes(turn))
    }

    /// A turn that was taken back has raised the generation, and changed nothing on the cluster.
    fn is_untouched(&self) -> bool {
        let earlier = self.report.filter(|_| self.goal.course.turn.is_none());
        earlier.is_some_and(|report| {
            Goal { generation: report.observed_generation, ..self.goal.clone() }.is_working(Some(report))
        })
    }

    /// For a cluster that has the version.
    fn outcome(&self, is_ready: bool) -> Stage {
        // Without waves, one that is down and never had a turn may have got this version before there were turns.
        let is_unchanged = self.strategy.takes_turns()
            && self.trial_turn().is_none()
            && (is_ready || self.goal.course.turn.is_some() || self.strategy.has_waves());
        let is_observing = self.current_report().is_some_and(DeploymentReport::is_observation);

        if is_unchanged || is_observing && self.strategy.has_waves() {
            Stage::Unaffected
        } else if is_ready {
            Stage::Ready
        } else if self.current_report().is_some() {
            Stage::Failing
        } else {
            Stage::Told
        }
    }

    /// For a cluster that waits for its turn.
    fn waiting(&self, is_down: bool) -> Stage {
        // A refresh under way must not pass for a breakdown, which would let the version in ahead of its turn.
        let is_refreshing = self.goal.course.refreshed.as_ref().is_some_and(|refreshed| {
            refreshed.at >= self.trial.newest_since && refreshed.kind != RefreshKind::Repair
        });

        match self.goal.live {
            // It is about to get the last good version.
            None if self.goal.course.refresh.is_some() => Stage::Told,
            None => Stage::Waiting(Need::First),
            // It cannot answer, so it goes last. But it must go, or letting it in again would set it back.
            Some(_) if self.is_frozen && self.strategy.has_waves() => Stage::Waiting(Need::Repair),
            Some(_) if !is_down || is_refreshing => Stage::Waiting(Need::Update),
            Some(_)
                if self.strategy.has_waves() && self.trial_turn().is_some_and(|turn| !turn.was_failing) =>
            {
                Stage::Waiting(Need::Retry)
            }
            Some(_) => Stage::Waiting(Need::Repair),
        }
    }
}

impl Mark {
    pub(crate) fn new(state: State, facts: &Facts<'_>) -> Self {
        let goal = facts.goal;
        let turn = facts.trial_turn();
        let is_ready = goal.is_working(facts.report);
        let is_updated = goal.is_current() || goal.course.wait == Some(Wait::ForValues);
        let is_waiting = goal.course.wait == Some(Wait::ForTurn);
        let mut is_down = goal.live.is_some() && !is_ready && (is_updated || !facts.is_untouched());

        let stage = match (facts.away_since, &goal.hold) {
            // A further version may well have the same fault, so the silence counts against that too, unless it is paused.
            (Some(seen), _) => {
                let turn = turn.filter(|_| is_updated || is_waiting);
                is_down = turn.is_some_and(|turn| !is_ready || seen < turn.at + facts.strategy.soak + WATCH);
                if is_down { Stage::Failing } else { Stage::Skipped }
            }
            (None, Some(Hold::Queued)) => Stage::Told,
            (None, Some(Hold::Failed(_))) => Stage::Failing,
            (None, Some(Hold::Needs(_))) => Stage::Held,
            _ if is_updated => facts.outcome(is_ready),
            _ if is_waiting => facts.waiting(is_down),
            _ => Stage::Held,
        };

        let was_told = turn.is_some_and(|turn| is_updated || turn.number == facts.trial.newest);
        let is_exposed = was_told && is_down && stage != Stage::Unaffected;
        let was_failing = if was_told {
            turn.is_some_and(|turn| turn.was_failing)
        } else {
            // An earlier version has silenced it.
            facts.away_since.is_some()
        };
        let is_excused =
            facts.strategy.has_waves() && was_failing && matches!(stage, Stage::Told | Stage::Failing);
        Self { state, stage, is_down, is_outdated: !is_updated, is_exposed, is_excused }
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
    pub exposed: i64,
    /// Exposed, and not excused.
    pub suspect: i64,
    pub excused: i64,
    /// Waiting for a [`Need::Retry`].
    pub retrying: i64,
}

impl From<Mark> for Counts {
    fn from(Mark { state, stage, is_down, is_outdated, is_exposed, is_excused }: Mark) -> Self {
        let mut counts = Self {
            states: StateCounts::one(state),
            down: is_down.into(),
            outdated: is_outdated.into(),
            ailing: (is_down && stage == Stage::Unaffected).into(),
            exposed: is_exposed.into(),
            suspect: (is_exposed && !is_excused).into(),
            excused: is_excused.into(),
            retrying: (stage == Stage::Waiting(Need::Retry)).into(),
            ..Self::default()
        };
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
        self.exposed += sign * other.exposed;
        self.suspect += sign * other.suspect;
        self.excused += sign * other.excused;
        self.retrying += sign * other.retrying;
    }

    pub(crate) fn size(&self) -> i64 {
        self.states.desired_ready
    }

    /// Those that are unavailable or lack the version.
    pub(crate) fn behind(&self) -> i64 {
        self.held + self.waiting + self.told + self.failing + self.ailing
    }

    /// Those that should be ready with the version by now, and are not.
    pub(crate) fn unproven(&self) -> i64 {
        self.told + self.failing - self.excused
    }

    /// The version works on most of those that have got it, or changes no cluster and most of them work.
    pub(crate) fn is_proven(&self) -> bool {
        let is_no_change = self.told + self.failing + self.outdated == 0;
        self.ready > self.unproven() || is_no_change && self.unaffected > 2 * self.ailing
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
