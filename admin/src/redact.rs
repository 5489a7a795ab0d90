//! Takes out of an object what a viewer must not see.

use pinnace_crds::labels;
use serde_json::{Map, Value};

/// Tools keep whole copies of an object in annotations, and templates read a Cluster's.
fn is_harmless(annotation: &str) -> bool {
    ["pinnace/", "fleet.cattle.io/"].iter().any(|prefix| annotation.starts_with(prefix))
        && annotation != labels::VALUES_FILES
}

/// These keys mean the same wherever they are in a spec or a status. `patch` is what drift has changed.
fn prune(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(prune),
        Value::Object(fields) => {
            if let Some(Value::Object(helm)) = fields.get_mut("helm") {
                helm.remove("values");
            }
            fields.retain(|key, _| !["templateValues", "agentEnvVars", "patch"].contains(&key.as_str()));
            for (key, field) in fields {
                match (key.as_str(), field) {
                    ("repo" | "chart", Value::String(url)) => *url = pinnace_bundle::shown(url),
                    ("imports" | "exports", Value::Array(entries)) => {
                        for entry in entries.iter_mut().filter_map(Value::as_object_mut) {
                            entry.retain(|key, _| !["value", "default"].contains(&key.as_str()));
                            entry
                                .get_mut("from")
                                .and_then(Value::as_object_mut)
                                .map(|from| from.remove("value"));
                        }
                    }
                    (key, _) if key.ends_with("Labels") => {}
                    (_, field) => prune(field),
                }
            }
        }
        _ => {}
    }
}

pub(crate) fn redact(object: &mut Value) {
    object.pointer_mut("/spec").and_then(Value::as_object_mut).map(|spec| spec.remove("resources"));
    for part in ["spec", "status"] {
        object.get_mut(part).map(prune);
    }
    let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_else(Map::new);
    annotations.retain(|key, _| is_harmless(key));
    annotations.insert(labels::REDACTED.into(), "true".into());
    object["metadata"]["annotations"] = annotations.into();
}
