//! The fields that are accepted but have no effect, so that a write can say so.

use serde_json::Value;

use crate::Kind;

const NOT_YET: &str = "is not supported yet, and has no effect";
const REFUSED: &str = "is not supported yet, so agents will not deploy this bundle";
const NO_RELEASE: &str = "has no effect, since Pinnace writes no Helm release";
const PULL_ONLY: &str =
    "is ignored, since the upstream never connects to a cluster; enrol an agent with a token";

/// Options whose being ignored would put the wrong objects on a cluster, or with too many rights.
pub const REFUSED_OPTIONS: &[&str] =
    &["helm.chart", "helm.repo", "kustomize.dir", "yaml.overlays", "serviceAccount"];

const IDLE_OPTIONS: &[(&str, &str)] = &[
    ("diff.comparePatches", "is not supported yet, so those fields are compared and repaired like any other"),
    ("namespaceLabels", NOT_YET),
    ("namespaceAnnotations", NOT_YET),
    ("helm.version", NOT_YET),
    ("helm.releaseName", NOT_YET),
    ("helm.values", NOT_YET),
    ("helm.valuesFiles", NOT_YET),
    ("helm.valuesFrom", NOT_YET),
    ("helm.timeoutSeconds", NOT_YET),
    ("helm.force", NOT_YET),
    ("helm.atomic", NOT_YET),
    ("helm.waitForJobs", NOT_YET),
    ("helm.disablePreProcess", NOT_YET),
    ("helm.disableDNS", NOT_YET),
    ("helm.skipSchemaValidation", NOT_YET),
    ("helm.maxHistory", NO_RELEASE),
    ("correctDrift.keepFailHistory", NO_RELEASE),
];

const IDLE_IN_BUNDLE: &[(&str, &str)] = &[
    ("rolloutStrategy", "is not supported yet, so all clusters get a new version at once"),
    ("dependsOn", "is not supported yet, so the bundle is deployed without waiting"),
];

const IDLE_IN_CLUSTER: &[(&str, &str)] = &[
    ("kubeConfigSecret", PULL_ONLY),
    ("kubeConfigSecretNamespace", PULL_ONLY),
    ("templateValues", NOT_YET),
    ("agentNamespace", NOT_YET),
    ("agentEnvVars", NOT_YET),
    ("agentTolerations", NOT_YET),
    ("agentAffinity", NOT_YET),
    ("agentResources", NOT_YET),
    ("privateRepoURL", NOT_YET),
    ("redeployAgentGeneration", NOT_YET),
];

/// Whether the field at a dotted path holds more than its empty value.
pub fn is_set(value: &Value, path: &str) -> bool {
    match path.split('.').fold(value, |value, key| &value[key]) {
        Value::Null => false,
        Value::Bool(set) => *set,
        Value::Number(number) => number.as_i64() != Some(0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
    }
}

/// One sentence for each part of the object that will not do what it says.
pub fn warnings(kind: Kind, object: &Value) -> Vec<String> {
    let spec = &object["spec"];
    let mut found = Vec::new();
    let mut check = |value: &Value, prefix: &str, fields: &[(&str, &str)]| {
        let set = fields.iter().filter(|(path, _)| is_set(value, path));
        found.extend(set.map(|(path, effect)| format!("{prefix}.{path} {effect}")));
    };
    check(
        &object["metadata"],
        "metadata",
        &[("finalizers", "is dropped"), ("ownerReferences", "is dropped")],
    );
    match kind {
        Kind::Bundle => {
            let options: Vec<_> = REFUSED_OPTIONS
                .iter()
                .map(|path| (*path, REFUSED))
                .chain(IDLE_OPTIONS.iter().copied())
                .collect();
            check(spec, "spec", &options);
            check(spec, "spec", IDLE_IN_BUNDLE);
            for (index, target) in spec["targets"].as_array().into_iter().flatten().enumerate() {
                check(target, &format!("spec.targets[{index}]"), &options);
            }
        }
        Kind::Cluster => check(spec, "spec", IDLE_IN_CLUSTER),
        Kind::GitRepo | Kind::GitRepoRestriction | Kind::BundleNamespaceMapping | Kind::ImageScan => {
            found.push(format!("{} is not supported yet: it is stored, and has no effect", kind.name()));
        }
        Kind::ClusterRegistration => {
            found.push(
                "a ClusterRegistration only records an agent's request; writing one has no effect".into(),
            );
        }
        _ => {}
    }
    found
}
