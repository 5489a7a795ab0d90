//! What stands between a cluster and the staged version, and what the cluster may have meanwhile.

use pinnace_crds::{Goal, Hold, Refresh, Version};

use super::BundleEntry;
use super::settle::Case;
use crate::placement::Gate;

pub(super) struct Passage {
    pub gate: Gate,
    /// The number of the bundle's version that the cluster runs, if that is known.
    pub running: Option<i64>,
    pub refresh: Option<Refresh>,
}

/// How the strategy treats a cluster.
#[derive(Clone, Copy, PartialEq)]
enum Pace {
    Waves,
    /// A `maxUnavailable` applies to it.
    Limits,
    Unpartitioned,
}

/// What was found out about a pair in this step.
pub(super) struct Staging<'a> {
    pub version: Version,
    pub hold: Option<&'a Hold>,
    /// The cluster's listed partitions, if they were looked up anew.
    pub listing: Option<&'a [usize]>,
    /// Nothing but a report has come, so its refresh cannot have changed.
    pub is_unchanged: bool,
    /// Its deployment is from another namespace's bundle, whose numbers mean nothing here.
    pub is_takeover: bool,
}

impl Case<'_> {
    fn goal(&self) -> Option<&Goal> {
        self.current().map(|deployment| &*deployment.placement.goal)
    }

    fn live(&self) -> Option<Version> {
        self.goal()?.live
    }

    /// Options that are new go to `blobs`.
    pub(super) fn passage(
        &self,
        bundle: &mut BundleEntry,
        staging: &Staging<'_>,
        blobs: &mut Vec<Vec<u8>>,
    ) -> Passage {
        let pace = self.pace(bundle, staging.listing);
        let mut running = self.running(bundle).filter(|_| !staging.is_takeover);
        let gate = self.gate(bundle, staging.version, running, pace);
        let is_current = self.live() == Some(staging.version) && staging.hold.is_none();
        let goes_live = gate == Gate::Open && !matches!(staging.hold, Some(Hold::Needs(_)));
        if is_current || goes_live || self.cluster.is_paused || pace == Pace::Unpartitioned {
            return Passage { gate, running, refresh: None };
        }

        let stored = self.goal().and_then(|goal| goal.course.refresh.as_deref().copied());
        if staging.is_unchanged || staging.hold == Some(&Hold::Queued) {
            return Passage { gate, running, refresh: stored };
        }

        running = running.or_else(|| self.recognise(bundle, blobs));
        let current = bundle.history.current();
        let refresh = match self.interim(bundle, running) {
            None => None,
            Some(number) if number == current => {
                Some(Refresh { version: staging.version, number, is_undone: false })
                    .filter(|_| staging.hold.is_none())
            }
            Some(number) => match self.former(bundle, number, blobs) {
                Some((version, None)) => Some(Refresh { version, number, is_undone: false }),
                Some((_, Some(Hold::Queued))) => stored,
                Some((_, Some(Hold::Failed(_) | Hold::Needs(_)))) | None => None,
            },
        };

        let mut passage = Passage { gate, running, refresh };
        if let Some(refresh) = &mut passage.refresh
            && refresh.version == staging.version
            && running == Some(refresh.number)
        {
            // The newest version makes no difference to this cluster, so only its values change.
            refresh.number = current;
            passage.running = Some(current);
            passage.gate = self.gate(bundle, staging.version, passage.running, pace);
        }

        let takes_a_turn = passage.gate == Gate::Turn && self.live().is_some();
        passage.refresh.take_if(|refresh| takes_a_turn && refresh.number == current);
        passage
    }

    fn pace(&self, bundle: &BundleEntry, listing: Option<&[usize]>) -> Pace {
        let strategy = &bundle.strategy;
        match listing.or_else(|| bundle.tally.roll.listing(&self.cluster.key)) {
            Some([]) => Pace::Unpartitioned,
            Some(listing) if !listing.iter().all(|index| strategy.has_waves_in(*index)) => Pace::Limits,
            _ if strategy.has_waves() => Pace::Waves,
            _ => Pace::Limits,
        }
    }

    /// A deployment that was up to date runs what the bundle rolled out before this step.
    fn running(&self, bundle: &BundleEntry) -> Option<i64> {
        let deployment = self.current()?;
        let goal = &deployment.placement.goal;
        if goal.is_current() && deployment.state().is_some() { bundle.placed } else { goal.course.number }
    }

    /// For a deployment whose row does not say which version it runs: it may be seen to be the last good one.
    fn recognise(&self, bundle: &mut BundleEntry, blobs: &mut Vec<Vec<u8>>) -> Option<i64> {
        let live = self.live()?;
        let number = bundle.history.baseline()?;
        (self.former(bundle, number, blobs)? == (live, None)).then_some(number)
    }

    /// The number of the version that it should run until its turn. It is never set back from a version that may yet
    /// prove good, since that would prune what the version has added.
    fn interim(&self, bundle: &BundleEntry, running: Option<i64>) -> Option<i64> {
        let history = &bundle.history;
        if self.live().is_none() {
            // A new agent is likely to be the newest already.
            return history.baseline().filter(|number| !bundle.is_agent() || *number == history.current());
        }

        if bundle.earlier.is_some() {
            return history.baseline();
        }

        let running = running?;
        if running == history.current() || history.may_stand_in(running) {
            return Some(running);
        }
        history.baseline().filter(|baseline| *baseline > running || history.is_rolled_back(running))
    }

    /// None if that version is not at hand, or is not meant for this cluster.
    fn former(
        &self,
        bundle: &mut BundleEntry,
        number: i64,
        blobs: &mut Vec<Vec<u8>>,
    ) -> Option<(Version, Option<Hold>)> {
        let edition = bundle.former.get_mut(&number)?;
        let choice = pinnace_bundle::choose(&edition.spec, &self.cluster.candidate(self.groups))?;
        Some(self.version_beside(self.live(), edition, choice, blobs))
    }

    fn gate(&self, bundle: &BundleEntry, version: Version, running: Option<i64>, pace: Pace) -> Gate {
        let cluster = self.cluster;
        let has_any = self.live().is_some();
        let runs_current = running == Some(bundle.history.current());
        let is_rollback = bundle.earlier.is_some();
        // Pausing a bad rollout must not keep it from being rolled back.
        let is_paused = bundle.newest.spec.paused && !(is_rollback && has_any);
        // A rollback is at once, but must not bring values along that have yet to prove themselves.
        let awaits_values =
            is_rollback && has_any && self.goal().is_some_and(|goal| goal.course.refresh.is_some());
        let is_proven = pace == Pace::Waves
            && bundle.history.progress.is_complete
            && (has_any || bundle.strategy.max_new.is_none());

        if cluster.is_paused || is_paused && (!runs_current || pace == Pace::Unpartitioned) {
            Gate::Paused
        } else if pace == Pace::Unpartitioned {
            Gate::NoPartition
        } else if is_paused {
            Gate::Values
        } else if cluster.agent.as_ref().is_some_and(|agent| agent.has_deployed(self.name, version)) {
            Gate::Open
        } else if (runs_current || awaits_values) && pace == Pace::Waves {
            Gate::Values
        } else if is_rollback || is_proven || !bundle.strategy.takes_turns() {
            Gate::Open
        } else {
            Gate::Turn
        }
    }
}
