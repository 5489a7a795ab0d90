//! Why a bundle is on the clusters that it is on, and why one cluster gets what it gets.

use std::collections::{BTreeSet, HashMap};

use pinnace_bundle::{
    Candidate, Choice, Imposed, Layers, Owner, Part, Wire, describe_criteria, weigh, why_not,
};
use pinnace_crds::{
    Bundle, BundleNamespaceMapping, BundleSpec, Cluster, ClusterGroup, DeploymentOptions, Digest,
    ExportStatus, GitRepo, Kind, Namespace, Wait, labels, names, schema,
};
use pinnace_store::{Deployment, View};

use crate::fleet::{Fleet, Focus};
use crate::status::{UNSEEN, deployment_line, find_bundle, source};
use crate::{Audience, Causes, ClusterName, Entry, Error, Explanation, Observer, Result, not_found};

/// What the store has about a bundle.
struct Case {
    bundle: Bundle,
    /// What clusters get in its place while it is rolled back.
    stand_in: Option<BundleSpec>,
    repo: Option<GitRepo>,
    /// The namespaces that it may go to, its own first.
    reach: Vec<String>,
    /// The caller sees all of those.
    is_in_sight: bool,
    groups: Vec<ClusterGroup>,
    /// Those of its namespace, if it has imports or exports.
    neighbours: Vec<Bundle>,
}

/// The spec and the files' digest of the version that stands in for the newest, if one does.
pub async fn stand_in(
    view: &mut View,
    Bundle { metadata, spec, status }: &Bundle,
) -> Result<Option<(BundleSpec, Digest)>> {
    let version = status.versions.iter().find(|version| version.number == status.rollout.rolled_back_to);
    let Some((definition, content)) = version.and_then(|version| version.definition.zip(version.content))
    else {
        return Ok(None);
    };
    Ok(Some((
        pinnace_bundle::stand_in(decode(view, definition).await?, spec, &Imposed::noted_in(metadata)),
        content,
    )))
}

async fn decode<T: serde::de::DeserializeOwned>(view: &mut View, digest: Digest) -> Result<T> {
    Ok(serde_json::from_slice(&view.blob(digest).await?)
        .map_err(|_| pinnace_store::Error::Corrupt("blob"))?)
}

impl Case {
    async fn read(view: &mut View, audience: &Audience, namespace: &str, name: &str) -> Result<Self> {
        let bundle = find_bundle(view, namespace, name).await?;
        let repo = match Owner::of(&bundle.metadata.labels) {
            Some(Owner::Repo(name)) => {
                view.get(Kind::GitRepo, namespace, name).await?.map(|record| record.decode()).transpose()?
            }
            _ => None,
        };
        let (mappings, namespaces) = (
            view.each::<BundleNamespaceMapping>(Some(namespace)).await?,
            view.each::<Namespace>(None).await?,
        );
        let mapped = namespaces.into_iter().map(|other| other.metadata).filter(|other| {
            other.name != namespace
                && mappings.iter().any(|mapping| mapping.leads(&bundle.metadata.labels, &other.labels))
        });
        let reach: Vec<_> =
            [namespace.to_owned()].into_iter().chain(mapped.map(|other| other.name)).collect();
        let stand_in = stand_in(view, &bundle).await?.map(|(spec, _)| spec);
        Ok(Self {
            neighbours: if bundle.spec.is_wired() {
                view.each_shown(Some(namespace)).await?
            } else {
                Vec::new()
            },
            stand_in,
            repo,
            is_in_sight: reach.iter().all(|namespace| audience.sees(namespace)),
            reach,
            groups: view.each_shown(None).await?,
            bundle,
        })
    }

    fn groups_in(&self, namespace: &str) -> impl Iterator<Item = &ClusterGroup> {
        self.groups.iter().filter(move |group| group.metadata.namespace == namespace)
    }

    fn start(&self) -> Explanation {
        let Bundle { metadata, status, .. } = &self.bundle;
        let remarks = [
            (status.observed_generation != metadata.generation)
                .then(|| "the bundle has just changed, and is not placed yet".into()),
            (!metadata.deletion_timestamp.is_empty())
                .then(|| "its source no longer has it, so it targets no cluster".into()),
            self.stand_in.as_ref().map(|_| status.rollout.message.clone()),
            metadata
                .annotations
                .get(labels::INSTALLED_BY)
                .map(|parent| format!("it is an installation of {parent}")),
            metadata.annotations.get(labels::INSTALLS).map(|names| format!("it installs {names}")),
            (!self.is_in_sight).then(|| UNSEEN.into()),
            (self.reach.len() > 1 && self.is_in_sight)
                .then(|| format!("a mapping lets it into {} other namespace(s)", self.reach.len() - 1)),
        ];
        Explanation {
            namespace: metadata.namespace.clone(),
            bundle: metadata.name.clone(),
            source: source(&self.bundle),
            remarks: remarks.into_iter().flatten().collect(),
            ..Explanation::default()
        }
    }

    /// `reported` has the exports of bundles on one cluster.
    fn wiring(
        &self,
        options: &DeploymentOptions,
        audience: &Audience,
        reported: &HashMap<&str, Vec<ExportStatus>>,
    ) -> Vec<Wire> {
        let status = |bundle: &str| reported.get(bundle).map_or(&[][..], Vec::as_slice);
        let mut wires = pinnace_bundle::wires(&self.bundle.metadata.name, options, &self.neighbours, status);
        wires.iter_mut().filter(|_| !audience.sees_values).for_each(|wire| wire.value = None);
        wires
    }

    fn clusters<'a>(
        &self,
        fleet: &'a Fleet,
        audience: &Audience,
    ) -> impl Iterator<Item = &'a crate::fleet::Cluster> + Clone {
        fleet.select(Focus::new(audience, None)).filter(|cluster| self.reach.contains(&cluster.namespace))
    }

    fn entries(&self, cluster: &Candidate<'_>, exists: impl Fn(&str) -> bool) -> Vec<Entry> {
        let each = weigh(&self.bundle.spec, cluster, exists).into_iter().zip(&self.bundle.spec.targets);
        let entries = each.map(|((title, weighed), target)| Entry {
            title,
            criteria: describe_criteria(&target.criteria),
            part: Some(weighed.part),
            why: weighed.why,
            near_miss: weighed.is_near_miss,
            ..Entry::default()
        });
        entries.collect()
    }

    fn for_all(&self, clusters: &[crate::fleet::Cluster], causes: Causes) -> Explanation {
        let (Bundle { metadata, spec, status }, clusters) = (&self.bundle, clusters.iter());
        let (mut counts, mut seen, mut chosen) = (vec![(0, 0); spec.targets.len()], 0, 0);
        for cluster in clusters.clone() {
            let labels = cluster.all_labels();
            let parts = pinnace_bundle::parts(
                spec,
                &Candidate::among(&cluster.name, &labels, self.groups_in(&cluster.namespace)),
            );
            for (part, (matches, applies)) in parts.iter().zip(&mut counts) {
                *matches += usize::from(*part != Part::Misses);
                *applies += usize::from(matches!(part, Part::Applies | Part::Vetoes));
            }
            (seen, chosen) = (
                seen + 1,
                chosen
                    + usize::from(parts.contains(&Part::Applies) && metadata.deletion_timestamp.is_empty()),
            );
        }
        let nobody = Candidate { name: "", labels: &Default::default(), groups: Vec::new() };
        let entries = self.entries(&nobody, |_| true).into_iter().zip(counts).zip(&spec.targets).map(
            |((entry, (matches, applies)), target)| {
                let (wanted, group) =
                    (target.criteria.cluster_name.as_str(), target.criteria.cluster_group.as_str());
                let names = clusters.clone().flat_map(|cluster| [&*cluster.name, cluster.display_name()]);
                let is_unknown = self.is_in_sight
                    && matches == 0
                    && !wanted.is_empty()
                    && names.clone().all(|name| name != wanted);
                let like = is_unknown.then(|| schema::nearest(wanted, names)).flatten();
                let has_group = || {
                    self.groups.iter().any(|other| {
                        other.metadata.name == group && self.reach.contains(&other.metadata.namespace)
                    })
                };
                let why = match like {
                    Some(like) => format!("no cluster is named {wanted:?}; did you mean {like:?}?"),
                    None if is_unknown => format!("no cluster is named {wanted:?}"),
                    None if target.criteria.has_no_criteria() => entry.why,
                    None if self.is_in_sight && !group.is_empty() && !has_group() => {
                        format!("there is no ClusterGroup {group}")
                    }
                    None if target.do_not_deploy => "it sets doNotDeploy".into(),
                    None if applies < matches => {
                        "on the others an earlier entry comes first, or the bundle is not deployed".into()
                    }
                    None => String::new(),
                };
                Entry {
                    part: None,
                    why,
                    near_miss: like.is_some(),
                    matches: Some(matches),
                    applies: Some(applies),
                    ..entry
                }
            },
        );
        Explanation {
            summary: format!("bundle {} targets {chosen} of {seen} clusters", metadata.name),
            entries: entries.collect(),
            causes,
            waits_for: Vec::from_iter(
                Some(status.rollout.message.clone())
                    .filter(|message| !message.is_empty() && self.stand_in.is_none()),
            ),
            ..self.start()
        }
    }

    /// `name` may start with a namespace and a slash.
    fn find<'a>(
        &self,
        fleet: &'a Fleet,
        audience: &Audience,
        name: &str,
    ) -> Result<&'a crate::fleet::Cluster> {
        if let Some((namespace, name)) = name.split_once('/') {
            return fleet.find(audience, namespace, name);
        }
        // Those that the bundle can reach go first.
        let mapped = |error| {
            let elsewhere = fleet
                .select(Focus::new(audience, None))
                .filter(|cluster| *cluster.name == *name || cluster.display_name() == name);
            elsewhere.min_by_key(|cluster| !self.reach.contains(&cluster.namespace)).ok_or(error)
        };
        let own = fleet.find(audience, &self.bundle.metadata.namespace, name);
        own.or_else(|error| if matches!(error, Error::NotFound(_)) { mapped(error) } else { Err(error) })
    }

    /// What stands between the cluster and the newest version, besides what its state says.
    fn obstacles(&self, cluster: &Cluster, candidate: &Candidate<'_>, row: &Deployment) -> Vec<String> {
        let (Bundle { spec, status, .. }, goal) = (&self.bundle, &row.placement.goal);
        let listed = spec.rollout_strategy.as_ref().map_or(&[][..], |strategy| &strategy.partitions);
        let partition = candidate
            .partitions(listed)
            .first()
            .and_then(|place| Some((place + 1, &listed.get(*place)?.criteria.name)));
        let is_behind = goal.live != Some(goal.staged) && !row.placement.is_removal() && !goal.is_leaving();
        let is_turn = goal.course.wait == Some(Wait::ForTurn);
        let obstacles = [
            (is_behind && spec.paused).then(|| "the bundle is paused".into()),
            (is_behind && cluster.spec.paused).then(|| "the cluster is paused".into()),
            partition.filter(|_| is_turn).map(|(number, name)| {
                format!("the cluster is in partition {number} {name:?}").replace(" \"\"", "")
            }),
            (is_turn && !status.rollout.message.is_empty())
                .then(|| format!("the rollout is held: {}", status.rollout.message)),
            goal.course.unread.as_ref().map(|part| format!("nothing is deleted until {part} can be read")),
        ];
        obstacles.into_iter().flatten().collect()
    }

    async fn for_one(
        &self,
        view: &mut View,
        audience: &Audience,
        (id, settling): (ClusterName, Vec<String>),
        known: BTreeSet<&str>,
    ) -> Result<Explanation> {
        let (Bundle { metadata, spec, .. }, ClusterName { namespace, name, display_name }) =
            (&self.bundle, &id);
        let record = view.get(Kind::Cluster, namespace, name).await?;
        let cluster: Cluster =
            record.ok_or_else(|| not_found("cluster", (namespace, name), [].into_iter()))?.decode()?;
        let (candidate, home) = (
            Candidate::among(name, &cluster.metadata.labels, self.groups_in(namespace)),
            names::cluster_home(namespace, name),
        );
        let row = view.deployment(&home, &metadata.name).await?;
        let why_not = match row.as_ref().map(Deployment::bundle_namespace) {
            _ if !self.reach.contains(namespace) => {
                Some(format!("no BundleNamespaceMapping lets it into namespace {namespace}"))
            }
            _ if !metadata.deletion_timestamp.is_empty() => Some("its source no longer has it".into()),
            Some(other) if other != metadata.namespace => why_not(spec, &candidate)
                .or(Some(format!("it has the bundle of that name from namespace {other}"))),
            None if Owner::of(&metadata.labels) == Some(Owner::Upstream) => why_not(spec, &candidate)
                .or_else(|| match cluster.status.agent.upgradable {
                    _ if *namespace != metadata.namespace => {
                        Some("each namespace has its own for its agents".into())
                    }
                    Some(false) => Some(cluster.status.agent.upgrade_obstacle.clone()),
                    None => Some("its agent has not said yet whether it can be upgraded".into()),
                    Some(true) => None,
                }),
            _ => why_not(spec, &candidate),
        };
        let mut explanation = Explanation {
            summary: match &why_not {
                Some(why) => format!("cluster {display_name} does not get bundle {}: {why}", metadata.name),
                None => format!("cluster {display_name} gets bundle {}", metadata.name),
            },
            entries: self.entries(&candidate, |name| known.contains(name) || !self.is_in_sight),
            cluster: Some(id.clone()),
            values: audience.sees_values.then(Vec::new),
            ..self.start()
        };
        let Some(row) = row.filter(|row| row.bundle_namespace() == metadata.namespace) else {
            return Ok(explanation);
        };
        let standing = view.agent(&home).await?.map(|agent| agent.standing);
        explanation.waits_for.extend(crate::Verdict::of_cluster(standing).map(|(_, why)| why.to_owned()));
        explanation.waits_for.extend(self.obstacles(&cluster, &candidate, &row));
        explanation.deployment = Some(deployment_line(&row, standing, &settling));
        if why_not.is_none() {
            let (deployed, given) = (
                self.stand_in.as_ref().unwrap_or(spec),
                decode::<DeploymentOptions>(view, row.placement.goal.staged.options).await?,
            );
            let layers = Layers::new(
                metadata,
                deployed,
                &Choice::regardless(deployed, &candidate),
                self.repo.as_ref(),
            );
            (explanation.options, explanation.values) =
                (layers.options(&given), audience.sees_values.then(|| layers.values(&given)));
            let overlaid = (!given.helm.values_from.is_empty())
                .then(|| "what helm.valuesFrom finds on the cluster is laid over these values".into());
            explanation.remarks.extend(overlaid);
            let (mut reported, producers) =
                (HashMap::new(), given.imports.iter().filter_map(|import| import.producer()));
            for bundle in BTreeSet::from_iter(producers.map(|from| &*from.bundle).chain([&*metadata.name])) {
                let row = view
                    .deployment(&home, bundle)
                    .await?
                    .filter(|row| row.bundle_namespace() == metadata.namespace);
                reported.extend(row.and_then(|row| Some((bundle, row.report?.exports.clone()))));
            }
            explanation.wiring = self.wiring(&given, audience, &reported);
        }
        Ok(explanation)
    }
}

impl Observer {
    /// `cluster` may be a display name.
    pub async fn explain(
        &self,
        audience: &Audience,
        namespace: &str,
        bundle: &str,
        cluster: Option<&str>,
    ) -> Result<Explanation> {
        let case = Case::read(&mut self.store.view().await?, audience, namespace, bundle).await?;
        let fleet = self.fleet().await?;
        let Some(cluster) = cluster else {
            let focus = Focus { bundle: Some((namespace, bundle)), ..Focus::new(audience, None) };
            let (cards, causes) = (
                Vec::from_iter(case.clusters(&fleet, audience).map(|cluster| cluster.card())),
                fleet.causes(focus),
            );
            // Each target is tried on each cluster, which others must not have to wait for.
            drop(fleet);
            let wiring = case.wiring(&case.bundle.spec.options, audience, &HashMap::new());
            let work =
                tokio::task::spawn_blocking(move || Explanation { wiring, ..case.for_all(&cards, causes) });
            return Ok(work.await.map_err(|_| pinnace_store::Error::Corrupt("fleet"))?);
        };
        let named = BTreeSet::from_iter(
            case.bundle.spec.targets.iter().map(|target| target.criteria.cluster_name.as_str()),
        );
        let names =
            case.clusters(&fleet, audience).flat_map(|cluster| [&*cluster.name, cluster.display_name()]);
        let (known, id) = (
            names.filter_map(|name| named.get(name).copied()).collect(),
            case.find(&fleet, audience, cluster).map(|found| (found.id(), found.settling()))?,
        );
        drop(fleet);
        case.for_one(&mut self.store.view().await?, audience, id, known).await
    }
}
