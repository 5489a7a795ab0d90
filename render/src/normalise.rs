//! Rewrites what a plain create accepts into what server-side apply accepts and can keep track of.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::{Error, Object, kinds};

/// What the server fills in, as found in the output of `kubectl get`.
const SERVER_METADATA: &[&str] = &[
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

pub(crate) fn normalise(object: &mut Object, warnings: &mut Vec<String>) -> Result<(), Error> {
    let invalid = |message: String| Error::Invalid(format!("{}: {message}", object.source));
    let (group, kind, value) = (object.id.group(), object.id.kind.as_str(), &mut object.value);
    remove(value, "", "status");
    SERVER_METADATA.iter().for_each(|key| remove(value, "/metadata", key));
    remove(value, "/metadata/annotations", "kubectl.kubernetes.io/last-applied-configuration");
    for key in ["labels", "annotations"] {
        check_strings(&value["metadata"][key], &format!("metadata.{key}")).map_err(invalid)?;
    }
    match (group, kind) {
        ("", "Secret") => fold_string_data(value).map_err(invalid)?,
        // A controller writes the rules of an aggregated role.
        ("rbac.authorization.k8s.io", "ClusterRole") if value["aggregationRule"].is_object() => {
            remove(value, "", "rules")
        }
        ("admissionregistration.k8s.io", _) => {
            for webhook in value.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
                drop_blank_ca(webhook, "/clientConfig");
            }
        }
        // In a dump, these tie the Job to the UID that it had.
        ("batch", "Job") if value["spec"]["manualSelector"] != true => {
            remove(value, "/spec", "selector");
            for labels in ["/metadata/labels", "/spec/template/metadata/labels"] {
                ["controller-uid", "batch.kubernetes.io/controller-uid"]
                    .iter()
                    .for_each(|key| remove(value, labels, key));
            }
        }
        ("apiregistration.k8s.io", "APIService") => drop_blank_ca(value, "/spec"),
        ("apiextensions.k8s.io", _) => drop_blank_ca(value, "/spec/conversion/webhook/clientConfig"),
        _ => {}
    }
    // In a custom resource a null may mean something, so only the server can say which must go.
    if !kinds::is_built_in(group) {
        drop_blanks(&mut value["metadata"], "metadata");
        return Ok(());
    }
    drop_blanks(value, "");
    let pod = ["/spec/jobTemplate/spec/template/spec", "/spec/template/spec", "/template/spec", "/spec"]
        .into_iter()
        .find(|at| value.pointer(at).is_some());
    if let Some(pod) = pod.and_then(|at| value.pointer_mut(at)) {
        drop_duplicates(pod, &mut |what| {
            warnings.push(format!("{}: {} lists {what}", object.source, object.id))
        });
    }
    Ok(())
}

fn remove(value: &mut Value, parent: &str, key: &str) {
    value.pointer_mut(parent).and_then(Value::as_object_mut).map(|parent| parent.remove(key));
}

fn check_strings(map: &Value, path: &str) -> Result<(), String> {
    match map {
        Value::Null => Ok(()),
        Value::Object(map) => match map.iter().find(|(_, value)| !value.is_string() && !value.is_null()) {
            Some((key, _)) => Err(format!("{path}.{key} must be a string; quote it")),
            None => Ok(()),
        },
        _ => Err(format!("{path} must be a map")),
    }
}

/// With `stringData` we would own nothing under `data`, and miss every edit.
fn fold_string_data(secret: &mut Value) -> Result<(), String> {
    check_strings(&secret["data"], "data")?;
    check_strings(&secret["stringData"], "stringData")?;
    if let Some(Value::Object(plain)) = secret.as_object_mut().and_then(|secret| secret.remove("stringData"))
    {
        for (key, text) in plain {
            secret["data"][key] = BASE64_STANDARD.encode(text.as_str().unwrap_or_default()).into();
        }
    }
    Ok(())
}

/// A blank CA is a placeholder that a controller fills in. `Cg==` is a lone newline.
fn drop_blank_ca(value: &mut Value, parent: &str) {
    if value.pointer(parent).is_some_and(|parent| matches!(parent["caBundle"].as_str(), Some("" | "Cg=="))) {
        remove(value, parent, "caBundle");
    }
}

/// Drops nulls, and empty labels and annotations, which would look like drift for ever.
fn drop_blanks(value: &mut Value, key: &str) {
    match value {
        Value::Array(items) => {
            if matches!(key, "args" | "command") {
                items.iter_mut().filter(|item| item.is_null()).for_each(|item| *item = "".into());
            }
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(|item| drop_blanks(item, ""));
        }
        Value::Object(map) => map.retain(|name, child| {
            // In a map of strings, a plain create reads a null as an empty string.
            let holds_strings = matches!(
                key,
                "data" | "labels" | "annotations" | "matchLabels" | "nodeSelector" | "selector"
            );
            if child.is_null()
                && holds_strings
                && !matches!(name.as_str(), "matchLabels" | "matchExpressions")
            {
                *child = "".into();
            }
            drop_blanks(child, name);
            let is_empty_metadata = matches!(name.as_str(), "labels" | "annotations")
                && child.as_object().is_some_and(Map::is_empty);
            !child.is_null() && !is_empty_metadata
        }),
        _ => {}
    }
}

fn drop_duplicates(pod: &mut Value, warn: &mut dyn FnMut(String)) {
    dedup(
        pod,
        "imagePullSecrets",
        |secret| secret["name"].clone(),
        |_, secret| warn(format!("the pull secret {} twice; one is used", secret["name"])),
    );
    dedup(
        pod,
        "hostAliases",
        |alias| alias["ip"].clone(),
        |first, again| {
            warn(format!("the host alias {} twice; they are joined", again["ip"]));
            if let (Some(names), Some(more)) =
                (first.get_mut("hostnames").and_then(Value::as_array_mut), again["hostnames"].as_array())
            {
                names.extend(more.iter().cloned());
            }
        },
    );
    for list in ["containers", "initContainers"] {
        for container in pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            let port_key =
                |port: &Value| json!([port["containerPort"], port["protocol"].as_str().unwrap_or("TCP")]);
            dedup(container, "ports", port_key, |_, port| {
                warn(format!("the port {} twice; the first is used", port["containerPort"]))
            });
            if let Some(variables) = container.get_mut("env").and_then(Value::as_array_mut) {
                dedup_env(variables, warn);
            }
        }
    }
}

/// Keeps the first entry of each key, and shows it each later one.
fn dedup(
    parent: &mut Value,
    list: &str,
    key: impl Fn(&Value) -> Value,
    mut again: impl FnMut(&mut Value, &Value),
) {
    let Some(items) = parent.get_mut(list).and_then(Value::as_array_mut) else { return };
    for item in std::mem::take(items) {
        match items.iter_mut().find(|first| key(first) == key(&item)) {
            Some(first) => again(first, &item),
            None => items.push(item),
        }
    }
}

/// A container sees the last value of a variable. That goes in the first one's place only where a
/// variable in between refers to it, since `$(NAME)` sees only earlier entries.
fn dedup_env(variables: &mut Vec<Value>, warn: &mut dyn FnMut(String)) {
    for variable in std::mem::take(variables) {
        let Some(first) = variables.iter().position(|earlier| earlier["name"] == variable["name"]) else {
            variables.push(variable);
            continue;
        };
        warn(format!("the variable {} twice; the last value is used", variable["name"]));
        variables.remove(first);
        let reference = format!("$({})", variable["name"].as_str().unwrap_or_default());
        let is_needed = variables
            .iter()
            .skip(first)
            .any(|later| later["value"].as_str().is_some_and(|text| text.contains(&reference)));
        variables.insert(if is_needed { first } else { variables.len() }, variable);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalised(api_version: &str, kind: &str, mut value: Value) -> (Value, Vec<String>) {
        (value["apiVersion"], value["kind"], value["metadata"]["name"]) =
            (api_version.into(), kind.into(), "x".into());
        let (mut object, mut warnings) = (Object::new(value, "f:1".into()).unwrap(), Vec::new());
        normalise(&mut object, &mut warnings).unwrap();
        (object.value, warnings)
    }

    #[test]
    fn string_data_overrides_data() {
        let (secret, _) = normalised(
            "v1",
            "Secret",
            json!({"data": {"a": "b2xk", "b": "a2VwdA=="}, "stringData": {"a": "new"}}),
        );
        assert_eq!(
            (&secret["data"], secret.get("stringData")),
            (&json!({"a": "bmV3", "b": "a2VwdA=="}), None)
        );
    }

    #[test]
    fn a_dump_loses_what_the_server_wrote_but_a_custom_resource_keeps_its_nulls() {
        let dump = json!({"metadata": {"uid": "u", "annotations": {}, "labels": null}, "spec": {"values": null}, "status": {}});
        let (custom, _) = normalised("gateway.networking.k8s.io/v1", "Gateway", dump.clone());
        assert_eq!(
            (&custom["metadata"], &custom["spec"], custom.get("status")),
            (&json!({"name": "x"}), &json!({"values": null}), None)
        );
        assert_eq!(normalised("networking.k8s.io/v1", "Ingress", dump).0["spec"], json!({}));
    }

    #[test]
    fn a_null_among_strings_is_an_empty_string() {
        let spec = json!({"selector": {"matchLabels": {"a": null}, "matchExpressions": null}, "args": ["--name", null]});
        let (read, _) = normalised("apps/v1", "Deployment", json!({"spec": spec}));
        assert_eq!(read["spec"], json!({"selector": {"matchLabels": {"a": ""}}, "args": ["--name", ""]}));
    }

    #[test]
    fn duplicate_variables_resolve_as_the_container_would_see_them() {
        let env = |pairs: &[(&str, &str)]| {
            Value::from_iter(pairs.iter().map(|(name, value)| json!({"name": name, "value": value})))
        };
        let listed = env(&[("A", "1"), ("B", "1"), ("C", "$(B)"), ("A", "$(C)"), ("B", "2")]);
        let (pod, warnings) = normalised("v1", "Pod", json!({"spec": {"containers": [{"env": listed}]}}));
        assert_eq!(pod["spec"]["containers"][0]["env"], env(&[("B", "2"), ("C", "$(B)"), ("A", "$(C)")]));
        assert_eq!(warnings[0], r#"f:1: Pod x lists the variable "A" twice; the last value is used"#);
    }
}
