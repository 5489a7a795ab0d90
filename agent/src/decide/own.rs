//! What is special about the bundle that holds the agent's own chart.
//!
//! It is an atomic Helm upgrade of a Deployment that keeps its old pod until the new one is ready. What makes that safe
//! is set here, so that no edit of the Bundle can take it away.

use pinnace_crds::{AnyObject, DeploymentOptions, ValuesFrom, ValuesKey};
use pinnace_render::{Object, Render, Role};
use serde_json::Value;

use super::{items, text};

const DEFAULT_TIMEOUT_SECONDS: i64 = 600;
/// The site's values that the upstream has no say in: the agent's rights, and what lets it be upgraded again.
const SITES_OWN: [&str; 4] = ["rbac", "serviceAccount", "upgradable", "managed"];
/// Values for which the chart also takes Fleet's name, which counts more.
const ALIASES: [(&str, &str); 3] = [
    ("/logLevel", "/debug"),
    ("/hostNetwork", "/fleetAgent/hostNetwork"),
    ("/image/registry", "/global/cattle/systemDefaultRegistry"),
];
/// On a pod that is not ready: why not.
pub const TRIAL: &str = "pinnace/trial";

/// The Helm release that the agent was installed as, or why it cannot be upgraded.
pub type Installation = Result<String, &'static str>;

pub fn installation(release: Option<String>, only_observes: bool, has_helm: bool) -> Installation {
    match release {
        None => Err("the agent does not run from its chart, or has upgradable=false there"),
        Some(_) if only_observes => Err("the agent only observes"),
        Some(_) if !has_helm => Err("the slim image has no Helm to render the agent's chart with"),
        Some(release) => Ok(release),
    }
}

pub fn options(mut options: DeploymentOptions, namespace: &str, release: &str) -> DeploymentOptions {
    let installed = ValuesKey { name: format!("{release}-installed"), ..ValuesKey::default() };
    let helm = &mut options.helm;
    helm.values_from.insert(0, ValuesFrom { config_map_key_ref: Some(installed), secret_key_ref: None });
    (helm.release_name, helm.atomic, helm.take_ownership) = (release.into(), Some(true), Some(true));
    if helm.timeout_seconds <= 0 {
        helm.timeout_seconds = DEFAULT_TIMEOUT_SECONDS;
    }
    (options.namespace, options.default_namespace) = (String::new(), namespace.into());
    (options.imports, options.exports) = Default::default();
    (options.service_account, options.keep_resources) = (String::new(), Some(true));
    options
}

/// The first layer has the values that the agent was installed with. Unlike the others, it goes under the bundle's.
pub fn values(bundles: AnyObject, layers: Vec<AnyObject>) -> AnyObject {
    let mut layers = layers.into_iter();
    let installed = layers.next().unwrap_or_default();
    let mut values = installed.clone();
    for layer in [bundles].into_iter().chain(layers) {
        values = without_aliases(values, &layer);
        values.merge(layer);
    }
    values.0.retain(|key, _| !SITES_OWN.contains(&key.as_str()));
    values.0.extend(installed.0.into_iter().filter(|(key, _)| SITES_OWN.contains(&key.as_str())));
    values
}

/// Takes out what would count over the layer's values under another name.
fn without_aliases(values: AnyObject, layer: &AnyObject) -> AnyObject {
    let layer = Value::Object(layer.0.clone());
    let mut values = Value::Object(values.0);
    for (_, alias) in ALIASES.iter().filter(|(name, _)| layer.pointer(name).is_some_and(|it| !it.is_null())) {
        if let Some((parent, key)) = alias.rsplit_once('/')
            && let Some(Value::Object(parent)) = values.pointer_mut(parent)
        {
            parent.remove(key);
        }
    }
    serde_json::from_value(values).unwrap_or_default()
}

/// So that `helm upgrade` and `helm uninstall` still take the objects for theirs.
pub fn keep_helms_marks(render: &mut Render, namespace: &str, release: &str) {
    let marks = [("meta.helm.sh/release-name", release), ("meta.helm.sh/release-namespace", namespace)];
    for annotations in render.objects.iter_mut().map(|object| &mut object.value["metadata"]["annotations"]) {
        let mut all = annotations.as_object().cloned().unwrap_or_default();
        all.extend(marks.map(|(key, value)| (key.into(), value.into())));
        *annotations = all.into();
    }
}

/// A declaration that brings the object back to how it is now.
pub fn as_it_is(declared: &Object, mut live: Value) -> Object {
    live.as_object_mut().map(|object| object.remove("status"));
    if let Some(metadata) = live["metadata"].as_object_mut() {
        metadata.retain(|key, _| ["name", "namespace", "labels", "annotations"].contains(&key.as_str()));
    }
    if let Some(annotations) = live.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| !key.contains(".kubernetes.io/"));
    }
    Object { id: declared.id.clone(), value: live, source: declared.source.clone(), role: Role::Managed }
}

/// What the names of one ReplicaSet's pods have in common.
pub fn family(pod: &str) -> &str {
    pod.rsplit_once('-').map_or(pod, |(family, _)| family)
}

/// What keeps the newest of the agent's pods from being ready.
pub fn trouble(pods: &[Value]) -> Option<String> {
    let is_waited_for = |pod: &&Value| {
        pod["metadata"]["deletionTimestamp"].is_null()
            && pod["status"]["containerStatuses"][0]["ready"] != true
    };
    let pod =
        pods.iter().filter(is_waited_for).max_by_key(|pod| text(&pod["metadata"]["creationTimestamp"]))?;
    let container = &pod["status"]["containerStatuses"][0];
    let (waiting, trial) = (&container["state"]["waiting"], &pod["metadata"]["annotations"][TRIAL]);
    let ended = [&container["state"], &container["lastState"]]
        .map(|state| &state["terminated"])
        .into_iter()
        .find(|it| it.is_object());
    let unscheduled = items(&pod["status"]["conditions"])
        .iter()
        .find(|it| it["type"] == "PodScheduled" && it["status"] == "False");
    let why = match (unscheduled, ended) {
        (Some(condition), _) => format!("has no node: {}", text(&condition["message"])),
        (_, Some(end)) => {
            // The end of its log. The last lines of a usage error are only advice.
            let lines =
                Vec::from_iter(text(&end["message"]).lines().map(str::trim).filter(|line| !line.is_empty()));
            let gist = lines.iter().rfind(|line| line.to_lowercase().contains("error")).or(lines.last());
            format!(
                "ends with code {} ({}): {}",
                end["exitCode"],
                text(&end["reason"]),
                gist.unwrap_or(&"it says nothing")
            )
        }
        _ if trial.is_string() => format!("fails its trial: {}", text(trial)),
        _ if waiting["message"].is_string() => {
            format!("cannot start: {}: {}", text(&waiting["reason"]), text(&waiting["message"]))
        }
        _ => return None,
    };
    Some(format!("the new agent {why}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_bundle_goes_over_the_sites_values_but_cannot_change_the_agents_rights() {
        let installed = json!({"image": {"registry": "site"}, "logLevel": "info", "rbac": {"clusterRole": ""}, "upgradable": true});
        let bundle = json!({"image": {"tag": "2"}, "logLevel": "warn", "rbac": {"create": false}, "serviceAccount": {"name": "x"}});
        let layers = from_value(json!([installed, {"logLevel": "debug", "upgradable": false}])).unwrap();
        let expected = json!({"image": {"registry": "site", "tag": "2"}, "logLevel": "debug", "rbac": {"clusterRole": ""}, "upgradable": true});
        assert_eq!(json!(values(from_value(bundle).unwrap(), layers)), expected);
    }

    #[test]
    fn the_bundle_also_goes_over_a_value_that_the_site_gave_under_fleets_name() {
        let layers = from_value(json!([{"debug": true, "fleetAgent": {"hostNetwork": true}}])).unwrap();
        let values = values(from_value(json!({"logLevel": "warn"})).unwrap(), layers);
        assert_eq!(json!(values), json!({"logLevel": "warn", "fleetAgent": {"hostNetwork": true}}));
    }

    #[test]
    fn no_option_takes_the_safeguards_away() {
        let given = json!({"keepResources": false, "namespace": "x", "helm": {"atomic": false, "timeoutSeconds": -1}});
        let policy = crate::decide::policy::Policy::of(&options(from_value(given).unwrap(), "own", "agent"));
        assert!(
            policy.keep_resources && policy.atomic && policy.timeout().is_some() && policy.namespace == "own"
        );
    }
}
