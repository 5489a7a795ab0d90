//! Tells a listed partition that an edit has left without clusters from one that never had any.
//!
//! The first holds the rollout, since its clusters were to try the version. The second is harmless: bundles often
//! share a list of partitions, of which each needs only some.

use std::collections::BTreeSet;

use pinnace_crds::BundleStatus;

use super::status::MAX_PARTITIONS_SHOWN;
use super::{Roll, Strategy};

/// The names of the listed partitions that have been empty since the bundle first had clusters.
#[derive(Default)]
pub(crate) struct Vacancies(BTreeSet<String>);

impl Vacancies {
    pub(crate) fn stored_in(status: &BundleStatus, strategy: &Strategy) -> Self {
        let shown = &status.partitions;
        let is_whole = (1..MAX_PARTITIONS_SHOWN).contains(&shown.len());
        let was_empty = |name: &String| match shown.iter().find(|partition| partition.name == *name) {
            Some(partition) => partition.count == 0,
            None => !is_whole,
        };

        let names = (0..strategy.listed.len()).filter_map(|index| strategy.listed_name(index));
        Self(
            names
                .filter(|name| was_empty(name) && !status.rollout.emptied_partitions.contains(name))
                .collect(),
        )
    }

    /// Returns the places of the partitions that were emptied.
    pub(crate) fn review(&mut self, roll: &Roll, strategy: &Strategy) -> Vec<usize> {
        let is_unused = roll.total().size() == 0;
        let former = std::mem::take(&mut self.0);

        let mut emptied = Vec::new();
        for (index, _) in roll.partitions().enumerate().filter(|(_, counts)| counts.size() == 0) {
            let Some(name) = strategy.listed_name(index) else { continue };
            if is_unused || former.contains(&name) {
                self.0.insert(name);
            } else {
                emptied.push(index);
            }
        }
        emptied
    }
}
