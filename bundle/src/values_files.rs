//! Folds `valuesFiles` into the values, and takes those files out of the bundle.

use std::path::Path;

use pinnace_crds::{AnyObject, Bundle, Digest, ObjectMeta, labels};
use pinnace_render::style::CHART_FILE;
use pinnace_render::tree;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::ReadError;
use crate::files::{Contents, Repository};
use crate::memory::Memory;
use crate::places::Places;
use crate::slips;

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

/// Reads the values files of one bundle.
pub(crate) struct ValuesFiles<'a> {
    pub repository: &'a Repository,
    pub directory: &'a Path,
    pub places: &'a Places,
    pub memory: &'a mut Memory,
}

impl ValuesFiles<'_> {
    pub(crate) fn fold(
        mut self,
        Bundle { metadata, spec, .. }: &mut Bundle,
        contents: &mut Contents,
    ) -> Result<(), ReadError> {
        let mut listed = Vec::new();
        let mut note = Note::default();
        let mut budget = contents.budget;

        let targets = spec.targets.iter_mut().map(|target| &mut target.options);
        for (layer, options) in [&mut spec.options].into_iter().chain(targets).enumerate() {
            let helm = &mut options.helm;
            let mut files = Vec::new();

            for (index, name) in std::mem::take(&mut helm.values_files).iter().enumerate() {
                let name = name.trim_start_matches('/');
                let field = self.places.option(layer.checked_sub(1), &format!("helm.valuesFiles[{index}]"));
                let values = self.read(name, &field, &mut budget)?;

                files.push((name.to_owned(), replaced(&helm.values.0, &values.0)));
                helm.values.merge(values);
                listed.extend(tree::resolve("", name));
            }
            if !files.is_empty() {
                note.0.push(Folded { layer, digest: digest(&helm.values), files });
            }
        }

        let json = serde_json::to_string(&note).unwrap_or_default();
        if !note.0.is_empty() && json.len() <= MAX_NOTE_BYTES {
            metadata.annotations.insert(labels::VALUES_FILES.into(), json);
        }

        for name in listed {
            let (folder, file) = tree::split(&name);
            // A chart's own defaults stay, since other targets may rely on them.
            if file != "values.yaml" || !contents.files.contains_key(&tree::join(folder, CHART_FILE)) {
                contents.files.remove(&name);
            }
        }
        Ok(())
    }

    /// All of a file's documents, merged in order. `field` is the entry that names it.
    fn read(&mut self, name: &str, field: &str, budget: &mut usize) -> Result<AnyObject, ReadError> {
        let path = self.directory.join(name);
        let bytes = self.repository.read(&path, budget).map_err(|why| {
            let hint = self.repository.nearest(&path).map(|like| format!("; did you mean {like}?"));
            self.places.refuse(field, format!("helm.valuesFiles: {why}{}", hint.unwrap_or_default()))
        })?;
        let documents = self.memory.for_settings(|budget| pinnace_yaml::read_within(&bytes, budget));
        let mut documents = documents.map_err(|error| ReadError(error.in_file(path.display())))?;
        crate::values::keep_quotes(&bytes, &mut documents);

        let mut values = AnyObject::default();
        for document in documents {
            let refuse = |why: String| ReadError(format!("{}:{}: {why}", path.display(), document.line));
            if let Some(repeated) = document.repeated.iter().find(|repeated| repeated.differs) {
                return Err(ReadError(repeated.in_file(path.display())));
            }
            if let Some(ciphertext) = slips::find_ciphertext(&document.value, "") {
                return Err(refuse(ciphertext.to_string()));
            }

            let Value::Object(map) = document.value else {
                return Err(refuse("a values file must be a map".into()));
            };
            values.merge(AnyObject(map));
        }
        Ok(values)
    }
}
