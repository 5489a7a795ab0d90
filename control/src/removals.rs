//! The rules that decide whether removals go ahead or wait for approval.
//!
//! A slip shows in how much it takes away. So removals wait when they reach many clusters, when they take a bundle off
//! most of its clusters, and when a source drops most of its bundles.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use pinnace_store::Home;
use serde::{Deserialize, Serialize};

use crate::fleet::Id;

#[derive(Clone, Copy, Debug)]
pub struct RemovalLimit {
    /// How many clusters the removals of one namespace may reach unapproved.
    pub clusters: usize,
    pub window: Duration,
}

/// How a bundle's clusters have changed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClusterLoss {
    /// Those that it is leaving, or has left within the window.
    pub lost: usize,
    /// Those that it had before, and still has.
    pub kept: usize,
    /// Its targets select no cluster any more, although no cluster was edited.
    pub selects_none: bool,
}

impl ClusterLoss {
    pub(crate) fn needs_approval(self) -> bool {
        self.selects_none || self.lost > self.kept.max(1)
    }
}

/// How the bundles of a GitRepo or of a `pinnace apply` have changed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BundleLoss {
    /// Not counting those whose files have come back under a new name.
    pub dropped: usize,
    pub kept: usize,
    pub added: usize,
}

impl BundleLoss {
    /// A source is never replaced by nothing, so one that has no bundle left was deleted by name.
    pub(crate) fn needs_approval(self) -> bool {
        self.dropped > self.kept && self.kept + self.added > 0
    }
}

/// When each cluster last lost a bundle. It is stored, so that a restart forgives nothing.
///
/// A key is a namespace, for all of its bundles, or `namespace/name` for one.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RecentRemovals(BTreeMap<Arc<str>, BTreeMap<Home, i64>>);

fn bundle_key(id: &Id) -> Arc<str> {
    format!("{}/{}", id.namespace, id.name).into()
}

impl RecentRemovals {
    pub(crate) fn expire(&mut self, limit: RemovalLimit, now: i64) {
        let start = now.saturating_sub_unsigned(limit.window.as_secs());
        self.0.retain(|_, recent| {
            recent.retain(|_, at| *at >= start);
            !recent.is_empty()
        });
    }

    /// Whether these clusters too may lose a bundle of the namespace.
    pub(crate) fn has_room(&self, namespace: &str, mut homes: BTreeSet<&Home>, limit: RemovalLimit) -> bool {
        let recent = self.0.get(namespace);
        homes.retain(|home| recent.is_none_or(|recent| !recent.contains_key(*home)));
        recent.map_or(0, BTreeMap::len) + homes.len() <= limit.clusters
    }

    /// Notes that a bundle's removal from a cluster went ahead unapproved. One that waits or is undone does not count.
    pub(crate) fn note(&mut self, bundle: &Id, home: &Home, now: i64) {
        for key in [bundle.namespace.clone(), bundle_key(bundle)] {
            self.0.entry(key).or_default().insert(home.clone(), now);
        }
    }

    pub(crate) fn of_bundle(&self, bundle: &Id) -> impl Iterator<Item = &Home> {
        self.0.get(&bundle_key(bundle)).into_iter().flat_map(BTreeMap::keys)
    }

    /// Someone has looked, so the counts start anew.
    pub(crate) fn forgive(&mut self, bundle: &Id) {
        self.0.remove(&bundle.namespace);
        self.0.remove(&bundle_key(bundle));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clusters_count_once_for_each_namespace_and_only_within_the_window() {
        let mut recent = RecentRemovals::default();
        let limit = RemovalLimit { clusters: 2, window: Duration::from_secs(60) };
        let mut admit = |namespace: &str, homes: &str, now| {
            let homes: Vec<Home> = homes.split(' ').map(Into::into).collect();
            recent.expire(limit, now);
            let has_room = recent.has_room(namespace, homes.iter().collect(), limit);
            homes
                .iter()
                .filter(|_| has_room)
                .for_each(|home| recent.note(&Id::new(namespace, "app"), home, now));
            has_room
        };
        assert!(admit("one", "a b", 0) && admit("one", "a", 10) && admit("two", "c", 10));
        assert!(!admit("one", "c", 20) && !admit("one", "d e", 65));
        assert!(admit("one", "f", 65), "those that were held back do not count");
        assert!(admit("one", "e f", 130) && !admit("two", "a b c", 130));
    }

    #[test]
    fn a_bundle_leaves_one_cluster_or_up_to_half_of_them_unasked() {
        for (lost, kept, waits) in [(1, 0, false), (2, 0, true), (2, 1, true), (2, 2, false), (3, 2, true)] {
            assert_eq!(ClusterLoss { lost, kept, selects_none: false }.needs_approval(), waits);
        }
    }

    #[test]
    fn a_source_drops_up_to_half_of_its_bundles_unasked() {
        let cases = [(1, 2, 0, false), (1, 1, 0, false), (2, 1, 0, true), (1, 0, 1, true), (3, 0, 0, false)];
        for (dropped, kept, added, waits) in cases {
            assert_eq!(BundleLoss { dropped, kept, added }.needs_approval(), waits);
        }
    }
}
