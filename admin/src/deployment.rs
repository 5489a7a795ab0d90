//! Shows a deployment's small row as a whole BundleDeployment.

use pinnace_crds::*;
use pinnace_store::{Deployment, Standing, show_time};

pub(crate) fn labels(row: &Deployment, bundle: &Bundle) -> StringMap {
    let mut labels = labels::of_deployments(row.bundle_namespace(), &row.name, &bundle.metadata.labels);
    labels.insert(labels::CLUSTER.into(), row.cluster.to_string());
    labels.insert(labels::CLUSTER_NAMESPACE.into(), row.namespace.to_string());
    if let Some(newest) = labels.remove(labels::COMMIT) {
        labels.extend(
            commit(&row.placement.goal, bundle, newest).map(|commit| (labels::COMMIT.into(), commit)),
        );
    }
    labels
}

/// The commit of the version that the cluster is told to run, if that version is still known. `newest` is the Bundle's.
fn commit(goal: &Goal, Bundle { metadata, status, .. }: &Bundle, newest: String) -> Option<String> {
    let last = status.versions.last()?.number;
    let number = match goal.course.number {
        Some(number) => number,
        None if goal.live != Some(goal.staged) => return None,
        None => status.current_version(),
    };

    // Later commits that leave the bundle as it is count as the newest version's too.
    if number == last && status.observed_generation == metadata.generation {
        return Some(newest);
    }
    let version = status.versions.iter().find(|version| version.number == number)?;
    Some(version.commit.clone()).filter(|commit| !commit.is_empty())
}

pub(crate) fn show(
    row: &Deployment,
    bundle: &Bundle,
    live: DeploymentOptions,
    staged: DeploymentOptions,
    cluster: Standing,
) -> BundleDeployment {
    let goal = &row.placement.goal;
    BundleDeployment {
        metadata: ObjectMeta {
            name: row.name.to_string(),
            namespace: row.home.to_string(),
            uid: row.placement.uid.to_string(),
            resource_version: row.revision.to_string(),
            generation: goal.generation,
            creation_timestamp: show_time(row.placement.created_at),
            deletion_timestamp: show_time(row.placement.removed_at),
            labels: labels(row, bundle),
            ..ObjectMeta::default()
        },
        status: status(row, &live, cluster),
        spec: BundleDeploymentSpec {
            deployment_id: goal.live.map(|version| version.to_string()).unwrap_or_default(),
            staged_deployment_id: goal.staged.to_string(),
            paused: bundle.spec.paused
                || goal.live != Some(goal.staged) && goal.hold.is_none() && goal.course.wait.is_none(),
            depends_on: bundle.spec.depends_on.clone(),
            correct_drift: live.correct_drift.clone(),
            options: live,
            staged_options: staged,
        },
    }
}

fn status(row: &Deployment, options: &DeploymentOptions, cluster: Standing) -> BundleDeploymentStatus {
    let (goal, report) = (&row.placement.goal, row.report.as_deref().cloned().unwrap_or_default());
    let is_current = report.observed_generation == goal.generation && !cluster.is_offline;
    let (state, why) = pinnace_overview::judge(row, cluster);
    let state = state.to_string();
    let is_applied = !row.placement.is_removal() && goal.hold.is_none() && goal.is_applied(&report);
    let condition = |aspect: &str, holds: bool| {
        let mut condition = if holds {
            Condition::new(aspect, true, "", String::new())
        } else {
            Condition::new(aspect, false, &state, why.clone())
        };
        condition.last_update_time =
            show_time(row.reported_at.max(row.placement.created_at).max(row.placement.removed_at));
        condition
    };
    let word = |holds: bool| if holds { "True" } else { "False" }.to_owned();
    BundleDeploymentStatus {
        ready: Some(is_applied && report.non_ready_status.is_empty()),
        non_modified: Some(report.modified_status.is_empty()),
        conditions: vec![
            condition("Deployed", is_applied),
            condition("Monitored", is_current),
            condition("Ready", state == State::Ready.to_string()),
        ],
        display: DeploymentDisplay { deployed: word(is_applied), monitored: word(is_current), state },
        release: format!("{}/{}", options.release_namespace(), options.release_name(&row.name)),
        sync_generation: is_applied.then_some(options.force_sync_generation),
        resources: Vec::new(),
        report,
    }
}
