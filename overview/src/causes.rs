//! Groups what is wrong by its cause, and by the object that it is wrong with.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use pinnace_crds::{DeploymentReport, KeptResource, ObjectRef};

use crate::fleet::{Cluster, Finding, Fleet, Focus};
use crate::{Cause, Causes, Health, ResourceLine};

/// For each health.
const MAX_CAUSES: usize = 50;
const MAX_EXAMPLES: usize = 3;
const MAX_RESOURCES: usize = 100;

struct Group<'a> {
    first: Finding<'a>,
    clusters: usize,
    examples: Vec<&'a Cluster>,
    bundles: BTreeSet<&'a str>,
}

impl Finding<'_> {
    fn cause(&self) -> (u64, Health) {
        (self.pattern, self.health)
    }

    /// Short enough to type.
    pub(crate) fn cause_id(&self) -> u32 {
        self.pattern as u32 ^ self.health as u32
    }
}

impl Fleet {
    pub(crate) fn causes(&self, focus: Focus<'_>) -> Causes {
        let (mut groups, mut own) = (HashMap::<_, Group<'_>>::new(), HashSet::new());
        for cluster in self.select(focus) {
            own.clear();
            for first in cluster.findings(focus) {
                let new = || Group { first, clusters: 0, examples: Vec::new(), bundles: BTreeSet::new() };
                let group = groups.entry((cluster.namespace.as_str(), first.cause())).or_insert_with(new);
                group.bundles.extend(first.bundle);
                if own.insert(first.cause()) {
                    group.clusters += 1;
                    group.examples.extend((group.clusters <= MAX_EXAMPLES).then_some(cluster));
                }
            }
        }
        let (all, mut groups) = (groups.len(), Vec::from_iter(groups));
        groups.sort_by_key(|(key, group)| {
            (group.first.health, Reverse(group.clusters), group.first.message, *key)
        });
        let shown = groups
            .chunk_by(|(_, one), (_, other)| one.first.health == other.first.health)
            .flat_map(|alike| alike.iter().take(MAX_CAUSES));
        let causes =
            Vec::from_iter(shown.map(|((namespace, _), Group { first, clusters, examples, bundles })| {
                Cause {
                    id: format!("{:08x}", first.cause_id()),
                    namespace: namespace.to_string(),
                    health: first.health,
                    state: first.verdict.to_string(),
                    clusters: *clusters,
                    bundles: bundles.iter().map(ToString::to_string).collect(),
                    message: first.message.into(),
                    examples: examples.iter().map(|cluster| cluster.id()).collect(),
                }
            }));
        Causes { more_causes: all - causes.len(), causes }
    }

    /// The objects that keep deployments from being ready, the commonest first.
    pub(crate) fn resources(&self, focus: Focus<'_>) -> Vec<ResourceLine> {
        let mut found = BTreeMap::<_, ResourceLine>::new();
        for cluster in self.select(focus) {
            let reports = cluster
                .findings(focus)
                .filter(|finding| finding.health <= Health::Updating)
                .filter_map(|finding| finding.report);
            for line in reports.flat_map(troubled) {
                let key = (line.object.to_string(), line.state.clone());
                let line =
                    found.entry(key).or_insert_with(|| ResourceLine { example: Some(cluster.id()), ..line });
                *line.clusters.get_or_insert(0) += 1;
            }
        }
        let mut lines = Vec::from_iter(found.into_values());
        lines.sort_by_key(|line| Reverse(line.clusters));
        lines.truncate(MAX_RESOURCES);
        lines
    }
}

fn line(object: &ObjectRef, state: &str, message: String) -> ResourceLine {
    ResourceLine { object: object.clone(), state: state.into(), message, ..ResourceLine::default() }
}

fn troubled(report: &DeploymentReport) -> impl Iterator<Item = ResourceLine> {
    let non_ready = report.non_ready_status.iter().map(|it| {
        line(
            &it.object,
            if it.summary.error { "Failing" } else { "InProgress" },
            it.summary.message.join(", "),
        )
    });
    non_ready.chain(report.modified_status.iter().map(|it| {
        let state = if it.missing {
            "Missing"
        } else if it.delete {
            "Orphaned"
        } else {
            "Modified"
        };
        line(&it.object, state, it.message.clone())
    }))
}

pub(crate) fn kept(entry: &KeptResource) -> ResourceLine {
    line(&entry.object, "Kept", entry.reason.clone())
}

/// Every object that a report names.
pub(crate) fn mentioned(report: &DeploymentReport) -> Vec<ResourceLine> {
    let held = report
        .held_resources
        .iter()
        .map(|object| line(object, "Held", "the annotation pinnace/hold suspends its repair".into()));
    let added = report
        .added_fields
        .iter()
        .map(|it| line(&it.object, "Extended", format!("{} has added {}", it.manager, it.fields.join(", "))));
    troubled(report).chain(held).chain(added).chain(report.kept_resources.iter().map(kept)).collect()
}
