//! Finds the targets and customizations that match no cluster, which is most often a slip.

use pinnace_crds::{BundleSpec, TargetMatch, labels, schema};

use crate::Candidate;

/// Is shown the clusters one by one.
#[derive(Default)]
pub struct Unmatched {
    entries: Vec<Entry>,
}

struct Entry {
    title: String,
    criteria: TargetMatch,
    /// The cluster name that is most like its `clusterName` so far.
    nearest: Option<String>,
}

impl Unmatched {
    pub fn add(&mut self, bundle: &str, spec: &BundleSpec) {
        let (targets, ordinary) = (&spec.targets, crate::ordinary_targets(spec).count());
        for (index, target) in targets.iter().enumerate() {
            let (criteria, is_ordinary) = (target.criteria.clone(), index + ordinary >= targets.len());
            // For a sole target, the count of the bundle's clusters says it all.
            if is_ordinary && ordinary == 1 && criteria.cluster_name.is_empty() {
                continue;
            }
            let name = if criteria.name.is_empty() {
                format!("number {}", index + 1)
            } else {
                format!("{:?}", criteria.name)
            };
            let title = format!(
                "bundle {bundle}: the {} {name}",
                if is_ordinary { "target" } else { "customization" }
            );
            self.entries.push(Entry { title, criteria, nearest: None });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn see(&mut self, cluster: &Candidate<'_>) {
        self.entries.retain(|entry| !cluster.matches(&entry.criteria));
        for entry in self.entries.iter_mut().filter(|entry| !entry.criteria.cluster_name.is_empty()) {
            let names = [
                Some(cluster.name),
                cluster.labels.get(labels::DISPLAY_NAME).map(String::as_str),
                entry.nearest.as_deref(),
            ];
            entry.nearest =
                schema::nearest(&entry.criteria.cluster_name, names.into_iter().flatten()).map(String::from);
        }
    }

    pub fn warnings(self) -> impl Iterator<Item = String> {
        self.entries.into_iter().map(|Entry { title, criteria, nearest }| {
            let hint = match (criteria.cluster_name.as_str(), nearest) {
                _ if criteria.has_no_criteria() => {
                    ": it has no criteria, and clusterSelector: {} is how to match all".into()
                }
                ("", _) => String::new(),
                (name, Some(nearest)) if nearest == name => {
                    format!(": {name} does not meet its other criteria")
                }
                (name, Some(nearest)) => format!(": none is named {name:?}; did you mean {nearest:?}?"),
                (name, None) => format!(": none is named {name:?}"),
            };
            format!("{title} matches no cluster{hint}")
        })
    }
}
