//! Lays a target's options over a bundle's.

use pinnace_crds::{BundleSpec, DeploymentOptions, HelmOptions, ValuesFrom};

/// The bundle's own options, and each other set that one target makes of them, with that target's index.
///
/// They are made one at a time, since each has a copy of all values.
pub(crate) fn each_variant(spec: &BundleSpec) -> impl Iterator<Item = (Option<usize>, DeploymentOptions)> {
    let mut seen: Vec<&DeploymentOptions> = Vec::new();
    let deployed = spec.targets.iter().enumerate().filter(|(_, target)| !target.do_not_deploy);
    let others = deployed.filter_map(move |(index, target)| {
        if seen.contains(&&target.options) {
            return None;
        }
        seen.push(&target.options);

        let merged = merge(&spec.options, &target.options);
        (merged != spec.options).then_some((Some(index), merged))
    });
    std::iter::once((None, spec.options.clone())).chain(others)
}

/// What the target sets wins, so an explicit `false` switches an option off.
pub fn merge(bundle: &DeploymentOptions, target: &DeploymentOptions) -> DeploymentOptions {
    let mut merged = bundle.clone();
    let target = target.clone();
    set(&mut merged.default_namespace, target.default_namespace);
    set(&mut merged.namespace, target.namespace);
    set(&mut merged.service_account, target.service_account);
    set(&mut merged.kustomize.dir, target.kustomize.dir);
    set(&mut merged.correct_drift, target.correct_drift);
    set(&mut merged.force_sync_generation, target.force_sync_generation.max(0));
    set(&mut merged.keep_resources, target.keep_resources);
    set(&mut merged.delete_crd_resources, target.delete_crd_resources);
    set(&mut merged.delete_data_resources, target.delete_data_resources);
    set(&mut merged.allow_empty, target.allow_empty);
    set(&mut merged.create_namespace, target.create_namespace);
    set(&mut merged.delete_namespace, target.delete_namespace);
    append_by_key(&mut merged.downstream_resources, target.downstream_resources, PartialEq::eq);
    merged.namespace_labels.extend(target.namespace_labels);
    merged.namespace_annotations.extend(target.namespace_annotations);
    merged.yaml.overlays.extend(target.yaml.overlays);
    merged.ignore.conditions.extend(target.ignore.conditions);
    append_by_key(&mut merged.diff.compare_patches, target.diff.compare_patches, |a, b| {
        (&a.api_version, &a.kind, &a.namespace, &a.name) == (&b.api_version, &b.kind, &b.namespace, &b.name)
    });
    append_by_key(&mut merged.exports, target.exports, |a, b| a.name == b.name);
    for import in target.imports {
        let Some(merged) = merged.imports.iter_mut().find(|own| own.name == import.name) else {
            merged.imports.push(import);
            continue;
        };
        set(&mut merged.from, import.from);
        set(&mut merged.schema, import.schema);
        set(&mut merged.default, import.default);
        set(&mut merged.to, import.to);
    }
    merge_helm(&mut merged.helm, target.helm);
    merged
}

fn merge_helm(merged: &mut HelmOptions, target: HelmOptions) {
    set(&mut merged.chart, target.chart);
    set(&mut merged.repo, target.repo);
    set(&mut merged.version, target.version);
    set(&mut merged.release_name, target.release_name);
    set(&mut merged.max_history, target.max_history);
    set(&mut merged.force, target.force);
    set(&mut merged.take_ownership, target.take_ownership);
    set(&mut merged.atomic, target.atomic);
    set(&mut merged.wait_for_jobs, target.wait_for_jobs);
    set(&mut merged.disable_pre_process, target.disable_pre_process);
    set(&mut merged.disable_dns, target.disable_dns);
    set(&mut merged.skip_schema_validation, target.skip_schema_validation);
    // A negative timeout clears the bundle's.
    set(&mut merged.timeout_seconds, target.timeout_seconds);
    merged.timeout_seconds = merged.timeout_seconds.max(0);
    merged.values_files.extend(target.values_files);
    set(&mut merged.disable_dependency_update, target.disable_dependency_update);
    append_by_key(&mut merged.values_from, target.values_from, ValuesFrom::eq);
    merged.template_values.extend(target.template_values);
    merged.values.merge(target.values);
}

fn set<T: Default + PartialEq>(field: &mut T, value: T) {
    if value != T::default() {
        *field = value;
    }
}

/// An entry replaces the one with its key, in place, and is appended if there is none.
fn append_by_key<T>(list: &mut Vec<T>, entries: Vec<T>, same_key: impl Fn(&T, &T) -> bool) {
    for entry in entries {
        match list.iter_mut().find(|old| same_key(old, &entry)) {
            Some(old) => *old = entry,
            None => list.push(entry),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, from_value, json, to_value};

    use super::*;

    fn any_options() -> impl Strategy<Value = DeploymentOptions> {
        let map = |inner: BoxedStrategy<Value>| {
            prop::collection::vec(("[abc]", inner), 0..3).prop_map(Value::from_iter)
        };
        let leaf = prop_oneof![Just(json!(null)), Just(json!([{"a": 1}])), (0..3).prop_map(Value::from)];
        let values = map(leaf.prop_recursive(3, 12, 3, map).boxed());
        let sources = prop::collection::btree_set("[xyz]", 0..3);
        (values, "[ab]?", any::<Option<bool>>(), sources).prop_map(|(values, text, flag, sources)| {
            let sources =
                Value::from_iter(sources.iter().map(|name| json!({"secretKeyRef": {"name": name}})));
            let helm = json!({"values": values, "chart": text, "atomic": flag, "valuesFrom": sources});
            from_value(json!({"namespace": text, "keepResources": flag, "helm": helm})).unwrap()
        })
    }

    /// Each leaf of `over` is in the result, and so is each leaf of `base` that `over` does not cover.
    fn is_laid_over(base: &Value, over: &Value, merged: &Value) -> bool {
        let (Some(base), Some(over), Some(merged)) = (base.as_object(), over.as_object(), merged.as_object())
        else {
            return merged == over;
        };
        base.keys().chain(over.keys()).chain(merged.keys()).all(|key| {
            match (base.get(key), over.get(key), merged.get(key)) {
                (Some(base), Some(over), Some(merged)) => is_laid_over(base, over, merged),
                (base, over, merged) => merged == over.or(base),
            }
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_target_wins_and_nothing_else_is_lost(bundle in any_options(), target in any_options()) {
            let merged = merge(&bundle, &target);
            let values = [&bundle, &target, &merged].map(|options| json!(options.helm.values));
            prop_assert!(is_laid_over(&values[0], &values[1], &values[2]));
            prop_assert_eq!(merged.helm.atomic, target.helm.atomic.or(bundle.helm.atomic));
            prop_assert!(merged.helm.values_from.starts_with(&bundle.helm.values_from));
            prop_assert!(target.helm.values_from.iter().all(|source| merged.helm.values_from.contains(source)));
        }

        #[test]
        fn merging_nothing_or_the_same_again_changes_nothing(bundle in any_options(), target in any_options()) {
            let (merged, nothing) = (merge(&bundle, &target), DeploymentOptions::default());
            prop_assert_eq!(&merge(&merged, &target), &merged);
            prop_assert_eq!(&merge(&bundle, &nothing), &bundle);
            prop_assert_eq!(&merge(&nothing, &target), &target);
        }
    }

    #[test]
    fn each_option_merges_by_its_own_rule() {
        let bundle = json!({
            "defaultNamespace": "kept", "namespace": "old", "keepResources": true,
            "correctDrift": {"enabled": true, "force": true}, "yaml": {"overlays": ["a"]},
            "helm": {"timeoutSeconds": 5, "values": {"map": {"a": 1}, "list": [1]}},
        });
        let target = json!({
            "namespace": "new", "keepResources": false, "correctDrift": {"enabled": false}, "yaml": {"overlays": ["b"]},
            "helm": {"timeoutSeconds": -1, "values": {"map": {"b": null}, "list": [2]}},
        });
        let expected = json!({
            "defaultNamespace": "kept", "namespace": "new", "keepResources": false,
            "correctDrift": {"enabled": false}, "yaml": {"overlays": ["a", "b"]},
            "helm": {"values": {"map": {"a": 1, "b": null}, "list": [2]}},
        });
        assert_eq!(
            to_value(merge(&from_value(bundle).unwrap(), &from_value(target).unwrap())).unwrap(),
            expected
        );
    }
}
