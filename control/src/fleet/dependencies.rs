//! Turns each entry of `dependsOn` into the names of bundles, so that agents need no bundle's labels.

use pinnace_crds::{BundleRef, Dependency};

use super::{Fleet, Id, Work};

impl Fleet {
    /// After bundles have come, gone or changed. A selector may now mean others, also in a bundle that has not changed.
    pub(super) fn resolve_dependencies(&mut self, work: &mut Work) {
        if work.edited.is_empty() && work.departed.is_empty() {
            return;
        }
        for id in &self.selecting | &work.edited {
            let Some(bundle) = self.bundles.get(&id) else { continue };
            let dependencies =
                bundle.spec.depends_on.iter().map(|reference| self.resolve(&id, reference)).collect();
            if let Some(bundle) = self.bundles.get_mut(&id)
                && bundle.versions.depend_on(dependencies)
            {
                work.pairs.extend(bundle.tally.homes().map(|home| (home.clone(), id.name.clone())));
            }
        }
    }

    fn resolve(&self, dependent: &Id, reference: &BundleRef) -> Dependency {
        let mut bundles = vec![reference.name.clone()];
        if let Some(selector) = &reference.selector {
            let others =
                self.bundles.iter().filter(|(id, _)| id.namespace == dependent.namespace && *id != dependent);
            bundles = others
                .filter(|(_, other)| selector.matches(&other.labels))
                .map(|(id, _)| id.name.to_string())
                .collect();
            bundles.retain(|name| reference.name.is_empty() || *name == reference.name);
            bundles.sort();
        }
        Dependency { reference: reference.clone(), bundles }
    }
}
