//! Lays a target's options over a bundle's.

use pinnace_crds::{AnyObject, DeploymentOptions, HelmOptions, ValuesFrom};
use serde_json::{Map, Value};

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
    merged.namespace_labels.extend(target.namespace_labels);
    merged.namespace_annotations.extend(target.namespace_annotations);
    merged.yaml.overlays.extend(target.yaml.overlays);
    merged.ignore.conditions.extend(target.ignore.conditions);
    append_by_key(&mut merged.diff.compare_patches, target.diff.compare_patches, |patch| {
        [&patch.api_version, &patch.kind, &patch.namespace, &patch.name].map(String::clone)
    });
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
    append_by_key(&mut merged.values_from, target.values_from, ValuesFrom::clone);
    let AnyObject(values) = target.values;
    merge_values(&mut merged.values.0, values);
}

/// Recurses only where both sides are maps. Lists, scalars and nulls replace.
fn merge_values(base: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(base)), Value::Object(over)) => merge_values(base, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

fn set<T: Default + PartialEq>(field: &mut T, value: T) {
    if value != T::default() {
        *field = value;
    }
}

/// An entry replaces the one with its key, in place, and is appended if there is none.
fn append_by_key<T, K: PartialEq>(list: &mut Vec<T>, entries: Vec<T>, key: impl Fn(&T) -> K) {
    for entry in entries {
        match list.iter_mut().find(|old| key(old) == key(&entry)) {
            Some(old) => *old = entry,
            None => list.push(entry),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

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
