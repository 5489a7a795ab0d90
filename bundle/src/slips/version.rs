//! One version of a bundle, as the search for slips sees it. It borrows the files, and decodes only those that are asked for.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use pinnace_crds::{Bundle, BundleResource, BundleSpec, DeploymentOptions, ObjectMeta};
use pinnace_render::kustomization::FILE_NAMES;
use pinnace_render::style::CHART_FILE;
use pinnace_render::tree;
use pinnace_yaml::{Budget, Document};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::note::{ANNOTATION, Note};
use crate::targeting::customizations;
use crate::values_files;

/// A larger file is judged by its name alone.
const MAX_FILE_BYTES: usize = 8 << 20;

pub struct Version<'a> {
    metadata: Cow<'a, ObjectMeta>,
    /// Its `resources` may be empty.
    pub(super) spec: Cow<'a, BundleSpec>,
    pub(super) files: BTreeMap<&'a str, File<'a>>,
    pub(super) note: Note,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct File<'a> {
    pub content: &'a str,
    encoding: &'a str,
}

impl<'a> Version<'a> {
    pub fn of(Bundle { metadata, spec, .. }: &'a Bundle) -> Self {
        let files = spec
            .resources
            .iter()
            .map(|file| (file.name.as_str(), File { content: &file.content, encoding: &file.encoding }));
        Self {
            note: Note::of(metadata),
            metadata: Cow::Borrowed(metadata),
            spec: Cow::Borrowed(spec),
            files: files.collect(),
        }
    }

    /// None if it is no Bundle.
    pub fn of_json(bundle: &'a Value) -> Option<Self> {
        let metadata = ObjectMeta::deserialize(&bundle["metadata"]).ok()?;
        let fields = bundle["spec"].as_object().into_iter().flatten().filter(|(key, _)| *key != "resources");
        let fields: Map<_, _> = fields.map(|(key, field)| (key.clone(), field.clone())).collect();
        let spec = serde_json::from_value(fields.into()).ok()?;

        let files = bundle["spec"]["resources"].as_array().into_iter().flatten().map(|file| {
            let text = |key: &str| file[key].as_str().unwrap_or_default();
            (text("name"), File { content: text("content"), encoding: text("encoding") })
        });
        Some(Self {
            note: Note::of(&metadata),
            metadata: Cow::Owned(metadata),
            spec: Cow::Owned(spec),
            files: files.collect(),
        })
    }

    /// For a stored version whose files are known to be the same, and so were not loaded.
    pub fn with_files_of(self, other: &Self) -> Self {
        Self { files: other.files.clone(), ..self }
    }

    /// The bundle's own options, and then those of each target that deploys, with its index.
    pub(super) fn layers(&self) -> impl Iterator<Item = (Option<usize>, &DeploymentOptions)> {
        let targets = self.spec.targets.iter().enumerate().filter(|(_, target)| !target.do_not_deploy);
        let targets = targets.map(|(index, target)| (Some(index), &target.options));
        [(None, &self.spec.options)].into_iter().chain(targets)
    }

    /// All but the files, laid out as in a `fleet.yaml`.
    pub(super) fn settings(&self) -> Value {
        let spec = &*self.spec;
        let (custom, ordinary) = spec.targets.split_at(customizations(spec));
        let mut annotations = self.metadata.annotations.clone();
        annotations.remove(ANNOTATION);

        let further = [
            ("targetCustomizations", json!(custom)),
            ("overrideTargets", json!(ordinary)),
            ("targetCustomizationMode", json!(spec.target_customization_mode)),
            ("dependsOn", json!(spec.depends_on)),
            ("rolloutStrategy", json!(spec.rollout_strategy)),
            ("paused", json!(spec.paused)),
            ("labels", json!(self.metadata.labels)),
            ("annotations", json!(annotations)),
        ];
        let defaults = [json!(null), json!(false), json!([]), json!({}), json!("FirstMatch")];

        let mut settings = json!(spec.options);
        for (key, value) in further.into_iter().filter(|(_, value)| !defaults.contains(value)) {
            settings[key] = value;
        }
        settings
    }

    /// How a message names the target with this index.
    pub(super) fn title(&self, index: usize) -> String {
        match self.spec.targets.get(index).map(|target| target.criteria.name.as_str()) {
            None | Some("") => format!("spec.targets[{index}]"),
            Some(name) => format!("the target {name:?}"),
        }
    }

    pub(super) fn values_files(&self) -> values_files::Note {
        values_files::Note::of(&self.metadata)
    }

    pub(super) fn has(&self, folder: &str, name: &str) -> bool {
        self.files.contains_key(tree::join(folder, name).as_str())
    }

    pub(super) fn has_folder(&self, folder: &str) -> bool {
        self.files_below(folder).next().is_some()
    }

    pub(super) fn files_below(&self, folder: &str) -> impl Iterator<Item = &'a str> {
        let prefix = tree::join(folder, "");
        let from = (std::ops::Bound::Included(prefix.as_str()), std::ops::Bound::Unbounded);
        let names = self.files.range::<str, _>(from).map(|(name, _)| *name);
        names.take_while(move |name| name.starts_with(&prefix))
    }

    pub(super) fn has_kustomization(&self, folder: &str) -> bool {
        FILE_NAMES.iter().any(|name| self.has(folder, name))
    }

    pub(super) fn has_chart(&self, folder: &str) -> bool {
        self.has(folder, CHART_FILE)
    }

    pub(super) fn has_fleet_file(&self, folder: &str) -> bool {
        pinnace_crds::FLEET_FILES.iter().any(|name| self.has(folder, name))
    }

    /// The files that the bundle's authors answer for: not those of nested bundles, nor what was fetched.
    pub(super) fn own_files(&self) -> impl Iterator<Item = &'a str> {
        self.files.keys().copied().filter(|name| {
            let is_fetched = name.split('/').any(|part| part.starts_with('.'));
            !is_fetched && !folders_above(name).any(|folder| self.has_fleet_file(folder))
        })
    }

    pub(super) fn own_folders(&self) -> BTreeSet<&'a str> {
        self.own_files().flat_map(folders_above).collect()
    }

    /// Empty if the file is not there, is very large, or is not text.
    pub(super) fn text(&self, name: &str) -> Cow<'a, str> {
        let Some(file) = self.files.get(name).filter(|file| file.content.len() <= MAX_FILE_BYTES) else {
            return "".into();
        };
        if file.encoding.is_empty() {
            return file.content.into();
        }

        let packed = BundleResource {
            name: String::new(),
            content: file.content.into(),
            encoding: file.encoding.into(),
        };
        let bytes = packed.decode(&mut { MAX_FILE_BYTES }).unwrap_or_default();
        pinnace_yaml::decode_text(&bytes).unwrap_or_default().into()
    }

    /// Empty if the file is not YAML.
    pub(super) fn documents(&self, name: &str) -> Vec<Document> {
        documents(self.text(name).as_bytes()).unwrap_or_default()
    }

    /// Null if there is none.
    pub(super) fn first_document(&self, name: &str) -> Value {
        self.documents(name).into_iter().next().map(|document| document.value).unwrap_or_default()
    }

    pub(super) fn is_manifest(&self, name: &str) -> bool {
        let document = self.first_document(name);
        let has_identity = document["metadata"].is_object() || document["items"].is_array();
        document["kind"].is_string() && document["apiVersion"].is_string() && has_identity
    }
}

/// For a look at a file that may be anything.
pub(super) fn documents(bytes: &[u8]) -> Option<Vec<Document>> {
    pinnace_yaml::read_within(bytes, &mut Budget::new(1 << 20, 32 << 20)).ok()
}

/// From the outermost, and without the root.
pub(super) fn folders_above(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').filter_map(|(slash, _)| name.get(..slash))
}
