//! The bundle by which agents are upgraded: their own chart, and what a Cluster adds to its values.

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
                "autoPartitionThreshold": 2, "autoPartitionSize": "10%", "maxUnavailable": "10%", "soakTime": "1m",
            },
        },
    })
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
    fn the_program_has_every_template_of_the_chart() {
        let folder =
            std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../charts/pinnace-agent/templates");
        for entry in folder.read_dir().unwrap() {
            let name = format!("templates/{}", entry.unwrap().file_name().display());
            assert!(name.ends_with("NOTES.txt") || CHART.iter().any(|(known, _)| *known == name), "{name}");
        }
    }
}
