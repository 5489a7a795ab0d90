//! The fleet in memory. A step takes in a batch of changes, and gives the writes that follow from it.
//!
//! Each phase has a file: `absorb` records the changes and marks what they could concern, `settle` decides
//! the marked pairs of bundle and cluster, `brake` judges the removals among them, `advance` gives clusters their turns, and `publish` rebuilds the
//! marked statuses.

mod absorb;
mod advance;
mod brake;
mod bundles;
mod contest;
mod dependencies;
mod editions;
mod input;
mod managed;
mod mappings;
mod passage;
mod publish;
mod repos;
mod settle;
mod slices;
mod unreadable;
mod versions;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use pinnace_bundle::agent::Wishes;
use pinnace_crds::{AnyObject, Digest, LabelSelector, StringMap};
use pinnace_store::Home;

use self::bundles::BundleEntry;
pub(crate) use self::input::{ClusterInput, Effects, Id, Input};
use self::mappings::Mappings;
use self::publish::{Published, Stale};
pub(crate) use self::repos::RepoRollup;
use self::repos::Repos;
pub(crate) use self::slices::Contents;
use self::unreadable::Unreadable;
use crate::index::Index;
use crate::placement::Moment;
use crate::removals::RecentRemovals;
use crate::rollout::Key;
use crate::rollup::{Deployment, Holder, Members};
use crate::{Drift, RemovalLimit};

pub(crate) struct Fleet {
    drift: Drift,
    removal_limit: RemovalLimit,
    recent_removals: RecentRemovals,
    mappings: Mappings,
    repos: Repos,
    unreadable: Unreadable,
    /// Of the step that is under way.
    contents: Contents,
    /// The bundles whose rollouts wait for a time.
    alarms: HashMap<Id, i64>,
    /// When the first step was taken. What clusters did before that may not have been heard yet.
    started: i64,
    clusters: HashMap<Home, Box<ClusterEntry>>,
    bundles: HashMap<Id, BundleEntry>,
    groups: HashMap<Id, GroupEntry>,
    clusters_by_trait: Index<Home>,
    bundles_by_anchor: Index<Id>,
    groups_by_anchor: Index<Id>,
    /// The bundles that have a selector in `dependsOn`.
    selecting: BTreeSet<Id>,
    /// The bundles that have clusters waiting for their templates.
    queueing: BTreeSet<Id>,
    stale: Stale,
    steps: u64,
    /// Until the first step is done, stored placements are news. After that they are our own.
    is_loading: bool,
    /// How many pairs of bundle and cluster were ever examined.
    #[cfg(test)]
    pub examined: usize,
}

struct ClusterEntry {
    id: Id,
    key: Key,
    labels: StringMap,
    annotations: StringMap,
    template_values: AnyObject,
    wishes: Option<Box<Wishes>>,
    is_paused: bool,
    groups: Vec<Id>,
    deployments: BTreeMap<Arc<str>, Deployment>,
    agent: Option<Holder>,
    published: Published,
}

#[derive(Default)]
struct GroupEntry {
    labels: StringMap,
    selector: Option<LabelSelector>,
    members: Members,
    published: Published,
}

/// What the current step still has to look at, and its writes so far.
#[derive(Default)]
struct Work {
    /// Clusters whose groups and bundles may have changed.
    retarget: BTreeSet<Home>,
    pairs: BTreeSet<(Home, Arc<str>)>,
    /// Pairs with a new report. That alone cannot change what a cluster should have.
    reported: BTreeSet<(Home, Arc<str>)>,
    cluster_statuses: BTreeSet<Home>,
    bundle_statuses: BTreeSet<Id>,
    group_statuses: BTreeSet<Id>,
    /// The bundles that were deleted, as they were last, and those that were edited.
    departed: HashMap<Id, BundleEntry>,
    edited: BTreeSet<Id>,
    /// The bundles that control has not seen before.
    created: BTreeSet<Id>,
    edited_clusters: HashSet<Home>,
    /// How many clusters have just got each bundle.
    arrived: HashMap<Id, usize>,
    /// The clusters that each bundle has just left.
    leaving: BTreeMap<Id, Vec<Home>>,
    /// The pairs whose removal needs no approval, or has it.
    approved: Vec<(Home, Arc<str>)>,
    /// The bundles whose changed values are to be taken back.
    undone: BTreeSet<Id>,
    effects: Effects,
}

impl Fleet {
    pub(crate) fn new(drift: Drift, removal_limit: RemovalLimit, recent_removals: RecentRemovals) -> Self {
        Self {
            drift,
            removal_limit,
            recent_removals,
            mappings: Mappings::default(),
            repos: Repos::default(),
            unreadable: Unreadable::default(),
            contents: Contents::default(),
            alarms: HashMap::new(),
            started: 0,
            clusters: HashMap::new(),
            bundles: HashMap::new(),
            groups: HashMap::new(),
            clusters_by_trait: Index::default(),
            bundles_by_anchor: Index::default(),
            groups_by_anchor: Index::default(),
            selecting: BTreeSet::new(),
            queueing: BTreeSet::new(),
            stale: Stale::default(),
            steps: 0,
            is_loading: true,
            #[cfg(test)]
            examined: 0,
        }
    }

    /// Whether another step has work to do, even without new changes.
    pub(crate) fn has_backlog(&self) -> bool {
        !self.queueing.is_empty() || !self.stale.is_empty()
    }

    /// When a step is due, even without new changes.
    pub(crate) fn next_alarm(&self) -> Option<i64> {
        self.alarms.values().copied().min()
    }

    /// The blobs that a deployment, a kept version or an agent's next delta needs.
    pub(crate) fn needed_blobs(&self) -> HashSet<Digest> {
        let deployments = self.clusters.values().flat_map(|cluster| cluster.deployments.values());
        let deployed = deployments.flat_map(Deployment::versions).flat_map(|it| [it.content, it.options]);
        let kept = self.bundles.values().flat_map(|bundle| &bundle.history.versions);
        let mut needed = HashSet::new();
        deployed.chain(kept.flat_map(|it| [it.content, it.definition]).flatten()).for_each(|digest| {
            needed.insert(digest);
        });
        needed
    }

    /// While an object cannot be read, it is not known which blobs it needs.
    pub(crate) fn knows_needed_blobs(&self) -> bool {
        self.unreadable.is_empty()
    }

    /// After blobs were collected, options and slices that no cluster has must be stored again when one gets them.
    pub(crate) fn forget_stored(&mut self, collected: &HashSet<Digest>) {
        self.bundles.values_mut().for_each(|bundle| bundle.forget_stored(collected));
    }

    pub(crate) fn is_loading(&self) -> bool {
        self.is_loading
    }

    /// The first input must be a snapshot of the store.
    pub(crate) fn step(&mut self, mut input: Input, now: i64) -> Effects {
        let mut work = Work::default();
        let moment = Moment { now, revision: input.revision };
        self.steps += 1;
        if self.is_loading {
            self.started = now;
        }
        self.contents = std::mem::take(&mut input.contents);
        self.absorb(input, &mut work, now);
        self.resolve_dependencies(&mut work);
        #[cfg(test)]
        (self.examined += work.pairs.union(&work.reported).count());
        self.settle(&mut work, moment);
        self.advance(&mut work, moment);
        self.publish(&mut work, now);
        self.contents = Contents::default();
        self.is_loading = false;
        work.effects
    }
}
