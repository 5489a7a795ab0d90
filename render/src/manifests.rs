//! Raw manifests: YAML streams, JSON and Lists.

use std::collections::BTreeSet;

use pinnace_crds::FLEET_FILES;
use pinnace_yaml::Document;
use serde_json::Value;

use crate::style::CHART_FILE;
use crate::tree::{self, Tree};
use crate::{Error, Object, Render};

fn folders_with<'a>(files: &'a Tree, names: &[&str]) -> BTreeSet<&'a str> {
    let found =
        files.keys().filter_map(|name| name.rsplit_once('/')).filter(|(_, name)| names.contains(name));
    found.map(|(folder, _)| folder).collect()
}

fn is_below(name: &str, is_it: impl Fn(&str) -> bool) -> bool {
    name.match_indices('/').filter_map(|(slash, _)| name.get(..slash)).any(is_it)
}

/// The files that are the bundle's own manifests, in the order of their names.
pub(crate) fn files_of(files: &Tree) -> impl Iterator<Item = (&String, &Vec<u8>)> {
    let foreign = folders_with(files, &[FLEET_FILES[0], FLEET_FILES[1], CHART_FILE]);
    files.iter().filter(move |(name, _)| {
        [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending))
            && !FLEET_FILES.contains(&name.as_str())
            && !is_below(name, |folder| folder == "overlays" || foreign.contains(folder))
            && !is_below(name, |folder| matches!(tree::split(folder).1, ".base" | ".chart"))
    })
}

/// Whether Helm would make anything else of `templates/` than we do.
pub(crate) fn has_templates(files: &Tree) -> bool {
    files_of(files).filter(|(name, _)| name.starts_with("templates/")).any(|(name, bytes)| {
        tree::split(name).1.starts_with('_')
            || pinnace_yaml::decode_text(bytes).is_ok_and(|text| text.contains("{{"))
    })
}

pub(crate) fn read(files: &Tree, leave_templates: bool, render: &mut Render) -> Result<(), Error> {
    let (bundles, charts) = (folders_with(files, &FLEET_FILES), folders_with(files, &[CHART_FILE]));
    let is_accounted_for = |folder: &str| {
        bundles.contains(folder)
            || is_below(folder, |above| {
                above == ".chart" || bundles.contains(above) || charts.contains(above)
            })
    };
    for folder in charts.iter().filter(|folder| !is_accounted_for(folder)) {
        render.warnings.push(format!(
            "{folder}/{CHART_FILE}: this chart's folder is skipped, since helm.chart does not name it"
        ));
    }
    let mut own = files_of(files).filter(|(name, _)| !(leave_templates && name.starts_with("templates/")));
    own.try_for_each(|(name, bytes)| read_file(name, bytes, render)).map_err(Error::Invalid)
}

/// Reads what a tool made of the file `source`. Lines in that would mean nothing to the file's author.
pub(crate) fn read_output(source: &str, bytes: &[u8], render: &mut Render) -> Result<(), Error> {
    let documents = pinnace_yaml::read(bytes)
        .map_err(|error| Error::Invalid(format!("{source}: its output is invalid YAML: {error}")))?;
    for document in documents {
        if let Some(key) = lacks(&document.value) {
            return Err(Error::Invalid(format!("{source}: a document of its output has no {key}")));
        }
        read_document(document, &|_| source.into(), render).map_err(Error::Invalid)?;
    }
    Ok(())
}

fn read_file(name: &str, bytes: &[u8], render: &mut Render) -> Result<(), String> {
    let documents = pinnace_yaml::read(bytes).map_err(|error| error.in_file(name))?;
    if let Some(document) = documents.iter().find(|document| !document.value.is_object()) {
        return Err(format!(
            "{name}:{}: the document is not a map; list the file in .fleetignore if it is no manifest",
            document.line
        ));
    }
    if !documents.iter().any(|document| lacks(&document.value).is_none()) {
        let why = documents
            .first()
            .and_then(|document| lacks(&document.value))
            .map_or("it is empty".into(), |key| format!("it has no {key}"));
        let warning = format!("{name}: the file holds no manifests and is skipped: {why}");
        let names = documents.iter().filter_map(|document| document.value["metadata"]["name"].as_str());
        render.skipped.extend(names.map(|name| (name.to_owned(), warning.clone())));
        render.warnings.push(warning);
        return Ok(());
    }
    for (number, document) in (1..).zip(documents) {
        if let Some(key) = lacks(&document.value) {
            return Err(format!(
                "{name}:{}: document {number} has no {key}, while others in the file are manifests",
                document.line
            ));
        }
        read_document(document, &|line| format!("{name}:{line}"), render)?;
    }
    Ok(())
}

fn read_document(
    document: Document,
    place: &dyn Fn(usize) -> String,
    render: &mut Render,
) -> Result<(), String> {
    let again =
        |key: &str| document.repeated.iter().find(|repeated| repeated.is_top_level && repeated.key == key);
    if let (Some(kind), Some(_)) = (again("kind"), again("metadata")) {
        return Err(format!(
            "{}: a second manifest starts in the same document; put --- before it",
            place(kind.line)
        ));
    }
    render.warnings.extend(document.repeated.iter().map(|repeated| {
        format!("{}: the key {:?} is there twice; the last value is used", place(repeated.line), repeated.key)
    }));
    flatten(document.value, &place(document.line), &mut render.objects)
}

/// The key that a document would need to be a manifest.
fn lacks(value: &Value) -> Option<&'static str> {
    ["kind", "apiVersion"].into_iter().find(|key| value[key].as_str().is_none_or(str::is_empty))
}

fn flatten(mut value: Value, source: &str, objects: &mut Vec<Object>) -> Result<(), String> {
    let item_kind = value["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(String::from);
    // A custom kind may end in "List" too, but then it has a name and no items.
    let is_list = value["items"].is_array() || value["metadata"]["name"].is_null();
    let Some(item_kind) = item_kind.filter(|_| is_list) else {
        objects.push(Object::new(value, source.into())?);
        return Ok(());
    };
    let items = match value.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => items,
        Some(Value::Null) => Vec::new(),
        _ => return Err(format!("{source}: a List needs a list under the key items")),
    };
    for (index, mut item) in items.into_iter().enumerate() {
        // The items of a typed list, such as ConfigMapList, may leave their type out.
        if let Some(item) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
            item.entry("kind").or_insert_with(|| item_kind.as_str().into());
            item.entry("apiVersion").or_insert_with(|| value["apiVersion"].clone());
        }
        if let Some(key) = lacks(&item) {
            return Err(format!("{source}: items[{index}] has no {key}"));
        }
        flatten(item, source, objects)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_all(files: &[(&str, &str)]) -> Result<Render, Error> {
        let mut render = Render::default();
        read(&tree::of(files), false, &mut render).map(|()| render)
    }

    fn map(name: &str) -> String {
        format!(r#"{{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {{"name": "{name}"}}}}"#)
    }

    #[test]
    fn streams_json_and_lists_come_in_the_order_of_file_names() {
        let render = read_all(&[
            ("c.yml", "apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: six}\n"),
            ("b.json", &format!("{}\n{}", map("four"), map("five"))),
            (
                "a.yaml",
                &format!(
                    "---\n{}\n---\n---\n{{apiVersion: v1, kind: List, items: [{}, {}]}}",
                    map("one"),
                    map("two"),
                    map("three")
                ),
            ),
            ("overlays/x/a.yaml", &map("overlay")),
            ("nested/fleet.yaml", ""),
            ("nested/a.yaml", &map("nested")),
            ("README.md", "not: [yaml"),
        ])
        .unwrap();
        let names: Vec<_> = render.objects.iter().map(|object| object.id.name.as_str()).collect();
        assert_eq!(names, ["one", "two", "three", "four", "five", "six"]);
        assert_eq!((render.objects[4].source.as_str(), render.warnings.len()), ("b.json:2", 0));
    }

    #[test]
    fn a_file_without_manifests_is_skipped_aloud() {
        let render = read_all(&[("values.yaml", "replicas: 2")]).unwrap();
        assert_eq!(
            render.warnings,
            ["values.yaml: the file holds no manifests and is skipped: it has no kind"]
        );
    }

    #[test]
    fn a_repeated_key_is_named_but_an_overridden_merge_is_not() {
        let text =
            "apiVersion: v1\nkind: A\nmetadata: &m {name: a}\nspec:\n  <<: *m\n  name: b\n  x: 1\n  x: 2\n";
        assert_eq!(
            read_all(&[("x.yaml", text)]).unwrap().warnings,
            [r#"x.yaml:8: the key "x" is there twice; the last value is used"#]
        );
    }

    #[test]
    fn errors_name_the_file_and_line() {
        for (text, expected) in [
            (format!("{}\n---\nreplicas: 2\n", map("a")), "x.yaml:3: document 2 has no kind"),
            ("a: 1\n b: 2\n".into(), "x.yaml:2: invalid YAML"),
            (
                "apiVersion: v1\nkind: A\nmetadata: {name: a}\nkind: B\nmetadata: {name: b}\n".into(),
                "x.yaml:4: a second manifest",
            ),
            ("{apiVersion: v1, kind: List, Items: []}".into(), "x.yaml:1: a List needs"),
            ("- a\n".into(), "x.yaml:1: the document is not a map"),
            (map("../secrets/x"), "x.yaml:1: a name or namespace cannot"),
            ("{apiVersion: v1, kind: Pod, metadata: 3}".into(), "x.yaml:1: the Pod has no metadata.name"),
        ] {
            let error = read_all(&[("x.yaml", &text)]).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
