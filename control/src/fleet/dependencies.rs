//! Turns each entry of `dependsOn` into the names of bundles, so that agents need no bundle's labels.

use std::collections::BTreeSet;

use pinnace_crds::{BundleRef, Dependency, LabelSelector, labels};

use super::bundles::Edition;
use super::{BundleEntry, Fleet, Id, Work};

impl Fleet {
    /// After bundles have come, gone or changed. A selector may now mean others, also in a bundle that has not changed.
    pub(super) fn resolve_dependencies(&mut self, work: &mut Work) {
        let touched: Vec<_> = work.edited.iter().chain(work.departed.keys()).collect();
        let selecting =
            self.selecting.iter().filter(|id| touched.iter().any(|other| self.may_concern(id, other)));
        for id in selecting.chain(&work.edited).cloned().collect::<BTreeSet<_>>() {
            let Some(bundle) = self.bundles.get(&id) else { continue };
            let resolve_all = |edition: &Edition| {
                Vec::from_iter(edition.spec.depends_on.iter().map(|reference| self.resolve(&id, reference)))
            };
            let resolved = Vec::from_iter(bundle.editions().map(resolve_all));

            let Some(bundle) = self.bundles.get_mut(&id) else { continue };
            let mut is_news = false;
            for (edition, dependencies) in bundle.editions_mut().zip(resolved) {
                is_news |= edition.versions.depend_on(dependencies);
            }
            if is_news {
                work.pairs.extend(bundle.tally.homes().map(|home| (home.clone(), id.name.clone())));
            }
        }
    }

    /// Whether a selector of the one bundle meant the other before, or does now.
    fn may_concern(&self, dependent: &Id, other: &Id) -> bool {
        let bundle = self.bundles.get(dependent).filter(|_| dependent.namespace == other.namespace);
        let editions = bundle.into_iter().flat_map(BundleEntry::editions);
        editions.flat_map(|edition| edition.versions.dependencies()).any(
            |Dependency { reference, bundles }| {
                bundles.iter().any(|name| **name == *other.name)
                    || reference.selector.as_ref().is_some_and(|selector| self.selects(selector, other))
            },
        )
    }

    /// It tests the labels that the bundle's deployments have.
    fn selects(&self, selector: &LabelSelector, id: &Id) -> bool {
        let bundle = self.bundles.get(id).filter(|bundle| !bundle.is_retired);
        bundle.is_some_and(|bundle| {
            selector.matches(&labels::of_deployments(&id.namespace, &id.name, &bundle.labels))
        })
    }

    fn resolve(&self, dependent: &Id, reference: &BundleRef) -> Dependency {
        let mut bundles = vec![reference.name.clone()];
        if let Some(selector) = &reference.selector {
            let others =
                self.bundles.iter().filter(|(id, _)| id.namespace == dependent.namespace && *id != dependent);
            bundles = others
                .filter(|(id, _)| self.selects(selector, id))
                .map(|(id, _)| id.name.to_string())
                .collect();
            bundles.retain(|name| reference.name.is_empty() || *name == reference.name);
            bundles.sort();
        }
        Dependency { reference: reference.clone(), bundles }
    }
}
