//! Finds the targets and customizations that match no cluster, which is most often a slip.

use pinnace_crds::{BundleSpec, LabelSelector, TargetMatch, labels, schema};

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

/// For a bundle that is on no cluster: what it asks for.
pub fn why_untargeted(spec: &BundleSpec) -> String {
    let describe = |TargetMatch {
                        cluster_name,
                        cluster_selector,
                        cluster_group,
                        cluster_group_selector,
                        ..
                    }: &TargetMatch| {
        let named = [("the name", cluster_name), ("the ClusterGroup", cluster_group)];
        let named = named
            .into_iter()
            .filter(|(_, name)| !name.is_empty())
            .map(|(what, name)| format!("{what} {name}"));
        let selected = [
            ("any cluster", "the labels", cluster_selector),
            ("any group", "a group with the labels", cluster_group_selector),
        ];
        let selected = selected.into_iter().filter_map(|(any, what, selector)| {
            let selector = selector.as_ref()?;
            Some(if *selector == LabelSelector::default() {
                any.into()
            } else {
                format!("{what} {selector}")
            })
        });
        Some(named.chain(selected).collect::<Vec<_>>().join(" and ")).filter(|text| !text.is_empty())
    };
    let wishes: Vec<_> =
        crate::ordinary_targets(spec).filter_map(|target| describe(&target.criteria)).take(3).collect();
    let wishes = match wishes.is_empty() {
        true => "which have no criteria".into(),
        false => format!("which ask for {}", wishes.join(", or ")),
    };
    let also = if crate::given_targets(spec).is_some() || spec.target_restrictions.is_empty() {
        ""
    } else {
        ", and its targetRestrictions"
    };
    let veto = if spec.targets.iter().any(|target| target.do_not_deploy) {
        "; or doNotDeploy keeps it off all"
    } else {
        ""
    };
    format!(
        "no cluster matches the bundle's targets, {wishes}{also}{veto}; it sees only its own namespace, and mapped ones"
    )
}
