//! Decides each marked pair of bundle and cluster.

use std::collections::HashMap;
use std::sync::Arc;

use pinnace_bundle::{Candidate, Choice, ClusterFacts};
use pinnace_crds::{Digest, Hold, Version, Wait};
use pinnace_store::{Home, Placement, Placing};

use super::bundles::Edition;
use super::passage::{Passage, Staging};
use super::unreadable::Certainty;
use super::versions::Request;
use super::{BundleEntry, ClusterEntry, Contents, Fleet, GroupEntry, Id, Work};
use crate::placement::{self, Moment, Situation, Step, Wanted};
use crate::rollup::Deployment;

type Pair = (Home, Arc<str>);

/// Why a pair is looked at.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Change,
    /// That alone cannot change which version a cluster should have.
    Report,
    /// Its removal may be ordered.
    Approval,
}

impl ClusterEntry {
    pub(super) fn candidate<'a>(&'a self, groups: &'a HashMap<Id, GroupEntry>) -> Candidate<'a> {
        let groups = self.groups.iter().filter_map(|id| Some((&*id.name, &groups.get(id)?.labels))).collect();
        Candidate { name: &self.id.name, labels: &self.labels, groups }
    }

    fn facts(&self) -> ClusterFacts<'_> {
        ClusterFacts {
            name: &self.id.name,
            namespace: &self.id.namespace,
            labels: &self.labels,
            annotations: &self.annotations,
            values: &self.template_values,
        }
    }

    fn take(&mut self, step: Step, name: &Arc<str>, work: &mut Work) {
        let standing = self.standing();
        match step {
            Step::Stay => drop(self.deployments.entry(name.clone()).and_modify(|it| it.standing = standing)),
            Step::Place(placement) => self.place(name, placement, work),
            Step::Forget => {
                self.deployments.remove(name);
                work.effects.forget(self.key.home().clone(), name.clone());
            }
        }
        work.cluster_statuses.insert(self.key.home().clone());
    }

    pub(super) fn place(&mut self, name: &Arc<str>, placement: Placement, work: &mut Work) {
        let (report, standing) = (self.deployments.remove(name).and_then(|old| old.report), self.standing());
        self.deployments.insert(name.clone(), Deployment { placement: placement.clone(), report, standing });
        let (home, Id { namespace, name: cluster }) = (self.key.home().clone(), self.id.clone());
        work.effects.place(Placing { home, name: name.clone(), namespace, cluster, placement });
    }
}

/// One cluster's side of a pair.
pub(super) struct Case<'a> {
    pub cluster: &'a ClusterEntry,
    pub groups: &'a HashMap<Id, GroupEntry>,
    pub name: &'a str,
    contents: &'a Contents,
    step: u64,
}

impl Case<'_> {
    pub(super) fn current(&self) -> Option<&Deployment> {
        self.cluster.deployments.get(self.name)
    }

    /// Whether the cluster runs these files. A bundle that is new there may be another under a new name.
    fn has_content(&self, content: Digest) -> bool {
        let live = |deployment: &Deployment| deployment.placement.goal.live;
        match self.current().and_then(live) {
            Some(own) => own.content == content,
            None => self.cluster.deployments.values().filter_map(live).any(|other| other.content == content),
        }
    }

    /// Its staged version, unless it is on its way out.
    fn staged(&self) -> Option<(Version, Option<Hold>)> {
        let goal = &self.current().filter(|current| current.state().is_some())?.placement.goal;
        Some((goal.staged, goal.hold.clone()))
    }

    /// Options that are new go to `blobs`.
    fn version(
        &self,
        edition: &mut Edition,
        choice: Choice,
        blobs: &mut Vec<Vec<u8>>,
    ) -> (Version, Option<Hold>) {
        let staged = self.current().map(|current| current.placement.goal.staged);
        self.version_beside(staged, edition, choice, blobs)
    }

    /// The same, where the options of `staged` are known to be stored.
    pub(super) fn version_beside(
        &self,
        staged: Option<Version>,
        edition: &mut Edition,
        choice: Choice,
        blobs: &mut Vec<Vec<u8>>,
    ) -> (Version, Option<Hold>) {
        let request = Request {
            step: self.step,
            home: self.cluster.key.home(),
            cluster: self.cluster.facts(),
            wishes: self.cluster.wishes.as_deref(),
            staged,
            live: self.current().and_then(|current| current.placement.goal.live),
            has_whole: self.has_content(edition.versions.content),
            agent: self.cluster.agent.as_ref(),
            contents: self.contents,
        };
        edition.versions.wanted(&edition.spec, choice, &request, blobs)
    }

    /// `choice` is among the newest version's targets.
    fn next_version(
        &self,
        bundle: &mut BundleEntry,
        choice: Choice,
        blobs: &mut Vec<Vec<u8>>,
    ) -> (Version, Option<Hold>) {
        let anew =
            |earlier: &Edition| Choice::regardless(&earlier.spec, &self.cluster.candidate(self.groups));
        let choice = bundle.earlier.as_ref().map_or(choice, anew);
        self.version(bundle.deployed_mut(), choice, blobs)
    }

    /// The feed shows only a bundle's last state, so an edit that asked to keep its objects can arrive together with the
    /// deletion, or with the targets that leave this cluster out. None where what is staged will do.
    fn parting(&self, id: &Id, bundle: Option<&mut BundleEntry>, work: &mut Work) -> Option<Version> {
        self.current().filter(|current| !current.placement.is_removal())?;
        let is_news = |bundle: &&mut BundleEntry| {
            bundle.earlier.is_some()
                || work.edited.contains(id) && (self.staged().is_some() || !bundle.was_placed)
        };
        let last = &mut work.departed.get_mut(id).or(bundle.filter(is_news))?.newest;
        let choice =
            pinnace_bundle::choose(&last.spec, &self.cluster.candidate(self.groups)).unwrap_or_default();
        Some(self.version(last, choice, &mut work.effects.blobs).0)
    }

    fn wanted(
        &self,
        (id, bundle): (&Id, &BundleEntry),
        (version, hold): (Version, Option<Hold>),
        Passage { gate, running, refresh }: Passage,
    ) -> Wanted {
        Wanted {
            version,
            hold,
            source: (id.namespace != self.cluster.id.namespace).then(|| id.namespace.to_string().into()),
            unread: bundle.unread.clone(),
            rolled_back: bundle.earlier.is_some(),
            is_good: bundle.history.progress.is_complete,
            is_paused: self.cluster.is_paused || bundle.newest.spec.paused && bundle.earlier.is_none(),
            gate,
            running,
            refresh,
        }
    }
}

impl Fleet {
    pub(super) fn settle(&mut self, work: &mut Work, moment: Moment) {
        let (changed, reported) = (std::mem::take(&mut work.pairs), std::mem::take(&mut work.reported));
        for pair in changed.union(&reported) {
            self.settle_pair(
                pair,
                if changed.contains(pair) { Cause::Change } else { Cause::Report },
                work,
                moment,
            );
        }
        for id in self.queueing.clone() {
            while let Some(home) = self
                .bundles
                .get_mut(&id)
                .and_then(|bundle| bundle.editions_mut().find_map(|it| it.versions.next_in_queue(self.steps)))
            {
                self.settle_pair(&(home, id.name.clone()), Cause::Change, work, moment);
            }
        }
        self.queueing.retain(|id| self.bundles.get(id).is_some_and(BundleEntry::is_queueing));

        self.brake(work, moment.now);
        for pair in std::mem::take(&mut work.approved) {
            self.settle_pair(&pair, Cause::Approval, work, moment);
        }
    }

    /// Decides a pair anew after the step has settled it.
    pub(super) fn resettle(&mut self, pair: &Pair, work: &mut Work, moment: Moment) {
        self.settle_pair(pair, Cause::Change, work, moment);
    }

    /// What holds back the removal of a cluster's deployment, should its bundle have left the cluster.
    fn removal_wait(&self, (home, name): &Pair, cause: Cause, work: &Work) -> Option<Wait> {
        let cluster = self.clusters.get(home)?;
        let deployment = cluster.deployments.get(name)?;
        let id = cluster.bundle_of(name, deployment);

        // Only an admin's deletion takes a Bundle away while it still has clusters.
        let bundle = self.bundles.get(&id).filter(|_| !work.departed.contains_key(&id));
        let was_approved = deployment.placement.goal.course.wait == Some(Wait::ForResume);

        // A limit of zero asks to see every removal.
        let is_handed_over = self.removal_limit.clusters > 0
            && deployment.placement.goal.is_leaving()
            && deployment.report.as_ref().is_some_and(|report| {
                report.handed_over && report.observed_generation == deployment.placement.goal.generation
            });

        if bundle.is_some() && cause != Cause::Approval && !was_approved && !is_handed_over {
            Some(Wait::ForApproval)
        } else if cluster.is_paused || bundle.is_some_and(|bundle| bundle.newest.spec.paused) {
            Some(Wait::ForResume)
        } else {
            None
        }
    }

    fn settle_pair(&mut self, pair: &Pair, cause: Cause, work: &mut Work, moment: Moment) {
        let doubt = match self.certainty(pair) {
            Certainty::Known => None,
            Certainty::Doubtful(why) => Some(why),
            Certainty::Unknown => return,
        };
        let is_taken_back = self.take_back(pair, work);
        let cause = if is_taken_back && cause == Cause::Report { Cause::Change } else { cause };
        let cause = if doubt.is_some() { Cause::Report } else { cause };
        let removal_wait = self.removal_wait(pair, cause, work);
        let winner =
            (cause != Cause::Report).then(|| self.contest(pair, removal_wait.is_none(), work)).flatten();
        let (home, name) = pair;
        let Some(cluster) = self.clusters.get_mut(home) else { return };
        let case = Case { cluster, groups: &self.groups, name, contents: &self.contents, step: self.steps };
        let incumbent = case.current().map(|current| cluster.bundle_of(name, current));
        let Some(id) = winner.as_ref().map(|(id, _)| id).or(incumbent.as_ref()).cloned() else { return };
        let is_takeover = incumbent.as_ref().is_some_and(|former| *former != id);
        if let Some(former) = incumbent.filter(|former| *former != id)
            && let Some(bundle) = self.bundles.get_mut(&former)
        {
            self.repos.note(bundle.repo.as_ref(), home, bundle.tally.set(&cluster.key, None, None));
            work.bundle_statuses.insert(former);
        }
        let mut bundle = self.bundles.get_mut(&id);

        let (mut version, mut listing) = (case.staged().filter(|_| cause == Cause::Report), None);
        if let Some(((_, choice), bundle)) = winner.zip(bundle.as_mut()) {
            let (next, listed) =
                (case.next_version(bundle, choice, &mut work.effects.blobs), &bundle.strategy.listed);
            // A restart only checks, so waiting for a turn at its templates need not show.
            let is_a_check = self.is_loading && bundle.was_placed && next.1 == Some(Hold::Queued);
            version = case.staged().filter(|_| is_a_check).or(Some(next));
            listing = (!listed.is_empty()).then(|| cluster.candidate(&self.groups).partitions(listed));
        }
        if let Some(((_, hold), why)) = version.as_mut().zip(doubt) {
            *hold = Some(Hold::Failed(why.into()));
        }
        let is_parting = version.is_none() && cause == Cause::Change;
        let was_leaving = case.current().is_some_and(|current| current.placement.goal.is_leaving());
        let is_new = case.current().is_none();
        let wanted = version.zip(bundle.as_deref_mut()).map(|((version, hold), bundle)| {
            let staging = Staging {
                version,
                hold: hold.as_ref(),
                listing: listing.as_deref(),
                is_unchanged: cause == Cause::Report,
                is_takeover,
            };
            let passage = case.passage(bundle, &staging, &mut work.effects.blobs);
            case.wanted((&id, bundle), (version, hold), passage)
        });
        let situation = Situation {
            current: case.current().map(|deployment| &deployment.placement),
            report: case.current().and_then(|deployment| deployment.report.as_deref()),
            wanted,
            parting: is_parting.then(|| case.parting(&id, bundle.as_deref_mut(), work)).flatten(),
            removal_wait,
            has_agent: cluster.agent.is_some(),
        };
        let step = placement::next(situation, moment);
        if let Step::Place(placement) = &step {
            if is_new {
                *work.arrived.entry(id.clone()).or_default() += 1;
            } else if placement.goal.course.wait == Some(Wait::ForApproval) && !was_leaving {
                work.leaving.entry(id.clone()).or_default().push(home.clone());
            }
        }
        let is_vacated = step == Step::Forget;
        cluster.take(step, name, work);
        if let Some(bundle) = bundle {
            self.queueing.extend(bundle.is_queueing().then(|| id.clone()));
            self.repos.note(bundle.repo.clone().as_ref(), home, bundle.recount(cluster, name, listing));
            work.bundle_statuses.insert(id);
        }
        if is_vacated {
            // Another of its name may have been waiting for that.
            self.settle_pair(pair, Cause::Change, work, moment);
        }
    }
}
