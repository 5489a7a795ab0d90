//! Sets the pod-security labels of `namespaceLabels` before a version's objects are applied.
//!
//! A bundle may tighten its namespace, and change what it has set itself. It never loosens what someone else has set.

use pinnace_render::{POD_SECURITY, Render};
use serde_json::{Map, Value, json};

use super::owned_keys;
use crate::cluster::{Api, ApiError, namespace_ref};
use crate::decide::fields::MANAGER;
use crate::decide::items;
use crate::deployment::prepare::{Failure, Job, Prepared};

/// From the loosest on.
const LEVELS: [&str; 3] = ["privileged", "baseline", "restricted"];

/// Whether `manager` may give the live namespace this label.
pub(super) fn may_set(live: &Value, manager: &str, key: &str, wanted: &Value) -> bool {
    let labels = &live["metadata"]["labels"];
    if !key.starts_with(POD_SECURITY) || labels[key] == *wanted {
        return true;
    }

    let is_free = |key: &str| {
        let owners = items(&live["metadata"]["managedFields"])
            .iter()
            .filter(|entry| owned_keys(entry, "labels").any(|owned| owned == key));
        let owners: Vec<_> = owners.map(|entry| &entry["manager"]).collect();
        labels[key].is_null() || owners == [manager]
    };
    let rank = |level: &Value| LEVELS.iter().position(|known| level == known);

    match key.strip_suffix("-version") {
        // An old version of a level is a looser one.
        Some(mode) => is_free(key) && is_free(mode),
        None => is_free(key) || rank(wanted) > rank(&labels[key]),
    }
}

impl Job {
    /// The version fails if this does, so its objects never deploy without the labels.
    pub(in crate::deployment) async fn secure_namespace(
        &self,
        api: &Api,
        prepared: &Prepared,
        render: &Render,
    ) -> Result<(), Failure> {
        let policy = &prepared.policy;
        let id = namespace_ref(&policy.namespace);
        let labels = policy.namespace_metadata.as_ref().and_then(|metadata| metadata["labels"].as_object());
        let wanted: Vec<_> =
            labels.into_iter().flatten().filter(|(key, _)| key.starts_with(POD_SECURITY)).collect();

        // A declared Namespace carries the labels itself.
        if wanted.is_empty() || render.objects.iter().any(|object| object.id == id) {
            return Ok(());
        }

        let problem = format!("namespaceLabels: cannot set the pod-security labels of {id}");
        let failed = |error: ApiError| Failure::of(&error, format!("{problem}: {}", error.explain(&[])));
        if let Some(namespace) = policy.own_namespace(&self.name) {
            api.ensure_namespace(namespace).await.map_err(failed)?;
        }
        let Some(live) = api.get(&id).await.map_err(failed)? else {
            return Err(Failure::Passing(format!("{problem}, since it does not exist")));
        };

        let manager = format!("{MANAGER}/{}", self.name);
        let mut labels = own_entries(&live, &manager, "labels");
        let mut is_changed = false;
        for (key, value) in wanted.into_iter().filter(|(key, value)| may_set(&live, &manager, key, value)) {
            is_changed |= live["metadata"]["labels"][key] != *value;
            labels.insert(key.clone(), value.clone());
        }
        if !is_changed {
            return Ok(());
        }

        let annotations = own_entries(&live, &manager, "annotations");
        let metadata = json!({"name": id.name, "labels": labels, "annotations": annotations});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        api.apply_as(&manager, &id, &namespace).await.map_err(failed)
    }
}

/// The labels or annotations that `manager` has set. An apply without them would remove them.
fn own_entries(live: &Value, manager: &str, part: &str) -> Map<String, Value> {
    let own = items(&live["metadata"]["managedFields"]).iter().filter(|entry| entry["manager"] == manager);
    let keys = own.flat_map(|entry| owned_keys(entry, part));
    keys.map(|key| (key.to_owned(), live["metadata"][part][key].clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_that_someone_else_has_set_is_never_loosened() {
        let enforce = format!("{POD_SECURITY}enforce");
        let may = |owner: &str, key: &str, wanted: &str| {
            let fields = json!({"f:metadata": {"f:labels": {format!("f:{enforce}"): {}}}});
            let managed = json!([{"manager": owner, "fieldsV1": fields}]);
            let live = json!({"metadata": {"labels": {&enforce: "baseline"}, "managedFields": managed}});
            may_set(&live, "ours", &format!("{POD_SECURITY}{key}"), &json!(wanted))
        };

        assert!(may("kubectl", "enforce", "restricted"));
        assert!(may("kubectl", "warn", "baseline"));
        assert!(may("ours", "enforce", "privileged"));
        assert!(may("ours", "enforce-version", "v1.30"));

        assert!(!may("kubectl", "enforce", "privileged"));
        assert!(!may("kubectl", "enforce-version", "v1.0"));
    }
}
