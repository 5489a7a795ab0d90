//! A release as Helm 3 or 4 has stored it, and whether a bundle has the chart and the values that made it.

mod uninstall;

use std::collections::BTreeMap;
use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_crds::{AnyObject, FLEET_FILES, MAX_CONTENT_BYTES, ObjectRef, StringMap};
use serde::Deserialize;
use serde_json::Value;

use crate::style::CHART_FILE;
use crate::{Error, Render, Renderer, Tree, chart, hooks, manifests, normalise, tree};

/// The files that a release does not list with the others.
const APART: &[&str] = &[CHART_FILE, "Chart.lock", "values.yaml", "values.schema.json"];

/// Go writes an empty list as null.
#[derive(Deserialize)]
pub struct Installed {
    chart: Chart,
    config: Option<serde_json::Map<String, Value>>,
    manifest: Option<String>,
    hooks: Option<Vec<Hook>>,
}

#[derive(Deserialize)]
struct Chart {
    metadata: Value,
    templates: Option<Vec<File>>,
    files: Option<Vec<File>>,
    values: Option<Value>,
}

#[derive(Deserialize)]
struct File {
    name: String,
    data: Option<String>,
}

#[derive(Deserialize)]
struct Hook {
    manifest: Option<String>,
}

/// How a bundle's chart and values compare with a release's.
#[derive(Clone, Debug, PartialEq)]
pub enum Likeness {
    Same,
    /// A release has no record of its subcharts, or of what Kustomize made of it.
    SameAsFarAsRecorded,
    /// With the first thing that differs. It names no value.
    Different(String),
}

/// From the key `release` of its Secret, as the API gives that. No error could quote it safely.
fn unpack(encoded: &str) -> Option<Value> {
    let packed = BASE64_STANDARD.decode(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    if !packed.starts_with(&[0x1f, 0x8b]) {
        return serde_json::from_slice(&packed).ok();
    }

    let mut json = Vec::new();
    let decoder = flate2::read::GzDecoder::new(packed.as_slice());
    decoder.take(MAX_CONTENT_BYTES as u64).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

fn pack(release: &Value) -> Option<String> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(release.to_string().as_bytes()).ok()?;
    Some(BASE64_STANDARD.encode(BASE64_STANDARD.encode(encoder.finish().ok()?)))
}

impl Installed {
    /// From the key `release` of its Secret, as it was before [`Self::keep_on_uninstall`].
    pub fn decode(encoded: &str) -> Option<Self> {
        let mut release = unpack(encoded)?;
        uninstall::allow(&mut release);
        serde_json::from_value(release).ok()
    }

    /// A new value for that key, with which `helm uninstall` leaves these objects. None if there is nothing to change.
    pub fn keep_on_uninstall(encoded: &str, is_kept: impl Fn(&ObjectRef) -> bool) -> Option<String> {
        let mut release = unpack(encoded)?;
        uninstall::prevent(&mut release, is_kept).then(|| pack(&release))?
    }

    /// The reverse of [`Self::keep_on_uninstall`].
    pub fn restore(encoded: &str) -> Option<String> {
        let mut release = unpack(encoded)?;
        uninstall::allow(&mut release).then(|| pack(&release))?
    }

    /// Those of its chart, where Fleet leaves its own.
    pub fn annotations(&self) -> StringMap {
        StringMap::deserialize(&self.chart.metadata["annotations"]).unwrap_or_default()
    }

    /// Its objects and hooks, as a render of ours would have them.
    pub fn render(&self, source: &str) -> Result<Render, Error> {
        let mut render = Render::default();
        let hooks = self.hooks.iter().flatten().map(|hook| &hook.manifest);
        for text in std::iter::once(&self.manifest).chain(hooks).flatten() {
            let end = if text.ends_with('\n') { "" } else { "\n" };
            manifests::read_output(source, format!("{text}{end}").as_bytes(), &mut render)?;
        }
        for object in &mut render.objects {
            // They stay on the live objects, as Fleet's own.
            for (part, key) in
                [("labels", "objectset.rio.cattle.io/hash"), ("annotations", "objectset.rio.cattle.io/id")]
            {
                object.value["metadata"]
                    .get_mut(part)
                    .and_then(Value::as_object_mut)
                    .map(|map| map.remove(key));
            }
            normalise::normalise(object, &mut Vec::new())?;
        }
        hooks::sort_out(&mut render);
        Ok(render)
    }

    fn files(&self) -> Tree {
        let files = [&self.chart.templates, &self.chart.files].into_iter().flatten().flatten();
        let read = |file: &File| {
            BASE64_STANDARD.decode(file.data.as_deref().unwrap_or_default()).unwrap_or_default()
        };
        files.map(|file| (file.name.clone(), read(file))).collect()
    }
}

impl Renderer {
    pub fn likeness(&self, release: &Installed) -> Likeness {
        self.compare(release).unwrap_or_else(Likeness::Different)
    }

    fn compare(&self, release: &Installed) -> Result<Likeness, String> {
        let chart =
            self.style.chart.as_ref().map(|folder| chart::prepare(&self.files, folder, &mut Vec::new()));
        let own = chart.transpose().map_err(|_| "the chart")?.unwrap_or_default();
        let read = |name: &str| {
            own.get(name)
                .and_then(|bytes| pinnace_yaml::read(bytes).ok()?.into_iter().next())
                .map(|found| found.value)
                .unwrap_or_default()
        };
        let (metadata, defaults) = (read(CHART_FILE), read("values.yaml"));
        // A value that only repeats the chart's default changes nothing.
        let [values, their_values] =
            [self.options.helm.values.0.clone(), release.config.clone().unwrap_or_default()].map(|values| {
                let mut all = AnyObject(defaults.as_object().cloned().unwrap_or_default());
                all.merge(AnyObject(values));
                Value::Object(all.0)
            });
        if let Some(path) = difference(&values, &their_values) {
            return Err(format!("the value {}", path.trim_start_matches('.')));
        } else if own.is_empty() {
            // Fleet makes a chart up around such files, so only the objects can tell.
            return Ok(Likeness::SameAsFarAsRecorded);
        }
        let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        if let Some(key) = ["name", "version", "appVersion"]
            .iter()
            .find(|key| word(&metadata[key]) != word(&release.chart.metadata[key]))
        {
            return Err(format!("the chart's {key}"));
        }
        // Helm merges the defaults of subcharts into those that it stores.
        let has_subcharts = own.keys().any(|name| name.starts_with("charts/"))
            || release.chart.metadata["dependencies"].is_array();
        let their_defaults = release.chart.values.clone().unwrap_or_default();
        if !is_within(&defaults, &their_defaults) || !has_subcharts && !is_within(&their_defaults, &defaults)
        {
            return Err("the file values.yaml".into());
        }

        // One side may lack a file for its `.helmignore`, which matters only if the chart reads files.
        let [own, theirs] = [own, release.files()].map(comparable);
        let is_template = |name: &String| name.starts_with("templates/");
        let reads_files = own
            .iter()
            .any(|(name, bytes)| is_template(name) && bytes.windows(6).any(|word| word == b".Files"));
        let mut is_whole = !has_subcharts && self.style.kustomization.is_none();
        for name in own.keys().chain(theirs.keys()).filter(|name| own.get(*name) != theirs.get(*name)) {
            if is_template(name) || reads_files && own.contains_key(name) && theirs.contains_key(name) {
                return Err(format!("the file {name}"));
            }
            is_whole &= !reads_files;
        }
        Ok(if is_whole { Likeness::Same } else { Likeness::SameAsFarAsRecorded })
    }
}

fn comparable(mut files: Tree) -> BTreeMap<String, Vec<u8>> {
    files.retain(|name, _| {
        let is_hidden = name.split('/').any(|part| part.starts_with('.'));
        !is_hidden
            && !name.starts_with("charts/")
            && !APART.iter().chain(&FLEET_FILES).any(|other| other == name)
    });
    files.values_mut().for_each(tree::clean);
    files
}

/// The path of the first. Helm reads every number as a float.
fn difference(a: &Value, b: &Value) -> Option<String> {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => a.keys().chain(b.keys()).find_map(|key| {
            let below = a.get(key).zip(b.get(key)).map_or(Some(String::new()), |(a, b)| difference(a, b));
            below.map(|below| format!(".{key}{below}"))
        }),
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).find_map(|(a, b)| difference(a, b)).map(|_| String::new())
        }
        (Value::Number(a), Value::Number(b)) => (a.as_f64() != b.as_f64()).then(String::new),
        _ => (a != b).then(String::new),
    }
}

/// Whether `whole` has all the defaults of `part`. A null or an empty map is no default.
fn is_within(part: &Value, whole: &Value) -> bool {
    match part {
        Value::Null => true,
        Value::Object(map) => map.iter().all(|(key, value)| is_within(value, &whole[key])),
        _ => difference(part, whole).is_none(),
    }
}

#[cfg(test)]
mod tests {
    use pinnace_crds::DeploymentOptions;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_can_shape_an_object_makes_a_release_differ() {
        let likeness = |template: &str, values: Value, files: &[(&str, &str)]| {
            let file = |name: &str, text: &str| json!({"name": name, "data": BASE64_STANDARD.encode(text)});
            let release = json!({"config": {"size": 2.0}, "chart": {
                "metadata": {"name": "shop", "version": "1.0.0"}, "values": {"size": 1, "tls": {"on": true}},
                "templates": [file("templates/a.yaml", template)], "files": [file("notes.txt", "old"), file(".helmignore", "docs")],
            }});
            let release =
                Installed::decode(&BASE64_STANDARD.encode(BASE64_STANDARD.encode(release.to_string())))
                    .unwrap();
            let own = [
                (CHART_FILE, "{name: shop, version: 1.0.0}"),
                ("values.yaml", "{size: 1, tls: {'on': true}}"),
                ("templates/a.yaml", template),
                ("notes.txt", "old"),
            ];
            let files = own
                .iter()
                .chain(files)
                .map(|(name, text)| (name.to_string(), text.as_bytes().to_vec()))
                .collect();
            let options: DeploymentOptions =
                serde_json::from_value(json!({"helm": {"values": values}})).unwrap();
            Renderer::new(files, options).unwrap().likeness(&release)
        };
        let (same, different) = (|| json!({"size": 2}), |what: &str| Likeness::Different(what.into()));
        for (template, values, files, expected) in [
            ("a", json!({"size": 2, "tls": {"on": true}}), [("docs/a.md", "")], Likeness::Same),
            ("a", same(), [("notes.txt", "new")], Likeness::Same),
            (".Files", same(), [("docs/a.md", "")], Likeness::SameAsFarAsRecorded),
            ("a", same(), [("charts/sub/Chart.yaml", "")], Likeness::SameAsFarAsRecorded),
            ("a", same(), [("kustomization.yaml", "")], Likeness::SameAsFarAsRecorded),
            (".Files", same(), [("notes.txt", "new")], different("the file notes.txt")),
            ("a", same(), [("templates/b.yaml", "")], different("the file templates/b.yaml")),
            ("a", same(), [("values.yaml", "size: 1")], different("the file values.yaml")),
            ("a", same(), [(CHART_FILE, "{name: shop, version: 1.0.1}")], different("the chart's version")),
            (
                "a",
                json!({"size": 2, "tls": {"on": null}}),
                [("docs/a.md", "")],
                different("the value tls.on"),
            ),
        ] {
            assert_eq!(likeness(template, values, &files), expected, "{files:?}");
        }
    }
}
