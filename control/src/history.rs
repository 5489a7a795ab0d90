//! A bundle's kept versions, and where the rollout of its newest stands. Both are stored in its status.

use pinnace_crds::{Bundle, BundleStatus, BundleVersion, Digest, Outcome, RolloutPhase};

use crate::rollout::{Counts, Progress, Trial};

/// Besides these, the last good one is kept.
const KEPT: usize = 10;

#[derive(Default)]
pub(crate) struct History {
    /// The newest is last.
    pub versions: Vec<BundleVersion>,
    pub progress: Progress,
    /// The version that stands in for the newest, and why.
    pub rollback: Option<(i64, String)>,
}

/// The definitions that a bundle needs when it is first read: of the version that it is rolled back to, and of those
/// that clusters may run while they wait for the newest.
pub(crate) fn definitions_in_use(Bundle { metadata, status, .. }: &Bundle) -> Vec<Digest> {
    let versions = &status.versions;
    let last_good = versions.iter().rposition(|version| version.outcome == Some(Outcome::Good)).unwrap_or(0);
    // The newest is the Bundle's own spec, unless that was edited since.
    let end = versions.len().saturating_sub(usize::from(status.observed_generation == metadata.generation));

    let former = versions.get(last_good..end).unwrap_or_default();
    let earlier = versions.iter().find(|version| version.number == status.rollout.rolled_back_to);
    former.iter().chain(earlier).filter_map(|version| version.definition).collect()
}

impl History {
    pub(crate) fn stored_in(status: &BundleStatus) -> Self {
        let (rollout, time) = (&status.rollout, pinnace_store::read_time);
        let progress = Progress {
            is_complete: status.versions.last().is_some_and(|newest| newest.outcome == Some(Outcome::Good)),
            soaked: rollout.soaked_partitions.try_into().unwrap_or(0),
            soaking_since: time(&rollout.soaking_since),
            failing_since: time(&rollout.failing_since),
            ..Progress::default()
        };
        let rollback = (rollout.rolled_back_to, rollout.rollback_reason.clone());
        Self { versions: status.versions.clone(), progress, rollback: (rollback.0 != 0).then_some(rollback) }
    }

    pub(crate) fn find(&self, number: i64) -> Option<&BundleVersion> {
        self.versions.iter().find(|version| version.number == number)
    }

    pub(crate) fn newest(&self) -> i64 {
        self.versions.last().map_or(0, |newest| newest.number)
    }

    pub(crate) fn last_good(&self) -> Option<&BundleVersion> {
        BundleVersion::last_good(&self.versions, self.newest())
    }

    /// The number of the version that is rolled out.
    pub(crate) fn current(&self) -> i64 {
        self.rollback.as_ref().map_or(self.newest(), |(to, _)| *to)
    }

    /// The number of the version that a cluster may have without a turn.
    pub(crate) fn baseline(&self) -> Option<i64> {
        if self.rollback.is_some() || self.progress.is_complete {
            Some(self.current())
        } else {
            self.last_good().map(|good| good.number)
        }
    }

    /// Whether a cluster may stay on this former version until its turn: it is the last good one, or came after that.
    pub(crate) fn may_stand_in(&self, number: i64) -> bool {
        let last_good = self.last_good().map_or(0, |good| good.number);
        let is_sound = self.find(number).is_some() && !self.is_rolled_back(number);
        is_sound && number >= last_good && number != self.current() && !self.progress.is_complete
    }

    pub(crate) fn is_rolled_back(&self, number: i64) -> bool {
        self.find(number).is_some_and(|version| version.outcome == Some(Outcome::RolledBack))
    }

    pub(crate) fn trial(&self) -> Trial {
        let created = |version: Option<&BundleVersion>| {
            version.and_then(|version| pinnace_store::read_time(&version.created)).unwrap_or(0)
        };
        let good = self.last_good().map(|good| good.number);
        let first = self.versions.iter().find(|version| good.is_some_and(|good| version.number > good));
        Trial {
            after: good.unwrap_or(0),
            since: created(first),
            newest: self.newest(),
            newest_since: created(self.versions.last()),
        }
    }

    /// The good versions that a rollback went back behind are good no longer, or waiting clusters would get them again.
    fn end_rollback(&mut self) {
        let Some((to, _)) = self.rollback.take() else { return };
        for version in &mut self.versions {
            if version.number > to && version.outcome == Some(Outcome::Good) {
                version.outcome = Some(Outcome::RolledBack);
            }
        }
    }

    /// Returns whether it is a new one. `counts` say how the one before fared.
    pub(crate) fn record(&mut self, version: BundleVersion, counts: &Counts) -> bool {
        if let Some(newest) = self.versions.last_mut() {
            if (newest.content, newest.definition) == (version.content, version.definition) {
                return false;
            }
            // In a large fleet some cluster is always failing, so having reached all and worked on most is good too.
            let was_good = counts.waiting == 0 && counts.held <= counts.ready && counts.is_proven();
            newest.outcome.get_or_insert(if was_good { Outcome::Good } else { Outcome::Superseded });
        }
        self.end_rollback();
        self.versions.push(version);
        if self.versions.len() > KEPT {
            let spared = self.last_good().map(|good| good.number);
            let recent = self.versions.split_off(self.versions.len() - KEPT);
            self.versions.retain(|old| Some(old.number) == spared);
            self.versions.extend(recent);
        }
        self.progress = Progress::default();
        true
    }

    /// Going to the newest starts its rollout anew.
    pub(crate) fn roll_back(&mut self, to: i64, reason: String) {
        if to == self.newest() {
            self.end_rollback();
        }
        self.rollback = (to != self.newest()).then_some((to, reason));
        self.progress = Progress::default();
        let outcome = self.rollback.as_ref().map(|_| Outcome::RolledBack);
        self.versions.last_mut().into_iter().for_each(|newest| newest.outcome = outcome);
    }

    pub(crate) fn note_completion(&mut self) {
        if let Some(newest) = self.versions.last_mut().filter(|_| self.progress.is_complete) {
            newest.outcome = Some(Outcome::Good);
        }
    }

    pub(crate) fn describe(&self, status: &mut BundleStatus) {
        status.versions.clone_from(&self.versions);
        let Some(((to, reason), newest)) = self.rollback.as_ref().zip(self.versions.last()) else { return };
        let earlier = self.find(*to).map(ToString::to_string).unwrap_or_default();
        status.rollout.phase = Some(RolloutPhase::RolledBack);
        status.rollout.message =
            format!("{earlier} stands in for {newest} until the source changes: {reason}");
        (status.rollout.rolled_back_to, status.rollout.rollback_reason) = (*to, reason.clone());
    }
}

#[cfg(test)]
mod tests {
    use pinnace_crds::Digest;

    use super::*;

    #[test]
    fn a_run_of_bad_versions_never_pushes_out_the_last_good_one() {
        let mut history = History::default();
        for number in 1..40 {
            let version =
                BundleVersion { number, content: Some(Digest::of(number.to_string())), ..Default::default() };
            assert!(history.record(version.clone(), &Counts::default()));
            assert!(!history.record(BundleVersion { number: 99, ..version }, &Counts::default()));
            history.progress.is_complete = number <= 2;
            history.note_completion();
        }
        assert_eq!((history.versions.len(), history.last_good().unwrap().number), (KEPT + 1, 2));
    }
}
