//! The earlier versions of a bundle that clusters may still get while they wait for the newest.

use pinnace_crds::BundleSpec;

use super::BundleEntry;
use super::bundles::Edition;
use crate::Drift;

impl BundleEntry {
    /// The one that is rolled out, and the former ones.
    pub(super) fn editions(&self) -> impl Iterator<Item = &Edition> {
        [self.deployed()].into_iter().chain(self.former.values())
    }

    pub(super) fn editions_mut(&mut self) -> impl Iterator<Item = &mut Edition> {
        let deployed = self.earlier.as_mut().unwrap_or(&mut self.newest);
        [deployed].into_iter().chain(self.former.values_mut())
    }

    /// Whether clusters wait for a later step to run their templates.
    pub(super) fn is_queueing(&self) -> bool {
        self.editions().any(|edition| !edition.versions.queue.is_empty())
    }

    /// The version that is rolled out, with its number, for when another takes its place.
    pub(super) fn outgoing(&self) -> (i64, BundleSpec) {
        (self.history.current(), pinnace_bundle::definition(&self.deployed().spec))
    }

    /// Makes the former editions anew from themselves and these definitions, as far as they are still of use.
    pub(super) fn renew_former(&mut self, more: Vec<(i64, BundleSpec)>, drift: Drift) {
        let known = std::mem::take(&mut self.former).into_iter().map(|(number, it)| (number, it.spec));
        for (number, definition) in known.chain(more) {
            // Otherwise it would escape what its GitRepo now imposes, or bring that to clusters ahead of their turn.
            let mut confined = definition.clone();
            self.imposed.apply(&mut confined);
            if confined != definition || !self.history.may_stand_in(number) {
                continue;
            }

            if let Some(content) = self.history.find(number).and_then(|version| version.content) {
                let edition = self.stand_in(definition, content, drift);
                self.former.insert(number, edition);
            }
        }
    }
}
