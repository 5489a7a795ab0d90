//! Whether a cluster gets a bundle, and with which options.

use pinnace_crds::{
    BundleSpec, ClusterGroup, CustomizationMode, DeploymentOptions, Partition, StringMap, Target,
    TargetMatch, labels,
};

use crate::merge;

const MAX_OVERLAP: usize = 8;

/// What targeting knows of a cluster.
pub struct Candidate<'a> {
    pub name: &'a str,
    pub labels: &'a StringMap,
    /// The name and labels of each group that it is in.
    pub groups: Vec<(&'a str, &'a StringMap)>,
}

/// The entries of `spec.targets` whose options a cluster gets, in order. The default is none of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Choice(pub(crate) Vec<usize>);

impl Choice {
    /// For a cluster that is taken to be targeted: what its customizations alone say.
    pub fn regardless(spec: &BundleSpec, cluster: &Candidate<'_>) -> Self {
        let (custom, ordinary) = matching(spec, cluster);
        Self(match spec.target_customization_mode {
            CustomizationMode::FirstMatch => custom.into_iter().chain(ordinary).take(1).collect(),
            CustomizationMode::AllMatches => ordinary.into_iter().chain(custom).collect(),
        })
    }

    pub fn targets<'a>(&'a self, spec: &'a BundleSpec) -> impl Iterator<Item = &'a Target> {
        self.0.iter().filter_map(|index| spec.targets.get(*index))
    }

    pub fn options(&self, spec: &BundleSpec) -> DeploymentOptions {
        self.targets(spec).fold(spec.options.clone(), |options, target| merge(&options, &target.options))
    }
}

/// The customizations that match, and the first ordinary target that does.
fn matching(spec: &BundleSpec, cluster: &Candidate<'_>) -> (Vec<usize>, Option<usize>) {
    let matches =
        |index: &usize| spec.targets.get(*index).is_some_and(|target| cluster.matches(&target.criteria));
    let border = customizations(spec);
    ((0..border).filter(matches).collect(), (border..spec.targets.len()).find(matches))
}

/// With restrictions, all targets but as many last ones only customize: they select no cluster.
pub(crate) fn customizations(spec: &BundleSpec) -> usize {
    match spec.target_restrictions.len() {
        0 => 0,
        restrictions => spec.targets.len().saturating_sub(restrictions),
    }
}

/// The targets that can bring the bundle to a cluster.
pub fn ordinary_targets(spec: &BundleSpec) -> impl Iterator<Item = &Target> {
    spec.targets.iter().skip(customizations(spec))
}

/// The targets that a bundle was given from outside its directory. None if they were edited into a
/// form that no such targets would give.
pub fn given_targets(spec: &BundleSpec) -> Option<Vec<TargetMatch>> {
    let plain =
        |target: &Target| (*target == Target::from(target.criteria.clone())).then(|| target.criteria.clone());
    let targets: Vec<_> = ordinary_targets(spec).map(plain).collect::<Option<_>>()?;
    (spec.target_restrictions.is_empty() || spec.target_restrictions == targets).then_some(targets)
}

/// Replaces a bundle's ordinary targets, of which there must be at least one, and keeps its customizations.
pub fn retarget(spec: &mut BundleSpec, targets: Vec<TargetMatch>) {
    spec.targets.truncate(customizations(spec));
    append_targets(spec, targets);
}

/// What a version of a bundle is, besides its files: all that says what a cluster gets, and not whether or when,
/// nor how that is guarded or enforced.
pub fn definition(spec: &BundleSpec) -> BundleSpec {
    let mut definition = BundleSpec { paused: false, rollout_strategy: None, ..spec.clone() };
    (definition.options.keep_resources, definition.options.correct_drift) = (None, None);
    definition.options.force_sync_generation = 0;
    if given_targets(spec).is_some() {
        retarget(
            &mut definition,
            vec![TargetMatch { cluster_selector: Some(Default::default()), ..Default::default() }],
        );
    }
    definition
}

/// Restrictions only serve to tell customizations from targets, so a bundle without any gets none.
pub(crate) fn append_targets(spec: &mut BundleSpec, targets: Vec<TargetMatch>) {
    spec.target_restrictions = if spec.targets.is_empty() { Vec::new() } else { targets.clone() };
    spec.targets.extend(targets.into_iter().map(Target::from));
}

/// Whether an edit of the targets alone has pushed one of them among the customizations.
pub fn demotes_a_target(old: &BundleSpec, new: &BundleSpec) -> bool {
    let is_demoted = |target: &Target| {
        new.targets.contains(target) && !ordinary_targets(new).any(|other| other.criteria == target.criteria)
    };
    old.target_restrictions == new.target_restrictions && ordinary_targets(old).any(is_demoted)
}

pub fn choose(spec: &BundleSpec, cluster: &Candidate<'_>) -> Option<Choice> {
    let restrictions = &spec.target_restrictions;
    if !restrictions.is_empty() && !restrictions.iter().any(|restriction| cluster.matches(restriction)) {
        return None;
    }
    let ordinary = ordinary_targets(spec).find(|target| cluster.matches(&target.criteria))?;
    let choice = Choice::regardless(spec, cluster);
    let is_vetoed = choice.targets(spec).chain([ordinary]).any(|target| target.do_not_deploy);
    (!is_vetoed).then_some(choice)
}

/// Whether an entry with `doNotDeploy` matches the cluster.
pub fn is_vetoed(spec: &BundleSpec, cluster: &Candidate<'_>) -> bool {
    spec.targets.iter().any(|target| target.do_not_deploy && cluster.matches(&target.criteria))
}

impl<'a> Candidate<'a> {
    /// `groups` are those of the cluster's namespace.
    pub fn among(
        name: &'a str,
        labels: &'a StringMap,
        groups: impl IntoIterator<Item = &'a ClusterGroup>,
    ) -> Self {
        let own = groups
            .into_iter()
            .filter(|group| group.spec.selector.as_ref().is_some_and(|selector| selector.matches(labels)));
        Self {
            name,
            labels,
            groups: own.map(|group| (group.metadata.name.as_str(), &group.metadata.labels)).collect(),
        }
    }

    /// The places of those that it is in. Each costs memory for every cluster, so only the first few count.
    pub fn partitions(&self, listed: &[Partition]) -> Vec<usize> {
        listed
            .iter()
            .enumerate()
            .filter(|(_, partition)| self.matches(&partition.criteria))
            .map(|(place, _)| place)
            .take(MAX_OVERLAP)
            .collect()
    }

    pub fn matches(&self, entry: &TargetMatch) -> bool {
        let TargetMatch { name: _, cluster_name, cluster_selector, cluster_group, cluster_group_selector } =
            entry;
        let fits_group = |(name, labels): (&str, &StringMap)| {
            (cluster_group.is_empty() || name == cluster_group)
                && cluster_group_selector.as_ref().is_none_or(|selector| selector.matches(labels))
        };
        !entry.has_no_criteria()
            && (cluster_name.is_empty() || self.name == cluster_name || self.labels.get(labels::DISPLAY_NAME) == Some(cluster_name))
            && cluster_selector.as_ref().is_none_or(|selector| selector.matches(self.labels))
            // As under Fleet, a cluster in no group counts as being in one without name or labels.
            && if self.groups.is_empty() { fits_group(("", &StringMap::new())) } else { self.groups.iter().copied().any(fits_group) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn chosen(spec: Value, groups: Value) -> Option<usize> {
        let labels = from_value(json!({"env": "prod", labels::DISPLAY_NAME: "oslo"})).unwrap();
        let groups: Vec<(String, StringMap)> = from_value(groups).unwrap();
        let groups = groups.iter().map(|(name, labels)| (name.as_str(), labels)).collect();
        choose(&from_value(spec).unwrap(), &Candidate { name: "c1", labels: &labels, groups })
            .map(|choice| choice.0[0])
    }

    #[test]
    fn all_criteria_of_an_entry_must_hold() {
        let groups = json!([["north", {"tier": "a"}], ["shops", {"tier": "b"}]]);
        let tier = |tier: &str| json!({"matchLabels": {"tier": tier}});
        for (target, expected) in [
            (json!({"name": "no criteria"}), false),
            (json!({"clusterSelector": {}}), true),
            (json!({"clusterName": "c1"}), true),
            (json!({"clusterName": "oslo"}), true),
            (json!({"clusterName": "oslo", "clusterSelector": {"matchLabels": {"env": "dev"}}}), false),
            (json!({"clusterGroup": "shops"}), true),
            (json!({"clusterGroup": "south"}), false),
            (json!({"clusterGroup": "shops", "clusterGroupSelector": tier("b")}), true),
            (json!({"clusterGroup": "shops", "clusterGroupSelector": tier("a")}), false),
        ] {
            assert_eq!(chosen(json!({"targets": [target]}), groups.clone()).is_some(), expected, "{target}");
        }
    }

    #[test]
    fn all_matches_merges_every_matching_customization_in_order() {
        let me = |more: &str| json!({"clusterName": "c1", "namespace": more, "yaml": {"overlays": [more]}});
        let cluster = Candidate { name: "c1", labels: &StringMap::new(), groups: Vec::new() };
        let options = |mode: &str, last: Value| {
            let targets =
                json!([me("a"), {"clusterName": "c2", "namespace": "no"}, last, {"clusterSelector": {}}]);
            let spec = json!({"targetCustomizationMode": mode, "targets": targets, "targetRestrictions": [{"clusterSelector": {}}]});
            let spec = from_value(spec).unwrap();
            choose(&spec, &cluster).map(|choice| json!(choice.options(&spec)))
        };
        assert_eq!(
            options("AllMatches", me("b")),
            Some(json!({"namespace": "b", "yaml": {"overlays": ["a", "b"]}}))
        );
        let veto = json!({"clusterName": "c1", "doNotDeploy": true});
        assert_eq!(
            options("FirstMatch", veto.clone()),
            Some(json!({"namespace": "a", "yaml": {"overlays": ["a"]}}))
        );
        assert_eq!(options("AllMatches", veto), None);
    }

    #[test]
    fn a_cluster_in_no_group_matches_a_negative_group_selector() {
        let spec = json!({"targets": [{"clusterGroupSelector": {"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}}]});
        assert_eq!(chosen(spec.clone(), json!([])), Some(0));
        assert_eq!(chosen(spec, json!([["north", {"tier": "a"}]])), None);
    }

    #[test]
    fn customizations_shape_a_deployment_but_select_no_cluster() {
        let (me, other) = (json!({"clusterName": "c1"}), json!({"clusterName": "c2"}));
        let veto = json!({"clusterName": "c1", "doNotDeploy": true});
        let choice = |targets: Value, restrictions: Value| {
            chosen(json!({"targets": targets, "targetRestrictions": restrictions}), json!([]))
        };
        assert_eq!(choice(json!([me, other]), json!([other])), None);
        assert_eq!(choice(json!([me, other]), json!([])), Some(0));
        assert_eq!(choice(json!([other, me, me]), json!([me])), Some(1));
        assert_eq!(choice(json!([veto, me]), json!([me])), None);
    }
}
