//! The bundle by which agents are upgraded: their own chart, and what a Cluster adds to its values.

use pinnace_crds::schema::FieldError;
use pinnace_crds::{
    AGENT_BUNDLE, Affinity, BundleResource, ClusterSpec, ClusterStatus, DeploymentOptions, Digest, EnvVar,
    ResourceRequirements, Toleration, labels,
};
use serde::Serialize;
use serde_json::{Value, json};

macro_rules! chart_files {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../charts/pinnace-agent/", $name))),)*]
    };
}

/// All that bear on its objects.
const CHART: &[(&str, &str)] = chart_files![
    "Chart.yaml",
    "templates/_names.tpl",
    "templates/deployment.yaml",
    "templates/installed.yaml",
    "templates/rbac.yaml",
    "templates/secret.yaml",
    "values.schema.json",
    "values.yaml",
];

const SCHEMA: &str = include_str!("../../charts/pinnace-agent/values.schema.json");
/// How that describes a value which it accepts only so that Fleet's values files work.
const FLEETS: &str = "Fleet's, and without effect.";

pub fn chart() -> Vec<BundleResource> {
    CHART.iter().map(|(name, text)| BundleResource::new((*name).into(), text.as_bytes().into())).collect()
}

/// A namespace's Bundle as the upstream first makes it, without its files.
pub fn first_bundle() -> Value {
    json!({
        "metadata": {"name": AGENT_BUNDLE, "labels": {labels::SYSTEM: "agent"}},
        "spec": {
            "targets": [{"clusterSelector": {}}],
            "rolloutStrategy": {
                "autoPartitionThreshold": 2, "autoPartitionSize": "10%", "soakTime": "1m",
            },
        },
    })
}

/// What the Bundle cannot change on an agent, by its path in the options, each with the remedy.
const WITHOUT_EFFECT: &[(&[&str], &str)] = &[
    (
        &[
            "helm.values.apiServerURL",
            "helm.values.apiServerCA",
            "helm.values.token",
            "helm.values.clusterNamespace",
        ],
        "an agent has it from a Secret at its site; change it there with `helm upgrade`, or name another Secret in existingSecret",
    ),
    (
        &["helm.values.clientID", "helm.values.labels"],
        "it counts only when an agent enrols; edit the Cluster instead",
    ),
    (
        &["helm.values.rbac", "helm.values.serviceAccount", "helm.values.upgradable", "helm.values.managed"],
        "only the site sets it, with `helm upgrade`",
    ),
    (&["helm.values.cluster"], "it comes from the Cluster's spec; set it there"),
    (
        &["namespace", "defaultNamespace", "serviceAccount", "helm.releaseName", "imports", "exports"],
        "an agent upgrades itself where it was installed, under the same name and with its own rights; take it out",
    ),
];

/// The settings in a Bundle's `spec` that would show as Ready and change no agent.
///
/// Those that `old` has just the same are passed over, so that a stored Bundle still gets a new chart.
pub fn without_effect(spec: &Value, old: &Value) -> Vec<FieldError> {
    let schema: Value = serde_json::from_str(SCHEMA).unwrap_or_default();
    let fleets = schema["properties"].as_object().into_iter().flatten();
    let fleets = fleets.filter(|(_, value)| value["description"] == FLEETS).map(|(key, _)| key.as_str());
    let fleets =
        fleets.chain(["image.os"]).map(|key| (format!("helm.values.{key}"), "it is Fleet's; take it out"));
    let own =
        WITHOUT_EFFECT.iter().flat_map(|(paths, why)| paths.iter().map(|path| ((*path).to_owned(), *why)));

    let mut errors = Vec::new();
    for (path, why) in own.chain(fleets) {
        let stored = settings(old, &path);
        for (place, value) in settings(spec, &path) {
            if !stored.iter().any(|(_, old)| *old == value) {
                errors.push(FieldError::new(place, format!("has no effect in this Bundle: {why}")));
            }
        }
    }
    errors
}

/// Where the spec and its targets set this option, and to what.
fn settings<'a>(spec: &'a Value, path: &str) -> Vec<(String, &'a Value)> {
    let targets = spec["targets"].as_array().into_iter().flatten().enumerate();
    let targets = targets.map(|(index, target)| (format!("spec.targets[{index}]"), target));
    let is_empty = |value: &Value| [json!(null), json!(""), json!({}), json!([])].contains(value);

    let mut found = Vec::new();
    for (prefix, options) in [("spec".to_owned(), spec)].into_iter().chain(targets) {
        let value = path.split('.').fold(options, |value, key| &value[key]);
        if !is_empty(value) {
            found.push((format!("{prefix}.{path}"), value));
        }
    }
    found
}

/// What a Cluster says about its agent. The chart gets it as the value `cluster`.
#[derive(Default, PartialEq, Serialize)]
pub struct Wishes {
    #[serde(skip)]
    pub namespace: String,
    env: Vec<EnvVar>,
    tolerations: Vec<Toleration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    affinity: Option<Affinity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resources: Option<ResourceRequirements>,
    registry: String,
    /// As text, since Helm would print a large number with an exponent.
    #[serde(serialize_with = "as_text")]
    generation: i64,
}

fn as_text<S: serde::Serializer>(number: &i64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(number)
}

impl Wishes {
    /// None if it says nothing.
    pub fn of(spec: &ClusterSpec) -> Option<Box<Self>> {
        let wishes = Self {
            namespace: spec.agent_namespace.clone(),
            env: spec.agent_env_vars.clone(),
            tolerations: spec.agent_tolerations.clone(),
            affinity: spec.agent_affinity.clone(),
            resources: spec.agent_resources.clone(),
            registry: spec.private_repo_url.trim().into(),
            generation: spec.redeploy_agent_generation,
        };
        (wishes != Self::default()).then(|| wishes.into())
    }

    /// It comes after the templates have run, so a `${` in a Cluster stays text.
    pub fn add_to(&self, options: &mut DeploymentOptions) {
        if json!(self) != json!(Self::default()) {
            options.helm.values.0.insert("cluster".into(), json!(self));
        }
    }

    /// For an agent that runs with them.
    pub fn note_in(&self, status: &mut ClusterStatus) {
        let digest = |value: Value| match value {
            Value::Null => String::new(),
            Value::Array(items) if items.is_empty() => String::new(),
            value => Digest::of(value.to_string()).short(32),
        };
        status.agent_env_vars_hash = digest(json!(self.env));
        status.agent_tolerations_hash = digest(json!(self.tolerations));
        status.agent_affinity_hash = digest(json!(self.affinity));
        status.agent_resources_hash = digest(json!(self.resources));
        status.agent_private_repo_url.clone_from(&self.registry);
        status.agent_deployed_generation = Some(self.generation);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_without_effect_is_refused_unless_it_is_stored_already() {
        let spec = json!({
            "helm": {"values": {"apiServerURL": "https://new", "token": "", "logLevel": "debug", "debugLevel": 1}},
            "targets": [{}, {"defaultNamespace": "other"}],
        });
        let paths = |old| Vec::from_iter(without_effect(&spec, old).into_iter().map(|error| error.path));
        assert_eq!(
            paths(&Value::Null),
            [
                "spec.helm.values.apiServerURL",
                "spec.targets[1].defaultNamespace",
                "spec.helm.values.debugLevel"
            ]
        );
        assert!(paths(&spec).is_empty());
    }

    #[test]
    fn the_program_has_every_template_of_the_chart() {
        let folder =
            std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../charts/pinnace-agent/templates");
        for entry in folder.read_dir().unwrap() {
            let name = format!("templates/{}", entry.unwrap().file_name().display());
            assert!(name.ends_with("NOTES.txt") || CHART.iter().any(|(known, _)| *known == name), "{name}");
        }
    }
}
