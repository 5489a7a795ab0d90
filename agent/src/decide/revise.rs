//! The record that follows from an old one and an order.

use std::collections::{HashMap, HashSet};

use pinnace_crds::{DeploymentOptions, Digest, ObjectRef};
use pinnace_render::{ObjectKey, Render, Scope};
use serde_json::Value;

use super::policy::Policy;
use super::{replicas, text};
use crate::state::{Entry, Record, StoredRender};

/// The group and kind that a CRD defines, and their scope.
pub fn defined_by(crd: &Value) -> ((String, String), Scope) {
    let spec = &crd["spec"];
    (
        (text(&spec["group"]).into(), text(&spec["names"]["kind"]).into()),
        if spec["scope"] == "Cluster" { Scope::Cluster } else { Scope::Namespaced },
    )
}

fn inventory(record: &Record) -> impl Iterator<Item = &ObjectRef> {
    record.objects.iter().map(|entry| &entry.id).chain(&record.dropped)
}

/// The caller fills in the record's name, version and chunks.
pub fn for_version(
    old: &Record,
    mut render: Render,
    options: &DeploymentOptions,
) -> Result<(Record, StoredRender), String> {
    if render.objects.is_empty() && options.allow_empty != Some(true) {
        let cause = render.warnings.first().map(|warning| format!(" ({warning})")).unwrap_or_default();
        if !old.objects.is_empty() {
            return Err(format!(
                "this version has no objects{cause}, so the {} deployed ones stay; set allowEmpty to prune them all",
                old.objects.len()
            ));
        }
        render.warnings.push("the bundle has no objects".into());
    }
    let earlier: HashMap<_, _> = old.objects.iter().map(|entry| (ObjectKey::of(&entry.id), entry)).collect();
    let autoscalers: Vec<_> =
        render.objects.iter().filter(|object| replicas::is_autoscaler(&object.id)).collect();
    let (mut lines, mut objects, mut declared) = (Vec::new(), Vec::new(), HashSet::new());
    for object in &render.objects {
        let line = object.value.to_string();
        let (key, digest) = (ObjectKey::of(&object.id), Digest::of(&line));
        let unchanged = earlier.get(&key).filter(|entry| entry.digest == digest);
        objects.push(Entry {
            id: object.id.clone(),
            digest,
            is_applied: unchanged.is_some_and(|entry| entry.is_applied),
            autoscaled: autoscalers
                .iter()
                .find_map(|autoscaler| replicas::bounds(&autoscaler.value, &object.id)),
            was_cut_short: unchanged.is_some_and(|entry| entry.was_cut_short),
            failure: unchanged.and_then(|entry| entry.failure.clone()),
        });
        declared.insert(key);
        lines.extend(line.bytes().chain([b'\n']));
    }
    let dropped: Vec<_> =
        inventory(old).filter(|id| !declared.contains(&ObjectKey::of(id))).cloned().collect();
    for (name, warning) in &render.skipped {
        if let Some(id) = dropped.iter().find(|id| id.name == *name) {
            return Err(format!(
                "{warning}. That looks like a slip, and would prune {id}; mend the file or delete it"
            ));
        }
    }
    // A status shows ten at most, and one more tells it that the list is cut.
    render.warnings.truncate(pinnace_crds::MAX_LISTED + 1);
    let record = Record {
        applied: old.applied,
        policy: Policy::of(options),
        warnings: render.warnings,
        objects,
        dropped,
        ..Record::default()
    };
    Ok((record, StoredRender::new(lines)))
}

/// Everything is dropped, so nothing is repaired any more, even after a restart.
pub fn for_removal(old: &Record, newest: &Policy) -> Record {
    let mut policy = old.policy.clone();
    policy.keep_also(newest);
    Record {
        name: old.name.clone(),
        uid: old.uid.clone(),
        applied: old.applied,
        policy,
        dropped: inventory(old).cloned().collect(),
        ..Record::default()
    }
}

#[cfg(test)]
mod tests {
    use pinnace_crds::BundleResource;

    use super::*;

    fn revise(old: &Record, objects: &[(&str, &str)], allow_empty: bool) -> Result<Record, String> {
        let file = |(name, api_version): &(&str, &str)| {
            BundleResource::new(
                format!("{name}.yaml"),
                format!("{{apiVersion: {api_version}, kind: Thing, metadata: {{name: {name}}}}}").into(),
            )
        };
        let options = DeploymentOptions { allow_empty: Some(allow_empty), ..Default::default() };
        let render = pinnace_render::render(&objects.iter().map(file).collect::<Vec<_>>(), &options).unwrap();
        for_version(old, render, &options).map(|(record, _)| record)
    }

    #[test]
    fn the_inventory_forgets_nothing_and_a_new_api_version_drops_nothing() {
        let mut first =
            revise(&Record::default(), &[("a", "x.io/v1"), ("b", "x.io/v1"), ("c", "x.io/v1")], false)
                .unwrap();
        first.objects.iter_mut().for_each(|entry| entry.is_applied = true);
        let second = revise(&first, &[("a", "x.io/v1"), ("b", "x.io/v2")], false).unwrap();
        assert_eq!(second.objects.iter().map(|entry| entry.is_applied).collect::<Vec<_>>(), [true, false]);
        let third = revise(&second, &[("a", "x.io/v1")], false).unwrap();
        assert_eq!(third.dropped.iter().map(|id| id.name.as_str()).collect::<Vec<_>>(), ["b", "c"]);
        assert_eq!(for_removal(&third, &third.policy).dropped.len(), 3);
    }

    #[test]
    fn an_empty_version_prunes_only_when_allowed() {
        let deployed = revise(&Record::default(), &[("a", "v1")], false).unwrap();
        assert!(revise(&deployed, &[], false).unwrap_err().contains("allowEmpty"));
        assert_eq!(revise(&deployed, &[], true).unwrap().dropped.len(), 1);
    }
}
