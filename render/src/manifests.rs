//! Raw manifests: YAML streams, JSON and Lists.

use std::collections::BTreeSet;

use pinnace_crds::FLEET_FILES;
use pinnace_crds::schema::nearest;
use pinnace_yaml::{Budget, Document};
use serde_json::Value;

use crate::style::CHART_FILE;
use crate::tree::{self, Tree};
use crate::{Error, Object, Render, ciphertext};

const SECOND_MANIFEST: &str = "a second manifest starts in the same document; put --- before it";
const IF_NO_MANIFEST: &str = "list the file in .fleetignore if it is no manifest";

/// Whether a file's name ends as a manifest's does, in any letter case.
pub fn is_manifest_name(name: &str) -> bool {
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known))
}

fn folders_with<'a>(files: &'a Tree, names: &[&str]) -> BTreeSet<&'a str> {
    let found =
        files.keys().filter_map(|name| name.rsplit_once('/')).filter(|(_, name)| names.contains(name));
    found.map(|(folder, _)| folder).collect()
}

fn is_below(name: &str, is_it: impl Fn(&str) -> bool) -> bool {
    tree::folders_above(name).any(is_it)
}

/// The files that are the bundle's own manifests, in the order of their names.
pub(crate) fn files_of(files: &Tree) -> impl Iterator<Item = (&String, &Vec<u8>)> {
    let foreign = folders_with(files, &[FLEET_FILES[0], FLEET_FILES[1], CHART_FILE]);
    files.iter().filter(move |(name, _)| {
        is_manifest_name(name)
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

pub(crate) fn read(
    files: &Tree,
    leave_templates: bool,
    budget: &mut Budget,
    render: &mut Render,
) -> Result<(), Error> {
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
    own.try_for_each(|(name, bytes)| read_file(name, bytes, budget, render)).map_err(Error::Invalid)
}

/// As [`read_output_within`], with a budget of its own.
pub(crate) fn read_output(source: &str, bytes: &[u8], render: &mut Render) -> Result<(), Error> {
    read_output_within(source, bytes, &mut Budget::default(), render)
}

/// Reads what a tool made of the file `source`. Lines in that would mean nothing to the file's author.
pub(crate) fn read_output_within(
    source: &str,
    bytes: &[u8],
    budget: &mut Budget,
    render: &mut Render,
) -> Result<(), Error> {
    let documents = pinnace_yaml::read_within(bytes, budget)
        .map_err(|error| Error::Invalid(format!("{source}: its output is invalid YAML: {error}")))?;
    for document in documents {
        if let Some(key) = lacks(&document.value) {
            return Err(Error::Invalid(format!("{source}: a document of its output has no {key}")));
        }
        if second_manifest_line(&document).is_some() {
            return Err(Error::Invalid(format!("{source}: {SECOND_MANIFEST}")));
        }

        // Helm lets these pass, and few can mend the charts that they use.
        render.warnings.extend(document.repeated.iter().map(|repeated| {
            format!("{source}: the key {:?} is there twice; the last value is used", repeated.key)
        }));
        flatten(document.value, source, &mut render.objects).map_err(Error::Invalid)?;
    }
    Ok(())
}

fn read_file(name: &str, bytes: &[u8], budget: &mut Budget, render: &mut Render) -> Result<(), String> {
    let documents = pinnace_yaml::read_within(bytes, budget).map_err(|error| error.in_file(name))?;
    if let Some(document) = documents.iter().find(|document| !document.value.is_object()) {
        return Err(format!("{name}:{}: the document is not a map; {IF_NO_MANIFEST}", document.line));
    }

    if !documents.iter().any(|document| is_like_one(&document.value)) {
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
            let remedy = match key_like(&document.value, key) {
                Some(found) if found != key => format!("is {found:?} meant to be that?"),
                _ => format!("add it, or {IF_NO_MANIFEST}"),
            };
            return Err(format!("{source}: document {number} has no {key}; {remedy}"));
        }
        refuse_repeated_keys(name, &document)?;
        flatten(document.value, &source, &mut render.objects)?;
    }
    Ok(())
}

/// The last value would silently replace the others.
pub(crate) fn refuse_repeated_keys(name: &str, document: &Document) -> Result<(), String> {
    if let Some(line) = second_manifest_line(document) {
        return Err(format!("{name}:{line}: {SECOND_MANIFEST}"));
    }
    match document.repeated.iter().find(|repeated| repeated.differs) {
        Some(repeated) => Err(repeated.in_file(name)),
        None => Ok(()),
    }
}

fn second_manifest_line(document: &Document) -> Option<usize> {
    let again =
        |key: &str| document.repeated.iter().find(|repeated| repeated.is_top_level && repeated.key == key);
    again("metadata").and(again("kind")).map(|kind| kind.line)
}

/// Whether a document is a manifest, or would be one but for a slip.
///
/// Other tools' files often have one of a manifest's keys, such as `apiVersion`, and seldom two.
pub(crate) fn is_like_one(value: &Value) -> bool {
    let is_named = key_like(value, "metadata").is_some_and(|key| key_like(&value[key], "name").is_some());
    let marks = [
        key_like(value, "apiVersion").is_some(),
        key_like(value, "kind").is_some(),
        is_named || value["items"].is_array(),
    ];
    marks.into_iter().filter(|is_there| *is_there).count() >= 2
}

/// The key of a map that is this word, or else one that is nearly.
fn key_like<'a>(value: &'a Value, word: &str) -> Option<&'a str> {
    nearest(word, value.as_object()?.keys().map(String::as_str).filter(|key| key.len() <= word.len() + 2))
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
        ciphertext::check(&value, source)?;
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
        read(&tree::of(files), false, &mut Budget::default(), &mut render).map(|()| render)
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
    fn a_repeated_key_is_refused_but_an_overridden_merge_is_not() {
        let text = "apiVersion: v1\nkind: A\nmetadata: &m {name: a}\nspec:\n  <<: *m\n  name: b\n  x: 1\n";
        assert!(read_all(&[("x.yaml", &format!("{text}  x: 1\n"))]).is_ok());

        let error = read_all(&[("x.yaml", &format!("{text}  x: 2\n"))]).unwrap_err().to_string();
        assert!(error.starts_with(r#"x.yaml:8: the key "x" is there twice"#), "{error}");
    }

    #[test]
    fn the_aliases_of_all_files_share_one_limit() {
        let levels =
            (1..5).map(|level| format!("k{level}: &k{level} [{}]\n", format!("*k{},", level - 1).repeat(10)));
        let text = format!(
            "apiVersion: v1\nkind: A\nmetadata: {{name: a}}\nk0: &k0 {{a: b}}\n{}",
            String::from_iter(levels)
        );
        let names = Vec::from_iter((0..40).map(|index| format!("{index}.yaml")));
        let files = Vec::from_iter(names.iter().map(|name| (name.as_str(), text.as_str())));

        assert!(read_all(&files[..1]).is_ok());
        assert!(read_all(&files).unwrap_err().to_string().contains("aliases expand to more than 32 MiB"));
    }

    #[test]
    fn the_ending_counts_in_any_letter_case() {
        let render =
            read_all(&[("DB.YAML", &map("a")), ("b.Yml", &map("b")), ("c.JSON", &map("c"))]).unwrap();
        assert_eq!(render.objects.len(), 3);
    }

    #[test]
    fn a_manifest_with_a_slip_in_its_identity_is_refused_and_other_tools_files_are_not() {
        for (text, expected) in [
            ("{apiVersion: v1, knid: A, metadata: {name: a}}", r#"has no kind; is "knid" meant"#),
            ("{apiversion: v1, kind: A, metadata: {name: a}}", r#"has no apiVersion; is "apiversion" meant"#),
            ("{ApiVersion: v1, Kind: A, Metadata: {Name: a}}", "has no kind"),
            ("{kind: A, metadata: {name: a}}", "has no apiVersion; add it"),
            ("{apiVersion: v1, metadata: {name: a, kind: A}}", "has no kind"),
            ("{kind: List, items: []}", "has no apiVersion"),
            ("{apiVersion: v1, kind: A, metdata: {name: a}}", "has no metadata.name"),
        ] {
            let error = read_all(&[("x.yaml", text)]).unwrap_err().to_string();
            assert!(error.starts_with("x.yaml:1: ") && error.contains(expected), "{error}");
        }
        for text in
            ["{apiVersion: 1, datasources: []}", "{kind: DaemonSet, metadata: {labels: {}}}", "{version: 3}"]
        {
            assert_eq!(read_all(&[("x.yaml", text)]).unwrap().objects, []);
        }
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
