//! Changes a deployment's live version: at its turn, by a refresh, and when either is taken back.
//!
//! Each function returns the next goal. Which other deployments it changed with was settled when it was staged.

use pinnace_crds::{DeploymentReport, Goal, Refresh, RefreshKind, Refreshed, Turn, Version, Wait};

fn is_answered(goal: &Goal, report: Option<&DeploymentReport>) -> bool {
    report.is_some_and(|report| report.observed_generation == goal.generation)
}

/// `number` is that of the bundle's version which `live` was made from.
fn with_live(old: &Goal, live: Option<Version>, number: Option<i64>) -> Goal {
    let mut goal = old.clone();
    goal.live = live;
    goal.end_stale_approval();
    goal.course.number = number.filter(|_| !goal.is_current());
    // Without a live version there was no order, so no report can be about this generation.
    goal.generation += i64::from(old.live.is_some());
    goal
}

/// Makes the staged version live. `number` is that of the bundle's newest version.
pub(crate) fn give_turn(
    old: &Goal,
    report: Option<&DeploymentReport>,
    number: i64,
    was_failing: bool,
    now: i64,
) -> Goal {
    let mut turn = Turn { at: now, before: old.live, number, number_before: old.course.number, was_failing };
    if let Some(unanswered) = old.course.turn.filter(|_| !is_answered(old, report)) {
        turn.before = unanswered.before;
        turn.number_before = unanswered.number_before;
    }

    let mut goal = with_live(old, Some(old.staged), None);
    goal.course.wait = None;
    goal.course.turn = Some(turn);
    goal.course.refresh = None;
    goal.course.refreshed = None;
    goal.course.rolled_back = false;
    goal.course.was_good = false;
    goal
}

/// Makes the refresh that waits live.
pub(crate) fn refresh(old: &Goal, kind: RefreshKind, batch: i64, now: i64) -> Option<Goal> {
    let refresh = old.course.refresh.as_deref()?;
    let mut refreshed =
        Refreshed { at: now, batch, kind, before: old.live, number_before: old.course.number };
    if let Some(failed) = old.course.refreshed.as_ref().filter(|_| kind == RefreshKind::Retry) {
        refreshed.before = failed.before;
        refreshed.number_before = failed.number_before;
    }

    let mut goal = with_live(old, Some(refresh.version), Some(refresh.number));
    goal.course.refresh = None;
    goal.course.refreshed = Some(refreshed.into());
    if goal.is_current() {
        goal.course.wait = None;
    }
    Some(goal)
}

/// An agent polls again as soon as it hears of an order. One that was last seen before that was gone already, so it
/// returns to what it had, and waits anew. What it waits for is left to the next placement.
pub(crate) fn take_back(old: &Goal, report: Option<&DeploymentReport>, last_seen: i64) -> Option<Goal> {
    if is_answered(old, report) {
        return None;
    }

    let mut goal;
    if let Some(turn) = old.course.turn.filter(|turn| last_seen < turn.at) {
        goal = with_live(old, turn.before, turn.number_before);
        goal.course.turn = None;
    } else {
        let unheard = old.course.refreshed.as_ref().filter(|refreshed| last_seen < refreshed.at);
        let unheard = unheard.filter(|refreshed| refreshed.kind == RefreshKind::Update)?;
        goal = with_live(old, unheard.before, unheard.number_before);
    }
    goal.course.refreshed = None;
    Some(goal)
}

/// Withholds a refresh that waits, and takes back one of this batch. `current` is the number of the staged version.
pub(crate) fn undo(old: &Goal, batch: i64, current: i64) -> Option<Goal> {
    let live = old.live?;
    let given = old.course.refreshed.as_ref().filter(|it| it.batch == batch && it.before.is_some());
    let number = if old.is_current() { Some(current) } else { old.course.number };

    let mut goal = old.clone();
    if let Some(given) = given.filter(|given| given.before != Some(live)) {
        goal = with_live(old, given.before, given.number_before);
        goal.course.refreshed = None;
        if let Some(number) = number {
            goal.course.refresh.get_or_insert(Refresh { version: live, number, is_undone: true }.into());
        }
        if old.is_current() {
            goal.course.wait = Some(Wait::ForValues);
        }
    }

    goal.course.refresh.take_if(|refresh| Some(refresh.version) == goal.live);
    if let Some(refresh) = &mut goal.course.refresh {
        refresh.is_undone = true;
    }
    (goal != *old).then_some(goal)
}
