//! The fields that are accepted but have no effect, so that a write can say so.

use serde::Deserialize;
use serde_json::Value;

use crate::{Amount, IntOrString, Kind, RolloutStrategy};

const NO_RELEASE: &str = "has no effect, since Pinnace writes no Helm release";
const PULL_ONLY: &str =
    "is ignored, since the upstream never connects to a cluster; enrol an agent with a token";

const IDLE_OPTIONS: &[(&str, &str)] = &[
    ("downstreamResources", "is not supported, so nothing is copied to the cluster"),
    ("helm.valuesFiles", "is read only from a directory; a Bundle needs those values in helm.values"),
    ("helm.maxHistory", NO_RELEASE),
    ("correctDrift.keepFailHistory", NO_RELEASE),
];

const IDLE_IN_REPO: &[(&str, &str)] = &[
    ("correctDrift.keepFailHistory", NO_RELEASE),
    ("ociRegistrySecret", "has no effect, since the upstream stores the bundles itself"),
];

const IDLE_IN_CLUSTER: &[(&str, &str)] =
    &[("kubeConfigSecret", PULL_ONLY), ("kubeConfigSecretNamespace", PULL_ONLY)];

const FOR_THE_AGENT: &[&str] = &[
    "agentNamespace",
    "agentEnvVars",
    "agentTolerations",
    "agentAffinity",
    "agentResources",
    "privateRepoURL",
    "redeployAgentGeneration",
];

/// The parts of the upstream that are off by default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Features {
    pub manages_agents: bool,
    pub scans_images: bool,
    pub mirrors: bool,
}

impl Features {
    /// One sentence for each part of the object that waits for a feature.
    pub fn warnings(self, kind: Kind, object: &Value) -> Vec<String> {
        let (fields, flag) = match kind {
            Kind::Cluster if !self.manages_agents => (FOR_THE_AGENT, "--manage-agents"),
            Kind::GitRepo if !self.scans_images => {
                (&["imageScanInterval", "imageScanCommit"][..], "--scan-images")
            }
            Kind::ImageScan if !self.scans_images => {
                return vec!["an ImageScan has no effect without `pinnace serve --scan-images`".into()];
            }
            _ => return Vec::new(),
        };
        let set = fields.iter().filter(|field| is_set(&object["spec"], field));
        set.map(|field| format!("spec.{field} has no effect without `pinnace serve {flag}`")).collect()
    }
}

/// Why a Bundle from Fleet's own store is not whole, if it is not. Deployed as it is, it would lack files or values.
pub fn missing_part(bundle: &Value) -> Option<String> {
    let field = ["contentsId", "valuesHash", "helmOpOptions"]
        .into_iter()
        .find(|field| is_set(&bundle["spec"], field))?;
    Some(format!(
        "spec.{field} says that part of this Bundle is stored elsewhere; write it with `fleet apply -o` instead"
    ))
}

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

/// It is easy to write a strategy that stops nothing, or everything.
fn idle_strategy(strategy: &Value) -> Option<String> {
    let strategy = RolloutStrategy::deserialize(strategy).ok()?;
    let read = |limit: &Option<IntOrString>| limit.as_ref().and_then(Amount::read);
    let own = strategy.partitions.iter().map(|partition| &partition.max_unavailable);
    let limits: Vec<_> = own.chain([&strategy.max_unavailable]).filter_map(read).collect();
    let has_partitions = !strategy.partitions.is_empty() || strategy.auto_partition_size.is_some();
    let is_all_at_once = strategy.max_unavailable.is_some() && limits.iter().all(|limit| limit.is_all());
    let effect = if limits.iter().any(|limit| matches!(limit, Amount::Count(..=0))) {
        "has a maxUnavailable below 1, so a healthy cluster is never updated; to stop at the first failure, use 1 and a soakTime"
    } else if has_partitions && strategy.soak_time.is_empty() && is_all_at_once {
        "holds no partition back, since maxUnavailable is 100%; remove that, or set a soakTime"
    } else {
        return None;
    };
    Some(format!("spec.rolloutStrategy {effect}"))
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
            check(spec, "spec", IDLE_OPTIONS);
            for (index, target) in spec["targets"].as_array().into_iter().flatten().enumerate() {
                check(target, &format!("spec.targets[{index}]"), IDLE_OPTIONS);
            }
            found.extend(idle_strategy(&spec["rolloutStrategy"]));
        }
        Kind::Cluster => check(spec, "spec", IDLE_IN_CLUSTER),
        Kind::GitRepo => {
            check(spec, "spec", IDLE_IN_REPO);
            let authority = spec["repo"].as_str().and_then(|url| url.strip_prefix("http")?.split('/').nth(2));
            if authority.is_some_and(|authority| authority.contains('@')) {
                found.push("spec.repo has a login, which shows wherever the GitRepo is printed whole; use clientSecretName".into());
            }
        }
        Kind::BundleNamespaceMapping
            if object["bundleSelector"].is_null() || object["namespaceSelector"].is_null() =>
        {
            found.push(
                "without both bundleSelector and namespaceSelector it does nothing; {} selects all".into(),
            );
        }
        Kind::ClusterRegistration => {
            found.push(
                "a ClusterRegistration only records an agent's request; writing one has no effect, and `pinnace approve` grants it".into(),
            );
        }
        _ => {}
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn partitions_are_called_idle_only_if_all_go_at_once() {
        let mut strategy = json!({"partitions": [{"clusterSelector": {}}]});
        assert_eq!(idle_strategy(&strategy), None);

        strategy["maxUnavailable"] = "100%".into();
        assert!(idle_strategy(&strategy).unwrap().contains("holds no partition back"));
    }
}
