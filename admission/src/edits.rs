//! The words for an edit, in the audit log.

use pinnace_crds::labels::{APPLIED_SAFEGUARDS, MIRRORED, VALUES_FILES};
use serde_json::Value;

/// The paths that differ. Only labels and switches show their values, and a Cluster's `templateValues` never do.
pub fn edits(old: &Value, new: &Value) -> String {
    fn compare(path: &[&str], old: &Value, new: &Value, found: &mut Vec<String>) {
        let is_cluster_value = path.starts_with(&["spec", "templateValues"]);
        let is_opaque =
            !is_cluster_value && path.last().is_some_and(|key| ["values", "templateValues"].contains(key));
        match (path, old, new) {
            _ if old == new => {}
            (["status" | "apiVersion" | "kind"], ..) => {}
            (["metadata", key], ..) if !["labels", "annotations"].contains(key) => {}
            (["metadata", "annotations", key], ..)
                if key.starts_with("kubectl.kubernetes.io/")
                    || [VALUES_FILES, APPLIED_SAFEGUARDS, MIRRORED].contains(key) => {}
            (["metadata", "labels", key], ..) => found.push(match (old.as_str(), new.as_str()) {
                (Some(old), Some(new)) => format!("label {key}={new} (was {old})"),
                (_, Some(new)) => format!("label {key}={new}"),
                (old, None) => format!("label {key} removed (was {})", old.unwrap_or_default()),
            }),
            (_, Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) if !is_opaque => {
                let keys = std::collections::BTreeSet::from_iter(
                    [old, new].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys()),
                );
                keys.into_iter()
                    .for_each(|key| compare(&[path, &[key]].concat(), &old[key], &new[key], found));
            }
            (_, _, Value::Bool(switch)) if !is_cluster_value => {
                found.push(format!("{}={switch}", path.join(".")))
            }
            (_, _, Value::Null) => found.push(format!("{} removed", path.join("."))),
            _ => found.push(path.join(".")),
        }
    }
    let mut found = Vec::new();
    compare(&[], old, new, &mut found);
    found.join(", ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_edit_is_told_by_its_paths_and_without_its_values() {
        let old = json!({"metadata": {"generation": 1, "labels": {"env": "dev", "a": "b"}}, "spec": {"namespace": "x", "helm": {"values": {"pin": 1}}}, "status": 1});
        let new = json!({"metadata": {"generation": 2, "labels": {"env": "prod"}}, "spec": {"paused": true, "helm": {"values": {"pin": 2}}}, "data": {"key": "c2VjcmV0"}});
        assert_eq!(
            edits(&old, &new),
            "data.key, label a removed (was b), label env=prod (was dev), spec.helm.values, spec.namespace removed, spec.paused=true"
        );
    }

    #[test]
    fn a_clusters_values_are_told_by_their_keys() {
        let old = json!({"spec": {"templateValues": {"same": 1, "pin": "1234", "gone": 1}}});
        let new = json!({"spec": {"templateValues": {"same": 1, "pin": "9876", "till": {"open": true}}}});
        assert_eq!(
            edits(&old, &new),
            "spec.templateValues.gone removed, spec.templateValues.pin, spec.templateValues.till.open"
        );
    }
}
