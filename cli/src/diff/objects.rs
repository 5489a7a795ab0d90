//! Compares two renders, with the values of Secrets and the cluster's `templateValues` masked.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_crds::DeploymentOptions;
use pinnace_render::{Leave, Object, ObjectKey, Role};
use serde::Serialize;
use serde_json::Value;

use super::mask::Mask;

/// A shorter value is masked in its Secret alone, since it would turn up by chance elsewhere.
const SHORTEST_TRACED: usize = 6;
const SECRET_PARTS: [&str; 2] = ["data", "stringData"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectChange {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// `add`, `alter`, `remove`, or `keep` for one that is dropped and not deleted.
    pub change: &'static str,
    pub note: &'static str,
    /// Unified, without the names of files.
    pub diff: String,
}

fn unified(before: Option<&Value>, after: Option<&Value>) -> String {
    let [before, after] = [before, after].map(|value| value.map(pinnace_yaml::write).unwrap_or_default());
    let diff =
        similar::TextDiff::configure().timeout(std::time::Duration::from_secs(5)).diff_lines(&before, &after);
    diff.unified_diff().to_string()
}

pub fn compare_options(before: &DeploymentOptions, after: &DeploymentOptions) -> String {
    let [before, after] = [before, after].map(|options| {
        let mut options = options.clone();
        options.helm.values.0.clear();
        options.hide_imported_values();
        (options.helm.repo, options.helm.chart) =
            (pinnace_bundle::shown(&options.helm.repo), pinnace_bundle::shown(&options.helm.chart));
        serde_json::to_value(options)
            .ok()
            .filter(|value| value.as_object().is_some_and(|fields| !fields.is_empty()))
    });
    unified(before.as_ref(), after.as_ref())
}

fn is_secret(object: &Object) -> bool {
    object.id.kind == "Secret" && object.id.api_version == "v1"
}

/// Each in plain and in base64.
fn secrets(objects: &[Object]) -> Vec<String> {
    let maps = objects
        .iter()
        .filter(|object| is_secret(object))
        .flat_map(|object| SECRET_PARTS.map(|part| (part, object.value[part].as_object())));
    let texts = maps.flat_map(|(part, map)| {
        map.into_iter().flat_map(|map| map.values()).filter_map(Value::as_str).map(move |text| (part, text))
    });
    let plain = texts.filter_map(|(part, text)| {
        if part == "data" {
            // Kustomize breaks base64 into lines.
            String::from_utf8(BASE64_STANDARD.decode(text.replace(['\n', '\r'], "")).ok()?).ok()
        } else {
            Some(text.into())
        }
    });
    let traced = plain.filter(|text| text.trim().len() >= SHORTEST_TRACED);
    traced.flat_map(|text| [BASE64_STANDARD.encode(&text), text.trim().into()]).collect()
}

fn mask(side: &str, is_same: bool) -> String {
    if is_same { "***".into() } else { format!("*** ({side})") }
}

/// A chart often puts a password into a URL or a variable too.
fn trace(value: &mut Value, masks: &[(&String, String)]) {
    match value {
        Value::String(text) => {
            for (secret, mask) in masks {
                if text.contains(*secret) {
                    *text = text.replace(*secret, mask);
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| trace(item, masks)),
        Value::Object(fields) => {
            // A Secret may hold the name of a database or a user, which many an object is named for too.
            let is_name =
                |key: &str| ["name", "namespace", "labels", "matchLabels", "selector"].contains(&key);
            fields.iter_mut().filter(|(key, _)| !is_name(key)).for_each(|(_, field)| trace(field, masks));
        }
        _ => {}
    }
}

fn masked(object: &Object, other: Option<&Object>, side: &str, masks: &[(&String, String)]) -> Value {
    let mut value = object.value.clone();
    trace(&mut value, masks);
    for part in SECRET_PARTS.into_iter().filter(|part| is_secret(object) && !object.value[part].is_null()) {
        let hide = |own: &Value, others: Option<&Value>| {
            Value::from(mask(side, others.is_none_or(|others| others.is_null() || others == own)))
        };
        value[part] = match object.value[part].as_object() {
            Some(map) => map
                .iter()
                .map(|(key, own)| (key.clone(), hide(own, other.map(|other| &other.value[part][key]))))
                .collect(),
            None => hide(&object.value[part], other.map(|other| &other.value[part])),
        };
    }
    // It has a copy of the values that some earlier version had.
    value
        .pointer_mut("/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration")
        .filter(|_| is_secret(object))
        .map(|copy| std::mem::replace(copy, "***".into()));
    value
}

/// Why an agent would leave it in place.
fn why_kept(object: &Object, options: &DeploymentOptions, is_removal: bool) -> Option<&'static str> {
    let leave = Leave {
        anything: !is_removal || options.keep_resources != Some(true),
        data: options.delete_data_resources == Some(true),
        crds: options.delete_crd_resources == Some(true),
    };
    match &object.role {
        Role::Prerequisite => Some("it is from the chart's crds/"),
        Role::Hook(_) => None,
        Role::Managed => pinnace_render::reason_to_keep(&object.id, &object.value, leave),
    }
}

/// `options` are those that decide what is deleted.
pub fn compare(
    before: Vec<Object>,
    after: Vec<Object>,
    options: &DeploymentOptions,
    is_removal: bool,
    cluster_values: Mask,
) -> Vec<ObjectChange> {
    let (old, new) = (secrets(&before), secrets(&after));
    let printed = cluster_values.and_if_encoded([&old[..], &new[..]].concat());
    let mut masks = Vec::from_iter([(&old, &new, "before"), (&new, &old, "after")].into_iter().flat_map(
        |(own, others, side)| {
            own.iter().map(move |secret| (secret, mask(side, others.is_empty() || others.contains(secret))))
        },
    ));
    // One may be part of another.
    masks.sort_by_key(|(secret, _)| std::cmp::Reverse(secret.len()));
    let mut pairs = BTreeMap::<_, (Option<&Object>, Option<&Object>)>::new();
    before.iter().for_each(|object| pairs.entry(ObjectKey::of(&object.id)).or_default().0 = Some(object));
    after.iter().for_each(|object| pairs.entry(ObjectKey::of(&object.id)).or_default().1 = Some(object));
    let changes = pairs
        .into_values()
        .filter(|(old, new)| old.map(|old| &old.value) != new.map(|new| &new.value))
        .filter_map(|(old, new)| {
            let object = new.or(old)?;
            let kept = old.filter(|_| new.is_none()).and_then(|old| why_kept(old, options, is_removal));
            let change = match (old, new) {
                _ if kept.is_some() => "keep",
                (None, _) => "add",
                (_, None) => "remove",
                _ => "alter",
            };
            let sides = [(old, new, "before"), (new, old, "after")];
            let [was, is] = sides.map(|(own, other, side)| {
                own.filter(|_| kept.is_none()).map(|own| masked(own, other, side, &masks))
            });
            let note = kept.unwrap_or(if matches!(object.role, Role::Hook(_)) { "it is a hook" } else { "" });
            let id = object.id.clone();
            Some(ObjectChange {
                kind: id.kind,
                namespace: printed.hide(&id.namespace),
                name: printed.hide(&id.name),
                change,
                note,
                diff: printed.hide(&unified(was.as_ref(), is.as_ref())),
            })
        });
    let (mut changes, own) = (Vec::from_iter(changes), options.release_namespace());
    let takes_namespace = is_removal
        && options.keep_resources != Some(true)
        && [options.delete_namespace, options.delete_data_resources] == [Some(true); 2];
    if takes_namespace && changes.iter().all(|change| change.kind != "Namespace" || change.name != own) {
        let (kind, note) = (
            "Namespace".into(),
            "with all in it, if it was created for the bundle, as deleteNamespace is set",
        );
        changes.push(ObjectChange {
            kind,
            namespace: String::new(),
            name: own.into(),
            change: "remove",
            note,
            diff: String::new(),
        });
    }
    changes
}
