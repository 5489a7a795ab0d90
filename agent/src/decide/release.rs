//! The release that a render makes, and the inputs that decide whether one is needed.

use std::collections::HashSet;

use pinnace_crds::{DeploymentOptions, Digest, MAX_LISTED};
use pinnace_render::{Object, ObjectKey, Render, Role};
use serde_json::{Value, json};

use super::policy::Policy;
use super::{exclusions, replicas};
use crate::state::{Entry, HookEntry, Record, Release, StoredRender};

/// Of all that can change the objects. Any other option can change without a render, and so without hooks.
pub fn bundle_inputs(content: Digest, options: &DeploymentOptions, policy: &Policy) -> Digest {
    let helm = &options.helm;
    let chart = json!([
        helm.chart,
        helm.repo,
        helm.version,
        helm.release_name,
        helm.values,
        helm.skip_schema_validation,
        helm.disable_dns
    ]);
    let namespace = json!([options.namespace, options.default_namespace, policy.namespace_metadata]);
    let rest =
        json!([options.kustomize, options.yaml, options.force_sync_generation, policy.service_account]);
    let imports = options.imports.iter().map(|import| json!([import.name, import.to, import.value()]));
    Digest::of(
        Value::from_iter([json!(content), chart, namespace, rest].into_iter().chain(imports)).to_string(),
    )
}

/// Refuses a render that would prune on doubt.
pub fn check(old: &Record, render: &Render, allow_empty: bool) -> Result<(), String> {
    // A removal that is called off has dropped everything already.
    let deployed =
        if old.current.version.is_some() { old.current.managed().count() } else { old.dropped.len() };
    if deployed > 0 && !allow_empty && render.objects.iter().all(|object| object.role != Role::Managed) {
        let cause = render.warnings.first().map(|warning| format!(" ({warning})")).unwrap_or_default();
        return Err(format!(
            "this version has no objects{cause}, so all that are deployed stay ({deployed}); set allowEmpty to prune them"
        ));
    }
    let declared: HashSet<_> = render.objects.iter().map(|object| ObjectKey::of(&object.id)).collect();
    for (name, warning) in &render.skipped {
        if let Some(id) =
            old.inventory().find(|id| id.name == *name && !declared.contains(&ObjectKey::of(id)))
        {
            return Err(format!(
                "{warning}. That looks like a slip, and would prune {id}; mend the file or delete it"
            ));
        }
    }
    Ok(())
}

/// The caller fills in where the release came from and where it is stored.
pub fn of(render: Render, secrets: &[String], allow_empty: bool) -> (Release, StoredRender) {
    let mut release = Release { warnings: render.warnings, ..Release::default() };
    if render.objects.is_empty() && !allow_empty {
        release.warnings.push("the bundle has no objects".into());
    }
    // A status shows ten at most, and one more tells it that the list is cut.
    release.warnings.truncate(MAX_LISTED + 1);
    let (hooks, objects): (Vec<_>, Vec<_>) =
        render.objects.into_iter().partition(|object| matches!(object.role, Role::Hook(_)));
    let autoscalers: Vec<_> = objects.iter().filter(|object| replicas::is_autoscaler(&object.id)).collect();
    let mut stored = StoredRender::default();
    release.objects.reserve_exact(objects.len());
    for (line, object) in objects.iter().chain(&hooks).enumerate() {
        let (id, text) = (object.id.clone(), object.value.to_string());
        match &object.role {
            Role::Hook(hook) => release.hooks.push(HookEntry { id, line, hook: hook.clone() }),
            role => release.objects.push(Entry {
                autoscaled: autoscalers
                    .iter()
                    .find_map(|autoscaler| replicas::bounds(&autoscaler.value, &id)),
                id,
                digest: Digest::of(&text),
                is_applied: false,
                is_prerequisite: *role == Role::Prerequisite,
                is_inherited: false,
                was_created: false,
                was_found: false,
                was_ours: false,
                is_superseded: false,
                was_cut_short: false,
                failure: None,
            }),
        }
        stored.push(text.as_bytes());
    }
    if !secrets.is_empty() {
        stored.push(json!(secrets).to_string().as_bytes());
    }
    (release, stored)
}

/// The reverse of [`of`].
pub fn as_render(release: &Release, stored: &StoredRender) -> Render {
    let role = |entry: &Entry| if entry.is_prerequisite { Role::Prerequisite } else { Role::Managed };
    let objects = release.objects.iter().enumerate().map(|(line, entry)| (line, &entry.id, role(entry)));
    let hooks = release.hooks.iter().map(|entry| (entry.line, &entry.id, Role::Hook(entry.hook.clone())));
    let objects = objects.chain(hooks).filter_map(|(line, id, role)| {
        Some(Object { id: id.clone(), value: stored.object(line)?, source: "the stored render".into(), role })
    });
    Render { objects: objects.collect(), warnings: release.warnings.clone(), skipped: Vec::new() }
}

/// Those that follow from the options, which can change while the render stays.
pub fn option_warnings(release: &Release) -> Vec<String> {
    let policy = &release.policy;
    let mut warnings =
        exclusions::idle(&policy.compare_patches, release.objects.iter().map(|entry| &entry.id));
    warnings.extend(
        (policy.wait_for_jobs && policy.timeout().is_none())
            .then(|| "helm.waitForJobs has no effect without timeoutSeconds".into()),
    );
    warnings
}
