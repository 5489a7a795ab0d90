//! Raw manifests: YAML streams, JSON and Lists.

use std::collections::BTreeSet;

use pinnace_crds::{BundleResource, MAX_CONTENT_BYTES};
use pinnace_yaml::RepeatedKey;
use serde_json::Value;

use crate::{Error, Object, Render};

const FLEET_FILES: [&str; 2] = ["fleet.yaml", "fleet.yml"];

pub(crate) fn read(files: &[BundleResource]) -> Result<Render, Error> {
    let mut render = Render::default();
    let folders_with = |names: &[&str]| -> BTreeSet<_> {
        files
            .iter()
            .filter_map(|file| file.name.rsplit_once('/'))
            .filter(|(_, name)| names.contains(name))
            .map(|(folder, _)| folder)
            .collect()
    };
    let (bundles, charts) = (folders_with(&FLEET_FILES), folders_with(&["Chart.yaml"]));
    let skipped = |folder| {
        format!("{folder}/Chart.yaml: this chart's folder is skipped, since helm.chart does not name it")
    };
    render.warnings.extend(charts.difference(&bundles).map(skipped));
    let is_foreign = |name: &str| {
        let mut folders = name.match_indices('/').filter_map(|(slash, _)| name.get(..slash));
        folders.any(|folder| folder == "overlays" || bundles.contains(folder) || charts.contains(folder))
    };
    let mut manifests: Vec<_> = files
        .iter()
        .filter(|file| [".yaml", ".yml", ".json"].iter().any(|ending| file.name.ends_with(ending)))
        .filter(|file| !FLEET_FILES.contains(&file.name.as_str()) && !is_foreign(&file.name))
        .collect();
    manifests.sort_by_key(|file| &file.name);

    let mut budget = MAX_CONTENT_BYTES;
    for file in manifests {
        let bytes =
            file.decode(&mut budget).map_err(|error| Error::Invalid(format!("{}: {error}", file.name)))?;
        if file.name.starts_with("templates/") && bytes.windows(2).any(|pair| pair == b"{{") {
            return Err(Error::Unsupported(format!("{}: a Helm template", file.name)));
        }
        read_file(&file.name, &bytes, &mut render).map_err(Error::Invalid)?;
    }
    Ok(render)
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
        let source = format!("{name}:{}", document.line);
        if let Some(key) = lacks(&document.value) {
            return Err(format!(
                "{source}: document {number} has no {key}, while others in the file are manifests"
            ));
        }
        let again = |key: &str| {
            document.repeated.iter().find(|repeated| repeated.is_top_level && repeated.key == key)
        };
        if let (Some(kind), Some(_)) = (again("kind"), again("metadata")) {
            return Err(format!(
                "{name}:{}: a second manifest starts in the same document; put --- before it",
                kind.line
            ));
        }
        let twice = |repeated: &RepeatedKey| {
            format!(
                "{name}:{}: the key {:?} is there twice; the last value is used",
                repeated.line, repeated.key
            )
        };
        render.warnings.extend(document.repeated.iter().map(twice));
        flatten(document.value, &source, &mut render.objects)?;
    }
    Ok(())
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
        read(
            &files
                .iter()
                .map(|(name, text)| BundleResource::new(name.to_string(), text.as_bytes().into()))
                .collect::<Vec<_>>(),
        )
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
