//! Which deployments changed together, and so may be two halves of one move.

use serde::{Deserialize, Serialize};

const MAX_SPANS: usize = 8;

/// The upstream's revisions that changed a deployment since it was last at rest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Revisions {
    /// The one that placed it. That can take objects over, but gives none up.
    #[serde(skip_serializing_if = "Option::is_none")]
    placed: Option<i64>,
    /// Each is a first and a last revision, which differ only where old ones were merged to bound the list.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changed: Vec<(i64, i64)>,
}

impl Revisions {
    pub fn placed_at(revision: i64) -> Self {
        Self { placed: Some(revision), changed: Vec::new() }
    }

    pub fn and(mut self, revision: i64) -> Self {
        if self.changed.last().is_none_or(|span| span.1 != revision) {
            self.changed.push((revision, revision));
        }
        if self.changed.len() > MAX_SPANS {
            let (first, _) = self.changed.remove(0);
            self.changed.iter_mut().take(1).for_each(|span| span.0 = first);
        }
        self
    }

    /// The newest of them.
    pub fn last(&self) -> Option<i64> {
        self.changed.last().map(|span| span.1).or(self.placed)
    }

    /// Whether what these changes gave up may have gone to the deployment with the other changes.
    pub fn may_give_to(&self, taker: &Self) -> bool {
        let taken = || taker.changed.iter().copied().chain(taker.placed.map(|revision| (revision, revision)));
        self.changed.iter().any(|given| taken().any(|taken| given.0 <= taken.1 && taken.0 <= given.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shared_change_links_two_deployments() {
        let giver = Revisions::placed_at(1).and(3).and(9);
        let links = [1, 3, 5, 9].map(|revision| giver.may_give_to(&Revisions::placed_at(revision)));
        assert_eq!(links, [false, true, false, true]);
    }

    #[test]
    fn a_long_run_of_changes_stays_short_and_loses_no_link() {
        let giver = (1..100).fold(Revisions::default(), Revisions::and);
        assert_eq!(giver.changed.len(), MAX_SPANS);
        assert!((1..100).all(|revision| giver.may_give_to(&Revisions::placed_at(revision))));
    }
}
