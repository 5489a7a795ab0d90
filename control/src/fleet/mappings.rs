//! Which namespaces' clusters a bundle may reach.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pinnace_crds::{BundleNamespaceMapping, StringMap};

use super::Id;

#[derive(Default)]
pub(super) struct Mappings {
    /// By namespace and name.
    rules: BTreeMap<Arc<str>, BTreeMap<Arc<str>, BundleNamespaceMapping>>,
    namespaces: BTreeMap<Arc<str>, StringMap>,
}

impl Mappings {
    pub(super) fn put(&mut self, id: Id, mapping: Option<BundleNamespaceMapping>) {
        let rules = self.rules.entry(id.namespace).or_default();
        match mapping {
            Some(rule) => rules.insert(id.name, rule),
            None => rules.remove(&id.name),
        };
    }

    pub(super) fn label(&mut self, namespace: Arc<str>, labels: Option<StringMap>) {
        match labels {
            Some(labels) => self.namespaces.insert(namespace, labels),
            None => self.namespaces.remove(&namespace),
        };
    }

    /// The namespaces that have had a mapping. Only their bundles can be on another's clusters.
    pub(super) fn sources(&self) -> impl Iterator<Item = &Arc<str>> {
        self.rules.keys()
    }

    /// Its own is among them.
    pub(super) fn reach(&self, bundle: &Id, labels: &StringMap) -> BTreeSet<Arc<str>> {
        let rules = self.rules.get(&bundle.namespace).into_iter().flat_map(BTreeMap::values);
        let mapped = rules.flat_map(|rule| {
            self.namespaces.iter().filter(|(_, own)| rule.leads(labels, own)).map(|(name, _)| name)
        });
        mapped.chain([&bundle.namespace]).cloned().collect()
    }
}
