//! The fleet in memory. A step takes in a batch of changes, and gives the writes that follow from it.
//!
//! It has three phases, a file each: `absorb` records the changes and marks what they could concern,
//! `settle` decides the marked pairs of bundle and cluster, and `publish` rebuilds the marked statuses.

mod absorb;
mod dependencies;
mod input;
mod publish;
mod settle;
mod versions;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use pinnace_crds::{AnyObject, BundleSpec, LabelSelector, StringMap};
use pinnace_store::Home;

pub(crate) use self::input::{ClusterInput, Effects, Id, Input};
use self::publish::{Published, Stale};
use self::versions::Versions;
use crate::Drift;
use crate::index::Index;
use crate::placement::Moment;
use crate::rollup::{Deployment, Holder, Members, Tally};

pub(crate) struct Fleet {
    drift: Drift,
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
    labels: StringMap,
    annotations: StringMap,
    template_values: AnyObject,
    is_paused: bool,
    groups: Vec<Id>,
    deployments: BTreeMap<Arc<str>, Deployment>,
    agent: Option<Holder>,
    published: Published,
}

struct BundleEntry {
    spec: BundleSpec,
    /// Those that its deployments have.
    labels: StringMap,
    versions: Versions,
    /// The stored placements were for this very generation when it was read.
    was_placed: bool,
    tally: Tally,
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
    effects: Effects,
}

impl Fleet {
    pub(crate) fn new(drift: Drift) -> Self {
        Self {
            drift,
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

    pub(crate) fn is_loading(&self) -> bool {
        self.is_loading
    }

    /// The first input must be a snapshot of the store.
    pub(crate) fn step(&mut self, input: Input, now: i64) -> Effects {
        let mut work = Work::default();
        let moment = Moment { now, revision: input.revision };
        self.steps += 1;
        self.absorb(input, &mut work);
        self.resolve_dependencies(&mut work);
        #[cfg(test)]
        (self.examined += work.pairs.union(&work.reported).count());
        self.settle(&mut work, moment);
        self.publish(&mut work, now);
        self.is_loading = false;
        work.effects
    }
}
