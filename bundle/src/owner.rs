//! Who may replace a Bundle, and what survives that.

use std::fmt;

use pinnace_crds::{BundleSpec, ObjectMeta, StringMap, labels, support};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const SAFEGUARDS: &[&str] = &["correctDrift", "keepResources", "paused"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner<'a> {
    /// `pinnace apply` with this name.
    Apply(&'a str),
    Repo(&'a str),
    /// It fills in the agent's chart, and leaves the rest to operators.
    Upstream,
}

impl<'a> Owner<'a> {
    /// None for a Bundle that was written with kubectl.
    pub fn of(labels: &'a StringMap) -> Option<Self> {
        let applied = labels.get(labels::APPLIED_AS).map(|name| Self::Apply(name));
        // Last, so that no `fleet.yaml` can give its bundle the agent's standing.
        let system = labels.get(labels::SYSTEM).is_some_and(|part| part == "agent").then_some(Self::Upstream);
        applied.or(labels.get(labels::REPO_NAME).map(|name| Self::Repo(name))).or(system)
    }
}

impl fmt::Display for Owner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Apply(name) => write!(f, "`pinnace apply {name}`"),
            Self::Repo(name) => write!(f, "GitRepo {name}"),
            Self::Upstream => f.write_str("`pinnace serve --manage-agents`"),
        }
    }
}

/// What a GitRepo confines its bundles to. An annotation has it, so that it holds for their earlier versions too.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Imposed {
    pub namespace: String,
    pub service_account: String,
}

impl Imposed {
    pub fn noted_in(metadata: &ObjectMeta) -> Self {
        metadata
            .annotations
            .get(labels::IMPOSED)
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default()
    }

    pub fn note_in(&self, metadata: &mut ObjectMeta) {
        let json = serde_json::to_string(self).ok().filter(|_| *self != Self::default());
        metadata.annotations.extend(json.map(|json| (labels::IMPOSED.into(), json)));
    }

    pub fn apply(&self, spec: &mut BundleSpec) {
        if !self.namespace.is_empty() {
            spec.options.namespace.clone_from(&self.namespace);
            spec.targets.iter_mut().for_each(|target| target.options.namespace.clear());
        }
        if !self.service_account.is_empty() {
            spec.options.service_account.clone_from(&self.service_account);
            spec.targets.iter_mut().for_each(|target| target.options.service_account.clear());
        }
    }
}

/// What clusters get while a bundle is rolled back. That undoes neither a safeguard nor what a GitRepo imposes.
pub fn stand_in(mut earlier: BundleSpec, newest: &BundleSpec, imposed: &Imposed) -> BundleSpec {
    let (options, newest) = (&mut earlier.options, &newest.options);
    (options.keep_resources, options.correct_drift) = (newest.keep_resources, newest.correct_drift.clone());
    options.force_sync_generation = newest.force_sync_generation;
    imposed.apply(&mut earlier);
    earlier
}

/// Its owner replaces a bundle, but someone who paused or protected it by hand had a reason.
/// Returns a warning for each safeguard that was carried over.
pub fn keep_safeguards(bundle: &mut Value, old: &Value) -> Vec<String> {
    let were_applied =
        old["metadata"]["annotations"][labels::APPLIED_SAFEGUARDS].as_str().unwrap_or_default();
    let is_by_hand = |key: &str| support::is_set(&old["spec"], key) && !were_applied.contains(key);
    let (mut applied, mut kept): (Vec<_>, Vec<_>) =
        SAFEGUARDS.iter().copied().partition(|key| !bundle["spec"][key].is_null());
    // The owner's asking for the same does not make it the owner's to take away later.
    applied.retain(|key| !is_by_hand(key) || bundle["spec"][key] != old["spec"][key]);
    kept.retain(|key| is_by_hand(key));
    let spec = Value::from_iter(kept.iter().map(|key| (*key, old["spec"][key].clone())));
    let note = (!applied.is_empty()).then(|| applied.join(","));
    json_patch::merge(
        bundle,
        &json!({"spec": spec, "metadata": {"annotations": {labels::APPLIED_SAFEGUARDS: note}}}),
    );
    kept.iter()
        .map(|key| format!("spec.{key} was set by hand, and stays until it is removed by hand"))
        .collect()
}

/// Switches on one of `keepResources` and `paused` in a stored Bundle, as its owner would. Returns whether that is news.
pub fn impose_safeguard(bundle: &mut Value, key: &str) -> bool {
    let targets = bundle.pointer_mut("/spec/targets").and_then(Value::as_array_mut).into_iter().flatten();
    let overruled =
        targets.filter_map(|target| target.as_object_mut()?.remove(key)).filter(|own| *own == false).count();
    if bundle["spec"][key] == true {
        return overruled > 0;
    }
    let applied = bundle["metadata"]["annotations"][labels::APPLIED_SAFEGUARDS].as_str();
    let note = applied.into_iter().chain([key]).collect::<Vec<_>>().join(",");
    json_patch::merge(
        bundle,
        &json!({"spec": {key: true}, "metadata": {"annotations": {labels::APPLIED_SAFEGUARDS: note}}}),
    );
    true
}

/// Ends a stored Bundle's pause, unless that was set by hand. Returns whether that is news.
pub fn lift_pause(bundle: &mut Value) -> bool {
    let applied = bundle["metadata"]["annotations"][labels::APPLIED_SAFEGUARDS].as_str().unwrap_or_default();
    let is_news = bundle["spec"]["paused"] == true && applied.contains("paused");
    if is_news {
        json_patch::merge(bundle, &json!({"spec": {"paused": null}}));
    }
    is_news
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_by_hand_outlasts_its_owners_own() {
        let mut stored = json!({"spec": {"paused": true}});
        for spec in [json!({"paused": true, "keepResources": true}), json!({})] {
            let mut next = json!({"spec": spec});
            keep_safeguards(&mut next, &stored);
            stored = next;
        }
        assert_eq!(stored["spec"], json!({"paused": true}));
    }
}
