//! Compares renders with one another and with live objects, where a chart makes some values up anew each time.

use std::collections::{BTreeMap, HashMap};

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

/// Objects and hooks by their identity. Hooks for different events may share a name.
fn by_identity(render: &Render) -> BTreeMap<(ObjectKey, String), Value> {
    let objects = render.objects.iter().filter(|object| object.role != Role::Prerequisite);
    let entry = |Object { id, value, .. }: &Object| {
        let mut value = value.clone();
        let events = value["metadata"]["annotations"]["helm.sh/hook"].to_string();
        // Fleet puts it on every CRD.
        if id.is_crd() {
            value["metadata"]["annotations"]["helm.sh/resource-policy"] = "keep".into();
        }
        ((ObjectKey::of(id), events), value)
    };
    objects.map(entry).collect()
}

/// Whether a release has just these objects, but for the values in which a second render differs from the first.
pub fn is_render_of(release: &Render, first: &Render, second: Option<&Render>) -> bool {
    let (release, mut first, second) =
        (by_identity(release), by_identity(first), second.map(by_identity).unwrap_or_default());
    for (key, object) in &mut first {
        if let Some((second, earlier)) = second.get(key).zip(release.get(key)) {
            steady(object, second, earlier);
        }
    }
    first == release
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
}
