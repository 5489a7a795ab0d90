//! Compares renders with one another and with live objects, where a chart makes some values up anew each time.

use std::borrow::Cow;
use std::collections::HashMap;

use pinnace_crds::ObjectRef;
use pinnace_render::{Object, ObjectKey, Render, Role};
use serde_json::Value;

use super::items;

/// Wherever two renders from the same inputs differ, `first` takes the value that `earlier` has.
pub fn steady(first: &mut Value, second: &Value, earlier: &Value) {
    match (first, second) {
        (first, _) if first == second || earlier.is_null() => {}
        (Value::Object(map), Value::Object(_)) => {
            map.iter_mut().for_each(|(key, child)| steady(child, &second[key], &earlier[key]))
        }
        (Value::Array(list), Value::Array(other)) if list.len() == other.len() => {
            for (index, (item, other)) in list.iter_mut().zip(other).enumerate() {
                let is_named = item["name"].is_string() && item["name"] == other["name"];
                steady(item, other, if is_named { named_like(other, earlier) } else { &earlier[index] });
            }
        }
        (first, _) => *first = earlier.clone(),
    }
}

fn named_like<'a>(item: &Value, list: &'a Value) -> &'a Value {
    items(list).iter().find(|other| other["name"] == item["name"]).unwrap_or(&Value::Null)
}

/// The first object that differs, or that only one has. Hooks do not count, since an adoption runs none.
pub fn first_difference(ours: &Render, theirs: &Render) -> Option<ObjectRef> {
    let (ours, theirs) = (managed(ours), managed(theirs));
    let differs = |(key, _): &(&ObjectKey, &&Object)| {
        ours.get(key).map(|it| unmarked(it)) != theirs.get(key).map(|it| unmarked(it))
    };
    ours.iter().chain(&theirs).filter(differs).map(|(_, object)| object.id.clone()).min()
}

/// Fleet puts this annotation on every CRD.
fn unmarked(object: &Object) -> Cow<'_, Value> {
    let mut value = Cow::Borrowed(&object.value);
    if object.id.is_crd() {
        value.to_mut()["metadata"]["annotations"]["helm.sh/resource-policy"] = "keep".into();
    }
    value
}

/// Gives our render the values that a release from the same chart has made up.
///
/// With `trusted_namespace`, the chart and its values are known to be the same, so there the release's objects count
/// as they are. Whoever may write Secrets there can forge a release, so it gets no say in anything else, or in rights.
pub fn align(
    ours: &mut Render,
    second: Option<&Render>,
    theirs: &Render,
    trusted_namespace: Option<&String>,
) {
    let (second, theirs) = (second.map(managed).unwrap_or_default(), managed(theirs));
    for Object { id, value, .. } in ours.objects.iter_mut().filter(|object| object.role == Role::Managed) {
        let key = ObjectKey::of(id);
        let Some(earlier) = theirs.get(&key).filter(|earlier| earlier.id == *id) else { continue };
        if Some(&id.namespace) == trusted_namespace && id.group() != "rbac.authorization.k8s.io" {
            value.clone_from(&earlier.value);
        } else if let Some(second) = second.get(&key) {
            steady(value, &second.value, &earlier.value);
            overlook(value, &earlier.value, false);
        }
    }
}

/// Takes over two kinds of value that differ without a change to the chart:
///
/// - A first install's checksum of a random Secret is of another draw than the Secret, so no later render gives it.
///   Should what it is a checksum of have changed, that shows there.
/// - Helm 3, Helm 4 and Fleet each leave other line breaks after a block of text that ends a template.
fn overlook(value: &mut Value, earlier: &Value, is_annotation: bool) {
    let is_checksum = |text: &str| text.len() >= 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    match (value, earlier) {
        (Value::String(new), Value::String(old))
            if is_annotation && is_checksum(new) && is_checksum(old)
                || new.trim_end_matches('\n') == old.trim_end_matches('\n') =>
        {
            new.clone_from(old)
        }
        (Value::Array(list), Value::Array(old)) => {
            list.iter_mut().zip(old).for_each(|(item, old)| overlook(item, old, false))
        }
        (Value::Object(map), _) => {
            for (key, child) in map {
                overlook(
                    child,
                    &earlier[key],
                    is_annotation || matches!(key.as_str(), "annotations" | "podAnnotations"),
                );
            }
        }
        _ => {}
    }
}

pub fn managed(render: &Render) -> HashMap<ObjectKey, &Object> {
    render
        .objects
        .iter()
        .filter(|object| object.role == Role::Managed)
        .map(|object| (ObjectKey::of(&object.id), object))
        .collect()
}

/// The places that `old` has and `new` lacks.
pub fn dropped(old: &Value, new: &Value, path: &str, found: &mut Vec<String>) {
    match (old, new) {
        (Value::Null, _) => {}
        (_, Value::Null) => found.push(path.trim_start_matches('.').into()),
        (Value::Object(map), _) => {
            map.iter().for_each(|(key, child)| dropped(child, &new[key], &format!("{path}.{key}"), found))
        }
        (Value::Array(list), _) => {
            for (index, item) in list.iter().enumerate() {
                match item["name"].as_str() {
                    Some(name) => {
                        dropped(item, named_like(item, new), &format!("{path}[name={name}]"), found)
                    }
                    None => dropped(item, &new[index], &format!("{path}[{index}]"), found),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_differs_between_two_renders_is_taken_from_before() {
        let render = |random: &str| json!({"image": "new", "fresh": random, "env": [{"name": "KEY", "value": random}]});
        let earlier = json!({"image": "old", "env": [{"name": "ADDED", "value": "x"}, {"name": "KEY", "value": "kept"}]});
        let (mut first, mut gone) = (render("a"), Vec::new());
        steady(&mut first, &render("b"), &earlier);
        assert_eq!(first, json!({"image": "new", "fresh": "a", "env": [{"name": "KEY", "value": "kept"}]}));
        dropped(&earlier, &first, "", &mut gone);
        assert_eq!(gone, ["env[name=ADDED]"]);
    }

    #[test]
    fn a_release_has_no_say_in_rights_or_outside_its_namespace() {
        let render = |word: &str, checksum: char| {
            let object = |(api_version, namespace): (&str, &str)| Object {
                id: pinnace_crds::ObjectRef {
                    api_version: api_version.into(),
                    namespace: namespace.into(),
                    ..Default::default()
                },
                value: json!({"word": word, "metadata": {"annotations": {"sum": checksum.to_string().repeat(64)}}}),
                source: String::new(),
                role: Role::Managed,
            };
            let places =
                [("v1", "own"), ("v1", "other"), ("v1", ""), ("rbac.authorization.k8s.io/v1", "own")];
            Render { objects: places.map(object).into(), ..Render::default() }
        };
        let (mut ours, second) = (render("ours", 'a'), render("ours", 'a'));
        align(&mut ours, Some(&second), &render("ours\n", 'b'), None);
        assert_eq!(first_difference(&ours, &render("ours\n", 'b')), None);
        let mut ours = render("ours", 'a');
        align(&mut ours, Some(&second), &render("forged", 'b'), Some(&"own".into()));
        assert!(
            ours.objects.iter().map(|object| &object.value["word"]).eq(["forged", "ours", "ours", "ours"])
        );
    }
}
