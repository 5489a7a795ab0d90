//! Folds `valuesFiles` into the values, and takes those files out of the bundle.

use std::path::Path;

use pinnace_crds::{AnyObject, Bundle, Digest, ObjectMeta, labels};
use pinnace_render::style::CHART_FILE;
use pinnace_render::tree;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::ReadError;
use crate::files::{Contents, Repository};

/// A longer note is left out.
const MAX_NOTE_BYTES: usize = 16 << 10;

/// Which values came from which file, for `pinnace explain`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Note(Vec<Folded>);

#[derive(Serialize, Deserialize)]
struct Folded {
    /// Zero for the bundle's own options, and from one on for its targets'.
    layer: usize,
    /// Of all that layer's values, so that an edit of them voids the note.
    digest: String,
    /// In order, each with the paths at and below which it set everything.
    files: Vec<(String, Vec<Vec<String>>)>,
}

fn digest(values: &AnyObject) -> String {
    Digest::of(serde_json::to_vec(values).unwrap_or_default()).short(8)
}

fn replaced(base: &Map<String, Value>, over: &Map<String, Value>) -> Vec<Vec<String>> {
    let below = |(key, value): (&String, &Value)| {
        let paths = match (base.get(key), value) {
            (Some(Value::Object(base)), Value::Object(over)) => replaced(base, over),
            _ => vec![Vec::new()],
        };
        Vec::from_iter(paths.into_iter().map(|rest| [vec![key.clone()], rest].concat()))
    };
    over.iter().flat_map(below).collect()
}

impl Note {
    pub(crate) fn of(metadata: &ObjectMeta) -> Self {
        metadata
            .annotations
            .get(labels::VALUES_FILES)
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default()
    }

    /// Drops what it says of a layer, unless that still has the values that it was made for.
    pub(crate) fn check(&mut self, layer: usize, values: &AnyObject) {
        self.0.retain(|folded| folded.layer != layer || folded.digest == digest(values));
    }

    pub(crate) fn file_of(&self, layer: usize, path: &[&str]) -> Option<&str> {
        let leads_there = |start: &Vec<String>| path.get(..start.len()).is_some_and(|own| own == start);
        let files = &self.0.iter().find(|folded| folded.layer == layer)?.files;
        files.iter().rfind(|(_, paths)| paths.iter().any(leads_there)).map(|(name, _)| name.as_str())
    }
}

pub(crate) fn fold(
    Bundle { metadata, spec, .. }: &mut Bundle,
    repository: &Repository,
    directory: &Path,
    contents: &mut Contents,
    warnings: &mut Vec<String>,
) -> Result<(), ReadError> {
    let (mut names, mut budget, mut note) = (Vec::new(), contents.budget, Note::default());
    let layers =
        [&mut spec.options].into_iter().chain(spec.targets.iter_mut().map(|target| &mut target.options));
    for (layer, options) in layers.enumerate() {
        let mut files = Vec::new();
        for name in std::mem::take(&mut options.helm.values_files) {
            let name = name.trim_start_matches('/').to_owned();
            let path = directory.join(&name);
            let bytes = repository
                .read(&path, &mut budget)
                .map_err(|why| ReadError(format!("helm.valuesFiles: {why}")))?;
            let documents = pinnace_yaml::read(&bytes);
            let mut documents =
                documents.map_err(|error| ReadError(error.in_file(path.display())))?.into_iter();
            match documents.next().map(|document| document.value) {
                Some(Value::Object(values)) => {
                    files.push((name.clone(), replaced(&options.helm.values.0, &values)));
                    options.helm.values.merge(AnyObject(values));
                }
                Some(_) => return Err(ReadError::at(&path, "a values file must be a map")),
                None => {}
            }
            warnings.extend(documents.next().map(|second| {
                format!(
                    "{}:{}: only the first document of a values file is read",
                    path.display(),
                    second.line
                )
            }));
            names.push(name);
        }
        note.0.extend((!files.is_empty()).then(|| Folded {
            layer,
            digest: digest(&options.helm.values),
            files,
        }));
    }
    let json =
        serde_json::to_string(&note).ok().filter(|json| !note.0.is_empty() && json.len() <= MAX_NOTE_BYTES);
    metadata.annotations.extend(json.map(|json| (labels::VALUES_FILES.into(), json)));
    let files = &mut contents.files;
    let listed: Vec<_> = names.iter().filter_map(|name| tree::resolve("", name)).collect();
    for name in listed.iter().map(String::as_str).chain(names.iter().map(|name| tree::split(name).1)) {
        let (folder, file) = tree::split(name);
        // A chart's own defaults stay, since other targets may rely on them.
        let is_defaults = file == "values.yaml" && files.contains_key(&tree::join(folder, CHART_FILE));
        if !is_defaults && files.remove(name).is_some() && !listed.iter().any(|other| other == name) {
            let path = directory.join(name);
            warnings.push(format!(
                "{}: it is left out, since an entry of valuesFiles has the same name",
                path.display()
            ));
        }
    }
    Ok(())
}
