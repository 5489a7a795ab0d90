//! The objects that may need a write to the management cluster. Each is there once, however often it changes.

use std::collections::{HashSet, VecDeque};

use pinnace_crds::Kind;

use super::Key;

/// Clusters take turns with the rest, so that thousands of them keep no GitRepo waiting.
#[derive(Default)]
pub(super) struct Backlog {
    lines: [VecDeque<Key>; 2],
    members: HashSet<Key>,
    was_cluster: bool,
}

impl Backlog {
    pub(super) fn push(&mut self, key: &Key) {
        if self.members.insert(key.clone()) {
            self.lines[usize::from(key.kind == Kind::Cluster)].push_back(key.clone());
        }
    }

    pub(super) fn pop(&mut self) -> Option<Key> {
        let key = [!self.was_cluster, self.was_cluster]
            .into_iter()
            .find_map(|line| self.lines[usize::from(line)].pop_front())?;
        self.was_cluster = key.kind == Kind::Cluster;
        self.members.remove(&key);
        Some(key)
    }

    pub(super) fn len(&self) -> usize {
        self.members.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_of_clusters_keeps_nothing_else_waiting() {
        let mut backlog = Backlog::default();
        for name in ["a", "b", "a", "c"] {
            backlog.push(&Key::new(Kind::Cluster, "ns", name));
        }
        backlog.push(&Key::new(Kind::GitRepo, "ns", "repo"));
        assert_eq!(
            Vec::from_iter(std::iter::from_fn(|| backlog.pop()).map(|key| key.name)),
            ["a", "repo", "b", "c"]
        );
    }
}
