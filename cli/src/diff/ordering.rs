//! Finds what a change breaks in the order of deployments: an empty partition, or a `dependsOn` that matches nothing.

use pinnace_bundle::{Candidate, choose};
use pinnace_crds::schema::nearest;
use pinnace_crds::{Bundle, BundleRef, Partition, labels};
use pinnace_terminal::count;

use super::gather::{Pair, World};

/// The listed partitions that would have no cluster, unless they are empty already.
pub fn emptied_partitions(pair: &Pair, world: &World) -> Vec<String> {
    let Some(new) = &pair.new else { return Vec::new() };
    let before = pair.old.as_ref().map(|old| partition_sizes(old, world)).unwrap_or_default();
    let mut findings = Vec::new();

    for (place, (partition, size)) in partition_sizes(new, world).into_iter().enumerate() {
        let name = &partition.criteria.name;
        let by_name = before.iter().find(|(old, _)| !name.is_empty() && old.criteria.name == *name);
        let had = by_name.or(before.get(place));
        if size > 0 || had.is_some_and(|(old, size)| *size == 0 && old.criteria == partition.criteria) {
            continue;
        }

        let title = if name.is_empty() { format!("number {}", place + 1) } else { format!("{name:?}") };
        let now =
            had.map(|(_, size)| format!(", and has {} now", count(*size, "cluster"))).unwrap_or_default();
        findings.push(format!("the partition {title} would be empty{now}; check its selector"));
    }
    findings
}

fn partition_sizes<'a>(bundle: &'a Bundle, world: &World) -> Vec<(&'a Partition, usize)> {
    let listed = bundle.spec.rollout_strategy.as_ref().map_or(&[][..], |strategy| &strategy.partitions);
    let mut sizes: Vec<_> = listed.iter().map(|partition| (partition, 0)).collect();
    if sizes.is_empty() {
        return sizes;
    }

    let reach = world.reach(bundle);
    for cluster in
        world.clusters.iter().filter(|cluster| reach.contains(&cluster.metadata.namespace.as_str()))
    {
        let metadata = &cluster.metadata;
        let groups = world.groups.iter().filter(|group| group.metadata.namespace == metadata.namespace);
        let candidate = Candidate::among(&metadata.name, &metadata.labels, groups);
        if choose(&bundle.spec, &candidate).is_none() {
            continue;
        }
        for place in candidate.partitions(listed) {
            if let Some((_, size)) = sizes.get_mut(place) {
                *size += 1;
            }
        }
    }
    sizes
}

/// The entries of `dependsOn` that would match no bundle: this one's own, and others' that only this one matches now.
pub fn unmet_dependencies(pair: &Pair, pairs: &[Pair], world: &World) -> Vec<String> {
    let after = || pairs.iter().filter_map(|pair| pair.new.as_ref()).chain(&world.other_bundles);
    let matches = |reference: &BundleRef, bundle: &Bundle| {
        let name = &bundle.metadata.name;
        let labels = || labels::of_deployments(&world.namespace, name, &bundle.metadata.labels);
        (reference.name.is_empty() || reference.name == *name)
            && reference.selector.as_ref().is_none_or(|selector| selector.matches(&labels()))
    };
    let is_met = |dependent: &Bundle, reference: &BundleRef| {
        after().any(|other| other.metadata.name != dependent.metadata.name && matches(reference, other))
    };
    let mut findings = Vec::new();

    if let Some(new) = &pair.new {
        for reference in new.spec.depends_on.iter().filter(|reference| !is_met(new, reference)) {
            let names = after().map(|other| other.metadata.name.as_str()).filter(|name| *name != pair.name);
            let meant = nearest(&reference.name, names).filter(|meant| *meant != reference.name);
            let hint = meant.map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
            findings.push(format!(
                "dependsOn {} matches no bundle, so clusters would wait{hint}",
                describe(reference)
            ));
        }
    }

    if let Some(old) = &pair.old {
        for other in &world.other_bundles {
            let lost = other.spec.depends_on.iter().filter(|it| matches(it, old) && !is_met(other, it));
            findings.extend(lost.map(|reference| {
                format!(
                    "dependsOn {} of bundle {} would match no bundle",
                    describe(reference),
                    other.metadata.name
                )
            }));
        }
    }
    findings
}

fn describe(reference: &BundleRef) -> String {
    let name = Some(reference.name.clone()).filter(|name| !name.is_empty());
    let selector = reference.selector.as_ref().map(|selector| format!("with the labels {selector}"));
    name.into_iter().chain(selector).collect::<Vec<_>>().join(" ")
}
