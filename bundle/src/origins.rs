//! Says where each option and value that a cluster gets was set.

use pinnace_crds::{BundleSpec, DeploymentOptions, GitRepo, ObjectMeta, labels};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::values_files::Note;
use crate::weigh::title;
use crate::{Choice, Imposed, Owner};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setting {
    pub path: String,
    pub value: Value,
    pub origin: String,
    /// What is written there, if the cluster's facts were filled in.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub template: String,
}

/// The sets of options that were laid over each other.
pub struct Layers<'a> {
    /// Each has its place in the bundle, where zero is the bundle's own, and its title.
    layers: Vec<(usize, String, &'a DeploymentOptions, Value)>,
    metadata: &'a ObjectMeta,
    repo: Option<&'a GitRepo>,
    files: Note,
}

type Path<'a> = Vec<&'a str>;

fn leaves<'a>(value: &'a Value, path: Path<'a>) -> Vec<(Path<'a>, &'a Value)> {
    match value.as_object().filter(|map| !map.is_empty() || path.is_empty()) {
        Some(map) => {
            map.iter().flat_map(|(key, child)| leaves(child, [&path[..], &[key]].concat())).collect()
        }
        None => vec![(path, value)],
    }
}

/// What is at the path, or the template on the way to it.
fn find<'a>(value: &'a Value, path: &[&str]) -> Option<&'a Value> {
    match path.split_first() {
        Some((key, rest)) if !value.as_str().is_some_and(|text| text.contains("${")) => {
            find(value.get(key)?, rest)
        }
        _ => Some(value),
    }
}

fn setting(path: &[&str], value: &Value, origin: String) -> Setting {
    let step = |key: &&str| {
        if key.contains(['.', ' ']) || key.is_empty() { format!("{key:?}") } else { key.to_string() }
    };
    Setting {
        path: Vec::from_iter(path.iter().map(step)).join("."),
        value: value.clone(),
        origin,
        template: String::new(),
    }
}

impl<'a> Layers<'a> {
    pub fn new(
        metadata: &'a ObjectMeta,
        spec: &'a BundleSpec,
        choice: &Choice,
        repo: Option<&'a GitRepo>,
    ) -> Self {
        let chosen = choice
            .0
            .iter()
            .filter_map(|index| Some((index + 1, title(spec, *index), &spec.targets.get(*index)?.options)));
        let layers = [(0, "the bundle".to_owned(), &spec.options)].into_iter().chain(chosen);
        let layers = layers.map(|(place, title, options)| {
            (place, title, options, serde_json::to_value(options).unwrap_or_default())
        });
        let (layers, mut files) = (Vec::from_iter(layers), Note::of(metadata));
        layers.iter().for_each(|(place, _, options, _)| files.check(*place, &options.helm.values));
        Self { layers, metadata, repo, files }
    }

    /// For an option of the bundle's own that its files may not have set.
    fn outsider(&self, path: &[&str]) -> Option<String> {
        let key = *path.first()?;
        let imposed = Imposed::noted_in(self.metadata);
        let field = self.repo.and_then(|GitRepo { metadata, spec, .. }| {
            let field = match key {
                "namespace" if !imposed.namespace.is_empty() => "targetNamespace",
                "serviceAccount" if !imposed.service_account.is_empty() => key,
                "keepResources" if spec.keep_resources => key,
                "deleteNamespace" if spec.delete_namespace => key,
                "correctDrift" => {
                    let own = serde_json::json!({key: spec.correct_drift});
                    let is_same = find(&own, path) == find(&self.layers.first()?.3, path);
                    is_same.then_some(key)?
                }
                "forceSyncGeneration" => key,
                _ => return None,
            };
            Some(format!("GitRepo {}, spec.{field}", metadata.name))
        });
        let applied = self.metadata.annotations.get(labels::APPLIED_SAFEGUARDS);
        let is_by_hand = ["keepResources", "correctDrift"].contains(&key)
            && Owner::of(&self.metadata.labels).is_some()
            && applied.is_none_or(|applied| !applied.contains(key));
        field.or(is_by_hand.then(|| "an edit of the Bundle by hand".into()))
    }

    fn is_for_agents(&self) -> bool {
        Owner::of(&self.metadata.labels) == Some(Owner::Upstream)
    }

    /// `given` is what the cluster is told. Its values are left to [`Self::values`], and its wiring to [`crate::wires`].
    pub fn options(&self, given: &DeploymentOptions) -> Vec<Setting> {
        let mut given = given.clone();
        given.helm.values.0.clear();
        given.helm.template_values.clear();
        (given.imports, given.exports) = Default::default();
        (given.helm.repo, given.helm.chart) =
            (crate::shown(&given.helm.repo), crate::shown(&given.helm.chart));
        let given = serde_json::to_value(given).unwrap_or_default();
        let each = leaves(&given, Vec::new()).into_iter().map(|(path, value)| {
            // It is the one map that is replaced whole.
            let whole = self.layers.iter().rposition(|(_, _, options, _)| options.correct_drift.is_some());
            let layers =
                self.layers.iter().skip(whole.filter(|_| path.first() == Some(&"correctDrift")).unwrap_or(0));
            let setters = layers.filter(|(.., layer)| find(layer, &path).is_some());
            let mut titles = Vec::from_iter(setters.map(|(place, title, ..)| {
                self.outsider(&path).filter(|_| *place == 0).unwrap_or_else(|| title.clone())
            }));
            // Lists add up, and anything else replaces.
            let origin = if value.is_array() { Some(titles.join(", then ")) } else { titles.pop() };
            let default = match path.as_slice() {
                ["correctDrift", "enabled"] if self.is_for_agents() => {
                    "the default for the agents' own bundle"
                }
                ["correctDrift", "enabled"] => "the upstream's --drift",
                _ => "an earlier version",
            };
            setting(&path, value, origin.unwrap_or_else(|| default.into()))
        });
        each.collect()
    }

    pub fn values(&self, given: &DeploymentOptions) -> Vec<Setting> {
        let (values, is_templated) =
            (Value::Object(given.helm.values.0.clone()), given.helm.disable_pre_process != Some(true));
        let each = leaves(&values, Vec::new()).into_iter().map(|(path, value)| {
            let keyed =
                self.layers.iter().rev().filter(|_| is_templated).find_map(|(_, title, options, _)| {
                    Some((
                        format!("{title}, templateValues"),
                        options.helm.template_values.get(*path.first()?)?.clone(),
                    ))
                });
            let written = || {
                self.layers.iter().rev().find_map(|(place, title, _, layer)| {
                    let raw = find(&layer["helm"]["values"], &path)?;
                    let file = self.files.file_of(*place, &path);
                    let template = raw.as_str().map_or_else(|| raw.to_string(), String::from);
                    Some((
                        file.map_or(title.clone(), |file| format!("{title}, {file}")),
                        if raw == value { String::new() } else { crate::values::without_marks(&template) },
                    ))
                })
            };
            let unwritten = if self.is_for_agents() && path.first() == Some(&"cluster") {
                "the Cluster's spec"
            } else {
                "a template in a key of the values"
            };
            let (origin, template) =
                keyed.or_else(written).unwrap_or_else(|| (unwritten.into(), String::new()));
            Setting { template, ..setting(&path, value, origin) }
        });
        each.collect()
    }
}
