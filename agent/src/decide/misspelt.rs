//! Tells a misspelt field in a manifest from a stray one.
//!
//! The API server keeps neither. Leaving out a stray field harms nothing, while leaving out a misspelt one
//! makes the object mean something else: a NetworkPolicy's rule without `from` lets everyone in.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use pinnace_crds::Digest;
use pinnace_crds::schema::nearest;
use serde_json::{Map, Value};

use super::items;
use super::schema::{Place, Schema};

/// Charts are mostly someone else's, and many have real fields in places where they do nothing.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Manifest,
    Chart,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("unknown field {path}{key}; did you mean {meaning}?")]
pub struct Misspelt {
    path: String,
    pub key: String,
    meaning: String,
}

/// The first unknown field that is more likely a slip than a stray. `deployed` is the object as it is declared now.
pub fn find(object: &Value, deployed: Option<&Value>, schema: &Schema, origin: Origin) -> Option<Misspelt> {
    let places = schema.places(object);
    let before = deployed.map(|deployed| schema.places(deployed)).unwrap_or_default();
    let lost = lost_fields(&before, &places);

    for place in &places {
        for (key, value) in place.map.iter().filter(|(key, _)| !place.keeps(key)) {
            // It is left out already, so leaving it out again changes nothing.
            let is_deployed = |old: &Place| {
                let is_same = |old: &Value| origin == Origin::Chart || old == value;
                old.pattern == place.pattern && old.map.get(key).is_some_and(is_same)
            };
            if before.iter().any(is_deployed) {
                continue;
            }

            let mut meaning = near_field(place, key, value, schema, origin);
            meaning = meaning.or_else(|| replaced_field(place, key, value, &lost));
            meaning = meaning.or_else(|| label_in_selector(place, key));
            if origin == Origin::Manifest {
                meaning = meaning.or_else(|| field_at_other_depth(place, key, value, schema, &places));
                meaning = meaning.or_else(|| fields_of_emptied_item(place));
            }
            if let Some(meaning) = meaning {
                return Some(Misspelt { path: place.path.clone(), key: key.clone(), meaning });
            }
        }
    }
    None
}

/// A field of the same map with nearly this name.
fn near_field(place: &Place, key: &str, value: &Value, schema: &Schema, origin: Origin) -> Option<String> {
    let is_likely = |field: &&str| {
        let fits = schema.fits(place, field, value);
        match origin {
            Origin::Chart => fits && !is_set(place, field, value),
            // Beside the real field, it is a second try at that unless it says the same.
            Origin::Manifest => place.map.get(*field).is_none_or(|real| fits && real != value),
        }
    };
    nearest(key, place.fields().filter(is_likely)).map(|field| format!("{field:?}"))
}

/// A selector without the key would select more, and an empty one everything.
fn label_in_selector(place: &Place, key: &str) -> Option<String> {
    place.fields().any(|field| field == "matchLabels").then(|| format!("{}matchLabels.{key}", place.path))
}

/// An item of a list that has only unknown fields would be left empty, which as a rule may allow everything.
fn fields_of_emptied_item(place: &Place) -> Option<String> {
    let is_emptied = place.path.ends_with("].") && !place.map.keys().any(|key| place.keeps(key));
    is_emptied.then(|| format!("one of {}", Vec::from_iter(place.fields().take(8)).join(", ")))
}

/// Whether the object's author has set the real field too, so that `value` is not missed there.
fn is_set(place: &Place, field: &str, value: &Value) -> bool {
    // The render fills this one in.
    let may_be_a_default = place.path == "metadata." && field == "namespace";
    place.map.get(field).is_some_and(|real| !may_be_a_default || real == value)
}

/// A real field that the deployed object has more often than the new one.
struct Lost<'a> {
    pattern: &'a str,
    key: &'a str,
    value: &'a Value,
}

/// Fields are counted rather than matched by position, since lists get reordered.
fn lost_fields<'a>(before: &'a [Place], after: &'a [Place]) -> Vec<Lost<'a>> {
    let mut deployed = BTreeMap::<_, Vec<_>>::new();
    for place in before {
        for (key, value) in place.map.iter().filter(|(key, _)| place.keeps(key)) {
            deployed.entry((place.pattern.as_str(), key.as_str())).or_default().push(value);
        }
    }
    for place in after {
        for key in place.map.keys() {
            deployed.get_mut(&(place.pattern.as_str(), key.as_str())).and_then(Vec::pop);
        }
    }

    let lost = deployed.into_iter();
    lost.filter_map(|((pattern, key), values)| Some(Lost { pattern, key, value: values.first()? })).collect()
}

/// A deployed field that goes as this one comes: it was moved, renamed, or wrapped in the unknown one.
fn replaced_field(place: &Place, key: &str, value: &Value, lost: &[Lost]) -> Option<String> {
    let is_moved = |lost: &&Lost| lost.key == key;
    let is_renamed_or_wrapped = |lost: &&Lost| {
        let has_it = |inner: &Value| inner.get(lost.key).is_some();
        let is_alike = discriminant(lost.value) == discriminant(value);
        lost.pattern == place.pattern && (is_alike || has_it(value) || items(value).iter().any(has_it))
    };
    let found = lost.iter().find(is_moved).or_else(|| lost.iter().find(is_renamed_or_wrapped))?;
    Some(format!("{}{}, which is deployed now and would be removed", found.pattern, found.key))
}

/// The same name in the nearest map above or below that can have it, unless it is set there too.
fn field_at_other_depth(
    place: &Place,
    key: &str,
    value: &Value,
    schema: &Schema,
    places: &[Place],
) -> Option<String> {
    let can_have =
        |other: &&Place| other.fields().any(|field| field == key) && schema.fits(other, key, value);
    let present = places.iter().filter(can_have).filter_map(|other| {
        Some((place.distance(other)?, is_set(other, key, value), format!("{}{key}", other.path)))
    });
    // A map whose only entry is indented too little is null, and has been dropped.
    let absent = place
        .fields()
        .filter(|field| place.map.get(*field).is_none_or(Value::is_null))
        .filter(|field| schema.fits_below(place, field, key, value))
        .map(|field| (1, false, format!("{}{field}.{key}", place.path)));

    // Among equals, a map that the object has is the likelier.
    let (_, is_set, path) = present.chain(absent).min_by_key(|(distance, is_set, _)| (*distance, *is_set))?;
    (!is_set).then_some(path)
}

/// The object without the maps whose keys are free, which are most of its bytes.
pub fn outline(object: &Value) -> Value {
    let has_data =
        object["apiVersion"] == "v1" && matches!(object["kind"].as_str(), Some("ConfigMap" | "Secret"));
    let is_data = |key: &str| key == "data" || key == "binaryData" && object["kind"] == "ConfigMap";
    let fields = object.as_object().into_iter().flatten().filter(|(key, _)| !(has_data && is_data(key)));
    let mut outline = Map::from_iter(fields.map(|(key, value)| (key.clone(), value.clone())));

    if let Some(Value::Object(metadata)) = outline.get_mut("metadata") {
        metadata.retain(|key, _| key != "labels" && key != "annotations");
    }
    outline.into()
}

/// Objects of the same shape have the same unknown fields, so the API server is asked about one of them.
pub fn shape(outline: &Value) -> Digest {
    fn collect(value: &Value, path: &str, paths: &mut BTreeSet<String>) {
        items(value).iter().for_each(|item| collect(item, path, paths));
        for (key, child) in value.as_object().into_iter().flatten() {
            let path = format!("{path}/{key:?}");
            collect(child, &path, paths);
            paths.insert(path);
        }
    }
    let mut paths = BTreeSet::new();
    collect(outline, "", &mut paths);
    Digest::of(format!("{} {} {paths:?}", outline["apiVersion"], outline["kind"]))
}

/// The line of a key in the document that starts at line `start`, if only one line of it has that key.
pub fn line_of(file: &str, start: usize, key: &str) -> Option<usize> {
    let has_key = |line: &str| {
        let mut parts = line.split(':').rev().skip(1);
        parts.any(|part| {
            part.trim_end_matches(['"', '\'']).rsplit([' ', '{', ',', '"', '\'']).next() == Some(key)
        })
    };
    let lines = (1..).zip(file.lines()).skip(start.saturating_sub(1));
    let document = lines.take_while(|(number, line)| *number == start || !line.starts_with("---"));
    let mut found = document.filter(|(_, line)| has_key(line)).map(|(number, _)| number);
    found.next().filter(|_| found.next().is_none())
}

#[cfg(test)]
mod tests {
    use pinnace_crds::ObjectRef;
    use serde_json::json;

    use super::Origin::{Chart, Manifest};
    use super::*;

    const SCHEMA: &str = "
        properties:
          spec:
            type: object
            properties:
              replicas: {type: integer}
              data: {type: object, additionalProperties: {type: string}}
              free: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {size: {}}}
              resources: {type: object, properties: {limits: {type: object}}}
              selector: {type: object, properties: {matchLabels: {type: object}}}
              rules:
                type: array
                items: {type: object, properties: {from: {type: array}, ports: {type: array}}}";

    fn yaml(text: &str) -> Value {
        pinnace_yaml::read_one(text.as_bytes()).unwrap().0
    }

    fn verdict(object: Value, deployed: Option<Value>, origin: Origin) -> String {
        let crd =
            json!({"spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": yaml(SCHEMA)}}]}});
        let id = ObjectRef { api_version: "example.com/v1".into(), ..ObjectRef::default() };
        let found = find(&object, deployed.as_ref(), &Schema::from_crd(&crd, &id).unwrap(), origin);
        found.map_or("stray".into(), |found| found.meaning)
    }

    fn widget(spec: &str) -> Value {
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": yaml(spec)})
    }

    #[test]
    fn a_first_version_is_judged_by_names_alone() {
        for (spec, in_manifest, in_chart) in [
            ("{rules: [{form: [a], ports: [1]}]}", r#""from""#, r#""from""#),
            ("{Replicas: 2}", r#""replicas""#, r#""replicas""#),
            ("{rules: [{port: 80}]}", r#""ports""#, "stray"),
            ("{replicas: 2, replica: 2}", "stray", "stray"),
            ("{replicas: 2, replica: 3}", r#""replicas""#, "stray"),
            ("{colour: red, enabled: true}", "stray", "stray"),
            ("{limits: {cpu: 1}}", "spec.resources.limits", "stray"),
            ("{rules: [{ports: [1]}], from: [a]}", "spec.rules[0].from", "stray"),
            ("{rules: [{replicas: 2}]}", "spec.replicas", "stray"),
            ("{replicas: 2, rules: [{replicas: 2, ports: [1]}]}", "stray", "stray"),
            ("{rules: [{allow: all}]}", "one of from, ports", "stray"),
            ("{selector: {app: web}}", "spec.selector.matchLabels.app", "spec.selector.matchLabels.app"),
            ("{data: {replicas: a}, free: {sise: 1}}", "stray", "stray"),
        ] {
            assert_eq!(verdict(widget(spec), None, Manifest), in_manifest, "{spec}");
            assert_eq!(verdict(widget(spec), None, Chart), in_chart, "{spec}");
        }
    }

    #[test]
    fn a_namespace_that_was_filled_in_does_not_excuse_a_slip() {
        let misspelt = json!({"metadata": {"namspace": "shop", "namespace": "default"}});
        assert_eq!(verdict(misspelt, None, Chart), r#""namespace""#);
        let misplaced = |namespace| json!({"namespace": namespace, "metadata": {"namespace": "default"}});
        assert_eq!(verdict(misplaced("shop"), None, Manifest), "metadata.namespace");
        assert_eq!(verdict(misplaced("default"), None, Manifest), "stray");
    }

    #[test]
    fn an_unknown_field_in_place_of_a_deployed_one_is_a_slip_even_in_a_chart() {
        for (deployed, spec, expected) in [
            (
                "{rules: [{from: [a]}, {from: [b]}]}",
                "{rules: [{from: [b]}, {peers: [a]}]}",
                "spec.rules.from,",
            ),
            ("{rules: [{from: [a]}]}", "{rules: [{allow: {from: [a]}}]}", "spec.rules.from,"),
            ("{resources: {limits: {cpu: 1}}}", "{limits: {cpu: 1}}", "spec.resources.limits,"),
            ("{data: {a: b, mode: fast}}", "{data: {a: b}, mode: fast}", "spec.data.mode,"),
            ("{replicas: 2}", "{enabled: true}", "stray"),
            ("{colour: red}", "{flavour: mild}", "stray"),
            ("{rules: [{from: [a]}, {from: [b]}]}", "{rules: [{from: [b]}], notes: [a]}", "stray"),
        ] {
            let verdict = verdict(widget(spec), Some(widget(deployed)), Chart);
            assert!(verdict.starts_with(expected), "{spec}: {verdict}");
        }
    }

    #[test]
    fn a_slip_that_is_deployed_already_holds_up_no_other_change() {
        let deployed = || Some(widget("{replcas: 2}"));
        assert_eq!(verdict(widget("{replcas: 2, data: {a: b}}"), deployed(), Manifest), "stray");
        assert_eq!(verdict(widget("{replcas: 3}"), deployed(), Manifest), r#""replicas""#);
        assert_eq!(verdict(widget("{replcas: 3}"), deployed(), Chart), "stray");
    }

    #[test]
    fn objects_that_differ_only_in_values_and_free_keys_have_one_shape() {
        let of = |rest: &str| shape(&outline(&yaml(&format!("{{apiVersion: v1, kind: ConfigMap, {rest}}}"))));
        let plain = of("metadata: {name: a}, data: {a: b}");
        assert_eq!(plain, of("metadata: {name: b, labels: {c: d}}, data: {e: f}"));
        assert_ne!(plain, of("metadata: {name: a}, dtaa: {a: b}"));
    }

    #[test]
    fn a_key_is_found_in_its_own_document_alone() {
        let file = "form: 1\n---\nplatform: form\nrules:\n- form: [a]\n---\nform: 2\nb: {form: 3}\n";
        assert_eq!(line_of(file, 3, "form"), Some(5));
        assert_eq!(line_of(file, 7, "form"), None);
    }
}
