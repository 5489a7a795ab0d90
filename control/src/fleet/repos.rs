//! Sums up the bundles of each GitRepo.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use pinnace_crds::{Condition, GitRepoStatus, MAX_LISTED, ResourceCounts, State, Summary};
use pinnace_store::Home;

use super::{BundleEntry, ClusterEntry, Id};
use crate::tally::{NO_TARGETS, Transition};

#[derive(Default)]
pub(super) struct Repos {
    entries: HashMap<Id, RepoEntry>,
    marked: BTreeSet<Id>,
}

#[derive(Default)]
struct RepoEntry {
    bundles: BTreeSet<Arc<str>>,
    /// How many of its bundles each cluster has, and how many of those are not ready.
    clusters: HashMap<Home, (u32, u32)>,
    ready_clusters: i64,
    published: Option<RepoRollup>,
}

/// Control's part of a GitRepo's status.
#[derive(Clone, PartialEq)]
pub(crate) struct RepoRollup {
    summary: Summary,
    resources: ResourceCounts,
    /// The ready ones, and all.
    clusters: (i64, i64),
    deployed: Condition,
}

impl RepoRollup {
    pub(crate) fn write(self, status: &mut GitRepoStatus, now: &str) {
        status.display.ready_bundle_deployments = self.summary.counts.fraction();
        (status.ready_clusters, status.desired_ready_clusters) =
            (Some(self.clusters.0), Some(self.clusters.1));
        (status.summary, status.resource_counts) = (Some(self.summary), Some(self.resources));
        status.set(self.deployed, now);
    }
}

impl Repos {
    /// Its status is written, even if it comes out as before: sources may have reset it.
    pub(super) fn touch(&mut self, repo: &Id) {
        self.entries.get_mut(repo).into_iter().for_each(|entry| entry.published = None);
        self.mark(repo);
    }

    pub(super) fn mark(&mut self, repo: &Id) {
        self.marked.insert(repo.clone());
    }

    pub(super) fn join(&mut self, id: &Id, bundle: &BundleEntry) {
        let Some(repo) = &bundle.repo else { return };
        self.entries.entry(repo.clone()).or_default().bundles.insert(id.name.clone());
        bundle
            .tally
            .roll
            .marks()
            .for_each(|(key, mark)| self.note(Some(repo), key.home(), (None, Some(mark.state))));
    }

    pub(super) fn leave(&mut self, id: &Id, bundle: &BundleEntry) {
        let Some(repo) = &bundle.repo else { return };
        bundle
            .tally
            .roll
            .marks()
            .for_each(|(key, mark)| self.note(Some(repo), key.home(), (Some(mark.state), None)));
        self.entries.get_mut(repo).map(|entry| entry.bundles.remove(&id.name));
        self.touch(repo);
    }

    pub(super) fn note(&mut self, repo: Option<&Id>, home: &Home, (old, new): Transition) {
        let Some(entry) = repo.filter(|_| old != new).and_then(|repo| self.entries.get_mut(repo)) else {
            return;
        };
        let is_ready = |(all, unready): (u32, u32)| i64::from(all > 0 && unready == 0);
        let count = |state: Option<State>| {
            (u32::from(state.is_some()), u32::from(state.is_some_and(|it| it != State::Ready)))
        };
        let (before, gone, added) = (entry.clusters.remove(home).unwrap_or_default(), count(old), count(new));
        let after =
            ((before.0 + added.0).saturating_sub(gone.0), (before.1 + added.1).saturating_sub(gone.1));
        entry.ready_clusters += is_ready(after) - is_ready(before);
        entry.clusters.extend((after.0 > 0).then(|| (home.clone(), after)));
    }

    /// The rollups of the marked ones, where they are news.
    pub(super) fn publish(&mut self, bundles: &HashMap<Id, BundleEntry>) -> Vec<(Id, RepoRollup)> {
        let mut writes = Vec::new();
        for id in std::mem::take(&mut self.marked) {
            let Some(entry) = self.entries.get_mut(&id) else { continue };
            let rollup = entry.rollup(
                entry.bundles.iter().filter_map(|name| Some((&**name, bundles.get(&id.beside(name))?))),
            );
            if entry.published.as_ref() != Some(&rollup) {
                writes.push((id.clone(), entry.published.insert(rollup).clone()));
            }
            if entry.bundles.is_empty() {
                self.entries.remove(&id);
            }
        }
        writes
    }
}

impl ClusterEntry {
    /// The GitRepos that have all their bundles ready here, and all that have any.
    pub(super) fn count_repos(&self, bundles: &HashMap<Id, BundleEntry>) -> (i64, i64) {
        let mut repos = BTreeMap::new();
        for (name, deployment) in &self.deployments {
            let repo = bundles.get(&self.bundle_of(name, deployment)).and_then(|bundle| bundle.repo.as_ref());
            if let Some((repo, state)) = repo.zip(deployment.state()) {
                *repos.entry(repo).or_insert(true) &= state == State::Ready;
            }
        }
        (repos.values().filter(|is_ready| **is_ready).count() as i64, repos.len() as i64)
    }
}

impl RepoEntry {
    fn rollup<'a>(&self, bundles: impl Iterator<Item = (&'a str, &'a BundleEntry)>) -> RepoRollup {
        let (mut summary, mut resources, mut troubles) =
            (Summary::default(), ResourceCounts::default(), Vec::new());
        let mut remark = None;
        for (name, bundle) in bundles {
            let said =
                bundle.published.conditions.iter().find(|ready| ready.holds() && !ready.message.is_empty());
            remark = remark.or_else(|| said.map(|ready| format!("bundle {name}: {}", ready.message)));
            let counts = bundle.tally.roll.total().states;
            summary.counts += counts;
            resources += bundle.tally.resources;
            let worst = counts.non_ready().next().map(|(state, _)| state);
            let ready = bundle.published.conditions.iter().find(|ready| !ready.holds());
            troubles.extend(ready.map(|ready| (ready.reason == NO_TARGETS, worst, name, ready, bundle)));
        }
        troubles.sort_by_key(|(is_idle, worst, name, ..)| (*is_idle, *worst, *name));
        summary.non_ready_resources = troubles
            .iter()
            .flat_map(|(.., bundle)| &bundle.tally.examples)
            .take(MAX_LISTED)
            .cloned()
            .collect();
        // Some of a repository's bundles may well be for clusters that are not there yet.
        let deployed = match troubles.first().filter(|(is_idle, ..)| !is_idle || self.clusters.is_empty()) {
            Some((_, _, name, ready, _)) => Condition::new(
                GitRepoStatus::DEPLOYED,
                false,
                &ready.reason,
                format!("bundle {name}: {}", ready.message),
            ),
            None if self.bundles.is_empty() => {
                let why = "its bundles were deleted; raise spec.forceSyncGeneration to bring them back";
                Condition::new(GitRepoStatus::DEPLOYED, false, "NoBundles", why.into())
            }
            None => Condition::new(GitRepoStatus::DEPLOYED, true, "", remark.unwrap_or_default()),
        };
        RepoRollup {
            summary,
            resources,
            clusters: (self.ready_clusters, self.clusters.len() as i64),
            deployed,
        }
    }
}
