//! What a GitRepo imposes on the bundles that are read from it, and what they must meet to be stored.

use pinnace_bundle::Imposed;
use pinnace_crds::{
    Bundle, CorrectDrift, Kind, MAX_DEPTH, MAX_OBJECT_BYTES, Violation, depth, labels, names, support,
};

use crate::plan::Plan;

pub(crate) fn impose(plan: &Plan, commit: &str, Bundle { metadata, spec, .. }: &mut Bundle) {
    let own = std::mem::replace(&mut metadata.labels, plan.metadata.labels.clone());
    metadata.labels.extend(own);
    // A repository must not pass its bundles off as another's.
    metadata.labels.remove(labels::APPLIED_AS);
    metadata.labels.extend([
        (labels::REPO_NAME.into(), plan.metadata.name.clone()),
        (labels::COMMIT.into(), names::fit(commit)),
    ]);
    let ours = [labels::UNREAD, labels::IMPOSED, labels::APPLIED_SAFEGUARDS];
    metadata.annotations.retain(|key, _| !ours.contains(&key.as_str()));
    metadata.namespace.clone_from(&plan.metadata.namespace);

    let repo = &plan.spec;
    let imposed =
        Imposed { namespace: repo.target_namespace.clone(), service_account: repo.service_account.clone() };
    imposed.apply(spec);
    imposed.note_in(metadata);
    spec.paused |= repo.paused;
    if repo.keep_resources {
        spec.options.keep_resources = Some(true);
        spec.targets.iter_mut().for_each(|target| target.options.keep_resources = None);
    }
    let options = &mut spec.options;
    options.force_sync_generation = repo.force_sync_generation;
    options.delete_namespace = repo.delete_namespace.then_some(true).or(options.delete_namespace);
    // Switched on, it replaces the bundle's. Otherwise it is for the bundles that do not say.
    match &repo.correct_drift {
        Some(CorrectDrift { enabled: Some(true), .. }) => {
            options.correct_drift.clone_from(&repo.correct_drift)
        }
        Some(given) if *given != CorrectDrift::default() => {
            let own = options.correct_drift.get_or_insert_with(|| given.clone());
            own.enabled = own.enabled.or(given.enabled);
        }
        _ => {}
    }
}

/// As the admin API would. Returns warnings.
pub(crate) fn admit(plan: &Plan, bundle: &mut Bundle) -> Result<Vec<String>, String> {
    pinnace_bundle::check(&bundle.spec).first().map_or(Ok(()), |error| Err(error.to_string()))?;
    bundle
        .metadata
        .annotations
        .keys()
        .try_for_each(|key| labels::check_key(key))
        .map_err(|error| format!("annotations: {error}"))?;

    match plan.rules.check_bundle(&bundle.spec) {
        // Such as the parent of installations, which deploys nothing.
        Err(Violation::NoAccount { .. }) if !pinnace_bundle::is_worth_making(bundle) => {}
        Err(violation) => return Err(violation.to_string()),
        Ok(()) => {}
    }

    let files = std::mem::take(&mut bundle.spec.resources);
    let object = serde_json::to_value(&*bundle).map_err(|error| error.to_string())?;
    bundle.spec.resources = files;
    if depth(&object) > MAX_DEPTH {
        return Err(format!("values may be nested at most {MAX_DEPTH} levels deep"));
    } else if object.to_string().len() > MAX_OBJECT_BYTES {
        return Err(format!("its options and values may take at most {} MiB", MAX_OBJECT_BYTES >> 20));
    }
    Ok(support::warnings(Kind::Bundle, &object))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use serde_json::{from_value, json};

    use super::*;
    use crate::Settings;

    #[test]
    fn no_part_of_a_fleet_yaml_gets_around_its_gitrepo() {
        let spec = json!({
            "repo": "https://h.test/a", "targetNamespace": "shop", "serviceAccount": "clerk", "keepResources": true,
            "paused": true, "forceSyncGeneration": 3, "correctDrift": {"enabled": false},
        });
        let repo = from_value(
            json!({"metadata": {"name": "mine", "labels": {"a": "repo", "b": "repo"}}, "spec": spec}),
        )
        .unwrap();
        let settings = Settings { scratch: "/scratch".into(), ..Settings::default() };
        let plan = Plan::new(&repo, &Default::default(), &HashMap::new(), &settings).ok().unwrap();
        let labels = json!({"b": "own", labels::REPO_NAME: "other", labels::APPLIED_AS: "other"});
        let target = json!({"clusterName": "c", "namespace": "kube-system", "serviceAccount": "admin", "keepResources": false});
        let mut bundle: Bundle = from_value(
            json!({"metadata": {"labels": labels}, "spec": {"namespace": "x", "targets": [target]}}),
        )
        .unwrap();
        impose(&plan, "abc", &mut bundle);
        assert!(
            Imposed::noted_in(&bundle.metadata).namespace == "shop"
                && bundle.metadata.annotations.pop_first().is_some()
        );
        let expected = json!({
            "metadata": {"labels": {"a": "repo", "b": "own", labels::REPO_NAME: "mine", labels::COMMIT: "abc"}},
            "spec": {
                "namespace": "shop", "serviceAccount": "clerk", "keepResources": true, "paused": true,
                "forceSyncGeneration": 3, "correctDrift": {"enabled": false}, "targets": [{"clusterName": "c"}],
            },
        });
        assert_eq!(json!(bundle), expected);
    }
}
