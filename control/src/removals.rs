//! Decides whether removals go ahead, or wait for approval.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use pinnace_store::Home;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug)]
pub struct RemovalLimit {
    /// How many clusters the removals of one namespace may reach unapproved.
    pub clusters: usize,
    pub window: Duration,
}

/// By the bundles' namespace: when each cluster last lost one. It is stored, so that a restart forgives nothing.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RecentRemovals(BTreeMap<Arc<str>, BTreeMap<Home, i64>>);

impl RecentRemovals {
    /// The removals of one step go or wait together. Those that wait count too.
    pub(crate) fn admit(
        &mut self,
        namespace: &Arc<str>,
        homes: BTreeSet<&Home>,
        limit: RemovalLimit,
        now: i64,
    ) -> bool {
        let start = now.saturating_sub_unsigned(limit.window.as_secs());
        self.0.retain(|_, recent| {
            recent.retain(|_, at| *at >= start);
            !recent.is_empty()
        });
        let recent = self.0.entry(namespace.clone()).or_default();
        recent.extend(homes.into_iter().map(|home| (home.clone(), now)));
        let is_within = recent.len() <= limit.clusters;
        if !is_within {
            // One more than the limit is enough to remember.
            let mut newest = Vec::from_iter(std::mem::take(recent));
            newest.sort_by_key(|(_, at)| -at);
            recent.extend(newest.into_iter().take(limit.clusters + 1));
        }
        is_within
    }

    /// Someone has looked, so the count starts anew.
    pub(crate) fn forgive(&mut self, namespace: &str) {
        self.0.remove(namespace);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clusters_count_once_for_each_namespace_and_only_within_the_window() {
        let (mut recent, limit) =
            (RecentRemovals::default(), RemovalLimit { clusters: 2, window: Duration::from_secs(60) });
        let mut admit = |namespace: &str, homes: &str, now| {
            let homes: Vec<Home> = homes.split(' ').map(Into::into).collect();
            recent.admit(&namespace.into(), homes.iter().collect(), limit, now)
        };
        assert!(admit("one", "a b", 0) && admit("one", "a", 10) && admit("two", "c", 10));
        assert!(!admit("one", "c", 20) && !admit("one", "d", 65));
        assert!(admit("one", "e f", 130) && !admit("two", "a b c", 130));
    }
}
