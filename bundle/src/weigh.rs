//! Says what each of a bundle's targets does for one cluster, and why.

use pinnace_crds::{BundleSpec, StringMap, TargetMatch, labels, schema};
use serde::{Deserialize, Serialize};

use crate::targeting::customizations;
use crate::{Candidate, Choice, choose};

/// The part that an entry of `spec.targets` plays.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Part {
    /// The cluster gets the bundle by it, or gets its options.
    Applies,
    /// It matches, and sets `doNotDeploy`.
    Vetoes,
    /// It matches, but has no effect.
    Unused,
    Misses,
}

pub struct Weighed {
    pub part: Part,
    pub why: String,
    pub is_near_miss: bool,
}

pub fn describe_criteria(entry: &TargetMatch) -> String {
    let name = |key: &str, name: &str| (!name.is_empty()).then(|| format!("{key} {name}"));
    let parts = [
        name("clusterName", &entry.cluster_name),
        entry.cluster_selector.as_ref().map(|selector| format!("clusterSelector {selector}")),
        name("clusterGroup", &entry.cluster_group),
        entry.cluster_group_selector.as_ref().map(|selector| format!("clusterGroupSelector {selector}")),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

/// Such as `customization "prod"`.
pub(crate) fn title(spec: &BundleSpec, index: usize) -> String {
    let role = if index < customizations(spec) { "customization" } else { "target" };
    match spec.targets.get(index).map_or("", |target| &target.criteria.name) {
        "" => format!("{role} {}", index + 1),
        name => format!("{role} {name:?}"),
    }
}

fn has_instead(key: &str, labels: &StringMap) -> String {
    match (labels.get(key), schema::nearest(key, labels.keys().map(String::as_str))) {
        (Some(value), _) => format!("{key}={value}"),
        (None, Some(like)) => format!("no label {key}, but one named {like}"),
        (None, None) => format!("no label {key}"),
    }
}

/// `exists` says whether any cluster has a name. One that does is no slip, however like this one's it is.
fn miss(entry: &TargetMatch, cluster: &Candidate<'_>, exists: &impl Fn(&str) -> bool) -> Weighed {
    let (mut reasons, mut is_near_miss, wanted) = (Vec::new(), false, entry.cluster_name.as_str());
    let names =
        || [cluster.name].into_iter().chain(cluster.labels.get(labels::DISPLAY_NAME).map(String::as_str));
    if entry.has_no_criteria() {
        reasons.push("it has no criteria, and clusterSelector: {} is how to match all".to_owned());
    }
    if !wanted.is_empty() && names().all(|name| name != wanted) {
        let like = schema::nearest(wanted, names()).filter(|_| !exists(wanted));
        is_near_miss = like.is_some();
        reasons.push(match like {
            Some(like) => format!("no cluster is named {wanted:?}; did you mean {like:?}?"),
            None if exists(wanted) => format!("it names another cluster, {wanted}"),
            None => format!("no cluster is named {wanted:?}"),
        });
    }
    for (key, test) in entry.cluster_selector.iter().flat_map(|selector| selector.unmet(cluster.labels)) {
        reasons.push(format!("it needs {test}, and the cluster has {}", has_instead(key, cluster.labels)));
    }
    let groups = TargetMatch { cluster_name: String::new(), cluster_selector: None, ..entry.clone() };
    if !groups.has_no_criteria() && !cluster.matches(&groups) {
        let own = Vec::from_iter(cluster.groups.iter().map(|(name, _)| *name)).join(", ");
        let own = if own.is_empty() { "no group" } else { &own };
        reasons.push(format!("it needs {}, and the cluster is in {own}", describe_criteria(&groups)));
    }
    Weighed { part: Part::Misses, why: reasons.join("; "), is_near_miss }
}

fn selecting(spec: &BundleSpec, cluster: &Candidate<'_>) -> Option<usize> {
    let restrictions = &spec.target_restrictions;
    let is_allowed =
        restrictions.is_empty() || restrictions.iter().any(|restriction| cluster.matches(restriction));
    let mut ordinary = spec.targets.iter().enumerate().skip(customizations(spec)).filter(|_| is_allowed);
    ordinary.find(|(_, target)| cluster.matches(&target.criteria)).map(|(index, _)| index)
}

/// One for each of `spec.targets`.
pub fn parts(spec: &BundleSpec, cluster: &Candidate<'_>) -> Vec<Part> {
    let (Choice(chosen), selecting) = (Choice::regardless(spec, cluster), selecting(spec, cluster));
    let is_deployed = choose(spec, cluster).is_some();
    let each = spec.targets.iter().enumerate().map(|(index, target)| {
        match selecting.is_some_and(|selecting| selecting == index || chosen.contains(&index)) {
            true if target.do_not_deploy => Part::Vetoes,
            true if is_deployed => Part::Applies,
            _ if cluster.matches(&target.criteria) => Part::Unused,
            _ => Part::Misses,
        }
    });
    each.collect()
}

/// The same with titles and reasons.
pub fn weigh(
    spec: &BundleSpec,
    cluster: &Candidate<'_>,
    exists: impl Fn(&str) -> bool,
) -> Vec<(String, Weighed)> {
    let (Choice(chosen), selecting, border) =
        (Choice::regardless(spec, cluster), selecting(spec, cluster), customizations(spec));
    let each =
        parts(spec, cluster).into_iter().zip(&spec.targets).enumerate().map(|(index, (part, target))| {
            let first = if index < border { chosen.first().copied() } else { selecting };
            let why = match (part, first.filter(|first| *first != index && !chosen.contains(&index))) {
                (Part::Misses, _) => return (title(spec, index), miss(&target.criteria, cluster, &exists)),
                (Part::Vetoes, _) => "it sets doNotDeploy".into(),
                (Part::Applies, _) if index < border => "the cluster gets its options".into(),
                (Part::Applies, _) => "it selects the cluster".into(),
                _ if selecting.is_none() && index < border => {
                    "it matches, but only a target can select a cluster".into()
                }
                _ if selecting.is_none() => "it matches, but no entry of spec.targetRestrictions does".into(),
                (_, Some(first)) => format!("it matches, but {} comes first", title(spec, first)),
                (_, None) => "it matches, but another entry sets doNotDeploy".into(),
            };
            (title(spec, index), Weighed { part, why, is_near_miss: false })
        });
    each.collect()
}

/// None if the bundle's targets give it to the cluster.
pub fn why_not(spec: &BundleSpec, cluster: &Candidate<'_>) -> Option<String> {
    let veto = weigh(spec, cluster, |_| true).into_iter().find(|(_, weighed)| weighed.part == Part::Vetoes);
    let why = veto.map_or("no target selects it".into(), |(title, _)| format!("{title} sets doNotDeploy"));
    choose(spec, cluster).is_none().then_some(why)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_account_agrees_with_what_targeting_does(
            targets in prop::collection::vec(("[ab]?", "[xy]", "[gh]?", prop::bool::weighted(0.2)), 1..5),
            restricted in 0_usize..3,
            all_matches: bool,
        ) {
            let criteria = |(name, env, group, _): &(String, String, String, bool)| {
                json!({"clusterName": name, "clusterSelector": {"matchLabels": {"env": env}}, "clusterGroup": group})
            };
            let mut spec: BundleSpec = serde_json::from_value(json!({
                "targets": Vec::from_iter(targets.iter().map(criteria)),
                "targetRestrictions": Vec::from_iter(targets.iter().rev().take(restricted).map(criteria)),
                "targetCustomizationMode": if all_matches { "AllMatches" } else { "FirstMatch" },
            })).unwrap();
            spec.targets.iter_mut().zip(&targets).for_each(|(target, given)| target.do_not_deploy = given.3);
            let (labels, none) = (StringMap::from([("env".into(), "x".into())]), StringMap::new());
            let cluster = Candidate { name: "a", labels: &labels, groups: vec![("g", &none)] };
            let weighed = weigh(&spec, &cluster, |_| true);
            let applied = Vec::from_iter((0..weighed.len()).filter(|index| weighed[*index].1.part == Part::Applies));
            let mut expected = choose(&spec, &cluster).map_or(Vec::new(), |Choice(chosen)| [chosen, Vec::from_iter(selecting(&spec, &cluster))].concat());
            expected.sort();
            expected.dedup();
            prop_assert_eq!(why_not(&spec, &cluster).is_some(), applied.is_empty());
            prop_assert_eq!(applied, expected);
            prop_assert!(weighed.iter().all(|(_, it)| !it.why.is_empty()));
        }
    }
}
