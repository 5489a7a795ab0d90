//! The little that is remembered of a live object: enough to tell a change that matters from noise.

use std::hash::{DefaultHasher, Hash, Hasher};

use pinnace_crds::StringMap;
use serde_json::Value;

use super::fields::{Ownership, locate};
use super::readiness::{self, Health};
use super::{marks, text};

#[derive(Clone, Debug)]
pub struct Sighting {
    pub uid: String,
    pub health: Health,
    /// For a Job: whether it has run to its end, in either way.
    pub is_finished: bool,
    pub failure: Option<String>,
    ours: u64,
    whole: u64,
}

/// How an object looked when it was last examined. While sightings match it, that finding stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Baseline {
    /// We own all that we declare, so any edit of it shows in our fields.
    Ours(u64),
    /// We do not, so any edit at all needs a look.
    Whole(u64),
}

impl Sighting {
    pub fn of(live: &Value, ignored_conditions: &[StringMap]) -> Self {
        let (ownership, uid) = (Ownership::of(live), text(&live["metadata"]["uid"]));
        let mut hasher = DefaultHasher::new();
        (uid, marks::is_held(live), marks::is_terminating(live), &ownership.ours).hash(&mut hasher);
        ownership.our_values().for_each(|path| locate(live, path).hash(&mut hasher));
        ownership.added().for_each(|added| added.hash(&mut hasher));
        let ours = hasher.finish();

        let parts = live
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata" | "status"));
        parts.for_each(|part| part.hash(&mut hasher));
        (&live["metadata"]["labels"], &live["metadata"]["annotations"]).hash(&mut hasher);
        Self {
            uid: uid.into(),
            health: readiness::health(live, ignored_conditions),
            is_finished: readiness::is_finished_job(live),
            failure: readiness::job_failure(live, ignored_conditions),
            ours,
            whole: hasher.finish(),
        }
    }

    pub fn ours(&self) -> Baseline {
        Baseline::Ours(self.ours)
    }

    pub fn whole(&self) -> Baseline {
        Baseline::Whole(self.whole)
    }

    pub fn matches(&self, baseline: Baseline) -> bool {
        baseline == self.ours() || baseline == self.whole()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_changes_to_our_fields_leave_the_baseline() {
        let fields =
            json!({"f:spec": {"f:size": {}, "f:ports": {r#"k:{"port":1}"#: {}, r#"k:{"port":2}"#: {}}}});
        let live = json!({
            "metadata": {"uid": "u", "resourceVersion": "1", "annotations": {}, "managedFields": [{"manager": "pinnace", "operation": "Apply", "fieldsV1": fields}]},
            "spec": {"size": 1, "defaulted": 1, "ports": [{"port": 1}, {"port": 2}]},
            "status": {},
        });
        let before = Sighting::of(&live, &[]);
        for (pointer, value, keeps_ours, keeps_whole) in [
            ("/status", json!({"phase": "Fine"}), true, true),
            ("/metadata/resourceVersion", json!("2"), true, true),
            ("/spec/defaulted", json!(2), true, false),
            ("/spec/size", json!(2), false, false),
            ("/spec/ports", json!([{"port": 2}, {"port": 1}]), false, false),
            ("/metadata/uid", json!("another"), false, false),
            ("/metadata/annotations", json!({marks::HOLD: "true"}), false, false),
        ] {
            let mut changed = live.clone();
            *changed.pointer_mut(pointer).unwrap() = value;
            let after = Sighting::of(&changed, &[]);
            assert_eq!(
                (after.matches(before.ours()), after.matches(before.whole())),
                (keeps_ours, keeps_whole),
                "{pointer}"
            );
        }
    }
}
