//! The status of the fleet, of a bundle and of a cluster.

use std::collections::BTreeSet;

use pinnace_bundle::{Candidate, Owner};
use pinnace_crds::{AGENT_BUNDLE, Bundle, Cluster, ClusterGroup, Condition, GitRepo, Kind, labels, names};
use pinnace_store::{Deployment, Inquiry, Standing, View, show_time};

use crate::fleet::Focus;
use crate::{
    Audience, Health, Observer, Result, Verdict, answers::*, causes, judge, not_found, recent_events,
};

const MAX_EVENTS: i64 = 20;
pub(crate) const UNSEEN: &str =
    "a mapping leads it to namespaces that your credential does not cover, whose clusters are left out here";

pub(crate) fn source(bundle: &Bundle) -> String {
    Owner::of(&bundle.metadata.labels).map_or("kubectl".into(), |owner| owner.to_string().replace('`', ""))
}

impl From<&Bundle> for BundleLine {
    fn from(bundle @ Bundle { metadata, spec, status }: &Bundle) -> Self {
        let (ready, newest) =
            (status.conditions.first().filter(|ready| !ready.holds()), status.versions.last());
        Self {
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            source: source(bundle),
            version: newest.map_or(0, |newest| newest.number),
            commit: newest.map(|newest| newest.commit.clone()).unwrap_or_default(),
            failure: ["ErrApplied", "NotReady", "Modified"]
                .into_iter()
                .find_map(|state| {
                    ready.filter(|ready| ready.part(state).is_some()).map(|ready| remark(ready, state))
                })
                .unwrap_or_default(),
            paused: spec.paused,
            counts: status.summary.as_ref().map(|summary| summary.counts).unwrap_or_default(),
            state: ready
                .map_or(if status.conditions.is_empty() { "Pending" } else { "Ready" }, |ready| &ready.reason)
                .into(),
            remark: ready
                .filter(|ready| !is_counted(&ready.reason))
                .map(|ready| remark(ready, &ready.reason))
                .unwrap_or_default(),
            rollout: status.rollout.clone(),
            partitions: status.partitions.clone(),
            waiting_removals: status.waiting_removals,
        }
    }
}

/// For a Bundle that is gone, while so many clusters still have it.
fn deleted(namespace: &str, name: &str, clusters: i64) -> BundleLine {
    let plural = if clusters == 1 { "" } else { "s" };
    BundleLine {
        namespace: namespace.into(),
        name: name.into(),
        source: "a deleted Bundle".into(),
        state: Verdict::Removing.to_string(),
        remark: format!(
            "the Bundle is deleted, and its removal from {clusters} cluster{plural} is not done yet"
        ),
        ..BundleLine::default()
    }
}

fn remark(ready: &Condition, state: &str) -> String {
    match ready.part(state) {
        Some((1, text)) => text.into(),
        Some((count, text)) => format!("on {count} clusters, for example: {text}"),
        None => ready.message.clone(),
    }
}

fn is_counted(reason: &str) -> bool {
    serde_json::from_value::<pinnace_crds::State>(reason.into()).is_ok()
}

impl From<GitRepo> for RepoLine {
    fn from(GitRepo { metadata, status, .. }: GitRepo) -> Self {
        Self {
            namespace: metadata.namespace,
            name: metadata.name,
            failing: status.failure().is_some()
                || status
                    .condition(pinnace_crds::GitRepoStatus::IMAGES)
                    .is_some_and(|it| it.reason == "PushFailed"),
            commit: status.commit,
            state: Some(status.display.state).filter(|state| !state.is_empty()).unwrap_or("Ready".into()),
            message: status.display.message,
        }
    }
}

/// `standing` is None without an agent.
pub(crate) fn deployment_line(
    row: &Deployment,
    standing: Option<Standing>,
    settling: &[String],
) -> DeploymentLine {
    let (verdict, message) = judge(row, standing.unwrap_or_default());
    let report = row.report.as_deref().cloned().unwrap_or_default();
    let is_settling = verdict == Verdict::NotReady && settling.iter().any(|name| **name == *row.name);
    DeploymentLine {
        bundle: row.name.to_string(),
        bundle_namespace: row.bundle_namespace().into(),
        health: if is_settling { Health::Updating } else { verdict.health() },
        state: verdict.to_string(),
        message,
        resource_counts: report.resource_counts,
        resources: causes::mentioned(&report),
        incomplete: report.incomplete_state,
        warnings: report.warnings,
    }
}

pub(crate) async fn find_bundle(view: &mut View, namespace: &str, name: &str) -> Result<Bundle> {
    if let Some(record) = view.get(Kind::Bundle, namespace, name).await? {
        return Ok(record.decode()?);
    }
    let others = view.all(Kind::Bundle, namespace).await?;
    let of_repo = others
        .iter()
        .filter(|other| other.labels().is_ok_and(|labels| Owner::of(&labels) == Some(Owner::Repo(name))));
    let of_repo = Vec::from_iter(of_repo.take(10).map(|other| other.name.as_str())).join(", ");
    if !of_repo.is_empty() {
        return Err(crate::Error::NotFound(format!(
            "{name} is a GitRepo; name one of its bundles: {of_repo}"
        )));
    }
    // People write the directory's name, where the bundle's starts with the repository's.
    Err(
        match others.iter().find(|other| {
            other.name.ends_with(&format!("-{name}")) || other.name.starts_with(&format!("{name}-"))
        }) {
            Some(like) => crate::Error::NotFound(format!(
                "there is no bundle {name:?} in namespace {namespace}; did you mean {:?}?",
                like.name
            )),
            None => not_found("bundle", (namespace, name), others.iter().map(|other| other.name.as_str())),
        },
    )
}

async fn events(view: &mut View, kind: Kind, namespace: &str, name: &str) -> Result<Vec<EventLine>> {
    let inquiry = Inquiry {
        namespaces: vec![namespace],
        kind: kind.name(),
        name,
        limit: MAX_EVENTS,
        ..Inquiry::default()
    };
    Ok(recent_events(view, inquiry).await?)
}

impl Observer {
    /// The part that needs no more than the store.
    pub(crate) async fn stored_status(&self, focus: Focus<'_>) -> Result<(FleetStatus, Vec<(String, i64)>)> {
        let mut view = self.store.view().await?;
        let (bundles, repos) =
            (view.each_shown::<Bundle>(None).await?, view.each_shown::<GitRepo>(focus.namespace).await?);
        let mut waiting = view.waiting_requests().await?;
        let namespaces = bundles
            .iter()
            .map(|bundle| &bundle.metadata.namespace)
            .chain(waiting.iter().map(|(namespace, _)| namespace));
        let namespaces =
            BTreeSet::from_iter(namespaces.filter(|namespace| focus.audience.sees(namespace)).cloned());
        waiting.retain(|(namespace, _)| focus.covers(namespace));
        let status = FleetStatus {
            revision: view.revision(),
            namespace: focus.namespace.unwrap_or_default().into(),
            namespaces: Vec::from_iter(namespaces),
            mirror_trouble: view.mirror_trouble().await?,
            waiting_registrations: waiting.iter().map(|(_, count)| count).sum(),
            bundles: bundles
                .iter()
                .filter(|bundle| focus.covers(&bundle.metadata.namespace))
                .map(BundleLine::from)
                .collect(),
            git_repos: repos
                .into_iter()
                .filter(|repo| focus.covers(&repo.metadata.namespace))
                .map(RepoLine::from)
                .collect(),
            ..FleetStatus::default()
        };
        Ok((status, waiting))
    }

    pub async fn fleet_status(&self, audience: &Audience, namespace: Option<&str>) -> Result<FleetStatus> {
        let focus = Focus::new(audience, namespace);
        let (mut status, _) = self.stored_status(focus).await?;
        let fleet = self.fleet().await?;
        let causes = fleet.causes(focus);
        // A mapping leads it to clusters that are out of this view.
        let is_elsewhere = |bundle: &&mut BundleLine| {
            let own = Focus { bundle: Some((&bundle.namespace, &bundle.name)), ..focus };
            bundle.counts.err_applied > 0
                && bundle.remark.is_empty()
                && fleet.select(own).all(|cluster| cluster.findings(own).next().is_none())
        };
        status
            .bundles
            .iter_mut()
            .filter(is_elsewhere)
            .for_each(|bundle| bundle.remark.clone_from(&bundle.failure));
        let mut namespaces = BTreeSet::from_iter(status.namespaces.iter().map(String::as_str));
        namespaces.extend(
            fleet.select(Focus { namespace: None, ..focus }).map(|cluster| cluster.namespace.as_str()),
        );
        Ok(FleetStatus {
            namespaces: namespaces.into_iter().map(String::from).collect(),
            clusters: ClusterCounts::of(fleet.select(focus).map(|cluster| cluster.health(focus))),
            clusters_with_orphans: fleet.select(focus).filter(|cluster| cluster.has_orphans).count(),
            causes,
            ..status
        })
    }

    pub async fn bundle_status(
        &self,
        audience: &Audience,
        namespace: &str,
        name: &str,
    ) -> Result<BundleReport> {
        let mut view = self.store.view().await?;
        let found = find_bundle(&mut view, namespace, name).await;
        let events = events(&mut view, Kind::Bundle, namespace, name).await?;
        let (revision, focus) =
            (view.revision(), Focus { bundle: Some((namespace, name)), ..Focus::new(audience, None) });
        drop(view);

        let fleet = self.fleet().await?;
        let clusters = ClusterCounts::of(fleet.select(focus).map(|cluster| cluster.health(focus)));
        let (bundle, mut line) = match found {
            Err(crate::Error::NotFound(_)) if clusters.total > 0 => {
                (Bundle::default(), deleted(namespace, name, clusters.total))
            }
            found => {
                let bundle = found?;
                let line = BundleLine::from(&bundle);
                (bundle, line)
            }
        };
        if !audience.namespaces.is_empty() && clusters.total < line.counts.desired_ready {
            line.remark = [UNSEEN, &line.remark].join("; ").trim_end_matches("; ").into();
        }
        Ok(BundleReport {
            revision,
            bundle: line,
            clusters,
            causes: fleet.causes(focus),
            resources: fleet.resources(focus),
            versions: bundle.status.versions,
            warnings: bundle.status.warnings,
            events,
        })
    }

    /// The name of the cluster that has this name or display name.
    pub async fn cluster_name(&self, audience: &Audience, namespace: &str, name: &str) -> Result<String> {
        Ok(self.fleet().await?.find(audience, namespace, name)?.name.to_string())
    }

    /// `name` may be a display name.
    pub async fn cluster_status(
        &self,
        audience: &Audience,
        namespace: &str,
        name: &str,
    ) -> Result<ClusterReport> {
        let (revision, settling, line) = {
            let fleet = self.fleet().await?;
            let cluster = fleet.find(audience, namespace, name)?;
            (fleet.revision, cluster.settling(), cluster.line(cluster.worst(Focus::new(audience, None))))
        };
        let (mut view, name) = (self.store.view().await?, line.cluster.name.as_str());
        let record = view.get(Kind::Cluster, namespace, name).await?;
        let Cluster { mut metadata, spec, status } =
            record.ok_or_else(|| not_found("cluster", (namespace, name), [].into_iter()))?.decode()?;
        let (home, groups) =
            (names::cluster_home(namespace, name), view.each_shown::<ClusterGroup>(Some(namespace)).await?);
        let groups = Candidate::among(name, &metadata.labels, &groups)
            .groups
            .iter()
            .map(|(name, _)| name.to_string())
            .collect();
        let (agent, rows) = (view.agent(&home).await?, view.deployments_of(&home).await?);
        let standing = agent.as_ref().map(|agent| agent.standing);
        let is_managed = view.get(Kind::Bundle, namespace, AGENT_BUNDLE).await?.is_some();
        metadata.labels.retain(|key, _| key != labels::CLUSTER && key != labels::DISPLAY_NAME);
        Ok(ClusterReport {
            revision,
            labels: metadata.labels,
            groups,
            paused: spec.paused,
            last_seen: show_time(agent.map_or(0, |agent| agent.last_seen)),
            agent_version: status.agent.version,
            upgrade_obstacle: if is_managed { status.agent.upgrade_obstacle } else { String::new() },
            nodes: status.display.ready_nodes,
            non_ready_nodes: status.agent.non_ready_node_names,
            deployments: rows.iter().map(|row| deployment_line(row, standing, &settling)).collect(),
            orphans: status.agent.orphaned_deployments,
            kept: status.agent.kept_resources.iter().map(causes::kept).collect(),
            events: events(&mut view, Kind::Cluster, namespace, name).await?,
            cluster: line,
        })
    }
}
