//! A release as Helm 3 or 4 has stored it, and whether a bundle has the chart and the values that made it.

use std::collections::BTreeMap;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_crds::{FLEET_FILES, MAX_CONTENT_BYTES, StringMap};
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
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Likeness {
    Same,
    /// A release has no record of its subcharts, or of what Kustomize made of it.
    SameAsFarAsRecorded,
    Different,
}

impl Installed {
    /// From the key `release` of its Secret, as the API gives that. No error could quote it safely.
    pub fn decode(encoded: &str) -> Option<Self> {
        let (packed, mut json) =
            (BASE64_STANDARD.decode(BASE64_STANDARD.decode(encoded).ok()?).ok()?, Vec::new());
        match packed.starts_with(&[0x1f, 0x8b]) {
            true => drop(
                flate2::read::GzDecoder::new(packed.as_slice())
                    .take(MAX_CONTENT_BYTES as u64)
                    .read_to_end(&mut json)
                    .ok()?,
            ),
            false => json = packed,
        }
        serde_json::from_slice(&json).ok()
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
        let values = Value::Object(self.options.helm.values.0.clone());
        let has_values = is_equal(&values, &Value::Object(release.config.clone().unwrap_or_default()));
        let Some(folder) = &self.style.chart else {
            // Fleet makes a chart up around such files, so only the objects can tell.
            return if has_values { Likeness::SameAsFarAsRecorded } else { Likeness::Different };
        };
        let Ok(own) = chart::prepare(&self.files, folder, &mut Vec::new()) else {
            return Likeness::Different;
        };
        let read = |name: &str| {
            own.get(name)
                .and_then(|bytes| pinnace_yaml::read(bytes).ok()?.into_iter().next())
                .map(|found| found.value)
                .unwrap_or_default()
        };
        let (metadata, defaults, their_defaults) =
            (read(CHART_FILE), read("values.yaml"), release.chart.values.clone().unwrap_or_default());
        let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let is_named_alike = ["name", "version", "appVersion"]
            .iter()
            .all(|key| word(&metadata[key]) == word(&release.chart.metadata[key]));
        // Helm merges the defaults of subcharts into those that it stores.
        let has_subcharts = own.keys().any(|name| name.starts_with("charts/"))
            || release.chart.metadata["dependencies"].is_array();
        let has_defaults =
            is_within(&defaults, &their_defaults) && (has_subcharts || is_within(&their_defaults, &defaults));

        let [own, theirs] = [own, release.files()].map(comparable);
        let is_template = |name: &&String| name.starts_with("templates/");
        let has_files = own.keys().filter(is_template).eq(theirs.keys().filter(is_template))
            && own.iter().all(|(name, bytes)| theirs.get(name).is_none_or(|other| other == bytes));
        match has_values && is_named_alike && has_defaults && has_files {
            false => Likeness::Different,
            true if has_subcharts || self.style.kustomization.is_some() || !own.keys().eq(theirs.keys()) => {
                Likeness::SameAsFarAsRecorded
            }
            true => Likeness::Same,
        }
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

/// Helm reads every number as a float.
fn is_equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter().all(|(key, value)| b.get(key).is_some_and(|other| is_equal(value, other)))
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_equal(a, b))
        }
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        _ => a == b,
    }
}

/// Whether `whole` has all the defaults of `part`. A null or an empty map is no default.
fn is_within(part: &Value, whole: &Value) -> bool {
    match part {
        Value::Null => true,
        Value::Object(map) => map.iter().all(|(key, value)| is_within(value, &whole[key])),
        _ => is_equal(part, whole),
    }
}
