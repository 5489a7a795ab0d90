//! What `diff.comparePatches` leaves out of drift.
//!
//! An excluded field is still applied with each new version of its object. In between, the declaration
//! takes on the live value there, so that neither a comparison nor the repair of another field touches it.

use pinnace_crds::{ComparePatch, ObjectRef};
use serde_json::{Map, Value};

/// The steps of a JSON pointer.
pub type Pointer = Vec<String>;

fn is_exact(patch: &ComparePatch, id: &ObjectRef) -> bool {
    (&patch.api_version, &patch.kind, &patch.namespace) == (&id.api_version, &id.kind, &id.namespace)
}

/// `jsonPointers` match loosely and `operations` exactly, as under Fleet.
pub fn pointers(patches: &[ComparePatch], id: &ObjectRef) -> Vec<Pointer> {
    let fits = |pattern: &str, text: &str| {
        pattern == text || glob::Pattern::new(pattern).is_ok_and(|glob| glob.matches(text))
    };
    let mut found = Vec::new();
    for patch in patches {
        let is_loose = fits(&patch.kind, &id.kind)
            && fits(patch.api_version.split_once('/').unwrap_or_default().0, id.group())
            && [(&patch.name, &id.name), (&patch.namespace, &id.namespace)]
                .iter()
                .all(|(wanted, own)| wanted.is_empty() || wanted == own);
        found.extend(patch.json_pointers.iter().filter(|_| is_loose));
        // Whatever an operation makes of a place on both sides, the two are then the same there.
        let edits =
            patch.operations.iter().filter(|operation| !matches!(operation.op.as_str(), "ignore" | "test"));
        found.extend(
            edits.filter(|_| is_exact(patch, id) && patch.name == id.name).map(|operation| &operation.path),
        );
    }
    let steps =
        |pointer: &str| pointer.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
    found.into_iter().filter_map(|pointer| pointer.strip_prefix('/')).map(steps).collect()
}

/// `op: ignore`.
pub fn may_be_missing(patches: &[ComparePatch], id: &ObjectRef) -> bool {
    patches.iter().any(|patch| {
        is_exact(patch, id)
            && patch.operations.iter().any(|operation| operation.op == "ignore")
            && (patch.name == id.name
                || regex_lite::Regex::new(&patch.name).is_ok_and(|name| name.is_match(&id.name)))
    })
}

/// The entries that exclude nothing from any of these objects, and so may well be slips.
pub fn idle<'a>(patches: &[ComparePatch], ids: impl Iterator<Item = &'a ObjectRef> + Clone) -> Vec<String> {
    let is_idle = |patch: &ComparePatch| {
        let patch = std::slice::from_ref(patch);
        ids.clone().all(|id| pointers(patch, id).is_empty() && !may_be_missing(patch, id))
    };
    let describe = |patch: &ComparePatch| {
        let hint = if patch.operations.is_empty() {
            ""
        } else {
            "; operations need the exact apiVersion, kind, namespace and name"
        };
        format!(
            "diff.comparePatches: the entry for {} matches no object{hint}",
            format!("{} {}", patch.kind, patch.name).trim()
        )
    };
    patches.iter().filter(|patch| is_idle(patch)).map(describe).collect()
}

/// Gives `declared` the live values wherever applying it, as `preview` shows, would change an excluded place.
/// Returns whether there was any.
pub fn concede(declared: &mut Value, live: &Value, preview: &Value, pointers: &[Pointer]) -> bool {
    if pointers.is_empty() {
        return false;
    }
    let before = declared.clone();
    for pointer in pointers {
        for (key, steps) in pointer
            .split_first()
            .into_iter()
            .filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind" | "status"))
        {
            if let Value::Object(declared) = declared {
                concede_key(declared, key, live, preview, steps);
            }
        }
    }
    // What the server keeps in metadata is not ours to declare, and our own marks are not theirs to exclude.
    if let Some(metadata) = declared.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| {
            matches!(key.as_str(), "labels" | "annotations") || !before["metadata"][key].is_null()
        });
    }
    super::marks::copy(&before, declared);
    before != *declared
}

fn concede_key(
    declared: &mut Map<String, Value>,
    key: &str,
    live: &Value,
    preview: &Value,
    steps: &[String],
) {
    let (live, preview) = (&live[key], &preview[key]);
    if live == preview {
        return;
    }
    let was_declared = declared.contains_key(key);
    let child = declared.entry(key).or_insert(Value::Null);
    concede_value(child, live, preview, steps);
    let is_emptied = child.as_object().is_some_and(Map::is_empty);
    if is_emptied && was_declared && !live.is_null() {
        // Where there is no schema, giving up a map would take others' entries with it.
        *child = live.clone();
    } else if child.is_null() || is_emptied && *live != *child {
        declared.remove(key);
    }
}

fn concede_value(declared: &mut Value, live: &Value, preview: &Value, steps: &[String]) {
    if declared.is_null() && live.is_object() {
        *declared = Map::new().into();
    }
    match (declared, steps.split_first()) {
        (Value::Object(declared), Some((key, steps))) => concede_key(declared, key, live, preview, steps),
        (Value::Object(declared), None) if live.is_object() => {
            for key in [live, preview].into_iter().filter_map(Value::as_object).flat_map(Map::keys) {
                concede_key(declared, key, live, preview, &[]);
            }
        }
        (Value::Array(items), Some((index, steps))) => {
            let Ok(index) = index.parse::<usize>() else { return };
            let (live, preview) = (&live[index], &preview[index]);
            // Others may have added items before ours.
            let by_name =
                items.iter().position(|item| item["name"].is_string() && item["name"] == preview["name"]);
            let place = by_name.or((!preview["name"].is_string()).then_some(index));
            // Ours is gone, and the next has moved up.
            let is_another = live["name"] != preview["name"]
                && live["name"].is_string()
                && items.iter().any(|item| item["name"] == live["name"]);
            match place.filter(|place| *place < items.len()) {
                _ if live == preview => {}
                Some(place) if steps.is_empty() && (live.is_null() || is_another) => {
                    drop(items.remove(place))
                }
                Some(_) if is_another => {}
                Some(place) => items
                    .get_mut(place)
                    .into_iter()
                    .for_each(|item| concede_value(item, live, preview, steps)),
                None => items.extend((steps.is_empty() && preview.is_null()).then(|| live.clone())),
            }
        }
        (declared, None) => *declared = live.clone(),
        (_, Some(_)) => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn each_mechanism_matches_in_its_own_way() {
        let id = ObjectRef {
            api_version: "apps/v1".into(),
            kind: "Deployment".into(),
            namespace: "ns".into(),
            name: "web".into(),
        };
        let (remove, ignore) = (json!([{"op": "remove", "path": "/a~1b"}]), json!([{"op": "ignore"}]));
        for (api_version, namespace, name, expected) in [
            ("apps/v1", "ns", "web", [true, true, true]),
            ("apps/v1", "ns", "", [true, false, true]),
            ("apps/v1", "", "web", [true, false, false]),
            ("a*/v9", "ns", "web", [true, false, false]),
            ("apps/v1", "ns", "^w", [false, false, true]),
            ("v1", "ns", "web", [false, false, false]),
        ] {
            let with = |key: &str, value: &Value| -> [ComparePatch; 1] {
                [from_value(json!({"apiVersion": api_version, "kind": "Deployment", "namespace": namespace, "name": name, key: value})).unwrap()]
            };
            let found = [
                pointers(&with("jsonPointers", &json!(["/a~1b"])), &id) == [["a/b"]],
                pointers(&with("operations", &remove), &id) == [["a/b"]],
                may_be_missing(&with("operations", &ignore), &id),
            ];
            assert_eq!(found, expected, "{api_version} {namespace} {name}");
        }
    }

    #[test]
    fn a_replaced_map_and_a_removed_item_are_conceded_as_they_are() {
        let (a, b) = (json!({"name": "a"}), json!({"name": "b"}));
        let preview = json!({"spec": {"ours": 1, "theirs": 1}, "ports": [a, b]});
        let (mut declared, live) =
            (json!({"spec": {"ours": 1}, "ports": [a, b]}), json!({"spec": {"theirs": 1}, "ports": [b]}));
        concede(&mut declared, &live, &preview, &[vec!["spec".into()], vec!["ports".into(), "0".into()]]);
        assert_eq!(declared, live);
    }

    #[test]
    fn only_what_an_apply_would_change_is_conceded() {
        let mut declared = json!({"spec": {"a": 1, "b": 1, "gone": {"x": 1}, "list": [{"name": "web", "image": "1"}], "atomic": [{}]}});
        let list = |image: &str| json!([{"name": "sidecar"}, {"name": "web", "image": image}]);
        let live =
            json!({"spec": {"a": 2, "b": 2, "theirs": 1, "list": list("2"), "atomic": [{"filled": 1}]}});
        let preview = json!({"spec": {"a": 1, "b": 1, "theirs": 1, "gone": {"x": 1}, "list": list("1"), "atomic": [{}]}});
        let excluded = ["a", "theirs", "gone/x", "list/1/image", "atomic/0/filled", "absent/9"];
        let pointers =
            excluded.map(|path| ["spec"].into_iter().chain(path.split('/')).map(String::from).collect());
        assert!(concede(&mut declared, &live, &preview, &pointers));
        assert_eq!(
            declared,
            json!({"spec": {"a": 2, "b": 1, "list": [{"name": "web", "image": "2"}], "atomic": [{"filled": 1}]}})
        );
    }
}
