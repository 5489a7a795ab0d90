//! Edits a stored release so that `helm uninstall` leaves objects in place, and undoes that edit.
//!
//! Helm goes by `helm.sh/resource-policy` in the stored manifest alone, so an annotation on the live object
//! would not do.

use pinnace_crds::ObjectRef;
use serde_json::Value;

const POLICY: &str = "helm.sh/resource-policy";
/// Starts each document that was edited, so that a chart's own annotation is told from ours.
const MARK: &str =
    "# Pinnace has added helm.sh/resource-policy, so that helm uninstall leaves this object.\n";
/// Helm runs no hook for an event that it does not know.
const DISABLED: &str = "pinnace/";

/// Delete hooks are disabled too, since they may wipe the data. Returns whether anything has changed.
pub(super) fn prevent(release: &mut Value, is_kept: impl Fn(&ObjectRef) -> bool) -> bool {
    let has_changed = edit_documents(release, |document| {
        let mut object = parse(document)?;
        let mut members = std::iter::once(&object).chain(object["items"].as_array().into_iter().flatten());
        if !members.any(|member| is_kept(&id_of(member)))
            || object["metadata"]["annotations"][POLICY] == "keep"
        {
            return None;
        }

        let annotations = child(child(&mut object, "metadata")?, "annotations")?;
        annotations.as_object_mut()?.insert(POLICY.into(), "keep".into());
        Some(format!("{MARK}{}", rewrite(document, &object)))
    });

    if has_changed {
        for event in
            hook_events(release).filter(|event| matches!(event.as_str(), "pre-delete" | "post-delete"))
        {
            event.insert_str(0, DISABLED);
        }
    }
    has_changed
}

/// Returns whether anything has changed.
pub(super) fn allow(release: &mut Value) -> bool {
    for event in hook_events(release) {
        *event = event.trim_start_matches(DISABLED).into();
    }

    edit_documents(release, |document| {
        let document = document.strip_prefix(MARK)?;
        let mut object = parse(document)?;

        let metadata = object.get_mut("metadata")?.as_object_mut()?;
        let annotations = metadata.get_mut("annotations")?.as_object_mut()?;
        annotations.remove(POLICY);
        if annotations.is_empty() {
            metadata.remove("annotations");
        }
        Some(rewrite(document, &object))
    })
}

/// `edit` returns None for a document that stays as it is.
fn edit_documents(release: &mut Value, edit: impl Fn(&str) -> Option<String>) -> bool {
    let Some(Value::String(manifest)) = release.get_mut("manifest") else { return false };
    let mut edited = String::new();
    let mut document = String::new();

    for line in manifest.split_inclusive('\n') {
        if line.starts_with("---") {
            edited += &edit(&document).unwrap_or(document);
            edited += line;
            document = String::new();
        } else {
            document += line;
        }
    }
    edited += &edit(&document).unwrap_or(document);

    std::mem::replace(manifest, edited) != *manifest
}

fn parse(document: &str) -> Option<Value> {
    let end = if document.ends_with('\n') { "" } else { "\n" };
    let first = pinnace_yaml::read(format!("{document}{end}").as_bytes()).ok()?.into_iter().next()?;
    Some(first.value)
}

/// The comments at the top stay, since they name the template.
fn rewrite(document: &str, object: &Value) -> String {
    let comments: String = document.split_inclusive('\n').take_while(|line| line.starts_with('#')).collect();
    comments + &pinnace_yaml::write(object)
}

/// A map's entry, which is made an empty map if it is missing.
fn child<'a>(map: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    let child = map.as_object_mut()?.entry(key).or_insert(Value::Null);
    if child.is_null() {
        *child = Value::Object(Default::default());
    }
    Some(child)
}

fn id_of(object: &Value) -> ObjectRef {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    ObjectRef {
        api_version: text(&object["apiVersion"]),
        kind: text(&object["kind"]),
        namespace: text(&object["metadata"]["namespace"]),
        name: text(&object["metadata"]["name"]),
    }
}

fn hook_events(release: &mut Value) -> impl Iterator<Item = &mut String> {
    let hooks = release.get_mut("hooks").and_then(Value::as_array_mut).into_iter().flatten();
    let events = hooks.filter_map(|hook| hook.get_mut("events")?.as_array_mut()).flatten();

    events.filter_map(|event| match event {
        Value::String(name) => Some(name),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const MANIFEST: &str = "---
# Source: db/templates/claim.yaml
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}
---
# Source: db/templates/empty.yaml
---
kind: Secret
metadata:
  name: pinned
  annotations: {helm.sh/resource-policy: keep}
---
kind: List
items: [{kind: ConfigMap, metadata: {name: listed}, data: {mode: '0644', text: \"a\\n---\\nb\\n\"}}]
metadata: {}
---
kind: ConfigMap
metadata: {name: theirs}
";

    fn objects(release: &Value) -> Vec<Value> {
        let documents = pinnace_yaml::read(release["manifest"].as_str().unwrap().as_bytes()).unwrap();
        documents.into_iter().map(|document| document.value).collect()
    }

    #[test]
    fn only_the_named_objects_are_kept_and_the_edit_can_be_undone() {
        let original = json!({"manifest": MANIFEST, "hooks": [{"events": ["pre-install", "pre-delete"]}]});
        let is_kept = |id: &ObjectRef| id.name != "theirs";
        let mut release = original.clone();

        assert!(prevent(&mut release, is_kept));
        assert!(!prevent(&mut release, is_kept));
        let has_policy = |object: &Value| object["metadata"]["annotations"][POLICY] == "keep";
        assert_eq!(Vec::from_iter(objects(&release).iter().map(has_policy)), [true, true, true, false]);
        assert_eq!(release["hooks"][0]["events"], json!(["pre-install", "pinnace/pre-delete"]));

        assert!(allow(&mut release));
        assert!(!allow(&mut release));
        assert_eq!(objects(&release), objects(&original));
        assert_eq!(release["hooks"], original["hooks"]);
    }
}
